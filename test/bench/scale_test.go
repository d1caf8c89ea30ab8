package bench

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/vet/auditlog"
	"github.com/callgate/callgate/rego"
)

// A scaleShape is a policy and an allowed call to its tool "t", of which
// something grows. In the templates, <...> stands for a list of n copies of
// what is inside, each with its number in place of #.
type scaleShape struct {
	name         string
	usual        int
	policy, args string
}

func scaleTool(rules string) string { return `"tools": {"t": {` + rules + `}}` }

func scaleRequire(condition string) string {
	return scaleTool(`"require": [{"conditions": [{` + condition + `}]}]`)
}

var scaleShapes = []scaleShape{
	{"tools", 1000, `"tools": {"t": {}, <"tool_#": ` + workloadRules + `>}`, `{}`},
	{"patterns", 100, `"hide": [<"*_secret_#">], "tools": {"t": {}, <"group_#_*": {}>}`, `{}`},
	{"rules", 100, scaleTool(`"deny_if": [<{"conditions": [{"path": "args.n", "op": "eq", "value": #}]}>]`), `{"n": -1}`},
	{"paths", 100, scaleTool(`"require": [<{"conditions": [{"path": "args.key_#", "op": "gte", "value": 0}]}>]`), `{<"key_#": #>}`},
	{"limits", 20, scaleTool(`"limits": [<{"counter": "counter_#", "window": "day", "max": 9000000000}>]`), `{}`},

	// The list in the policy and the one in the call both grow.
	{"listed-strings", 200, scaleRequire(`"path": "args.a[*]", "op": "in", "value": [<"value_#">]`), `{"a": [<"value_#">]}`},
	{"listed-numbers", 200, scaleRequire(`"path": "args.a[*]", "op": "in", "value": [<#>]`), `{"a": [<#>]}`},
	{"listed-hosts", 200, scaleRequire(`"path": "args.a[*]", "op": "host_in", "value": [<"h#.example", "*.h#.example">]`), `{"a": [<"https://www.h#.example/">]}`},
	{"listed-directories", 200, scaleRequire(`"path": "args.a[*]", "op": "under", "value": [<"/srv/#">]`), `{"a": [<"/srv/#/file">]}`},

	// Only the call grows, so a client chooses the size.
	{"argument-text", 10_000, scaleRequire(`"path": "args.a", "op": "regex", "value": "^[a-z0-9, ]*$"`), `{"a": "<word #>"}`},
	{"argument-keys", 1000, scaleRequire(`"path": "args.a", "op": "eq", "value": 1`), `{"a": 1, <"key_#": #>}`},
	{"argument-items", 1000, scaleTool(`"require": [{"conditions": [{"path": "args.a[*].price", "op": "lt", "value": 1}]}],
	  "limits": [{"counter": "spend", "window": "day", "max": 9000000000, "increment_from": "args.a[*].price"}]`), `{"a": [<{"id": #, "price": 0.01}>]}`},
	{"argument-defaults", 1000, scaleRequire(`"path": "args.a[*].quantity", "op": "lte", "value": 5`), `{"a": [<{"id": #}>]}`},
	{"argument-large-integers", 1000, scaleRequire(`"path": "args.a[*]", "op": "gt", "value": 9007199254740993`), `{"a": [<90071992547409930#>]}`},
	{"argument-in-argument", 200, scaleRequire(`"path": "args.a[*]", "op": "in", "value_from": "args.b"`), `{"a": [<"value_#">], "b": [<"value_#">]}`},
	{"argument-equals-argument", 200, scaleTool(`"deny_if": [{"conditions": [
	  {"path": "args.a", "op": "eq", "value_from": "args.b"}, {"path": "args.strict", "op": "eq", "value": true}]}]`),
		`{"a": {<"key_#": 1>}, "b": {<"KEY_#": 1>}, "strict": false}`},
}

const scaleSchema = `{"type": "object", "properties": {"a": {"items": {"properties": {"quantity": {"default": 1}}}}}}`

func scaleExpand(template string, n int) []byte {
	var out []byte
	for {
		before, rest, found := strings.Cut(template, "<")
		if out = append(out, before...); !found {
			return out
		}
		var item string
		item, template, _ = strings.Cut(rest, ">")
		items := make([]string, n)
		for i := range items {
			items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
		}
		out = append(out, strings.Join(items, ",")...)
	}
}

func (s scaleShape) source(n int) []byte {
	return scaleExpand(`{"version": "1", "default": "deny", `+s.policy+`}`, n)
}

func BenchmarkScaleLoad(b *testing.B) {
	for _, shape := range scaleShapes {
		if strings.Contains(shape.policy, "<") {
			scaleCompare(b, shape.name, shape.usual, func(b *testing.B, n int) func() {
				src := shape.source(n)
				return func() { mustParse(b, src) }
			})
		}
	}
	scaleCompare(b, "faults", 100, func(b *testing.B, n int) func() {
		src := scaleShape{policy: `"tools": {<"tool_#": {"rate_limit": "10/minuet"}>}`}.source(n)
		return func() {
			if _, err := callgate.Parse("policy.json", src); err == nil || strings.Count(err.Error(), "minuet") != n {
				b.Fatalf("want %d faults, got %v", n, err)
			}
		}
	})
}

func BenchmarkScaleCall(b *testing.B) {
	for _, shape := range scaleShapes {
		scaleCompare(b, shape.name, shape.usual, func(b *testing.B, n int) func() {
			return scaleServe(b, mustParse(b, shape.source(n)), scaleExpand(shape.args, n))
		})
	}
	scaleCompare(b, "rego-argument-items", 1000, func(b *testing.B, n int) func() {
		policy, err := rego.Parse("policy.rego", []byte("package callgate\nallow if { every item in input.args.a { item.price < 1 } }"), nil)
		if err != nil {
			b.Fatal(err)
		}
		return scaleServe(b, policy, scaleExpand(`{"a": [<{"id": #, "price": 0.01}>]}`, n))
	})
}

// scaleServe makes the call as an adapter does: with the arguments both decoded and raw.
func scaleServe(b *testing.B, policy callgate.Evaluator, raw []byte) func() {
	call := callgate.Call{Tool: "t", RawArgs: raw}
	if err := errors.Join(json.Unmarshal(raw, &call.Args), json.Unmarshal([]byte(scaleSchema), &call.Schema)); err != nil {
		b.Fatal(err)
	}
	guard := callgate.New(policy, &callgate.Options{Store: callgate.NewMemoryStore(nil)})
	run := func(context.Context, adapter.Admission) adapter.Result { return adapter.Result{} }
	return func() {
		if _, refusal := guard.Serve(context.Background(), call, adapter.Request{}, run); refusal != nil {
			b.Fatal(refusal)
		}
	}
}

func BenchmarkScaleList(b *testing.B) {
	for _, shape := range []scaleShape{
		{name: "tools", usual: 1000, policy: `"tools": {<"group_#_tool": {}>}`},
		{name: "tools-and-patterns", usual: 100, policy: `"hide": [<"*_secret_#">], "tools": {<"group_#_*": {}>}`},
	} {
		scaleCompare(b, shape.name, shape.usual, func(b *testing.B, n int) func() {
			guard, tools := callgate.New(mustParse(b, shape.source(n)), nil), make([]callgate.Call, n)
			for i := range tools {
				tools[i].Tool = fmt.Sprintf("group_%d_tool", i)
			}
			return func() {
				if visible, err := guard.Visible(context.Background(), "", tools...); err != nil || slices.Contains(visible, false) {
					b.Fatal("a tool is not visible", err)
				}
			}
		})
	}
}

func BenchmarkScaleReport(b *testing.B) {
	scaleCompare(b, "audit-lines", 20_000, func(b *testing.B, n int) func() {
		var log bytes.Buffer
		write, start := callgate.LogTo(slog.New(slog.NewJSONHandler(&log, nil))), time.Date(2030, 1, 7, 0, 0, 0, 0, time.UTC)
		for i := range n {
			write(context.Background(), callgate.Event{
				ID: fmt.Sprintf("%032x", i), Time: start.Add(time.Duration(i) * time.Second),
				Grant: fmt.Sprint("grant-", i/10), Tool: toolName(i % 50), Outcome: callgate.Allowed, Ending: callgate.Succeeded,
			})
		}
		return func() {
			if got := scaleReport(b, bytes.NewReader(log.Bytes())).Enforced.Calls; got != n {
				b.Fatalf("counted %d of %d calls", got, n)
			}
		}
	})
}

func scaleReport(b *testing.B, log io.Reader) auditlog.Report {
	reader := auditlog.NewReader()
	if err := reader.Add(log); err != nil {
		b.Fatal(err)
	}
	return reader.Report()
}

// scaleCompare reports how many times as long, and as much memory, some work
// takes at ten times its usual size: 10 is linear and 100 quadratic. The sizes
// take turns, and the times are medians. Only the memory can fail it.
func scaleCompare(b *testing.B, name string, usual int, prepare func(b *testing.B, n int) func()) {
	b.Run(name, func(b *testing.B) {
		small, large := prepare(b, usual), prepare(b, 10*usual)
		small() // the first call fills caches
		large()
		smallBytes, largeBytes := scaleAllocated(small), scaleAllocated(large)
		const pooled = 4 << 10 // so little tells nothing
		memoryGrowth := max(largeBytes, pooled) / max(smallBytes, pooled)
		if memoryGrowth > 20 { // a slice or a map may have just doubled
			b.Errorf("memory grew from %.0f to %.0f bytes", smallBytes, largeBytes)
		}
		var smallTimes, largeTimes []float64
		for b.Loop() {
			smallTimes, largeTimes = append(smallTimes, scaleTime(small, 10)), append(largeTimes, scaleTime(large, 1))
		}
		slices.Sort(smallTimes)
		slices.Sort(largeTimes)
		b.ReportMetric(largeTimes[b.N/2], "ns/op")
		b.ReportMetric(largeTimes[b.N/2]/smallTimes[b.N/2], "time-growth")
		b.ReportMetric(memoryGrowth, "memory-growth")
	})
}

func scaleTime(work func(), times int) float64 {
	start := time.Now()
	for range times {
		work()
	}
	return float64(time.Since(start)) / float64(times)
}

// scaleAllocated returns all the bytes that work allocates, which is more than it holds at any time.
func scaleAllocated(work func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

// BenchmarkScaleRefusal gives input far past each stated limit, and fails if
// refusing it takes more memory than a cap that follows from the limit alone.
func BenchmarkScaleRefusal(b *testing.B) {
	const mib = 1 << 20
	refuses := func(name, want string, capMiB float64, try func() error) {
		b.Run(name, func(b *testing.B) {
			work := func() {
				if err := try(); err == nil || !strings.Contains(err.Error(), want) {
					b.Fatalf("got %.300v, want a refusal with %q", err, want)
				}
			}
			used := scaleAllocated(work) / mib
			if used > capMiB {
				b.Errorf("refusing took %.1f MiB, and the cap is %v", used, capMiB)
			}
			for b.Loop() {
				work()
			}
			b.ReportMetric(used, "MiB")
		})
	}
	parse := func(src string) func() error {
		text := []byte(src)
		return func() error { _, err := callgate.Parse("policy.json", text); return err }
	}

	json1GiB, rego1GiB, bundle1GiB := scaleZeros(b, "policy.json", 1024*mib), scaleZeros(b, "policy.rego", 1024*mib), scaleBundle(b, 1024*mib)
	refuses("policy-size", "8 MiB", 32, func() error { _, err := callgate.Load(json1GiB); return err })
	refuses("policy-depth", "deeper than 64", 32, parse(strings.Repeat("[", 8*mib)))
	refuses("path-steps", "more than 64 steps", 64,
		parse(string(scaleShape{policy: scaleRequire(`"op": "eq", "value": 1, "path": "args` + strings.Repeat(".a", 2*mib) + `"`)}.source(0))))
	refuses("rego-size", "8 MiB", 32, func() error { _, err := rego.Load(rego1GiB, nil); return err })
	refuses("rego-bundle-size", "64 MiB", 256, func() error { _, err := rego.Load(bundle1GiB, nil); return err })

	guard := callgate.New(mustParse(b, scaleShape{policy: scaleRequire(`"path": "args.a", "op": "lt", "value": 5`)}.source(0)), nil)
	send := func(value string) func() error {
		call := callgate.Call{Tool: "t", RawArgs: []byte(`{"a": ` + value + `}`)}
		return func() error { return guard.Do(context.Background(), call, func(context.Context) error { return nil }) }
	}
	refuses("argument-depth", "denied", 8, send(strings.Repeat("[", 4*mib)+strings.Repeat("]", 4*mib)))
	refuses("argument-exponent", "denied", 1, send("1e999999999"))
	refuses("argument-digits", "denied", 64, send(strings.Repeat("9", 8*mib)))

	line := bytes.Repeat([]byte("x"), 256*mib)
	refuses("audit-line", "skipped 1 as too long", 8, func() error {
		return fmt.Errorf("skipped %d as too long", scaleReport(b, bytes.NewReader(line)).Skipped.TooLong)
	})
}

// scaleZeros makes a file that takes no room on most disks.
func scaleZeros(b *testing.B, name string, size int64) string {
	path := filepath.Join(b.TempDir(), name)
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, size)); err != nil {
		b.Fatal(err)
	}
	return path
}

// scaleBundle makes a small bundle that unpacks to the size. Gzip streams may be joined.
func scaleBundle(b *testing.B, size int64) string {
	const part = 1 << 20
	var header, zeros bytes.Buffer
	h, z := gzip.NewWriter(&header), gzip.NewWriter(&zeros)
	_, err := z.Write(make([]byte, part))
	err = errors.Join(err, z.Close(), tar.NewWriter(h).WriteHeader(&tar.Header{Name: "data.json", Size: size}), h.Close())
	path := filepath.Join(b.TempDir(), "bundle.tar.gz")
	packed := slices.Concat(header.Bytes(), bytes.Repeat(zeros.Bytes(), int(size/part)))
	if err := errors.Join(err, os.WriteFile(path, packed, 0o600)); err != nil {
		b.Fatal(err)
	}
	return path
}
