package gosdk

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
)

func (in *installation) callTool(ctx context.Context, req *mcp.CallToolRequest) (mcp.Result, error) {
	tool, err := in.lookup(ctx, req)
	if err != nil {
		return nil, err
	}
	call := callgate.Call{Tool: req.Params.Name, RawArgs: req.Params.Arguments}
	request := newRequest(ctx, req, req.Params.RequestState, req.Params.InputResponses)
	if tool == nil {
		// The call is not passed on, because a tool that was added just now would run unjudged.
		in.guard.ReportNotFound(ctx, call, request)
		return nil, notFound(call.Target, call.Tool)
	}
	request.Tool = tool.Tool
	request.CurrentTool = func(ctx context.Context) (*adapter.Tool, error) {
		tool, err := in.lookup(ctx, req)
		if tool == nil {
			return nil, err
		}
		return tool.Tool, nil
	}
	return in.serve(ctx, "tools/call", req, call, request, func(a adapter.Admission) mcp.Request {
		params := *req.Params
		switch {
		case a.RawArgs != nil:
			params.Arguments = a.RawArgs
		case string(bytes.TrimSpace(params.Arguments)) == "null":
			// The SDK would crash the process, writing a typed tool's defaults into a nil map.
			params.Arguments = json.RawMessage("{}")
		}
		params.RequestState, params.InputResponses = a.State, handlersAnswers(a, params.InputResponses)
		return withParams(req, &params)
	})
}

// callMethod judges a request whose method the server has added, or a later SDK.
func (in *installation) callMethod(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	request := newRequest(ctx, req, "", nil)
	request.AskInReply = false // its result has no room for a question
	return in.serve(ctx, method, req, callgate.Call{Target: callgate.TargetMethod, Tool: method}, request, func(adapter.Admission) mcp.Request { return req })
}

// serve takes a request through the guard, and returns what the client must get.
// If the request is allowed, admitted gives it as its handler must get it.
func (in *installation) serve(ctx context.Context, method string, req mcp.Request, call callgate.Call, request adapter.Request, admitted func(adapter.Admission) mcp.Request) (mcp.Result, error) {
	own := response{modern: isModern(req)}
	reply, refusal := in.guard.Serve(ctx, call, request, func(ctx context.Context, a adapter.Admission) adapter.Result {
		defer in.connectionOf(req).run(ctx, a.WantsOutput)()
		own.result, own.err = in.next(ctx, method, admitted(a))
		if req, ok := req.(*mcp.CompleteRequest); ok && call.Target == callgate.TargetResource {
			own.result = in.withoutHiddenSuggestions(ctx, req, call.Tool, own.result)
		}
		return own.describe(a.WantsOutput)
	})
	switch target := call.Target; {
	case refusal != nil:
		return refuse(target, refusal, own.modern)
	case reply.Question != nil:
		return ask(target, *reply.Question, reply.State)
	}
	return own.amend(reply)
}

// withParams returns a copy of a request, which belongs to the middleware that sent it.
func withParams[P mcp.Params](req *mcp.ServerRequest[P], params P) *mcp.ServerRequest[P] {
	changed := *req
	changed.Params = params
	return &changed
}

func refuse(target callgate.Target, r *callgate.Refusal, modern bool) (mcp.Result, error) {
	if r.Outcome == callgate.Hidden {
		return nil, notFound(target, r.Tool)
	}
	if target == targetTool {
		var result mcp.CallToolResult
		if modern {
			result = completeResult
		}
		result.SetError(r)
		result.Meta = r.Meta()
		return &result, nil
	}
	data, err := json.Marshal(r.Meta())
	if err != nil {
		return nil, err
	}
	return nil, &jsonrpc.Error{Code: int64(r.Code()), Message: r.Error(), Data: data}
}

// notFound is the error that the SDK gives for something that does not exist.
func notFound(target callgate.Target, name string) error {
	switch target {
	case callgate.TargetResource:
		return mcp.ResourceNotFoundError(name)
	case callgate.TargetPrompt:
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("unknown prompt %q", name)}
	}
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("unknown tool %q", name)}
}

// completeResult is an empty result to copy. Outside the SDK, only decoding can set a result's type.
var completeResult = func() (result mcp.CallToolResult) {
	if err := json.Unmarshal([]byte(`{"resultType":"complete"}`), &result); err != nil {
		panic(err)
	}
	return result
}()
