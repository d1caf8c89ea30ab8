package detect

import "strings"

// A class is a set of ASCII characters.
type class uint16

const (
	digit class = 1 << iota
	upper
	lower
	hexLetter
	underscore
	hyphen
	dot
	plusOrSlash
	equals
	tilde
	dollar
	closer // what may stand between a variable's name and its sign
	gap    // what may part a name from its value

	hex      = digit | hexLetter
	alnum    = digit | upper | lower
	word     = alnum | underscore
	urlSafe  = word | hyphen
	base64   = alnum | plusOrSlash | equals
	letter   = upper | lower
	nameChar = urlSafe | dot
)

var classes = func() (table [256]class) {
	for i, members := range []string{
		"0123456789", "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz", "abcdefABCDEF", "_", "-", ".", "+/", "=", "~", "$", " \t\"'\\]",
		" \t\r\n\"',:|>?=",
	} {
		for _, c := range members {
			table[c] |= 1 << i
		}
	}
	return table
}()

// at reports whether text has a character of the class at an offset, which may be out of range.
func (c class) at(text string, i int) bool {
	return uint(i) < uint(len(text)) && classes[text[i]]&c != 0
}

// end returns the end of the run of the class's characters that starts at i.
func (c class) end(text string, i int) int {
	for c.at(text, i) {
		i++
	}
	return i
}

// start returns the start of the run of the class's characters that ends at i.
func (c class) start(text string, i int) int {
	for c.at(text, i-1) {
		i--
	}
	return i
}

// within reports whether text has any character of the class.
func (c class) within(text string) bool {
	for i := range len(text) {
		if c.at(text, i) {
			return true
		}
	}
	return false
}

// fills reports whether text has only characters of the class.
func (c class) fills(text string) bool { return c.end(text, 0) == len(text) }

// startsWord reports whether no letter or digit stands before i. One that ends an
// escape does not count: \n, \u003d, %3D, or a terminal's colour code.
func startsWord(text string, i int) bool {
	if !alnum.at(text, i-1) {
		return true
	}
	switch {
	case i >= 2 && text[i-2] == '\\', i >= 3 && text[i-3] == '%' && hex.at(text, i-2), i >= 6 && text[i-6:i-3] == `\u0`:
		return true
	case text[i-1] == 'm' && digit.at(text, i-2):
		return strings.HasSuffix(strings.TrimRight(text[max(0, i-24):i-1], "0123456789;"), "[")
	}
	return false
}

// index is strings.Index from an offset. It returns len(text) if there is no match.
func index(text string, from int, part string) int {
	if i := strings.Index(text[from:], part); i >= 0 {
		return from + i
	}
	return len(text)
}
