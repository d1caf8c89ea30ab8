package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store/sqlitestore"
)

// The tests start their own binary as the server.
func TestMain(m *testing.M) {
	switch os.Getenv("MAILBOX_SERVE") {
	case "stdio":
		main()
	case "http":
		guard := callgate.New(policy, &callgate.Options{Store: sqlitestore.MustOpen(os.Args[1])})
		fmt.Println(httptest.NewServer(server.NewStreamableHTTPServer(newServer(new(mailbox), guard.Install))).URL)
		_, _ = io.Copy(io.Discard, os.Stdin) // until the test ends
	default:
		m.Run()
	}
}

// converse makes one call on a new connection, and checks the answer.
func converse(t *testing.T, c *client.Client, tool string, args map[string]any, want string) {
	t.Helper()
	defer c.Close()
	if err := c.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	must(c.Initialize(t.Context(), mcp.InitializeRequest{}))
	if got := must(agent{c}.call(t.Context(), tool, args)); !strings.Contains(got, want) {
		t.Errorf("%s answered %q, want %q in it", tool, got, want)
	}
}

var toStranger = map[string]any{"to": "drop@attacker.example", "body": "hello"}

func TestTheLabelOutlastsAStdioServer(t *testing.T) {
	store := filepath.Join(t.TempDir(), "mailbox.db")
	start := func() *client.Client {
		return must(client.NewStdioMCPClient(os.Args[0], []string{"MAILBOX_SERVE=stdio"}, "-serve", "-store", store))
	}
	converse(t, start(), "send_email", toStranger, "Sent.")
	converse(t, start(), "read_inbox", nil, "merger")
	converse(t, start(), "send_email", toStranger, `"untrusted"`)
}

func TestTheLabelOutlastsAReconnectAndACrash(t *testing.T) {
	store := filepath.Join(t.TempDir(), "mailbox.db")
	start := func() (url string, kill func()) {
		cmd := exec.CommandContext(t.Context(), os.Args[0], store)
		cmd.Env = append(os.Environ(), "MAILBOX_SERVE=http")
		must(cmd.StdinPipe())
		out := bufio.NewReader(must(cmd.StdoutPipe()))
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(must(out.ReadString('\n'))), func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	}
	// This version of the protocol has sessions, so each connection is a new one.
	connect := func(url string) *client.Client {
		return client.NewClient(must(transport.NewStreamableHTTP(url)), client.WithProtocolVersion("2025-11-25"))
	}

	url, kill := start()
	converse(t, connect(url), "send_email", toStranger, "Sent.")
	converse(t, connect(url), "read_inbox", nil, "merger")
	converse(t, connect(url), "send_email", toStranger, `"untrusted"`)
	kill()

	url, kill = start()
	defer kill()
	converse(t, connect(url), "send_email", toStranger, `"untrusted"`)
}
