package gosdk

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"runtime"
	"sync"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
)

var errNoUserID = errors.New("the bearer token has no user id; set TokenInfo.UserID in the verifier, or use Options.Identify")

// withTokenCaller stores the caller that the request's bearer token stands for,
// unless the server has already stored a caller or an error.
func withTokenCaller(ctx context.Context, req mcp.Request) context.Context {
	token := tokenOf(ctx, req)
	if _, named := callgate.CallerFrom(ctx); named || callgate.CallerError(ctx) != nil || token == nil {
		return ctx
	}
	if token.UserID == "" {
		// Taken for the anonymous caller, it would share that caller's policy, quota and approvals.
		return callgate.WithCallerError(ctx, errNoUserID)
	}
	scopes := make([]any, len(token.Scopes))
	for i, scope := range token.Scopes {
		scopes[i] = scope
	}
	claims := make(map[string]any, len(token.Extra)+1)
	maps.Copy(claims, token.Extra)
	claims["scopes"] = scopes
	return callgate.WithCaller(ctx, callgate.Caller{Grant: token.UserID, Session: sessionID(req), Claims: claims})
}

// tokenOf prefers the request's own token. In an HTTP session, the context
// keeps the one that opened it.
func tokenOf(ctx context.Context, req mcp.Request) *auth.TokenInfo {
	if extra := req.GetExtra(); extra != nil && (extra.TokenInfo != nil || extra.Header != nil) {
		return extra.TokenInfo
	}
	return auth.TokenInfoFromContext(ctx)
}

func overHTTP(req mcp.Request) bool {
	extra := req.GetExtra()
	return extra != nil && extra.Header != nil
}

// connections holds the ids made up for sessions that have none, as on stdio.
var connections sync.Map // weak.Pointer[mcp.ServerSession] → string

func sessionID(req mcp.Request) string {
	session, _ := req.GetSession().(*mcp.ServerSession)
	if session == nil {
		return ""
	}
	// Stateless HTTP makes a session for each request. To name those would reset session limits each time.
	if session.ID() != "" || overHTTP(req) {
		return session.ID()
	}
	key := weak.Make(session)
	id, known := connections.Load(key)
	if !known {
		id, known = connections.LoadOrStore(key, "conn-"+rand.Text())
		if !known {
			runtime.AddCleanup(session, connections.Delete, any(key))
		}
	}
	return id.(string)
}
