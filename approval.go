package callgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/args"
	"github.com/callgate/callgate/internal/prompt"
)

// QuestionID is the key of the guard's [Question] in inputRequests, and of its [Answer] in inputResponses.
const QuestionID = "callgate/approval"

// A Question asks a person to approve a call. It encodes as the params of elicitation/create.
type Question struct {
	Message string         `json:"message"`
	Schema  map[string]any `json:"requestedSchema"`
}

// An Answer is what the client made of a [Question]. It decodes from the result of
// elicitation/create. A yes is the action "accept" with the content {"approve": true}.
type Answer struct {
	Action  string `json:"action"`
	Content any    `json:"content,omitempty"`
}

const (
	approveField = "approve"
	cancelled    = "The request ended before the answer came."
)

// approve gets a yes for a call that needs one, or says why there is none.
func (p *passage) approve(ctx context.Context) *Refusal {
	// Nobody is asked about a call that has no room.
	if refusal := p.reserve(ctx, true); refusal != nil {
		return refusal
	}
	var refusal *Refusal
	switch o := &p.guard.opts; {
	case o.DryRun:
		return p.unapproved("")
	case o.Approve != nil:
		refusal = p.askApprover(ctx)
	default:
		refusal = p.askClient(ctx)
	}
	if refusal != nil {
		return refusal
	}
	// The answer took time: the client may have left, and the policy may have changed.
	if ctx.Err() != nil {
		return p.unapproved(cancelled)
	}
	p.call.Time = p.guard.opts.Now()
	return p.decide(ctx)
}

// filledCall returns the call as its handler would get it.
func (p *passage) filledCall() Call {
	call := p.call
	call.Args = args.Fill(call.Args, p.decision.Defaults)
	return call
}

func (p *passage) askApprover(ctx context.Context) *Refusal {
	o, call, decision := &p.guard.opts, p.filledCall(), p.decision
	ask := func(ctx context.Context) (bool, error) { return o.Approve(ctx, call, decision) }
	switch yes, err := within(ctx, o.ApprovalTimeout, "Approve", ask, nil); {
	case errors.Is(err, errTooSlow):
		return p.unapproved("No answer came in time.")
	case err != nil && ctx.Err() != nil:
		return p.unapproved(cancelled)
	case err != nil:
		return p.fail(fmt.Errorf("asking for approval: %w", err))
	case !yes:
		return p.unapproved("The answer was no.")
	}
	p.approved = true
	return nil
}

func (p *passage) askClient(ctx context.Context) *Refusal {
	o, r := &p.guard.opts, p.round
	if r.ask == nil && !r.askInReply {
		return p.unapproved("This client or its transport cannot ask its user, and the server has no approver of its own.")
	}
	receipt, refusal := p.chargeOwn(ctx, Sliding, time.Minute, o.PromptsPerMinute, rulePrompts, "")
	if refusal != nil {
		return refusal
	}
	if !receipt.Admitted {
		return p.limited(rulePrompts, "The user has been asked for approval too often.", receipt.Wait)
	}

	question := newQuestion(p.filledCall(), p.decision.Reason)
	if r.askInReply {
		p.question = &question
		return p.refuse(Pending, p.decision.Rule, p.decision.Reason)
	}
	ask := func(ctx context.Context) (Answer, error) { return r.ask(ctx, question) }
	switch answer, err := within(ctx, o.ApprovalTimeout, "the client", ask, nil); {
	case errors.Is(err, errTooSlow):
		return p.unapproved("No answer came in time.")
	case err != nil && ctx.Err() != nil:
		return p.unapproved(cancelled)
	case err != nil:
		p.guard.logger().WarnContext(ctx, "callgate: could not ask the client for approval", "tool", clip(p.call.Tool), "error", clip(err.Error()))
		return p.unapproved("The client could not ask its user.")
	default:
		return p.hear(&answer)
	}
}

func newQuestion(call Call, reason string) Question {
	return Question{
		Message: prompt.Text(call.Tool, reason, call.Args),
		Schema: map[string]any{
			"type":     "object",
			"required": []string{approveField},
			"properties": map[string]any{
				approveField: map[string]any{"type": "boolean", "title": "Run this call", "default": false},
			},
		},
	}
}

// hear takes the client's answer. Only an explicit yes approves.
func (p *passage) hear(answer *Answer) *Refusal {
	if answer == nil {
		return p.unapproved("The client sent no answer.")
	}
	content, _ := answer.Content.(map[string]any)
	switch {
	case answer.Action == "cancel":
		return p.unapproved("The user cancelled the question.")
	case answer.Action != "accept" || content[approveField] == false:
		return p.unapproved("The user declined it.")
	case content[approveField] != true:
		return p.unapproved(`The answer did not have "approve": true.`)
	}
	p.approved = true
	return nil
}

func (p *passage) unapproved(cause string) *Refusal {
	return p.refuse(Unapproved, cmp.Or(p.decision.Rule, ruleTicket), strings.TrimSpace(sentence(p.decision.Reason)+cause))
}
