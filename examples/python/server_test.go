package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
)

func TestToolDefinitions(t *testing.T) {
	t.Parallel()
	want := map[string]struct {
		readOnly bool
		defaults string
	}{
		"list_python_environments": {true, `{}`},
		"list_installed_packages":  {true, `{"environment":"default"}`},
		"install_package":          {false, `{"environment":"default","timeout":300,"upgrade":false}`},
		"run_python_code":          {false, `{"environment":"default","execution_mode":"inline","session_id":"default","timeout":300}`},
		"run_python_file":          {false, `{"environment":"default","timeout":300}`},
		"read_file":                {true, `{"max_size_kb":1024}`},
		"write_file":               {false, `{"encoding":"utf-8","overwrite":false}`},
		"list_directory":           {true, `{"directory_path":"."}`},
		"list_sessions":            {true, `{}`},
		"clear_session":            {false, `{"session_id":"default"}`},
	}
	list, err := connect(t, setup{}).ListTools(t.Context(), mcp.ListToolsRequest{})
	must(t, err)
	equal(t, len(list.Tools), len(want))
	for _, tool := range list.Tools {
		defaults := args{}
		for name, property := range tool.InputSchema.Properties {
			if value, ok := property.(args)["default"]; ok {
				defaults[name] = value
			}
		}
		got, err := json.Marshal(defaults)
		must(t, err)
		equal(t, string(got), want[tool.Name].defaults)
		equal(t, *tool.Annotations.ReadOnlyHint, want[tool.Name].readOnly)
		equal(t, *tool.Annotations.DestructiveHint, !want[tool.Name].readOnly)
	}
}

func TestResources(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{})
	u.put("src/a b+é,1%.txt", "text")
	u.put("image", "\x89PNG\x00")

	equal(t, u.read("python://environments"), answer{text: u.ok("list_python_environments", nil)})
	equal(t, u.read("python://packages/system"), answer{text: u.ok("list_installed_packages", nil)})
	equal(t, u.read("python://directory/"), answer{text: u.ok("list_directory", nil)})
	equal(t, u.read("python://directory/."), u.read("python://directory/"))
	u.read("python://directory/src").check(t, false, "a b+é,1%.txt")
	equal(t, u.read("python://file/src%2Fa%20b%2B%C3%A9%2C1%25.txt"), answer{text: "text"})
	equal(t, u.read("python://file/src/a b+é,1%.txt"), answer{text: "text"})
	equal(t, u.read("python://file/image"), answer{text: "base64 iVBORwA="})
	u.read("python://packages/missing").check(t, true, "no environment")
	u.read("python://other").check(t, true, "not found")
}

func TestPrompts(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{})
	for name, arguments := range map[string]map[string]string{
		"python_function_template": {"description": "adds ``` numbers"},
		"refactor_python_code":     {"code": "s = '```'"},
		"debug_python_error":       {"code": "'```' + 1", "error_message": "TypeError: ```"},
	} {
		result, err := u.GetPrompt(t.Context(), mcp.GetPromptRequest{Params: mcp.GetPromptParams{Name: name, Arguments: arguments}})
		must(t, err)
		for _, value := range arguments {
			answer{text: mcp.GetTextFromContent(result.Messages[0].Content)}.check(t, false, "````\n"+value+"\n````")
		}
		if _, err := u.GetPrompt(t.Context(), mcp.GetPromptRequest{Params: mcp.GetPromptParams{Name: name}}); err == nil || !strings.Contains(err.Error(), "needs the argument") {
			t.Errorf("%s without arguments: %v", name, err)
		}
	}
}

func TestStartupErrors(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	policy := filepath.Join(t.TempDir(), "policy.json")
	put(t, policy, `{"version": "1", "fallback": "deny"}`)
	for _, c := range []struct {
		flags  []string
		env    []string
		status int
		want   string
	}{
		{nil, nil, 2, "usage:"},
		{[]string{"--dir", dir, "extra"}, nil, 2, "usage:"},
		{[]string{"--dir", filepath.Join(dir, "missing")}, nil, 1, "--dir: " + filepath.Join(dir, "missing")},
		{[]string{"--dir", policy}, nil, 1, "--dir:"},
		{[]string{"--dir", dir, "--python-path", "no-such-python"}, nil, 1, "--python-path:"},
		{[]string{"--dir", dir}, []string{"PATH=" + dir}, 1, "name one with --python-path"},
		{[]string{"--dir", dir, "--policy", policy}, nil, 1, "policy.json:1:18"},
		{[]string{"--dir", filepath.Dir(policy), "--policy", policy}, nil, 1, "inside --dir"},
		{[]string{"--dir", dir, "--store", filepath.Join(dir, "new.db")}, nil, 1, "inside --dir"},
	} {
		cmd := serverCommand(t, c.flags...)
		cmd.Env = append(cmd.Env, c.env...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		stdout, err := cmd.Output()
		answer{stderr.String(), err != nil}.check(t, true, c.want)
		equal(t, cmd.ProcessState.ExitCode(), c.status)
		equal(t, string(stdout), "")
	}
}
