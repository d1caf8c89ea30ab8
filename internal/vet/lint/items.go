package lint

import (
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/match"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// matchItems finds what each block of "resources" and "prompts" applies to, and reports one that applies to nothing.
func (l *linter) matchItems(listed toollist.Listing, matched map[*policyfile.Block][]*tool) {
	var prompts, schemes []string
	for _, item := range listed.Items {
		switch item.Kind.Capability {
		case "resources":
			schemes = append(schemes, schemeOf(item.Name))
		case "prompts":
			prompts = append(prompts, item.Name)
			t := newTool(item.AsTool(), covering(l.Prompts, item.Name))
			for _, b := range t.blocks {
				matched[b] = append(matched[b], t)
			}
		}
	}
	for _, b := range l.Prompts {
		if len(matched[b]) == 0 && listed.Offers != nil && b.Key != "*" {
			l.report(UnknownItem, b.Rule, nil, "%s matches no prompt%s", syntax.Quote(b.Key), hint(b.Key, prompts))
		}
	}

	// A server may serve resources that it does not list, so only a pattern's scheme is checked.
	slices.Sort(schemes)
	schemes = slices.Compact(schemes)
	for _, b := range l.Resources {
		matched[b] = []*tool{newTool(toollist.Item{Kind: toollist.Resource, Name: b.Key}.AsTool(), covering(l.Resources, b.Key))}
		scheme := schemeOf(b.Key)
		if len(schemes) > 0 && !slices.ContainsFunc(schemes, func(s string) bool { return s == scheme || strings.ContainsAny(s+scheme, "*{") }) {
			l.report(UnknownItem, b.Rule, nil, "the server lists no resource with the scheme %s%s", syntax.Quote(scheme), offer(schemes))
		}
	}
}

func schemeOf(uri string) string {
	scheme, _, _ := strings.Cut(strings.ToLower(uri), ":")
	return scheme
}

// covering returns the blocks that apply to a name, or to every name that a pattern matches.
func covering(blocks []*policyfile.Block, name string) []*policyfile.Block {
	found := slices.DeleteFunc(slices.Clone(blocks), func(b *policyfile.Block) bool { return !match.Glob(b.Key, name) })
	if i := slices.IndexFunc(found, func(b *policyfile.Block) bool { return b.Key == name }); i > 0 {
		found = slices.Concat(found[i:i+1], found[:i], found[i+1:]) // the exact name applies first
	}
	return found
}
