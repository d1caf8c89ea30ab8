package proxy

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
)

// This file tells the client that a new policy may have changed its lists,
// also where the server's own lists never change. Before 2026-07-28 every
// client is told. From then on only a subscriptions/listen that asked is.

// topics are what a server may offer, by the names of their capabilities.
var topics = []string{"tools", "resources", "prompts"}

func changedMethod(topic string) string { return "notifications/" + topic + "/list_changed" }
func filterKey(topic string) string     { return topic + "ListChanged" }

// An announcer is the part of a relay that announces changes.
type announcer struct {
	// announcing keeps a list_changed from overtaking the handshake or acknowledgement that declares it.
	// Take it before the relay's mu.
	announcing sync.Mutex
	offered    []string // the topics that the server declared in answer to initialize
	changeDue  atomic.Bool
}

// A subscription is a subscriptions/listen that is open, or that a shared process still takes to be.
type subscription struct {
	listen       *exchange
	cancellation value // not nil once the client has left; see depart
	serverID     value // the id that the server knows it by

	// These are set while announcing is held.
	live bool // the client has had the acknowledgement
	ours bool // the server agreed to nothing, so the proxy alone keeps it open
}

func (s *subscription) wantsTopic(topic string) bool {
	return s.listen.params.Get("notifications", filterKey(topic)).IsTrue()
}

// endHandshake answers an initialize or a server/discover, and declares listChanged for all that the server offers.
func (r *relay) endHandshake(x *exchange, response value) {
	r.announcing.Lock()
	defer r.announcing.Unlock()
	r.tools.promised.Store(response.Get("result", "capabilities", "tools", "listChanged").IsTrue())
	r.prompts.promised.Store(response.Get("result", "capabilities", "prompts", "listChanged").IsTrue())
	var offered []string
	for _, topic := range topics {
		capability := response.Get("result", "capabilities", topic)
		if capability.IsObject() || topic == "tools" {
			offered = append(offered, topic)
		}
		if capability.IsObject() && !capability.Get("listChanged").IsTrue() {
			response = response.With(trueValue, "result", "capabilities", topic, "listChanged")
		}
	}
	if x.method == methodInitialize {
		r.offered = offered
	}
	r.end(x, r.withPinnedInstructions(response))
}

func (r *relay) subscribe(x *exchange, serverID value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.subscriptions = append(r.subscriptions, &subscription{listen: x, serverID: serverID})
}

// openSubscriptions returns those whose clients have not left.
func (r *relay) openSubscriptions() []*subscription {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.subscriptions), (*subscription).hasDeparted)
}

func (r *relay) subscriptionOf(id value) *subscription {
	if id == nil {
		return nil
	}
	for _, s := range r.openSubscriptions() {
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
	for _, topic := range topics {
		if s.wantsTopic(topic) && !agreed.Get(filterKey(topic)).IsTrue() {
			notice, adds = notice.With(trueValue, "params", "notifications", filterKey(topic)), true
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
	for _, s := range r.openSubscriptions() {
		if s.listen == x { // mcp-go may end a subscription before it acknowledges it.
			return r.acknowledge(s, onSubscription(x, methodAcknowledged), true)
		}
	}
	return false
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
	for _, topic := range topics {
		for _, s := range r.openSubscriptions() {
			if s.live && s.wantsTopic(topic) {
				_ = s.listen.out.send(onSubscription(s.listen, changedMethod(topic)))
			}
		}
		if slices.Contains(r.offered, topic) {
			_ = r.toClient(newRequest(nil, changedMethod(topic), nil), nil)
		}
	}
}

// endSubscriptions ends each subscription as a server does that shuts down.
func (r *relay) endSubscriptions() {
	for _, s := range r.openSubscriptions() {
		x := s.listen
		r.end(x, newResult(x.id, encode(object{"resultType": mcp.ResultTypeComplete, "_meta": object{mcp.MetaKeySubscriptionID: x.id}})))
	}
}
