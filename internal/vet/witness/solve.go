package witness

import (
	"fmt"
	"iter"
	"maps"
	"slices"
)

// A question asks for a call for which the given clauses hold, and the broken one does not.
type question struct {
	*scope
	given  []clause
	broken clause
}

// Bounds on the choices that one question may try.
const (
	maxProofSteps  = 20_000
	maxSearchSteps = 500
)

// isImpossible reports whether there is surely no such call.
func (q question) isImpossible() bool {
	// Most rules are the same in both policies, which shows without any sample.
	for _, c := range q.given {
		if !slices.ContainsFunc(c, func(a *atom) bool {
			return !slices.ContainsFunc(q.broken, func(b *atom) bool { return a.key == b.key && (a.Memory == nil || q.implies(a, b)) })
		}) {
			return true
		}
	}
	s := solver{question: q, proving: true, steps: maxProofSteps, found: func(draft) bool { return false }}
	return s.solve(nil, nil)
}

// calls yields calls that are likely to answer the question, if memory holds what they need.
func (q question) calls() iter.Seq[draft] {
	return func(yield func(draft) bool) {
		seen := map[string]bool{}
		s := solver{question: q, steps: maxSearchSteps, found: func(d draft) bool {
			key := fmt.Sprint(d)
			isKnown := seen[key]
			seen[key] = true
			return isKnown || yield(d)
		}}
		s.solve(nil, draft{})
	}
}

// firstCall returns the first of calls, or nil.
func (q question) firstCall() draft {
	for d := range q.calls() {
		return d
	}
	return nil
}

// A solver gives the variables a row each, and backtracks.
type solver struct {
	question
	proving bool
	steps   int
	found   func(draft) (more bool)
	options map[*variable][]row
}

// A choice is a row for a variable.
type choice struct {
	*variable
	row
}

// solve goes through the ways to complete the chosen rows. It reports whether it came to their end.
func (s *solver) solve(chosen map[*variable]row, d draft) (ended bool) {
	choices, isSolved := s.fewestChoices(chosen)
	if isSolved {
		return s.found(d)
	}
	for _, c := range choices {
		if s.steps--; s.steps < 0 {
			return false
		}
		more, merged, fits := map[*variable]row{c.variable: c.row}, d, true
		maps.Copy(more, chosen)
		if !s.proving {
			merged = merge(d, c.draft)
			fits = s.rejudge(more, merged)
		}
		if fits && !s.solve(more, merged) {
			return false
		}
	}
	return true
}

// rejudge replaces the rows by those of the whole call, since one value may lie within another or be compared with it.
func (s *solver) rejudge(chosen map[*variable]row, d draft) (fits bool) {
	tool := s.toolIn(d)
	for v := range chosen {
		r, _, ok := v.judge(d, tool)
		if chosen[v], fits = s.breaking(r, s.brokenIn(v)); !ok || !fits {
			return false
		}
	}
	return true
}

// fewestChoices returns the ways to meet the open demand that has the fewest.
func (s *solver) fewestChoices(chosen map[*variable]row) (fewest []choice, isSolved bool) {
	isSolved = true
	demand := func(atoms []*atom, mustHold bool) {
		var choices []choice
		for _, a := range atoms {
			if _, isChosen := chosen[a.variable]; isChosen {
				continue
			}
			for _, r := range s.optionsOf(a.variable) {
				if r.holds[a.index] || !mustHold {
					choices = append(choices, choice{a.variable, r})
				}
			}
		}
		if isSolved || len(choices) < len(fewest) {
			fewest, isSolved = choices, false
		}
	}
	for _, b := range s.broken {
		if _, isChosen := chosen[b.variable]; !isChosen {
			demand([]*atom{b}, false)
		}
	}
	if !s.proving && !isSolved { // The values that break the rule come first, so that no other displaces them.
		return fewest, false
	}
	for _, c := range s.given {
		if !slices.ContainsFunc(c, func(a *atom) bool { return chosen[a.variable].holds != nil && chosen[a.variable].holds[a.index] }) {
			demand(c, true)
		}
	}
	return fewest, isSolved
}

func (s *solver) brokenIn(v *variable) []*atom {
	return slices.DeleteFunc(slices.Clone(s.broken), func(b *atom) bool { return b.variable != v })
}

// optionsOf returns the rows of a variable in which the broken atoms fail.
func (s *solver) optionsOf(v *variable) []row {
	if options, known := s.options[v]; known {
		return options
	}
	v.prepare()
	rows, broken := v.actual, s.brokenIn(v)
	if s.proving {
		rows = v.possible
	}
	options := s.allBreaking(rows, broken)
	if v.isList() && len(broken) > 1 { // Each atom may fail for another element.
		joined := s.allBreaking(rows, broken[:1])
		for i := range broken[1:] {
			joined = joinEach(joined, s.allBreaking(rows, broken[i+1:i+2]))
		}
		options = append(options, joined...)
	}
	if s.proving {
		options = s.best(v, options)
	}
	if s.options == nil {
		s.options = map[*variable][]row{}
	}
	s.options[v] = options
	return options
}

func (s *solver) allBreaking(rows []row, broken []*atom) (options []row) {
	for _, r := range rows {
		if r, ok := s.breaking(r, broken); ok {
			options = append(options, r)
		}
	}
	return options
}

// breaking returns what is left of a row if some atoms fail, and whether they can.
func (s *solver) breaking(r row, broken []*atom) (_ row, ok bool) {
	holds := slices.Clone(r.holds)
	for _, b := range broken {
		if !r.fails[b.index] {
			return r, false
		}
		for i, a := range b.variable.atoms {
			if holds[i] && r.fails[i] && r.holds[b.index] && (a == b || s.implies(a, b)) {
				holds[i] = false
			}
		}
	}
	return row{r.draft, holds, r.fails}, true
}

// joinEach returns the rows of the lists that have the elements of one of firsts and of one of seconds.
func joinEach(firsts, seconds []row) (rows []row) {
	seen := map[string]bool{}
	for _, a := range firsts {
		for _, b := range seconds {
			r := row{holds: make([]bool, len(a.holds))}
			for i := range r.holds {
				r.holds[i] = a.holds[i] && b.holds[i]
			}
			if !seen[r.key()] {
				seen[r.key()], r.draft = true, combine(a.draft, b.draft, true).(draft)
				rows = append(rows, r)
			}
		}
	}
	return rows
}

// best leaves out each row for which another lets all the same given atoms hold.
func (s *solver) best(v *variable, rows []row) (kept []row) {
	given := slices.DeleteFunc(slices.Concat(s.given...), func(a *atom) bool { return a.variable != v })
	asGood := func(r, other row) bool {
		return !slices.ContainsFunc(given, func(a *atom) bool { return other.holds[a.index] && !r.holds[a.index] })
	}
	for _, r := range rows {
		if !slices.ContainsFunc(kept, func(other row) bool { return asGood(other, r) }) {
			kept = append(slices.DeleteFunc(kept, func(other row) bool { return asGood(r, other) }), r)
		}
	}
	return kept
}
