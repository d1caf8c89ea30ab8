package callgate

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/callgate/callgate/internal/args"
	"github.com/callgate/callgate/internal/policyfile"
)

// A plan is all that a policy says of one tool's name.
type plan struct {
	outcome      Outcome // Allowed, unless the name alone refuses
	rule, reason string
	blocks       []*block // the exact name, the patterns in file order, all_tools
	limits       []Limit
}

// A block is the compiled rules under one key.
type block struct {
	*policyfile.Block
	reads  args.Reads
	limits []Limit
}

// A toolIndex finds a name's plan. Plans are made on first use, so that loading
// does not hold every name against every pattern.
type toolIndex struct {
	defaultAllow, hideDenied bool
	hide                     []string
	named                    map[string]*namedTool
	patterns                 []*block
	allTools                 *block // nil if it has no rules

	mu     sync.RWMutex
	others map[string]*plan // for names that the policy does not list; clients choose these
}

type namedTool struct {
	block *block
	plan  atomic.Pointer[plan]
}

// Bounds on toolIndex.others.
const (
	maxOtherPlans = 1 << 14
	maxToolName   = 128 // as the MCP specification advises
)

func newToolIndex(doc *policyfile.Document) *toolIndex {
	x := &toolIndex{
		defaultAllow: doc.DefaultAllow, hideDenied: doc.HideDenied, hide: doc.Hide,
		named: map[string]*namedTool{}, others: map[string]*plan{},
	}
	if all := doc.AllTools; len(all.Require)+len(all.DenyIf)+len(all.ApproveIf)+len(all.Limits) > 0 {
		x.allTools = compileBlock(all, doc.Name)
	}
	for _, source := range doc.Tools {
		if b := compileBlock(source, doc.Name); strings.Contains(b.Key, "*") {
			x.patterns = append(x.patterns, b)
		} else {
			x.named[b.Key] = &namedTool{block: b}
		}
	}
	return x
}

func compileBlock(source *policyfile.Block, policyName string) *block {
	b := &block{Block: source}
	for _, entry := range slices.Concat(b.Require, b.DenyIf, b.ApproveIf) {
		for _, c := range entry.Conditions {
			b.reads.Add(c.Path, c.Op != "exists")
			b.reads.Add(c.From, true)
		}
	}
	for _, l := range b.Limits {
		b.limits = append(b.limits, compileLimit(l, policyName, &b.reads))
	}
	b.Limits = nil // they would keep the file's text alive
	return b
}

func (x *toolIndex) plan(name string) *plan {
	tool := x.named[name]
	if tool == nil {
		return x.otherPlan(name)
	}
	p := tool.plan.Load()
	if p == nil {
		p = x.newPlan(name, tool.block)
		tool.plan.Store(p)
	}
	return p
}

func (x *toolIndex) otherPlan(name string) *plan {
	x.mu.RLock()
	p := x.others[name]
	x.mu.RUnlock()
	if p != nil {
		return p
	}
	if p = x.newPlan(name); len(name) <= maxToolName {
		x.mu.Lock()
		defer x.mu.Unlock()
		if len(x.others) == maxOtherPlans {
			clear(x.others)
		}
		x.others[strings.Clone(name)] = p
	}
	return p
}

func (x *toolIndex) newPlan(name string, blocks ...*block) *plan {
	for i, pattern := range x.hide {
		if policyfile.Matches(pattern, name) {
			return &plan{outcome: Hidden, rule: policyfile.HideRule(i)}
		}
	}
	for _, b := range x.patterns {
		if policyfile.Matches(b.Key, name) {
			blocks = append(blocks, b)
		}
	}
	unlisted := len(blocks) == 0 && !x.defaultAllow
	if x.allTools != nil {
		blocks = append(blocks, x.allTools)
	}
	if x.hideDenied && (unlisted || slices.ContainsFunc(blocks, (*block).deniesAll)) {
		return &plan{outcome: Hidden, rule: "/hide_denied"}
	}
	if unlisted {
		return &plan{outcome: Denied, rule: "/default", reason: "The policy does not list this tool."}
	}
	p := &plan{outcome: Allowed, blocks: blocks}
	for _, b := range blocks {
		if b.Action == "deny" {
			return &plan{outcome: Denied, rule: b.Rule + "/action", reason: cmp.Or(b.Reason, "The policy allows no call to this tool.")}
		}
		p.limits = append(p.limits, b.limits...)
	}
	p.limits = slices.Clip(p.limits) // so that appending to a Decision's limits copies them
	return p
}

func (b *block) deniesAll() bool {
	return b.Action == "deny" || slices.ContainsFunc(b.DenyIf, func(e policyfile.Entry) bool { return len(e.Conditions) == 0 })
}
