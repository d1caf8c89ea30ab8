package lint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/match"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/risk"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// A tool is a server's tool, with what the policy says of its name. It can also stand for a resource or a prompt.
type tool struct {
	toollist.Tool
	blocks    []*policyfile.Block // in the order that they apply; all_tools is the last
	refusedBy string              // the rule that refuses every call, or ""

	require, denyIf, approveIf []*policyfile.Entry // of all the blocks
	arguments                  map[string]*argument
}

func (p *Policy) blocksOf(name string) []*policyfile.Block {
	return append(covering(p.Tools, name), p.AllTools)
}

func (p *Policy) toolOf(definition toollist.Tool) *tool {
	t := newTool(definition, p.blocksOf(definition.Name))
	if i := slices.IndexFunc(p.Hide, t.matches); i >= 0 {
		t.refusedBy = policyfile.HideRule(i)
	} else if !t.listed() && !p.DefaultAllow {
		t.refusedBy = "/default"
	}
	return t
}

func newTool(definition toollist.Tool, blocks []*policyfile.Block) *tool {
	t := &tool{Tool: definition, blocks: blocks, arguments: map[string]*argument{}}
	for _, b := range t.blocks {
		t.refusedBy = cmp.Or(t.refusedBy, deniesAll(b))
		t.require = append(t.require, pointersTo(b.Require)...)
		t.denyIf = append(t.denyIf, pointersTo(b.DenyIf)...)
		t.approveIf = append(t.approveIf, pointersTo(b.ApproveIf)...)
	}
	return t
}

// pointersTo returns the entries of some lists in a form by which each can be told from the others.
func pointersTo(lists ...[]policyfile.Entry) (entries []*policyfile.Entry) {
	for _, list := range lists {
		for i := range list {
			entries = append(entries, &list[i])
		}
	}
	return entries
}

func (t *tool) matches(pattern string) bool { return match.Glob(pattern, t.Name) }
func (t *tool) listed() bool                { return len(t.blocks) > 1 }

// conditions returns those of all the tool's entries, as [single] gives them.
func (t *tool) conditions() (all []cond.Condition) {
	for _, e := range slices.Concat(t.require, t.denyIf, t.approveIf) {
		all = append(all, single(e.Conditions)...)
	}
	return all
}

// deniesAll returns the rule by which a block refuses every call, or "".
func deniesAll(b *policyfile.Block) string {
	if b.Action == "deny" {
		return b.Rule + "/action"
	}
	for _, e := range b.DenyIf {
		if len(e.Conditions) == 0 {
			return e.Rule
		}
	}
	return ""
}

func entriesOf(b *policyfile.Block) []*policyfile.Entry {
	return pointersTo(b.Require, b.DenyIf, b.ApproveIf)
}

// single returns a condition for each path that some conditions judge, within "any" and "paths" too.
// One that came from "paths" keeps them.
func single(conditions []cond.Condition) (each []cond.Condition) {
	for leaf := range cond.Leaves(conditions) {
		for _, path := range leaf.Places() {
			c := *leaf
			c.Path = path
			each = append(each, c)
		}
	}
	return each
}

func (l *linter) checkNames(tools []*tool, matched map[*policyfile.Block][]*tool) {
	// A renamed tool is most likely among those that the policy says nothing of.
	var unlisted, all []string
	for _, t := range tools {
		all = append(all, t.Name)
		if !t.listed() && !slices.ContainsFunc(l.Hide, t.matches) {
			unlisted = append(unlisted, t.Name)
		}
	}
	unknown := func(rule, key string) {
		if strings.Contains(key, "*") {
			l.report(UnknownTool, rule, nil, "the pattern %s matches no tool", syntax.Quote(key))
			return
		}
		l.report(UnknownTool, rule, nil, "there is no tool %s%s", syntax.Quote(key), cmp.Or(hint(key, unlisted), hint(key, all)))
	}
	for i, pattern := range l.Hide {
		if !slices.ContainsFunc(tools, func(t *tool) bool { return t.matches(pattern) }) {
			unknown(policyfile.HideRule(i), pattern)
		}
	}
	for _, b := range l.Tools {
		if len(matched[b]) == 0 {
			unknown(b.Rule, b.Key)
		}
	}
}

// reachable returns the tools whose calls get as far as a block's rules, and reports a block that none reaches.
func (l *linter) reachable(b *policyfile.Block, matched []*tool) []*tool {
	live := slices.DeleteFunc(slices.Clone(matched), func(t *tool) bool { return t.refusedBy != "" })
	if len(live) > 0 || len(matched) == 0 || b == l.AllTools {
		return live
	}
	switch own := deniesAll(b); {
	case own == "":
		l.report(NeverFires, b.Rule, matched, "this has no effect, because %s refuses every call", matched[0].refusedBy)
	case len(b.Limits) > 0 || len(b.ApproveIf) > 0 || b.Action == "require_approval" || b.Action == "deny" && len(entriesOf(b)) > 0:
		l.report(NeverFires, b.Rule, matched, "the other rules here can never fire, because %s refuses every call", own)
	}
	return nil
}

// checkDanger reports a dangerous tool that nobody has decided about.
func (l *linter) checkDanger(t *tool) {
	if t.refusedBy != "" || t.hasRule() || l.asksByDefault(t) {
		return
	}
	rating := risk.Rate(t.Tool)
	if !rating.Category.Dangerous() {
		return
	}
	rule, _ := l.Admits(t.Name)
	l.report(Unguarded, rule, []*tool{t}, `the tool is rated %v (%s) and has no rule; recommended: %v, or say "action": "allow"`,
		rating.Category, rating.Evidence[0], rating.Category.Advice())
}

func (p *Policy) asksByDefault(t *tool) bool { return p.DefaultAsks && !t.listed() }

// hasRule reports whether the policy restricts the tool or explicitly allows it.
// A limit of all_tools does not count, since it was sized for the harmless tools too.
func (t *tool) hasRule() bool {
	own, shared := t.blocks[:len(t.blocks)-1], t.blocks[len(t.blocks)-1]
	applies := func(c cond.Condition) bool { return t.argument(c.Path).fault == nil }
	return slices.ContainsFunc(own, func(b *policyfile.Block) bool {
		return b.Action != "" || len(b.Limits)+len(entriesOf(b)) > 0
	}) || slices.ContainsFunc(entriesOf(shared), func(e *policyfile.Entry) bool {
		return len(e.Conditions) == 0 || slices.ContainsFunc(single(e.Conditions), applies)
	})
}
