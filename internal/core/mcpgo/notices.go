package mcpgo

import (
	"context"
	"encoding/json"
	"errors"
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
func Redacting(ctx context.Context, redact func(ctx context.Context, session, params string) (string, error)) (_ context.Context, flush func()) {
	s, session := server.ServerFromContext(ctx), server.ClientSessionFromContext(ctx)
	if session == nil {
		return ctx, func() {}
	}
	o := &outbox{session: session, send: func(n mcp.JSONRPCNotification) {
		text, err := redact(ctx, idOf(session), string(jsonval.Encode(n.Params)))
		decoded, _ := jsonval.Decode([]byte(text))
		if params, ok := decoded.(map[string]any); ok && err == nil && s != nil {
			_ = s.SendNotificationToClient(ctx, n.Method, params) // The handler has gone on, so nobody can be told.
		}
	}}
	r := &requests{or[elicitation](session), or[sampling](session), func(params string) (string, error) {
		return redact(ctx, idOf(session), params)
	}}
	if local, ok := original(session).(*server.InProcessSession); ok {
		return s.WithContext(ctx, localStandIn{local, o, r}), o.flush
	}
	return s.WithContext(ctx, standIn{
		o, or[logging](session), or[tools](session), or[resources](session), or[templates](session), or[clientInfo](session),
		r, r, or[roots](session), or[streaming](session), or[versioned](session),
	}), o.flush
}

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
		o.queue, o.flushes = make(chan mcp.JSONRPCNotification, 256), make(chan chan struct{})
		// Work that the handler has started may go on sending for as long as it has the context.
		unused := make(chan struct{})
		runtime.AddCleanup(o, func(unused chan struct{}) { close(unused) }, unused)
		go forward(o.queue, o.flushes, unused, o.send)
	}
	return o.queue
}

func forward(queue chan mcp.JSONRPCNotification, flushes chan chan struct{}, unused chan struct{}, send func(mcp.JSONRPCNotification)) {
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

// original returns the session that a stand-in stands for, and any other session as it is.
func original(session server.ClientSession) server.ClientSession {
	switch s := session.(type) {
	case standIn:
		return original(s.session)
	case localStandIn:
		return s.InProcessSession
	}
	return session
}

// A localStandIn embeds its session, which mcp-go knows by an unexported method.
type localStandIn struct {
	*server.InProcessSession
	outbox   *outbox
	requests *requests
}

func (s localStandIn) RequestElicitation(ctx context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	return s.requests.RequestElicitation(ctx, req)
}

func (s localStandIn) RequestSampling(ctx context.Context, req mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	return s.requests.RequestSampling(ctx, req)
}

func (s localStandIn) NotificationChannel() chan<- mcp.JSONRPCNotification {
	return s.outbox.NotificationChannel()
}

// A standIn has each of the optional abilities that a handler can use a session for.
type standIn struct {
	*outbox
	logging
	tools
	resources
	templates
	clientInfo
	elicitation
	sampling
	roots
	streaming
	versioned
}

type (
	logging interface {
		SetLogLevel(mcp.LoggingLevel)
		GetLogLevel() mcp.LoggingLevel
	}
	tools interface {
		GetSessionTools() map[string]server.ServerTool
		SetSessionTools(map[string]server.ServerTool)
	}
	resources interface {
		GetSessionResources() map[string]server.ServerResource
		SetSessionResources(map[string]server.ServerResource)
	}
	templates interface {
		GetSessionResourceTemplates() map[string]server.ServerResourceTemplate
		SetSessionResourceTemplates(map[string]server.ServerResourceTemplate)
	}
	clientInfo interface {
		GetClientInfo() mcp.Implementation
		SetClientInfo(mcp.Implementation)
		GetClientCapabilities() mcp.ClientCapabilities
		SetClientCapabilities(mcp.ClientCapabilities)
	}
	elicitation interface {
		RequestElicitation(context.Context, mcp.ElicitationRequest) (*mcp.ElicitationResult, error)
	}
	sampling interface {
		RequestSampling(context.Context, mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error)
	}
	roots interface {
		ListRoots(context.Context, mcp.ListRootsRequest) (*mcp.ListRootsResult, error)
	}
	streaming interface{ UpgradeToSSEWhenReceiveNotification() }
	versioned interface{ ProtocolVersion() string }
)

// or returns the session as a T, or else a T that has nothing.
func or[T any](session server.ClientSession) T {
	if able, ok := session.(T); ok {
		return able
	}
	return any(unable{}).(T)
}

type unable struct{}

func (unable) SetLogLevel(mcp.LoggingLevel)                                         {}
func (unable) SetSessionTools(map[string]server.ServerTool)                         {}
func (unable) SetSessionResources(map[string]server.ServerResource)                 {}
func (unable) SetSessionResourceTemplates(map[string]server.ServerResourceTemplate) {}
func (unable) SetClientInfo(mcp.Implementation)                                     {}
func (unable) SetClientCapabilities(mcp.ClientCapabilities)                         {}
func (unable) UpgradeToSSEWhenReceiveNotification()                                 {}

func (unable) GetLogLevel() (none mcp.LoggingLevel)                                  { return none }
func (unable) GetSessionTools() map[string]server.ServerTool                         { return nil }
func (unable) GetSessionResources() map[string]server.ServerResource                 { return nil }
func (unable) GetSessionResourceTemplates() map[string]server.ServerResourceTemplate { return nil }
func (unable) GetClientInfo() (none mcp.Implementation)                              { return none }
func (unable) GetClientCapabilities() (none mcp.ClientCapabilities)                  { return none }
func (unable) ProtocolVersion() string                                               { return "" }

func (unable) RequestElicitation(context.Context, mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	return nil, server.ErrElicitationNotSupported
}

func (unable) RequestSampling(context.Context, mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	return nil, errors.New("session does not support sampling")
}

func (unable) ListRoots(context.Context, mcp.ListRootsRequest) (*mcp.ListRootsResult, error) {
	return nil, server.ErrRootsNotSupported
}
