package callgate

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/storeclient"
	"github.com/callgate/callgate/internal/core/ticket"
	"github.com/callgate/callgate/store"
)

// payment is what a round took from the store, and wrote to it, before its handler ran.
type payment struct {
	lines  []line // nil if nothing was charged
	outage error  // the store's error, if the call failed open
	labels []memory.Item
}

// reserve is the fifth stage. It charges the bill, and sets the labels that do not depend on the result.
func (g *Guard) reserve(ctx context.Context, req *request, v *verdict, id *[16]byte, resumed *ticket.Ticket, p *payment) (refusal *Refusal) {
	c := &req.Call
	switch due := v.bill.due(resumed); {
	case len(due) == 0:
	default:
		*p, refusal = g.charge(ctx, c, &v.bill, due, store.Reservation{ID: *id})
	}
	if refusal != nil || !v.hasEffects() || req.Preview {
		return refusal
	}
	labels := v.inquiry.EarlyLabels()
	if err := g.write(ctx, &c.Caller, c.Time, labels); err != nil {
		// The call will not run, so it gets back all that a store can return.
		returnable := func(n *line) bool { return n.limit.isRefundable() || n.isSlot() }
		g.release(ctx, c, store.Reservation{ID: *id, Time: c.Time}, pick(p.lines, returnable))
		*p = payment{}
		return c.fail(err)
	}
	p.labels = labels
	return nil
}

// charge completes a reservation with some lines of the bill, and makes it. It may be only a probe.
func (g *Guard) charge(ctx context.Context, c *Call, b *bill, lines []line, r store.Reservation) (payment, *Refusal) {
	if len(lines) == 0 {
		return payment{}, nil
	}
	b.charges = g.appendCharges(b.charges[:0], &c.Caller, lines)
	r.Time, r.Grant, r.Charges = c.Time, c.Caller.Grant, b.charges
	receipt, err := g.store.Reserve(ctx, r)
	switch {
	case err != nil && g.opts.FailOpen && ctx.Err() == nil && storeclient.IsOutage(err):
		return payment{outage: err}, nil
	case err != nil:
		return payment{}, c.fail(fmt.Errorf("reserving: %w", err))
	case !receipt.Admitted:
		full := &lines[min(max(receipt.Index, 0), len(lines)-1)]
		return payment{}, c.limited(full.limit.Rule, cmp.Or(full.limit.Reason, full.describe()), receipt.Wait)
	}
	return payment{lines: lines}, nil
}

// chargeInternal charges one of the guard's own counters. Their name is empty, so no policy can name them.
func (g *Guard) chargeInternal(ctx context.Context, c *Call, kind Kind, window time.Duration, most int, purpose, value string) (store.Receipt, *Refusal) {
	key := store.Key{Kind: kind, Window: window, Scope: ScopeGrant, Per: purpose, PerValue: value}
	g.locate(&key, &c.Caller, "")
	limit := Amount(min(most, 1e9)) * Unit
	charges := []store.Charge{{Key: key, Cost: Unit, Max: limit, Burst: limit}}
	receipt, err := g.store.Reserve(ctx, store.Reservation{ID: newID(), Time: c.Time, Grant: c.Caller.Grant, Charges: charges})
	if err != nil {
		return store.Receipt{}, c.fail(fmt.Errorf("reserving the %s counter for %s: %w", kind, purpose, err))
	}
	return receipt, nil
}
