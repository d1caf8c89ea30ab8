package callgate

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"weak"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/mcpgo"
)

// Install guards all of an mcp-go server's tools, resources and prompts, those added
// later too, and leaves out of its lists what the caller may not see. Pass it to
// server.NewMCPServer as an option, or call it before the server starts to serve.
//
// Put it after middleware that changes arguments, so that it judges what the
// handler gets. Tools added with AddTaskTool need [Guard.TaskTool].
func (g *Guard) Install(s *server.MCPServer) {
	in := &installation{guard: g}
	in.Hooks = mcpgo.Hooks{
		Server: s, DryRun: g.opts.DryRun,
		Grant: g.grantOf, Visible: in.visible, Preview: in.preview, ReportNotFound: in.reportNotFound, EndSession: in.endSession,
		Redacts: g.redactsNotices, Redact: g.Redact, Warn: in.warn,
	}
	in.Add()
	server.WithToolFilter(in.filter)(s)
	s.Use(in.toolMiddleware)
	server.WithResourceHandlerMiddleware(in.resourceMiddleware)(s)
	server.WithPromptHandlerMiddleware(in.promptMiddleware)(s)
	// The list depends on the caller and on the policy of the moment.
	server.WithMethodCacheHints(mcp.MethodToolsList, 0, mcp.CacheScopePrivate)(s)

	// The guard may outlive the server, and must not keep it alive.
	alive := weak.Make(in)
	stop := g.OnChange(func() {
		if in := alive.Value(); in != nil {
			in.AnnounceChange()
		}
	})
	runtime.AddCleanup(s, func(stop func()) { stop() }, stop)
}

// Wrap guards one handler, instead of [Guard.Install]. It cannot take a hidden
// tool out of tools/list. Under the same guard's Install a call is still charged once.
func (g *Guard) Wrap(next server.ToolHandlerFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if mcpgo.UsePass(ctx, g, &req.Params) {
			return next(ctx, req)
		}
		return g.serveTool(ctx, g.tools.Lookup(ctx, server.ServerFromContext(ctx), req.Params.Name), &req, false, next)
	}
}

// TaskTool guards a tool that runs only as a task. mcp-go sends such tools past
// all middleware, so [Guard.Install] refuses any that did not come from here. Add the
// tool and the handler that it returns together, since Install can check only the tool:
//
//	s.AddTaskTools(guard.TaskTool(tool, handler))
func (g *Guard) TaskTool(tool mcp.Tool, handler server.TaskToolHandlerFunc) server.ServerTaskTool {
	mcpgo.MarkGuarded(g, &tool)
	prepared := mcpgo.NewTool(&tool)
	return server.ServerTaskTool{Tool: tool, Handler: func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CreateTaskResult, error) {
		r, err := g.serveTool(ctx, prepared, &req, false, func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			r, err := handler(ctx, req)
			if r == nil {
				return nil, err
			}
			return &mcp.CallToolResult{Result: r.Result, Content: r.Content, StructuredContent: r.StructuredContent, IsError: r.IsError}, err
		})
		if r == nil {
			return nil, err
		}
		return &mcp.CreateTaskResult{Result: r.Result, Content: r.Content, StructuredContent: r.StructuredContent, IsError: r.IsError}, err
	}}
}

// NewCall returns a call to an mcp-go tool, with its schemas and annotations, for [Guard.Do].
func NewCall(tool mcp.Tool, args map[string]any) Call {
	if args == nil {
		args = map[string]any{}
	}
	call := Call{Tool: tool.Name, Args: args}
	call.setTool(mcpgo.NewTool(&tool).Tool)
	return call
}

// installation is one guard on one mcp-go server.
type installation struct {
	mcpgo.Hooks
	guard  *Guard
	warned sync.Map // set of the warnings given
}

// filter runs for tools/list, and also before each call, with only that tool.
func (in *installation) filter(ctx context.Context, tools []mcp.Tool) []mcp.Tool {
	if in.lostHooks() {
		return nil
	}
	g, listing := in.guard, len(tools) != 1 || in.ListsTools()
	calls, visible := make([]Call, 0, 1), make([]bool, 0, 1) // on the stack for a call
	for i := range tools {
		calls, visible = append(calls, Call{Tool: tools[i].Name}), append(visible, false)
		prepared := g.tools.Prepare(&tools[i], listing)
		if calls[i].setTool(prepared.Tool); len(tools) == 1 {
			g.tools.Choose(ctx, prepared)
		}
	}
	err := g.markVisible(ctx, mcpgo.SessionID(ctx), calls, visible)
	if err != nil && !listing && !g.hidesFromAnonymous(ctx, &calls[0]) {
		// This is a call. Let Serve judge it, so that the client hears of an error and not of a missing tool.
		visible[0] = true
	}
	kept := tools[:0:0]
	for i := range tools {
		switch {
		case !visible[i]:
		case mcpgo.Bypasses(ctx, g, in.Server, &tools[i]):
			in.warn("the task tool " + tools[i].Name + " is not guarded, so it is refused unless this is a dry run; add it with s.AddTaskTools(guard.TaskTool(tool, handler))")
			if in.DryRun {
				kept = append(kept, tools[i])
			}
		case len(tools) == 1:
			return tools
		default:
			kept = append(kept, tools[i])
		}
	}
	return kept
}

var errLostHooks = errors.New("server.WithHooks has replaced the guard's hooks, so all calls are refused; put WithHooks before Install")

// lostHooks reports whether to refuse because the hooks are gone. They add themselves again, unless the server has both kinds of trace propagator.
func (in *installation) lostHooks() bool {
	if in.InPlace() {
		return false
	}
	in.warn(errLostHooks.Error())
	return !in.DryRun
}

func (in *installation) warn(message string) {
	if _, given := in.warned.LoadOrStore(message, nil); !given {
		in.guard.logger().Error("callgate: " + message)
	}
}

func (in *installation) toolMiddleware(next server.ToolHandlerFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return in.guard.serveTool(ctx, in.guard.tools.Recall(ctx, in.Server, &req.Params), &req, true, next)
	}
}

// serveTool guards one call of a handler. With givePass, a [Guard.Wrap] further in does not judge the call again.
func (g *Guard) serveTool(ctx context.Context, tool *mcpgo.Tool, req *mcp.CallToolRequest, givePass bool, next server.ToolHandlerFunc) (result *mcp.CallToolResult, err error) {
	p := &req.Params
	asTask := mcpgo.RunsAsTask(tool, p)
	request := mcpgo.ToolRequest(ctx, tool, p)
	if asTask {
		mcpgo.EnterTask(ctx, &request, p.Task, g.grantOf)
	}
	reply, refusal := g.Serve(ctx, toolCall(p), request, func(ctx context.Context, a adapter.Admission) adapter.Result {
		mcpgo.Admit(&a, p)
		ctx, flush := g.redacting(ctx, &a)
		defer flush()
		if givePass {
			ctx = mcpgo.WithPass(ctx, g, p)
		}
		result, err = next(ctx, *req)
		return mcpgo.ShowTool(&a, result, err, asTask)
	})
	switch {
	case refusal != nil && refusal.Outcome == Hidden: // as mcp-go answers for a tool that does not exist
		return nil, mcpgo.NewError(refusal.Code(), fmt.Sprintf("tool '%s' not found: %v", p.Name, server.ErrToolNotFound), nil)
	case refusal != nil:
		result = mcp.NewToolResultError(refusal.Error())
		result.Meta = &mcp.Meta{AdditionalFields: refusal.Meta()}
		return result, nil
	case reply.Question != nil:
		return mcpgo.Asking(&reply).ToolResult(), nil
	}
	if result, err = mcpgo.Revise(&reply, result, err, mcpgo.DecodeTool); err == nil && reply.State != "" {
		result = new(*result) // the handler may reuse its result
		result.RequestState = reply.State
	}
	return result, err
}

func toolCall(params *mcp.CallToolParams) Call {
	decoded, raw := mcpgo.Arguments(params)
	return Call{Tool: params.Name, Args: decoded, RawArgs: raw}
}

func (in *installation) resourceMiddleware(next server.ResourceHandlerFunc) server.ResourceHandlerFunc {
	return func(ctx context.Context, req mcp.ReadResourceRequest) (contents []mcp.ResourceContents, err error) {
		if in.lostHooks() {
			return nil, errLostHooks
		}
		// Such a handler cannot return a question, so there are no round trips.
		request := mcpgo.NewRequest(ctx, req.Params.Meta, &mcp.MultiRoundTripParams{})
		request.AskInReply = false
		reply, refusal := in.guard.Serve(ctx, Call{Target: TargetResource, Tool: req.Params.URI}, request, func(ctx context.Context, a adapter.Admission) adapter.Result {
			ctx, flush := in.guard.redacting(ctx, &a)
			defer flush()
			contents, err = next(ctx, req)
			return mcpgo.Show(&a, adapter.Result{Err: err}, mcpgo.Contents{Contents: contents})
		})
		if refusal != nil {
			return nil, refusalError(refusal)
		}
		return mcpgo.Revise(&reply, contents, err, mcpgo.DecodeContents)
	}
}

func (in *installation) promptMiddleware(next server.PromptHandlerFunc) server.PromptHandlerFunc {
	return func(ctx context.Context, req mcp.GetPromptRequest) (result *mcp.GetPromptResult, err error) {
		if in.lostHooks() {
			return nil, errLostHooks
		}
		p := &req.Params
		call := Call{Target: TargetPrompt, Tool: p.Name, Args: mcpgo.PromptArguments(p.Arguments)}
		reply, refusal := in.guard.Serve(ctx, call, mcpgo.NewRequest(ctx, p.Meta, &p.MultiRoundTripParams), func(ctx context.Context, a adapter.Admission) adapter.Result {
			mcpgo.AdmitTrip(&a, &p.MultiRoundTripParams)
			ctx, flush := in.guard.redacting(ctx, &a)
			defer flush()
			if result, err = next(ctx, req); err != nil || result == nil {
				return mcpgo.Show(&a, adapter.Result{Err: err, IsError: true}, &mcp.GetPromptResult{})
			}
			return mcpgo.Show(&a, adapter.Result{NeedsInput: result.NeedsInput(), State: result.RequestState}, result)
		})
		switch {
		case refusal != nil:
			return nil, refusalError(refusal)
		case reply.Question != nil:
			return mcpgo.Asking(&reply).PromptResult(), nil
		}
		if result, err = mcpgo.Revise(&reply, result, err, mcpgo.DecodePrompt); err == nil && reply.State != "" {
			result = new(*result) // the handler may reuse its result
			result.RequestState = reply.State
		}
		return result, err
	}
}

// refusalError returns the refusal of a resource or a prompt.
func refusalError(r *Refusal) error {
	if r.Outcome == Hidden {
		return mcpgo.NewError(r.Code(), r.Error(), nil)
	}
	return mcpgo.NewError(r.Code(), r.Error(), r.Meta())
}

// redacting applies a call's result rules, if it has any, to the notifications and requests that its handler sends.
func (g *Guard) redacting(ctx context.Context, a *adapter.Admission) (_ context.Context, flush func()) {
	if !a.WantsOutput || g.opts.DryRun || len(eval.OutputRules(g.handlerOf(ctx).effects)) == 0 {
		return ctx, func() {}
	}
	return mcpgo.Redacting(ctx, g.Redact)
}

// The rest is what the hooks need of the guard.

func (g *Guard) grantOf(ctx context.Context) (string, error) {
	var caller Caller
	err := g.findCaller(ctx, &caller, "")
	return caller.Grant, err
}

func (g *Guard) redactsNotices(ctx context.Context, session string) bool {
	rules, err := g.noticeRules(ctx, session)
	return len(rules) > 0 || err != nil
}

func (in *installation) visible(ctx context.Context, target string, names []string) []bool {
	calls := make([]Call, len(names))
	for i, name := range names {
		calls[i] = Call{Target: Target(target), Tool: name}
	}
	visible, _ := in.guard.Visible(ctx, mcpgo.SessionID(ctx), calls...) // it logs the error
	return visible
}

func (in *installation) preview(ctx context.Context, s mcpgo.Subject, req adapter.Request, run func(context.Context, adapter.Admission) adapter.Result) (adapter.Reply, error) {
	reply, refusal := in.guard.Serve(ctx, Call{Target: Target(s.Target), Tool: s.Name, Args: s.Args}, req, run)
	if refusal != nil {
		return reply, refusal
	}
	return reply, nil
}

func (in *installation) reportNotFound(ctx context.Context, params *mcp.CallToolParams) {
	g := in.guard
	g.ReportNotFound(ctx, toolCall(params), mcpgo.ToolRequest(ctx, g.tools.Lookup(ctx, in.Server, params.Name), params))
}

func (in *installation) endSession(ctx context.Context, session string) {
	var caller Caller
	// A session that the server named itself may be more than this connection.
	if in.guard.findCaller(ctx, &caller, session) == nil && caller.Session == session {
		_ = in.guard.EndSession(ctx, caller) // what is left will expire
	}
}
