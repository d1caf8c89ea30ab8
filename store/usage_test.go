package store_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store"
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

// A label whose memory has no scope is held for the grant, and for longer in the session that set it.
func TestSessionsAndTheBound(t *testing.T) {
	policy, err := callgate.Parse("policy.json", []byte(`{"version": "1", "default": "deny", "memory": {"untrusted": {}, "seen": {}}, "tools": {
		"read": {"labels": ["untrusted"], "remember": [{"as": "seen", "from": "args.ids[*]"}],
			"limits": [{"counter": "each", "window": "week", "max": 1, "scope": "session", "per": "args.page"}]},
		"send": {"deny_if": [{"after": ["untrusted"]}]}}}`))
	must(t, err)
	test := func(t *testing.T, newStore func(*testing.T) callgate.Store) {
		now, ctx := start, t.Context()
		g := callgate.New(policy, &callgate.Options{
			Server: "shop", Store: newStore(t), StoreTimeout: time.Minute, Now: func() time.Time { return now }, Logger: slog.New(slog.DiscardHandler),
		})
		in := func(session string) callgate.Call {
			return callgate.Call{Caller: callgate.Caller{Grant: "g", Session: session}}
		}
		want := func(session, tool string, outcome callgate.Outcome) {
			t.Helper()
			if got := tryAs(g, in(session).Caller, tool, map[string]any{"ids": []any{1, 2, 3}, "page": 1}); got.Outcome != outcome {
				t.Fatalf("%s in session %s: got %+v, want %s", tool, session, got, outcome)
			}
		}
		wantBound := func(counters, values int) func(callgate.Usage, error) {
			return func(u callgate.Usage, err error) {
				t.Helper()
				if want := (store.Bound{Counters: counters, MaxCounters: 10_000, Values: values, MaxValues: 100_000}); u.Bound != want || err != nil {
					t.Fatalf("got %+v, %v; want %+v", u.Bound, err, want)
				}
			}
		}
		for _, session := range []string{"a", "b", "c", "d"} {
			want(session, "read", callgate.Allowed)
		}
		now = now.Add(time.Hour)
		for session, ends := range map[string]time.Duration{"": 23 * time.Hour, "a": 30*24*time.Hour - time.Hour} {
			u, err := g.Usage(ctx, in(session))
			wantBound(4*3, 4*2)(u, err)
			if i := slices.IndexFunc(u.Memory, func(m callgate.MemoryUsage) bool { return m.Labelled }); i < 0 || u.Memory[i].EndsIn != ends {
				t.Errorf("session %q: got %+v, want a label that ends in %v", session, u.Memory, ends)
			}
		}

		must(t, errors.Join(g.EndSession(ctx, in("a").Caller), g.EndSession(ctx, in("").Caller)))
		wantBound(3*3, 3*2)(g.Reset(ctx, in(""), &callgate.ResetOptions{DryRun: true}))
		want("new", "send", callgate.Denied)

		_, err := g.Reset(ctx, in("b"), nil)
		must(t, err)
		want("b", "send", callgate.Allowed)
		want("c", "send", callgate.Denied)
		want("c", "read", callgate.Limited)

		wantBound(2*3, 2*2)(g.Reset(ctx, in(""), nil))
		wantBound(0, 0)(g.Usage(ctx, in("")))
		want("c", "send", callgate.Allowed)
		want("d", "read", callgate.Allowed)
	}
	t.Run("memory", func(t *testing.T) { test(t, func(*testing.T) callgate.Store { return callgate.NewMemoryStore(nil) }) })
	eachStore(t, test)
}

// unwritable is a store that cannot remember.
type unwritable struct{ callgate.Store }

func (unwritable) Remember(context.Context, time.Time, string, []store.Fact) error {
	return store.ErrFull
}

func TestCallWhoseLabelCannotBeWrittenIsNotCharged(t *testing.T) {
	test := func(t *testing.T, newStore func(*testing.T) callgate.Store) {
		g := usageGuard(t, unwritable{newStore(t)})
		if got := try(g, "alice", "pay", map[string]any{"amount": 1, "to": "x"}); got.Outcome != callgate.Error {
			t.Fatalf("got %+v", got)
		}
		u, err := g.Usage(t.Context(), callgate.Call{Caller: callgate.Caller{Grant: "alice"}})
		wantUsage(t, u, err, "payees 1/5 1h0m0s") // another call may have used the value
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
		g := usageGuard(t, callgate.NewMemoryStore(nil))
		call := callgate.Call{Tool: "pay", RawArgs: fmt.Appendf(nil, `{"amount": %v, "to": "x"}`, spent)}
		must(t, g.Do(t.Context(), call, func(context.Context) error { return nil }))
		if u, err := g.Usage(t.Context(), call); err != nil || u.Counters[0].Spent != spent {
			t.Errorf("after spending %v: got %+v, %v", spent, u.Counters[0], err)
		}
	}
}
