// Package detect finds secrets and payment card numbers in text, by their form.
// Each search takes time in proportion to the text, whatever the text is.
package detect

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// Mask is the text that replaces a match. It is never a match itself.
const Mask = "[redacted]"

// HoldsMask reports whether any string or key in a value has [Mask] in it.
func HoldsMask(v any) bool {
	if doubtful, ok := v.(jsonval.Doubtful); ok {
		v = doubtful.Value
	}
	value := jsonval.Of(v)
	for key, member := range value.Object() {
		if strings.Contains(key, Mask) || HoldsMask(member) {
			return true
		}
	}
	return strings.Contains(value.Text, Mask) || slices.ContainsFunc(value.List(), HoldsMask)
}

// MaxDepth is how deep a JSON value may nest, counting JSON within its strings.
const MaxDepth = 128

// ErrTooDeep says that a value nests deeper than [MaxDepth].
var ErrTooDeep = fmt.Errorf("it nests more than %d deep", MaxDepth)

// Set is a choice of detectors.
type Set uint8

// The detectors, in the order of [Names].
const (
	Secrets Set = 1 << iota
	Cards
)

// Names lists the detectors as a policy names them.
var Names = []string{"secrets", "cards"}

// Named returns the detector of that name, or the empty Set.
func Named(name string) Set {
	if i := slices.Index(Names, name); i >= 0 {
		return 1 << i
	}
	return 0
}

// Scanner is an author's own detector of secrets. It returns pairs of offsets,
// as Regexp.FindAllStringIndex does.
type Scanner func(text string) ([][]int, error)

// Span is the match text[Start:End].
type Span struct{ Start, End int }

// Find appends the matches in text, in no order and perhaps overlapping.
// The scanner may be nil, and only it can cause an error.
func (s Set) Find(spans []Span, text string, extra Scanner) ([]Span, error) {
	const shortest = len("KEY=1")
	if len(text) >= shortest {
		plain := withoutColours(text)
		found := s.find(spans, plain)
		if len(plain) < len(text) {
			// A colour code may also be all that parts a token from the word before it.
			found = s.findAlone(inColour(found, len(spans), text), text)
		}
		spans = found
	}
	if s&Secrets == 0 || extra == nil || text == "" {
		return spans, nil
	}
	return extra.find(spans, text)
}

func (s Set) find(spans []Span, text string) []Span {
	if s&Secrets != 0 {
		spans = findPrivateKeys(findInURLs(findNamed(spans, text), text), text)
	}
	return s.findAlone(spans, text)
}

// findAlone finds what is known by its own form, whatever stands around it.
func (s Set) findAlone(spans []Span, text string) []Span {
	if s&Cards != 0 {
		spans = findCards(spans, text)
	}
	if s&Secrets != 0 {
		spans = findTokens(spans, text)
	}
	return spans
}

func (scan Scanner) find(spans []Span, text string) ([]Span, error) {
	pairs, err := scan(text)
	if err != nil {
		return spans, fmt.Errorf("the secret scanner failed: %w", err)
	}
	for _, pair := range pairs {
		if len(pair) < 2 || pair[0] < 0 || pair[1] < pair[0] || pair[1] > len(text) {
			return spans, fmt.Errorf("the secret scanner returned the offsets %v for a text of %d bytes", pair, len(text))
		}
		start, end := pair[0], pair[1]
		if start == end {
			continue
		}
		for start > 0 && !utf8.RuneStart(text[start]) {
			start--
		}
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end++
		}
		spans = append(spans, Span{start, end})
	}
	return spans, nil
}

// Merge sorts spans and joins those that overlap, in place.
func Merge(spans []Span) []Span {
	if len(spans) > 1 {
		// Programs link sort.Slice anyway, while slices.SortFunc would add its own copy of the algorithm.
		sort.Slice(spans, func(i, j int) bool { return spans[i].Start < spans[j].Start })
	}
	merged := spans[:0]
	for _, span := range spans {
		if last := len(merged) - 1; last >= 0 && span.Start < merged[last].End {
			merged[last].End = max(merged[last].End, span.End)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}

// JSONIn returns the JSON object, list or string that is all of text but for
// white space and a byte-order mark, or nil. It is not a copy, so it must not be changed.
func JSONIn(text string) jsonval.Text {
	text = strings.TrimFunc(text, func(r rune) bool { return r == ' ' || r == '\t' || r == '\r' || r == '\n' || r == '\ufeff' })
	if v := jsonval.View(text); (v.IsObject() || v.IsList() || v.IsString()) && jsonval.Valid(v) {
		return v
	}
	return nil
}

// Within reports whether a value has a match in any string, key or number.
// A string that holds JSON is searched decoded. A value with a method JSON is searched in that text.
func (s Set) Within(v any, extra Scanner) (bool, error) {
	search := search{s, extra}
	if text, ok := v.(string); ok {
		return search.text(text, 0)
	}
	if undecoded, ok := v.(interface{ JSON() jsonval.Text }); ok {
		return search.value(undecoded.JSON(), Name{}, 0)
	}
	encoded := jsonval.Encode(v)
	if encoded == nil {
		return false, errors.New("the value has no JSON encoding")
	}
	return search.value(encoded, Name{}, 0)
}

type search struct {
	set   Set
	extra Scanner
}

func (s search) text(text string, depth int) (bool, error) {
	if inner := JSONIn(text); inner != nil {
		return s.value(inner, Name{}, depth+1)
	}
	spans, err := s.set.Find(nil, text, s.extra)
	return len(spans) > 0, err
}

// value searches JSON text. The name is that of the member whose value it is.
func (s search) value(v jsonval.Text, named Name, depth int) (found bool, err error) {
	switch {
	case depth > MaxDepth:
		return false, ErrTooDeep
	case s.set&Secrets != 0 && named.Hides(v):
		return true, nil
	case v.IsString():
		return s.text(v.Unquote(), depth)
	case v.IsNumber():
		return s.text(string(v), depth)
	}
	for element := range v.Elements() {
		if found, err = s.value(element, named, depth+1); found || err != nil {
			return found, err
		}
	}
	names := named.Members()
	for key, member := range v.Members() {
		name := key.Unquote()
		if found, err = s.text(name, depth); found || err != nil {
			return found, err
		}
		if found, err = s.value(member, names.Next(name, member), depth+1); found || err != nil {
			return found, err
		}
	}
	return false, nil
}
