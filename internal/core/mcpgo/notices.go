package mcpgo

import (
	"context"
	"encoding/json"
	"runtime"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// Redacting returns a context for a handler whose notifications and requests must be redacted.
// Call flush when the handler has returned, so that they come before its result.
//
// mcp-go has no hook for a notification: it puts it into the channel of the context's
// session. So the handler gets a session that is the real one in all but that channel.
func Redacting(ctx context.Context, redact Redactor) (_ context.Context, flush func()) {
	s, session := server.ServerFromContext(ctx), server.ClientSessionFromContext(ctx)
	if session == nil {
		return ctx, func() {}
	}
	o := &outbox{session: session, send: func(n mcp.JSONRPCNotification) {
		if params, ok := redactNotice(ctx, redact, session, n); ok && s != nil {
			_ = s.SendNotificationToClient(ctx, n.Method, params) // The handler has gone on, so nobody can be told.
		}
	}}
	r := &requests{or[elicitation](session), or[sampling](session), func(params string) (string, error) {
		return redact(ctx, idOf(session), params)
	}}
	return s.WithContext(ctx, newStandIn(o, r, r)), o.flush
}

// A Redactor is the guard's method Redact.
type Redactor func(ctx context.Context, session, params string) (string, error)

func redactNotice(ctx context.Context, redact Redactor, to server.ClientSession, n mcp.JSONRPCNotification) (params map[string]any, ok bool) {
	text, err := redact(ctx, idOf(to), string(jsonval.Encode(n.Params)))
	decoded, _ := jsonval.Decode([]byte(text))
	params, ok = decoded.(map[string]any)
	return params, ok && err == nil
}

// outboxSize is how many notifications may wait for their redaction. mcp-go drops any more.
const outboxSize = 256

// An outbox takes a handler's notifications, and sends them on in order.
type outbox struct {
	session server.ClientSession
	send    func(mcp.JSONRPCNotification)

	mu      sync.Mutex
	queue   chan mcp.JSONRPCNotification // nil until the first notification
	flushes chan chan struct{}
}

func (o *outbox) Initialize()       { o.session.Initialize() }
func (o *outbox) Initialized() bool { return o.session.Initialized() }
func (o *outbox) SessionID() string { return o.session.SessionID() }

func (o *outbox) NotificationChannel() chan<- mcp.JSONRPCNotification {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queue == nil {
		o.queue, o.flushes = make(chan mcp.JSONRPCNotification, outboxSize), make(chan chan struct{})
		// Work that the handler has started may go on sending for as long as it has the context.
		unused := make(chan struct{})
		runtime.AddCleanup(o, func(unused chan struct{}) { close(unused) }, unused)
		go forward(o.queue, o.flushes, unused, o.send)
	}
	return o.queue
}

func forward(queue chan mcp.JSONRPCNotification, flushes chan chan struct{}, unused <-chan struct{}, send func(mcp.JSONRPCNotification)) {
	drain := func() {
		for range len(queue) {
			send(<-queue)
		}
	}
	for {
		select {
		case n := <-queue:
			send(n)
		case done := <-flushes:
			drain()
			close(done)
		case <-unused:
			drain()
			return
		}
	}
}

func (o *outbox) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queue != nil {
		done := make(chan struct{})
		o.flushes <- done
		<-done
	}
}

// requests redacts what a handler asks of the client.
type requests struct {
	elicitation
	sampling
	redact func(params string) (string, error)
}

func (r *requests) RequestElicitation(ctx context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	if _, err := redactParams(r, &req.Params); err != nil {
		return nil, err
	}
	return r.elicitation.RequestElicitation(ctx, req)
}

func (r *requests) RequestSampling(ctx context.Context, req mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	changed, err := redactParams(r, &req.CreateMessageParams)
	if err != nil {
		return nil, err
	}
	for i, m := range req.Messages { // A client in this process expects mcp-go's types.
		if block, ok := m.Content.(map[string]any); ok && changed {
			if content, err := mcp.ParseContent(block); err == nil {
				req.Messages[i].Content = content
			}
		}
	}
	return r.sampling.RequestSampling(ctx, req)
}

// redactParams replaces params if a rule changes them. What they point to is the handler's, and stays as it is.
func redactParams[T any](r *requests, params *T) (changed bool, err error) {
	encoded, err := json.Marshal(params)
	if err != nil {
		return false, err
	}
	text, err := r.redact(string(encoded))
	if err != nil || text == string(encoded) {
		return false, err
	}
	*params = *new(T)
	return true, json.Unmarshal([]byte(text), params)
}
