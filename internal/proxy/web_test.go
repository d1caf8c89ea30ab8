package proxy

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
)

const (
	webTools = `[{"name":"echo"},{"name":"drop"},{"name":"ask"},{"name":"once"},{"name":"slow"},` +
		`{"name":"secret","inputSchema":{"properties":{"amount":{"type":"integer","x-mcp-header":"Amount"}}}},` +
		`{"name":"pay","inputSchema":{"properties":{"payload":true,"amount":{"type":"integer","default":7,"x-mcp-header":"Amount"}}}}]`

	webTimeout  = 90 * time.Second
	webIdle     = 30 * time.Minute
	webSessions = 3
)

// A web is a gateway between real HTTP clients and servers, on a fake clock and
// on connections that buffer nothing. The test plays the clients and the server.
type web struct {
	*testing.T
	gateway *Gateway
	config  *Config
	guard   *callgate.Guard
	client  *http.Client
	revoke  map[string]context.CancelFunc

	// intercept, if it returns true, has answered for an HTTP server.
	intercept func(http.ResponseWriter, *http.Request, value) bool

	mu        sync.Mutex
	arrivals  []*arrival
	events    []callgate.Event
	connected int // sessions that the server has begun
	ended     int
}

// An arrival is a message that the server got, and that the test has to answer if it is a request.
type arrival struct {
	value
	header http.Header
	ctx    context.Context // ends with the HTTP request
	send   func(line string)
}

func (a *arrival) answer(text string) { a.send(result(string(a.Get("id")), text)) }

// onBoth runs a test before a server on HTTP, and before one on stdio.
func onBoth(t *testing.T, test func(*web)) {
	t.Run("url", func(t *testing.T) { withWeb(t, true, test) })
	t.Run("command", func(t *testing.T) { withWeb(t, false, test) })
}

func withWeb(t *testing.T, overHTTP bool, test func(*web)) {
	synctest.Test(t, func(t *testing.T) {
		w := &web{T: t, config: &Config{}, revoke: map[string]context.CancelFunc{}}
		w.config.Options = callgate.Options{Store: callgate.NewMemoryStore(nil), Logger: slog.New(slog.DiscardHandler), Observe: func(_ context.Context, e callgate.Event) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.events = append(w.events, e)
		}}
		w.config.Server = Pipes(w.servePipes)
		if overHTTP {
			w.config.Server, _ = URL("http://server/mcp?key=hunter2", http.Header{"Authorization": {"Bearer hunter2"}}, webTimeout)
			w.config.Server.(*endpoint).client.Transport.(*http.Transport).Proxy = nil
			w.config.Server.(*endpoint).client.Transport.(*http.Transport).DialContext = serveInMemory(t, http.HandlerFunc(w.serveHTTP))
		}
		w.guard = callgate.New(policyOf(t, testPolicy), &w.config.Options)
		grants := map[string]*Grant{}
		for _, name := range []string{"alice", "bob"} {
			ctx, revoke := context.WithCancel(callgate.WithCaller(t.Context(), callgate.Caller{Grant: name}))
			grants[name], w.revoke[name] = NewGrant(ctx, w.guard), revoke
		}
		w.gateway = NewGateway(w.config, GatewayOptions{
			Authenticate: func(token string) *Grant { return grants[token] },
			Hosts:        []string{"gate.example"}, MaxSessions: webSessions, IdleTimeout: webIdle,
		})
		w.client = &http.Client{Transport: &http.Transport{DialContext: serveInMemory(t, w.gateway)}}
		t.Cleanup(func() {
			w.gateway.Drain(t.Context())
			time.Sleep(2 * writeTimeout)
			if held := w.gateway.unread.held(); held != 0 {
				t.Errorf("%d bytes are still counted", held)
			}
			for name, g := range grants {
				g.mu.Lock()
				if len(g.sessions) != 0 || g.requests != 0 || g.bytes != 0 {
					t.Errorf("%s still has %d sessions, %d requests and %d bytes", name, len(g.sessions), g.requests, g.bytes)
				}
				g.mu.Unlock()
			}
		})
		test(w)
	})
}

type memoryListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l memoryListener) Close() error { close(l.closed); return nil }
func (memoryListener) Addr() net.Addr { return &net.UnixAddr{} }

func serveInMemory(t *testing.T, h http.Handler) (dial func(context.Context, string, string) (net.Conn, error)) {
	l, server := memoryListener{make(chan net.Conn), make(chan struct{})}, &http.Server{Handler: h}
	go server.Serve(l) //nolint:errcheck // it ends with the test
	t.Cleanup(func() { server.Close() })
	return func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		select {
		case l.conns <- far:
			return near, nil
		case <-l.closed:
			return nil, net.ErrClosed
		}
	}
}

// arrive answers the handshake and the list, and leaves the rest to the test.
func (w *web) arrive(a *arrival) {
	switch a.Get("method").Unquote() {
	case methodInitialize:
		a.answer(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{"listChanged":true}}}`)
	case methodList:
		a.answer(`{"tools":` + webTools + `}`)
	case methodInitialized:
	default:
		w.mu.Lock()
		defer w.mu.Unlock()
		w.arrivals = append(w.arrivals, a)
	}
}

func (w *web) count(n *int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	*n++
	return *n
}

func (w *web) servePipes() (io.ReadCloser, io.WriteCloser) {
	w.count(&w.connected)
	stdin, toServer := io.Pipe()
	fromServer, stdout := io.Pipe()
	lines, done := make(chan string, 1000), make(chan struct{})
	go func() {
		defer stdout.Close()
		for {
			select {
			case line := <-lines:
				fmt.Fprintln(stdout, line)
			case <-done:
				return
			}
		}
	}()
	go func() {
		defer close(done)
		defer w.count(&w.ended)
		for in := bufio.NewReader(stdin); ; {
			line, err := in.ReadBytes('\n')
			if err != nil {
				return
			}
			w.arrive(&arrival{value: line[:len(line)-1], send: func(line string) { lines <- line }})
		}
	}()
	return fromServer, toServer
}

func (w *web) serveHTTP(out http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	m, _ := parse(body)
	lines := make(chan string, 100)
	switch {
	case w.intercept != nil && w.intercept(out, req, body):
		return
	case req.Method == http.MethodDelete:
		w.count(&w.ended)
		return
	case req.Method == http.MethodGet:
		out.WriteHeader(http.StatusMethodNotAllowed)
		return
	case m.method == methodInitialize:
		out.Header().Set(mcp.HeaderSessionID, fmt.Sprint("upstream-", w.count(&w.connected)))
	}
	w.arrive(&arrival{body, req.Header, req.Context(), func(line string) { lines <- line }})
	if !m.isRequest() {
		out.WriteHeader(http.StatusAccepted)
		return
	}
	out.Header().Set("Content-Type", typeEvents)
	for {
		select {
		case line := <-lines:
			fmt.Fprintf(out, "data: %s\r\n\r\n", line)
			if !json.Valid([]byte(line)) || value(line).Get("method") == nil {
				return
			}
			out.(http.Flusher).Flush()
		case <-req.Context().Done():
			return
		}
	}
}

func (w *web) elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// serverGets checks all that the server got since the last look, as rig.serverGets does.
func (w *web) serverGets(patterns ...string) []*arrival {
	w.Helper()
	w.elapse(orderTimeout)
	w.mu.Lock()
	arrivals := w.arrivals
	w.arrivals = nil
	w.mu.Unlock()
	var got []string
	for _, a := range arrivals {
		got = append(got, string(a.value))
	}
	(&rig{T: w.T}).match("server", got, patterns)
	return arrivals
}

func (w *web) wantEvents(want ...string) {
	w.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	(&rig{T: w.T, events: w.events}).wantEvents(want...)
	w.events = nil
}

func (w *web) wantSessions(connected, ended int) {
	w.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.connected != connected || w.ended != ended {
		w.Fatalf("the server has begun %d sessions and ended %d, want %d and %d", w.connected, w.ended, connected, ended)
	}
}

// An agent is a client of the gateway. With no session it speaks 2026-07-28.
type agent struct {
	*web
	token, session string
	slash          string // what follows /mcp
	deaf           bool   // it reads no response's body
}

func (w *web) initialize(token string) *agent {
	w.Helper()
	a := &agent{web: w, token: token}
	reply := a.post(request(0, methodInitialize, `{"capabilities":{"elicitation":{}}}`))
	reply.gets(`…"listChanged":true…`)
	a.session = reply.header.Get(mcp.HeaderSessionID)
	a.post(notice(methodInitialized, "{}")).hasStatus(http.StatusAccepted)
	return a
}

// A reply is an HTTP response, which may still be coming.
type reply struct {
	*testing.T
	hangUp func()
	read   func()

	mu       sync.Mutex
	status   int
	header   http.Header
	messages []string
	ended    bool
	err      error
}

// post sends a body. The headers are pairs, and an empty value removes one.
func (a *agent) post(body string, headers ...string) *reply {
	return a.do(http.MethodPost, body, headers...)
}

func (a *agent) do(method, body string, headers ...string) *reply {
	ctx, cancel := context.WithCancel(a.Context())
	req, _ := http.NewRequestWithContext(ctx, method, "http://localhost:8080/mcp"+a.slash, strings.NewReader(body))
	own := []string{"Content-Type", typeJSON, "Accept", typeJSON + ", " + typeEvents, "Authorization", "Bearer " + a.token, mcp.HeaderSessionID, a.session}
	if json.Valid([]byte(body)) && strings.Contains(body, mcp.MetaKeyProtocolVersion) {
		m, _ := parse(trimMessage([]byte(body)))
		own = append(own, mcp.HeaderProtocolVersion, "2026-07-28", mcp.HeaderMethod, m.method, mcp.HeaderName, m.params.Get("name").Unquote())
	}
	for pairs := slices.Concat(own, headers); len(pairs) > 0; pairs = pairs[2:] {
		req.Header.Set(pairs[0], pairs[1])
		if pairs[1] == "" {
			req.Header.Del(pairs[0])
		}
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)

	reading := make(chan struct{})
	r := &reply{T: a.T, hangUp: cancel, read: sync.OnceFunc(func() { close(reading) })}
	if !a.deaf {
		r.read()
	}
	go func() {
		defer r.locked(func() { r.ended = true })
		resp, err := a.client.Do(req)
		if err != nil {
			r.locked(func() { r.err = err })
			return
		}
		defer resp.Body.Close()
		r.locked(func() { r.status, r.header = resp.StatusCode, resp.Header })
		select {
		case <-reading:
		case <-ctx.Done():
		}
		for in := bufio.NewReader(resp.Body); err == nil; {
			var line string
			line, err = in.ReadString('\n')
			if text := strings.TrimSpace(strings.TrimPrefix(line, "data:")); strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
				r.locked(func() { r.messages = append(r.messages, text) })
			}
		}
	}()
	synctest.Wait()
	return r
}

func (r *reply) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// gets checks the messages since the last look.
func (r *reply) gets(patterns ...string) (got []string) {
	r.Helper()
	synctest.Wait()
	r.locked(func() { got, r.messages = r.messages, nil })
	(&rig{T: r.T}).match("client", got, patterns)
	return got
}

func (r *reply) hasStatus(want int) *reply {
	r.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.status != want {
		r.Fatalf("the status is %d, want %d: %.300s (%v)", r.status, want, r.messages, r.err)
	}
	return r
}

func (r *reply) hasEnded(want bool) {
	r.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended != want {
		r.Fatalf("the response has ended: %v, want %v", r.ended, want)
	}
}
