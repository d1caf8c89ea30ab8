package mcpgo_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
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
