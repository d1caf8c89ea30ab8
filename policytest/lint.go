package policytest

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/internal/lint"
	"github.com/callgate/callgate/internal/toollist"
)

// Lint holds the JSON policy at path against a server's tools, as "callgate lint"
// does, and fails t for each finding. So a renamed tool or argument fails go test:
//
//	policytest.Lint(t, "policy.json", newServer())
//
// It sees every tool that was added to the server, also those that a guard hides.
// Pass any that are added only to sessions as more.
func Lint(t testing.TB, path string, s *server.MCPServer, more ...mcp.Tool) {
	t.Helper()
	findings, err := lintTools(path, append(toolsOf(s), more...))
	if err != nil {
		t.Error(err)
	}
	for _, f := range findings {
		t.Error(f)
	}
}

func lintTools(path string, tools []mcp.Tool) ([]lint.Finding, error) {
	policy, err := lint.Read(path)
	if err != nil {
		return nil, err
	}
	var listed []toollist.Tool
	for _, tool := range tools {
		encoded, err := json.Marshal([]mcp.Tool{tool})
		if err != nil {
			return nil, fmt.Errorf("tool %q: %w", tool.Name, err)
		}
		page, err := toollist.Parse(tool.Name, encoded)
		if err != nil {
			return nil, err
		}
		listed = append(listed, page.Tools...)
	}
	return policy.Check(listed), nil
}

// toolsOf does not ask for tools/list, which passes through the server's filters.
func toolsOf(s *server.MCPServer) (tools []mcp.Tool) {
	if s == nil {
		return nil
	}
	byName := map[string]mcp.Tool{}
	for name, entry := range s.ListTools() {
		byName[name] = entry.Tool
	}
	for name, entry := range taskTools(s) {
		byName[name] = entry.Tool
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		tools = append(tools, byName[name])
	}
	return tools
}

// taskTools reads a private field, because mcp-go has no getter for the tools
// of AddTaskTool. If a release renames it, they must be passed to Lint.
func taskTools(s *server.MCPServer) map[string]server.ServerTaskTool {
	field := reflect.ValueOf(s).Elem().FieldByName("taskTools")
	if !field.IsValid() {
		return nil
	}
	tools, _ := reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Interface().(map[string]server.ServerTaskTool)
	return tools
}
