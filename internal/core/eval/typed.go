package eval

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// Versions returns the arguments as JSON, in each form in which a handler may act on
// those that a Go type holds, and the defaults that it must get. Its error is for [Ambiguous].
func (c *Call) Versions(t *Shape) (versions [][]byte, defaults map[string]any, _ error) {
	exact, err := c.Exact()
	if err != nil {
		return nil, nil, err
	}
	reads := args.Reads{AnyKey: true}
	var in args.Reading
	t.noteReads(&reads, c.InputSchema(), nil, nil)
	if err := reads.Read(&in, exact, c.Compiled); err != nil {
		return nil, nil, err
	}
	if in.Doubt != "" {
		return nil, nil, errors.New(in.Doubt)
	}
	var b binder
	var p plainer
	for _, version := range append([]map[string]any{in.Args}, in.Others...) {
		if version == nil {
			version = map[string]any{}
		}
		held, _ := b.value(t, version, c.Compiled).(map[string]any)
		if b.err != nil {
			return nil, nil, b.err
		}
		text := jsonval.Encode(held)
		versions = append(versions, text)
		if rounded, changed := p.object(held, c.Compiled, 0); changed && c.RoundsIntegers() && !bytes.Equal(jsonval.Encode(rounded), text) {
			versions = append(versions, jsonval.Encode(rounded))
		}
	}
	return versions, in.Defaults, p.err
}

// A binder keeps the parts of a value that a type holds. It fails where the type
// would hide from a rule what the handler gets.
type binder struct {
	path []args.Step
	err  error
}

func (b *binder) value(t *Shape, sent any, s schema.Schema) any {
	switch v := jsonval.Of(sent); {
	case b.err != nil:
	case len(b.path) > args.MaxDepth:
		b.err = args.ErrTooDeep
	case t.kind == reflect.Pointer && v.Kind != jsonval.Null:
		return b.value(t.elem, sent, s)
	case t.kind == reflect.Struct && (v.Kind == jsonval.Object || v.Kind == jsonval.Null):
		return b.fields(t, v.Object(), s.Narrow(v.Object()))
	case t.kind == reflect.Map && v.Kind == jsonval.Object:
		held, s := map[string]any{}, s.Narrow(v.Object())
		for key, member := range v.Object() {
			held[key] = b.below(each, t.elem, member, s.Property(key)) // a message must not quote the key
		}
		return held
	case t.kind == reflect.Slice && v.Kind == jsonval.List:
		held := make([]any, len(v.List()))
		for i, element := range v.List() {
			held[i] = b.below(each, t.elem, element, s.Item(i))
		}
		return held
	case reflect.Int <= t.kind && t.kind <= reflect.Uintptr && v.Kind == jsonval.Number && !v.IsFraction() && math.Abs(v.Float) < 1<<53:
		return v.Float // encoding/json would refuse 5.0 and 1e2
	}
	return sent
}

func (b *binder) below(step args.Step, t *Shape, sent any, s schema.Schema) any {
	b.path = append(b.path, step)
	held := b.value(t, sent, s)
	b.path = b.path[:len(b.path)-1]
	return held
}

func (b *binder) fields(t *Shape, sent map[string]any, s schema.Schema) map[string]any {
	held := map[string]any{}
	for _, f := range t.fields {
		key := cmp.Or(f.keyIn(s), f.name)
		step, found := args.Step{Key: key, Index: args.ByKey}, false
		for other := range sent {
			// Another spelling is another argument if the schema or the type has it too.
			if other == step.Key || strings.EqualFold(other, f.name) && !s.Declares(other) && (other == f.name || !t.hasField(other)) {
				if found {
					b.fail("two keys for %s differ only by letter case", step)
				}
				key, found = other, true
			}
		}
		if jsonval.Of(sent[key]).Kind == jsonval.Null && s.Declares(step.Key) && f.shape.hidesOmission(s.Property(step.Key)) {
			b.fail("the handler would pick a value for %s, so send it explicitly", step)
		}
		if member := b.below(step, f.shape, sent[key], s.Property(step.Key)); found {
			held[key] = member
		}
	}
	return held
}

// hidesOmission reports whether a rule would take an omitted value for a zero, where the handler may pick another.
func (t *Shape) hidesOmission(s schema.Schema) bool {
	switch t.kind {
	case reflect.Pointer, reflect.Interface, reflect.Bool, reflect.Struct: // an omitted flag is off, and a struct's fields speak for it
		return false
	case reflect.Slice: // as for a policy's path, it counts only if the schema lists what is read inside
		return t.elem.kind != reflect.Struct || len(s.Items().Names()) > 0
	case reflect.Map:
		return len(s.Names()) > 0
	}
	return s.LacksDefault()
}

func (b *binder) fail(format string, last args.Step) {
	path := "args"
	for _, step := range append(b.path, last) {
		path += step.String()
	}
	b.err = cmp.Or(b.err, fmt.Errorf(format, path))
}
