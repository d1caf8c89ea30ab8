package output

import (
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// envelope redacts the protocol's own objects. Their keys, and the values that a
// client acts on, must stay as they are. Anything that is not known here is data.
func (r *redactor) envelope(e *editor, depth int) {
	next := e.Peek()
	if !next.IsObject() && !next.IsList() || r.stopped(depth) {
		r.data(e, detect.Name{}, depth)
		return
	}
	o := object{text: next}
	for key := range e.Items {
		if key == nil {
			r.envelope(e, depth+1)
		} else if !r.field(e, foldKey(key), depth+1) {
			r.member(e, &o, key, depth)
		}
	}
}

// field redacts the next value if the protocol has a field of that name, and reports whether it has.
func (r *redactor) field(e *editor, name string, depth int) (known bool) {
	switch name {
	case "requeststate":
	case "progresstoken", "taskid":
		return r.shape == Notice && !e.Peek().IsObject() && !e.Peek().IsList()
	case "type", "role", "resulttype", "iserror", "code", "audience", "priority", "lastmodified", "size", "theme", "total", "hasmore",
		"ttlms", "cachescope", "mimetype", "progress", "level", "status", "createdat", "lastupdatedat", "ttl", "pollinterval", "pollintervalms":
		if v := e.Next(); !isProtocolValue(v) {
			e.again(v, func() { r.data(e, detect.Name{}, depth) })
		}
	case "content", "contents", "messages", "resource", "annotations", "icons", "completion":
		r.envelope(e, depth)
	case "inputrequests":
		r.request(e, depth)
	case "_meta":
		r.meta(e, depth)
	case "blob", "data":
		if r.shape == Error || r.shape == Notice {
			r.data(e, detect.Name{}, depth)
		} else {
			r.blob(e, depth)
		}
	case "structuredcontent", "text", "uri", "name", "title", "description", "message", "statusmessage", "logger", "values", "src", "sizes":
		r.data(e, detect.Name{}, depth)
	default:
		return false
	}
	return true
}

var keywords = strings.Fields("text image audio resource resource_link user assistant complete input_required light dark public private " +
	"debug info notice warning error critical alert emergency working completed failed cancelled")

// isProtocolValue reports whether v has a form that the protocol gives its own fields:
// a number, a boolean, keywords, a time or a MIME type. Any other value is searched.
func isProtocolValue(v jsonval.Text) bool {
	if v.IsList() {
		for element := range v.Elements() {
			if !slices.Contains(keywords, contents(element)) {
				return false
			}
		}
		return true
	}
	if !v.IsString() {
		return !v.IsObject()
	}
	text := contents(v)
	if len(text) > len("2006-01-02T") && text[10] == 'T' && strings.Trim(text, "0123456789-+:.TZ") == "" {
		return true
	}
	mimeType := strings.TrimSuffix(strings.TrimSuffix(text, " charset=utf-8"), ";")
	return slices.Contains(keywords, text) || strings.Trim(mimeType, "abcdefghijklmnopqrstuvwxyz0123456789.+-") == "/"
}

// blob redacts the text in a base64 string, and leaves binary data alone. Anything else is data.
func (r *redactor) blob(e *editor, depth int) {
	v := e.Next()
	if !v.IsString() || !editEncoded(e, v, false, func(e *editor) { r.text(e, depth) }) {
		e.again(v, func() { r.data(e, detect.Name{}, depth) })
	}
}

// meta redacts a _meta object, except for the members that route a message.
func (r *redactor) meta(e *editor, depth int) {
	o := object{text: e.Peek()}
	if !o.text.IsObject() {
		r.data(e, detect.Name{}, depth)
		return
	}
	for key := range e.Items {
		if !key.Is("io.modelcontextprotocol/related-task") && !key.Is("progressToken") {
			r.member(e, &o, key, depth)
		}
	}
}

// request redacts the text of requests for input. Their keys and numbers stay,
// since they are ids, the fields of a form and its bounds.
func (r *redactor) request(e *editor, depth int) {
	if e.Peek().IsString() || r.stopped(depth) {
		r.data(e, detect.Name{}, depth)
		return
	}
	for key := range e.Items {
		next := e.Peek()
		switch contents(key) {
		case "method", "mode", "type", "format", "required", "role", "mimeType", "elicitationId", "includeContext":
			if !next.IsObject() {
				continue
			}
		case "data", "blob":
			if next.IsString() {
				r.blob(e, depth+1)
				continue
			}
		case "_meta", "metadata", "structuredContent", "input":
			r.meta(e, depth+1)
			continue
		case "properties": // The fields of a form may have any of these names.
			if next.IsObject() {
				for range e.Items {
					r.request(e, depth+2)
				}
				continue
			}
		}
		r.request(e, depth+1)
	}
}
