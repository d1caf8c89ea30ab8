package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	opa "github.com/open-policy-agent/opa/v1/rego"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/rego"
)

// workloadRego is the workload's policy in Rego, with more conditions if any are given.
func workloadRego(tools int, more string) string {
	var src strings.Builder
	src.WriteString(`package callgate

default allow := false

limits := [
	{"counter": "calls", "window": "minute", "max": 9000000000},
	{"counter": "spend", "window": "day", "max": 9000000000, "increment_from": "args.amount"},
]
`)
	for i := range tools {
		fmt.Fprintf(&src, `
allow if {
	input.tool == %q
	input.args.amount <= 50000
	input.args.currency in {"usd", "eur"}
	input.args.reason
	%s
}
`, toolName(i), more)
	}
	return src.String()
}

// BenchmarkRego sets Evaluate against a stock prepared query for the same two rules.
func BenchmarkRego(b *testing.B) { benchmarkRego(b, workloadRego(50, "")) }

// BenchmarkRegoSlowBuiltin adds a built-in that may outlast the deadline, so Evaluate needs another goroutine.
func BenchmarkRegoSlowBuiltin(b *testing.B) {
	benchmarkRego(b, workloadRego(50, `glob.match("cus_*", [], input.args.customer)`))
}

func benchmarkRego(b *testing.B, src string) {
	ctx := context.Background()
	policy, err := rego.Parse("policy.rego", []byte(src), nil)
	if err != nil {
		b.Fatal(err)
	}
	call := callgate.Call{
		Tool: "create_charge", Args: chargeArgs(), RawArgs: json.RawMessage(chargeJSON),
		Caller: callgate.Caller{Grant: "alice"},
	}
	query, err := opa.New(opa.Query("data.callgate"), opa.Module("policy.rego", src)).PrepareForEval(ctx)
	if err != nil {
		b.Fatal(err)
	}
	input := map[string]any{
		"tool": "create_charge", "args": chargeArgs(), "annotations": map[string]any{},
		"caller": map[string]any{"grant": "alice", "session": "", "claims": map[string]any{}},
	}
	race(b, 500,
		contender{"prepared", func() error {
			results, err := query.Eval(ctx, opa.EvalInput(input))
			return check(err == nil && results[0].Expressions[0].Value.(map[string]any)["allow"] == true, err)
		}},
		contender{"callgate", func() error {
			d, err := policy.Evaluate(ctx, call)
			return check(d.Outcome == callgate.Allowed && len(d.Limits) == 2, err)
		}},
	)
}

// BenchmarkRegoMemory reports how much the heap grows over calls that each have
// other arguments and another limit. Run it with -benchtime 1000000x.
func BenchmarkRegoMemory(b *testing.B) {
	policy, err := rego.Parse("policy.rego", []byte(`package callgate
		allow if regex.match("^cus_", input.args.customer)
		limits := [{"counter": "spend", "window": "day", "max": 9000000000, "increment": input.args.amount}]`), nil)
	if err != nil {
		b.Fatal(err)
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before := heap()
	for n := 0; b.Loop(); n++ {
		customer := fmt.Sprint("cus_", n)
		call := callgate.Call{Tool: "create_charge", Args: map[string]any{"amount": n, "customer": customer, customer: true}}
		if d, err := policy.Evaluate(context.Background(), call); d.Outcome != callgate.Allowed {
			b.Fatal(d, err)
		}
	}
	b.ReportMetric((heap()-before)/1024, "KiB-grown")
	runtime.KeepAlive(policy)
}
