package proxy

import (
	"bytes"

	"github.com/mark3labs/mcp-go/mcp"
)

// This file tells the client that a new policy may have changed the tool list,
// also where the server's own list never changes. Before 2026-07-28 every
// client is told. From then on only a subscriptions/listen that asked is.

// A subscription is an open subscriptions/listen.
type subscription struct {
	serverID   value // the id that the server knows it by
	wantsTools bool

	// The server's reader sets these, while it holds announcing.
	live bool // the client has had the acknowledgement
	ours bool // the server agreed to nothing, so the proxy alone keeps it open
}

// promiseChanges declares listChanged in the capabilities of a server that has tools.
func promiseChanges(response value) value {
	if tools := response.get("result", "capabilities", "tools"); !tools.isObject() || tools.get("listChanged").isTrue() {
		return response
	}
	return response.with(trueValue, "result", "capabilities", "tools", "listChanged")
}

func (p *proxy) subscribe(x *exchange, serverID value) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subscriptions[x] = &subscription{serverID: serverID, wantsTools: x.params.get("notifications", "toolsListChanged").isTrue()}
}

// notify sends the client a request or a notification of the server's.
func (p *proxy) notify(m *message) {
	x, s := p.subscriptionOf(m)
	if s == nil {
		p.toClient(m.raw)
		return
	}
	notice := m.raw
	if !bytes.Equal(x.id, s.serverID) {
		notice = notice.with(x.id, "params", "_meta", mcp.MetaKeySubscriptionID)
	}
	if m.method != methodAcknowledged || !s.wantsTools {
		p.toClient(notice)
		return
	}
	p.acknowledge(s, notice)
}

// acknowledge passes on a subscription's first acknowledgement, with tools added to it.
func (p *proxy) acknowledge(s *subscription, notice value) {
	p.announcing.Lock()
	defer p.announcing.Unlock()
	if s.live {
		return
	}
	agreed := notice.get("params", "notifications")
	if !agreed.get("toolsListChanged").isTrue() {
		notice = notice.with(trueValue, "params", "notifications", "toolsListChanged")
	}
	p.toClient(notice)
	s.live, s.ours = true, agreesToNothing(agreed)
}

func (p *proxy) subscriptionOf(m *message) (*exchange, *subscription) {
	id := m.params.get("_meta", mcp.MetaKeySubscriptionID)
	if id == nil {
		return nil, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for x, s := range p.subscriptions {
		if idKey(s.serverID) == idKey(id) {
			return x, s
		}
	}
	return nil, nil
}

func agreesToNothing(filter value) bool {
	for _, agreed := range filter.members() {
		for range agreed.elements() {
			return false
		}
		if agreed.isTrue() {
			return false
		}
	}
	return true
}

// keepsOpen reports whether a subscription goes on although the server has ended it.
func (p *proxy) keepsOpen(x *exchange) bool {
	p.mu.Lock()
	s := p.subscriptions[x]
	p.mu.Unlock()
	if s == nil || !s.wantsTools {
		return false
	}
	p.acknowledge(s, onStream(x, methodAcknowledged)) // mcp-go may end it before it acknowledges it
	return s.ours
}

func onStream(listen *exchange, method string) value {
	return newRequest(nil, method, encode(object{"_meta": object{mcp.MetaKeySubscriptionID: listen.id}}))
}

// endHandshake answers an initialize or a server/discover.
func (p *proxy) endHandshake(x *exchange, response value) {
	p.announcing.Lock()
	defer p.announcing.Unlock()
	p.end(x, promiseChanges(response))
	p.initialized = p.initialized || x.method == methodInitialize
}

func (p *proxy) announceChange() {
	p.announcing.Lock()
	defer p.announcing.Unlock()
	var notices []value
	p.mu.Lock()
	for x, s := range p.subscriptions {
		if s.live {
			notices = append(notices, onStream(x, methodListChanged))
		}
	}
	p.mu.Unlock()
	if p.initialized {
		notices = append(notices, newRequest(nil, methodListChanged, nil))
	}
	for _, notice := range notices {
		p.toClient(notice)
	}
}
