package eval

import (
	"cmp"
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/policyfile"
)

// The outcomes that rules can give, spelled as package callgate spells them.
const (
	Allowed    = "allowed"
	Denied     = "denied"
	Hidden     = "hidden"
	Unapproved = "unapproved"
)

// A Verdict is what rules say of a call.
type Verdict struct {
	Outcome, Rule, Reason string

	// Lasting says that a denial depends on neither memory nor the time, so a retry would meet it too.
	Lasting bool
}

// Admits reports whether the call may run, perhaps after a yes.
func (v *Verdict) Admits() bool { return v.Outcome == Allowed || v.Outcome == Unapproved }

// RuleArguments is the rule that denies arguments which cannot be judged.
const RuleArguments = "(arguments)"

// Ambiguous returns the denial of arguments that a handler may read otherwise than the rules.
func Ambiguous(why string) Verdict {
	return Verdict{Denied, RuleArguments, "The arguments are ambiguous: " + why + ".", true}
}

// Rules are the blocks that apply to one name, joined into flat lists.
type Rules struct {
	// ByName is the verdict, if the name alone refuses. RefusesAll says that no call could pass.
	ByName     Verdict
	RefusesAll bool

	// HidesByCaller says that [Rules.Hidden] may hide the tool from some callers.
	HidesByCaller bool

	Reads args.Reads

	steps      []step // in the order in which they are judged
	effects    effects
	given      []Effect          // the effects, as a decision carries them
	asksMemory []*cond.Condition // those that do not wait for the result
	zone       *time.Location    // nil unless a rule reads the time
}

// EffectsOnly returns the rules of a block that has nothing but effects.
func EffectsOnly(b *policyfile.Block) *Rules {
	r := &Rules{}
	r.join("", time.UTC, []*policyfile.Block{b})
	return r
}

// OnlyLimit returns rules that read a call for one limit, and that limit.
func OnlyLimit(l policyfile.Limit, zone *time.Location) (*Rules, *policyfile.Limit) {
	r, b := &Rules{}, &policyfile.Block{Limits: []policyfile.Limit{l}}
	r.join("", zone, []*policyfile.Block{b})
	return r, &b.Limits[0]
}

func (r *Rules) join(noun string, zone *time.Location, blocks []*policyfile.Block) {
	for _, b := range blocks {
		r.steps = appendSteps(r.steps, requiring, b.Require...)
		r.steps = appendSteps(r.steps, denying, b.DenyIf...)
		if b.Action == "require_approval" {
			r.steps = appendSteps(r.steps, asking, policyfile.Entry{Rule: b.Rule + "/action", Reason: cmp.Or(b.Reason, "Every call to this "+noun+" needs approval.")})
		}
		r.steps = appendSteps(r.steps, asking, b.ApproveIf...)
		r.effects.add(&b.Effects)
		for i := range b.Limits {
			for _, path := range b.Limits[i].NoteReads(&r.Reads) {
				if path.From(args.FromHour, args.FromWeekday) {
					r.zone = zone
				}
			}
		}
		for _, w := range b.Remember {
			r.Reads.AddPath(w.From, args.Value)
		}
		for _, conditions := range b.Conditions() {
			r.note(conditions, zone)
		}
	}
	slices.SortStableFunc(r.steps, func(a, b step) int { return cmp.Compare(a.kind, b.kind) })
	r.RefusesAll = slices.ContainsFunc(r.steps, func(s step) bool { return s.kind == denying && len(s.Conditions) == 0 })
	if r.effects.any {
		r.given = []Effect{{rules: r}}
	}
}

// note records what some conditions need of a call.
func (r *Rules) note(conditions []cond.Condition, zone *time.Location) {
	for c := range cond.Leaves(conditions) {
		c.NoteReads(&r.Reads)
		if c.Reads(args.FromHour, args.FromWeekday) {
			r.zone = zone
		}
		if c.Memory != nil && !c.Reads(args.FromResult) {
			r.asksMemory = append(r.asksMemory, c)
		}
	}
}

// readsCaller reports whether a rule that denies reads something that no call can change.
func (r *Rules) readsCaller() bool {
	return slices.ContainsFunc(r.steps, func(s step) bool {
		return s.kind != asking && slices.ContainsFunc(s.Conditions, func(c cond.Condition) bool {
			return c.Reads(args.FromGrant, args.FromClaims, args.FromToolName, args.FromAnnotations)
		})
	})
}

var hiddenFromCaller = &Verdict{Outcome: Hidden, Rule: "/hide_denied", Lasting: true}

// Hidden returns a verdict if the tool is hidden from a caller, and else nil. Do not change the verdict.
func (r *Rules) Hidden(tool, grant string, claims, annotations map[string]any) *Verdict {
	switch {
	case r.ByName.Outcome == Hidden:
		return &r.ByName
	case !r.HidesByCaller:
		return nil
	}
	in := &args.Input{Grant: grant, Claims: claims, Tool: tool, Annotations: annotations}
	for i := range r.steps {
		if s := &r.steps[i]; s.kind != asking && !s.mayPass(in) {
			return hiddenFromCaller
		}
	}
	return nil
}

// NeedsGuard reports whether the rules read memory or have effects, for which they need a [Guard].
func (r *Rules) NeedsGuard() bool { return r.asksMemory != nil || r.effects.any }

var allowed = &Verdict{Outcome: Allowed}

// Judge runs each step over all versions of the arguments before the next step.
// The first refusal wins. Do not change the verdict.
func (r *Rules) Judge(in *args.Input) *Verdict {
	for i := range r.steps {
		if s := &r.steps[i]; !s.passes(in) {
			return s.refusal(in)
		}
	}
	return allowed
}
