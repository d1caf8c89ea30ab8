// Quickstart guards an mcp-go server whose tool really runs a command, and lets
// a runaway agent loose on it.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"runtime"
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
	shell, flag := "sh", "-c"
	if runtime.GOOS == "windows" {
		shell, flag = "cmd", "/c"
	}
	output, err := exec.CommandContext(ctx, shell, flag, req.GetString("command", "")).CombinedOutput()
	if err != nil {
		return mcp.NewToolResultErrorf("%v: %s", err, output), nil
	}
	return mcp.NewToolResultText(string(output)), nil
}

// playAgent calls one tool until it is stopped, and then tries another.
func playAgent(ctx context.Context, out io.Writer, s *server.MCPServer) error {
	agent, err := client.NewInProcessClient(s)
	if err != nil {
		return err
	}
	defer agent.Close()
	if _, err := agent.Initialize(ctx, mcp.InitializeRequest{}); err != nil {
		return err
	}

	fmt.Fprintln(out, "The policy allows run_server_command 10 times in each minute of the clock, and no other tool.")
	const giveUpAfter = 100
	passed := 0
	for ; passed < giveUpAfter; passed++ {
		outcome, err := call(ctx, out, agent, passed+1, "run_server_command")
		if err != nil {
			return err
		}
		if outcome != "allowed" {
			break
		}
	}
	if _, err := call(ctx, out, agent, passed+2, "run_unlisted_command"); err != nil {
		return err
	}
	if passed > 10 {
		fmt.Fprintf(out, "The minute turned during the run, so %d calls passed.\n", passed)
	}
	return nil
}

// call makes the nth call, and prints what came back.
func call(ctx context.Context, out io.Writer, agent *client.Client, n int, tool string) (outcome string, _ error) {
	params := mcp.CallToolParams{Name: tool, Arguments: map[string]any{"command": fmt.Sprintf("echo hello %d", n)}}
	result, err := agent.CallTool(ctx, mcp.CallToolRequest{Params: params})
	if err != nil {
		return "", err
	}
	outcome = "allowed"
	if result.Meta != nil {
		if refusal, ok := result.Meta.AdditionalFields["callgate/refusal"].(map[string]any); ok {
			outcome = fmt.Sprint(refusal["outcome"])
		}
	}
	fmt.Fprintf(out, "%3d  %-20s  %-7s  %s\n", n, tool, outcome, strings.TrimSpace(mcp.GetTextFromContent(result.Content[0])))
	return outcome, nil
}
