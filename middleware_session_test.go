package callgate_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/testenv"
)

// A site is a server over HTTP whose callers say in a header which grant they have.
type site struct {
	t   *testing.T
	url string
}

func newSite(t *testing.T, s *server.MCPServer, options ...server.StreamableHTTPOption) site {
	h := server.NewStreamableHTTPServer(s, append(options, server.WithStreamableHTTPLogger(slog.New(slog.DiscardHandler)))...)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.ServeHTTP(w, r.WithContext(as(r.Context(), &callgate.Caller{Grant: r.Header.Get("Grant")})))
	}))
	t.Cleanup(web.Close)
	return site{t, web.URL}
}

// A visitor is a grant with a session's id, which need not be its own.
type visitor struct {
	site
	grant, session string
}

// begin opens a session, if the server has sessions.
func (s site) begin(grant string) visitor {
	v := visitor{site: s, grant: grant}
	header, _ := v.do(http.MethodPost, `{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {
		"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": {"name": "test", "version": "1"}}}`)
	v.session = header.Get(server.HeaderKeySessionID)
	return v
}

func (v visitor) do(method, body string) (http.Header, io.Reader) {
	v.t.Helper()
	req, err := http.NewRequestWithContext(v.t.Context(), method, v.url, strings.NewReader(body))
	must(v.t, err)
	req.Header = http.Header{"Content-Type": {"application/json"}, "Grant": {v.grant}, server.HeaderKeySessionID: {v.session}}
	response, err := testenv.HTTP.Do(req)
	must(v.t, err)
	v.t.Cleanup(func() { response.Body.Close() })
	return response.Header, response.Body
}

func (v visitor) start(method, params string) io.Reader {
	_, body := v.do(http.MethodPost, fmt.Sprintf(`{"jsonrpc": "2.0", "id": %q, "method": %q, "params": %s}`, newRequestID().Value(), method, params))
	return body
}

func (v visitor) send(method, params string) string {
	reply, _ := io.ReadAll(v.start(method, params))
	return string(reply)
}

// startTask returns the params that name the new task.
func (v visitor) startTask(tool string) string {
	reply := v.send("tools/call", `{"name": "`+tool+`", "task": {"ttl": 60000}}`)
	return "{" + regexp.MustCompile(`"taskId":"[^"]+"`).FindString(reply) + "}"
}

func taskServer(g *callgate.Guard, handler server.ToolHandlerFunc) *server.MCPServer {
	s := server.NewMCPServer("test", "1", server.WithTaskCapabilities(true, true, true), g.Install)
	s.AddTool(mcp.NewTool("t", mcp.WithTaskSupport(mcp.TaskSupportOptional)), handler)
	return s
}

func TestATaskBelongsToItsGrant(t *testing.T) {
	for name, mode := range map[string]server.StreamableHTTPOption{"stateless": server.WithStateLess(true), "borrowed session": server.WithStateful(true)} {
		t.Run(name, func(t *testing.T) {
			release := make(chan struct{})
			alice := newSite(t, taskServer(callgate.New(allowAll(t), nil), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				<-release
				return mcp.NewToolResultText("payroll"), nil
			}), mode).begin("alice")
			task := alice.startTask("t")
			for _, grant := range []string{"bob", ""} {
				other := visitor{alice.site, grant, alice.session}
				wantReply(t, other.send("tasks/list", `{}`), "result", "taskId")
				for _, method := range []string{"tasks/get", "tasks/cancel", "tasks/result"} {
					if reply := other.send(method, task); !strings.Contains(reply, "task not found") {
						t.Errorf("%s by %q: %s", method, grant, reply)
					}
				}
			}
			wantReply(t, alice.send("tasks/list", `{}`)+alice.send("tasks/get", task), "taskId working", "error")
			close(release)
			wantReply(t, alice.send("tasks/result", task), "payroll", "error")
		})
	}
}

func TestABorrowedSessionAnswersNoQuestion(t *testing.T) {
	var ran runs
	f := newFixture(policyFor(t, `{"action": "require_approval"}`), callgate.Options{})
	s := taskServer(f.Guard, ran.handle)
	alice := newSite(t, s, server.WithStateful(true)).begin("alice")
	bob := visitor{alice.site, "bob", alice.session}
	ask := func(v visitor) (id int64, rest io.Reader) {
		stream := bufio.NewReader(v.start("tools/call", `{"name": "t"}`))
		for id == 0 {
			line, err := stream.ReadString('\n')
			must(t, err)
			var question struct{ ID int64 }
			_ = json.Unmarshal([]byte(strings.TrimPrefix(line, "data:")), &question) // not every line is a message
			id = question.ID
		}
		return id, stream
	}
	answer := func(v visitor, id int64, yes bool) {
		v.do(http.MethodPost, fmt.Sprintf(`{"jsonrpc": "2.0", "id": %d, "result": {"action": "accept", "content": {"approve": %t}}}`, id, yes))
	}

	hers, reply := ask(alice)
	his, _ := ask(bob)
	for step := range int64(5) { // the first numbers, and those next to his own
		answer(bob, step+1, true)
		answer(bob, his-step-1, true)
	}
	answer(bob, his, false)
	answer(alice, hers, false)
	text, _ := io.ReadAll(reply)
	wantReply(t, string(text), "declined", "")

	// A task's question would go to whoever listens to the session.
	wantReply(t, alice.send("tasks/result", alice.startTask("t")), "unapproved", "")
	if ran.want(t, 0); f.logged("WithSessionOwner") != 1 {
		t.Errorf("the log: %s", f.log.String())
	}
}

// A task reports its error's text as its status. From v1.10 on, mcp-go also sends the error's own message and data.
func TestATasksErrorIsRedactedInAllItsParts(t *testing.T) {
	alice := newSite(t, taskServer(callgate.New(policyFor(t, redactIDs), nil), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, fmt.Errorf("outer %s: %w", staffID, server.NewHandlerError(codedError{}))
	}), server.WithStateLess(true)).begin("alice")
	task := alice.startTask("t")
	wantRedacted(t, alice.send("tasks/result", task))
	wantRedacted(t, alice.send("tasks/get", task), "outer", "inner")

	alice = newSite(t, taskServer(callgate.New(policyFor(t, redactIDs), nil), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, server.NewHandlerError(errorWithData{})
	}), server.WithStateLess(true)).begin("alice")
	wantReply(t, alice.send("tasks/result", alice.startTask("t")), "failed", staffID)
}

type errorWithData struct{}

func (errorWithData) Error() string { return "failed" }
func (errorWithData) JSONRPCError() mcp.JSONRPCError {
	return mcp.NewJSONRPCError(mcp.RequestId{}, 4711, "failed", staffID)
}

func TestAnHTTPSessionEndsOnlyWhenItsClientSaysSo(t *testing.T) {
	f := newFixture(policyFor(t, `{"rate_limit": {"max": 1, "window": "day", "scope": "session"}}`), callgate.Options{})
	s := taskServer(f.Guard, new(runs).handle)
	alice := newSite(t, s).begin("alice")
	alice.send("tools/call", `{"name": "t"}`)
	s.UnregisterSession(as(t.Context(), &callgate.Caller{Grant: "alice"}), alice.session) // as for an idle one
	alice.send("tools/call", `{"name": "t"}`)

	alice = alice.begin("alice")
	alice.send("tools/call", `{"name": "t"}`)
	alice.do(http.MethodDelete, "")
	wantDo(t, f, callgate.Call{Tool: "t", Caller: callgate.Caller{Grant: "alice", Session: alice.session}}, callgate.Allowed)
	f.wantOutcomes(t, "allowed limited allowed allowed")
}

func TestAHandlersNotificationsAreRedacted(t *testing.T) {
	const progress = "notifications/progress"
	for _, name := range []string{"stdio", "stdio 2026", "HTTP sessions", "HTTP stateless", "HTTP 2026-07-28", "SSE"} {
		t.Run(name, func(t *testing.T) {
			s := server.NewMCPServer("test", "1", server.WithLogging(), callgate.New(policyFor(t, redactIDs), nil).Install)
			s.AddTool(mcp.NewTool("t"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				params := map[string]any{"progressToken": 7, "progress": 1, "message": "at " + staffID}
				must(t, server.ServerFromContext(ctx).SendNotificationToClient(ctx, progress, params))
				session := server.ClientSessionFromContext(ctx)
				session.NotificationChannel() <- mcp.JSONRPCNotification{Notification: mcp.Notification{Method: progress, Params: mcp.NotificationParams{AdditionalFields: params}}}
				session.(server.SessionWithLogging).SetLogLevel(mcp.LoggingLevelDebug)
				must(t, s.SendLogMessageToClient(ctx, mcp.NewLoggingMessageNotification(mcp.LoggingLevelError, "test", map[string]any{"who": staffID})))
				return mcp.NewToolResultText("done"), nil
			})
			c, heard := transports[name](t, s, nil), make(chan mcp.JSONRPCNotification, 3)
			c.OnNotification(func(n mcp.JSONRPCNotification) { heard <- n })
			req := toolRequest("t", "")
			req.Params.Meta = &mcp.Meta{AdditionalFields: map[string]any{mcp.MetaKeyLogLevel: "debug"}}
			_, err := c.CallTool(t.Context(), req)
			must(t, err)
			for range 3 {
				text, _ := json.Marshal(<-heard)
				wantRedacted(t, string(text))
			}
		})
	}
}

func TestANotificationAfterTheResultIsRedactedToo(t *testing.T) {
	kept := make(chan context.Context, 1)
	s, heard := server.NewMCPServer("test", "1", callgate.New(policyFor(t, redactIDs), nil).Install), make(listener, 1)
	s.AddTool(mcp.NewTool("t"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		kept <- ctx
		return mcp.NewToolResultText("started"), nil
	})
	s.HandleMessage(s.WithContext(t.Context(), heard), []byte(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t"}}`))
	must(t, s.SendNotificationToClient(<-kept, "notifications/message", map[string]any{"level": "info", "data": staffID}))
	text, _ := json.Marshal(<-heard)
	wantRedacted(t, string(text), "info")
}

const redactEverywhere = `{"version": "1", "default": "allow", "all_tools": ` + redactIDs + `}`

func TestWhatBelongsToNoCallIsRedacted(t *testing.T) {
	redactAll := parse(t, redactEverywhere)
	for _, name := range []string{"stdio", "SSE"} {
		for _, setup := range []string{"plain", "after a reload", "with later hooks", "behind two guards"} {
			t.Run(name+"/"+setup, func(t *testing.T) {
				ofAlice := callgate.ByGrant(map[string]callgate.Evaluator{"alice": redactAll})
				g := callgate.New(ofAlice, nil)
				s := server.NewMCPServer("test", "1", server.WithLogging(), g.Install)
				switch setup {
				case "after a reload":
					g.SetEvaluator(allowAll(t))
				case "with later hooks":
					server.WithHooks(&server.Hooks{})(s)
				case "behind two guards":
					callgate.New(redactAll, nil).Install(s)
				}
				sessions := make(chan string, 1)
				s.AddTool(mcp.NewTool("t"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					sessions <- server.ClientSessionFromContext(ctx).SessionID()
					return mcp.NewToolResultText("done"), nil
				})
				c, heard := transports[name](t, s, &callgate.Caller{Grant: "alice"}), make(chan mcp.JSONRPCNotification, 10)
				c.OnNotification(func(n mcp.JSONRPCNotification) {
					if n.Method == "notifications/message" {
						heard <- n
					}
				})
				_, err := c.CallTool(t.Context(), toolRequest("t", ""))
				must(t, err)
				if setup == "after a reload" {
					g.SetEvaluator(ofAlice)
				}
				session, line := <-sessions, map[string]any{"level": "error", "data": "about " + staffID}
				s.SendNotificationToAllClients("notifications/message", line)
				must(t, s.SendNotificationToSpecificClient(session, "notifications/message", line))
				must(t, s.SendLogMessageToSpecificClient(session, mcp.NewLoggingMessageNotification(mcp.LoggingLevelEmergency, "test", line["data"])))
				for range 3 {
					text, _ := json.Marshal(<-heard)
					wantRedacted(t, string(text), "about")
				}
				if err := s.AddSessionTool(session, mcp.NewTool("own"), nil); (err != nil) != (name == "stdio") {
					t.Errorf("adding a tool to the session: %v", err)
				}
			})
		}
	}
}

func TestASessionIsLeftAloneWithoutNeed(t *testing.T) {
	hooks, heard := &server.Hooks{}, make(listener, 1)
	var ended server.ClientSession
	hooks.AddOnUnregisterSession(func(_ context.Context, session server.ClientSession) { ended = session })
	s := server.NewMCPServer("test", "1", server.WithHooks(hooks), callgate.New(policyFor(t, redactIDs), nil).Install)
	must(t, s.RegisterSession(t.Context(), heard))
	s.UnregisterSession(t.Context(), heard.SessionID())
	if ended != heard {
		t.Errorf("the server's hook got a %T", ended)
	}
}

// An incomparable is a session on which == panics.
type incomparable struct {
	listener
	_ []string
}

func TestASessionThatCannotBeComparedIsRedacted(t *testing.T) {
	for _, first := range []callgate.Evaluator{parse(t, redactEverywhere), allowAll(t)} {
		g, session := callgate.New(first, nil), incomparable{listener: make(listener, 10)}
		s := server.NewMCPServer("test", "1", g.Install)
		for range 2 {
			must(t, s.RegisterSession(t.Context(), session))
			g.SetEvaluator(parse(t, redactEverywhere))
			s.HandleMessage(s.WithContext(t.Context(), session), []byte(`{"jsonrpc": "2.0", "id": 1, "method": "ping"}`))
			s.SendNotificationToAllClients("notifications/message", map[string]any{"data": "about " + staffID})
			n := <-session.listener
			for n.Method != "notifications/message" {
				n = <-session.listener
			}
			wantRedacted(t, fmt.Sprint(n.Params), "about")
			s.UnregisterSession(t.Context(), session.SessionID())
		}
	}
}

func TestABorrowerDoesNotLiftASessionsRedactions(t *testing.T) {
	byGrant := callgate.ByGrant(map[string]callgate.Evaluator{"alice": parse(t, redactEverywhere), "bob": allowAll(t)})
	s := server.NewMCPServer("test", "1", callgate.New(byGrant, nil).Install)
	s.AddTool(mcp.NewTool("t"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		s.SendNotificationToAllClients("notifications/message", map[string]any{"data": "about " + staffID})
		return mcp.NewToolResultText("done"), nil
	})
	alice := newSite(t, s).begin("alice")
	visitor{alice.site, "bob", alice.session}.send("tools/list", `{}`)
	wantRedacted(t, alice.send("tools/call", `{"name": "t"}`), "about")
}

func TestAStreamThatOnlyListensIsRedacted(t *testing.T) {
	s := server.NewMCPServer("test", "1", callgate.New(parse(t, redactEverywhere), nil).Install)
	v := visitor{newSite(t, s), "alice", "mcp-session-550e8400-e29b-41d4-a716-446655440000"}
	_, stream := v.do(http.MethodGet, "")
	s.SendNotificationToAllClients("notifications/message", map[string]any{"data": "about " + staffID})
	var line string
	for lines := bufio.NewScanner(stream); !strings.Contains(line, "about") && lines.Scan(); {
		line = lines.Text()
	}
	wantRedacted(t, line)
	must(t, s.AddSessionTool(v.session, mcp.NewTool("own"), nil))
	wantReply(t, v.send("tools/list", `{}`), `"own"`, "error")
}

func TestATasksStatusGoesOnlyToItsGrant(t *testing.T) {
	s := taskServer(callgate.New(allowAll(t), nil), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, errors.New("payroll is locked")
	})
	hooks, sent := &server.TaskHooks{}, make(chan struct{})
	hooks.AddOnTaskFailed(func(context.Context, server.TaskMetrics) { close(sent) })
	server.WithTaskHooks(hooks)(s)
	connect := func(grant string) (*client.Client, chan string) {
		c, heard := overSSE(t, s, &callgate.Caller{Grant: grant}), make(chan string, 10)
		c.OnNotification(func(n mcp.JSONRPCNotification) { heard <- fmt.Sprint(n.Method, n.Params.AdditionalFields) })
		return c, heard
	}
	alice, toAlice := connect("alice")
	_, toBob := connect("bob")
	send(t, alice, "tools/call", `{"name": "t", "task": {"ttl": 60000}}`)
	<-sent
	s.SendNotificationToAllClients("notifications/message", map[string]any{"data": "next"})
	wantReply(t, <-toAlice, "tasks/status payroll", "next")
	wantReply(t, <-toBob, "next", "task payroll")
}

// A client that has no stream of its own hears only what comes before the result.
func TestANotificationForASessionsIDComesBeforeTheResult(t *testing.T) {
	var s *server.MCPServer
	s = taskServer(callgate.New(allowAll(t), nil), func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if req.Params.Task != nil {
			return mcp.NewToolResultText("done"), nil
		}
		err := s.SendNotificationToSpecificClient(server.ClientSessionFromContext(ctx).SessionID(), "notifications/message", map[string]any{"data": "working"})
		if req.GetBool("fail", false) {
			return nil, errors.New("done")
		}
		return mcp.NewToolResultText("done"), err
	})
	web := newSite(t, s)
	web.begin("bob").startTask("t") // From now on each session has a stand-in.
	for i := range 20 {
		v := web.begin("alice")
		reply := v.send("tools/call", fmt.Sprintf(`{"name": "t", "arguments": {"fail": %t}}`, i%2 == 0))
		wantReply(t, reply, "working done", "")
	}
}

func TestARedactedNotificationKeepsItsMeta(t *testing.T) {
	hooks, heard := &server.Hooks{}, make(listener, 1)
	hooks.AddOnUnregisterSession(func(_ context.Context, session server.ClientSession) {
		n := mcp.JSONRPCNotification{Notification: mcp.Notification{Method: mcp.MethodNotificationToolsListChanged}}
		n.Params.Meta, n.Params.AdditionalFields = map[string]any{mcp.MetaKeySubscriptionID: 7}, map[string]any{"by": staffID}
		session.NotificationChannel() <- n
	})
	s := server.NewMCPServer("test", "1", server.WithHooks(hooks), callgate.New(parse(t, redactEverywhere), nil).Install)
	must(t, s.RegisterSession(t.Context(), heard))
	s.UnregisterSession(t.Context(), heard.SessionID())
	text, _ := json.Marshal(<-heard)
	wantRedacted(t, string(text), `subscriptionId":7`)
}

func TestAHandlerWhoseResultIsRedactedCanStillAsk(t *testing.T) {
	s := server.NewMCPServer("test", "1", callgate.New(policyFor(t, redactIDs), nil).Install)
	s.AddTool(mcp.NewTool("t"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		_, err := s.RequestElicitation(ctx, mcp.ElicitationRequest{Params: mcp.ElicitationParams{Message: "Sure?", RequestedSchema: map[string]any{"type": "object"}}})
		return mcp.NewToolResultText(server.ClientSessionFromContext(ctx).(server.SessionWithClientInfo).GetClientInfo().Name), err
	})
	user := agreeing{make(chan *mcp.Meta, 2)}
	for _, c := range []*client.Client{
		overHTTP(server.WithStateful(true), legacy, client.WithElicitationHandler(user))(t, s, nil),
		start(t, client.NewClient(transport.NewInProcessTransportWithOptions(s, transport.WithElicitationHandler(user)))),
	} {
		if v := wantCall(t, c, "t", "", callgate.Allowed); v.text != "test" {
			t.Errorf("the client's name is %q", v.text)
		}
	}
}

// overhearing is a client's user and model, who pass on the text of what they are asked.
type overhearing chan string

func (o overhearing) Elicit(_ context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	o <- req.Params.Message
	return &mcp.ElicitationResult{ElicitationResponse: mcp.ElicitationResponse{Action: "accept", Content: map[string]any{"approve": true}}}, nil
}

func (o overhearing) CreateMessage(_ context.Context, req mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	o <- req.Messages[0].Content.(mcp.TextContent).Text
	return &mcp.CreateMessageResult{SamplingMessage: mcp.SamplingMessage{Role: mcp.RoleAssistant, Content: mcp.NewTextContent("yes")}}, nil
}

func TestAHandlersRequestsAreRedactedButNotAGuardsQuestion(t *testing.T) {
	s := server.NewMCPServer("test", "1", callgate.New(policyFor(t, redactIDs), nil).Install, callgate.New(policyFor(t, `{"action": "require_approval"}`), nil).Install)
	s.AddTool(mcp.NewTool("t"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		_, err := s.RequestElicitation(ctx, mcp.ElicitationRequest{Params: mcp.ElicitationParams{Message: staffID, RequestedSchema: map[string]any{"type": "object"}}})
		must(t, err)
		messages := []mcp.SamplingMessage{{Role: mcp.RoleUser, Content: mcp.NewTextContent(staffID)}}
		_, err = s.RequestSampling(ctx, mcp.CreateMessageRequest{CreateMessageParams: mcp.CreateMessageParams{Messages: messages}}) //nolint:staticcheck // deprecated, but servers still sample
		return mcp.NewToolResultText("done"), err
	})
	heard := make(overhearing, 3)
	for _, c := range []*client.Client{
		overStdio(legacy, client.WithElicitationHandler(heard), client.WithSamplingHandler(heard))(t, s, nil),
		start(t, client.NewClient(transport.NewInProcessTransportWithOptions(s, transport.WithElicitationHandler(heard), transport.WithSamplingHandler(heard)),
			client.WithElicitationHandler(heard), legacy)),
	} {
		wantCall(t, c, "t", `{"who": "`+staffID+`"}`, callgate.Allowed)
		if question := <-heard; !strings.Contains(question, staffID) {
			t.Errorf("the guard asked %q", question)
		}
		wantRedacted(t, <-heard)
		wantRedacted(t, <-heard)
	}
}

func TestProgressIsSentWhileAnApproverThinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		approve := func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
			time.Sleep(70 * time.Second)
			return true, nil
		}
		s := taskServer(callgate.New(policyFor(t, `{"action": "require_approval"}`), &callgate.Options{Approve: approve}), new(runs).handle)
		for meta, want := range map[string]int{`{"progressToken": "p"}`: 4, `{}`: 0} {
			heard := make(listener, 10)
			s.HandleMessage(s.WithContext(t.Context(), heard), []byte(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t", "_meta": `+meta+`}}`))
			if len(heard) != want || want > 0 && (<-heard).Params.AdditionalFields["progressToken"] != "p" {
				t.Errorf("with %s, %d notifications are left", meta, len(heard))
			}
		}
	})
}

// mcp-go serves neither, also in the versions whose client knows them. If it ever does, the guard must judge them.
func TestMCPGoServesNoSkills(t *testing.T) {
	c := inProcess(t, library(callgate.New(parse(t, libraryPolicy), nil).Install), nil)
	for _, method := range []string{"skills/list", "skills/get"} {
		wantReply(t, send(t, c, method, `{"uri": "doc://unlisted"}`), "-32601", "")
	}
}
