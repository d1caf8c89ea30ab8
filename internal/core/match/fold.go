package match

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Fold returns one spelling for all the names that differ only by letter case,
// Unicode normalisation or invisible characters. Some file system takes such
// names for the same file.
func Fold(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(name)
	}
	// The detour through upper case joins letters that have two lower cases, such as σ and ς.
	name = strings.ToLower(strings.ToUpper(norm.NFKD.String(visible(name))))
	return strings.ReplaceAll(visible(name), "ß", "ss")
}

// visible drops the characters that take no room, and the joiner that normalising puts into a long run of marks.
func visible(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) || r == '\u034f' {
			return -1
		}
		return r
	}, name)
}
