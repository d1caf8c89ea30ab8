// Package tooldiff finds what changed between two lists of tools.
package tooldiff

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/callgate/callgate/internal/vet/risk"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// A Kind says what happened to a tool or to a part of one.
type Kind string

// The kinds of change.
const (
	Added   Kind = "added"
	Removed Kind = "removed"
	Changed Kind = "changed"
)

// A Change is one difference.
type Change struct {
	Tool string `json:"tool"` // or the name of the resource, template or prompt
	// Of is "resource", "template", "prompt" or "instructions", or "" for a tool.
	Of     string `json:"of,omitempty"`
	Server string `json:"server,omitempty"`
	Kind   Kind   `json:"change"`
	// Parameter is a path such as "options.tags[]", if the change is in the input schema.
	Parameter string `json:"parameter,omitempty"`
	// Field is the key that changed, or "" for a whole tool or parameter. Old
	// and New are then the tool's risk category or the parameter's schema.
	Field string          `json:"field,omitempty"`
	Old   json.RawMessage `json:"old,omitempty"`
	New   json.RawMessage `json:"new,omitempty"`
}

// IsOf reports whether the change is to that tool or item.
func (c Change) IsOf(i toollist.Item) bool {
	return c.Tool == i.Name && cmp.Or(c.Of, toollist.ToolKind.Noun) == i.Kind.Noun
}

// StatesDefault reports whether the change only writes out, or leaves out, the value that the specification assumes for a hint.
func (c Change) StatesDefault() bool {
	hint, isAnnotation := strings.CutPrefix(c.Field, "annotations.")
	assumed, isHint := risk.HintDefaults[hint]
	return isAnnotation && isHint && c.Parameter == "" && string(c.Old)+string(c.New) == strconv.FormatBool(assumed)
}

// Compare returns the changes from before to after: those to the tools by name, and then those to
// resources, prompts and instructions, unless one side holds only a server's tools. The order of
// tools, keys, types and choices is no change, nor is the spelling of a number.
func Compare(before, after toollist.Listing) []Change {
	d := differ{changes: []Change{}}
	d.lists(before.Tools, after.Tools, category, d.tool)
	if before.Offers == nil || after.Offers == nil {
		return d.changes
	}
	for _, kind := range toollist.Kinds {
		d.of = kind.Noun
		d.lists(ofKind(before.Items, kind), ofKind(after.Items, kind),
			func(toollist.Tool) string { return kind.Noun },
			// A resource's size and annotations follow its content, which may change at any time.
			func(was, is toollist.Tool) {
				d.fields("", "", was.Definition, is.Definition, "size", "annotations", toollist.DigestKey)
			})
	}
	return d.changes
}

func ofKind(items []toollist.Item, kind toollist.Kind) (found []toollist.Tool) {
	for _, i := range items {
		if i.Kind == kind {
			found = append(found, toollist.Tool{Name: i.Name, Server: i.Server, Definition: i.Definition})
		}
	}
	return found
}

// lists pairs definitions by name. It notes the summary of one that has no partner, and compares the others.
func (d *differ) lists(before, after []toollist.Tool, summary func(toollist.Tool) string, compare func(was, is toollist.Tool)) {
	type identity struct{ server, name string }
	versions := map[identity][2][]toollist.Tool{}
	for side, tools := range [][]toollist.Tool{before, after} {
		for _, t := range tools {
			pair := versions[identity{t.Server, t.Name}]
			pair[side] = append(pair[side], t) // a server may list a name twice
			versions[identity{t.Server, t.Name}] = pair
		}
	}
	byName := func(a, b identity) int { return cmp.Or(cmp.Compare(a.server, b.server), cmp.Compare(a.name, b.name)) }

	for _, id := range slices.SortedFunc(maps.Keys(versions), byName) {
		d.server, d.name = id.server, id.name
		was, is := versions[id][0], versions[id][1]
		for i := range max(len(was), len(is)) {
			switch {
			case i >= len(was):
				d.value("", "", absent{}, summary(is[i]))
			case i >= len(is):
				d.value("", "", summary(was[i]), absent{})
			default:
				compare(was[i], is[i])
				// Scans from before there were digests have none.
				if a, b := was[i].Definition[toollist.DigestKey], is[i].Definition[toollist.DigestKey]; a != nil && b != nil {
					d.value("", toollist.DigestKey, a, b)
				}
			}
		}
	}
}

// Both sides are rated afresh, so that a better heuristic breaks nobody's pin.
func category(t toollist.Tool) string { return risk.Rate(t).Category.String() }

type differ struct {
	server, name, of string
	changes          []Change
}

// absent stands for a key that is not there, which differs from null.
type absent struct{}

func (d *differ) tool(was, is toollist.Tool) {
	d.value("", "risk", category(was), category(is))
	d.fields("", "", was.Definition, is.Definition, "annotations", "inputSchema", toollist.DigestKey)
	d.fields("", "annotations.", was.Annotations(), is.Annotations())
	d.schema("", was.Input(), is.Input())
}

func (d *differ) schema(path string, was, is toollist.Schema) {
	prefix, dot := "", "."
	if path == "" {
		prefix, dot = "inputSchema.", ""
	}
	d.fields(path, prefix, ownKeywords(was), ownKeywords(is))
	if was.Items() != nil || is.Items() != nil {
		d.schema(path+"[]", was.Items(), is.Items())
	}
	before, after := paramsByName(was), paramsByName(is)
	for _, name := range keys(before, after) {
		old, existed := before[name]
		now, exists := after[name]
		switch path := path + dot + cmp.Or(name, `""`); {
		case !existed:
			d.value(path, "", absent{}, now.Schema)
			d.value(path, "required", false, now.Required)
		case !exists:
			d.value(path, "", old.Schema, absent{})
		default:
			d.value(path, "required", old.Required, now.Required)
			d.schema(path, old.Schema, now.Schema)
		}
	}
}

// ownKeywords returns what is left of a schema without its parameters and
// items, which are compared one by one.
func ownKeywords(s toollist.Schema) map[string]any {
	own := maps.Clone(s)
	if s.Items() != nil {
		delete(own, "items")
	}
	properties, ok := s["properties"].(map[string]any)
	if ok {
		delete(own, "properties")
	}
	for name, property := range properties {
		if _, ok := property.(map[string]any); !ok {
			own["properties."+name] = property // a schema may be true or false
		}
	}
	if required, ok := s["required"].([]any); ok {
		undeclared := slices.DeleteFunc(slices.Clone(required), func(v any) bool {
			name, _ := v.(string)
			_, declared := properties[name]
			return declared
		})
		own["required"] = undeclared
		if len(undeclared) == 0 {
			delete(own, "required")
		}
	}
	return own
}

func paramsByName(s toollist.Schema) map[string]toollist.Param {
	params := map[string]toollist.Param{}
	for _, p := range s.Params() {
		params[p.Name] = p
	}
	return params
}

func (d *differ) fields(path, prefix string, was, is map[string]any, except ...string) {
	get := func(m map[string]any, key string) any {
		if v, ok := m[key]; ok {
			return v
		}
		return absent{}
	}
	for _, key := range keys(was, is) {
		if a, b := get(was, key), get(is, key); !slices.Contains(except, key) && canonical(key, a) != canonical(key, b) {
			d.value(path, prefix+cmp.Or(key, `""`), a, b)
		}
	}
}

func (d *differ) value(path, field string, was, is any) {
	c := Change{Tool: d.name, Of: d.of, Server: d.server, Kind: Changed, Parameter: path, Field: field, Old: encode(was), New: encode(is)}
	switch {
	case string(c.Old) == string(c.New):
		return
	case c.Old == nil:
		c.Kind = Added
	case c.New == nil:
		c.Kind = Removed
	}
	d.changes = append(d.changes, c)
}

func encode(v any) json.RawMessage {
	if _, ok := v.(absent); ok {
		return nil
	}
	return json.RawMessage(toollist.Compact(v))
}

// canonical returns a text that is the same for values that mean the same under the key.
func canonical(key string, v any) string {
	var parts []string
	switch v := v.(type) {
	case json.Number:
		// Integers stay as written, since floats would merge large ones.
		if f, err := v.Float64(); err == nil && strings.ContainsAny(string(v), ".eE") {
			return strconv.FormatFloat(f, 'f', -1, 64)
		}
	case []any:
		for _, element := range v {
			parts = append(parts, canonical("", element))
		}
		if key == "type" || key == "enum" || key == "required" {
			slices.Sort(parts)
		}
		return "[" + strings.Join(parts, ",") + "]"
	case map[string]any:
		for _, key := range keys(v, nil) {
			parts = append(parts, strconv.Quote(key)+":"+canonical("", v[key]))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	return string(encode(v))
}

func keys[V any](a, b map[string]V) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}
