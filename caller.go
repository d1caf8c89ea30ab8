package callgate

import (
	"context"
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
	return &callerContext{ctx, caller}
}

// CallerFrom returns what [WithCaller] stored. In a guarded handler it returns
// the caller that was judged.
func CallerFrom(ctx context.Context) (Caller, bool) {
	if c, ok := ctx.Value(callerKey{}).(*callerContext); ok {
		return c.caller, true
	}
	return Caller{}, false
}

type callerKey struct{}

// callerContext costs one allocation, where context.WithValue would cost two.
type callerContext struct {
	context.Context
	caller Caller
}

func (c *callerContext) Value(key any) any {
	if key == (callerKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// extends reports whether c is just what WithCaller(parent, *caller) would return.
func (c *callerContext) extends(parent context.Context, caller *Caller) bool {
	// Comparing contexts of some other types would panic.
	safe := parent == context.Background() || reflect.TypeOf(parent).Kind() == reflect.Pointer
	return c != nil && safe && c.Context == parent && c.caller.same(caller)
}

func (c *Caller) isZero() bool { return c.Grant == "" && c.Session == "" && c.Claims == nil }

func (c *Caller) same(other *Caller) bool {
	return c.Grant == other.Grant && c.Session == other.Session && sameMap(c.Claims, other.Claims)
}

// sameMap reports whether a and b are one map, not merely equal ones.
func sameMap(a, b map[string]any) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}
