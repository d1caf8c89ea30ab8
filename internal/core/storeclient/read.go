package storeclient

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/callgate/callgate/internal/core/amount"
	"github.com/callgate/callgate/store"
)

// Read returns what the counter of a charge has spent, and how long until all of it is back. A Store has no method that reads a
// counter, so this asks under which maximum the least charge would still fit.
func (s *Client) Read(ctx context.Context, now time.Time, charge store.Charge) (spent store.Amount, resetsIn time.Duration, err error) {
	// The grant and the distinct value are random, so that the answer depends neither
	// on a grant's bound nor on a value that is counted already.
	r := store.Reservation{Time: now, Grant: rand.Text(), Charges: []store.Charge{charge}, Probe: true}
	c := &r.Charges[0]
	c.Cost = 1
	if c.Key.Kind == store.Distinct {
		c.Cost, c.Value = store.Unit, rand.Text()
	}
	var receipt store.Receipt
	spentAtMost := func(bound store.Amount) bool {
		c.Burst = bound + c.Cost
		if c.Key.Kind != store.Bucket || c.Max == 0 {
			c.Max = c.Burst
		}
		if err == nil {
			receipt, err = s.Reserve(ctx, r)
		}
		if s.memory != nil && errors.Is(err, store.ErrFull) {
			receipt.Admitted, err = true, nil // a full store has no room for a new counter, so this one does not exist
		}
		return receipt.Admitted || err != nil
	}
	if spentAtMost(0) {
		return spent, resetsIn, err
	}
	resetsIn = receipt.Wait

	// Search whole units first, since most counters hold no fraction.
	low, high := store.Amount(0), store.Unit
	for high < amount.Max && !spentAtMost(high) {
		low, high = high, min(16*high, amount.Max)
	}
	spent = least(low, high, store.Unit, spentAtMost)
	if spentAtMost(spent - 1) {
		spent = least(spent-store.Unit, spent-1, 1, spentAtMost)
	}
	return spent, resetsIn, err
}

// least returns the first multiple of step above low, and at most high, that is enough.
func least(low, high, step store.Amount, enough func(store.Amount) bool) store.Amount {
	for high-low > step {
		if middle := low + (high-low)/step/2*step; enough(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return high
}
