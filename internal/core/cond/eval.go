package cond

import (
	"slices"
	"strconv"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
)

// All reports whether all of the conditions hold. If they permit something,
// that must be so in every version of the arguments, and otherwise in any.
func All(conditions []Condition, in *args.Input, permits bool) jsonval.Truth {
	answer := jsonval.True
	for i := 0; i < len(conditions) && answer != jsonval.False; i++ {
		answer = min(answer, conditions[i].Eval(in, permits))
	}
	for _, other := range in.Others {
		version := in.Version(other)
		answer = stricter(answer, All(conditions, &version, permits), permits)
	}
	return answer
}

// stricter returns the one of two answers that admits less.
func stricter(a, b jsonval.Truth, permits bool) jsonval.Truth {
	if permits {
		return min(a, b)
	}
	return max(a, b)
}

// Eval judges one version of a call. Where a condition names several values,
// one that permits must hold for each of them, and one that restricts for any.
func (c *Condition) Eval(in *args.Input, permits bool) jsonval.Truth {
	if c.Any != nil {
		answer := jsonval.False
		for i := 0; i < len(c.Any) && answer != jsonval.True; i++ {
			answer = max(answer, c.Any[i].Eval(in, permits))
		}
		return answer
	}
	want, test := c.want, c.test
	switch {
	case c.Path.From(args.FromMemory):
		held := in.Memory.Holds(c.Memory, memory.Anything)
		if want.Float == 0 {
			held = held.Not()
		}
		return c.negated(held)
	case c.From != nil && c.Memory == nil:
		want = c.From.Value(in)
		if (c.Paths != nil || c.Path.HasStar()) && size(want, maxCompared) > maxCompared {
			if !isPlainList(want) || c.Op != "in" && c.Op != "not_in" {
				return jsonval.Maybe
			}
			test = c.membership(want)
		}
	}

	result, lacking := jsonval.Is(permits), false
	found := c.visit(in, func(p *args.Path, got jsonval.Value) {
		if in.RoundsIntegers && !permits && c.Memory == nil && c.detect == 0 {
			got = jsonval.Roundable(got)
		}
		lacking = lacking || got.Kind == jsonval.Null
		result = stricter(result, c.negated(c.judge(in, p, got, want, test, permits)), permits)
		// A negative test, such as neq, is meant to admit one exact spelling.
		if in.LooseURIs != nil && !permits && p.Text == "args.uri" && !c.Not && c.Op != "neq" && c.Op != "not_in" && c.Memory == nil {
			for _, uri := range in.LooseURIs {
				result = max(result, c.judge(in, p, jsonval.Of(uri), want, test, permits))
			}
		}
	})
	switch {
	case !found && c.concernsNoArgument(in):
		return jsonval.Is(permits)
	case !found, want.Kind <= jsonval.Null && c.Memory == nil:
		return jsonval.Maybe
	case lacking && result == jsonval.False && c.doubtsOmitted && c.Path.LeftToHandler(in):
		return jsonval.Maybe
	}
	return result
}

// visit calls f with each value that the condition judges. It reports false if all of Paths are missing.
func (c *Condition) visit(in *args.Input, f func(*args.Path, jsonval.Value)) (found bool) {
	arguments := in.Args
	if c.ignoresDefaults {
		arguments = in.Sent
	}
	if c.Path != nil {
		c.Path.VisitIn(in, arguments, func(v jsonval.Value) { f(c.Path, v) })
		return true
	}
	for _, p := range c.Paths {
		empty := true // a star over an empty list names no value, and yet is not missing
		p.VisitIn(in, arguments, func(v jsonval.Value) {
			empty, found = false, found || v.Kind != jsonval.Null
			switch {
			case c.Op == "exists": // what is missing is its very question
				found = found || !c.concernsNoArgument(in)
				f(p, v)
			case v.Kind == jsonval.List:
				args.VisitElements(v, func(element jsonval.Value) { f(p, element) })
			case v.Kind != jsonval.Null:
				f(p, v)
			}
		})
		found = found || empty
	}
	return found
}

// concernsNoArgument reports whether a condition of all_tools has met a tool whose schema lists none of its Paths.
func (c *Condition) concernsNoArgument(in *args.Input) bool {
	return c.AllTools && in.Schema.Known() && !slices.ContainsFunc(c.Paths, func(p *args.Path) bool {
		return p.Root != args.FromArgs || p.ListedIn(in.Schema)
	})
}

func (c *Condition) judge(in *args.Input, p *args.Path, got, want jsonval.Value, test test, permits bool) jsonval.Truth {
	switch {
	case got.Kind == jsonval.Unknown:
		return jsonval.Maybe
	case got.Kind == jsonval.Null, c.Op == "exists" && p.Root == args.FromGrant && in.Grant == "":
		return c.missing
	case c.detect != 0:
		return c.detects(in, got)
	case c.Commands != nil:
		// Like the elements under a star, each command is negated by itself.
		each, some := c.Commands.Judge(got)
		if permits != c.Not {
			return each
		}
		return some
	case c.Op == "contains" && isScopeClaim(p):
		return containsWords(got, want)
	case c.Memory == nil:
		return test(got, want)
	}
	value, isScalar := memory.Spell(got)
	switch {
	case !isScalar:
		return jsonval.Maybe
	case c.Op == "not_in":
		return in.Memory.Holds(c.Memory, value).Not()
	}
	return in.Memory.Holds(c.Memory, value)
}

func (c *Condition) negated(t jsonval.Truth) jsonval.Truth {
	if c.Not {
		return t.Not()
	}
	return t
}

func (c *Condition) detects(in *args.Input, got jsonval.Value) jsonval.Truth {
	within := got.Container()
	if within == nil {
		within = got.Text
	}
	if got.Kind == jsonval.Number && got.Text == "" { // it may be a card's
		within = strconv.FormatFloat(got.Float, 'f', -1, 64)
	}
	found, err := c.detect.Within(within, in.FindSecrets)
	if err != nil {
		return jsonval.Maybe
	}
	return jsonval.Is(found)
}

// AskMemory notes in the input's memory what [Condition.Eval] will ask of it, which may be nothing.
func (c *Condition) AskMemory(in *args.Input) {
	for i := range c.Any {
		c.Any[i].AskMemory(in)
	}
	switch {
	case c.Memory == nil:
	case c.From == nil:
		in.Memory.Ask(c.Memory, memory.Anything)
	default:
		c.visit(in, func(_ *args.Path, got jsonval.Value) {
			if value, isScalar := memory.Spell(got); isScalar {
				in.Memory.Ask(c.Memory, value)
			}
		})
	}
}

// AtBest returns the answer that admits the most, of all that the input's
// caller could get for its tool: with any arguments, at any time, after any calls.
func (c *Condition) AtBest(in *args.Input, permits bool) jsonval.Truth {
	isMissing := func(p *args.Path) bool {
		return p.From(args.FromClaims, args.FromAnnotations) && !p.HasStar() && p.Value(in).Kind == jsonval.Null
	}
	switch {
	case c.Any != nil:
		answer := jsonval.False
		for i := range c.Any {
			answer = max(answer, c.Any[i].AtBest(in, permits))
		}
		return answer
	case !c.Reads(args.FromArgs, args.FromHour, args.FromWeekday, args.FromMemory):
		return c.Eval(in, permits)
	case c.Path != nil && isMissing(c.From), permits && isMissing(c.Path):
		return jsonval.Maybe // no argument can make up for the other side of the comparison
	}
	return jsonval.Is(permits)
}
