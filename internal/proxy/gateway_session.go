package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/callgate/callgate"
)

const (
	// Bounds on what is held for a session until its client opens a stream with GET.
	maxHeld      = 64
	maxHeldBytes = 1 << 20

	// evictableAfter is how long a session must have been idle before a new one may evict it.
	evictableAfter = time.Minute
)

var (
	errSessionEnded = errors.New("the session has ended")
	errNoSession    = errors.New("the client has no session, so it cannot be asked")
)

// A Grant is a caller of a [Gateway]: the holder of one token.
type Grant struct {
	ctx   context.Context
	guard *callgate.Guard
	tasks taskTable

	mu       sync.Mutex
	sessions map[string]*httpSession // by id; the empty id is for requests without a session
	requests int                     // that are open
	bytes    int                     // in their bodies
	unread   *backlog                // made with the first session
}

// NewGrant returns a grant for the caller in ctx. The end of ctx revokes it,
// which ends its sessions and streams.
func NewGrant(ctx context.Context, guard *callgate.Guard) *Grant {
	return &Grant{ctx: ctx, guard: guard, sessions: map[string]*httpSession{}}
}

// An httpSession is a relay whose client is on HTTP.
type httpSession struct {
	id          string
	grant       *Grant
	r           *relay
	idleTimeout time.Duration

	mu        sync.Mutex
	responses int     // that are open
	listener  *outbox // the response to the client's GET
	held      []value
	heldBytes int
	idleSince time.Time // zero while a response is open
	idleTimer *time.Timer
}

// find returns a session that has not ended, or nil.
func (g *Grant) find(id string) *httpSession {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.live(id)
}

func (g *Grant) live(id string) *httpSession {
	if s := g.sessions[id]; s != nil && s.r.ctx.Err() == nil {
		return s
	}
	return nil
}

// open starts a session. If shared is set, it returns the grant's relay for
// requests without a session instead, and starts that only if necessary.
func (gw *Gateway) open(g *Grant, shared bool) (*httpSession, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch existing := g.live(""); {
	case shared && existing != nil:
		return existing, nil
	case !shared && !g.makeRoom(gw.MaxSessions):
		return nil, &rejection{http.StatusTooManyRequests, fmt.Sprintf("a grant may have at most %d sessions; end one with DELETE, or raise --max-sessions", gw.MaxSessions)}
	case !gw.enter(&gw.relays):
		return nil, errDraining
	}

	s := &httpSession{grant: g, idleTimeout: gw.IdleTimeout, idleSince: time.Now()}
	patience := stallTimeout
	if !shared {
		s.id, patience = newSessionID(), writeTimeout
	}
	s.r = newRelay(g.ctx, g.guard, gw.Config, s.id)
	s.r.workers = gw.workers
	if g.unread == nil {
		g.unread = newBacklog(gw.unread, maxGrantBacklog, grantStallTimeout)
	}
	s.r.web, s.r.hidesRoots = s, !gw.AllowRoots
	s.r.tasks, s.r.unread = &g.tasks, newBacklog(g.unread, maxBacklog, patience)
	if err := s.r.connect(); err != nil {
		gw.relays.Done()
		slog.Error("callgate: cannot start the server", "error", err)
		return nil, &rejection{http.StatusBadGateway, "the server cannot be started; the gateway's log says why"}
	}
	s.idleTimer = time.AfterFunc(s.idleTimeout, func() { s.endIfIdle(s.idleTimeout) })
	g.sessions[s.id] = s
	go gw.run(g, s)
	return s, nil
}

// run serves a session, and returns when the session has ended and its server has gone.
func (gw *Gateway) run(g *Grant, s *httpSession) {
	defer gw.relays.Done()
	defer context.AfterFunc(gw.draining, s.endStreams)()
	defer context.AfterFunc(gw.stopped, func() { s.r.stop(errDraining) })()
	context.AfterFunc(s.r.ctx, func() {
		s.r.stop(context.Cause(s.r.ctx))
		s.endStreams()
	})
	var server sync.WaitGroup
	server.Go(func() { s.r.conn.supervise(nil) })
	if err := s.r.run(); err != nil {
		slog.Error("callgate: a session failed", "error", err)
	}
	server.Wait()

	s.idleTimer.Stop()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sessions[s.id] == s {
		delete(g.sessions, s.id)
	}
}

// makeRoom reports whether the grant may have another session. Many clients leave
// without DELETE, so at the limit it evicts the session that has been idle longest.
func (g *Grant) makeRoom(most int) bool {
	if len(g.sessions) < most {
		return true
	}
	var idlest *httpSession
	live, ending, since := 0, 0, time.Now()
	for _, s := range g.sessions {
		switch idle := s.idleFrom(); {
		case s.id == "":
		case s.r.ctx.Err() != nil:
			ending++
		case !idle.IsZero() && idle.Before(since):
			idlest, since = s, idle
			fallthrough
		default:
			live++
		}
	}
	// An ended session's process may linger for a moment, and those have a bound too.
	return ending < most && (live < most || idlest != nil && idlest.endIfIdle(evictableAfter))
}

func (s *httpSession) idleFrom() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.idleSince
}

func (s *httpSession) endIfIdle(d time.Duration) bool {
	since := s.idleFrom()
	idle := !since.IsZero() && time.Since(since) >= d
	if idle {
		s.r.shut(errSessionEnded)
	}
	return idle
}

// attach counts a response as open, until the function that it returns is called.
func (s *httpSession) attach(o *outbox) (detach func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.responses++
	s.idleSince = time.Time{}
	// A revoked client has a moment to read its errors.
	stop := context.AfterFunc(s.grant.ctx, func() { o.endWithin(stallTimeout) })
	return func() {
		stop()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.responses--
		if s.listener == o {
			s.listener = nil
		}
		if s.responses == 0 && s.r.ctx.Err() == nil {
			s.idleSince = time.Now()
			s.idleTimer.Reset(s.idleTimeout)
		}
	}
}

// listen makes o the stream for messages that belong to no request. It replaces
// an earlier one, whose connection may have broken unnoticed.
func (s *httpSession) listen(o *outbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listener != nil {
		s.listener.finish(nil)
	}
	for _, v := range s.held {
		_ = o.send(v)
	}
	s.listener, s.held, s.heldBytes = o, nil, 0
}

func (s *httpSession) isListening() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listener != nil
}

// send carries a message that belongs to no open request.
func (s *httpSession) send(v value) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.id == "":
		return errNoSession
	case s.listener != nil && s.listener.send(v) == nil:
		return nil
	case len(s.held) >= maxHeld || s.heldBytes+len(v) > maxHeldBytes:
		return errors.New("the client has opened no stream for the server's messages")
	}
	s.held, s.heldBytes = append(s.held, v), s.heldBytes+len(v)
	return nil
}

// endStreams ends the responses that would never end by themselves.
func (s *httpSession) endStreams() {
	s.mu.Lock()
	if s.listener != nil {
		s.listener.finish(nil)
	}
	s.mu.Unlock()
	s.r.endSubscriptions()
}
