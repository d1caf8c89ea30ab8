package callgate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/contain"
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

	Charged, Refunded []store.Charge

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

func safely(ctx context.Context, observe func(context.Context, Event), e Event) (err error) {
	defer contain.Catch("an observer", &err)
	observe(ctx, e)
	return nil
}
