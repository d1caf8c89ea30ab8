package callgate

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"
)

// This file keeps other people's code from crashing or hanging the guard.

var (
	errPanic   = errors.New("panic")
	errTooSlow = fmt.Errorf("no answer in time: %w", context.DeadlineExceeded)
)

// catch, when deferred, turns a panic into an error.
func catch(what string, err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("%w in %s: %v\n%s", errPanic, what, value, debug.Stack())
	}
}

// within runs f, and returns when the time is up even if f ignores its context.
// If f succeeds after that, late gets its result.
func within[T any](ctx context.Context, limit time.Duration, what string, f func(context.Context) (T, error), late func(T)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errTooSlow)
	defer cancel()
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome) // unbuffered, so that exactly one side ends up with the result
	go func() {
		var o outcome
		func() {
			defer catch(what, &o.err)
			o.value, o.err = f(ctx)
		}()
		select {
		case done <- o:
		case <-ctx.Done():
			if o.err == nil && late != nil {
				late(o.value)
			}
		}
	}()
	select {
	case o := <-done:
		if o.err == nil || ctx.Err() == nil {
			return o.value, o.err
		}
	case <-ctx.Done():
	}
	var none T
	return none, fmt.Errorf("waiting for %s: %w", what, context.Cause(ctx))
}

// boundedStore gives each of a store's operations a time limit.
type boundedStore struct {
	store Store
	limit time.Duration
}

func (b boundedStore) Reserve(ctx context.Context, r Reservation) (Receipt, error) {
	r.Charges = slices.Clone(r.Charges) // the store may outlive the wait, and the slice is pooled
	reserve := func(ctx context.Context) (Receipt, error) { return b.store.Reserve(ctx, r) }
	// Cancelling is between the client and the handler: mcp-go does it to every call when stdin ends.
	return within(context.WithoutCancel(ctx), b.limit, "the store", reserve, func(receipt Receipt) {
		// Nobody will free these slots. If this fails too, they expire.
		slots := slices.DeleteFunc(slices.Clone(r.Charges), func(c Charge) bool { return c.Key.Kind != Concurrent })
		if receipt.Admitted && !r.Probe && len(slots) > 0 {
			_ = b.Release(context.WithoutCancel(ctx), Reservation{ID: r.ID, Time: r.Time, Grant: r.Grant, Charges: slots})
		}
	})
}

func (b boundedStore) Release(ctx context.Context, r Reservation) error {
	release := func(ctx context.Context) (struct{}, error) { return struct{}{}, b.store.Release(ctx, r) }
	_, err := within(ctx, b.limit, "the store", release, nil)
	return err
}
