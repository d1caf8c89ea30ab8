package shell

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A word is one argument, with its quotes removed.
type word struct {
	text string
	// pattern is set for a glob. It is text with an underscore for each quoted
	// character that would otherwise be special.
	pattern string
}

// special marks the characters that may mean something to the shell in a word, unless quoted.
var special = [256]bool{'\\': true, '*': true, '?': true, '[': true, '{': true, '}': true, '~': true}

// braces matches every word in which bash expands braces, and not HEAD@{1}..HEAD@{0}.
var braces = regexp.MustCompile(`(?s)\{(.*,|[^}]*\.\.).*\}`)

const expansion problem = "has an expansion or a substitution"

func readWord(w *syntax.Word) (word, problem) {
	if text, ok := plainText(w); ok {
		return word{text: text}, ""
	}
	b := wordBuilder{make([]byte, 0, 64), make([]byte, 0, 64)}
	for _, part := range w.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			b = b.addBare(part.Value)
		case *syntax.SglQuoted:
			if part.Dollar {
				return word{}, expansion
			}
			b = b.addQuoted(part.Value)
		case *syntax.DblQuoted:
			if part.Dollar {
				return word{}, expansion
			}
			for _, inner := range part.Parts {
				lit, ok := inner.(*syntax.Lit)
				if !ok {
					return word{}, expansion
				}
				b = b.addQuoted(inDoubleQuotes.Replace(lit.Value))
			}
		default:
			return word{}, expansion
		}
	}
	text, pattern := string(b.text), string(b.pattern)
	_, afterBracket, _ := strings.Cut(pattern, "[")
	switch {
	case strings.Contains(pattern, `\`):
		return word{}, "ends in a backslash"
	case strings.HasPrefix(pattern, "~"), strings.Contains(pattern, "=~"), strings.Contains(pattern, ":~"):
		return word{}, "has an unquoted ~"
	case strings.Contains(pattern, "{") && braces.MatchString(pattern):
		return word{}, "has braces that expand"
	case strings.ContainsAny(pattern, "*?"), strings.Contains(afterBracket, "]"):
		return word{text, pattern}, ""
	}
	return word{text: text}, ""
}

// plainText returns the text of the usual word, which has one part and nothing to work out.
func plainText(w *syntax.Word) (string, bool) {
	if len(w.Parts) != 1 {
		return "", false
	}
	switch part := w.Parts[0].(type) {
	case *syntax.SglQuoted:
		return part.Value, !part.Dollar
	case *syntax.DblQuoted:
		if len(part.Parts) == 1 && !part.Dollar {
			if lit, ok := part.Parts[0].(*syntax.Lit); ok {
				return lit.Value, !strings.Contains(lit.Value, `\`)
			}
		}
	case *syntax.Lit:
		for i := range len(part.Value) {
			if special[part.Value[i]] {
				return "", false
			}
		}
		return part.Value, true
	}
	return "", false
}

var inDoubleQuotes = strings.NewReplacer(`\\`, `\`, `\$`, `$`, `\"`, `"`, "\\`", "`")

type wordBuilder struct{ text, pattern []byte }

func (b wordBuilder) addBare(s string) wordBuilder {
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' && i+1 < len(s) {
			i++
			b = b.addQuoted(s[i : i+1])
		} else {
			b.text, b.pattern = append(b.text, s[i]), append(b.pattern, s[i])
		}
	}
	return b
}

func (b wordBuilder) addQuoted(s string) wordBuilder {
	b.text = append(b.text, s...)
	for _, c := range []byte(s) {
		if special[c] {
			c = '_'
		}
		b.pattern = append(b.pattern, c)
	}
	return b
}

func (w word) isGlob() bool { return w.pattern != "" }

// mayBeOption reports whether a glob could match a file whose name starts with a dash.
func (w word) mayBeOption() bool { return strings.IndexAny(w.pattern, "-*?[") == 0 }

// mayClimb reports whether a glob could lead out of the folder in which it starts to match.
func (w word) mayClimb() bool {
	for name := range strings.SplitSeq(w.pattern[len(w.folder()):], "/") {
		if name == ".." || strings.HasPrefix(name, ".") && strings.ContainsAny(name, "*?[") {
			return true
		}
	}
	return false
}

// folder returns the part of a glob before the first name that is a pattern.
func (w word) folder() string {
	return w.text[:strings.LastIndex(w.pattern[:strings.IndexAny(w.pattern, "*?[")], "/")+1]
}
