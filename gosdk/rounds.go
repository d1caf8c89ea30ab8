package gosdk

import (
	"context"
	"encoding/json"
	"reflect"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
)

// This file has what a request needs to take several round trips: the guard's
// questions to the client's user, and a handler's own requests for input.

// modernProtocol is the first version in which a result has a type, and may carry questions.
const modernProtocol = "2026-07-28"

// isModern goes by the request alone. The session has the version that the
// client wished for, which may not be the one that it got.
func isModern(req mcp.Request) bool {
	version, _ := metaOf(req)[mcp.MetaKeyProtocolVersion].(string)
	return version >= modernProtocol
}

// metaOf returns a request's _meta. Without params, the SDK leaves a nil pointer.
func metaOf(req mcp.Request) map[string]any {
	if params := req.GetParams(); params != nil && !reflect.ValueOf(params).IsZero() {
		return params.GetMeta()
	}
	return nil
}

// newRequest describes to the guard a request whose client may be asked for approval.
func newRequest(ctx context.Context, req mcp.Request, state string, answers mcp.InputResponseMap) adapter.Request {
	// v1.8 of the SDK rounds a large integer for every typed handler.
	request := adapter.Request{Session: sessionID(req), OverHTTP: overHTTP(req), State: state, RoundsIntegers: true}
	session, _ := req.GetSession().(*mcp.ServerSession)
	if session == nil {
		return request
	}
	if token := metaOf(req)["progressToken"]; token != nil {
		var times float64
		request.Waiting = func() {
			times++ // Progress must grow, and the handler's own will follow.
			_ = session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Message: "Waiting for approval", Progress: times / 1000})
		}
	}
	if answer, _ := answers[adapter.QuestionID].(*mcp.ElicitResult); answer != nil {
		request.Answer = &adapter.Answer{Action: answer.Action, Content: answer.Content}
	}
	switch {
	case isModern(req):
		request.AskInReply = declaresForms(metaOf(req))
	case showsForms(orZero(session.InitializeParams()).Capabilities):
		request.Ask = func(ctx context.Context, q adapter.Question) (adapter.Answer, error) {
			answer, err := session.Elicit(context.WithValue(ctx, ownQuestion{}, true), elicitation(q))
			if err != nil {
				return adapter.Answer{}, err
			}
			return adapter.Answer{Action: answer.Action, Content: answer.Content}, nil
		}
	}
	return request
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

func elicitation(q adapter.Question) *mcp.ElicitParams {
	return &mcp.ElicitParams{Message: q.Message, RequestedSchema: q.Schema}
}

// handlersAnswers returns a request's answers, unless they were meant for the guard.
func handlersAnswers(a adapter.Admission, answers mcp.InputResponseMap) mcp.InputResponseMap {
	if a.DropAnswers {
		return nil
	}
	return answers
}

// ask returns the input_required result that carries the guard's question.
func ask(target callgate.Target, q adapter.Question, state string) (mcp.Result, error) {
	var result mcp.Result = &mcp.CallToolResult{}
	switch target {
	case callgate.TargetResource:
		result = &mcp.ReadResourceResult{}
	case callgate.TargetPrompt:
		result = &mcp.GetPromptResult{}
	}
	// Outside the SDK, only decoding can set a result's type.
	err := json.Unmarshal([]byte(`{"resultType":"input_required"}`), result)
	asking := roundOf(result)
	*asking.questions, *asking.state = mcp.InputRequestMap{adapter.QuestionID: elicitation(q)}, state
	return result, err
}

// A round points to the fields by which a result asks for another round trip.
type round struct {
	questions *mcp.InputRequestMap
	state     *string
}

// roundOf returns the zero round for a result that cannot ask for input.
func roundOf(result mcp.Result) round {
	switch r := result.(type) {
	case *mcp.CallToolResult:
		return round{&r.InputRequests, &r.RequestState}
	case *mcp.ReadResourceResult:
		return round{&r.InputRequests, &r.RequestState}
	case *mcp.GetPromptResult:
		return round{&r.InputRequests, &r.RequestState}
	}
	return round{}
}

// needsInput reports whether the client will get the result as input_required, and with which state.
func needsInput(result mcp.Result, modern bool) (state string, needs bool) {
	r := roundOf(result)
	switch {
	case r.state == nil:
		return "", false
	case *r.questions != nil || result.(interface{ NeedsInput() bool }).NeedsInput():
		return *r.state, true
	}
	return *r.state, *r.state != "" && modern && isBlank(result)
}

// isBlank reports whether a result has no type and no content yet. That tells
// apart how versions of the SDK take a result that has only a requestState:
// v1.8 has marked it complete by now, and v1.9 will mark it input_required
// once the middleware has returned.
func isBlank(result mcp.Result) bool {
	var wire struct {
		ResultType                  string
		Content, Contents, Messages []json.RawMessage
		StructuredContent           any
	}
	text, err := json.Marshal(result)
	if err != nil || json.Unmarshal(text, &wire) != nil {
		return false
	}
	return wire.ResultType == "" && len(wire.Content)+len(wire.Contents)+len(wire.Messages) == 0 && wire.StructuredContent == nil
}
