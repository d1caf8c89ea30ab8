package main

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/internal/test/testenv"
)

// A gateway is a running "callgate proxy --listen".
type gateway struct {
	*proxyProcess
	url, policyFile string
	transport       http.RoundTripper
}

var proxiedCommand = []string{"--", "fake-server", "proxied"}

func startGateway(t *testing.T, policy string, args ...string) *gateway {
	t.Helper()
	if !slices.Contains(args, "--grants") {
		args = append([]string{"--no-auth"}, args...)
	}
	cmd, policyFile := proxyCommand(t, policy, append([]string{"--listen", "127.0.0.1:0"}, args...)...)
	cmd.Env = append(cmd.Env, ticketKeyVariable+"=a key that replicas share")
	g := &gateway{proxyProcess: startProcess(t, cmd), policyFile: policyFile, transport: testenv.HTTP.Transport}
	g.url = g.await(g.stderr, `listening on ([^"]+)`)
	go func() {
		for g.stderr.Scan() { // so that it never blocks on its log
		}
	}()
	return g
}

// as is an HTTP transport that sends a token.
type as struct {
	token string
	next  http.RoundTripper
}

func (a as) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+a.token)
	return a.next.RoundTrip(r)
}

func (g *gateway) connect(protocol, token string) *proxyUser {
	g.t.Helper()
	return connectUser(g.t, protocol, &mcp.StreamableClientTransport{Endpoint: g.url, HTTPClient: &http.Client{Transport: as{token, g.transport}}})
}

// statusFor returns 405 for a token that is accepted.
func (g *gateway) statusFor(token string) int {
	g.t.Helper()
	resp, err := (&http.Client{Transport: as{token, g.transport}}).Get(g.url)
	if err != nil {
		g.t.Fatal(err)
	}
	resp.Body.Close()
	return resp.StatusCode
}

func grant(t *testing.T, file string, args ...string) (token string) {
	t.Helper()
	cmd := exec.Command("callgate", append([]string{"grant", "--grants", file}, args...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "GORACE=atexit_sleep_ms=0"), t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Error(err)
	}
	return strings.TrimSuffix(string(out), "\n")
}

func save(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never: " + what)
		}
	}
}

func TestEachGrantHasItsClaimsAndItsPolicy(t *testing.T) {
	for _, protocol := range []string{legacyProtocol, modernProtocol} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			file := filepath.Join(dir, "grants.json")
			own := save(t, filepath.Join(dir, "own.json"), `{"version": "1", "default": "allow", "hide": ["echo"]}`)
			aliceToken := grant(t, file, "alice", "--claim", "team=pay")
			g := startGateway(t, `{"version": "1", "default": "allow", "hide": ["secret"], "tools": {
				"pay": {"rate_limit": "1/day", "require": [{"conditions": [{"path": "caller.claims.team", "op": "eq", "value": "pay"}]}]}}}`,
				append([]string{"--watch", "--grants", file}, proxiedCommand...)...)
			alice, bob := g.connect(protocol, aliceToken), g.connect(protocol, grant(t, file, "bob", "--policy", own))

			alice.wantCall("pay", map[string]any{"amount": 1}, `"amount":1`)
			alice.wantCall("echo", map[string]any{"n": 1}, `"n":1`)
			bob.wantCall("pay", nil, "denied")
			bob.wantCall("echo", nil, "not found")
			bob.wantCall("secret", nil, "not found") // its own policy cannot loosen the gateway's

			save(t, own, `{"version": "1", "default": "allow"}`)
			<-bob.changed
			bob.wantCall("echo", map[string]any{"n": 1}, `"n":1`)
			save(t, g.policyFile, `{"version": "1", "default": "allow", "all_tools": {"rate_limit": "0/day"}}`)
			<-alice.changed
			alice.wantCall("echo", nil, "not run")
		})
	}
}

func TestATokenStopsWhenTheFileSaysSo(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "grants.json")
	revoked, rotated, kept := grant(t, file, "revoked"), grant(t, file, "rotated"), grant(t, file, "kept")
	g := startGateway(t, proxiedPolicy, append([]string{"--watch", "--grants", file}, proxiedCommand...)...)
	waiting, other := g.connect(legacyProtocol, revoked), g.connect(legacyProtocol, kept)
	var call sync.WaitGroup
	call.Go(func() {
		if _, err := waiting.CallTool(waiting.ctx, &mcp.CallToolParams{Name: "meet"}); err == nil || waiting.ctx.Err() != nil {
			t.Errorf("a call that never ends gave %v", err)
		}
	})

	grant(t, file, "revoked", "--revoke")
	fresh := grant(t, file, "rotated")
	call.Wait()
	for token, want := range map[string]int{fresh: 405, kept: 405, "": 401, "invented": 401} {
		if got := g.statusFor(token); got != want {
			t.Errorf("%q gives %d, want %d", token, got, want)
		}
	}
	if g.statusFor(revoked) != 401 || g.statusFor(rotated) != 401 {
		t.Error("an old token still works")
	}

	// A grant is never served without its policy.
	text, _ := os.ReadFile(file)
	save(t, file, strings.Replace(string(text), `"rotated": {`, `"rotated": {"policy": "late.json",`, 1))
	eventually(t, "a missing policy refuses", func() bool { return g.statusFor(fresh) == 401 })
	save(t, filepath.Join(filepath.Dir(file), "late.json"), proxiedPolicy)
	eventually(t, "the policy loads", func() bool { return g.statusFor(fresh) == 405 })

	other.wantCall("echo", map[string]any{"n": 1}, `"n":1`)
	save(t, file, `{"version": "1", "grants": {`)
	eventually(t, "a broken file refuses all", func() bool { return g.statusFor(kept) == 401 })
	save(t, file, string(text))
	eventually(t, "the file is mended", func() bool { return g.statusFor(kept) == 405 })

	expiring := func(when string) string {
		return strings.Replace(string(text), `"rotated": {`, `"rotated": {"expires": "`+when+`",`, 1)
	}
	save(t, file, expiring(time.Now().Add(time.Second).Format(time.RFC3339Nano)))
	eventually(t, "a token expires", func() bool { return g.statusFor(fresh) == 401 })
	save(t, file, expiring("9000-01-01T00:00:00Z"))
	eventually(t, "a token is extended", func() bool { return g.statusFor(fresh) == 405 })

	if err := os.Remove(file); err != nil {
		t.Fatal(err)
	}
	eventually(t, "a missing file revokes all", func() bool { return g.statusFor(kept) == 401 })
}

func TestGrantsMadeAtOnceAreAllKept(t *testing.T) {
	t.Parallel()
	file, tokens := filepath.Join(t.TempDir(), "grants.json"), make([]string, 6)
	var makers sync.WaitGroup
	for i := range tokens {
		makers.Go(func() { tokens[i] = grant(t, file, fmt.Sprint("team/~", i)) })
	}
	makers.Wait()
	g := startGateway(t, proxiedPolicy, append([]string{"--grants", file}, proxiedCommand...)...)
	if slices.ContainsFunc(tokens, func(token string) bool { return g.statusFor(token) != 405 }) {
		t.Error("a token was lost")
	}
}

func TestAProxyOnStdioBeforeAGateway(t *testing.T) {
	for _, protocol := range []string{legacyProtocol, modernProtocol} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			file := filepath.Join(t.TempDir(), "grants.json")
			token := grant(t, file, "laptop")
			g := startGateway(t, proxiedPolicy, append([]string{"--grants", file}, proxiedCommand...)...)
			cmd, _ := proxyCommand(t, `{"version": "1", "default": "allow", "hide": ["echo"]}`, "--url", g.url, "-H", "Authorization: Bearer ${GATEWAY_TOKEN}")
			cmd.Env = append(cmd.Env, "GATEWAY_TOKEN="+token)
			u := useProxy(t, protocol, cmd)
			u.approves.Store(true)
			u.wantCall("ask", map[string]any{"n": 1}, `"n":1`)
			u.wantCall("echo", nil, "not found")
			u.wantCall("pay", map[string]any{"amount": 11}, "not run")
			if protocol == legacyProtocol {
				u.wantCall("sample", nil, "the client's model")
			}
		})
	}
}

func TestReplicasKeepOneLimitAndTakeEachOthersApprovals(t *testing.T) {
	t.Parallel()
	args := append([]string{"--store", redistest.Start(t).URL()}, proxiedCommand...)
	first, second := startGateway(t, proxiedPolicy, args...), startGateway(t, proxiedPolicy, args...)
	first.connect(legacyProtocol, "").wantCall("pay", map[string]any{"amount": 6}, `"amount":6`)
	second.connect(legacyProtocol, "").wantCall("pay", map[string]any{"amount": 6}, "over a limit")

	first.transport = &inTurns{next: first.transport, hosts: []string{first.url, second.url}}
	u := first.connect(modernProtocol, "")
	u.approves.Store(true)
	u.wantCall("ask", map[string]any{"n": 1}, `"n":1`)
}

// inTurns is a load balancer that sends each call to the next replica.
type inTurns struct {
	next  http.RoundTripper
	mu    sync.Mutex
	hosts []string
}

func (b *inTurns) RoundTrip(r *http.Request) (_ *http.Response, err error) {
	b.mu.Lock()
	if r.Header.Get("Mcp-Method") == "tools/call" {
		b.hosts = append(b.hosts[1:], b.hosts[0])
	}
	r.URL, err = r.URL.Parse(b.hosts[0])
	b.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return b.next.RoundTrip(r)
}

func TestTheGatewayServesTLSAndDrains(t *testing.T) {
	needsSignals(t)
	t.Parallel()
	lender := httptest.NewUnstartedServer(nil) // of a certificate for 127.0.0.1, and a client that trusts it
	lender.EnableHTTP2 = true
	lender.StartTLS()
	defer lender.Close()
	pair := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := save(t, filepath.Join(t.TempDir(), "both.pem"),
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	g := startGateway(t, proxiedPolicy, append([]string{"--tls-cert", file, "--tls-key", file}, proxiedCommand...)...)
	health := func() int {
		resp, err := lender.Client().Get(strings.TrimSuffix(g.url, "/mcp") + "/healthz")
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		return resp.StatusCode
	}
	if !strings.HasPrefix(g.url, "https://") || health() != http.StatusOK {
		t.Fatalf("%s is not healthy", g.url)
	}

	// The signal comes while the user is being asked.
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			_ = g.Process.Signal(syscall.SIGTERM)
			eventually(t, "draining", func() bool { return health() == http.StatusServiceUnavailable })
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}, nil
		},
	})
	session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: g.url, HTTPClient: lender.Client(), DisableStandaloneSSE: true},
		&mcp.ClientSessionOptions{ProtocolVersion: legacyProtocol})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	(&proxyUser{ClientSession: session, t: t, ctx: t.Context()}).wantCall("ask", map[string]any{"n": 1}, `"n":1`)
	g.wantExit(0)
}

// children counts the gateway's child processes.
func (g *gateway) children() (n int) {
	if runtime.GOOS != "linux" {
		g.t.Skip("it reads /proc")
	}
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		if text, _ := os.ReadFile(file); strings.Contains(string(text), fmt.Sprintf("\nPPid:\t%d\n", g.Process.Pid)) {
			n++
		}
	}
	return n
}

// initialize starts a session that is never used, and returns the HTTP status.
func (g *gateway) initialize() int {
	g.t.Helper()
	const request = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`
	resp, err := (&http.Client{Transport: g.transport}).Post(g.url, "application/json", strings.NewReader(request))
	if err != nil {
		g.t.Fatal(err)
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode
}

func TestEachSessionHasAProcess(t *testing.T) {
	t.Parallel()
	g := startGateway(t, proxiedPolicy, append([]string{"--max-sessions", "2"}, proxiedCommand...)...)
	first, second := g.connect(legacyProtocol, ""), g.connect(legacyProtocol, "")
	status, processes := g.initialize(), g.children()
	if status != http.StatusTooManyRequests || processes != 2 {
		t.Errorf("there are %d processes, and a third session got %d", processes, status)
	}
	first.wantCall("die", nil, "the server ended")
	second.wantCall("echo", map[string]any{"n": 1}, `"n":1`)
	second.Close()
	eventually(t, "no process is left", func() bool { return g.children() == 0 })
	eventually(t, "room for a session", func() bool { return g.initialize() == http.StatusOK })
}

func TestAnIdleSessionsProcessIsEnded(t *testing.T) {
	t.Parallel()
	g := startGateway(t, proxiedPolicy, append([]string{"--idle-timeout", "500ms"}, proxiedCommand...)...)
	if status := g.initialize(); status != http.StatusOK {
		t.Fatalf("a session got %d", status)
	}
	eventually(t, "no process is left", func() bool { return g.children() == 0 })
}

func TestBadTokensAreLoggedWithinBounds(t *testing.T) {
	t.Parallel()
	file, audit := filepath.Join(t.TempDir(), "grants.json"), filepath.Join(t.TempDir(), "audit.jsonl")
	grant(t, file, "alice")
	g := startGateway(t, proxiedPolicy, append([]string{"--grants", file, "--audit", audit}, proxiedCommand...)...)
	const guesses = 200
	for range guesses {
		g.statusFor("hunter2")
	}
	text, _ := os.ReadFile(audit)
	if n := strings.Count(string(text), `"msg":"bad token"`); n < 10 || n >= guesses || !strings.Contains(string(text), `"from":"127.0.0.1:`) || strings.Contains(string(text), "hunter2") {
		t.Errorf("the log is\n%s", text)
	}
}
