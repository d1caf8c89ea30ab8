package bench

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

// In these benchmarks one grant loads a gateway while another makes ordinary
// calls, all of which must succeed. They report the gateway's resident memory.

const loadPolicy = `{"version": "1", "default": "allow", "memory": {"seen": {"scope": "session"}}, "tools": {
  "inspected_*": {"result": {"redact": [{"detect": "secrets"}]}, "remember": [{"as": "seen", "from": "result.id"}]}}}`

// loadServer answers from text that it made once, so that a thousand blocked replies cost it nothing.
type loadServer struct{ results sync.Map }

var loadTools = sync.OnceValue(func() []byte {
	tools := []string{`{"name":"plain_text"},{"name":"inspected_text"},{"name":"inspected_objects"}`}
	for i := range 2000 {
		tools = append(tools, fmt.Sprintf(`{"name":"tool_%d","description":"%s","inputSchema":{"type":"object","properties":{"id":{"type":"string"}}}}`,
			i, strings.Repeat("Does one thing. ", 30)))
	}
	return []byte(`{"tools":[` + strings.Join(tools, ",") + `]}`)
})

func loadResult(tool string, size int) []byte {
	const secret = "password: Xk29fLq83mZp"
	if strings.HasSuffix(tool, "_objects") {
		const row = `{"n":12345,"name":"an ordinary row"},`
		return []byte(`{"content":[],"structuredContent":{"id":"a","rows":[` + strings.Repeat(row, size/len(row)) + `"` + secret + `"]}}`)
	}
	const line = `An ordinary line of text, such as a log has.\n`
	return []byte(`{"content":[{"type":"text","text":"` + strings.Repeat(line, size/len(line)) + secret + `"}],"structuredContent":{"id":"a"}}`)
}

func (s *loadServer) answer(w io.Writer, request []byte) {
	var m struct {
		ID     json.RawMessage
		Method string
		Params struct {
			Name      string
			Arguments struct{ Size int }
		}
	}
	if json.Unmarshal(request, &m) != nil || m.ID == nil {
		return
	}
	result := []byte(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`)
	switch m.Method {
	case "tools/list":
		result = loadTools()
	case "tools/call":
		made, _ := s.results.LoadOrStore(m.Params, sync.OnceValue(func() []byte { return loadResult(m.Params.Name, m.Params.Arguments.Size) }))
		result = made.(func() []byte)()
	}
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":`, m.ID)
	_, _ = w.Write(result)
	fmt.Fprintln(w, "}")
}

func (s *loadServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/json")
	s.answer(w, request)
}

func (s *loadServer) serveStdio() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		s.answer(os.Stdout, lines.Bytes())
	}
}

// A loadSession speaks to the gateway without an SDK, which would read every reply.
type loadSession struct{ address, token, id string }

func (s *loadSession) post(ctx context.Context, method, params string) (*http.Response, error) {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.address, strings.NewReader(body))
	req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + s.token}, "Mcp-Session-Id": {s.id}}
	return http.DefaultClient.Do(req)
}

func callOf(tool string, size int) string {
	return fmt.Sprintf(`{"name":%q,"arguments":{"size":%d}}`, tool, size)
}

// call returns the response, which must hold a whole result.
func (s *loadSession) call(b *testing.B, tool string, size int) []byte {
	resp, err := s.post(context.Background(), "tools/call", callOf(tool, size))
	if err != nil {
		b.Error(err)
		return nil
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil || len(text) < size*9/10 || !bytes.Contains(text, []byte("structuredContent")) {
		b.Errorf("%v: %.300s", err, text)
	}
	return text
}

// underLoad runs load, which opens sessions of one grant, beside the ordinary calls of another.
// It returns by how many MiB the gateway's memory grew, at its peak and at the end.
func underLoad(b *testing.B, callgate string, server []string, load func(open func() *loadSession)) (peak, last float64) {
	if runtime.GOOS != "linux" {
		b.Skip("it reads /proc")
	}
	address, tokens, pid := startGateway(b, callgate, []byte(loadPolicy), append([]string{"--store", "memory"}, server...)...)
	open := func(token string) *loadSession {
		s := &loadSession{address: address, token: token}
		resp, err := s.post(b.Context(), "initialize", "{}")
		if err != nil {
			b.Fatal(err)
		}
		resp.Body.Close()
		s.id = resp.Header.Get("Mcp-Session-Id")
		return s
	}
	ordinary := open(tokens[1])
	ordinary.call(b, "inspected_text", 100<<10)
	before := memoryMiB(pid, "VmRSS")

	loading, stop := context.WithCancel(b.Context())
	var served sync.WaitGroup
	served.Go(func() {
		var slowest time.Duration
		calls := 0
		for ; loading.Err() == nil; calls++ {
			began := time.Now()
			ordinary.call(b, "inspected_text", 100<<10)
			slowest = max(slowest, time.Since(began))
			time.Sleep(20 * time.Millisecond)
		}
		b.ReportMetric(float64(calls), "ordinary-calls")
		b.ReportMetric(float64(slowest.Milliseconds()), "slowest-ms")
	})
	defer served.Wait()
	defer stop()
	load(func() *loadSession { return open(tokens[0]) })
	b.ReportMetric(0, "ns/op")
	return memoryMiB(pid, "VmHWM") - before, memoryMiB(pid, "VmRSS") - before
}

// BenchmarkUnreadReplies leaves two replies of 10 MB unread in each of 60 sessions, for eight seconds.
func BenchmarkUnreadReplies(b *testing.B) {
	callgate, server := buildCommand(b), []string{"--url", startSelf(b, "load")}
	for _, tool := range []string{"plain_text", "inspected_text"} {
		b.Run(tool, func(b *testing.B) {
			for b.Loop() {
				peak, _ := underLoad(b, callgate, server, func(open func() *loadSession) {
					ctx, cancel := context.WithTimeout(b.Context(), 8*time.Second)
					defer cancel()
					for range 60 {
						s := open()
						for range 2 {
							go s.post(ctx, "tools/call", callOf(tool, 10e6)) //nolint:errcheck // it is never read
						}
					}
					<-ctx.Done()
				})
				b.ReportMetric(peak, "peak-MiB")
			}
		})
	}
}

// BenchmarkLargeResultThroughProxy fetches 40 MB under redact and remember. Its target is 6 times that.
func BenchmarkLargeResultThroughProxy(b *testing.B) {
	const size = 40e6
	callgate := buildCommand(b)
	b.Setenv(serveVariable, "load")
	servers := map[string][]string{"command": {"--", self(b)}, "url": {"--url", startSelf(b, "load")}}
	for _, name := range []string{"command", "url"} {
		for _, tool := range []string{"plain_text", "inspected_text", "inspected_objects"} {
			b.Run(name+"/"+tool, func(b *testing.B) {
				for b.Loop() {
					peak, _ := underLoad(b, callgate, servers[name], func(open func() *loadSession) {
						if redacted := bytes.Contains(open().call(b, tool, size), []byte("[redacted]")); redacted == (tool == "plain_text") {
							b.Errorf("redacted: %v", redacted)
						}
					})
					b.ReportMetric(peak*(1<<20)/size, "peak/size")
				}
			})
		}
	}
}

// BenchmarkSessionsOfManyTools makes a call in each of 300 sessions with a server that has 2,000 tools.
func BenchmarkSessionsOfManyTools(b *testing.B) {
	const sessions = 300
	callgate, server := buildCommand(b), []string{"--url", startSelf(b, "load")}
	for b.Loop() {
		_, last := underLoad(b, callgate, server, func(open func() *loadSession) {
			for range sessions {
				open().call(b, "plain_text", 100)
			}
		})
		b.ReportMetric(last*1024/sessions, "KiB/session")
	}
}
