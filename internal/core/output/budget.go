package output

import (
	"context"

	"golang.org/x/sync/semaphore"
)

const (
	// budget is how many bytes of large results one process inspects at once. A result above it is inspected alone.
	budget = 64 << 20
	// A small result never waits, so that one caller's large results cannot hold up another's ordinary calls.
	small = 256 << 10
)

var inspecting = semaphore.NewWeighted(budget)

// Reserve waits for its turn to inspect a result of size bytes, which takes about twice
// that in memory. Call done afterwards. It fails only if the context ends while it waits.
func Reserve(ctx context.Context, size int) (done func(), _ error) {
	if size <= small {
		return func() {}, nil
	}
	weight := int64(min(size, budget))
	// Acquire fails for a context that has ended even if there is room, and labels must be set then too.
	if !inspecting.TryAcquire(weight) {
		if err := inspecting.Acquire(ctx, weight); err != nil {
			return nil, err
		}
	}
	return func() { inspecting.Release(weight) }, nil
}
