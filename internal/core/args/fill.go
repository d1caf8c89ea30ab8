package args

import (
	"bytes"
	"errors"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// A patch is the defaults for one value and all inside it. They are sorted by
// their keys, so those for one member stand together, and one pass writes them all.
type patch struct {
	writes []write
	depth  int // how many of each write's keys lead to the value
}

type write struct {
	keys  []string
	value any
}

func newPatch(defaults map[string]any) patch {
	writes := make([]write, 0, len(defaults))
	for pointer, value := range defaults {
		if keys := jsonval.SplitPointer(pointer); len(keys) > 0 {
			writes = append(writes, write{keys, value})
		}
	}
	slices.SortFunc(writes, func(a, b write) int { return slices.Compare(a.keys, b.keys) })
	return patch{writes: writes}
}

// cut returns the default of the value itself, or nil, and the patch without it.
func (p patch) cut() (own any, inside patch) {
	for len(p.writes) > 0 && len(p.writes[0].keys) == p.depth {
		own, p.writes = p.writes[0].value, p.writes[1:]
	}
	return own, p
}

// child returns the patch of a member or an element. p must have been cut.
func (p patch) child(key string) patch {
	start, _ := slices.BinarySearchFunc(p.writes, key, func(w write, key string) int { return strings.Compare(w.keys[p.depth], key) })
	end := start
	for end < len(p.writes) && p.writes[end].keys[p.depth] == key {
		end++
	}
	return patch{p.writes[start:end], p.depth + 1}
}

// children yields each child that has a default, with its key. p must have been cut.
func (p patch) children() iter.Seq2[string, patch] {
	return func(yield func(string, patch) bool) {
		for len(p.writes) > 0 {
			key := p.writes[0].keys[p.depth]
			child := p.child(key)
			if !yield(key, child) {
				return
			}
			p.writes = p.writes[len(child.writes):]
		}
	}
}

// Fill returns args with the defaults, which are keyed by JSON Pointer, written
// wherever the value is missing or null. It changes neither of its inputs.
func Fill(args, defaults map[string]any) map[string]any {
	if len(defaults) == 0 {
		return args
	}
	filled, _ := newPatch(defaults).apply(args).(map[string]any)
	return filled
}

func (p patch) apply(sent any) any {
	own, p := p.cut()
	if isNull(sent) {
		sent = jsonval.Clone(own) // a copy, so that a handler cannot change the schema's own value
	}
	if len(p.writes) == 0 {
		return sent
	}
	switch v := jsonval.Of(sent); v.Kind {
	case jsonval.Null, jsonval.Object:
		object := make(map[string]any, len(v.Object())+1)
		maps.Copy(object, v.Object())
		for key, child := range p.children() {
			object[key] = child.apply(object[key])
		}
		return object
	case jsonval.List:
		list := slices.Clone(v.List())
		for key, child := range p.children() {
			if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(list) && key == strconv.Itoa(i) {
				list[i] = child.apply(list[i])
			}
		}
		return list
	}
	return sent
}

// FillRaw is [Fill] for arguments as text. All that was sent stays, byte for byte.
func FillRaw(raw []byte, defaults map[string]any) ([]byte, error) {
	if len(raw) > 0 && !jsonval.Valid(raw) {
		return nil, errors.New("the arguments are not valid JSON")
	}
	return newPatch(defaults).appendRaw(make([]byte, 0, len(raw)+32*len(defaults)), bytes.TrimSpace(raw)), nil
}

func (p patch) appendRaw(out []byte, sent jsonval.Text) []byte {
	_, inside := p.cut()
	switch {
	case len(p.writes) > 0 && sent.Missing():
		return append(out, jsonval.Encode(p.apply(nil))...)
	case len(inside.writes) == 0:
	case sent.IsList():
		index := -1
		return sent.AppendEdited(out, func(out []byte, _, element jsonval.Text) []byte {
			index++
			return inside.child(strconv.Itoa(index)).appendRaw(out, element)
		})
	case sent.IsObject():
		return inside.appendObject(out, sent)
	}
	return append(out, sent...)
}

func (p patch) appendObject(out []byte, sent jsonval.Text) []byte {
	patched, isEmpty := map[string]bool{}, true
	out = sent.AppendEdited(out, func(out []byte, key, member jsonval.Text) []byte {
		isEmpty = false
		child := p.child(key.Unquote())
		if len(child.writes) > 0 {
			patched[key.Unquote()] = true
		}
		return child.appendRaw(out, member)
	})
	out = out[:len(out)-1] // the closing brace
	for key, child := range p.children() {
		if patched[key] {
			continue
		}
		if !isEmpty {
			out = append(out, ',')
		}
		out = append(append(out, jsonval.Encode(key)...), ':')
		out, isEmpty = child.appendRaw(out, nil), false
	}
	return append(out, '}')
}

// Union returns the defaults of a and b, changing neither. Where both have one, that of a counts.
func Union(a, b map[string]any) map[string]any {
	switch {
	case len(b) == 0:
		return a
	case len(a) == 0:
		return b
	}
	both := maps.Clone(b)
	maps.Copy(both, a)
	return both
}
