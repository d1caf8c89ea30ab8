package witness

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/vet/stage"
)

// A Direction says which way a change goes.
type Direction string

// The directions.
const (
	Looser    Direction = "looser"
	Undecided Direction = "undecided" // it may be looser
	Stricter  Direction = "stricter"
)

// A Change is one way in which two policies differ.
type Change struct {
	Direction Direction `json:"direction"`
	Place
	Summary string `json:"summary"`
	Test    *Test  `json:"test,omitempty"` // passes under the new policy, and fails under the old
}

// A Report is all the ways in which two policies differ.
type Report struct {
	// Changes has the looser ones first, and the stricter ones last.
	Changes []Change `json:"changes"`

	// MayBeStricter has the new policy's rules that were neither shown to refuse more, nor not to.
	MayBeStricter []Place `json:"may_be_stricter,omitempty"`
}

// IsNoLooser reports whether the new policy surely admits nothing that the old one did not.
func (r *Report) IsNoLooser() bool { return len(r.Changes) == 0 || r.Changes[0].Direction == Stricter }

// Options configures a search. Every field is optional.
type Options struct {
	// Tools are the only tools to consider, by name. Without any, a tool may have any name and schema.
	Tools map[string]*stage.Tool

	// Progress is told how much of the work is done.
	Progress func(done, total int)
}

// Compare finds how a new policy differs from an old one.
func Compare(old, updated *Policy, opts Options) *Report {
	r := &Report{Changes: []Change{}}
	if bytes.Equal(old.doc.Compact, updated.doc.Compact) {
		return r
	}
	looser := newComparison(old, updated, Looser, opts).run()
	slices.SortStableFunc(looser, func(a, b Change) int { return cmp.Compare(a.Direction, b.Direction) })
	r.Changes = append(r.Changes, looser...)
	for _, change := range newComparison(updated, old, Stricter, opts).run() {
		if change.Direction == Stricter {
			r.Changes = append(r.Changes, change)
		} else if r.IsNoLooser() {
			r.MayBeStricter = append(r.MayBeStricter, change.Place)
		}
	}
	return r
}

// A comparison looks for what the next policy admits and the base policy does not.
type comparison struct {
	Options
	basePolicy, nextPolicy *Policy
	direction              Direction // Looser if the next policy is the new one, and else Stricter
	fresh                  string    // a word that neither policy has
	wantsOne               bool      // one witness is enough

	scopes   []*scope
	tooLarge bool // some rule has too many clauses

	includes  map[[2]*memory.Declaration]bool // see holdsAllOf
	gaps      []gap
	trusting  bool    // assume that memories of one name hold the same
	affected  []doubt // the rules that only a gap in memory could break
	changes   []Change
	byTopic   map[string]int // indexes of changes
	attempts  map[string]int // by topic
	witnessed bool
}

func newComparison(base, next *Policy, direction Direction, opts Options) *comparison {
	return &comparison{
		Options: opts, basePolicy: base, nextPolicy: next, direction: direction, fresh: freshWord(base, next),
		byTopic: map[string]int{}, attempts: map[string]int{},
	}
}

func (c *comparison) run() []Change {
	c.scopes = c.findScopes()
	c.compareMemory()
	for i, s := range c.scopes {
		if c.Progress != nil {
			c.Progress(i, len(c.scopes))
		}
		s.compareRules()
		s.compareOutputs()
	}
	c.compareLimits()
	c.settleGaps()
	c.compareMasks()
	// The default also judges methods of the protocol that no key can name.
	if base, next := c.basePolicy.doc, c.nextPolicy.doc; len(c.changes) == 0 && next.DefaultAllow && (!base.DefaultAllow || base.DefaultAsks && !next.DefaultAsks) {
		c.changes = append(c.changes, Change{Direction: Undecided, Place: c.basePolicy.place("/default"), Summary: "unknown methods of the protocol are allowed more"})
	}
	for _, p := range []*Policy{c.basePolicy, c.nextPolicy} {
		for _, pointer := range p.strangeKeys() {
			c.changes = append(c.changes, Change{Direction: Undecided, Place: p.place(pointer), Summary: "this key cannot be compared"})
		}
	}
	if c.tooLarge {
		c.changes = append(c.changes, Change{Direction: Undecided, Place: c.nextPolicy.place(""), Summary: `a rule has too many "any" to be compared`})
	}
	return c.changes
}

// A doubt is a question that the proof left open.
type doubt struct {
	question
	rule   string  // of the base policy
	blamed *Policy // with blame, what to report in place of the rule
	blame  string
	topic  string // doubts on one topic are reported as one change; the default is the rule

	// witness tries a call, after some others. The default plays them as they are.
	witness func(before []Step, last Step, d draft) *trial
}

func (s *scope) compareRules() {
	// The first rule that refuses a call takes the blame, so each is tried with those before it holding.
	given := clausesOf(s.next.runs)
	check := func(rules []rule) {
		for _, r := range rules {
			for _, broken := range r.clauses {
				s.check(doubt{question: question{s, slices.Clip(given), broken}, rule: r.name})
			}
			given = append(given, r.clauses...)
		}
	}
	check(s.base.runs)
	given = append(s.bothRun(), clausesOf(s.next.unasked)...)
	check(s.base.unasked)
	given = append(s.bothRun(), clausesOf(s.next.shown)...)
	check(s.base.shown)
}

func (s *scope) check(d doubt) {
	if d.rule == "/default" && s.next.listedBy != "" {
		d.blamed, d.blame, d.topic = s.nextPolicy, s.next.listedBy, "lists "+s.next.listedBy
	} else if i := slices.IndexFunc(s.base.limits, func(l limit) bool { return l.Rule == d.rule }); i >= 0 {
		d.topic = s.topicOf(s.base.limits[i])
	}
	if s.isSettled(d) || d.isImpossible() {
		return
	}
	s.trusting = true
	isOnlyMemory := len(s.gaps) > 0 && d.isImpossible()
	if s.trusting = false; isOnlyMemory {
		s.affected = append(s.affected, d)
	} else {
		s.report(d, d.search(nil))
	}
}

// maxAttempts bounds the searches for one topic, such as a rule of all_tools among many tools.
const maxAttempts = 6

// isSettled reports whether a doubt could add nothing to the changes.
func (c *comparison) isSettled(d doubt) bool {
	topic := cmp.Or(d.topic, d.rule)
	i, isReported := c.byTopic[topic]
	return c.wantsOne && c.witnessed || isReported && (c.changes[i].Test != nil || c.attempts[topic] >= maxAttempts)
}

// report records a doubt as a change. Without a trial it is undecided.
func (c *comparison) report(d doubt, t *trial) {
	topic := cmp.Or(d.topic, d.rule)
	change := Change{Direction: Undecided, Place: cmp.Or(d.blamed, c.basePolicy).place(cmp.Or(d.blame, d.rule))}
	if t != nil {
		change.Direction, change.Summary, c.witnessed = c.direction, t.summary(d), true
		change.Test = t.test(change.Summary)
	} else {
		change.Summary = fmt.Sprintf("%s may be allowed more, but %s", d.title(), d.obstacle())
	}
	c.attempts[topic]++
	if i, isReported := c.byTopic[topic]; !isReported {
		c.byTopic[topic], c.changes = len(c.changes), append(c.changes, change)
	} else if t != nil {
		c.changes[i] = change
	}
}

// obstacle says why a doubt may have been left undecided.
func (d doubt) obstacle() string {
	for _, a := range slices.Concat(d.broken, slices.Concat(d.given...)) {
		if a.Memory != nil && !a.Memory.Labelled && !a.Memory.Remembered {
			return fmt.Sprintf("that depends on the memory %q, which only Go code or another policy could write", a.Memory.Name)
		}
	}
	for _, l := range d.base.limits {
		switch {
		case l.Rule != d.rule:
		case l.Kind == counter.Concurrent:
			return "a test cannot make calls at the same time"
		default:
			return "no short test was found that fills the limit"
		}
	}
	return "no call was found that shows it"
}

func (s *scope) title() string {
	if s.keys[0] == "*" {
		return "an unlisted " + cmp.Or(string(s.target), "tool")
	}
	return strings.TrimSpace(string(s.target) + " " + s.keys[0])
}

// Bounds on the search for one witness.
const (
	maxDrafts = 16
	maxTrials = 400
)

// search returns a trial that shows the doubt to be true, or nil. If a gap is given, the trial makes use of it.
func (d doubt) search(g *gap) *trial {
	drafts, trials := 0, 0
	for last := range d.calls() {
		for before, step := range d.histories(last, g) {
			var t *trial
			if d.witness != nil {
				t = d.witness(before, step, last)
			} else {
				t = d.try(append(before, step), "")
			}
			if trials++; t != nil || trials == maxTrials {
				return t
			}
		}
		if drafts++; drafts == maxDrafts {
			break
		}
	}
	return nil
}

// compareMasks looks for a call with "[redacted]" in it, which only a policy that redacts denies.
func (c *comparison) compareMasks() {
	if !c.basePolicy.doc.Redacts || c.nextPolicy.doc.Redacts || c.witnessed { // a dropped redaction says enough
		return
	}
	for _, s := range c.scopes {
		if s.target != "" || s.tool != nil && s.tool.Annotations["readOnlyHint"] == true {
			continue
		}
		d := doubt{question: question{s, s.bothRun(), nil}, rule: "(redacted)"}
		d.witness = func(before []Step, last Step, _ draft) *trial {
			last.Args = merge(last.Args, object{c.fresh: detect.Mask})
			return c.try(append(before, last), "")
		}
		if !c.isSettled(d) && !d.isImpossible() {
			c.report(d, d.search(nil))
		}
	}
}

// subjects returns the paths that some clauses read, each once.
func subjects(clauses ...clause) (paths []*args.Path) {
	for _, a := range slices.Concat(clauses...) {
		for _, path := range append(slices.Clip(a.Places()), a.From) {
			if path != nil && !slices.ContainsFunc(paths, func(p *args.Path) bool { return p.Text == path.Text }) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
