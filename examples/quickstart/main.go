// Quickstart guards an mcp-go server whose tool really runs a command, and lets
// a runaway agent loose on it. It needs sh.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
)

//go:embed policy.json
var policyJSON []byte

func main() {
	if err := run(context.Background(), os.Stdout, nil); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, opts *callgate.Options) error {
	policy, err := callgate.Parse("policy.json", policyJSON)
	if err != nil {
		return err
	}
	s := server.NewMCPServer("quickstart", "1.0.0", callgate.New(policy, opts).Install)
	s.AddTool(mcp.NewTool("run_server_command", mcp.WithString("command", mcp.Required())), runCommand)
	s.AddTool(mcp.NewTool("run_unlisted_command", mcp.WithString("command", mcp.Required())), runCommand)
	return playAgent(ctx, out, s)
}

func runCommand(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	output, err := exec.CommandContext(ctx, "sh", "-c", req.GetString("command", "")).CombinedOutput()
	if err != nil {
		return mcp.NewToolResultErrorf("%v: %s", err, output), nil
	}
	return mcp.NewToolResultText(string(output)), nil
}

// playAgent tries what the policy forbids, and then calls one tool in a loop.
func playAgent(ctx context.Context, out io.Writer, s *server.MCPServer) error {
	agent, err := client.NewInProcessClient(s)
	if err != nil {
		return err
	}
	defer agent.Close()
	if _, err := agent.Initialize(ctx, mcp.InitializeRequest{}); err != nil {
		return err
	}

	type call struct{ tool, command string }
	calls := []call{
		{"run_unlisted_command", "echo hello"},
		{"run_server_command", "echo hello; whoami"},
		{"run_server_command", "echo $(whoami)"},
	}
	for n := 1; n <= 11; n++ {
		calls = append(calls, call{"run_server_command", fmt.Sprint("echo hello ", n)})
	}
	fmt.Fprintln(out, "The policy lets run_server_command run echo and pwd, 10 times a minute, and allows no other tool.")
	for _, c := range calls {
		params := mcp.CallToolParams{Name: c.tool, Arguments: map[string]any{"command": c.command}}
		result, err := agent.CallTool(ctx, mcp.CallToolRequest{Params: params})
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%-18s  %-7s  %s\n", c.command, outcomeOf(result), strings.TrimSpace(mcp.GetTextFromContent(result.Content[0])))
	}
	return nil
}

// outcomeOf reads what a refusal tells programs.
func outcomeOf(result *mcp.CallToolResult) any {
	if result.Meta != nil {
		if refusal, ok := result.Meta.AdditionalFields["callgate/refusal"].(map[string]any); ok {
			return refusal["outcome"]
		}
	}
	return "allowed"
}
