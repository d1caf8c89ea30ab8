package callgate_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
)

func mustParse(src string) *callgate.Policy {
	policy, err := callgate.Parse("policy.json", []byte(src))
	if err != nil {
		log.Fatal(err)
	}
	return policy
}

func succeed(context.Context) error { return nil }

func noon() time.Time { return time.Date(2030, 1, 7, 12, 0, 23, 0, time.UTC) }

func Example() {
	policy, err := callgate.Load("testdata/policies/run_python.json")
	if err != nil {
		log.Fatal(err)
	}
	s := server.NewMCPServer("python", "1.0.0", callgate.New(policy, nil).Install)
	s.AddTool(mcp.NewTool("drop_table"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText("dropped"), nil
	})

	ctx := context.Background()
	agent, _ := client.NewInProcessClient(s)
	if _, err := agent.Initialize(ctx, mcp.InitializeRequest{}); err != nil {
		log.Fatal(err)
	}
	result, err := agent.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "drop_table"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(mcp.GetTextFromContent(result.Content[0]))
	// Output: The call to "drop_table" was not run: the policy denied it. The policy does not list this tool. Do not retry it unchanged.
}

func ExampleParse() {
	_, err := callgate.Parse("policy.json", []byte(`{
  "version": "1",
  "default": "deny",
  "tools": {"search": {"rate_limit": "10/minuet"}},
  "hidden": ["drop_*"]
}`))
	fmt.Println(err)
	// Output:
	// policy.json:4:38: unknown window "minuet"; did you mean "minute"?
	// policy.json:5:3: unknown key "hidden"; did you mean "hide"?
}

func ExampleGuard_Do() {
	policy := mustParse(`{"version": "1", "default": "deny", "tools": {"refund": {
		"limits": [{"counter": "dollars", "window": "day", "max": 100, "increment_from": "args.amount"}]}}}`)
	guard := callgate.New(policy, &callgate.Options{Store: callgate.NewMemoryStore(nil), Now: noon})

	for range 2 {
		call := callgate.Call{Tool: "refund", Args: map[string]any{"amount": 60}, Caller: callgate.Caller{Grant: "alice"}}
		err := guard.Do(context.Background(), call, func(context.Context) error {
			fmt.Println("refunded")
			return nil
		})
		if refusal, ok := errors.AsType[*callgate.Refusal](err); ok {
			fmt.Println(refusal.Outcome, "by", refusal.Rule, "for", refusal.RetryAfter)
		}
	}
	// Output:
	// refunded
	// limited by /tools/refund/limits/0 for 11h59m37s
}

func ExampleGuard_Wrap() {
	guard := callgate.New(mustParse(`{"version": "1", "default": "deny", "tools": {"read_file": {
		"require": [{"conditions": [{"path": "args.path", "op": "under", "value": "/data"}]}]}}}`), nil)
	readFile := guard.Wrap(func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText("contents"), nil
	})

	params := mcp.CallToolParams{Name: "read_file", Arguments: map[string]any{"path": "/data/../etc/passwd"}}
	result, _ := readFile(context.Background(), mcp.CallToolRequest{Params: params})
	fmt.Println(mcp.GetTextFromContent(result.Content[0]))
	// Output: The call to "read_file" was not run: the policy denied it. A call is allowed only if args.path is a path under "/data". Do not retry it unchanged.
}

func ExampleWithCaller() {
	s := server.NewMCPServer("shop", "1.0.0", callgate.New(mustParse(`{"version": "1", "default": "allow"}`), nil).Install)
	mcpHandler := server.NewStreamableHTTPServer(s)

	// Here the server's authentication is a client certificate.
	http.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil || len(r.TLS.VerifiedChains) == 0 {
			http.Error(w, "unauthorized", http.StatusUnauthorized)
			return
		}
		caller := callgate.Caller{Grant: r.TLS.VerifiedChains[0][0].Subject.CommonName}
		mcpHandler.ServeHTTP(w, r.WithContext(callgate.WithCaller(r.Context(), caller)))
	})
}

func ExampleByGrant() {
	policies := callgate.ByGrant(map[string]callgate.Evaluator{
		"ops":    mustParse(`{"version": "1", "default": "allow"}`),
		"intern": mustParse(`{"version": "1", "default": "deny", "tools": {"get_*": {}}}`),
	})

	for _, grant := range []string{"ops", "intern", "stranger"} {
		decision, _ := policies.Evaluate(context.Background(), callgate.Call{Tool: "restart", Caller: callgate.Caller{Grant: grant}})
		fmt.Println(grant, decision.Outcome)
	}
	// Output:
	// ops allowed
	// intern denied
	// stranger hidden
}

func ExampleAll() {
	company := mustParse(`{"version": "1", "default": "allow", "tools": {"drop_*": {"action": "deny", "reason": "Ask a DBA."}}}`)
	team := mustParse(`{"version": "1", "default": "deny", "tools": {"drop_table": {}}}`)

	decision, _ := callgate.All(company, team).Evaluate(context.Background(), callgate.Call{Tool: "drop_table"})
	fmt.Println(decision.Outcome, decision.Rule, decision.Reason)
	// Output: denied /tools/drop_*/action Ask a DBA.
}

func ExampleOptions_approve() {
	policy := mustParse(`{"version": "1", "default": "deny", "tools": {"deploy": {"action": "require_approval", "reason": "It changes production."}}}`)
	guard := callgate.New(policy, &callgate.Options{
		Approve: func(_ context.Context, call callgate.Call, d callgate.Decision) (bool, error) {
			fmt.Printf("asking the on-call engineer about %q: %s\n", call.Tool, d.Reason)
			return false, nil
		},
	})
	fmt.Println(guard.Do(context.Background(), callgate.Call{Tool: "deploy"}, succeed))
	// Output:
	// asking the on-call engineer about "deploy": It changes production.
	// The call to "deploy" was not run: it was not approved. It changes production. The answer was no. Tell the user instead of retrying.
}

func ExampleOptions_dryRun() {
	guard := callgate.New(mustParse(`{"version": "1", "default": "deny"}`), &callgate.Options{
		DryRun:  true,
		Observe: func(_ context.Context, e callgate.Event) { fmt.Println(e.Tool, "would be", e.Outcome, "by", e.Rule) },
	})
	_ = guard.Do(context.Background(), callgate.Call{Tool: "search"}, func(context.Context) error {
		fmt.Println("search ran")
		return nil
	})
	// Output:
	// search ran
	// search would be denied by /default
}

// byPlan gives each caller the quota of the plan in its claims.
type byPlan map[string]callgate.Amount

func (byPlan) Visible(context.Context, callgate.Call) (bool, error) { return true, nil }

func (quotas byPlan) Evaluate(_ context.Context, call callgate.Call) (callgate.Decision, error) {
	plan, _ := call.Caller.Claims["plan"].(string)
	limit := callgate.Limit{Rule: "plan", Counter: "calls", Window: time.Minute, Max: quotas[plan]}
	return callgate.Decision{Outcome: callgate.Allowed, Limits: []callgate.Limit{limit}}, nil
}

func ExampleEvaluator() {
	guard := callgate.New(byPlan{"free": 1 * callgate.Unit, "pro": 600 * callgate.Unit}, &callgate.Options{Now: noon})

	call := callgate.Call{Tool: "search", Caller: callgate.Caller{Grant: "alice", Claims: map[string]any{"plan": "free"}}}
	fmt.Println(guard.Do(context.Background(), call, succeed))
	fmt.Println(guard.Do(context.Background(), call, succeed))
	// Output:
	// <nil>
	// The call to "search" was not run: it is over a limit. The limit "calls" allows 1 per minute. Retry in 60 s.
}

func ExampleGuard_SetEvaluator() {
	guard := callgate.New(mustParse(`{"version": "1", "default": "allow"}`), nil)
	guard.SetEvaluator(mustParse(`{"version": "1", "default": "allow", "hide": ["delete_*"]}`))
	fmt.Println(guard.Do(context.Background(), callgate.Call{Tool: "delete_user"}, succeed))
	// Output: tool "delete_user" not found
}
