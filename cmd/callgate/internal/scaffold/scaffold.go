// Package scaffold writes a starting policy from the ratings of what a server lists.
package scaffold

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/match"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/risk"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// A Policy is the part of the policy format that a scaffold uses. It may be changed before [Policy.Text].
type Policy struct {
	Version     string            `json:"version"`
	Description string            `json:"description,omitempty"`
	Default     string            `json:"default"`
	Memory      map[string]Memory `json:"memory,omitempty"`
	Hide        []string          `json:"hide,omitempty"`
	AllTools    *Rules            `json:"all_tools,omitempty"`
	Tools       map[string]Rules  `json:"tools"`
	Resources   map[string]Rules  `json:"resources,omitzero"`
	Prompts     map[string]Rules  `json:"prompts,omitzero"`

	Warnings    []string `json:"-"`
	project     []string // the ways to write the project's folder
	writesFiles bool     // some tool of the server does
}

// Rules are the protections of one tool, resource or prompt. Its questions are
// either the Action "require_approval", for every call, or the entries of ApproveIf.
type Rules struct {
	Description string   `json:"description,omitempty"`
	Action      string   `json:"action,omitempty"`
	Reason      string   `json:"reason,omitempty"`
	Labels      []string `json:"labels,omitempty"`
	ApproveIf   []Entry  `json:"approve_if,omitempty"`
	RateLimit   string   `json:"rate_limit,omitempty"`
	Result      any      `json:"result,omitempty"`
}

// An Entry is one question. One with After is about a leak, and the others are about the call itself.
type Entry struct {
	Description string      `json:"description,omitempty"`
	After       []string    `json:"after,omitempty"`
	Conditions  []Condition `json:"conditions,omitempty"`
	Reason      string      `json:"reason"`
}

// A Condition has one of Any, Path and Paths.
type Condition struct {
	Any   []Condition `json:"any,omitempty"`
	Path  string      `json:"path,omitempty"`
	Paths []string    `json:"paths,omitempty"`
	Op    string      `json:"op,omitempty"`
	Not   bool        `json:"not,omitempty"`
	Value any         `json:"value,omitempty"`
}

// A Command is an entry of command_in.
type Command struct {
	Run      string   `json:"run"`
	Options  []string `json:"options,omitempty"`
	Operands bool     `json:"operands,omitempty"`
	Under    []string `json:"under,omitempty"`
}

// Memory declares a label.
type Memory struct {
	Scope   string `json:"scope"`
	Servers string `json:"servers"`
}

// New returns a default-deny policy that follows each tool's recommendation.
func New(l toollist.Listing) Policy {
	p := Policy{Version: "1", Default: "deny"}
	p.addTools(l.Tools, func(versions []toollist.Tool) Rules { return recommended(worstCategory(versions)) })
	if len(l.Items)+len(l.Offers) > 0 {
		p.addResources(l.Items, func([]toollist.Item) Rules { return Rules{} })
		p.addPrompts(l.Items, func([]toollist.Item) Rules { return Rules{} })
	}
	return p
}

// worstCategory rates a name that may be listed more than once.
func worstCategory(versions []toollist.Tool) risk.Category {
	worst := risk.Read
	for _, t := range versions {
		worst = max(worst, risk.Rate(t).Category)
	}
	return worst
}

func recommended(category risk.Category) Rules {
	r, advice := Rules{Description: category.String()}, category.Advice()
	if advice.Hide {
		r.Action = "deny" // so that taking it out of "hide" does not allow it
	}
	if advice.Approval {
		r.Action, r.Reason = "require_approval", "This tool can move money."
	}
	if advice.PerMinute > 0 {
		r.RateLimit = fmt.Sprint(advice.PerMinute, "/minute")
	}
	return r
}

// addTools lists each name with its rules, and hides those that are denied.
func (p *Policy) addTools(tools []toollist.Tool, rulesFor func(versions []toollist.Tool) Rules) {
	byName := map[string][]toollist.Tool{}
	for _, t := range tools {
		byName[t.Name] = append(byName[t.Name], t)
	}
	p.Tools = map[string]Rules{}
	names := slices.Sorted(maps.Keys(byName))
	for _, name := range names {
		loads, isPattern := (Policy{Hide: []string{name}}).loads(), strings.Contains(name, "*")
		hide := false
		if loads && !isPattern {
			p.Tools[name] = rulesFor(byName[name])
			hide = p.Tools[name].Action == "deny"
		} else {
			p.Warnf("%q stays refused: a policy cannot name a tool that has a *, or blanks around it", name)
			// In "hide" the name acts as a pattern, so it goes there only if it hides no other tool.
			matchesAnother := slices.ContainsFunc(names, func(other string) bool { return other != name && match.Glob(name, other) })
			hide = loads && worstCategory(byName[name]).Dangerous() && !matchesAnother
		}
		if hide {
			p.Hide = append(p.Hide, name)
		}
	}
}

func (p *Policy) addPrompts(items []toollist.Item, rulesFor func([]toollist.Item) Rules) {
	p.Prompts = map[string]Rules{}
	byName := map[string][]toollist.Item{}
	for _, i := range items {
		switch {
		case i.Kind != toollist.Prompt:
		case strings.Contains(i.Name, "*") || !(Policy{Prompts: map[string]Rules{i.Name: {}}}).loads():
			p.Warnf("the prompt %s stays refused: a policy cannot name it", syntax.Quote(i.Name))
		default:
			byName[i.Name] = append(byName[i.Name], i)
			p.Prompts[i.Name] = rulesFor(byName[i.Name])
		}
	}
}

// loads asks the loader itself whether the names in a part of a policy are valid.
func (p Policy) loads() bool {
	p.Version, p.Default, p.Tools = "1", "deny", map[string]Rules{}
	_, err := callgate.Parse("", []byte(toollist.Compact(p)))
	return err == nil
}

// Warnf adds a warning for whoever reads the policy.
func (p *Policy) Warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}
