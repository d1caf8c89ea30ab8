package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/rogpeppe/go-internal/testscript"
)

// newFakeServer has a tool of each category, two to a page. A call leaves a file named "called".
func newFakeServer() *server.MCPServer {
	s := server.NewMCPServer("fake", "1.0.0", server.WithPaginationLimit(2))
	for _, tool := range []mcp.Tool{
		mcp.NewTool("list_files", mcp.WithDescription("List files."), mcp.WithReadOnlyHintAnnotation(true)),
		mcp.NewTool("frobnicate"),
		mcp.NewTool("write_file", mcp.WithDescription("Write a file."), mcp.WithString("path", mcp.Required())),
		mcp.NewTool("run_python", mcp.WithDescription("Run Python code."), mcp.WithString("code", mcp.Required(), mcp.Description("The program."))),
		mcp.NewTool("create_refund", mcp.WithDescription("Refund a payment."), mcp.WithNumber("amount", mcp.Required(), mcp.Description("In cents."))),
		mcp.NewTool("delete_file", mcp.WithDescription("Delete a file."), mcp.WithString("path", mcp.Required(), mcp.Description("Which one."))),
	} {
		s.AddTool(tool, func(_ context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return mcp.NewToolResultText("ran " + request.Params.Name), os.WriteFile("called", nil, 0o600)
		})
	}
	return s
}

// lifeline stays open as long as the process runs. A local would be collected, and so closed.
var lifeline net.Conn

// fakeServer is the fake-server program. An argument makes it misbehave.
func fakeServer() {
	mode := append(os.Args, "")[1]
	if address := os.Getenv("WATCHER"); address != "" {
		lifeline, _ = net.Dial("tcp", address)
	}
	switch mode {
	case "":
		_ = server.ServeStdio(newFakeServer())
	case "crash":
		fmt.Fprintln(os.Stderr, "\x1b[2Jcannot log in:", os.Getenv("API_KEY"), strings.Join(os.Args[2:], " "))
		os.Exit(3)
	case "hang": // with a child, and deaf to polite requests
		signal.Ignore(syscall.SIGTERM)
		if len(os.Args) == 2 {
			_ = exec.Command("fake-server", "hang", "child").Start()
		}
		fmt.Fprintln(os.Stderr, "still loading")
		time.Sleep(time.Minute)
	case "flood":
		for chunk := strings.Repeat("x", 1<<20); ; {
			if _, err := io.WriteString(os.Stdout, chunk); err != nil {
				return
			}
		}
	default:
		serveByHand(mode)
	}
}

// serveByHand stands for the servers that mcp-go cannot be.
func serveByHand(mode string) {
	fmt.Println("Welcome! This line is not JSON.")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct {
			ID     json.RawMessage
			Method string
		}
		if json.Unmarshal(lines.Bytes(), &request) != nil || request.ID == nil {
			continue
		}
		reply := `"error": {"code": -32601, "message": "no such method"}`
		switch modern := mode == "new-only"; {
		case request.Method == "initialize" && !modern:
			reply = `"result": {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": {"name": "old", "version": "1"}}`
		case request.Method == "server/discover" && modern:
			reply = `"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}`
		case request.Method == "server/discover":
			os.Exit(1)
		case request.Method != "tools/list", mode == "no-tools", modern && !strings.Contains(lines.Text(), "2026-07-28"):
		case mode == "loop":
			reply = `"result": {"tools": [], "nextCursor": "again"}`
		default:
			reply = fmt.Sprintf(`"result": {"tools": [{"name": "get_time", "description": "Uses key %s", "x-vendor": 9007199254740993, "server": "forged"}]}`, os.Getenv("API_KEY"))
		}
		fmt.Printf(`{"jsonrpc": "2.0", "id": %s, %s}`+"\n", request.ID, reply)
	}
}

// "serve-http" sets $URL to the fake server, which wants the bearer token "letmein".
func cmdServeHTTP(ts *testscript.TestScript, _ bool, _ []string) {
	handler := server.NewStreamableHTTPServer(newFakeServer())
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer letmein" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	ts.Defer(web.Close)
	ts.Setenv("URL", web.URL+"/mcp")
}

// A watcher holds a connection from each fake server, which ends when its process does.
type watcher struct {
	listener *net.TCPListener
	conns    []net.Conn
}

var watchers sync.Map // by script

// "watch" has the fake servers that start from now on report to a watcher.
func cmdWatch(ts *testscript.TestScript, _ bool, _ []string) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	ts.Check(err)
	ts.Defer(func() { listener.Close() })
	ts.Setenv("WATCHER", listener.Addr().String())
	watchers.Store(ts, &watcher{listener: listener})
}

func watcherOf(ts *testscript.TestScript) *watcher {
	w, _ := watchers.Load(ts)
	return w.(*watcher)
}

// "started" waits until one more fake server has reported.
func cmdStarted(ts *testscript.TestScript, _ bool, _ []string) {
	w := watcherOf(ts)
	ts.Check(w.listener.SetDeadline(time.Now().Add(20 * time.Second)))
	conn, err := w.listener.Accept()
	ts.Check(err)
	w.conns = append(w.conns, conn)
}

// "all-gone" fails if a fake server that started is still running.
func cmdAllGone(ts *testscript.TestScript, _ bool, _ []string) {
	for _, conn := range watcherOf(ts).conns {
		ts.Check(conn.SetDeadline(time.Now().Add(10 * time.Second)))
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			ts.Fatalf("a fake server is still running")
		}
		conn.Close()
	}
}
