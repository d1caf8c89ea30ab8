package gosdk_test

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/gosdk"
)

func ExampleInstall() {
	policy, err := callgate.Parse("policy.json", []byte(`{
		"version": "1",
		"default": "deny",
		"tools": {
			"refund": {"deny_if": [{"conditions": [{"path": "args.amount", "op": "gt", "value": 100}], "on_deny": "At most 100."}]}
		}
	}`))
	if err != nil {
		log.Fatal(err)
	}
	s := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1.0.0"}, nil)
	gosdk.Install(callgate.New(policy, nil), s)

	type refund struct {
		Amount int `json:"amount"`
	}
	mcp.AddTool(s, &mcp.Tool{Name: "refund"}, func(_ context.Context, _ *mcp.CallToolRequest, in refund) (*mcp.CallToolResult, refund, error) {
		return nil, in, nil
	})

	ctx := context.Background()
	near, far := mcp.NewInMemoryTransports()
	if _, err := s.Connect(ctx, far, nil); err != nil {
		log.Fatal(err)
	}
	agent, err := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1.0.0"}, nil).Connect(ctx, near, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, amount := range []int{40, 400} {
		result, err := agent.CallTool(ctx, &mcp.CallToolParams{Name: "refund", Arguments: refund{amount}})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Content[0].(*mcp.TextContent).Text)
	}
	agent.Close()
	// Output:
	// {"amount":40}
	// The call to "refund" was not run: the policy denied it. At most 100. Do not retry it unchanged.
}
