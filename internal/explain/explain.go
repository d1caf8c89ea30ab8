// Package explain judges one call with a real guard and empty counters, and says why it went as it did.
package explain

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/jsonval"
	"github.com/callgate/callgate/internal/policyfile"
	"github.com/callgate/callgate/internal/termtext"
)

// An Explanation is a decision, and why.
type Explanation struct {
	Outcome callgate.Outcome `json:"outcome"`
	Rule    string           `json:"rule,omitempty"`
	File    string           `json:"file,omitempty"`
	Line    int              `json:"line,omitempty"`
	Column  int              `json:"column,omitempty"`
	Reason  string           `json:"reason,omitempty"`

	// Charges and Args are what the call would cost, and what its handler would get
	// if defaults are filled in. For an unapproved call that is after a yes.
	Charges []Charge        `json:"charges"`
	Args    json.RawMessage `json:"args,omitempty"`
}

// A Charge is a cost to one counter.
type Charge struct {
	Counter string         `json:"counter"`
	Cost    json.Number    `json:"cost"`
	Max     json.Number    `json:"max"`
	Window  string         `json:"window"`
	Kind    callgate.Kind  `json:"kind"`
	Scope   callgate.Scope `json:"scope"`
	Per     string         `json:"per,omitempty"`
}

// Call judges a call. If it is allowed, admittedBy is given as the rule that decided.
func Call(ctx context.Context, policy callgate.Evaluator, call callgate.Call, admittedBy callgate.Rule) Explanation {
	x := Explanation{Charges: []Charge{}}
	var event callgate.Event
	guard := callgate.New(policy, &callgate.Options{
		Approve: func(_ context.Context, _ callgate.Call, d callgate.Decision) (bool, error) {
			x.Reason = d.Reason
			return true, nil // to learn what a yes would cost
		},
		Observe: func(_ context.Context, e callgate.Event) { event = e },
		Logger:  slog.New(slog.DiscardHandler), // the event has the error
	})
	reply := guard.Serve(ctx, callgate.Request{Call: call}, func(_ context.Context, a callgate.Admission) callgate.Result {
		x.Args = a.RawArgs
		return callgate.Result{}
	})

	x.Outcome = event.Outcome
	rule := find(policy, event.Rule)
	switch {
	case event.Err != nil:
		x.Reason = event.Err.Error()
	case event.Outcome == callgate.Hidden:
		x.Reason = "The client is told that there is no such tool."
	case reply.Refusal != nil:
		x.Reason = reply.Refusal.Reason
	case event.Approved:
		x.Outcome = callgate.Unapproved
	case rule.Name == "":
		rule = admittedBy
	}
	x.Rule, x.File, x.Line, x.Column = rule.Name, rule.File, rule.Line, rule.Column
	for _, c := range event.Charged {
		x.Charges = append(x.Charges, Charge{
			Counter: c.Key.Counter, Cost: json.Number(c.Cost.String()), Max: json.Number(c.Max.String()),
			Window: policyfile.WindowName(c.Key.Window), Kind: c.Key.Kind, Scope: c.Key.Scope, Per: c.Key.Per,
		})
	}
	return x
}

// find returns a rule with its position, if the policy knows that.
func find(policy callgate.Evaluator, name string) callgate.Rule {
	if p, ok := policy.(interface{ Rules() []callgate.Rule }); ok {
		for _, rule := range p.Rules() {
			if rule.Name == name {
				return rule
			}
		}
	}
	return callgate.Rule{Name: name}
}

var styles = map[callgate.Outcome]termtext.Style{callgate.Allowed: termtext.Green, callgate.Unapproved: termtext.Yellow}

// Text returns the explanation for a terminal.
func (x Explanation) Text(p termtext.Painter) string {
	var b strings.Builder
	b.WriteString(p.Paint(cmp.Or(styles[x.Outcome], termtext.Red), string(x.Outcome)) + "\n")
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&b, "  %-8s %s\n", name+":", termtext.Line(value))
		}
	}
	if x.File == "" {
		field("rule", x.Rule)
	} else {
		field("rule", fmt.Sprintf("%s (%s:%d:%d)", x.Rule, x.File, x.Line, x.Column))
	}
	field("reason", x.Reason)
	field("args", string(x.Args))
	for _, c := range x.Charges {
		if x.Outcome == callgate.Unapproved {
			field("charge", c.String()+", if approved")
		} else {
			field("charge", c.String())
		}
	}
	if len(x.Charges) == 0 {
		field("charge", "nothing")
	}
	return b.String()
}

func (c Charge) String() string {
	period := "per " + c.Window
	if c.Kind == callgate.Concurrent {
		period = "at a time"
	}
	terms := fmt.Sprintf("%s, scope %s", c.Kind, c.Scope)
	if c.Per != "" {
		terms += ", for each " + c.Per
	}
	return fmt.Sprintf("%s to %s, which allows %s %s (%s)", c.Cost, jsonval.Encode(c.Counter), c.Max, period, terms)
}
