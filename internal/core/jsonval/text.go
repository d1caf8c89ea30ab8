package jsonval

import (
	"bytes"
	"encoding/json"
	"iter"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// Text is one JSON value as it was written, or nil for one that is absent. It is
// read and edited in place of decoding, so that whatever an edit does not touch
// keeps its spelling. It must be valid JSON with no space around it: check it
// with [Valid] first. Each method reads the text anew, so take several members of
// a large object in one loop over [Text.Members].
type Text []byte

// View returns the bytes of a string without copying them. They must not be changed.
func View(text string) Text { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// Frozen returns bytes as a string without copying them. They must not be changed while it is in use.
func Frozen(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// MarshalJSON lets a Text stand inside something that is encoded.
func (v Text) MarshalJSON() ([]byte, error) { return json.RawMessage(v).MarshalJSON() }

func (v Text) opens(c byte) bool { return len(v) > 0 && v[0] == c }

// IsString reports whether v is a string.
func (v Text) IsString() bool { return v.opens('"') }

// IsObject reports whether v is an object.
func (v Text) IsObject() bool { return v.opens('{') }

// IsList reports whether v is a list.
func (v Text) IsList() bool { return v.opens('[') }

// IsTrue reports whether v is true.
func (v Text) IsTrue() bool { return v.opens('t') }

// IsNumber reports whether v is a number.
func (v Text) IsNumber() bool { return v.opens('-') || len(v) > 0 && '0' <= v[0] && v[0] <= '9' }

// Missing reports whether v is absent or null.
func (v Text) Missing() bool { return len(v) == 0 || v.opens('n') }

// UnquoteBytes returns the contents of a string, and nil for anything else.
func (v Text) UnquoteBytes() []byte {
	switch {
	case !v.IsString():
		return nil
	case bytes.IndexByte(v, '\\') < 0:
		return v[1 : len(v)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, v) // Bad bytes and half a pair become U+FFFD, as in encoding/json.
	return text
}

// Unquote returns the contents of a string, and "" for anything else.
func (v Text) Unquote() string {
	text := v.UnquoteBytes()
	if len(text) < len(v)-2 {
		return Frozen(text) // Escapes were decoded, so it is a copy already.
	}
	return string(text)
}

// Is reports whether Unquote would return text.
func (v Text) Is(text string) bool { return string(v.UnquoteBytes()) == text }

// Members yields an object's keys and values, repeats too. Anything else has none.
func (v Text) Members() iter.Seq2[Text, Text] {
	return func(yield func(key, member Text) bool) {
		if v.IsObject() {
			v.each(yield)
		}
	}
}

// Elements yields a list's elements. Anything else has none.
func (v Text) Elements() iter.Seq[Text] {
	return func(yield func(Text) bool) {
		if v.IsList() {
			v.each(func(_, element Text) bool { return yield(element) })
		}
	}
}

func (v Text) each(yield func(key, item Text) bool) {
	r := NewReader(v)
	r.Items(func(key Text) bool {
		item := r.Next()
		return item != nil && yield(key, item)
	})
	r.Close()
}

// Get returns the member at a path of keys. Of repeated keys the last counts.
func (v Text) Get(path ...string) Text {
	for _, name := range path {
		var found Text
		for key, member := range v.Members() {
			if key.Is(name) {
				found = member
			}
		}
		v = found
	}
	return v
}

// With returns a copy of an object with the member at a path of keys set, or
// removed if it is nil. The other members keep their text and their order.
func (v Text) With(member Text, path ...string) Text {
	name := path[0]
	if len(path) > 1 {
		member = v.Get(name).With(member, path[1:]...)
	}
	edited := append(make(Text, 0, len(v)+len(name)+len(member)+6), '{')
	add := func(key, member Text) {
		if len(edited) > 1 {
			edited = append(edited, ',')
		}
		edited = append(append(append(edited, key...), ':'), member...)
	}
	for key, old := range v.Members() {
		if !key.Is(name) {
			add(key, old)
		} else if member != nil {
			add(key, member)
			member = nil
		}
	}
	if member != nil {
		add(Encode(name), member)
	}
	return append(edited, '}')
}

// AppendEdited appends a list or an object as it was written, except that edit
// appends each value in it. The key of a list's element is nil.
func (v Text) AppendEdited(out []byte, edit func(out []byte, key, value Text) []byte) []byte {
	r, copied := NewReader(v), 0
	defer r.Close()
	for key := range r.Items {
		value := r.Next()
		out = edit(append(out, v[copied:r.Offset()-len(value)]...), key, value)
		copied = r.Offset()
	}
	return append(out, v[copied:]...)
}

// ListOf joins elements into a list.
func ListOf(elements []Text) Text {
	list := Text{'['}
	for i, element := range elements {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, element...)
	}
	return append(list, ']')
}
