package witness

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/amount"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// Bounds on a witness for a limit.
const (
	maxCalls = 20_000
	maxSteps = 250
)

// A filler makes calls under both policies, until the base policy finds a counter full.
type filler struct {
	charge
	moves []move

	// What to do when the next policy has no room: wait, or else become another caller.
	waits bool
	fail  bool // the handlers fail
	start time.Time
}

// A move is a call to repeat.
type move struct {
	*scope
	draft draft
}

// overfill returns a trial that overfills the counter of a doubt, or nil. The others are calls that meet it too.
func overfill(d doubt, others []doubt) *trial {
	base := d.base.limits[slices.IndexFunc(d.base.limits, func(l limit) bool { return l.Rule == d.rule })]
	if base.Kind == counter.Concurrent { // A test's steps never overlap.
		return nil
	}
	f := filler{charge: charge{base, d.base}}
	var more []move
	for _, other := range others[:min(len(others), 4)] {
		if other.scope == d.scope {
			continue
		}
		if call := other.firstCall(); call != nil {
			more = append(more, f.costs(other.question, call)...)
		}
	}
	attempts := 0
	d.witness = func(before []Step, _ Step, last draft) *trial {
		f.moves = append(f.costs(d.question, last), more...)
		refunds := slices.ContainsFunc(d.next.limits, func(l limit) bool { return l.Refund }) || base.RefundOnSuccess
		for _, f.fail = range slices.Compact([]bool{false, refunds}) {
			for _, f.waits = range []bool{false, true} {
				f.start = time.Time{}
				for again := true; again; {
					t, end, didStart := f.fill(before)
					if t != nil || !didStart || attempts > 12 {
						return t
					}
					// Twice as much passes around the end of a fixed window.
					attempts, again, f.start = attempts+1, f.waits && f.start.IsZero() && !end.IsZero(), end.Add(-time.Millisecond)
				}
			}
		}
		return nil
	}
	return d.search(nil)
}

// costs returns a call with each cost that is worth trying, those first that fill the base counter fastest.
func (f *filler) costs(q question, d draft) (moves []move) {
	s, path, costs := q.scope, f.CostFrom, []float64{0}
	if path == nil {
		i := slices.IndexFunc(s.next.limits, func(l limit) bool { return l.CostFrom != nil })
		if i < 0 {
			return []move{{s, d}}
		}
		path = s.next.limits[i].CostFrom
	}
	for _, sample := range s.samples(s.variableFor(path.Text).atoms) {
		costs = append(costs, jsonval.Of(sample).Float)
	}
	for power := -6; power <= 9; power++ {
		costs = append(costs, math.Pow10(power))
	}
	slices.Sort(costs)
	costs = slices.DeleteFunc(slices.Compact(costs), func(cost float64) bool { return cost < 0 || cost == 0 && f.CostFrom != nil })
	if f.CostFrom != nil {
		slices.Reverse(costs)
	}
	for _, cost := range costs {
		call := merge(putAt(path, cost), d)
		isSpared := func(b *atom) bool {
			r, _, _ := b.variable.judge(call, s.toolIn(call))
			return !r.fails[b.index]
		}
		if !slices.ContainsFunc(q.broken, isSpared) {
			moves = append(moves, move{s, call})
		}
	}
	return append(moves, move{s, d})
}

// fill returns a trial, or else the time at which the next policy first had room again.
// If no call got far, it reports that other ways to go on are not worth trying.
func (f *filler) fill(before []Step) (_ *trial, firstRoom time.Time, didStart bool) {
	first := f.moves[0].step(f.moves[0].draft)
	p := f.scope.newPair(append(before, first))
	steps, budget := slices.Clone(before), 0
	for i := range before {
		p.play(&before[i])
	}
	pending := Step{At: cmp.Or(f.start, first.At)} // how the clock moved since the last step
	p.move(&pending)
	for round, idle, calls := 0, 0, 0; idle < 3 && len(steps) < maxSteps; round++ {
		idle++
		var wait time.Duration
		for _, m := range f.moves {
			step := f.vary(m, round, calls)
			for call := p.call(&step); ; calls++ {
				if f.Kind == counter.Distinct {
					step = f.vary(m, round, calls)
					call = p.call(&step)
				}
				next := p.next.Play(call)
				if !next.Ran {
					if next.RetryAfter > 0 && (wait == 0 || next.RetryAfter < wait) {
						wait = next.RetryAfter
					}
					break
				}
				base := p.base.Play(call)
				if !base.Ran && base.Outcome != callgate.Limited {
					return nil, firstRoom, didStart
				}
				if step.Times == 0 || !base.Ran {
					step.At, step.After, step.Times = pending.At, pending.After, 0
					steps, pending = append(steps, step), Step{}
				}
				if !base.Ran {
					return f.scope.try(steps, ""), firstRoom, true
				}
				step.Times++
				steps[len(steps)-1].Times, idle = step.Times, 0
				if !didStart {
					needed := f.callsToFill(m)
					if needed > maxCalls {
						return nil, firstRoom, false
					}
					budget, didStart = min(4*needed+100, maxCalls+100), true
				}
				if calls > budget || len(steps) > maxSteps {
					return nil, firstRoom, true
				}
			}
		}
		if f.waits {
			p.move(&Step{After: duration(wait)})
			pending.After += duration(wait)
			if firstRoom.IsZero() && wait > 0 {
				firstRoom = p.next.Now
			}
		}
	}
	return nil, firstRoom, didStart
}

func (f *filler) callsToFill(m move) int {
	cost := float64(f.Cost)
	if f.CostFrom != nil {
		cost = jsonval.Of(append(m.valuesAt(m.draft, f.CostFrom), 1)[0]).Float * amount.Unit
	}
	return int(min(float64(max(f.Burst, f.Max))/max(cost, 1), math.MaxInt32))
}

// vary returns a move as a step. From round to round it changes what parts the next policy's counters but not the base one.
func (f *filler) vary(m move, round, call int) Step {
	if f.waits {
		round = 0
	}
	d, session := m.draft, ""
	shared, _ := f.parts()
	for _, l := range m.next.limits {
		parts, _ := charge{l, m.next}.parts()
		isFree := func(part string) bool {
			return round > 0 && slices.Contains(parts, part) && !slices.Contains(shared, part)
		}
		if isFree("session") {
			session = strconv.Itoa(round + 1)
		}
		if isFree("caller.grant") {
			d = merge(draft{"grant": fmt.Sprint("caller", round+1)}, d)
		}
		for _, path := range l.Per {
			if isFree(m.next.textOf(path)) {
				d = m.withOther(d, path, round)
			}
		}
	}
	if f.Kind == counter.Distinct {
		for _, path := range f.Per {
			d = m.withOther(d, path, call)
		}
	}
	step := m.step(d)
	step.Session, step.Fail, step.At = session, f.fail, time.Time{}
	return step
}

// withOther returns a call with the nth of many different values at a path. Those that rules name come first.
func (s *scope) withOther(d draft, path *args.Path, n int) draft {
	v := s.variableFor(path.Text)
	var named []any
	for _, a := range v.atoms {
		if a.grasp == exact && (a.Op == "eq" || a.Op == "in" || a.Op == "not_in" || a.Op == "neq") && a.wantsMatch() {
			named = append(named, without(elements(a.Value), named)...)
		}
	}
	var value any
	switch now := jsonval.Of(append(s.valuesAt(d, path), s.fresh)[0]); {
	case n < len(named):
		value = named[n]
	case now.Kind == jsonval.Number:
		value = now.Float - float64(n)
	default:
		value = fmt.Sprint(now.Text, n+1)
	}
	return merge(putAt(path, value), d)
}
