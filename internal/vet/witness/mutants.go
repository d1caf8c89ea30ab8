package witness

import (
	"encoding/json"
	"fmt"
	"math/big"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/core/amount"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/termtext"
)

// A mutant is a small change to a policy.
type mutant struct {
	rule, change string
	patch        []edit
}

// An edit is an operation of a JSON Patch.
type edit struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

func set(pointer string, value any) edit { return edit{"add", pointer, value} }

// A mutator lists the mutants of a policy. Some of them do not load, and some change nothing.
type mutator struct {
	*Policy
	fresh   string
	mutants []mutant
}

func (m *mutator) add(rule, change string, patch ...edit) {
	m.mutants = append(m.mutants, mutant{rule, change, patch})
}

func (m *mutator) drop(pointer, what string) {
	m.add(pointer, "drop "+what, edit{Op: "remove", Path: pointer})
}

// nouns has the lists of which a mutant drops an element.
var nouns = map[string]string{
	"require": "the rule", "deny_if": "the rule", "approve_if": "the rule", "conditions": "the condition", "any": "the alternative",
	"limits": "the limit", "labels": "the label", "remember": "what is remembered", "redact": "the redaction",
	"after": "", "paths": "", "hide": "", "detect": "", "value": "",
}

// maxDropped bounds the mutants of one list of values.
const maxDropped = 10

func (p *Policy) mutants() []mutant {
	m := &mutator{Policy: p, fresh: freshWord(p)}
	if !p.doc.DefaultAllow || p.doc.DefaultAsks {
		m.add("/default", "admit a new tool", set("/default", "allow"))
	}
	walk(p.root, "", "", m.mutateKey)
	for _, d := range p.doc.Memory {
		rule, scope := jsonval.Pointer("/memory", d.Name), otherScope(d.Scope)
		m.add(rule, fmt.Sprintf("change the scope from %s to %s", d.Scope, scope), set(rule, object{"scope": scope, "for": d.For.String()}))
		m.add(rule, "keep it for "+(d.For/2).String(), set(rule+"/scope", d.Scope), set(rule+"/for", (d.For/2).String()))
	}
	sharers := map[string][]*policyfile.Limit{}
	var counters []string
	for _, b := range p.doc.Blocks() {
		if b != p.doc.AllTools {
			m.drop(b.Rule, "the entry")
		}
		for i := range b.Limits {
			l := &b.Limits[i]
			m.mutateLimit(l)
			id := limit{Limit: l}.counter()
			if sharers[id] = append(sharers[id], l); len(sharers[id]) == 1 {
				counters = append(counters, id)
			}
		}
	}
	for _, id := range counters {
		m.mutateMax(sharers[id])
	}
	return m.mutants
}

func (m *mutator) mutateKey(under, pointer string, member syntax.Member) {
	value, parent := member.Value, path.Dir(pointer)
	if noun, isDropped := nouns[member.Name]; isDropped && value.Kind() == syntax.List {
		// Without its only condition, a rule is as good as gone, or refuses every call.
		hasAfter := member.Name == "conditions" && !m.root.Find(parent+"/after").Optional().Absent()
		isOptional := !slices.Contains([]string{"require", "deny_if", "approve_if"}, under) || member.Name == "after" || hasAfter
		for i, element := range value.Elements() {
			switch {
			case len(value.Elements()) > 1 && noun == "" && i < maxDropped, member.Name == "hide":
				m.drop(at(pointer, i), termtext.Shorten(string(element.JSON()), 60))
			case member.Name == "after" && i == 0:
				m.drop(pointer, `"after"`)
			case noun != "" && (member.Name != "conditions" || isOptional || len(value.Elements()) > 1):
				m.drop(at(pointer, i), noun)
			}
		}
	}
	switch member.Name {
	case "action": // A reason needs an action, so it is not dropped.
		m.add(pointer, `change the action to "allow"`, set(pointer, "allow"))
	case "rate_limit", "max_size", "per", "refund", "increment", "increment_from", "burst", "timezone":
		m.drop(pointer, fmt.Sprintf("%q", member.Name))
	case "value":
		m.mutateValue(parent, strings.ToLower(strings.TrimSpace(m.root.Find(parent+"/op").Text())), value.Any())
	}
}

func (m *mutator) mutateValue(condition, op string, value any) {
	var wider any
	switch first := jsonval.Of(append(elements(value), nil)[0]); op {
	case "lt", "lte", "gt", "gte", "max_size":
		bound, _ := new(big.Rat).SetString(string(value.(json.Number)))
		if bound == nil {
			return
		}
		decimals, _ := bound.FloatPrec()
		for _, step := range []int64{1, -1} {
			moved := json.Number(new(big.Rat).Add(bound, big.NewRat(step, 1)).FloatString(decimals))
			m.add(condition, fmt.Sprintf("move the bound from %s to %s", value, moved), set(condition+"/value", moved))
		}
		return
	case "in", "not_in":
		if wider = m.fresh; first.Kind == jsonval.Number {
			for n := first.Float + 1; wider == m.fresh || slices.ContainsFunc(elements(value), sameAs(wider)) && n < 1e15; n++ {
				wider = n
			}
		}
	case "under":
		wider = path.Dir(path.Clean(first.Text))
	case "host_in", "links_in":
		wider = m.fresh + ".example"
	case "glob", "command_in":
		wider = m.fresh
	default:
		return
	}
	m.add(condition, fmt.Sprintf("add %s to the list", jsonval.Encode(wider)), set(condition+"/value", append(slices.Clip(elements(value)), wider)))
}

func otherScope(scope string) string {
	if scope == "session" {
		return "grant"
	}
	return "session"
}

// spelledOut returns the edit that writes a limit as an object with its kind, which a change of window then leaves alone.
func spelledOut(l *policyfile.Limit) edit {
	if path.Base(l.Rule) != "rate_limit" {
		return set(l.Rule+"/kind", l.Kind)
	}
	return set(l.Rule, object{"max": json.Number(amount.Format(l.Max)), "window": policyfile.WindowName(l.Window), "kind": l.Kind, "scope": l.Scope})
}

func (m *mutator) mutateLimit(l *policyfile.Limit) {
	windows := []time.Duration{7 * day, day, time.Hour, time.Minute, time.Second}
	other := time.Minute
	if i := slices.IndexFunc(windows, func(w time.Duration) bool { return w < l.Window }); i >= 0 {
		other = windows[i]
	}
	if l.Kind != counter.Concurrent {
		name := policyfile.WindowName(other)
		m.add(l.Rule, fmt.Sprintf("change the window from %s to %s", policyfile.WindowName(l.Window), name), spelledOut(l), set(l.Rule+"/window", name))
	}
	scope := otherScope(l.Scope)
	m.add(l.Rule, fmt.Sprintf("change the scope from %s to %s", l.Scope, scope), spelledOut(l), set(l.Rule+"/scope", scope))
}

// mutateMax moves the max of all the limits that share a counter, since they must agree.
func (m *mutator) mutateMax(limits []*policyfile.Limit) {
	first := limits[0]
	for _, step := range []int64{first.Cost, -first.Cost} {
		var patch []edit
		moved := amount.Format(max(first.Max+step, 0))
		for _, l := range limits {
			patch = append(patch, spelledOut(l), set(l.Rule+"/max", json.Number(moved)))
		}
		m.add(first.Rule, fmt.Sprintf("change max from %s to %s", amount.Format(first.Max), moved), patch...)
	}
}
