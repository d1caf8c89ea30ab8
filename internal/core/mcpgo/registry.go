package mcpgo

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// mcp-go sends a notification for a session's id, or for all clients, straight to the
// session in its registry. Where the guard must see those, it puts a stand-in there.

// A peer is a session that mcp-go has registered.
type peer struct {
	session server.ClientSession
	ctx     atomic.Pointer[context.Context] // says who the caller is
	spoke   atomic.Bool                     // ctx is a request's; a connection's may lack the caller
	covered bool                            // the registry has a stand-in; guarded by Hooks.covering
}

// registryOf returns the server's sessions by their ids, or an empty map if it keeps them another way.
func registryOf(s *server.MCPServer) *sync.Map {
	if field := privateField(s, "sessions"); field.IsValid() && field.Type() == reflect.TypeFor[sync.Map]() {
		return (*sync.Map)(field.Addr().UnsafePointer())
	}
	return new(sync.Map)
}

// entryOf returns what the registry has for a session: itself, a stand-in, or nil.
func entryOf(registry *sync.Map, session server.ClientSession) server.ClientSession {
	value, _ := registry.Load(session.SessionID())
	if entry, ok := value.(server.ClientSession); ok && reflect.ValueOf(session).Comparable() && original(entry) == session {
		return entry
	}
	return nil
}

// meet notes whose a session is, when it is registered and, unless a request did that, again at its first request.
func (h *Hooks) meet(ctx context.Context, session server.ClientSession, isRequest bool) {
	value, _ := h.peers.Load(session.SessionID())
	p, _ := value.(*peer)
	switch known := p != nil && p.session == session; {
	case known && p.spoke.Load(), !known && entryOf(h.registry, session) == nil:
		return
	case !known:
		p = &peer{session: session}
		if h.met.Add(1)%1024 == 0 { // A later WithHooks loses the hook that tells of a session's end.
			h.reviewPeers(false)
		}
	}
	p.ctx.Store(new(context.WithoutCancel(ctx)))
	p.spoke.Store(isRequest)
	h.peers.Store(session.SessionID(), p)
	h.cover(p)
}

// reviewPeers forgets the sessions that have ended. If asked, it covers the others.
func (h *Hooks) reviewPeers(cover bool) {
	for id, value := range h.peers.Range {
		if p := value.(*peer); entryOf(h.registry, p.session) == nil {
			h.peers.CompareAndDelete(id, p)
		} else if cover {
			h.cover(p)
		}
	}
}

// cover registers a stand-in, if the caller's policy redacts log lines or the session could hear of another grant's task.
func (h *Hooks) cover(p *peer) {
	if shared := h.grantsHaveTasks.Load() && p.session.SessionID() != "stdio"; h.DryRun || !shared && !h.Redacts(*p.ctx.Load(), idOf(p.session)) {
		return
	}
	h.hasCovered.Store(true)
	h.covering.Lock()
	defer h.covering.Unlock()
	for !p.covered {
		entry := entryOf(h.registry, p.session)
		if entry == nil {
			return
		}
		o := &outbox{session: entry, send: func(n mcp.JSONRPCNotification) { h.pass(*p.ctx.Load(), entry, n) }}
		p.covered = h.registry.CompareAndSwap(entry.SessionID(), entry, newStandIn(o, or[elicitation](entry), or[sampling](entry)))
	}
}

// flush sends on what a request's handler has sent to its session's id, so that it comes before the response.
func (h *Hooks) flush(ctx context.Context) {
	if !h.hasCovered.Load() {
		return
	}
	if session := server.ClientSessionFromContext(ctx); session != nil {
		for o := outboxOf(entryOf(h.registry, session)); o != nil; o = outboxOf(o.session) {
			o.flush()
		}
	}
}

// pass sends on a notification that belongs to no call.
func (h *Hooks) pass(ctx context.Context, to server.ClientSession, n mcp.JSONRPCNotification) {
	if n.Method == mcp.MethodNotificationTasksStatus { // v1.6.0 sends it to all clients. Its error text is redacted already.
		if id, _ := n.Params.AdditionalFields["taskId"].(string); h.foreignTasks(ctx)(mcp.Task{TaskId: id}) {
			return
		}
	} else if len(n.Params.AdditionalFields) > 0 {
		params, ok := redactNotice(ctx, h.Redact, to, n)
		if !ok {
			return
		}
		meta, _ := params["_meta"].(map[string]any) // mcp-go would leave it out of the other fields
		delete(params, "_meta")
		n.Params = mcp.NotificationParams{Meta: meta, AdditionalFields: params}
	}
	select {
	case to.NotificationChannel() <- n:
	default: // as mcp-go does for a client that does not read
	}
}
