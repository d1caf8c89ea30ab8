// Package contain keeps other people's code from crashing or hanging the guard.
package contain

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// The errors that stand for a panic, and for a time limit that was reached.
var (
	ErrPanic   = errors.New("panic")
	ErrTooSlow = fmt.Errorf("no answer in time: %w", context.DeadlineExceeded)
)

// Catch turns a panic into an error. Defer it.
func Catch(what string, err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("%w in %s: %v\n%s", ErrPanic, what, value, debug.Stack())
	}
}

// Within runs f, and returns when the time is up even if f ignores its context.
// If f succeeds after that, late gets its result.
func Within[T any](ctx context.Context, limit time.Duration, what string, f func(context.Context) (T, error), late func(T)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, ErrTooSlow)
	defer cancel()
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome) // unbuffered, so that exactly one side ends up with the result
	go func() {
		var o outcome
		func() {
			defer Catch(what, &o.err)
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
