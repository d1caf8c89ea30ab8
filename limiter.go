package callgate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/amount"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/storeclient"
	"github.com/callgate/callgate/store"
)

// A Limit bounds what calls may spend on a counter. Counter, Window and Max are
// required:
//
//	callgate.Limit{Counter: "calls", Window: time.Minute, Max: 10 * callgate.Unit}
//
// Limits that agree in Counter, Kind, Window, Scope and PerValue share a counter. A
// call that meets a counter twice is charged once, by the stricter of each term.
type Limit struct {
	Counter string
	Window  time.Duration // Month, or whole milliseconds from 1 second to 366 days
	Max     Amount        // write 10 as 10 * Unit

	Kind     Kind   // default: Sliding for a Window of an hour or less, else Fixed
	Scope    Scope  // default: ScopeGrant
	Policy   string // for ScopePolicy, the name of the policy
	PerValue string // each value, such as a repository's name, has a counter of its own; for Distinct, the value that counts
	Cost     Amount // default: Unit; a bare 5 is five millionths, so write 5 * Unit
	Burst    Amount // for a Bucket; default: Max
	Refund   bool   // give the cost back if the handler fails; only for Fixed and Sliding

	// Rule names the limit in refusals and events, and Reason is a refusal's text.
	Rule, Reason string

	terms *eval.Terms // only a limit written in JSON has them
}

// The terms of a [Limit]. Package store says what each means.
type (
	// An Amount is a cost or a maximum, in millionths. Write 10 as 10 * Unit.
	Amount = store.Amount
	// A Kind is a way to count.
	Kind = store.Kind
	// A Scope says who shares a counter.
	Scope = store.Scope
)

// Unit is the amount 1, and Month is the window of a calendar month.
const (
	Unit  = store.Unit
	Month = store.Month
)

// The kinds of limit.
const (
	Fixed      = store.Fixed      // Max in each window of the calendar
	Sliding    = store.Sliding    // Max in any interval of the window's length
	Bucket     = store.Bucket     // starts with Burst, and refills Max a window
	Concurrent = store.Concurrent // Max at a time; the window is the longest that a call may run
	Distinct   = store.Distinct   // Max different values in a window
)

// The scopes. All but ScopeGlobal lie within [Options.Server].
const (
	ScopeGrant   = store.ScopeGrant   // one caller
	ScopeSession = store.ScopeSession // one connection of a caller
	ScopePolicy  = store.ScopePolicy  // all callers under policies of one name
	ScopeServer  = store.ScopeServer  // all callers
	ScopeGlobal  = store.ScopeGlobal  // all callers of every server on the store
)

// ParseLimit compiles one limit object as policy.json has it. Such a limit can
// have conditions, and take its cost and its per value from the call's arguments.
func ParseLimit(rule string, src []byte) (Limit, error) {
	source, err := policyfile.ParseLimit(rule, src)
	if err != nil {
		return Limit{}, err
	}
	rules, bound := eval.OnlyLimit(source, time.UTC)
	return compileLimit(rules, bound, ""), nil
}

func compileLimit(r *eval.Rules, l *policyfile.Limit, policyName string) Limit {
	return Limit{
		Counter: l.Counter, Window: l.Window, Max: Amount(l.Max), Kind: Kind(l.Kind), Scope: Scope(l.Scope),
		Policy: policyName, Cost: Amount(l.Cost), Burst: Amount(l.Burst), Refund: l.Refund, Rule: l.Rule, Reason: l.Reason,
		terms: eval.TermsOf(r, l),
	}
}

// validate catches the mistakes of an evaluator that builds its own limits.
func (l *Limit) validate() error {
	var fault string
	switch {
	case l.Counter == "":
		fault = "it has no Counter"
	case !counter.ValidWindow(l.Window), l.Window == Month && l.kind() != Fixed:
		fault = fmt.Sprintf("its Window is %v; want whole milliseconds from 1 second to 366 days, or Month if it is Fixed", l.Window)
	case min(l.Max, l.Burst, l.Cost) < 0, max(l.Max, l.Burst, l.Cost) > amount.Max:
		fault = "its Max, Burst and Cost must be from 0 to 9,000,000,000 units"
	case l.Scope != ScopeGrant && !slices.Contains([]Scope{"", ScopeSession, ScopePolicy, ScopeServer, ScopeGlobal}, l.Scope):
		fault = fmt.Sprintf("unknown scope %q", l.Scope)
	default:
		return nil
	}
	return fmt.Errorf("limit %q: %s", cmp.Or(l.Rule, l.Counter), fault)
}

func (l *Limit) kind() Kind {
	if l.Kind != "" {
		return l.Kind
	}
	return Kind(policyfile.DefaultKind(l.Window))
}

// isLasting reports whether a restart must not reset the limit's counter.
func (l *Limit) isLasting() bool {
	return l.Window > time.Hour && l.Scope != ScopeSession && l.Kind != Concurrent
}

// setCharge fills in an empty charge with all of the limit that does not depend on the arguments.
func (l *Limit) setCharge(c *store.Charge, owner *memory.Owner) chargeTerms {
	k, kind, terms := &c.Key, l.kind(), chargeTerms{limit: l}
	k.Kind, k.Window, k.Counter, k.Scope = kind, l.Window, l.Counter, cmp.Or(l.Scope, ScopeGrant)
	owner.Locate(k, l.Policy)
	c.Cost, c.Max, c.Burst = l.Cost, l.Max, l.Max
	if l.terms != nil {
		k.Per, k.Zone = l.terms.PerText, l.terms.Zone
	} else if l.Cost == 0 { // in JSON, an increment of 0 is meant
		c.Cost = Unit
	}
	switch {
	case kind == Distinct:
		c.Cost = Unit
	case kind == Bucket && l.Max > 0:
		c.Burst = cmp.Or(l.Burst, l.Max)
	case kind == Bucket, kind == Concurrent:
	case l.Refund:
		terms.refundAfter = Failed
	case l.terms != nil && l.terms.RefundOnSuccess:
		terms.refundAfter = Succeeded
	}
	if l.PerValue != "" {
		setPerValue(c, l.PerValue)
	}
	return terms
}

func setPerValue(c *store.Charge, value string) {
	if c.Key.Kind == Distinct {
		c.Value = value
	} else {
		c.Key.PerValue = value
	}
}

// chargeTerms are the parts of a charge that a store need not know.
type chargeTerms struct {
	limit       *Limit // the one that a refusal names
	refundAfter Ending // empty for no refund
}

// price turns the decision's limits into one charge for each counter, or refuses a call that cannot be charged.
func (r *request) price() *Refusal {
	limits := r.decision.Limits
	for i := range limits {
		n := len(r.charges)
		r.charges = append(r.charges, store.Charge{})
		l, c := &limits[i], &r.charges[n]
		r.terms = append(r.terms, l.setCharge(c, &r.shared.Memory.Owner))
		if l.terms != nil && l.terms.Rules != nil {
			if refusal := r.readCharge(l, c); refusal != nil {
				return refusal
			}
		}
		switch {
		case c.Cost == 0:
			r.dropLast()
		case r.shared.Memory.Volatile && l.isLasting():
			return r.call.fail("", memory.ErrNoStore)
		case n > 0:
			r.mergeLast()
		}
	}
	for i := range r.charges {
		switch c, l := &r.charges[i], r.terms[i].limit; {
		case c.Cost > c.Burst:
			return r.overLimit(Denied, l, "The call costs more than could ever fit. "+describe(c), 0)
		case l.Kind == Concurrent && (r.lease == 0 || l.Window < r.lease):
			r.lease = l.Window
		case r.terms[i].refundAfter != "":
			r.refundable = true
		}
	}
	return nil
}

// readCharge takes a charge's cost and per value from the call. If the limit does not apply, the cost is 0.
func (r *request) readCharge(l *Limit, c *store.Charge) *Refusal {
	t, d := l.terms, &r.decision
	in, err := r.reading.Read(t.Rules)
	applies := err == nil && t.Applies(in)
	if err == nil && r.reading.Consulted && len(d.Defaults) > 0 { // the handler may get defaults that the schema does not have
		var filled *eval.Call
		if filled, err = r.reading.With(d.Defaults); err == nil {
			in, err = filled.Read(t.Rules)
			applies = applies || err == nil && t.Applies(in)
		}
	}
	if err != nil {
		return r.call.ambiguous(err)
	}
	if in.Defaults != nil && !eval.SameMap(in.Defaults, d.Defaults) {
		d.Defaults = args.Union(d.Defaults, in.Defaults)
	}
	if !applies {
		c.Cost = 0
		return nil
	}
	if t.CostFrom != nil && l.Kind != Distinct {
		cost, ok := t.CostOf(in)
		if !ok {
			return r.call.refuse(Denied, l.Rule, t.CostFrom.Text+" is the cost of the call, and must be a number from 0 to "+c.Burst.String()+".")
		}
		c.Cost = Amount(cost)
	}
	if t.Per != nil {
		value, faulty := t.Value(in, &r.reading)
		if faulty != nil {
			return r.call.refuse(Denied, l.Rule, faulty.Text+" chooses the counter, and must be a string, a number or a boolean, as the tool's schema has it.")
		}
		setPerValue(c, value)
	}
	return nil
}

func (r *request) dropLast() {
	r.charges, r.terms = r.charges[:len(r.charges)-1], r.terms[:len(r.terms)-1]
}

// mergeLast folds the last charge into an earlier one for the same counter and value, and keeps the stricter of each term.
func (r *request) mergeLast() {
	const few = 16 // these are searched, and the rest are indexed
	n := len(r.charges) - 1
	last, first := &r.charges[n], n
	for i := range min(n, few) {
		if c := &r.charges[i]; c.Key.Window == last.Key.Window && c.Key == last.Key && c.Value == last.Value {
			first = i
		}
	}
	if first >= few {
		identity := store.Charge{Key: last.Key, Value: last.Value}
		if r.index == nil {
			r.index = map[store.Charge]int{}
		}
		first = cmp.Or(r.index[identity], n)
		r.index[identity] = first
	}
	if first == n {
		return
	}
	c, t := &r.charges[first], &r.terms[first]
	if last.Burst < c.Burst {
		t.limit = r.terms[n].limit
	}
	if t.refundAfter != r.terms[n].refundAfter {
		t.refundAfter = ""
	}
	c.Cost, c.Max, c.Burst = max(c.Cost, last.Cost), min(c.Max, last.Max), min(c.Burst, last.Burst)
	r.dropLast()
}

// charge makes the charges that this round owes, or only probes whether they would fit.
func (r *request) charge(ctx context.Context, probe bool) *Refusal {
	g, due := r.guard, r.charges
	if r.round.resumed.Paid() { // the first round paid for all but the slots
		due = slices.DeleteFunc(slices.Clone(due), func(c store.Charge) bool { return c.Key.Kind != Concurrent })
	}
	if len(due) == 0 {
		return nil
	}
	reservation := store.Reservation{ID: r.id, Time: r.call.Time, Grant: r.call.Caller.Grant, Charges: due, Probe: probe}
	if probe {
		reservation.ID = newID()
	}
	switch receipt, err := g.store.Reserve(ctx, reservation); {
	case err != nil && g.opts.FailOpen && ctx.Err() == nil && storeclient.IsOutage(err):
		if !probe {
			r.outage = err
		}
	case err != nil:
		return r.call.fail(storeFailed, fmt.Errorf("reserving: %w", err))
	case !receipt.Admitted:
		full := &due[min(max(receipt.Index, 0), len(due)-1)]
		return r.overLimit(Limited, r.terms[slices.Index(r.charges, *full)].limit, describe(full), receipt.Wait)
	case !probe:
		r.paid = due
	}
	return nil
}

func (r *request) overLimit(outcome Outcome, l *Limit, cause string, wait time.Duration) *Refusal {
	refusal := r.call.refuse(outcome, l.Rule, cause)
	if outcome == Limited {
		refusal = r.call.limited(l.Rule, cause, wait)
	}
	refusal.Reason = cmp.Or(l.Reason, cause)
	return refusal
}

// release gives back some charges of a reservation, and reports whether that worked.
func (r *request) release(ctx context.Context, id [16]byte, at time.Time, charges []store.Charge) bool {
	if len(charges) == 0 {
		return true
	}
	err := r.guard.store.Release(ctx, store.Reservation{ID: id, Time: at, Grant: r.call.Caller.Grant, Charges: charges})
	if err != nil {
		r.guard.logger().ErrorContext(ctx, "callgate: could not release a call's charges", "tool", r.call.nameForLog(), "error", err)
	}
	return err == nil
}

// refundDigest identifies the charges that a refund would give back.
func (r *request) refundDigest() [sha256.Size]byte {
	var text []byte
	for i, c := range r.charges {
		if r.terms[i].refundAfter != "" {
			text = binary.AppendVarint(append(text, c.Key.String()...), int64(c.Cost))
		}
	}
	return sha256.Sum256(text)
}

// describe states the limit behind a charge.
func describe(c *store.Charge) string {
	period := "per " + policyfile.WindowName(c.Key.Window)
	switch {
	case c.Key.Kind == Concurrent:
		period = "at a time, so it may have room as soon as a running call ends"
	case c.Key.Kind == Distinct:
		period = "different value(s) of " + cmp.Or(c.Key.Per, "its key") + " " + period
	case c.Burst != c.Max:
		period += " and " + c.Burst.String() + " at once"
	}
	return fmt.Sprintf("The limit %q allows %v %s.", c.Key.Counter, c.Max, period)
}
