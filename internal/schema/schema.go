// Package schema answers the few questions that a policy asks of a tool's
// input schema. It follows local references, allOf, anyOf and oneOf.
package schema

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/jsonval"
)

// Schema describes the value at one place in the arguments. The zero Schema says nothing.
type Schema struct{ root, node map[string]any }

// Of returns the schema of the arguments as a whole, from a decoded JSON Schema.
func Of(root map[string]any) Schema { return Schema{root, root} }

// Known reports whether there is a schema for this place.
func (s Schema) Known() bool { return s.node != nil }

// Property returns the schema of an object's member.
func (s Schema) Property(name string) Schema {
	if found := s.collect(func(part map[string]any) any { return object(part["properties"])[name] }); found.Known() {
		return found
	}
	return s.collect(func(part map[string]any) any { return part["additionalProperties"] })
}

// Items returns the schema of a list's elements.
func (s Schema) Items() Schema {
	return s.collect(func(part map[string]any) any { return part["items"] })
}

// Declares reports whether the schema names a member in exactly this spelling.
func (s Schema) Declares(name string) bool {
	for part := range s.parts() {
		if _, ok := object(part["properties"])[name]; ok {
			return true
		}
	}
	return false
}

// Names returns the members that the schema declares, sorted.
func (s Schema) Names() []string {
	var names []string
	for part := range s.parts() {
		names = slices.AppendSeq(names, maps.Keys(object(part["properties"])))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Default returns the default value, or nil.
func (s Schema) Default() any { return s.Keyword("default") }

// Keyword returns the first value that the schema gives a keyword, or nil.
func (s Schema) Keyword(name string) any {
	for part := range s.parts() {
		if value := part[name]; value != nil {
			return value
		}
	}
	return nil
}

// Allows reports whether the schema names this JSON Schema type.
func (s Schema) Allows(typeName string) bool {
	for part := range s.parts() {
		switch types := jsonval.Of(part["type"]); {
		case types.Text == typeName:
			return true
		case slices.ContainsFunc(types.List(), func(t any) bool { return t == typeName }):
			return true
		}
	}
	return false
}

// WantsInteger reports whether a handler would read a number here as an integer.
func (s Schema) WantsInteger() bool { return s.Allows("integer") && !s.Allows("number") }

// Excludes reports whether the schema wants a string, a number or a boolean, and not one of this kind.
func (s Schema) Excludes(kind jsonval.Kind) bool {
	if !s.Known() {
		return false
	}
	text, number, boolean := s.Allows("string"), s.Allows("number") || s.Allows("integer"), s.Allows("boolean")
	fits := text && kind == jsonval.String || number && kind == jsonval.Number || boolean && kind == jsonval.Bool
	return (text || number || boolean) && !fits
}

// collect returns a schema made of what pick finds in each part.
func (s Schema) collect(pick func(part map[string]any) any) Schema {
	var first map[string]any
	var all []any
	for part := range s.parts() {
		switch found := object(pick(part)); {
		case found == nil:
		case first == nil:
			first = found
		case all == nil:
			all = []any{first, found}
		default:
			all = append(all, found)
		}
	}
	if all != nil {
		return Schema{s.root, map[string]any{"anyOf": all}}
	}
	return Schema{s.root, first}
}

// parts yields the schema and those that it is composed of.
func (s Schema) parts() iter.Seq[map[string]any] {
	return func(yield func(map[string]any) bool) {
		budget := 256 // references may form a cycle
		s.walk(s.node, &budget, yield)
	}
}

func (s Schema) walk(node map[string]any, budget *int, yield func(map[string]any) bool) bool {
	if node == nil {
		return true
	}
	if *budget--; *budget < 0 || !yield(node) {
		return false
	}
	if ref, ok := node["$ref"].(string); ok && !s.walk(s.resolve(ref), budget, yield) {
		return false
	}
	for _, keyword := range [...]string{"allOf", "anyOf", "oneOf"} {
		for _, part := range jsonval.Of(node[keyword]).List() {
			if !s.walk(object(part), budget, yield) {
				return false
			}
		}
	}
	return true
}

func (s Schema) resolve(ref string) map[string]any {
	pointer, local := strings.CutPrefix(ref, "#")
	if !local {
		return nil
	}
	node := s.root
	for _, key := range jsonval.SplitPointer(pointer) {
		node = object(node[key])
	}
	return node
}

func object(v any) map[string]any { return jsonval.Of(v).Object() }
