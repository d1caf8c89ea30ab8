package jsonval

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// lenient admits what encoding/json does. Peers send both, and callers decide what each means.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// Valid is json.Valid, several times faster.
func Valid(text []byte) bool { return jsontext.Value(text).IsValid(lenient...) }

// Unambiguous reports whether text is valid JSON in which no key stands twice in one object.
func Unambiguous(text []byte) bool {
	return jsontext.Value(text).IsValid(jsontext.AllowInvalidUTF8(true))
}

// A Reader goes through JSON text once, however deep its caller descends, and
// copies nothing. After a fault in the text it returns only absent values.
type Reader struct {
	text    []byte
	buffer  bytes.Buffer // the one kind of source that a decoder reads in place
	decoder jsontext.Decoder
	err     error
}

var readers = sync.Pool{New: func() any { return new(Reader) }}

// NewReader returns a Reader that stands before the value in text.
func NewReader(text []byte) *Reader {
	r := readers.Get().(*Reader)
	r.reset(text)
	return r
}

func (r *Reader) reset(text []byte) {
	r.text, r.buffer, r.err = text, *bytes.NewBuffer(text), nil
	r.decoder.Reset(&r.buffer, lenient...)
}

// Close ends the use of r.
func (r *Reader) Close() {
	r.reset(nil) // The pool must not keep a large text alive.
	readers.Put(r)
}

// Finished reports whether all that was read is valid, and only white space is left.
func (r *Reader) Finished() bool {
	if r.err == nil {
		_, r.err = r.decoder.ReadToken()
		return errors.Is(r.err, io.EOF)
	}
	return false
}

// Offset returns the end of what has been read.
func (r *Reader) Offset() int { return int(r.decoder.InputOffset()) }

// Peek returns the text from the next value on. It does not end with that value,
// so it serves only to ask for the value's type, members or elements.
func (r *Reader) Peek() Text {
	for i := r.Offset(); i < len(r.text) && r.err == nil; i++ {
		if c := r.text[i]; c > ' ' && c != ',' && c != ':' {
			return r.text[i:]
		}
	}
	return nil
}

// Next reads the next value.
func (r *Reader) Next() Text {
	if r.err != nil {
		return nil
	}
	var v jsontext.Value
	v, r.err = r.decoder.ReadValue()
	return Text(v[:len(v):len(v)])
}

// Items enters the next value, and yields the key of each member of an object, or
// nil for each element of a list. The loop's body may read the item, which is
// otherwise skipped. Any other value is skipped whole.
func (r *Reader) Items(yield func(key Text) bool) {
	container := r.Peek()
	if !container.IsObject() && !container.IsList() {
		r.Next()
		return
	}
	_, r.err = r.decoder.ReadToken()
	for r.err == nil && r.decoder.PeekKind() != '}' && r.decoder.PeekKind() != ']' {
		var key Text
		if container.IsObject() {
			key = r.Next()
		}
		before := r.Offset()
		if r.err != nil || !yield(key) {
			return
		}
		if r.Offset() == before {
			r.Next()
		}
	}
	if r.err == nil {
		_, r.err = r.decoder.ReadToken()
	}
}
