package output

import (
	"slices"
	"strings"
	"unicode"

	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// shortLiteral is the length below which a string such as "m" or "12" is not looked for inside a longer word or number.
const shortLiteral = 4

// literals searches text for many strings at once.
type literals struct {
	sorted []string
	starts [256]bool // the strings' first bytes
	budget int       // how many more bytes may be compared
}

// add notes a string or a number, and also its spelling in JSON if that differs.
func (l *literals) add(v jsonval.Text) {
	spelled := jsonval.Frozen(v)
	if v.IsString() {
		spelled = spelled[1 : len(spelled)-1]
	}
	for _, text := range slices.Compact([]string{contents(v), spelled}) {
		if strings.TrimSpace(text) != "" {
			l.sorted, l.starts[text[0]] = append(l.sorted, text), true
		}
	}
}

// prepare sorts the strings, and sets the budget for a result of size bytes. Without
// a budget, long strings that nearly match in many places would take quadratic time.
func (l *literals) prepare(size int) {
	slices.Sort(l.sorted)
	l.sorted = slices.Compact(l.sorted)
	l.budget = 1 << 24
	for _, text := range l.sorted {
		size += len(text)
	}
	l.budget += 64 * min(size, 1<<24)
}

func (l *literals) has(text string) bool {
	_, found := slices.BinarySearch(l.sorted, text)
	return found
}

// find appends the places where the strings stand. It fails if the budget runs out.
func (l *literals) find(spans []detect.Span, text string) (_ []detect.Span, ok bool) {
	for i := 0; len(l.sorted) > 0 && i < len(text) && l.budget >= 0; i++ {
		if !l.starts[text[i]] {
			continue
		}
		end := i + l.longestPrefix(text[i:])
		if end-i >= shortLiteral || end > i && !joined(text, i) && !joined(text, end) {
			spans = append(spans, detect.Span{Start: i, End: end})
		}
	}
	return spans, l.budget >= 0
}

// longestPrefix returns the length of the longest string that text starts with, or 0.
func (l *literals) longestPrefix(text string) int {
	for text != "" {
		i, found := slices.BinarySearch(l.sorted, text)
		if found {
			return len(text)
		}
		if i < len(l.sorted) {
			l.shared(l.sorted[i], text) // This charges the budget for the binary search.
		}
		if i == 0 {
			break
		}
		// Any shorter match is also a prefix of the string that sorts just before text.
		text = text[:l.shared(l.sorted[i-1], text)]
	}
	return 0
}

// shared returns the length of the common prefix, and charges it to the budget.
func (l *literals) shared(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	l.budget -= n
	return n
}

// joined reports whether i lies between two letters or two digits.
func joined(text string, i int) bool {
	if i == 0 || i == len(text) {
		return false
	}
	before, after := rune(text[i-1]), rune(text[i])
	return before <= unicode.MaxASCII && after <= unicode.MaxASCII &&
		(unicode.IsLetter(before) && unicode.IsLetter(after) || unicode.IsDigit(before) && unicode.IsDigit(after))
}
