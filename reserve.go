package callgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// reserve charges the bill, or with probe only asks whether it would fit.
func (p *passage) reserve(ctx context.Context, probe bool) *Refusal {
	charges := p.due()
	if len(charges) == 0 {
		return nil
	}
	receipt, err := p.guard.opts.Store.Reserve(ctx, Reservation{p.id, p.call.Time, p.call.Caller.Grant, charges, probe})
	switch {
	case err != nil && p.guard.opts.FailOpen && ctx.Err() == nil && isOutage(err):
		p.storeError = err
		return nil
	case err != nil:
		return p.fail(fmt.Errorf("reserving: %w", err))
	case !receipt.Admitted:
		c := &charges[min(max(receipt.Index, 0), len(charges)-1)]
		l := p.bill.limitOf(c)
		return p.limited(l.Rule, cmp.Or(l.Reason, c.describe()), receipt.Wait)
	}
	p.reserved = !probe
	return nil
}

// due returns the charges that this round must make.
func (p *passage) due() []Charge {
	if p.resumed.paid() {
		return p.bill.pick(isSlot) // the rest was charged in the first round
	}
	return p.bill.charges
}

// isOutage tells a store that is down from one that is up and cannot count this call.
func isOutage(err error) bool {
	return !errors.Is(err, errStoreFull) && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, errPanic)
}

func (p *passage) reservation(id [16]byte, charges []Charge, probe bool) Reservation {
	return Reservation{ID: id, Time: p.call.Time, Grant: p.call.Caller.Grant, Charges: charges, Probe: probe}
}

// settle frees the call's slots, and refunds a failed call. It returns the refunds.
func (p *passage) settle(ctx context.Context) (refunded []Charge) {
	var slots []Charge
	if p.reserved {
		slots = p.bill.pick(isSlot)
	}
	if p.ending == Failed {
		refunded = p.bill.pick(isRefundable)
	}
	if len(slots)+len(refunded) == 0 {
		return nil
	}
	r := p.reservation(p.id, append(slots, refunded...), false)
	if t := p.resumed; t.paid() {
		// This round took the slots, and the first paid the rest.
		p.release(ctx, p.reservation(p.id, slots, false))
		r.ID, r.Time, r.Charges = t.Payment.ID, time.UnixMicro(t.Payment.Time), refunded
		if t.Payment.Digest != p.bill.digest() {
			return nil // a reload changed the bill, and only what was paid may come back
		}
	}
	if !p.release(ctx, r) {
		return nil
	}
	return refunded
}

func (p *passage) release(ctx context.Context, r Reservation) bool {
	if len(r.Charges) == 0 {
		return true
	}
	// A cancelled call must still free its slot.
	err := p.guard.opts.Store.Release(context.WithoutCancel(ctx), r)
	if err != nil {
		p.guard.logger().ErrorContext(ctx, "callgate: could not release a call's charges", "tool", clip(p.call.Tool), "error", err)
	}
	return err == nil
}
