package policytest_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/policytest"
)

// lintFailures is a test that keeps its failures.
type lintFailures struct {
	testing.TB
	got []string
}

func (f *lintFailures) Error(args ...any) { f.got = append(f.got, fmt.Sprint(args...)) }

func TestLint(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.json")
	err := os.WriteFile(path, []byte(`{"version": "1", "default": "deny", "hide": ["delete_file", "purge_cache"], "tools": {
		"read_file": {"require": [{"conditions": [{"path": "args.path", "op": "under", "value": "."}]}]},
		"whoami": {}
	}}`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	policy, err := callgate.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	newServer := func(read mcp.Tool) *server.MCPServer {
		guard := callgate.New(policy, nil)
		s := server.NewMCPServer("files", "1.0.0", guard.Install)
		for _, tool := range []mcp.Tool{read, mcp.NewTool("delete_file")} {
			s.AddTool(tool, func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) { panic("lint called a tool") })
		}
		s.AddTaskTools(guard.TaskTool(mcp.NewTool("purge_cache", mcp.WithTaskSupport(mcp.TaskSupportRequired)), nil))
		return s
	}

	for name, c := range map[string]struct {
		path string
		read mcp.Tool
		want string
	}{
		"hidden, task and session tools are seen": {path, mcp.NewTool("read_file", mcp.WithString("path")), ""},
		"a renamed tool":     {path, mcp.NewTool("read_text_file"), `policy.json:2:16: there is no tool "read_file"; did you mean "read_text_file"?`},
		"a renamed argument": {path, mcp.NewTool("read_file", mcp.WithString("file_path")), `no args.path; did you mean "file_path"?`},
		"a raw schema":       {path, mcp.NewToolWithRawSchema("read_file", "", []byte(`{"properties": {"path": {"type": "integer"}}}`)), "under needs a string"},
		"a broken schema":    {path, mcp.NewToolWithRawSchema("read_file", "", []byte(`{`)), `tool "read_file": `},
		"a missing policy":   {"nowhere.json", mcp.NewTool("read_file"), "nowhere.json"},
	} {
		t.Run(name, func(t *testing.T) {
			failures := &lintFailures{TB: t}
			policytest.Lint(failures, c.path, newServer(c.read), mcp.NewTool("whoami"))
			if len(failures.got) != min(len(c.want), 1) || !strings.Contains(strings.Join(failures.got, ""), c.want) {
				t.Errorf("got %q, want %q", failures.got, c.want)
			}
		})
	}
}

func TestLintSeesResourcesAndPrompts(t *testing.T) {
	s := server.NewMCPServer("notes", "1.0.0")
	s.AddResourceTemplate(mcp.NewResourceTemplate("note://{id}", "note"), nil)
	s.AddPrompt(mcp.NewPrompt("summarise", mcp.WithArgument("topic")), nil)
	for keys, want := range map[string]string{
		`"resources": {"note://*": {}}, "prompts": {"summarise": {}}`:                                                                   "",
		`"resources": {}, "prompts": {"summarize": {}}`:                                                                                 `did you mean "summarise"?`,
		`"resources": {}, "prompts": {"summarise": {"require": [{"conditions": [{"path": "args.topics", "op": "eq", "value": "a"}]}]}}`: `did you mean "topic"?`,
	} {
		path := filepath.Join(t.TempDir(), "policy.json")
		if err := os.WriteFile(path, []byte(`{"version": "1", "default": "deny", `+keys+`}`), 0o600); err != nil {
			t.Fatal(err)
		}
		failures := &lintFailures{TB: t}
		policytest.Lint(failures, path, s)
		if len(failures.got) != min(len(want), 1) || !strings.Contains(strings.Join(failures.got, ""), want) {
			t.Errorf("%s: got %q, want %q", keys, failures.got, want)
		}
	}
}
