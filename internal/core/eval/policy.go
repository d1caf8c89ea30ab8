// Package eval judges calls by a JSON policy, and carries out what any policy
// asks for around an allowed call: labels, remembering and rules on the result.
package eval

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/callgate/callgate/internal/core/match"
	"github.com/callgate/callgate/internal/core/output"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/uri"
)

// A Policy finds the plan for a name. Plans are made on first use, so that
// loading does not hold every name against every pattern. L is a compiled limit.
type Policy[L any] struct {
	doc     *policyfile.Document
	compile func(*Rules, *policyfile.Limit) L

	named    map[string]*namedTool[L]
	patterns []*policyfile.Block
	uris     []uri.Pattern     // of doc.Resources
	general  *policyfile.Block // the part of all_tools that covers more than tools

	mu     sync.RWMutex
	others map[planKey]*Plan[L]
}

// A Plan is all that a policy says of one tool, resource or prompt.
type Plan[L any] struct {
	Rules
	Limits []L
}

type namedTool[L any] struct {
	block *policyfile.Block
	plan  atomic.Pointer[Plan[L]]
}

// A planKey is the name of a tool or a prompt, or for a resource which blocks apply to it.
type planKey struct{ section, name string }

// Bounds on Policy.others, whose keys clients choose.
const (
	maxOtherPlans = 1 << 14
	maxCachedName = 128 // the longest tool name that the MCP specification advises
)

// New compiles a document, and takes it over.
func New[L any](doc *policyfile.Document, compile func(*Rules, *policyfile.Limit) L) *Policy[L] {
	p := &Policy[L]{doc: doc, compile: compile, named: map[string]*namedTool[L]{}, others: map[planKey]*Plan[L]{}}
	for _, b := range doc.Blocks() {
		for i := range b.Limits {
			b.Limits[i].Detach()
		}
	}
	for _, b := range doc.Tools {
		if strings.Contains(b.Key, "*") {
			p.patterns = append(p.patterns, b)
		} else {
			p.named[b.Key] = &namedTool[L]{block: b}
		}
	}
	for _, b := range doc.Resources {
		p.uris = append(p.uris, b.URI)
	}
	redactions := slices.DeleteFunc(slices.Clone(doc.AllTools.Output), func(r output.Rule) bool { return r.Detect == 0 && r.Regex == nil })
	p.general = &policyfile.Block{Effects: policyfile.Effects{Output: redactions}}
	doc.Compact = nil
	return p
}

// Method returns the plan for a request of a kind that no key of a policy can list.
func (p *Policy[L]) Method() *Plan[L] { return p.unlisted("method") }

func (p *Policy[L]) unlisted(noun string) *Plan[L] {
	return p.cached(planKey{section: noun}, func() *Plan[L] { return p.newPlan(noun, false, []*policyfile.Block{p.general}) })
}

// Limits returns all of the policy's limits, block by block.
func (p *Policy[L]) Limits() (all []L) {
	for _, b := range p.doc.Blocks() {
		for i := range b.Limits {
			all = append(all, p.compile(OnlyLimit(b.Limits[i], p.doc.Zone)))
		}
	}
	return all
}

// Tool returns the plan for a tool.
func (p *Policy[L]) Tool(name string) *Plan[L] {
	tool := p.named[name]
	if tool == nil {
		return p.cached(planKey{"tool", name}, func() *Plan[L] { return p.toolPlan(name, nil) })
	}
	plan := tool.plan.Load()
	if plan == nil {
		plan = p.toolPlan(name, []*policyfile.Block{tool.block})
		tool.plan.Store(plan)
	}
	return plan
}

func (p *Policy[L]) toolPlan(name string, blocks []*policyfile.Block) *Plan[L] {
	for i, pattern := range p.doc.Hide {
		if match.Glob(pattern, name) {
			return refusing[L](Hidden, policyfile.HideRule(i), "")
		}
	}
	blocks = append(blocks, matching(p.patterns, name)...)
	plan := p.newPlan("tool", len(blocks) > 0, append(blocks, p.doc.AllTools))
	if p.doc.HideDenied && plan.RefusesAll {
		return refusing[L](Hidden, "/hide_denied", "")
	}
	plan.HidesByCaller = p.doc.HideDenied && plan.readsCaller()
	return plan
}

// Prompt returns the plan for a prompt.
func (p *Policy[L]) Prompt(name string) *Plan[L] {
	return p.cached(planKey{"prompt", name}, func() *Plan[L] {
		blocks := matching(p.doc.Prompts, name)
		return p.newPlan("prompt", len(blocks) > 0, append(blocks, p.general))
	})
}

// How a block applies to a URI.
const (
	touches   = iota // only to some of a template's URIs, so it may have a say in what is suggested for it
	restricts        // a server might take the URI for one that the block matches
	admits
)

// IsTemplate reports whether a URI, which may be a template, is one.
func IsTemplate(text string) bool { return strings.Contains(text, "{") }

// ParseURI reads a resource's URI or, if that may be one, a template. Its verdict denies one that cannot be judged.
func ParseURI(text string, mayBeTemplate bool) (uri.URI, Verdict) {
	parse := uri.Parse
	if mayBeTemplate {
		parse = uri.ParseTemplate
	}
	u, err := parse(text)
	if err != nil {
		return u, Ambiguous(err.Error())
	}
	return u, Verdict{}
}

// Resource returns the plan for a resource.
func (p *Policy[L]) Resource(text string, mayBeTemplate bool) *Plan[L] {
	if len(p.uris) == 0 {
		return p.unlisted("resource") // with no pattern to slip past, no spelling is ambiguous
	}
	u, denial := ParseURI(text, mayBeTemplate)
	if denial.Outcome != "" {
		return refusing[L](Denied, denial.Rule, denial.Reason)
	}
	var key []byte
	var blocks []*policyfile.Block
	for i, b := range p.doc.Resources {
		how := admits
		switch {
		case !b.URI.Touches(u):
			continue
		case !b.URI.Restricts(u):
			how, b = touches, &policyfile.Block{Effects: policyfile.Effects{Output: b.Output}}
		case !b.URI.Admits(u):
			loose := *b
			how, b, loose.Remember = restricts, &loose, nil // remembering permits
		}
		key, blocks = binary.AppendUvarint(key, uint64(i<<2|how)), append(blocks, b)
	}
	listed := u.Listed(p.uris)
	if !listed {
		key = append(key, 3) // no block is encoded so
	}
	return p.cached(planKey{"resource", string(key)}, func() *Plan[L] { return p.newPlan("resource", listed, append(blocks, p.general)) })
}

// matching returns the block of exactly this name, and then those whose patterns match it.
func matching(blocks []*policyfile.Block, name string) (found []*policyfile.Block) {
	for _, b := range blocks {
		if b.Key == name {
			found = slices.Insert(found, 0, b)
		} else if match.Glob(b.Key, name) {
			found = append(found, b)
		}
	}
	return found
}

func (p *Policy[L]) cached(key planKey, build func() *Plan[L]) *Plan[L] {
	p.mu.RLock()
	plan := p.others[key]
	p.mu.RUnlock()
	if plan != nil {
		return plan
	}
	plan = build()
	if len(key.name) <= maxCachedName {
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.others) == maxOtherPlans {
			clear(p.others)
		}
		p.others[planKey{key.section, strings.Clone(key.name)}] = plan
	}
	return plan
}

func (p *Policy[L]) newPlan(noun string, listed bool, blocks []*policyfile.Block) *Plan[L] {
	plan := &Plan[L]{}
	if !listed && !p.doc.DefaultAllow {
		plan.ByName = Verdict{Denied, "/default", "The policy does not list this " + noun + ".", true}
	}
	for _, b := range blocks {
		if b.Action == "deny" && plan.ByName.Outcome == "" {
			plan.ByName = Verdict{Denied, b.Rule + "/action", cmp.Or(b.Reason, "The policy allows no call to this "+noun+"."), true}
		}
		for i := range b.Limits {
			plan.Limits = append(plan.Limits, p.compile(&plan.Rules, &b.Limits[i]))
		}
	}
	plan.Limits = slices.Clip(plan.Limits) // so that appending to a decision's limits copies them
	if !listed && p.doc.DefaultAsks {
		plan.steps = appendSteps(nil, asking, policyfile.Entry{Rule: "/default", Reason: "The policy does not list this " + noun + "."})
	}
	plan.join(noun, p.doc.Zone, blocks)
	if plan.ByName.Outcome != "" { // the effects stay, since an evaluator around the policy may overrule it
		plan.RefusesAll, plan.Limits = true, nil
	}
	return plan
}

func refusing[L any](outcome, rule, reason string) *Plan[L] {
	return &Plan[L]{Rules: Rules{ByName: Verdict{outcome, rule, reason, true}, RefusesAll: true}}
}
