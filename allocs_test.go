//go:build !race

// The race detector makes sync.Pool drop items at random.

package callgate_test

import (
	"context"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
)

func TestAllowedCallAllocatesOnlyItsContext(t *testing.T) {
	policy := parse(t, `{"version": "1", "default": "deny", "all_tools": {"rate_limit": {"max": 1e9, "window": 60, "kind": "bucket"}}, "tools": {"create_*": {
		"require": [{"conditions": [
			{"path": "args.amount", "op": "lte", "value": 50000},
			{"path": "args.currency", "op": "in", "value": ["usd", "eur"]},
			{"path": "args.owner", "op": "eq", "value_from": "caller.grant"},
			{"path": "args.items[*].sku", "op": "regex", "value": "^[a-z]+$"},
			{"path": "args.reason", "op": "exists", "value": true}]}],
		"limits": [
			{"counter": "calls", "window": "minute", "max": 1e9, "kind": "sliding", "per": "args.currency"},
			{"counter": "spend", "window": "day", "max": 1e9, "increment_from": "args.amount", "refund": true}]}}}`)
	call := callgate.NewCall(mcp.NewTool("create_charge", mcp.WithNumber("amount"), mcp.WithString("currency"), mcp.WithArray("items")), map[string]any{
		"amount": 42.07, "currency": "usd", "owner": "alice", "reason": "order 42", "items": []any{map[string]any{"sku": "hat"}},
	})
	call.RawArgs = []byte(`{"amount": 42.07, "currency": "usd", "owner": "alice", "reason": "order\u002042", "items": [{"sku": "hat"}]}`)
	alice, guard := callgate.Caller{Grant: "alice"}, callgate.New(policy, &callgate.Options{Store: callgate.NewMemoryStore(nil)})

	for name, c := range map[string]struct {
		ctx    context.Context
		caller callgate.Caller
	}{
		"caller in the call":    {context.Background(), alice},
		"caller in the context": {callgate.WithCaller(t.Context(), alice), callgate.Caller{}},
	} {
		call.Caller = c.caller
		allocs := testing.AllocsPerRun(100, func() {
			if err := guard.Do(c.ctx, call, succeed); err != nil {
				t.Fatal(err)
			}
		})
		if allocs != 1 {
			t.Errorf("%s: %v allocations", name, allocs)
		}
	}
}

func TestADecisionAllocatesNothing(t *testing.T) {
	policy := policyFor(t, `{"require": [{"conditions": [{"path": "args.amount", "op": "lte", "value": 50000}]}], "rate_limit": "10/minute"}`)
	ctx, call := t.Context(), callgate.Call{Tool: "t", Args: map[string]any{"amount": 42.0}}
	allocs := testing.AllocsPerRun(100, func() {
		if d, err := policy.Evaluate(ctx, call); err != nil || d.Outcome != callgate.Allowed {
			t.Fatal(d, err)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
