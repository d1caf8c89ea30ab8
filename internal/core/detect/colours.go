package detect

import "strings"

// nextColour returns the next of a terminal's colour codes, or an empty span at the end of text.
// grep puts them in the middle of names and tokens.
func nextColour(text string, from int) Span {
	for i := index(text, from, "\x1b["); i < len(text); i = index(text, i+1, "\x1b[") {
		if rest := strings.TrimLeft(text[i+2:], "0123456789;:"); letter.at(rest, 0) {
			return Span{i, len(text) - len(rest) + 1}
		}
	}
	return Span{len(text), len(text)}
}

func withoutColours(text string) string {
	if nextColour(text, 0).Start == len(text) {
		return text
	}
	var plain strings.Builder
	plain.Grow(len(text))
	for done := 0; done < len(text); {
		code := nextColour(text, done)
		plain.WriteString(text[done:code.Start])
		done = code.End
	}
	return plain.String()
}

// inColour moves spans[first:], which were found in text without its colours, to their places in text.
func inColour(spans []Span, first int, text string) []Span {
	code, shift := nextColour(text, 0), 0
	place := func(i int) int {
		for i+shift >= code.Start {
			code, shift = nextColour(text, code.End), shift+code.End-code.Start
		}
		return i + shift
	}
	moved := Merge(spans[first:])
	for i, span := range moved {
		moved[i] = Span{place(span.Start), place(span.End-1) + 1}
	}
	return spans[:first+len(moved)]
}
