package callgate_test

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/testenv"
)

// A dialer connects a real client to a server. The caller, if any, is set as HTTP middleware would set it.
type dialer func(t *testing.T, s *server.MCPServer, caller *callgate.Caller) *client.Client

var legacy = client.WithProtocolVersion(mcp.LATEST_LEGACY_PROTOCOL_VERSION)

var transports = map[string]dialer{
	"in process":      inProcess,
	"stdio":           overStdio(legacy),
	"stdio 2026":      overStdio(),
	"HTTP sessions":   overHTTP(server.WithStateful(true), legacy),
	"HTTP stateless":  overHTTP(server.WithStateLess(true), legacy),
	"HTTP 2026-07-28": overHTTP(server.WithStateLess(true), client.WithProtocolVersion("2026-07-28")),
	"SSE":             overSSE,
}

func as(ctx context.Context, caller *callgate.Caller) context.Context {
	if caller == nil {
		return ctx
	}
	return callgate.WithCaller(ctx, *caller)
}

func inProcess(t *testing.T, s *server.MCPServer, caller *callgate.Caller) *client.Client {
	return start(t, client.NewClient(identified{transport.NewInProcessTransport(s), caller}))
}

type identified struct {
	transport.Interface
	caller *callgate.Caller
}

func (i identified) SendRequest(ctx context.Context, req transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
	return i.Interface.SendRequest(as(ctx, i.caller), req)
}

func overStdio(options ...client.ClientOption) dialer {
	return func(t *testing.T, s *server.MCPServer, caller *callgate.Caller) *client.Client {
		serverIn, clientOut := io.Pipe()
		clientIn, serverOut := io.Pipe()
		stdio := server.NewStdioServer(s)
		stdio.SetErrorLogger(log.New(io.Discard, "", 0))
		var running sync.WaitGroup
		running.Go(func() { _ = stdio.Listen(as(t.Context(), caller), serverIn, serverOut) })
		t.Cleanup(func() {
			serverOut.Close()
			running.Wait()
		})
		return start(t, client.NewClient(transport.NewIO(clientIn, clientOut, io.NopCloser(strings.NewReader(""))), options...))
	}
}

func listen(t *testing.T, handler http.Handler, caller *callgate.Caller) string {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler.ServeHTTP(w, r.WithContext(as(r.Context(), caller)))
	}))
	t.Cleanup(web.Close)
	return web.URL
}

func overHTTP(mode server.StreamableHTTPOption, options ...client.ClientOption) dialer {
	return func(t *testing.T, s *server.MCPServer, caller *callgate.Caller) *client.Client {
		wire, err := transport.NewStreamableHTTP(listen(t, server.NewStreamableHTTPServer(s, mode), caller), transport.WithHTTPBasicClient(testenv.HTTP))
		if err != nil {
			t.Fatal(err)
		}
		return start(t, client.NewClient(wire, options...))
	}
}

func overSSE(t *testing.T, s *server.MCPServer, caller *callgate.Caller) *client.Client {
	wire, err := transport.NewSSE(listen(t, server.NewSSEServer(s, server.WithUseFullURLForMessageEndpoint(false)), caller)+"/sse", transport.WithHTTPClient(testenv.HTTP))
	if err != nil {
		t.Fatal(err)
	}
	return start(t, client.NewClient(wire, legacy))
}

func start(t *testing.T, c *client.Client) *client.Client {
	t.Helper()
	t.Cleanup(func() { c.Close() })
	if err := c.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := c.Initialize(t.Context(), mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "test", Version: "1"}}}); err != nil {
		t.Fatal(err)
	}
	return c
}

// A verdict is what a client can tell of a call from the wire.
type verdict struct {
	outcome    callgate.Outcome
	rule, text string
	wait       time.Duration
}

var requests atomic.Int64

// newRequestID never repeats an id. A server may still hold the last one when its client has the reply.
func newRequestID() mcp.RequestId {
	return mcp.NewRequestId("r" + strconv.FormatInt(requests.Add(1), 10))
}

func toolRequest(tool, rawArgs string) mcp.CallToolRequest {
	req := mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool}}
	if rawArgs != "" {
		req.Params.Arguments = json.RawMessage(rawArgs)
	}
	return req
}

func callTool(t *testing.T, c *client.Client, tool, rawArgs string) verdict {
	t.Helper()
	result, err := c.CallTool(t.Context(), toolRequest(tool, rawArgs))
	if err != nil {
		if !strings.Contains(err.Error(), "not found") {
			t.Fatalf("calling %s: %v", tool, err)
		}
		return verdict{outcome: callgate.Hidden, text: err.Error()}
	}
	return verdictOf(t, result)
}

func verdictOf(t *testing.T, result *mcp.CallToolResult) verdict {
	t.Helper()
	if len(result.Content) != 1 {
		t.Fatalf("want one block of content, got %+v", result)
	}
	v := verdict{outcome: callgate.Allowed, text: mcp.GetTextFromContent(result.Content[0])}
	if result.Meta == nil || result.Meta.AdditionalFields["callgate/refusal"] == nil {
		return v
	}
	if !result.IsError || result.StructuredContent != nil {
		t.Errorf("a refusal must have isError and no structuredContent: %+v", result)
	}
	refusal := result.Meta.AdditionalFields["callgate/refusal"].(map[string]any)
	seconds, _ := refusal["retry_after_seconds"].(float64)
	v.outcome, v.wait = callgate.Outcome(refusal["outcome"].(string)), time.Duration(seconds)*time.Second
	v.rule, _ = refusal["rule"].(string)
	return v
}

func wantCall(t *testing.T, c *client.Client, tool, rawArgs string, want callgate.Outcome) verdict {
	t.Helper()
	v := callTool(t, c, tool, rawArgs)
	if v.outcome != want {
		t.Errorf("%s %s: want %s, got %+v", tool, rawArgs, want, v)
	}
	return v
}

func listed(t *testing.T, c *client.Client) string {
	t.Helper()
	list, err := c.ListTools(t.Context(), mcp.ListToolsRequest{})
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

// runs is a handler that counts how often it ran.
type runs struct{ atomic.Int64 }

func (r *runs) handle(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	r.Add(1)
	return mcp.NewToolResultText("ran"), nil
}

func (r *runs) want(t *testing.T, n int64) {
	t.Helper()
	if got := r.Load(); got != n {
		t.Errorf("the handler ran %d times, want %d", got, n)
	}
}

// clock is a fake clock that starts on a minute.
type clock struct{ offset atomic.Int64 }

var epoch = time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)

func (c *clock) now() time.Time      { return epoch.Add(time.Duration(c.offset.Load())) }
func (c *clock) add(d time.Duration) { c.offset.Add(int64(d)) }

// journal collects events, and what the guard logs.
type journal struct {
	mu     sync.Mutex
	events []callgate.Event
	log    strings.Builder
}

func (j *journal) observe(_ context.Context, e callgate.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events, e)
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.log.Write(line)
}

func (j *journal) logged(text string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Count(j.log.String(), text)
}

func (j *journal) wantOutcomes(t *testing.T, want string) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	var got []string
	for _, e := range j.events {
		got = append(got, string(e.Outcome))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("events: got %v, want %s", got, want)
	}
}

// fixture is a guard with a fake clock and a journal.
type fixture struct {
	*callgate.Guard
	clock
	journal
}

func newFixture(e callgate.Evaluator, opts callgate.Options) *fixture {
	f := &fixture{}
	opts.Now, opts.Logger = f.now, slog.New(slog.NewTextHandler(&f.journal, nil))
	opts.Observe = callgate.Observers(opts.Observe, f.observe)
	if opts.Store == nil {
		opts.Store = callgate.NewMemoryStore(nil)
	}
	f.Guard = callgate.New(e, &opts)
	return f
}
