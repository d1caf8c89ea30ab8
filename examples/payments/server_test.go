package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

func newConfig(t *testing.T) config {
	quiet := slog.New(slog.DiscardHandler)
	return config{
		tokens: filepath.Join(t.TempDir(), "tokens.txt"), policies: copyPolicies(t), log: quiet, audit: quiet,
		store: filepath.Join(t.TempDir(), "counters.db"),
		now:   func() time.Time { return time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC) },
	}
}

func newToken(t *testing.T, cfg config, grant, role string) string {
	t.Helper()
	token, err := issueToken(cfg.tokens, grant, role)
	must(t, err)
	return token
}

// start runs a server until stop is called or the test ends.
func start(t *testing.T, cfg config) (url string, stop func()) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		defer listener.Close()
		if err := serve(ctx, listener, cfg); err != nil {
			t.Error(err)
		}
	})
	stop = func() {
		http.DefaultClient.CloseIdleConnections() // A shutdown would wait for a connection that never sent a request.
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return "http://" + listener.Addr().String() + "/mcp", stop
}

type agent struct {
	*client.Client
	t *testing.T
}

func connect(t *testing.T, url, token string) agent {
	t.Helper()
	c, err := client.NewStreamableHttpClient(url, transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer " + token}))
	must(t, err)
	t.Cleanup(func() { c.Close() })
	must(t, c.Start(t.Context()))
	_, err = c.Initialize(t.Context(), mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "test", Version: "1"}}})
	must(t, err)
	return agent{c, t}
}

// call returns "ok", "failed" or the outcome of a refusal, and the result's text.
func (a agent) call(tool, args string) (outcome, text string) {
	result, err := a.CallTool(a.t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)}})
	if err != nil {
		return "missing", err.Error()
	}
	text = mcp.GetTextFromContent(result.Content[0])
	if !result.IsError {
		return "ok", text
	}
	if result.Meta != nil {
		if refusal, ok := result.Meta.AdditionalFields["callgate/refusal"].(map[string]any); ok {
			return fmt.Sprint(refusal["outcome"]), text
		}
	}
	return "failed", text
}

func (a agent) want(outcome, tool, args string) string {
	a.t.Helper()
	got, text := a.call(tool, args)
	if got != outcome {
		a.t.Fatalf("%s %s: %s (%s), want %s", tool, args, got, text, outcome)
	}
	return text
}

func (a agent) tools() string {
	a.t.Helper()
	list, err := a.ListTools(a.t.Context(), mcp.ListToolsRequest{})
	must(a.t, err)
	var names []string
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

func cents(n int) string { return fmt.Sprintf(`{"customer": "cus_1", "amount": %d}`, n) }

func status(t *testing.T, method, url, authorization string) int {
	t.Helper()
	request, err := http.NewRequest(method, url, strings.NewReader(`{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`))
	must(t, err)
	request.Header = http.Header{"Authorization": {authorization}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized && response.Header.Get("WWW-Authenticate") == "" {
		t.Error("a 401 without WWW-Authenticate")
	}
	return response.StatusCode
}

func TestOnlyAValidTokenGetsIn(t *testing.T) {
	cfg := newConfig(t)
	token := newToken(t, cfg, "alice", "viewer")
	url, _ := start(t, cfg)

	stored, err := os.ReadFile(cfg.tokens)
	must(t, err)
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(token)))
	if string(stored) != hash+" alice viewer\n" {
		t.Errorf("the file holds %q", stored)
	}
	for _, header := range []string{"", "Bearer", token, "Basic " + token, "Bearer " + token[:len(token)-1], "Bearer " + hash} {
		for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
			if got := status(t, method, url, header); got != http.StatusUnauthorized {
				t.Errorf("%s with %q: %d", method, header, got)
			}
		}
	}
	for text, want := range map[string]int{
		"\ufeff# agents\r\n\r\n" + hash + "\talice viewer # until May": http.StatusOK,
		"# " + string(stored):           http.StatusUnauthorized,
		hash + " alice":                 http.StatusServiceUnavailable,
		string(stored) + string(stored): http.StatusServiceUnavailable,
	} {
		write(t, cfg.tokens, text)
		if got := status(t, http.MethodPost, url, "bearer "+token); got != want {
			t.Errorf("with the file %q: %d, want %d", text, got, want)
		}
	}
}

func TestIssueToken(t *testing.T) {
	cfg := newConfig(t)
	write(t, cfg.tokens, "# no newline at the end")
	token := newToken(t, cfg, "alice", "viewer")
	for _, grant := range []string{"", "two words", "a\nb", "a#b"} {
		if _, err := issueToken(cfg.tokens, grant, "viewer"); err == nil {
			t.Errorf("the grant %q got a token", grant)
		}
	}
	credentials, err := readTokens(cfg.tokens)
	if err != nil || len(credentials) != 1 || find(credentials, "Bearer "+token) == nil {
		t.Errorf("got %v, %v", credentials, err)
	}
}

func TestRolesAndAudit(t *testing.T) {
	cfg := newConfig(t)
	var audit strings.Builder
	cfg.audit = slog.New(slog.NewJSONHandler(&audit, nil))
	write(t, cfg.tokens, "")
	url, stop := start(t, cfg)
	agents := map[string]agent{}
	for role, want := range map[string]string{
		"viewer": "list_charges", "support": "list_charges refund_charge", "billing": "create_charge list_charges refund_charge", "intern": "",
	} {
		agents[role] = connect(t, url, newToken(t, cfg, role+"-bot", role))
		if got := agents[role].tools(); got != want {
			t.Errorf("%s sees %q, want %q", role, got, want)
		}
	}

	var c charge
	must(t, json.Unmarshal([]byte(agents["billing"].want("ok", "create_charge", cents(3000))), &c))
	agents["viewer"].want("missing", "create_charge", cents(1))
	refund := fmt.Sprintf(`{"charge": %q, "amount": 2000}`, c.ID)
	agents["support"].want("ok", "refund_charge", refund)
	agents["support"].want("failed", "refund_charge", refund)
	want := fmt.Sprintf(`{"charges":[{"id":%q,"customer":"cus_1","currency":"usd","amount":3000,"refunded":2000,"created_by":"billing-bot"}]}`, c.ID)
	if got := agents["viewer"].want("ok", "list_charges", `{"customer": "cus_1"}`); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}

	stop()
	if got := audit.String(); strings.Count(got, "\n") != 5 || !strings.Contains(got, `"grant":"support-bot"`) || strings.Contains(got, "pay_") {
		t.Errorf("the audit log:\n%s", got)
	}
}

func TestReloadKeepsTheCount(t *testing.T) {
	cfg := newConfig(t)
	aliceToken, bobToken := newToken(t, cfg, "alice", "billing"), newToken(t, cfg, "bob", "billing")
	url, _ := start(t, cfg)
	alice, bob := connect(t, url, aliceToken), connect(t, url, bobToken)
	alice.want("ok", "create_charge", cents(900))

	write(t, filepath.Join(cfg.policies, "company", "data.json"),
		`{"largest_payment": 50000, "default_daily_cap": 1000, "daily_caps": {}, "suspended": ["bob"]}`)
	for tick, timeout := time.Tick(20*time.Millisecond), time.After(time.Minute); bob.tools() != ""; {
		select {
		case <-tick:
		case <-timeout:
			t.Fatal("bob still has tools")
		}
	}
	bob.want("missing", "create_charge", cents(1))
	alice.want("limited", "create_charge", cents(101))
	alice.want("ok", "create_charge", cents(100))
}

func TestSQLiteKeepsTheCapOverARestart(t *testing.T) {
	cfg := newConfig(t)
	token := newToken(t, cfg, "alice", "billing")
	for _, want := range []string{"ok", "ok", "limited"} {
		url, stop := start(t, cfg)
		connect(t, url, token).want(want, "create_charge", cents(50000))
		stop()
	}
}

func TestAnOpenStreamDoesNotHoldUpShutdown(t *testing.T) {
	cfg := newConfig(t)
	token := newToken(t, cfg, "alice", "viewer")
	url, stop := start(t, cfg)
	request, err := http.NewRequest(http.MethodGet, url, nil)
	must(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Accept": {"text/event-stream"}}
	stream, err := http.DefaultClient.Do(request)
	must(t, err)
	defer stream.Body.Close()
	if stream.StatusCode != http.StatusOK {
		t.Fatal(stream.Status)
	}
	stop() // fails the test if the grace period runs out
}

func TestABadStoreURLIsNotRepeated(t *testing.T) {
	for _, url := range []string{"redis://:hunter2%@127.0.0.1:1", "redis:/:hunter2@127.0.0.1:1", "postgres://u:hunter2@127.0.0.1:1"} {
		if _, _, err := openStore(t.Context(), url); err == nil || !strings.HasPrefix(err.Error(), "want redis://") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}
