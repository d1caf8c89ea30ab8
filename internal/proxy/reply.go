package proxy

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// This file reads what the server sends. A reply that the client might read
// otherwise than the guard does is dropped, and its request gets an error.

var (
	errBroken  = errors.New("it is not valid JSON")
	notANumber = regexp.MustCompile(`([:,\[]\s*)(?:NaN|-?Infinity)`) // as Python writes it
)

// readMessages calls take for each message in a line or an event of the server's.
func (r *relay) readMessages(text []byte, take func(*message)) {
	if !value(text).IsList() || !jsonval.Valid(text) {
		r.readMessage(text, take)
		return
	}
	for raw := range value(text).Elements() {
		r.readMessage(raw, take)
	}
}

func (r *relay) readMessage(raw value, take func(*message)) {
	m, err := parse(raw)
	if errors.Is(err, errNotJSON) {
		if id := idOfBroken(raw); id != nil {
			take(droppedReply(id, errBroken))
			return
		}
		// It is mended only to learn who waits for it.
		if m, err = parse(notANumber.ReplaceAll(raw, []byte("${1}0"))); errors.Is(err, errNotJSON) || m.id == nil {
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

// A reply has three members, so its id stands either before all of the damage or after it.
const (
	idMember      = `"id"\s*:\s*(\d+|"[^"\\\x00-\x1f]*")\s*`
	versionMember = `"jsonrpc"\s*:\s*"2\.0"\s*`
)

var (
	replyStart = regexp.MustCompile(`^\{\s*(?:(?:` + versionMember + `|` + idMember + `),\s*)*"(?:result|error)"`)
	replyEnd   = regexp.MustCompile(idMember + `(?:,\s*` + versionMember + `)?\}$`)
)

// idOfBroken returns the id of a reply that is not JSON, such as one in which Python has written NaN, or nil.
func idOfBroken(text []byte) value {
	const reach = 512
	match := replyStart.FindSubmatch(text[:min(len(text), reach)])
	if match != nil && match[1] == nil {
		match = replyEnd.FindSubmatch(text[max(0, len(text)-reach):])
	}
	if match == nil {
		return nil
	}
	return match[1]
}
