package output

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// An editor replaces pieces of a text, from left to right. It copies nothing until the
// first change. The editor of a JSON string's contents writes straight into the
// outer text, so a change at any depth costs one copy of the whole.
type editor struct {
	*jsonval.Reader // of text[base:], while that is read as JSON
	base            int

	text    []byte
	done    int // text[:done] has been written or dropped
	changed bool
	out     []byte // the new text or, if there is an outer editor, a buffer

	outer      *editor // nil unless text is the contents of the string at outer.text[start:end]
	start, end int
	memo       *memo   // may be nil
	inner      *editor // kept for reuse, since a result may have millions of strings
}

// edit returns the result's text as the function leaves it, which is the same slice if nothing changed.
func (o Output) edit(edit func(*editor)) jsonval.Text {
	e := &editor{text: o.text, memo: o.memo}
	e.asJSON(func() { edit(e) })
	return e.finish()
}

// contents is Unquote for a string that does not outlive the inspection. It copies only if there are escapes.
func contents(v jsonval.Text) string { return jsonval.Frozen(v.UnquoteBytes()) }

// A memo keeps the contents of the last large string, which several rules read one after another.
type memo struct {
	quoted jsonval.Text
	text   string
}

func (m *memo) contents(v jsonval.Text) string {
	if m == nil || len(v) <= small {
		return contents(v)
	}
	if len(v) != len(m.quoted) || &v[0] != &m.quoted[0] {
		m.quoted, m.text = v, contents(v)
	}
	return m.text
}

// asJSON lets read go through the text, which must be valid JSON after any byte-order mark.
func (e *editor) asJSON(read func()) {
	e.readAt(len(e.text)-len(bytes.TrimLeft(e.text, " \t\r\n\ufeff")), read)
}

// again lets read go through v, which has just been read whole.
func (e *editor) again(v jsonval.Text, read func()) { e.readAt(e.offset()-len(v), read) }

func (e *editor) readAt(offset int, read func()) {
	reader, base := e.Reader, e.base
	e.Reader, e.base = jsonval.NewReader(e.text[offset:]), offset
	read()
	e.Close()
	e.Reader, e.base = reader, base
}

// offset returns the end of what has been read.
func (e *editor) offset() int { return e.base + e.Offset() }

// set replaces v, which has just been read.
func (e *editor) set(v jsonval.Text, with string) { e.replace(e.offset()-len(v), e.offset(), with) }

// spare returns an empty editor, which lasts until the next call.
func (e *editor) spare() *editor {
	if e.inner == nil {
		e.inner = new(editor)
	}
	*e.inner = editor{out: e.inner.out[:0], inner: e.inner.inner}
	return e.inner
}

// inString edits the contents of the string v, which has just been read.
func (e *editor) inString(v jsonval.Text, edit func(*editor)) {
	inner := e.spare()
	inner.text, inner.outer, inner.start, inner.end = jsonval.View(e.memo.contents(v)), e, e.offset()-len(v), e.offset()
	edit(inner)
	inner.finish()
	inner.text = nil // It may be a large copy.
}

// filter enters the next object or list, and removes the items for which keep returns false.
// Keep is called as by [jsonval.Reader.Items]. An item that it has edited stays.
func (e *editor) filter(keep func(key jsonval.Text) bool) {
	start := len(e.text) - len(e.Peek()) + 1 // of the next item, with the comma before it
	kept, orphan := false, false
	for key := range e.Items {
		if orphan { // The items before this one are gone, so its comma must go.
			e.replace(start, start+bytes.IndexByte(e.text[start:], ',')+1, "")
			start = e.done
		}
		before := e.Offset()
		stays := keep(key)
		if e.Offset() == before {
			e.Next()
		}
		if stays = stays || e.done > start; !stays {
			e.replace(start, e.offset(), "")
		}
		kept = kept || stays
		start, orphan = e.offset(), !kept
	}
}

// replace puts a new piece in the place of text[start:end], which must follow all earlier changes.
func (e *editor) replace(start, end int, with string) {
	if !e.changed && e.outer != nil {
		e.outer.replace(e.start+1, e.end-1, "")
	}
	e.changed = true
	e.write(e.text[e.done:start])
	e.write(jsonval.View(with))
	e.done = end
}

// finish returns the new text. The editor of a string returns nothing of use.
func (e *editor) finish() []byte {
	if !e.changed {
		return e.text
	}
	e.write(e.text[e.done:])
	return e.out
}

func (e *editor) write(piece []byte) {
	const chunk = 32 << 10
	if e.outer == nil {
		// Growing step by step would leave several times the text as garbage. But a text that is cut stays small.
		if need := len(e.out) + len(piece); need > cap(e.out) && need > 32*chunk {
			e.out = append(make([]byte, 0, max(need+cap(e.out)/4, len(e.text)+len(e.text)/8)), e.out...)
		}
		e.out = append(e.out, piece...)
		return
	}
	for len(piece) > 0 {
		size := min(len(piece), chunk)
		for size < len(piece) && size < chunk+utf8.UTFMax && !utf8.RuneStart(piece[size]) {
			size++
		}
		e.out, _ = jsontext.AppendQuote(e.out[:0], piece[:size]) // It replaces bad bytes, as a client would.
		e.outer.write(e.out[1 : len(e.out)-1])
		piece = piece[size:]
	}
}
