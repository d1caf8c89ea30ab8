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

// Approval through real clients of both SDKs is tested in internal/adaptertest.

const needsApproval = `{"action": "require_approval", "reason": "It moves money", "limits": [
	{"counter": "c", "window": "day", "max": 2, "refund": true},
	{"counter": "running", "window": "hour", "max": 1, "kind": "concurrent"}]}`

var yes = &adapter.Answer{Action: "accept", Content: map[string]any{"approve": true}}

type served struct {
	adapter.Reply
	Refusal *callgate.Refusal
}

// serve makes one round of a call, whose handler ends as given.
func (f *fixture) serve(t *testing.T, state string, answer *adapter.Answer, result adapter.Result) served {
	req := adapter.Request{State: state, Answer: answer, AskInReply: true}
	reply, refusal := f.Serve(t.Context(), callT, req, func(context.Context, adapter.Admission) adapter.Result { return result })
	return served{reply, refusal}
}

func TestApproverTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(policyFor(t, needsApproval), callgate.Options{Approve: func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
			<-t.Context().Done()
			return true, nil
		}})
		if v := wantDo(t, f, callT, callgate.Unapproved); !strings.Contains(v.text, "It moves money. No answer came in time.") {
			t.Errorf("got %s", v.text)
		}
	})
}

func TestAYesAfterTheClientLeftRunsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	f := newFixture(policyFor(t, needsApproval), callgate.Options{Approve: func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
		cancel()
		return true, nil
	}})
	_ = f.Do(ctx, callT, func(context.Context) error { panic("ran") })
	f.wantOutcomes(t, "unapproved")
}

func TestPolicyAndLimitsAreCheckedAgainAfterAYes(t *testing.T) {
	for rules, want := range map[string]callgate.Outcome{
		`{"action": "deny"}`: callgate.Denied,
		`{"limits": [{"counter": "c", "window": "day", "max": 0}]}`: callgate.Denied,
		needsApproval: callgate.Allowed,
	} {
		var f *fixture
		f = newFixture(policyFor(t, needsApproval), callgate.Options{Approve: func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
			f.SetEvaluator(policyFor(t, rules))
			return true, nil
		}})
		wantDo(t, f, callT, want)
	}
}

func TestNobodyApprovesAmbiguousArguments(t *testing.T) {
	f := newFixture(policyFor(t, needsApproval), callgate.Options{Approve: func(context.Context, callgate.Call, callgate.Decision) (bool, error) { return true, nil }})
	wantDo(t, f, callgate.Call{Tool: "t", RawArgs: []byte(`{"opts": {"force": true}, "opts": {}}`)}, callgate.Denied)
}

func TestRoundsAreChargedOnceAndRefundedOnce(t *testing.T) {
	f := newFixture(policyFor(t, needsApproval), callgate.Options{})
	needsInput := adapter.Result{NeedsInput: true, State: "handler's"}
	asked := f.serve(t, "", nil, adapter.Result{})
	second := f.serve(t, asked.State, yes, needsInput)
	third := f.serve(t, second.State, nil, needsInput)
	f.serve(t, third.State, nil, adapter.Result{IsError: true})
	f.serve(t, third.State, nil, adapter.Result{IsError: true})
	f.wantOutcomes(t, "pending pending pending allowed unapproved")
	for i, want := range [][2]int{{0, 0}, {2, 0}, {1, 0}, {1, 1}, {0, 0}} {
		if e := f.events[i]; len(e.Charged) != want[0] || len(e.Refunded) != want[1] || e.ID != f.events[0].ID {
			t.Errorf("round %d: %+v", i, e)
		}
	}
}

func TestTicketIsForTheArgumentsAsSent(t *testing.T) {
	for _, form := range []string{"decoded", "both"} {
		f := newFixture(policyFor(t, `{"rate_limit": "1/day"}`), callgate.Options{})
		round := func(state string, amount float64) string {
			call := callgate.Call{Tool: "t", Args: map[string]any{"amount": amount}}
			if form == "both" {
				call.RawArgs, _ = json.Marshal(call.Args)
			}
			reply, _ := f.Serve(t.Context(), call, adapter.Request{State: state}, func(context.Context, adapter.Admission) adapter.Result {
				call.Args["amount"] = 100 * amount
				return adapter.Result{NeedsInput: true}
			})
			return reply.State
		}
		state := round("", 5)
		round(state, 500)
		round(state, 5)
		f.wantOutcomes(t, "pending limited pending")
	}
}

func TestApproversOwnDeadlineIsAnError(t *testing.T) {
	wantDo(t, newFixture(policyFor(t, needsApproval), callgate.Options{Approve: func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
		return false, fmt.Errorf("paging: %w", context.DeadlineExceeded)
	}}), callT, callgate.Error)
}

func TestEndlessRoundsAreChargedAgain(t *testing.T) {
	f := newFixture(policyFor(t, `{"rate_limit": "1/day"}`), callgate.Options{})
	rounds := 0
	for reply := (served{}); reply.Refusal == nil && rounds < 100; rounds++ {
		reply = f.serve(t, reply.State, nil, adapter.Result{NeedsInput: true})
	}
	if rounds != 34 {
		t.Errorf("refused in round %d", rounds)
	}
}

func TestTicketsHoldOnlyBetweenLikeGuards(t *testing.T) {
	key, backend, policy := []byte("0123456789abcdef"), callgate.NewMemoryStore(nil), policyFor(t, needsApproval)
	no := func(context.Context, callgate.Call, callgate.Decision) (bool, error) { return false, nil }
	for name, c := range map[string]struct {
		opts callgate.Options
		late time.Duration
		want string
	}{
		"a replica":      {callgate.Options{TicketKey: key, Store: backend}, 0, "allowed"},
		"too late":       {callgate.Options{TicketKey: key, Store: backend}, 5 * time.Minute, "unapproved"},
		"another key":    {callgate.Options{Store: backend}, 0, "unapproved"},
		"another server": {callgate.Options{TicketKey: key, Store: backend, Server: "other"}, 0, "unapproved"},
		"an approver":    {callgate.Options{TicketKey: key, Store: backend, Approve: no}, 0, "unapproved"},
		"a store that is down": {callgate.Options{TicketKey: key, FailOpen: true, Store: reserveFunc(func(context.Context, store.Reservation) (store.Receipt, error) {
			return store.Receipt{}, context.DeadlineExceeded
		})}, 0, "error"},
	} {
		t.Run(name, func(t *testing.T) {
			asked := newFixture(policy, callgate.Options{TicketKey: key}).serve(t, "", nil, adapter.Result{})
			f := newFixture(policy, c.opts)
			f.add(c.late)
			f.serve(t, asked.State, yes, adapter.Result{})
			f.wantOutcomes(t, c.want)
		})
	}
}

func TestShortTicketKeyIsNotUsed(t *testing.T) {
	opts, policy := callgate.Options{TicketKey: []byte("secret")}, policyFor(t, needsApproval)
	a, b := newFixture(policy, opts), newFixture(policy, opts)
	b.serve(t, a.serve(t, "", nil, adapter.Result{}).State, yes, adapter.Result{})
	if b.wantOutcomes(t, "unapproved"); b.logged("TicketKey") != 1 {
		t.Errorf("log: %s", b.log.String())
	}
}

func TestARestartWithoutAStoreRevivesNoTicket(t *testing.T) {
	start := func() *fixture {
		opts := &callgate.Options{TicketKey: []byte("sixteen bytes or more"), Logger: slog.New(slog.DiscardHandler)}
		return &fixture{Guard: callgate.New(policyFor(t, `{"action": "require_approval"}`), opts)}
	}
	asked := start().serve(t, "", nil, adapter.Result{})
	if r := start().serve(t, asked.State, yes, adapter.Result{}).Refusal; r == nil || r.Outcome != callgate.Unapproved {
		t.Errorf("got %v", r)
	}
}
