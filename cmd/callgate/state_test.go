package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/testenv"
)

const labellingPolicy = `{"version": "1", "default": "allow", "memory": {"untrusted": {}}, "tools": {
  "echo": {"labels": ["untrusted"]},
  "ask": {"deny_if": [{"after": ["untrusted"]}]},
  "pay": {"limits": [{"counter": "spend", "kind": "sliding", "window": "day", "max": 10, "increment_from": "args.amount"}]}}}`

// again returns a new command like one that has been started, with other flags in front of the server's command.
func again(cmd *exec.Cmd, flags ...string) *exec.Cmd {
	next := exec.Command(cmd.Path, slices.Insert(slices.Clone(cmd.Args[1:]), 1, flags...)...)
	next.Env = cmd.Env
	return next
}

func TestCapsAndLabelsOutliveAProxyWithNoFlags(t *testing.T) {
	t.Parallel()
	cmd, policyFile := proxyCommand(t, labellingPolicy, proxiedCommand...)
	first, beside := useProxy(t, legacyProtocol, cmd), useProxy(t, modernProtocol, again(cmd))
	first.wantCall("ask", map[string]any{"n": 1}, `"n":1`)
	first.wantCall("pay", nil, `"amount":7`)
	first.wantCall("echo", map[string]any{"n": 1}, `"n":1`)
	beside.wantCall("pay", nil, "over a limit")
	beside.wantCall("ask", nil, "denied")
	beside.Close()
	_ = cmd.Process.Kill()
	first.Close()

	elsewhere := again(cmd)
	elsewhere.Dir = t.TempDir()
	restarted := useProxy(t, legacyProtocol, elsewhere)
	restarted.wantCall("pay", nil, "over a limit")
	restarted.wantCall("ask", nil, "denied")
	useProxy(t, legacyProtocol, again(cmd, "--store", "memory")).wantCall("pay", nil, `"amount":7`)

	state := filepath.Join(filepath.Dir(policyFile), "callgate")
	for path, want := range map[string]os.FileMode{state: 0o700, filepath.Join(state, "store.db"): 0o600} {
		if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	reset := again(cmd)
	reset.Args[1] = "reset"
	if out, err := reset.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	restarted.wantCall("pay", nil, `"amount":7`)
	restarted.wantCall("ask", map[string]any{"n": 1}, `"n":1`)
}

func TestTheDefaultServerName(t *testing.T) {
	nameIn := func(dir, store, command string) string {
		t.Chdir(dir)
		return (&stateFlags{store: store, command: strings.Split(command, " ")}).serverName()
	}
	a, b := t.TempDir(), t.TempDir()
	save(t, filepath.Join(a, "some-server"), "")
	if got := nameIn(a, "", "npx some-server"); got != "cmd-d5669db4aa13872c" {
		t.Errorf("stored counters are lost: the name is now %s", got)
	}
	for command, oneServer := range map[string]bool{
		"npx -y @scope/server.js": true, "uvx server --url https://example.com/a.php": true, filepath.Join(a, "server"): true,
		"node index.js": false, "python src/server.py": false, "bin/server": false, "npx files .": false, "go run ../cmd": true,
		"npm start": false, "npm --silent run mcp": false, "/usr/bin/cargo run -q": false, "npm start --prefix /srv/shop": true,
		"uv --directory /srv/shop run server.py": true, "uv --directory shop run server.py": false, "docker run -i shop node index.js": true,
	} {
		if same := nameIn(a, "", command) == nameIn(b, "", command); same != oneServer {
			t.Errorf("%s has one name in two folders: %v", command, same)
		}
		if nameIn(a, "counters.db", command) != nameIn(b, "counters.db", command) {
			t.Errorf("%s: a store that was given loses its counters", command)
		}
	}
}

func TestWhichServersAreRemote(t *testing.T) {
	for url, want := range map[string]bool{"": false, "http://localhost:1/mcp": false, "http://[::1]:1": false, "http://0.0.0.0:1": false, "https://example.com/mcp": true} {
		if isRemote(url) != want {
			t.Errorf("%q: want %v", url, want)
		}
	}
}

func TestACompiledApproverKeepsItsVariables(t *testing.T) {
	for _, name := range []string{"ASKS_BY_THIS_HOOK", "CI", "SSL_CERT_FILE", strings.ToUpper("shop_api_key")} {
		t.Setenv(name, "1")
	}
	var f proxyFlags
	f.oversight.program, _ = os.Executable() // which has all of these names but the last
	env := f.serverEnv()
	for name, want := range map[string]bool{"asks_by_this_hook": false, "ci": true, "ssl_cert_file": true, "shop_api_key": true} {
		if slices.Contains(env, strings.ToUpper(name)+"=1") != want {
			t.Errorf("the server gets %s: want %v", name, want)
		}
	}
}

func TestTheResetCommandHoldsNoPassword(t *testing.T) {
	for store, want := range map[string]string{
		"redis://me:hunter2@cache:6379/1": `'redis://me:${PASSWORD}@cache:6379/1'`,
		"redis://:$hunter2@cache":         `'redis://:${PASSWORD}@cache'`,
		"redis://:${SECRET}@cache":        `'redis://:${SECRET}@cache'`,
		"redis://cache:6379":              "redis://cache:6379",
		"${STORE}":                        "'${STORE}'",
	} {
		got := (&stateFlags{store: store, server: "shop"}).resetCommand(callgate.Caller{Grant: "it's $(me)"})
		if want = "callgate reset --store " + want + ` --server shop --grant 'it'\''s $(me)'`; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAPolicyIsReloadedOnlyOnRequest(t *testing.T) {
	needsSignals(t)
	t.Parallel()
	cmd, policyFile := proxyCommand(t, `{"version": "1", "default": "deny"}`, proxiedCommand...)
	p := startProcess(t, cmd)
	want := func(outcome string) {
		p.request(1, "tools/call", `{"name":"pay","arguments":{"amount":1}}`)
		if got := p.await(p.stdout, `"id":1,.*?(denied|amount)`); got != outcome {
			t.Fatalf("got %s, want %s", got, outcome)
		}
	}
	want("denied")
	save(t, policyFile, `{"version": "1", "default": "al`)
	_ = p.Process.Signal(syscall.SIGHUP)
	p.await(p.stderr, "keeping the last good one")
	p.await(p.stderr, "reloaded the policies")
	save(t, policyFile, `{"version": "1", "default": "allow"}`)
	want("denied")
	_ = p.Process.Signal(syscall.SIGHUP)
	p.await(p.stderr, "reloaded the policies")
	want("amount")
}

func TestOffLoopbackNeedsGrantsAndTLS(t *testing.T) {
	for want, f := range map[string]listenFlags{"give --grants": {noAuth: true, plainHTTP: true}, "--plain-http": {}} {
		if err := f.checkAddress([]byte{192, 0, 2, 1}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if f.checkAddress(nil) == nil || f.checkAddress([]byte{127, 0, 0, 1}) != nil {
			t.Errorf("%+v misjudges every address, or loopback", f)
		}
	}
	for _, f := range []listenFlags{{plainHTTP: true}, {cert: "cert.pem"}} {
		if err := f.checkAddress(nil); err != nil {
			t.Error(err)
		}
	}
}

func TestTheLoggedCommandClearsALabel(t *testing.T) {
	t.Parallel()
	sh := testenv.Program(t, "sh")
	cmd, _ := proxyCommand(t, labellingPolicy, append([]string{"--grant", "it's me"}, proxiedCommand...)...)
	p := startProcess(t, cmd)
	call := func(tool, want string) {
		p.request(1, "tools/call", `{"name":"`+tool+`","arguments":{"say":"ran"}}`)
		if got := p.await(p.stdout, `"id":1,.*?(denied|ran)`); got != want {
			t.Fatalf("%s: got %s, want %s", tool, got, want)
		}
	}
	call("echo", "ran")
	call("ask", "denied")
	if out, err := exec.Command(sh, "-c", p.await(p.stderr, `callgate reset .*`)).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	call("ask", "ran")
}

func TestALabelInMemoryIsClearedByARestart(t *testing.T) {
	t.Parallel()
	cmd, _ := proxyCommand(t, labellingPolicy, append([]string{"--store", "memory?max_per_grant=5"}, proxiedCommand...)...)
	p := startProcess(t, cmd)
	for _, tool := range []string{"echo", "ask"} {
		p.request(1, "tools/call", `{"name":"`+tool+`"}`)
		p.await(p.stdout, `"id":1,`)
	}
	if got := p.await(p.stderr, `conversation is over, (.*)`); got != "restart the proxy" {
		t.Errorf("the cure is %q", got)
	}
}
