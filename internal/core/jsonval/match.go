package jsonval

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf8"
)

// Spells reports, without allocating, that raw is plainly the text of v: the
// same values, no repeated key, and no number that decoding may have rounded.
// False only means that the caller must decode raw to know.
func Spells(raw []byte, v any) bool {
	m := matcher{raw: raw, hasEscapes: bytes.IndexByte(raw, '\\') >= 0}
	return m.value(v) && len(bytes.TrimSpace(raw[m.at:])) == 0
}

// matcher consumes JSON text for as long as it agrees with a decoded value. It does
// without a [Reader], which is slower, because it is on the path of every call.
type matcher struct {
	raw        []byte
	at         int
	hasEscapes bool
}

func (m *matcher) value(v any) bool {
	switch v := v.(type) {
	case string:
		return m.text(v)
	case float64:
		number := m.literal()
		if n, ok := smallNatural(number); ok {
			return float64(n) == v
		}
		f, err := strconv.ParseFloat(string(number), 64)
		return err == nil && f == v && survivesFloat(number)
	case json.Number:
		return string(m.literal()) == string(v)
	case bool:
		return string(m.literal()) == strconv.FormatBool(v)
	case nil:
		return string(m.literal()) == "null"
	case []any:
		ok := v != nil && m.eat('[')
		for i := 0; ok && i < len(v); i++ {
			ok = (i == 0 || m.eat(',')) && m.value(v[i])
		}
		return ok && m.eat(']')
	case map[string]any:
		return v != nil && m.object(v)
	}
	return false
}

// smallNatural reads up to 9 digits, much faster than strconv does.
func smallNatural(text []byte) (n int, ok bool) {
	for _, c := range text {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = 10*n + int(c-'0')
	}
	return n, len(text) > 0 && len(text) <= 9 && (text[0] != '0' || len(text) == 1)
}

func (m *matcher) object(v map[string]any) bool {
	const most = 32 // the search for a repeat is quadratic
	if len(v) > most || !m.eat('{') {
		return false
	}
	seen := make([][]byte, 0, 8)
	for i := range len(v) {
		if i > 0 && !m.eat(',') || !m.eat('"') {
			return false
		}
		key, closed := m.plainText()
		member, ok := v[string(key)]
		if !ok || !closed || !m.eat(':') || !m.value(member) {
			return false
		}
		for _, earlier := range seen {
			if bytes.Equal(earlier, key) {
				return false
			}
		}
		seen = append(seen, key)
	}
	return m.eat('}')
}

// plainText consumes a string's text up to its first escape, or else with its closing quote.
func (m *matcher) plainText() (text []byte, closed bool) {
	rest, end := m.raw[m.at:], 0
	if !m.hasEscapes {
		end = max(0, bytes.IndexByte(rest, '"'))
	}
	for end < len(rest) && rest[end] != '"' && rest[end] != '\\' {
		end++
	}
	m.at += end
	if end < len(rest) && rest[end] == '"' {
		m.at++
		return rest[:end], true
	}
	return rest[:end], false
}

func (m *matcher) text(want string) bool {
	if !m.eat('"') {
		return false
	}
	for {
		plain, closed := m.plainText()
		if closed {
			return string(plain) == want
		}
		if len(plain) > len(want) || string(plain) != want[:len(plain)] || m.at == len(m.raw) {
			return false
		}
		want = want[len(plain):]
		r, size := unescape(m.raw[m.at+1:])
		next, nextSize := utf8.DecodeRuneInString(want)
		if size == 0 || r != next || r == utf8.RuneError {
			return false
		}
		m.at, want = m.at+1+size, want[nextSize:]
	}
}

// unescape reads what follows a backslash. The size is 0 if that is no escape.
func unescape(text []byte) (r rune, size int) {
	if len(text) >= 5 && text[0] == 'u' {
		if code, err := strconv.ParseUint(string(text[1:5]), 16, 16); err == nil {
			return rune(code), 5
		}
	} else if len(text) > 0 {
		if i := bytes.IndexByte([]byte(`"\/bfnrt`), text[0]); i >= 0 {
			return rune("\"\\/\b\f\n\r\t"[i]), 1
		}
	}
	return 0, 0
}

// literal consumes a number, true, false or null.
func (m *matcher) literal() []byte {
	m.skipSpace()
	rest, end := m.raw[m.at:], 0
	for end < len(rest) && rest[end] > ' ' && rest[end] != ',' && rest[end] != ']' && rest[end] != '}' {
		end++
	}
	m.at += end
	return rest[:end]
}

// eat consumes c if that is next after any white space.
func (m *matcher) eat(c byte) bool {
	for i := m.at; i < len(m.raw); i++ {
		if m.raw[i] > ' ' {
			if m.raw[i] != c {
				break
			}
			m.at = i + 1
			return true
		}
	}
	return false
}

func (m *matcher) skipSpace() {
	for m.at < len(m.raw) && m.raw[m.at] <= ' ' {
		m.at++
	}
}

// Alike reports whether two values are the same but for what a float64 rounds away.
func Alike(a, b Value) bool {
	if a.Kind != b.Kind || len(a.List()) != len(b.List()) || len(a.Object()) != len(b.Object()) {
		return false
	}
	for i, element := range a.List() {
		if !Alike(Of(element), Of(b.List()[i])) {
			return false
		}
	}
	for key, member := range a.Object() {
		if other, ok := b.Object()[key]; !ok || !Alike(Of(member), Of(other)) {
			return false
		}
	}
	return a.Float == b.Float && (a.Kind == Number || a.Text == b.Text)
}
