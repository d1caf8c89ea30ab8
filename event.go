package callgate

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"time"
)

// An Event reports one request that the guard judged, after its handler has ended.
type Event struct {
	ID   string    // shared by the rounds of one call
	Time time.Time // when the request arrived

	Server, Grant, Session, Tool string

	// HasSchema says that the call came with the tool's schema. If not, the client may have made Tool up.
	HasSchema bool

	// ArgNames are the names of the arguments, sorted. An event has none of their values,
	// except as a charge's Cost or Key.PerValue.
	ArgNames []string

	Outcome    Outcome
	Rule       string        // what refused the call, or asked for its approval
	RetryAfter time.Duration // for Limited
	Approved   bool

	Charged, Refunded []Charge

	Ending Ending // empty if the handler did not run

	// GuardTime is how long judging took, with any wait for approval.
	GuardTime, HandlerTime time.Duration

	// Policy and Digest are the name and version of the policy that decided.
	Policy, Digest string

	DryRun     bool  // Outcome is what would have been
	FailedOpen bool  // the store failed, and the call went on uncounted
	Err        error // what went wrong, for Error and FailedOpen
}

// An Ending is how a handler ended.
type Ending string

// The endings. Only a call that Failed gets refunds.
const (
	Succeeded   Ending = "ok"
	Failed      Ending = "failed"         // an error, or a result with isError
	Interrupted Ending = "interrupted"    // it failed on a cancellation or a deadline
	NeedsInput  Ending = "input_required" // it goes on in another round
	Panicked    Ending = "panic"
)

// endingOf says how a handler ended that returned err, or a result with isError.
func endingOf(ctx context.Context, err error, isError bool) Ending {
	switch {
	case err == nil && !isError:
		return Succeeded
	case ctx.Err() != nil, errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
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
				faults = append(faults, safely(ctx, observe, e))
			}
		}
		if err := errors.Join(faults...); err != nil {
			panic(err) // for the guard to log
		}
	}
}

func (g *Guard) observe(ctx context.Context, e Event) {
	if err := safely(ctx, g.opts.Observe, e); err != nil {
		g.logger().ErrorContext(ctx, "callgate: an observer failed", "error", err)
	}
}

func safely(ctx context.Context, observe func(context.Context, Event), e Event) (err error) {
	defer catch("an observer", &err)
	observe(ctx, e)
	return nil
}

func (p *passage) event(refunded []Charge) Event {
	o, c, d, id := &p.guard.opts, &p.call, &p.decision, p.callID()
	e := Event{
		ID: hex.EncodeToString(id[:]), Time: p.start,
		Server: o.Server, Grant: c.Caller.Grant, Session: c.Caller.Session, Tool: c.Tool, HasSchema: c.Schema != nil,
		ArgNames: p.argNames,
		Outcome:  Allowed, Rule: d.Rule, Approved: p.approved,
		Refunded: refunded, Ending: p.ending, Policy: d.Policy, Digest: d.Digest,
		DryRun: o.DryRun, FailedOpen: p.storeError != nil, Err: p.storeError,
	}
	if p.reserved {
		e.Charged = slices.Clone(p.due())
	}
	switch r := p.refusal; {
	case r != nil:
		e.Outcome, e.Rule, e.RetryAfter, e.Err = r.Outcome, r.Rule, r.RetryAfter, cmp.Or(r.cause, e.Err)
	case p.ending == NeedsInput:
		e.Outcome = Pending
	}
	if now := o.Now(); p.ending == "" {
		e.GuardTime = now.Sub(p.start)
	} else {
		e.GuardTime, e.HandlerTime = p.runStart.Sub(p.start), now.Sub(p.runStart)
	}
	return e
}
