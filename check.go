package callgate

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strings"

	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/match"
)

// Check returns an evaluator for a rule that is easier to write in Go. For each
// call to the tool, it decodes the arguments into a T and calls allow. An error
// denies the call, and the client sees its text. The tool's name may have a *.
//
// It allows every other call, so join it with a policy:
//
//	callgate.All(policy, callgate.Check("refund", checkRefund))
//
// The fields of T are read as a policy's paths are. They have the schema's
// defaults, and a call is denied if the handler could read them otherwise. That
// includes a call that omits a field which the schema lists without a default, since
// the handler then picks a value. Make the field a pointer to allow that. An omitted bool is false.
//
// A field of an integer type gets its number whole, also above 2^53. In an interface a number is a float64.
func Check[T any](tool string, allow func(ctx context.Context, caller Caller, args T) error) Evaluator {
	c := &check{tool: tool, args: eval.ShapeOf(reflect.TypeFor[T]())}
	c.allow = func(ctx context.Context, caller Caller, text []byte) (denial, unfit error) {
		var decoded T
		if err := json.Unmarshal(text, &decoded); err != nil {
			return nil, err
		}
		return allow(ctx, caller, decoded), nil
	}
	return c
}

type check struct {
	tool  string
	args  *eval.Shape
	allow func(ctx context.Context, caller Caller, text []byte) (denial, unfit error)
}

func (*check) Visible(context.Context, Call) (bool, error) { return true, nil }

func (c *check) Evaluate(ctx context.Context, call Call) (Decision, error) {
	return evaluateAlone(ctx, c, call)
}

func (c *check) decide(ctx context.Context, call *Call, r *eval.Call, d *Decision) error {
	d.Outcome = Allowed
	if call.Target != "" || !match.Glob(c.tool, call.Tool) {
		return nil
	}
	versions, defaults, err := r.Versions(c.args)
	if err != nil {
		d.set(new(eval.Ambiguous(err.Error())))
		return nil
	}
	for _, version := range versions {
		switch denial, unfit := c.allow(eval.WithoutLoan(ctx), call.Caller, version); {
		case unfit != nil:
			d.set(new(eval.Ambiguous(misfit(unfit))))
			return nil
		case denial != nil:
			d.Outcome, d.Rule, d.Reason = Denied, "check/"+c.tool, denial.Error()
			return nil
		}
	}
	d.Defaults = defaults
	return nil
}

// misfit words a decoding error without the value that caused it.
func misfit(err error) string {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" && !strings.ContainsAny(wrong.Field, "\n\r") {
		return "args." + clip(wrong.Field) + " is not of the expected type"
	}
	return "a value is not of the expected type or form"
}
