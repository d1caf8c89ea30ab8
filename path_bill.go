package callgate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/ticket"
	"github.com/callgate/callgate/store"
)

// A bill is what a decision's limits come to for one call: one line a counter.
type bill struct {
	lines   []line
	index   map[store.Key]int // see firstLike
	lease   time.Duration     // the longest that the call may run; 0 if it holds no slot
	refunds bool              // some charge may come back
	charges []store.Charge    // room for the lines as a store takes them, kept from call to call
}

// A line is a [Charge] without the parts of its key that the limit and the caller give.
type line struct {
	limit            *Limit // the one that a refusal names
	cost, max, burst Amount
	perValue         string
	refundAfter      Ending // empty for no refund
}

func (b *bill) reset() {
	b.lines, b.lease, b.refunds, b.index = b.lines[:0], 0, false, nil
}

// tally turns a verdict's limits into its bill, or refuses a call that cannot be charged.
func (v *verdict) tally(c *Call) *Refusal {
	b := &v.bill
	b.lines = slices.Grow(b.lines, len(v.Limits))
	for i := range v.Limits {
		l := &v.Limits[i]
		// A single Policy has checked its limits, and leaves its reading in the verdict.
		if !v.isFromPolicy() {
			if refusal := v.readFor(c, l); refusal != nil {
				return refusal
			}
		}
		n := len(b.lines)
		b.lines = b.lines[:n+1]
		last := &b.lines[n]
		last.set(l)
		if t := l.terms; t != nil && (t.CostFrom != nil || t.Per != nil) {
			if refusal := last.price(c, &v.input); refusal != nil {
				return refusal
			}
		}
		if first := b.firstLike(n); first < n {
			b.lines[first].merge(last)
			b.lines = b.lines[:n]
		}
	}
	return b.check(c)
}

// check drops the lines that cost nothing, and refuses a call that could never fit.
func (b *bill) check(c *Call) *Refusal {
	for i := 0; i < len(b.lines); i++ {
		switch n, l := &b.lines[i], b.lines[i].limit; {
		case n.cost > n.burst:
			return c.refuse(Denied, l.Rule, cmp.Or(l.Reason, "The call costs more than could ever fit. "+n.describe()))
		case n.cost == 0:
			b.lines = slices.Delete(b.lines, i, i+1)
			i--
		case n.refundAfter != "":
			b.refunds = true
		case l.Kind == Concurrent && (b.lease == 0 || l.Window < b.lease):
			b.lease = l.Window
		}
	}
	return nil
}

// readFor checks a limit of any evaluator. If the limit reads the call, it sets
// the verdict's input to that reading, and adds the defaults that this relies on.
func (v *verdict) readFor(c *Call, l *Limit) *Refusal {
	if err := l.validate(); err != nil {
		return c.fail(err)
	}
	if l.terms == nil {
		return nil
	}
	v.input = args.Input{}
	schema, err := c.prepare(&v.input, &l.terms.Reads, v.inquiry)
	v.input.Time = c.Time.In(l.terms.Location)
	if err == nil && !l.terms.Reads.Empty() {
		err = l.terms.Reads.Read(&v.input.Reading, args.Fill(c.Args, v.Defaults), schema)
	}
	if err != nil {
		return c.ambiguous(err)
	}
	v.Defaults = args.Union(v.Defaults, v.input.Defaults)
	return nil
}

// set makes n the line for a limit, as far as that does not depend on the arguments.
func (n *line) set(l *Limit) {
	n.limit, n.cost, n.max, n.burst, n.perValue, n.refundAfter = l, l.Cost, l.Max, l.Max, l.PerValue, ""
	switch {
	case l.Kind == Distinct, l.Cost == 0 && (l.terms == nil || !l.terms.Free):
		n.cost = Unit
	case l.terms != nil && l.terms.Free:
		n.cost = 0
	}
	if l.Kind == Bucket && l.Max > 0 {
		n.burst = cmp.Or(l.Burst, l.Max)
	}
	switch {
	case l.Refund && l.isRefundable():
		n.refundAfter = Failed
	case l.terms != nil && l.terms.RefundOnSuccess && l.isRefundable():
		n.refundAfter = Succeeded
	}
}

// price takes the line's cost and per value from the arguments.
func (n *line) price(c *Call, in *args.Input) *Refusal {
	l, t := n.limit, n.limit.terms
	if t.CostFrom != nil && l.Kind != Distinct {
		cost, ok := t.Cost(in)
		if !ok {
			return c.refuse(Denied, l.Rule, t.CostFrom.Text+" is the cost of the call, and must be a number from 0 to "+n.burst.String()+".")
		}
		n.cost = Amount(cost)
	}
	if t.Per != nil {
		var faulty *args.Path
		if n.perValue, faulty = t.Value(in, c.inputSchema); faulty != nil {
			return c.refuse(Denied, l.Rule, faulty.Text+" chooses the counter, and must be a string, a number or a boolean, as the tool's schema has it.")
		}
	}
	return nil
}

// merge folds in another line for the same counter, and keeps the stricter of each term.
func (n *line) merge(other *line) {
	if other.burst < n.burst {
		n.limit = other.limit
	}
	if n.refundAfter != other.refundAfter {
		n.refundAfter = ""
	}
	n.cost, n.max, n.burst = max(n.cost, other.cost), min(n.max, other.max), min(n.burst, other.burst)
}

// firstLike returns the first line that is for the same counter and value as the last one, n.
func (b *bill) firstLike(n int) int {
	const few = 16 // these are searched, and the rest are indexed
	last := &b.lines[n]
	for i := range min(n, few) {
		if l := b.lines[i].limit; l.Window == last.limit.Window && l.Counter == last.limit.Counter && b.lines[i].identity() == last.identity() {
			return i
		}
	}
	if n < few {
		return n
	}
	if i, ok := b.index[last.identity()]; ok {
		return i
	}
	if b.index == nil {
		b.index = map[store.Key]int{}
	}
	b.index[last.identity()] = n
	return n
}

// identity is the same for two lines of one call if they are for one counter and value.
func (n *line) identity() (k store.Key) {
	n.limit.setKey(&k)
	k.PerValue = n.perValue
	if k.Scope == ScopePolicy {
		k.Owner = n.limit.Policy
	}
	return k
}

// due returns the lines that a round must pay, given the ticket that it came with.
func (b *bill) due(resumed *ticket.Ticket) []line {
	if resumed.Paid() {
		return pick(b.lines, (*line).isSlot) // the rest was charged in the first round
	}
	return b.lines
}

// pick returns a copy of the lines for which want is true.
func pick(lines []line, want func(*line) bool) (picked []line) {
	for i := range lines {
		if want(&lines[i]) {
			picked = append(picked, lines[i])
		}
	}
	return picked
}

func (n *line) isSlot() bool { return n.limit.Kind == Concurrent }

// describe states the limit behind a line.
func (n *line) describe() string {
	k := n.identity()
	period := "per " + policyfile.WindowName(k.Window)
	switch {
	case k.Kind == Concurrent:
		period = "at a time, so it may have room as soon as a running call ends"
	case k.Kind == Distinct:
		period = "different value(s) of " + cmp.Or(k.Per, "its key") + " " + period
	case n.burst != n.max:
		period += " and " + n.burst.String() + " at once"
	}
	return fmt.Sprintf("The limit %q allows %v %s.", k.Counter, n.max, period)
}
