package bench

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// The benchmark's own binary is the server too.
const serveVariable = "CALLGATE_BENCH_SERVE"

func init() {
	switch os.Getenv(serveVariable) {
	case "":
		return
	case "load":
		new(loadServer).serveStdio()
	default:
		_ = server.ServeStdio(workloadServer())
	}
	os.Exit(0)
}

func self(b *testing.B) string {
	path, err := os.Executable()
	if err != nil {
		b.Fatal(err)
	}
	return path
}

const uncountedPolicy = `{"version": "1", "default": "deny", "tools": {"create_charge": {"require": [{"conditions": [
  {"path": "args.amount", "op": "lte", "value": 50000},
  {"path": "args.currency", "op": "in", "value": ["usd", "eur"]},
  {"path": "args.reason", "op": "exists", "value": true}]}]}}}`

// BenchmarkProxy makes one call at a time from an mcp-go client to an mcp-go
// server, in turns directly and through the command. The times are medians, and
// mean-ratio also counts the calls that the machine held up.
func BenchmarkProxy(b *testing.B) {
	callgate := buildCommand(b)
	for _, version := range []string{mcp.LATEST_LEGACY_PROTOCOL_VERSION, mcp.LATEST_PROTOCOL_VERSION} {
		for _, setup := range []struct {
			name   string
			policy []byte
			flags  []string
		}{
			{"no-counters", []byte(uncountedPolicy), []string{"--store", "memory"}},
			{"memory", workloadSource(50), []string{"--store", "memory"}},
			{"sqlite", workloadSource(50), nil}, // the default
		} {
			b.Run(version+"/"+setup.name, func(b *testing.B) {
				policy := filepath.Join(b.TempDir(), "policy.json")
				if err := os.WriteFile(policy, setup.policy, 0o600); err != nil {
					b.Fatal(err)
				}
				args := slices.Concat([]string{"proxy", "--policy", policy}, setup.flags, []string{"--", self(b)})
				compareClients(b, connectStdio(b, version, self(b)), connectStdio(b, version, callgate, args...))
			})
		}
	}
}

// buildCommand returns the path of the command, which $CALLGATE may give.
func buildCommand(b *testing.B) string {
	if path := os.Getenv("CALLGATE"); path != "" {
		return path
	}
	path := filepath.Join(b.TempDir(), "callgate.exe")
	build := exec.Command("go", "build", "-o", path, "./cmd/callgate")
	build.Dir = "../.."
	if output, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, output)
	}
	return path
}

func connectStdio(b *testing.B, version, command string, args ...string) *client.Client {
	c, err := client.NewStdioMCPClient(command, []string{serveVariable + "=1", "XDG_STATE_HOME=" + b.TempDir()}, args...)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { c.Close() })
	hello, err := c.Initialize(context.Background(), mcp.InitializeRequest{Params: mcp.InitializeParams{ProtocolVersion: version}})
	if err != nil || hello.ProtocolVersion != version {
		b.Fatal(hello, err)
	}
	return c
}

func compareClients(b *testing.B, direct, proxied *client.Client) {
	const turn = 100
	request := mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "create_charge", Arguments: json.RawMessage(chargeJSON)}}
	var (
		times  [2][]time.Duration
		totals [2]time.Duration
	)
	for b.Loop() {
		for i, c := range []*client.Client{direct, proxied} {
			for range turn {
				start := time.Now()
				result, err := c.CallTool(context.Background(), request)
				took := time.Since(start)
				if err != nil || result.IsError {
					b.Fatal(result, err)
				}
				times[i], totals[i] = append(times[i], took), totals[i]+took
			}
		}
	}
	var medians [2]float64
	for i := range times {
		slices.Sort(times[i])
		medians[i] = float64(times[i][len(times[i])/2])
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medians[0], "direct-ns")
	b.ReportMetric(medians[1], "proxied-ns")
	b.ReportMetric(medians[1]/medians[0], "ratio")
	b.ReportMetric(float64(totals[1])/float64(totals[0]), "mean-ratio")
}
