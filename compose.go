package callgate

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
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
func ByGrant(evaluators map[string]Evaluator) Evaluator {
	evaluators = maps.Clone(evaluators)
	return Select(func(c Caller) Evaluator { return evaluators[c.Grant] })
}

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
	joint := Decision{Outcome: Allowed}
	var faults error
	for _, e := range a {
		d, err := evaluateSafely(ctx, e, call)
		if err != nil {
			faults = errors.Join(faults, err)
			continue
		}
		if strictness(d.Outcome) > strictness(joint.Outcome) {
			joint.Outcome, joint.Rule, joint.Reason = cmp.Or(d.Outcome, Denied), d.Rule, d.Reason
		}
		joint.Limits = append(joint.Limits, d.Limits...)
		joint.Defaults = union(joint.Defaults, d.Defaults)
		joint.Policy, joint.Digest = plus(joint.Policy, d.Policy), plus(joint.Digest, d.Digest)
	}
	// An error must not give away that a hidden tool exists.
	if faults != nil && joint.Outcome != Hidden {
		return Decision{}, faults
	}
	return joint, nil
}

func evaluateSafely(ctx context.Context, e Evaluator, call Call) (d Decision, err error) {
	defer catch("an evaluator", &err)
	return e.Evaluate(ctx, call)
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
	return s.pick(call.Caller).Visible(ctx, call)
}

func (s selector) Evaluate(ctx context.Context, call Call) (Decision, error) {
	return s.pick(call.Caller).Evaluate(ctx, call)
}

func (s selector) pick(c Caller) Evaluator {
	if e := s(c); !isNil(e) {
		return e
	}
	return nobody{}
}

// isNil is true also of a nil *Policy, which is what a map of policies gives for a missing key.
func isNil(e Evaluator) bool {
	v := reflect.ValueOf(e)
	return e == nil || v.Kind() == reflect.Pointer && v.IsNil()
}

// nobody is the evaluator of a caller who has none.
type nobody struct{}

func (nobody) Visible(context.Context, Call) (bool, error) { return false, nil }

func (nobody) Evaluate(context.Context, Call) (Decision, error) {
	return Decision{Outcome: Hidden, Rule: ruleCaller}, nil
}
