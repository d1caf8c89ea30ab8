package storeclient

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/callgate/callgate/internal/core/contain"
	"github.com/callgate/callgate/store"
)

// Options.FailOpen lets calls run during an outage. This file makes sure that a
// caller cannot fake one, by filling the store or by giving a healthy store more
// work than it can do in time. It sees only this guard's load: if other processes
// overload a shared store, that looks like an outage.

// IsOutage reports whether an error from a Client means that the store is down.
func IsOutage(err error) bool {
	for _, other := range [...]error{store.ErrFull, errQueue, errors.ErrUnsupported, contain.ErrPanic} {
		if errors.Is(err, other) {
			return false
		}
	}
	return true
}

var errQueue = errors.New("the store is up, but too many calls are waiting for it")

// crowd is the load from which a timeout may be due to the guard's own queue.
const crowd = 32

// storeHealth is what a Client knows about its store's state.
type storeHealth struct {
	load        atomic.Int64 // of the operations in progress
	crowds      atomic.Int64 // how many operations began in a crowd
	lateAnswers atomic.Int64 // how many reservations were answered after the time limit
	down        atomic.Bool  // a check failed, and the store has not answered since

	check atomic.Pointer[healthCheck] // the one in progress
}

type healthCheck struct {
	done chan struct{}
	up   bool
}

// addLoad counts an operation on that many charges or facts, and returns its load.
// A caller can choose their number, so a large operation counts as several.
func (s *Client) addLoad(size int) int64 {
	h, load := &s.health, int64(1+size/32)
	h.load.Add(load)
	if s.failOpen && h.isCrowded() {
		h.crowds.Add(1)
	}
	return load
}

// isCrowded also counts goroutines, since in a burst most calls wait for a core before they reach the store.
func (h *storeHealth) isCrowded() bool {
	return h.load.Load() >= crowd || runtime.NumGoroutine() >= 10_000
}

func isTimeout(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}

// explainTimeout finds out why a reservation timed out in a crowd. All the
// calls that time out meanwhile wait for one check.
func (s *Client) explainTimeout(ctx context.Context, r store.Reservation, err error) error {
	h := &s.health
	if h.down.Load() || len(r.Charges) == 0 {
		return err
	}
	own := &healthCheck{done: make(chan struct{})}
	check := h.check.Load()
	for check == nil {
		h.check.CompareAndSwap(nil, own)
		check = h.check.Load()
	}
	if check == own {
		own.up = s.isUp(ctx, r)
		h.down.Store(!own.up)
		h.check.Store(nil)
		close(own.done)
	}
	<-check.done
	if check.up {
		return fmt.Errorf("%w: %w", errQueue, err)
	}
	return err
}

// isUp makes a charge of its own, and gives it time to get through the queue.
// A probe would not do, because a store that cannot write may still read. The charge
// has the owner of the reservation that failed, so it goes to the same node of a cluster.
func (s *Client) isUp(ctx context.Context, failed store.Reservation) bool {
	const most = 1e9 * store.Unit
	key := store.Key{Kind: store.Fixed, Window: time.Second, Scope: store.ScopeGrant, Owner: failed.Charges[0].Key.Owner, Per: "/health"}
	r := store.Reservation{Time: failed.Time, Grant: failed.Grant, Charges: []store.Charge{{Key: key, Cost: store.Unit, Max: most, Burst: most}}}
	rand.Read(r.ID[:])

	// The calls ahead give up within one limit, and every goroutine may need a turn on a core.
	patience := max(2*s.limit, 500*time.Millisecond) + time.Duration(runtime.NumGoroutine())*100*time.Microsecond
	lateBefore := s.health.lateAnswers.Load()
	_, err := contain.Within(ctx, patience, "the store", func(ctx context.Context) (store.Receipt, error) { return s.store.Reserve(ctx, r) }, nil)

	// A store that ignores contexts may still be working through calls that have given up.
	return err == nil || !IsOutage(err) || s.health.lateAnswers.Load() >= lateBefore+crowd
}
