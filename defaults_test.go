package callgate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/store"
)

func TestWithoutAStoreOnlyWhatARestartMayForgetIsKept(t *testing.T) {
	for block, want := range map[string]callgate.Outcome{
		`{"rate_limit": "10/minute"}`:                                       callgate.Allowed,
		`{"rate_limit": "10/hour"}`:                                         callgate.Allowed,
		`{"rate_limit": "10/day"}`:                                          callgate.Error,
		`{"rate_limit": {"max": 1, "window": "day", "scope": "session"}}`:   callgate.Allowed,
		`{"rate_limit": {"max": 1, "window": "day", "kind": "concurrent"}}`: callgate.Allowed,
		`{"labels": ["own"]}`:                                               callgate.Allowed,
		`{"remember": [{"as": "values"}]}`:                                  callgate.Allowed,
		`{"labels": ["label"]}`:                                             callgate.Error,
		`{"labels": [{"as": "label", "conditions": [{"path": "result.a", "op": "eq", "value": 1}]}]}`: callgate.Error,
	} {
		var log strings.Builder
		p := parse(t, `{"version": "1", "default": "deny", "memory": {"own": {"scope": "session"}, "label": {}, "values": {}}, "tools": {"u": {}, "t": `+block+`}}`)
		g := callgate.New(p, &callgate.Options{Logger: slog.New(slog.NewTextHandler(&log, nil)), FailOpen: true})
		if told := strings.Contains(log.String(), "sqlitestore") && strings.Contains(log.String(), "NewMemoryStore"); told != (want == callgate.Error) {
			t.Errorf("%s: New logged %q", block, log.String())
		}
		if reply, admitted := serve(t, g, callT, adapter.Request{}, ""); (admitted != nil) != (want == callgate.Allowed) || admitted == nil && reply.Refusal.Outcome != want {
			t.Errorf("%s: got %v, want %s", block, reply.Refusal, want)
		}
		wantDo(t, g, callgate.Call{Tool: "u"}, callgate.Allowed)
	}
}

func TestUnnamedPoliciesDoNotVouchForEachOther(t *testing.T) {
	load := func(name, tools string) *callgate.Policy {
		p, err := callgate.Parse(name, []byte(`{"version": "1", "default": "allow", "memory": {"known": {}}, "tools": {`+tools+`}}`))
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	const permits = `"send": {"require": [{"conditions": [{"path": "args.to", "op": "in", "value_from": "memory.known"}]}]}`
	const vouches = `"find": {"remember": [{"as": "known", "from": "args.to"}]}`
	apart := newFixture(callgate.All(load("org.json", permits), load("team.json", vouches)), callgate.Options{})
	wantDo(t, apart, mail("find", "a"), callgate.Allowed)
	wantDo(t, apart, mail("send", "a"), callgate.Denied)

	team := load("policy.json", vouches)
	for _, e := range []callgate.Evaluator{team, callgate.Select(func(callgate.Caller) callgate.Evaluator { return team }), forwarding{team}} {
		f := newFixture(callgate.All(load("policy.json", permits), e), callgate.Options{})
		wantDo(t, f, mail("find", "a"), callgate.Error)
		if f.logged(`of its own`) == 0 {
			t.Errorf("the log has: %s", f.log.String())
		}
	}
}

func TestNothingIsRememberedForACallerWhoCouldBeAnyone(t *testing.T) {
	for _, c := range []struct {
		caller     callgate.Caller
		overHTTP   bool
		remembered bool
	}{{remembered: true}, {overHTTP: true}, {callgate.Caller{Grant: "a"}, true, true}, {callgate.Caller{Session: "s"}, true, true}} {
		f := newFixture(mailPolicy(t, ""), callgate.Options{})
		runs := func(call callgate.Call) bool {
			call.Caller = c.caller
			_, admitted := serve(t, f.Guard, call, adapter.Request{OverHTTP: c.overHTTP}, "")
			return admitted != nil
		}
		if !runs(mail("read", "")) || !runs(mail("find", "a")) || runs(mail("send", "a")) != c.remembered || runs(mail("send", "b")) {
			t.Errorf("%+v: %v", c, f.events)
		}
	}
}

func TestALabelThatCannotBeWrittenCostsNothing(t *testing.T) {
	for _, kind := range []string{"fixed", "sliding", "bucket", "concurrent"} {
		backend, down := newWatchedStore(), true
		backend.fails = func(bool) bool { return down }
		f := newFixture(parse(t, `{"version": "1", "default": "deny", "memory": {"l": {}},
			"tools": {"t": {"labels": ["l"], "rate_limit": {"max": 1, "window": "hour", "kind": "`+kind+`"}}}}`), callgate.Options{Store: backend})
		wantDo(t, f, callT, callgate.Error)
		down = false
		wantDo(t, f, callT, callgate.Allowed)
	}
}

func TestAReadGivesOnlyTheContentsThatMayBeRead(t *testing.T) {
	f := newFixture(parse(t, `{"version": "1", "default": "deny", "memory": {"mail": {}}, "resources": {"doc://d/*": {},
		"doc://d/hr": {"action": "deny"}, "doc://d/ask": {"action": "require_approval"}, "doc://d/rare": {"rate_limit": "1/hour"}, "doc://d/staff": `+redactIDs+`, "doc://d/mail": {"labels": ["mail"]}}}`), callgate.Options{})
	var contents []string
	for _, name := range []string{"", "open", "hr", "%68r", "ask", "rare", "staff", "mail"} {
		contents = append(contents, fmt.Sprintf(`{"uri": "doc://d/%s", "text": "in-%s. %s"}`, name, name, staffID))
	}
	call := callgate.Call{Target: callgate.TargetResource, Tool: "doc://d/"}
	reply, refusal := f.Serve(t.Context(), call, adapter.Request{}, func(context.Context, adapter.Admission) adapter.Result {
		return adapter.Result{Output: `{"contents": [` + strings.Join(contents, ",") + `]}`}
	})
	if refusal != nil || fmt.Sprint(f.events[0].Labels) != "[mail]" {
		t.Fatal(refusal, f.events)
	}
	wantReply(t, reply.Output, "in-. in-open in-staff in-mail", "in-hr in-%68r in-ask in-rare "+staffID)
}

func TestNotificationsAreRedacted(t *testing.T) {
	f := newFixture(forwarding{parse(t, `{"version": "1", "default": "allow", "all_tools": {"result": {"redact": [{"regex": "general"}]}}, "tools": {"t": `+redactIDs+`}}`)}, callgate.Options{})
	const line = `{"level":"info","data":"general ` + staffID + `"}`
	var inHandler context.Context
	_, _ = callgate.DoValue(t.Context(), f.Guard, callT, func(ctx context.Context) (string, error) { inHandler = ctx; return "", nil })
	for ctx, want := range map[context.Context]string{inHandler: "[redacted] [redacted]", t.Context(): "[redacted] " + staffID} {
		if got, err := f.Redact(ctx, "", line); got != `{"level":"info","data":"`+want+`"}` {
			t.Errorf("got %s, %v", got, err)
		}
	}
	if got, err := f.Redact(inHandler, "", `general`); err == nil {
		t.Errorf("text that is no JSON came out as %q", got)
	}
}

func TestAQuestionShowsAllOrIsNotAsked(t *testing.T) {
	f := newFixture(policyFor(t, `{"action": "require_approval"}`), callgate.Options{})
	reply, _ := serve(t, f.Guard, mail("t", strings.Repeat("x", 200<<10)+"the end"), adapter.Request{AskInReply: true}, "")
	if reply.Question == nil || !strings.Contains(reply.Question.Message, "the end") {
		t.Errorf("the end was not shown: %v", reply.Refusal)
	}
	reply, _ = serve(t, f.Guard, mail("t", strings.Repeat("x", 256<<10)), adapter.Request{AskInReply: true}, "")
	if r := reply.Refusal; r == nil || r.Outcome != callgate.Unapproved || !strings.Contains(f.events[1].Cause, "256 KiB") {
		t.Errorf("got %v", r)
	}
}

func TestAnOperatorCanTellWhyACallWasRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		f := newFixture(policyFor(t, `{"action": "require_approval"}`), callgate.Options{Observe: callgate.LogTo(slog.New(slog.NewJSONHandler(&log, nil)))})
		waits := 0
		for cause, req := range map[string]adapter.Request{
			"cannot ask": {},
			"declined": {Ask: func(context.Context, adapter.Question) (adapter.Answer, error) {
				return adapter.Answer{Action: "decline"}, nil
			}},
			"in time": {Waiting: func() { waits++ }, Ask: func(ctx context.Context, _ adapter.Question) (adapter.Answer, error) {
				<-ctx.Done()
				return adapter.Answer{}, ctx.Err()
			}},
		} {
			log.Reset()
			reply, _ := serve(t, f.Guard, mail("t", "hunter2"), req, "")
			var line struct{ ID, Cause string }
			_ = json.Unmarshal([]byte(log.String()), &line)
			if id := reply.Refusal.Meta()["callgate/refusal"].(map[string]any)["id"]; id != line.ID || !strings.Contains(line.Cause, cause) || strings.Contains(log.String(), "hunter2") {
				t.Errorf("%s: the refusal has the id %v, and the log: %s", cause, id, log.String())
			}
		}
		if most := int(5 * time.Minute / (15 * time.Second)); waits < most-1 || waits > most {
			t.Errorf("the adapter heard %d times of the wait", waits)
		}
	})
}

func TestAnApproverKnowsTheCallAndCanSign(t *testing.T) {
	var ids []string
	f := newFixture(policyFor(t, `{"action": "require_approval"}`), callgate.Options{Server: "shop",
		Approve: func(ctx context.Context, c callgate.Call, _ callgate.Decision) (bool, error) {
			ids = append(ids, callgate.CallID(ctx))
			callgate.NoteApprover(ctx, "on-call", "Not at "+c.Server+".\nAsk again.")
			return c.Args["to"] == "a", nil
		}})
	_ = f.Do(t.Context(), mail("t", "a"), func(ctx context.Context) error { ids = append(ids, callgate.CallID(ctx)); return nil })
	if v := wantDo(t, f, mail("t", "b"), callgate.Unapproved); !strings.Contains(v.text, `The approver wrote: "Not at shop.\nAsk again."`) {
		t.Errorf("the agent reads: %s", v.text)
	}
	if yes, no := f.events[0], f.events[1]; fmt.Sprint(ids) != fmt.Sprint([]string{yes.ID, yes.ID, no.ID}) || yes.Approver != "on-call" || no.Comment == "" {
		t.Errorf("the ids are %v, and the events %+v", ids, f.events)
	}
}

func TestAnAddressThatWasStoredWithCapitalsStillMatches(t *testing.T) {
	backend := callgate.NewMemoryStore(nil)
	f := newFixture(mailPolicy(t, "org"), callgate.Options{Store: backend})
	key := store.Key{Kind: "memory", Counter: "contacts", Scope: callgate.ScopeSession, Per: "remember:org"}
	if err := backend.Remember(t.Context(), epoch, "", []store.Fact{{Key: key, Value: "Desk@example.com", For: time.Hour}}); err != nil {
		t.Fatal(err)
	}
	wantDo(t, f, mail("read", ""), callgate.Allowed)
	wantDo(t, f, mail("send", "Desk@example.com"), callgate.Allowed)
	wantDo(t, f, mail("find", "Ticket"), callgate.Allowed)
	wantDo(t, f, mail("send", "ticket"), callgate.Denied)
}
