package callgate

import (
	"context"
	"fmt"
	"maps"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/output"
)

// Do judges a call, and runs it if it is allowed. It returns run's error, or
// else a [*Refusal]. It needs no SDK, and it checks also when it is called from
// inside a guarded handler. It has no result to show the guard, so it refuses a
// call whose rules need one; use [DoValue] for those.
//
// A call.Caller that is not zero wins over [Options.Identify]. If the decision
// relied on defaults from call.Schema, Do writes them into call.Args first.
func (g *Guard) Do(ctx context.Context, call Call, run func(context.Context) error) error {
	r := g.newDirectRequest(ctx, &call)
	defer r.free()
	r.noOutput = true
	r.serve(ctx, func(ctx context.Context, a *adapter.Admission) adapter.Result {
		if a.Args != nil {
			maps.Copy(call.Args, a.Args)
		}
		return adapter.Result{Err: run(ctx)}
	})
	if r.refusal != nil {
		return r.refusal
	}
	return r.result.Err
}

// DoValue is [Guard.Do] for a function that has a result, to which the policy's
// rules for results apply. They see a string or a []byte as text, and any other
// value as its JSON, in which bytes are base64 and so are not searched. A value that
// they change is decoded from that JSON again, with a [json.Number] for a number in an any.
// If there are such rules, an error comes without its value.
func DoValue[T any](ctx context.Context, g *Guard, call Call, run func(context.Context) (T, error)) (value T, err error) {
	var none T
	r := g.newDirectRequest(ctx, &call)
	defer r.free()
	r.serve(ctx, func(ctx context.Context, a *adapter.Admission) adapter.Result {
		maps.Copy(call.Args, a.Args)
		value, err = run(ctx)
		if err != nil && r.effects.NeedsOutput() && r.enforced {
			value = none
		}
		if err != nil || !a.WantsOutput {
			return adapter.Result{Err: err}
		}
		return adapter.Result{Output: output.OfValue(value)}
	})
	switch changed := r.reply.Output; {
	case r.refusal != nil:
		return none, r.refusal
	case changed == "":
		return value, err
	case err != nil:
		return none, &redactedError{message: jsonval.Text(changed).Get("message").Unquote(), original: err}
	}
	if value, err = output.ToValue(r.reply.Output, value); err != nil {
		return none, call.withheld("", "", err)
	}
	return value, nil
}

func (g *Guard) newDirectRequest(ctx context.Context, call *Call) *request {
	r := g.newRequest()
	r.call, r.direct = *call, true
	r.Session, r.OverHTTP = connectionOf(ctx) // inside a handler, count with that connection's other calls
	return r
}

// Serve is [Guard.Do] for an adapter to an MCP SDK; see package adapter. It adds
// what the protocol needs: asking through the client, and charging a call once
// over its round trips. If it returns a refusal, send only that.
func (g *Guard) Serve(ctx context.Context, call Call, req adapter.Request, run func(context.Context, adapter.Admission) adapter.Result) (adapter.Reply, *Refusal) {
	r := g.newRequest()
	defer r.free()
	r.call, r.Request = call, req
	r.serve(ctx, func(ctx context.Context, a *adapter.Admission) adapter.Result { return run(ctx, *a) })
	return r.reply, r.refusal
}

// Visible reports which of the tools, resources, URI templates or prompts the caller may
// see, for an adapter's lists. Each Call needs only Tool, Target, Schema and Annotations.
// One that could not be judged is not visible, and the error, which is logged, says why.
func (g *Guard) Visible(ctx context.Context, session string, tools ...Call) (visible []bool, err error) {
	visible = make([]bool, len(tools))
	return visible, g.markVisible(ctx, session, tools, visible)
}

func (g *Guard) markVisible(ctx context.Context, session string, tools []Call, visible []bool) error {
	var caller Caller
	err := g.findCaller(ctx, &caller, session)
	for i, known := 0, err == nil; known && i < len(tools); i++ {
		var fault error
		if visible[i], fault = g.isVisibleTo(ctx, &caller, &tools[i]); fault != nil {
			err = fmt.Errorf("tool %q: %w", tools[i].nameForLog(), fault)
		}
	}
	if err != nil {
		g.logger().ErrorContext(ctx, "callgate: could not judge which tools are visible", "error", err)
	}
	return err
}

func (g *Guard) isVisibleTo(ctx context.Context, caller *Caller, tool *Call) (bool, error) {
	e := g.evaluator()
	switch p, _ := e.(*Policy); {
	case g.opts.DryRun:
		return true, nil
	case p != nil: // it needs no clock, and on mcp-go this runs before each call
		return p.visible(tool, caller)
	}
	call := *tool
	call.Caller, call.Server, call.Time = *caller, g.opts.Server, g.opts.Now()
	return isVisible(ctx, e, call)
}

// hidesFromAnonymous reports whether a caller who could not be identified must not learn that a tool exists.
func (g *Guard) hidesFromAnonymous(ctx context.Context, tool *Call) bool {
	visible, err := g.isVisibleTo(ctx, &Caller{}, tool)
	return !visible && err == nil && tool.Target == ""
}

// ReportNotFound tells the guard of a request that an adapter answered as for a missing
// tool without going through [Guard.Serve]. If the policy hides that tool, or cannot
// be asked, the request gets its [Event]. Nothing is charged.
func (g *Guard) ReportNotFound(ctx context.Context, call Call, req adapter.Request) {
	if !g.isObserved() {
		return
	}
	r := g.newRequest()
	defer r.free()
	r.call, r.Request = call, req
	if r.refusal = r.identify(ctx); r.refusal == nil {
		r.read()
		r.refusal = r.decide(ctx)
	}
	if r.refusal != nil && (r.refusal.Outcome == Hidden || r.refusal.Outcome == Error) {
		r.report(ctx)
	}
}

// OnChange calls f after each [Guard.SetEvaluator], until stop is called.
// An adapter sends list_changed notifications then.
func (g *Guard) OnChange(f func()) (stop func()) {
	g.listeners.Store(&f, nil)
	return func() { g.listeners.Delete(&f) }
}
