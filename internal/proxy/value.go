package proxy

import (
	"bytes"
	"encoding/json"
	"iter"

	"github.com/callgate/callgate/internal/jsonval"
)

// A value is valid JSON text with no space around it, or nil for one that is
// absent. The proxy reads and edits messages as text, so that what it does not
// touch arrives as it was written.
type value []byte

var (
	null      = value("null")
	trueValue = value("true")
)

type object = map[string]any

func encode(v any) value { return jsonval.Encode(v) }

// MarshalJSON lets a value stand inside something that is encoded.
func (v value) MarshalJSON() ([]byte, error) { return json.RawMessage(v).MarshalJSON() }

func (v value) opens(c byte) bool { return len(v) > 0 && v[0] == c }
func (v value) isString() bool    { return v.opens('"') }
func (v value) isObject() bool    { return v.opens('{') }
func (v value) isList() bool      { return v.opens('[') }
func (v value) isTrue() bool      { return v.opens('t') }
func (v value) isNumber() bool    { return v.opens('-') || len(v) > 0 && '0' <= v[0] && v[0] <= '9' }

// missing reports whether v is absent or null.
func (v value) missing() bool { return len(v) == 0 || v.opens('n') }

// unquoted returns the contents of a string, and nil for anything else.
func (v value) unquoted() []byte {
	switch {
	case !v.isString():
		return nil
	case bytes.IndexByte(v, '\\') < 0:
		return v[1 : len(v)-1]
	}
	var text string
	_ = json.Unmarshal(v, &text) // it is valid
	return []byte(text)
}

func (v value) text() string        { return string(v.unquoted()) }
func (v value) is(text string) bool { return string(v.unquoted()) == text }

// members yields an object's keys and values, repeats too. Anything else has none.
func (v value) members() iter.Seq2[value, value] {
	return func(yield func(key, member value) bool) {
		if !v.isObject() {
			return
		}
		for key, rest := cutValue(v[1:]); key != nil; key, rest = cutValue(rest) {
			var member value
			if member, rest = cutValue(rest); !yield(key, member) {
				return
			}
		}
	}
}

// elements yields a list's elements. Anything else has none.
func (v value) elements() iter.Seq[value] {
	return func(yield func(value) bool) {
		if !v.isList() {
			return
		}
		for element, rest := cutValue(v[1:]); element != nil && yield(element); {
			element, rest = cutValue(rest)
		}
	}
}

// get returns the member at a path of keys. Of repeated keys the last counts.
func (v value) get(path ...string) value {
	for _, name := range path {
		var found value
		for key, member := range v.members() {
			if key.is(name) {
				found = member
			}
		}
		v = found
	}
	return v
}

// with returns a copy of an object with the member at a path of keys set, or
// removed if it is nil. The other members keep their text and their order.
func (v value) with(member value, path ...string) value {
	name := path[0]
	if len(path) > 1 {
		member = v.get(name).with(member, path[1:]...)
	}
	edited := append(make(value, 0, len(v)+len(name)+len(member)+6), '{')
	add := func(key, member value) {
		if len(edited) > 1 {
			edited = append(edited, ',')
		}
		edited = append(append(append(edited, key...), ':'), member...)
	}
	for key, old := range v.members() {
		if !key.is(name) {
			add(key, old)
		} else if member != nil {
			add(key, member)
			member = nil
		}
	}
	if member != nil {
		add(encode(name), member)
	}
	return append(edited, '}')
}

// flat decodes a small object that holds no list or object, in a fraction of
// the time that encoding/json takes. For anything else it returns nil.
func (v value) flat() map[string]any {
	const small = 4 << 10
	if !v.isObject() || len(v) > small {
		return nil
	}
	decoded := map[string]any{}
	for key, member := range v.members() {
		var scalar any
		switch {
		case member.isObject(), member.isList():
			return nil
		case member.isString():
			scalar = member.text()
		case member.isNumber():
			scalar = json.Number(member)
		case !member.missing():
			scalar = member.isTrue()
		}
		decoded[key.text()] = scalar
	}
	return decoded
}

func listOf(elements []value) value {
	list := value{'['}
	for i, element := range elements {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, element...)
	}
	return append(list, ']')
}

// cutValue returns the next key or value inside an object or a list, or nil at its end.
func cutValue(text []byte) (_ value, rest []byte) {
	for separates(text[0]) {
		text = text[1:]
	}
	end := 0
	switch text[0] {
	case '}', ']':
		return nil, nil
	case '"':
		end = stringEnd(text, 0)
	case '{', '[':
		end = containerEnd(text)
	default:
		for !separates(text[end]) && text[end] != '}' && text[end] != ']' {
			end++
		}
	}
	return text[:end:end], text[end:]
}

func separates(c byte) bool { return c <= ' ' || c == ',' || c == ':' }

func containerEnd(text []byte) int {
	for i, depth := 0, 0; ; i++ {
		switch text[i] {
		case '"':
			i = stringEnd(text, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
}

// stringEnd leaps from quote to quote, since most of a large message is one string.
func stringEnd(text []byte, i int) int {
	for {
		i += 1 + bytes.IndexByte(text[i+1:], '"')
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}
