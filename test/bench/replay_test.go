package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/replay"
)

// recordWorkload records b.N calls of the workload by 1,000 grants, a second apart, and returns the file.
func recordWorkload(b *testing.B) string {
	path := filepath.Join(b.TempDir(), "calls.jsonl")
	recorder, err := replay.Open(path, nil)
	if err != nil {
		b.Fatal(err)
	}
	defer recorder.Close()
	now := time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)
	guard := callgate.New(mustParse(b, workloadSource(50)), &callgate.Options{Store: callgate.NewMemoryStore(nil), Record: recorder.Record, Now: func() time.Time { return now }})
	schema := map[string]any{"type": "object", "properties": map[string]any{"amount": map[string]any{"type": "integer"}}}
	for i := range b.N {
		call := callgate.Call{Tool: toolName(0), RawArgs: []byte(chargeJSON), Schema: schema, Caller: callgate.Caller{Grant: fmt.Sprint("grant", i%1000)}}
		_, _ = guard.Serve(b.Context(), call, adapter.Request{}, func(context.Context, adapter.Admission) adapter.Result {
			now = now.Add(time.Second)
			return adapter.Result{Output: `{"content":[{"type":"text","text":"Charged $42.00 to cus_123."}]}`}
		})
	}
	return path
}

func BenchmarkRecord(b *testing.B) { recordWorkload(b) }

// Run it with -benchtime 1000000x for a million calls.
func BenchmarkReplay(b *testing.B) {
	file, err := os.Open(recordWorkload(b))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	policy := mustParse(b, workloadSource(51))
	b.ResetTimer()
	if report, err := replay.Run(b.Context(), policy, nil, file); err != nil || report.Calls != b.N || len(report.Groups) > 0 {
		b.Fatal(report, err)
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys)/(1<<20), "MiB-from-OS")
}
