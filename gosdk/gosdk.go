// Package gosdk puts a [callgate.Guard] on a server that is built with the
// official MCP SDK, github.com/modelcontextprotocol/go-sdk.
//
// It only translates. Decisions, limits, approval and events are the guard's,
// and are the same as on mcp-go.
package gosdk

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"runtime"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
)

// Install guards all of a server's tools, those added later too, and leaves
// hidden ones out of tools/list.
//
// Call it before the server starts to serve, and before adding other receiving
// middleware. The SDK lets the guard learn of a tool only through tools/list,
// so middleware that was added earlier sees such a request before each call,
// and a tool that it leaves out cannot be called.
//
// Unless [callgate.WithCaller] has stored a caller, it is the one whose token
// the SDK's auth.RequireBearerToken verified. The grant is the token's UserID,
// without which calls are refused. The claims are its Extra, and "scopes".
func Install(g *callgate.Guard, s *mcp.Server) {
	s.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return (&installation{guard: g, next: next}).handle
	})

	// The guard may outlive the server, and must not keep it alive.
	alive := weak.Make(s)
	stop := g.OnChange(func() {
		if s := alive.Value(); s != nil {
			announceChange(s)
		}
	})
	runtime.AddCleanup(s, func(stop func()) { stop() }, stop)
}

// installation is one guard on one server.
type installation struct {
	guard   *callgate.Guard
	next    mcp.MethodHandler
	catalog catalog
}

func (in *installation) handle(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	ctx = withTokenCaller(ctx, req)
	switch req := req.(type) {
	case *mcp.CallToolRequest:
		return in.callTool(ctx, req)
	case *mcp.ListToolsRequest:
		return in.listTools(ctx, req)
	}
	return in.next(ctx, method, req)
}

// decoy names the tool that announceChange adds. It is random so as to replace no real one.
var decoy = "callgate-" + rand.Text()

// announceChange sends list_changed, which the SDK does only when a tool comes or goes.
func announceChange(s *mcp.Server) {
	tool := &mcp.Tool{Name: decoy, InputSchema: json.RawMessage(`{"type":"object"}`)}
	s.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, unknownTool(decoy)
	})
	s.RemoveTools(decoy)
}
