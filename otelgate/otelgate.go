// Package otelgate reports a guard's events to OpenTelemetry, as metrics and as
// attributes of the request's span. It uses the attribute names of the MCP
// semantic conventions, and its own, under "callgate.", for the decision.
//
// # Metrics
//
//	callgate.requests          requests judged; to count calls, leave out the outcome "pending"
//	callgate.guard.duration    seconds to judge, with any wait for approval
//	callgate.handler.duration  seconds in the handler
//	callgate.charged           cost charged, by counter
//	callgate.refunded          cost given back, by counter
//	callgate.redactions        parts of results that were replaced or removed
//	callgate.labels            requests that set each label
//
// The attributes from the conventions are mcp.method.name, gen_ai.operation.name,
// gen_ai.tool.name, gen_ai.prompt.name and error.type. The last is what the client got:
// a JSON-RPC code, "tool_error", "interrupted" or "panic". A hidden tool is no error.
//
// The guard's own attributes are server, dry_run, outcome, rule, approved, failed_open
// and label, each after "callgate.". A charge also has callgate.counter.name, and
// beside it kind, window, scope and zone.
//
// Nothing that a client makes up can add a series. A tool that the server does not
// have is counted as "_OTHER", and so is any name after the first 1,000. Grants,
// sessions and URIs are only on spans, and arguments are on neither.
//
// # Spans
//
// The package starts no span, so one must start before the guard runs. On mcp-go,
// server.WithTracer does that. On the official SDK, add middleware that does.
//
// The span also gets the call's id, its caller and the policy's digest. A guard in a
// dry run writes callgate.dry_run.outcome and so on, so it can share a span with the
// guard that enforces.
package otelgate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/store"
)

// Options configures [New]. Every field is optional.
type Options struct {
	// MeterProvider gets the metrics. The default is otel.GetMeterProvider().
	MeterProvider metric.MeterProvider

	// Tools are tool names to keep in metrics although their calls come without a
	// schema, as those through Guard.Do may. Any other such name is "_OTHER".
	Tools []string
}

// New returns a function for [callgate.Options.Observe]. Several guards may
// share it. The options may be nil.
func New(opts *Options) (func(context.Context, callgate.Event), error) {
	if opts == nil {
		opts = &Options{}
	}
	provider := opts.MeterProvider
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	o := &observer{declared: map[string]bool{}}
	for _, name := range opts.Tools {
		o.declared[name] = true
	}
	if err := o.makeInstruments(provider.Meter("github.com/callgate/callgate/otelgate")); err != nil {
		return nil, fmt.Errorf("otelgate: making the instruments: %w", err)
	}
	return o.observe, nil
}

type observer struct {
	requests               metric.Int64Counter
	guardTime, handlerTime metric.Float64Histogram
	charged, refunded      metric.Float64Counter
	redactions, labelled   metric.Int64Counter

	declared map[string]bool

	// Rego can build a limit from the arguments, and a server can make up tools and error codes.
	tools, prompts, rules, counters, windows, labels, errorTypes vocabulary
}

// A decision takes microseconds, a store milliseconds, and a person minutes.
var (
	guardBuckets   = []float64{1e-5, 1e-4, 0.001, 0.01, 0.1, 1, 10, 60, 300}
	handlerBuckets = []float64{0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300}
)

func (o *observer) makeInstruments(m metric.Meter) error {
	var errs [7]error
	o.requests, errs[0] = m.Int64Counter("callgate.requests", metric.WithUnit("{request}"),
		metric.WithDescription("Requests that the guard judged."))
	o.guardTime, errs[1] = m.Float64Histogram("callgate.guard.duration", metric.WithUnit("s"),
		metric.WithDescription("Time to judge a request, with any wait for approval."), metric.WithExplicitBucketBoundaries(guardBuckets...))
	o.handlerTime, errs[2] = m.Float64Histogram("callgate.handler.duration", metric.WithUnit("s"),
		metric.WithDescription("Time that a tool's handler ran."), metric.WithExplicitBucketBoundaries(handlerBuckets...))
	o.charged, errs[3] = m.Float64Counter("callgate.charged", metric.WithUnit("{cost}"),
		metric.WithDescription("Cost charged to the policy's counters."))
	o.refunded, errs[4] = m.Float64Counter("callgate.refunded", metric.WithUnit("{cost}"),
		metric.WithDescription("Cost given back after a handler ended."))
	o.redactions, errs[5] = m.Int64Counter("callgate.redactions", metric.WithUnit("{redaction}"),
		metric.WithDescription("Parts of results that were replaced or removed."))
	o.labelled, errs[6] = m.Int64Counter("callgate.labels", metric.WithUnit("{request}"),
		metric.WithDescription("Requests that set each label."))
	return errors.Join(errs[:]...)
}

func (o *observer) observe(ctx context.Context, e callgate.Event) {
	annotate(ctx, &e)

	// Each instrument has the attributes of the one before, and some more.
	attrs := append(make([]attribute.KeyValue, 0, 10), method(&e), dryRunKey.Bool(e.DryRun))
	switch e.Target {
	case "":
		attrs = append(attrs, toolKey.String(o.toolName(&e)), executeTool)
	case callgate.TargetPrompt:
		attrs = append(attrs, promptKey.String(o.promptName(&e)))
	}
	if e.Server != "" {
		attrs = append(attrs, serverKey.String(e.Server))
	}
	o.addCosts(ctx, o.charged, e.Charged, attrs)
	o.addCosts(ctx, o.refunded, e.Refunded, attrs)
	if e.Redactions > 0 {
		o.redactions.Add(ctx, int64(e.Redactions), metric.WithAttributes(attrs...))
	}
	for _, label := range e.Labels {
		o.labelled.Add(ctx, 1, metric.WithAttributes(append(slices.Clip(attrs), labelKey.String(o.labels.admit(label)))...))
	}

	attrs = append(attrs, outcomeKey.String(string(e.Outcome)))
	if kind := errorType(ctx, &e); kind != "" {
		attrs = append(attrs, errorKey.String(o.errorTypes.admit(kind)))
	}
	timed := metric.WithAttributes(attrs...)
	o.guardTime.Record(ctx, e.GuardTime.Seconds(), timed)
	if e.Ending != "" {
		o.handlerTime.Record(ctx, e.HandlerTime.Seconds(), timed)
	}

	if e.Rule != "" {
		attrs = append(attrs, ruleKey.String(o.rules.admit(e.Rule)))
	}
	if e.Approved {
		attrs = append(attrs, approvedKey.Bool(true))
	}
	if e.FailedOpen {
		attrs = append(attrs, failedOpenKey.Bool(true))
	}
	o.requests.Add(ctx, 1, metric.WithAttributes(attrs...))
}

func (o *observer) toolName(e *callgate.Event) string {
	switch {
	case o.declared[e.Tool]:
		return e.Tool
	case e.HasSchema:
		return o.tools.admit(e.Tool)
	}
	return other
}

// promptName keeps a name only once the server has answered to it, since a client can make one up.
func (o *observer) promptName(e *callgate.Event) string {
	if e.Ending == callgate.Succeeded || o.prompts.has(e.Tool) {
		return o.prompts.admit(e.Tool)
	}
	return other
}

func (o *observer) addCosts(ctx context.Context, to metric.Float64Counter, charges []store.Charge, common []attribute.KeyValue) {
	for i := range charges {
		k := &charges[i].Key
		// One name may stand for several counters, as for a limit a minute and a limit a day.
		counter := append(slices.Clip(common), counterKey.String(o.counters.admit(k.Counter)),
			kindKey.String(string(k.Kind)), windowKey.String(o.windows.admit(policyfile.WindowName(k.Window))), scopeKey.String(string(k.Scope)))
		if k.Zone != "" {
			counter = append(counter, zoneKey.String(k.Zone))
		}
		to.Add(ctx, float64(charges[i].Cost)/float64(callgate.Unit), metric.WithAttributes(counter...))
	}
}
