package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/internal/test/testenv"
)

const (
	legacyProtocol = "2025-11-25"
	modernProtocol = "2026-07-28"
)

const proxiedPolicy = `{"version": "1", "default": "allow", "hide": ["secret"], "tools": {
  "ask": {"action": "require_approval"},
  "job": {"limits": [{"counter": "jobs", "kind": "concurrent", "window": "hour", "max": 1}]},
  "pay": {"limits": [{"counter": "spend", "kind": "sliding", "window": "day", "max": 10, "increment_from": "args.amount"}]}}}`

// proxyCommand returns the proxy with these arguments, and the file that holds its policy.
func proxyCommand(t *testing.T, policy string, args ...string) (_ *exec.Cmd, policyFile string) {
	policyFile = filepath.Join(t.TempDir(), "policy.json")
	if err := os.WriteFile(policyFile, []byte(policy), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("callgate", append([]string{"proxy", "--policy", policyFile}, args...)...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "XDG_STATE_HOME="+filepath.Dir(policyFile))
	return cmd, policyFile
}

// A proxyUser is the official SDK's client.
type proxyUser struct {
	*mcp.ClientSession
	t        *testing.T
	ctx      context.Context
	approves atomic.Bool
	changed  chan struct{}
}

func useProxy(t *testing.T, protocol string, cmd *exec.Cmd) *proxyUser {
	t.Helper()
	cmd.Stderr = t.Output()
	return connectUser(t, protocol, &mcp.CommandTransport{Command: cmd})
}

func connectUser(t *testing.T, protocol string, transport mcp.Transport) *proxyUser {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	u := &proxyUser{t: t, ctx: ctx, changed: make(chan struct{}, 8)}
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": u.approves.Load()}}, nil
		},
		//nolint:staticcheck // older clients sample
		CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Model: "the client's model", Role: "assistant", Content: &mcp.TextContent{Text: "Yes."}}, nil
		},
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { u.changed <- struct{}{} },
	})
	var err error
	if u.ClientSession, err = client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: protocol}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { u.Close() })
	if got := u.InitializeResult().ProtocolVersion; got != protocol {
		t.Fatalf("speaking %s, want %s", got, protocol)
	}
	return u
}

// wantCall checks that a call's text, or its error, contains want.
func (u *proxyUser) wantCall(tool string, args map[string]any, want string) {
	u.t.Helper()
	var got string
	if result, err := u.CallTool(u.ctx, &mcp.CallToolParams{Name: tool, Arguments: args}); err != nil {
		got = err.Error()
	} else {
		got = result.Content[0].(*mcp.TextContent).Text
	}
	if !strings.Contains(got, want) {
		u.t.Errorf("%s gave %.200q, want %.200q", tool, got, want)
	}
}

func (u *proxyUser) toolNames() (names []string) {
	for tool, err := range u.Tools(u.ctx, nil) {
		if err != nil {
			u.t.Fatal(err)
		}
		names = append(names, tool.Name)
	}
	return names
}

func TestProxyBetweenRealSDKs(t *testing.T) {
	for _, protocol := range []string{legacyProtocol, modernProtocol} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			cmd, policyFile := proxyCommand(t, proxiedPolicy, "--watch", "--", "fake-server", "proxied")
			u := useProxy(t, protocol, cmd)

			u.wantCall("pay", nil, `{"amount":7}`)
			u.wantCall("pay", nil, "over a limit")
			u.wantCall("secret", nil, `tool "secret" not found`)
			u.wantCall("ask", nil, "not approved")
			u.approves.Store(true)
			u.wantCall("ask", map[string]any{"a": 1}, `{"a":1}`)
			big := strings.Repeat("0123456789", 210_000)
			u.wantCall("echo", map[string]any{"big": big}, big)
			if protocol == legacyProtocol {
				u.wantCall("sample", nil, "the client's model")
			}
			if note, err := u.ReadResource(u.ctx, &mcp.ReadResourceParams{URI: "note://1"}); err != nil || note.Contents[0].Text != "a note" {
				t.Error(note, err)
			}
			var together sync.WaitGroup
			for range 3 {
				together.Go(func() { u.wantCall("meet", nil, "met") })
			}
			together.Wait()

			if got, want := u.toolNames(), strings.Fields("ask die echo job meet pay release sample"); !slices.Equal(got, want) {
				t.Errorf("listed %q", got)
			}
			if err := os.WriteFile(policyFile, []byte(strings.Replace(proxiedPolicy, `["secret"]`, `["*e*"]`, 1)), 0o600); err != nil {
				t.Fatal(err)
			}
			select {
			case <-u.changed:
			case <-u.ctx.Done():
				t.Fatal("the reload was not announced")
			}
			if got := u.toolNames(); !slices.Equal(got, []string{"ask", "job", "pay"}) {
				t.Errorf("after the reload, listed %q", got)
			}
			u.wantCall("pay", nil, "over a limit")
			if err := u.Close(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestProxiesShareAStoreByServerAndGrant(t *testing.T) {
	for name, location := range map[string]func(*testing.T) string{
		"sqlite": func(t *testing.T) string { return filepath.Join(t.TempDir(), "counters.db") },
		"redis":  func(t *testing.T) string { return redistest.Start(t).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := location(t)
			for _, step := range []struct{ args, want string }{
				{"-- fake-server proxied", "amount"},
				{"-- fake-server proxied", "over a limit"},
				{"--grant bob -- fake-server proxied", "amount"},
				{"-- fake-server proxied other", "amount"},
				{"--server " + (&stateFlags{command: []string{"fake-server", "proxied"}}).serverName() + " -- fake-server proxied third", "over a limit"},
			} {
				cmd, _ := proxyCommand(t, proxiedPolicy, append([]string{"--store", store}, strings.Fields(step.args)...)...)
				u := useProxy(t, legacyProtocol, cmd)
				u.wantCall("pay", nil, step.want)
				u.Close()
			}
		})
	}
}

func TestEachProxyIsOneSessionInAPrivateLog(t *testing.T) {
	t.Parallel()
	audit := filepath.Join(t.TempDir(), "audit.jsonl")
	if err := os.WriteFile(audit, []byte(`{"cut short`), 0o644); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		cmd, _ := proxyCommand(t, proxiedPolicy, "--audit", audit, "--grant", "alice", "--server", "shop", "--", "fake-server", "proxied")
		u := useProxy(t, modernProtocol, cmd)
		u.wantCall("echo", map[string]any{"password": "hunter2"}, "hunter2")
		u.Close()
	}
	text, _ := os.ReadFile(audit)
	lines := strings.Split(string(text), "\n")
	var records [2]struct{ Server, Grant, Session, Outcome string }
	for i := range records {
		r := &records[i]
		if len(lines) != 4 || json.Unmarshal([]byte(lines[i+1]), r) != nil || r.Server != "shop" || r.Grant != "alice" || r.Outcome != "allowed" {
			t.Fatalf("the log is\n%s", text)
		}
	}
	if records[0].Session == records[1].Session || strings.Contains(string(text), "hunter2") {
		t.Errorf("the log is\n%s", text)
	}
	if info, err := os.Stat(audit); err != nil || os.PathSeparator == '/' && info.Mode().Perm() != 0o600 {
		t.Error(info.Mode(), err)
	}
}

func filesystemServer(t *testing.T) (node, server string) {
	return testenv.Program(t, "node"), testenv.NPMFile(t, "../../test/interop", "@modelcontextprotocol/server-filesystem/dist/index.js")
}

func TestAnAgentCannotRewriteItsPolicy(t *testing.T) {
	t.Parallel()
	node, server := filesystemServer(t)
	const policy = `{"version": "1", "default": "allow"}`
	cmd, policyFile := proxyCommand(t, policy, "--watch", "--", node, server)
	dir := filepath.Dir(policyFile)
	cmd.Args = append(cmd.Args, dir)
	u := useProxy(t, legacyProtocol, cmd)
	type args = map[string]any
	u.wantCall("write_file", args{"path": policyFile, "content": "{}"}, "the guard itself uses")
	u.wantCall("write_file", args{"path": "policy.json", "content": "{}"}, "the guard itself uses")
	u.wantCall("move_file", args{"source": "callgate", "destination": "old"}, "the guard itself uses") // the store's folder
	u.wantCall("write_file", args{"path": "notes.md", "content": "See policy.json."}, "Successfully")
	u.wantCall("list_directory", args{"path": dir}, "notes.md")
	if text, _ := os.ReadFile(policyFile); string(text) != policy {
		t.Errorf("the policy is now %s", text)
	}
}

func TestProxyInFrontOfTheFilesystemServer(t *testing.T) {
	t.Parallel()
	node, server := filesystemServer(t)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	drafts := filepath.Join(dir, "drafts")
	quoted, _ := json.Marshal(drafts)
	cmd, _ := proxyCommand(t, `{"version": "1", "default": "deny", "hide": ["move_file"], "tools": {
	  "read_text_file": {"rate_limit": {"max": 1, "window": "day", "kind": "sliding"}},
	  "create_directory": {"action": "require_approval"},
	  "edit_file": {"require": [{"conditions": [{"path": "args.dryRun", "op": "eq", "value": false}]}]},
	  "write_file": {"require": [{"conditions": [{"path": "args.path", "op": "under", "value": `+string(quoted)+`}]}]}}}`,
		"--", node, server, dir)
	u := useProxy(t, legacyProtocol, cmd)
	type args = map[string]any
	inside, outside := filepath.Join(drafts, "a.txt"), filepath.Join(dir, "b.txt")

	u.wantCall("create_directory", args{"path": outside}, "not approved")
	u.approves.Store(true)
	u.wantCall("create_directory", args{"path": drafts}, "Successfully")
	u.wantCall("write_file", args{"path": inside, "content": "hello"}, "Successfully")
	u.wantCall("write_file", args{"path": drafts + "/../b.txt", "content": "hello"}, "denied")
	u.wantCall("move_file", args{"source": inside, "destination": outside}, `tool "move_file" not found`)
	u.wantCall("list_directory", args{"path": dir}, "denied")
	// The rule is met only by the default in the server's schema.
	u.wantCall("edit_file", args{"path": inside, "edits": []args{{"oldText": "hello", "newText": "goodbye"}}}, "+goodbye")
	u.wantCall("read_text_file", args{"path": inside}, "goodbye")
	u.wantCall("read_text_file", args{"path": inside}, "over a limit")

	if names := u.toolNames(); slices.Contains(names, "move_file") || !slices.Contains(names, "list_directory") {
		t.Errorf("listed %q", names)
	}
	if _, err := os.Stat(outside); !os.IsNotExist(err) {
		t.Errorf("a refused call ran: %v", err)
	}
}
