package witness

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
)

// A gap is a reason why one policy's memory may lack something that the other's holds.
type gap struct {
	outer, inner *memory.Declaration // outer may lack it
	policy       *Policy
	rule         string
	writing      *writing // nil if the declarations differ
}

// A writing is a call that writes to a memory.
type writing struct {
	question
	write
}

// holdsAllOf reports whether, after any calls that both policies ran, one memory holds all that another does.
func (c *comparison) holdsAllOf(outer, inner *memory.Declaration) bool {
	return outer == inner || c.includes[[2]*memory.Declaration{outer, inner}] || c.trusting && outer.Name == inner.Name
}

func (p *Policy) memory(name string) *memory.Declaration {
	if i := slices.IndexFunc(p.doc.Memory, func(d *memory.Declaration) bool { return d.Name == name }); i >= 0 {
		return p.doc.Memory[i]
	}
	return nil
}

// compareMemory finds out which memories hold all of which. A write may itself depend on memory.
// So it starts by assuming that all do, and gives up one assumption after another until the rest prove each other.
func (c *comparison) compareMemory() {
	var pairs [][2]*memory.Declaration
	for _, a := range c.basePolicy.doc.Memory {
		for _, b := range c.nextPolicy.doc.Memory {
			if mayBeRenamed := c.nextPolicy.memory(a.Name) == nil && c.basePolicy.memory(b.Name) == nil; a.Name == b.Name || mayBeRenamed {
				pairs = append(pairs, [2]*memory.Declaration{a, b}, [2]*memory.Declaration{b, a})
			}
		}
	}
	c.includes = map[[2]*memory.Declaration]bool{}
	for _, pair := range pairs {
		c.includes[pair] = true
	}
	for held := -1; held != len(c.includes); {
		held, c.gaps = len(c.includes), nil
		for _, pair := range pairs {
			if gaps := c.findGaps(pair[0], pair[1]); len(gaps) > 0 {
				delete(c.includes, pair)
				c.gaps = append(c.gaps, gaps...)
			}
		}
	}
}

func (c *comparison) findGaps(outer, inner *memory.Declaration) (gaps []gap) {
	isBase := c.basePolicy.memory(inner.Name) == inner
	if !isSubset(ownersOf(outer), ownersOf(inner)) || outer.For < inner.For || max(outer.For, outer.SessionFor) < inner.SessionFor {
		gaps = append(gaps, gap{outer, inner, c.nextPolicy, jsonval.Pointer("/memory", inner.Name), nil})
	}
	for _, s := range c.scopes {
		writer, other := s.next, s.base
		if isBase {
			writer, other = other, writer
		}
		for _, w := range writer.writes {
			if w.As != inner {
				continue
			}
			questions := s.writesAlone(w, writer, other, outer)
			if i := slices.IndexFunc(questions, func(q question) bool { return !q.isImpossible() }); i >= 0 {
				gaps = append(gaps, gap{outer, inner, writer.Policy, w.Rule, &writing{questions[i], w}})
			}
		}
	}
	return gaps
}

// writesAlone asks for a call that makes a write of one side, while the other side makes none like it.
func (s *scope) writesAlone(w write, writer, other *side, into *memory.Declaration) (questions []question) {
	given, broken := s.bothRun(), w.clauses
	if !w.isLabel { // Nothing is remembered from a result that is withheld.
		given, broken = slices.Concat(given, w.clauses, clausesOf(writer.shown)), []clause{{}}
	}
	for _, like := range other.writes {
		switch {
		case like.As != into || like.isLabel != w.isLabel || other.textOf(like.From) != writer.textOf(w.From):
		case w.isLabel:
			given = append(given, like.clauses...)
		case other == s.base: // If it withholds more, that is a change of its own.
			broken = s.either(broken, like.clauses)
		case len(uncovered(other.outputs, writer.outputs)) == 0:
			broken = s.either(broken, slices.Concat(like.clauses, clausesOf(other.shown)))
		}
	}
	for _, c := range broken {
		questions = append(questions, question{s, given, c})
	}
	return questions
}

func ownersOf(d *memory.Declaration) []string {
	if d.AllServers {
		return []string{"caller.grant"}
	}
	return owners[d.Scope]
}

// settleGaps reports each gap in memory that could break a rule.
func (c *comparison) settleGaps() {
	for i := range c.gaps {
		g := &c.gaps[i]
		change, isNeeded := doubt{blamed: g.policy, blame: g.rule, topic: "memory " + g.policy.name + g.rule}, false
		for _, d := range c.affected {
			needs := func(a *atom) bool {
				return a.Memory == g.outer && a.wantsMatch() || a.Memory == g.inner && !a.wantsMatch()
			}
			if !slices.ContainsFunc(d.broken, needs) || g.outer.Name != g.inner.Name {
				continue
			}
			isNeeded, change.question, change.rule = true, d.question, d.rule
			if !c.isSettled(change) {
				c.report(change, change.search(g))
			}
		}
		// Policies on other servers may rely on a label that this one never reads.
		isLabel := g.writing == nil && g.inner.Labelled || g.writing != nil && g.writing.isLabel
		if !isNeeded && isLabel && g.inner.AllServers && c.basePolicy.memory(g.inner.Name) == g.inner {
			c.reportShared(g.policy, g.rule)
		}
	}
	for _, d := range c.basePolicy.doc.Memory {
		if d.AllServers && d.Labelled && c.nextPolicy.memory(d.Name) == nil {
			c.reportShared(c.basePolicy, jsonval.Pointer("/memory", d.Name))
		}
	}
	// Each affected rule has a gap above. Should that ever be wrong, it must not pass for proven.
	if len(c.affected) > 0 && len(c.changes) == 0 {
		c.report(c.affected[0], nil)
	}
}

func (c *comparison) reportShared(p *Policy, rule string) {
	c.changes = append(c.changes, Change{Direction: Undecided, Place: p.place(rule), Summary: "other servers may rely on a label that is now set less widely"})
}

// maxWritings bounds the calls from which a history is made up, and maxHistory its length.
const (
	maxWritings = 6
	maxHistory  = 3
)

// histories yields calls to make before a draft, with the draft as the step after them.
// The shortest come first. If a gap is given, each has the call that opens it.
func (q question) histories(last draft, g *gap) iter.Seq2[[]Step, Step] {
	return func(yield func([]Step, Step) bool) {
		step := q.step(last)
		if g == nil && !yield(nil, step) {
			return
		}
		moves, lapses := q.writings(last, g), q.lapses()
		histories := [][]int{nil}
		for i := 0; i < len(histories) && len(histories[i]) < maxHistory; i++ {
			for move := range moves {
				if slices.Contains(histories[i], move) {
					continue
				}
				history := append(slices.Clip(histories[i]), move)
				if histories = append(histories, history); g != nil && g.writing != nil && !slices.Contains(history, 0) {
					continue
				}
				for _, l := range lapses {
					var before []Step
					for _, move := range history {
						before = append(before, moves[move])
						before[len(before)-1].Session = l.firstSession
					}
					later := step
					later.Session, later.Grant, later.After = l.session, cmp.Or(step.Grant, l.grant), duration(l.wait)
					if !yield(slices.Clip(before), later) {
						return
					}
				}
			}
		}
	}
}

// A lapse is what may lie between a write and a call, and make one memory forget what another keeps.
type lapse struct {
	firstSession, session, grant string
	wait                         time.Duration
}

func (c *comparison) lapses() []lapse {
	lapses := []lapse{{}}
	for _, g := range c.gaps {
		if g.writing != nil {
			continue
		}
		wait := g.outer.For + time.Second
		for _, l := range []lapse{
			{"1", "2", "", 0}, {"", "", "another", 0}, {"1", "1", "", wait}, {"1", "2", "", wait}, {"1", "1", "", g.outer.SessionFor + time.Second},
		} {
			if !slices.Contains(lapses, l) {
				lapses = append(lapses, l)
			}
		}
	}
	return lapses
}

// writings returns calls that write to the memories which a question reads, or which those calls need in turn.
func (q question) writings(last draft, first *gap) (steps []Step) {
	read := slices.Concat(q.broken, slices.Concat(q.given...))
	read = slices.DeleteFunc(read, func(a *atom) bool { return a.Memory == nil })
	if len(read) == 0 {
		return nil
	}
	values, seen := q.lookedUp(last, read), map[string]bool{}
	add := func(w writing) (ok bool) {
		d := w.firstCall()
		if d == nil {
			return false
		}
		read = append(read, slices.DeleteFunc(slices.Concat(w.broken, slices.Concat(w.given...)), func(a *atom) bool { return a.Memory == nil })...)
		for i, value := range values {
			if w.From != nil {
				d = merge(putAt(w.From, value), d)
			}
			// The grant and the time are the same, unless a rule needs others.
			step := w.step(merge(d, draft{"grant": last["grant"], "at": last["at"]}))
			if key := string(jsonval.Encode(step)); !seen[key] && (i == 0 || w.From != nil) {
				seen[key], steps = true, append(steps, step)
			}
		}
		return true
	}
	if first != nil && first.writing != nil && !add(*first.writing) {
		return nil
	}
	done := map[*memory.Declaration]bool{}
	for i := 0; i < len(read) && len(steps) < maxWritings; i++ {
		m := read[i].Memory
		if done[m] {
			continue
		}
		done[m] = true
		for w := range q.writersOf(m) {
			if add(w) {
				break
			}
		}
		for _, g := range q.gaps {
			if g.inner == m && g.writing != nil && add(*g.writing) {
				break
			}
		}
	}
	return steps[:min(len(steps), maxWritings)]
}

// writersOf yields the calls that write to a memory.
func (c *comparison) writersOf(m *memory.Declaration) iter.Seq[writing] {
	return func(yield func(writing) bool) {
		for _, s := range c.scopes {
			for _, d := range []*side{s.base, s.next} {
				for _, w := range d.writes {
					if w.As != m {
						continue
					}
					for _, q := range s.writesAlone(w, d, &side{}, nil) {
						if !yield(writing{q, w}) {
							return
						}
					}
				}
			}
		}
	}
}

// lookedUp returns a few of the values that some atoms look up in memory for a call, and at least one.
func (s *scope) lookedUp(d draft, atoms []*atom) (values []any) {
	for _, path := range subjects(slices.DeleteFunc(slices.Clone(atoms), func(a *atom) bool { return a.From == nil })) {
		for _, value := range s.valuesAt(d, path) {
			for _, element := range elements(value) {
				if len(values) < 2 && !slices.ContainsFunc(values, sameAs(element)) {
					values = append(values, element)
				}
			}
		}
	}
	if values == nil {
		return []any{s.fresh}
	}
	return values
}

// valuesAt returns the values that a call has at a path.
func (s *scope) valuesAt(d draft, path *args.Path) (values []any) {
	var reads args.Reads
	reads.AddPath(path, args.Value)
	in, _ := s.read(d, s.toolIn(d), &reads)
	path.Collect(&in, func(v jsonval.Value) {
		switch v.Kind {
		case jsonval.Unknown, jsonval.Null:
		case jsonval.Bool:
			values = append(values, v.Float != 0)
		case jsonval.Number:
			values = append(values, v.Float)
		case jsonval.String:
			values = append(values, v.Text)
		default:
			values = append(values, v.Container())
		}
	})
	return values
}
