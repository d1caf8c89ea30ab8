package proxy

import (
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
)

// Clients without a session share one process, which takes them for one client.
// On stdio mcp-go does not say which subscription a notification is for. go-sdk
// notifies only the newest, and forgets all when one is cancelled. So the relay
// copies each notification to the subscribers itself, and delays cancellations.

// maxDeparted bounds the subscriptions that stay open at the server after their clients have left.
const maxDeparted = 256

func (r *relay) sharesProcess() bool { return r.isShared() && !r.isRemote() }

// fanOut sends a notification to each subscription that asked for it, and reports whether there is any.
func (r *relay) fanOut(m *message) bool {
	if !r.sharesProcess() || m.method != methodUpdated && !strings.HasSuffix(m.method, "/list_changed") {
		return false
	}
	r.announcing.Lock()
	defer r.announcing.Unlock()
	r.mu.Lock()
	wanting := slices.DeleteFunc(slices.Clone(r.subscriptions), func(s *subscription) bool { return !s.live || !s.wants(m) })
	r.mu.Unlock()
	if len(wanting) == 0 {
		return false
	}
	// A server that notifies every subscription notifies the newest too, so only that copy counts.
	if id := m.meta.Get(mcp.MetaKeySubscriptionID); id == nil || idKey(id) == idKey(wanting[len(wanting)-1].serverID) {
		for _, s := range wanting {
			_ = s.listen.out.send(m.raw.With(s.listen.id, "params", "_meta", mcp.MetaKeySubscriptionID)) // it may have left
		}
	}
	return true
}

func (s *subscription) wants(m *message) bool {
	for _, topic := range topics {
		if m.method == changedMethod(topic) {
			return s.wantsTopic(topic)
		}
	}
	for uri := range s.listen.params.Get("notifications", "resourceSubscriptions").Elements() {
		if m.method == methodUpdated && uri.Is(m.params.Get("uri").Unquote()) {
			return true
		}
	}
	return false
}

// depart ends a subscription for its client, and returns the cancellations that are now due at the server.
func (r *relay) depart(x *exchange, cancellation value) (due []value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.subscriptions {
		if s.listen == x {
			s.cancellation = cancellation
		}
		if s.hasDeparted() {
			due = append(due, s.cancellation)
		}
	}
	if len(due) < len(r.subscriptions) && len(due) <= maxDeparted {
		return nil
	}
	r.subscriptions = slices.DeleteFunc(r.subscriptions, (*subscription).hasDeparted)
	return due
}

// hasDeparted reports whether the client has left. The caller holds the relay's mu.
func (s *subscription) hasDeparted() bool { return s.cancellation != nil }
