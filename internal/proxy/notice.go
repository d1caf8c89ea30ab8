package proxy

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// This file applies result rules to what the server sends beside a result:
// progress, log messages, and its own requests.

// How long after a call the server may still speak for it.
const (
	lateNotice    = time.Second // Some servers send log messages from a queue.
	abandonedWork = time.Hour   // A server may ignore a cancellation.
)

// maxEndedRules bounds the tools, resources and prompts whose rules still apply after their calls.
const maxEndedRules = 256

var errUnknownRules = errors.New("the message may belong to a call whose rules are no longer known")

// callRules are the contexts that the guard gave to calls whose results it
// reads. [callgate.Guard.Redact] finds a call's rules in its context.
type callRules struct {
	running   map[*exchange]context.Context
	ended     map[endedCall]endedRules
	lostUntil time.Time // ended had no room for rules that apply until then
}

type endedCall struct {
	method, name string
	abandoned    bool
}

type endedRules struct {
	ctx   context.Context
	until time.Time
}

// forServer returns a request with the id and the progress token that the server is to know it by.
func (r *relay) forServer(x *exchange, id value) value {
	if x.token == nil {
		return x.withID(id)
	}
	r.mu.Lock()
	// Under a token that another request has or could choose, progress might go to the wrong client, or miss its rules.
	x.serverToken = x.token
	number, _ := strconv.ParseFloat(idKey(x.token), 64)
	if r.isShared() || x.rules != nil || number >= firstOwnID || r.progress[idKey(x.token)] != nil {
		r.lastToken++
		x.serverToken = encode(firstOwnID + r.lastToken)
	}
	r.progress[idKey(x.serverToken)] = x
	r.mu.Unlock()
	if bytes.Equal(x.token, x.serverToken) {
		return x.withID(id)
	}
	return x.withID(id).With(x.serverToken, "params", "_meta", "progressToken")
}

// forgetToken undoes forServer. The caller holds mu.
func (r *relay) forgetToken(x *exchange) {
	if x.serverToken != nil && r.progress[idKey(x.serverToken)] == x {
		delete(r.progress, idKey(x.serverToken))
	}
}

// beginRules applies the rules in ctx to what the server says from now on.
func (c *call) beginRules(ctx context.Context) {
	c.r.mu.Lock()
	defer c.r.mu.Unlock()
	c.rules, c.r.rules.running[c.exchange] = ctx, ctx
}

// endRules is called when the call has ended, with its task if it had one.
func (c *call) endRules() {
	c.r.mu.Lock()
	defer c.r.mu.Unlock()
	c.r.forgetToken(c.exchange)
	rules := &c.r.rules
	ctx := rules.running[c.exchange]
	if ctx == nil {
		return
	}
	delete(rules.running, c.exchange)
	now := time.Now()
	key, until := endedCall{c.method, c.name.Unquote(), c.answer == nil}, now.Add(lateNotice)
	if key.abandoned {
		until = now.Add(abandonedWork)
	}
	maps.DeleteFunc(rules.ended, func(_ endedCall, e endedRules) bool { return !now.Before(e.until) })
	if len(rules.ended) < maxEndedRules {
		rules.ended[key] = endedRules{ctx, until}
	} else if until.After(rules.lostUntil) {
		rules.lostUntil = until
	}
}

// passProgress sends progress to the request that has its token. If there is none, its rules are unknown too.
func (r *relay) passProgress(m *message) {
	r.mu.Lock()
	x := r.progress[idKey(m.params.Get("progressToken"))]
	r.mu.Unlock()
	if x == nil {
		return
	}
	params, err := r.redactFor(m, x)
	if err != nil {
		return
	}
	if !bytes.Equal(params.Get("progressToken"), x.token) {
		params = params.With(x.token, "progressToken")
	}
	_ = r.toClient(m.withParams(params), x)
}

// redactFor returns a message's params under the rules of each call that it may belong to. The cause is nil if it is not known.
func (r *relay) redactFor(m *message, cause *exchange) (value, error) {
	var calls []context.Context
	now, lost := time.Now(), false
	r.mu.Lock()
	// Before 2026-07-28 a server may send a message with the response to any request.
	certain := cause != nil && cause.task == nil && (m.method == methodProgress || cause.isModern())
	if certain && cause.rules != nil {
		calls = append(calls, cause.rules)
	} else if !certain {
		// A call that the server has answered asks nothing more.
		left := r.rules.lostUntil.Sub(now)
		calls, lost = slices.Collect(maps.Values(r.rules.running)), left > lateNotice || left > 0 && !m.isRequest()
		for call, e := range r.rules.ended {
			if now.Before(e.until) && (call.abandoned || !m.isRequest()) {
				calls = append(calls, e.ctx)
			}
		}
	}
	r.mu.Unlock()
	if lost {
		return nil, errUnknownRules
	}
	return r.redact(m.params, calls)
}

// redact applies the rules of each call to an object, or else those for what belongs to no call.
func (r *relay) redact(params value, calls []context.Context) (_ value, err error) {
	if !params.IsObject() {
		return nil, errors.New("the params are not an object")
	}
	text := jsonval.Frozen(params)
	if len(calls) == 0 {
		calls = []context.Context{r.ctx}
	}
	for _, ctx := range calls {
		if text, err = r.guard.Redact(ctx, r.session, text); err != nil {
			return nil, err
		}
	}
	return jsonval.View(text), nil
}

func (m *message) withParams(params value) value {
	if bytes.Equal(m.params, params) {
		return m.raw
	}
	return m.raw.With(params, "params")
}

// keepWaiting sends progress while the call waits for an approval, since a client may give up after a minute without any.
func (c *call) keepWaiting() {
	c.waited++
	_ = c.out.send(newRequest(nil, methodProgress, encode(object{
		"progressToken": c.token, "message": "Waiting for approval",
		"progress": float64(c.waited) / 1000, // It must grow, and the server's own will follow.
	})))
}
