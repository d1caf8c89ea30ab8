package jsonval

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"unicode/utf8"
)

// ErrRepeatedKey says that a key stands twice in one object. Decoders disagree on what that means.
var ErrRepeatedKey = errors.New("a key stands twice in one object")

// Decode is json.Unmarshal into an any, with each number a json.Number.
// With [ErrRepeatedKey] it still returns the value, in which the last key won.
func Decode(raw []byte) (any, error) { return decode(raw, nil) }

// DecodeReadOnly is [Decode] for a value that nobody will change. Its empty
// objects are all one map, since a client can send a million of them.
func DecodeReadOnly(raw []byte) (any, error) { return decode(raw, map[string]any{}) }

func decode(raw []byte, empty map[string]any) (any, error) {
	d := decoder{Reader: NewReader(raw), empty: empty}
	defer d.Close()
	v := d.value()
	if !d.Finished() {
		return nil, errors.New("not valid JSON")
	}
	return v, d.repeat
}

type decoder struct {
	*Reader
	empty  map[string]any // if not nil, it stands for every empty object
	repeat error
}

func (d *decoder) value() any {
	switch next := d.Peek(); {
	case next.IsObject():
		return d.object()
	case next.IsList():
		list := []any{}
		for range d.Items {
			if len(list) == cap(list) { // append grows a long list in many small steps
				list = slices.Grow(list, len(list))
			}
			list = append(list, d.value())
		}
		return list
	}
	switch v := d.Next(); {
	case v.IsString():
		return repaired(v)
	case v.IsNumber():
		return json.Number(v)
	case v.Missing():
		return nil
	default:
		return v.IsTrue()
	}
}

func (d *decoder) object() map[string]any {
	object, members := d.empty, 0
	for key := range d.Items {
		if members++; members == 1 {
			object = map[string]any{}
		}
		if object[repaired(key)] = d.value(); len(object) != members {
			d.repeat = ErrRepeatedKey
		}
	}
	if object == nil {
		return map[string]any{}
	}
	return object
}

// repaired returns a string's contents with any bad bytes replaced, as a handler's decoder will.
func repaired(v Text) string {
	text := v.Unquote()
	if !utf8.ValidString(text) {
		return string([]rune(text))
	}
	return text
}

// Plain returns any Go value as [Decode] reads its JSON encoding.
func Plain(v any) (any, error) {
	raw, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return Decode(raw)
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
	return transform(v, func(leaf Value, original any) any {
		switch {
		case leaf.Kind == Null:
			return nil
		case leaf.Kind != Number:
			return original
		case leaf.Text != "":
			return json.Number(leaf.Text)
		}
		return leaf.Float
	})
}

// transform returns a deep copy of v, with what replace returns for each value that is not a list or an object.
func transform(v any, replace func(leaf Value, original any) any) any {
	switch value := Of(v); value.Kind {
	case List:
		list := make([]any, len(value.List()))
		for i, element := range value.List() {
			list[i] = transform(element, replace)
		}
		return list
	case Object:
		object := make(map[string]any, len(value.Object()))
		for key, member := range value.Object() {
			object[key] = transform(member, replace)
		}
		return object
	default:
		return replace(value, v)
	}
}
