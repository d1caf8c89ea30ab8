package replay

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/callgate/callgate"
)

// A Report says how a policy would have treated the recorded calls.
type Report struct {
	// Calls counts the calls, each once however many round trips it took.
	Calls int `json:"calls"`

	// Groups has the calls that change, the largest group first.
	Groups []Group `json:"groups"`

	// Skipped counts the calls that could not be judged again: those that ended in
	// an error, those refused by the rule (ticket), (pin), (files) or (unlisted), and those whose
	// arguments, claims or schema are not in the recording.
	Skipped int `json:"skipped"`

	// Unchecked counts the calls whose result the policy would read, and the recording lacks.
	Unchecked int `json:"unchecked"`

	// Unreproduced counts the calls that got another outcome although the policy is the
	// one that was recorded, as after a race for a limit. They are not in Groups.
	Unreproduced int `json:"unreproduced"`

	// UnreadableLines counts the lines that are cut off, or are not from a recording.
	UnreadableLines int `json:"unreadable_lines"`
}

// A Group is the calls that one rule changes in the same way.
type Group struct {
	Rule  string           `json:"rule"`
	Was   callgate.Outcome `json:"was"`
	Now   callgate.Outcome `json:"now"`
	How   How              `json:"how,omitempty"`
	Calls int              `json:"calls"`

	// Examples are the first few calls. [Options.OnChange] gets them all.
	Examples []Change `json:"-"`
}

const maxExamples = 5

// How says what changes about a call whose outcome stays the same.
type How string

// The changes other than that of the outcome.
const (
	NotAsked            How = "no longer asked about"
	RedactedDifferently How = "redacted differently" // or cut
)

// A Change is a call that the policy treats otherwise than was recorded.
type Change struct {
	Tool string           `json:"tool"`
	Was  callgate.Outcome `json:"was"`
	Now  callgate.Outcome `json:"now"`
	How  How              `json:"how,omitempty"` // set if Was and Now are the same

	// Rule is the one that refuses the call or changes its result now.
	// If none does, it is the one that refused it or asked about it then.
	Rule string `json:"rule"`

	ID      string          `json:"id"` // as in the audit log
	Time    time.Time       `json:"time"`
	Server  string          `json:"server"`
	Grant   string          `json:"grant"`
	Session string          `json:"session"`
	Target  callgate.Target `json:"target,omitempty"`
	Args    json.RawMessage `json:"args,omitempty"`

	// Inexact says that parts of the call were redacted or cut, or that its result
	// is not known, so the change may be due to that and not to the policy.
	Inexact bool `json:"inexact,omitempty"`
}

// A tally is a Report in the making.
type tally struct {
	Report
	groups map[groupKey]*Group
}

type groupKey struct {
	rule     string
	was, now callgate.Outcome
	how      How
}

func (t *tally) add(c Change) {
	key := groupKey{c.Rule, c.Was, c.Now, c.How}
	g := t.groups[key]
	if g == nil {
		g = &Group{Rule: c.Rule, Was: c.Was, Now: c.Now, How: c.How}
		t.groups[key] = g
	}
	g.Calls++
	if len(g.Examples) < maxExamples {
		g.Examples = append(g.Examples, c)
	}
}

func (t *tally) report() Report {
	t.Groups = []Group{}
	for g := range maps.Values(t.groups) {
		t.Groups = append(t.Groups, *g)
	}
	slices.SortFunc(t.Groups, func(a, b Group) int {
		return cmp.Or(b.Calls-a.Calls, cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Was, b.Was), cmp.Compare(a.Now, b.Now), cmp.Compare(a.How, b.How))
	})
	return t.Report
}
