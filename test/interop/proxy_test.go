package interop

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/test/testenv"
)

const proxyPolicy = `{
  "version": "1",
  "default": "allow",
  "tools": {
    "redacted*":    {"result": {"redact": [{"regex": "EMP-[0-9]+"}]}},
    "withheld*":    {"result": {"deny_if": [{"conditions": []}]}},
    "cut*":         {"result": {"max_size": 6}},
    "approval*":    {"action": "require_approval"},
    "denied*":      {"action": "deny", "reason": "Ask a DBA."},
    "failing_task": {"limits": [{"counter": "tries", "window": "day", "max": 1, "refund": true}]}
  },
  "resources": {
    "doc://open": {"result": {"redact": [{"regex": "EMP-[0-9]+"}]}},
    "doc://shut": {"action": "deny", "reason": "Ask HR."}
  }
}`

// proxySteps are calls, and a part of what client.ts must report of each.
var proxySteps = []struct {
	Tool     string          `json:"tool,omitempty"`
	Resource string          `json:"resource,omitempty"`
	Task     bool            `json:"task,omitempty"`
	Answer   json.RawMessage `json:"answer,omitempty"`
	want     string
}{
	{Tool: "redacted", want: "Ada is [redacted]."},
	{Tool: "redacted_typed", want: `"record":"Ada is [redacted]."`},
	{Tool: "withheld", want: `"outcome":"withheld"`},
	{Tool: "withheld_typed", want: `"outcome":"withheld"`},
	{Tool: "cut", want: "Ada is"},
	{Tool: "cut_typed", want: `"record":"Ada is\n[Cut`},
	{Tool: "approval_typed", Answer: json.RawMessage(`{"action": "decline"}`), want: `"outcome":"unapproved"`},
	{Tool: "approval", Answer: json.RawMessage(`{"action": "accept", "content": {"approve": true}}`), want: "EMP-123456"},
	{Tool: "talks", Answer: json.RawMessage(`{"action": "decline"}`), want: `"questions":["The server asks."],"progress":1,"result":{"content":[{"type":"text","text":"decline"}]`},
	{Tool: "redacted_task", Task: true, want: "Ada is [redacted]."},
	{Tool: "withheld_task", Task: true, want: `"outcome":"withheld"`},
	{Tool: "denied_task", Task: true, want: "Ask a DBA."},
	{Tool: "failing_task", Task: true, want: "EMP-123456"},
	{Tool: "failing_task", Task: true, want: "EMP-123456"}, // the first was refunded
	{Resource: "doc://open", want: "Ada is [redacted]."},
	{Resource: "doc://shut", want: "Ask HR."},
}

func TestTypeScriptOnBothSidesOfTheProxy(t *testing.T) {
	client := testenv.Transpile(t, ".", "client.ts")
	server := []string{testenv.Program(t, "node"), "--input-type=module", "--eval", testenv.Transpile(t, ".", "proxied_server.ts")}
	callgate, policy := buildCommand(t), savePolicy(t, proxyPolicy)
	for _, pairing := range []string{"stdio-command", "stdio-url", "listen-command", "listen-url"} {
		t.Run(pairing, func(t *testing.T) {
			t.Parallel()
			upstream := append([]string{"--"}, server...)
			if strings.HasSuffix(pairing, "url") {
				upstream = []string{"--url", startListener(t, exec.Command(server[0], append(server[1:len(server):len(server)], "http")...))}
			}
			at := endpoint{Transport: "stdio", Command: callgate, Args: append(proxyArgs(t, policy), upstream...)}
			if strings.HasPrefix(pairing, "listen") {
				at = endpoint{Transport: "http", URL: startGateway(t, callgate, policy, upstream...)}
			}

			plan, _ := json.Marshal(map[string]any{"endpoint": at, "elicits": true, "calls": proxySteps})
			cmd := node(t, "--input-type=module", "--eval", client)
			cmd.Stdin = bytes.NewReader(plan)
			var report struct{ Calls []json.RawMessage }
			if text := output(t, cmd); json.Unmarshal(text, &report) != nil || len(report.Calls) != len(proxySteps) {
				t.Fatalf("the client's report is %s", text)
			}
			for i, step := range proxySteps {
				got := string(report.Calls[i])
				leaks := strings.Contains(got, "EMP-") && !strings.Contains(step.want, "EMP-")
				if !strings.Contains(got, step.want) || leaks || strings.Contains(got, `"thrown"`) != (step.Resource == "doc://shut") {
					t.Errorf("%s%s: got %s, want %s", step.Tool, step.Resource, got, step.want)
				}
			}
		})
	}
}

func buildCommand(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "callgate.exe")
	build := exec.Command("go", "build", "-o", path, "./cmd/callgate")
	build.Dir = "../.."
	output(t, build)
	return path
}

func savePolicy(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "policy.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// proxyArgs name a store, so that the proxy leaves the user's own alone.
func proxyArgs(t *testing.T, policy string) []string {
	return []string{"proxy", "--policy", policy, "--store", filepath.Join(t.TempDir(), "state.db")}
}

func startGateway(t *testing.T, callgate, policy string, args ...string) (url string) {
	return startListener(t, exec.Command(callgate, slices.Concat(proxyArgs(t, policy), []string{"--listen", "127.0.0.1:0", "--no-auth"}, args)...))
}

// startListener runs a program until the test ends, and returns the URL that it announces on stderr.
func startListener(t *testing.T, cmd *exec.Cmd) (url string) {
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it was killed
	})
	lines := bufio.NewScanner(stderr)
	for url == "" {
		if !lines.Scan() {
			t.Fatal("it ended without listening")
		}
		url = regexp.MustCompile(`http://[^"]+`).FindString(lines.Text())
	}
	go func() {
		for lines.Scan() { // so that it never blocks on its log
		}
	}()
	return url
}
