package callgate

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/contain"
	"github.com/callgate/callgate/internal/core/eval"
)

// All returns an evaluator that gives the strictest of the answers, and the
// limits and effects of all. None of the evaluators can loosen what another says.
// With no evaluators, or a nil one, it hides everything.
//
// Two policies without a "name" that were loaded under one name would vouch for
// each other's remembered values. Every call to such a pair is refused with an error.
func All(evaluators ...Evaluator) Evaluator {
	if len(evaluators) == 0 || slices.ContainsFunc(evaluators, isNil) {
		return nobody{}
	}
	return all(slices.Clone(evaluators))
}

// Select returns an evaluator that picks another for each caller, by role for
// example. A caller who gets nil sees nothing and may call nothing.
func Select(pick func(Caller) Evaluator) Evaluator { return selector(pick) }

// ByGrant is [Select] by the caller's grant. It copies the map.
func ByGrant(evaluators map[string]Evaluator) Evaluator { return byGrant(maps.Clone(evaluators)) }

type all []Evaluator

func (a all) Visible(ctx context.Context, call Call) (bool, error) {
	var faults error
	for _, e := range a {
		visible, err := isVisible(ctx, e, call)
		if !visible && err == nil {
			return false, nil
		}
		faults = errors.Join(faults, err)
	}
	return faults == nil, faults
}

func (a all) Evaluate(ctx context.Context, call Call) (Decision, error) {
	return evaluateAlone(ctx, a, call)
}

func (a all) decide(ctx context.Context, call *Call, r *eval.Call, joint *Decision) (err error) {
	defer contain.Catch("an evaluator", &err)
	parts := a.flatten(&call.Caller, make(all, 0, 8))
	faults := parts.prepareMemory(call, r)
	joint.Outcome = Allowed
	assumed := make([]map[string]any, 0, 8) // the defaults that each part has judged
	for _, e := range parts {
		var d Decision
		if err := evaluatePart(ctx, e, call, r, &d); err != nil {
			faults = errors.Join(faults, err)
			continue
		}
		joint.join(&d)
		joint.Policy, joint.Digest = plus(joint.Policy, d.Policy), plus(joint.Digest, d.Digest)
		assumed = append(assumed, d.Defaults)
	}
	switch {
	case joint.Outcome == Hidden: // an error must not give away that a hidden tool exists
		return nil
	case faults == nil && len(joint.Defaults) > 0 && joint.admits():
		return parts.showDefaults(ctx, *call, r, joint, assumed)
	}
	return faults
}

// join makes a decision as strict as another, and adds that one's limits, effects and defaults.
func (d *Decision) join(other *Decision) {
	d.tighten(other)
	d.Limits, d.Effects, d.Defaults = concat(d.Limits, other.Limits), concat(d.Effects, other.Effects), args.Union(d.Defaults, other.Defaults)
}

func (d *Decision) tighten(other *Decision) {
	if strictness(other.Outcome) > strictness(d.Outcome) {
		d.Outcome, d.Rule, d.Reason, d.Cause = cmp.Or(other.Outcome, Denied), other.Rule, other.Reason, other.Cause
	}
	d.Final = d.Final || other.Final && other.Outcome == Denied
}

// concat joins two slices that must not be changed, and copies only if both have elements.
func concat[T any](a, b []T) []T {
	if len(a) == 0 {
		return b
	}
	return append(slices.Clip(a), b...)
}

// showDefaults has each part judge the call again if the handler would get defaults that it has not seen.
// Policies need not see each other's: each has judged the schema's defaults of all that it reads.
func (a all) showDefaults(ctx context.Context, call Call, r *eval.Call, joint *Decision, assumed []map[string]any) error {
	onlyFromSchema := true
	for i, e := range a {
		onlyFromSchema = onlyFromSchema && (len(assumed[i]) == 0 || readsSchema(e))
	}
	for range len(a) + 1 {
		defaults := joint.Defaults
		var filled *eval.Call
		for i, e := range a {
			if onlyFromSchema && readsSchema(e) || reflect.DeepEqual(assumed[i], defaults) {
				continue
			}
			var d Decision
			var err error
			if filled == nil {
				filled, err = r.With(defaults)
				call.Args, call.RawArgs = filled.Args, filled.RawArgs
			}
			if err == nil {
				err = evaluatePart(ctx, e, &call, filled, &d)
			}
			if err != nil {
				return err
			}
			joint.join(&d)
			assumed[i] = defaults
		}
		if len(joint.Defaults) == len(defaults) {
			return nil
		}
		onlyFromSchema = false
	}
	return errors.New("the evaluators keep adding defaults")
}

func readsSchema(e Evaluator) bool {
	_, isCheck := e.(*check)
	return isCheck || isPolicy(e)
}

// flatten appends the parts for a caller, without any nested All or Select.
func (a all) flatten(caller *Caller, parts all) all {
	for _, e := range a {
		e = resolve(e, caller)
		if nested, ok := e.(all); ok {
			parts = nested.flatten(caller, parts)
		} else {
			parts = append(parts, e)
		}
	}
	return parts
}

// prepareMemory gathers what the parts will ask of memory, so that it is read once
// for all. It fails if they would vouch for each other's values by accident.
func (a all) prepareMemory(call *Call, r *eval.Call) error {
	for i := 0; len(a) > 1 && r.Guard != nil && i < len(a); i++ {
		switch p, isJSON := a[i].(*Policy); {
		case isJSON && p.rules != nil:
			r.Foresee(&p.plan(call.Target, call.Tool, r.Template).Rules)
		case isPolicy(a[i]):
			r.Guard.Memory.AskNames(eval.AboutOf(a[i]).Memory)
		}
	}
	return a.checkApart(&call.Caller)
}

func (a all) checkApart(caller *Caller) error {
	if len(a) < 2 {
		return nil
	}
	policies := make([]*eval.Info, 0, 8)
	for _, e := range a {
		policies = appendPolicies(policies, e, caller)
	}
	for i, p := range policies {
		for _, earlier := range policies[:i] {
			if err := eval.CheckApart(earlier, p); err != nil {
				return err
			}
		}
	}
	return nil
}

// appendPolicies appends the JSON and Rego policies that an evaluator uses for a
// caller. With a nil caller, it appends those that it can list for any.
func appendPolicies(policies []*eval.Info, e Evaluator, caller *Caller) []*eval.Info {
	if caller != nil {
		e = resolve(e, caller)
	}
	var parts []Evaluator
	switch e := e.(type) {
	case all:
		parts = e
	case byGrant:
		parts = slices.Collect(maps.Values(e))
	case interface{ Unwrap() Evaluator }:
		parts = []Evaluator{e.Unwrap()}
	default:
		if !isNil(e) && eval.AboutOf(e) != nil {
			return append(policies, eval.AboutOf(e))
		}
	}
	for _, part := range parts {
		policies = appendPolicies(policies, part, caller)
	}
	return policies
}

func strictness(o Outcome) int {
	switch o {
	case Allowed:
		return 0
	case Unapproved:
		return 1
	case Hidden:
		return 3
	}
	return 2
}

func plus(a, b string) string {
	if a == "" || b == "" {
		return cmp.Or(a, b)
	}
	return a + "+" + b
}

type selector func(Caller) Evaluator

func (s selector) Visible(ctx context.Context, call Call) (bool, error) {
	return isVisible(ctx, s, call)
}

func (s selector) Evaluate(ctx context.Context, call Call) (Decision, error) {
	return evaluateAlone(ctx, s, call)
}

// pick turns a panic into an evaluator that fails.
func (s selector) pick(caller *Caller) (e Evaluator) {
	var err error
	defer func() {
		if err != nil {
			e = nobody{err}
		}
	}()
	defer contain.Catch("the function of Select", &err)
	return s(*caller)
}

type byGrant map[string]Evaluator

func (b byGrant) Visible(ctx context.Context, call Call) (bool, error) {
	return isVisible(ctx, b, call)
}

func (b byGrant) Evaluate(ctx context.Context, call Call) (Decision, error) {
	return evaluateAlone(ctx, b, call)
}

// resolve follows Select and ByGrant to the caller's own evaluator.
func resolve(e Evaluator, caller *Caller) Evaluator {
	for {
		switch p := e.(type) {
		case nil:
			return nobody{errors.New("the guard has a nil Evaluator")}
		case selector:
			e = p.pick(caller)
		case byGrant:
			e = p[caller.Grant]
		default:
			return e
		}
		if isNil(e) {
			return nobody{}
		}
	}
}

// isNil is true also of a nil *Policy, which is what a map of policies gives for a missing key.
func isNil(e Evaluator) bool {
	v := reflect.ValueOf(e)
	return e == nil || v.Kind() == reflect.Pointer && v.IsNil()
}

// nobody is the evaluator of a caller who has none, or for whom choosing one failed.
type nobody struct{ err error }

func (n nobody) Visible(context.Context, Call) (bool, error) { return false, n.err }

func (n nobody) Evaluate(context.Context, Call) (Decision, error) {
	if n.err != nil {
		return Decision{}, n.err
	}
	return Decision{Outcome: Hidden, Rule: ruleCaller, Cause: "The caller has no policy."}, nil
}
