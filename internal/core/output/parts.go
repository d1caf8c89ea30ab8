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

// editParts returns the result with each part of its content replaced by what edit
// returns. If that is nil, the block that holds the part is removed.
//
// Keys are compared as encoding/json does, without regard to case, since a client may use that.
func (o Output) editParts(edit func(kind, jsonval.Text) jsonval.Text) jsonval.Text {
	return rewrite(o.text, func(key, v jsonval.Text) (_, _ jsonval.Text) {
		switch name := foldKey(key); {
		case v.Missing():
		case name == "content", name == "contents", name == "messages":
			v = editBlock(v, plainText, 0, edit)
		case name == "structuredcontent", name == "data" && (o.shape == Error || o.shape == Notice && !v.IsString()):
			v = edit(structured, v)
		case (name == "message" || name == "statusmessage" || name == "data") && (o.shape == Error || o.shape == Notice) && v.IsString():
			v = edit(plainText, v)
		case name == "completion":
			v = edit(other, v)
		}
		return key, v
	})
}

// editBlock edits a block, a prompt's message, a resource, or a list of those.
func editBlock(block jsonval.Text, textKind kind, depth int, edit func(kind, jsonval.Text) jsonval.Text) jsonval.Text {
	const deepest = 4 // messages, a message, its content, a block, a resource
	if depth > deepest || !block.IsObject() && !block.IsList() {
		return edit(other, block)
	}
	removed := false
	block = rewrite(block, func(key, v jsonval.Text) (_, _ jsonval.Text) {
		switch name := foldKey(key); {
		case key == nil:
			return nil, editBlock(v, textKind, depth+1, edit)
		case name == "content":
			v = editBlock(v, textKind, depth+1, edit)
		case name == "resource":
			v = editBlock(v, embeddedText, depth+1, edit)
		case name == "text" && v.IsString():
			v = edit(textKind, v)
		case (name == "blob" || name == "data") && v.IsString():
			v = edit(blob, v)
		case name == "text", name == "name", name == "title", name == "description", name == "icons",
			name == "uri" && block.Get("type").Is("resource_link"):
			v = edit(other, v)
		}
		removed = removed || v == nil
		return key, v
	})
	if removed {
		return nil
	}
	return block
}

func foldKey(key jsonval.Text) string { return strings.ToLower(strings.ToUpper(key.Unquote())) }

// rewrite returns an object or a list with each item replaced by what edit returns,
// or removed if that value is nil. An element has a nil key. The white space
// between items is kept, and v itself is returned if nothing changed.
func rewrite(v jsonval.Text, edit func(key, item jsonval.Text) (newKey, newItem jsonval.Text)) jsonval.Text {
	var out jsonval.Text // nil until something changes
	read, kept := 1, 0
	// skip moves past the next key or value, and returns the punctuation before it.
	skip := func(token jsonval.Text) []byte {
		if token == nil {
			return nil
		}
		gap := v[read : read+bytes.IndexByte(v[read:], token[0])]
		read += len(gap) + len(token)
		return gap
	}
	visit := func(key, item jsonval.Text) {
		start := read
		beforeKey, beforeItem := skip(key), skip(item)
		newKey, newItem := edit(key, item)
		if out == nil && (!bytes.Equal(newKey, key) || !bytes.Equal(newItem, item)) {
			out = append(make(jsonval.Text, 0, len(v)), v[:start]...)
		}
		if newItem == nil {
			return
		}
		if out != nil {
			if kept == 0 {
				beforeKey, beforeItem = withoutComma(beforeKey), withoutComma(beforeItem)
			}
			out = append(append(append(append(out, beforeKey...), newKey...), beforeItem...), newItem...)
		}
		kept++
	}
	for key, member := range v.Members() {
		visit(key, member)
	}
	for element := range v.Elements() {
		visit(nil, element)
	}
	if out == nil {
		return v
	}
	return append(out, v[read:]...)
}

func withoutComma(gap []byte) []byte { return gap[bytes.IndexByte(gap, ',')+1:] }

// editString returns a JSON string with its text edited, in the old spelling if that did not change.
func editString(v jsonval.Text, edit func(string) string) jsonval.Text {
	text := v.Unquote()
	if edited := edit(text); edited != text {
		return jsonval.Encode(edited)
	}
	return v
}

// editBlob edits the text that a base64 string holds, and leaves binary data alone.
// A string that is not base64 is edited as it stands.
func editBlob(v jsonval.Text, edit func(string) string) jsonval.Text {
	return editString(v, func(encoded string) string {
		text, isBase64 := decodeText(encoded)
		if !isBase64 {
			return edit(encoded)
		}
		return reencode(encoded, text, edit(text))
	})
}

// decodeText returns the text in a base64 string, or "" for binary data. It goes
// by the bytes, because servers often give a text file a binary MIME type.
func decodeText(encoded string) (text string, isBase64 bool) {
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if err != nil || bytes.IndexByte(data, 0) >= 0 && !utf8.Valid(data) {
		return "", err == nil
	}
	return string(data), true
}

func reencode(encoded, text, edited string) string {
	if edited == text {
		return encoded
	}
	return base64.StdEncoding.EncodeToString([]byte(edited))
}

// editJSONIn returns text with the JSON that it consists of replaced.
func editJSONIn(text string, old, edited jsonval.Text) string {
	if bytes.Equal(old, edited) {
		return text
	}
	start := strings.IndexByte(text, old[0])
	return text[:start] + string(edited) + text[start+len(old):]
}
