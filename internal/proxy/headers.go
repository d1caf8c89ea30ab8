package proxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
)

// From 2026-07-28 on, HTTP headers repeat parts of a request's body. A client's
// must agree with its body, and are never passed on: those that the server gets
// are made from the body that was judged.

const (
	typeJSON   = "application/json"
	typeEvents = "text/event-stream"
)

func mediaType(h http.Header) string {
	name, _, _ := strings.Cut(h.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(name))
}

// mirroredName returns what belongs in Mcp-Name, if the method has that header.
func mirroredName(m *message) (name string, has bool) {
	switch m.method {
	case methodCall, methodPrompt, methodRead:
		return m.params.Get(kinds[m.method].nameKey).Unquote(), true
	case methodTaskGet, methodTaskResult, methodTaskCancel, methodTaskUpdate:
		return m.params.Get("taskId").Unquote(), true
	}
	return "", false
}

// checkHeaders compares a client's headers with the message that they came with.
func checkHeaders(h http.Header, m *message) error {
	version := m.protocol
	modern := m.isRequest() && mcp.IsModernProtocol(cmp.Or(version, h.Get(mcp.HeaderProtocolVersion)))
	if modern {
		if err := checkHeader(h, mcp.HeaderProtocolVersion, version, true); err != nil {
			return err
		}
	}
	if err := checkHeader(h, mcp.HeaderMethod, m.method, modern); err != nil {
		return err
	}
	if name, has := mirroredName(m); has {
		return checkHeader(h, mcp.HeaderName, name, modern && mcp.MethodRequiresNameHeader(mcp.MCPMethod(m.method)))
	}
	return nil
}

func checkHeader(h http.Header, name, want string, required bool) error {
	if required && len(h[name]) == 0 {
		return fmt.Errorf("the %s header is missing", name)
	}
	for _, given := range h[name] {
		if decoded, _ := mcp.DecodeHeaderValue(given); decoded != want {
			return fmt.Errorf("the %s header does not agree with the body", name)
		}
	}
	return nil
}

// checkParamHeaders compares a client's Mcp-Param headers with the call's arguments.
func (c *call) checkParamHeaders() error {
	h := c.from.header
	if h == nil || c.mirrored == nil || !c.isModern() {
		return nil
	}
	params := c.params
	if c.args.Missing() {
		params = value(`{"arguments":{}}`) // or no header would be checked
	}
	return mcp.ValidateParamHeadersLookup(func(name string) (string, bool) {
		given := h.Values(name)
		return strings.Join(given, ", "), len(given) > 0
	}, c.mirrored, json.RawMessage(params))
}

// mirror sets the headers that repeat a message for the server.
func mirror(h http.Header, m *message, cause *exchange) {
	if m.method == "" {
		return
	}
	h.Set(mcp.HeaderMethod, m.method)
	if name, has := mirroredName(m); has {
		encoded, _ := mcp.EncodeHeaderValue(name)
		h.Set(mcp.HeaderName, encoded)
	}
	if m.method == methodCall && cause.mirrored != nil {
		for name, content := range mcp.GenerateParamHeaders(cause.mirrored, json.RawMessage(m.params)) {
			h.Set(name, content)
		}
	}
}

const headerKeyword = "x-mcp-header"

// headerSchema reduces a schema to what names headers. mcp-go finds none in a
// schema of which it cannot decode some other part, such as a property that is just true.
func headerSchema(schema value) value {
	var properties [][2]value
	for name, property := range schema.Get("properties").Members() {
		if bytes.Contains(property, []byte(headerKeyword)) {
			properties = append(properties, [2]value{name, headerSchema(property)})
		}
	}
	return value("{}").With(schema.Get(headerKeyword), headerKeyword).With(appendObject(nil, properties), "properties")
}
