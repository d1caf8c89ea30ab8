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

// lateNotice is how long after a call a log message may still be that call's. Some servers send those from a queue.
const lateNotice = time.Second

// callRules are the contexts that the guard gave to calls whose results it
// reads. [callgate.Guard.Redact] finds a call's rules in its context.
type callRules struct {
	running map[*exchange]context.Context
	last    context.Context // of the call that ended last
	ended   time.Time
}

// forServer returns a request with the id and the progress token that the server is to know it by. If rules
// is not nil, those apply to what the server says from now on. Call finished when the server has done.
func (r *relay) forServer(x *exchange, id value, rules context.Context) value {
	if rules == nil && x.token == nil {
		return x.withID(id)
	}
	r.mu.Lock()
	if rules != nil {
		r.rules.running[x] = rules
	}
	if x.token != nil {
		// Under a token that another request has or could choose, progress might go to the wrong client, or miss its rules.
		x.serverToken = x.token
		number, _ := strconv.ParseFloat(idKey(x.token), 64)
		if r.isShared() || rules != nil || number >= firstOwnID || r.progress[idKey(x.token)] != nil {
			r.lastToken++
			x.serverToken = encode(firstOwnID + r.lastToken)
		}
		r.progress[idKey(x.serverToken)] = x
	}
	r.mu.Unlock()
	if bytes.Equal(x.token, x.serverToken) {
		return x.withID(id)
	}
	return x.withID(id).With(x.serverToken, "params", "_meta", "progressToken")
}

// finished undoes forServer. The caller holds mu.
func (r *relay) finished(x *exchange) {
	if x.serverToken != nil && r.progress[idKey(x.serverToken)] == x {
		delete(r.progress, idKey(x.serverToken))
	}
	if rules := r.rules.running[x]; rules != nil {
		delete(r.rules.running, x)
		r.rules.last, r.rules.ended = rules, time.Now()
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
	params, err := r.redact(m.params, r.rulesFor(m, x))
	if err != nil {
		return
	}
	if !bytes.Equal(params.Get("progressToken"), x.token) {
		params = params.With(x.token, "progressToken")
	}
	_ = r.toClient(m.withParams(params), x)
}

// rulesFor returns the contexts of the calls that a message may belong to. The cause is nil if it is not known.
func (r *relay) rulesFor(m *message, cause *exchange) []context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Before 2026-07-28 a server may send a message with the response to any request.
	if cause != nil && (m.method == methodProgress || cause.isModern()) {
		if rules := r.rules.running[cause]; rules != nil {
			return []context.Context{rules}
		}
		return nil
	}
	all := slices.Collect(maps.Values(r.rules.running))
	if !m.isRequest() && time.Since(r.rules.ended) < lateNotice {
		all = append(all, r.rules.last)
	}
	return all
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
