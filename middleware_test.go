package callgate_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
)

const smallAmounts = `{"deny_if": [{"conditions": [{"path": "args.amount", "op": "gt", "value": 100}]}], "rate_limit": "2/minute"}`

func TestEveryTransport(t *testing.T) {
	for name, dial := range transports {
		t.Run(name, func(t *testing.T) {
			var ran runs
			f := newFixture(callgate.ByGrant(map[string]callgate.Evaluator{"alice": policyFor(t, smallAmounts)}), callgate.Options{})
			s := server.NewMCPServer("test", "1")
			s.AddTool(mcp.NewTool("t"), ran.handle)
			f.Install(s)
			s.AddTool(mcp.NewTool("later"), ran.handle)
			s.AddTool(mcp.NewTool("secret"), ran.handle)
			c := dial(t, s, &callgate.Caller{Grant: "alice"})

			if got := listed(t, c); got != "later t" {
				t.Errorf("listed %q", got)
			}
			hidden, missing := wantCall(t, c, "secret", "", callgate.Hidden), wantCall(t, c, "nosuch", "", callgate.Hidden)
			if strings.ReplaceAll(hidden.text, "secret", "nosuch") != missing.text {
				t.Errorf("a hidden tool answers %q, and a missing one %q", hidden.text, missing.text)
			}
			wantCall(t, c, "later", "", callgate.Denied)
			wantCall(t, c, "t", `{"amount": 500}`, callgate.Denied)
			wantCall(t, c, "t", `{"amount": 500, "amount": 1}`, callgate.Denied)
			wantCall(t, c, "t", `{"amount": 5}`, callgate.Allowed)
			wantCall(t, c, "t", "", callgate.Allowed)
			f.add(22*time.Second + time.Millisecond)
			want := verdict{callgate.Limited, "/tools/t/rate_limit", `The call to "t" was not run: it is over a limit. The limit "t" allows 2 per minute. Retry in 38 s.`, 38 * time.Second}
			if got := callTool(t, c, "t", ""); got != want {
				t.Errorf("got %+v\nwant %+v", got, want)
			}
			ran.want(t, 2)
			f.wantOutcomes(t, "hidden denied denied denied allowed allowed limited")
		})
	}
}

func TestTypedHandlerActsOnWhatWasJudged(t *testing.T) {
	type charge struct {
		Amount int64  `json:"amount"`
		Mode   string `json:"mode"`
	}
	policy := policyFor(t, `{"require": [{"conditions": [
		{"path": "args.amount", "op": "lte", "value": 9007199254740992},
		{"path": "args.mode", "op": "eq", "value": "test"}]}]}`)
	s := server.NewMCPServer("test", "1", callgate.New(policy, nil).Install)
	tool := mcp.NewTool("t", mcp.WithNumber("amount"), mcp.WithString("mode", mcp.DefaultString("test")), mcp.WithNumber("unread", mcp.DefaultNumber(1)))
	s.AddTool(tool, mcp.NewTypedToolHandler(func(_ context.Context, req mcp.CallToolRequest, c charge) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText(fmt.Sprintln(c, req.GetString("mode", "live"), string(req.Params.RawArguments))), nil
	}))
	c := inProcess(t, s, nil)

	for raw, want := range map[string]string{
		`{"z":1.50,"amount":9007199254740992}`: `{9007199254740992 test} test {"z":1.50,"amount":9007199254740992,"mode":"test"}`,
		`{"mode":null,"amount":1}`:             `{1 test} test {"mode":"test","amount":1}`,
		`{"mode":"test","amount":1}`:           `{1 test} test {"mode":"test","amount":1}`,
	} {
		if got := wantCall(t, c, "t", raw, callgate.Allowed).text; got != want+"\n" {
			t.Errorf("sent %s\ngot  %swant %s", raw, got, want)
		}
	}
	wantCall(t, c, "t", `{"amount":9007199254740993}`, callgate.Denied)
	wantCall(t, c, "t", `{"amount":1,"MODE":"live"}`, callgate.Denied)

	s.AddTool(mcp.NewTool("t", mcp.WithString("mode", mcp.DefaultString("live"))), new(runs).handle)
	wantCall(t, c, "t", `{"amount":1}`, callgate.Denied) // by the new schema
}

// mcp-go cancels the calls in progress when stdin ends, and still answers them.
func TestPipedRequestsAreAnswered(t *testing.T) {
	var ran runs
	external := struct{ callgate.Store }{callgate.NewMemoryStore(nil)}
	f := newFixture(policyFor(t, smallAmounts), callgate.Options{Store: external})
	s := server.NewMCPServer("test", "1", f.Install)
	s.AddTool(mcp.NewTool("t"), ran.handle)
	var requests strings.Builder
	for id := range 3 {
		fmt.Fprintf(&requests, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"t"}}`+"\n", id)
	}
	var replies journal
	must(t, server.NewStdioServer(s).Listen(t.Context(), strings.NewReader(requests.String()), &replies))
	if ran.want(t, 2); replies.logged(`"outcome":"limited"`) != 1 {
		t.Errorf("replies: %s", replies.log.String())
	}
}

func TestSessionTools(t *testing.T) {
	var ran runs
	f := newFixture(policyFor(t, smallAmounts), callgate.Options{})
	s := server.NewMCPServer("test", "1", server.WithToolCapabilities(false), f.Install)
	s.AddTool(mcp.NewTool("t", mcp.WithNumber("amount", mcp.DefaultNumber(1))), ran.handle)
	c := overSSE(t, s, nil)
	wantCall(t, c, "t", "", callgate.Allowed)

	for _, tool := range []mcp.Tool{mcp.NewTool("t", mcp.WithNumber("amount", mcp.DefaultNumber(500))), mcp.NewTool("secret"), mcp.NewTool("own")} {
		if err := s.AddSessionTool(f.events[0].Session, tool, ran.handle); err != nil {
			t.Fatal(err)
		}
	}
	if got := listed(t, c); got != "own t" {
		t.Errorf("listed %q", got)
	}
	wantCall(t, c, "t", "", callgate.Denied) // by the session's schema
	wantCall(t, c, "own", "", callgate.Denied)
	wantCall(t, c, "secret", "", callgate.Hidden)
	ran.want(t, 1)
}

// callAsTask starts a task, and waits for its result.
func callAsTask(t *testing.T, c *client.Client, tool, rawArgs string) verdict {
	t.Helper()
	send := func(method string, params any, result any) bool {
		response, err := c.GetTransport().SendRequest(t.Context(), transport.JSONRPCRequest{JSONRPC: "2.0", ID: newRequestID(), Method: method, Params: params})
		if err != nil {
			t.Fatal(err)
		}
		return response.Error == nil && json.Unmarshal(response.Result, result) == nil
	}
	var created struct{ Task mcp.Task }
	if !send("tools/call", map[string]any{"name": tool, "arguments": json.RawMessage(rawArgs), "task": struct{}{}}, &created) {
		return verdict{outcome: callgate.Hidden}
	}
	var result mcp.CallToolResult
	if !send("tasks/result", map[string]any{"taskId": created.Task.TaskId}, &result) {
		t.Fatal("the task failed")
	}
	return verdictOf(t, &result)
}

func TestTasks(t *testing.T) {
	for name, add := range map[string]func(*server.MCPServer, *callgate.Guard, mcp.Tool, *runs){
		"ordinary tool": func(s *server.MCPServer, _ *callgate.Guard, tool mcp.Tool, ran *runs) { s.AddTool(tool, ran.handle) },
		"task tool": func(s *server.MCPServer, g *callgate.Guard, tool mcp.Tool, ran *runs) {
			s.AddTaskTools(g.TaskTool(tool, ran.handleTask))
		},
		"task tool under two guards": func(s *server.MCPServer, g *callgate.Guard, tool mcp.Tool, ran *runs) {
			inner := g.TaskTool(tool, ran.handleTask)
			s.AddTaskTools(callgate.New(allowAll(t), nil).TaskTool(inner.Tool, inner.Handler))
		},
	} {
		t.Run(name, func(t *testing.T) {
			var ran runs
			f := newFixture(policyFor(t, smallAmounts), callgate.Options{})
			s := server.NewMCPServer("test", "1", server.WithTaskCapabilities(true, true, true), f.Install)
			add(s, f.Guard, mcp.NewTool("t", mcp.WithTaskSupport(mcp.TaskSupportRequired)), &ran)
			add(s, f.Guard, mcp.NewTool("secret", mcp.WithTaskSupport(mcp.TaskSupportRequired)), &ran)
			c := transports["stdio"](t, s, nil)
			runtime.GC() // the marks on task tools are weak
			if got := listed(t, c); got != "t" {
				t.Errorf("listed %q", got)
			}
			for _, step := range []struct {
				tool, args string
				want       callgate.Outcome
			}{
				{"secret", `{}`, callgate.Hidden},
				{"t", `{"amount": 500}`, callgate.Denied},
				{"t", `{}`, callgate.Allowed},
				{"t", `{}`, callgate.Allowed},
				{"t", `{}`, callgate.Limited},
			} {
				if got := callAsTask(t, c, step.tool, step.args); got.outcome != step.want {
					t.Errorf("%+v: got %+v", step, got)
				}
			}
			ran.want(t, 2)
		})
	}
}

func (r *runs) handleTask(context.Context, mcp.CallToolRequest) (*mcp.CreateTaskResult, error) {
	r.Add(1)
	return &mcp.CreateTaskResult{Content: []mcp.Content{mcp.NewTextContent("ran")}}, nil
}

func allowAll(t testing.TB) *callgate.Policy { return parse(t, `{"version": "1", "default": "allow"}`) }

func TestUnguardedTaskToolIsRefused(t *testing.T) {
	var ran runs
	f := newFixture(allowAll(t), callgate.Options{})
	s := server.NewMCPServer("test", "1", server.WithTaskCapabilities(true, true, true), f.Install)
	tool := mcp.NewTool("t", mcp.WithTaskSupport(mcp.TaskSupportRequired))
	s.AddTaskTools(f.TaskTool(tool, ran.handleTask))
	s.AddTaskTool(tool, ran.handleTask) // replaces the guarded one
	c := transports["stdio"](t, s, nil)

	if got := callAsTask(t, c, "t", `{}`); got.outcome != callgate.Hidden || listed(t, c) != "" {
		t.Errorf("got %+v", got)
	}
	ran.want(t, 0)
	if n := f.logged("guard.TaskTool"); n != 1 {
		t.Errorf("the fix was logged %d times", n)
	}
}

func TestWrapAlone(t *testing.T) {
	var ran runs
	f := newFixture(policyFor(t, smallAmounts), callgate.Options{})
	s := server.NewMCPServer("test", "1")
	s.AddTool(mcp.NewTool("t", mcp.WithNumber("amount", mcp.DefaultNumber(500))), f.Wrap(ran.handle))
	s.AddTool(mcp.NewTool("secret"), f.Wrap(ran.handle))
	c := inProcess(t, s, nil)

	wantCall(t, c, "t", "", callgate.Denied)
	wantCall(t, c, "t", `{"amount": 1}`, callgate.Allowed)
	hidden, missing := callTool(t, c, "secret", ""), callTool(t, c, "nosuch", "")
	if strings.ReplaceAll(hidden.text, "secret", "nosuch") != missing.text {
		t.Errorf("a hidden tool answers %q, and a missing one %q", hidden.text, missing.text)
	}
	ran.want(t, 1)
}

func TestWrapUnderInstall(t *testing.T) {
	type handler = server.ToolHandlerFunc
	for name, c := range map[string]struct {
		outer  func(wrapped handler) handler
		events string
	}{
		"is charged once": {func(wrapped handler) handler { return wrapped }, "allowed"},
		"is skipped only once": {func(wrapped handler) handler {
			return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				_, _ = wrapped(ctx, req)
				_, _ = wrapped(ctx, req)
				return wrapped(ctx, req)
			}
		}, "allowed limited allowed"},
		"checks another tool": {func(wrapped handler) handler {
			return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				req.Params.Name = "other"
				return wrapped(ctx, req)
			}
		}, "denied allowed"},
		"checks other arguments": {func(wrapped handler) handler {
			return func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return wrapped(ctx, toolRequest("t", `{"amount": 500}`))
			}
		}, "denied allowed"},
		"checks arguments changed in place": {func(wrapped handler) handler {
			return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				req.GetArguments()["amount"] = 500
				return wrapped(ctx, req)
			}
		}, "denied allowed"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(policyFor(t, smallAmounts), callgate.Options{})
			s := server.NewMCPServer("test", "1", f.Install)
			s.AddTool(mcp.NewTool("t"), c.outer(f.Wrap(new(runs).handle)))
			callTool(t, inProcess(t, s, nil), "t", `{"amount": 1}`)
			f.wantOutcomes(t, c.events)
		})
	}
}

func TestAnotherGuardsWrapIsNotSkipped(t *testing.T) {
	s := server.NewMCPServer("test", "1", callgate.New(allowAll(t), nil).Install)
	s.AddTool(mcp.NewTool("t"), callgate.New(policyFor(t, smallAmounts), nil).Wrap(new(runs).handle))
	wantCall(t, inProcess(t, s, nil), "t", `{"amount": 500}`, callgate.Denied)
}

func TestWrapJudgesGoValues(t *testing.T) {
	type payment struct {
		Amount int `json:"amount"`
	}
	for _, c := range []struct {
		params mcp.CallToolParams
		want   callgate.Outcome
	}{
		{mcp.CallToolParams{Arguments: payment{5}}, callgate.Allowed},
		{mcp.CallToolParams{Arguments: &payment{500}}, callgate.Denied},
		{mcp.CallToolParams{Arguments: map[string]int{"amount": 500}}, callgate.Denied},
		{mcp.CallToolParams{Arguments: map[string]any{"amount": uint8(200)}}, callgate.Denied},
		{mcp.CallToolParams{Arguments: json.RawMessage(`{"amount":500,"amount":1}`)}, callgate.Denied},
		{mcp.CallToolParams{Arguments: make(chan int)}, callgate.Denied},
		{mcp.CallToolParams{Arguments: map[string]any{"amount": 1.0}, RawArguments: []byte(`{"amount":500}`)}, callgate.Denied},
		{mcp.CallToolParams{Arguments: payment{500}, RawArguments: []byte(`{"amount":1}`)}, callgate.Denied},
	} {
		c.params.Name = "t"
		result, err := callgate.New(policyFor(t, smallAmounts), nil).Wrap(new(runs).handle)(t.Context(), mcp.CallToolRequest{Params: c.params})
		if err != nil || verdictOf(t, result).outcome != c.want {
			t.Errorf("%+v: want %s, got %+v, %v", c.params, c.want, result, err)
		}
	}
}

func TestDoInsideAHandlerIsChecked(t *testing.T) {
	f := newFixture(parse(t, `{"version": "1", "default": "allow", "tools": {"t": {"rate_limit": {"max": 1, "window": "day", "scope": "session"}}}}`), callgate.Options{
		Identify: func(context.Context) (callgate.Caller, error) { return callgate.Caller{Grant: "alice"}, nil },
	})
	s := server.NewMCPServer("test", "1", f.Install)
	inner := func(ctx context.Context) error { return f.Do(ctx, callgate.Call{Tool: "t"}, succeed) }
	s.AddTool(mcp.NewTool("t"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if caller, _ := callgate.CallerFrom(ctx); caller.Grant != "alice" || !strings.HasPrefix(caller.Session, "stdio-") {
			t.Errorf("the handler's caller is %+v", caller)
		}
		return mcp.NewToolResultText(string(outcomeOf(inner(ctx)))), nil
	})
	s.AddResource(mcp.NewResource("test://r", "r"), func(ctx context.Context, _ mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
		return nil, inner(ctx)
	})
	c := transports["stdio"](t, s, nil)
	callTool(t, c, "t", "")
	if _, err := c.ReadResource(t.Context(), mcp.ReadResourceRequest{Params: mcp.ReadResourceParams{URI: "test://r"}}); err == nil {
		t.Error("a resource got a session's quota a second time")
	}
	f.wantOutcomes(t, "limited allowed limited allowed")
}

func TestUnidentifiedCaller(t *testing.T) {
	var ran runs
	f := newFixture(policyFor(t, `{}`), callgate.Options{
		Identify: func(context.Context) (callgate.Caller, error) {
			return callgate.Caller{}, errors.New("token hunter2 expired")
		},
	})
	s := server.NewMCPServer("test", "1", f.Install, server.WithInputSchemaValidation())
	s.AddTool(mcp.NewTool("t"), ran.handle)
	c := inProcess(t, s, nil)
	if got := listed(t, c); got != "" {
		t.Errorf("listed %q", got)
	}
	var badCursor mcp.ListToolsRequest
	badCursor.Params.Cursor = "!"
	if _, err := c.ListTools(t.Context(), badCursor); err == nil {
		t.Error("the list did not fail")
	}
	if v := wantCall(t, c, "t", "{}", callgate.Error); strings.Contains(v.text, "hunter2") || f.logged("hunter2") == 0 {
		t.Errorf("the cause belongs in the log alone: %q", v.text)
	}
	s.AddTool(mcp.NewTool("secret", mcp.WithString("vault", mcp.Required())), ran.handle)
	wantCall(t, c, "secret", "{}", callgate.Hidden) // and not a complaint about its arguments
	ran.want(t, 0)
	f.wantOutcomes(t, "error error")
}

func TestEarlierHooksAreKept(t *testing.T) {
	var hooks server.Hooks
	var heard runs
	hooks.AddOnError(func(context.Context, any, mcp.MCPMethod, any, error) { heard.Add(1) })
	f := newFixture(policyFor(t, `{}`), callgate.Options{})
	s := server.NewMCPServer("test", "1", server.WithHooks(&hooks), f.Install)
	s.AddTool(mcp.NewTool("secret"), heard.handle)
	wantCall(t, inProcess(t, s, nil), "secret", "", callgate.Hidden)
	heard.want(t, 1)
	f.wantOutcomes(t, "hidden")
}

func TestListsAreNeverCachedPublicly(t *testing.T) {
	s := server.NewMCPServer("test", "1", callgate.New(allowAll(t), nil).Install, server.WithCacheHints(60_000, mcp.CacheScopePublic))
	s.AddTool(mcp.NewTool("t"), new(runs).handle)
	list, err := transports["HTTP 2026-07-28"](t, s, nil).ListToolsByPage(t.Context(), mcp.ListToolsRequest{})
	if err != nil || list.CacheScope != mcp.CacheScopePrivate {
		t.Errorf("got %+v, %v", list, err)
	}
}

func TestGuardDoesNotKeepAServerAlive(t *testing.T) {
	guard := callgate.New(allowAll(t), nil)
	s := weak.Make(server.NewMCPServer("test", "1", guard.Install))
	runtime.GC()
	if s.Value() != nil {
		t.Error("the server is still reachable")
	}
	guard.SetEvaluator(allowAll(t))
}
