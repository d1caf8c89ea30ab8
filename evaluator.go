package callgate

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/contain"
	"github.com/callgate/callgate/internal/core/eval"
)

// An Evaluator decides what a caller may do with tools, resources and prompts.
// It keeps no count: it names the limits, and the guard charges them. It must be
// safe for concurrent use and must not change the call's maps. An error or a
// panic refuses the call. For a rule about one tool's arguments, [Check] is simpler.
//
// The guard cannot know which arguments an evaluator reads. So it denies a call
// in which any of them is ambiguous: a repeated key, two keys that differ only by
// letter case, or a value of another type than the tool's schema gives. And if a
// call omits an argument that has a default in the schema, the guard asks again
// with the defaults in Args. Of that answer only a stricter Outcome counts.
//
// An evaluator that wraps a policy has three rules to keep:
//
//   - Pass on the context of Evaluate, through which the policy reads memory, and the call's Target.
//   - Keep the Effects and Defaults of the policy's decision. A call is refused if they are lost.
//     A decision may be reused for another call, unless it depends on memory.
//   - Embed the *Policy itself, or have a method Unwrap() Evaluator. That is how
//     [Guard.Label], [Guard.Usage] and the redaction of log lines find the policy outside a call.
type Evaluator interface {
	// Visible reports whether the caller may see the tool, resource or prompt in a
	// list. The call has no arguments, and a resource's URI may be a template.
	Visible(context.Context, Call) (bool, error)

	// Evaluate judges a call. For a tool, it must say Hidden whenever Visible is false.
	Evaluate(context.Context, Call) (Decision, error)
}

// A Call is one use of a tool, a resource or a prompt. Only Tool is required.
type Call struct {
	// Tool is the tool's name, or as Target says, a resource's URI, or the name of a prompt or a method.
	Tool   string
	Target Target

	// Args are the arguments. Go values are judged as their JSON encoding. Under a
	// guard, an evaluator gets them as encoding/json decodes them: every number is
	// a float64. For integers above 2^53, use [Check].
	Args map[string]any

	Caller Caller

	// RawArgs are the arguments as the client wrote them. They show what decoding
	// loses: a repeated key, and the last digits of a large integer. The guard
	// decodes them if Args is nil.
	RawArgs json.RawMessage

	// Schema, OutputSchema and Annotations are the tool's inputSchema, outputSchema
	// and annotations, decoded. They must not change while a call is judged.
	Schema       map[string]any
	OutputSchema map[string]any
	Annotations  map[string]any

	// Server and Time are set by the guard, from its options and its clock.
	Server string
	Time   time.Time

	tool *adapter.Tool // has Schema prepared, unless that was replaced since
}

// A Target is what a [Call] is for. The zero Target is a tool.
type Target string

// The targets other than a tool.
const (
	TargetResource Target = "resource" // its one argument, "uri", is set by the guard
	TargetPrompt   Target = "prompt"
	TargetMethod   Target = "method" // a request of the protocol that the adapter does not know
)

func (c *Call) setTool(t *adapter.Tool) {
	c.tool, c.Schema, c.OutputSchema, c.Annotations = t, t.Schema, t.OutputSchema, t.Annotations
}

// readInto starts a reading of the call.
func (c *Call) readInto(r *eval.Call) {
	r.Target, r.Name, r.Grant, r.Claims, r.Time = string(c.Target), c.Tool, c.Caller.Grant, c.Caller.Claims, c.Time
	r.Args, r.RawArgs, r.Schema, r.Annotations = c.Args, c.RawArgs, c.Schema, c.Annotations
	if c.tool != nil && eval.SameMap(c.tool.Schema, c.Schema) {
		r.Compiled = c.tool.Compiled()
	}
}

// A Decision is an evaluator's whole answer. The zero Decision denies.
// Decisions may share their slices and their map, so do not change those.
type Decision struct {
	// Outcome is Allowed, Denied, Hidden, or Unapproved to allow the call once a person agrees.
	Outcome Outcome

	// Rule names what decided, and Reason says why in words that the client will see.
	Rule, Reason string

	// Cause is Reason for the audit log. It must not quote an argument's value.
	Cause string

	// Final says that a denial depends on neither memory nor the time. The agent is told not to retry.
	Final bool

	// Limits are charged if the call runs.
	Limits []Limit

	// Effects are the labels to set, the values to remember and the rules for the result.
	Effects []Effect

	// Defaults are the values that the decision assumed for arguments which were
	// not sent, by JSON Pointer ("/timeout"). The handler gets them.
	Defaults map[string]any

	// Policy and Digest tell events which policy decided, and which version of it.
	Policy, Digest string
}

// An Effect is one policy's labels, remembering and result rules for a call. Only a policy can make one.
type Effect = eval.Effect

func (d *Decision) set(v *eval.Verdict) {
	d.Outcome, d.Rule, d.Reason, d.Cause, d.Final = Outcome(v.Outcome), v.Rule, v.Reason, v.Reason, v.Lasting
}

// admits reports whether the call may run, perhaps after a yes.
func (d *Decision) admits() bool { return d.Outcome == Allowed || d.Outcome == Unapproved }

// An Outcome is what became of a call.
type Outcome string

// The outcomes. A handler runs only for Allowed and Withheld.
const (
	Allowed    Outcome = "allowed"
	Denied     Outcome = "denied"     // the policy forbids it
	Hidden     Outcome = "hidden"     // answered as if the tool did not exist
	Limited    Outcome = "limited"    // a limit has no room for now
	Unapproved Outcome = "unapproved" // it needs a yes that was not given
	Error      Outcome = "error"      // it could not be judged
	Withheld   Outcome = "withheld"   // the call ran, and its result was kept from the client
	Pending    Outcome = "pending"    // only in events: the round ended by asking the client for input
)

// evaluate has an evaluator fill in a zero Decision. This package's own
// evaluators share the reading directly, and the others through their context.
func evaluate(ctx context.Context, e Evaluator, call *Call, r *eval.Call, d *Decision) error {
	e = resolve(e, &call.Caller)
	if parts, ok := e.(all); ok {
		return parts.decide(ctx, call, r, d)
	}
	return evaluatePart(ctx, e, call, r, d)
}

// evaluatePart is evaluate for an evaluator that is no All, Select or ByGrant.
func evaluatePart(ctx context.Context, e Evaluator, call *Call, r *eval.Call, d *Decision) (err error) {
	defer contain.Catch("an evaluator", &err)
	switch e := e.(type) {
	case *Policy:
		return e.decide(ctx, r, d)
	case *check:
		return e.decide(ctx, call, r, d)
	case nobody:
		*d, err = e.Evaluate(ctx, Call{})
		return err
	default:
		return consult(ctx, e, call, r, d)
	}
}

// consult asks an evaluator from another package.
func consult(ctx context.Context, e Evaluator, call *Call, r *eval.Call, d *Decision) error {
	if isPolicy(e) { // Rego knows which arguments it reads, and checks those
		return ask(r.Lend(ctx, call.Args), e, *call, d)
	}
	r.Consulted = true
	plain, ambiguous := r.Plain()
	if err := ask(r.Lend(ctx, plain), e, *call, d); err != nil || !d.admits() {
		return err
	}
	if ambiguous != nil {
		d.set(new(eval.Ambiguous(ambiguous.Error())))
		return nil
	}
	for _, completed := range r.Completed(plain, d.Defaults) {
		var again Decision
		if err := ask(r.Lend(ctx, completed), e, *call, &again); err != nil {
			return err
		}
		d.tighten(&again)
	}
	return nil
}

// ask calls Evaluate, and checks the decision.
func ask(loan *eval.Loan, e Evaluator, call Call, d *Decision) (err error) {
	defer loan.End()
	call.Args = loan.Args
	if *d, err = e.Evaluate(loan, call); err != nil || !d.admits() {
		return err
	}
	loan.End()
	if d.Effects, err = loan.Check(d.Effects, d.Defaults); err != nil {
		return fmt.Errorf("%T: %w", e, err)
	}
	for i := 0; i < len(d.Limits) && err == nil; i++ {
		err = d.Limits[i].validate()
	}
	return err
}

// evaluateAlone is the Evaluate method of this package's evaluators, for when another one calls it.
func evaluateAlone(ctx context.Context, e Evaluator, call Call) (d Decision, err error) {
	var own eval.Call
	call.readInto(&own)
	r, loan, err := eval.Borrow(ctx, &own)
	defer loan.Return()
	if err == nil {
		err = evaluate(ctx, e, &call, r, &d)
	}
	if err != nil {
		return Decision{}, err
	}
	d.Effects = loan.Stamp(r, d.Effects, d.Defaults)
	return d, nil
}

// isVisible is Visible with a panic turned into an error.
func isVisible(ctx context.Context, e Evaluator, call Call) (visible bool, err error) {
	defer contain.Catch("an evaluator", &err)
	call.Args, call.RawArgs = nil, nil
	visible, err = resolve(e, &call.Caller).Visible(ctx, call)
	return visible && err == nil, err
}

// isPolicy reports whether e is a JSON or Rego policy itself, and does not merely embed one.
func isPolicy(e Evaluator) bool {
	_, isJSON := e.(*Policy)
	info := eval.AboutOf(e)
	return isJSON || info != nil && info.Policy == e
}
