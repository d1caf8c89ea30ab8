package lint

import (
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/syntax"
)

// People often accept a suggestion unchecked. So lint never suggests a name that
// would invert a rule, nor one of several equally likely names.

// hint ends a message about an unknown word with the one that was likely meant, if any.
func hint(word string, known []string) string {
	if meant := likelyMeant(word, known); meant != "" {
		return "; did you mean " + syntax.Quote(meant) + "?"
	}
	return ""
}

func likelyMeant(word string, known []string) string {
	if near := nearest(word, known); near != "" {
		return near
	}
	// A rename often adds or drops a word: path, file_path.
	renamed := slices.DeleteFunc(slices.Clone(known), func(k string) bool {
		return !hasWords(k, word) && !hasWords(word, k) || opposite(word, k)
	})
	if len(renamed) != 1 {
		return ""
	}
	return renamed[0]
}

// nearest returns the known word that a word is most likely a slip for, or "".
func nearest(word string, known []string) string {
	return syntax.Nearest(word, slices.DeleteFunc(slices.Clone(known), func(k string) bool { return opposite(word, k) }))
}

var wordInName = regexp.MustCompile(`\p{Lu}?\p{Ll}+|\p{Lu}+|\pN+|\pL+`)

func wordsOf(name string) []string {
	return strings.Fields(strings.ToLower(strings.Join(wordInName.FindAllString(name, -1), " ")))
}

// hasWords reports whether a name holds every word of another.
func hasWords(name, other string) bool {
	name = strings.ToLower(name)
	return len(other) >= 4 && !slices.ContainsFunc(wordsOf(other), func(word string) bool { return !strings.Contains(name, word) })
}

var (
	negatingWords    = strings.Fields("no not non never without skip ignore exclude disable prevent dont dry")
	negatingPrefixes = strings.Fields("un in im ir dis de non no not anti")
	antonyms         = [][2]string{
		{"min", "max"}, {"minimum", "maximum"}, {"enable", "disable"}, {"enabled", "disabled"}, {"include", "exclude"}, {"allow", "deny"}, {"allow", "block"},
		{"allowed", "denied"}, {"allowed", "blocked"}, {"get", "set"}, {"get", "put"}, {"read", "write"}, {"start", "stop"}, {"start", "end"}, {"on", "off"},
		{"import", "export"}, {"upload", "download"}, {"internal", "external"}, {"encrypt", "decrypt"}, {"increase", "decrease"}, {"attach", "detach"},
		{"public", "private"}, {"asc", "desc"}, {"input", "output"}, {"inbound", "outbound"}, {"before", "after"}, {"from", "to"}, {"show", "hide"},
		{"credit", "debit"}, {"accept", "reject"}, {"create", "delete"}, {"add", "remove"}, {"src", "dst"}, {"login", "logout"}, {"push", "pull"},
	}
)

// opposite reports whether one name says the reverse of the other, as no_verify and verify do.
func opposite(a, b string) bool {
	negated := func(words []string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(negatingWords, word) })
	}
	reverses := func(x, y string) bool {
		prefix, hasIt := strings.CutSuffix(x, y)
		return hasIt && slices.Contains(negatingPrefixes, prefix) || slices.Contains(antonyms, [2]string{x, y})
	}
	if strings.EqualFold(strings.Join(wordsOf(a), ""), strings.Join(wordsOf(b), "")) {
		return false // dryrun, dry_run
	}
	for _, x := range wordsOf(a) {
		for _, y := range wordsOf(b) {
			if reverses(x, y) || reverses(y, x) {
				return true
			}
		}
	}
	return negated(wordsOf(a)) != negated(wordsOf(b))
}
