package rego_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing/fstest"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/rego"
)

func Example() {
	policy, err := rego.Parse("policy.rego", []byte(`package callgate

allow if input.tool == "create_charge"

deny contains "At most $500." if input.args.amount > 50000

limits contains {"counter": "spend", "window": "day", "max": 60000, "increment_from": "args.amount"}
`), nil)
	if err != nil {
		log.Fatal(err)
	}
	noon := time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)
	guard := callgate.New(policy, &callgate.Options{Store: callgate.NewMemoryStore(nil), Now: func() time.Time { return noon }})

	for _, amount := range []int{40000, 90000, 40000} {
		call := callgate.Call{Tool: "create_charge", Args: map[string]any{"amount": amount}}
		err := guard.Do(context.Background(), call, func(context.Context) error {
			fmt.Println("charged", amount)
			return nil
		})
		if refusal, ok := errors.AsType[*callgate.Refusal](err); ok {
			fmt.Println(refusal.Outcome, "by", refusal.Rule)
		}
	}
	// Output:
	// charged 40000
	// denied by data.callgate.deny
	// limited by data.callgate.limits/spend
}

func ExampleLoadFS() {
	files := fstest.MapFS{ // or an embed.FS
		"policy/main.rego": {Data: []byte("package callgate\n\nallow if input.tool in data.tools")},
		"policy/data.json": {Data: []byte(`{"tools": ["search"]}`)},
	}
	policy, err := rego.LoadFS(files, "policy", nil)
	if err != nil {
		log.Fatal(err)
	}
	decision, err := policy.Evaluate(context.Background(), callgate.Call{Tool: "search"})
	fmt.Println(decision.Outcome, err)
	// Output: allowed <nil>
}

func ExampleParse_error() {
	_, err := rego.Parse("policy.rego", []byte("package authz\n\nallow := true"), nil)
	fmt.Println(err)
	// Output: policy.rego:1:1: found package authz, but the rules must be in package callgate; rename it, or set rego.Options.Package
}
