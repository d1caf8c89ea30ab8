package command_test

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/test/internal/build"
)

var released = flag.String("released", "", "the `PATH` of the first release's command, to share stores with")

// A liveProxy is a running proxy, in front of a server whose tools all succeed.
type liveProxy struct {
	t     *testing.T
	in    io.Writer
	out   *bufio.Scanner
	calls int
}

func startProxy(t *testing.T, program, policy, store, server string) *liveProxy {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"policy.json": `{"version": "1", "default": "allow", ` + policy + `}`,
		"tools.json":  `{"tools": [{"name": "read", "inputSchema": {"type": "object"}}, {"name": "send", "inputSchema": {"type": "object"}}]}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command(program, "proxy", "--policy", "policy.json", "--store", store, "--server", server, "--grant", "alice",
		"--", "fake-server", "listed", "tools.json")
	cmd.Dir, cmd.Stderr = dir, t.Output()
	cmd.Env = append(os.Environ(), "XDG_STATE_HOME="+dir)
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		in.Close()
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
	})
	return &liveProxy{t: t, in: in, out: bufio.NewScanner(out)}
}

var refusalOutcome = regexp.MustCompile(`"outcome":"(\w+)"`)

// want calls a tool, and fails the test unless it ran, or was refused with that outcome.
func (p *liveProxy) want(tool, outcome string) {
	p.t.Helper()
	p.calls++
	request, _ := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": p.calls, "method": "tools/call", "params": map[string]any{"name": tool}})
	fmt.Fprintf(p.in, "%s\n", request)
	p.out.Scan()
	got := ""
	if match := refusalOutcome.FindStringSubmatch(p.out.Text()); match != nil {
		got = match[1]
	} else if strings.Contains(p.out.Text(), "ran "+tool) {
		got = "ran"
	}
	if got != outcome {
		p.t.Fatalf("%s: got %s, want %s", tool, p.out.Text(), outcome)
	}
}

func eachSharedStore(t *testing.T, test func(t *testing.T, store string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, filepath.Join(t.TempDir(), "counters.db")) })
	t.Run("redis", func(t *testing.T) { test(t, redistest.Start(t).URL()) })
}

func TestReleasedProxySharesAStore(t *testing.T) {
	if *released == "" {
		t.Skip("it needs the first release's command; run .ci/slow released")
	}
	const (
		limits = `"limits": [{"counter": "a", "window": 31622400, "max": 6}, {"counter": "b", "kind": "sliding", "window": "day", "max": 6},
			{"counter": "c", "kind": "bucket", "window": "week", "max": 6}, {"counter": "d", "kind": "concurrent", "window": "hour", "max": 1}]`
		before = `"tools": {"read": {` + limits + `}}`
		after  = `"memory": {"seen": {"scope": "grant"}},
			"tools": {"read": {"labels": ["seen"], ` + limits + `}, "send": {"deny_if": [{"after": ["seen"]}]}}`
	)
	current := build.Command(t)
	eachSharedStore(t, func(t *testing.T, store string) {
		// An older release does not open a SQLite file once it is upgraded, but one that has it open goes on counting.
		last := current
		if strings.HasPrefix(store, "redis:") {
			last = *released
		}
		var proxies []*liveProxy
		for _, start := range [][2]string{{*released, before}, {current, after}, {last, before}} {
			proxies = append(proxies, startProxy(t, start[0], start[1], store, "mail"))
			for _, p := range proxies {
				p.want("read", "ran")
			}
		}
		for _, p := range proxies {
			p.want("read", "limited")
		}
		proxies[1].want("send", "denied")
	})
}

func TestProxiesOfDifferentServersShareALabel(t *testing.T) {
	program := build.Command(t)
	policy := func(servers string) string {
		return `"memory": {"untrusted": {"scope": "grant"` + servers + `}},
			"tools": {"read": {"labels": ["untrusted"]}, "send": {"deny_if": [{"after": ["untrusted"]}]}}`
	}
	eachSharedStore(t, func(t *testing.T, store string) {
		web := startProxy(t, program, policy(`, "servers": "all"`), store, "web")
		mail := startProxy(t, program, policy(`, "servers": "all"`), store, "mail")
		apart := startProxy(t, program, policy(""), store, "chat")
		mail.want("send", "ran")
		web.want("read", "ran")
		mail.want("send", "denied")
		apart.want("send", "ran")
	})
}
