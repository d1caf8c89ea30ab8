package mcpgo

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"reflect"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/adapter"
)

// Asking starts the result that carries the guard's question.
func Asking(r *adapter.Reply) *server.InputRequestBuilder {
	return server.NewInputRequestBuilder(r.State).Elicit(adapter.QuestionID, questionParams(r.Question))
}

func questionParams(q *adapter.Question) mcp.ElicitationParams {
	return mcp.ElicitationParams{Message: q.Message, RequestedSchema: q.Schema}
}

func showsForms(c *mcp.ClientCapabilities) bool {
	return c != nil && c.Elicitation != nil && (c.Elicitation.Form != nil || c.Elicitation.URL == nil)
}

// waiting returns a function that tells the client that its request waits for an approval.
func waiting(ctx context.Context, token mcp.ProgressToken) func() {
	var times float64
	return func() {
		if s := server.ServerFromContext(ctx); s != nil {
			times++
			_ = s.SendNotificationToClient(ctx, string(mcp.MethodNotificationProgress), map[string]any{
				"progressToken": token, "message": "Waiting for approval",
				"progress": times / 1000, // It must grow, and the handler's own will follow.
			})
		}
	}
}

func ask(ctx context.Context, q adapter.Question) (adapter.Answer, error) {
	return askWith(ctx, q, nil)
}

func askWith(ctx context.Context, q adapter.Question, meta *mcp.Meta) (adapter.Answer, error) {
	s, session := server.ServerFromContext(ctx), original(server.ClientSessionFromContext(ctx))
	ctx = s.WithContext(ctx, session) // Another guard's stand-in would redact the question.
	if isOpenToOthers(session) {
		ids := requestIDs(session)
		if ids == nil {
			return adapter.Answer{}, errOpenSession
		}
		scramble(ids)
		ctx = scrambling{ctx, ids}
	}
	request := mcp.ElicitationRequest{Params: questionParams(&q)}
	request.Params.Meta = meta
	result, err := s.RequestElicitation(ctx, request)
	if err != nil {
		return adapter.Answer{}, err
	}
	if result == nil {
		return adapter.Answer{}, errors.New("the client sent an empty answer")
	}
	return adapter.Answer{Action: string(result.Action), Content: result.Content}, nil
}

// Over HTTP, mcp-go takes an answer from anyone who sends the session's id and the
// question's. No hook sees the answer, and the questions are numbered 1, 2, 3.
// So the guard gives its question a number that nobody can guess. The question goes
// out in the response to the caller's own request, so only that caller learns it.
//
// A task has no such response. Its question goes to whoever listens to the session.

var errOpenSession = errors.New("anyone with the session's id could answer; set Options.Approve, or bind sessions to their grants with server.WithSessionOwner")

// isOpenToOthers reports whether a session accepts answers from others than the caller who opened it.
func isOpenToOthers(session server.ClientSession) bool {
	if !overHTTP(session) {
		return false
	}
	bound := privateField(original(session), "ownerBound") // by server.WithSessionOwner
	return bound.Kind() != reflect.Bool || !bound.Bool()
}

// requestIDs returns the counter from which a session's questions get their numbers, or nil.
func requestIDs(session server.ClientSession) *atomic.Int64 {
	field := privateField(original(session), "requestIDCounter")
	if !field.IsValid() || field.Type() != reflect.TypeFor[*atomic.Int64]() {
		return nil
	}
	return (*atomic.Int64)(field.UnsafePointer())
}

// scramble moves the counter to a random number of 48 bits, which JavaScript still reads exactly.
func scramble(ids *atomic.Int64) {
	var random [8]byte
	rand.Read(random[:6])
	ids.Store(int64(binary.LittleEndian.Uint64(random[:]))) //nolint:gosec // it has 48 bits
}

// scrambling moves the counter again when mcp-go starts to wait for the answer. All
// sessions share it, so the next request to any client would give the number away.
type scrambling struct {
	context.Context
	ids *atomic.Int64
}

func (s scrambling) Done() <-chan struct{} {
	scramble(s.ids)
	return s.Context.Done()
}

// privateField returns a field for which mcp-go has no getter, or the zero Value.
func privateField(pointer any, name string) reflect.Value {
	if v := reflect.Indirect(reflect.ValueOf(pointer)); v.Kind() == reflect.Struct {
		return v.FieldByName(name)
	}
	return reflect.Value{}
}
