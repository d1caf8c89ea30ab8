package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// Bounds on what one grant has open at a time.
const (
	maxGrantRequests = 2_000
	maxGrantBytes    = 256 << 20 // in the bodies of those requests
)

// bodyTimeout is how long a client has to send a request's body.
const bodyTimeout = time.Minute

// A rejection is an error with the HTTP status that the client gets for it.
type rejection struct {
	status int
	text   string
}

func (r *rejection) Error() string { return r.text }

var (
	errDraining      = &rejection{http.StatusServiceUnavailable, "the gateway is shutting down"}
	errGrantRequests = &rejection{http.StatusTooManyRequests, fmt.Sprintf("a grant may have at most %d requests open", maxGrantRequests)}
	errGrantBytes    = &rejection{http.StatusTooManyRequests, fmt.Sprintf("a grant's open requests may hold at most %d MiB", maxGrantBytes>>20)}
	errNeedsSession  = &rejection{http.StatusBadRequest, "the Mcp-Session-Id header is missing; start a session with initialize"}

	// errUnknownSession is also the answer for another grant's session, so as not to reveal it.
	errUnknownSession = &rejection{http.StatusNotFound, "the session is not known; start a new one with initialize"}
)

// GatewayOptions says whom a [Gateway] serves.
type GatewayOptions struct {
	// Authenticate returns the grant of a bearer token, which may be empty, or nil if it has none.
	Authenticate func(token string) *Grant

	// Rejected, if not nil, gets the address of each request whose token has no grant.
	Rejected func(remoteAddr string)

	// AllowRoots lets the server learn a client's roots. A file server takes
	// them for the folders that it may serve, so the client would choose those.
	AllowRoots bool

	// Hosts are the names, besides loopback's, that may stand in Host and Origin.
	Hosts []string

	MaxSessions int // for each grant
	IdleTimeout time.Duration
}

// A Gateway serves clients over streamable HTTP, at /mcp.
type Gateway struct {
	*Config
	GatewayOptions

	unread  *backlog
	workers *workers

	draining, stopped context.Context
	drain, stop       context.CancelFunc

	mu       sync.Mutex // keeps the WaitGroups from being added to once Drain waits for them
	requests sync.WaitGroup
	relays   sync.WaitGroup
}

// NewGateway returns a gateway. End it with [Gateway.Drain].
func NewGateway(c *Config, opts GatewayOptions) *Gateway {
	gw := &Gateway{Config: c, GatewayOptions: opts, unread: newBacklog(nil, maxGatewayBacklog, grantStallTimeout)}
	gw.draining, gw.drain = context.WithCancel(context.Background())
	gw.stopped, gw.stop = context.WithCancel(context.Background())
	gw.workers = newWorkers(gw.stopped)
	return gw
}

// Drain refuses new requests, and waits until the open ones are answered or ctx
// ends. Then it ends every session, and waits for their servers. Keep serving
// meanwhile, since an open call may need its client's answer to a question.
func (gw *Gateway) Drain(ctx context.Context) {
	gw.mu.Lock()
	gw.drain()
	gw.mu.Unlock()
	go func() {
		gw.requests.Wait()
		gw.stop()
	}()
	defer context.AfterFunc(ctx, gw.stop)()
	<-gw.stopped.Done()
	gw.relays.Wait()
}

// enter adds one to a count, unless the gateway is draining.
func (gw *Gateway) enter(count *sync.WaitGroup) bool {
	gw.mu.Lock()
	defer gw.mu.Unlock()
	if gw.draining.Err() != nil {
		return false
	}
	count.Add(1)
	return true
}

func (gw *Gateway) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	switch {
	case req.URL.Path == "/healthz" && gw.draining.Err() != nil:
		http.Error(w, "draining", http.StatusServiceUnavailable)
		return
	case req.URL.Path == "/healthz":
		fmt.Fprintln(w, "ok")
		return
	}
	// This also bounds how long net/http reads the body of a request that is refused.
	if req.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
	}
	if req.URL.Path != "/mcp" && req.URL.Path != "/mcp/" {
		reject(w, nil, &rejection{http.StatusNotFound, "the MCP endpoint is /mcp"})
		return
	}
	if err := gw.checkOrigin(req); err != nil {
		reject(w, nil, err)
		return
	}
	grant := gw.Authenticate(bearerToken(req))
	switch {
	case grant == nil || grant.ctx.Err() != nil:
		if gw.Rejected != nil {
			gw.Rejected(req.RemoteAddr)
		}
		unauthorized(w)
	case req.Method == http.MethodPost:
		gw.post(w, req, grant)
	case req.Method != http.MethodGet && req.Method != http.MethodDelete, req.Header.Get(mcp.HeaderSessionID) == "":
		w.Header().Set("Allow", "POST")
		reject(w, nil, &rejection{http.StatusMethodNotAllowed, "use POST, or GET or DELETE with an Mcp-Session-Id header"})
	default:
		gw.getOrDelete(w, req, grant)
	}
}

func bearerToken(req *http.Request) string {
	scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

func unauthorized(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", `Bearer realm="callgate"`)
	reject(w, nil, &rejection{http.StatusUnauthorized, "send a valid token, as 'Authorization: Bearer TOKEN'"})
}

// checkOrigin keeps a web page from reaching the gateway through a browser,
// directly or under a name of its own that it has pointed at the gateway.
func (gw *Gateway) checkOrigin(req *http.Request) error {
	local, _ := req.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	onLoopback := local == nil || local.IP.IsLoopback()
	allowed := func(host string) bool {
		return onLoopback && isLoopback(host) || slices.ContainsFunc(gw.Hosts, func(name string) bool { return strings.EqualFold(name, host) })
	}

	host := (&url.URL{Host: req.Host}).Hostname()
	address, notAddress := netip.ParseAddr(host)
	// Off loopback a token is required, and the gateway knows its own names only if Hosts lists them.
	anyName := !onLoopback && (len(gw.Hosts) == 0 || notAddress == nil)
	if !anyName && !allowed(host) && !address.IsUnspecified() {
		return &rejection{http.StatusForbidden, "the Host header does not name this gateway; see --allow-host"}
	}
	for _, origin := range req.Header["Origin"] {
		if u, err := url.Parse(origin); err != nil || !allowed(u.Hostname()) {
			return &rejection{http.StatusForbidden, "the Origin header is not allowed; see --allow-host"}
		}
	}
	return nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}

func (gw *Gateway) getOrDelete(w http.ResponseWriter, req *http.Request, grant *Grant) {
	s := grant.find(req.Header.Get(mcp.HeaderSessionID))
	switch {
	case s == nil:
		reject(w, nil, errUnknownSession)
		return
	case req.Method == http.MethodDelete:
		s.r.shut(errSessionEnded)
		w.WriteHeader(http.StatusNoContent)
		return
	case gw.draining.Err() != nil:
		reject(w, nil, errDraining)
		return
	}
	o := newOutbox(w, s.r.unread)
	defer s.attach(o)()
	s.listen(o)
	if s.r.ctx.Err() != nil || gw.draining.Err() != nil {
		o.finish(nil) // endStreams may have run before o became the listener.
	}
	o.startEvents()
	_ = o.timed(o.control.Flush)
	o.serve(req.Context(), true, false)
}

// post reads a POST, and refuses it or hands it to a relay.
func (gw *Gateway) post(w http.ResponseWriter, req *http.Request, grant *Grant) {
	if mediaType(req.Header) != typeJSON {
		reject(w, nil, &rejection{http.StatusUnsupportedMediaType, "the Content-Type must be application/json"})
		return
	}
	use := &usage{grant: grant, body: req.Body}
	use.holders.Store(1)
	defer use.release()
	body, err := readBody(use, req.ContentLength)
	if err != nil {
		w.Header().Set("Connection", "close")
		reject(w, nil, err)
		return
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})

	in := readPost(trimMessage(body), req.Header)
	switch {
	case grant.ctx.Err() != nil:
		unauthorized(w)
		return
	case in.fault != nil:
		writeError(w, http.StatusBadRequest, in.fault)
		return
	case in.requests == 0: // Answers and cancellations must get through even at a limit.
	case !use.addRequests(in.requests):
		reject(w, in.id(), errGrantRequests)
		return
	case !gw.enter(&gw.requests):
		reject(w, in.id(), errDraining)
		return
	default:
		defer gw.requests.Done()
	}
	s, err := gw.sessionFor(in, req.Header.Get(mcp.HeaderSessionID), grant)
	if err != nil {
		reject(w, in.id(), err)
		return
	}
	gw.relay(w, req, s, in, use)
}

func (gw *Gateway) sessionFor(in *posted, id string, grant *Grant) (*httpSession, error) {
	switch {
	case in.initializes():
		return gw.open(grant, false)
	case in.modern, id == "" && gw.isRemote(): // A remote server decides for itself whether it needs a session.
		return gw.open(grant, true)
	case id == "":
		return nil, errNeedsSession
	}
	if s := grant.find(id); s != nil {
		return s, nil
	}
	return nil, errUnknownSession
}

// relay gives a POST to a session's relay, and writes the response.
func (gw *Gateway) relay(w http.ResponseWriter, req *http.Request, s *httpSession, in *posted, use *usage) {
	o := newOutbox(w, s.r.unread)
	defer s.attach(o)()
	accept := strings.Join(req.Header["Accept"], ",")
	o.jsonOnly = accept != "" && !strings.Contains(accept, typeEvents) && !strings.Contains(accept, "*/*")
	o.streams = accept == typeEvents
	use.holders.Add(1) // A call may outlast its HTTP request.
	o.finished = func(response value) {
		use.release()
		if in.initializes() && response.Get("result").Missing() {
			s.r.shut(errSessionEnded)
		}
	}
	from := &source{out: o, header: req.Header, streaming: o.preferEvents}
	o.status = func(response value) int {
		if in.initializes() && response.Get("result").Missing() {
			w.Header().Del(mcp.HeaderSessionID)
		}
		// After a 404 the client starts a new session, and may repeat the request there.
		mayHaveRun := func(x *exchange) bool { return x.mayHaveRun.Load() }
		if errors.Is(context.Cause(s.r.ctx), errSessionExpired) && !slices.ContainsFunc(from.begun, mayHaveRun) {
			return http.StatusNotFound
		}
		return in.statusFor(response, from.rejected.Load())
	}
	if in.initializes() {
		w.Header().Set(mcp.HeaderSessionID, s.id)
	}

	if in.single != nil {
		s.r.dispatch(in.single, nil, from, o)
	} else {
		s.r.batchFromClient(in.batch, from)
	}
	if o.serve(req.Context(), false, in.requests > 0) {
		return
	}
	s.r.disconnected(from)
	if in.initializes() {
		s.r.shut(errSessionEnded)
	}
}

// reject answers with an HTTP error, and says why as a JSON-RPC error.
// The status is 400 unless err is a rejection.
func reject(w http.ResponseWriter, id value, err error) {
	status := http.StatusBadRequest
	if r, ok := errors.AsType[*rejection](err); ok {
		status = r.status
	}
	code := mcp.INVALID_REQUEST
	if status == http.StatusTooManyRequests || status >= http.StatusInternalServerError {
		code = mcp.INTERNAL_ERROR
	}
	writeError(w, status, newFault(id, code, err))
}

func writeError(w http.ResponseWriter, status int, response value) {
	w.Header().Set("Content-Type", typeJSON)
	w.WriteHeader(status)
	_, _ = w.Write(response) // the client has left
}
