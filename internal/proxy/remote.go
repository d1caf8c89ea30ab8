package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

const (
	// remoteListLife is how long a list of tools is kept when the server cannot announce a change.
	remoteListLife = time.Second

	// noticeTimeout is how long the server has to take a message that needs no answer.
	noticeTimeout = 10 * time.Second

	// deleteTimeout is how long it has to take the DELETE that ends a session.
	deleteTimeout = 2 * time.Second

	minReconnect = 250 * time.Millisecond
	maxReconnect = 30 * time.Second
)

// A remote is a connection to an HTTP server: one session, if the server has
// sessions. Each request is a POST, read by a goroutine of its own.
type remote struct {
	*endpoint
	r *relay

	closing chan struct{} // gets a value when close is called
	done    chan struct{} // closed when receive has returned
	idle    chan struct{} // gets a value when a request has ended
	listens atomic.Bool   // the GET stream is open

	mu            sync.Mutex
	session       string
	version       string
	initialize    value         // the client's initialize
	handshake     chan struct{} // not nil while a handshake is under way, and closed at its end
	expired       bool          // the server has ended the session
	stopListening context.CancelFunc
	posts         map[string]*post     // by idKey
	standing      map[string]*message  // see noteStanding
	questions     map[string]time.Time // when the server made each request that the client has yet to answer
}

func (e *endpoint) connect(r *relay) (connection, error) {
	return &remote{
		endpoint: e, r: r, posts: map[string]*post{}, standing: map[string]*message{}, questions: map[string]time.Time{}, stopListening: func() {},
		done: make(chan struct{}), closing: make(chan struct{}, 1), idle: make(chan struct{}, 1),
	}, nil
}

func (c *remote) listLife() (time.Duration, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return remoteListLife, c.listens.Load() && c.session != "" // a stateless server may open a stream, but cannot find it again
}

func (c *remote) send(raw value, cause *exchange) error {
	m, _ := parse(raw)
	switch {
	case m.isRequest():
		c.start(m, cause)
	case m.method == methodCancelled:
		c.cancel(m)
	case m.isResponse():
		c.closeQuestion(m.id)
		c.sendAndWait(m, cause)
	case c.awaitSession(c.r.ctx) == nil:
		c.sendAndWait(m, cause)
	}
	return nil
}

// openQuestion records a request of the server's that the client has yet to answer.
func (c *remote) openQuestion(id value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.questions) < maxOpen {
		c.questions[idKey(id)] = time.Now()
	}
}

func (c *remote) closeQuestion(id value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.questions, idKey(id))
}

// awaitsClient reports whether the server may be silent because it waits for an answer itself.
func (c *remote) awaitsClient() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.questions, func(_ string, asked time.Time) bool { return time.Since(asked) >= questionTimeout })
	return len(c.questions) > 0
}

// start posts a request in the background. The relay gets its answer, or why there is none.
func (c *remote) start(m *message, cause *exchange) {
	p, key := c.newPost(c.r.ctx, m, cause), idKey(m.id)
	isHandshake := m.method == methodInitialize && !c.r.isShared()
	if isHandshake {
		c.beginHandshake(m.raw)
	}
	c.mu.Lock()
	c.posts[key] = p
	c.noteStanding(m)
	c.mu.Unlock()

	c.r.workers.spawn(func() {
		defer c.forget(key, p)
		var err error
		if isHandshake {
			p.onAnswer = func(response *message) { c.handshakeAnswered(response, cause) }
		} else {
			err = c.awaitSession(p.ctx)
		}
		if err == nil {
			err = p.run()
		}
		if p.answered {
			return
		}
		c.r.server.resolve(m.id, nil, err)
		if isHandshake {
			c.endHandshake()
		}
		if p.timedOut.Load() && m.method != methodInitialize {
			notice, _ := parse(newCancellation(m.id, "The server took too long."))
			c.sendCancellation(notice, p)
		}
	})
}

func (c *remote) forget(key string, p *post) {
	p.cancel(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.posts[key] == p {
		delete(c.posts, key)
	}
	offer(c.idle, struct{}{})
}

// cancel stops a request of this connection's. A cancellation of any other is
// dropped: on a server without sessions it could stop another caller's.
func (c *remote) cancel(notice *message) {
	c.mu.Lock()
	p := c.posts[idKey(notice.params.Get("requestId"))]
	c.mu.Unlock()
	if p != nil {
		p.cancel(context.Canceled)
		go c.sendCancellation(notice, p)
	}
}

// sendCancellation sends a cancellation. From 2026-07-28 on none is needed, because closing the stream cancels.
func (c *remote) sendCancellation(notice *message, p *post) {
	if !p.m.isModern() {
		c.sendAndWait(notice, p.cause)
	}
}

// sendAndWait posts a notification or a response, and waits so that later messages stay behind it.
func (c *remote) sendAndWait(m *message, cause *exchange) {
	ctx, cancel := context.WithTimeout(c.r.ctx, noticeTimeout)
	defer cancel()
	resp, err := c.do(ctx, http.MethodPost, m, cause, "")
	if err == nil {
		if resp.StatusCode >= http.StatusMultipleChoices {
			err = statusError(resp)
		}
		resp.Body.Close()
	}
	switch {
	case err != nil && c.r.ctx.Err() == nil:
		slog.Warn("callgate: the server did not take a message", "method", m.method, "error", err)
	case err == nil && m.method == methodInitialized && !c.r.isShared():
		c.startListening()
	}
}

// do makes one HTTP request, with a message unless m is nil.
func (c *remote) do(ctx context.Context, method string, m *message, cause *exchange, lastEventID string) (*http.Response, error) {
	c.mu.Lock()
	session, version := c.session, c.version
	c.mu.Unlock()
	req := (&http.Request{Method: method, URL: c.url, Host: c.header.Get("Host"), Header: make(http.Header, len(c.header)+6)}).WithContext(ctx)
	// net/http pools a connection before it returns a response that has no body, so
	// cancelling at that moment would break the next request on it: perhaps another caller's call.
	req.Close = m == nil || !m.isRequest()
	h := req.Header
	maps.Copy(h, c.header)
	h["Accept"] = []string{typeEvents}
	if cause != nil {
		version = cmp.Or(cause.protocol, version, cause.from.header.Get(mcp.HeaderProtocolVersion))
	}
	if m != nil {
		h["Accept"][0], h["Content-Type"] = typeJSON+", "+typeEvents, []string{typeJSON}
		req.ContentLength = int64(len(m.raw))
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(m.raw)), nil }
		req.Body, _ = req.GetBody()
		if !m.isRequest() {
			version = cmp.Or(m.protocol, version)
		}
	}
	if m != nil && mcp.IsModernProtocol(version) {
		session = ""
		mirror(h, m, cause)
	}
	for name, content := range map[string]string{mcp.HeaderSessionID: session, mcp.HeaderProtocolVersion: version, mcp.HeaderLastEventID: lastEventID} {
		if content != "" {
			h.Set(name, content)
		}
	}

	resp, err := c.client.Do(req)
	switch {
	case err != nil:
		return nil, transportError(ctx, err)
	case resp.StatusCode == http.StatusNotFound && session != "" && method == http.MethodPost:
		resp.Body.Close()
		if cause != nil && cause.method == m.method {
			cause.mayHaveRun.Store(false)
		}
		c.sessionExpired(session)
		return nil, errSessionExpired
	case m != nil && m.method == methodInitialize && !c.r.isShared():
		c.mu.Lock()
		c.session = resp.Header.Get(mcp.HeaderSessionID)
		c.mu.Unlock()
	}
	return resp, nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

func (c *remote) close() { offer(c.closing, struct{}{}) }

// receive waits for close, gives the open requests time to be answered, and ends the session.
func (c *remote) receive() error {
	defer close(c.done)
	<-c.closing
	draining, cancel := context.WithTimeout(c.r.ctx, drainTimeout)
	defer cancel()
	for c.owesAnswers() && draining.Err() == nil {
		select {
		case <-c.idle:
		case <-draining.Done():
		}
	}

	c.mu.Lock()
	hasSession := c.session != ""
	c.stopListening()
	c.mu.Unlock()
	if hasSession {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(c.r.ctx), deleteTimeout)
		defer cancel()
		if resp, err := c.do(ctx, http.MethodDelete, nil, nil, ""); err == nil {
			resp.Body.Close()
		}
	}
	return nil
}

func (c *remote) owesAnswers() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.posts {
		if p.m.method != methodListen {
			return true
		}
	}
	return false
}

func (c *remote) supervise(signals <-chan os.Signal) (status int, stopped bool) {
	for {
		select {
		case <-c.done:
			return status, stopped
		case sig := <-signals:
			if number, ok := sig.(syscall.Signal); ok && slices.Contains(stopSignals, sig) {
				status, stopped = 128+int(number), true
				go c.r.stop(errors.New("the proxy was told to stop"))
			}
		}
	}
}
