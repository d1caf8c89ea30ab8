package gosdk_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/gosdk"
	"github.com/callgate/callgate/internal/test/testenv"
)

// These tests are of what is peculiar to the official SDK. What both adapters
// must do is tested in internal/test/adaptertest.

var implementation = &mcp.Implementation{Name: "test", Version: "1"}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// parse compiles a policy from its members, all but the version.
func parse(t testing.TB, members string) *callgate.Policy {
	t.Helper()
	p, err := callgate.Parse("policy.json", []byte(`{"version": "1", `+members+`}`))
	must(t, err)
	return p
}

// guarded returns a server with the guard and some tools.
func guarded(g *callgate.Guard, tools ...string) *mcp.Server {
	s := mcp.NewServer(implementation, nil)
	gosdk.Install(g, s)
	addTools(s, tools...)
	return s
}

// addTools adds tools that answer with their caller, as JSON.
func addTools(s *mcp.Server, names ...string) {
	for _, name := range names {
		s.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type": "object"}`)}, func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			caller, _ := callgate.CallerFrom(ctx)
			text, err := json.Marshal(caller)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}, err
		})
	}
}

func pipeTo(t testing.TB, s *mcp.Server) *mcp.ClientSession {
	t.Helper()
	near, far := mcp.NewInMemoryTransports()
	_, err := s.Connect(t.Context(), far, nil)
	must(t, err)
	return connect(t, near)
}

func connect(t testing.TB, via mcp.Transport) *mcp.ClientSession {
	t.Helper()
	c, err := mcp.NewClient(implementation, nil).Connect(t.Context(), via, nil)
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// A login is what a client's bearer token stands for. A test may change it between requests.
type login struct {
	mu   sync.Mutex
	info auth.TokenInfo
}

func (l *login) set(info auth.TokenInfo) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.info = info
}

func (l *login) verify(context.Context, string, *http.Request) (*auth.TokenInfo, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return new(l.info), nil
}

func (*login) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer token")
	return testenv.HTTP.Transport.RoundTrip(r)
}

var httpKinds = []string{"sessions", "stateless", "sse"}

// logIn serves s behind the SDK's bearer-token middleware, and connects to it.
// What edit does to a request's context happens between the two.
func logIn(t *testing.T, kind string, s *mcp.Server, l *login, edit func(context.Context) context.Context) *mcp.ClientSession {
	t.Helper()
	get := func(*http.Request) *mcp.Server { return s }
	var h http.Handler = mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{Stateless: kind == "stateless"})
	if kind == "sse" {
		h = mcp.NewSSEHandler(get, nil)
	}
	require := auth.RequireBearerToken(l.verify, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})
	web := httptest.NewServer(require(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if edit != nil {
			r = r.WithContext(edit(r.Context()))
		}
		h.ServeHTTP(w, r)
	})))
	t.Cleanup(web.Close)
	if kind == "sse" {
		return connect(t, &mcp.SSEClientTransport{Endpoint: web.URL, HTTPClient: &http.Client{Transport: l}})
	}
	return connect(t, &mcp.StreamableClientTransport{Endpoint: web.URL, HTTPClient: &http.Client{Transport: l}})
}

// call returns the text of a call's result, having checked its outcome.
func call(t testing.TB, c *mcp.ClientSession, tool, args string, want callgate.Outcome) string {
	t.Helper()
	result, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)})
	must(t, err)
	got, text := string(callgate.Allowed), result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		refusal, _ := result.Meta["callgate/refusal"].(map[string]any)
		got, _ = refusal["outcome"].(string)
	}
	if got != string(want) {
		t.Fatalf("%s %s: the outcome is %q, want %q: %s", tool, args, got, want, text)
	}
	return text
}

// callerOf calls one of addTools' tools, which must be allowed.
func callerOf(t *testing.T, c *mcp.ClientSession, tool string) (caller callgate.Caller) {
	t.Helper()
	must(t, json.Unmarshal([]byte(call(t, c, tool, `{}`, callgate.Allowed)), &caller))
	return caller
}

func toolNames(t *testing.T, c *mcp.ClientSession) (names []string) {
	t.Helper()
	for tool, err := range c.Tools(t.Context(), nil) {
		must(t, err)
		names = append(names, tool.Name)
	}
	return names
}

// before adds middleware that runs f ahead of each request with this method.
func before(s *mcp.Server, method string, f func(context.Context, mcp.Request)) {
	s.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, m string, req mcp.Request) (mcp.Result, error) {
			if m == method {
				f(ctx, req)
			}
			return next(ctx, m, req)
		}
	})
}

const (
	legacy = "2025-11-25"
	modern = "2026-07-28"
)

func eachProtocol(t *testing.T, test func(t *testing.T, version string)) {
	for _, version := range []string{legacy, modern} {
		t.Run(version, func(t *testing.T) { test(t, version) })
	}
}

// A user is a client that answers questions, and that keeps the text of what the server sent.
type user struct {
	*mcp.ClientSession
	client   *mcp.Client
	declines atomic.Bool
	asked    atomic.Int64

	mu   sync.Mutex
	wire []string
}

func newUser(t *testing.T, s *mcp.Server, version string, opts mcp.ClientOptions) *user {
	t.Helper()
	u := &user{}
	opts.ElicitationHandler = func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		u.asked.Add(1)
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": !u.declines.Load()}}, nil
	}
	near, far := mcp.NewInMemoryTransports()
	_, err := s.Connect(t.Context(), far, nil)
	must(t, err)
	u.client = mcp.NewClient(implementation, &opts)
	u.ClientSession, err = u.client.Connect(t.Context(), &mcp.LoggingTransport{Transport: near, Writer: u}, &mcp.ClientSessionOptions{ProtocolVersion: version})
	must(t, err)
	t.Cleanup(func() { u.Close() })
	return u
}

// Write takes a line of the transport's log.
func (u *user) Write(line []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if message, ok := strings.CutPrefix(string(line), "read: "); ok {
		u.wire = append(u.wire, message)
	}
	return len(line), nil
}

// received returns the messages that have come since it was last called.
func (u *user) received() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	text := strings.Join(u.wire, "")
	u.wire = nil
	return text
}

// wantText checks that text has each part, or lacks it if the part starts with "!".
func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if bare, negated := strings.CutPrefix(part, "!"); strings.Contains(text, bare) == negated {
			t.Errorf("want %s in %s", part, text)
		}
	}
}

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

func addTool(s *mcp.Server, name string, handle func(*mcp.CallToolParamsRaw) (*mcp.CallToolResult, error)) {
	s.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type": "object"}`)}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return handle(req.Params)
	})
}

// observed returns a guard, and the events that it reports.
func observed(t *testing.T, members string) (*callgate.Guard, chan callgate.Event) {
	events := make(chan callgate.Event, 100)
	return callgate.New(parse(t, members), &callgate.Options{Logger: quiet, Observe: func(_ context.Context, e callgate.Event) { events <- e }}), events
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// repeatUntil runs send until a signal comes. The SDK's client gives no sign of when it has begun to listen.
func repeatUntil(c chan struct{}, send func()) {
	for {
		send()
		select {
		case <-c:
			return
		case <-time.After(50 * time.Millisecond):
		}
	}
}
