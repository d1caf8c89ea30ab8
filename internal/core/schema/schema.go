// Package schema answers the few questions that a policy asks of a tool's input
// schema: which types a value may have, and what it defaults to.
//
// It sees a schema as a list of branches, one for each way through its unions.
// A schema is read bit by bit as questions reach it, and no part is read twice.
package schema

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// Schema describes the value at one place in the arguments, which must fit one
// of its branches. The nil Schema says nothing. It is safe for concurrent use.
type Schema []*branch

// Of returns the schema of the arguments as a whole, from a decoded JSON Schema.
func Of(root map[string]any) Schema {
	if root == nil {
		return nil
	}
	return (&document{nodes: map[string]*node{}}).node([]part{{root, root}}).schema()
}

// Known reports whether there is a schema for this place.
func (s Schema) Known() bool { return len(s) > 0 }

// Property returns the schema of an object's member.
func (s Schema) Property(name string) Schema {
	if len(s) == 1 {
		return s[0].member(name)
	}
	return s.join(objectType, func(b *branch) Schema { return b.member(name) })
}

// Item returns the schema of a list's element.
func (s Schema) Item(index int) Schema {
	return s.join(listType, func(b *branch) Schema { return b.item(index) })
}

// Items returns the schema of a list's elements, past those of a tuple.
func (s Schema) Items() Schema { return s.Item(1 << 30) }

// join returns what step finds in each of the branches that admit a type.
func (s Schema) join(container typeSet, step func(*branch) Schema) (joined Schema) {
	silent := false
	for _, b := range s {
		if b.types&container == 0 {
			continue
		}
		found := step(b)
		silent = silent || found == nil
		if joined == nil {
			joined = found
			continue
		}
		for _, other := range found {
			if len(joined) > maxBranches {
				return unreadable
			}
			if !slices.Contains(joined, other) {
				joined = append(slices.Clip(joined), other)
			}
		}
	}
	if silent && joined != nil {
		return append(slices.Clip(joined), undeclared)
	}
	return joined
}

// Narrow returns the branches that an object can match. Only the object's type,
// and a const or enum of a member that it has, rule a branch out: servers ignore
// extra keys and coerce types. If no branch is left, all count.
func (s Schema) Narrow(object map[string]any) Schema {
	if len(s) < 2 {
		return s
	}
	var left Schema
	for i, b := range s {
		switch {
		case b.types&objectType == 0 || b.contradicts(object):
		case left == nil:
			left = s[i : i+1 : i+1]
		default:
			left = append(left, b)
		}
	}
	if left == nil {
		return s
	}
	return left
}

// MistakesForTag reports whether a key differs only by case from a member that
// the object has too, and whose const or enum may have chosen the branch.
func (s Schema) MistakesForTag(key string, object map[string]any) bool {
	for _, b := range s {
		for _, name := range b.inside().names {
			if strings.EqualFold(key, name) && object[name] != nil && (b.member(name).Keyword("const") != nil || b.member(name).Keyword("enum") != nil) {
				return true
			}
		}
	}
	return false
}

// IsCutOff reports whether a part of the schema cannot be followed, so that it may declare any member.
func (s Schema) IsCutOff() bool {
	return slices.ContainsFunc(s, func(b *branch) bool { return b.cutOff })
}

// Declares reports whether the schema names a member in exactly this spelling.
func (s Schema) Declares(name string) bool {
	return slices.ContainsFunc(s, func(b *branch) bool { return b.inside().members[name] != nil })
}

// Names returns the members that the schema declares, sorted. Do not change the slice.
func (s Schema) Names() []string {
	if len(s) == 1 {
		return s[0].inside().names
	}
	names := map[string]*node{}
	for _, b := range s {
		maps.Copy(names, b.inside().members)
	}
	return slices.Sorted(maps.Keys(names))
}

// Defaults returns the different values that a handler may take for an omitted
// one. A nil among them stands for no value. It fails if the schema cannot be followed.
func (s Schema) Defaults() (values []any, known bool) {
	if len(s) == 1 {
		return s[0].defaultsOrNil(), !s[0].hidesDefault
	}
	for _, b := range s {
		if b.hidesDefault {
			return nil, false
		}
		for _, value := range b.defaultsOrNil() {
			values = AddDistinct(values, value)
		}
	}
	return values, true
}

// LacksDefault reports whether some branch that declares a value other than null may have no default.
func (s Schema) LacksDefault() bool {
	return slices.ContainsFunc(s, func(b *branch) bool {
		return b != undeclared && b.types&^typesByKind[jsonval.Null] != 0 && slices.Contains(b.defaultsOrNil(), nil)
	})
}

// AddDistinct appends a value, unless the list has an equal one.
func AddDistinct(values []any, value any) []any {
	if slices.ContainsFunc(values, func(other any) bool { return reflect.DeepEqual(other, value) }) {
		return values
	}
	return append(values, value)
}

// Default returns the default value if all branches give the same, and else nil.
func (s Schema) Default() any {
	if values, known := s.Defaults(); known && len(values) == 1 {
		return values[0]
	}
	return nil
}

// Keyword returns the first value that the schema gives a keyword, or nil.
func (s Schema) Keyword(name string) any {
	for _, b := range s {
		for _, p := range b.parts {
			if value := p.keywords[name]; value != nil {
				return value
			}
		}
	}
	return nil
}

// Allows reports whether the schema names this JSON Schema type.
func (s Schema) Allows(typeName string) bool {
	want := typesByName[typeName]
	return slices.ContainsFunc(s, func(b *branch) bool {
		return b.types != anyType && b.types&want == want && (want != integerType || b.types&fractionType == 0)
	})
}

// WantsInteger reports whether a handler would read a number here as an integer.
func (s Schema) WantsInteger() bool { return s.Allows("integer") && !s.Allows("number") }

// NamesKind reports whether some branch names the type of this kind.
func (s Schema) NamesKind(kind jsonval.Kind) bool {
	return slices.ContainsFunc(s, func(b *branch) bool { return b.types != anyType && b.types&typesByKind[kind] != 0 })
}

// IsOnly reports whether the schema has one branch, which admits this kind and no other.
func (s Schema) IsOnly(kind jsonval.Kind) bool {
	return len(s) == 1 && s[0].types != 0 && s[0].types&^typesByKind[kind] == 0
}

// Excludes reports whether no branch admits a value of this kind. A branch that
// does not declare the value has no say.
func (s Schema) Excludes(kind jsonval.Kind) bool {
	for _, b := range s {
		if b != undeclared && b.types&typesByKind[kind] != 0 {
			return false
		}
	}
	return s.Known()
}

// TupleLength returns how many of a list's first elements have schemas of their own.
func (s Schema) TupleLength() (n int) {
	for _, b := range s {
		n = max(n, len(b.inside().items)-1)
	}
	return n
}
