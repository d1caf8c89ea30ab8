package policyfile

import (
	"slices"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/match"
	"github.com/callgate/callgate/internal/core/syntax"
)

// checkCommandLists records a fault for each list of forbidden commands that stands without a list of allowed ones.
// A shell has endless other ways to do the same, so such a list would only seem to protect.
func checkCommandLists(doc *Document, root syntax.Node) {
	for _, b := range doc.Blocks() {
		for i, e := range slices.Concat(b.Require, b.DenyIf, b.ApproveIf) {
			for c := range cond.Leaves(e.Conditions) {
				if c.Op != "command_in" || c.Not != (i < len(b.Require)) {
					continue
				}
				for _, path := range c.Places() {
					if !doc.limitsCommands(b, path) {
						root.Find(e.Rule).Errorf(`a list of forbidden commands stops nothing by itself; also list the allowed ones for %s, with command_in in "require", or with "not": true in "approve_if"`, path.Text)
					}
				}
			}
		}
	}
}

// limitsCommands reports whether all that a block applies to has a list of allowed commands for a path.
func (doc *Document) limitsCommands(b *Block, path *args.Path) bool {
	switch {
	case b.allowsCommands(path):
		return true
	case b == doc.AllTools:
		// The loader cannot know which tools have the argument. Lint reports those that lack a list.
		return slices.ContainsFunc(doc.Tools, func(tool *Block) bool { return tool.allowsCommands(path) })
	}
	section := doc.Prompts
	if slices.Contains(doc.Tools, b) {
		section = append(slices.Clip(doc.Tools), doc.AllTools)
	} else if !slices.Contains(section, b) {
		section = doc.Resources
	}
	return slices.ContainsFunc(section, func(other *Block) bool { return match.Glob(other.Key, b.Key) && other.allowsCommands(path) })
}

// allowsCommands reports whether the block has a list of allowed commands for a path.
func (b *Block) allowsCommands(path *args.Path) bool {
	for i, e := range slices.Concat(b.Require, b.DenyIf, b.ApproveIf) {
		for c := range cond.Leaves(e.Conditions) {
			if c.Op == "command_in" && c.Not != (i < len(b.Require)) && slices.ContainsFunc(c.Places(), func(p *args.Path) bool { return p.Text == path.Text }) {
				return true
			}
		}
	}
	return false
}
