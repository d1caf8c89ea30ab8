package callgate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/internal/args"
)

// Install guards all of an mcp-go server's tools, those added later too, and
// leaves hidden ones out of tools/list. Pass it to server.NewMCPServer as an
// option, or call it before the server starts to serve.
//
// Put it after any server.WithHooks, which would drop the hook that reports
// calls to hidden tools. Tools added with AddTaskTool need [Guard.TaskTool].
func (g *Guard) Install(s *server.MCPServer) {
	in := &installation{guard: g, server: s}
	server.WithToolFilter(in.filter)(s)
	s.Use(in.middleware)
	in.addHooks()
	// The list depends on the caller and on the policy of the moment.
	server.WithMethodCacheHints(mcp.MethodToolsList, 0, mcp.CacheScopePrivate)(s)

	// The guard may outlive the server, and must not keep it alive.
	alive := weak.Make(s)
	stop := g.OnChange(func() {
		if s := alive.Value(); s != nil {
			s.SendNotificationToAllClients(mcp.MethodNotificationToolsListChanged, nil)
		}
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
		return g.serveTool(ctx, tool, &req.Params, func(ctx context.Context) (*mcp.CallToolResult, error) { return next(ctx, req) })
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
		g, p := in.guard, &req.Params
		return g.serveTool(ctx, g.tools.recall(ctx, in.server, p.Name), p, func(ctx context.Context) (*mcp.CallToolResult, error) {
			return next(&pass{Context: ctx, guard: g, tool: p.Name, args: p.Arguments, raw: p.RawArguments}, req)
		})
	}
}

// filter runs for tools/list, and also before each call, with only that tool.
func (in *installation) filter(ctx context.Context, tools []mcp.Tool) []mcp.Tool {
	calls := make([]Call, 0, 1) // on the stack
	for i := range tools {
		calls = append(calls, in.guard.tools.describe(&tools[i]).call())
	}
	visible, err := in.guard.Visible(ctx, sessionID(ctx), calls...)
	if err != nil && len(tools) == 1 && in.surelyCalling() && !in.guard.hidesFromAnonymous(ctx, calls[0]) {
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

// addHooks adds what only reporting depends on: a later WithHooks may drop it.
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
			in.guard.ReportNotFound(ctx, newRequest(ctx, in.guard.tools.lookup(ctx, in.server, req.Params.Name), &req.Params))
		}
	})
}

func (in *installation) hooked() bool { return in.server.GetHooks() == in.hooks }

// surelyCalling reports that the filter cannot be running for a list.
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

// serveTool guards one call of a handler, and changes params to what the handler must get.
func (g *Guard) serveTool(ctx context.Context, tool *definition, params *mcp.CallToolParams, next func(context.Context) (*mcp.CallToolResult, error)) (result *mcp.CallToolResult, err error) {
	reply := g.Serve(ctx, newRequest(ctx, tool, params), func(ctx context.Context, a Admission) Result {
		a.applyTo(params)
		if result, err = next(ctx); err != nil || result == nil {
			return Result{Err: err, IsError: true}
		}
		return Result{IsError: result.IsError, NeedsInput: result.NeedsInput(), State: result.RequestState}
	})
	switch {
	case reply.Refusal != nil:
		return refusalResult(reply.Refusal)
	case reply.Question != nil:
		return server.NewInputRequestBuilder(reply.State).Elicit(QuestionID, reply.Question.params()).ToolResult(), nil
	case reply.State != "":
		ticketed := *result // the handler may reuse its result
		ticketed.RequestState = reply.State
		return &ticketed, nil
	}
	return result, err
}

func refusalResult(r *Refusal) (*mcp.CallToolResult, error) {
	if r.Outcome == Hidden {
		return nil, server.NewHandlerError(missingTool(r.Tool))
	}
	result := mcp.NewToolResultError(r.Error())
	result.Meta = &mcp.Meta{AdditionalFields: r.Meta()}
	return result, nil
}

// missingTool is the error that mcp-go gives for a tool that does not exist.
type missingTool string

func (name missingTool) Error() string {
	return fmt.Sprintf("tool '%s' not found: %v", string(name), server.ErrToolNotFound)
}

func (name missingTool) JSONRPCError() mcp.JSONRPCError {
	return mcp.NewJSONRPCError(mcp.RequestId{}, mcp.INVALID_PARAMS, name.Error(), nil)
}

// A pass is a context that lets the request which Install admitted through Wrap, once.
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
	var now Call
	now.Args, now.RawArgs = arguments(params)
	now.check()
	return !errors.Is(now.flaw, args.ErrTwoViews) && p.used.CompareAndSwap(false, true)
}
