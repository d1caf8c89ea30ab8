package adaptertest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
)

var payBob = request{tool: "pay", args: `{"amount":9,"to":"bob"}`}

// byHand connects a client that leaves each round trip to the test.
func (r *rig) byHand(grant string) *client {
	return r.connect(&user{grant: grant, answer: always(no), manual: true})
}

// ticket starts a call, and returns the state that comes with the guard's question.
func (c *client) ticket(req request) string {
	c.t.Helper()
	return c.send(req).wantQuestion(adapter.QuestionID)
}

// answering returns the request with a state and a yes for the guard.
func answering(state string, req request) request {
	req.state, req.answers = state, map[string]answer{adapter.QuestionID: yes}
	return req
}

func TestATicketWorksOnce(t *testing.T) {
	each(t, modern, func(_ *testing.T, r *rig) {
		r.enforce(askToPay, "pay")
		c := r.byHand("alice")
		approved := answering(c.ticket(payBob), payBob)
		var tries sync.WaitGroup
		for range 8 {
			tries.Go(func() { c.send(approved) })
		}
		tries.Wait()
		r.wantRuns(1)

		r.advance(5*time.Minute - time.Second)
		c.send(approved).wantRefusal(callgate.Unapproved, "already used")
		r.wantRuns(0)
	})
}

func TestANoSpendsTheTicket(t *testing.T) {
	each(t, modern, func(_ *testing.T, r *rig) {
		r.enforce(askToPay, "pay")
		c := r.byHand("alice")
		for _, answers := range []map[string]answer{
			nil,
			{"other": yes},
			{adapter.QuestionID: no},
			{adapter.QuestionID: {"accept", map[string]any{"approve": "true"}}},
			{adapter.QuestionID: {"accept", map[string]any{"approve": 1}}},
			{adapter.QuestionID: {"accept", map[string]any{"Approve": true}}},
		} {
			req := payBob
			req.state, req.answers = c.ticket(payBob), answers
			c.send(req).wantRefusal(callgate.Unapproved, "")
			c.send(answering(req.state, payBob)).wantRefusal(callgate.Unapproved, "already used")
		}
		r.wantRuns(0)
	})
}

func TestATicketExpires(t *testing.T) {
	each(t, modern, func(_ *testing.T, r *rig) {
		r.enforce(askToPay, "pay")
		c := r.byHand("alice")
		first, second := c.ticket(payBob), c.ticket(payBob)
		r.advance(5*time.Minute - time.Second)
		c.send(answering(first, payBob)).wantDone()
		r.advance(time.Second)
		c.send(answering(second, payBob)).wantRefusal(callgate.Unapproved, "too late")
		r.wantRuns(1)
	})
}

func TestATicketIsForOneCall(t *testing.T) {
	each(t, modern, func(_ *testing.T, r *rig) {
		r.enforce(askToPay, "pay", "pay_more")
		c := r.byHand("alice")
		ticket := c.ticket(payBob)
		for _, other := range []request{
			{tool: "pay_more", args: payBob.args},
			{tool: "pay"},
			{tool: "pay", args: `{"amount":900,"to":"bob"}`},
			{tool: "pay", args: `{"amount":9,"to":"mallory"}`},
			{tool: "pay", args: `{"amount":9,"to":"bob","twice":true}`},
		} {
			c.send(answering(ticket, other)).wantRefusal(callgate.Unapproved, "not for this call")
		}
		r.byHand("mallory").send(answering(ticket, payBob)).wantRefusal(callgate.Unapproved, "not for this call")
		c.send(answering(ticket, request{tool: "pay", args: `{"amount":9,"to":"mallory","to":"bob"}`})).wantRefusal(callgate.Denied, "ambiguous")
		large := c.ticket(request{tool: "pay", args: `{"to":9007199254740992}`})
		c.send(answering(large, request{tool: "pay", args: `{"to":9007199254740993}`})).wantRefusal(callgate.Unapproved, "not for this call")
		r.wantRuns(0)

		// None of that spent it, and a client may encode the same arguments anew.
		c.send(answering(ticket, request{tool: "pay", args: `{"to":"\u0062ob","amount":9}`})).wantDone()
	})
}

func TestAChangedTicketApprovesNothing(t *testing.T) {
	each(t, sessionless, func(t *testing.T, r *rig) {
		r.addPlain("pay")
		r.guard(r.policy(askToPay), callgate.Options{PromptsPerMinute: 1000})
		c := r.byHand("alice")
		ticket := c.ticket(payBob)
		forgeries := []string{ticket + "x", ticket[:len(ticket)/2]}
		for i := range len(ticket) - 1 {
			other := "A"
			if ticket[i] == 'A' {
				other = "B"
			}
			forgeries = append(forgeries, ticket[:i]+other+ticket[i+1:])
		}
		for _, forged := range forgeries {
			// It is refused, or taken for a new call and asked about.
			if got := c.send(answering(forged, payBob)); got.Meta.Refusal.Outcome != callgate.Unapproved && got.ResultType != "input_required" {
				t.Fatalf("%s gave %+v", forged, got)
			}
		}
		r.wantRuns(0)
		c.send(answering(ticket, payBob)).wantDone()
	})
}

func TestReplicasShareTickets(t *testing.T) {
	each(t, sessionless, func(t *testing.T, r *rig) {
		store := callgate.NewMemoryStore(nil)
		start := func(r *rig, name, key string) *client {
			r.addPlain("pay")
			r.guard(r.policy(askToPay), callgate.Options{Server: name, Store: store, TicketKey: []byte(strings.Repeat(key, 16))})
			return r.byHand("alice")
		}
		twin := r.replica()
		first, second := start(r, "shop", "k"), start(twin, "shop", "k")
		approved := answering(first.ticket(payBob), payBob)

		start(r.replica(), "shop", "x").send(approved).wantRefusal(callgate.Unapproved, "not for this call")
		start(r.replica(), "bank", "k").send(approved).wantRefusal(callgate.Unapproved, "not for this call")
		second.send(approved).wantDone()
		oneCall(t, append(r.wantEvents(callgate.Pending), twin.wantEvents(callgate.Allowed)...))
		first.send(approved).wantRefusal(callgate.Unapproved, "already used")
		r.wantRuns(0)
	})
}

// The handler's state looks like a ticket in part, and must come back whole.
const wizardState = "step.1/é."

// wizard returns a tool that asks a question of its own before it ends as given.
func wizard(name string, end outcome) tool {
	return tool{name: name, handle: func(_ context.Context, h handled) outcome {
		if h.state != wizardState || !slices.Equal(h.answered, []string{"colour"}) {
			return outcome{ask: "colour", state: wizardState}
		}
		return end
	}}
}

func continuing(state string, req request) request {
	req.state, req.answers = state, map[string]answer{"colour": {action: "accept"}}
	return req
}

// agreeable approves, and accepts the handler's empty form.
func agreeable(q question) (answer, error) {
	if q.Message == handlerQuestion {
		return answer{action: "accept"}, nil
	}
	return yes, nil
}

const onceADay = `"default": "allow", "tools": {"pay": {"action": "require_approval"}},
	"all_tools": {"limits": [{"counter": "calls", "window": "day", "max": 1, "refund": true}]}`

func TestRoundTripsAreChargedOnce(t *testing.T) {
	for name, questions := range map[string]int{"run": 1, "pay": 2} {
		t.Run(name, func(t *testing.T) {
			each(t, twoWay, func(t *testing.T, r *rig) {
				r.enforce(onceADay)
				r.add(wizard(name, outcome{}))
				c := r.connect(&user{answer: agreeable})
				c.call(name, `{"n":1}`).wantDone()
				c.wantAsked(questions)
				r.wantRuns(2)
				events := r.events.take()
				if last := oneCall(t, events); last.Outcome != callgate.Allowed || last.Approved != (name == "pay") || spent(events) != 1 {
					t.Errorf("the events are %+v", events)
				}
				c.call(name, `{"n":1}`).wantRefusal(callgate.Limited, "")
			})
		})
	}
}

func TestAFailedLastRoundRefundsTheFirst(t *testing.T) {
	each(t, twoWay, func(t *testing.T, r *rig) {
		r.enforce(onceADay, "run")
		r.add(wizard("pay", outcome{isError: true}))
		c := r.connect(&user{answer: agreeable})
		if got := c.call("pay", ""); !got.IsError || got.Meta.Refusal.Outcome != "" {
			t.Fatalf("got %+v, want the handler's failure", got)
		}
		c.call("run", "").wantDone()
		c.call("run", "").wantRefusal(callgate.Limited, "")
	})
}

func TestClaimingToContinueIsNotFree(t *testing.T) {
	each(t, anyTransport, func(_ *testing.T, r *rig) {
		r.enforce(onceADay)
		r.add(wizard("run", outcome{}))
		c := r.connect(&user{})
		c.send(continuing(wizardState, request{tool: "run"})).wantDone()
		for _, state := range []string{wizardState, "callgate1.." + wizardState, "callgate1.AAAA." + wizardState} {
			c.send(continuing(state, request{tool: "run"})).wantRefusal(callgate.Limited, "")
		}
		r.wantRuns(1)
	})
}

func TestAContinuationIsForOneCallAndWorksOnce(t *testing.T) {
	each(t, modern, func(_ *testing.T, r *rig) {
		r.enforce(onceADay, "other")
		r.add(wizard("run", outcome{}))
		c, run := r.byHand("alice"), request{tool: "run", args: `{"n":1}`}
		state := c.send(run).wantQuestion("colour")
		r.wantRuns(1)

		c.send(continuing(state, request{tool: "run", args: `{"n":2}`})).wantRefusal(callgate.Limited, "")
		c.send(continuing(state, request{tool: "other", args: run.args})).wantRefusal(callgate.Limited, "")
		c.send(continuing(state+"x", run)).wantRefusal(callgate.Limited, "")
		c.send(continuing(state, run)).wantDone()
		c.send(continuing(state, run)).wantRefusal(callgate.Unapproved, "already used")
		r.wantRuns(1)
	})
}

func TestAContinuationIsNoApproval(t *testing.T) {
	each(t, modern, func(_ *testing.T, r *rig) {
		g := r.enforce(`"default": "allow"`)
		r.add(wizard("pay", outcome{}))
		c := r.byHand("alice")
		state := c.send(payBob).wantQuestion("colour")
		g.SetEvaluator(r.policy(askToPay))
		c.ticket(answering(state, payBob))
		r.wantRuns(1)
	})
}

func TestRoundTripsAreNotFreeWithoutEnd(t *testing.T) {
	each(t, modern, func(t *testing.T, r *rig) {
		r.enforce(onceADay)
		r.add(wizard("run", outcome{}))
		c, run := r.byHand("alice"), request{tool: "run"}
		for range 50 {
			got := c.send(run)
			if got.IsError {
				got.wantRefusal(callgate.Limited, "")
				return
			}
			run.state = got.wantQuestion("colour")
		}
		t.Error("one charge paid for 50 rounds")
	})
}
