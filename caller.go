package callgate

import (
	"cmp"
	"context"
	"errors"
	"reflect"
)

// A Caller is who makes a call.
type Caller struct {
	// Grant is who it is, as the server's own authentication verified it.
	// All callers with the empty grant are one anonymous caller.
	Grant string

	// Session is one connection of the caller. The adapter fills it in when it is
	// empty. A client can start a new session at will.
	Session string

	// Claims are facts for the policy to test, such as a role.
	Claims map[string]any
}

// WithCaller returns a context that says who is calling. Use it in HTTP
// middleware: tool middleware runs too late to affect tools/list.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return &callerContext{Context: ctx, caller: caller}
}

// WithCallerError returns a context that says why the caller is not known, for
// code that cannot reject the request itself. Unless [Options.Identify] is set,
// such a request sees no tool and its calls are refused, where without it the
// caller would be anonymous.
func WithCallerError(ctx context.Context, err error) context.Context {
	return &callerContext{Context: ctx, err: cmp.Or(err, errors.New("the caller is not known"))}
}

// CallerFrom returns what [WithCaller] stored. In a guarded handler it returns
// the caller that was judged.
func CallerFrom(ctx context.Context) (Caller, bool) {
	if c := storedCaller(ctx); c != nil {
		return c.caller, c.err == nil
	}
	return Caller{}, false
}

// CallerError returns what [WithCallerError] stored, or nil.
func CallerError(ctx context.Context) error {
	if c := storedCaller(ctx); c != nil {
		return c.err
	}
	return nil
}

func storedCaller(ctx context.Context) *callerContext {
	c, _ := ctx.Value(callerKey{}).(*callerContext)
	return c
}

type callerKey struct{}

// callerContext costs one allocation, where context.WithValue would cost two.
type callerContext struct {
	context.Context
	caller Caller
	err    error
}

func (c *callerContext) Value(key any) any {
	if key == (callerKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// extends reports whether c, whose parent must be comparable, is just what WithCaller(parent, *caller) would return.
func (c *callerContext) extends(parent context.Context, caller *Caller) bool {
	return c != nil && c.Context == parent && c.caller.same(caller)
}

// isComparable reports whether == on ctx surely does not panic.
func isComparable(ctx context.Context) bool {
	return ctx == context.Background() || reflect.TypeOf(ctx).Kind() == reflect.Pointer
}

func (c *Caller) isZero() bool { return c.Grant == "" && c.Session == "" && c.Claims == nil }

func (c *Caller) same(other *Caller) bool {
	return c.Grant == other.Grant && c.Session == other.Session && sameMap(c.Claims, other.Claims)
}

// sameMap reports whether a and b are one map, not merely equal ones.
func sameMap(a, b map[string]any) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}
