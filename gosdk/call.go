package gosdk

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
)

// modernProtocol is the first version in which a result has a type, and may carry questions.
const modernProtocol = "2026-07-28"

func (in *installation) callTool(ctx context.Context, req *mcp.CallToolRequest) (result mcp.Result, err error) {
	tool, err := in.lookup(ctx, req)
	if err != nil {
		return nil, err
	}
	request := newRequest(tool, req)
	if tool == nil {
		// It is not passed on: a tool that is added just now would run unjudged.
		in.guard.ReportNotFound(ctx, request)
		return nil, unknownTool(req.Params.Name)
	}

	var own *mcp.CallToolResult
	reply := in.guard.Serve(ctx, request, func(ctx context.Context, a callgate.Admission) callgate.Result {
		result, err = in.next(ctx, "tools/call", admitted(req, &a))
		if own, _ = result.(*mcp.CallToolResult); err != nil || own == nil {
			return callgate.Result{Err: err, IsError: true}
		}
		return callgate.Result{IsError: own.IsError, NeedsInput: own.NeedsInput() || own.InputRequests != nil, State: own.RequestState}
	})
	switch {
	case reply.Refusal != nil:
		return refusalResult(reply.Refusal, isModern(req))
	case reply.Question != nil:
		asking := inputRequired
		asking.InputRequests = mcp.InputRequestMap{callgate.QuestionID: elicitation(*reply.Question)}
		asking.RequestState = reply.State
		return &asking, nil
	case reply.State != "":
		ticketed := *own // the handler may reuse its result
		ticketed.RequestState = reply.State
		return &ticketed, nil
	}
	return result, err
}

func newRequest(tool *definition, req *mcp.CallToolRequest) callgate.Request {
	params := req.Params
	request := callgate.Request{Call: tool.call(), Session: sessionID(req), State: params.RequestState}
	request.Call.Tool, request.Call.RawArgs = params.Name, params.Arguments
	if answer, _ := params.InputResponses[callgate.QuestionID].(*mcp.ElicitResult); answer != nil {
		request.Answer = &callgate.Answer{Action: answer.Action, Content: answer.Content}
	}
	switch {
	case isModern(req):
		request.AskInReply = declaresForms(params.Meta)
	case showsForms(req.ClientCapabilities()):
		request.Ask = func(ctx context.Context, q callgate.Question) (callgate.Answer, error) {
			answer, err := req.Session.Elicit(ctx, elicitation(q))
			if err != nil {
				return callgate.Answer{}, err
			}
			return callgate.Answer{Action: answer.Action, Content: answer.Content}, nil
		}
	}
	return request
}

// admitted returns the request as its handler must get it.
func admitted(req *mcp.CallToolRequest, a *callgate.Admission) *mcp.CallToolRequest {
	changed, params := *req, *req.Params
	switch {
	case a.RawArgs != nil:
		params.Arguments = a.RawArgs
	case string(bytes.TrimSpace(params.Arguments)) == "null":
		// The SDK would crash the process, writing a typed tool's defaults into a nil map.
		params.Arguments = json.RawMessage("{}")
	}
	if params.RequestState = a.State; a.DropAnswers {
		params.InputResponses = nil
	}
	changed.Params = &params
	return &changed
}

// isModern goes by the request alone. The session has the version that the
// client wished for, which may not be the one that it got.
func isModern(req *mcp.CallToolRequest) bool {
	version, _ := req.Params.Meta[mcp.MetaKeyProtocolVersion].(string)
	return version >= modernProtocol
}

func showsForms(c *mcp.ClientCapabilities) bool {
	return c != nil && c.Elicitation != nil && (c.Elicitation.Form != nil || c.Elicitation.URL == nil)
}

// declaresForms is showsForms for the capabilities in a request's _meta. To have
// the SDK decode them would cost every call 32 KB.
func declaresForms(meta mcp.Meta) bool {
	capabilities, _ := meta[mcp.MetaKeyClientCapabilities].(map[string]any)
	modes, declared := capabilities["elicitation"].(map[string]any)
	return declared && (modes["form"] != nil || modes["url"] == nil)
}

func elicitation(q callgate.Question) *mcp.ElicitParams {
	return &mcp.ElicitParams{Message: q.Message, RequestedSchema: q.Schema}
}

func refusalResult(r *callgate.Refusal, modern bool) (mcp.Result, error) {
	if r.Outcome == callgate.Hidden {
		return nil, unknownTool(r.Tool)
	}
	var result mcp.CallToolResult
	if modern {
		result = complete
	}
	result.SetError(r)
	result.Meta = r.Meta()
	return &result, nil
}

// unknownTool is the error that the SDK gives for a tool that does not exist.
func unknownTool(name string) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("unknown tool %q", name)}
}

// Empty results to copy. Outside the SDK, only decoding can set a result's type.
var complete, inputRequired = emptyResult("complete"), emptyResult("input_required")

func emptyResult(resultType string) (result mcp.CallToolResult) {
	if err := json.Unmarshal([]byte(`{"resultType":"`+resultType+`"}`), &result); err != nil {
		panic(err)
	}
	return result
}
