package eval

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/callgate/callgate/internal/core/args"
)

// A Loan is a context that lends the guard's reading to the policies behind another author's evaluator.
type Loan struct {
	context.Context
	Args map[string]any // as the evaluator is shown them

	// That evaluator may ask policies from several goroutines, and may leave one behind.
	mu   sync.Mutex
	call *Call

	// These say what the policies have put into their decisions, and the evaluator must keep.
	guard    *Guard
	given    int // how many of the guard's effects had been given before
	marked   bool
	defaults map[string]any
}

type loanKey struct{}

// Lend returns a context for an evaluator that is shown these arguments. End it when the evaluator has returned.
func (c *Call) Lend(ctx context.Context, shown map[string]any) *Loan {
	l := &Loan{Context: ctx, call: c, Args: shown, guard: c.Guard}
	if c.Guard != nil {
		l.given = len(c.Guard.Given)
	}
	return l
}

// Value implements [context.Context].
func (l *Loan) Value(key any) any {
	if key == (loanKey{}) {
		return l
	}
	return l.Context.Value(key)
}

// End takes the reading back.
func (l *Loan) End() {
	l.mu.Lock()
	l.call = nil
	l.mu.Unlock()
}

// Borrow returns the guard's reading, if the context has one and it is of the same call
// as own. Otherwise it returns own. Call [Loan.Return] when done, also after an error.
func Borrow(ctx context.Context, own *Call) (*Call, *Loan, error) {
	l, _ := ctx.Value(loanKey{}).(*Loan)
	if l == nil {
		return own, nil, nil
	}
	l.mu.Lock()
	c := l.call
	switch {
	case c == nil:
		return own, l, nil
	case c.Target != own.Target:
		return nil, l, errors.New("an evaluator gave a policy a resource or a prompt as if it were a tool; pass Call.Target on")
	case c.Name == own.Name:
		l.complete(own)
	}
	if c.is(&own.Sent) {
		return c, l, nil
	}
	own.Guard, own.Template = c.Guard, c.Template
	return own, l, nil
}

// complete gives back what an evaluator has left out of a call, and the arguments as
// they were sent if it has passed on those that it was shown.
func (l *Loan) complete(own *Call) {
	c := l.call
	if (SameMap(own.Args, l.Args) || reflect.DeepEqual(own.Args, l.Args)) && (own.RawArgs == nil || bytes.Equal(own.RawArgs, c.RawArgs)) {
		own.Args, own.RawArgs = c.Args, c.RawArgs
	}
	if own.Schema == nil {
		own.Schema, own.Compiled = c.Schema, c.Compiled
	}
	if own.Annotations == nil {
		own.Annotations = c.Annotations
	}
	if own.Time.IsZero() {
		own.Time = c.Time
	}
}

// WithoutLoan returns a context for other people's code that runs while the reading is borrowed, and could not borrow it again.
func WithoutLoan(ctx context.Context) context.Context { return context.WithValue(ctx, loanKey{}, nil) }

// Return ends a [Borrow]. The loan may be nil.
func (l *Loan) Return() {
	if l != nil {
		l.mu.Unlock()
	}
}

// Stamp notes a decision that is on its way to the evaluator, and returns its effects. They
// get a mark if the decision depends on memory, and so holds only for this call.
func (l *Loan) Stamp(of *Call, effects []Effect, defaults map[string]any) []Effect {
	if l == nil || l.call == nil {
		return effects
	}
	if of != nil && of.Name == l.call.Name {
		l.defaults = args.Union(l.defaults, defaults)
	}
	if l.guard == nil || !l.guard.Memory.WasRead() {
		return effects
	}
	l.marked = true
	return append(slices.Clip(effects), Effect{onlyFor: l})
}

// Check returns the effects of the evaluator's decision without their marks. It fails if
// the decision lacks an effect or a default that a policy gave, or is marked for another call.
func (l *Loan) Check(effects []Effect, defaults map[string]any) ([]Effect, error) {
	isLost := func(e Effect) bool { return !slices.Contains(effects, e) }
	if l.guard != nil && slices.ContainsFunc(l.guard.Given[l.given:], isLost) || l.marked && isLost(Effect{onlyFor: l}) {
		return nil, errors.New("it dropped the Effects of a policy's decision, which hold the labels and the rules for the result; copy them into its own decision")
	}
	if len(args.Union(defaults, l.defaults)) > len(defaults) {
		return nil, errors.New("it dropped the Defaults of a policy's decision, which the handler must get; copy them into its own decision")
	}
	isMark := func(e Effect) bool { return e.onlyFor != nil }
	switch {
	case !slices.ContainsFunc(effects, isMark):
		return effects, nil
	case slices.ContainsFunc(effects, func(e Effect) bool { return isMark(e) && e.onlyFor != l }):
		return nil, errors.New("it kept a decision from another call, and that depends on memory")
	}
	return slices.DeleteFunc(slices.Clone(effects), isMark), nil
}

func (c *Call) is(s *Sent) bool {
	return SameMap(s.Args, c.Args) && bytes.Equal(s.RawArgs, c.RawArgs) && s.Name == c.Name && s.Grant == c.Grant && s.Time.Equal(c.Time) &&
		SameMap(s.Claims, c.Claims) && SameMap(s.Annotations, c.Annotations) && SameMap(s.Schema, c.Schema)
}

// SameMap reports whether a and b are one map, not merely equal ones.
func SameMap(a, b map[string]any) bool {
	// A map is a pointer. Package reflect would give the same more slowly, and this is on the path of every call.
	return *(*unsafe.Pointer)(unsafe.Pointer(&a)) == *(*unsafe.Pointer)(unsafe.Pointer(&b))
}
