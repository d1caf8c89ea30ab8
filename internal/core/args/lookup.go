package args

import (
	"iter"
	"time"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
)

// Input is all that a condition can read.
type Input struct {
	Reading
	Grant       string
	Claims      map[string]any
	Tool        string
	Annotations map[string]any
	Time        time.Time // in the policy's time zone

	// Result is a [jsonval.Doubtful] if the call has none that can be read.
	Result any

	Memory *memory.View

	// FindSecrets is the author's own scanner, or nil.
	FindSecrets func(text string) ([][]int, error)

	// RoundsIntegers says that the handler may read integers as float64.
	RoundsIntegers bool
}

// Version returns the input with just one version of the arguments.
func (in *Input) Version(args map[string]any) *Input {
	version := *in
	version.Args, version.Others, version.slots = args, nil, nil
	return &version
}

// Weekdays are the values of time.weekday, from Sunday on.
var Weekdays = []string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}

// Visit calls f with each value that the path names: one, unless it has a star.
// A missing value is Null, and one that cannot be judged is Unknown.
func (p *Path) Visit(in *Input, f func(jsonval.Value)) { p.visit(in, in.Args, true, f) }

// VisitIn is [Path.Visit] for other arguments than in.Args.
func (p *Path) VisitIn(in *Input, args map[string]any, f func(jsonval.Value)) {
	p.visit(in, args, true, f)
}

// A Walker is a result that follows steps through its own text, so that only the values that a path names are decoded.
type Walker interface {
	Walk(steps []Step, doubtNulls bool, f func(jsonval.Value))
}

func (p *Path) visit(in *Input, args map[string]any, doubtNulls bool, f func(jsonval.Value)) {
	walker, ok := in.Result.(Walker)
	if !ok || p.Root != FromResult {
		walk(p.start(in, args), p.Steps, doubtNulls, f)
		return
	}
	// Handing f to an interface would move it to the heap, and then every decision would allocate.
	next, stop := iter.Pull(func(yield func(jsonval.Value) bool) {
		walker.Walk(p.Steps, doubtNulls, func(v jsonval.Value) { yield(v) })
	})
	defer stop()
	for v, more := next(); more; v, more = next() {
		f(v)
	}
}

// VisitElements calls f with each element of a list, as [Path.Visit] does for a star.
func VisitElements(list jsonval.Value, f func(jsonval.Value)) { walk(list, each, true, f) }

var each = []Step{{Index: Each}}

// Collect is [Path.Visit] for gathering values, where a null in a list casts no doubt on its neighbours.
func (p *Path) Collect(in *Input, f func(jsonval.Value)) {
	p.visit(in, in.Args, false, f)
}

// Value returns the value that a path without a star names.
func (p *Path) Value(in *Input) (value jsonval.Value) {
	if v := p.Plain(in); v != nil {
		return jsonval.Of(v)
	}
	p.Visit(in, func(v jsonval.Value) { value = v })
	return value
}

func (p *Path) start(in *Input, args map[string]any) jsonval.Value {
	switch p.Root {
	case FromArgs:
		return jsonval.OfObject(args)
	case FromGrant:
		return jsonval.Value{Kind: jsonval.String, Text: in.Grant}
	case FromClaims:
		return jsonval.OfObject(in.Claims)
	case FromToolName:
		return jsonval.Value{Kind: jsonval.String, Text: in.Tool}
	case FromAnnotations:
		return jsonval.OfObject(in.Annotations)
	case FromResult:
		return jsonval.Of(in.Result)
	}
	switch {
	case in.Time.IsZero():
	case p.Root == FromHour:
		return jsonval.Value{Kind: jsonval.Number, Float: float64(in.Time.Hour())}
	case p.Root == FromWeekday:
		return jsonval.Value{Kind: jsonval.String, Text: Weekdays[in.Time.Weekday()]}
	}
	return jsonval.Value{}
}

func walk(v jsonval.Value, steps []Step, doubtNulls bool, f func(jsonval.Value)) {
	for i := 0; i < len(steps) && v.Kind != jsonval.Null; i++ {
		switch step := steps[i]; {
		case step.Index == ByKey && v.Kind == jsonval.Object:
			v = jsonval.Of(v.Object()[step.Key])
		case step.Index == ByKey, v.Kind != jsonval.List, doubtNulls && jsonval.HoldsNull(v.List()):
			f(jsonval.Value{})
			return
		case step.Index == Each:
			for _, element := range v.List() {
				walk(jsonval.Of(element), steps[i+1:], doubtNulls, f)
			}
			return
		case step.Index < len(v.List()):
			v = jsonval.Of(v.List()[step.Index])
		default:
			v = jsonval.Of(nil)
		}
	}
	f(v)
}
