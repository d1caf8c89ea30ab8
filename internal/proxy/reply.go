package proxy

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// This file reads what the server sends. A reply that the client might read
// otherwise than the guard does is dropped, and its request gets an error.

var errBroken = errors.New("it is not valid JSON")

// readMessages calls take for each message in a line or an event of the server's.
func (r *relay) readMessages(text value, take func(*message)) {
	// A line of a log may start with a bracket too.
	if !text.IsList() || !value(bytes.TrimSpace(text[1:])).IsObject() && !jsonval.Valid(text) {
		r.readMessage(text, take)
		return
	}
	for raw := range split(text) {
		r.readMessage(raw, take)
	}
}

func (r *relay) readMessage(raw value, take func(*message)) {
	m, err := parse(raw)
	if errors.Is(err, errNotJSON) {
		m, _ = parse(outline(raw))
		if m.id == nil || m.version == nil && !m.isResponse() {
			r.logStray(raw)
			return
		}
		raw, err = m.raw, errBroken
	}
	if err == nil && m.method != "" && (!m.result.Missing() || !m.failure.Missing()) {
		err = errors.New("it has a method as well")
	}
	if err == nil {
		take(m)
		return
	}
	// The ids of the server's own requests may equal those of the client's.
	isReply := m.method == ""
	var ids []value
	for key, member := range raw.Members() {
		name := key.UnquoteBytes()
		isReply = isReply || resembles(name, "result") || resembles(name, "error")
		if resembles(name, "id") && isID(member) {
			ids = append(ids, member)
		}
	}
	switch {
	case m.version == nil && m.id == nil:
		r.logStray(raw)
	case isReply:
		for _, id := range ids {
			take(droppedReply(id, err))
		}
	default:
		r.decline(m, mcp.INVALID_REQUEST, err)
	}
}

func droppedReply(id value, cause error) *message {
	return &message{id: id, fault: fmt.Errorf("the server's reply was dropped, as %w; the request may have run", cause)}
}

// outline returns the top level of an object that is not JSON, such as one in which
// Python has written NaN. That is enough to learn who waits for it.
func outline(text value) value {
	if !text.IsObject() {
		return nil
	}
	var members [][2]value
	for piece := range split(text) {
		before, after, _ := bytes.Cut(piece, []byte(":"))
		key, member := value(bytes.TrimSpace(before)), value(bytes.TrimSpace(after))
		if !isID(member) || !jsonval.Valid(member) {
			member = value("{}")
		}
		if key.IsString() && jsonval.Valid(key) {
			members = append(members, [2]value{key, member})
		}
	}
	return appendObject(nil, members)
}

// split cuts a list or an object at its own commas. It goes by quotes and brackets alone, so the text need not be valid.
func split(text value) iter.Seq[value] {
	return func(yield func(value) bool) {
		start, depth, quoted := 1, 0, false
		for i := 1; i <= len(text); i++ {
			switch {
			case i == len(text), !quoted && depth == 0 && strings.IndexByte(",]}", text[i]) >= 0:
				if piece := bytes.TrimSpace(text[start:i]); len(piece) > 0 && !yield(piece) {
					return
				}
				start = i + 1
			case text[i] == '\\' && i+1 < len(text):
				i++
			case text[i] == '"':
				quoted = !quoted
			case quoted:
			case text[i] == '[', text[i] == '{':
				depth++
			case text[i] == ']', text[i] == '}':
				depth--
			}
		}
	}
}
