// Package storetest checks that a [store.Store] keeps the interface's rules.
package storetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/callgate/callgate/store"
)

// Run checks each rule in a subtest, on an empty store from newStore. A failure
// states the rule that was broken.
//
// The subtests are named KIND/RULE, so go test's -skip flag can leave out a kind
// that a store does not support. None sleeps: time passes in the reservations.
// Those under "bound" fill a grant's bound, and are quicker if it has room for only
// a few hundred counters. They are skipped if the store has no bound.
func Run(t *testing.T, newStore func(*testing.T) store.Store) {
	for _, kind := range slices.Concat(allKinds, distinct, memory, session, bound) {
		t.Run(string(kind), func(t *testing.T) {
			for _, r := range rulesFor(kind) {
				t.Run(r.name, func(t *testing.T) {
					switch err := r.try(t.Context(), newStore(t), kind); {
					case errors.Is(err, errNoBound):
						t.Skip(errNoBound)
					case err != nil:
						t.Error(err)
					}
				})
			}
		})
	}
}

// allKinds are those that count amounts.
var allKinds = []store.Kind{store.Fixed, store.Sliding, store.Bucket, store.Concurrent}

type rule struct {
	name, text string
	kinds      []store.Kind
	check      func(*trial)
}

func rulesFor(kind store.Kind) []rule {
	return slices.DeleteFunc(slices.Concat(commonRules, kindRules, distinctRules, factRules, boundRules), func(r rule) bool {
		return !slices.Contains(r.kinds, kind)
	})
}

// try returns how the store breaks the rule, if it does.
func (r rule) try(ctx context.Context, backend store.Store, kind store.Kind) error {
	t := &trial{ctx: ctx, backend: backend, kind: kind, now: start}
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.check(t)
	}()
	<-done
	if t.failure != nil {
		return fmt.Errorf("broken rule: %s\nstep %d, at %s: %w", r.text, t.steps, t.now.Format(time.RFC3339Nano), t.failure)
	}
	return nil
}

const (
	unit   = store.Unit
	window = time.Hour

	// margin is the rounding that a store is allowed in a wait.
	margin = time.Millisecond

	// longestWait is when a counter of any kind is empty again.
	longestWait = window + window/20
)

// start is a Monday, at the start of a window.
var start = time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)

// A trial is one rule's run on one store. It ends at the first failure.
type trial struct {
	ctx     context.Context
	backend store.Store
	kind    store.Kind
	now     time.Time
	steps   int
	failure error
}

func (t *trial) failf(format string, args ...any) {
	t.failure = fmt.Errorf(format, args...)
	runtime.Goexit()
}

// at sets the clock to a time after the start.
func (t *trial) at(d time.Duration) { t.now = start.Add(d) }

// charge returns a charge of the trial's kind to a counter of one grant.
func (t *trial) charge(counter string, cost, maximum store.Amount) store.Charge {
	key := store.Key{Kind: t.kind, Window: window, Counter: counter, Scope: store.ScopeGrant, Server: "server", Owner: "grant"}
	return store.Charge{Key: key, Cost: cost, Max: maximum, Burst: maximum}
}

// shared moves a charge to a counter of the whole server, which a store may keep elsewhere.
func shared(c store.Charge) store.Charge {
	c.Key.Scope, c.Key.Owner = store.ScopeServer, ""
	return c
}

func (t *trial) reservation(charges ...store.Charge) store.Reservation {
	r := store.Reservation{Time: t.now, Grant: "grant", Charges: slices.Clone(charges)}
	rand.Read(r.ID[:])
	return r
}

// lend gives the store a copy of the charges and wipes it afterwards, as the guard reuses its own.
func (t *trial) lend(r store.Reservation, operation func(store.Reservation) error) {
	t.steps++
	lent := r
	lent.Charges = slices.Clone(r.Charges)
	if err := operation(lent); err != nil {
		t.failf("unexpected error: %w", err)
	}
	if !slices.Equal(lent.Charges, r.Charges) {
		t.failf("the store changed the reservation's Charges")
	}
	clear(lent.Charges)
}

// expect reserves, and fails unless the verdict is the one given.
func (t *trial) expect(admitted bool, r store.Reservation) (receipt store.Receipt) {
	t.lend(r, func(r store.Reservation) (err error) {
		receipt, err = t.backend.Reserve(t.ctx, r)
		return err
	})
	switch {
	case receipt.Admitted != admitted:
		t.failf("got %+v, want Admitted:%t, for %s", receipt, admitted, describe(r))
	case !admitted && (receipt.Wait <= 0 || receipt.Index < 0 || receipt.Index >= len(r.Charges)):
		t.failf("got %+v, want a positive Wait and a charge's Index, for %s", receipt, describe(r))
	}
	return receipt
}

func (t *trial) admit(charges ...store.Charge) store.Reservation {
	r := t.reservation(charges...)
	t.expect(true, r)
	return r
}

func (t *trial) refuse(charges ...store.Charge) store.Receipt {
	return t.expect(false, t.reservation(charges...))
}

func (t *trial) probe(fits bool, charges ...store.Charge) store.Receipt {
	r := t.reservation(charges...)
	r.Probe = true
	return t.expect(fits, r)
}

// release gives back the charges named, or else all of them.
func (t *trial) release(r store.Reservation, only ...store.Charge) {
	if len(only) > 0 {
		r.Charges = only
	}
	t.lend(r, func(r store.Reservation) error { return t.backend.Release(t.ctx, r) })
}

// read fails unless the counter of a charge has spent that much, which is all back after that long.
func (t *trial) read(c store.Charge, spent store.Amount, resetsIn time.Duration) {
	t.steps++
	got, wait, err := t.backend.Read(t.ctx, t.now, c.Key)
	if err != nil || got != spent || (wait-resetsIn).Abs() > margin {
		t.failf("Read gave %v, %v and the error %v; want %v and %v", got, wait, err, spent, resetsIn)
	}
}

// fill checks that there is room for exactly n more of the charge, and spends it.
func (t *trial) fill(n int, c store.Charge) store.Receipt {
	for range n {
		t.admit(c)
	}
	return t.refuse(c)
}

func (t *trial) wantWait(receipt store.Receipt, least, most time.Duration) {
	if receipt.Wait < least-margin || receipt.Wait > most+margin {
		t.failf("got Wait %v, want between %v and %v", receipt.Wait, least, most)
	}
}

func describe(r store.Reservation) string {
	text := "a reservation of"
	if r.Probe {
		text = "a probe of"
	}
	for _, c := range r.Charges {
		text += fmt.Sprintf("\n\tCost:%v Max:%v Burst:%v Value:%.40q Key:%.400s", c.Cost, c.Max, c.Burst, c.Value, fmt.Sprintf("%#v", c.Key))
	}
	return text
}
