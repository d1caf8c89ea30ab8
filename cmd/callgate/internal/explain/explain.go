// Package explain judges one call with a real guard and an empty store, and says why it went as it did.
package explain

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/vet/stage"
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
	var parts []callgate.Evaluator
	for _, p := range policies {
		parts = append(parts, p.Evaluator)
	}
	x, err := s.play(ctx, callgate.All(parts...))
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
	store := &watchedStore{Store: callgate.NewMemoryStore(nil)}
	played := stage.New(policy, store, nil)
	played.Now = s.Time
	err := s.assume(callgate.WithCaller(ctx, s.Call.Caller), played.Guard)
	store.remembered = nil

	s.Call.Approve = true // to learn what a yes would cost
	s.Call.Result = stage.Result(s.Call.Target, s.Call.Name, s.Result, false)
	seen := played.Play(&s.Call)

	x.Outcome, x.Rule, x.Args, x.Labels, x.Remembered = seen.Outcome, seen.Rule, seen.Admission.RawArgs, seen.Labels, store.remembered
	x.Result, x.ChangedBy, x.Redactions = json.RawMessage(seen.Changed), seen.ChangedBy, seen.Redactions
	// The guard wants every resource's result, for the URIs in it.
	hasRules := s.Call.Target != callgate.TargetResource || seen.Outcome == callgate.Withheld || len(eval.OutputRules(seen.Effects)) > 0
	if seen.Admission.WantsOutput && hasRules && s.Result == nil {
		x.Note = "The policy reads the result. Give one with --result."
	}
	switch {
	case seen.Outcome == callgate.Withheld && s.Result == nil: // All that is known is that the call would run.
		x.Outcome, x.Rule = callgate.Allowed, seen.Question.Rule
	case seen.Err != nil:
		x.Reason = seen.Err.Error()
	case seen.Outcome == callgate.Hidden:
		x.Reason = fmt.Sprintf("The client is told that there is no such %s.", cmp.Or(s.Call.Target, "tool"))
	case seen.Refusal != nil:
		x.Reason = seen.Refusal.Reason
	}
	if x.Outcome == callgate.Allowed && seen.Approved {
		x.Outcome, x.Reason = callgate.Unapproved, seen.Question.Reason
	}
	for _, c := range seen.Charged {
		x.Charges = append(x.Charges, Charge{
			Counter: c.Key.Counter, Cost: json.Number(c.Cost.String()), Max: json.Number(c.Max.String()),
			Window: policyfile.WindowName(c.Key.Window), Kind: c.Key.Kind, Scope: c.Key.Scope, Per: c.Key.Per, Zone: c.Key.Zone,
		})
	}
	return x, err
}
