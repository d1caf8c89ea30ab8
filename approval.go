package callgate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/contain"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/prompt"
	"github.com/callgate/callgate/internal/core/ticket"
	"github.com/callgate/callgate/store"
)

// NoteApprover is for an [Options.Approve] function, with the context that it got.
// The name of whoever answered and their comment reach the [Event] and the audit
// log. The comment of a no also reaches the agent.
func NoteApprover(ctx context.Context, name, comment string) {
	if slot, ok := ctx.Value(approverKey{}).(*atomic.Pointer[approver]); ok {
		slot.Store(&approver{name, comment})
	}
}

type approver struct{ name, comment string }

type approverKey struct{}

const (
	approveField = "approve"
	maxComment   = 1000 // bytes that the agent is shown

	// waitingInterval is well within the minute after which the TypeScript client gives up.
	waitingInterval = 15 * time.Second

	// maxRounds keeps a client that never answers from running a handler for free without end.
	maxRounds = 32
)

// A round is what ties a request to the earlier rounds of its call. A call takes several
// if the guard or the handler asks the client for input, and is approved and charged once.
type round struct {
	ticket       *ticket.Ticket // from an earlier round, if there was one
	authentic    bool
	problem      string         // why the ticket is not valid
	resumed      *ticket.Ticket // the ticket, once it is redeemed
	handlerState string         // the requestState without the ticket
	arguments    string         // in one spelling; empty until a ticket needs them

	approved bool
	approver approver
}

// approve redeems the request's ticket, and gets a yes for a call that needs one.
func (r *request) approve(ctx context.Context) *Refusal {
	if refusal := r.redeemTicket(ctx); refusal != nil || r.decision.Outcome != Unapproved || r.round.approved {
		return refusal
	}
	if r.Preview {
		return r.unapproved("Nobody is asked about a subscription or a completion.")
	}
	refusal := r.charge(ctx, true) // nobody is asked about a call that has no room
	switch {
	case refusal != nil:
	case !r.enforced:
		refusal = r.unapproved("")
	case r.guard.opts.Approve != nil:
		refusal = r.askApprover(ctx)
	default:
		refusal = r.askClient(ctx)
	}
	if refusal != nil {
		return refusal
	}
	r.round.approved = true
	if ctx.Err() != nil {
		return r.unanswered(ctx, ctx.Err())
	}
	return r.confirm(ctx)
}

const toolChanged = "The tool has changed since the call began."

// confirm judges a call again after a yes.
func (r *request) confirm(ctx context.Context) *Refusal {
	shown := r.basis()
	if r.CurrentTool != nil {
		tool, err := r.CurrentTool(ctx)
		if err != nil {
			return r.call.fail("The tool could not be looked up.", fmt.Errorf("looking up the tool after a yes: %w", err))
		} else if tool == nil {
			return r.unapproved(toolChanged)
		}
		r.Tool = tool
		r.call.setTool(tool)
	}
	refusal := r.decideAgain(ctx)
	if refusal == nil && shown.Changed(r.basis()) {
		return r.unapproved(toolChanged)
	}
	return refusal
}

func (r *request) basis() ticket.Basis {
	return ticket.Basis{Schema: sha256.Sum256(jsonval.Encode(r.call.Schema)), Defaults: sha256.Sum256(jsonval.Encode(r.decision.Defaults))}
}

func (r *request) askApprover(ctx context.Context) *Refusal {
	g := r.guard
	if g.limitsApprove {
		if refusal := r.countPrompt(ctx); refusal != nil {
			return refusal
		}
	}
	// The approver sees the arguments as the handler would get them.
	call, decision := r.call, r.decision
	filled, err := r.reading.With(decision.Defaults)
	call.Args, call.RawArgs = filled.Args, filled.RawArgs
	yes, noted := false, new(atomic.Pointer[approver])
	if err == nil {
		asking := context.WithValue(r.newHandlerContext(ctx), approverKey{}, noted)
		yes, err = await(asking, r, "Approve", func(ctx context.Context) (bool, error) { return g.opts.Approve(ctx, call, decision) })
	}
	r.round.approver = *cmp.Or(noted.Load(), &approver{})
	switch {
	case err != nil:
		return cmp.Or(r.unanswered(ctx, err), r.call.fail("The approver failed.", fmt.Errorf("asking for approval: %w", err)))
	case !yes:
		refusal := r.unapproved("The answer was no.")
		if comment := r.round.approver.comment; comment != "" {
			refusal.Reason += " The approver wrote: " + string(jsonval.Encode(clipTo(comment, maxComment))) + "."
		}
		return refusal
	}
	return nil
}

// askClient asks the client's user and waits, or leaves the question in the reply.
func (r *request) askClient(ctx context.Context) *Refusal {
	c, d, askUser := &r.call, &r.decision, r.Ask
	if askUser == nil && !r.AskInReply {
		return r.unapproved("This client or its transport cannot ask its user, and the server has no approver of its own.")
	}
	about := prompt.Call{Target: string(c.Target), Name: c.Tool, Defaults: d.Defaults}
	if about.Sent, _ = r.reading.Exact(); c.Target == TargetResource {
		about.Sent = map[string]any{"uri": c.Tool} // with its query
	}
	text, fits := prompt.Text(about, d.Reason)
	if !fits {
		return r.unapproved(fmt.Sprintf("Its arguments are too large to show to the user: the most is %d KiB.", prompt.MaxArguments>>10))
	}
	if refusal := r.countPrompt(ctx); refusal != nil {
		return refusal
	}
	question := adapter.Question{Message: text, Schema: map[string]any{
		"type":       "object",
		"required":   []string{approveField},
		"properties": map[string]any{approveField: map[string]any{"type": "boolean", "title": "Run this call", "default": false}},
	}}
	if r.AskInReply {
		r.reply.Question = &question
		return r.heldBack(Pending, d.Reason, d.Cause)
	}
	answer, err := await(ctx, r, "the client", func(ctx context.Context) (adapter.Answer, error) { return askUser(ctx, question) })
	if refusal := r.unanswered(ctx, err); refusal != nil {
		return refusal
	}
	if err != nil {
		r.guard.logger().WarnContext(ctx, "callgate: could not ask the client for approval", "tool", c.nameForLog(), "error", clip(err.Error()))
		return r.unapproved("The client could not ask its user.")
	}
	if no := objection(&answer); no != "" {
		return r.unapproved(no)
	}
	return nil
}

// await waits for an answer until the time is up, and meanwhile tells the adapter that it is waiting.
func await[T any](ctx context.Context, r *request, whom string, ask func(context.Context) (T, error)) (T, error) {
	if r.Asking != nil {
		r.Asking()
	}
	if waiting := r.Waiting; waiting != nil {
		ticker, stop := time.NewTicker(waitingInterval), make(chan struct{})
		defer ticker.Stop()
		defer func() { stop <- struct{}{} }() // so that no progress follows the reply
		go func() {
			for {
				select {
				case <-ticker.C:
					waiting()
				case <-stop:
					return
				}
			}
		}()
	}
	return contain.Within(ctx, r.guard.opts.ApprovalTimeout, whom, ask, nil)
}

// unanswered returns the refusal for a wait that timed out or was cancelled, and otherwise nil.
func (r *request) unanswered(ctx context.Context, err error) *Refusal {
	switch {
	case errors.Is(err, contain.ErrTooSlow):
		return r.unapproved("No answer came in time.")
	case err != nil && ctx.Err() != nil:
		return r.unapproved("The request ended before the answer came.")
	}
	return nil
}

// objection says why an answer is not a yes, or returns "". Only an explicit yes approves.
func objection(a *adapter.Answer) string {
	if a == nil {
		return "The client sent no answer."
	}
	switch content, _ := a.Content.(map[string]any); {
	case a.Action == "cancel":
		return "The user cancelled the question."
	case a.Action != "accept" || content[approveField] == false:
		return "The user declined it."
	case content[approveField] != true:
		return `The answer did not have "approve": true.`
	}
	return ""
}

func (r *request) unapproved(cause string) *Refusal {
	refusal := r.heldBack(Unapproved, strings.TrimSpace(eval.Sentence(r.decision.Reason)+cause), cmp.Or(cause, r.decision.Cause))
	refusal.Rule = cmp.Or(refusal.Rule, ruleTicket)
	return refusal
}

func (r *request) countPrompt(ctx context.Context) *Refusal {
	receipt, refusal := r.chargeOwn(ctx, store.Key{Kind: Sliding, Window: time.Minute, Per: rulePrompts}, r.guard.opts.PromptsPerMinute)
	if refusal == nil && !receipt.Admitted {
		return r.call.limited(rulePrompts, "The user has been asked for approval too often.", receipt.Wait)
	}
	return refusal
}

// chargeOwn charges one of the guard's own counters, and never fails open. Their name is empty, so no policy can name them.
func (r *request) chargeOwn(ctx context.Context, key store.Key, most int) (store.Receipt, *Refusal) {
	key.Scope = ScopeGrant
	r.shared.Memory.Locate(&key, "")
	limit := Amount(min(most, 1e9)) * Unit
	charges := []store.Charge{{Key: key, Cost: Unit, Max: limit, Burst: limit}}
	receipt, err := r.guard.store.Reserve(ctx, store.Reservation{ID: newID(), Time: r.call.Time, Grant: r.call.Caller.Grant, Charges: charges})
	if err != nil {
		return store.Receipt{}, r.call.fail(storeFailed, fmt.Errorf("reserving the %s counter for %s: %w", key.Kind, key.Per, err))
	}
	return receipt, nil
}

func (r *request) readTicket() {
	o, c, round := &r.guard.opts, &r.call, &r.round
	round.ticket, round.handlerState = ticket.Parse(r.State)
	if round.ticket != nil || len(c.RawArgs) == 0 { // the handler may change Args, but not RawArgs
		round.arguments = args.Spell(c.Args, c.RawArgs)
	}
	if round.ticket == nil {
		return
	}
	round.authentic = round.ticket.Authentic(o.TicketKey, r.binding(round.handlerState))
	switch {
	case !round.authentic, round.ticket.Asking && o.Approve != nil:
		round.problem = "The approval was not for this call."
	case c.Time.UnixMicro() >= round.ticket.Expires:
		round.problem = "The approval came too late."
	case round.ticket.Rounds >= maxRounds:
		round.problem = "The call has had too many round trips."
	}
}

// redeemTicket takes over what the earlier rounds were granted. A continuation whose
// ticket is not valid is simply a new call: it is charged, and asked about, again.
func (r *request) redeemTicket(ctx context.Context) *Refusal {
	t := r.round.ticket
	switch {
	case t == nil, r.round.problem != "" && !t.Asking:
		return nil
	case r.round.problem != "":
		return r.unapproved(r.round.problem)
	case t.Basis.Changed(r.basis()):
		return r.unapproved(toolChanged)
	case t.Asking || t.Approved || t.Paid() || t.Labels != nil:
		// A slot that is never given back makes the ticket single-use. It outlasts
		// the ticket, also on a replica whose clock lags.
		life := time.Duration(t.Expires-t.Issued) * time.Microsecond
		window := min(life.Truncate(time.Millisecond)+counter.Grace, counter.MaxWindow)
		receipt, refusal := r.chargeOwn(ctx, store.Key{Kind: Concurrent, Window: window, Per: ruleTicket, PerValue: hex.EncodeToString(t.Nonce[:])}, 1)
		if refusal != nil || !receipt.Admitted {
			return cmp.Or(refusal, r.call.refuse(Unapproved, ruleTicket, "The request repeats an answer that was already used."))
		}
	}
	r.round.resumed, r.round.approved = t, t.Approved
	if no := objection(r.Answer); t.Asking && no != "" {
		return r.unapproved(no)
	}
	r.round.approved = t.Approved || t.Asking
	return nil
}

// issueTicket returns the requestState to send with the guard's question, or else with the handler's.
func (r *request) issueTicket(asking bool, handlerState string) string {
	o := &r.guard.opts
	now := o.Now()
	t := ticket.Ticket{Header: ticket.Header{
		Nonce: newID(), CallID: r.round.callID(r.id), Asking: asking, Approved: r.round.approved, Basis: r.basis(),
		Issued: now.UnixMicro(), Expires: now.Add(o.ApprovalTimeout).UnixMicro(),
	}}
	if resumed := r.round.resumed; resumed != nil {
		t.Rounds, t.Payment, t.Labels = resumed.Rounds+1, resumed.Payment, resumed.Labels
	}
	if r.paid != nil && !t.Paid() {
		t.Payment = ticket.Payment{Made: true, ID: r.id, Time: r.call.Time.UnixMicro(), Digest: r.refundDigest()}
	}
	for _, name := range memory.LabelNames(r.written) {
		if r.shared.Memory.SawUnset(name) && !slices.Contains(t.Labels, name) {
			t.Labels = append(t.Labels, name)
		}
	}
	if r.round.arguments == "" {
		r.round.arguments = args.Spell(nil, r.call.RawArgs)
	}
	return t.Seal(o.TicketKey, r.binding(handlerState))
}

func (r *request) binding(handlerState string) *ticket.Binding {
	c := &r.call
	return &ticket.Binding{
		DryRun: r.guard.opts.DryRun, Server: c.Server, Grant: c.Caller.Grant, Session: c.Caller.Session,
		Target: string(c.Target), Name: c.Tool, Arguments: r.round.arguments, State: handlerState,
	}
}

// callID returns the id that the rounds of one call share, given that of this round.
func (r *round) callID(own [16]byte) [16]byte {
	if r.authentic {
		return r.ticket.CallID
	}
	return own
}

func (r *request) callID() string {
	id := r.round.callID(r.id)
	return hex.EncodeToString(id[:])
}

// ownLabels returns the labels that earlier rounds of this call have set.
func (r *round) ownLabels() []string {
	if r.ticket == nil || r.problem != "" {
		return nil
	}
	return r.ticket.Labels
}
