package witness

import (
	"maps"
	"slices"
	"strings"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/match"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/uri"
	"github.com/callgate/callgate/internal/vet/stage"
)

// A scope is the calls to one class of names: those that fit all of some keys.
//
// Its sides have only the blocks that apply to every such name. A name may meet more,
// but that only makes the next policy stricter, and the base policy's have scopes of their own.
type scope struct {
	*comparison
	target  callgate.Target
	keys    []string
	example string      // one of the names
	isExact bool        // there is no other
	tool    *stage.Tool // nil if it may have any schema

	base, next *side
	variables  []*variable
}

// findScopes returns enough scopes that each call which the next policy runs lies in one,
// together with any one block of the base policy that applies to it.
func (c *comparison) findScopes() (scopes []*scope) {
	add := func(target callgate.Target, tool *stage.Tool, keys ...string) *scope {
		s := &scope{comparison: c, target: target, keys: keys, tool: tool, example: nameFitting(keys, c.fresh)}
		s.isExact = tool != nil || target != callgate.TargetResource && !strings.Contains(keys[0], "*")
		if tool != nil {
			s.example = tool.Name
		} else if target == callgate.TargetResource && keys[0] == "*" {
			s.example = "file:///" + c.fresh
		}
		s.base, s.next = s.newSide(c.basePolicy), s.newSide(c.nextPolicy)
		scopes = append(scopes, s)
		return s
	}
	for _, name := range slices.Sorted(maps.Keys(c.Tools)) {
		add("", c.Tools[name], name)
	}
	for _, target := range []callgate.Target{"", callgate.TargetResource, callgate.TargetPrompt} {
		if target == "" && len(c.Tools) > 0 {
			continue
		}
		nextKeys, seen := c.nextPolicy.keys(target), map[string]bool{}
		for _, key := range slices.Concat(nextKeys, c.basePolicy.keys(target), []string{"*"}) {
			if seen[key] {
				continue
			}
			seen[key] = true
			// Where the next policy does not list all of a pattern's names, it may list some.
			if s := add(target, nil, key); !s.isExact && s.next.listedBy == "" && key != "*" {
				for _, other := range nextKeys {
					if mayOverlap(target, key, other) {
						add(target, nil, other, key)
					}
				}
			}
		}
	}
	return scopes
}

func (p *Policy) blocks(target callgate.Target) []*policyfile.Block {
	switch target {
	case callgate.TargetResource:
		return p.doc.Resources
	case callgate.TargetPrompt:
		return p.doc.Prompts
	}
	return p.doc.Tools
}

// keys returns the names and patterns that the policy has for a target.
func (p *Policy) keys(target callgate.Target) (keys []string) {
	for _, b := range p.blocks(target) {
		keys = append(keys, b.Key)
	}
	if target == "" {
		keys = append(keys, p.doc.Hide...)
	}
	return keys
}

// fits reports whether all of the scope's names fit a pattern.
// Only a star of the pattern can match a star of a key, so the keys can stand for the names.
func (s *scope) fits(pattern string) bool {
	return slices.ContainsFunc(s.keys, func(key string) bool { return match.Glob(pattern, key) })
}

// blocksOf returns the blocks that apply to all of the scope's names, in the order that a guard applies them.
func (s *scope) blocksOf(p *Policy) (blocks []*policyfile.Block) {
	candidates := p.blocks(s.target)
	if s.target == "" {
		candidates = p.patterns
		if b := p.named[s.keys[0]]; b != nil {
			blocks = append(blocks, b)
		}
	}
	for _, b := range candidates {
		if s.fits(b.Key) {
			blocks = append(blocks, b)
		}
	}
	return blocks
}

// isListedBy reports whether a block that applies to the scope's names also lists them. A URI is listed
// only once it is normalised, so "*Docs*" restricts "https://Docs.test/*" and does not list it.
func (s *scope) isListedBy(b *policyfile.Block) bool {
	return s.target != callgate.TargetResource || slices.ContainsFunc(s.keys, func(key string) bool {
		// A URI with a query must also be listed without it, by a key that has a scope of its own.
		if b.Key == key || strings.ContainsAny(key, "?#") {
			return true
		}
		template, err := uri.ParseTemplate(strings.ReplaceAll(key, "*", "{any}"))
		return err == nil && b.URI.Admits(template)
	})
}

// mayOverlap reports whether a name that a pattern restricts could be one that another lists.
func mayOverlap(target callgate.Target, restricting, listing string) bool {
	if target != callgate.TargetResource {
		head, _, tail := cutStars(restricting)
		otherHead, _, otherTail := cutStars(listing)
		return strings.Contains(listing, "*") && // a name has its own scope
			(strings.HasPrefix(head, otherHead) || strings.HasPrefix(otherHead, head)) &&
			(strings.HasSuffix(tail, otherTail) || strings.HasSuffix(otherTail, tail))
	}
	// A star before the path could hold a user, a port or another host.
	if head, _, starred := strings.Cut(listing, "*"); starred && strings.Count(head, "/") < 3 {
		scheme, _, known := strings.Cut(strings.ToLower(head), ":")
		otherScheme, _, _ := strings.Cut(strings.ToLower(restricting), ":")
		return !known || strings.Contains(otherScheme, "*") || scheme == otherScheme
	}
	pattern, _ := uri.ParsePattern(restricting) // it has loaded
	return slices.ContainsFunc([]string{"{any}", ""}, func(filling string) bool {
		template, err := uri.ParseTemplate(strings.ReplaceAll(listing, "*", filling))
		return err != nil && filling != "" || err == nil && pattern.Touches(template)
	})
}

// cutStars cuts a pattern before its first star and after its last.
func cutStars(pattern string) (head, middle, tail string) {
	first, end := strings.Index(pattern, "*"), strings.LastIndex(pattern, "*")+1
	if first < 0 {
		return pattern, "", ""
	}
	return pattern[:first], pattern[first:end], pattern[end:]
}

// nameFitting returns a name that fits patterns which overlap.
func nameFitting(patterns []string, filling string) string {
	var head, middle, tail string
	for _, pattern := range patterns {
		h, m, t := cutStars(pattern)
		if len(h) > len(head) {
			head = h
		}
		if len(t) > len(tail) {
			tail = t
		}
		middle += m
	}
	return head + strings.ReplaceAll(strings.ReplaceAll(middle, "**", "*"), "*", filling) + tail
}
