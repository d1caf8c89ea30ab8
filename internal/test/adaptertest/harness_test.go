package adaptertest

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"flag"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// patience bounds each wait, so that a hang fails the test that caused it.
const patience = 20 * time.Second

var everyWay = flag.Bool("every-way", false, "run each test and case on every adapter and transport, which takes minutes")

// each runs a test for all three adapters, on the transports that it applies to. The four kinds of proxy take turns.
func each(t *testing.T, applies func(transport) bool, test func(*testing.T, *rig)) {
	for i, via := range transports {
		if !applies(via) {
			continue
		}
		ways := slices.DeleteFunc(slices.Clone(adapters), func(a integration) bool { return !a.serves(via) })
		if proxies := ways[2:]; !*everyWay {
			ways = append(ways[:2], proxies[(len(t.Name())+i)%len(proxies)])
		}
		for _, a := range ways {
			t.Run(a.name+"/"+via.name, func(t *testing.T) { test(t, &rig{t: t, adapter: a, via: via}) })
		}
	}
}

// A rig is a guarded server on one adapter and transport, with a record of what happened on it.
type rig struct {
	t       *testing.T
	adapter integration
	via     transport

	options  callgate.Options // of the last guard
	pageSize int
	guards   []*callgate.Guard
	tools    []tool
	servers  []server
	url      string

	elapsed atomic.Int64
	ran     journal[handled]
	events  journal[callgate.Event]
}

// replica returns an empty rig of the same kind.
func (r *rig) replica() *rig { return &rig{t: r.t, adapter: r.adapter, via: r.via} }

func (r *rig) isProxy() bool { return r.adapter.upstream != noProxy }

func (r *rig) now() time.Time {
	return time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC).Add(time.Duration(r.elapsed.Load()))
}

func (r *rig) advance(d time.Duration) { r.elapsed.Add(int64(d)) }

// policy compiles a policy from its members, all but the version.
func (r *rig) policy(members string) *callgate.Policy {
	r.t.Helper()
	p, err := callgate.Parse("policy.json", []byte(`{"version": "1", `+members+`}`))
	must(r.t, err)
	return p
}

// guard adds a guard, behind any that the rig has.
func (r *rig) guard(e callgate.Evaluator, o callgate.Options) *callgate.Guard {
	o.Now, o.Logger = r.now, slog.New(slog.DiscardHandler)
	if o.Store == nil {
		o.Store = callgate.NewMemoryStore(nil)
	}
	o.Observe = callgate.Observers(o.Observe, func(_ context.Context, e callgate.Event) { r.events.add(e) })
	r.guards, r.options = append(r.guards, callgate.New(e, &o)), o
	return r.guards[len(r.guards)-1]
}

// enforce adds a guard with the default options, and plain tools.
func (r *rig) enforce(policy string, tools ...string) *callgate.Guard {
	r.t.Helper()
	r.addPlain(tools...)
	return r.guard(r.policy(policy), callgate.Options{})
}

func (r *rig) addPlain(names ...string) {
	for _, name := range names {
		r.add(tool{name: name})
	}
}

// add adds or replaces a tool, also on servers that are running.
func (r *rig) add(t tool) {
	t.schema, t.annotations = cmp.Or(t.schema, `{"type": "object"}`), cmp.Or(t.annotations, "{}")
	handle := t.handle
	t.handle = func(ctx context.Context, h handled) (o outcome) {
		h.tool = t.name
		h.caller, _ = callgate.CallerFrom(ctx)
		r.ran.add(h)
		if handle != nil {
			o = handle(ctx, h)
		}
		return o
	}
	r.tools = append(r.tools, t)
	for _, s := range r.servers {
		s.add(t)
	}
}

// connect connects a client. Over HTTP all share a server; on stdio each has its own.
func (r *rig) connect(u *user) *client {
	if !r.via.http || r.url == "" {
		s := r.newServer()
		for _, t := range r.tools {
			s.add(t)
		}
		r.servers = append(r.servers, s)
		if r.via.http {
			r.url = listen(r.t, s.handler(r.via)) + "/mcp"
		}
	}
	u.grant = cmp.Or(u.grant, "alice")
	return &client{r.t, r.adapter.connect(r.t, r.via, r.servers[len(r.servers)-1], r.url, u), u}
}

func (r *rig) newServer() server {
	if r.isProxy() {
		return newProxied(r)
	}
	return r.adapter.newServer(r.pageSize, r.guards...)
}

// wantRuns checks how often handlers have run since it last looked.
func (r *rig) wantRuns(want int) []handled {
	r.t.Helper()
	ran := r.ran.take()
	if len(ran) != want {
		r.t.Fatalf("handlers ran %d times, want %d: %+v", len(ran), want, ran)
	}
	return ran
}

// wantEvents checks the outcomes of the events since it last looked.
func (r *rig) wantEvents(want ...callgate.Outcome) []callgate.Event {
	r.t.Helper()
	events := r.events.take()
	if !slices.EqualFunc(events, want, func(e callgate.Event, o callgate.Outcome) bool { return e.Outcome == o }) {
		r.t.Fatalf("events: %+v\nwant the outcomes %v", events, want)
	}
	return events
}

// spent adds up the charges of some events, less their refunds.
func spent(events []callgate.Event) float64 {
	var sum callgate.Amount
	for _, e := range events {
		for _, c := range e.Charged {
			sum += c.Cost
		}
		for _, c := range e.Refunded {
			sum -= c.Cost
		}
	}
	return float64(sum) / float64(callgate.Unit)
}

// callerNamed is the server's authentication: root is an admin, and nobody else is.
// A token from tokenFor says everything itself.
func callerNamed(grant string) callgate.Caller {
	if encoded, ok := strings.CutPrefix(grant, "caller."); ok {
		text, _ := hex.DecodeString(encoded)
		return recode[callgate.Caller](json.RawMessage(text))
	}
	return callgate.Caller{Grant: grant, Claims: map[string]any{"admin": grant == "root"}}
}

func tokenFor(c callgate.Caller) string { return "caller." + hex.EncodeToString(jsonval.Encode(c)) }

// A user is the person at a client, and that client's settings.
type user struct {
	grant   string                         // default: alice
	answer  func(question) (answer, error) // nil: the client does not declare elicitation
	manual  bool                           // the client returns input_required and does not act on it
	noGET   bool                           // over HTTP, the client opens no stream for the server's own messages
	changes chan struct{}                  // gets list_changed, if it has room
	asked   journal[question]
}

func always(a answer) func(question) (answer, error) {
	return func(question) (answer, error) { return a, nil }
}

func (u *user) ask(q question) (answer, error) {
	u.asked.add(q)
	return u.answer(q)
}

func (u *user) hearOfChange() {
	select {
	case u.changes <- struct{}{}:
	default:
	}
}

type client struct {
	t    *testing.T
	conn connection
	user *user
}

// A result is a tool result or a protocol error.
type result struct {
	t    *testing.T
	err  *rpcError
	text string // all that the client got, as JSON

	ResultType        string
	IsError           bool
	Content           []struct{ Type, Text string }
	StructuredContent any
	RequestState      string
	InputRequests     map[string]struct{ Params question }
	Meta              struct {
		Refusal struct {
			Outcome    callgate.Outcome
			Rule       string
			RetryAfter int `json:"retry_after_seconds"`
		} `json:"callgate/refusal"`
	} `json:"_meta"`
}

func (c *client) call(tool, args string) result { return c.send(request{tool: tool, args: args}) }

func (c *client) send(req request) result {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	got, err := c.conn.send(ctx, req)
	res := recode[result](got)
	res.t, res.text = c.t, string(jsonval.Encode(recode[any](got)))
	if err != nil {
		res.text = string(jsonval.Encode(err.Error()))
	}
	res.err, _ = errors.AsType[*rpcError](err)
	return res
}

// wantAsked checks how many questions the user has had since it last looked.
func (c *client) wantAsked(want int) []question {
	c.t.Helper()
	asked := c.user.asked.take()
	if len(asked) != want {
		c.t.Fatalf("the user was asked %d times, want %d: %+v", len(asked), want, asked)
	}
	return asked
}

func (r result) wantDone() {
	r.t.Helper()
	if r.err != nil || r.IsError || len(r.Content) != 1 || r.Content[0].Text != handlerText {
		r.t.Fatalf("got %+v (%v), want the handler's result", r, r.err)
	}
}

// wantRefusal checks the shape that every refusal has, and that its text has these words.
func (r result) wantRefusal(outcome callgate.Outcome, words string) result {
	r.t.Helper()
	if r.err != nil || !r.IsError || r.Meta.Refusal.Outcome != outcome || r.StructuredContent != nil ||
		len(r.Content) != 1 || r.Content[0].Type != "text" || !strings.Contains(r.Content[0].Text, words) {
		r.t.Fatalf("got %+v (%v), want a refusal as %s that says %q", r, r.err, outcome, words)
	}
	return r
}

// wantMissing checks for the answer to a call of a tool that does not exist, and returns its text.
func (r result) wantMissing() string {
	r.t.Helper()
	if r.err == nil || !r.err.invalidParams {
		r.t.Fatalf("got %+v (%v), want the error -32602", r, r.err)
	}
	return r.err.message
}

// wantQuestion checks for input_required with just this question, and returns its requestState.
func (r result) wantQuestion(id string) string {
	r.t.Helper()
	if r.ResultType != "input_required" || len(r.InputRequests) != 1 || r.InputRequests[id].Params.Message == "" {
		r.t.Fatalf("got %+v (%v), want input_required that asks %q", r, r.err, id)
	}
	return r.RequestState
}

type page struct {
	Tools      []struct{ Name string }
	NextCursor string
	CacheScope string
	TTLMs      int
}

func (p page) names() (names []string) {
	for _, t := range p.Tools {
		names = append(names, t.Name)
	}
	return names
}

func (c *client) page(cursor string) page {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	got, err := c.conn.listTools(ctx, cursor)
	must(c.t, err)
	return recode[page](got)
}

func (c *client) pages() []page {
	c.t.Helper()
	pages := []page{c.page("")}
	for next := pages[0].NextCursor; next != ""; next = pages[len(pages)-1].NextCursor {
		pages = append(pages, c.page(next))
		if len(pages) > 100 {
			c.t.Fatal("the list does not end")
		}
	}
	return pages
}

func (c *client) wantTools(want ...string) {
	c.t.Helper()
	var got []string
	for _, p := range c.pages() {
		got = append(got, p.names()...)
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("the tools are %q, want %q", got, want)
	}
}

// A journal collects values from any goroutine.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) take() (entries []T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries, j.entries = j.entries, nil
	return entries
}
