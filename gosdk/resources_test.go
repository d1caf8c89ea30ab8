package gosdk_test

import (
	"context"
	"encoding/base64"
	"errors"
	"iter"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/gosdk"
)

const libraryPolicy = `"default": "deny",
	"resources": {"doc://open/*": {` + redactIDs + `}, "doc://open/hr/*": {"action": "deny", "reason": "Ask HR."}},
	"prompts": {"review": {"deny_if": [{"conditions": [{"path": "args.repo", "op": "eq", "value": "vault"}]}], ` + redactIDs + `}}`

// A library is a server with resources and prompts, two to a page, that notes what its handlers were asked.
type library struct {
	*mcp.Server
	mu   sync.Mutex
	asks []string
}

func (l *library) note(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.asks = append(l.asks, what)
}

func (l *library) wantAsks(t *testing.T, want ...string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Equal(l.asks, want) {
		t.Errorf("the handlers got %q, want %q", l.asks, want)
	}
}

func newLibrary(guards ...*callgate.Guard) *library {
	l := &library{}
	l.Server = mcp.NewServer(implementation, &mcp.ServerOptions{
		PageSize: 2,
		SubscribeHandler: func(_ context.Context, req *mcp.SubscribeRequest) error {
			l.note("subscribe " + req.Params.URI)
			return nil
		},
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
		CompletionHandler: func(_ context.Context, req *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			l.note("complete " + req.Params.Ref.URI + req.Params.Ref.Name)
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{"hr", employeeID}, Total: 2}}, nil
		},
	})
	for _, g := range guards {
		gosdk.Install(g, l.Server)
	}
	read := func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		l.note("read " + req.Params.URI)
		contents := &mcp.ResourceContents{Text: "by " + employeeID, Meta: mcp.Meta{"id": large}}
		return &mcp.ReadResourceResult{Cacheable: mcp.Cacheable{TTLMs: 60000}, Contents: []*mcp.ResourceContents{contents}}, nil
	}
	for _, path := range []string{"closed/secret", "open/a", "open/b", "open/hr/secret1", "open/hr/secret2", "open/hr/secret3", "open/z"} {
		l.AddResource(&mcp.Resource{Name: "doc", URI: "doc://" + path}, read)
	}
	for _, path := range []string{"closed/{secret}", "open/hr/{secret}", "open/{name}"} {
		l.AddResourceTemplate(&mcp.ResourceTemplate{Name: "docs", URITemplate: "doc://" + path}, read)
	}
	for _, name := range []string{"a_secret", "b_secret", "review", "z_secret"} {
		l.AddPrompt(&mcp.Prompt{Name: name}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			l.note("get " + name)
			text := &mcp.TextContent{Text: "ask " + employeeID, Meta: mcp.Meta{"id": large}}
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: text}}}, nil
		})
	}
	return l
}

func (u *user) read(t *testing.T, uri string) error {
	_, err := u.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri})
	return err
}

func (u *user) prompt(t *testing.T, name, repo string) error {
	_, err := u.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: name, Arguments: map[string]string{"repo": repo}})
	return err
}

// complete completes the argument "repo" of a template or a prompt.
func (u *user) complete(t *testing.T, name, value string) error {
	ref := &mcp.CompleteReference{Type: "ref/prompt", Name: name}
	if strings.Contains(name, ":") {
		ref = &mcp.CompleteReference{Type: "ref/resource", URI: name}
	}
	_, err := u.Complete(t.Context(), &mcp.CompleteParams{Ref: ref, Argument: mcp.CompleteParamsArgument{Name: "repo", Value: value}})
	return err
}

// lists returns the names in the lists of resources, templates and prompts.
func (u *user) lists(t *testing.T) []string {
	return slices.Concat(
		names(t, u.Resources(t.Context(), nil), func(r *mcp.Resource) string { return r.URI }),
		names(t, u.ResourceTemplates(t.Context(), nil), func(r *mcp.ResourceTemplate) string { return r.URITemplate }),
		names(t, u.Prompts(t.Context(), nil), func(p *mcp.Prompt) string { return p.Name }))
}

func names[T any](t *testing.T, items iter.Seq2[T, error], name func(T) string) (names []string) {
	for item, err := range items {
		must(t, err)
		names = append(names, name(item))
	}
	return names
}

func wantRefusal(t *testing.T, err error, code int64, outcome callgate.Outcome) {
	t.Helper()
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok || refusal.Code != code || !strings.Contains(string(refusal.Data), `"outcome":"`+string(outcome)+`"`) {
		t.Errorf("the error is %#v, want %d and %s", refusal, code, outcome)
	}
}

func TestReadingAndGettingAreJudged(t *testing.T) {
	eachProtocol(t, func(t *testing.T, version string) {
		g, events := observed(t, libraryPolicy)
		l := newLibrary(g)
		u := newUser(t, l.Server, version, mcp.ClientOptions{})

		must(t, u.read(t, "doc://open/from-template"))
		wantText(t, u.received(), "by [redacted]", "9007199254740993", `"cacheScope":"private"`, "!60000")
		must(t, u.prompt(t, "review", "site"))
		wantText(t, u.received(), "ask [redacted]", "9007199254740993")
		if read, got := <-events, <-events; read.Target != callgate.TargetResource || got.Target != callgate.TargetPrompt || got.Tool != "review" {
			t.Errorf("the events are %+v and %+v", read, got)
		}

		for _, uri := range []string{"doc://open/hr/secret1", "doc://open/hr/other", "doc://open/hr%2Fsecret1", "doc://open/../closed/secret", "doc://closed/secret"} {
			wantRefusal(t, u.read(t, uri), -31000, callgate.Denied)
		}
		wantText(t, u.received(), "Ask HR.")
		wantRefusal(t, u.prompt(t, "review", "vault"), -31000, callgate.Denied)
		wantRefusal(t, u.prompt(t, "a_secret", "site"), -31000, callgate.Denied)
		l.wantAsks(t, "read doc://open/from-template", "get review")
	})
}

func TestEachOutcomeOfAResourceHasItsError(t *testing.T) {
	policy := parse(t, `"default": "deny", "resources": {"doc://open/a": {"rate_limit": {"max": 1, "window": "hour", "kind": "sliding"}},
		"doc://open/b": {"result": {"deny_if": [{"conditions": [{"path": "result", "op": "contains", "value": "EMP"}]}]}}}`)
	u := newUser(t, newLibrary(callgate.New(policy, nil)).Server, modern, mcp.ClientOptions{})
	wantRefusal(t, u.read(t, "doc://open/b"), -31000, callgate.Withheld)
	wantText(t, u.received(), "!"+employeeID)
	must(t, u.read(t, "doc://open/a"))
	wantRefusal(t, u.read(t, "doc://open/a"), -31000, callgate.Limited)

	unknown := func(context.Context) (callgate.Caller, error) { return callgate.Caller{}, errors.New("no directory") }
	u = newUser(t, newLibrary(callgate.New(policy, &callgate.Options{Logger: quiet, Identify: unknown})).Server, modern, mcp.ClientOptions{})
	wantRefusal(t, u.read(t, "doc://open/a"), -32603, callgate.Error)
}

func TestAResourceAndAPromptAreApprovedOnceOverTheirRounds(t *testing.T) {
	eachProtocol(t, func(t *testing.T, version string) {
		const block = `{"action": "require_approval", "rate_limit": "1/hour"}`
		s := guarded(callgate.New(parse(t, `"default": "deny", "resources": {"doc://open/a": `+block+`}, "prompts": {"review": `+block+`}`), nil))
		s.AddResource(&mcp.Resource{Name: "doc", URI: "doc://open/a"}, func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			if req.Params.RequestState != "asked" {
				// Without Contents, v1.8 of the SDK fails this for an older client.
				return &mcp.ReadResourceResult{RequestState: "asked", InputRequests: areYouSure, Contents: []*mcp.ResourceContents{}}, nil
			}
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "the text"}}}, nil
		})
		s.AddPrompt(&mcp.Prompt{Name: "review"}, func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			if req.Params.RequestState != "asked" {
				return &mcp.GetPromptResult{RequestState: "asked", InputRequests: areYouSure}, nil
			}
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: "the text"}}}}, nil
		})
		u := newUser(t, s, version, mcp.ClientOptions{})
		for _, send := range []func() error{func() error { return u.read(t, "doc://open/a") }, func() error { return u.prompt(t, "review", "") }} {
			u.declines.Store(true)
			wantRefusal(t, send(), -31000, callgate.Unapproved)
			u.declines.Store(false)
			must(t, send())
			wantText(t, u.received(), "the text")
			if got := u.asked.Swap(0); got != 3 {
				t.Errorf("%d questions, want two of the guard's and one of the handler's", got)
			}
		}
	})
}

func TestCompletionsAreJudgedButNotCharged(t *testing.T) {
	eachProtocol(t, func(t *testing.T, version string) {
		l := newLibrary(callgate.New(parse(t, strings.ReplaceAll(libraryPolicy, redactIDs, redactIDs+`, "rate_limit": "1/hour"`)), nil))
		u := newUser(t, l.Server, version, mcp.ClientOptions{})
		for range 2 {
			must(t, u.complete(t, "doc://open/{name}", ""))
			must(t, u.complete(t, "review", "s"))
		}
		wantText(t, u.received(), "[redacted]", "!"+employeeID)
		for name, value := range map[string]string{"doc://closed/{secret}": "", "doc://open/hr/{secret}": "", "a_secret": "", "review": "vault"} {
			wantRefusal(t, u.complete(t, name, value), -31000, callgate.Denied)
		}
		must(t, u.read(t, "doc://open/a"))
		l.wantAsks(t, "complete doc://open/{name}", "complete review", "complete doc://open/{name}", "complete review", "read doc://open/a")
	})
}

func TestACompletionIsJudgedWithTheArgumentsGivenSoFar(t *testing.T) {
	l := newLibrary(callgate.New(parse(t, libraryPolicy), nil))
	u := newUser(t, l.Server, "2025-11-25", mcp.ClientOptions{})
	complete := func(ref mcp.CompleteReference, open, given, value string) error {
		_, err := u.Complete(t.Context(), &mcp.CompleteParams{
			Ref: &ref, Argument: mcp.CompleteParamsArgument{Name: open}, Context: &mcp.CompleteContext{Arguments: map[string]string{given: value}},
		})
		return err
	}
	template := mcp.CompleteReference{Type: "ref/resource", URI: "doc://open/{team}/{name}"}
	must(t, complete(template, "name", "team", "sales"))
	wantRefusal(t, complete(template, "name", "team", "hr"), -31000, callgate.Denied)
	wantRefusal(t, complete(mcp.CompleteReference{Type: "ref/prompt", Name: "review"}, "repo", "repo", "vault"), -31000, callgate.Denied)
	l.wantAsks(t, "complete "+template.URI)
}

func TestACompletionSuggestsNoDeniedResource(t *testing.T) {
	eachProtocol(t, func(t *testing.T, version string) {
		u := newUser(t, newLibrary(callgate.New(parse(t, libraryPolicy), nil)).Server, version, mcp.ClientOptions{})
		must(t, u.complete(t, "doc://open/{repo}/{name}", ""))
		wantText(t, u.received(), `"values":["[redacted]"]`, "!total")
		must(t, u.complete(t, "doc://open/sales/{repo}", ""))
		wantText(t, u.received(), `"values":["hr","[redacted]"]`, `"total":2`)
	})
}

func TestSubscriptionsAreJudged(t *testing.T) {
	eachProtocol(t, func(t *testing.T, version string) {
		l := newLibrary(callgate.New(parse(t, libraryPolicy), nil))
		// With the modern protocol, the client's Subscribe returns before the server has answered.
		answered := make(chan error, 1)
		l.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
				result, err := next(ctx, method, req)
				if strings.Contains(method, "subscri") {
					answered <- err
				}
				return result, err
			}
		})
		u := newUser(t, l.Server, version, mcp.ClientOptions{})
		_ = u.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "doc://open/hr/secret1"})
		wantRefusal(t, <-answered, -31000, callgate.Denied)

		updated := make(chan struct{}, 1)
		u = newUser(t, l.Server, version, mcp.ClientOptions{ResourceUpdatedHandler: func(context.Context, *mcp.ResourceUpdatedNotificationRequest) { signal(updated) }})
		must(t, u.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "doc://open/a"}))
		repeatUntil(updated, func() {
			must(t, l.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: "doc://open/a"}))
		})
		l.wantAsks(t, "subscribe doc://open/a")
	})
}

func TestListsShowOnlyWhatCanPass(t *testing.T) {
	want := []string{"doc://open/a", "doc://open/b", "doc://open/z", "doc://open/{name}", "review"}
	judging, lax := callgate.New(parse(t, libraryPolicy), nil), callgate.New(parse(t, `"default": "allow", "resources": {}, "prompts": {}`), nil)
	silent := callgate.New(parse(t, allowAll), nil)
	eachProtocol(t, func(t *testing.T, version string) {
		for _, guards := range [][]*callgate.Guard{{judging}, {judging, lax}, {lax, judging}, {judging, silent}, {silent, judging}} {
			u := newUser(t, newLibrary(guards...).Server, version, mcp.ClientOptions{})
			u.received()
			if got := u.lists(t); !slices.Equal(got, want) {
				t.Errorf("listed %q", got)
			}
			sent := u.received()
			wantText(t, sent, "!secret", `!"public"`)
			cursors := regexp.MustCompile(`"nextCursor":"callgate1\.([^"]*)"`).FindAllStringSubmatch(sent, -1)
			if len(cursors) != 1 || strings.Count(sent, "nextCursor") != 1 || cursors[0][1] != base64.RawURLEncoding.EncodeToString([]byte("doc://open/b")) {
				t.Errorf("the cursors in %s", sent)
			}
		}
	})
}

func TestWithoutTheirKeysTheDefaultApplies(t *testing.T) {
	l := newLibrary(callgate.New(parse(t, `"default": "deny"`), nil))
	u := newUser(t, l.Server, modern, mcp.ClientOptions{})
	for _, err := range []error{u.read(t, "doc://open/a"), u.prompt(t, "review", ""), u.complete(t, "review", "")} {
		wantRefusal(t, err, -31000, callgate.Denied)
	}
	if l.wantAsks(t); len(u.lists(t)) > 0 {
		t.Errorf("listed %q", u.lists(t))
	}
}

func TestAReloadAnnouncesTheListsThatTheServerHas(t *testing.T) {
	eachProtocol(t, func(t *testing.T, version string) {
		unjudged, judged := parse(t, allowAll), parse(t, libraryPolicy)
		for name, policies := range map[string][2]*callgate.Policy{"never": {unjudged, unjudged}, "begins": {unjudged, judged}, "ends": {judged, unjudged}} {
			g := callgate.New(policies[0], nil)
			l := newLibrary(g)
			if name == "never" {
				l = &library{Server: guarded(g)}
			}
			addTools(l.Server, "run")
			tools, resources, prompts := make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{}, 1)
			u := newUser(t, l.Server, version, mcp.ClientOptions{
				ToolListChangedHandler:     func(context.Context, *mcp.ToolListChangedRequest) { signal(tools) },
				ResourceListChangedHandler: func(context.Context, *mcp.ResourceListChangedRequest) { signal(resources) },
				PromptListChangedHandler:   func(context.Context, *mcp.PromptListChangedRequest) { signal(prompts) },
			})
			// Once this has come, the client is listening.
			repeatUntil(tools, func() { addTools(l.Server, "run") })
			g.SetEvaluator(policies[1])
			<-tools
			if name == "never" { // That server has only tools.
				addTools(l.Server, "later")
				<-tools
				wantText(t, u.received(), "!resources/list_changed", "!prompts/list_changed")
				continue
			}
			<-resources
			<-prompts
			if got := u.lists(t); slices.Contains(got, "a_secret") != (name == "ends") {
				t.Errorf("%s: listed %q", name, got)
			}
		}
	})
}

func TestTheDecoyIsInNoOtherList(t *testing.T) {
	for _, policy := range []string{allowAll, allowAll + `, "resources": {}, "prompts": {}`} {
		l := newLibrary(callgate.New(parse(t, policy), nil))
		l.AddResource(&mcp.Resource{Name: "decoy", URI: gosdk.Decoy}, nil) // as in the instant of an announcement
		l.AddPrompt(&mcp.Prompt{Name: gosdk.Decoy}, nil)
		if got := newUser(t, l.Server, modern, mcp.ClientOptions{}).lists(t); len(got) != 14 {
			t.Errorf("listed %q", got)
		}
	}
}
