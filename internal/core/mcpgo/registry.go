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
// If a later mcp-go keeps its sessions another way, the guard unregisters such a session instead.

// A peer is a session that mcp-go has registered.
type peer struct {
	session server.ClientSession
	ctx     atomic.Pointer[context.Context] // says who the caller is
	spoke   atomic.Bool                     // ctx is a request's; a connection's may lack the caller
	covered bool                            // the registry has a stand-in; guarded by Hooks.covering
}

// The private fields in which the server keeps its sessions by their ids, and the set
// of those that serve a subscriptions/listen over HTTP. Only tests change them.
var registryField, listenersField = "sessions", "listenSessions"

// privateMap returns one of those fields, or nil if the server keeps its sessions another way.
func privateMap(s *server.MCPServer, name string) *sync.Map {
	if field := privateField(s, name); field.IsValid() && field.Type() == reflect.TypeFor[sync.Map]() {
		return (*sync.Map)(field.Addr().UnsafePointer())
	}
	return nil
}

// knowsRegistry reports whether this version of mcp-go puts a new session into registryField.
func knowsRegistry() bool {
	s, session := server.NewMCPServer("", ""), server.NewInProcessSession("probe", nil)
	registry := privateMap(s, registryField)
	return registry != nil && s.RegisterSession(context.Background(), session) == nil && entryOf(registry, session) != nil
}

// entryOf returns what the registry has for a session: itself, a stand-in, or nil.
func entryOf(registry *sync.Map, session server.ClientSession) server.ClientSession {
	value, _ := registry.Load(session.SessionID())
	if entry, ok := value.(server.ClientSession); ok && sameSession(original(entry), session) {
		return entry
	}
	return nil
}

// sameSession is a == b. Where that would panic, it compares the channels for their notifications.
func sameSession(a, b server.ClientSession) bool {
	if isComparable(a) || reflect.TypeOf(a) != reflect.TypeOf(b) {
		return a == b
	}
	return a.NotificationChannel() == b.NotificationChannel()
}

func isComparable(session server.ClientSession) bool {
	v := reflect.ValueOf(session)
	return v.Kind() == reflect.Pointer || v.Comparable()
}

// replace is CompareAndSwap for an entry that may not be comparable.
func replace(registry *sync.Map, entry, standIn server.ClientSession) bool {
	id := entry.SessionID()
	if isComparable(entry) {
		return registry.CompareAndSwap(id, entry, standIn)
	}
	previous, loaded := registry.Swap(id, standIn)
	if !loaded { // The session has just ended.
		registry.CompareAndDelete(id, standIn)
		return false
	}
	if !sameSession(entry, previous.(server.ClientSession)) { // And another has taken its id.
		registry.CompareAndSwap(id, standIn, previous)
		return false
	}
	return true
}

// registered notes a session that mcp-go has just registered.
func (h *Hooks) registered(ctx context.Context, session server.ClientSession) {
	if h.lacksRegistry {
		h.registry.Store(session.SessionID(), session)
	}
	h.meet(ctx, session, overHTTP(session) && beganHere(session)) // The next request with its id may be a stranger's.
}

// meet notes whose a session is, when it is registered and, unless a request did that, again at its first request.
func (h *Hooks) meet(ctx context.Context, session server.ClientSession, isRequest bool) {
	value, _ := h.peers.Load(session.SessionID())
	p, _ := value.(*peer)
	switch known := p != nil && sameSession(p.session, session); {
	case known && p.spoke.Load():
		return
	case !known && entryOf(h.registry, session) == nil:
		if h.lacksRegistry && h.needsStandIn(ctx, session) { // A later WithHooks loses the hook that tells of a new session.
			h.cutOff(ctx, session)
		}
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

// needsStandIn reports whether the caller's policy redacts log lines, or the session could hear of another grant's task.
func (h *Hooks) needsStandIn(ctx context.Context, session server.ClientSession) bool {
	shared := h.grantsHaveTasks.Load() && session.SessionID() != "stdio"
	return !h.DryRun && (shared || h.Redacts(ctx, idOf(session)))
}

// cover registers a stand-in for a session that needs one.
func (h *Hooks) cover(p *peer) {
	if !h.needsStandIn(*p.ctx.Load(), p.session) {
		return
	}
	if h.lacksRegistry {
		h.cutOff(*p.ctx.Load(), p.session)
		return
	}
	h.covering.Lock()
	defer h.covering.Unlock()
	for !p.covered {
		entry := entryOf(h.registry, p.session)
		if entry == nil {
			return
		}
		o := &outbox{session: entry, send: func(n mcp.JSONRPCNotification) { h.pass(*p.ctx.Load(), entry, n) }}
		p.covered = replace(h.registry, entry, newStandIn(o, or[elicitation](entry), or[sampling](entry)))
	}
}

// coverListener gives a subscriptions/listen over HTTP a stand-in until its request ends, and
// reports false if it needs one and cannot get one. mcp-go keeps such a session apart from the
// others. It gets a stand-in whatever the policy, since that may change while the stream is open.
func (h *Hooks) coverListener(ctx context.Context) bool {
	session, listeners := server.ClientSessionFromContext(ctx), privateMap(h.Server, listenersField)
	switch {
	case h.DryRun || !overHTTP(session) || !h.serves(ctx):
		return true
	case listeners == nil:
		return !h.Redacts(ctx, idOf(session))
	}
	for key := range listeners.Range {
		// The entry may be another guard's stand-in. It has no filter yet, so it gets nothing during the swap.
		if entry, ok := key.(server.ClientSession); ok && sameSession(original(entry), session) {
			o := &outbox{session: entry, queue: make(chan mcp.JSONRPCNotification, outboxSize)}
			standIn := newStandIn(o, unable{}, unable{})
			listeners.Delete(entry)
			listeners.Store(standIn, struct{}{})
			go func() {
				defer listeners.Delete(standIn)
				forward(o.queue, nil, ctx.Done(), func(n mcp.JSONRPCNotification) { h.pass(context.WithoutCancel(ctx), entry, n) })
			}()
			break
		}
	}
	return true
}

// hiddenNotices is the error for a version of mcp-go whose sessions cannot get a stand-in.
const hiddenNotices = "the policy must see the notifications that belong to no call, but this version of mcp-go hides them, " +
	"so sessions get none; upgrade callgate, or use an earlier mcp-go"

// stillOpen marks the context with which cutOff unregisters a session, so that its counters and labels are kept.
type stillOpen struct{}

// cutOff unregisters a session that needs a stand-in and cannot get one. Its calls
// are still served, but nothing that is sent to its id or to all clients reaches it.
func (h *Hooks) cutOff(ctx context.Context, session server.ClientSession) {
	h.Warn(hiddenNotices)
	h.Server.UnregisterSession(context.WithValue(ctx, stillOpen{}, true), session.SessionID())
}

// flush sends on what a request's handler has sent to its session's id, so that it comes before the response.
func (h *Hooks) flush(ctx context.Context) {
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
