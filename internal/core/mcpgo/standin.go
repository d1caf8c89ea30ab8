package mcpgo

import (
	"context"
	"errors"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// newStandIn returns a session that is the outbox's own in all but its notifications and these two kinds of request.
func newStandIn(o *outbox, e elicitation, s sampling) server.ClientSession {
	session := o.session
	if local, ok := original(session).(*server.InProcessSession); ok {
		return &localStandIn{local, o, e, s}
	}
	plain := &standIn{o, e, s, or[logging](session), or[clientInfo](session), or[roots](session), or[subscriptions](session), or[streaming](session), or[versioned](session)}
	switch session.(type) {
	case tools, resources, templates:
		return &stockedStandIn{plain, or[tools](session), or[resources](session), or[templates](session)}
	}
	return plain // so that AddSessionTool still fails on stdio
}

// outboxOf returns the outbox of a stand-in, and nil for any other session.
func outboxOf(session server.ClientSession) *outbox {
	switch s := session.(type) {
	case *standIn:
		return s.outbox
	case *stockedStandIn:
		return s.outbox
	case *localStandIn:
		return s.outbox
	}
	return nil
}

// original returns the session that a stand-in stands for, and any other session as it is.
func original(session server.ClientSession) server.ClientSession {
	if o := outboxOf(session); o != nil {
		return original(o.session)
	}
	return session
}

// A localStandIn embeds its session, which mcp-go knows by an unexported method.
type localStandIn struct {
	*server.InProcessSession
	outbox      *outbox
	elicitation elicitation
	sampling    sampling
}

func (s *localStandIn) RequestElicitation(ctx context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	return s.elicitation.RequestElicitation(ctx, req)
}

func (s *localStandIn) RequestSampling(ctx context.Context, req mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	return s.sampling.RequestSampling(ctx, req)
}

func (s *localStandIn) NotificationChannel() chan<- mcp.JSONRPCNotification {
	return s.outbox.NotificationChannel()
}

// A standIn has each of the optional abilities that a session can be used for.
type standIn struct {
	*outbox
	elicitation
	sampling
	logging
	clientInfo
	roots
	subscriptions
	streaming
	versioned
}

// A stockedStandIn can also have tools and resources of its own.
type stockedStandIn struct {
	*standIn
	tools
	resources
	templates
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
	subscriptions interface {
		SetSubscriptionFilter(mcp.SubscriptionFilter)
		SubscriptionFilter() (mcp.SubscriptionFilter, bool)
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
func (unable) SetSubscriptionFilter(mcp.SubscriptionFilter)                         {}
func (unable) UpgradeToSSEWhenReceiveNotification()                                 {}

func (unable) GetLogLevel() (none mcp.LoggingLevel)                                  { return none }
func (unable) GetSessionTools() map[string]server.ServerTool                         { return nil }
func (unable) GetSessionResources() map[string]server.ServerResource                 { return nil }
func (unable) GetSessionResourceTemplates() map[string]server.ServerResourceTemplate { return nil }
func (unable) GetClientInfo() (none mcp.Implementation)                              { return none }
func (unable) GetClientCapabilities() (none mcp.ClientCapabilities)                  { return none }
func (unable) SubscriptionFilter() (none mcp.SubscriptionFilter, active bool)        { return none, false }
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
