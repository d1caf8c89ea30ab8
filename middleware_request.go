package callgate

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/adapter"
)

// toolRequest translates an mcp-go tools/call.
func toolRequest(ctx context.Context, tool *definition, params *mcp.CallToolParams) (call Call, req adapter.Request) {
	call.Tool = params.Name
	call.Args, call.RawArgs = arguments(params)
	req = newRequest(ctx, &params.MultiRoundTripParams)
	if tool != nil {
		req.Tool = tool.prepared
	}
	if task := params.Task; task != nil {
		// Inside a task, mcp-go turns input_required into an empty success.
		req.AskInReply = false
		if req.Ask != nil && tool.runsAsTask() {
			req.Ask = func(ctx context.Context, q adapter.Question) (adapter.Answer, error) {
				return elicitWith(ctx, q, relatedTask(ctx, task))
			}
		}
	}
	return call, req
}

// newRequest says who sent the request, and how that client can be asked.
func newRequest(ctx context.Context, trip *mcp.MultiRoundTripParams) (req adapter.Request) {
	session := server.ClientSessionFromContext(ctx)
	req.Session, req.State = idOf(session), trip.RequestState
	if answer := server.ElicitationResponse(trip.InputResponses, adapter.QuestionID); answer != nil {
		req.Answer = &adapter.Answer{Action: string(answer.Action), Content: answer.Content}
	}
	if info := server.RequestProtocolInfoFromContext(ctx); info != nil && info.Modern {
		req.AskInReply = showsForms(info.ClientCapabilities)
	} else if session, ok := session.(server.SessionWithClientInfo); ok {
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

func applyTo(a *adapter.Admission, params *mcp.CallToolParams) {
	if a.RawArgs != nil {
		params.Arguments, params.RawArguments = a.Args, a.RawArgs
	}
	applyToTrip(a, &params.MultiRoundTripParams)
}

func applyToTrip(a *adapter.Admission, trip *mcp.MultiRoundTripParams) {
	trip.RequestState = a.State
	if a.DropAnswers {
		trip.InputResponses = nil
	}
}

// asking starts the result that carries the guard's question.
func asking(r *adapter.Reply) *server.InputRequestBuilder {
	return server.NewInputRequestBuilder(r.State).Elicit(adapter.QuestionID, questionParams(r.Question))
}

// stdioSession stands in for "stdio", which mcp-go calls the session in every process.
var stdioSession = "stdio-" + rand.Text()

func sessionID(ctx context.Context) string { return idOf(server.ClientSessionFromContext(ctx)) }

func idOf(session server.ClientSession) string {
	switch {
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

func elicit(ctx context.Context, q adapter.Question) (adapter.Answer, error) {
	return elicitWith(ctx, q, nil)
}

func elicitWith(ctx context.Context, q adapter.Question, meta *mcp.Meta) (adapter.Answer, error) {
	request := mcp.ElicitationRequest{Params: questionParams(&q)}
	request.Params.Meta = meta
	result, err := server.ServerFromContext(ctx).RequestElicitation(ctx, request)
	if err != nil {
		return adapter.Answer{}, err
	}
	if result == nil {
		return adapter.Answer{}, errors.New("the client sent an empty answer")
	}
	return adapter.Answer{Action: string(result.Action), Content: result.Content}, nil
}

func questionParams(q *adapter.Question) mcp.ElicitationParams {
	return mcp.ElicitationParams{Message: q.Message, RequestedSchema: q.Schema}
}
