package cond

import (
	"slices"

	"github.com/callgate/callgate/internal/core/jsonval"
)

func inList(got, list jsonval.Value) jsonval.Truth {
	answer, typeSeen := jsonval.False, list.Kind == jsonval.List && len(list.List()) == 0
	for _, element := range list.List() {
		if e := jsonval.Of(element); e.Kind == got.Kind {
			answer, typeSeen = max(answer, jsonval.Equal(got, e)), true
		}
	}
	if !typeSeen {
		return jsonval.Maybe
	}
	return answer
}

// An index groups a list's elements, so that a value need only be compared with one group.
type index struct {
	texts  []string // sorted
	groups map[group][]jsonval.Value
	kinds  [jsonval.Object + 1]bool
}

type group struct {
	kind  jsonval.Kind
	float float64
}

// newIndex returns nil for an empty list.
func newIndex(list []any) *index {
	if len(list) == 0 {
		return nil
	}
	x := &index{groups: map[group][]jsonval.Value{}}
	for _, element := range list {
		v := jsonval.Of(element)
		x.kinds[v.Kind] = true
		if g := (group{v.Kind, v.Float}); v.Kind == jsonval.String {
			x.texts = append(x.texts, v.Text)
		} else if len(x.groups[g]) == 0 || !isPlain(v) || !isPlain(x.groups[g][0]) {
			x.groups[g] = append(x.groups[g], v)
		}
	}
	slices.Sort(x.texts)
	return x
}

func (x *index) has(got *jsonval.Value) (answer jsonval.Truth) {
	switch {
	case !x.kinds[got.Kind]:
		return jsonval.Maybe
	case got.Kind == jsonval.String && len(x.texts) <= 8:
		return jsonval.Is(slices.Contains(x.texts, got.Text))
	case got.Kind == jsonval.String:
		_, found := slices.BinarySearch(x.texts, got.Text)
		return jsonval.Is(found)
	}
	for _, candidate := range x.groups[group{got.Kind, got.Float}] {
		answer = max(answer, jsonval.Equal(*got, candidate))
	}
	return answer
}

// isPlain reports whether a value equals every other plain value of its group.
func isPlain(v jsonval.Value) bool {
	return v.Kind == jsonval.String || v.Kind == jsonval.Bool || v.Kind == jsonval.Number && v.Text == ""
}

func isPlainList(v jsonval.Value) bool {
	return v.Kind == jsonval.List && !slices.ContainsFunc(v.List(), func(e any) bool { return !isPlain(jsonval.Of(e)) })
}

// maxCompared bounds a value_from that each element under a star is compared
// with. A client may choose both, and must not get to multiply their sizes.
const maxCompared = 64

// size counts the parts of a value, and stops soon after most.
func size(v jsonval.Value, most int) int {
	n := 1
	if v.Kind == jsonval.Number {
		n += len(v.Text) / 32
	}
	for _, element := range v.List() {
		if n > most {
			return n
		}
		n += size(jsonval.Of(element), most-n)
	}
	for key, member := range v.Object() {
		if n > most {
			return n
		}
		n += len(key)/32 + size(jsonval.Of(member), most-n)
	}
	return n
}
