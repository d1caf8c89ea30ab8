package callgate

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/callgate/callgate/internal/args"
)

// An Evaluator decides what a caller may do. It keeps no count: it names the
// limits, and the guard charges them. It must be safe for concurrent use and
// must not change the call's maps. An error or a panic refuses the call.
type Evaluator interface {
	// Visible reports whether the caller may see the tool. The call has no arguments.
	Visible(context.Context, Call) (bool, error)

	// Evaluate judges a call. It must say Hidden whenever Visible is false.
	Evaluate(context.Context, Call) (Decision, error)
}

// A Call is one use of a tool. Only Tool is required.
type Call struct {
	Tool string

	// Args are the arguments. Go values are judged as their JSON encoding. An
	// evaluator may meet a number as a float64 or as a [json.Number].
	Args map[string]any

	Caller Caller

	// RawArgs are the arguments as the client wrote them. They show what decoding
	// loses: a repeated key, and the last digits of a large integer. The guard
	// decodes them if Args is nil.
	RawArgs json.RawMessage

	// Schema and Annotations are the tool's inputSchema and annotations, decoded.
	Schema      map[string]any
	Annotations map[string]any

	// Time is set by the guard, from its clock.
	Time time.Time

	checked bool  // Args have been held against RawArgs
	flaw    error // what that found
}

// check makes Args exact, and notes whether they leave open what the handler would act on.
func (c *Call) check() {
	if !c.checked && len(c.RawArgs) > 0 {
		c.Args, c.flaw = args.Exact(c.Args, c.RawArgs)
	}
	c.checked = true
}

func (c *Call) isNotObject() bool { return c.flaw != nil && errors.Is(c.flaw, args.ErrNotObject) }

// ambiguity returns why rules that read these arguments cannot judge the call, or nil.
func (c *Call) ambiguity(reads *args.Reads) error {
	switch {
	case reads.Empty():
		return nil
	case c.flaw != nil:
		return c.flaw
	}
	return reads.Check(c.Args, c.Schema)
}

// readInto sets in to the call as paths read it.
func (c *Call) readInto(in *args.Input, defaults map[string]any) {
	in.Args, in.Sent, in.Schema, in.Grant, in.Claims = c.Args, c.Args, c.Schema, c.Caller.Grant, c.Caller.Claims
	if defaults != nil {
		in.Args = args.Fill(c.Args, defaults)
	}
}

// A Decision is an evaluator's answer. The zero Decision denies.
type Decision struct {
	// Outcome is Allowed, Denied, Hidden, or Unapproved to allow the call once a person agrees.
	Outcome Outcome

	// Rule names what decided, and Reason says why in words that the client will see.
	Rule, Reason string

	// Limits are charged if the call runs. Decisions may share the slice, so do not change it.
	Limits []Limit

	// Defaults are the values that the decision assumed for arguments which were
	// not sent, by JSON Pointer ("/timeout"). The handler gets them.
	Defaults map[string]any

	// Policy and Digest tell events which policy decided, and which version of it.
	Policy, Digest string
}

// An Outcome is what became of a call.
type Outcome string

// The outcomes. Only an allowed call runs.
const (
	Allowed    Outcome = "allowed"
	Denied     Outcome = "denied"     // the policy forbids it
	Hidden     Outcome = "hidden"     // answered as if the tool did not exist
	Limited    Outcome = "limited"    // a limit has no room for now
	Unapproved Outcome = "unapproved" // it needs a yes that was not given
	Error      Outcome = "error"      // it could not be judged
	Pending    Outcome = "pending"    // only in events: the round ended by asking the client for input
)

// Rules that belong to the guard and not to a policy.
const (
	ruleArguments = "(arguments)"
	ruleCaller    = "(caller)"
	rulePrompts   = "(prompts)"
	ruleTicket    = "(ticket)"
)

func ambiguous(flaw error) string { return "The arguments are ambiguous: " + flaw.Error() + "." }
