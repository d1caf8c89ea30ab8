package scaffold

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/callgate/callgate/cmd/callgate/internal/mask"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// MaxPerFolder is how many resources of one folder are named one by one. More become one pattern.
const MaxPerFolder = 20

// addResources admits the listed resources, and whatever fits a template.
func (p *Policy) addResources(items []toollist.Item, rulesFor func([]toollist.Item) Rules) {
	inFolder := map[string]int{}
	for _, i := range items {
		if i.Kind == toollist.Resource {
			inFolder[folder(i)]++
		}
	}
	byKey := map[string][]toollist.Item{}
	for _, i := range items {
		if i.Kind.Capability != "resources" {
			continue
		}
		if i.Definition[toollist.DigestKey] != nil { // a part of its URI may be secret, and so is left open
			i.Kind, i.Name = toollist.Template, strings.ReplaceAll(i.Name, mask.Mark, "{masked}")
		}
		keys := keysOf(i)
		if i.Kind == toollist.Resource && inFolder[folder(i)] > MaxPerFolder && folder(i) != "" {
			keys = []string{folder(i) + "*"}
		}
		if strings.Contains(i.Name, "*") && i.Kind == toollist.Resource || !(Policy{Resources: map[string]Rules{keys[0]: {}}}).loads() {
			p.Warnf("the %s %s stays refused: a policy cannot name it", i.Kind.Noun, syntax.Quote(i.Name))
			continue
		}
		for _, key := range keys {
			byKey[key] = append(byKey[key], i)
		}
	}
	p.Resources = map[string]Rules{}
	for key, matched := range byKey {
		p.Resources[key] = rulesFor(matched)
	}
}

// folder returns a resource's URI up to the last slash of its path, or without one up to its last colon, as in urn:note:1.
func folder(resource toollist.Item) string {
	key := keysOf(resource)[0]
	return key[:cmp.Or(strings.LastIndex(key, "/")+1, strings.LastIndex(key, ":")+1)]
}

var (
	queryStart  = regexp.MustCompile(`\{?[?#]`)
	expressions = regexp.MustCompile(`(\{[^{}]*\})+`)
)

// keysOf returns the patterns for a URI or a URI template. A URI is judged
// with and without its query, so one that may have a query needs two.
func keysOf(i toollist.Item) []string {
	base, query := i.Name, ""
	if at := queryStart.FindStringIndex(base); at != nil {
		base, query = base[:at[0]], base[at[1]-1:at[1]]
	}
	if i.Kind == toollist.Template {
		base = expressions.ReplaceAllString(base, "*")
	}
	if query == "" || strings.HasSuffix(base, "*") {
		return []string{base}
	}
	return []string{base, base + query + "*"}
}
