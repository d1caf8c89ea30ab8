package cond

import (
	"slices"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/shell"
)

// All reports whether all of the conditions hold. If they permit something,
// that must be so in every version of the arguments, and otherwise in any.
func All(conditions []Condition, in *args.Input, permits bool) jsonval.Truth {
	answer := jsonval.True
	for i := 0; i < len(conditions) && answer != jsonval.False; i++ {
		answer = min(answer, conditions[i].Eval(in, permits))
	}
	for i := 0; i < len(in.Others); i++ {
		answer = stricter(answer, All(conditions, in.Version(in.Others[i]), permits), permits)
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
	switch got := c.Path.Plain(in).(type) {
	case string:
		if c.onText != nil {
			return c.signed(c.onText(got))
		} else if c.Memory != nil {
			return c.signed(in.Memory.Holds(c.Memory, memory.SpellText(got)))
		}
	case float64:
		if c.onNumber != nil {
			return c.signed(c.onNumber(got))
		}
	}
	return c.evalInFull(in, permits)
}

// evalInFull is Eval where a plain argument does not settle the answer.
func (c *Condition) evalInFull(in *args.Input, permits bool) jsonval.Truth {
	switch {
	case c.Any != nil:
		answer := jsonval.False
		for i := 0; i < len(c.Any) && answer != jsonval.True; i++ {
			answer = max(answer, c.Any[i].Eval(in, permits))
		}
		return answer
	case c.Memory != nil && c.From == nil:
		return c.signed(in.Memory.Holds(c.Memory, memory.Anything))
	case c.detect != 0 && c.Path.From(args.FromResult) && c.Path.Steps == nil:
		if _, unread := in.Result.(args.Walker); unread { // it may be large, and is searched as it is
			return c.signed(c.search(in, in.Result))
		}
	}
	want, test := c.want, c.test
	if c.From != nil && c.Memory == nil {
		want = c.From.Value(in)
		if test = c.testAgainst(want); test == nil && !c.hasNothingToJudge(in) {
			return jsonval.Maybe
		}
	}

	answer, lacking := jsonval.Is(permits), false
	found := c.visit(in, func(p *args.Path, got jsonval.Value) {
		answer, lacking = stricter(answer, c.judge(in, p, got, want, test, permits), permits), lacking || got.Kind == jsonval.Null
		// A negative test, such as neq, is meant to admit one exact spelling.
		if in.LooseURIs != nil && !permits && p.Text == "args.uri" && !c.Not && !c.inverts && c.Memory == nil {
			for _, uri := range in.LooseURIs {
				answer = max(answer, c.judge(in, p, jsonval.Of(uri), want, test, permits))
			}
		}
	})
	switch {
	case !found && c.concernsNoArgument(in):
		return jsonval.Is(permits)
	case !found, lacking && answer == jsonval.False && c.doubtsOmitted && c.Path.LeftToHandler(in):
		return jsonval.Maybe
	}
	return answer
}

// visit calls f with each value that the condition judges. It reports false if all of Paths are missing.
func (c *Condition) visit(in *args.Input, f func(*args.Path, jsonval.Value)) (found bool) {
	arguments := in.Args
	if c.ignoresDefaults {
		arguments = in.Sent
	}
	if got := c.Path.Plain(in); got != nil {
		f(c.Path, jsonval.Of(got))
		return true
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
				// The handler may run ["make", "ls"] as two commands or as one, so it must pass both ways.
				if c.Commands != nil && shell.StartsWithProgram(v.List()) {
					f(p, v)
				}
			case v.Kind != jsonval.Null:
				f(p, v)
			}
		})
		found = found || empty
	}
	return found
}

func (c *Condition) hasNothingToJudge(in *args.Input) bool {
	return c.concernsNoArgument(in) && !c.visit(in, func(*args.Path, jsonval.Value) {})
}

// concernsNoArgument reports whether a condition of all_tools has met a tool whose schema lists none of its Paths.
func (c *Condition) concernsNoArgument(in *args.Input) bool {
	return c.AllTools && c.Paths != nil && in.Schema.Known() && !slices.ContainsFunc(c.Paths, func(p *args.Path) bool {
		return p.Root != args.FromArgs || p.ListedIn(in.Schema)
	})
}

// AskMemory notes in the input's memory what [Condition.Eval] will ask of it, which may be nothing.
func (c *Condition) AskMemory(in *args.Input) {
	for i := range c.Any {
		c.Any[i].AskMemory(in)
	}
	switch text, isText := c.Path.Plain(in).(string); {
	case c.Memory == nil:
	case c.From == nil:
		in.Memory.Ask(c.Memory, memory.Anything)
	case isText:
		in.Memory.Ask(c.Memory, memory.SpellText(text))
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
