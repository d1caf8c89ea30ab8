package proxy

import (
	"bytes"
	"errors"
	"fmt"
	"unicode"

	"github.com/mark3labs/mcp-go/mcp"
)

// The methods that the proxy takes part in.
const (
	methodCall         = "tools/call"
	methodList         = "tools/list"
	methodListChanged  = "notifications/tools/list_changed"
	methodCancelled    = "notifications/cancelled"
	methodInitialize   = "initialize"
	methodDiscover     = "server/discover"
	methodListen       = "subscriptions/listen"
	methodAcknowledged = "notifications/subscriptions/acknowledged"
	methodElicit       = "elicitation/create"
	methodTaskGet      = "tasks/get"
	methodTaskResult   = "tasks/result"
	methodTaskCancel   = "tasks/cancel"
)

// A message is a JSON-RPC request, notification or response.
type message struct {
	raw                                  value
	version, id, params, result, failure value
	method                               string
}

func (m *message) isResponse() bool { return m.method == "" && (m.result != nil || m.failure != nil) }

// parse reads a message. With an error, another decoder might read it
// differently or it is no message, but the fields are still filled in.
func parse(raw value) (*message, error) {
	m := &message{raw: raw}
	var method value
	err := pick(raw, []field{
		{"jsonrpc", &m.version}, {"id", &m.id}, {"method", &method},
		{"params", &m.params}, {"result", &m.result}, {"error", &m.failure},
	})
	if m.method = method.text(); err != nil {
		return m, err
	}
	switch {
	case !raw.isObject():
		return m, errors.New("a message must be an object")
	case !m.id.missing() && !isID(m.id):
		return m, errors.New("an id must be a string or a number")
	case m.method == "" && (!method.missing() || !m.isResponse()):
		return m, errors.New("a message needs a method that is a string, or else a result or an error")
	}
	for _, guarded := range []string{methodCall, methodList} {
		switch {
		case m.method == guarded && m.id.missing():
			return m, fmt.Errorf("%s needs an id", guarded)
		case m.method != guarded && resembles(method.unquoted(), guarded):
			return m, fmt.Errorf("the method could be taken for %s", guarded)
		}
	}
	return m, nil
}

func isID(v value) bool { return v.isString() || v.isNumber() }

type field struct {
	name string
	into *value
}

// pick finds members of an object. It fails if decoders could disagree on one of them.
func pick(v value, fields []field) (err error) {
	for key, member := range v.members() {
		name := key.unquoted()
		if f := named(fields, name); f != nil {
			if *f.into != nil {
				err = errors.New(`the key "` + string(name) + `" stands twice`)
			}
			*f.into = member
			continue
		}
		for _, f := range fields {
			if resembles(name, f.name) {
				err = errors.New(`a key could be taken for "` + f.name + `"`)
			}
		}
	}
	return err
}

func named(fields []field, name []byte) *field {
	for i := range fields {
		if fields[i].name == string(name) {
			return &fields[i]
		}
	}
	return nil
}

// resembles reports whether some decoder might take text for word. Among them
// they ignore case, drop punctuation and what is not ASCII, and stop at a NUL.
func resembles(text []byte, word string) bool {
	before, _, _ := bytes.Cut(text, []byte{0})
	return spells(text, word) || len(before) < len(text) && spells(before, word)
}

// spells reports whether text has just the ASCII letters and digits of word, in any case.
func spells(text []byte, word string) bool {
	for _, r := range string(text) {
		if r = unicode.ToLower(unicode.ToUpper(r)); (r < 'a' || r > 'z') && (r < '0' || r > '9') {
			continue
		}
		if word != "" && word[0] == '/' {
			word = word[1:]
		}
		if word == "" || unicode.ToLower(rune(word[0])) != r {
			return false
		}
		word = word[1:]
	}
	return word == ""
}

// isModern reports whether a request with this _meta is of protocol 2026-07-28 or later.
func isModern(meta value) bool {
	return mcp.IsModernProtocol(meta.get(mcp.MetaKeyProtocolVersion).text())
}

// ownParams starts the params of a request that the proxy makes for the sake of
// one with this _meta. Without sessions, each request must say who is asking.
func ownParams(meta value) value {
	params := value("{}")
	if isModern(meta) {
		for _, key := range []string{mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientInfo, mcp.MetaKeyClientCapabilities} {
			params = params.with(meta.get(key), "_meta", key)
		}
	}
	return params
}

var envelope = value(`{"jsonrpc":"2.0"}`)

// newRequest makes a notification if id is nil.
func newRequest(id value, method string, params value) value {
	return envelope.with(id, "id").with(encode(method), "method").with(params, "params")
}

func newResult(id, result value) value { return envelope.with(id, "id").with(result, "result") }

func newError(id value, code int, text string) value {
	if !isID(id) {
		id = null
	}
	return envelope.with(id, "id").with(encode(object{"code": code, "message": text}), "error")
}

// newFault is an error that says it is the proxy's, and not the server's.
func newFault(id value, code int, err error) value {
	return newError(id, code, "callgate: "+err.Error())
}

func newCancellation(id value, reason string) value {
	return newRequest(nil, methodCancelled, encode(object{"requestId": id, "reason": reason}))
}
