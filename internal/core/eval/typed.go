package eval

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// Versions returns the arguments as JSON, in each form in which a handler may act on
// those that a Go type holds, and the defaults that it must get. Its error is for [Ambiguous].
func (c *Call) Versions(t reflect.Type) (versions [][]byte, defaults map[string]any, _ error) {
	exact, err := c.Exact()
	if err != nil {
		return nil, nil, err
	}
	var f fields
	var in args.Input
	f.note(t, c.InputSchema(), nil, nil)
	if err := f.reads.Read(&in.Reading, exact, c.Compiled); err != nil {
		return nil, nil, err
	}
	if in.Doubt != "" {
		return nil, nil, errors.New(in.Doubt)
	}
	var p plainer
	for _, version := range append([]map[string]any{in.Args}, in.Others...) {
		in.Args = version
		if i := slices.IndexFunc(f.needed, func(path *args.Path) bool { return path.LeftToHandler(&in) }); i >= 0 {
			return nil, nil, fmt.Errorf("the handler would pick a value for %s, so send it explicitly", f.needed[i].Text)
		}
		held := maps.Clone(version)
		maps.DeleteFunc(held, func(key string, _ any) bool { return !f.holds(key) })
		text := jsonval.Encode(held)
		versions = append(versions, text)
		if rounded, changed := p.object(held, c.Compiled, 0); changed && c.RoundsIntegers() && !bytes.Equal(jsonval.Encode(rounded), text) {
			versions = append(versions, jsonval.Encode(rounded))
		}
	}
	return versions, in.Defaults, p.err
}

// fields are the arguments that encoding/json would decode into a type.
type fields struct {
	reads  args.Reads
	names  []string     // at the top
	whole  bool         // the type takes any name there
	needed []*args.Path // numbers and strings that are no pointers, and so cannot show that they were omitted
}

func (f *fields) holds(key string) bool {
	return f.whole || slices.ContainsFunc(f.names, func(name string) bool { return strings.EqualFold(name, key) })
}

// note adds a type that lies at a path. Outer are the types that contain it.
func (f *fields) note(t reflect.Type, s schema.Schema, path []args.Step, outer []reflect.Type) {
	optional := slices.ContainsFunc(append(outer, t), func(t reflect.Type) bool { return t.Kind() == reflect.Pointer })
	switch kind := t.Kind(); {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()), slices.Contains(outer, t):
	case kind == reflect.Pointer && path == nil:
		f.note(t.Elem(), s, path, outer)
		return
	case kind == reflect.Pointer:
		f.note(t.Elem(), s, path, append(outer, t))
		return
	case kind == reflect.Struct:
		for field := range t.Fields() {
			f.noteField(field, s, path, append(outer, t))
		}
		return
	case kind == reflect.Slice && path != nil:
		f.note(t.Elem(), s.Items(), append(slices.Clip(path), args.Step{Index: args.Each}), append(outer, t))
		return
	case !optional && (kind == reflect.String || reflect.Int <= kind && kind <= reflect.Float64):
		text := "args"
		for _, step := range path {
			text += step.String()
		}
		f.needed = append(f.needed, &args.Path{Text: text, Steps: path})
	}
	f.reads.Add(path, args.Whole)
	f.whole = f.whole || path == nil
}

func (f *fields) noteField(field reflect.StructField, s schema.Schema, path []args.Step, outer []reflect.Type) {
	key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	if field.Anonymous && key == "" {
		f.note(field.Type, s, path, outer)
	}
	// A field takes a key in any letter case, so the schema says how that is spelled.
	name := cmp.Or(key, field.Name)
	if i := slices.IndexFunc(s.Names(), func(n string) bool { return strings.EqualFold(n, name) }); i >= 0 && !s.Declares(key) {
		key = s.Names()[i]
	}
	if path == nil {
		f.names = append(f.names, name)
	}
	if field.IsExported() && key != "" && key != "-" {
		f.note(field.Type, s.Property(key), append(slices.Clip(path), args.Step{Key: key, Index: args.ByKey}), outer)
	}
}
