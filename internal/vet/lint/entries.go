package lint

import (
	"slices"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/policyfile"
)

// checkEntries reports the entries of a block that always or never refuse, or that a call can slip past.
func (l *linter) checkEntries(b *policyfile.Block, tools []*tool) {
	for _, e := range entriesOf(b) {
		if l.faulty[e.Rule] || l.reportNeverFires(e, tools) {
			continue
		}
		for _, t := range tools {
			if !l.reportNeverPasses(e, t) {
				l.checkOmitted(e, t)
				l.checkFractions(e, t)
			}
		}
	}
}

// reportNeverFires reports a deny_if or approve_if that can fire for none of its tools.
func (l *linter) reportNeverFires(e *policyfile.Entry, tools []*tool) bool {
	var why string
	for _, t := range tools {
		why = t.whyNeverFires(e)
		if why == "" {
			return false
		}
	}
	l.report(NeverFires, e.Rule, tools, "the rule can never fire: %s", why)
	return true
}

// whyNeverFires returns why an entry cannot fire for the tool, or "". It does not
// trust the schema's enum or bounds, since a server need not enforce them.
func (t *tool) whyNeverFires(e *policyfile.Entry) string {
	earlier := slices.Concat(t.denyIf, t.approveIf)
	i := slices.Index(earlier, e)
	if i < 0 {
		return ""
	}
	if rule := t.asksBefore(e); rule != "" && i >= len(t.denyIf) {
		return rule + " already asks about every call"
	}
	for _, c := range single(e.Conditions) {
		a := t.argument(c.Path)
		samples, complete := t.samples(a)
		why := "no value of " + a.path.Text + " meets its conditions"
		except := ""
		for _, s := range samples {
			answer := a.holds(e, s, jsonval.True)
			if !complete || answer == jsonval.False {
				continue
			}
			// Doubt of an omitted value is not what an entry was written for, unless it says so with "exists".
			if s == nil && a.leftOpen {
				complete = answer == jsonval.Maybe
				if a.optional {
					except = ", except for a call that omits it"
				}
				continue
			}
			first := a.refuser(s, t.require, earlier[:i])
			complete = first != nil
			if complete {
				why = "each " + a.path.Text + " that it would catch is caught first, as by " + first.Rule
			}
		}
		if complete {
			return why + except
		}
	}
	return ""
}

// asksBefore returns the rule that asks about every call before an approve_if has its turn, or "". Nil stands for the last turn.
func (t *tool) asksBefore(e *policyfile.Entry) string {
	for _, b := range t.blocks {
		if b.Action == "require_approval" {
			return b.Rule + "/action"
		}
		for i, other := range b.ApproveIf {
			if &b.ApproveIf[i] == e {
				return ""
			}
			if len(other.Conditions) == 0 {
				return other.Rule
			}
		}
	}
	return ""
}

// reportNeverPasses reports a require or deny_if that, together with the entries before it, refuses every call.
func (l *linter) reportNeverPasses(e *policyfile.Entry, t *tool) bool {
	all := slices.Concat(t.require, t.denyIf)
	i := slices.Index(all, e)
	if i < 0 {
		return false
	}
	// passes asks whether a sample gets past the entries from first up to end.
	passes := func(a *argument, first, end int) func(sample) bool {
		split := min(max(len(t.require), first), end)
		return func(s sample) bool { return a.valid(s) && a.refuser(s, all[first:split], all[split:end]) == nil }
	}
	for _, c := range single(e.Conditions) {
		a := t.argument(c.Path)
		samples, complete := t.samples(a)
		if !complete || slices.ContainsFunc(samples, passes(a, 0, i+1)) || !slices.ContainsFunc(samples, passes(a, 0, i)) {
			continue
		}
		switch {
		case a.fault != nil:
			l.report(NeverPasses, e.Rule, []*tool{t}, "no call can pass: the schema has no %s, and the rule refuses a call without it", a.path.Text)
		case slices.ContainsFunc(samples, passes(a, i, i+1)):
			l.report(NeverPasses, e.Rule, []*tool{t}, "no call can pass: the rule refuses each %s that the other rules allow", a.path.Text)
		default:
			l.report(NeverPasses, e.Rule, []*tool{t}, "no call can pass: the rule refuses each %s that the schema allows", a.path.Text)
		}
		return true
	}
	return false
}
