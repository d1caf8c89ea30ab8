package callgate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/store"
)

// A Refusal says why a call did not run, or why its result was withheld. It is the error that [Guard.Do] returns.
type Refusal struct {
	ID      string // as in the call's [Event] and its line in the audit log
	Tool    string
	Outcome Outcome
	Rule    string
	Reason  string

	// RetryAfter is how long a Limited call must wait, rounded up to whole seconds.
	RetryAfter time.Duration

	target  Target
	mayPass bool     // the same call may be allowed later, or after another call
	cause   string   // for the audit log
	labels  []string // those that the policy found set
	err     error
}

// Error returns text that a model can act on: what was refused, why, and how
// long to wait. It is safe to send to the client.
func (r *Refusal) Error() string {
	name, reason := syntax.Quote(r.Tool), eval.Sentence(r.Reason)
	call := "The call to " + name
	if r.target != "" {
		call = "The request for the " + string(r.target) + " " + name
	}
	switch r.Outcome {
	case Hidden:
		return fmt.Sprintf("%s %s not found", cmp.Or(r.target, "tool"), name)
	case Limited:
		return fmt.Sprintf("%s was not run: it is over a limit. %sRetry in %d s.", call, reason, r.retrySeconds())
	case Unapproved:
		return fmt.Sprintf("%s was not run: it was not approved. %sTell the user instead of retrying.", call, reason)
	case Withheld:
		return fmt.Sprintf("%s did run, but the policy withheld its result. %sWhatever it did has been done, so do not repeat it for that.", call, reason)
	case Error:
		return call + " was not run: the server could not check it against its policy. Try again later."
	}
	if r.mayPass {
		return strings.TrimSpace(call + " was not run: the policy denied it. " + reason)
	}
	return call + " was not run: the policy denied it. " + reason + "Do not retry it unchanged."
}

// Unwrap returns what went wrong when the outcome is [Error], or a result could not be checked. That is not for the client's eyes.
func (r *Refusal) Unwrap() error { return r.err }

// Meta returns the _meta of the tool result that carries the refusal.
func (r *Refusal) Meta() map[string]any {
	fields := map[string]any{"outcome": string(r.Outcome)}
	if r.ID != "" {
		fields["id"] = r.ID
	}
	if r.Rule != "" {
		fields["rule"] = r.Rule
	}
	if r.Outcome == Limited {
		fields["retry_after_seconds"] = r.retrySeconds()
	}
	return map[string]any{"callgate/refusal": fields}
}

// Code returns the code of the JSON-RPC error that refuses a resource or a prompt. Its
// message is [Refusal.Error], and unless the outcome is Hidden its data is [Refusal.Meta].
// A refused tool call is not such an error, but a result with isError that has the same two parts.
func (r *Refusal) Code() int {
	switch r.Outcome {
	case Hidden:
		return -32602 // invalid params, as for something that does not exist
	case Error:
		return -32603 // internal error
	}
	return -31000 // outside the range that JSON-RPC and MCP reserve
}

func (r *Refusal) retrySeconds() int64 { return int64(r.RetryAfter / time.Second) }

// Rules that belong to the guard and not to a policy.
const (
	ruleCaller  = "(caller)"
	rulePrompts = "(prompts)"
	ruleTicket  = "(ticket)"
)

const storeFailed = "The store failed."

// refuse returns a refusal whose reason is in the guard's own words, and so may be logged.
func (c *Call) refuse(outcome Outcome, rule, reason string) *Refusal {
	return &Refusal{Tool: c.Tool, Outcome: outcome, Rule: rule, Reason: reason, cause: reason, target: c.Target}
}

// heldBack returns a refusal by the decision's rule.
func (r *request) heldBack(outcome Outcome, reason, cause string) *Refusal {
	refusal := r.call.refuse(outcome, r.decision.Rule, reason)
	refusal.cause, refusal.mayPass = cause, !r.decision.Final
	if refusal.mayPass {
		refusal.labels = slices.Sorted(maps.Keys(r.shared.Memory.SetLabels()))
	}
	return refusal
}

func (r *request) denial() *Refusal {
	d := &r.decision
	refusal := r.heldBack(cmp.Or(d.Outcome, Denied), d.Reason, d.Cause)
	for _, name := range refusal.labels {
		if end := r.shared.Memory.SetLabels()[name]; !end.IsZero() {
			end = end.Add(time.Minute - 1).UTC()
			refusal.Reason = fmt.Sprintf("%sThe label %q ends at %s.", eval.Sentence(refusal.Reason), name, end.Format("2006-01-02 15:04 MST"))
		}
	}
	return refusal
}

func (c *Call) limited(rule, reason string, wait time.Duration) *Refusal {
	r := c.refuse(Limited, rule, reason)
	r.RetryAfter = max(time.Second, (wait + time.Second - 1).Truncate(time.Second))
	return r
}

func (c *Call) ambiguous(why error) *Refusal {
	v := eval.Ambiguous(why.Error())
	return c.refuse(Denied, v.Rule, v.Reason)
}

// fail returns the refusal of a call that could not be judged. Its error may quote an argument, so the audit log gets only the cause.
func (c *Call) fail(cause string, err error) *Refusal {
	switch {
	case errors.Is(err, memory.ErrNoStore):
		cause = "The guard has no store."
	case errors.Is(err, store.ErrFull):
		cause = "The store has no room for this grant."
	}
	return &Refusal{Tool: c.Tool, Outcome: Error, target: c.Target, cause: cause, err: err}
}

func (c *Call) withheld(rule, reason string, err error) *Refusal {
	r := c.refuse(Withheld, rule, cmp.Or(reason, "The server could not finish checking it."))
	if r.err = err; rule != "" && rule[0] != '/' { // Rego may have built the rule from an argument
		r.cause = "A rule for the result withheld it."
	}
	return r
}
