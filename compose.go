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
// limits of all. None of the evaluators can loosen what another says. With no
// evaluators, or a nil one, it hides everything.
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
		if !visible && err == nil && !eval.Surveying(ctx) {
			return false, nil
		}
		faults = errors.Join(faults, err)
	}
	return faults == nil, faults
}

func (a all) Evaluate(ctx context.Context, call Call) (Decision, error) {
	parts := a.flatten(&call.Caller, make(all, 0, 8))
	parts.foresee(&call, eval.InquiryIn(ctx))

	joint := Decision{Outcome: Allowed}
	assumed := make([]map[string]any, 0, 8) // the defaults that each part has judged
	var faults error
	for _, e := range parts {
		d, err := evaluateSafely(ctx, e, call)
		assumed = append(assumed, d.Defaults)
		if err != nil {
			faults = errors.Join(faults, err)
			continue
		}
		joint.join(&d)
		joint.Policy, joint.Digest = plus(joint.Policy, d.Policy), plus(joint.Digest, d.Digest)
	}
	if faults == nil && len(joint.Defaults) > 0 && strictness(joint.Outcome) < strictness(Denied) {
		faults = parts.showDefaults(ctx, call, &joint, assumed)
	}
	// An error must not give away that a hidden tool exists.
	if faults != nil && joint.Outcome != Hidden {
		return Decision{}, faults
	}
	return joint, nil
}

// join makes a decision as strict as another, and adds that one's limits and defaults.
func (d *Decision) join(other *Decision) {
	if strictness(other.Outcome) > strictness(d.Outcome) {
		d.Outcome, d.Rule, d.Reason = cmp.Or(other.Outcome, Denied), other.Rule, other.Reason
	}
	d.Limits, d.Defaults = append(d.Limits, other.Limits...), args.Union(d.Defaults, other.Defaults)
}

// showDefaults has each part judge the call again if the handler would get defaults that it has not seen.
// Policies need not see each other's: each has judged the schema's defaults of all that it reads.
func (a all) showDefaults(ctx context.Context, call Call, joint *Decision, assumed []map[string]any) (err error) {
	onlyFromSchema := true
	for i, e := range a {
		onlyFromSchema = onlyFromSchema && (len(assumed[i]) == 0 || eval.AboutOf(e) != nil)
	}
	call.check()
	for range len(a) + 1 {
		defaults, filled := joint.Defaults, call
		filled.Args = args.Fill(call.Args, defaults)
		if len(call.RawArgs) > 0 {
			if filled.RawArgs, err = args.FillRaw(call.RawArgs, defaults); err != nil {
				return err
			}
		}
		for i, e := range a {
			if onlyFromSchema && eval.AboutOf(e) != nil || reflect.DeepEqual(assumed[i], defaults) {
				continue
			}
			d, err := evaluateSafely(ctx, e, filled)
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

// flatten appends the parts for a caller, without any nested All or Select.
func (a all) flatten(caller *Caller, parts all) all {
	for _, e := range a {
		e = resolveSafely(e, caller)
		if nested, ok := e.(all); ok {
			parts = nested.flatten(caller, parts)
		} else {
			parts = append(parts, e)
		}
	}
	return parts
}

// foresee gathers what the parts will ask of memory, so that it is read once for all.
func (a all) foresee(call *Call, q *eval.Inquiry) {
	for _, e := range a {
		switch about := eval.AboutOf(e); {
		case about == nil || len(eval.Declared(about)) == 0:
		case isJSON(e):
			e.(*Policy).foresee(call, q)
		default:
			q.ForeseeNames(eval.Declared(about))
		}
	}
}

// refusesByName reports that a call is sure to be refused, and that no part needs its arguments decoded for it.
func (a all) refusesByName(call *Call) (refuses bool) {
	if call.Args != nil || call.Target != "" {
		return false // there is little to save
	}
	for _, e := range a {
		if !isJSON(e) {
			return false
		}
		refuses = refuses || e.(*Policy).rules.Tool(call.Tool).ByName.Outcome != ""
	}
	return refuses
}

func isJSON(e Evaluator) bool {
	_, ok := e.(*Policy)
	return ok
}

func evaluateSafely(ctx context.Context, e Evaluator, call Call) (d Decision, err error) {
	defer contain.Catch("an evaluator", &err)
	if d, err = e.Evaluate(ctx, call); err == nil && d.inquiry != nil && d.inquiry != eval.InquiryIn(call.linked(ctx)) {
		return Decision{}, errors.New("an evaluator kept a decision from another call, and the policy's rules for memory or results must see each call")
	}
	return d, err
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
		return a + b
	}
	return a + "+" + b
}

type selector func(Caller) Evaluator

func (s selector) Visible(ctx context.Context, call Call) (bool, error) {
	return resolveSafely(s, &call.Caller).Visible(ctx, call)
}

func (s selector) Evaluate(ctx context.Context, call Call) (Decision, error) {
	return resolveSafely(s, &call.Caller).Evaluate(ctx, call)
}

type byGrant map[string]Evaluator

func (b byGrant) Visible(ctx context.Context, call Call) (bool, error) {
	return resolveSafely(b, &call.Caller).Visible(ctx, call)
}

func (b byGrant) Evaluate(ctx context.Context, call Call) (Decision, error) {
	return resolveSafely(b, &call.Caller).Evaluate(ctx, call)
}

// resolve follows Select and ByGrant to the caller's own evaluator.
func resolve(e Evaluator, caller *Caller) Evaluator {
	for {
		switch p := e.(type) {
		case selector:
			e = p(*caller)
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

// resolveSafely is resolve with a panic turned into an evaluator that fails.
func resolveSafely(e Evaluator, caller *Caller) (resolved Evaluator) {
	var err error
	defer func() {
		if err != nil {
			resolved = nobody{err}
		}
	}()
	defer contain.Catch("the function of Select", &err)
	return resolve(e, caller)
}

// isNil is true also of a nil *Policy, which is what a map of policies gives for a missing key.
func isNil(e Evaluator) bool {
	v := reflect.ValueOf(e)
	return e == nil || v.Kind() == reflect.Pointer && v.IsNil()
}

// nobody is the evaluator of a caller who has none, or for whom choosing one failed.
type nobody struct{ err error }

func (n nobody) Visible(ctx context.Context, _ Call) (bool, error) {
	eval.SignUp(ctx, n)
	return false, n.err
}

func (n nobody) Evaluate(ctx context.Context, _ Call) (Decision, error) {
	eval.SignUp(ctx, n)
	if n.err != nil {
		return Decision{}, n.err
	}
	return Decision{Outcome: Hidden, Rule: ruleCaller}, nil
}
