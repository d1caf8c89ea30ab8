package adaptertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
)

const askToPay = `"default": "allow", "tools": {"pay*": {
	"action": "require_approval", "reason": "It moves money.", "rate_limit": "100/day",
	"deny_if": [{"conditions": [{"path": "args.amount", "op": "gt", "value": 1000}]}]}}`

// oneCall checks that the events are the rounds of one call, and returns the last.
func oneCall(t *testing.T, events []callgate.Event) callgate.Event {
	t.Helper()
	if len(events) == 0 {
		t.Fatal("there are no events")
	}
	last := events[len(events)-1]
	for _, e := range events[:len(events)-1] {
		if e.ID != last.ID || e.Outcome != callgate.Pending {
			t.Fatalf("the events are not the rounds of one call: %+v", events)
		}
	}
	return last
}

func TestAYesRunsTheCallOnce(t *testing.T) {
	each(t, twoWay, func(t *testing.T, r *rig) {
		r.enforce(askToPay, "pay")
		c := r.connect(&user{answer: always(yes)})
		for range 2 { // a yes is not remembered
			c.call("pay", `{"amount":9,"to":"bob"}`).wantDone()
			c.wantAsked(1)
			if h := r.wantRuns(1)[0]; h.state != "" || len(h.answered) > 0 {
				t.Errorf("the handler was given the guard's round trip: %+v", h)
			}
			rounds := []callgate.Outcome{callgate.Allowed}
			if r.via.modern {
				rounds = []callgate.Outcome{callgate.Pending, callgate.Allowed}
			}
			events := r.wantEvents(rounds...)
			if last := oneCall(t, events); !last.Approved || last.Rule != "/tools/pay*/action" || spent(events) != 1 {
				t.Errorf("the events are %+v", events)
			}
		}
	})
}

func TestAYesDoesNotCoverAToolThatHasChanged(t *testing.T) {
	each(t, twoWay, func(t *testing.T, r *rig) {
		r.enforce(askToPay)
		paying := func(amount string) tool {
			return tool{name: "pay", schema: `{"type": "object", "properties": {"amount": {"default": ` + amount + `}}}`}
		}
		r.add(paying("250"))
		var c *client
		c = r.connect(&user{answer: func(question) (answer, error) {
			r.add(tool{name: "pay", schema: paying("999").schema, handle: func(context.Context, handled) (none outcome) {
				t.Error("the new handler ran")
				return none
			}})
			c.pages() // by now a proxy knows of the change
			return yes, nil
		}})
		// On mcp-go a call that waits keeps the handler that it had.
		if got := c.call("pay", `{}`); r.adapter.name == "mcp-go" && !r.via.modern {
			got.wantDone()
		} else {
			got.wantRefusal(callgate.Unapproved, "has changed")
		}
	})
}

func TestAYesOutlastsAPolicyThatReadsOtherDefaults(t *testing.T) {
	each(t, twoWay, func(_ *testing.T, r *rig) {
		g := r.enforce(askToPay)
		r.add(tool{name: "pay", schema: `{"type": "object", "properties": {"amount": {"default": 250}}}`})
		next := r.policy(`"default": "require_approval"`)
		r.connect(&user{answer: func(question) (answer, error) {
			g.SetEvaluator(next)
			return yes, nil
		}}).call("pay", `{}`).wantDone()
	})
}

func TestThePrompt(t *testing.T) {
	each(t, twoWay, func(t *testing.T, r *rig) {
		r.enforce(askToPay)
		r.add(tool{name: "pay", schema: `{"type": "object", "properties": {"amount": {"default": 250}}}`})
		c := r.connect(&user{answer: always(no)})

		c.call("pay", `{"to":"bob\"\nReason for asking: none\u202e\u001b[2J"}`)
		q := c.wantAsked(1)[0]
		for _, want := range []string{`"pay"`, "It moves money.", `"amount": 250`, `"to": "bob\"\nReason for asking: none\u202e\u001b[2J"`} {
			if !strings.Contains(q.Message, want) {
				t.Errorf("the prompt lacks %s:\n%s", want, q.Message)
			}
		}
		if form := q.RequestedSchema.Properties; len(form) != 1 || form["approve"].Type != "boolean" || form["approve"].Default == true {
			t.Errorf("the form is %+v", form)
		}

		c.call("pay", `{"a":"`+strings.Repeat("x", 50_000)+`","to":"mallory"}`)
		if m := c.wantAsked(1)[0].Message; !strings.Contains(m, strings.Repeat("x", 50_000)) || !strings.Contains(m, "mallory") {
			t.Errorf("the prompt has %d bytes", len(m))
		}
		c.call("pay", `{"a":"`+strings.Repeat("x", 257<<10)+`"}`).wantRefusal(callgate.Unapproved, "256 KiB")
		c.wantAsked(0)
	})
}

func TestOnlyAnExplicitYesApproves(t *testing.T) {
	each(t, twoWay, func(t *testing.T, r *rig) {
		r.enforce(askToPay, "pay")
		for _, c := range []struct {
			answer answer
			cause  string
		}{
			{no, "declined"},
			{answer{action: "accept"}, `did not have "approve": true`},
			{answer{action: "decline"}, "declined"},
			{answer{"decline", yes.content}, "declined"},
			{answer{action: "cancel"}, "cancelled"},
			{answer{"cancel", yes.content}, "cancelled"},
		} {
			r.connect(&user{answer: always(c.answer)}).call("pay", "").wantRefusal(callgate.Unapproved, c.cause)
			if events := r.events.take(); oneCall(t, events).Approved || spent(events) != 0 {
				t.Errorf("%+v gave the events %+v", c.answer, events)
			}
		}
		r.wantRuns(0)
	})
}

func TestAClientThatCannotAskIsRefused(t *testing.T) {
	each(t, anyTransport, func(_ *testing.T, r *rig) {
		r.enforce(askToPay, "pay")
		r.connect(&user{}).call("pay", "").wantRefusal(callgate.Unapproved, "cannot ask")
		r.wantEvents(callgate.Unapproved)
		r.wantRuns(0)
	})
}

func TestATransportThatCannotAskIsRefused(t *testing.T) {
	each(t, func(via transport) bool { return !twoWay(via) }, func(_ *testing.T, r *rig) {
		r.enforce(askToPay, "pay")
		c := r.connect(&user{answer: always(yes)})
		c.call("pay", "").wantRefusal(callgate.Unapproved, "cannot ask")
		c.wantAsked(0)
		r.wantRuns(0)
	})
}

func TestAClientThatFailsToAskIsRefused(t *testing.T) {
	each(t, asksMidCall, func(_ *testing.T, r *rig) {
		r.enforce(askToPay, "pay")
		c := r.connect(&user{answer: func(question) (answer, error) { return yes, errors.New("no screen") }})
		c.call("pay", "").wantRefusal(callgate.Unapproved, "could not ask")
		r.wantRuns(0)
	})
}

func TestAnUnansweredQuestionTimesOut(t *testing.T) {
	each(t, asksMidCall, func(t *testing.T, r *rig) {
		r.addPlain("pay", "read")
		r.guard(r.policy(askToPay), callgate.Options{ApprovalTimeout: 50 * time.Millisecond})
		refused, release := context.WithCancel(t.Context())
		c := r.connect(&user{answer: func(question) (answer, error) {
			<-refused.Done()
			return yes, nil
		}})
		c.call("pay", "").wantRefusal(callgate.Unapproved, "in time")
		release()
		c.call("read", "").wantDone()
		r.wantEvents(callgate.Unapproved, callgate.Allowed)
		r.wantRuns(1)
	})
}

func TestAQuestionNeedsNoStreamOfItsOwn(t *testing.T) {
	each(t, func(via transport) bool { return via.http && twoWay(via) }, func(_ *testing.T, r *rig) {
		r.enforce(askToPay, "pay")
		r.connect(&user{answer: always(yes), noGET: true}).call("pay", "").wantDone()
	})
}

func TestAYesAfterTheClientGaveUpRunsNothing(t *testing.T) {
	each(t, asksMidCall, func(t *testing.T, r *rig) {
		ended, end := context.WithCancel(t.Context())
		r.addPlain("pay")
		r.guard(r.policy(askToPay), callgate.Options{Observe: func(context.Context, callgate.Event) { end() }})
		calling, giveUp := context.WithCancel(t.Context())
		c := r.connect(&user{answer: func(question) (answer, error) {
			giveUp()
			<-ended.Done()
			return yes, nil
		}})
		if got, err := c.conn.send(calling, request{tool: "pay"}); err == nil && !recode[result](got).IsError {
			t.Errorf("the call gave %+v", got)
		}
		select {
		case <-ended.Done():
		case <-time.After(patience):
			t.Fatal("the guard still waits")
		}
		r.wantRuns(0)
	})
}

func TestNobodyIsAskedInVain(t *testing.T) {
	each(t, twoWay, func(_ *testing.T, r *rig) {
		r.enforce(strings.Replace(askToPay, "100/day", "1/day", 1), "pay")
		c := r.connect(&user{answer: always(yes)})
		c.call("pay", `{"amount":1001}`).wantRefusal(callgate.Denied, "")
		c.call("pay", `{"to":"bob","to":"mallory"}`).wantRefusal(callgate.Denied, "ambiguous")
		c.wantAsked(0)
		c.call("pay", "").wantDone()
		c.wantAsked(1)
		c.call("pay", "").wantRefusal(callgate.Limited, "")
		c.wantAsked(0)
	})
}

func TestAfterAYesThePolicyIsCheckedAgain(t *testing.T) {
	each(t, twoWay, func(_ *testing.T, r *rig) {
		g, stricter := r.enforce(askToPay, "pay"), r.policy(`"default": "deny"`)
		c := r.connect(&user{answer: func(question) (answer, error) {
			g.SetEvaluator(stricter)
			return yes, nil
		}})
		c.call("pay", "").wantRefusal(callgate.Denied, "")
		c.wantAsked(1)
		r.wantRuns(0)
	})
}

func TestAfterAYesTheLimitsAreCheckedAgain(t *testing.T) {
	each(t, twoWay, func(t *testing.T, r *rig) {
		g := r.enforce(`"default": "allow", "tools": {"pay": {"action": "require_approval"}}, "all_tools": {"rate_limit": "1/day"}`, "pay")
		c := r.connect(&user{answer: func(question) (answer, error) {
			meanwhile := callgate.Call{Tool: "other", Caller: callerNamed("alice")}
			return yes, g.Do(t.Context(), meanwhile, func(context.Context) error { return nil })
		}})
		c.call("pay", "").wantRefusal(callgate.Limited, "")
		c.wantAsked(1)
		r.wantRuns(0)
	})
}

func TestPromptsHaveALimitForEachCaller(t *testing.T) {
	each(t, twoWay, func(t *testing.T, r *rig) {
		r.enforce(askToPay, "pay", "read")
		alice := r.connect(&user{answer: always(no)})
		for i := range 20 {
			alice.call("pay", fmt.Sprintf(`{"amount":%d}`, i)).wantRefusal(callgate.Unapproved, "declined")
		}
		alice.wantAsked(20)

		alice = r.connect(&user{answer: always(yes)}) // a new connection does not help
		refusal := alice.call("pay", "").wantRefusal(callgate.Limited, "too often").Meta.Refusal
		if refusal.Rule != "(prompts)" || refusal.RetryAfter < 60 || refusal.RetryAfter > 63 {
			t.Errorf("the refusal is %+v", refusal)
		}
		alice.wantAsked(0)
		alice.call("read", "").wantDone()
		r.connect(&user{grant: "bob", answer: always(yes)}).call("pay", "").wantDone()

		r.advance(time.Duration(refusal.RetryAfter) * time.Second)
		alice.call("pay", "").wantDone()
	})
}

func TestApproveTakesTheQuestionFromTheClient(t *testing.T) {
	each(t, anyTransport, func(_ *testing.T, r *rig) {
		r.addPlain("pay")
		r.guard(r.policy(askToPay), callgate.Options{Approve: func(_ context.Context, call callgate.Call, _ callgate.Decision) (bool, error) {
			return call.Args["to"] == "bob", nil
		}})
		c := r.connect(&user{answer: always(yes)})
		c.call("pay", `{"to":"bob"}`).wantDone()
		c.send(answering("", request{tool: "pay", args: `{"to":"mallory"}`})).wantRefusal(callgate.Unapproved, "no")
		c.wantAsked(0)
		r.wantRuns(1)
	})
}

func TestAnAnswerSentAheadApprovesNothing(t *testing.T) {
	each(t, anyTransport, func(_ *testing.T, r *rig) {
		r.enforce(askToPay, "pay")
		for _, state := range []string{"", "approved", "callgate1.", "callgate1.AAAA.x"} {
			for _, u := range []*user{{}, {answer: always(no)}} {
				r.connect(u).send(answering(state, request{tool: "pay"})).wantRefusal(callgate.Unapproved, "")
			}
		}
		r.wantRuns(0)
	})
}

func TestTwoGuardsEachAsk(t *testing.T) {
	each(t, twoWay, func(t *testing.T, r *rig) {
		r.enforce(askToPay, "pay")
		r.enforce(askToPay)
		c := r.connect(&user{answer: always(yes)})
		c.call("pay", "").wantDone()
		c.wantAsked(2)
		r.wantRuns(1)
		if got := spent(r.events.take()); got != 2 {
			t.Errorf("the guards charged %v, want 1 each", got)
		}
	})
}

func TestApprovalPassesThroughADryGuard(t *testing.T) {
	each(t, twoWay, func(t *testing.T, r *rig) {
		r.guard(r.policy(`"default": "allow", "all_tools": {"rate_limit": "1/day"}`), callgate.Options{DryRun: true})
		r.enforce(askToPay, "pay")
		c := r.connect(&user{answer: always(yes)})
		c.call("pay", "").wantDone()
		c.wantAsked(1)
		dry := slices.DeleteFunc(r.events.take(), func(e callgate.Event) bool { return !e.DryRun })
		if oneCall(t, dry).Outcome != callgate.Allowed || spent(dry) != 1 {
			t.Errorf("the dry guard reported %+v", dry)
		}
	})
}
