package callgate_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/mark3labs/mcp-go/tracing"

	"github.com/callgate/callgate"
)

const libraryPolicy = `{"version": "1", "default": "deny",
	"resources": {"doc://open/*": ` + redactIDs + `, "doc://open/hr/*": {"action": "deny"}, "doc://ask": {"action": "require_approval"},
		"doc://draft*": {"require": [{"conditions": [{"path": "args.uri", "op": "eq", "value": "doc://draft1"}]}]}},
	"prompts": {"review": {"rate_limit": "1/minute", "deny_if": [{"conditions": [{"path": "args.repo", "op": "eq", "value": "vault"}]}], "result": {"redact": [{"regex": "EMP-[0-9]{6}"}]}},
		"ask": {"action": "require_approval"}}}`

type suggesting struct{}

func (suggesting) CompletePromptArgument(context.Context, string, mcp.CompleteArgument, mcp.CompleteContext) (*mcp.Completion, error) {
	return &mcp.Completion{Values: []string{staffID}}, nil
}

func (suggesting) CompleteResourceArgument(context.Context, string, mcp.CompleteArgument, mcp.CompleteContext) (*mcp.Completion, error) {
	return &mcp.Completion{Values: []string{"hr", staffID}, Total: 2}, nil
}

func library(install server.ServerOption) *server.MCPServer {
	s := server.NewMCPServer("test", "1", server.WithResourceCapabilities(true, true), server.WithCompletions(),
		server.WithPromptCompletionProvider(suggesting{}), server.WithResourceCompletionProvider(suggesting{}), install)
	read := func(_ context.Context, req mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
		return []mcp.ResourceContents{mcp.TextResourceContents{URI: req.Params.URI, MIMEType: "text/plain", Text: "by " + staffID}}, nil
	}
	for _, name := range []string{"open/a", "open/hr/pay", "ask", "unlisted", "draft1", "draft2"} {
		s.AddResource(mcp.NewResource("doc://"+name, name), read)
	}
	s.AddResourceTemplate(mcp.NewResourceTemplate("doc://open/{+path}", "open"), read)
	s.AddResourceTemplate(mcp.NewResourceTemplate("other://{id}", "other"), read)
	for _, name := range []string{"review", "ask", "unlisted"} {
		s.AddPrompt(mcp.NewPrompt(name), func(context.Context, mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			return mcp.NewGetPromptResult("about", []mcp.PromptMessage{mcp.NewPromptMessage(mcp.RoleUser, mcp.NewTextContent("by "+staffID))}), nil
		})
	}
	return s
}

func wantReply(t *testing.T, reply, has, lacks string) {
	t.Helper()
	for _, text := range strings.Fields(has) {
		if !strings.Contains(reply, text) {
			t.Errorf("the reply lacks %s: %s", text, reply)
		}
	}
	for _, text := range strings.Fields(lacks) {
		if strings.Contains(reply, text) {
			t.Errorf("the reply has %s: %s", text, reply)
		}
	}
}

func TestResourcesAndPrompts(t *testing.T) {
	for name, e := range arrangements(t, parse(t, libraryPolicy)) {
		t.Run(name, func(t *testing.T) {
			f := newFixture(e, callgate.Options{})
			c := transports["stdio"](t, library(f.Install), nil)
			wantReply(t, send(t, c, "resources/list", `{}`), "open/a ask draft1", "hr unlisted draft2")
			wantReply(t, send(t, c, "resources/templates/list", `{}`), "open", "other")
			wantReply(t, send(t, c, "prompts/list", `{}`), "review ask", "unlisted")

			wantRedacted(t, send(t, c, "resources/read", `{"uri": "doc://open/a"}`), "text/plain")
			wantRedacted(t, send(t, c, "resources/read", `{"uri": "doc://open/b/c"}`))
			wantReply(t, send(t, c, "resources/read", `{"uri": "doc://open/HR/pay"}`), "error denied callgate/refusal", staffID)
			wantReply(t, send(t, c, "resources/subscribe", `{"uri": "doc://open/a"}`), "{}", "error")
			wantReply(t, send(t, c, "resources/subscribe", `{"uri": "doc://open/hr/pay"}`), "error denied", "")

			complete := func(prompt, repo string) string {
				return send(t, c, "completion/complete", `{"ref": {"type": "ref/prompt", "name": "`+prompt+`"}, "argument": {"name": "file", "value": ""}, "context": {"arguments": {"repo": "`+repo+`"}}}`)
			}
			wantRedacted(t, complete("review", "site"))
			wantReply(t, complete("review", "vault")+complete("unlisted", ""), "denied", "values")
			wantRedacted(t, send(t, c, "prompts/get", `{"name": "review"}`), "about", "user") // completing cost nothing
			wantReply(t, send(t, c, "prompts/get", `{"name": "review"}`), "error Retry", "")
			f.wantOutcomes(t, "allowed allowed denied allowed denied allowed denied denied allowed limited")
		})
	}
}

func TestATemplatesCompletionIsJudgedWithTheArgumentsGivenSoFar(t *testing.T) {
	c := inProcess(t, library(callgate.New(parse(t, libraryPolicy), nil).Install), nil)
	complete := func(team string) string {
		return send(t, c, "completion/complete", `{"ref": {"type": "ref/resource", "uri": "doc://open/{team}/{name}"}, "argument": {"name": "name", "value": ""}, "context": {"arguments": {"team": "`+team+`"}}}`)
	}
	wantReply(t, complete("sales"), "values", "error")
	wantReply(t, complete("hr"), "denied", "values")
}

func TestACompletionSuggestsNoDeniedResource(t *testing.T) {
	c := inProcess(t, library(callgate.New(parse(t, libraryPolicy), nil).Install), nil)
	complete := func(template string) string {
		return send(t, c, "completion/complete", `{"ref": {"type": "ref/resource", "uri": "`+template+`"}, "argument": {"name": "team", "value": ""}}`)
	}
	wantReply(t, complete("doc://open/{team}/{name}"), `"values":["[redacted]"]`, "total")
	wantReply(t, complete("doc://open/sales/{team}"), `"values":["hr","[redacted]"] "total":2`, "error")
}

func TestADryRunReportsACompletionOnce(t *testing.T) {
	f := newFixture(parse(t, libraryPolicy), callgate.Options{DryRun: true})
	reply := send(t, inProcess(t, library(f.Install), nil), "completion/complete", `{"ref": {"type": "ref/prompt", "name": "unlisted"}, "argument": {"name": "file", "value": ""}}`)
	wantReply(t, reply, staffID, "error")
	f.wantOutcomes(t, "denied")
}

func TestResourcesAndPromptsAsk(t *testing.T) {
	for protocol, options := range map[string][]client.ClientOption{"older": {legacy}, "2026-07-28": nil} {
		t.Run(protocol, func(t *testing.T) {
			user := agreeing{make(chan *mcp.Meta, 2)}
			c := overStdio(append(options, client.WithElicitationHandler(user))...)(t, library(callgate.New(parse(t, libraryPolicy), nil).Install), nil)
			if result, err := c.GetPrompt(t.Context(), mcp.GetPromptRequest{Params: mcp.GetPromptParams{Name: "ask"}}); err != nil || len(result.Messages) != 1 || len(user.meta) != 1 {
				t.Errorf("the prompt: %+v, %v", result, err)
			}
			// From 2026-07-28 on, mcp-go gives a resource's handler no way to ask.
			_, err := c.ReadResource(t.Context(), mcp.ReadResourceRequest{Params: mcp.ReadResourceParams{URI: "doc://ask"}})
			if (err == nil) != (options != nil) {
				t.Errorf("the resource: %v", err)
			}
		})
	}
}

func TestAnUnknownCallerReadsNoResource(t *testing.T) {
	f := newFixture(parse(t, libraryPolicy), callgate.Options{Identify: func(context.Context) (callgate.Caller, error) { return callgate.Caller{}, context.Canceled }})
	c := inProcess(t, library(f.Install), nil)
	wantReply(t, send(t, c, "resources/read", `{"uri": "doc://open/a"}`)+send(t, c, "resources/list", `{}`), "error", `"text" "uri"`)
}

// tenants is a custom evaluator that picks a policy for each caller.
type tenants map[string]callgate.Evaluator

func (m tenants) Visible(ctx context.Context, c callgate.Call) (bool, error) {
	if m[c.Caller.Grant] == nil {
		return false, nil
	}
	return m[c.Caller.Grant].Visible(ctx, c)
}

func (m tenants) Evaluate(ctx context.Context, c callgate.Call) (callgate.Decision, error) {
	if m[c.Caller.Grant] == nil {
		return callgate.Decision{Outcome: callgate.Hidden}, nil
	}
	return m[c.Caller.Grant].Evaluate(ctx, c)
}

func TestACallerWhomAWrapperTurnsAwayReadsNoResource(t *testing.T) {
	g := callgate.New(callgate.ByGrant(map[string]callgate.Evaluator{
		"a": tenants{"a": parse(t, libraryPolicy)}, "b": tenants{}, "c": tenants{"c": allowAll(t)}, "d": always(callgate.Decision{}),
	}), nil)
	read := func(grant string) callgate.Call {
		return callgate.Call{Target: callgate.TargetResource, Tool: "doc://unlisted", Caller: callgate.Caller{Grant: grant}}
	}
	wantDo(t, g, read("a"), callgate.Denied)
	wantDo(t, g, read("b"), callgate.Hidden)
	wantDo(t, g, read("c"), callgate.Allowed)
	wantDo(t, g, read("d"), callgate.Denied)
}

func TestConditionsSeeAURIAsAServerMay(t *testing.T) {
	g := callgate.New(parse(t, `{"version": "1", "default": "deny", "resources": {"doc://*": {"deny_if": [
		{"conditions": [{"path": "args.uri", "op": "regex", "value": "top secret|\\.env$"}]},
		{"conditions": [{"path": "args.uri", "op": "contains", "value": "/d"}, {"path": "args.uri", "op": "neq", "value": "doc://a/dOK"}]}]}}}`), nil)
	for uri, want := range map[string]callgate.Outcome{
		"doc://a/top%20secret": callgate.Denied, "doc://a/.ENV": callgate.Denied, "doc://a/.env?x": callgate.Denied, "doc://a/dOK": callgate.Allowed,
	} {
		wantDo(t, g, callgate.Call{Target: callgate.TargetResource, Tool: uri}, want)
	}
}

func TestAnUnknownTargetIsRefused(t *testing.T) {
	wantDo(t, newFixture(allowAll(t), callgate.Options{}), callgate.Call{Target: "tool", Tool: "t"}, callgate.Error)
}

// propagating stands for a server's own trace propagators, and counts the requests that it sees.
type propagating struct {
	tracing.Propagator
	tracing.MetaPropagator
	seen *runs
}

func (p propagating) Extract(ctx context.Context, _ http.Header) context.Context {
	p.seen.Add(1)
	return ctx
}

func (propagating) ExtractMeta(ctx context.Context, _ *mcp.Meta) context.Context { return ctx }

func inOrder(options ...server.ServerOption) server.ServerOption {
	return func(s *server.MCPServer) {
		for _, option := range options {
			option(s)
		}
	}
}

func TestTheOrderOfWithHooksDoesNotMatter(t *testing.T) {
	for _, order := range []string{"hooks guard", "guard hooks", "guard lax hooks", "traces guard hooks", "guard hooks traces", "guard nil"} {
		t.Run(order, func(t *testing.T) {
			f := newFixture(parse(t, libraryPolicy), callgate.Options{})
			var hooks server.Hooks
			var heard, traced runs
			hooks.AddAfterListResources(func(_ context.Context, _ any, _ *mcp.ListResourcesRequest, list *mcp.ListResourcesResult) {
				heard.Add(1)
				list.Resources = append(list.Resources, mcp.NewResource("doc://open/hr/added", "added"))
			})
			var options []server.ServerOption
			for _, name := range strings.Fields(order) {
				options = append(options, map[string]server.ServerOption{
					"hooks": server.WithHooks(&hooks), "nil": server.WithHooks(nil), "guard": f.Install, "lax": callgate.New(allowAll(t), nil).Install,
					"traces": server.WithPropagator(propagating{seen: &traced}),
				}[name])
			}
			// Each is its server's first request, as it may be without sessions.
			first := func(method, params string) string {
				hooks = server.Hooks{OnAfterListResources: hooks.OnAfterListResources[:1:1]}
				reply, err := json.Marshal(library(inOrder(options...)).HandleMessage(t.Context(), []byte(`{"jsonrpc": "2.0", "id": 1, "method": "`+method+`", "params": `+params+`}`)))
				must(t, err)
				return string(reply)
			}
			wantReply(t, first("resources/list", `{}`), "open/a", "hr unlisted")
			wantReply(t, first("resources/templates/list", `{}`), "open", "other")
			wantReply(t, first("prompts/list", `{}`), "review", "unlisted")
			wantReply(t, first("resources/subscribe", `{"uri": "doc://open/a"}`), "result", "error")
			wantReply(t, first("resources/subscribe", `{"uri": "doc://open/hr/pay"}`), "error", "result")
			wantReply(t, first("completion/complete", `{"ref": {"type": "ref/prompt", "name": "unlisted"}, "argument": {"name": "a", "value": ""}}`), "error", "values")
			wantRedacted(t, first("completion/complete", `{"ref": {"type": "ref/prompt", "name": "review"}, "argument": {"name": "a", "value": ""}}`))
			f.wantOutcomes(t, "allowed denied denied allowed")
			if strings.Contains(order, "hooks") {
				heard.want(t, 1)
			}
			if strings.Contains(order, "traces") {
				traced.want(t, 7)
			}
		})
	}
}

func TestHooksThatCannotBeAddedAgainStopEveryCall(t *testing.T) {
	var ran runs
	f, own := newFixture(allowAll(t), callgate.Options{}), propagating{seen: new(runs)}
	s := library(inOrder(f.Install, server.WithHooks(&server.Hooks{}), server.WithPropagator(own), server.WithMetaPropagator(own)))
	s.AddTool(mcp.NewTool("t"), ran.handle)
	c := inProcess(t, s, nil)
	wantCall(t, c, "t", "", callgate.Hidden)
	wantReply(t, send(t, c, "resources/read", `{"uri": "doc://open/a"}`)+send(t, c, "prompts/get", `{"name": "review"}`), "WithHooks", staffID)
	if ran.want(t, 0); f.logged("put WithHooks before Install") != 1 {
		t.Errorf("the log: %s", f.log.String())
	}
}

func TestAReadIsNeverCached(t *testing.T) {
	s := library(inOrder(callgate.New(allowAll(t), nil).Install, server.WithCacheHints(60_000, mcp.CacheScopePublic)))
	read, err := transports["HTTP 2026-07-28"](t, s, nil).ReadResource(t.Context(), mcp.ReadResourceRequest{Params: mcp.ReadResourceParams{URI: "doc://open/a"}})
	must(t, err)
	text, _ := json.Marshal(read)
	wantReply(t, string(text), `"ttlMs":0 private`, "")
}

// A listener is a session that only takes notifications.
type listener chan mcp.JSONRPCNotification

func (listener) Initialize()                                           {}
func (listener) Initialized() bool                                     { return true }
func (listener) SessionID() string                                     { return "listener" }
func (l listener) NotificationChannel() chan<- mcp.JSONRPCNotification { return l }

func TestAReloadAnnouncesOnlyWhatTheServerDeclared(t *testing.T) {
	for want, option := range map[string]server.ServerOption{
		"tools":           server.WithResourceCapabilities(true, false),
		"tools resources": server.WithResourceCapabilities(false, true),
		"tools prompts":   server.WithPromptCapabilities(true),
	} {
		guard := callgate.New(allowAll(t), nil)
		s := server.NewMCPServer("test", "1", guard.Install, option)
		heard := make(listener, 4)
		must(t, s.RegisterSession(t.Context(), heard))
		inProcess(t, s, nil)
		guard.SetEvaluator(allowAll(t))
		var got []string
		for len(heard) > 0 {
			got = append(got, strings.Split((<-heard).Method, "/")[1])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("heard %q, want %s", got, want)
		}
	}
}
