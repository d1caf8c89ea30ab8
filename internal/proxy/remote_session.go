package proxy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"time"
)

// This file maintains a session with an HTTP server: the handshake, and the GET stream.

// beginHandshake makes other messages wait for the handshake that this request begins.
func (c *remote) beginHandshake(initialize value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.handshake != nil { // an earlier handshake must end first
		earlier := c.handshake
		c.mu.Unlock()
		<-earlier
		c.mu.Lock()
	}
	c.initialize, c.handshake, c.session, c.version, c.expired = initialize, make(chan struct{}), "", "", false
	clear(c.standing)
}

// noteStanding keeps the requests whose effect lasts as long as the session, so that renew can repeat them. Hold mu.
func (c *remote) noteStanding(m *message) {
	switch {
	case c.r.web != nil || m.isModern():
	case m.method == methodSetLevel:
		c.standing[""] = m
	case m.method == methodSubscribe && len(c.standing) < maxOpen:
		c.standing[m.params.Get("uri").Unquote()] = m
	case m.method == methodUnsubscribe:
		delete(c.standing, m.params.Get("uri").Unquote())
	}
}

// handshakeAnswered passes on the server's answer to the handshake, ahead of the answer to any message that waited for it.
func (c *remote) handshakeAnswered(response *message, cause *exchange) {
	c.mu.Lock()
	c.version = response.result.Get("protocolVersion").Unquote()
	c.mu.Unlock()
	c.r.fromServer(response, cause)
	c.endHandshake()
}

// endHandshake lets other messages follow the handshake.
func (c *remote) endHandshake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.handshake)
	c.handshake = nil
}

// sessionExpired ends the session of a client on HTTP, which then starts another.
// A client on stdio cannot, so for it the next message repeats the handshake.
func (c *remote) sessionExpired(session string) {
	c.mu.Lock()
	current := c.session == session
	if current {
		c.session, c.expired = "", c.r.web == nil
		c.stopListening()
	}
	c.mu.Unlock()
	if current && c.r.web != nil {
		c.r.stop(errSessionExpired)
	}
}

// awaitSession waits for a handshake that is under way, or makes one that is due.
func (c *remote) awaitSession(ctx context.Context) error {
	c.mu.Lock()
	handshake := c.handshake
	if handshake == nil && c.expired {
		handshake = make(chan struct{})
		c.handshake = handshake
		go c.renew(c.initialize, slices.Collect(maps.Values(c.standing)))
	}
	c.mu.Unlock()
	if handshake == nil {
		return nil
	}
	select {
	case <-handshake:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expired {
		return &httpError{"the server has ended the session, and did not start another", true}
	}
	return nil
}

// renew repeats the client's handshake and its standing requests, after the server has ended the session.
func (c *remote) renew(initialize value, standing []*message) {
	defer c.endHandshake()
	m, _ := parse(initialize)
	if err := c.repeat(m); err != nil {
		slog.Warn("callgate: could not start a new session with the server", "error", err)
		return
	}
	initialized, _ := parse(newRequest(nil, methodInitialized, nil))
	c.sendAndWait(initialized, nil)
	c.r.tools.expire()
	c.r.prompts.expire()
	for _, m := range standing {
		err := c.repeat(m)
		if _, rejected := errors.AsType[remoteError](err); err != nil && !rejected {
			slog.Warn("callgate: could not restore the client's subscriptions in a new session", "error", err)
			break
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expired = false
}

// repeat sends a request again, and keeps its answer from the client.
func (c *remote) repeat(m *message) error {
	p := c.newPost(c.r.ctx, m, nil)
	defer p.cancel(nil)
	var rejection error
	p.onAnswer = func(response *message) {
		if !response.result.IsObject() {
			rejection = remoteError{response.failure}
		}
	}
	err := p.run()
	return cmp.Or(err, rejection)
}

// startListening opens the GET stream, and waits briefly until it is ready.
func (c *remote) startListening() {
	ctx, cancel := context.WithCancel(c.r.ctx)
	c.mu.Lock()
	c.stopListening()
	c.stopListening = cancel
	c.mu.Unlock()
	tried := make(latch)
	go c.listen(ctx, tried)
	tried.waitAtMost(orderTimeout)
}

// listen keeps the stream open, unless the server says that it has none.
func (c *remote) listen(ctx context.Context, tried latch) {
	var events eventReader
	for pause := minReconnect; ; pause = min(2*pause, maxReconnect) {
		resp, err := c.do(ctx, http.MethodGet, nil, nil, events.lastID)
		open := err == nil && resp.StatusCode == http.StatusOK && mediaType(resp.Header) == typeEvents
		c.listens.Store(open)
		tried.open()
		if open {
			opened := time.Now()
			p := c.newPost(ctx, nil, nil)
			_ = p.readEvents(resp, &events) // however it ends, it is opened again
			p.cancel(nil)
			c.listens.Store(false)
			c.r.tools.expire() // a change may be missed from now on
			c.r.prompts.expire()
			if time.Since(opened) > maxReconnect {
				pause = minReconnect
			}
		} else if err == nil {
			resp.Body.Close()
			temporary := resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == http.StatusConflict
			if !temporary && events.lastID == "" {
				return
			}
			events.lastID = ""
		}
		if sleep(ctx, max(pause, min(events.retry, maxReconnect))) != nil {
			return
		}
	}
}
