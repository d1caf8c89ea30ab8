package mcpgo_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
)

// A schemaWatcher notes the schemas by which the latest call was judged.
type schemaWatcher struct {
	callgate.Evaluator
	schemas string
}

func (w *schemaWatcher) Evaluate(ctx context.Context, call callgate.Call) (callgate.Decision, error) {
	w.schemas = fmt.Sprint(call.Schema, call.OutputSchema)
	return w.Evaluator.Evaluate(ctx, call)
}

// Such a copy shares its properties with the tool that it replaces.
func TestAToolThatIsReplacedByAChangedCopyIsJudgedAsItIsNow(t *testing.T) {
	for name, change := range map[string]func(*mcp.Tool){
		"required":              func(tool *mcp.Tool) { tool.InputSchema.Required = []string{"to"} },
		"additional properties": func(tool *mcp.Tool) { tool.InputSchema.AdditionalProperties = map[string]any{"type": "string"} },
		"types":                 func(tool *mcp.Tool) { tool.InputSchema.Type, tool.InputSchema.Types = "", []string{"object", "null"} },
		"a new property":        func(tool *mcp.Tool) { mcp.WithNumber("limit", mcp.DefaultNumber(500))(tool) },
		"a listed default":      func(tool *mcp.Tool) { tool.InputSchema.Properties["to"].(map[string]any)["default"] = "all" },
		"the output's defs":     func(tool *mcp.Tool) { tool.OutputSchema.Defs = map[string]any{"id": map[string]any{}} },
	} {
		t.Run(name, func(t *testing.T) {
			watcher := &schemaWatcher{Evaluator: oncePerSession(t, "")}
			s := server.NewMCPServer("test", "1", callgate.New(watcher, nil).Install)
			addAndCall := func(tool mcp.Tool) {
				s.AddTool(tool, func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					return mcp.NewToolResultText("done"), nil
				})
				if name == "a listed default" {
					s.HandleMessage(t.Context(), []byte(`{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`))
				}
				s.HandleMessage(t.Context(), []byte(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t"}}`))
				call := callgate.NewCall(tool, nil)
				if want := fmt.Sprint(call.Schema, call.OutputSchema); watcher.schemas != want {
					t.Errorf("judged by %s, want %s", watcher.schemas, want)
				}
			}
			tool := mcp.NewTool("t", mcp.WithString("to"))
			tool.OutputSchema.Type = "object"
			addAndCall(tool)
			change(&tool)
			addAndCall(tool)
		})
	}
}

func TestACallIsJudgedByTheToolWhoseHandlerRuns(t *testing.T) {
	watcher := &schemaWatcher{Evaluator: oncePerSession(t, "")}
	var meanwhile func()
	s := server.NewMCPServer("test", "1", server.WithToolHandlerMiddleware(func(next server.ToolHandlerFunc) server.ToolHandlerFunc {
		return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			meanwhile()
			return next(ctx, req)
		}
	}), callgate.New(watcher, nil).Install)
	add := func(version int) {
		s.AddTool(mcp.NewTool("t", mcp.WithString(fmt.Sprint("v", version))), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return mcp.NewToolResultText("done"), nil
		})
		s.HandleMessage(t.Context(), []byte(`{"jsonrpc": "2.0", "id": 2, "method": "tools/list"}`))
	}
	add(0)
	for version, change := range []func(){func() { add(1) }, func() { add(2) }, func() { s.DeleteTools("t") }} {
		meanwhile = change
		s.HandleMessage(t.Context(), []byte(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t"}}`))
		if !strings.Contains(watcher.schemas, fmt.Sprint("v", version)) {
			t.Errorf("the handler of version %d was judged by %s", version, watcher.schemas)
		}
	}
}
