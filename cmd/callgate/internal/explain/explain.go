// Package explain judges one call with a real guard and an empty store, and says why it went as it did.
package explain

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/policyfile"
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

	// Labels and Remembered are what the call would write to memory.
	Labels     []string `json:"labels,omitempty"`
	Remembered []Value  `json:"remembered,omitempty"`

	// Result is the MCP result that the client would get, if the policy changes it.
	Result     json.RawMessage `json:"result,omitempty"`
	ChangedBy  []string        `json:"changed_by,omitempty"`
	Redactions int             `json:"redactions,omitempty"`

	// Note says what could not be tried.
	Note string `json:"note,omitempty"`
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
	Zone    string         `json:"zone,omitempty"`
}

// A Value is something that a memory holds. Its Value is nil for a "remember" without "from".
type Value struct {
	Memory string `json:"memory"`
	Value  any    `json:"value,omitempty"`
}

// A Policy is an evaluator. For a JSON policy, AdmittedBy is the rule that lets the tool past "default".
type Policy struct {
	callgate.Evaluator
	AdmittedBy callgate.Rule
}

// Explain judges the call by all of the policies. The error is for an assumption that they do not allow.
func (s Scene) Explain(ctx context.Context, policies []Policy) (Explanation, error) {
	joint := policies[0].Evaluator
	if len(policies) > 1 {
		var parts []callgate.Evaluator
		for _, p := range policies {
			parts = append(parts, p.Evaluator)
		}
		joint = callgate.All(parts...)
	}
	x, err := s.play(ctx, joint)
	if err != nil {
		return x, err
	}
	rule := callgate.Rule{Name: x.Rule}
	for _, p := range policies {
		if x.Outcome == callgate.Allowed && x.Rule == "" && p.AdmittedBy.Name != "" {
			rule = p.AdmittedBy
			break
		}
		// Several policies may have a rule of this name. The position is that of the first policy which, alone, decides the same.
		if own, has := find(p.Evaluator, x.Rule); has {
			rule = own
			if alone, _ := s.play(ctx, p.Evaluator); alone.Rule == x.Rule && alone.Outcome == x.Outcome {
				break
			}
		}
	}
	x.Rule, x.File, x.Line, x.Column = rule.Name, rule.File, rule.Line, rule.Column
	return x, nil
}

// find returns a rule with its position, if the policy knows that.
func find(policy callgate.Evaluator, name string) (_ callgate.Rule, has bool) {
	if p, ok := policy.(interface{ Rules() []callgate.Rule }); ok {
		for _, rule := range p.Rules() {
			if rule.Name == name {
				return rule, true
			}
		}
	}
	return callgate.Rule{}, false
}

// play judges the call. If the policy rejects an assumed label or value, play still judges the call, and also returns that error.
func (s Scene) play(ctx context.Context, policy callgate.Evaluator) (Explanation, error) {
	x := Explanation{Charges: []Charge{}}
	var event *callgate.Event
	var asked callgate.Decision
	store := &watchedStore{Store: callgate.NewMemoryStore(nil)}
	guard := callgate.New(policy, &callgate.Options{
		Store: store,
		Now:   func() time.Time { return s.Call.Time },
		Approve: func(_ context.Context, _ callgate.Call, d callgate.Decision) (bool, error) {
			asked = d
			return true, nil // to learn what a yes would cost
		},
		Observe: func(_ context.Context, e callgate.Event) { event = &e },
		Logger:  slog.New(slog.DiscardHandler), // the event has the error

		StoreTimeout: time.Minute, // a busy machine must not change the answer
	})
	err := s.assume(callgate.WithCaller(ctx, s.Call.Caller), guard)
	store.remembered = nil

	reply, refusal := guard.Serve(ctx, s.Call, adapter.Request{}, func(_ context.Context, a adapter.Admission) adapter.Result {
		x.Args = a.RawArgs
		if a.WantsOutput && s.Result == nil {
			x.Note = "The policy reads the result. Give one with --result."
		}
		return adapter.Result{Output: s.output()}
	})
	if event == nil {
		x.Outcome, x.Reason = callgate.Allowed, fmt.Sprintf("The policy does not judge %ss.", s.Call.Target)
		return x, err
	}

	x.Outcome, x.Rule, x.Labels, x.Redactions = event.Outcome, event.Rule, event.Labels, event.Redactions
	x.Result, x.ChangedBy, x.Remembered = json.RawMessage(reply.Output), event.ChangedBy, store.remembered
	switch {
	case event.Outcome == callgate.Withheld && s.Result == nil: // All that is known is that the call would run.
		x.Outcome, x.Rule = callgate.Allowed, asked.Rule
	case event.Err != nil:
		x.Reason = event.Err.Error()
	case event.Outcome == callgate.Hidden:
		x.Reason = fmt.Sprintf("The client is told that there is no such %s.", cmp.Or(s.Call.Target, "tool"))
	case refusal != nil:
		x.Reason = refusal.Reason
	}
	if x.Outcome == callgate.Allowed && event.Approved {
		x.Outcome, x.Reason = callgate.Unapproved, asked.Reason
	}
	for _, c := range event.Charged {
		x.Charges = append(x.Charges, Charge{
			Counter: c.Key.Counter, Cost: json.Number(c.Cost.String()), Max: json.Number(c.Max.String()),
			Window: policyfile.WindowName(c.Key.Window), Kind: c.Key.Kind, Scope: c.Key.Scope, Per: c.Key.Per, Zone: c.Key.Zone,
		})
	}
	return x, err
}
