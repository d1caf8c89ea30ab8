package output

import (
	"bytes"
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// A kind says what a part of a result's content is.
type kind uint8

const (
	plainText    kind = iota // the string of a text block, of a resource that was read, or of an error's message
	embeddedText             // the string of a resource within a block
	blob                     // a string in base64
	structured               // the structured content, or an error's data
	other                    // a link's description and the like, or a completion's values
	kinds
)

// A part is one value in a result's content.
type part struct {
	kind  kind
	value jsonval.Text
	// The editor has just read the value, and may replace it unless its kind is other.
	editor *editor
}

// editParts calls edit with each part of the content. If that returns false, the
// block that holds the part is removed. It returns the new text.
//
// Keys are compared as encoding/json does, without regard to case, since a client may use that.
func (o Output) editParts(edit func(part) (keep bool)) jsonval.Text {
	return o.edit(func(e *editor) {
		isMessage := o.shape == Error || o.shape == Notice
		for key := range e.Items {
			switch name, next := foldKey(key), e.Peek(); {
			case next.Missing():
			case name == "content", name == "contents", name == "messages":
				editBlock(e, plainText, 0, edit)
			case isMessage && next.IsString() && (name == "message" || name == "statusmessage" || name == "data" && o.shape == Notice):
				if v := e.Next(); !edit(part{plainText, v, e}) {
					e.set(v, `""`)
				}
			case name == "structuredcontent", name == "data" && isMessage:
				edit(part{structured, e.Next(), e})
			case name == "completion":
				edit(part{other, e.Next(), e})
			}
		}
	})
}

// eachPart calls f with each part of the content.
func (o Output) eachPart(f func(kind, jsonval.Text)) {
	o.editParts(func(p part) bool {
		f(p.kind, p.value)
		return true
	})
}

// editBlock edits a block, a prompt's message, a resource, or a list of those.
func editBlock(e *editor, textKind kind, depth int, edit func(part) bool) (keep bool) {
	const deepest = 4 // messages, a message, its content, a block, a resource
	block := e.Peek()
	switch {
	case depth > deepest || !block.IsObject() && !block.IsList():
		return edit(part{other, e.Next(), e})
	case block.IsList():
		e.filter(func(jsonval.Text) bool { return editBlock(e, textKind, depth+1, edit) })
		return true
	}
	keep, isLink := true, false
	var uri jsonval.Text
	for key := range e.Items {
		switch name, isString := foldKey(key), e.Peek().IsString(); {
		case name == "content":
			keep = editBlock(e, textKind, depth+1, edit) && keep
		case name == "resource":
			keep = editBlock(e, embeddedText, depth+1, edit) && keep
		case name == "text" && isString:
			keep = edit(part{textKind, e.Next(), e}) && keep
		case (name == "blob" || name == "data") && isString:
			edit(part{blob, e.Next(), e})
		case name == "text", name == "name", name == "title", name == "description", name == "icons":
			edit(part{other, e.Next(), e})
		case name == "uri":
			uri = e.Next()
		case name == "type":
			isLink = e.Next().Is("resource_link")
		}
	}
	if uri != nil && isLink {
		edit(part{other, uri, nil})
	}
	return keep
}

func foldKey(key jsonval.Text) string {
	name := contents(key)
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		name = strings.ToUpper(name) // ſ and K are taken for s and k
	}
	return strings.ToLower(name)
}

// editEncoded edits the text in the base64 string v, which e has just read. It reports whether v is base64.
// It goes by the bytes, because servers often give a text file a binary MIME type.
func editEncoded(e *editor, v jsonval.Text, onlyUTF8 bool, edit func(*editor)) (isBase64 bool) {
	encoded := strings.TrimRight(contents(v), "=\r\n")
	if strings.ContainsAny(encoded[:min(len(encoded), 64)], " .,-_:\"") {
		return false // This spares prose a buffer.
	}
	data, err := base64.RawStdEncoding.DecodeString(encoded)
	if err != nil || (onlyUTF8 || bytes.IndexByte(data, 0) >= 0) && !utf8.Valid(data) {
		return err == nil
	}
	decoded := editor{text: data}
	edit(&decoded)
	if text := decoded.finish(); decoded.changed {
		e.set(v, `"`+base64.StdEncoding.EncodeToString(text)+`"`)
	}
	return true
}
