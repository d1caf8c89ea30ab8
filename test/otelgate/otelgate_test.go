package otelgate_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/otelgate"
	"github.com/callgate/callgate/store"
)

const shopPolicy = `{"version": "1", "name": "main", "default": "deny", "hide": ["secret*"], "tools": {
	"wire": {"action": "require_approval"},
	"pay": {"limits": [{"counter": "spend", "window": "day", "max": 10, "increment_from": "args.amount", "per": "args.to", "refund": true}]}}}`

// A fixture is an observer on the SDK's in-memory reader.
type fixture struct {
	t       *testing.T
	reader  *sdkmetric.ManualReader
	observe func(context.Context, callgate.Event)
	now     time.Time
}

func newFixture(t *testing.T, tools ...string) *fixture {
	f := &fixture{t: t, reader: sdkmetric.NewManualReader(), now: time.Date(2030, 1, 7, 23, 59, 0, 0, time.UTC)}
	// Without the SDK's own limit, so that only the observer's is tested.
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(f.reader), sdkmetric.WithCardinalityLimit(0))
	var err error
	if f.observe, err = otelgate.New(&otelgate.Options{MeterProvider: provider, Tools: tools}); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *fixture) guard(o callgate.Options) *callgate.Guard {
	policy, err := callgate.Parse("policy.json", []byte(shopPolicy))
	if err != nil {
		f.t.Fatal(err)
	}
	o.Observe, o.Now, o.Logger = f.observe, func() time.Time { return f.now }, slog.New(slog.DiscardHandler)
	o.Store = callgate.NewMemoryStore(nil)
	return callgate.New(policy, &o)
}

// serve returns a function that calls the tools of a guarded mcp-go server. A handler takes two seconds.
func (f *fixture) serve(guards ...*callgate.Guard) func(ctx context.Context, tool, args string) {
	s := server.NewMCPServer("shop", "1")
	for _, g := range guards {
		g.Install(s)
	}
	for _, name := range []string{"pay", "wire", "drop", "secret"} {
		s.AddTool(mcp.NewTool(name), func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			f.now = f.now.Add(2 * time.Second)
			return &mcp.CallToolResult{IsError: req.GetBool("fail", false)}, nil
		})
	}
	return func(ctx context.Context, tool, args string) {
		s.HandleMessage(ctx, fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, args))
	}
}

// series returns a metric's sums, by their attributes less those that all share.
func (f *fixture) series(name string) map[string]float64 {
	f.t.Helper()
	var collected metricdata.ResourceMetrics
	if err := f.reader.Collect(f.t.Context(), &collected); err != nil {
		f.t.Fatal(err)
	}
	sums := map[string]float64{}
	add := func(set attribute.Set, sum float64) {
		if method, _ := set.Value("mcp.method.name"); method.AsString() == "" {
			f.t.Errorf("%s lacks mcp.method.name", name)
		}
		if operation, _ := set.Value("gen_ai.operation.name"); (operation.AsString() == "execute_tool") != set.HasValue("gen_ai.tool.name") {
			f.t.Errorf("%s has the operation %q", name, operation.AsString())
		}
		set, _ = set.Filter(func(kv attribute.KeyValue) bool {
			return kv.Key != "gen_ai.operation.name" && kv != attribute.String("mcp.method.name", "tools/call") && kv != attribute.Bool("callgate.dry_run", false)
		})
		sums[set.Encoded(attribute.DefaultEncoder())] = sum
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name != name {
			continue
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, float64(p.Value))
			}
		case metricdata.Sum[float64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, p.Value)
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, p.Sum)
			}
		}
	}
	return sums
}

func (f *fixture) want(name string, want map[string]float64) {
	f.t.Helper()
	if got := f.series(name); !maps.Equal(got, want) {
		f.t.Errorf("%s is\n%v, want\n%v", name, got, want)
	}
}

func TestMetrics(t *testing.T) {
	f := newFixture(t)
	call := f.serve(f.guard(callgate.Options{Approve: func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
		f.now = f.now.Add(7 * time.Second)
		return true, nil
	}}))
	call(t.Context(), "pay", `{"amount":2.5,"to":"a"}`)
	call(t.Context(), "pay", `{"amount":4,"to":"b"}`)
	call(t.Context(), "pay", `{"amount":1,"to":"a","fail":true}`)
	call(t.Context(), "pay", `{"amount":9,"to":"a"}`)
	for _, tool := range []string{"wire", "drop", "secret"} {
		call(t.Context(), tool, `{}`)
	}

	const (
		paid   = "callgate.outcome=allowed,gen_ai.tool.name=pay"
		failed = "callgate.outcome=allowed,error.type=tool_error,gen_ai.tool.name=pay"
		wired  = "callgate.outcome=allowed,gen_ai.tool.name=wire"
		spend  = "callgate.counter.kind=fixed,callgate.counter.name=spend,callgate.counter.scope=grant,callgate.counter.window=day,gen_ai.tool.name=pay"
	)
	f.want("callgate.requests", map[string]float64{
		paid:   2,
		failed: 1,
		"callgate.outcome=limited,callgate.rule=/tools/pay/limits/0,error.type=tool_error,gen_ai.tool.name=pay":  1,
		"callgate.approved=true,callgate.outcome=allowed,callgate.rule=/tools/wire/action,gen_ai.tool.name=wire": 1,
		"callgate.outcome=denied,callgate.rule=/default,error.type=tool_error,gen_ai.tool.name=drop":             1,
		"callgate.outcome=hidden,callgate.rule=/hide/0,gen_ai.tool.name=secret":                                  1,
	})
	f.want("callgate.handler.duration", map[string]float64{paid: 4, failed: 2, wired: 2})
	f.want("callgate.charged", map[string]float64{spend: 7.5})
	f.want("callgate.refunded", map[string]float64{spend: 1})
	if got := f.series("callgate.guard.duration"); len(got) != 6 || got[wired] != 7 {
		t.Errorf("callgate.guard.duration is %v", got)
	}
}

func TestErrorTypeIsWhatTheClientSaw(t *testing.T) {
	for want, e := range map[string]callgate.Event{
		"callgate.outcome=pending":                                            {Outcome: callgate.Pending},
		"callgate.outcome=pending,callgate.server=shop":                       {Outcome: callgate.Pending, Ending: callgate.NeedsInput, Server: "shop"},
		"callgate.outcome=error,error.type=tool_error":                        {Outcome: callgate.Error, Err: errors.New("some text")},
		"callgate.outcome=allowed,error.type=panic":                           {Outcome: callgate.Allowed, Ending: callgate.Panicked},
		"callgate.outcome=allowed,error.type=interrupted":                     {Outcome: callgate.Allowed, Ending: callgate.Interrupted},
		"callgate.failed_open=true,callgate.outcome=allowed":                  {Outcome: callgate.Allowed, Ending: callgate.Succeeded, FailedOpen: true},
		"callgate.dry_run=true,callgate.outcome=hidden":                       {Outcome: callgate.Hidden, Ending: callgate.Succeeded, DryRun: true},
		"callgate.dry_run=true,callgate.outcome=denied,error.type=tool_error": {Outcome: callgate.Denied, Ending: callgate.Failed, DryRun: true},
	} {
		f := newFixture(t)
		f.observe(t.Context(), e)
		f.want("callgate.requests", map[string]float64{want + ",gen_ai.tool.name=_OTHER": 1})
	}
}

func TestResultsAndLabels(t *testing.T) {
	f := newFixture(t)
	e := callgate.Event{Tool: "read", HasSchema: true, Outcome: callgate.Allowed, Ending: callgate.Succeeded, Redactions: 3, Labels: []string{"private"}}
	span := inSpan(t.Context(), func(ctx context.Context) { f.observe(ctx, e) })
	if span["callgate.redactions"] != int64(3) || !reflect.DeepEqual(span["callgate.labels"], []string{"private"}) {
		t.Errorf("the span has %v", span)
	}
	e.Outcome, e.Redactions = callgate.Withheld, 0
	f.observe(t.Context(), e)
	e.DryRun, e.Labels = true, nil
	f.observe(t.Context(), e)

	f.want("callgate.redactions", map[string]float64{"gen_ai.tool.name=read": 3})
	f.want("callgate.labels", map[string]float64{"callgate.label=private,gen_ai.tool.name=read": 2})
	f.want("callgate.requests", map[string]float64{
		"callgate.outcome=allowed,gen_ai.tool.name=read":                        1,
		"callgate.outcome=withheld,error.type=tool_error,gen_ai.tool.name=read": 1,
		"callgate.dry_run=true,callgate.outcome=withheld,gen_ai.tool.name=read": 1,
	})
}

func TestResourcesAndPromptsAddNoSeriesOfAClientsMaking(t *testing.T) {
	f := newFixture(t)
	f.observe(t.Context(), callgate.Event{Target: callgate.TargetPrompt, Tool: "review", Outcome: callgate.Allowed, Ending: callgate.Succeeded})
	f.observe(t.Context(), callgate.Event{Target: callgate.TargetPrompt, Tool: "review", Outcome: callgate.Error})
	for i := range 5 {
		f.observe(t.Context(), callgate.Event{Target: callgate.TargetPrompt, Tool: fmt.Sprint(i), Outcome: callgate.Hidden})
		span := inSpan(t.Context(), func(ctx context.Context) {
			f.observe(ctx, callgate.Event{Target: callgate.TargetResource, Tool: fmt.Sprint("db://h/t?key=", i), Outcome: callgate.Denied})
		})
		if span["mcp.resource.uri"] != "db://h/t?…" || span["gen_ai.tool.name"] != nil {
			t.Errorf("the span has %v", span)
		}
	}
	f.want("callgate.requests", map[string]float64{
		"callgate.outcome=allowed,gen_ai.prompt.name=review,mcp.method.name=prompts/get":                 1,
		"callgate.outcome=error,error.type=-32603,gen_ai.prompt.name=review,mcp.method.name=prompts/get": 1,
		"callgate.outcome=hidden,gen_ai.prompt.name=_OTHER,mcp.method.name=prompts/get":                  5,
		"callgate.outcome=denied,error.type=-31000,mcp.method.name=resources/read":                       5,
	})
}

func TestNothingThatAClientInventsAddsASeries(t *testing.T) {
	f := newFixture(t)
	g := f.guard(callgate.Options{})
	call := f.serve(g)
	for i := range 300 {
		ctx := callgate.WithCaller(t.Context(), callgate.Caller{Grant: fmt.Sprint("grant", i), Session: fmt.Sprint("session", i)})
		call(ctx, fmt.Sprint("secret", i), `{}`)
		call(ctx, fmt.Sprint("missing", i), `{}`)
		if err := g.Do(ctx, callgate.Call{Tool: fmt.Sprint("invented", i)}, nil); err == nil {
			t.Fatal("an invented tool was allowed")
		}
		call(ctx, "pay", fmt.Sprintf(`{"amount":1,"to":"%d","arg%[1]d":1}`, i))
	}
	f.want("callgate.requests", map[string]float64{
		"callgate.outcome=hidden,callgate.rule=/hide/0,gen_ai.tool.name=_OTHER":                        300,
		"callgate.outcome=denied,callgate.rule=/default,error.type=tool_error,gen_ai.tool.name=_OTHER": 300,
		"callgate.outcome=allowed,gen_ai.tool.name=pay":                                                300,
	})
	for name, want := range map[string]int{"callgate.guard.duration": 3, "callgate.handler.duration": 1, "callgate.charged": 1} {
		if got := f.series(name); len(got) != want {
			t.Errorf("%s has %d series, want %d", name, len(got), want)
		}
	}
}

func TestNamesThatTheServerMakesUpAreBounded(t *testing.T) {
	f := newFixture(t, "declared")
	var observers sync.WaitGroup
	for worker := range 3 {
		observers.Go(func() {
			for i := range 500 {
				name := fmt.Sprint(worker, "/", i)
				f.observe(t.Context(), callgate.Event{Tool: name, HasSchema: true, Ending: callgate.Succeeded})
				f.observe(t.Context(), callgate.Event{Rule: name, Charged: []store.Charge{{Key: store.Key{Counter: name}}}})
			}
		})
	}
	observers.Wait()
	for name, want := range map[string]int{"callgate.handler.duration": 1001, "callgate.charged": 1001, "callgate.requests": 2002} {
		if got := len(f.series(name)); got != want {
			t.Errorf("%s has %d series, want %d", name, got, want)
		}
	}

	f.observe(t.Context(), callgate.Event{Tool: "declared", Outcome: callgate.Pending})
	if f.series("callgate.requests")["callgate.outcome=pending,gen_ai.tool.name=declared"] != 1 {
		t.Error("a name from Options.Tools was not counted as itself")
	}
}

// inSpan returns the attributes that f adds to a span.
func inSpan(ctx context.Context, f func(context.Context)) map[string]any {
	recorder := tracetest.NewSpanRecorder()
	ctx, span := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("test").Start(ctx, "tools/call")
	f(ctx)
	span.End()
	attrs := map[string]any{}
	for _, kv := range recorder.Ended()[0].Attributes() {
		attrs[string(kv.Key)] = kv.Value.AsInterface()
	}
	return attrs
}

func TestSpanAttributes(t *testing.T) {
	f := newFixture(t)
	call := f.serve(f.guard(callgate.Options{Server: "shop"}))
	ctx := callgate.WithCaller(t.Context(), callgate.Caller{Grant: "alice", Session: "s1"})
	call(ctx, "pay", `{"amount":9,"to":"bob"}`)
	got := inSpan(ctx, func(ctx context.Context) { call(ctx, "pay", `{"amount":9,"to":"bob"}`) })
	for _, key := range []string{"callgate.id", "callgate.policy.digest"} {
		if text, _ := got[key].(string); text == "" {
			t.Errorf("the span lacks %s", key)
		}
		delete(got, key)
	}
	want := map[string]any{
		"mcp.method.name": "tools/call", "gen_ai.tool.name": "pay", "gen_ai.operation.name": "execute_tool", "mcp.session.id": "s1", "error.type": "tool_error",
		"callgate.server": "shop", "callgate.grant": "alice", "callgate.policy.name": "main",
		"callgate.outcome": "limited", "callgate.rule": "/tools/pay/limits/0", "callgate.retry_after_seconds": int64(58),
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the span has\n%v, want\n%v", got, want)
	}
}

func TestADryGuardLeavesTheEnforcedOnesAttributes(t *testing.T) {
	f := newFixture(t)
	approve := func(context.Context, callgate.Call, callgate.Decision) (bool, error) { return true, nil }
	call := f.serve(f.guard(callgate.Options{DryRun: true}), f.guard(callgate.Options{Approve: approve}))
	got := inSpan(t.Context(), func(ctx context.Context) { call(ctx, "wire", `{}`) })
	if got["callgate.outcome"] != "allowed" || got["callgate.approved"] != true || got["callgate.dry_run.outcome"] != "unapproved" || got["error.type"] != nil {
		t.Errorf("the span has %v", got)
	}
}

func TestAClientsTextIsBoundedOnASpan(t *testing.T) {
	long := "\xffx" + strings.Repeat("界", 10_000)
	attrs := inSpan(t.Context(), func(ctx context.Context) {
		newFixture(t).observe(ctx, callgate.Event{Tool: long, Grant: long, Session: long, Rule: long + "x"})
	})
	for _, key := range []string{"gen_ai.tool.name", "callgate.grant", "mcp.session.id", "callgate.rule"} {
		if text, _ := attrs[key].(string); len(text) < 100 || len(text) > 300 || !utf8.ValidString(text) {
			t.Errorf("%s is %q", key, text)
		}
	}
}

var errBroken = errors.New("broken")

type brokenProvider struct{ noop.MeterProvider }

func (brokenProvider) Meter(string, ...metric.MeterOption) metric.Meter { return brokenMeter{} }

type brokenMeter struct{ noop.Meter }

func (brokenMeter) Int64Counter(string, ...metric.Int64CounterOption) (metric.Int64Counter, error) {
	return nil, errBroken
}

func TestNew(t *testing.T) {
	if _, err := otelgate.New(&otelgate.Options{MeterProvider: brokenProvider{}}); !errors.Is(err, errBroken) {
		t.Errorf("the error is %v", err)
	}
	observe, err := otelgate.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	if got := inSpan(t.Context(), func(ctx context.Context) { observe(ctx, callgate.Event{Tool: "pay"}) }); got["gen_ai.tool.name"] != "pay" {
		t.Errorf("without options, the span has %v", got)
	}
}

func BenchmarkObserve(b *testing.B) {
	observe, err := otelgate.New(&otelgate.Options{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))})
	if err != nil {
		b.Fatal(err)
	}
	e := callgate.Event{Tool: "pay", HasSchema: true, Outcome: callgate.Allowed, Ending: callgate.Succeeded, Charged: []store.Charge{
		{Key: store.Key{Counter: "calls", Window: time.Minute}, Cost: callgate.Unit},
	}}
	b.ReportAllocs()
	for b.Loop() {
		observe(b.Context(), e)
	}
}
