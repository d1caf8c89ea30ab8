package proxy

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
)

// This file takes the server's messages, and finds the stream that each belongs on.

// fromServer takes a message of the server's. The cause is the request on whose
// HTTP response it came, or nil. It never writes to the server, which may not
// read until its own write is done.
func (r *relay) fromServer(m *message, cause *exchange) {
	switch {
	case m.isResponse() && r.server.deliver(m), m.fault != nil:
	case m.version == nil:
		r.logStray(m.raw)
	case m.isResponse(): // It is a second answer, or has a garbled id. Either way the guard has not seen it.
	default:
		lastReply, _ := r.lastReply.Load().(latch)
		lastReply.waitAtMost(orderTimeout) // A task's status must not overtake the response that creates the task.
		_ = r.unread.waitForRoom(r.ctx, nil)
		r.notify(m, cause)
	}
}

// notify passes on a request or a notification of the server's.
func (r *relay) notify(m *message, cause *exchange) {
	switch m.method {
	case methodListChanged:
		r.tools.expire()
	case methodPromptsChanged:
		r.prompts.expire()
	case methodUpdated:
		var uri value
		if pick(m.params, []field{{"uri", &uri}}) != nil || !r.isReadable(uri.Unquote()) {
			return
		}
	case methodTaskStatus, methodTaskNews:
		r.notifyOfTask(m, cause)
		return
	case methodProgress:
		r.passProgress(m)
		return
	}
	if m = r.screened(m, cause); m != nil && !r.endSubscription(m) && !r.fanOut(m) {
		r.route(m, cause)
	}
}

// subjects has the notifications that a client must get to stay in step, each with the member
// of its params that says what it is about. The client knows that already, or could list it.
var subjects = map[string]string{
	methodUpdated: "uri", methodAcknowledged: "notifications", methodCancelled: "requestId",
	methodListChanged: "", methodPromptsChanged: "", methodResourcesChanged: "",
}

// screened returns a notification or a request of the server's as the client may see it, or nil.
func (r *relay) screened(m *message, cause *exchange) *message {
	switch {
	case m.method == methodRoots && r.hidesRoots:
		r.decline(m, mcp.METHOD_NOT_FOUND, errors.New("the client's roots are withheld; see --allow-roots"))
		return nil
	case m.params.Missing():
		return m
	}
	params, err := r.redactFor(m, cause)
	subject, needed := subjects[m.method]
	switch {
	case err != nil && !needed:
		r.decline(m, mcp.INTERNAL_ERROR, errors.New("the policy withheld the request from the client"))
		return nil
	case err != nil:
		params = value("{}")
	}
	if own := m.params.Get(subject); subject != "" && !bytes.Equal(own, params.Get(subject)) {
		params = params.With(own, subject)
	}
	if id := m.meta.Get(mcp.MetaKeySubscriptionID); r.subscriptionOf(id) != nil && !bytes.Equal(m.params, params) {
		params = params.With(id, "_meta", mcp.MetaKeySubscriptionID)
	}
	m.raw, m.params = m.withParams(params), params
	return m
}

// isReadable reports whether the caller's list of resources could have this URI.
func (r *relay) isReadable(uri string) bool {
	return r.isVisible(callgate.Call{Target: callgate.TargetResource, Tool: uri})
}

func (r *relay) isVisible(call callgate.Call) bool {
	visible, _ := r.guard.Visible(r.ctx, r.session, call) // the guard logs its error
	return visible[0]
}

// route finds the stream for a request or a notification of the server's, and sends it there.
func (r *relay) route(m *message, cause *exchange) {
	if s := r.subscriptionOf(m.meta.Get(mcp.MetaKeySubscriptionID)); s != nil {
		r.notifySubscriber(s, m)
		return
	}
	if r.web != nil && cause == nil && (m.isRequest() || m.method == methodLog) {
		cause = r.likelyCause(m.isRequest() && !r.isShared() && !r.web.isListening())
	}
	if err := r.toClient(m.raw, cause); err != nil && r.web != nil {
		r.decline(m, mcp.INTERNAL_ERROR, err)
	}
}

// decline answers a request of the server's that the client will not get.
func (r *relay) decline(m *message, code int, err error) {
	if m.isRequest() {
		go r.server.send(newFault(m.id, code, err), nil) //nolint:errcheck // it only spares the server a wait
	}
}

// likelyCause guesses which request made a stdio server ask or log something. If
// several open requests could have, it returns nil, or any of them if anyWillDo is set.
func (r *relay) likelyCause(anyWillDo bool) (cause *exchange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for x := range r.open {
		if !x.isCall && x.method != methodTaskResult {
			continue
		}
		if anyWillDo {
			return x
		}
		if cause != nil {
			return nil
		}
		cause = x
	}
	return cause
}

// toClient sends a request or a notification, with the response to its cause if that is still open.
func (r *relay) toClient(raw value, cause *exchange) error {
	if r.stdout != nil {
		return r.stdout.send(raw)
	}
	if cause != nil && cause.out.send(raw) == nil {
		return nil
	}
	return r.web.send(raw)
}

// logStray logs a line that is not JSON-RPC. It logs nothing once the relay has
// ended, since the line may then be half of a result whose server was killed.
func (r *relay) logStray(line []byte) {
	if r.ctx.Err() == nil {
		fmt.Fprintf(r.stray, "%s\n", line)
	}
}
