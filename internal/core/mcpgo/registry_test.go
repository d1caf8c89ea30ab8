package mcpgo_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/mcpgo"
)

type listener chan mcp.JSONRPCNotification

func (listener) Initialize()                                           {}
func (listener) Initialized() bool                                     { return true }
func (listener) SessionID() string                                     { return "listener" }
func (l listener) NotificationChannel() chan<- mcp.JSONRPCNotification { return l }

// oncePerSession returns a policy that allows a session one call, with these rules for results.
func oncePerSession(t *testing.T, result string) *callgate.Policy {
	policy, err := callgate.Parse("policy.json", []byte(`{"version": "1", "default": "allow",
		"all_tools": {`+result+`"rate_limit": {"max": 1, "window": "hour", "scope": "session"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestASessionThatCannotGetAStandInHearsNoBroadcast(t *testing.T) {
	plain, redacting := oncePerSession(t, ""), oncePerSession(t, `"result": {"redact": [{"regex": "payroll"}]}, `)
	for _, field := range []string{"renamed", "tasks", "listenSessions"} { // missing, of another type, and of another use
		for _, setup := range []string{"no need", "redacting", "after a reload", "with later hooks", "with a grant's task"} {
			t.Run(field+"/"+setup, func(t *testing.T) {
				mcpgo.LookForSessionsIn(t, field)
				var logged bytes.Buffer
				g := callgate.New(plain, &callgate.Options{Logger: slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelError}))})
				s := server.NewMCPServer("test", "1", server.WithTaskCapabilities(true, true, true), g.Install)
				s.AddTool(mcp.NewTool("t"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					return mcp.NewToolResultText("done"), nil
				})
				if setup == "redacting" || setup == "with later hooks" {
					g.SetEvaluator(redacting)
				}
				if setup == "with later hooks" {
					server.WithHooks(&server.Hooks{})(s)
				}
				session := make(listener, 10)
				ctx := s.WithContext(callgate.WithCaller(t.Context(), callgate.Caller{Grant: "alice"}), session)
				if err := s.RegisterSession(ctx, session); err != nil {
					t.Fatal(err)
				}
				runs := func(params string) bool {
					reply := s.HandleMessage(ctx, []byte(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": `+params+`}`))
					response, _ := reply.(mcp.JSONRPCResponse)
					return strings.Contains(fmt.Sprint(response.Result), "done")
				}
				if !runs(`{"name": "t"}`) {
					t.Error("the first call did not run")
				}
				switch setup {
				case "after a reload":
					g.SetEvaluator(redacting)
				case "with a grant's task":
					runs(`{"name": "another", "task": {}}`)
				}

				s.SendNotificationToAllClients("notifications/message", map[string]any{"data": "payroll"})
				heard := false
				for range len(session) {
					heard = (<-session).Method == "notifications/message" || heard
				}
				if runs(`{"name": "t"}`) {
					t.Error("the session's limit was reset")
				}
				if errors := strings.Count(logged.String(), "ERROR"); heard != (setup == "no need") || errors > 1 || heard != (errors == 0) {
					t.Errorf("heard the broadcast: %v; logged: %s", heard, &logged)
				}
			})
		}
	}
}

// A listenStream is the body of a response to subscriptions/listen.
type listenStream struct {
	*httptest.ResponseRecorder
	hangUp func()
}

// listenOverHTTP subscribes to changes of the tools. It must be called in a synctest bubble.
func listenOverHTTP(t *testing.T, s *server.MCPServer) listenStream {
	ctx, cancel := context.WithCancel(t.Context())
	req := httptest.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/mcp", strings.NewReader(`{"jsonrpc": "2.0", "id": 7,
		"method": "subscriptions/listen", "params": {"notifications": {"toolsListChanged": true},
		"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}}}`))
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"subscriptions/listen"},
	}
	stream := listenStream{httptest.NewRecorder(), func() { cancel(); synctest.Wait() }}
	go server.NewStreamableHTTPServer(s).ServeHTTP(stream.ResponseRecorder, req)
	synctest.Wait()
	return stream
}

func TestABroadcastToAListenStreamIsRedacted(t *testing.T) {
	plain, redacting := oncePerSession(t, ""), oncePerSession(t, `"result": {"redact": [{"regex": "payroll"}]}, `)
	for setup, want := range map[string]string{
		"no need": "for payroll", "redacting": "for [redacted]", "after a reload": "for [redacted]",
		"the first of two guards": "for [redacted]", "the second of two guards": "for [redacted]",
		"moved, no need": "for payroll", "moved, redacting": "",
	} {
		t.Run(setup, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if strings.HasPrefix(setup, "moved") {
					mcpgo.LookForListenersIn(t, "renamed")
				}
				var logged bytes.Buffer
				g := callgate.New(plain, &callgate.Options{Logger: slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelError}))})
				s := server.NewMCPServer("test", "1", server.WithToolCapabilities(true), g.Install)
				switch setup {
				case "redacting", "moved, redacting":
					g.SetEvaluator(redacting)
				case "the first of two guards":
					g.SetEvaluator(redacting)
					callgate.New(plain, nil).Install(s)
				case "the second of two guards":
					callgate.New(redacting, nil).Install(s)
				}
				stream := listenOverHTTP(t, s)
				if setup == "after a reload" {
					g.SetEvaluator(redacting)
				}
				s.SendNotificationToAllClients(mcp.MethodNotificationToolsListChanged, map[string]any{"why": "for payroll"})
				synctest.Wait()
				stream.hangUp()

				var heard string
				for line := range strings.Lines(stream.Body.String()) {
					if params := jsonval.Text(strings.TrimPrefix(line, "data: ")).Get("params"); params.Get("why") != nil {
						heard += params.Get("why").Unquote()
						if string(params.Get("_meta", mcp.MetaKeySubscriptionID)) != "7" {
							t.Errorf("the notice lacks its subscription's id: %s", line)
						}
					}
				}
				if heard != want || (logged.Len() > 0) != (want == "") {
					t.Errorf("heard %q, want %q; the stream: %s; logged: %s", heard, want, stream.Body, &logged)
				}
				if n := mcpgo.Listeners(s); n != 0 {
					t.Errorf("%d streams are still registered", n)
				}
			})
		})
	}
}
