package callgate

import (
	"context"
	"time"

	"github.com/callgate/callgate/store"
)

// settle is the eighth stage. It frees the call's slots, and makes and returns its refunds.
func (g *Guard) settle(ctx context.Context, j *journal) (refunded []line) {
	c, b, first := &j.req.Call, &j.verdict.bill, j.consent.resumed
	if b.lease == 0 && !b.refunds || j.payment.lines == nil && !first.Paid() {
		return nil
	}
	slots := pick(j.payment.lines, (*line).isSlot)
	if j.refusal == nil { // a call whose result is withheld stays charged
		refunded = pick(b.lines, func(n *line) bool { return n.refundAfter != "" && n.refundAfter == j.handling.ending })
	}
	r := store.Reservation{ID: j.id, Time: c.Time}
	if first.Paid() {
		// This round took the slots, and the first paid the rest.
		g.release(ctx, c, r, slots)
		r, slots = store.Reservation{ID: first.Payment.ID, Time: time.UnixMicro(first.Payment.Time)}, nil
		if first.Payment.Digest != g.refundDigest(&c.Caller, b) {
			return nil // a reload changed the bill, and only what was paid may come back
		}
	}
	if !g.release(ctx, c, r, append(slots, refunded...)) {
		return nil
	}
	return refunded
}

// release gives back some lines of a reservation, and reports whether that worked.
func (g *Guard) release(ctx context.Context, c *Call, r store.Reservation, lines []line) bool {
	if len(lines) == 0 {
		return true
	}
	r.Grant, r.Charges = c.Caller.Grant, g.appendCharges(nil, &c.Caller, lines)
	err := g.store.Release(ctx, r)
	if err != nil {
		g.logger().ErrorContext(ctx, "callgate: could not release a call's charges", "tool", c.nameForLog(), "error", err)
	}
	return err == nil
}
