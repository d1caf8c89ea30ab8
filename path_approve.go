package callgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/contain"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/prompt"
	"github.com/callgate/callgate/internal/core/ticket"
	"github.com/callgate/callgate/store"
)

const (
	approveField = "approve"
	cancelled    = "The request ended before the answer came."
	tooSlow      = "No answer came in time."
)

// consent is what became of a call's need for approval, and of its ticket.
type consent struct {
	resumed  *ticket.Ticket // the valid ticket that the request came with
	approved bool
	question *adapter.Question // to put to the client instead of running
}

// approve is the fourth stage. It redeems the request's ticket, and gets a yes
// for a call that needs one. Since a yes takes time, it then decides again.
func (g *Guard) approve(ctx context.Context, req *request, s *sent, v *verdict, mayAsk bool, con *consent) (refusal *Refusal) {
	c := &req.Call
	if s.ticket != nil {
		*con, refusal = g.resume(ctx, req, s, v)
	}
	switch {
	case refusal != nil || v.Outcome != Unapproved || con.approved:
		return refusal
	case req.Preview:
		return v.unapproved(c, "Nobody is asked about a subscription or a completion.")
	}
	// Nobody is asked about a call that has no room.
	if _, refusal = g.charge(ctx, c, &v.bill, v.bill.due(con.resumed), store.Reservation{ID: newID(), Probe: true}); refusal != nil {
		return refusal
	}
	switch {
	case !mayAsk:
		refusal = v.unapproved(c, "")
	case g.opts.Approve != nil:
		refusal = g.askApprover(ctx, c, v)
	default:
		con.question, refusal = g.askClient(ctx, req, v)
	}
	if refusal != nil {
		return refusal
	}
	con.approved = true
	if ctx.Err() != nil {
		return v.unapproved(c, cancelled)
	}
	c.Time = g.opts.Now()
	v.reset()
	return g.decide(ctx, req, s, v)
}

// resume redeems a ticket. A continuation whose ticket is not valid is simply a
// new call: it is charged, and asked about, again.
func (g *Guard) resume(ctx context.Context, req *request, s *sent, v *verdict) (consent, *Refusal) {
	c, t := &req.Call, s.ticket
	switch {
	case s.problem != "" && t.Asking:
		return consent{}, v.unapproved(c, s.problem)
	case s.problem != "":
		return consent{}, nil
	case t.Asking || t.Approved || t.Paid() || t.Labels != nil:
		if refusal := g.spend(ctx, c, t); refusal != nil {
			return consent{}, refusal
		}
	}
	if no := objection(req.Answer); t.Asking && no != "" {
		return consent{resumed: t, approved: t.Approved}, v.unapproved(c, no)
	}
	return consent{resumed: t, approved: t.Approved || t.Asking}, nil
}

func (g *Guard) askApprover(ctx context.Context, c *Call, v *verdict) *Refusal {
	if g.limitsApprove {
		if refusal := g.countPrompt(ctx, c); refusal != nil {
			return refusal
		}
	}
	call, decision := *c, v.Decision
	call.Args = args.Fill(call.Args, decision.Defaults) // as the handler would get them
	ask := func(ctx context.Context) (bool, error) { return g.opts.Approve(ctx, call, decision) }
	switch yes, err := contain.Within(ctx, g.opts.ApprovalTimeout, "Approve", ask, nil); {
	case errors.Is(err, contain.ErrTooSlow):
		return v.unapproved(c, tooSlow)
	case err != nil && ctx.Err() != nil:
		return v.unapproved(c, cancelled)
	case err != nil:
		return c.fail(fmt.Errorf("asking for approval: %w", err))
	case !yes:
		return v.unapproved(c, "The answer was no.")
	}
	return nil
}

// askClient asks the client's user and waits, or returns the question for the reply.
func (g *Guard) askClient(ctx context.Context, req *request, v *verdict) (*adapter.Question, *Refusal) {
	c, askUser := &req.Call, req.Ask
	if askUser == nil && !req.AskInReply {
		return nil, v.unapproved(c, "This client or its transport cannot ask its user, and the server has no approver of its own.")
	}
	if refusal := g.countPrompt(ctx, c); refusal != nil {
		return nil, refusal
	}
	question := newQuestion(c, &v.Decision)
	if req.AskInReply {
		return &question, c.refuse(Pending, v.Rule, v.Reason)
	}
	ask := func(ctx context.Context) (adapter.Answer, error) { return askUser(ctx, question) }
	switch answer, err := contain.Within(ctx, g.opts.ApprovalTimeout, "the client", ask, nil); {
	case errors.Is(err, contain.ErrTooSlow):
		return nil, v.unapproved(c, tooSlow)
	case err != nil && ctx.Err() != nil:
		return nil, v.unapproved(c, cancelled)
	case err != nil:
		g.logger().WarnContext(ctx, "callgate: could not ask the client for approval", "tool", c.nameForLog(), "error", clip(err.Error()))
		return nil, v.unapproved(c, "The client could not ask its user.")
	case objection(&answer) != "":
		return nil, v.unapproved(c, objection(&answer))
	}
	return nil, nil
}

func (g *Guard) countPrompt(ctx context.Context, c *Call) *Refusal {
	receipt, refusal := g.chargeInternal(ctx, c, Sliding, time.Minute, g.opts.PromptsPerMinute, rulePrompts, "")
	if refusal == nil && !receipt.Admitted {
		return c.limited(rulePrompts, "The user has been asked for approval too often.", receipt.Wait)
	}
	return refusal
}

func newQuestion(c *Call, d *Decision) adapter.Question {
	about := prompt.Call{Target: string(c.Target), Name: c.Tool, Sent: c.Args, Defaults: d.Defaults}
	if c.Target == TargetResource {
		about.Sent = map[string]any{"uri": c.Tool} // with its query, and in full
	}
	return adapter.Question{
		Message: prompt.Text(about, d.Reason),
		Schema: map[string]any{
			"type":     "object",
			"required": []string{approveField},
			"properties": map[string]any{
				approveField: map[string]any{"type": "boolean", "title": "Run this call", "default": false},
			},
		},
	}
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

func (v *verdict) unapproved(c *Call, cause string) *Refusal {
	return c.refuse(Unapproved, cmp.Or(v.Rule, ruleTicket), strings.TrimSpace(eval.Sentence(v.Reason)+cause))
}
