package callgate

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/callgate/callgate/internal/core/uri"
)

// report is the last stage. It logs the guard's own faults, and tells the observer and the recorder.
func (g *Guard) report(ctx context.Context, j *journal) {
	if j.payment.outage != nil || j.refusal != nil && j.refusal.cause != nil {
		g.logFault(ctx, j)
	}
	if !g.isObserved() {
		return
	}
	e := g.newEvent(j)
	record := func(ctx context.Context, e Event) {
		req := j.req
		req.Call.Args, req.Call.RawArgs = nil, j.sent.raw
		g.opts.Record(ctx, e, req.Call, req.Request, j.review.shown)
	}
	var err error
	if g.opts.Observe != nil {
		err = safely(ctx, g.opts.Observe, e)
	}
	if g.opts.Record != nil {
		err = errors.Join(err, safely(ctx, record, e))
	}
	if err != nil {
		g.logger().ErrorContext(ctx, "callgate: an observer failed", "error", err)
	}
}

func (g *Guard) isObserved() bool { return g.opts.Observe != nil || g.opts.Record != nil }

func (g *Guard) logFault(ctx context.Context, j *journal) {
	log := g.logger().With("tool", j.req.Call.nameForLog(), "grant", clip(j.req.Call.Caller.Grant))
	if j.payment.outage != nil {
		log.ErrorContext(ctx, "callgate: the store failed; failing open", "error", j.payment.outage)
	}
	switch r := j.refusal; {
	case r == nil || r.cause == nil:
	case ctx.Err() != nil && errors.Is(r.cause, context.Canceled): // a client that gave up is no fault of the server's
	case r.Outcome == Withheld:
		log.ErrorContext(ctx, "callgate: withheld a result that could not be checked", "error", r.cause)
	default:
		log.ErrorContext(ctx, "callgate: could not judge a call", "error", r.cause)
	}
}

func (c *Call) nameForLog() string {
	if c.Target == TargetResource {
		return clip(uri.ForLog(c.Tool))
	}
	return clip(c.Tool)
}

func (g *Guard) newEvent(j *journal) Event {
	c, d, h, id := &j.req.Call, &j.verdict.Decision, &j.handling, j.sent.callID(j.id)
	e := Event{
		ID: hex.EncodeToString(id[:]), Time: j.start,
		Server: g.opts.Server, Grant: c.Caller.Grant, Session: c.Caller.Session,
		Tool: c.Tool, Target: c.Target, Preview: j.req.Preview, HasSchema: c.Schema != nil, ArgNames: j.sent.names,
		Outcome: Allowed, Rule: d.Rule, Approved: j.consent.approved, Policy: d.Policy, Digest: d.Digest,
		Charged: g.appendCharges(nil, &c.Caller, j.payment.lines), Refunded: g.appendCharges(nil, &c.Caller, j.refunded),
		Labels:     labelNames(slices.Concat(j.payment.labels, h.labels.items(), j.review.written)),
		Redactions: j.review.changes.Redactions, ChangedBy: j.review.changes.Rules,
		Ending: h.ending, DryRun: g.opts.DryRun, FailedOpen: j.payment.outage != nil, Err: j.payment.outage,
	}
	if !j.req.direct {
		e.HandlerErr = h.result.Err
	}
	e.NoOutput = !j.req.ShowsOutput
	switch r := j.refusal; {
	case r != nil:
		e.Outcome, e.Rule, e.RetryAfter, e.Err = r.Outcome, r.Rule, r.RetryAfter, cmp.Or(r.cause, e.Err)
	case h.ending == NeedsInput:
		e.Outcome = Pending
	}
	if now := g.opts.Now(); h.ending == "" {
		e.GuardTime = now.Sub(j.start)
	} else {
		e.GuardTime, e.HandlerTime = h.start.Sub(j.start), now.Sub(h.start)
	}
	return e
}
