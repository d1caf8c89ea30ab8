package callgate

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/amount"
	"github.com/callgate/callgate/internal/args"
	"github.com/callgate/callgate/internal/jsonval"
	"github.com/callgate/callgate/internal/policyfile"
)

// A bill is what a decision's limits come to for one call: one charge a counter.
type bill struct {
	charges []Charge
	terms   []term        // parallel to charges
	index   map[Key]int   // see firstWithKeyOf
	lease   time.Duration // the longest that the call may run; 0 if it holds no slot
}

type term struct {
	limit  *Limit // the one that a refusal names
	refund bool
}

func (b *bill) reset() {
	if b.charges, b.terms, b.lease = b.charges[:0], b.terms[:0], 0; b.index != nil {
		clear(b.index)
	}
}

// tally turns the decision's limits into the bill, or refuses a call that cannot be charged.
func (p *passage) tally() *Refusal {
	b, limits := &p.bill, p.decision.Limits
	var in args.Input
	p.call.readInto(&in, p.decision.Defaults)
	for i := range limits {
		b.charges = append(b.charges, Charge{})
		if refusal := p.price(&limits[i], &in, &b.charges[len(b.charges)-1]); refusal != nil {
			return refusal
		}
		b.mergeLast(&limits[i])
	}
	for i := 0; i < len(b.charges); i++ {
		switch c, l := &b.charges[i], b.terms[i].limit; {
		case c.Cost > c.Burst:
			return p.refuse(Denied, l.Rule, cmp.Or(l.Reason, "The call costs more than could ever fit. "+c.describe()))
		case c.Cost == 0:
			b.charges, b.terms = slices.Delete(b.charges, i, i+1), slices.Delete(b.terms, i, i+1)
			i--
		case c.Key.Kind == Concurrent && (b.lease == 0 || c.Key.Window < b.lease):
			b.lease = c.Key.Window
		}
	}
	return nil
}

// price fills in the charge that a limit makes for the call.
func (p *passage) price(l *Limit, in *args.Input, c *Charge) *Refusal {
	if err := l.validate(); err != nil {
		return p.fail(fmt.Errorf("limit %q: %w", cmp.Or(l.Rule, l.Counter), err))
	}
	k := &c.Key
	k.Kind, k.Window, k.Counter, k.PerValue = l.Kind, l.Window, l.Counter, l.PerValue
	k.Scope, k.Server, k.DryRun = l.Scope, p.guard.opts.Server, p.guard.opts.DryRun
	if k.Kind == "" {
		k.Kind = Fixed
	}
	switch k.Scope {
	case ScopeGrant, "":
		k.Scope, k.Owner = ScopeGrant, p.call.Caller.Grant
	case ScopeSession:
		k.Owner, k.Session = p.call.Caller.Grant, p.call.Caller.Session
	case ScopePolicy:
		k.Owner = l.Policy
	case ScopeServer:
	case ScopeGlobal:
		k.Server = ""
	default:
		return p.fail(fmt.Errorf("limit %q: unknown scope %q", cmp.Or(l.Rule, l.Counter), l.Scope))
	}

	c.Max, c.Burst = l.Max, l.Max
	if k.Kind == Bucket && l.Max > 0 {
		c.Burst = cmp.Or(l.Burst, l.Max)
	}
	var ok bool
	if c.Cost, ok = l.cost(in); !ok {
		return p.refuse(Denied, l.Rule, l.costFrom.Text+" is the cost of the call, and must be a number from 0 to "+c.Burst.String()+".")
	}
	if l.per != nil {
		k.Per = l.per.Text
		if k.PerValue, ok = perValue(l.per, in); !ok {
			return p.refuse(Denied, l.Rule, l.per.Text+" chooses the counter, and must be a string, a number or a boolean, as the tool's schema has it.")
		}
	}
	return nil
}

func (l *Limit) cost(in *args.Input) (Amount, bool) {
	switch {
	case l.free:
		return 0, true
	case l.costFrom != nil:
		return sumCosts(l.costFrom, in)
	case l.Cost == 0:
		return Unit, true
	}
	return l.Cost, true
}

func sumCosts(path *args.Path, in *args.Input) (Amount, bool) {
	if number, ok := args.Whole(path.Direct(in.Args)); ok {
		cost, ok := amount.FloatCost(number)
		return Amount(cost), ok
	}
	sum, valid := int64(0), true
	path.Visit(in, func(v jsonval.Value) {
		cost, ok := v.Cost()
		if valid = valid && ok && sum+cost <= amount.Max; valid {
			sum += cost
		}
	})
	return Amount(sum), valid
}

// perValue spells a value so that no other has its spelling: all but strings start
// with one "#". Values that a handler reads as one must not each get a counter.
func perValue(path *args.Path, in *args.Input) (string, bool) {
	v := path.Value(in)
	if path.Root == args.FromArgs && path.SchemaIn(in.Schema).Excludes(v.Kind) {
		return "", false // a getter would coerce it, or fall back
	}
	switch v.Kind {
	case jsonval.Number:
		if strings.ContainsAny(v.Text, ".eE") {
			v.Text = "" // only an integer that is written out is read beyond a float64
		}
		return "#" + v.Decimal().String(), true
	case jsonval.Bool:
		return "#" + strconv.FormatBool(v.Float != 0), true
	case jsonval.String:
		if strings.HasPrefix(v.Text, "#") {
			return "#" + v.Text, true
		}
		return v.Text, true
	}
	return "", false
}

// mergeLast gives the last charge its terms, or folds it into an earlier one for the same counter.
func (b *bill) mergeLast(l *Limit) {
	n := len(b.terms)
	last := &b.charges[n]
	refund := l.Refund && (last.Key.Kind == Fixed || last.Key.Kind == Sliding)
	i := b.firstWithKeyOf(n)
	if i == n {
		b.terms = append(b.terms, term{l, refund})
		return
	}
	c, t := &b.charges[i], &b.terms[i]
	if last.Burst < c.Burst {
		t.limit = l
	}
	c.Cost, c.Max, c.Burst = max(c.Cost, last.Cost), min(c.Max, last.Max), min(c.Burst, last.Burst)
	t.refund = t.refund && refund
	b.charges = b.charges[:n]
}

// firstWithKeyOf returns the first charge that has the key of the last one, n.
func (b *bill) firstWithKeyOf(n int) int {
	const few = 16 // these are searched, and the rest are indexed
	key := &b.charges[n].Key
	for i := range min(n, few) {
		if k := &b.charges[i].Key; k.Counter == key.Counter && *k == *key {
			return i
		}
	}
	if n < few {
		return n
	}
	if i, ok := b.index[*key]; ok {
		return i
	}
	if b.index == nil {
		b.index = map[Key]int{}
	}
	b.index[*key] = n
	return n
}

// pick returns a copy of the charges for which want is true.
func (b *bill) pick(want func(*Charge, term) bool) (picked []Charge) {
	for i := range b.charges {
		if want(&b.charges[i], b.terms[i]) {
			picked = append(picked, b.charges[i])
		}
	}
	return picked
}

func isSlot(c *Charge, _ term) bool       { return c.Key.Kind == Concurrent }
func isRefundable(_ *Charge, t term) bool { return t.refund }

// describe states the limit behind a charge.
func (c *Charge) describe() string {
	period := "per " + policyfile.WindowName(c.Key.Window)
	switch {
	case c.Key.Kind == Concurrent:
		period = "at a time, so it may have room as soon as a running call ends"
	case c.Burst != c.Max:
		period += " and " + c.Burst.String() + " at once"
	}
	return fmt.Sprintf("The limit %q allows %v %s.", c.Key.Counter, c.Max, period)
}

// limitOf returns the limit behind one of the bill's charges.
func (b *bill) limitOf(c *Charge) *Limit {
	return b.terms[slices.IndexFunc(b.charges, func(own Charge) bool { return own.Key == c.Key })].limit
}

// digest identifies the charges that a refund would give back.
func (b *bill) digest() [sha256.Size]byte {
	var text []byte
	for _, c := range b.pick(isRefundable) {
		text = binary.AppendVarint(appendText(text, c.Key.String()), int64(c.Cost))
	}
	return sha256.Sum256(text)
}
