package callgate

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/callgate/callgate/internal/core/contain"
	"github.com/callgate/callgate/internal/core/mcpgo"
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

// CallID returns the id of the call that a guarded handler or an approver is
// working on, or "". Its events and its refusal have the same id.
func CallID(ctx context.Context) string {
	if h, ok := ctx.Value(handlerKey{}).(*handlerContext); ok {
		return hex.EncodeToString(h.id[:])
	}
	return ""
}

// A handlerContext is what a guarded handler gets. It may outlive the request.
type handlerContext struct {
	callerContext
	guard    *Guard
	id       [16]byte
	effects  []Effect
	overHTTP bool
	labels   atomic.Pointer[[]string] // those that the handler has set itself
}

// handlerKey finds the innermost handlerContext of a guard, or with none of any guard.
type handlerKey struct{ guard *Guard }

func (r *request) newHandlerContext(ctx context.Context) *handlerContext {
	return &handlerContext{
		callerContext: callerContext{Context: ctx, caller: r.call.Caller},
		guard:         r.guard, id: r.round.callID(r.id), effects: r.decision.Effects, overHTTP: r.OverHTTP,
	}
}

func (h *handlerContext) Value(key any) any {
	if k, ok := key.(handlerKey); ok && (k.guard == nil || k.guard == h.guard) {
		return h
	}
	return h.callerContext.Value(key)
}

func (g *Guard) handlerOf(ctx context.Context) *handlerContext {
	h, _ := ctx.Value(handlerKey{g}).(*handlerContext)
	return h
}

func (h *handlerContext) noteLabel(name string) {
	for {
		old := h.labels.Load()
		labels := append(slices.Clip(*cmp.Or(old, new([]string))), name)
		if h.labels.CompareAndSwap(old, &labels) {
			return
		}
	}
}

// connectionOf returns the session of the request that a context belongs to, and whether that came over HTTP.
func connectionOf(ctx context.Context) (session string, overHTTP bool) {
	if h, ok := ctx.Value(handlerKey{}).(*handlerContext); ok {
		return h.caller.Session, h.overHTTP
	}
	return mcpgo.SessionID(ctx), false
}

// findCaller fills in what is not yet known of the caller.
func (g *Guard) findCaller(ctx context.Context, caller *Caller, session string) (err error) {
	switch {
	case caller.Grant != "" || caller.Session != "" || caller.Claims != nil:
	case g.opts.Identify != nil:
		*caller, err = g.identify(ctx)
	default:
		if stored := storedCaller(ctx); stored != nil {
			*caller, err = stored.caller, stored.err
		}
	}
	if err != nil {
		*caller = Caller{}
		return fmt.Errorf("identifying the caller: %w", err)
	}
	if caller.Session == "" {
		caller.Session = session
	}
	return nil
}

func (g *Guard) identify(ctx context.Context) (_ Caller, err error) {
	defer contain.Catch("Identify", &err)
	return g.opts.Identify(ctx)
}
