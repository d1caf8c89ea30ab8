package args

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/callgate/callgate/internal/jsonval"
	"github.com/callgate/callgate/internal/schema"
)

// Reads is the tree of the arguments that some rules read. The zero Reads is empty.
type Reads struct {
	path    string // of this place, for messages
	step    Step
	relies  bool // a rule reads this value itself, or else its default
	members []*Reads
	items   []*Reads
	byEnds  *[16][]*Reads       // members, while they are few; this is faster than folding
	byFold  map[string][]*Reads // members, by folded key
}

// Empty reports whether no argument is read.
func (r *Reads) Empty() bool { return len(r.members) == 0 }

// Add notes that a rule reads a path, and whether it would use the path's default.
func (r *Reads) Add(p *Path, usesDefault bool) {
	if p == nil || p.Root != FromArgs {
		return
	}
	path := "args"
	for _, step := range p.Steps {
		path += step.String()
		r = r.child(step, path)
	}
	r.relies = r.relies || usesDefault
}

func (r *Reads) child(step Step, path string) *Reads {
	siblings, folded := r.items, string(jsonval.Fold(nil, step.Key))
	if step.Index == ByKey {
		siblings = r.byFold[folded]
	}
	for _, sibling := range siblings {
		if sibling.step == step {
			return sibling
		}
	}
	child := &Reads{path: path, step: step}
	if step.Index != ByKey {
		r.items = append(r.items, child)
		return child
	}
	if r.byFold == nil {
		r.byFold, r.byEnds = map[string][]*Reads{}, new([16][]*Reads)
	}
	r.members, r.byFold[folded] = append(r.members, child), append(siblings, child)
	if slot, ok := ends(folded); len(r.members) > 8 {
		r.byEnds = nil
	} else if ok {
		r.byEnds[slot] = append(r.byEnds[slot], child)
	}
	return child
}

// Check returns an error if a key differs only by case from one that is read.
// A handler that binds a struct would take it for that one.
func (r *Reads) Check(args, inputSchema map[string]any) error {
	return r.checkObject(args, schema.Of(inputSchema))
}

func (r *Reads) checkObject(object map[string]any, s schema.Schema) error {
	for key, value := range object {
		for _, read := range r.lookalikes(key) {
			switch {
			case key != read.step.Key:
				if strings.EqualFold(key, read.step.Key) && (!s.Declares(key) || !s.Declares(read.step.Key)) {
					return fmt.Errorf("a key differs from %s only by letter case", read.path)
				}
			case read.members != nil || read.items != nil:
				if err := read.check(jsonval.Of(value), s.Property(key)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// lookalikes returns a few members, among them all that differ from key only by case.
func (r *Reads) lookalikes(key string) []*Reads {
	if slot, ok := ends(key); ok && r.byEnds != nil {
		return r.byEnds[slot]
	}
	var buf [64]byte
	return r.byFold[string(jsonval.Fold(buf[:0], key))]
}

// ends hashes a key's first and last letter whatever their case, if both are ASCII.
func ends(key string) (slot byte, ok bool) {
	if key == "" {
		return 0, false
	}
	first, last := key[0], key[len(key)-1]
	return (first + 3*last) % 16, first|last < utf8.RuneSelf
}

func (r *Reads) check(v jsonval.Value, s schema.Schema) error {
	for _, read := range r.items {
		items := s.Items()
		_, elements := read.pick(v.List())
		for _, element := range elements {
			if err := read.check(jsonval.Of(element), items); err != nil {
				return err
			}
		}
	}
	if r.Empty() {
		return nil
	}
	return r.checkObject(v.Object(), s)
}

// pick returns the elements of a list that r's step names, and the index of the first.
func (r *Reads) pick(list []any) (first int, elements []any) {
	switch i := r.step.Index; {
	case i == Each:
		return 0, list
	case i < len(list):
		return i, list[i : i+1]
	}
	return 0, nil
}

// Defaults returns the schema's defaults for what is read but was not sent, by JSON Pointer.
func (r *Reads) Defaults(args, inputSchema map[string]any) map[string]any {
	if inputSchema == nil {
		return nil
	}
	var found map[string]any
	for _, read := range r.members {
		// The common case, a plain argument that was sent, needs no look at the schema.
		v := jsonval.Of(args[read.step.Key])
		if v.Kind == jsonval.Null && read.relies || read.members != nil || read.items != nil {
			at := append(make([]Step, 0, 8), read.step)
			found = read.defaults(found, v, schema.Of(inputSchema).Property(read.step.Key), at)
		}
	}
	return found
}

func (r *Reads) defaults(found map[string]any, v jsonval.Value, s schema.Schema, at []Step) map[string]any {
	if v.Kind == jsonval.Null && r.reliesBelow() {
		if value := s.Default(); value != nil {
			if found == nil {
				found = map[string]any{}
			}
			found[pointer(at)], v = value, jsonval.Of(value)
		}
	}
	if !s.Known() {
		return found
	}
	if v.Kind == jsonval.Object || v.Kind == jsonval.Null {
		for _, read := range r.members {
			key := read.step.Key
			found = read.defaults(found, jsonval.Of(v.Object()[key]), s.Property(key), append(at, read.step))
		}
	}
	for _, read := range r.items {
		items := s.Items()
		first, elements := read.pick(v.List())
		for i, element := range elements {
			if e := jsonval.Of(element); e.Kind != jsonval.Null {
				found = read.defaults(found, e, items, append(at, Step{Index: first + i}))
			}
		}
	}
	return found
}

func (r *Reads) reliesBelow() bool {
	for _, children := range [...][]*Reads{r.members, r.items} {
		for _, child := range children {
			if child.reliesBelow() {
				return true
			}
		}
	}
	return r.relies
}

func pointer(steps []Step) (p string) {
	for _, step := range steps {
		if step.Index == ByKey {
			p = jsonval.Pointer(p, step.Key)
		} else {
			p += "/" + strconv.Itoa(step.Index)
		}
	}
	return p
}
