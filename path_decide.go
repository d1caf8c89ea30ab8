package callgate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/contain"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// A verdict is a decision with all that follows from it.
type verdict struct {
	Decision
	bill    bill
	inquiry *eval.Inquiry // has the labels, remembering and result rules

	// filled and filledRaw are the arguments with the decision's defaults, if it has any.
	filled    map[string]any
	filledRaw json.RawMessage

	// These are kept from call to call, so that a single Policy decides without allocating.
	input      args.Input
	ownInquiry eval.Inquiry
	recaller   recaller
}

func (v *verdict) reset() {
	v.Decision = Decision{}
	v.input = args.Input{}
	v.inquiry, v.filled, v.filledRaw = nil, nil, nil
	v.bill.reset()
	v.ownInquiry.Reset()
}

// isFromPolicy reports whether a single JSON policy decided, with nothing around it.
func (v *verdict) isFromPolicy() bool { return v.inquiry == &v.ownInquiry }

func (v *verdict) hasEffects() bool  { return v.inquiry != nil && v.inquiry.HasEffects() }
func (v *verdict) needsOutput() bool { return v.hasEffects() && v.inquiry.NeedsOutput() }

// decide is the third stage. It asks the evaluator, and fills in an empty verdict.
func (g *Guard) decide(ctx context.Context, req *request, s *sent, v *verdict) *Refusal {
	c := &req.Call
	v.recaller.ignore = s.ownLabels()
	if err := g.evaluate(ctx, req, v); err != nil {
		return c.fail(fmt.Errorf("evaluating the policy: %w", err))
	}
	switch v.Outcome {
	case Allowed:
	case Unapproved:
		// A person must be shown what the handler will act on, whatever the rules read.
		c.check()
		if c.mismatch != nil {
			return c.ambiguous(c.mismatch)
		}
	case "", Denied, Hidden:
		refusal := c.refuse(cmp.Or(v.Outcome, Denied), v.Rule, v.Reason)
		refusal.mayPass = !v.inquiry.Lasting()
		return refusal
	default:
		return c.fail(fmt.Errorf("an evaluator cannot decide %q", v.Outcome))
	}
	if !v.isFromPolicy() { // a single Policy has checked this itself
		if err := c.checkShape(); err != nil {
			return c.ambiguous(err)
		}
	}
	if !req.Preview {
		if refusal := v.tally(c); refusal != nil {
			return refusal
		}
	}
	if v.hasEffects() {
		if err := g.checkMeans(req, v); err != nil {
			return c.fail(err)
		}
	}
	if len(v.Defaults) > 0 {
		if err := v.fill(req); err != nil {
			return c.fail(err)
		}
	}
	return nil
}

func (g *Guard) evaluate(ctx context.Context, req *request, v *verdict) (err error) {
	defer contain.Catch("the evaluator", &err)
	c, current := &req.Call, g.current.Load()
	e := current.evaluator
	if c.Target != "" {
		e = current.judgesOf(ctx, &c.Caller, c.Target)
	}
	e = resolve(e, &c.Caller)
	joined, isAll := e.(all)
	if isAll && c.Args == nil { // decoding the arguments may be spared
		joined = joined.flatten(&c.Caller, nil)
		e = joined
	}
	switch e := e.(type) {
	case nil:
		return errors.New("the guard has a nil Evaluator")
	case *Policy: // spares copying the call and the decision
		v.inquiry = g.equip(ctx, &v.ownInquiry, req, &v.recaller)
		return e.decide(ctx, c, v.inquiry, &v.input, &v.Decision)
	default:
		if !joined.refusesByName(c) {
			c.check()
			c.inputSchema() // once, for all the copies of the call
		}
		// Another author's evaluator may keep the context, so this inquiry is not reused.
		v.inquiry = g.equip(ctx, &eval.Inquiry{}, req, &v.recaller)
		if c.compiled != nil {
			v.inquiry.Schema, v.inquiry.SchemaSource = c.compiled.schema, c.compiled.source
		}
		call := *c
		call.link = v.inquiry.With(ctx)
		v.Decision, err = evaluateSafely(call.link, e, call)
		v.inquiry.Close()
		if met := v.inquiry.JudgesMet(); met > 0 && err == nil && c.Target == "" {
			err = current.checkFindable(ctx, &c.Caller, met)
		}
		return err
	}
}

func (g *Guard) equip(ctx context.Context, q *eval.Inquiry, req *request, store *recaller) *eval.Inquiry {
	q.Store, q.RoundsIntegers = store, req.RoundsIntegers
	if g.opts.FindSecrets != nil {
		q.FindSecrets = func(text string) ([][]int, error) { return g.opts.FindSecrets(ctx, text) }
	}
	return q
}

// checkMeans returns an error if the adapter or the store cannot do what the policy asks for around the call.
func (g *Guard) checkMeans(req *request, v *verdict) error {
	switch {
	case req.Preview:
	case !req.ShowsOutput && v.needsOutput():
		return errors.New("the policy's rules need the call's result, and the guard is not shown one; use DoValue instead of Do, or set request.ShowsOutput in the adapter")
	}
	return nil
}

// fill writes the decision's defaults into a copy of the arguments.
func (v *verdict) fill(req *request) (err error) {
	c, decoded := &req.Call, req.Call.decoded
	switch {
	case decoded == nil && req.direct:
		return errors.New("the decision relied on schema defaults, and Call.Args is nil and cannot take them")
	case decoded == nil:
		c.check()
		decoded, _ = jsonval.Clone(c.Args).(map[string]any)
	}
	v.filled = args.Fill(decoded, v.Defaults)
	switch {
	case req.direct:
	case len(c.RawArgs) == 0:
		v.filledRaw, err = json.Marshal(v.filled)
	default:
		v.filledRaw, err = args.FillRaw(c.RawArgs, v.Defaults)
	}
	return err
}
