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

// indexed is [inList] for a list that is used often. It groups the elements, so that a value need only meet one group.
func indexed(list []any) test {
	type group struct {
		kind  jsonval.Kind
		float float64
	}
	var words []string
	var kinds [jsonval.Object + 1]bool
	groups := map[group][]jsonval.Value{}
	for _, element := range list {
		v := jsonval.Of(element)
		kinds[v.Kind] = true
		if g := (group{v.Kind, v.Float}); v.Kind == jsonval.String {
			words = append(words, v.Text)
		} else if len(groups[g]) == 0 || !isPlain(v) || !isPlain(groups[g][0]) {
			groups[g] = append(groups[g], v)
		}
	}
	isWord := oneOf(words)
	return func(got, _ jsonval.Value) (answer jsonval.Truth) {
		switch {
		case !kinds[got.Kind]:
			return jsonval.Maybe
		case got.Kind == jsonval.String:
			return isWord(got.Text)
		}
		for _, candidate := range groups[group{got.Kind, got.Float}] {
			answer = max(answer, jsonval.Equal(got, candidate))
		}
		return answer
	}
}

// oneOf returns a test for these texts, or nil if there are none. It may sort them.
func oneOf(texts []string) textTest {
	switch {
	case len(texts) == 0:
		return nil
	case len(texts) <= 8:
		return func(text string) jsonval.Truth { return jsonval.Is(slices.Contains(texts, text)) }
	}
	slices.Sort(texts)
	return func(text string) jsonval.Truth {
		_, found := slices.BinarySearch(texts, text)
		return jsonval.Is(found)
	}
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

// testAgainst returns the test for a value that comes with the call, or nil if that cannot be judged.
func (c *Condition) testAgainst(want jsonval.Value) test {
	switch {
	case want.Kind <= jsonval.Null:
		return nil
	case c.Path != nil && !c.Path.HasStar(), size(want, maxCompared) <= maxCompared:
		return c.test
	case (c.Op == "in" || c.Op == "not_in") && isPlainList(want):
		return indexed(want.List())
	}
	return nil
}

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
