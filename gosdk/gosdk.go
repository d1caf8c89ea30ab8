// Package gosdk puts a [callgate.Guard] on a server that is built with the
// official MCP SDK, github.com/modelcontextprotocol/go-sdk.
//
// It only translates. Decisions, limits, approval and events are the guard's,
// and are the same as on mcp-go.
//
// # What is particular to this SDK
//
//   - Progress, logs, sampling and elicitation are redacted, however they are sent.
//     So is the _meta of any other notification or request. The URI of an updated
//     resource stays as it is, since the client has subscribed to it.
//   - The SDK does not recover from a handler's panic, so add middleware that does.
//   - A call whose arguments fail a typed tool's schema is charged, as one that failed.
//   - The SDK's v1.8 rounds an integer above 2^53 for a typed handler. So deny_if and
//     approve_if fire if two integers round to the same float.
//   - If a hidden tool has an x-mcp-header parameter, the SDK's check of that header
//     shows that the tool exists. The tool does not run.
package gosdk

import (
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/toolcache"
)

// Install guards all of a server's tools, resources and prompts, those added later
// too, and leaves out of its lists what the caller may not see. A custom method,
// such as skills/get, follows the policy's default.
//
// Call it before the server starts to serve, and before adding other receiving
// middleware. The SDK lets the guard learn of a tool only through tools/list,
// so middleware that was added earlier sees such a request before each call,
// and a tool that it leaves out cannot be called. Such middleware must keep the
// list's order, and must not change a call. The guard asks only for the page that
// has the tool, so with thousands of tools a smaller PageSize makes calls cheaper.
//
// Unless [callgate.WithCaller] has stored a caller, it is the one whose token
// the SDK's auth.RequireBearerToken verified. The grant is the token's UserID,
// without which calls are refused. The claims are its Extra, and "scopes".
//
// To identify the caller by another header, call [callgate.WithCaller] in receiving
// middleware, from req.GetExtra().Header. HTTP middleware will not do: the SDK gives
// every request of a session the context of the first one, whoever sends it.
func Install(g *callgate.Guard, s *mcp.Server) {
	in := &installation{guard: g, announced: &announced{}}
	s.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		in.next = next
		return in.handle
	})
	s.AddSendingMiddleware(in.send)
	announceReloads(g, s, in.announced)
}

// targetTool is the zero Target.
const targetTool callgate.Target = ""

// installation is one guard on one server.
type installation struct {
	guard       *callgate.Guard
	next        mcp.MethodHandler
	tools       toolcache.Cache[source]
	announced   *announced // apart, since the guard keeps it
	connections sync.Map   // *mcp.ServerSession → *connection
}

func (in *installation) handle(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	ctx = withTokenCaller(ctx, req)
	in.noteRequest(ctx, method, req)
	switch req := req.(type) {
	case *mcp.CallToolRequest:
		return in.callTool(ctx, req)
	case *mcp.ReadResourceRequest:
		return in.readResource(ctx, req)
	case *mcp.GetPromptRequest:
		return in.getPrompt(ctx, req)
	case *mcp.SubscribeRequest:
		return in.subscribe(ctx, req)
	case *mcp.SubscriptionsListenRequest:
		return in.listen(ctx, req)
	case *mcp.CompleteRequest:
		return in.complete(ctx, req)
	case *mcp.ListToolsRequest:
		return tools.serve(ctx, in, req, orZero(req.Params).Cursor)
	case *mcp.ListResourcesRequest:
		return resources.serve(ctx, in, req, orZero(req.Params).Cursor)
	case *mcp.ListResourceTemplatesRequest:
		return templates.serve(ctx, in, req, orZero(req.Params).Cursor)
	case *mcp.ListPromptsRequest:
		return prompts.serve(ctx, in, req, orZero(req.Params).Cursor)
	}
	switch method {
	case "initialize", "server/discover":
		result, err := in.next(ctx, method, req)
		in.announced.noteHandshake(result)
		return result, err
	case "ping", "logging/setLevel", "resources/unsubscribe",
		"notifications/initialized", "notifications/cancelled", "notifications/progress", "notifications/roots/list_changed":
		return in.next(ctx, method, req)
	}
	return in.callMethod(ctx, method, req)
}

// orZero returns what p points to. The SDK leaves a nil pointer for a member that was not sent.
func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
