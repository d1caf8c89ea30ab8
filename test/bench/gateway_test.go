package bench

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// With this variable the benchmark's binary serves HTTP: it is the MCP server, or a reverse proxy for a URL.
const listenVariable = "CALLGATE_BENCH_LISTEN"

func init() {
	var handler http.Handler
	switch role := os.Getenv(listenVariable); role {
	case "":
		return
	case "server":
		handler = server.NewStreamableHTTPServer(workloadServer())
	case "load":
		handler = new(loadServer)
	default:
		target, _ := url.Parse(strings.TrimSuffix(role, "/mcp"))
		handler = httputil.NewSingleHostReverseProxy(target)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Fprintf(os.Stderr, "listening on http://%s/mcp\n", listener.Addr())
	panic(http.Serve(listener, handler))
}

// startListener runs a program until the benchmark ends, and returns the URL that it announces.
func startListener(b *testing.B, cmd *exec.Cmd) string {
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it was killed
	})
	lines := bufio.NewScanner(stderr)
	var address, said string
	for address == "" {
		if !lines.Scan() {
			b.Fatalf("it ended without listening: %s", said)
		}
		said = lines.Text()
		address = regexp.MustCompile(`http://[^"]+`).FindString(said)
	}
	go func() {
		for lines.Scan() { // so that it never blocks on its log
		}
	}()
	return address
}

func startSelf(b *testing.B, role string) string {
	cmd := exec.Command(self(b))
	cmd.Env = append(os.Environ(), listenVariable+"="+role)
	return startListener(b, cmd)
}

// startGateway starts the command with two grants. The flags name the server.
func startGateway(b *testing.B, callgate string, source []byte, flags ...string) (address string, tokens []string, pid int) {
	policy, grants := filepath.Join(b.TempDir(), "policy.json"), filepath.Join(b.TempDir(), "grants.json")
	if err := os.WriteFile(policy, source, 0o600); err != nil {
		b.Fatal(err)
	}
	for _, name := range []string{"agent", "other"} {
		printed, err := exec.Command(callgate, "grant", name, "--grants", grants).Output()
		if err != nil {
			b.Fatal(err)
		}
		tokens = append(tokens, strings.TrimSpace(string(printed)))
	}
	cmd := exec.Command(callgate, append([]string{"proxy", "--policy", policy, "--grants", grants, "--listen", "127.0.0.1:0"}, flags...)...)
	cmd.Env = append(os.Environ(), "XDG_STATE_HOME="+b.TempDir())
	return startListener(b, cmd), tokens, cmd.Process.Pid
}

// bearer sends a token with every request. mcp-go's own option leaves it out of the DELETE that ends a session.
type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

func connectHTTP(b *testing.B, version, address, token string, options ...transport.StreamableHTTPCOption) *client.Client {
	c, err := client.NewStreamableHttpClient(address, append(options,
		transport.WithHTTPBasicClient(&http.Client{Transport: bearer(token)}), transport.WithHTTPLogger(slog.New(slog.DiscardHandler)))...)
	if err == nil {
		err = c.Start(context.Background())
	}
	if err != nil {
		b.Fatal(err)
	}
	hello, err := c.Initialize(context.Background(), mcp.InitializeRequest{Params: mcp.InitializeParams{ProtocolVersion: version}})
	if err != nil || hello.ProtocolVersion != version {
		b.Fatal(hello, err)
	}
	return c
}

// BenchmarkGateway makes one call at a time from an mcp-go client to an mcp-go
// server, in turns through httputil.ReverseProxy ("direct") and through the
// gateway. Each of the four is a process of its own.
func BenchmarkGateway(b *testing.B) {
	upstream := startSelf(b, "server")
	reverse := startSelf(b, upstream)
	callgate := buildCommand(b)
	for _, version := range []string{mcp.LATEST_LEGACY_PROTOCOL_VERSION, mcp.LATEST_PROTOCOL_VERSION} {
		for _, store := range [][]string{{"memory", "--store", "memory"}, {"sqlite"}} { // SQLite is the default.
			b.Run(version+"/"+store[0], func(b *testing.B) {
				gateway, tokens, _ := startGateway(b, callgate, workloadSource(50), append(store[1:], "--url", upstream)...)
				plain, guarded := connectHTTP(b, version, reverse, tokens[0]), connectHTTP(b, version, gateway, tokens[0])
				defer plain.Close()
				defer guarded.Close()
				compareClients(b, plain, guarded)
			})
		}
	}
}

// BenchmarkThousandSessions holds 1,000 sessions open, each with a stream to the
// gateway and one from there to the server. It makes a call in each and ends
// them, five times over. It fails if the gateway keeps files, or goes on growing.
func BenchmarkThousandSessions(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("it reads /proc")
	}
	const sessions, rounds = 1000, 5
	gateway, tokens, pid := startGateway(b, buildCommand(b), workloadSource(50), "--store", "memory", "--url", startSelf(b, "server"))
	files := func() int {
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		return len(open)
	}
	request := mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "create_charge", Arguments: map[string]any{"amount": 1, "currency": "usd", "reason": "x"}}}
	before := files()
	var resident []float64
	for b.Loop() {
		for range rounds {
			clients := make([]*client.Client, sessions)
			for i := range clients {
				//nolint:staticcheck // the protocol with sessions needs it
				clients[i] = connectHTTP(b, mcp.LATEST_LEGACY_PROTOCOL_VERSION, gateway, tokens[0], transport.WithContinuousListening())
			}
			for _, c := range clients {
				if result, err := c.CallTool(context.Background(), request); err != nil || result.IsError {
					b.Fatal(result, err)
				}
			}
			if files() < before+2*sessions*9/10 {
				b.Fatalf("only %d files are open, so the streams are not", files())
			}
			resident = append(resident, memoryMiB(pid, "VmRSS"))
			for _, c := range clients {
				c.Close()
			}
		}
	}
	http.DefaultClient.CloseIdleConnections()
	for deadline := time.Now().Add(20 * time.Second); files() > before+2; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("the gateway has %d files open, and had %d", files(), before)
		}
	}
	// Garbage collection moves the figure by up to 40% from round to round.
	last := resident[len(resident)-1]
	if last > 1.5*slices.Max(resident[:3]) {
		b.Errorf("the gateway's memory grows: %.0f MiB", resident)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(resident[0], "first-MiB")
	b.ReportMetric(last, "last-MiB")
}

// memoryMiB reads VmRSS, the resident memory, or VmHWM, its peak.
func memoryMiB(pid int, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	kib, _ := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	return kib / 1024
}
