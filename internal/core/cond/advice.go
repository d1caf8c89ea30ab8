package cond

import (
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// Advice says what the caller can do about a condition that stands in its way, or returns "".
// Like [Condition.Describe], it never repeats an argument's value.
func (c *Condition) Advice(in *args.Input, permits bool) string {
	answer := All([]Condition{*c}, in, permits)
	if answer == jsonval.Is(permits) || c.Path.From(args.FromMemory) {
		return ""
	}
	for i := range c.Any {
		// A claim that is missing is no use to mention while another way is open.
		if one := &c.Any[i]; one.Reads(args.FromArgs) && (permits || answer == jsonval.Maybe) {
			switch advice := one.Advice(in, permits); {
			case advice == "":
			case one.Commands != nil: // its list is not all that is allowed, and the author may not want it shown
				return one.Subject() + unjudged
			default:
				return advice
			}
		}
	}
	if c.Any != nil {
		return ""
	}

	omitted, dropped, allText := c.howSent(in)
	switch {
	case dropped && (permits || answer == jsonval.Maybe):
		return c.Subject() + " belongs to another branch of the tool's schema, so the server may ignore it."
	case omitted && c.Op != "exists" && (in.Others != nil || permits && answer == jsonval.False || c.leftToHandler(in)):
		return "Send " + c.Subject() + " explicitly."
	case c.Commands != nil && permits != c.Not && !omitted:
		return c.explainCommands(in)
	case c.Commands != nil && !omitted, answer != jsonval.Maybe:
		return ""
	case c.Memory != nil && allText:
		return "That memory is full, or the call has too many values, so " + c.Subject() + " could not be looked up."
	case c.From != nil && c.Memory == nil && c.From.Value(in).Kind <= jsonval.Null:
		return c.From.Text + unjudged
	}
	return c.Subject() + unjudged
}

const unjudged = " could not be judged: it is missing or not of the expected type or form."

// explainCommands says why the first value that has an unlisted command does not pass.
func (c *Condition) explainCommands(in *args.Input) (why string) {
	c.visit(in, func(_ *args.Path, v jsonval.Value) {
		if why == "" {
			why = c.Commands.Explain(v)
		}
	})
	if why == "" {
		return ""
	}
	return strings.ToUpper(why[:1]) + why[1:] + "."
}

// howSent reports whether the call omits the argument that the condition judges,
// whether some servers would drop it, and whether all of its values are strings.
func (c *Condition) howSent(in *args.Input) (omitted, dropped, allText bool) {
	lacks := func(arguments map[string]any) (missing bool) {
		return !c.visit(in.Version(arguments), func(_ *args.Path, v jsonval.Value) { missing = missing || v.Kind == jsonval.Null }) || missing
	}
	omitted = c.Places()[0].From(args.FromArgs) && lacks(in.Sent)
	for _, other := range in.Others {
		dropped = dropped || !lacks(in.Sent) && lacks(other)
	}
	allText = !lacks(in.Sent)
	c.visit(in, func(_ *args.Path, v jsonval.Value) { allText = allText && v.Kind == jsonval.String })
	return omitted, dropped, allText
}

// leftToHandler reports whether the condition has no value to judge, where the handler will pick one.
func (c *Condition) leftToHandler(in *args.Input) bool {
	if c.Path != nil {
		return c.Path.LeftToHandler(in)
	}
	return !c.visit(in, func(*args.Path, jsonval.Value) {})
}
