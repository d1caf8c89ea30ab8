package eval

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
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
	var reads args.Reads
	var r args.Reading
	noteFields(&reads, t, c.InputSchema(), nil, nil)
	if err := reads.Read(&r, exact, c.Compiled); err != nil {
		return nil, nil, err
	}
	if r.Doubt != "" {
		return nil, nil, errors.New(r.Doubt)
	}
	var p plainer
	for _, version := range append([]map[string]any{r.Args}, r.Others...) {
		text := jsonval.Encode(version)
		versions = append(versions, text)
		if rounded, changed := p.object(version, c.Compiled, 0); changed && c.RoundsIntegers() && !bytes.Equal(jsonval.Encode(rounded), text) {
			versions = append(versions, jsonval.Encode(rounded))
		}
	}
	return versions, r.Defaults, p.err
}

// noteFields notes the arguments that encoding/json would decode into a type. Outer are the types that contain it.
func noteFields(reads *args.Reads, t reflect.Type, s schema.Schema, path []args.Step, outer []reflect.Type) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()), slices.Contains(outer, t):
		reads.Add(path, args.Whole)
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.Anonymous && key == "" {
				noteFields(reads, field.Type, s, path, append(outer, t))
			}
			// A field takes a key in any letter case, so the schema says how that is spelled.
			name := cmp.Or(key, field.Name)
			if i := slices.IndexFunc(s.Names(), func(n string) bool { return strings.EqualFold(n, name) }); i >= 0 && !s.Declares(key) {
				key = s.Names()[i]
			}
			if field.IsExported() && key != "" && key != "-" {
				noteFields(reads, field.Type, s.Property(key), append(slices.Clip(path), args.Step{Key: key, Index: args.ByKey}), append(outer, t))
			}
		}
	case t.Kind() == reflect.Slice && path != nil:
		noteFields(reads, t.Elem(), s.Items(), append(slices.Clip(path), args.Step{Index: args.Each}), append(outer, t))
	default:
		reads.Add(path, args.Whole)
	}
}
