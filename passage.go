package callgate

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// A passage is one request on its way through the guard. Passages are pooled,
// so that an allowed call allocates nothing.
type passage struct {
	progress
	guard *Guard
	id    [16]byte // of this round's reservation; random at first, then counted up
	bill  bill

	// lastContext is immutable, so a loop that calls Do with one context and caller can share it.
	lastContext *callerContext
}

// progress is the part of a passage that starts from zero for each request.
type progress struct {
	call  Call
	round round
	start time.Time

	spelled    string   // see sentArguments
	argNames   []string // for the event
	identified bool
	decision   Decision
	resumed    *ticket // the valid ticket that the request came with
	approved   bool
	question   *Question // to put to the client instead of running
	refusal    *Refusal  // in a dry run, the one that would have been

	reserved   bool
	storeError error // the one that the call failed open on
	endLease   context.CancelFunc
	runStart   time.Time
	ending     Ending
}

// round is what comes with a call from the way that it arrived.
type round struct {
	session       string
	ticket        *ticket // not yet verified
	handlerState  string  // the requestState without the ticket
	answer        *Answer
	ask           func(context.Context, Question) (Answer, error)
	askInReply    bool
	nowhereToFill bool // Do was given no map to write defaults into
}

func (g *Guard) begin(call *Call) *passage {
	p, ok := g.passages.Get().(*passage)
	if !ok {
		p = &passage{guard: g, id: newID()}
	}
	binary.LittleEndian.PutUint64(p.id[:], binary.LittleEndian.Uint64(p.id[:])+1)
	p.call = *call
	p.start = g.opts.Now()
	p.call.Time, p.call.checked, p.call.flaw = p.start, false, nil
	return p
}

// admit takes the call through every check, and returns why it may not run, or nil.
func (p *passage) admit(ctx context.Context) *Refusal {
	if p.refusal = p.identify(ctx); p.refusal != nil {
		return p.refusal
	}
	p.checkArguments()
	refusal := p.decide(ctx)
	if refusal == nil && p.round.ticket != nil {
		refusal = p.resume(ctx)
	}
	if refusal == nil && p.decision.Outcome == Unapproved && !p.approved {
		refusal = p.approve(ctx)
	}
	if refusal == nil {
		refusal = p.reserve(ctx, false)
	}
	if p.refusal = refusal; p.guard.opts.DryRun {
		return nil
	}
	return refusal
}

func (p *passage) checkArguments() {
	if p.call.check(); p.guard.opts.Observe != nil {
		p.argNames = slices.Sorted(maps.Keys(p.call.Args)) // before a handler can change them
	}
}

func (p *passage) identify(ctx context.Context) *Refusal {
	if err := p.guard.identify(ctx, &p.call.Caller, p.round.session); err != nil {
		return p.fail(err)
	}
	p.identified = true
	return nil
}

// decide asks the evaluator, and draws up the bill.
func (p *passage) decide(ctx context.Context) *Refusal {
	p.bill.reset()
	if err := p.evaluate(ctx); err != nil {
		return p.fail(fmt.Errorf("evaluating the policy: %w", err))
	}
	d := &p.decision
	switch d.Outcome {
	case Allowed, Unapproved:
	case "", Denied, Hidden:
		return p.refuse(cmp.Or(d.Outcome, Denied), d.Rule, d.Reason)
	default:
		return p.fail(fmt.Errorf("an evaluator cannot decide %q", d.Outcome))
	}
	// A person must be shown what the handler will act on, whatever the rules read.
	if flaw := p.call.flaw; flaw != nil && (d.Outcome == Unapproved || p.call.isNotObject()) {
		return p.refuse(Denied, ruleArguments, ambiguous(flaw))
	}
	for i := range d.Limits {
		if reads := d.Limits[i].reads; reads != nil {
			if flaw := p.call.ambiguity(reads); flaw != nil {
				return p.refuse(Denied, ruleArguments, ambiguous(flaw))
			}
			d.Defaults = union(d.Defaults, reads.Defaults(p.call.Args, p.call.Schema))
		}
	}
	if p.round.nowhereToFill && len(d.Defaults) > 0 {
		return p.fail(errors.New("the decision relied on schema defaults, and Call.Args is nil and cannot take them"))
	}
	return p.tally()
}

func (p *passage) evaluate(ctx context.Context) (err error) {
	defer catch("the evaluator", &err)
	switch e := (*p.guard.evaluator.Load()).(type) {
	case *Policy: // spares copying the call and the decision
		p.decision = Decision{}
		e.decide(&p.call, &p.decision)
	case nil:
		return errors.New("the guard has a nil Evaluator")
	default:
		p.decision, err = e.Evaluate(ctx, p.call)
	}
	return err
}

// defaults returns what must be written into the arguments before the handler runs.
func (p *passage) defaults() map[string]any {
	if p.guard.opts.DryRun {
		return nil
	}
	return p.decision.Defaults
}

// enter returns the context for an admitted call's handler.
func (p *passage) enter(ctx context.Context) context.Context {
	ctx = p.withCaller(ctx)
	o := &p.guard.opts
	if lease := p.bill.lease; lease > 0 && !o.DryRun {
		// The store frees the slot one lease after the reservation's time, not after now.
		ctx, p.endLease = context.WithTimeout(ctx, lease-max(0, o.Now().Sub(p.call.Time)))
	}
	if o.Observe != nil {
		p.runStart = o.Now()
	}
	p.ending = Panicked // unless the handler returns
	return ctx
}

func (p *passage) withCaller(ctx context.Context) context.Context {
	caller := &p.call.Caller
	if p.lastContext.extends(ctx, caller) {
		return p.lastContext
	}
	if stored, ok := CallerFrom(ctx); ok && stored.same(caller) {
		return ctx
	}
	p.lastContext = &callerContext{Context: ctx, caller: *caller}
	return p.lastContext
}

// finish gives back what is due, reports the request, and ends the passage.
func (p *passage) finish(ctx context.Context) {
	if p.endLease != nil {
		p.endLease()
	}
	var refunded []Charge
	if (p.reserved || p.resumed.paid()) && (p.bill.lease > 0 || p.ending == Failed) {
		refunded = p.settle(ctx)
	}
	if p.storeError != nil || p.refusal != nil && p.refusal.cause != nil {
		p.logFault(ctx)
	}
	g := p.guard
	if g.opts.Observe != nil {
		g.observe(ctx, p.event(refunded))
	}
	p.progress = progress{}
	g.passages.Put(p)
}

func (p *passage) logFault(ctx context.Context) {
	log := p.guard.logger().With("tool", clip(p.call.Tool), "grant", clip(p.call.Caller.Grant))
	if p.storeError != nil {
		log.ErrorContext(ctx, "callgate: the store failed; failing open", "error", p.storeError)
	}
	// A client that gave up is no fault of the server's.
	if r := p.refusal; r != nil && r.cause != nil && (ctx.Err() == nil || !errors.Is(r.cause, context.Canceled)) {
		log.ErrorContext(ctx, "callgate: could not judge a call", "error", r.cause)
	}
}

func (p *passage) refuse(outcome Outcome, rule, reason string) *Refusal {
	return &Refusal{Tool: p.call.Tool, Outcome: outcome, Rule: rule, Reason: reason}
}

func (p *passage) limited(rule, reason string, wait time.Duration) *Refusal {
	r := p.refuse(Limited, rule, reason)
	r.RetryAfter = max(time.Second, (wait + time.Second - 1).Truncate(time.Second))
	return r
}

func (p *passage) fail(cause error) *Refusal {
	return &Refusal{Tool: p.call.Tool, Outcome: Error, cause: cause}
}

// newID returns an id that is unique but need not be secret.
func newID() (id [16]byte) {
	binary.LittleEndian.PutUint64(id[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	return id
}
