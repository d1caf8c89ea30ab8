package storeclient

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/callgate/callgate/internal/core/contain"
	"github.com/callgate/callgate/store"
)

// This file frees the slots of Concurrent counters that an outage left taken.
//
// A release that failed may have taken effect, so it is repeated only where that
// does no harm: for slots, in a store that knows each by its reservation's ID.
// A repeated refund would restore quota.

const (
	retryInterval = 500 * time.Millisecond
	maxRetryTime  = 24 * time.Hour
	maxRetries    = 10_000 // past it, slots are left to expire
)

// A retryQueue has the reservations whose slots are still to be freed.
type retryQueue struct {
	mu        sync.Mutex
	owed      []owedSlots
	scheduled bool
}

type owedSlots struct {
	store.Reservation
	until time.Time // when the slots have expired anyway
}

// freeLater keeps trying to free the slots among a reservation's charges.
func (s *Client) freeLater(r store.Reservation) {
	r = slotsOf(r)
	var longest time.Duration
	for i := range r.Charges {
		longest = max(longest, r.Charges[i].Key.Window)
	}
	if longest > 0 && !r.Probe {
		s.owe(owedSlots{r, time.Now().Add(min(longest, maxRetryTime))})
	}
}

func (s *Client) owe(o owedSlots) {
	q := &s.retries
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.owed) < maxRetries {
		q.owed = append(q.owed, o)
	}
	if !q.scheduled {
		q.scheduled = true
		time.AfterFunc(retryInterval, s.retryAll)
	}
}

func (s *Client) retryAll() {
	s.retry(context.Background(), func(store.Charge) bool { return true })
	q := &s.retries
	q.mu.Lock()
	defer q.mu.Unlock()
	q.scheduled = len(q.owed) > 0
	if !q.scheduled {
		q.owed = nil // its array still holds every reservation that was taken from it
		return
	}
	time.AfterFunc(retryInterval, s.retryAll)
}

// retry frees the owed slots of reservations that have a wanted charge, until
// one fails. It reports whether it freed any.
func (s *Client) retry(ctx context.Context, wanted func(store.Charge) bool) (freed bool) {
	for {
		o, ok := s.retries.take(wanted)
		if !ok {
			return freed
		}
		if time.Now().After(o.until) {
			continue
		}
		switch err := s.releaseOnce(ctx, o.Reservation); {
		case err == nil:
			freed = true
		case isTemporary(err):
			s.owe(o) // at the back, so that one dead node does not hold up the others' slots
			return freed
		}
	}
}

func (q *retryQueue) take(wanted func(store.Charge) bool) (o owedSlots, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.owed, func(o owedSlots) bool { return slices.ContainsFunc(o.Charges, wanted) })
	if i < 0 {
		return o, false
	}
	o = q.owed[i]
	q.owed[i] = q.owed[0] // the first fills the gap, so that the rest need not move
	q.owed = q.owed[1:]
	return o, true
}

// isTemporary reports whether an operation that failed may succeed later.
func isTemporary(err error) bool {
	return !errors.Is(err, contain.ErrPanic) && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, fs.ErrClosed)
}
