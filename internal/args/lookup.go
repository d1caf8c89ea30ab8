package args

import (
	"github.com/callgate/callgate/internal/jsonval"
	"github.com/callgate/callgate/internal/schema"
)

// Input is all that a path can read.
type Input struct {
	Args   map[string]any // with the defaults that rules rely on
	Sent   map[string]any // as the client sent them
	Schema map[string]any
	Grant  string
	Claims map[string]any
}

// Visit calls f with each value that the path names: one, unless it has a star.
// A missing value is Null, and one that cannot be judged is Unknown.
func (p *Path) Visit(in *Input, f func(jsonval.Value)) {
	if p.Root == FromGrant {
		f(jsonval.Value{Kind: jsonval.String, Text: in.Grant})
		return
	}
	root := in.Args
	if p.Root == FromClaims {
		root = in.Claims
	}
	p.walk(in, jsonval.Of(root[p.Steps[0].Key]), p.Steps[1:], f)
}

// Direct returns the argument that a path like args.key names, and nil for any
// other path. It lets the common cases skip [Path.Visit].
func (p *Path) Direct(args map[string]any) any {
	if p.key == "" {
		return nil
	}
	return args[p.key]
}

// Whole returns v if it is a float64 that holds a small integer. No getter reads that otherwise.
func Whole(v any) (float64, bool) {
	f, ok := v.(float64)
	return f, ok && f == float64(int32(f))
}

// Value returns the value that a path without a star names.
func (p *Path) Value(in *Input) (value jsonval.Value) {
	p.Visit(in, func(v jsonval.Value) { value = v })
	return value
}

func (p *Path) walk(in *Input, v jsonval.Value, steps []Step, f func(jsonval.Value)) {
	for i := 0; i < len(steps) && v.Kind != jsonval.Null; i++ {
		switch step := steps[i]; {
		case step.Index == ByKey && v.Kind == jsonval.Object:
			v = jsonval.Of(v.Object()[step.Key])
		case step.Index == ByKey, v.Kind != jsonval.List, jsonval.HoldsNull(v.List()):
			f(jsonval.Value{})
			return
		case step.Index == Each:
			for _, element := range v.List() {
				p.walk(in, jsonval.Of(element), steps[i+1:], f)
			}
			return
		case step.Index < len(v.List()):
			v = jsonval.Of(v.List()[step.Index])
		default:
			v = jsonval.Of(nil)
		}
	}
	if in.Schema != nil && p.Root == FromArgs && hasFraction(v) && Truncated(v, p.SchemaIn(in.Schema)) {
		v = jsonval.Value{}
	}
	f(v)
}

// SchemaIn returns what a tool's input schema says of the path's value.
func (p *Path) SchemaIn(root map[string]any) schema.Schema {
	s := schema.Of(root)
	for _, step := range p.Steps {
		if step.Index == ByKey {
			s = s.Property(step.Key)
		} else {
			s = s.Items()
		}
	}
	return s
}

// hasFraction spares most values the walk through the schema.
func hasFraction(v jsonval.Value) bool {
	return v.Kind == jsonval.List || v.Kind == jsonval.Object || v.IsFraction()
}

// Truncated reports whether v holds a fraction where the schema says integer.
// Getters cut it off, so the handler would act on another number.
func Truncated(v jsonval.Value, s schema.Schema) bool {
	if !s.Known() {
		return false
	}
	if list := v.List(); list != nil {
		items := s.Items()
		for _, element := range list {
			if e := jsonval.Of(element); hasFraction(e) && Truncated(e, items) {
				return true
			}
		}
	}
	for key, member := range v.Object() {
		if m := jsonval.Of(member); hasFraction(m) && Truncated(m, s.Property(key)) {
			return true
		}
	}
	return v.IsFraction() && s.WantsInteger()
}
