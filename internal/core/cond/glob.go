package cond

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/match"
	"github.com/callgate/callgate/internal/core/syntax"
)

// glob tests that a path fits one of the patterns. Like under, it reads text only.
func glob(patterns []string) (textTest, error) {
	var compiled []pathPattern
	for _, text := range patterns {
		p, err := newPathPattern(text)
		if err != nil {
			return nil, fmt.Errorf("glob cannot use the pattern %s; %w", syntax.Quote(text), err)
		}
		compiled = append(compiled, p)
	}
	return onPath(func(text string) (answer jsonval.Truth) {
		for i := 0; i < len(compiled) && answer != jsonval.True; i++ {
			answer = max(answer, compiled[i].fits(text))
		}
		return answer
	}), nil
}

// A pathPattern is one pattern of glob.
type pathPattern struct {
	exact *regexp.Regexp
	loose *regexp.Regexp // for a folded path, or a folder above it

	anywhere          bool // it is a name, in any folder
	windows, absolute bool
}

var braces = regexp.MustCompile(`\{[^/]*,.*\}`)

func newPathPattern(text string) (p pathPattern, err error) {
	p.windows = isWindowsPath(text)
	p.anywhere = !p.windows && !strings.Contains(strings.TrimRight(text, "/"), "/")
	cleaned, ok := clean(text, p.windows)
	switch {
	case braces.MatchString(text):
		return p, fmt.Errorf("only * and ** are special, so list each form in place of %s", syntax.Quote(braces.FindString(text)))
	case !ok || cleaned == "." || cleaned == "/":
		return p, fmt.Errorf("want a name, or %s", usablePath)
	case p.anywhere:
		cleaned = "**/" + cleaned
	}
	p.absolute = path.IsAbs(cleaned)
	if p.exact, err = regexp.Compile(`(?s)^` + translate(cleaned, exactName) + `$`); err != nil {
		return p, err
	}
	// Moving or listing a folder reaches what is in it, so "a/**" casts doubt on "a" too.
	folded := match.Fold(strings.TrimSuffix(cleaned, "/**"))
	p.loose, err = regexp.Compile(`(?s)^` + translate(folded, looseName) + `(/|$)`)
	return p, err
}

// translate turns a pattern into a regular expression, name by name.
func translate(pattern string, name func(string) string) (expr string) {
	for {
		first, rest, more := strings.Cut(pattern, "/")
		switch {
		case !more:
			return expr + name(first)
		case first == "**":
			expr += `(.*/)?`
		default:
			expr += name(first) + "/"
		}
		pattern = rest
	}
}

var (
	stars = strings.NewReplacer(`\*\*`, `.*`, `\*`, `[^/]*`)
	// oneCharacter finds ? and [a-z] once they are quoted. They are plain text here, but an author may have meant them as a shell does.
	oneCharacter = regexp.MustCompile(`\\\?|\\\[.+?\\\]`)
)

func exactName(name string) string { return stars.Replace(regexp.QuoteMeta(name)) }

func looseName(name string) string {
	if name == "" {
		return ""
	}
	const shortName = `[^/.]{1,6}~\d{1,6}(\.[^/.]{1,3})?` // on Windows it may stand for any other
	return "(" + oneCharacter.ReplaceAllString(exactName(name), `($0|[^/])`) + "|" + shortName + ")"
}

func (p *pathPattern) fits(text string) jsonval.Truth {
	windows := p.windows || p.anywhere && isWindowsPath(text)
	cleaned, ok := clean(text, windows)
	if cleaned == "." {
		cleaned = "" // which has no name for ".*" to match
	}
	switch {
	case !ok, !p.anywhere && p.absolute != path.IsAbs(cleaned):
		return jsonval.Maybe
	case windows != p.windows:
		// Only Windows would read the path so. It fits if it does so elsewhere too, where it is one odd name.
		elsewhere := path.Clean(text)
		if p.exact.MatchString(elsewhere) && p.exact.MatchString(path.Clean(strings.ReplaceAll(text, `\`, "/"))) {
			return jsonval.True
		}
		if p.loose.MatchString(match.Fold(elsewhere)) {
			return jsonval.Maybe
		}
	case p.exact.MatchString(cleaned):
		return jsonval.True
	}
	if p.loose.MatchString(match.Fold(cleaned)) {
		return jsonval.Maybe
	}
	return jsonval.False
}
