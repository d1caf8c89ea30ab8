package proxy

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
)

// This file tells the client that a new policy may have changed its lists,
// also where the server's own lists never change. Before 2026-07-28 every
// client is told. From then on only a subscriptions/listen that asked is.

// topics are what a server may offer, by the names of their capabilities.
var topics = [...]string{"tools", "resources", "prompts"}

// A topicSet is indexed like topics.
type topicSet [len(topics)]bool

func changedMethod(topic int) string { return "notifications/" + topics[topic] + "/list_changed" }
func filterKey(topic int) string     { return topics[topic] + "ListChanged" }

// An announcer is the part of a relay that announces changes.
type announcer struct {
	// announcing keeps a list_changed from overtaking the handshake or acknowledgement that declares it.
	// Take it before the relay's mu.
	announcing sync.Mutex
	offered    topicSet // what the server declared in answer to initialize
	changeDue  atomic.Bool
}

// A subscription is an open subscriptions/listen.
type subscription struct {
	listen       *exchange
	cancellation value // not nil once the client has left; see depart
	serverID     value // the id that the server knows it by
	wanted       topicSet

	// These are set while announcing is held.
	live bool // the client has had the acknowledgement
	ours bool // the server agreed to nothing, so the proxy alone keeps it open
}

// endHandshake answers an initialize or a server/discover, and declares listChanged for all that the server offers.
func (r *relay) endHandshake(x *exchange, response value) {
	r.announcing.Lock()
	defer r.announcing.Unlock()
	for i, topic := range topics {
		capability := response.Get("result", "capabilities", topic)
		if x.method == methodInitialize {
			r.offered[i] = capability.IsObject() || topic == "tools"
		}
		if capability.IsObject() && !capability.Get("listChanged").IsTrue() {
			response = response.With(trueValue, "result", "capabilities", topic, "listChanged")
		}
	}
	r.end(x, r.withPinnedInstructions(response))
}

func (r *relay) subscribe(x *exchange, serverID value) {
	s := &subscription{listen: x, serverID: serverID}
	for i := range topics {
		s.wanted[i] = x.params.Get("notifications", filterKey(i)).IsTrue()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.subscriptions[x] = s
	if r.sharesProcess() {
		r.listens = append(r.listens, s)
	}
}

func (r *relay) subscriptionOf(id value) *subscription {
	if id == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.subscriptions {
		if idKey(s.serverID) == idKey(id) {
			return s
		}
	}
	return nil
}

func (r *relay) notifySubscriber(s *subscription, m *message) {
	x, notice := s.listen, m.raw
	if !bytes.Equal(x.id, s.serverID) {
		notice = notice.With(x.id, "params", "_meta", mcp.MetaKeySubscriptionID)
	}
	if m.method == methodAcknowledged {
		r.acknowledge(s, notice, false)
	} else {
		_ = x.out.send(notice)
	}
}

// acknowledge passes on a subscription's first acknowledgement, with the wanted
// topics added to it. One that the proxy made up is sent only if it adds a topic.
// It reports whether the proxy alone keeps the subscription open.
func (r *relay) acknowledge(s *subscription, notice value, madeUp bool) (ours bool) {
	r.announcing.Lock()
	defer r.announcing.Unlock()
	if s.live {
		return s.ours
	}
	agreed, adds := notice.Get("params", "notifications"), false
	for i := range topics {
		if s.wanted[i] && !agreed.Get(filterKey(i)).IsTrue() {
			notice, adds = notice.With(trueValue, "params", "notifications", filterKey(i)), true
		}
	}
	if adds || !madeUp {
		_ = s.listen.out.send(notice)
		s.live, s.ours = true, adds && agreesToNothing(agreed)
	}
	return s.ours
}

func agreesToNothing(filter value) bool {
	for _, agreed := range filter.Members() {
		for range agreed.Elements() {
			return false
		}
		if agreed.IsTrue() {
			return false
		}
	}
	return true
}

// endSubscription passes on a notification of the server's if it cancels a subscription, and reports whether it does.
func (r *relay) endSubscription(notice *message) bool {
	if notice.method != methodCancelled {
		return false
	}
	s := r.subscriptionOf(notice.params.Get("requestId"))
	if s == nil {
		return false
	}
	r.server.abandon(s.serverID)
	if x := s.listen; !r.keepsOpen(x) {
		renamed := notice.cancelling(x.id)
		if notice.meta.Get(mcp.MetaKeySubscriptionID) != nil {
			renamed = renamed.With(x.id, "params", "_meta", mcp.MetaKeySubscriptionID)
		}
		_ = x.out.send(renamed)
		r.end(x, nil)
	}
	return true
}

// keepsOpen reports whether a subscription goes on although the server has ended it.
func (r *relay) keepsOpen(x *exchange) bool {
	r.mu.Lock()
	s := r.subscriptions[x]
	r.mu.Unlock()
	// mcp-go may end a subscription before it acknowledges it.
	return s != nil && r.acknowledge(s, onSubscription(x, methodAcknowledged), true)
}

func onSubscription(listen *exchange, method string) value {
	return newRequest(nil, method, encode(object{"_meta": object{mcp.MetaKeySubscriptionID: listen.id}}))
}

// policyChanged does not wait, so that a client which has stopped reading cannot hold up a reload.
func (r *relay) policyChanged() {
	if r.changeDue.CompareAndSwap(false, true) {
		go r.announceChange()
	}
}

func (r *relay) announceChange() {
	r.announcing.Lock()
	defer r.announcing.Unlock()
	r.changeDue.Store(false)
	for i := range topics {
		var listeners []*exchange
		r.mu.Lock()
		for x, s := range r.subscriptions {
			if s.live && s.wanted[i] {
				listeners = append(listeners, x)
			}
		}
		r.mu.Unlock()
		for _, x := range listeners {
			_ = x.out.send(onSubscription(x, changedMethod(i)))
		}
		if r.offered[i] {
			_ = r.toClient(newRequest(nil, changedMethod(i), nil), nil)
		}
	}
}

// endSubscriptions ends each subscription as a server does that shuts down.
func (r *relay) endSubscriptions() {
	r.mu.Lock()
	listens := slices.Collect(maps.Keys(r.subscriptions))
	r.mu.Unlock()
	for _, x := range listens {
		r.end(x, newResult(x.id, encode(object{"resultType": mcp.ResultTypeComplete, "_meta": object{mcp.MetaKeySubscriptionID: x.id}})))
	}
}
