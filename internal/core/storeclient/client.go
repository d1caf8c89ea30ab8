// Package storeclient is the guard's side of a store: time limits, outages and retries.
package storeclient

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/batch"
	"github.com/callgate/callgate/internal/core/contain"
	"github.com/callgate/callgate/internal/core/punctual"
	"github.com/callgate/callgate/store"
)

// A Client is the guard's only way to its store. It gives each operation a
// time limit and turns panics into errors.
//
// Its methods ignore the cancellation of their context, because a cancelled call
// must still free its slots, and mcp-go cancels every call when stdin ends.
// They keep no reference to their arguments, so the slices may be pooled.
type Client struct {
	store  store.Store
	memory *store.Memory // the same store, if it is in memory; that cannot hang, so it needs no time limit
	limit  time.Duration
	large  batch.Queue[func(context.Context) error] // with a lane for each grant

	failOpen bool
	health   storeHealth
	retries  retryQueue
}

// New returns a client that waits for a store up to a limit. With failOpen, it tells an outage from a crowd.
func New(backend store.Store, limit time.Duration, failOpen bool) *Client {
	memory, _ := backend.(*store.Memory)
	s := &Client{store: backend, memory: memory, limit: limit, failOpen: failOpen}
	s.large.Workers, s.large.Size = 1, 1
	s.large.Run = func(ctx context.Context, one []func(context.Context) error) error { return one[0](ctx) }
	return s
}

// Reserve makes all of the charges or none.
func (s *Client) Reserve(ctx context.Context, r store.Reservation) (store.Receipt, error) {
	if s.memory != nil {
		return s.memory.Reserve(ctx, r)
	}
	ctx = context.WithoutCancel(ctx)
	receipt, err := s.reserveOnce(ctx, r)
	if err == nil && !receipt.Admitted && receipt.Index >= 0 && receipt.Index < len(r.Charges) {
		// The slots in the way may be those that an outage kept us from freeing.
		if k := r.Charges[receipt.Index].Key; k.Kind == store.Concurrent && s.retry(ctx, func(c store.Charge) bool { return c.Key == k }) {
			return s.reserveOnce(ctx, r)
		}
	}
	return receipt, err
}

func (s *Client) reserveOnce(ctx context.Context, r store.Reservation) (store.Receipt, error) {
	run := directly[store.Receipt]
	if !punctual.Is(s.store) {
		run, r = contain.Within[store.Receipt], clone(&r) // the store may go on after the wait
	}
	h := &s.health
	crowdsBefore := h.crowds.Load()
	load := s.addLoad(len(r.Charges))
	reserve := func(ctx context.Context) (store.Receipt, error) {
		defer h.load.Add(-load)
		receipt, err := s.store.Reserve(ctx, r)
		if err != nil && IsOutage(err) && isTemporary(err) {
			s.freeLater(r) // the store may have made the charges before it failed
		}
		return receipt, err
	}
	receipt, err := run(ctx, s.limit, "the store", reserve, func(late store.Receipt) {
		h.lateAnswers.Add(1)
		// The call was refused or ran uncounted, so nobody else will free its slots.
		if slots := slotsOf(r); late.Admitted && !r.Probe && len(slots.Charges) > 0 {
			_ = s.Release(ctx, slots) // if this fails, it is tried again
		}
	})
	switch {
	case err == nil && h.down.Load():
		h.down.Store(false)
	case err != nil && s.failOpen && isTimeout(err) && (h.crowds.Load() > crowdsBefore || h.isCrowded()):
		err = s.explainTimeout(ctx, r, err)
	}
	return receipt, err
}

// directly is [contain.Within] for an f that returns by its context's deadline, and so is never late.
func directly[T any](ctx context.Context, limit time.Duration, what string, f func(context.Context) (T, error), _ func(T)) (_ T, err error) {
	defer contain.Catch(what, &err)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return f(ctx)
}

// Release gives charges back. If it fails, it goes on trying to free the slots among them.
func (s *Client) Release(ctx context.Context, r store.Reservation) error {
	if s.memory != nil {
		return s.memory.Release(ctx, r)
	}
	own := clone(&r)
	err := s.releaseOnce(ctx, own)
	if err != nil && isTemporary(err) {
		s.freeLater(own)
	}
	return err
}

func (s *Client) releaseOnce(ctx context.Context, r store.Reservation) error {
	return s.do(ctx, s.limit, len(r.Charges), func(ctx context.Context) error { return s.store.Release(ctx, r) })
}

// Read returns what a counter has spent, and how long until all of it is back.
func (s *Client) Read(ctx context.Context, now time.Time, key store.Key) (store.Amount, time.Duration, error) {
	var (
		spent    store.Amount
		resetsIn time.Duration
	)
	if err := s.do(ctx, s.limit, 1, func(ctx context.Context) (err error) {
		spent, resetsIn, err = s.store.Read(ctx, now, key)
		return err
	}); err != nil {
		return 0, 0, err
	}
	return spent, resetsIn, nil
}

// Bound returns how much of its bound a grant uses.
func (s *Client) Bound(ctx context.Context, now time.Time, grant string) (store.Bound, error) {
	read := func(ctx context.Context) (store.Bound, error) { return s.store.Bound(ctx, now, grant) }
	return contain.Within(context.WithoutCancel(ctx), s.limit, "the store", read, nil)
}

// Recall answers the facts.
func (s *Client) Recall(ctx context.Context, now time.Time, facts []store.Fact) error {
	switch {
	case s.memory != nil:
		return s.memory.Recall(ctx, now, facts)
	case len(facts) == 0:
		return nil
	}
	own := slices.Clone(facts)
	err := s.doFacts(ctx, own[len(own)-1].Key.Owner, own, func(ctx context.Context, part []store.Fact) error { return s.store.Recall(ctx, now, part) })
	if err == nil {
		copy(facts, own)
	}
	return err
}

// Remember writes the facts.
func (s *Client) Remember(ctx context.Context, now time.Time, grant string, facts []store.Fact) error {
	if s.memory != nil {
		return s.memory.Remember(ctx, now, grant, facts)
	}
	return s.doFacts(ctx, grant, slices.Clone(facts), func(ctx context.Context, part []store.Fact) error { return s.store.Remember(ctx, now, grant, part) })
}

// Forget deletes what the keys name.
func (s *Client) Forget(ctx context.Context, keys []store.Key) error {
	if s.memory != nil {
		return s.memory.Forget(ctx, keys)
	}
	own, limit := slices.Clone(keys), s.limit
	if slices.ContainsFunc(keys, func(k store.Key) bool { return k.Kind == store.KindBound }) {
		limit = max(limit, time.Minute) // it may delete thousands of sessions, and no call waits for it
	}
	return s.do(ctx, limit, len(keys), func(ctx context.Context) error { return s.store.Forget(ctx, own) })
}

// do runs an operation on that many charges or facts, within a time limit.
// The operation may outlive the wait.
func (s *Client) do(ctx context.Context, limit time.Duration, size int, operation func(context.Context) error) error {
	load := s.addLoad(size)
	run := func(ctx context.Context) (struct{}, error) {
		defer s.health.load.Add(-load)
		return struct{}{}, operation(ctx)
	}
	within := contain.Within[struct{}]
	if punctual.Is(s.store) {
		within = directly
	}
	_, err := within(context.WithoutCancel(ctx), limit, "the store", run, nil)
	return err
}

// A caller can send any number of values, and a store may serve nobody else while it works through them.
const (
	manyFacts = 1000   // a grant's operations on more than these run one at a time
	maxFacts  = 25_000 // the most that the store gets at once
)

func (s *Client) doFacts(ctx context.Context, grant string, facts []store.Fact, operation func(context.Context, []store.Fact) error) error {
	inParts := func(ctx context.Context) (err error) {
		for part := range slices.Chunk(facts, maxFacts) {
			if err = cmp.Or(operation(ctx, part), err); err != nil && !errors.Is(err, store.ErrFull) {
				break
			}
		}
		return err
	}
	if len(facts) <= manyFacts {
		return s.do(ctx, s.limit, len(facts), inParts)
	}
	return s.do(ctx, s.limit, len(facts), func(ctx context.Context) error { return s.large.Do(ctx, batch.Place{Lane: grant}, inParts) })
}

// clone returns a copy that shares no charges with r.
func clone(r *store.Reservation) store.Reservation {
	return store.Reservation{ID: r.ID, Time: r.Time, Grant: r.Grant, Charges: slices.Clone(r.Charges), Probe: r.Probe}
}

// slotsOf returns a copy of r that has only the charges of Concurrent counters.
func slotsOf(r store.Reservation) store.Reservation {
	slots := clone(&r)
	slots.Charges = slices.DeleteFunc(slots.Charges, func(c store.Charge) bool { return c.Key.Kind != store.Concurrent })
	return slots
}
