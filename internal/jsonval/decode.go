package jsonval

import (
	"bytes"
	"encoding/json"
	"errors"
)

// ErrRepeatedKey says that a key stands twice in one object. Decoders disagree on what that means.
var ErrRepeatedKey = errors.New("a key stands twice in one object")

// Decode is json.Unmarshal into an any, with each number a json.Number.
// With [ErrRepeatedKey] it still returns the value, in which the last key won.
func Decode(raw []byte) (any, error) {
	if !json.Valid(raw) {
		return nil, errors.New("not valid JSON")
	}
	var v any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if err := decoder.Decode(&v); err != nil {
		return nil, err
	}
	if membersInText(raw) != membersIn(v) {
		return v, ErrRepeatedKey
	}
	return v, nil
}

// Plain returns any Go value as [Decode] reads its JSON encoding.
func Plain(v any) (any, error) {
	raw, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return Decode(raw)
}

// membersInText counts the colons outside strings: one for each member of an object.
func membersInText(raw []byte) (n int) {
	for i := 0; i < len(raw); i++ {
		switch raw[i] {
		case '"':
			i = stringEnd(raw, i) - 1
		case ':':
			n++
		}
	}
	return n
}

func membersIn(v any) (n int) {
	switch v := v.(type) {
	case map[string]any:
		for _, member := range v {
			n += 1 + membersIn(member)
		}
	case []any:
		for _, element := range v {
			n += membersIn(element)
		}
	}
	return n
}

// stringEnd returns the offset just past the string that opens at start, or len(raw) if it is not closed.
func stringEnd(raw []byte, start int) int {
	for i := start + 1; i < len(raw); i++ {
		switch raw[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(raw)
}

// Encode returns v as compact JSON that leaves <, > and & alone, or nil if it has none.
func Encode(v any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(v) != nil {
		return nil
	}
	return bytes.TrimSuffix(text.Bytes(), []byte("\n"))
}

// Clone returns a deep copy of v as json.Unmarshal would give it, except that a
// number too long for a float64 is a json.Number.
func Clone(v any) any {
	switch value := Of(v); value.Kind {
	case Null:
		return nil
	case Number:
		if value.Text != "" {
			return json.Number(value.Text)
		}
		return value.Float
	case List:
		list := make([]any, len(value.List()))
		for i, element := range value.List() {
			list[i] = Clone(element)
		}
		return list
	case Object:
		object := make(map[string]any, len(value.Object()))
		for key, member := range value.Object() {
			object[key] = Clone(member)
		}
		return object
	}
	return v
}
