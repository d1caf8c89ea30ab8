package proxy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// The proxy reads and edits messages as text, so that what it does not touch
// arrives as it was written.
type (
	value  = jsonval.Text
	object = map[string]any
)

var (
	null      = value("null")
	trueValue = value("true")
)

func encode(v any) value { return jsonval.Encode(v) }

// The methods that the proxy takes part in.
const (
	methodCall       = "tools/call"
	methodList       = "tools/list"
	methodRead       = "resources/read"
	methodSubscribe  = "resources/subscribe"
	methodResources  = "resources/list"
	methodTemplates  = "resources/templates/list"
	methodFolder     = "resources/directory/read"
	methodSkill      = "skills/get"
	methodSkills     = "skills/list"
	methodRoots      = "roots/list"
	methodPrompt     = "prompts/get"
	methodPrompts    = "prompts/list"
	methodComplete   = "completion/complete"
	methodInitialize = "initialize"
	methodDiscover   = "server/discover"
	methodListen     = "subscriptions/listen"
	methodPing       = "ping"
	methodElicit     = "elicitation/create"
	methodTaskGet    = "tasks/get"
	methodTaskResult = "tasks/result"
	methodTaskCancel = "tasks/cancel"
	methodTaskUpdate = "tasks/update"
	methodTaskList   = "tasks/list"

	methodSetLevel    = "logging/setLevel"
	methodUnsubscribe = "resources/unsubscribe"

	methodInitialized      = "notifications/initialized"
	methodListChanged      = "notifications/tools/list_changed"
	methodResourcesChanged = "notifications/resources/list_changed"
	methodPromptsChanged   = "notifications/prompts/list_changed"
	methodRootsChanged     = "notifications/roots/list_changed"
	methodCancelled        = "notifications/cancelled"
	methodProgress         = "notifications/progress"
	methodLog              = "notifications/message"
	methodUpdated          = "notifications/resources/updated"
	methodAcknowledged     = "notifications/subscriptions/acknowledged"
	methodTaskStatus       = "notifications/tasks/status"
	methodTaskNews         = "notifications/tasks" // its name from 2026-07-28 on
)

// A message is a JSON-RPC request, notification or response.
type message struct {
	raw                                  value
	version, id, params, result, failure value
	method                               string
	bare                                 bool // it has no members besides those

	meta                value  // params._meta
	protocol            string // the version that meta names, from 2026-07-28 on
	token, capabilities value  // the client's, also from meta

	// fault is set for a response of the server's that cannot be passed on. It has only its id.
	fault error
}

func (m *message) isModern() bool  { return mcp.IsModernProtocol(m.protocol) }
func (m *message) isRequest() bool { return m.method != "" && !m.id.Missing() }
func (m *message) isResponse() bool {
	return m.method == "" && (m.result != nil || m.failure != nil || m.fault != nil)
}

// body returns a response's error, or else its result.
func (m *message) body() (key string, _ value) {
	if !m.failure.Missing() {
		return "error", m.failure
	}
	return "result", m.result
}

// parse reads a message. It fails with errNotJSON, or if the text is no message, or if another
// decoder might read it differently. In the last two cases it fills in the fields that it found.
func parse(raw value) (*message, error) {
	m := &message{raw: raw, bare: true}
	var method value
	var err error
	fields := []field{
		{"jsonrpc", &m.version}, {"id", &m.id}, {"method", &method},
		{"params", &m.params}, {"result", &m.result}, {"error", &m.failure},
	}
	in := jsonval.NewReader(raw)
	defer in.Close()
	for key := range in.Items {
		known, unclear := assign(fields, key, in.Next())
		m.bare, err = m.bare && known, cmp.Or(unclear, err)
	}
	if !in.Finished() {
		return &message{raw: raw}, errNotJSON
	}
	m.method, m.meta = method.Unquote(), m.params.Get("_meta")
	for key, member := range m.meta.Members() {
		switch string(key.UnquoteBytes()) {
		case mcp.MetaKeyProtocolVersion:
			m.protocol = member.Unquote()
		case mcp.MetaKeyClientCapabilities:
			m.capabilities = member
		case "progressToken":
			if isID(member) {
				m.token = member
			}
		}
	}
	switch {
	case err != nil:
		return m, err
	case !raw.IsObject():
		return m, errors.New("a message must be an object")
	case !m.id.Missing() && !isID(m.id):
		return m, errors.New("an id must be a string or a number")
	case m.method == "" && (!method.Missing() || !m.isResponse()):
		return m, errors.New("a message needs a method that is a string, or else a result or an error")
	}
	return m, nil
}

func isID(v value) bool { return v.IsString() || v.IsNumber() }

type field struct {
	name string
	into *value
}

// pick finds members of an object. It fails if decoders could disagree on one of them.
func pick(v value, fields []field) (err error) {
	for key, member := range v.Members() {
		_, unclear := assign(fields, key, member)
		err = cmp.Or(unclear, err)
	}
	return err
}

// assign puts a member into the field that its key names, and reports whether there is one.
func assign(fields []field, key, member value) (known bool, err error) {
	name := key.UnquoteBytes()
	for _, f := range fields {
		if f.name == string(name) {
			if *f.into != nil {
				err = errors.New(`the key "` + string(name) + `" stands twice`)
			}
			*f.into = member
			return true, err
		}
	}
	for _, f := range fields {
		if resembles(name, f.name) {
			return false, errors.New(`a key could be taken for "` + f.name + `"`)
		}
	}
	return false, nil
}

// resembles reports whether some decoder might take text for word. There are decoders
// that ignore case, that drop punctuation or non-ASCII characters, and that stop at a NUL.
func resembles(text []byte, word string) bool {
	before, _, _ := bytes.Cut(text, []byte{0})
	return spells(text, word) || len(before) < len(text) && spells(before, word)
}

// spells reports whether text has just the ASCII letters and digits of word, in any case.
func spells(text []byte, word string) bool {
	const punctuation = "/_."
	for _, r := range string(text) {
		r = unicode.ToLower(unicode.ToUpper(r))
		if (r < 'a' || r > 'z') && (r < '0' || r > '9') {
			continue
		}
		word = strings.TrimLeft(word, punctuation)
		if word == "" || unicode.ToLower(rune(word[0])) != r {
			return false
		}
		word = word[1:]
	}
	return word == ""
}

// replaced sets the member at a path of keys, or removes it if with is nil. It
// does so under every spelling that some decoder might accept, and adds nothing.
// The key "*" stands for any. The result is nil if v has no such member.
func replaced(v, with value, path ...string) value {
	var members [][2]value
	changed := false
	for key, member := range v.Members() {
		switch {
		case path[0] != "*" && !resembles(key.UnquoteBytes(), path[0]):
		case len(path) == 1:
			member, changed = with, true
		default:
			if edited := replaced(member, with, path[1:]...); edited != nil {
				member, changed = edited, true
			}
		}
		if member != nil {
			members = append(members, [2]value{key, member})
		}
	}
	if !changed {
		return nil
	}
	return appendObject(nil, members)
}

// appendObject appends the object that has these keys and members.
func appendObject(text value, members [][2]value) value {
	text = append(text, '{')
	for i, member := range members {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(append(text, member[0]...), ':'), member[1]...)
	}
	return append(text, '}')
}

// ownParams returns the params for a request that the proxy makes on behalf of a
// client's. From 2026-07-28 on, every request must describe its client.
func (m *message) ownParams() value {
	params := value("{}")
	if m.isModern() {
		for _, key := range []string{mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientInfo, mcp.MetaKeyClientCapabilities} {
			params = params.With(m.meta.Get(key), "_meta", key)
		}
	}
	return params
}

var envelope = value(`{"jsonrpc":"2.0"}`)

// newRequest makes a notification if id is nil.
func newRequest(id value, method string, params value) value {
	return envelope.With(id, "id").With(encode(method), "method").With(params, "params")
}

// newResult returns a response. Each of the keys and members in set is put into the result.
func newResult(id, result value, set ...[2]value) value {
	return newResponse(id, "result", result, set)
}

func newFailure(id, failure value) value { return newResponse(id, "error", failure, nil) }

// newResponse copies the body only once, as it may be very large.
func newResponse(id value, key string, body value, set [][2]value) value {
	const room = 256 // for the envelope and what is set
	if !isID(id) {
		id = null
	}
	text := fmt.Appendf(make(value, 0, len(id)+len(body)+room), `{"jsonrpc":"2.0","id":%s,"%s":`, []byte(id), key)
	if len(set) == 0 {
		return append(append(text, body...), '}')
	}
	var members [][2]value
	for key, member := range body.Members() {
		if !slices.ContainsFunc(set, func(s [2]value) bool { return key.Is(s[0].Unquote()) }) {
			members = append(members, [2]value{key, member})
		}
	}
	return append(appendObject(text, append(members, set...)), '}')
}

func newError(id value, code int, text string) value {
	return newFailure(id, encode(object{"code": code, "message": text}))
}

// newFault returns an error response whose text shows that it comes from the proxy.
func newFault(id value, code int, err error) value {
	return newError(id, code, "callgate: "+err.Error())
}

func newCancellation(id value, reason string) value {
	return newRequest(nil, methodCancelled, encode(object{"requestId": id, "reason": reason}))
}
