package bench

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
)

const (
	resultVariable = "CALLGATE_BENCH_RESULT" // names the result that the benchmark's binary serves
	largeResult    = 40 << 20
	readCall       = `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"read"}}`
)

func init() {
	if kind := os.Getenv(resultVariable); kind != "" {
		_ = server.ServeStdio(resultServer(large(kind)))
		os.Exit(0)
	}
}

func resultServer(result *mcp.CallToolResult, options ...server.ServerOption) *server.MCPServer {
	s := server.NewMCPServer("results", "1", options...)
	s.AddTool(mcp.NewTool("read"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) { return result, nil })
	return s
}

func resultPolicy(block string) []byte {
	return []byte(`{"version": "1", "default": "deny", "memory": {"seen": {}}, "tools": {"read": {` + block + `}}}`)
}

// BenchmarkRedactSource returns a file of net/http through Install, as it is and with a password to redact.
// The time includes that of mcp-go, which "bare" shows.
func BenchmarkRedactSource(b *testing.B) {
	root, err := exec.CommandContext(b.Context(), "go", "env", "GOROOT").Output()
	if err != nil {
		b.Fatal(err)
	}
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "src", "net", "http", "server.go"))
	if err != nil {
		b.Fatal(err)
	}
	guard := callgate.New(mustParse(b, resultPolicy(`"result": {"redact": [{"detect": "secrets"}, {"detect": "cards"}]}`)), nil)
	run := func(name, text, end string, options ...server.ServerOption) {
		b.Run(name, func(b *testing.B) {
			s := resultServer(mcp.NewToolResultText(text), options...)
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				reply := s.HandleMessage(b.Context(), []byte(readCall)).(mcp.JSONRPCResponse)
				if !strings.HasSuffix(reply.Result.(*mcp.CallToolResult).Content[0].(mcp.TextContent).Text, end) {
					b.Fatal("the result is wrong")
				}
			}
		})
	}
	run("bare", string(source), "}\n")
	run("clean", string(source), "}\n", guard.Install)
	run("changed", string(source)+"DB_PASSWORD=plum-41", "=[redacted]", guard.Install)
}

// large returns 40 MB of text, or of small objects as text or as structured content. One line or object in 100 has a password.
func large(kind string) *mcp.CallToolResult {
	var text strings.Builder
	line := "%d: \"GET /orders\" user=%d %s=plum-41\n"
	if kind != "text" {
		line = `{"id":%d,"owner":"user-%d","%s":"plum-41"},`
	}
	for i := 0; text.Len() < largeResult; i++ {
		name := "note"
		if i%100 == 0 {
			name = "password"
		}
		fmt.Fprintf(&text, line, i, i%1000, name)
	}
	object := `{"name":"all","rows":[` + strings.TrimSuffix(text.String(), ",") + `]}`
	switch kind {
	case "text":
		return mcp.NewToolResultText(text.String())
	case "json-text":
		return mcp.NewToolResultText(object)
	}
	return mcp.NewToolResultStructured(json.RawMessage(object), "")
}

// BenchmarkResultMemory sends one large result through the command, and reports
// the peak of that process's resident memory as a multiple of the result's size in JSON.
func BenchmarkResultMemory(b *testing.B) {
	command := buildCommand(b)
	const redact = `"redact": [{"detect": "secrets"}]`
	for _, c := range []struct{ name, kind, block, want string }{
		{"redact", "text", `"result": {` + redact + `}, "remember": [{"as": "seen", "from": "result.name"}]`, "[redacted]"},
		{"redact", "json-text", `"result": {` + redact + `}, "remember": [{"as": "seen", "from": "result.rows[*].owner"}]`, "[redacted]"},
		{"redact", "structured", `"result": {` + redact + `}, "remember": [{"as": "seen", "from": "result.rows[*].owner"}]`, "[redacted]"},
		{"path", "structured", `"result": {"redact": [{"path": "result.rows[*].password"}]}`, "[redacted]"},
		{"cut", "text", `"result": {"max_size": 100000}`, "[Cut"},
		{"withhold", "structured", `"result": {"max_size": 100000}`, "withheld"},
	} {
		b.Run(c.name+"/"+c.kind, func(b *testing.B) {
			policy := filepath.Join(b.TempDir(), "policy.json")
			if err := os.WriteFile(policy, resultPolicy(c.block), 0o600); err != nil {
				b.Fatal(err)
			}
			var peak int
			for b.Loop() {
				proxy := exec.CommandContext(b.Context(), command, "proxy", "--policy", policy, "--store", "memory", "--", self(b))
				proxy.Env = append(os.Environ(), resultVariable+"="+c.kind)
				peak = max(peak, peakOfOneRead(b, proxy, c.want))
			}
			sent, _ := json.Marshal(large(c.kind))
			b.ReportMetric(float64(peak)/float64(len(sent)), "peak/size")
			b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
		})
	}
}

func peakOfOneRead(b *testing.B, proxy *exec.Cmd, want string) int {
	in, _ := proxy.StdinPipe()
	out, _ := proxy.StdoutPipe()
	if err := proxy.Start(); err != nil {
		b.Fatal(err)
	}
	defer func() {
		_ = in.Close()
		_ = proxy.Wait()
	}()
	replies := bufio.NewReader(out)
	fmt.Fprintln(in, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}`)
	_, _ = replies.ReadString('\n')
	fmt.Fprintln(in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n"+readCall)
	if reply, err := replies.ReadString('\n'); !strings.Contains(reply, want) {
		b.Fatalf("want %s in %.300s: %v", want, reply, err)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", proxy.Process.Pid))
	if err != nil {
		b.Skip("it needs Linux's /proc")
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	kib, err := strconv.Atoi(strings.Fields(peak)[0])
	if err != nil {
		b.Fatal(err)
	}
	return kib << 10
}
