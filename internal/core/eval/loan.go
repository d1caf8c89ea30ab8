package eval

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"unsafe"
)

// A Loan is a context that lends the guard's reading to the policies behind another author's evaluator.
type Loan struct {
	context.Context

	// That evaluator may ask policies from several goroutines, and may leave one behind.
	mu   sync.Mutex
	call *Call

	guard *Guard
	given int // how many effects had been given before
}

type loanKey struct{}

// Lend returns a context for an evaluator. End it when the evaluator has returned.
func (c *Call) Lend(ctx context.Context) *Loan {
	l := &Loan{Context: ctx, call: c, guard: c.Guard}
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
	switch c := l.call; {
	case c == nil:
	case c.is(&own.Sent):
		return c, l, nil
	case c.Target != own.Target:
		return nil, l, errors.New("an evaluator gave a policy a resource or a prompt as if it were a tool; pass Call.Target on")
	default:
		own.Guard, own.Template = c.Guard, c.Template
	}
	return own, l, nil
}

// WithoutLoan returns a context for other people's code that runs while the reading is borrowed, and could not borrow it again.
func WithoutLoan(ctx context.Context) context.Context { return context.WithValue(ctx, loanKey{}, nil) }

// Return ends a [Borrow]. The loan may be nil.
func (l *Loan) Return() {
	if l != nil {
		l.mu.Unlock()
	}
}

// Stamp adds a mark to the effects of a decision that depends on memory, and so holds only for this call.
func (l *Loan) Stamp(effects []Effect) []Effect {
	if l == nil || l.call == nil || l.call.Guard == nil || !l.call.Guard.Memory.WasRead() {
		return effects
	}
	return append(slices.Clip(effects), Effect{onlyFor: l})
}

// Check returns the effects of the evaluator's decision without their marks. It
// fails if they lack one that a policy gave, or are marked for another call.
func (l *Loan) Check(effects []Effect) ([]Effect, error) {
	if l.guard != nil && slices.ContainsFunc(l.guard.Given[l.given:], func(e Effect) bool { return !slices.Contains(effects, e) }) {
		return nil, errors.New("it dropped the Effects of a policy's decision, which hold the labels and the rules for the result; copy them into its own decision")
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
	sameArgs := SameMap(s.Args, c.Args) || c.plain != nil && SameMap(s.Args, c.plain)
	return sameArgs && bytes.Equal(s.RawArgs, c.RawArgs) && s.Name == c.Name && s.Target == c.Target && s.Grant == c.Grant && s.Time.Equal(c.Time) &&
		SameMap(s.Claims, c.Claims) && SameMap(s.Annotations, c.Annotations) && SameMap(s.Schema, c.Schema)
}

// SameMap reports whether a and b are one map, not merely equal ones.
func SameMap(a, b map[string]any) bool {
	// A map is a pointer. Package reflect would give the same more slowly, and this is on the path of every call.
	return *(*unsafe.Pointer)(unsafe.Pointer(&a)) == *(*unsafe.Pointer)(unsafe.Pointer(&b))
}
