package callgate

import (
	"context"
	"fmt"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/contain"
)

// This file is the seam between the guard and an MCP SDK. An adapter needs
// Serve, Visible, Judges, ReportNotFound and OnChange, and nothing else.

type request struct {
	adapter.Request
	Call                       Call
	ShowsOutput, direct, quiet bool
}

type served struct {
	adapter.Reply
	Refusal *Refusal
}

// Serve is [Guard.Do] for an adapter to an MCP SDK. It adds what the protocol
// needs: asking through the client, and charging a call once over its round trips.
func (g *Guard) Serve(ctx context.Context, call Call, req adapter.Request, run func(context.Context, adapter.Admission) adapter.Result) (adapter.Reply, *Refusal) {
	reply := g.serveRequest(ctx, request{Request: req, Call: call, ShowsOutput: true}, run)
	return reply.Reply, reply.Refusal
}

func (g *Guard) serveRequest(ctx context.Context, req request, run func(context.Context, adapter.Admission) adapter.Result) served {
	j := g.newJournal()
	defer g.recycle(j)
	j.req = req
	g.serve(ctx, j, func(ctx context.Context, a *adapter.Admission, r *adapter.Result) { *r = run(ctx, *a) })
	return j.reply
}

// Visible reports which of the tools the caller may see, for an adapter's
// tools/list. Each Call needs only Tool, Schema and Annotations. A tool that
// could not be judged is not visible, and the error, which is logged, says why.
//
// It takes resources, URI templates and prompts too, and leaves out those that could never pass.
func (g *Guard) Visible(ctx context.Context, session string, tools ...Call) (visible []bool, err error) {
	visible = make([]bool, len(tools))
	return visible, g.markVisible(ctx, session, tools, visible)
}

func (g *Guard) markVisible(ctx context.Context, session string, tools []Call, visible []bool) (err error) {
	var caller Caller
	unknown := g.findCaller(ctx, &caller, session)
	if len(tools) == 0 {
		err = unknown
	}
	for i := range tools {
		var fault error
		switch {
		case tools[i].Target != "" && !g.Judges(tools[i].Target):
			visible[i] = true
		case unknown != nil:
			err = unknown
		default:
			visible[i], fault = g.isVisibleTo(ctx, &caller, &tools[i])
		}
		if fault != nil {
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
	switch policy, _ := e.(*Policy); {
	case g.opts.DryRun:
		return true, nil
	case tool.Target != "":
		e = g.current.Load().judgesOf(ctx, caller, tool.Target)
	case policy != nil && policy.rules != nil: // a shortcut, since this runs before each call on mcp-go
		return policy.shows(tool.Tool), nil
	}
	call := *tool
	call.Caller, call.Time = *caller, g.opts.Now()
	return isVisible(ctx, e, call)
}

// hidesFromAnonymous reports whether a caller who could not be identified must not learn that a tool exists.
func (g *Guard) hidesFromAnonymous(ctx context.Context, tool *Call) bool {
	visible, err := g.isVisibleTo(ctx, &Caller{}, tool)
	return !visible && err == nil && tool.Target == ""
}

func isVisible(ctx context.Context, e Evaluator, tool Call) (visible bool, err error) {
	defer contain.Catch("the evaluator", &err)
	tool.Args, tool.RawArgs = nil, nil
	visible, err = e.Visible(ctx, tool)
	return visible && err == nil, err
}

// ReportNotFound tells the guard of a request that was answered as for a missing tool
// without going through [Guard.Serve]. If the policy hides that tool, or cannot
// be asked, the request gets its [Event]. Nothing is charged.
func (g *Guard) ReportNotFound(ctx context.Context, call Call, about adapter.Request) {
	req := request{Request: about, Call: call, ShowsOutput: true}
	if !g.isObserved() || !g.Judges(req.Call.Target) {
		return
	}
	j := g.newJournal()
	defer g.recycle(j)
	j.req = req
	g.begin(j)
	if j.refusal = g.identify(ctx, &j.req); j.refusal == nil {
		g.read(&j.req, &j.sent)
		j.refusal = g.decide(ctx, &j.req, &j.sent, &j.verdict)
	}
	if r := j.refusal; r != nil && (r.Outcome == Hidden || r.Outcome == Error) {
		g.report(ctx, j)
	}
}

// OnChange calls f after each [Guard.SetEvaluator], until stop is called.
// An adapter sends notifications/tools/list_changed then.
func (g *Guard) OnChange(f func()) (stop func()) {
	g.listeners.Store(&f, nil)
	return func() { g.listeners.Delete(&f) }
}
