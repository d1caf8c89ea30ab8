package eval

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/schema"
)

// A Shape is a Go type as encoding/json decodes into it.
type Shape struct {
	kind   reflect.Kind // Invalid for a type that decodes itself; an array counts as a Slice
	elem   *Shape       // of a pointer, a slice or a map
	fields []field
}

type field struct {
	name   string
	tagged bool
	depth  int // how many embedded structs it lies in
	shape  *Shape
}

// ShapeOf prepares a type for [Call.Versions].
func ShapeOf(t reflect.Type) *Shape { return shapes{}.of(t) }

// shapes has the types met so far, since a type may contain itself.
type shapes map[reflect.Type]*Shape

func (known shapes) of(t reflect.Type) *Shape {
	if known[t] != nil {
		return known[t]
	}
	s := &Shape{kind: t.Kind()}
	known[t] = s
	switch {
	case decodesItself(t):
		s.kind = reflect.Invalid
	case s.kind == reflect.Slice, s.kind == reflect.Array:
		s.kind, s.elem = reflect.Slice, known.of(t.Elem())
	case s.kind == reflect.Pointer, s.kind == reflect.Map:
		s.elem = known.of(t.Elem())
	case s.kind == reflect.Struct:
		all := known.fieldsOf(t, nil)
		slices.SortStableFunc(all, func(a, b field) int { return a.rank() - b.rank() })
		for _, f := range all {
			if !s.hasField(f.name) {
				s.fields = append(s.fields, f)
			}
		}
	}
	return s
}

func decodesItself(t reflect.Type) bool {
	p, isBase64 := reflect.PointerTo(t), t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
	return isBase64 || p.Implements(reflect.TypeFor[json.Unmarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// fieldsOf returns the fields of a struct and of those that it embeds. Outer are the structs that embed it.
func (known shapes) fieldsOf(t reflect.Type, outer []reflect.Type) (fields []field) {
	if slices.Contains(outer, t) {
		return nil
	}
	for f := range t.Fields() {
		tag, inner := f.Tag.Get("json"), f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedsStruct := f.Anonymous && inner.Kind() == reflect.Struct
		switch name, _, _ := strings.Cut(tag, ","); {
		case tag == "-", !f.IsExported() && !embedsStruct:
		case embedsStruct && name == "":
			fields = append(fields, known.fieldsOf(inner, append(outer, t))...)
		default:
			fields = append(fields, field{cmp.Or(name, f.Name), name != "", len(outer), known.of(f.Type)})
		}
	}
	return fields
}

// rank orders the fields of one name. The lowest hides the others.
func (f *field) rank() int {
	if f.tagged {
		return 2 * f.depth
	}
	return 2*f.depth + 1
}

func (t *Shape) hasField(name string) bool {
	return slices.ContainsFunc(t.fields, func(f field) bool { return f.name == name })
}

// keyIn returns how a call must spell the field, which takes its name in any letter
// case. It returns "" if neither the schema of the object nor a tag says that.
func (f *field) keyIn(s schema.Schema) string {
	listed := slices.IndexFunc(s.Names(), func(name string) bool { return strings.EqualFold(name, f.name) })
	switch {
	case listed >= 0 && !s.Declares(f.name):
		return s.Names()[listed]
	case listed >= 0, f.tagged:
		return f.name
	}
	return ""
}

// noteReads adds what a type at a path reads. Outer are the types that contain it.
func (t *Shape) noteReads(reads *args.Reads, s schema.Schema, path []args.Step, outer []*Shape) {
	if slices.Contains(outer, t) {
		reads.Add(path, args.Whole)
		return
	}
	switch outer = append(outer, t); {
	case t.kind == reflect.Pointer:
		if path != nil {
			reads.Add(path, args.Value) // a rule can tell an empty default from nil
		}
		t.elem.noteReads(reads, s, path, outer)
	case t.kind == reflect.Slice && path != nil:
		t.elem.noteReads(reads, s.Items(), append(path, each), outer)
	case t.kind == reflect.Struct:
		for _, f := range t.fields {
			if key := f.keyIn(s); key != "" {
				f.shape.noteReads(reads, s.Property(key), append(path, args.Step{Key: key, Index: args.ByKey}), outer)
			}
		}
	default:
		reads.Add(path, args.Whole)
	}
}

var each = args.Step{Index: args.Each}
