package callgate

import (
	"context"
	"errors"
	"maps"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/output"
)

// Do judges a call, and runs it if it is allowed. It returns run's error, or
// else a [*Refusal]. It needs no SDK, and it checks also when it is called from
// inside a guarded handler. It has no result to show the guard, so it refuses a
// call whose rules need one; use [DoValue] for those.
//
// A call.Caller that is not zero wins over [Options.Identify]. If the decision
// relied on defaults from call.Schema, Do writes them into call.Args first.
func (g *Guard) Do(ctx context.Context, call Call, run func(context.Context) error) error {
	j := g.directJournal(ctx, &call)
	defer g.recycle(j)
	g.serve(ctx, j, func(ctx context.Context, a *adapter.Admission, r *adapter.Result) {
		if a.Args != nil {
			maps.Copy(call.Args, a.Args)
		}
		r.Err = run(ctx)
	})
	if j.reply.Refusal != nil {
		return j.reply.Refusal
	}
	return j.handling.result.Err
}

// DoValue is [Guard.Do] for a function that has a result, to which the policy's
// rules for results apply. They see a string or a []byte as text, and any other
// value as its JSON, in which bytes are base64 and so are not searched. A value that
// they change is decoded from that JSON again, with a [json.Number] for a number in an any.
// If there are such rules, an error comes without its value.
func DoValue[T any](ctx context.Context, g *Guard, call Call, run func(context.Context) (T, error)) (value T, err error) {
	var none T
	j := g.directJournal(ctx, &call)
	defer g.recycle(j)
	j.req.ShowsOutput = true
	g.serve(ctx, j, func(ctx context.Context, a *adapter.Admission, r *adapter.Result) {
		maps.Copy(call.Args, a.Args)
		value, err = run(ctx)
		if err != nil && j.verdict.needsOutput() && !g.opts.DryRun {
			value = none
		}
		r.Err = err
		if err == nil && a.WantsOutput {
			r.Output = output.OfValue(value)
		}
	})
	reply := &j.reply
	switch {
	case reply.Refusal != nil:
		return none, reply.Refusal
	case reply.Output == "":
		return value, err
	case err != nil:
		return none, &redactedError{message: jsonval.Text(reply.Output).Get("message").Unquote(), original: err}
	}
	if value, err = output.ToValue(reply.Output, value); err != nil {
		return none, call.withheld("", "", err)
	}
	return value, nil
}

func (g *Guard) directJournal(ctx context.Context, call *Call) *journal {
	j := g.newJournal()
	j.req.Call = *call
	// From an mcp-go resource or prompt, count in the same session as the connection's tool calls.
	j.req.Session, j.req.direct = sessionID(ctx), true
	return j
}

// A redactedError stands in for a handler's error whose text the policy changed.
// It does not unwrap, so that nothing finds its way back to that text.
type redactedError struct {
	message  string
	original error
}

func (e *redactedError) Error() string        { return e.message }
func (e *redactedError) Is(target error) bool { return errors.Is(e.original, target) }
