package bench

import (
	"context"
	"strings"
	"testing"

	"github.com/callgate/callgate"
)

// BenchmarkMemory adds to the workload one test of a label, and one lookup among many values.
func BenchmarkMemory(b *testing.B) {
	const lookups = `"deny_if": [{"after": ["untrusted"]}, {"conditions": [{"path": "args.customer", "op": "not_in", "value_from": "memory.customers"}]}], "limits"`
	source := strings.Replace(string(workloadSource(50)), `"limits"`, lookups, 1)
	source = strings.Replace(source, `"tools"`, `"memory": {"untrusted": {}, "customers": {"for": "8000h"}}, "tools"`, 1)
	alice := callgate.Caller{Grant: "alice"}
	ctx, call := context.Background(), callgate.Call{Tool: "create_charge", Args: chargeArgs(), Caller: alice}
	holding := func(values int) func() error {
		guard := callgate.New(mustParse(b, []byte(source)), &callgate.Options{Now: steppingClock(), Store: callgate.NewMemoryStore(nil)})
		customers := []any{"cus_123"}
		for i := 1; i < values; i++ {
			customers = append(customers, i)
		}
		if err := guard.Remember(callgate.WithCaller(ctx, alice), "customers", customers...); err != nil {
			b.Fatal(err)
		}
		return func() error { return guard.Do(ctx, call, succeed) }
	}
	plain := workloadGuard(b)
	race(b, 2000,
		contender{"without", func() error { return plain.Do(ctx, call, succeed) }},
		contender{"one", holding(1)},
		contender{"9999", holding(9999)},
	)
}
