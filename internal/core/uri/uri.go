// Package uri matches the URIs of resources against a policy's patterns.
//
// Servers read URIs in different ways, so the matching is asymmetric: a pattern
// admits only what it matches exactly, and restricts whatever some server might
// take for a match. A URI that could lead out of its own path is refused.
package uri

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/match"
)

// hole stands for a pattern's star or a template's expression while the text is
// normalised. No URI can hold it, because control characters are refused.
const hole = "\x00"

// URI is a resource's URI or URI template, ready for matching.
type URI struct {
	spellings []string // normalised, with and without the query and the fragment
	exact     []string // the keys of those
	loose     []string // what else a server may take them for
}

// Parse reads a URI. An error means that it must be denied, and does not quote it.
func Parse(text string) (URI, error) {
	if strings.Contains(text, hole) {
		return URI{}, fmt.Errorf("the URI %w", errControl)
	}
	return parse(text)
}

// ParseTemplate reads an RFC 6570 URI template. Each expression may expand to
// any text, since servers differ in what they accept there.
func ParseTemplate(text string) (URI, error) {
	if strings.Contains(text, hole) {
		return Parse(text)
	}
	return parse(expressions.ReplaceAllStringFunc(text, func(braced string) string {
		if braced[1] == '?' || braced[1] == '#' {
			return "" // A query or a fragment may be left out, and the URI is judged without them anyway.
		}
		return hole
	}))
}

// expressions matches those of a URI template, with their braces.
var expressions = regexp.MustCompile(`\{[^}]*\}`)

func parse(text string) (u URI, err error) {
	// Some servers decode a slash before they look at the path, and others after.
	for i, reading := range slices.Compact([]string{text, slashes.Replace(text)}) {
		p, err := normalise(reading)
		if err != nil {
			return URI{}, fmt.Errorf("the URI %w", err)
		}
		for _, tail := range []string{p.query + p.fragment, p.query, p.fragment, ""} {
			spelling := p.base() + tail
			if slices.Contains(u.spellings, spelling) {
				continue
			}
			u.spellings = append(u.spellings, spelling)
			u.loose = append(append(u.loose, loosen(spelling)), p.aliases(tail)...)
			if i == 0 { // a pattern that matches this reading matches the other too, once it is read alike
				u.exact = append(u.exact, p.key(tail))
			}
		}
	}
	return u, nil
}

// Spellings returns the normalised URI, and then the same without its fragment, its query, and both,
// where it has them; and all that again with encoded slashes decoded. A template's expressions are left out.
func (u URI) Spellings() []string {
	spellings := make([]string, len(u.spellings))
	for i, spelling := range u.spellings {
		spellings[i] = strings.ReplaceAll(spelling, hole, "")
	}
	return spellings
}

// Listed reports whether each spelling matches one of the patterns exactly.
// For a template it reports whether some expansion could.
func (u URI) Listed(patterns []Pattern) bool {
	for _, spelling := range u.exact {
		if !slices.ContainsFunc(patterns, func(p Pattern) bool { return p.fits(spelling, overlap) }) {
			return false
		}
	}
	return true
}

// Pattern is a key of a policy's resources, in which * is any run of characters.
type Pattern struct{ exact, loose string }

// ParsePattern reads a pattern. It fails for one that no URI could match.
func ParsePattern(text string) (Pattern, error) {
	p, err := normalise(strings.ReplaceAll(text, "*", hole))
	if strings.Contains(text, hole) {
		err = errControl
	}
	if err != nil {
		return Pattern{}, fmt.Errorf("the pattern %w, and such a URI is always denied", err)
	}
	if strings.Contains(text, "{") && strings.Contains(text, "}") {
		return Pattern{}, errors.New("the pattern is a URI template; write * in place of each {expression}")
	}
	exact := strings.ReplaceAll(p.key(p.query+p.fragment), hole, "*")
	return Pattern{exact, loosen(exact)}, nil
}

// Admits reports whether every spelling of u matches exactly.
func (p Pattern) Admits(u URI) bool {
	return len(u.exact) > 0 && !slices.ContainsFunc(u.exact, func(s string) bool { return !p.fits(s, match.Glob) })
}

// fits keeps a star within the host if a path follows that. Otherwise
// https://*.example.com/* would admit https://evil.test/x.example.com/a.
func (p Pattern) fits(spelling string, matches func(pattern, spelling string) bool) bool {
	wanted, path := cutHost(p.exact)
	if !strings.HasPrefix(path, "/") || !strings.Contains(wanted, "*") {
		return matches(p.exact, spelling)
	}
	host, rest := cutHost(spelling)
	early, _, _ := strings.Cut(host, "%2F") // for a server that decodes slashes first
	// A star at the host's end may run on, as in repo://*/readme. So may a template's expression.
	runsOn := strings.HasSuffix(wanted, "*") || strings.Contains(host, hole)
	return matches(p.exact, spelling) && matches(wanted, host) && matches(wanted, early) && (runsOn || matches(path, rest))
}

// cutHost returns what stands between :// and the path, and what follows. For a template without a scheme, the host may be anything.
func cutHost(text string) (host, rest string) {
	_, rest, ok := strings.Cut(text, "://")
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		return rest[:end], rest[end:]
	} else if !ok && strings.Contains(text, hole) {
		return hole, ""
	}
	return rest, ""
}

// Restricts reports whether a server might take u for a URI that matches.
// For a template it reports whether that is so for every expansion.
func (p Pattern) Restricts(u URI) bool { return p.someSpelling(u, match.Glob) }

// Touches is like Restricts, but for a template one expansion is enough.
func (p Pattern) Touches(u URI) bool { return p.someSpelling(u, overlap) }

func (p Pattern) someSpelling(u URI, matches func(pattern, spelling string) bool) bool {
	return slices.ContainsFunc(u.exact, func(s string) bool { return matches(p.exact, s) }) ||
		slices.ContainsFunc(u.loose, func(s string) bool { return matches(p.loose, s) })
}

// overlap reports whether the holes of a template can be filled so that it fits a pattern.
func overlap(pattern, template string) bool {
	if !strings.Contains(template, hole) {
		return match.Glob(pattern, template)
	}
	if !strings.Contains(pattern, "*") {
		return match.Glob(strings.ReplaceAll(template, hole, "*"), pattern)
	}
	// Both have wildcards, and each can match the other's middle. So only their starts and ends must agree.
	head, tail := ends(pattern, "*")
	otherHead, otherTail := ends(template, hole)
	return (strings.HasPrefix(head, otherHead) || strings.HasPrefix(otherHead, head)) &&
		(strings.HasSuffix(tail, otherTail) || strings.HasSuffix(otherTail, tail))
}

// ends returns the text before the first wildcard and after the last.
func ends(text, wildcard string) (head, tail string) {
	head, _, _ = strings.Cut(text, wildcard)
	return head, text[strings.LastIndex(text, wildcard)+1:]
}
