package args

import (
	"maps"
	"slices"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// ApplyDefaults returns a value with the sure defaults of its schema filled in, and
// whether it got any. It changes neither of its inputs.
func ApplyDefaults(value any, s schema.Schema) (_ any, changed bool) {
	if !s.Known() {
		return value, false
	}
	if list, ok := value.([]any); ok {
		items := elementSchemas{of: s}
		for i, element := range list {
			if element, differs := ApplyDefaults(element, items.at(i)); differs {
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
		member, differs := ApplyDefaults(member, s.Property(key))
		set(key, member, differs)
	}
	for _, key := range s.Names() {
		if given[key] == nil {
			member := assume(s.Property(key))
			set(key, member, member != nil)
		}
	}
	return object, changed
}

// assume returns the default of an omitted value, or an object of its members' defaults, or nil.
func assume(s schema.Schema) any {
	value := s.Default()
	switch {
	case isReference(s):
	case value != nil:
		value, _ = ApplyDefaults(value, s)
	case !s.Excludes(jsonval.Object):
		if object, changed := ApplyDefaults(map[string]any(nil), s); changed {
			return object
		}
	}
	return value
}

// isReference tells where not to make up an omitted object. The official Go SDK does
// not look behind a $ref for that, and a schema that contains itself would have no end.
func isReference(s schema.Schema) bool { return s.Keyword("$ref") != nil }
