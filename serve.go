package callgate

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/output"
	"github.com/callgate/callgate/store"
)

// serve is the whole path of a request. The first refusal skips the stages up to settle.
func (r *request) serve(ctx context.Context, handle func(context.Context, *adapter.Admission) adapter.Result) {
	r.refusal = r.identify(ctx)
	identified := r.refusal == nil
	// A dry run goes through the same stages, but only an unknown caller feels it.
	r.enforced = !r.guard.opts.DryRun || !identified
	if identified {
		r.read()
		r.refusal = r.decide(ctx)
	}
	if r.refusal == nil {
		r.refusal = r.approve(ctx)
	}
	if r.refusal == nil {
		r.refusal = r.reserve(ctx)
	}
	defer func() { // these follow run, also if the handler panics
		if r.refusal == nil {
			r.refusal = r.inspect(ctx)
		}
		r.settle(ctx)
		r.report(ctx)
		r.answer(ctx, identified)
	}()
	if r.refusal == nil || !r.enforced {
		r.run(ctx, handle)
	}
}

// A request is one round of a call, and what the stages have found out about it.
type request struct {
	progress

	id [16]byte // of this round's reservation; random at first, and then counted up

	// These keep their room from one request to the next.
	shared  eval.Guard
	effects eval.Bound
	charges []store.Charge       // one for each counter that the call meets
	terms   []chargeTerms        // of each charge
	index   map[store.Charge]int // of the charges past the first few; see mergeLast
}

// progress is the part of a request that starts from zero.
type progress struct {
	adapter.Request
	guard    *Guard
	call     Call
	start    time.Time
	direct   bool // it comes from Do or DoValue, so it has one round, and defaults go into call.Args
	noOutput bool // it comes from Do
	enforced bool

	argNames []string        // for the event, noted before a handler can change the arguments
	sentArgs json.RawMessage // the same for the recorder
	round    round

	reading    eval.Call
	decision   Decision
	admission  adapter.Admission
	refundable bool          // some charge may come back
	lease      time.Duration // the longest that the handler may run; 0 if the call holds no slot

	paid     []store.Charge
	outage   error // the store's error, if the call failed open
	written  []memory.Item
	refunded []store.Charge

	handler *handlerContext
	ranAt   time.Time
	result  adapter.Result
	ending  Ending // empty if the handler did not run
	changes output.Changes

	refusal *Refusal
	reply   adapter.Reply
}

// A request is large: allocating one for each call would double the time that the guard takes.
var requests = sync.Pool{New: func() any { return &request{id: newID()} }}

// newRequest returns a request whose call is still to be set. Free it afterwards.
func (g *Guard) newRequest() *request {
	r := requests.Get().(*request)
	r.guard, r.start = g, g.opts.Now()
	binary.LittleEndian.PutUint64(r.id[:], binary.LittleEndian.Uint64(r.id[:])+1)
	return r
}

func (r *request) free() {
	r.undecide()
	r.progress = progress{}
	requests.Put(r)
}

// newID returns an id that is unique but need not be secret.
func newID() (id [16]byte) {
	binary.LittleEndian.PutUint64(id[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	return id
}

// identify completes the call, and finds out who makes it.
func (r *request) identify(ctx context.Context) *Refusal {
	c := &r.call
	c.Server, c.Time = r.guard.opts.Server, r.start
	if r.Tool != nil {
		c.setTool(r.Tool)
	}
	if err := r.guard.findCaller(ctx, &c.Caller, r.Session); err != nil {
		return c.fail("The caller is not known.", err)
	}
	r.guard.setOwner(&r.shared.Memory.Owner, &c.Caller, c.Time, r.OverHTTP)
	return nil
}

// read notes what the request says, and checks its ticket.
func (r *request) read() {
	c := &r.call
	if c.Target == TargetResource {
		c.Args, c.RawArgs = map[string]any{"uri": eval.BareURI(c.Tool)}, nil
	}
	if r.guard.isObserved() {
		r.argNames, r.sentArgs = args.Names(c.Args, c.RawArgs), c.RawArgs
		if r.guard.opts.Record != nil && len(r.sentArgs) == 0 && c.Args != nil {
			r.sentArgs = jsonval.Encode(c.Args)
		}
	}
	if !r.direct {
		r.readTicket()
	}
}

// decide asks the evaluator, and works out all that follows from its decision.
func (r *request) decide(ctx context.Context) *Refusal {
	c, d := &r.call, &r.decision
	if err := r.evaluate(ctx); err != nil {
		return c.fail("The policy could not be evaluated.", fmt.Errorf("evaluating the policy: %w", err))
	}
	ambiguous := r.reading.CheckShape()
	switch d.Outcome {
	case Allowed:
	case Unapproved: // a person must be shown what the handler will act on, whatever the rules read
		_, ambiguous = r.reading.Exact()
	case "", Denied, Hidden:
		return r.denial()
	default:
		return c.fail("The policy could not be evaluated.", fmt.Errorf("an evaluator cannot decide %q", d.Outcome))
	}
	if ambiguous != nil {
		return c.ambiguous(ambiguous)
	}
	if !r.Preview {
		if refusal := r.price(); refusal != nil {
			return refusal
		}
	}
	for i, effect := range d.Effects {
		if slices.Contains(d.Effects[:i], effect) {
			continue
		}
		defaults, ambiguous, err := r.effects.Add(ctx, effect, &r.reading)
		if ambiguous != nil {
			return c.ambiguous(ambiguous)
		} else if err != nil {
			return c.fail("Memory could not be read.", err)
		}
		d.Defaults = args.Union(d.Defaults, defaults)
	}
	if r.noOutput && r.effects.NeedsOutput() {
		return c.fail("The result cannot be checked.", errors.New("the policy's rules need the call's result, and Do has none; use DoValue"))
	}
	if len(d.Defaults) > 0 {
		if err := r.fillDefaults(); err != nil {
			return c.fail("The defaults could not be filled in.", err)
		}
	}
	return nil
}

func (r *request) evaluate(ctx context.Context) error {
	c, g := &r.call, r.guard
	if t := c.Target; t != "" && t != TargetResource && t != TargetPrompt && t != TargetMethod {
		return fmt.Errorf("unknown Call.Target %q; that of a tool is empty", c.Target)
	}
	r.shared.RoundsIntegers, r.shared.FindSecrets, r.shared.Memory.Own = r.RoundsIntegers, g.scanner(ctx), r.round.ownLabels()
	c.readInto(&r.reading)
	r.reading.Guard, r.reading.Template = &r.shared, r.Preview
	return evaluate(ctx, g.evaluator(), c, &r.reading, &r.decision)
}

// undecide empties the parts of a request that keep their room.
func (r *request) undecide() {
	r.shared.Reset()
	r.effects.Reset()
	r.charges, r.terms = r.charges[:0], r.terms[:0]
	clear(r.index)
}

// decideAgain is for a call that has waited, while the policy, memory and the time may have changed.
func (r *request) decideAgain(ctx context.Context) *Refusal {
	r.undecide()
	r.reading, r.decision, r.admission, r.lease = eval.Call{}, Decision{}, adapter.Admission{}, 0
	r.call.Time = r.guard.opts.Now()
	r.shared.Memory.Now = r.call.Time
	return r.decide(ctx)
}

// fillDefaults writes the decision's defaults into a copy of the arguments, for the handler.
func (r *request) fillDefaults() (err error) {
	c, a, decoded := &r.call, &r.admission, r.call.Args
	switch {
	case decoded == nil && r.direct:
		return errors.New("the decision relied on schema defaults, and Call.Args is nil and cannot take them")
	case decoded == nil:
		exact, _ := r.reading.Exact()
		decoded, _ = jsonval.Clone(exact).(map[string]any)
	}
	a.Args = args.Fill(decoded, r.decision.Defaults)
	switch {
	case r.direct:
	case len(c.RawArgs) == 0:
		a.RawArgs, err = json.Marshal(a.Args)
	default:
		a.RawArgs, err = args.FillRaw(c.RawArgs, r.decision.Defaults)
	}
	return err
}

// reserve makes the call's charges, and sets the labels that do not depend on the result.
func (r *request) reserve(ctx context.Context) *Refusal {
	if refusal := r.charge(ctx, false); refusal != nil || r.effects.Empty() || r.Preview {
		return refusal
	}
	labels := r.effects.EarlyLabels()
	if err := r.shared.Memory.Write(ctx, labels); err != nil {
		r.release(ctx, r.id, r.call.Time, r.paid) // the call will not run
		r.paid, r.outage = nil, nil
		return r.call.fail("A label could not be written.", err)
	}
	r.written = labels
	return nil
}

// run calls the handler. A panic of the handler passes through it.
func (r *request) run(ctx context.Context, handle func(context.Context, *adapter.Admission) adapter.Result) {
	g, a := r.guard, &r.admission
	if !r.enforced {
		a.Args, a.RawArgs = nil, nil
	}
	a.State, a.DropAnswers = r.round.handlerState, r.round.ticket != nil && r.round.ticket.Asking
	a.WantsOutput = !r.noOutput && (r.effects.NeedsOutput() || r.returnsURIs() || g.opts.Record != nil)
	r.handler = r.newHandlerContext(ctx)
	ctx = r.handler
	if r.enforced && r.lease > 0 {
		// The store frees the slot one lease after the reservation's time, not after now.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.lease-max(0, g.opts.Now().Sub(r.call.Time)))
		defer cancel()
	}
	if r.enforced && a.WantsOutput {
		defer r.redactPanic(ctx)
	}
	if g.isObserved() {
		r.ranAt = g.opts.Now()
	}

	r.ending = Panicked // unless the handler returns
	r.result = handle(ctx, a)
	r.ending = endingOf(ctx, &r.result)
}

// inspect applies the rules for the result, and writes what the call labels and
// remembers. Any fault withholds the result.
func (r *request) inspect(ctx context.Context) *Refusal {
	nothingToSee := r.Preview && r.result.Output == "" && r.result.Err == nil
	if r.effects.Empty() && !r.returnsURIs() || nothingToSee {
		return nil
	}
	x, err := r.applyEffects(ctx)
	if err == nil && len(x.Writes) > 0 {
		r.shared.Memory.Now = r.guard.opts.Now()
		err = r.shared.Memory.Write(ctx, x.Writes)
	}
	if err != nil {
		return r.call.withheld("", "", err)
	}
	r.written = append(r.written, x.Writes...)
	switch {
	case r.ending == Panicked: // there is no result to withhold
	case x.Withheld != nil:
		return r.call.withheld(x.Withheld.Rule, x.Withheld.Why, x.Withheld.Cause)
	default:
		r.reply.Output, r.reply.Texts, r.changes = x.Output, x.Changes.Texts, x.Changes
	}
	return nil
}

// settle frees the call's slots, and makes its refunds.
func (r *request) settle(ctx context.Context) {
	first := r.round.resumed
	if r.lease == 0 && !r.refundable || r.paid == nil && !first.Paid() {
		return
	}
	var slots, refunds []store.Charge
	for i := range r.terms {
		switch refundAfter := r.terms[i].refundAfter; {
		case r.terms[i].limit.Kind == Concurrent && r.paid != nil:
			slots = append(slots, r.charges[i])
		case refundAfter != "" && refundAfter == r.ending && r.refusal == nil: // a withheld result stays charged
			refunds = append(refunds, r.charges[i])
		}
	}
	id, at := r.id, r.call.Time
	if first.Paid() { // this round took the slots, and the first paid the rest
		r.release(ctx, id, at, slots)
		id, at, slots = first.Payment.ID, time.UnixMicro(first.Payment.Time), nil
		if first.Payment.Digest != r.refundDigest() {
			return // a reload changed the charges, and only what was paid may come back
		}
	}
	if r.release(ctx, id, at, append(slots, refunds...)) {
		r.refunded = refunds
	}
}

// answer leaves in the request what the adapter must send.
func (r *request) answer(ctx context.Context, identified bool) {
	switch {
	case !r.enforced:
		r.refusal, r.reply = nil, adapter.Reply{}
	case r.reply.Question != nil:
		r.refusal, r.reply.State = nil, r.issueTicket(true, r.round.handlerState)
	case !identified && !r.direct && r.guard.hidesFromAnonymous(ctx, &r.call):
		r.refusal = r.call.refuse(Hidden, ruleCaller, "")
	}
	switch {
	case r.refusal != nil:
		r.refusal.ID = r.callID()
	case r.ending == NeedsInput:
		r.reply.State = r.issueTicket(false, r.result.State)
	}
}
