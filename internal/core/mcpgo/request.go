// Package mcpgo is the part of the mcp-go adapter that needs none of the guard's
// types. It translates requests and results, and has the hooks for all that
// mcp-go's middleware does not see. The root's middleware.go joins it to a guard.
package mcpgo

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"reflect"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/args"
)

// NewRequest says who sent a request, and how that client can be asked.
func NewRequest(ctx context.Context, meta *mcp.Meta, trip *mcp.MultiRoundTripParams) (req adapter.Request) {
	session := server.ClientSessionFromContext(ctx)
	req.Session, req.OverHTTP, req.State = idOf(session), overHTTP(session), trip.RequestState
	if answer := server.ElicitationResponse(trip.InputResponses, adapter.QuestionID); answer != nil {
		req.Answer = &adapter.Answer{Action: string(answer.Action), Content: answer.Content}
	}
	if meta != nil && meta.ProgressToken != nil {
		req.Waiting = waiting(ctx, meta.ProgressToken)
	}
	if info := server.RequestProtocolInfoFromContext(ctx); info != nil && info.Modern {
		req.AskInReply = showsForms(info.ClientCapabilities)
	} else if session, ok := session.(server.SessionWithClientInfo); ok {
		// Stateless HTTP forgets the capabilities, which is as well: it would ask and then hang.
		if capabilities := session.GetClientCapabilities(); showsForms(&capabilities) {
			req.Ask = ask
		}
	}
	return req
}

// ToolRequest is [NewRequest] for tools/call. The tool may be nil.
func ToolRequest(ctx context.Context, tool *Tool, params *mcp.CallToolParams) adapter.Request {
	req := NewRequest(ctx, params.Meta, &params.MultiRoundTripParams)
	if tool != nil {
		req.Tool = tool.Tool
	}
	req.AskInReply = req.AskInReply && params.Task == nil // Inside a task, mcp-go turns input_required into an empty success.
	return req
}

// Arguments returns both of the views that a handler has.
func Arguments(params *mcp.CallToolParams) (map[string]any, json.RawMessage) {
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

// PromptArguments returns a prompt's arguments as the guard takes them.
func PromptArguments(arguments map[string]string) map[string]any {
	converted := make(map[string]any, len(arguments))
	for key, value := range arguments {
		converted[key] = value
	}
	return converted
}

// Admit makes the guard's changes to an allowed tools/call.
func Admit(a *adapter.Admission, params *mcp.CallToolParams) {
	if a.RawArgs != nil {
		params.Arguments, params.RawArguments = a.Args, a.RawArgs
	}
	AdmitTrip(a, &params.MultiRoundTripParams)
}

// AdmitTrip takes the guard's own state and answers out of an allowed request.
func AdmitTrip(a *adapter.Admission, trip *mcp.MultiRoundTripParams) {
	trip.RequestState = a.State
	if a.DropAnswers {
		trip.InputResponses = nil
	}
}

// stdioSession stands in for "stdio", which mcp-go calls the session in every process.
var stdioSession = "stdio-" + rand.Text()

// SessionID returns the session of a request, or "".
func SessionID(ctx context.Context) string { return idOf(server.ClientSessionFromContext(ctx)) }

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

// overHTTP reports whether a session is of the streamable HTTP transport.
func overHTTP(session server.ClientSession) bool {
	_, streams := original(session).(server.SessionWithStreamableHTTPConfig)
	return streams
}

// A pass is a context that says that a guard has already admitted this request,
// so that it is not charged twice. It works once, and only for the same arguments.
type pass struct {
	context.Context
	key  passKey
	tool string
	args any
	raw  []byte
	used atomic.Bool
}

type passKey struct{ guard any }

// WithPass returns a context for which [UsePass] says yes once.
func WithPass(ctx context.Context, guard any, params *mcp.CallToolParams) context.Context {
	return &pass{Context: ctx, key: passKey{guard}, tool: params.Name, args: params.Arguments, raw: params.RawArguments}
}

func (p *pass) Value(key any) any {
	if k, ok := key.(passKey); ok && k == p.key {
		return p
	}
	return p.Context.Value(key)
}

// UsePass reports whether the guard has admitted this very call.
func UsePass(ctx context.Context, guard any, params *mcp.CallToolParams) bool {
	p, ok := ctx.Value(passKey{guard}).(*pass)
	if !ok || params.Name != p.tool || !bytes.Equal(params.RawArguments, p.raw) || !reflect.DeepEqual(params.Arguments, p.args) {
		return false
	}
	// The map may have been changed in place since it was judged.
	_, mismatch := args.Exact(Arguments(params))
	return !errors.Is(mismatch, args.ErrTwoViews) && p.used.CompareAndSwap(false, true)
}
