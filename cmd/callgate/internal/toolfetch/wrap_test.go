package toolfetch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWrapKeepsAllElseAsItWasWritten(t *testing.T) {
	t.Setenv("SET", "secret")
	for _, c := range []struct{ file, before, after string }{
		{"mcp.json", `{"é": "é", "servers": {"a": {"command": "x"}, "b": {"command": "y 'z z'", "args": ["${SET}"], "env": {"K": "1"},},}}`,
			`{"é": "é", "servers": {"a": {"command": "cg", "args": ["proxy", "--", "x"]}, "b": {"command": "cg", "args": ["proxy", "--", "y", "z z", "${SET}"], "env": {"K": "1"},},}}`},
		{"mcp.json", "// Top.\r\n{\"servers\": {\"a\": {\r\n  \"command\": \"x\", // Why.\r\n  \"args\": [\r\n    /* First. */ \"y\"\r\n  ]\r\n}}}\r\n",
			"// Top.\r\n{\"servers\": {\"a\": {\r\n  \"command\": \"cg\", // Why.\r\n  \"args\": [ \"proxy\", \"--\", \"x\",\r\n    /* First. */ \"y\"\r\n  ]\r\n}}}\r\n"},
		{"mcp.json", `{"servers": {"a": {"type": "http", /* Where. */ "url": "https://h/${SET}", "headers": {/* Who. */ "K": "Bearer ${SET}"}}}}`,
			`{"servers": {"a": {"type": "stdio", /* Where. */ "command": "cg", "args": ["proxy", "--url", "https://h/${SET}", "-H", "K: $CALLGATE_HEADER_1"], "env": {/* Who. */ "CALLGATE_HEADER_1": "Bearer ${SET}"}}}}`},
		{"mcp.json", `{"servers": {"a": {"command": "x", "args": null, /* Old. */ "url": "https://h"}}}`,
			`{"servers": {"a": {"command": "cg", "args": ["proxy", "--", "x"] /* Old. */ }}}`},
		{"settings.json", `{"context_servers": {"a": {"command": {"path": "x", "env": {}}}}}`,
			`{"context_servers": {"a": {"command": {"path": "cg", "args": ["proxy", "--", "x"], "env": {}}}}}`},
		{"opencode.json", `{"mcp": {"a": {"type": "local", "command": ["x", "{env:SET}"]}, "b": {"type": "remote", "url": "https://h", "headers": {"K": "v"}}}}`,
			`{"mcp": {"a": {"type": "local", "command": ["cg", "proxy", "--", "x", "{env:SET}"]}, "b": {"type": "local", "command": ["cg", "proxy", "--url", "https://h", "-H", "K: $CALLGATE_HEADER_1"], "environment": {"CALLGATE_HEADER_1": "v"}}}}`},
		{"config.json", `{"mcpServers": [{"name": "a", "transport": {"type": "stdio", "command": "x"}}]}`,
			`{"mcpServers": [{"name": "a", "transport": {"type": "stdio", "command": "cg", "args": ["proxy", "--", "x"]}}]}`},
		{"mcp.json", `{"servers": {"a": {"command": "x", "args": ["y"], "transport": {"type": "stdio"}}}}`,
			`{"servers": {"a": {"command": "cg", "args": ["proxy", "--", "x", "y"], "transport": {"type": "stdio"}}}}`},
		{"mcp.json", `{"servers": {"a": {"url": "https://h", "transport": {"timeout": 5}}}}`,
			`{"servers": {"a": {"command": "cg", "args": ["proxy", "--url", "https://h"], "transport": {"timeout": 5}}}}`},
		{"mcp.json", `{"servers": {"a": {"transport": {"command": "x"}, "command": "x", "url": "https://h"}}}`,
			`{"servers": {"a": {"transport": {"command": "cg", "args": ["proxy", "--", "x"]}}}}`},
	} {
		path := filepath.Join(t.TempDir(), c.file)
		if err := os.WriteFile(path, []byte(c.before), 0o600); err != nil {
			t.Fatal(err)
		}
		servers, err := ReadConfig(path)
		if err != nil {
			t.Fatal(err)
		}
		var wrappings []Wrapping
		for _, s := range servers {
			wrappings = append(wrappings, Wrapping{s, []string{"cg", "proxy"}})
		}
		if got, err := Wrap(path, wrappings); err != nil || string(got) != c.after {
			t.Errorf("%v\n got %s\nwant %s", err, got, c.after)
		}
	}
}

func TestAPersonAtATerminalSeesTheWholeCommand(t *testing.T) {
	t.Setenv("MINE", "hunter2")
	path := filepath.Join(t.TempDir(), "a.json")
	text := `{"servers": {"a": {"command": "sh", "args": ["-c", "a | b", "--token", "abc", "${MINE}"], "env": {"NODE_OPTIONS": "-r ./c", "API_KEY": "abc"}}}}`
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	servers, err := ReadConfig(path)
	if err != nil {
		t.Fatal(err)
	}
	for whole, want := range map[bool]string{
		true:  `run sh -c "a | b" --token abc ${MINE}; set API_KEY, NODE_OPTIONS="-r ./c"; GIVE IT YOUR ${MINE}`,
		false: `run sh -c "a | b" --token *** ${MINE}; set API_KEY, NODE_OPTIONS; GIVE IT YOUR ${MINE}`,
	} {
		if got := strings.Join(servers[0].Effects(whole), "; "); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}
