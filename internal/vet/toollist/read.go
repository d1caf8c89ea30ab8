package toollist

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/syntax"
)

// Version is that of the files that "callgate scan" saves, under the key "callgate".
// The first release wrote no version, and only tools.
const Version = 1

// DigestKey is the key that a saved definition gains if secrets were taken out of it.
const DigestKey = "masked_digest"

// A Page is one list result, or a saved scan.
type Page struct {
	Listing
	NextCursor *string // set if the server has more; "" is a cursor like any other

	// Skipped are the servers that a scan left out, because they failed or were disabled.
	Skipped []string
}

// Read parses a file as [Parse] does.
func Read(path string) (Page, error) {
	src, err := syntax.Read(path)
	if err != nil {
		return Page{}, err
	}
	return Parse(path, src)
}

// Parse reads a tools/list result, a JSON-RPC reply that holds one, a bare list
// of tools, or a reply as curl saves it from an event stream. The name is for errors.
func Parse(name string, src []byte) (Page, error) {
	root, err := syntax.Parse(name, withoutEventFraming(src))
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
	case result.Kind() == syntax.List:
		tools = result
	case !tools.Absent():
		result.Members() // a second "tools" key must not pass unseen
		page = readAllButTools(result)
	case !root.Find("/error/message").Absent():
		root.Errorf("this is an error reply, not a tool list: %s", syntax.Quote(root.Find("/error/message").Text()))
	case !root.Find("/mcpServers").Absent() || !root.Find("/servers").Absent():
		root.Errorf("this is a client's configuration, not a tool list; use scan --config")
	default:
		result.Errorf(`not a tool list: want a list of tools, or an object with one under "tools"`)
	}
	if tools.Kind() == syntax.Map {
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

// ParseItems reads a result of resources/list, resources/templates/list or prompts/list.
func ParseItems(name string, src []byte) (Page, error) {
	root, err := syntax.Parse(name, src)
	if err != nil {
		return Page{}, err
	}
	page := readAllButTools(root)
	return page, root.Err()
}

// ParseEntry reads one entry of a server's list. The key is that of its [Kind]. Instructions are a JSON string.
func ParseEntry(key string, src []byte) (Item, error) {
	if key == Instructions.Key {
		src = fmt.Appendf(nil, `{"text": %s}`, src)
	}
	parse := ParseItems
	if key == ToolKind.Key {
		parse = Parse
	}
	page, err := parse(key, fmt.Appendf(nil, `{%q: [%s]}`, key, src))
	if err != nil {
		return Item{}, err
	}
	all := page.All()
	if len(all) != 1 {
		return Item{}, fmt.Errorf("it holds %d entries", len(all))
	}
	all[0].Server = ""
	delete(all[0].Definition, DigestKey) // only a saved scan may have one
	return all[0], nil
}

func readAllButTools(result syntax.Node) (page Page) {
	if version := result.Find("/callgate"); version.Kind() == syntax.Number && jsonval.Of(version.Number()).Float != Version {
		version.Errorf("the file has format %s, and this callgate reads format %d; upgrade it", version.Number(), Version)
	}
	if cursor := result.Find("/nextCursor").Optional(); !cursor.Absent() {
		page.NextCursor = new(cursor.Text())
	}
	// In a file from another program these keys may mean something else, so other shapes are passed over.
	if offers := result.Find("/offers"); offers.Kind() == syntax.List {
		page.Offers = []string{}
		for _, offer := range list(offers.Any()) {
			page.Offers = append(page.Offers, text(offer))
		}
	}
	for _, grade := range list(result.Find("/grades").Any()) { // a scan has one for each server
		if name := text(object(grade)["server"]); name != "" {
			page.Names = append(page.Names, name)
		}
	}
	for _, server := range slices.Concat(list(result.Find("/failed").Any()), list(result.Find("/disabled").Any())) {
		page.Skipped = append(page.Skipped, cmp.Or(text(server), text(object(server)["server"])))
	}
	for _, kind := range Kinds {
		entries := result.Find("/" + kind.Key)
		if entries.Kind() != syntax.List {
			continue
		}
		for _, entry := range entries.Elements() {
			if entry.Kind() == syntax.Map {
				entry.Members() // of a repeated key, a client might read the other value
			}
			definition := object(entry.Any())
			item := Item{kind, text(definition[kind.NameKey]), text(definition["server"]), definition}
			if definition != nil && (item.Name != "" || kind == Instructions) {
				tidy(definition)
				dropAdditions(definition)
				page.Items = append(page.Items, item)
			}
		}
	}
	return page
}

// dropAdditions removes the keys that scan adds to a definition.
func dropAdditions(definition map[string]any) {
	delete(definition, "risk")
	delete(definition, "server")
}

var (
	eventStart   = regexp.MustCompile(`\A\s*(event|data|id|retry|):`)
	eventFraming = regexp.MustCompile(`(?m)^(data:|(event|id|retry|):.*)`)
)

// withoutEventFraming blanks the fields of a server-sent event, so that its data keeps its place.
func withoutEventFraming(src []byte) []byte {
	if len(src) > syntax.MaxSize {
		return src
	}
	decoded := syntax.Text(src)
	if !eventStart.Match(decoded) {
		return src
	}
	return eventFraming.ReplaceAllFunc(decoded, func(field []byte) []byte { return bytes.Repeat([]byte(" "), len(field)) })
}

func readTool(node syntax.Node) Tool {
	if !node.Is(syntax.Map) {
		return Tool{}
	}
	definition := map[string]any{}
	for _, m := range node.Members() {
		if want, ok := keyKinds[cmp.Or(pythonKeys[m.Name], m.Name)]; ok {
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
	dropAdditions(definition)
	return t
}

var keyKinds = map[string]syntax.Kind{
	"name":        syntax.String,
	"description": syntax.String,
	"inputSchema": syntax.Map,
	"annotations": syntax.Map,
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

// tidy gives an object the form it has on the wire: no nulls, and no Python spellings.
func tidy(m map[string]any) {
	for python, wire := range pythonKeys {
		if value, ok := m[python]; ok && m[wire] == nil {
			m[wire] = value
			delete(m, python)
		}
	}
	maps.DeleteFunc(m, func(_ string, value any) bool { return value == nil })
}

// Compact returns a decoded value as JSON on one line.
func Compact(v any) string { return string(jsonval.Encode(v)) }
