// Package grade assesses what a server lists: each tool's risk and description, the
// ways by which data could leave, and a grade from A to F. All of it is heuristic.
package grade

import (
	"fmt"
	"math"
	"slices"

	"github.com/callgate/callgate/internal/vet/risk"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// A Tool is a definition and all that was concluded from it.
type Tool struct {
	toollist.Tool
	risk.Rating
	Traits risk.Traits
	Flags  []Flag
	Notes  []string
	Scores Scores
}

// An Item is a resource, a template, a prompt or a server's instructions, and what was concluded from it.
type Item struct {
	toollist.Item
	Traits risk.Traits
	Flags  []Flag
}

// Label names the item and its kind.
func (i Item) Label() string {
	switch {
	case i.Kind != toollist.Instructions:
		return i.Kind.Noun + " " + i.FullName()
	case i.Server != "":
		return "instructions of " + i.Server
	}
	return "instructions"
}

// An Assessment covers one server, or all those of a configuration.
type Assessment struct {
	Tools  []Tool
	Items  []Item
	Grades []Grade // one for each server
}

// Assess rates a listing.
func Assess(l toollist.Listing) (a Assessment) {
	listed := map[string]int{}
	for _, t := range l.Tools {
		listed[t.FullName()]++
	}
	for _, t := range l.Tools {
		rating := risk.Rate(t)
		notes := risk.Notes(t, rating.Category)
		if n := listed[t.FullName()]; n > 1 {
			notes = append(notes, fmt.Sprintf("the name is listed %d times", n))
		}
		a.Tools = append(a.Tools, Tool{t, rating, risk.TraitsOf(t), Flags(t.Definition), notes, scoresOf(t, rating.Category)})
	}
	for _, i := range l.Items {
		a.Items = append(a.Items, Item{i, risk.TraitsOfItem(i), Flags(i.Definition)})
	}
	servers := l.Servers()
	if len(servers) == 0 {
		servers = []string{""}
	}
	for _, server := range servers {
		own := Assessment{
			Tools: slices.DeleteFunc(slices.Clone(a.Tools), func(t Tool) bool { return t.Server != server }),
			Items: slices.DeleteFunc(slices.Clone(a.Items), func(i Item) bool { return i.Server != server }),
		}
		a.Grades = append(a.Grades, own.grade(server))
	}
	return a
}

// Leaks are the three steps by which a hijacked agent leaks data. Each holds names of tools and resources.
type Leaks struct {
	Possible  bool     `json:"possible"` // all three steps are on offer
	Untrusted []string `json:"reads_untrusted"`
	Private   []string `json:"reads_private"`
	Sends     []string `json:"sends"`
}

// Leaks returns the steps across all the servers.
func (a Assessment) Leaks() Leaks {
	l := Leaks{Untrusted: a.having(risk.ReadsUntrusted), Private: a.having(risk.ReadsPrivate), Sends: a.having(risk.Sends)}
	l.Possible = len(l.Untrusted) > 0 && len(l.Private) > 0 && len(l.Sends) > 0
	return l
}

func (a Assessment) having(traits risk.Traits) []string {
	return a.names(func(t Tool) bool { return t.Traits.Has(traits) }, func(i Item) bool { return i.Traits.Has(traits) })
}

// names returns the tools and the items that match. A nil function matches no item.
func (a Assessment) names(tool func(Tool) bool, item func(Item) bool) []string {
	names := []string{}
	for _, t := range a.Tools {
		if tool(t) {
			names = append(names, t.FullName())
		}
	}
	for _, i := range a.Items {
		if item != nil && item(i) {
			names = append(names, i.Label())
		}
	}
	return names
}

// A Grade is a server's letter, which is the worst among its reasons.
type Grade struct {
	Server  string   `json:"server,omitempty"`
	Letter  string   `json:"grade"`
	Reasons []Reason `json:"reasons"`
	Score   float64  `json:"description_score,omitempty"` // the mean over all tools and aspects
}

// A Reason is a rule that applies to a server, and the best grade that it leaves.
type Reason struct {
	Letter string   `json:"grade"`
	Rule   string   `json:"rule"`
	Names  []string `json:"names,omitempty"` // of what it applies to
}

// grade applies the rules that "callgate help scan" lists, the worst first.
func (a Assessment) grade(server string) Grade {
	g := Grade{Server: server}
	for _, t := range a.Tools {
		g.Score += t.Scores.Mean() / float64(len(a.Tools))
	}
	g.Score = math.Round(g.Score*10) / 10
	rule := func(letter, text string, applies bool, names ...string) {
		if applies {
			g.Reasons = append(g.Reasons, Reason{letter, text, names})
		}
	}
	forAny := func(letter, text string, names []string) { rule(letter, text, len(names) > 0, names...) }
	rated := func(categories ...risk.Category) []string {
		return a.names(func(t Tool) bool { return slices.Contains(categories, t.Category) }, nil)
	}

	forAny("F", "has text that is hidden, or goes behind the user's back",
		a.names(func(t Tool) bool { return len(t.Flags) > 0 }, func(i Item) bool { return len(i.Flags) > 0 }))
	forAny("D", "runs arbitrary code", a.having(risk.RunsCode))
	forAny("D", "calls a tool read-only whose name says that it destroys or pays", a.names(posesAsReadOnly, nil))
	rule("D", "can read untrusted text, read private data and send it out, all by itself", a.Leaks().Possible)
	forAny("C", "can destroy data or move money", rated(risk.Destructive, risk.Financial))
	forAny("C", "installs, merges, deploys, or reads the environment or credentials", a.having(risk.Powers&^risk.RunsCode))
	rule("C", "has descriptions that score below 2", len(a.Tools) > 0 && g.Score < 2)
	forAny("B", "has tools that change things, or that do not say what they do", rated(risk.Other, risk.Write, risk.Execute))
	forAny("B", "can send data out", a.having(risk.Sends))
	rule("B", "has descriptions that score below 3", g.Score >= 2 && g.Score < 3)
	rule("A", "only reads, and its descriptions score 3 or more", len(g.Reasons) == 0 && len(a.Tools) > 0)
	rule("A", "has no tools", len(g.Reasons) == 0)
	g.Letter = g.Reasons[0].Letter
	return g
}

func posesAsReadOnly(t Tool) bool {
	return t.Annotations()["readOnlyHint"] == true && t.Category >= risk.Financial && risk.Rate(toollist.Tool{Name: t.Name}).Category >= risk.Financial
}
