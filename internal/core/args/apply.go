package args

import (
	"maps"
	"slices"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// ApplyDefaults returns a value with every sure default of its schema filled in, as the
// official Go SDK would, and whether it got any. It changes neither of its inputs.
func ApplyDefaults(sent any, s schema.Schema) (_ any, changed bool) { return apply(sent, s, nil) }

// apply takes the schemas of the omitted values that this one lies in, since a schema may contain itself.
func apply(value any, s schema.Schema, omitted []schema.Schema) (_ any, changed bool) {
	if !s.Known() {
		return value, false
	}
	if list, ok := value.([]any); ok {
		items := elementSchemas{of: s}
		for i, element := range list {
			if element, differs := apply(element, items.at(i), omitted); differs {
				if !changed {
					list, changed = slices.Clone(list), true
				}
				list[i] = element
			}
		}
		return list, changed
	}
	object, ok := value.(map[string]any)
	if !ok {
		return value, false
	}
	given, s := object, s.Narrow(object)
	set := func(key string, member any, differs bool) {
		if differs && !changed {
			object, changed = make(map[string]any, len(given)+1), true
			maps.Copy(object, given)
		}
		if differs {
			object[key] = member
		}
	}
	for key, member := range given {
		member, differs := apply(member, s.Property(key), omitted)
		set(key, member, differs)
	}
	for _, key := range s.Names() {
		if given[key] == nil {
			member := assume(s.Property(key), omitted)
			set(key, member, member != nil)
		}
	}
	return object, changed
}

// assume returns the default of an omitted value, or an object of its members' defaults, or nil.
func assume(s schema.Schema, omitted []schema.Schema) any {
	value := s.Default()
	if len(omitted) > maxGuesses || slices.ContainsFunc(omitted, func(outer schema.Schema) bool { return slices.Equal(outer, s) }) {
		return value
	}
	if value != nil {
		value, _ = apply(value, s, append(omitted, s))
	} else if len(s.Names()) > 0 && !s.Excludes(jsonval.Object) {
		if object, changed := apply(map[string]any(nil), s, append(omitted, s)); changed {
			return object
		}
	}
	return value
}
