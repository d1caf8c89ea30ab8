package callgate

import (
	"cmp"
	"context"

	"github.com/callgate/callgate/internal/core/contain"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/output"
)

// review is what the policy made of a result.
type review struct {
	changed string // the JSON to send instead, or "" if nothing changed
	shown   string // for the recorder: the JSON after any change
	changes output.Changes
	written []memory.Item
}

// inspect is the seventh stage. It applies the rules for the result, and writes
// what the call labels and remembers. Any fault withholds the result.
func (g *Guard) inspect(ctx context.Context, req *request, v *verdict, h *handling, r *review) *Refusal {
	if !v.hasEffects() && g.opts.Record == nil || req.Preview && h.result.Output == "" && h.result.Err == nil {
		return nil
	}
	text, shape := h.result.Output, req.shape()
	if h.result.Err != nil {
		text, shape = cmp.Or(text, errorObject(h.result.Err.Error())), output.Error
	}
	if !v.hasEffects() {
		r.shown = text
		return nil
	}
	failed := h.ending != Succeeded && h.ending != NeedsInput
	reply := eval.Reply{
		Output: output.Parse(shape, text, failed), Schema: req.Call.OutputSchema,
		Succeeded: h.ending == Succeeded, Failed: failed, Preview: req.Preview,
	}
	x, err := inspectSafely(ctx, v.inquiry, &reply)
	if err == nil {
		err = g.write(ctx, &req.Call.Caller, g.opts.Now(), x.Writes)
	}
	if err != nil {
		return req.Call.withheld("", "", err)
	}
	r.written = x.Writes
	switch {
	case h.ending == Panicked: // there is no result to withhold
	case x.Withheld != nil:
		return req.Call.withheld(x.Withheld.Rule, x.Withheld.Why, x.Withheld.Cause)
	default:
		r.changed, r.shown, r.changes = x.Output, cmp.Or(x.Output, text), x.Changes
	}
	return nil
}

func inspectSafely(ctx context.Context, q *eval.Inquiry, reply *eval.Reply) (_ eval.Inspection, err error) {
	defer contain.Catch("a rule for the result", &err)
	return q.Inspect(ctx, reply), nil
}

func (req *request) shape() output.Shape {
	switch {
	case req.direct:
	case req.Preview:
		return output.Completion
	case req.Call.Target == TargetResource:
		return output.Resource
	case req.Call.Target == TargetPrompt:
		return output.Prompt
	}
	return output.Tool
}

func (c *Call) withheld(rule, reason string, cause error) *Refusal {
	r := c.refuse(Withheld, rule, cmp.Or(reason, "The server could not finish checking it."))
	r.cause = cause
	return r
}
