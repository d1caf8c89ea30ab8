package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/callgate/callgate"
)

const testPolicy = `{"version": "1", "default": "deny", "hide": ["secret*"], "tools": {
  "echo": {},
  "drop": {"action": "deny"},
  "pay":  {"deny_if": [{"conditions": [{"path": "args.amount", "op": "gt", "value": 100}]}]},
  "ask":  {"action": "require_approval", "rate_limit": "1/day"},
  "once": {"limits": [{"counter": "once", "window": "day", "max": 1, "refund": true}]},
  "slow": {"limits": [{"counter": "slow", "kind": "concurrent", "window": "minute", "max": 1}]}}}`

const testTools = `[{"name":"echo"},{"name":"secret"},{"name":"drop"},{"name":"ask"},{"name":"once"},{"name":"slow"},` +
	`{"name":"pay","inputSchema":{"properties":{"amount":{"default":7}}}}]`

const modernMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}`

// A rig is a proxy on a fake clock. The test plays both the client and the server.
type rig struct {
	*testing.T
	proxy                     *relay
	fromClient, fromServer    *io.PipeWriter
	toClient, toServer, stray lineLog
	relayed                   chan error

	// lists returns the member that answers the proxy's own tools/list, or "" to leave that to the test.
	lists    func(params value) string
	listings int
	received []string // by the server, and not yet looked at

	mu     sync.Mutex
	events []callgate.Event
}

// withRig runs a test under testPolicy. The options may be nil.
func withRig(t *testing.T, opts *callgate.Options, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, relayed: make(chan error, 1), lists: listsTools(testTools)}
		var o callgate.Options
		if opts != nil {
			o = *opts
		}
		if o.Store == nil {
			o.Store = callgate.NewMemoryStore(nil)
		}
		o.Logger = slog.New(slog.DiscardHandler)
		o.Observe = func(_ context.Context, e callgate.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, e)
		}
		var client, server *io.PipeReader
		client, r.fromClient = io.Pipe()
		server, r.fromServer = io.Pipe()
		config := &Config{Options: o, Server: Pipes(func() (io.ReadCloser, io.WriteCloser) { return server, &r.toServer })}
		r.proxy, _ = newStdioRelay(t.Context(), callgate.New(policyOf(t, testPolicy), &o), config, &r.toClient)
		r.proxy.stray = &r.stray
		go func() { r.relayed <- r.proxy.serveLines(client) }()
		defer r.fromClient.Close()
		defer r.fromServer.Close()
		test(r)
	})
}

func policyOf(t *testing.T, text string) *callgate.Policy {
	policy, err := callgate.Parse("policy.json", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func listsTools(tools string) func(value) string {
	return func(value) string { return `"result":{"tools":` + tools + `}` }
}

func (r *rig) client(lines ...string) { r.write(r.fromClient, lines) }
func (r *rig) server(lines ...string) { r.write(r.fromServer, lines) }

func (r *rig) write(w io.Writer, lines []string) {
	_, _ = io.WriteString(w, strings.Join(lines, "\n")+"\n")
	r.settle()
}

func (r *rig) endServer() {
	r.fromServer.Close()
	if err := <-r.relayed; err != nil {
		r.Fatal(err)
	}
	r.settle()
}

func (r *rig) elapse(d time.Duration) {
	time.Sleep(d)
	r.settle()
}

// settle lets the proxy run until it waits for the test or for the clock.
func (r *rig) settle() {
	for again := true; again; {
		synctest.Wait()
		again = false
		for _, line := range r.toServer.take() {
			m := value(line)
			if m.Get("method").Is(methodList) && r.proxy.server.owns(string(m.Get("id"))) {
				if member := r.lists(m.Get("params")); member != "" {
					r.listings++
					fmt.Fprintf(r.fromServer, `{"jsonrpc":"2.0","id":%s,%s}`+"\n", m.Get("id"), member)
					again = true
					continue
				}
			}
			r.received = append(r.received, line)
		}
	}
}

// serverGets checks all that the server got since the last look. In a pattern, … is any text.
func (r *rig) serverGets(patterns ...string) []string {
	r.Helper()
	got := r.received
	r.received = nil
	r.match("server", got, patterns)
	return got
}

func (r *rig) clientGets(patterns ...string) []string {
	r.Helper()
	got := r.toClient.take()
	r.match("client", got, patterns)
	return got
}

func (r *rig) match(side string, got, patterns []string) {
	r.Helper()
	if !slices.EqualFunc(got, patterns, fits) {
		r.Fatalf("the %s got\n\t%.2000s\nwant\n\t%.2000s", side, strings.Join(got, "\n\t"), strings.Join(patterns, "\n\t"))
	}
}

func fits(text, pattern string) bool {
	if !json.Valid([]byte(text)) || !strings.Contains(pattern, "…") {
		return text == pattern
	}
	parts := strings.Split(pattern, "…")
	rest, ok := strings.CutPrefix(text, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, rest, ok = strings.Cut(rest, part)
		}
	}
	return ok && strings.HasSuffix(rest, parts[len(parts)-1])
}

// wantEvents checks the events since the last look, each as "tool outcome ending".
func (r *rig) wantEvents(want ...string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	var got []string
	for _, e := range r.events {
		got = append(got, strings.TrimSpace(fmt.Sprintln(e.Tool, e.Outcome, e.Ending)))
	}
	r.events = nil
	if !slices.Equal(got, want) {
		r.Fatalf("events %q, want %q", got, want)
	}
}

// initialize does the handshake of a client that can ask its user.
func (r *rig) initialize() {
	r.client(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"capabilities":{"elicitation":{}}}}`)
	r.server(result(0, `{"capabilities":{"tools":{}}}`))
	r.serverGets(`…"initialize"…`)
	r.clientGets(result(0, `{"capabilities":{"tools":{"listChanged":true}}}`))
}

func toolCall(id any, tool string, more ...string) string {
	params := strings.Join(append([]string{fmt.Sprintf(`"name":%q`, tool)}, more...), ",")
	return request(id, methodCall, "{"+params+"}")
}

func request(id any, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%v,"method":%q,"params":%s}`, id, method, params)
}

func notice(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s}`, method, params)
}

func cancelled(id any) string { return notice(methodCancelled, fmt.Sprintf(`{"requestId":%v}`, id)) }

func result(id any, text string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%v,"result":%s}`, id, text)
}

func refused(id any, outcome string) string {
	return result(id, `{"_meta":{"callgate/refusal":{…"outcome":"`+outcome+`"…"isError":true…}`)
}

func failure(id any, code int, text string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%v,"error":{"code":%d,"message":"%s"}}`, id, code, text)
}

func member(line string, path ...string) string { return string(value(line).Get(path...)) }

// A lineLog keeps what is written to it.
type lineLog struct {
	mu     sync.Mutex
	text   []byte
	closed bool
}

func (l *lineLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return 0, io.ErrClosedPipe
	}
	l.text = append(l.text, p...)
	return len(p), nil
}

func (l *lineLog) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return nil
}

func (l *lineLog) isClosed() bool {
	_, err := l.Write(nil)
	return err != nil
}

func (l *lineLog) take() (lines []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := range bytes.Lines(l.text) {
		lines = append(lines, strings.TrimSuffix(string(line), "\n"))
	}
	l.text = nil
	return lines
}
