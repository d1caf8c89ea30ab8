package callgate

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/callgate/callgate/adapter"
)

// A handler runs an admitted call, and fills in how that ended.
type handler func(context.Context, *adapter.Admission, *adapter.Result)

// serve is the one path of every request. Its stages are identify, read, decide,
// approve, reserve, run, inspect, settle and report. The first refusal skips the
// stages up to settle. A stage takes what it reads, and last the part of the
// journal that it fills in.
func (g *Guard) serve(ctx context.Context, j *journal, handle handler) {
	req := &j.req
	if req.Call.Target != "" && g.leavesAlone(ctx, req) {
		var result adapter.Result
		handle(withUnjudged(ctx, req.Session), &adapter.Admission{State: req.State}, &result)
		j.reply.State = result.State
		return
	}
	g.begin(j)

	j.refusal = g.identify(ctx, req)
	identified := j.refusal == nil
	// A dry run goes through the same stages, but only an unknown caller feels it.
	enforce := !g.opts.DryRun || !identified
	if identified {
		g.read(req, &j.sent)
		j.refusal = g.decide(ctx, req, &j.sent, &j.verdict)
	}
	if j.refusal == nil {
		j.refusal = g.approve(ctx, req, &j.sent, &j.verdict, enforce, &j.consent)
	}
	if j.refusal == nil {
		j.refusal = g.reserve(ctx, req, &j.verdict, &j.id, j.consent.resumed, &j.payment)
	}

	defer func() { // these follow run, also if the handler panics
		if j.refusal == nil {
			j.refusal = g.inspect(ctx, req, &j.verdict, &j.handling, &j.review)
		}
		j.refunded = g.settle(ctx, j)
		if j.refusal != nil || !req.quiet {
			g.report(ctx, j)
		}
		g.answer(ctx, j, identified, enforce, &j.reply)
	}()
	if j.refusal == nil || !enforce {
		g.run(j.withCaller(ctx), req, &j.sent, &j.verdict, enforce, handle, &j.handling)
	}
}

// answer says what the adapter must send.
func (g *Guard) answer(ctx context.Context, j *journal, identified, enforce bool, reply *served) {
	switch {
	case !enforce:
	case j.consent.question != nil:
		reply.Question, reply.State = j.consent.question, g.issueTicket(j, true, j.sent.handlerState)
	case !identified && !j.req.direct && g.hidesFromAnonymous(ctx, &j.req.Call):
		reply.Refusal = j.req.Call.refuse(Hidden, ruleCaller, "")
	case j.refusal != nil:
		reply.Refusal = j.refusal
	default:
		reply.Output = j.review.changed
	}
	if j.handling.ending == NeedsInput && reply.Refusal == nil {
		reply.State = g.issueTicket(j, false, j.handling.result.State)
	}
}

// A journal holds a request and what each stage returned for it. Journals are
// pooled, so that an allowed call allocates nothing.
type journal struct {
	stages
	verdict verdict
	id      [16]byte // of this round's reservation; random at first, then counted up

	// lastContext is immutable, so a loop that calls Do with one context and caller can share it.
	lastContext *callerContext
}

// stages is the part of a journal that starts from zero for each request.
type stages struct {
	req      request
	start    time.Time
	sent     sent
	consent  consent
	payment  payment
	handling handling
	review   review
	refunded []line
	refusal  *Refusal // in a dry run, the one that would have been
	reply    served
}

// newJournal returns an empty journal. Defer its recycling.
func (g *Guard) newJournal() *journal {
	j, ok := g.journals.Get().(*journal)
	if !ok {
		j = &journal{id: newID()}
		j.verdict.recaller = recaller{guard: g, call: &j.req.Call}
	}
	binary.LittleEndian.PutUint64(j.id[:], binary.LittleEndian.Uint64(j.id[:])+1)
	return j
}

// begin starts the clock, and clears what the call may have kept from an earlier judging.
func (g *Guard) begin(j *journal) {
	c := &j.req.Call
	c.Time = g.opts.Now()
	c.checked, c.mismatch, c.decoded, c.template = false, nil, c.Args, j.req.Preview
	j.start = c.Time
}

func (g *Guard) recycle(j *journal) {
	j.stages = stages{}
	j.verdict.reset()
	g.journals.Put(j)
}

// withCaller returns a context from which the handler can get the caller that was judged.
func (j *journal) withCaller(ctx context.Context) context.Context {
	caller := &j.req.Call.Caller
	if j.lastContext.extends(ctx, caller) {
		return j.lastContext
	}
	if stored := storedCaller(ctx); stored != nil && stored.err == nil && stored.caller.same(caller) {
		return ctx
	}
	extended := &callerContext{Context: ctx, caller: *caller}
	if j.req.direct && isComparable(ctx) {
		j.lastContext = extended
	}
	return extended
}

// newID returns an id that is unique but need not be secret.
func newID() (id [16]byte) {
	binary.LittleEndian.PutUint64(id[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	return id
}
