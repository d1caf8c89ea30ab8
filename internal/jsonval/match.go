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
	m := matcher{raw}
	return m.value(v) && len(bytes.TrimSpace(m.rest)) == 0
}

// matcher consumes JSON text for as long as it agrees with a decoded value.
type matcher struct{ rest []byte }

func (m *matcher) value(v any) bool {
	switch v := v.(type) {
	case string:
		return m.text(v)
	case float64:
		number := m.number()
		f, err := strconv.ParseFloat(string(number), 64)
		return err == nil && f == v && survivesFloat(number)
	case json.Number:
		return string(m.number()) == string(v)
	case bool:
		return m.eat(strconv.FormatBool(v))
	case nil:
		return m.eat("null")
	case []any:
		ok := v != nil && m.eat("[")
		for i := 0; ok && i < len(v); i++ {
			ok = (i == 0 || m.eat(",")) && m.value(v[i])
		}
		return ok && m.eat("]")
	case map[string]any:
		return v != nil && m.object(v)
	}
	return false
}

func (m *matcher) object(v map[string]any) bool {
	const most = 32 // the search for a repeat is quadratic
	if len(v) > most || !m.eat("{") {
		return false
	}
	seen := make([][]byte, 0, 8)
	for i := range len(v) {
		if i > 0 && !m.eat(",") || !m.eat(`"`) {
			return false
		}
		key := m.plainText()
		member, ok := v[string(key)]
		if !ok || !m.eat(`"`) || !m.eat(":") || !m.value(member) {
			return false
		}
		for _, earlier := range seen {
			if bytes.Equal(earlier, key) {
				return false
			}
		}
		seen = append(seen, key)
	}
	return m.eat("}")
}

// plainText consumes a string's text up to its closing quote or its first escape.
func (m *matcher) plainText() []byte {
	end := 0
	for end < len(m.rest) && m.rest[end] != '"' && m.rest[end] != '\\' {
		end++
	}
	text := m.rest[:end]
	m.rest = m.rest[end:]
	return text
}

func (m *matcher) text(want string) bool {
	if !m.eat(`"`) {
		return false
	}
	for {
		plain := m.plainText()
		if len(plain) > len(want) || string(plain) != want[:len(plain)] || len(m.rest) == 0 {
			return false
		}
		if want = want[len(plain):]; m.eat(`"`) {
			return want == ""
		}
		r, size := unescape(m.rest[1:])
		next, nextSize := utf8.DecodeRuneInString(want)
		if size == 0 || r != next || r == utf8.RuneError {
			return false
		}
		m.rest, want = m.rest[1+size:], want[nextSize:]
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

func (m *matcher) number() []byte {
	m.eat("")
	end := 0
	for end < len(m.rest) && m.rest[end] > ' ' && m.rest[end] != ',' && m.rest[end] != ']' && m.rest[end] != '}' {
		end++
	}
	number := m.rest[:end]
	m.rest = m.rest[end:]
	return number
}

// eat consumes white space, and then token if that is next.
func (m *matcher) eat(token string) bool {
	for len(m.rest) > 0 && m.rest[0] <= ' ' {
		m.rest = m.rest[1:]
	}
	for i := range len(token) {
		if i >= len(m.rest) || m.rest[i] != token[i] {
			return false
		}
	}
	m.rest = m.rest[len(token):]
	return true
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
