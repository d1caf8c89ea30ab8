package gosdk_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/gosdk"
)

// These tests are of what is peculiar to the official SDK. What both adapters
// must do is tested in internal/adaptertest.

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
	return http.DefaultTransport.RoundTrip(r)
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
