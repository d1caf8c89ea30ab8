package cond

import (
	"cmp"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/syntax"
)

var phrases = map[string]string{
	"eq":       "is",
	"neq":      "is not",
	"lt":       "is less than",
	"lte":      "is at most",
	"gt":       "is greater than",
	"gte":      "is at least",
	"in":       "is one of",
	"not_in":   "is not one of",
	"regex":    "matches",
	"contains": "contains",
	"under":    "is a path under",
	"glob":     "is a path that fits",
	"host_in":  "is an http(s) URL on",
	"max_size": "has a size of at most",
	"links_in": "has links only to",
	"detect":   "holds",
}

var negations = strings.NewReplacer(
	" is not ", " is ", " is ", " is not ", " matches ", " does not match ", " contains ", " does not contain ",
	" has links only to ", " has a link to another host than ", " has ", " does not have ", " holds ", " does not hold ",
)

// String is [Condition.Describe] for a condition that restricts.
func (c *Condition) String() string { return c.Describe(false) }

// Describe says what the condition tests. It is built from the policy alone, so
// it never repeats an argument's value.
func (c *Condition) Describe(permits bool) string {
	var parts []string
	for i := range c.Any {
		parts = append(parts, c.Any[i].Describe(permits))
	}
	if len(parts) == 1 {
		return parts[0]
	} else if parts != nil {
		return "either " + strings.Join(parts, " or ")
	}
	subject := c.Subject()
	if permits && len(c.Paths) > 1 {
		subject = "each value in " + subject
	}
	phrase := " " + phrases[c.Op] + " "
	if c.Not {
		phrase = negations.Replace(phrase)
	}
	switch given := (c.want.Float != 0) != c.Not; {
	case c.Path.From(args.FromMemory):
		return describeMemory(c.Memory, given)
	case c.Op == "exists" && given:
		return subject + " is given"
	case c.Op == "exists":
		return subject + " is not given"
	case c.Commands != nil:
		return subject + c.describeCommands(permits)
	case c.Memory != nil:
		return subject + phrase + "the values that earlier calls gave as " + syntax.Quote(c.Memory.Name)
	case c.From != nil:
		return subject + phrase + c.From.Text
	}
	const most = 200
	value := string(jsonval.Encode(c.Value))
	if len(value) > most {
		value = strings.ToValidUTF8(value[:most], "") + "..."
	}
	return subject + phrase + value
}

// Subject names the values that a condition without Any judges.
func (c *Condition) Subject() string {
	var texts []string
	for _, p := range c.Places() {
		texts = append(texts, p.Text)
	}
	last := len(texts) - 1
	if last == 0 {
		return texts[0]
	}
	return strings.Join(texts[:last], ", ") + " or " + texts[last]
}

// describeCommands leaves out a list of allowed commands, which the advice gives in full.
func (c *Condition) describeCommands(permits bool) string {
	switch {
	case permits && c.Not:
		return " runs none of " + c.Commands.String()
	case permits:
		return " runs only listed commands"
	case c.Not:
		return " runs a command that is not listed"
	}
	return " may run one of " + c.Commands.String()
}

func describeMemory(m *memory.Declaration, holds bool) string {
	owner := cmp.Or(map[string]string{"session": "this session", "grant": "this caller"}[m.Scope], "some caller")
	has := " has "
	if !holds {
		has = " has not "
	}
	if m.Remembered && !m.Labelled {
		return owner + has + "completed a call that counts as " + syntax.Quote(m.Name)
	}
	return owner + has + "read or done something labelled " + syntax.Quote(m.Name)
}
