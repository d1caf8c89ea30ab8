package output

import (
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// envelope redacts the protocol's own objects. Their keys, and the values that a
// client acts on, must stay as they are. Anything that is not known here is data.
func (r *redactor) envelope(v jsonval.Text, depth int) jsonval.Text {
	if !v.IsObject() && !v.IsList() || r.stopped(depth) {
		return r.data(v, "", depth)
	}
	keys := renamer{object: v}
	return rewrite(v, func(key, member jsonval.Text) (_, _ jsonval.Text) {
		if key == nil {
			return nil, r.envelope(member, depth+1)
		}
		switch foldKey(key) {
		case "requeststate":
			return key, member
		case "progresstoken", "taskid":
			if r.shape == Notice && !member.IsObject() && !member.IsList() {
				return key, member
			}
		case "type", "role", "resulttype", "iserror", "code", "audience", "priority", "lastmodified",
			"size", "theme", "total", "hasmore", "ttlms", "cachescope", "mimetype",
			"progress", "level", "status", "createdat", "lastupdatedat", "ttl", "pollinterval", "pollintervalms":
			if isProtocolValue(member) {
				return key, member
			}
		case "content", "contents", "messages", "resource", "annotations", "icons", "completion":
			return key, r.envelope(member, depth+1)
		case "inputrequests":
			return key, r.request(member, depth+1)
		case "_meta":
			return key, r.meta(member, depth+1)
		case "blob", "data":
			if r.shape != Error && r.shape != Notice {
				return key, r.blob(member, depth+1)
			}
		case "structuredcontent", "text", "uri", "name", "title", "description", "message", "statusmessage", "logger", "values", "src", "sizes":
		default:
			return r.member(&keys, key, member, depth)
		}
		return key, r.data(member, "", depth+1)
	})
}

var keywords = strings.Fields("text image audio resource resource_link user assistant complete input_required light dark public private " +
	"debug info notice warning error critical alert emergency working completed failed cancelled")

// isProtocolValue reports whether v has a form that the protocol gives its own fields:
// a number, a boolean, keywords, a time or a MIME type. Any other value is searched.
func isProtocolValue(v jsonval.Text) bool {
	if v.IsList() {
		return !slices.ContainsFunc(slices.Collect(v.Elements()), func(e jsonval.Text) bool { return !slices.Contains(keywords, e.Unquote()) })
	}
	if !v.IsString() {
		return !v.IsObject()
	}
	text := v.Unquote()
	if len(text) > len("2006-01-02T") && text[10] == 'T' && strings.Trim(text, "0123456789-+:.TZ") == "" {
		return true
	}
	mimeType := strings.TrimSuffix(strings.TrimSuffix(text, " charset=utf-8"), ";")
	return slices.Contains(keywords, text) || strings.Trim(mimeType, "abcdefghijklmnopqrstuvwxyz0123456789.+-") == "/"
}

func (r *redactor) blob(v jsonval.Text, depth int) jsonval.Text {
	if !v.IsString() {
		return r.data(v, "", depth)
	}
	return editBlob(v, func(text string) string { return r.text(text, depth) })
}

// meta redacts a _meta object, except for the members that route a message.
func (r *redactor) meta(v jsonval.Text, depth int) jsonval.Text {
	if !v.IsObject() {
		return r.data(v, "", depth)
	}
	keys := renamer{object: v}
	return rewrite(v, func(key, member jsonval.Text) (_, _ jsonval.Text) {
		if key.Is("io.modelcontextprotocol/related-task") || key.Is("progressToken") {
			return key, member
		}
		return r.member(&keys, key, member, depth)
	})
}

// request redacts the text of requests for input. Their keys and numbers stay,
// since they are ids, the fields of a form and its bounds.
func (r *redactor) request(v jsonval.Text, depth int) jsonval.Text {
	if v.IsString() || r.stopped(depth) {
		return r.data(v, "", depth)
	}
	return rewrite(v, func(key, member jsonval.Text) (_, _ jsonval.Text) {
		switch key.Unquote() {
		case "method", "mode", "type", "format", "required", "role", "mimeType", "elicitationId", "includeContext":
			if !member.IsObject() {
				return key, member
			}
		case "data", "blob":
			if member.IsString() {
				return key, r.blob(member, depth+1)
			}
		case "_meta", "metadata", "structuredContent", "input":
			if member.Get("type") == nil { // With a type it is a field of a form.
				return key, r.meta(member, depth+1)
			}
		}
		return key, r.request(member, depth+1)
	})
}
