package callgate_test

import (
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/policytest"
)

func TestAllGivesTheStrictestAnswer(t *testing.T) {
	laxestFirst := []callgate.Outcome{callgate.Allowed, callgate.Unapproved, callgate.Denied, callgate.Error, callgate.Hidden}
	answering := func(o callgate.Outcome) decide {
		if o == callgate.Error {
			return func(callgate.Call) (callgate.Decision, error) { return callgate.Decision{}, errors.New("broken") }
		}
		return always(callgate.Decision{Outcome: o})
	}
	for i, a := range laxestFirst {
		for j, b := range laxestFirst {
			both, want := callgate.All(answering(a), answering(b)), laxestFirst[max(i, j)]
			wantDo(t, newFixture(both, callgate.Options{}), callT, want)
			if visible, _ := both.Visible(t.Context(), callT); visible != (max(i, j) < 3) {
				t.Errorf("%s and %s: visible is %v", a, b, visible)
			}
		}
	}
	wantDo(t, callgate.New(callgate.All(allowAll(t), always(callgate.Decision{})), nil), callT, callgate.Denied)
	panicking := callgate.All(callgate.Select(func(callgate.Caller) callgate.Evaluator { panic("no role") }), answering(callgate.Hidden))
	wantDo(t, newFixture(panicking, callgate.Options{}), callT, callgate.Hidden)
	if visible, err := panicking.Visible(t.Context(), callT); visible || err != nil {
		t.Errorf("visible is %v, %v", visible, err)
	}
	wantDo(t, callgate.New(callgate.All(), nil), callT, callgate.Hidden)
	wantDo(t, callgate.New(callgate.All(allowAll(t), nil), nil), callT, callgate.Hidden)
}

func TestAllChargesASharedCounterByTheStricterTerms(t *testing.T) {
	org := policyFor(t, `{"limits": [{"counter": "c", "window": "day", "max": 4, "increment": 2}]}`)
	team := policyFor(t, `{"limits": [{"counter": "c", "window": "day", "max": 100, "increment": 0, "refund": true}]}`)
	for _, both := range []callgate.Evaluator{callgate.All(org, team), callgate.All(team, org)} {
		policytest.Run(t, both, nil,
			policytest.Step{Tool: "t", Fail: true, Times: 2, Want: callgate.Allowed},
			policytest.Step{Tool: "t", Want: callgate.Limited, Reason: "allows 4 per day"},
		)
	}
}

func TestManyLimitsAreEachChargedOnce(t *testing.T) {
	var limits []callgate.Limit
	for i := range 80 {
		limits = append(limits, callgate.Limit{Counter: "c", PerValue: strconv.Itoa(i % 40), Window: time.Hour, Max: callgate.Unit})
	}
	for first := range 5 { // each call has them in other places than the one before
		f := newFixture(limitedBy(limits[first:]...), callgate.Options{})
		if wantDo(t, f, callT, callgate.Allowed); len(f.events[0].Charged) != 40 {
			t.Errorf("%d charges", len(f.events[0].Charged))
		}
	}
}

func TestAnotherToolCannotRefillABucket(t *testing.T) {
	bucket := func(tool, most string) *callgate.Policy {
		return parse(t, `{"version": "1", "default": "allow", "tools": {"`+tool+`": {"limits": [{"counter": "c", "kind": "bucket", "window": "hour", "max": `+most+`}]}}}`)
	}
	policytest.Run(t, callgate.All(bucket("guarded", "2"), bucket("loose", "1e9")), nil,
		policytest.Step{Tool: "guarded", Times: 2, Want: callgate.Allowed},
		policytest.Step{Tool: "loose", After: time.Second, Want: callgate.Allowed},
		policytest.Step{Tool: "loose", After: time.Second, Want: callgate.Allowed},
		policytest.Step{Tool: "guarded", After: time.Second, Want: callgate.Limited},
	)
}

func TestASlowerBucketDoesNotOpenTheWayForAFasterOne(t *testing.T) {
	bucket := func(tool, terms string) *callgate.Policy {
		return parse(t, `{"version": "1", "default": "allow", "tools": {"`+tool+`": {"limits": [{"counter": "c", "kind": "bucket", "window": "day", `+terms+`}]}}}`)
	}
	policytest.Run(t, callgate.All(bucket("pay", `"max": 10`), bucket("slow", `"max": 9, "increment": 0.001`), bucket("fast", `"max": 9e6`)), nil,
		policytest.Step{Tool: "slow", Want: callgate.Allowed},
		policytest.Step{Tool: "pay", Times: 9, Want: callgate.Allowed},
		policytest.Step{Tool: "fast", After: time.Minute, Want: callgate.Allowed},
		policytest.Step{Tool: "pay", After: time.Minute, Want: callgate.Limited},
	)
}

func TestRaisedRefillTakesEffectUnderLoad(t *testing.T) {
	limit := func(most string) *callgate.Policy {
		return policyFor(t, `{"rate_limit": {"kind": "bucket", "window": "minute", "max": `+most+`}}`)
	}
	f := newFixture(limit("6"), callgate.Options{})
	admitted := 0
	for second := range 180 {
		switch second {
		case 10:
			f.SetEvaluator(limit("60"))
		case 120:
			admitted = 0
		}
		for f.Do(t.Context(), callT, succeed) == nil {
			admitted++
		}
		f.add(time.Second)
	}
	if admitted != 60 {
		t.Errorf("admitted %d in the third minute", admitted)
	}
}

func TestOneCallersListNeverReachesAnother(t *testing.T) {
	only := func(tool string) *callgate.Policy {
		return parse(t, `{"version": "1", "default": "deny", "hide_denied": true, "tools": {"`+tool+`": {}}}`)
	}
	roles := map[string]*callgate.Policy{"reader": only("read"), "writer": only("write")}
	guard := callgate.New(callgate.Select(func(c callgate.Caller) callgate.Evaluator { return roles[c.Claims["role"].(string)] }), nil)
	s := server.NewMCPServer("test", "1", guard.Install)
	s.AddTool(mcp.NewTool("read"), new(runs).handle)
	s.AddTool(mcp.NewTool("write"), new(runs).handle)

	var callers sync.WaitGroup
	for role, want := range map[string]string{"reader": "read", "writer": "write", "guest": ""} {
		c := transports["HTTP 2026-07-28"](t, s, &callgate.Caller{Grant: role, Claims: map[string]any{"role": role}})
		callers.Go(func() {
			for range 30 {
				if got := listed(t, c); got != want {
					t.Errorf("%s saw %q", role, got)
				}
			}
		})
	}
	callers.Wait()
}
