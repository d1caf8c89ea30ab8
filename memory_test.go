package callgate_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/store"
)

// mailRules label what is read, remember contacts, and stop mail to others once something was read.
const mailRules = `"version": "1", "default": "allow", "memory": {"untrusted": {}, "contacts": {}}, "tools": {
	"read": {"labels": ["untrusted"], "limits": [{"counter": "reads", "window": "day", "max": 2}]},
	"look": {"labels": [{"as": "untrusted", "conditions": [{"path": "result", "op": "neq", "value": "safe"}]}]},
	"find": {"remember": [{"as": "contacts", "from": "args.to"}]},
	"send": {"deny_if": [{"after": ["untrusted"], "conditions": [{"path": "args.to", "op": "not_in", "value_from": "memory.contacts"}]}]},
	"ask": {"action": "require_approval", "deny_if": [{"after": ["untrusted"]}]}}`

func mailPolicy(t *testing.T, name string) *callgate.Policy {
	return parse(t, fmt.Sprintf(`{"name": %q, %s}`, name, mailRules))
}

func mail(tool, to string) callgate.Call {
	return callgate.Call{Tool: tool, Args: map[string]any{"to": to}}
}

// watchedStore counts a store's reads and writes of memory, and fails those that it is told to.
type watchedStore struct {
	callgate.Store
	reads, writes atomic.Int64
	fails         func(write bool) bool
}

func newWatchedStore() *watchedStore {
	return &watchedStore{Store: callgate.NewMemoryStore(nil), fails: func(bool) bool { return false }}
}

func (s *watchedStore) Recall(ctx context.Context, now time.Time, facts []store.Fact) error {
	s.reads.Add(1)
	if s.fails(false) {
		return errors.New("down")
	}
	return s.Store.Recall(ctx, now, facts)
}

func (s *watchedStore) Remember(ctx context.Context, now time.Time, grant string, facts []store.Fact) error {
	s.writes.Add(1)
	if s.fails(true) {
		return errors.New("down")
	}
	return s.Store.Remember(ctx, now, grant, facts)
}

// forwarding is an evaluator that rebuilds both the call and the decision.
type forwarding struct{ inner callgate.Evaluator }

func (f forwarding) Visible(ctx context.Context, c callgate.Call) (bool, error) {
	return f.inner.Visible(ctx, callgate.Call{Tool: c.Tool, Target: c.Target, Caller: c.Caller})
}

func (f forwarding) Evaluate(ctx context.Context, c callgate.Call) (callgate.Decision, error) {
	d, err := f.inner.Evaluate(ctx, callgate.Call{Tool: c.Tool, Target: c.Target, Args: c.Args, Caller: c.Caller})
	return callgate.Decision{Outcome: d.Outcome, Rule: d.Rule, Reason: d.Reason, Limits: d.Limits, Effects: d.Effects}, err
}

func (f forwarding) Unwrap() callgate.Evaluator { return f.inner }

// arrangements are the ways in which a policy may reach a guard.
func arrangements(t *testing.T, p *callgate.Policy) map[string]callgate.Evaluator {
	return map[string]callgate.Evaluator{
		"alone":    p,
		"All":      callgate.All(allowAll(t), p, always(callgate.Decision{Outcome: callgate.Allowed})),
		"Select":   callgate.Select(func(callgate.Caller) callgate.Evaluator { return callgate.All(p) }),
		"ByGrant":  callgate.ByGrant(map[string]callgate.Evaluator{"": p}),
		"wrapped":  forwarding{p},
		"embedded": struct{ *callgate.Policy }{p},
	}
}

func TestMemoryInEveryArrangement(t *testing.T) {
	for name, e := range arrangements(t, mailPolicy(t, "")) {
		t.Run(name, func(t *testing.T) {
			f := newFixture(e, callgate.Options{})
			wantDo(t, f, mail("send", "b"), callgate.Allowed)
			wantDo(t, f, mail("read", ""), callgate.Allowed)
			wantDo(t, f, mail("find", "a"), callgate.Allowed)
			f.SetEvaluator(callgate.All(mailPolicy(t, ""), e)) // a reload keeps memory
			wantDo(t, f, mail("send", "a"), callgate.Allowed)
			const why = `This caller has read or done something labelled "untrusted", and args.to is not one of the values that earlier calls gave as "contacts". The label "untrusted" ends at 2030-01-08 12:00 UTC.`
			if v := wantDo(t, f, mail("send", "b"), callgate.Denied); !strings.HasSuffix(v.text, why) {
				t.Errorf("the refusal is: %s", v.text)
			}
			if got := fmt.Sprint(f.events[1].Labels, f.events[2].Labels); got != "[untrusted] []" {
				t.Errorf("the events name the labels %s", got)
			}
		})
	}
}

func TestMemoryIsNeverSkipped(t *testing.T) {
	p := mailPolicy(t, "")
	cutOff := decide(func(c callgate.Call) (callgate.Decision, error) {
		return p.Evaluate(context.Background(), callgate.Call{Tool: c.Tool, Args: c.Args})
	})
	f := newFixture(cutOff, callgate.Options{})
	for _, tool := range []string{"read", "find", "send"} {
		wantDo(t, f, mail(tool, "a"), callgate.Error)
	}
	wantDo(t, f, mail("other", "a"), callgate.Allowed)
}

func TestMemoryNeverFailsOpen(t *testing.T) {
	backend, down := newWatchedStore(), true
	backend.fails = func(bool) bool { return down }
	f := newFixture(mailPolicy(t, ""), callgate.Options{Store: backend, FailOpen: true})
	wantDo(t, f, mail("send", "a"), callgate.Error)
	for range 3 {
		wantDo(t, f, mail("read", ""), callgate.Error)
	}
	if err := f.Do(t.Context(), mail("find", "a"), succeed); outcomeOf(err) != callgate.Withheld {
		t.Errorf("a call that could not be remembered: %v", err)
	}
	down = false
	wantDo(t, f, mail("read", ""), callgate.Allowed) // the refused calls cost nothing
}

func TestMemoryTakesOneRoundTrip(t *testing.T) {
	backend := newWatchedStore()
	f := newFixture(callgate.All(mailPolicy(t, "org"), callgate.Select(func(callgate.Caller) callgate.Evaluator { return mailPolicy(t, "team") })), callgate.Options{Store: backend})
	for _, c := range []struct {
		tool          string
		reads, writes int64
	}{{"other", 0, 0}, {"send", 1, 0}, {"read", 0, 1}, {"find", 0, 1}} {
		wantDo(t, f, mail(c.tool, "a"), callgate.Allowed)
		if reads, writes := backend.reads.Swap(0), backend.writes.Swap(0); reads != c.reads || writes != c.writes {
			t.Errorf("%s: %d reads and %d writes", c.tool, reads, writes)
		}
	}
}

func TestPoliciesShareLabelsButNotValues(t *testing.T) {
	backend := callgate.NewMemoryStore(nil)
	guard := func(name string, dryRun bool) *fixture {
		return newFixture(mailPolicy(t, name), callgate.Options{Store: backend, DryRun: dryRun})
	}
	team, org, dry := guard("team", false), guard("org", false), guard("org", true)
	wantDo(t, dry, mail("read", ""), callgate.Allowed)
	wantDo(t, dry, mail("send", "a"), callgate.Allowed)
	dry.wantOutcomes(t, "allowed denied")
	wantDo(t, org, mail("send", "a"), callgate.Allowed) // a dry run has a memory of its own

	wantDo(t, team, mail("read", ""), callgate.Allowed)
	wantDo(t, team, mail("find", "a"), callgate.Allowed)
	wantDo(t, team, mail("send", "a"), callgate.Allowed)
	wantDo(t, org, mail("send", "a"), callgate.Denied)
}

func TestMemoryIsReadAgainAfterAYes(t *testing.T) {
	var f *fixture
	f = newFixture(mailPolicy(t, ""), callgate.Options{Approve: func(ctx context.Context, _ callgate.Call, _ callgate.Decision) (bool, error) {
		return true, f.Do(ctx, mail("read", ""), succeed)
	}})
	wantDo(t, f, mail("ask", ""), callgate.Denied)
}

func TestAHandlerCannotChangeWhatIsRemembered(t *testing.T) {
	f, call := newFixture(mailPolicy(t, ""), callgate.Options{}), mail("find", "a")
	_ = f.Do(t.Context(), call, func(context.Context) error { call.Args["to"] = "b"; return nil })
	wantDo(t, f, mail("read", ""), callgate.Allowed)
	wantDo(t, f, mail("send", "a"), callgate.Allowed)
	wantDo(t, f, mail("send", "b"), callgate.Denied)
}

func TestAPanicStillLabels(t *testing.T) {
	f := newFixture(mailPolicy(t, ""), callgate.Options{})
	func() {
		defer func() { _ = recover() }()
		_, _ = callgate.DoValue(t.Context(), f.Guard, mail("look", ""), func(context.Context) (string, error) { panic("oops") })
	}()
	wantDo(t, f, mail("send", "a"), callgate.Denied)
}

func TestLaterRoundsAreJudgedByTheMemoryFromBeforeTheCall(t *testing.T) {
	with := func(rules string) *callgate.Policy {
		return parse(t, `{"version": "1", "default": "deny", "memory": {"used": {}}, "tools": {"t": `+rules+`}}`)
	}
	f := newFixture(callgate.All(with(`{"labels": ["used"]}`), with(`{"deny_if": [{"after": ["used"]}]}`)), callgate.Options{})
	round := func(state string, last bool) adapter.Reply {
		reply, _ := f.Serve(t.Context(), callT, adapter.Request{State: state}, func(context.Context, adapter.Admission) adapter.Result {
			return adapter.Result{NeedsInput: !last}
		})
		return reply
	}
	second := round(round("", false).State, false).State
	round(second, true)
	round(second, true) // the ticket works once
	round("", true)
	f.wantOutcomes(t, "pending pending allowed unapproved denied")
}

func TestAFullMemoryIsUnknown(t *testing.T) {
	f := newFixture(parse(t, `{"version": "1", "default": "allow", "memory": {"bad": {}}, "tools": {
		"t": {"deny_if": [{"conditions": [{"path": "args.to", "op": "in", "value_from": "memory.bad"}]}]}}}`), callgate.Options{})
	values := make([]any, 10_001)
	for i := range values {
		values[i] = i
	}
	for n, want := range []callgate.Outcome{callgate.Allowed, callgate.Denied} {
		if err := f.Remember(t.Context(), "bad", values[:9_999+2*n]...); err != nil {
			t.Fatal(err)
		}
		wantDo(t, f, mail("t", "a"), want)
	}
}

func TestLabelRememberAndForgetFromGo(t *testing.T) {
	for name, e := range arrangements(t, mailPolicy(t, "")) {
		t.Run(name, func(t *testing.T) {
			f := newFixture(e, callgate.Options{})
			as := func(call callgate.Call) callgate.Call { call.Caller.Session = "s"; return call }
			if err := f.Do(t.Context(), as(callT), func(ctx context.Context) error { return f.Label(ctx, "untrusted") }); err != nil {
				t.Fatal(err)
			}
			if !slices.Equal(f.events[0].Labels, []string{"untrusted"}) {
				t.Errorf("the event names the labels %v", f.events[0].Labels)
			}
			host := callgate.WithCaller(t.Context(), callgate.Caller{Session: "s"})
			if err := f.Remember(host, "contacts", "a"); err != nil {
				t.Fatal(err)
			}
			wantDo(t, f, as(mail("send", "a")), callgate.Allowed)
			wantDo(t, f, as(mail("send", "b")), callgate.Denied)
			wantDo(t, f, mail("send", "b"), callgate.Denied) // in another session
			if f.Label(host, "typo") == nil || f.Remember(host, "contacts", []string{"a"}) == nil || f.Forget(host, "typo") == nil {
				t.Error("a wrong name or value was taken")
			}
			if err := f.Forget(host, "untrusted"); err != nil {
				t.Fatal(err)
			}
			wantDo(t, f, as(mail("send", "b")), callgate.Allowed)
		})
	}
}

// The model is one flag for each session, raised when a reply with untrusted text
// has left, and another raised when a call that might give one has started.
func TestNoCallMissesTheLabelsOfAnEarlierReply(t *testing.T) {
	const sessions, workers, calls = 40, 8, 300
	for seed := range uint64(5) {
		var mu sync.Mutex
		faults, backend := rand.New(rand.NewPCG(seed, 0)), newWatchedStore()
		backend.fails = func(bool) bool {
			mu.Lock()
			defer mu.Unlock()
			return faults.IntN(5) == 0
		}
		// Two replicas on one store.
		replicas := []*fixture{}
		for range 2 {
			replicas = append(replicas, newFixture(mailPolicy(t, ""), callgate.Options{Store: backend, FailOpen: true}))
		}
		var replied, started [sessions]atomic.Bool
		var stopped atomic.Int64
		var running sync.WaitGroup
		for worker := range uint64(workers) {
			running.Go(func() {
				r := rand.New(rand.NewPCG(seed, worker+1))
				for range calls {
					s, guard := r.IntN(sessions), replicas[r.IntN(2)].Guard
					call := mail([]string{"send", "send", "send", "send", "look", "read"}[r.IntN(6)], "a")
					call.Caller.Grant = fmt.Sprint(s)
					text := []string{"safe", "safe", "safe", "hostile"}[r.IntN(4)]
					taints := call.Tool == "read" || call.Tool == "look" && text != "safe"
					if taints {
						started[s].Store(true)
					}
					mustStop, ran := replied[s].Load(), false
					got, err := callgate.DoValue(t.Context(), guard, call, func(context.Context) (string, error) { ran = true; return text, nil })
					switch denied := outcomeOf(err) == callgate.Denied; {
					case taints && got != "":
						replied[s].Store(true)
					case call.Tool == "send" && mustStop && ran:
						t.Errorf("seed %d: a call missed the label of session %d", seed, s)
					case denied && !started[s].Load():
						t.Errorf("seed %d: session %d has a label that nothing set", seed, s)
					case denied:
						stopped.Add(1)
					}
				}
			})
		}
		running.Wait()
		if stopped.Load() == 0 {
			t.Errorf("seed %d: no call was stopped", seed)
		}
	}
}

func TestAnotherPolicysLabelPermitsNothing(t *testing.T) {
	org := parse(t, `{"version": "1", "name": "org", "default": "allow", "memory": {"checked": {}},
		"tools": {"check": {"remember": [{"as": "checked"}]}, "t": {"require": [{"after": ["checked"]}]}}}`)
	team := parse(t, `{"version": "1", "name": "team", "default": "allow", "memory": {"checked": {}}, "tools": {"ping": {"labels": ["checked"]}}}`)
	g := newFixture(callgate.All(org, team), callgate.Options{})
	wantDo(t, g, mail("ping", ""), callgate.Allowed)
	wantDo(t, g, callT, callgate.Denied)
	wantDo(t, g, mail("check", ""), callgate.Allowed)
	wantDo(t, g, callT, callgate.Allowed)
}

func TestARoundThatOnlyAsksTheUserSetsNoLabelFromTheResult(t *testing.T) {
	for interim, want := range map[string]callgate.Outcome{
		`{"content": [], "inputRequests": {"a": {"method": "elicitation/create"}}}`:     callgate.Allowed,
		`{"content": [], "inputRequests": {"a": {"method": "sampling/createMessage"}}}`: callgate.Denied,
		`{"content": [{"type": "text", "text": "safe"}]}`:                               callgate.Denied,
	} {
		f := newFixture(mailPolicy(t, ""), callgate.Options{})
		_, _ = f.Serve(t.Context(), mail("look", ""), adapter.Request{}, func(context.Context, adapter.Admission) adapter.Result {
			return adapter.Result{NeedsInput: true, Output: `{"resultType": "input_required", ` + interim[1:]}
		})
		wantDo(t, f, mail("send", "a"), want)
	}
}
