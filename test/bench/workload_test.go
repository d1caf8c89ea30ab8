package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/callgate/callgate"
)

// The workload: a policy of many tools, and a call that meets three conditions and two limits.

const chargeJSON = `{"amount":4200,"currency":"usd","customer":"cus_123","reason":"order 42"}`

func chargeArgs() map[string]any {
	return map[string]any{"amount": 4200.0, "currency": "usd", "customer": "cus_123", "reason": "order 42"}
}

func toolName(i int) string {
	if i == 0 {
		return "create_charge"
	}
	return fmt.Sprintf("tool_%d", i)
}

const workloadRules = `{
  "require": [{"conditions": [
    {"path": "args.amount", "op": "lte", "value": 50000},
    {"path": "args.currency", "op": "in", "value": ["usd", "eur"]},
    {"path": "args.reason", "op": "exists", "value": true}]}],
  "limits": [
    {"counter": "calls", "window": "minute", "max": 9000000000},
    {"counter": "spend", "window": "day", "max": 9000000000, "increment_from": "args.amount"}]}`

func workloadSource(tools int) []byte {
	blocks := make([]string, tools)
	for i := range blocks {
		blocks[i] = fmt.Sprintf("%q: %s", toolName(i), workloadRules)
	}
	return []byte(`{"version": "1", "default": "deny", "tools": {` + strings.Join(blocks, ",") + `}}`)
}

func mustParse(b *testing.B, src []byte) *callgate.Policy {
	b.Helper()
	policy, err := callgate.Parse("policy.json", src)
	if err != nil {
		b.Fatal(err)
	}
	return policy
}
