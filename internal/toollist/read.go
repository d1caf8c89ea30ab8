package toollist

import (
	"bytes"
	"encoding/json"
	"regexp"

	"github.com/callgate/callgate/internal/jsonfile"
)

// A Page is one tools/list result.
type Page struct {
	Tools      []Tool
	NextCursor string // not "" if the server has more
}

// Read parses a file as [Parse] does.
func Read(path string) (Page, error) {
	src, err := jsonfile.Read(path)
	if err != nil {
		return Page{}, err
	}
	return Parse(path, src)
}

// Parse reads a tools/list result, a JSON-RPC reply that holds one, a bare list
// of tools, or a reply as curl saves it from an event stream. The name is for errors.
func Parse(name string, src []byte) (Page, error) {
	root, err := jsonfile.Parse(name, withoutEventFraming(src))
	if err != nil {
		return Page{}, err
	}
	result := root
	if inner := root.Find("/result"); !inner.Absent() {
		result = inner
	}
	var page Page
	tools := result.Find("/tools")
	switch {
	case result.Kind() == jsonfile.List:
		tools = result
	case !tools.Absent():
		result.Members() // a second "tools" key must not pass unseen
		page.NextCursor = result.Find("/nextCursor").Optional().Text()
	case !root.Find("/error/message").Absent():
		root.Errorf("this is an error reply, not a tool list: %s", jsonfile.Quote(root.Find("/error/message").Text()))
	case !root.Find("/mcpServers").Absent() || !root.Find("/servers").Absent():
		root.Errorf("this is a client's configuration, not a tool list; use scan --config")
	default:
		result.Errorf(`not a tool list: want a list of tools, or an object with one under "tools"`)
	}
	if tools.Kind() == jsonfile.Map {
		tools.Errorf(`"tools" must be a list of tool definitions, not an object; is this a policy?`)
		return Page{}, root.Err()
	}
	for _, node := range tools.Optional().Elements() {
		page.Tools = append(page.Tools, readTool(node))
	}
	if err := root.Err(); err != nil {
		return Page{}, err
	}
	return page, nil
}

var (
	eventStart   = regexp.MustCompile(`\A\s*(event|data|id|retry|):`)
	eventFraming = regexp.MustCompile(`(?m)^(data:|(event|id|retry|):.*)`)
)

// withoutEventFraming blanks the fields of a server-sent event, so that its data keeps its place.
func withoutEventFraming(src []byte) []byte {
	if len(src) > jsonfile.MaxSize {
		return src
	}
	decoded := jsonfile.Text(src)
	if !eventStart.Match(decoded) {
		return src
	}
	return eventFraming.ReplaceAllFunc(decoded, func(field []byte) []byte { return bytes.Repeat([]byte(" "), len(field)) })
}

func readTool(node jsonfile.Node) Tool {
	if !node.Is(jsonfile.Map) {
		return Tool{}
	}
	definition := map[string]any{}
	for _, m := range node.Members() {
		if want, ok := keyKinds[wireKey(m.Name)]; ok {
			m.Value.Optional().Is(want)
		}
		definition[m.Name] = m.Value.Any()
	}
	tidy(definition)
	tidy(object(definition["annotations"]))
	t := Tool{Name: text(definition["name"]), Server: text(definition["server"]), Definition: definition}
	if definition["name"] == nil || definition["name"] == "" {
		node.Errorf(`the tool has no "name"`)
	}
	// These two are scan's additions.
	delete(definition, "risk")
	delete(definition, "server")
	return t
}

var keyKinds = map[string]jsonfile.Kind{
	"name":        jsonfile.String,
	"description": jsonfile.String,
	"inputSchema": jsonfile.Map,
	"annotations": jsonfile.Map,
}

// pythonKeys are the spellings in a list that was dumped from Python objects.
var pythonKeys = map[string]string{
	"input_schema":     "inputSchema",
	"output_schema":    "outputSchema",
	"read_only_hint":   "readOnlyHint",
	"destructive_hint": "destructiveHint",
	"idempotent_hint":  "idempotentHint",
	"open_world_hint":  "openWorldHint",
}

func wireKey(key string) string {
	if wire, ok := pythonKeys[key]; ok {
		return wire
	}
	return key
}

// tidy gives an object the form it has on the wire: no nulls, and no Python spellings.
func tidy(m map[string]any) {
	for python, wire := range pythonKeys {
		if value, ok := m[python]; ok && m[wire] == nil {
			m[wire] = value
			delete(m, python)
		}
	}
	for key, value := range m {
		if value == nil {
			delete(m, key)
		}
	}
}

// Compact returns a decoded value as JSON on one line.
func Compact(v any) string {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v) // what was decoded can be encoded
	return string(bytes.TrimSpace(b.Bytes()))
}
