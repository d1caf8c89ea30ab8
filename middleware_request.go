package callgate

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// newRequest translates an mcp-go request.
func newRequest(ctx context.Context, tool *definition, params *mcp.CallToolParams) Request {
	req := Request{Call: tool.call(), Session: sessionID(ctx), State: params.RequestState}
	req.Call.Tool = params.Name
	req.Call.Args, req.Call.RawArgs = arguments(params)
	if answer := server.ElicitationResponse(params.InputResponses, QuestionID); answer != nil {
		req.Answer = &Answer{Action: string(answer.Action), Content: answer.Content}
	}
	if info := server.RequestProtocolInfoFromContext(ctx); info != nil && info.Modern {
		// Inside a task, mcp-go turns input_required into an empty success.
		req.AskInReply = showsForms(info.ClientCapabilities) && params.Task == nil
	} else if session, ok := server.ClientSessionFromContext(ctx).(server.SessionWithClientInfo); ok {
		// Stateless HTTP forgets the capabilities, which is as well: it would ask and then hang.
		if capabilities := session.GetClientCapabilities(); showsForms(&capabilities) {
			req.Ask = elicit
		}
	}
	return req
}

// arguments returns both of the views that a handler has.
func arguments(params *mcp.CallToolParams) (map[string]any, json.RawMessage) {
	if decoded, isMap := params.Arguments.(map[string]any); isMap || params.Arguments == nil {
		return decoded, params.RawArguments
	}
	var decoded map[string]any
	// A caller in this process may pass a struct or JSON text.
	encoded, err := json.Marshal(params.Arguments)
	switch {
	case err != nil:
		return nil, json.RawMessage(`"not JSON"`)
	case len(params.RawArguments) == 0 || json.Unmarshal(encoded, &decoded) != nil:
		return nil, encoded
	}
	return decoded, params.RawArguments
}

func (a *Admission) applyTo(params *mcp.CallToolParams) {
	if a.RawArgs != nil {
		params.Arguments, params.RawArguments = a.Args, a.RawArgs
	}
	if params.RequestState = a.State; a.DropAnswers {
		params.InputResponses = nil
	}
}

// stdioSession stands in for "stdio", which mcp-go calls the session in every process.
var stdioSession = "stdio-" + rand.Text()

func sessionID(ctx context.Context) string {
	switch session := server.ClientSessionFromContext(ctx); {
	case session == nil:
		return ""
	case session.SessionID() == "stdio":
		return stdioSession
	default:
		return session.SessionID()
	}
}

func showsForms(c *mcp.ClientCapabilities) bool {
	return c != nil && c.Elicitation != nil && (c.Elicitation.Form != nil || c.Elicitation.URL == nil)
}

func elicit(ctx context.Context, q Question) (Answer, error) {
	result, err := server.ServerFromContext(ctx).RequestElicitation(ctx, mcp.ElicitationRequest{Params: q.params()})
	if err != nil {
		return Answer{}, err
	}
	if result == nil {
		return Answer{}, errors.New("the client sent an empty answer")
	}
	return Answer{Action: string(result.Action), Content: result.Content}, nil
}

func (q *Question) params() mcp.ElicitationParams {
	return mcp.ElicitationParams{Message: q.Message, RequestedSchema: q.Schema}
}
