package gosdk_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/gosdk"
)

//nolint:staticcheck // logging is deprecated, but servers still log
func TestNotificationsAreRedactedHoweverTheyAreSent(t *testing.T) {
	const text = employeeID + " in room B-12"
	policy := parse(t, `"default": "allow", "all_tools": {`+redactIDs+`}, "tools": {"t": {"result": {"redact": [{"regex": "B-[0-9]+"}]}}}`)
	g := callgate.New(callgate.ByGrant(map[string]callgate.Evaluator{"alice": policy}), nil)
	s := guarded(g)
	s.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			return next(callgate.WithCaller(ctx, callgate.Caller{Grant: "alice"}), method, req)
		}
	})
	var session *mcp.ServerSession
	var kept context.Context
	s.AddTool(&mcp.Tool{Name: "t", InputSchema: json.RawMessage(`{"type": "object"}`)}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		session, kept = req.Session, context.WithoutCancel(ctx)
		for _, ctx := range []context.Context{ctx, context.Background()} {
			must(t, session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: "token", Progress: 1, Message: text}))
			slog.New(mcp.NewLoggingHandler(session, nil)).ErrorContext(ctx, text, "n", large)
		}
		return textResult("done"), nil
	})
	u := newUser(t, s, legacy, mcp.ClientOptions{})
	must(t, u.SetLoggingLevel(t.Context(), &mcp.SetLoggingLevelParams{Level: "debug"}))
	call(t, u.ClientSession, "t", `{}`, callgate.Allowed)
	sent := u.received()
	if wantText(t, sent, "!EMP-", "!B-12", `"progressToken":"token"`, "9007199254740993"); strings.Count(sent, "[redacted] in room [redacted]") != 4 {
		t.Errorf("want four notifications in %s", sent)
	}

	for ctx, want := range map[context.Context]string{kept: "[redacted] in room [redacted]", t.Context(): "[redacted] in room B-12"} {
		must(t, session.Log(ctx, &mcp.LoggingMessageParams{Level: "error", Data: text}))
		must(t, u.Ping(t.Context(), nil))
		wantText(t, u.received(), want)
	}
}

//nolint:staticcheck // sampling is deprecated, but servers still use it
func TestAHandlersRequestsAreRedactedButNotTheGuardsQuestion(t *testing.T) {
	s := guarded(callgate.New(parse(t, `"default": "require_approval", "all_tools": {`+redactIDs+`}`), nil))
	s.AddTool(&mcp.Tool{Name: "t", InputSchema: json.RawMessage(`{"type": "object"}`)}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		text := &mcp.TextContent{Text: "about " + employeeID}
		_, asked := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: text.Text})
		_, sampled := req.Session.CreateMessage(ctx, &mcp.CreateMessageParams{Messages: []*mcp.SamplingMessage{{Role: "user", Content: text}}})
		_, withTools := req.Session.CreateMessageWithTools(ctx, &mcp.CreateMessageWithToolsParams{Messages: []*mcp.SamplingMessageV2{{Role: "user", Content: []mcp.Content{text}}}})
		must(t, errors.Join(asked, sampled, withTools))
		return textResult("done"), nil
	})
	u := newUser(t, s, legacy, mcp.ClientOptions{CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
		return &mcp.CreateMessageResult{Role: "assistant", Content: &mcp.TextContent{Text: "yes"}}, nil
	}})
	call(t, u.ClientSession, "t", `{"who": "`+employeeID+`"}`, callgate.Allowed)
	if sent := u.received(); strings.Count(sent, "about [redacted]") != 3 || strings.Count(sent, employeeID) != 1 {
		t.Errorf("want a whole question and three redacted requests in %s", sent)
	}
}

// watched returns a server and a user who has subscribed to its resource, whose URI is one that the policy redacts.
func watched(t *testing.T, policy callgate.Evaluator, version string) (s *mcp.Server, u *user, uri string) {
	s = mcp.NewServer(implementation, &mcp.ServerOptions{
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	gosdk.Install(callgate.New(policy, nil), s)
	uri = "staff://all/" + employeeID
	s.AddResource(&mcp.Resource{Name: "staff", URI: uri}, nil)
	u = newUser(t, s, version, mcp.ClientOptions{})
	must(t, u.Subscribe(t.Context(), &mcp.SubscribeParams{URI: uri}))
	synctest.Wait()
	return s, u, uri
}

func TestAnUpdateIsRedactedButStillNamesItsResourceAndSubscription(t *testing.T) {
	eachProtocol(t, func(t *testing.T, version string) {
		for redactions, want := range map[string]string{
			`{"regex": "[0-9]+"}`:  `"by":"EMP-[redacted]"`, // this would match the subscription's id too
			`{"regex": "nothing"}`: `"by":"` + employeeID,
		} {
			synctest.Test(t, func(t *testing.T) {
				s, u, uri := watched(t, parse(t, `"default": "allow", "all_tools": {"result": {"redact": [`+redactions+`]}}`), version)
				subscription := regexp.MustCompile(`subscriptionId":\d+`).FindString(u.received())
				update := &mcp.ResourceUpdatedNotificationParams{URI: uri, Meta: mcp.Meta{"by": employeeID}}
				must(t, s.ResourceUpdated(t.Context(), update))
				synctest.Wait()
				wantText(t, u.received(), want, `"uri":"`+uri, subscription)
				if update.Meta["by"] != employeeID || (subscription != "") != (version == modern) {
					t.Errorf("the server's own value is now %v, and the subscription is %q", update, subscription)
				}
			})
		}
	})
}

// A failsOnNotices allows everything, but cannot say what to redact outside a call.
type failsOnNotices struct{ callgate.Evaluator }

func (f failsOnNotices) Evaluate(ctx context.Context, call callgate.Call) (callgate.Decision, error) {
	if call.Target == callgate.TargetMethod {
		return callgate.Decision{}, errors.New("out of order")
	}
	return f.Evaluator.Evaluate(ctx, call)
}

func TestAnUpdateLosesAMetaThatCannotBeRedacted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, u, uri := watched(t, failsOnNotices{parse(t, `"default": "allow"`)}, modern)
		u.received()
		must(t, s.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: uri, Meta: mcp.Meta{"by": "alice"}}))
		synctest.Wait()
		wantText(t, u.received(), uri, "subscriptionId", "!alice")
	})
}

//nolint:staticcheck // roots are deprecated, but servers still ask for them
func TestTheMetaOfEveryOtherMessageIsRedacted(t *testing.T) {
	s := guarded(callgate.New(parse(t, `"default": "allow", "tools": {"t": {`+redactIDs+`}}`), nil))
	s.AddTool(&mcp.Tool{Name: "t", InputSchema: json.RawMessage(`{"type": "object"}`)}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		meta := mcp.Meta{"by": employeeID}
		_, listed := req.Session.ListRoots(ctx, &mcp.ListRootsParams{Meta: meta})
		completed := req.Session.NotifyElicitationComplete(ctx, &mcp.ElicitationCompleteParams{Meta: meta, ElicitationID: "e1"})
		must(t, errors.Join(listed, completed, req.Session.Ping(ctx, &mcp.PingParams{Meta: meta}), req.Session.Ping(ctx, nil)))
		return textResult("done"), nil
	})
	u := newUser(t, s, legacy, mcp.ClientOptions{})
	call(t, u.ClientSession, "t", `{}`, callgate.Allowed)
	if sent := u.received(); strings.Count(sent, `"by":"[redacted]"`) != 3 || !strings.Contains(sent, `"elicitationId":"e1"`) {
		t.Errorf("want three redacted messages in %s", sent)
	}
}

type skillParams struct{ mcp.ParamsBase }

type skillResult struct {
	mcp.ResultBase
	Content string `json:"content"`
	Number  any    `json:"number"`
}

func TestACustomMethodFollowsTheDefault(t *testing.T) {
	eachProtocol(t, func(t *testing.T, version string) {
		for policy, want := range map[string][]string{
			`"default": "deny"`: {"-31000", "denied", "!by"},
			`"default": "allow", "all_tools": {` + redactIDs + `}`: {"by [redacted]", "9007199254740993"},
		} {
			s := guarded(callgate.New(parse(t, policy), nil))
			must(t, mcp.AddReceivingCustomMethod(s, "skills/get", func(context.Context, *mcp.ServerSession, *skillParams) (*skillResult, error) {
				return &skillResult{Content: "by " + employeeID, Number: large}, nil
			}))
			u := newUser(t, s, version, mcp.ClientOptions{})
			must(t, mcp.AddSendingCustomMethod[*skillParams, *skillResult](u.client, "skills/get"))
			u.received()
			_, _ = mcp.CallCustomMethod[*skillParams, *skillResult](t.Context(), u.ClientSession, "skills/get", nil)
			wantText(t, u.received(), want...)
		}
	})
}

func TestALargeIntegerIsJudgedAsItMayBeRounded(t *testing.T) {
	s := guarded(callgate.New(parse(t, `"default": "allow", "tools": {"t": {"deny_if": [{"conditions": [{"path": "args.id", "op": "eq", "value": 9007199254740992}]}]}}`), nil), "t")
	c := pipeTo(t, s)
	call(t, c, "t", `{"id": 9007199254740993}`, callgate.Denied)
	call(t, c, "t", `{"id": 9007199254740991}`, callgate.Allowed)
}

func TestProgressIsSentWhileAnApproverThinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		approve := func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
			time.Sleep(70 * time.Second)
			return true, nil
		}
		u := newUser(t, guarded(callgate.New(parse(t, `"default": "require_approval"`), &callgate.Options{Approve: approve}), "t"), legacy, mcp.ClientOptions{})
		for token, want := range map[any]int{"token": 4, nil: 0} {
			_, err := u.CallTool(t.Context(), &mcp.CallToolParams{Name: "t", Meta: mcp.Meta{"progressToken": token}})
			if sent := u.received(); err != nil || strings.Count(sent, "Waiting for approval") != want {
				t.Errorf("with the token %v: %v, %s", token, err, sent)
			}
		}
	})
}

func TestASessionsCountersEndWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := callgate.New(parse(t, `"default": "allow", "all_tools": {"rate_limit": {"max": 1, "window": "day", "scope": "session"}}`), nil)
		c := pipeTo(t, guarded(g, "t"))
		again := callgate.Call{Tool: "t", Caller: callerOf(t, c, "t")}
		nothing := func(context.Context) error { return nil }
		if g.Do(t.Context(), again, nothing) == nil {
			t.Error("the call was not counted")
		}
		must(t, c.Close())
		synctest.Wait()
		must(t, g.Do(t.Context(), again, nothing))
	})
}
