package rego_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/policytest"
)

// An organisation's Rego stands over a team's JSON, and the team tries to loosen it.

func bothOrders(t *testing.T, org, team callgate.Evaluator, steps ...step) {
	t.Helper()
	policytest.Run(t, callgate.All(org, team), nil, steps...)
	policytest.Run(t, callgate.All(team, org), nil, steps...)
}

func TestATeamCannotLoosenRules(t *testing.T) {
	org := parse(t, `
		allow if input.tool != "wire"
		hide if input.tool == "erase"
		deny contains "Too much." if input.args.amount > 500
		ask contains "Over 100." if input.args.amount > 100
		deny contains "Broken." if { input.tool == "broken"; to_number(input.tool) }
	`, nil)
	team := parseJSON(t, `{"version": "1", "default": "allow", "tools": {
		"wire": {}, "erase": {}, "broken": {}, "pay": {"action": "allow"}, "refund": {"action": "deny"}}}`)
	bothOrders(t, org, team,
		step{Tool: "pay", Want: callgate.Allowed},
		step{Tool: "wire", Want: callgate.Denied, Rule: "data.callgate.allow"},
		step{Tool: "erase", Want: callgate.Hidden},
		step{Tool: "broken", Want: callgate.Error},
		step{Tool: "pay", RawArgs: `{"amount": 501}`, Approve: true, Want: callgate.Denied, Rule: "data.callgate.deny"},
		step{Tool: "pay", RawArgs: `{"Amount": 501}`, Want: callgate.Denied, Rule: "(arguments)"},
		step{Tool: "pay", RawArgs: `{"amount": 101}`, Want: callgate.Unapproved, Rule: "data.callgate.ask"},
		step{Tool: "refund", Want: callgate.Denied, Rule: "/tools/refund/action"}, // it can tighten them
	)
}

func TestATeamCannotLoosenALimitOnTheSameTool(t *testing.T) {
	org := parse(t, `
		allow := true
		limits contains {"counter": "spend", "window": "day", "max": 100, "increment_from": "args.amount"}
	`, nil)
	for _, terms := range []string{
		`"max": 9000000000, "increment_from": "args.amount"`,
		`"max": 100, "increment": 0`,
		`"max": 100, "increment_from": "args.tip"`,
		`"max": 100, "increment_from": "args.amount", "refund": true`,
		`"max": 1000, "per": "args.tip"`,
		`"max": 1000, "scope": "session"`,
		`"max": 1000, "kind": "concurrent"`,
	} {
		t.Run(terms, func(t *testing.T) {
			team := parseJSON(t, `{"version": "1", "default": "allow", "all_tools": {"limits": [{"counter": "spend", "window": "day", `+terms+`}]}}`)
			bothOrders(t, org, team,
				step{Tool: "pay", RawArgs: `{"amount": 50, "tip": 1}`, Times: 2, Fail: true, Want: callgate.Allowed},
				step{Tool: "pay", RawArgs: `{"amount": 1, "tip": 0}`, Session: "new", Want: callgate.Limited},
			)
		})
	}
}

// Whatever the team does with the organisation's counter, on this tool or another,
// each call to pay that runs would also have run under the organisation's policy alone.
func TestATeamCannotLoosenACounter(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"fixed", "sliding", "bucket", "concurrent"} {
		t.Run(kind, func(t *testing.T) {
			org := parse(t, fmt.Sprintf(`
				allow := true
				limits contains {"counter": "c", "kind": %q, "window": "minute", "max": 3} if input.tool == "pay"
			`, kind), nil)
			paid, limited := 0, 0
			for seed := range uint64(40) {
				r := rand.New(rand.NewPCG(seed, 3))
				team := parseJSON(t, looseTeam(r, kind))
				now := time.Unix(0, 0)
				opts := callgate.Options{Now: func() time.Time { return now }}
				both, alone := quietGuard(callgate.All(org, team), opts), quietGuard(org, opts)

				// Calls nest, so that they hold their slots.
				var play func(depth int)
				play = func(depth int) {
					call := callgate.Call{Tool: pick(r, "pay", "other")}
					handler := func(context.Context) error {
						for depth < 5 && r.IntN(2) == 0 {
							play(depth + 1)
						}
						return pick(r, nil, errors.New("failed"))
					}
					err := both.Do(t.Context(), call, func(ctx context.Context) error {
						if call.Tool != "pay" {
							return handler(ctx)
						}
						paid++
						err := alone.Do(t.Context(), call, handler)
						if refusal, ok := errors.AsType[*callgate.Refusal](err); ok {
							t.Fatalf("seed %d: at %v a call ran that the organisation refuses: %v", seed, now.Unix(), refusal)
						}
						return err
					})
					if refusal, ok := errors.AsType[*callgate.Refusal](err); ok && refusal.Outcome == callgate.Limited {
						limited++
					}
				}
				for range 60 {
					now = now.Add(pick(r, 0, 0, time.Millisecond, time.Second, 7*time.Second, 21*time.Second))
					play(0)
				}
			}
			if paid < 100 || limited < 100 {
				t.Errorf("%d calls paid and %d were limited: too few to tell", paid, limited)
			}
		})
	}
}

func looseTeam(r *rand.Rand, kind string) string {
	limit := fmt.Sprintf(`{"counter": "c", "kind": %q, "window": "minute", "max": %d, "increment": %v`,
		kind, pick(r, 1, 3, 10, 9_000_000_000), pick(r, 0, 0.000001, 1))
	switch kind {
	case "bucket":
		limit += fmt.Sprintf(`, "burst": %d`, pick(r, 1, 3, 1000))
	case "fixed", "sliding":
		limit += `, "refund": true`
	}
	return fmt.Sprintf(`{"version": "1", "default": "allow", "tools": {%q: {"limits": [%s}]}}}`, pick(r, "pay", "other", "other"), limit)
}
