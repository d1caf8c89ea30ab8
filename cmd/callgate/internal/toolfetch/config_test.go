package toolfetch

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// summary puts all that was read of a server on one line, with P for the project's folder.
func summary(s Server, project string) string {
	text := fmt.Sprintf("%s %q in %s", s.Name, s.Command, s.Dir)
	switch {
	case s.Disabled:
		text = s.Name + " is disabled"
	case s.unusable != nil:
		text = s.Name + " fails: " + s.unusable.Error()
	case s.URL != "":
		text = fmt.Sprint(s.Name, " ", s.URL, " ", s.Headers)
	case len(s.Env)+len(s.Unset) > 0:
		text += fmt.Sprint(" ", s.Env, " without ", s.Unset)
	}
	text = strings.ReplaceAll(text, `\\`, `\`) // as %q wrote them
	return filepath.ToSlash(strings.ReplaceAll(text, project, "P"))
}

func TestConfigurationsAsClientsWriteThem(t *testing.T) {
	t.Setenv("SET", "v")
	t.Setenv("CLAUDE_PROJECT_DIR", "")
	t.Setenv("CLAUDE_PLUGIN_ROOT", "")
	for _, c := range []struct {
		client, path, text string
		want               []string // the start of each summary
	}{
		{"Claude Desktop", "claude_desktop_config.json", `{"mcpServers": {
			"a": {"command": "x", "args": ["$SET", "${SET}", "${UNSET_1:-else}", "${UNSET_1}", 80]},
			"b": {"command": "x 'one word' \"and another\""},
			"wrong": {"command": "x", "args": "y"}, "odd": 1, "b": {"command": "y"}, "unsure": {"command": "x", "disabled": "true"}}}`,
			[]string{
				`a ["x" "$SET" "v" "else" "${UNSET_1}" "80"] in `, `b ["x" "one word" "and another"]`,
				`wrong fails: P/claude_desktop_config.json:4:38: "args" must be a list`, "odd fails", `b#2 ["y"]`, "unsure fails",
			}},
		{"VS Code", ".vscode/mcp.json", `{"inputs": [], "servers": {
			"a": {"type": "stdio", "command": "x", "args": ["${workspaceFolder}${/}a${pathSeparator}b", "${env:SET}", "${env:UNSET_1}", "$SET"]},
			"b": {"command": "x", "cwd": "sub", "envFile": "${workspaceFolder}/.env", "env": {"A": 1, "C": null}},
			"c": {"command": "x", "envFile": "none.env"}, "d": {"command": "${config:python}"}, "e": {"command": "x", "sandboxEnabled": true},
			"f": {"type": "http", "url": "http://localhost/${env:SET}", "headers": {"K": "${env:SET}"}}, "g": {"command": "x", "cwd": "none"}}}`,
			[]string{
				`a ["x" "P/a/b" "v" "" "$SET"] in P`, `b ["x"] in P/sub map[A:1 B:2] without [C]`, "c fails: open P/none.env",
				"d fails: it needs ${config:python}", "e fails: the editor runs it in a sandbox", "f http://localhost/v map[K:[v]]", "g fails: its directory, P/none,",
			}},
		{"VS Code's settings", ".vscode/settings.json", `{"mcp": {"discovery": {"enabled": true}, "servers": {"a": {"command": "x"}}}, "amp.mcpServers": {"b": {"command": "y"}}}`,
			[]string{`a ["x"] in P`, `b ["y"] in P`}},
		{"a VS Code workspace", "my.code-workspace", `{"settings": {"mcp": {"servers": {"a": {"command": "x"}}}}}`, []string{`a ["x"] in P`}},
		{"a dev container", ".devcontainer/devcontainer.json", `{"customizations": {"vscode": {"mcp": {"servers": {"a": {"command": "x"}}}}}}`, []string{`a ["x"] in P`}},
		{"Cursor", ".cursor/mcp.json", `{"mcpServers": {"a": {"command": "x", "envFile": ".env"}}}`, []string{`a ["x"] in P map[A:0 B:2 C:3]`}},
		{"Zed", ".zed/settings.json", `{"context_servers": {
			"off": {"enabled": false, "command": "x"}, "new": {"source": "custom", "enabled": true, "command": "x", "args": ["y"]},
			"old": {"command": {"path": "x", "args": ["y"], "env": {"A": "1"}}, "settings": {}}, "bare": {"command": {"path": "x", "args": [], "env": null}},
			"extension": {"settings": {"token": "t"}}}}`,
			[]string{"off is disabled", `new ["x" "y"] in P`, `old ["x" "y"] in P map[A:1]`, `bare ["x"]`, "extension fails: an extension"}},
		{"Claude Code", ".claude.json", `{"mcpServers": {"a": {"command": "x"}}, "projects": {
			"$PROJECT": {"mcpServers": {"a": {"command": "y"}, "b": {"command": "z"}, "c": {"command": "z"}}, "disabledMcpServers": ["c"]},
			"/no/such/project": {"mcpServers": {"d": {"command": "x"}}}, "/other": {"mcpServers": {}}}}`,
			[]string{`a ["x"] in `, `a@P ["y"] in P`, `b ["z"] in P`, "c is disabled", "d fails: its directory"}},
		{"a project of Claude Code", ".mcp.json", `{"mcpServers": {"a": {"command": "${CLAUDE_PROJECT_DIR}/x"}, "rejected": {"command": "x"}}}`,
			[]string{`a ["P/x"] in P`, "rejected is disabled"}},
		{"a plugin's servers", ".mcp.json", `{"a": {"command": "${CLAUDE_PLUGIN_ROOT}/x"}}`, []string{`a ["P/x"] in P`}},
		{"a plugin", ".claude-plugin/plugin.json", `{"mcpServers": {"a": {"command": "${CLAUDE_PLUGIN_ROOT}/x"}}}`, []string{`a ["P/x"] in P`}},
		{"servers in another file", "plugin.json", `{"mcpServers": "./mcp.json", "servers": {"a": {"command": "x"}}}`,
			[]string{"mcpServers fails: P/plugin.json:1:16: want an object of servers, not a string", `a ["x"]`}},
		{"Windsurf", "mcp_config.json", `{"mcpServers": {"a": {"serverUrl": "http://localhost", "headers": {"K": "${file:key} ${env:SET}"}}}}`,
			[]string{"a http://localhost map[K:[k v]]"}},
		{"Gemini CLI", ".gemini/settings.json", `{"mcp": {"excluded": ["c"], "allowed": ["a", "b", "c"]}, "mcpServers": {
			"a": {"command": "x", "args": ["$SET/${SET}", "$UNSET_1"], "cwd": "./sub", "env": {"K": "$SET"}},
			"b": {"url": "http://localhost/sse", "httpUrl": "http://localhost/mcp", "headers": {"K": "Bearer $SET"}}, "c": {"command": "x"}, "d": {"command": "x"}}}`,
			[]string{`a ["x" "v/v" "$UNSET_1"] in P/sub map[K:v]`, "b http://localhost/mcp map[K:[Bearer v]]", "c is disabled", "d is disabled"}},
		{"OpenCode", "opencode.json", `{"mcp": {"a": {"type": "local", "command": ["x", "{env:SET}"], "environment": {"K": "{file:key}"}}, "b": {"enabled": false}}}`,
			[]string{`a ["x" "v"] in P map[K:k]`, "b is disabled"}},
		{"both a command and a URL", "both.json", `{"mcpServers": {"a": {"command": "x", "url": "http://localhost"},
			"b": {"command": "x", "httpUrl": "http://localhost", "trust": true}, "c": {"type": "http", "command": "x", "url": "http://localhost"}}}`,
			[]string{`a ["x"]`, `b ["x"]`, "c http://localhost"}},
		{"a list", "config.json", `{"mcpServers": [{"name": "a", "transport": {"type": "stdio", "command": "x"}}, {"serverUrl": "http://localhost"}]}`,
			[]string{`a ["x"]`, "#2 http://localhost"}},
	} {
		project := t.TempDir()
		text := strings.ReplaceAll(c.text, "$PROJECT", strings.ReplaceAll(project, `\`, `\\`))
		for name, text := range map[string]string{c.path: text, ".env": "A=0\r\nB=2\r\nC=3\r\n", "key": "k\n", "sub/file": "",
			".claude/settings.local.json": `{"disabledMcpjsonServers": ["rejected"]}`} {
			path := filepath.Join(project, name)
			if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
				t.Fatalf("cannot write %s", path)
			}
		}
		servers, err := ReadConfig(filepath.Join(project, c.path))
		if err != nil || len(servers) != len(c.want) {
			t.Errorf("%s: got %d servers, %v", c.client, len(servers), err)
			continue
		}
		for i, s := range servers {
			if got := summary(s, project); !strings.HasPrefix(got, c.want[i]) || strings.HasSuffix(c.want[i], " in ") && s.Dir != "" {
				t.Errorf("%s:\n got %s\nwant %s", c.client, got, c.want[i])
			}
		}
	}
}

func TestEnvFile(t *testing.T) {
	got := map[string]string{}
	readEnvFile("# NOT=this\nexport A=1\n B = two words  # a remark\nC=\"x\\ny #z\" # more\nD='a\\n\"b'\nE=\nF=a#b\nG=\"one\ntwo\"\nH=a=b\nI= # none\nnonsense\n", got)
	want := map[string]string{"A": "1", "B": "two words", "C": "x\ny #z", "D": `a\n"b`, "E": "", "F": "a#b", "G": "one\ntwo", "H": "a=b", "I": ""}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
