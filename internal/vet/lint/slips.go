package lint

import (
	"math"
	"slices"

	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/policyfile"
)

// checkOmitted reports a deny_if or approve_if against empty text, which a call avoids by omitting the argument.
func (l *linter) checkOmitted(e *policyfile.Entry, t *tool) {
	conditions := single(e.Conditions)
	if slices.Contains(t.require, e) || slices.ContainsFunc(conditions, func(c cond.Condition) bool { return c.Op == "exists" }) {
		return
	}
	for _, c := range conditions {
		a := t.argument(c.Path)
		if c.Op == "regex" && a.leftOpen && a.optional && a.eval(c, "", jsonval.False) == jsonval.True && a.eval(c, nil, jsonval.True) == jsonval.False && !t.stops(a, nil) {
			l.report(Omitted, e.Rule, []*tool{t}, `a call that omits %s slips past: it is optional and has no default; require it, or add an "exists" condition if that is meant`, a.path.Text)
		}
	}
}

// stops reports whether a call with the sample is sure to be refused or asked about.
func (t *tool) stops(a *argument, s sample) bool {
	return a.refuser(s, t.require, slices.Concat(t.denyIf, t.approveIf)) != nil
}

var negations = map[string]string{"eq": "neq", "neq": "eq", "in": "not_in", "not_in": "in", "gt": "lte"}

// checkFractions reports a rule against a whole number n that lets n.5 through,
// where the schema says "number". A handler that wants an integer cuts that down to n.
func (l *linter) checkFractions(e *policyfile.Entry, t *tool) {
	// What refuses a call: a deny_if that is true, or a require that is false.
	refusing, ops := jsonval.True, []string{"eq", "in", "lte"}
	if slices.Contains(t.require, e) {
		refusing, ops = jsonval.False, []string{"neq", "not_in"}
	}
	for _, c := range single(e.Conditions) {
		a := t.argument(c.Path)
		op := c.Op
		if c.Not {
			op = negations[op]
		}
		if !slices.Contains(ops, op) || c.From != nil || !a.schema.Allows("number") || a.isDiscrete() {
			continue
		}
		values := named(c)
		if op == "lte" && jsonval.Of(c.Value).Float > 0 { // "lte 0" is how to say "not positive"
			values = []any{c.Value}
		}
		for _, value := range values {
			v := jsonval.Of(value)
			if v.Kind != jsonval.Number || v.IsFraction() {
				continue
			}
			fraction := v.Float + math.Copysign(0.5, v.Float)
			if fraction == v.Float || a.eval(c, fraction, refusing.Not()) == refusing || t.stops(a, fraction) {
				continue
			}
			l.report(Fraction, e.Rule, []*tool{t}, `%s slips past, and a handler that reads %s as an integer takes it for %s; make its type "integer", or test a range`,
				brief(fraction), a.path.Text, brief(value))
			break
		}
	}
}

func (a *argument) isDiscrete() bool {
	step := keyword(a.schema, "multipleOf")
	return choices(a.schema) != nil || step.Kind == jsonval.Number && !step.IsFraction()
}
