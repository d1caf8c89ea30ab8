package lint

import (
	"math"
	"slices"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/schema"
)

// Conditions divide an argument's values into a few classes, such as the numbers
// above 100. All values of a class get the same answers. So trying one sample of
// each class with the guard's own evaluator shows whether any value can pass.

// A sample is a value for one argument: nil if it is omitted, or unnamed.
type sample any

// unnamed stands for every string, list and object that no condition names.
type unnamed struct{}

// maxSamples bounds the work for one argument. With more, nothing is decided.
const maxSamples = 500

// samples returns one value from each class into which the tool's rules divide an argument.
func (t *tool) samples(a *argument) (samples []sample, complete bool) {
	if a.samples == nil {
		a.samples, a.complete = t.drawSamples(a)
	}
	return a.samples, a.complete
}

func (t *tool) drawSamples(a *argument) (samples []sample, complete bool) {
	// A rule may single out a tool by its name or its annotations, and then refuses all its calls on purpose.
	if a.path.From(args.FromToolName, args.FromAnnotations) || a.several {
		return []sample{}, false
	}
	if a.fault != nil {
		return []sample{nil}, true
	}
	values := slices.Concat([]any{true, false}, choices(a.schema))
	for _, c := range t.conditions() {
		if a.isReadBy(c) {
			values = append(values, named(c)...)
			if c.Op != "eq" && c.Op != "neq" {
				values = append(values, c.Value)
			}
		}
	}
	least, most := a.bounds()
	cuts := []float64{0, least, most}
	samples = []sample{nil}
	if a.kinds.allow(jsonval.String, jsonval.List, jsonval.Object) {
		samples = append(samples, unnamed{})
	}
	for _, value := range values {
		v := jsonval.Of(value)
		if v.Kind == jsonval.Number {
			cuts = append(cuts, v.Float)
		}
		if v.Kind > jsonval.Null && a.kinds.allow(v.Kind) && (!v.IsFraction() || !a.schema.WantsInteger()) {
			samples = append(samples, value)
		}
	}
	if a.kinds.allow(jsonval.Number) {
		samples = append(samples, around(cuts, a.schema.WantsInteger())...)
	}
	// Beyond 2^53 a float64 has no sample between two neighbours.
	exact := !slices.ContainsFunc(cuts, func(n float64) bool { return math.Abs(n) >= 1<<53 && !math.IsInf(n, 0) })
	return samples, exact && len(samples) <= maxSamples
}

// around returns the cuts, and a number from each stretch between and beyond them.
func around(cuts []float64, whole bool) (samples []sample) {
	cuts = slices.DeleteFunc(slices.Clone(cuts), func(n float64) bool { return math.IsInf(n, 0) })
	slices.Sort(cuts)
	cuts = slices.Compact(cuts)
	for i, cut := range cuts {
		for _, n := range []float64{math.Ceil(cut) - 1, cut, math.Floor(cut) + 1, (cut + cuts[max(i-1, 0)]) / 2} {
			if !whole || n == math.Trunc(n) {
				samples = append(samples, n)
			}
		}
	}
	return samples
}

// valid reports whether the schema lets a client send the sample.
func (a *argument) valid(s sample) bool {
	if s == nil {
		return a.optional
	}
	if list := choices(a.schema); list != nil {
		return s != unnamed{} && holdsValue(list, s)
	}
	least, most := a.bounds()
	v := jsonval.Of(s)
	return v.Kind != jsonval.Number || least <= v.Float && v.Float <= most
}

// isReadBy reports whether the condition depends on this argument alone.
func (a *argument) isReadBy(c cond.Condition) bool {
	return c.Paths == nil && c.Path.Text == a.path.Text && c.From == nil && !c.Path.HasStar() && c.Op != "detect"
}

var (
	samplePath, _ = args.ParsePath("args.sample")
	sampleSchema  = schema.Of(map[string]any{"properties": map[string]any{"sample": map[string]any{}}})
)

// eval judges a sample by a condition. Where the sample does not settle it, the answer is assumed.
func (a *argument) eval(c cond.Condition, s sample, assumed jsonval.Truth) jsonval.Truth {
	switch {
	case c.Any != nil:
		answer := jsonval.False
		for _, one := range c.Any {
			answer = max(answer, a.eval(one, s, assumed))
		}
		return answer
	case !a.isReadBy(c):
		return assumed
	case c.Path.From(args.FromMemory): // any sample stands for a memory that holds something
		return jsonval.Is(c.WantsHeld() == (s != nil))
	case s == nil && c.Path.Root == args.FromGrant:
		return c.Eval(&args.Input{}, true)
	case s != unnamed{}, c.Op == "exists":
	case c.Op == "eq", c.Op == "in":
		return jsonval.Is(c.Not)
	default:
		return assumed
	}
	in := args.Input{Reading: args.Reading{Sent: map[string]any{"sample": s}}}
	in.Args = in.Sent
	if s == nil {
		in.Args = map[string]any{"sample": a.fallback}
	}
	if a.leftOpen {
		in.Schema = sampleSchema
	}
	c.Path = samplePath
	return c.Eval(&in, true)
}

// holds is eval for all the conditions of an entry.
func (a *argument) holds(e *policyfile.Entry, s sample, assumed jsonval.Truth) jsonval.Truth {
	all := jsonval.True
	for _, c := range e.Conditions {
		all = min(all, a.eval(c, s, assumed))
	}
	return all
}

// refuser returns the first of the entries that is sure to refuse a sample, whatever
// the other arguments are, or nil. The second list fires as deny_if does.
func (a *argument) refuser(s sample, require, fireIf []*policyfile.Entry) *policyfile.Entry {
	for _, e := range require {
		if a.holds(e, s, jsonval.True) != jsonval.True {
			return e
		}
	}
	for _, e := range fireIf {
		if a.holds(e, s, jsonval.False) != jsonval.False {
			return e
		}
	}
	return nil
}
