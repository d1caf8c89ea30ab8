package callgate

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/args"
)

// Install guards all of an mcp-go server's tools, those added later too, and
// leaves hidden ones out of tools/list. It guards resources and prompts too.
// Pass it to server.NewMCPServer as an option, or
// call it before the server starts to serve.
//
// Put it after any server.WithHooks, which would drop the guard's hooks. They
// report calls to hidden tools, filter the lists of resources and prompts, and
// judge subscriptions and completions. Tools added with AddTaskTool need [Guard.TaskTool].
func (g *Guard) Install(s *server.MCPServer) {
	in := &installation{guard: g, server: s}
	server.WithToolFilter(in.filter)(s)
	s.Use(in.middleware)
	server.WithResourceHandlerMiddleware(in.resourceMiddleware)(s)
	server.WithPromptHandlerMiddleware(in.promptMiddleware)(s)
	in.addHooks()
	in.addResourceHooks()
	in.addTaskHooks()
	// The list depends on the caller and on the policy of the moment.
	server.WithMethodCacheHints(mcp.MethodToolsList, 0, mcp.CacheScopePrivate)(s)

	// The guard may outlive the server, and must not keep it alive.
	alive := weak.Make(s)
	stop := g.OnChange(func() {
		s := alive.Value()
		if s == nil {
			return
		}
		s.SendNotificationToAllClients(mcp.MethodNotificationToolsListChanged, nil)
		s.SendNotificationToAllClients(mcp.MethodNotificationResourcesListChanged, nil)
		s.SendNotificationToAllClients(mcp.MethodNotificationPromptsListChanged, nil)
	})
	runtime.AddCleanup(s, func(stop func()) { stop() }, stop)
}

// Wrap guards one handler, instead of [Guard.Install]. It cannot take a hidden
// tool out of tools/list. Under the same guard's Install a call is still charged once.
func (g *Guard) Wrap(next server.ToolHandlerFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if pass, ok := ctx.Value(passKey{g}).(*pass); ok && pass.use(&req.Params) {
			return next(ctx, req)
		}
		tool := g.tools.lookup(ctx, server.ServerFromContext(ctx), req.Params.Name)
		return g.serveTool(ctx, tool, &req, false, next)
	}
}

// installation is one guard on one server.
type installation struct {
	guard  *Guard
	server *server.MCPServer
	hooks  *server.Hooks

	lists  sync.Map // set of the tools/list requests in progress
	warned sync.Map // set of the warnings given
}

func (in *installation) middleware(next server.ToolHandlerFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return in.guard.serveTool(ctx, in.guard.tools.recall(ctx, in.server, req.Params.Name), &req, true, next)
	}
}

// filter runs for tools/list, and also before each call, with only that tool.
func (in *installation) filter(ctx context.Context, tools []mcp.Tool) []mcp.Tool {
	calls, visible := make([]Call, 0, 1), make([]bool, 0, 1) // on the stack for a call
	for i := range tools {
		calls, visible = append(calls, in.guard.tools.describe(&tools[i]).call()), append(visible, false)
	}
	err := in.guard.markVisible(ctx, sessionID(ctx), calls, visible)
	if err != nil && len(tools) == 1 && in.surelyCalling() && !in.guard.hidesFromAnonymous(ctx, &calls[0]) {
		// This is a call. Let Serve judge it, so that the client hears of an error and not of a missing tool.
		visible[0] = true
	}
	kept := tools[:0:0]
	for i := range tools {
		switch {
		case !visible[i]:
			if in.guard.opts.Observe != nil && !in.hooked() {
				in.warn("callgate: calls to hidden tools are refused but give no event, because server.WithHooks replaced the guard's hook; put WithHooks before Install")
			}
		case in.bypassesMiddleware(ctx, &tools[i]):
			in.warn("callgate: the task tool " + tools[i].Name + " is not guarded, so it is refused unless this is a dry run; add it with s.AddTaskTools(guard.TaskTool(tool, handler))")
			if in.guard.opts.DryRun {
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

// addHooks adds the hooks that report calls to hidden tools. A later WithHooks may drop them, so no enforcement depends on them.
func (in *installation) addHooks() {
	if in.hooks = in.server.GetHooks(); in.hooks == nil {
		in.hooks = &server.Hooks{}
		server.WithHooks(in.hooks)(in.server)
	}
	in.hooks.AddBeforeListTools(func(_ context.Context, _ any, req *mcp.ListToolsRequest) { in.lists.Store(req, nil) })
	in.hooks.AddAfterListTools(func(_ context.Context, _ any, req *mcp.ListToolsRequest, _ *mcp.ListToolsResult) {
		in.lists.Delete(req)
	})
	in.hooks.AddOnError(func(ctx context.Context, _ any, _ mcp.MCPMethod, message any, err error) {
		if req, isList := message.(*mcp.ListToolsRequest); isList {
			in.lists.Delete(req)
		}
		// Servers may share one Hooks.
		req, isCall := message.(*mcp.CallToolRequest)
		if isCall && errors.Is(err, server.ErrToolNotFound) && server.ServerFromContext(ctx) == in.server {
			call, about := toolRequest(ctx, in.guard.tools.lookup(ctx, in.server, req.Params.Name), &req.Params)
			in.guard.ReportNotFound(ctx, call, about)
		}
	})
}

func (in *installation) hooked() bool { return in.server.GetHooks() == in.hooks }

// surelyCalling reports that the filter is running for a call, since no tools/list is in progress.
// On a server with one tool, the two look alike.
func (in *installation) surelyCalling() bool {
	for range in.lists.Range {
		return false
	}
	return in.hooked()
}

func (in *installation) warn(message string) {
	if _, given := in.warned.LoadOrStore(message, nil); !given {
		in.guard.logger().Error(message)
	}
}

// serveTool guards one call of a handler. With givePass, a [Guard.Wrap] further in does not judge the call again.
func (g *Guard) serveTool(ctx context.Context, tool *definition, req *mcp.CallToolRequest, givePass bool, next server.ToolHandlerFunc) (result *mcp.CallToolResult, err error) {
	p := &req.Params
	call, about := toolRequest(ctx, tool, p)
	reply, refusal := g.Serve(ctx, call, about, func(ctx context.Context, a adapter.Admission) adapter.Result {
		applyTo(&a, p)
		if givePass {
			ctx = &pass{Context: ctx, guard: g, tool: p.Name, args: p.Arguments, raw: p.RawArguments}
		}
		if result, err = next(ctx, *req); err != nil || result == nil {
			return show(&a, adapter.Result{Err: err, IsError: true}, noResult, p.Task != nil && tool.runsAsTask())
		}
		return show(&a, adapter.Result{IsError: result.IsError, NeedsInput: result.NeedsInput(), State: result.RequestState}, result, false)
	})
	switch {
	case refusal != nil:
		return refusalResult(refusal)
	case reply.Question != nil:
		return asking(&reply).ToolResult(), nil
	}
	if result, err = revise(&reply, result, err, decodeToolResult); err == nil && reply.State != "" {
		result = new(*result) // the handler may reuse its result
		result.RequestState = reply.State
	}
	return result, err
}

// noResult is shown to the guard for a handler that returned neither a result nor an error.
var noResult = &mcp.CallToolResult{IsError: true}

// A pass is a context that tells Wrap that Install has already admitted this request,
// so that it is not charged twice. It works once, and only for the same arguments.
type pass struct {
	context.Context
	guard *Guard
	tool  string
	args  any
	raw   []byte
	used  atomic.Bool
}

type passKey struct{ guard *Guard }

func (p *pass) Value(key any) any {
	if key == (passKey{p.guard}) {
		return p
	}
	return p.Context.Value(key)
}

func (p *pass) use(params *mcp.CallToolParams) bool {
	if params.Name != p.tool || !bytes.Equal(params.RawArguments, p.raw) || !reflect.DeepEqual(params.Arguments, p.args) {
		return false
	}
	// The map may have been changed in place since it was judged.
	_, mismatch := args.Exact(arguments(params))
	return !errors.Is(mismatch, args.ErrTwoViews) && p.used.CompareAndSwap(false, true)
}
