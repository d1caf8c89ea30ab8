package eval

import (
	"context"
	"errors"
	"slices"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/output"
	"github.com/callgate/callgate/internal/core/policyfile"
)

// effects are the joined effects of some blocks, and what they need.
type effects struct {
	policyfile.Effects                    // Labels are only those that read the result
	early              []policyfile.Write // the other labels
	conditions         []*cond.Condition  // of them all

	any, readsResult bool
	readsArgsLate    bool // after the handler, which may have changed them
}

func (e *effects) add(b *policyfile.Effects) {
	for _, w := range b.Labels {
		if slices.ContainsFunc(w.Conditions, func(c cond.Condition) bool { return c.Reads(args.FromResult) }) {
			e.Labels = append(e.Labels, w)
			e.note(w.Conditions, true)
		} else {
			e.early = append(e.early, w)
			e.note(w.Conditions, false)
		}
	}
	for _, w := range b.Remember {
		e.Remember = append(e.Remember, w)
		e.note(w.Conditions, true)
		e.readsResult, e.readsArgsLate = e.readsResult || w.From.From(args.FromResult), e.readsArgsLate || w.From.From(args.FromArgs)
	}
	for _, entry := range b.ResultDenyIf {
		e.ResultDenyIf = append(e.ResultDenyIf, entry)
		e.note(entry.Conditions, true)
		e.readsResult = true
	}
	e.Output = append(e.Output, b.Output...)
	e.any = len(e.early)+len(e.Labels)+len(e.Remember)+len(e.ResultDenyIf)+len(e.Output) > 0
}

func (e *effects) note(conditions []cond.Condition, late bool) {
	for c := range cond.Leaves(conditions) {
		e.conditions = append(e.conditions, c)
		e.readsResult, e.readsArgsLate = e.readsResult || c.Reads(args.FromResult), e.readsArgsLate || late && c.Reads(args.FromArgs)
	}
}

// An Effect is what one policy asks for around a call: its labels, what it
// remembers, and its rules for the result. It holds nothing of the call itself.
type Effect struct {
	rules   *Rules
	onlyFor *Loan // set instead of rules in a mark; see [Loan.Stamp]
}

// Effects returns the rules' effects, if they have any. Do not change the slice.
func (r *Rules) Effects() []Effect { return r.given }

// OutputRules returns the redactions and size bounds among some effects.
func OutputRules(effects []Effect) (rules output.Rules) {
	for i, e := range effects {
		if e.rules != nil && !slices.Contains(effects[:i], e) {
			rules = append(rules, e.rules.effects.Output...)
		}
	}
	return rules
}

// Bound is some effects, each with the call as it reads it. The zero Bound has none.
type Bound struct {
	effects []Effect
	inputs  []args.Input
}

// Reset empties b, and keeps its room.
func (b *Bound) Reset() {
	clear(b.effects)
	clear(b.inputs)
	b.effects, b.inputs = b.effects[:0], b.inputs[:0]
}

// Add binds an effect to a call under a guard, and reads memory for it. It
// returns the defaults that the effect relies on, or why it cannot read the call.
func (b *Bound) Add(ctx context.Context, e Effect, c *Call) (defaults map[string]any, ambiguous, _ error) {
	if e.rules == nil {
		return nil, nil, errors.New("an Effect must come from a policy's decision")
	}
	in, ambiguous := c.Read(e.rules)
	if ambiguous != nil {
		return nil, ambiguous, nil
	}
	b.effects, b.inputs = append(b.effects, e), append(b.inputs, *in)
	if e.rules.effects.readsArgsLate {
		b.inputs[len(b.inputs)-1].Reading = in.Clone()
	}
	for _, w := range slices.Concat(e.rules.effects.early, e.rules.effects.Labels) {
		if err := in.Memory.CanKeep(w.As); err != nil {
			return nil, nil, err
		}
	}
	ask(e.rules.asksMemory, in)
	return in.Defaults, nil, in.Memory.Recall(ctx)
}

// Empty reports whether there are no effects.
func (b *Bound) Empty() bool { return len(b.effects) == 0 }

// NeedsOutput reports whether the effects must see the result.
func (b *Bound) NeedsOutput() bool {
	return slices.ContainsFunc(b.effects, func(e Effect) bool { return e.rules.effects.readsResult || e.rules.effects.Output != nil })
}

// EarlyLabels returns the labels that do not depend on the result.
func (b *Bound) EarlyLabels() (labels []memory.Item) {
	for i, e := range b.effects {
		labels = label(labels, e.rules.effects.early, &b.inputs[i])
	}
	return labels
}

func label(labels []memory.Item, writes []policyfile.Write, in *args.Input) []memory.Item {
	for _, w := range writes {
		if cond.All(w.Conditions, in, false) != jsonval.False {
			labels = append(labels, memory.Item{Of: w.As, Label: true, Value: memory.Mark})
		}
	}
	return labels
}

// A Reply is what a handler gave, for [Bound.Inspect].
type Reply struct {
	Output    output.Output
	Schema    map[string]any // the tool's output schema
	Succeeded bool
	Failed    bool // if neither, it asks for input
	Preview   bool // it answers a subscription or a completion, so only its text is searched
}

// An Inspection is what the policies make of a reply.
type Inspection struct {
	Writes   []memory.Item // labels and values, to be written before the reply leaves
	Output   string        // the JSON to send instead, or "" if nothing changed
	Changes  output.Changes
	Withheld *output.Withheld
}

// Inspect applies the effects that wait for the handler: labels, deny_if, redact, max_size and remember, in this order.
func (b *Bound) Inspect(ctx context.Context, g *Guard, reply *Reply) (x Inspection) {
	rules := OutputRules(b.effects)
	if reply.Preview {
		rules = slices.DeleteFunc(rules, func(r output.Rule) bool { return r.Detect == 0 && r.Regex == nil })
	} else {
		x.Writes, x.Withheld = b.judgeResult(ctx, g, reply)
	}
	if x.Withheld == nil {
		x.Output, x.Changes, x.Withheld = reply.Output.Apply(rules, g.FindSecrets, reply.Schema)
	}
	for i := 0; x.Withheld == nil && reply.Succeeded && !reply.Preview && i < len(b.effects); i++ {
		x.Writes = remember(x.Writes, b.effects[i].rules.effects.Remember, b.inputs[i])
	}
	return x
}

// judgeResult shows the effects the result, and returns the labels that it sets and whether it is denied.
func (b *Bound) judgeResult(ctx context.Context, g *Guard, reply *Reply) (labels []memory.Item, withheld *output.Withheld) {
	var result any = jsonval.Doubtful{}
	if !reply.Failed && slices.ContainsFunc(b.effects, func(e Effect) bool { return e.rules.effects.readsResult }) {
		if value, ok := reply.Output.Value(); ok {
			result = value
		}
	}
	for i, e := range b.effects {
		b.inputs[i].Result = result
		for _, c := range e.rules.effects.conditions {
			if c.Memory != nil && c.Reads(args.FromResult) {
				c.AskMemory(&b.inputs[i])
			}
		}
	}
	// A request for input is not a result, but any content beside it reaches the client like one.
	shown := reply.Succeeded || !reply.Failed && reply.Output.HasContent()
	// What could not be read is unknown, which sets labels.
	if err := g.Memory.Recall(ctx); err != nil {
		withheld = &output.Withheld{Cause: err}
	}
	for i := range b.effects {
		e, in := &b.effects[i].rules.effects, &b.inputs[i]
		// A round that only asks the user shows the model nothing, so the labels wait for the result.
		if reply.Succeeded || reply.Failed || !reply.Output.OnlyElicits() {
			labels = label(labels, e.Labels, in)
		}
		for j := 0; withheld == nil && shown && j < len(e.ResultDenyIf); j++ {
			if s := (step{e.ResultDenyIf[j], withholding}); !s.passes(in) {
				v := s.refusal(in)
				withheld = &output.Withheld{Rule: v.Rule, Why: v.Reason}
			}
		}
	}
	return labels, withheld
}

func remember(items []memory.Item, writes []policyfile.Write, in args.Input) []memory.Item {
	for _, w := range writes {
		switch {
		case cond.All(w.Conditions, &in, true) != jsonval.True:
		case w.From == nil:
			items = append(items, memory.Item{Of: w.As, Value: memory.Mark})
		default:
			from := in
			if in.Others != nil { // it is not certain which defaults the handler took
				from.Args = in.Sent
			}
			// One value more than a memory holds marks it as full, so the rest would change nothing.
			seen := map[string]bool{}
			w.From.Collect(&from, func(v jsonval.Value) {
				if value, isScalar := memory.Spell(v); isScalar && len(seen) <= counter.MaxValues && !seen[value] {
					seen[value] = true
					items = append(items, memory.Item{Of: w.As, Value: value})
				}
			})
		}
	}
	return items
}
