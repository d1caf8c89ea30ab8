package callgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/contain"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/output"
	"github.com/callgate/callgate/internal/core/uri"
	"github.com/callgate/callgate/store"
)

// An Event reports one request that the guard judged, after its handler has ended.
type Event struct {
	ID   string    // shared by the rounds of one call
	Time time.Time // when the request arrived

	Server, Grant, Session, Tool string
	Target                       Target
	Preview                      bool // the request was a subscription or a completion

	// NoOutput says that the call came through [Guard.Do], which has no result to show.
	NoOutput bool

	// HasSchema says that the call came with the tool's schema. If not, the client may have made Tool up.
	HasSchema bool

	// ArgNames are the names of the arguments, sorted. An event has none of their values,
	// except as a charge's Cost or Key.PerValue.
	ArgNames []string

	Outcome    Outcome
	Rule       string        // what refused the call, withheld its result, or asked for its approval
	RetryAfter time.Duration // for Limited
	Approved   bool

	// Cause says why the call was refused, without any value of its arguments.
	Cause string

	// HeldBy has the labels that the policy found set when it refused the call or asked about it.
	HeldBy []string

	// Approver and Comment are what [NoteApprover] was given.
	Approver, Comment string

	Charged, Refunded []store.Charge

	// Effects are those of the decision: its labels, remembering and rules for the result.
	Effects []Effect

	Labels     []string // the labels that the call set, sorted
	Redactions int      // how many parts of the result were replaced or removed
	ChangedBy  []string // the rules that redacted or cut the result

	Ending Ending // empty if the handler did not run

	// HandlerErr is a handler's error that an adapter sent as a JSON-RPC error. Its text is not redacted.
	HandlerErr error

	// GuardTime is how long judging took, with any wait for approval.
	GuardTime, HandlerTime time.Duration

	// Policy and Digest are the name and version of the policy that decided.
	Policy, Digest string

	DryRun     bool  // Outcome is what would have been
	FailedOpen bool  // the store failed, and the call went on uncounted
	Err        error // what went wrong, for Error and FailedOpen, and perhaps for Withheld
}

// An Ending is how a handler ended.
type Ending string

// The endings. Only a call that Succeeded or Failed can get a refund.
const (
	Succeeded   Ending = "ok"
	Failed      Ending = "failed"         // an error, or a result with isError
	Interrupted Ending = "interrupted"    // it failed on a cancellation or a deadline
	NeedsInput  Ending = "input_required" // it goes on in another round
	Panicked    Ending = "panic"
)

func endingOf(ctx context.Context, r *adapter.Result) Ending {
	switch {
	case r.Err == nil && r.NeedsInput:
		return NeedsInput
	case r.Err == nil && !r.IsError:
		return Succeeded
	case ctx.Err() != nil, errors.Is(r.Err, context.Canceled), errors.Is(r.Err, context.DeadlineExceeded):
		return Interrupted
	}
	return Failed
}

// Observers returns an [Options.Observe] that calls each of the observers, also
// if an earlier one panics. It skips any that are nil.
func Observers(observers ...func(context.Context, Event)) func(context.Context, Event) {
	observers = slices.Clone(observers)
	return func(ctx context.Context, e Event) {
		var faults []error
		for _, observe := range observers {
			if observe != nil {
				faults = append(faults, safely(ctx, observe, &e))
			}
		}
		if err := errors.Join(faults...); err != nil {
			panic(err) // for the guard to log
		}
	}
}

func safely(ctx context.Context, observe func(context.Context, Event), e *Event) (err error) {
	defer contain.Catch("an observer", &err)
	observe(ctx, *e)
	return nil
}

func (g *Guard) isObserved() bool { return g.opts.Observe != nil || g.opts.Record != nil }

// report logs what an operator must know, and tells the observer and the recorder.
func (r *request) report(ctx context.Context) {
	if r.outage != nil || r.refusal != nil {
		r.log(ctx)
	}
	if r.guard.isObserved() && (!r.Quiet || r.refusal != nil) {
		r.tell(ctx)
	}
}

// tell gives the event to the observer and the recorder. It is apart from report so that other calls need no room for an Event.
func (r *request) tell(ctx context.Context) {
	g := r.guard
	var e Event
	r.describe(&e)
	var err error
	if g.opts.Observe != nil {
		err = safely(ctx, g.opts.Observe, &e)
	}
	if g.opts.Record != nil {
		err = errors.Join(err, safely(ctx, r.record, &e))
	}
	if err != nil {
		g.logger().ErrorContext(ctx, "callgate: an observer failed", "error", err)
	}
}

func (r *request) record(ctx context.Context, e Event) {
	call, shown, texts := r.call, r.reply.Output, r.reply.Texts
	call.Args, call.RawArgs = nil, r.sentArgs
	if shown == "" && r.refusal == nil {
		shown, _ = r.output()
		texts = r.result.Texts
	}
	if texts != nil {
		shown = output.WithTexts(jsonval.View(shown), texts)
	}
	r.guard.opts.Record(ctx, e, call, r.Request, shown)
}

func (r *request) log(ctx context.Context) {
	g, c := r.guard, &r.call
	write := func(level slog.Level, message string, fields ...any) {
		g.logger().Log(ctx, level, "callgate: "+message, append(fields, "tool", c.nameForLog(), "grant", clip(c.Caller.Grant))...)
	}
	if r.outage != nil {
		write(slog.LevelError, "the store failed; failing open", "error", r.outage)
	}
	switch refusal := r.refusal; {
	case refusal == nil:
	case refusal.Outcome == Denied && refusal.labels != nil && g.labelHints.AllowN(c.Time, 1):
		reset := fmt.Sprintf("callgate reset --policy FILE --store URL [--grants FILE] --server %q --grant %q", c.Server, clip(c.Caller.Grant))
		write(slog.LevelInfo, "a label denied a call", "labels", refusal.labels, "clear_with", reset)
	case refusal.err == nil:
	case ctx.Err() != nil && errors.Is(refusal.err, context.Canceled): // a client that gave up is no fault of the server's
	case refusal.Outcome == Withheld:
		write(slog.LevelError, "withheld a result that could not be checked", "error", refusal.err)
	default:
		write(slog.LevelError, "could not judge a call", "error", refusal.err)
	}
}

func (c *Call) nameForLog() string {
	if c.Target == TargetResource {
		return clip(uri.ForLog(c.Tool))
	}
	return clip(c.Tool)
}

// describe fills in a zero Event.
func (r *request) describe(e *Event) {
	c, d := &r.call, &r.decision
	e.ID, e.Time, e.Server, e.Grant, e.Session = r.callID(), r.start, c.Server, c.Caller.Grant, c.Caller.Session
	e.Tool, e.Target, e.Preview, e.NoOutput, e.HasSchema, e.ArgNames = c.Tool, c.Target, r.Preview, r.noOutput, c.Schema != nil, r.argNames
	e.Outcome, e.Rule, e.Policy, e.Digest = Allowed, d.Rule, d.Policy, d.Digest
	e.Approved, e.Approver, e.Comment = r.round.approved, r.round.approver.name, r.round.approver.comment
	e.Charged, e.Refunded, e.Labels = slices.Clone(r.paid), r.refunded, memory.LabelNames(r.written)
	e.Effects, e.Redactions, e.ChangedBy, e.Ending = d.Effects, r.changes.Redactions, r.changes.Rules, r.ending
	e.DryRun, e.FailedOpen, e.Err = r.guard.opts.DryRun, r.outage != nil, r.outage
	if !r.direct {
		e.HandlerErr = r.result.Err
	}
	if r.handler != nil && r.handler.labels.Load() != nil {
		e.Labels = slices.Compact(slices.Sorted(slices.Values(append(e.Labels, *r.handler.labels.Load()...))))
	}
	switch refusal := r.refusal; {
	case refusal != nil:
		e.Outcome, e.Rule, e.RetryAfter, e.Err = refusal.Outcome, refusal.Rule, refusal.RetryAfter, cmp.Or(refusal.err, e.Err)
		e.Cause, e.HeldBy = refusal.cause, refusal.labels
	case r.ending == NeedsInput:
		e.Outcome = Pending
	}
	if now := r.guard.opts.Now(); r.ending == "" {
		e.GuardTime = now.Sub(r.start)
	} else {
		e.GuardTime, e.HandlerTime = r.ranAt.Sub(r.start), now.Sub(r.ranAt)
	}
}
