package gosdk_test

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
)

const (
	allowAll       = `"default": "allow"`
	oncePerSession = `"default": "allow", "all_tools": {"rate_limit": {"max": 1, "window": "day", "scope": "session"}}`
)

var quiet = slog.New(slog.DiscardHandler)

func noon() time.Time { return time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC) }

func eachHTTP(t *testing.T, test func(t *testing.T, kind string)) {
	for _, kind := range httpKinds {
		t.Run(kind, func(t *testing.T) { test(t, kind) })
	}
}

func TestTheTokenIsTheCaller(t *testing.T) {
	eachHTTP(t, func(t *testing.T, kind string) {
		extra := map[string]any{"role": "staff", "scopes": "not the verified ones"}
		l := &login{info: auth.TokenInfo{UserID: "alice", Scopes: []string{"read"}, Extra: extra}}
		got := callerOf(t, logIn(t, kind, guarded(callgate.New(parse(t, allowAll), nil), "who"), l, nil), "who")
		want := map[string]any{"role": "staff", "scopes": []any{"read"}}
		if got.Grant != "alice" || !reflect.DeepEqual(got.Claims, want) || (got.Session == "") != (kind == "stateless") {
			t.Errorf("the caller is %+v", got)
		}
		if extra["scopes"] != "not the verified ones" {
			t.Error("the verifier's map was changed")
		}
	})
}

func TestEachRequestIsJudgedByItsOwnToken(t *testing.T) {
	policy := parse(t, `"default": "allow", "all_tools": {"require": [{"conditions": [{"path": "caller.claims.scopes", "op": "contains", "value": "write"}]}]}`)
	l := &login{info: auth.TokenInfo{UserID: "alice", Scopes: []string{"write"}}}
	s := guarded(callgate.New(policy, nil), "edit")
	inContext := make(chan *auth.TokenInfo, 2)
	before(s, "tools/call", func(ctx context.Context, _ mcp.Request) { inContext <- auth.TokenInfoFromContext(ctx) })

	c := logIn(t, "sessions", s, l, nil)
	call(t, c, "edit", `{}`, callgate.Allowed)
	l.set(auth.TokenInfo{UserID: "alice"})
	call(t, c, "edit", `{}`, callgate.Denied)
	if first, second := <-inContext, <-inContext; first != second {
		t.Error("the SDK no longer keeps a session's first context; docs/guard.md says that it does")
	}
}

func TestATokenWithoutAUserIsRefused(t *testing.T) {
	eachHTTP(t, func(t *testing.T, kind string) {
		events := make(chan callgate.Event, 1)
		g := callgate.New(parse(t, allowAll), &callgate.Options{Logger: quiet, Observe: func(_ context.Context, e callgate.Event) { events <- e }})
		c := logIn(t, kind, guarded(g, "who"), &login{}, nil)
		if names := toolNames(t, c); len(names) > 0 {
			t.Errorf("it sees %q", names)
		}
		call(t, c, "who", `{}`, callgate.Error)
		if e := <-events; e.Err == nil || !strings.Contains(e.Err.Error(), "TokenInfo.UserID") {
			t.Errorf("the event's error is %v, want how to fix it", e.Err)
		}
	})
}

func TestIdentifyNeedsNoUserID(t *testing.T) {
	eachHTTP(t, func(t *testing.T, kind string) {
		g := callgate.New(parse(t, allowAll), &callgate.Options{Identify: func(ctx context.Context) (callgate.Caller, error) {
			return callgate.Caller{Grant: auth.TokenInfoFromContext(ctx).Extra["team"].(string)}, nil
		}})
		c := logIn(t, kind, guarded(g, "who"), &login{info: auth.TokenInfo{Extra: map[string]any{"team": "red"}}}, nil)
		if got := callerOf(t, c, "who"); got.Grant != "red" {
			t.Errorf("the caller is %+v", got)
		}
	})
}

func TestWhatTheServerStoredWinsOverTheToken(t *testing.T) {
	eachHTTP(t, func(t *testing.T, kind string) {
		s := guarded(callgate.New(parse(t, allowAll), &callgate.Options{Logger: quiet}), "who")
		l := &login{info: auth.TokenInfo{UserID: "alice"}}
		named := logIn(t, kind, s, l, func(ctx context.Context) context.Context {
			return callgate.WithCaller(ctx, callgate.Caller{Grant: "team"})
		})
		if got := callerOf(t, named, "who"); got.Grant != "team" || got.Claims != nil {
			t.Errorf("the caller is %+v", got)
		}
		unknown := logIn(t, kind, s, l, func(ctx context.Context) context.Context {
			return callgate.WithCallerError(ctx, errors.New("not in the directory"))
		})
		call(t, unknown, "who", `{}`, callgate.Error)
	})
}

func TestEachConnectionIsASession(t *testing.T) {
	s := guarded(callgate.New(parse(t, oncePerSession), &callgate.Options{Now: noon}), "run")
	for range 2 {
		c := pipeTo(t, s)
		call(t, c, "run", `{}`, callgate.Allowed)
		call(t, c, "run", `{}`, callgate.Limited)
	}
}

func TestDoInAResourceHasTheTokensCallerAndSession(t *testing.T) {
	eachHTTP(t, func(t *testing.T, kind string) {
		g := callgate.New(parse(t, oncePerSession), &callgate.Options{Now: noon})
		s := guarded(g, "run")
		s.AddResource(&mcp.Resource{Name: "r", URI: "test://r"}, func(ctx context.Context, _ *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			result := &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "read"}}}
			return result, g.Do(ctx, callgate.Call{Tool: "run"}, func(context.Context) error { return nil })
		})
		c := logIn(t, kind, s, &login{info: auth.TokenInfo{UserID: "alice"}}, nil)
		_, err := c.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "test://r"})
		must(t, err)
		call(t, c, "run", `{}`, callgate.Limited)
	})
}
