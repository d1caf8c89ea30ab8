package args

import (
	"slices"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// ListedIn reports whether a schema of the arguments lists the one that the path names, or may list it.
func (p *Path) ListedIn(s schema.Schema) bool {
	_, listed := follow(s, p.Steps)
	return listed
}

// follow returns the schema at the end of some steps, and whether each key on the way is declared.
func follow(s schema.Schema, steps []Step) (_ schema.Schema, listed bool) {
	for _, step := range steps {
		switch {
		case s.IsCutOff():
			return s, true
		case step.Index == ByKey && !s.Declares(step.Key):
			return nil, false
		case step.Index == ByKey:
			s = s.Property(step.Key)
		default:
			s = itemsAt(s, step.Index)
		}
	}
	return s, true
}

// itemsAt returns the schema of a list's element, or for Each that of any element.
func itemsAt(list schema.Schema, index int) (s schema.Schema) {
	if index != Each {
		return list.Item(index)
	}
	for i := range list.TupleLength() + 1 {
		s = slices.Concat(s, list.Item(i))
	}
	return s
}

// LeftToHandler reports whether the path names an argument that the schema
// lists, and that has neither a value nor a default. The handler then picks one.
func (p *Path) LeftToHandler(in *Input) bool {
	return p.Root == FromArgs && leftOpen(jsonval.OfObject(in.Args), in.Schema, p.Steps)
}

func leftOpen(v jsonval.Value, s schema.Schema, steps []Step) bool {
	if len(steps) == 0 || !s.Known() {
		return false
	}
	step, rest := steps[0], steps[1:]
	if step.Index == ByKey && v.Kind == jsonval.Object {
		s = s.Narrow(v.Object())
		if member := jsonval.Of(v.Object()[step.Key]); member.Kind != jsonval.Null {
			return leftOpen(member, s.Property(step.Key), rest)
		}
		return lacksDefault(s, steps)
	}
	items := elementSchemas{of: s}
	for i, element := range v.List() {
		if (step.Index == Each || step.Index == i) && leftOpen(jsonval.Of(element), items.at(i), rest) {
			return true
		}
	}
	// A short list simply lacks the element, unless it is a tuple, which has a place for it.
	return len(v.List()) <= step.Index && step.Index < s.TupleLength() && lacksDefault(s, steps)
}

// lacksDefault reports whether steps, of which the first was omitted, lead to an argument that is listed without a default.
func lacksDefault(s schema.Schema, steps []Step) bool {
	s, listed := follow(s, steps)
	// The default of an element says nothing of the list that a handler would pick.
	inList := slices.ContainsFunc(steps[1:], func(step Step) bool { return step.Index != ByKey })
	return listed && (inList || s.LacksDefault())
}
