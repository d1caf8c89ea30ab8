package toollist_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/callgate/callgate/internal/vet/toollist"
)

func TestParseAsPeopleSave(t *testing.T) {
	const tool = `{"annotations":{"readOnlyHint":true},"inputSchema":{"default":9007199254740993},"name":"größe"}`
	const reply = `{"jsonrpc": "2.0", "id": 1, "result": {"tools": [` + tool + `]}}`
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+reply)))
	for form, src := range map[string]string{
		"result":       `{"tools": [` + tool + `], "nextCursor": null}`,
		"bare list":    `[` + tool + `]`,
		"reply":        reply,
		"by hand":      "\ufeff// tools\r\n[" + tool + ", /* more soon */]\r\n",
		"UTF-16":       string(wide),
		"event stream": ": ping\r\n\r\nevent: message\r\nid: 7\r\ndata: " + reply + "\r\n\r\n",
		"scan":         `[{"risk": {"category": "Read"}, "server": "a", ` + tool[1:] + `]`,
		"Python":       `[{"name": "größe", "title": null, "input_schema": {"default": 9007199254740993}, "annotations": {"read_only_hint": true, "title": null}}]`,
	} {
		page, err := toollist.Parse("f", []byte(src))
		if err != nil || len(page.Tools) != 1 || toollist.Compact(page.Tools[0].Definition) != tool {
			t.Errorf("%s: got %v, %v", form, page, err)
		}
	}
}

func TestParseErrors(t *testing.T) {
	for src, want := range map[string]string{
		`{}`:                                 "f:1:1: not a tool list",
		`null`:                               "f:1:1: not a tool list",
		`{"result": {"resources": []}}`:      "f:1:12: not a tool list",
		`{"error": {"message": "no"}}`:       `an error reply, not a tool list: "no"`,
		`{"servers": {}}`:                    "use scan --config",
		`{"default": "deny", "tools": {}}`:   "is this a policy?",
		`{"callgate": 2, "tools": []}`:       "has format 2",
		`{"tools": 3}`:                       "must be a list",
		`{"tools": [], "tools": []}`:         "repeated",
		"[\n{}]":                             `f:2:1: the tool has no "name"`,
		`["a"]`:                              "must be an object",
		`[{"name": 1}]`:                      `f:1:11: "name" must be a string`,
		`[{"name": "a", "name": "b"}]`:       "repeated",
		`[{"name": "a", "inputSchema": ""}]`: `"inputSchema" must be an object`,
		strings.Repeat("[", 100):             "nested deeper",
	} {
		if _, err := toollist.Parse("f", []byte(src)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want only %q", src, err, want)
		}
	}
}

func TestSchema(t *testing.T) {
	page, err := toollist.Parse("f", []byte(`[{"name": "a", "inputSchema": {
		"required": ["b"],
		"properties": {"b": {"$ref": "#/$defs/a~1b", "description": "own"}, "a": {"$ref": "#/properties/a"}},
		"$defs": {"a/b": {"description": "theirs", "anyOf": [{"type": ["string", "null"]}, {"type": "integer", "const": 1}]}}}}]`))
	if err != nil {
		t.Fatal(err)
	}
	input := page.Tools[0].Input()
	a, b := input.Params()[0], input.Params()[1]
	if a.Name != "a" || a.Required || !b.Required || a.Resolve(input).Types() != nil {
		t.Errorf("params are %v and %v", a, b)
	}
	if s := b.Resolve(input); s.Description() != "own" || len(s.Enum()) != 1 || !slices.Equal(s.Types(), []string{"integer", "null", "string"}) {
		t.Errorf("b resolves to %v", s)
	}
}

func TestParseAScan(t *testing.T) {
	page, err := toollist.Parse("f", []byte(`{"callgate": 1, "offers": ["prompts"], "tools": [{"name": "a", "server": "x"}],
		"resourceTemplates": [{"uriTemplate": "a://{b}", "server": "y", "risk": {}}], "instructions": [{"text": "Hi.", "server": "y"}]}`))
	if err != nil || !slices.Contains(page.Offers, "prompts") || !slices.Equal(page.Servers(), []string{"x", "y"}) {
		t.Fatalf("got %v, %v", page, err)
	}
	if y, err := page.Only("y"); err != nil || len(y.Tools) != 0 || len(y.Items) != 2 || toollist.Compact(y.Items[0].Definition) != `{"uriTemplate":"a://{b}"}` {
		t.Errorf("y is %v, %v", y, err)
	}
	if _, err := page.Only("z"); err == nil {
		t.Error("z is neither of the servers")
	}

	// Another program's file may use these keys for something else.
	page, err = toollist.Parse("f", []byte(`{"tools": [], "resources": {"a": 1}, "prompts": ["b"], "instructions": "c", "offers": 1}`))
	if err != nil || page.Items != nil || page.Offers != nil {
		t.Errorf("got %v, %v", page, err)
	}
}
