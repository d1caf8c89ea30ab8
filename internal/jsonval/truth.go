package jsonval

import (
	"slices"
	"strings"
)

// Truth is a three-valued answer. They are ordered, so that "and" is min and "or" is max.
type Truth uint8

// The three answers.
const (
	False Truth = iota
	Maybe
	True
)

// Is turns a certain answer into a Truth.
func Is(b bool) Truth {
	if b {
		return True
	}
	return False
}

// Not swaps True and False.
func (t Truth) Not() Truth { return True - t }

// Equal reports whether two values are equal. The answer is Maybe where a
// handler's getters could make them so: when types differ at any depth, a null
// stands in a list, or keys differ only by case.
func Equal(a, b Value) Truth {
	if a.Kind != b.Kind || a.Kind == Unknown {
		return Maybe
	}
	switch a.Kind {
	case Number:
		if order, known := Compare(a, b); known {
			return Is(order == 0)
		}
		return Maybe
	case List:
		return equalLists(a.List(), b.List())
	case Object:
		return min(covers(a.Object(), b.Object()), sameKeys(b.Object(), a.Object()))
	}
	return Is(a.Text == b.Text && a.Float == b.Float)
}

// HoldsNull reports whether a list has a null, which getters drop, shifting what follows.
func HoldsNull(list []any) bool {
	return slices.ContainsFunc(list, func(element any) bool { return Of(element).Kind == Null })
}

func equalLists(a, b []any) Truth {
	equal := Is(len(a) == len(b))
	for i := 0; i < len(a) && equal != False; i++ {
		equal = min(equal, Equal(Of(a[i]), Of(b[i])))
	}
	if equal == False && (HoldsNull(a) || HoldsNull(b)) {
		return Maybe
	}
	return equal
}

// covers reports whether b has each member of a.
func covers(a, b map[string]any) Truth {
	equal := sameKeys(a, b)
	for key, value := range a {
		if other, ok := b[key]; ok && equal != False {
			if equal = min(equal, Equal(Of(value), Of(other))); equal == False && (hasVariant(a, key) || hasVariant(b, key)) {
				equal = Maybe
			}
		}
	}
	return equal
}

// sameKeys reports whether b has each key of a.
func sameKeys(a, b map[string]any) Truth {
	same := True
	for key, value := range a {
		if _, ok := b[key]; ok {
			continue
		}
		if Of(value).Kind != Null && !hasVariant(b, key) {
			return False
		}
		same = Maybe
	}
	return same
}

func hasVariant(object map[string]any, key string) bool {
	for other := range object {
		if other != key && strings.EqualFold(other, key) {
			return true
		}
	}
	return false
}
