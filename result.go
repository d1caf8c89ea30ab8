package callgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/callgate/callgate/internal/core/contain"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/output"
)

// Redact applies the policy's redactions and size bounds to the params of a
// progress or log notification, which are a JSON object. It returns the JSON to send.
// After an error, send nothing. The adapters call it; a server's author need not.
//
// With the context of a guarded handler, the rules are those of its call, also
// after the call has ended. Otherwise they are the redactions of all_tools, which
// the guard finds by asking its evaluator about the method notifications/message.
func (g *Guard) Redact(ctx context.Context, session, params string) (_ string, err error) {
	defer contain.Catch("a rule for the result", &err)
	if g.opts.DryRun {
		return params, nil
	}
	rules, err := g.noticeRules(ctx, session)
	if err != nil {
		return "", err
	} else if len(rules) == 0 {
		return params, nil
	}
	changed, _, withheld := output.Parse(output.Notice, params, false).Apply(rules, g.scanner(context.WithoutCancel(ctx)), nil)
	if withheld != nil {
		return "", errors.Join(errors.New(withheld.Why), withheld.Cause)
	}
	return cmp.Or(changed, params), nil
}

func (g *Guard) noticeRules(ctx context.Context, session string) (rules output.Rules, err error) {
	if h := g.handlerOf(ctx); h != nil {
		for ; h != nil; h = g.handlerOf(h.Context) { // Do may run inside a handler
			rules = append(rules, eval.OutputRules(h.effects)...)
		}
		return rules, nil
	}
	r := g.newRequest()
	defer r.free()
	r.call, r.Session = Call{Target: TargetMethod, Tool: "notifications/message"}, session
	if refusal := r.identify(ctx); refusal != nil {
		return nil, refusal.err
	}
	err = r.evaluate(ctx)
	if r.reading.Consulted { // a wrapper may have answered without asking its policy
		for _, info := range appendPolicies(nil, g.evaluator(), &r.call.Caller) {
			err = errors.Join(err, evaluate(ctx, info.Policy.(Evaluator), &r.call, &r.reading, new(Decision)))
		}
	}
	return eval.OutputRules(concat(r.decision.Effects, r.shared.Given)), err // whatever the outcome
}

// scanner returns [Options.FindSecrets] for one context, or nil.
func (g *Guard) scanner(ctx context.Context) detect.Scanner {
	if g.opts.FindSecrets == nil {
		return nil
	}
	return func(text string) ([][]int, error) { return g.opts.FindSecrets(ctx, text) }
}

// output returns what the handler gave as JSON, and which message of the protocol that is.
func (r *request) output() (string, output.Shape) {
	switch text := r.result.Output; {
	case r.result.Err != nil:
		return cmp.Or(text, errorObject(r.result.Err.Error())), output.Error
	case r.direct:
		return text, output.Tool
	case r.Preview:
		return text, output.Completion
	case r.call.Target == TargetResource:
		return text, output.Resource
	case r.call.Target == TargetPrompt:
		return text, output.Prompt
	case r.call.Target == TargetMethod:
		return text, output.Notice
	default:
		return text, output.Tool
	}
}

func (r *request) applyEffects(ctx context.Context) (_ eval.Inspection, err error) {
	defer contain.Catch("a rule for the result", &err)
	text, shape := r.output()
	size := len(text)
	for _, apart := range r.result.Texts {
		size += len(apart)
	}
	// A call that was cancelled must still set its labels.
	done, err := output.Reserve(context.WithoutCancel(ctx), size)
	if err != nil {
		return eval.Inspection{}, err
	}
	defer done()
	failed := r.ending != Succeeded && r.ending != NeedsInput
	reply := eval.Reply{
		Output: output.Parse(shape, text, failed), Schema: r.call.OutputSchema,
		Succeeded: r.ending == Succeeded, Failed: failed, Preview: r.Preview,
	}
	if r.result.Texts != nil {
		reply.Output = reply.Output.Beside(r.result.Texts)
	}
	if shape == output.Resource {
		if reply.Output, err = r.judgeContents(ctx, reply.Output); err != nil {
			return eval.Inspection{}, err
		}
	}
	x := r.effects.Inspect(ctx, &r.shared, &reply)
	if shape == output.Resource { // the labels of the URIs that came back
		x.Writes = append(x.Writes, slices.DeleteFunc(r.effects.EarlyLabels(), func(l memory.Item) bool { return slices.Contains(r.written, l) })...)
	}
	return x, nil
}

// returnsURIs reports whether the result names resources, which may be others than the one that was asked for.
func (r *request) returnsURIs() bool {
	return r.call.Target == TargetResource && !r.direct && !r.Preview
}

// judgeContents drops the contents that the caller could not have read without more
// ado, such as one file of a folder. The call takes on the effects of the others.
func (r *request) judgeContents(ctx context.Context, result output.Output) (output.Output, error) {
	denied := map[string]bool{}
	for _, uri := range result.URIs() {
		if uri == "" || uri == r.call.Tool {
			continue
		}
		call, reading := r.call, &eval.Call{Guard: &r.shared}
		call.Tool, call.Args = uri, map[string]any{"uri": eval.BareURI(uri)}
		call.readInto(reading)
		var d Decision
		if err := evaluate(ctx, r.guard.evaluator(), &call, reading, &d); err != nil {
			return result, fmt.Errorf("judging a returned URI: %w", err)
		}
		// The call's yes and its charges cover another spelling of its own URI, and nothing else.
		approved := d.Outcome == Unapproved && r.round.approved && call.Args["uri"] == r.call.Args["uri"]
		denied[uri] = d.Outcome != Allowed && !approved || slices.ContainsFunc(d.Limits, func(l Limit) bool {
			return !slices.ContainsFunc(r.decision.Limits, func(paid Limit) bool { return paid.Rule == l.Rule && paid.Counter == l.Counter })
		})
		for i := 0; i < len(d.Effects) && !denied[uri]; i++ {
			if _, ambiguous, err := r.effects.Add(ctx, d.Effects[i], reading); ambiguous != nil || err != nil {
				return result, errors.Join(ambiguous, err)
			}
		}
	}
	if len(denied) == 0 {
		return result, nil
	}
	return result.Without(func(uri string) bool { return denied[uri] }), nil
}

// redactPanic, when deferred, redacts a handler's panic, whose text a recovering server sends to the client.
func (r *request) redactPanic(ctx context.Context) {
	if r.ending != Panicked || !r.effects.NeedsOutput() {
		return
	}
	value := recover()
	if value == nil {
		return
	}
	x := r.effects.Inspect(ctx, &r.shared, &eval.Reply{Output: output.Parse(output.Error, errorObject(fmt.Sprint(value)), true), Preview: true})
	switch {
	case x.Withheld != nil:
		panic("callgate: the policy withheld the text of this panic")
	case x.Output != "":
		panic(jsonval.Text(x.Output).Get("message").Unquote())
	}
	panic(value)
}

func errorObject(message string) string {
	return `{"code":-32603,"message":` + string(jsonval.Encode(message)) + `}`
}

// A redactedError stands in for a handler's error whose text the policy changed.
// It does not unwrap, so that nothing finds its way back to that text.
type redactedError struct {
	message  string
	original error
}

func (e *redactedError) Error() string        { return e.message }
func (e *redactedError) Is(target error) bool { return errors.Is(e.original, target) }
