// Package scaffold writes a starting policy from the ratings of a server's tools.
package scaffold

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/risk"
	"github.com/callgate/callgate/internal/toollist"
)

// A Policy is the part of the policy format that a scaffold uses.
type Policy struct {
	Version string           `json:"version"`
	Default string           `json:"default"`
	Hide    []string         `json:"hide,omitempty"`
	Tools   map[string]rules `json:"tools"`

	// Unlisted are the tools that have no rule of their own, and so are refused,
	// because a policy cannot name them: it reads * as a pattern, and blanks
	// around a name as a slip.
	Unlisted []string `json:"-"`
}

type rules struct {
	Description string  `json:"description"`
	Action      string  `json:"action,omitempty"`
	Reason      string  `json:"reason,omitempty"`
	Limits      []limit `json:"limits,omitempty"`
}

type limit struct {
	Counter string `json:"counter"`
	Window  string `json:"window"`
	Max     int    `json:"max"`
	Scope   string `json:"scope"`
}

// New returns a default-deny policy that follows each tool's recommendation.
// A name that is listed twice gets the stricter one.
func New(tools []toollist.Tool) Policy {
	categories := map[string]risk.Category{}
	for _, t := range tools {
		category := risk.Rate(t).Category
		if earlier, ok := categories[t.Name]; !ok || category > earlier {
			categories[t.Name] = category
		}
	}

	p := Policy{Version: "1", Default: "deny", Tools: map[string]rules{}}
	names := slices.Sorted(maps.Keys(categories))
	for _, name := range names {
		switch category := categories[name]; {
		case !loads(name):
			p.Unlisted = append(p.Unlisted, name)
		case strings.Contains(name, "*"):
			p.Unlisted = append(p.Unlisted, name)
			// As a pattern the name may refuse too much, but must never allow.
			if category.Dangerous() && !matchesAnother(name, names) {
				p.Hide = append(p.Hide, name)
			}
		default:
			if category.Advice().Hide {
				p.Hide = append(p.Hide, name)
			}
			p.Tools[name] = rulesFor(name, category)
		}
	}
	return p
}

// loads asks the loader itself whether a name can stand in a policy.
func loads(name string) bool {
	src := toollist.Compact(Policy{Version: "1", Default: "deny", Hide: []string{name}, Tools: map[string]rules{}})
	_, err := callgate.Parse("", []byte(src))
	return err == nil
}

func rulesFor(name string, category risk.Category) rules {
	r, advice := rules{Description: category.String()}, category.Advice()
	if advice.Hide {
		r.Action = "deny" // so that taking it out of "hide" does not allow it
	}
	if advice.Approval {
		r.Action, r.Reason = "require_approval", "This tool can move money."
	}
	if advice.PerMinute > 0 {
		r.Limits = []limit{{Counter: name + "_rate", Window: "minute", Max: advice.PerMinute, Scope: "grant"}}
	}
	return r
}

func matchesAnother(pattern string, names []string) bool {
	matcher, err := regexp.Compile(`(?s)\A` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `.*`) + `\z`)
	return err != nil || slices.ContainsFunc(names, func(name string) bool { return name != pattern && matcher.MatchString(name) })
}
