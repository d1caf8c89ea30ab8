package store_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/callgate/callgate"
)

const usagePolicy = `{
	"version": "1", "default": "deny",
	"memory": {"untrusted": {"scope": "grant"}, "seen": {"scope": "grant"}, "alarm": {"scope": "server"}},
	"tools": {
		"pay": {
			"labels": ["untrusted", "alarm"], "remember": [{"as": "seen", "from": "args.to"}],
			"require": [{"conditions": [{"path": "args.amount", "op": "gt", "value": 0}]}],
			"limits": [
				{"counter": "spend", "window": "day", "max": 9000000000, "increment_from": "args.amount"},
				{"counter": "sliding", "kind": "sliding", "window": "hour", "max": 5},
				{"counter": "bucket", "kind": "bucket", "window": "hour", "max": 60, "burst": 5},
				{"counter": "payees", "kind": "distinct", "window": "hour", "max": 5, "per": "args.to"},
				{"counter": "each", "window": "hour", "max": 5, "per": "args.to"},
				{"counter": "all", "window": "hour", "max": 50, "scope": "server"}]},
		"run": {"limits": [{"counter": "running", "kind": "concurrent", "window": "hour", "max": 2}]}}}`

func usageGuard(t *testing.T, store callgate.Store) *callgate.Guard {
	policy, err := callgate.Parse("policy.json", []byte(usagePolicy))
	must(t, err)
	return callgate.New(policy, &callgate.Options{Server: "shop", Store: store, StoreTimeout: time.Minute, Now: func() time.Time { return start }})
}

// wantUsage compares the counters that have spent something, and the memory that holds something.
func wantUsage(t *testing.T, u callgate.Usage, err error, want ...string) {
	t.Helper()
	must(t, err)
	var got []string
	for _, c := range u.Counters {
		if c.Spent > 0 {
			got = append(got, fmt.Sprintf("%s %v/%v %v", c.Key.Counter, c.Spent, c.Max, c.ResetsIn.Round(time.Second)))
		}
	}
	for _, m := range u.Memory {
		if m.Labelled || m.Remembered {
			got = append(got, fmt.Sprintf("%s %t %t", m.Name, m.Labelled, m.Remembered))
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestUsageAndReset(t *testing.T) {
	test := func(t *testing.T, newStore func(*testing.T) callgate.Store) {
		g, ctx := usageGuard(t, newStore(t)), t.Context()
		for _, c := range [][2]string{{"alice", "x"}, {"alice", "x"}, {"alice", "y"}, {"bob", "x"}} {
			if got := try(g, c[0], "pay", map[string]any{"amount": 10.25, "to": c[1]}); got.Outcome != callgate.Allowed {
				t.Fatal(&got)
			}
		}
		var (
			alice  = callgate.Call{Caller: callgate.Caller{Grant: "alice"}}
			toX    = callgate.Call{Caller: alice.Caller, Tool: "pay", Args: map[string]any{"to": "x"}} // the policy would refuse it
			own    = []string{"spend 30.75/9000000000 12h0m0s", "sliding 3/5 1h0m0s", "bucket 3/5 3m0s", "payees 2/5 1h0m0s"}
			held   = []string{"untrusted true false", "seen false true"}
			shared = []string{"all 4/50 1h0m0s", "alarm true false"}
		)
		must(t, g.Do(ctx, callgate.Call{Tool: "run", Caller: alice.Caller}, func(context.Context) error {
			u, err := g.Usage(ctx, alice)
			wantUsage(t, u, err, slices.Concat(own, held, shared, []string{"running 1/2 1h0m0s"})...)
			if !slices.Equal(u.Omitted, []string{"/tools/pay/limits/4"}) {
				t.Errorf("omitted: %q", u.Omitted)
			}
			return nil
		}))
		u, err := g.Usage(ctx, toX)
		wantUsage(t, u, err, slices.Concat(own, held, shared, []string{"each 2/5 1h0m0s"})...)

		u, err = g.Reset(ctx, alice, nil)
		wantUsage(t, u, err, slices.Concat(own, held)...)
		u, err = g.Reset(ctx, toX, &callgate.ResetOptions{Shared: true})
		wantUsage(t, u, err, "each 2/5 1h0m0s", shared[0])
		u, err = g.Reset(ctx, alice, &callgate.ResetOptions{Shared: true})
		wantUsage(t, u, err, shared[1])
		u, err = g.Usage(ctx, toX)
		wantUsage(t, u, err)
		u, err = g.Usage(ctx, callgate.Call{Caller: callgate.Caller{Grant: "bob"}})
		wantUsage(t, u, err, slices.Concat(held, []string{"spend 10.25/9000000000 12h0m0s", "sliding 1/5 1h0m0s", "bucket 1/5 1m0s", "payees 1/5 1h0m0s"})...)
	}
	t.Run("memory", func(t *testing.T) { test(t, func(*testing.T) callgate.Store { return callgate.NewMemoryStore(nil) }) })
	eachStore(t, test)
}

func TestUsageIsExactToAMillionth(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	amounts := map[callgate.Amount]bool{1: true, callgate.Unit: true, callgate.Unit + 1: true, 16*callgate.Unit - 1: true, 9e9 * callgate.Unit: true}
	for range 100 {
		amounts[1+callgate.Amount(random.Int64N(1<<random.IntN(50)))] = true
	}
	for spent := range maps.Keys(amounts) {
		g := usageGuard(t, nil)
		call := callgate.Call{Tool: "pay", RawArgs: fmt.Appendf(nil, `{"amount": %v, "to": "x"}`, spent)}
		must(t, g.Do(t.Context(), call, func(context.Context) error { return nil }))
		if u, err := g.Usage(t.Context(), call); err != nil || u.Counters[0].Spent != spent {
			t.Errorf("after spending %v: got %+v, %v", spent, u.Counters[0], err)
		}
	}
}
