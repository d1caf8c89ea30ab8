package eval

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/schema"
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

	require, denyIf, approveIf []policyfile.Entry
	effects                    effects
	given                      []Effect          // the effects, as a decision carries them
	asksMemory                 []*cond.Condition // those that do not wait for the result
	zone                       *time.Location    // nil unless a rule reads the time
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
		r.require, r.denyIf = append(r.require, b.Require...), append(r.denyIf, b.DenyIf...)
		if b.Action == "require_approval" {
			always := policyfile.Entry{Rule: b.Rule + "/action", Reason: cmp.Or(b.Reason, "Every call to this "+noun+" needs approval.")}
			r.approveIf = append(r.approveIf, always)
		}
		r.approveIf = append(r.approveIf, b.ApproveIf...)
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
	r.RefusesAll = slices.ContainsFunc(r.denyIf, func(e policyfile.Entry) bool { return len(e.Conditions) == 0 })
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
	return slices.ContainsFunc(slices.Concat(r.require, r.denyIf), func(e policyfile.Entry) bool {
		return slices.ContainsFunc(e.Conditions, func(c cond.Condition) bool {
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
	for i := range r.require {
		if atBest(r.require[i].Conditions, in, true) != jsonval.True {
			return hiddenFromCaller
		}
	}
	for i := range r.denyIf {
		if atBest(r.denyIf[i].Conditions, in, false) != jsonval.False {
			return hiddenFromCaller
		}
	}
	return nil
}

func atBest(conditions []cond.Condition, in *args.Input, permits bool) jsonval.Truth {
	answer := jsonval.True
	for i := range conditions {
		answer = min(answer, conditions[i].AtBest(in, permits))
	}
	return answer
}

// NeedsGuard reports whether the rules read memory or have effects, for which they need a [Guard].
func (r *Rules) NeedsGuard() bool { return r.asksMemory != nil || r.effects.any }

// Read completes an input with the arguments, as a handler may read them. Its error is for [Ambiguous].
func (r *Rules) Read(in *args.Input, sent map[string]any, s schema.Schema) error {
	if r.zone != nil {
		in.Time = in.Time.In(r.zone)
	}
	return r.Reads.Read(&in.Reading, sent, s)
}

var allowed = &Verdict{Outcome: Allowed}

// Judge runs each step over all versions of the arguments before the next step.
// The first refusal wins. Do not change the verdict.
func (r *Rules) Judge(in *args.Input) *Verdict {
	for i := range r.require {
		if e := &r.require[i]; cond.All(e.Conditions, in, true) != jsonval.True {
			return refusal(Denied, e, in, true, "A call is allowed only if ")
		}
	}
	for i := range r.denyIf {
		if e := &r.denyIf[i]; cond.All(e.Conditions, in, false) != jsonval.False {
			return refusal(Denied, e, in, false, "A call is not allowed if ")
		}
	}
	for i := range r.approveIf {
		if e := &r.approveIf[i]; cond.All(e.Conditions, in, false) != jsonval.False {
			return refusal(Unapproved, e, in, false, "A call needs approval if ")
		}
	}
	return allowed
}

// refusal words an entry's refusal: the author's text or else what the entry expects, and then what could not be judged.
func refusal(outcome string, e *policyfile.Entry, in *args.Input, permits bool, opening string) *Verdict {
	v := &Verdict{outcome, e.Rule, e.Reason, true}
	var tests []string
	var advice string
	recalls := false
	for i := range e.Conditions {
		c := &e.Conditions[i]
		tests, recalls = append(tests, c.Describe(permits)), recalls || c.Reads(args.FromMemory)
		v.Lasting = v.Lasting && !c.Reads(args.FromMemory, args.FromHour, args.FromWeekday)
		advice = cmp.Or(advice, c.Advice(in, permits))
	}
	and := " and "
	if recalls { // these clauses are long
		and = ", and "
	}
	switch text := strings.Join(tests, and) + "."; {
	case v.Reason != "":
	case len(tests) == 0:
		v.Reason = "The rule applies to every call."
	case recalls && !permits && advice == "" && strings.HasPrefix(text, "this "):
		// What memory holds is news to the reader, so state it as a fact.
		v.Reason = "T" + text[1:]
	default:
		v.Reason = opening + text
	}
	if advice != "" {
		v.Reason = Sentence(v.Reason) + advice
	}
	return v
}

// Sentence returns text ready for another sentence to follow it.
func Sentence(text string) string {
	switch text = strings.TrimSpace(text); {
	case text == "":
		return ""
	case strings.ContainsAny(text[len(text)-1:], ".!?"):
		return text + " "
	}
	return text + ". "
}
