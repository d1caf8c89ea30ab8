// Package jsonval sees Go values as the JSON that they stand for, and compares
// them without coercing or rounding.
package jsonval

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/callgate/callgate/internal/core/amount"
)

// Kind is the JSON type of a value.
type Kind uint8

// The kinds. The zero Kind is a value that cannot be judged.
const (
	Unknown Kind = iota
	Null         // also a value that is missing
	Bool
	Number
	String
	List
	Object
)

// exactFloats is the magnitude from which a float64 skips integers.
const exactFloats = 1 << 53

// Value is a JSON value. Making one from a decoded value allocates nothing.
type Value struct {
	Kind Kind
	// Text is a string, or the spelling of a number that Float may have rounded.
	Text string
	// Float is a number, or 1 for true.
	Float float64
	ref   any // []any or map[string]any
}

// Doubtful wraps a value that cannot be judged, because a handler may read it as another.
type Doubtful struct{ Value any }

// MarshalJSON encodes the value that is wrapped.
func (d Doubtful) MarshalJSON() ([]byte, error) { return json.Marshal(d.Value) }

// Of returns v as JSON would encode it.
func Of(v any) Value {
	switch x := v.(type) {
	case nil:
		return Value{Kind: Null}
	case string:
		return Value{Kind: String, Text: x}
	case float64:
		if math.Abs(x) < exactFloats {
			return Value{Kind: Number, Float: x}
		}
	case bool:
		if x {
			return Value{Kind: Bool, Float: 1}
		}
		return Value{Kind: Bool}
	case map[string]any:
		if x != nil {
			return Value{Kind: Object, ref: v}
		}
	case []any:
		if x != nil {
			return Value{Kind: List, ref: v}
		}
	case json.Number:
		return ofNumber(string(x))
	case Doubtful:
		return Value{}
	case int:
		if f := float64(x); math.Abs(f) < exactFloats {
			return Value{Kind: Number, Float: f}
		}
	case int64:
		if f := float64(x); math.Abs(f) < exactFloats {
			return Value{Kind: Number, Float: f}
		}
	}
	plain, err := Plain(v)
	if err != nil {
		return Value{}
	}
	return Of(plain)
}

// OfObject is [Of] for an object, which a nil map stands for too.
func OfObject(members map[string]any) Value { return Value{Kind: Object, ref: members} }

func ofNumber(text string) Value {
	v := Value{Kind: Number}
	if !survivesFloat(text) {
		if d, ok := amount.ParseDecimal(text); !ok || d.OverflowsFloat() { // ParseFloat's error would copy all of the digits
			return Value{}
		}
		v.Text = text
	}
	var err error
	if v.Float, err = strconv.ParseFloat(text, 64); err != nil {
		return Value{}
	}
	return v
}

// survivesFloat reports whether a number is so short that a float64 surely tells it from every other such number.
func survivesFloat[T string | []byte](number T) bool {
	for i := range len(number) {
		if c := number[i]; c > '9' { // an exponent
			return false
		}
	}
	return len(number) <= 15
}

// List returns the elements of a list, or nil.
func (v Value) List() []any {
	list, _ := v.ref.([]any)
	return list
}

// Object returns the members of an object, or nil.
func (v Value) Object() map[string]any {
	object, _ := v.ref.(map[string]any)
	return object
}

// Container returns the list or the object that v was made from, or nil.
func (v Value) Container() any { return v.ref }

// Decimal returns a number exactly.
func (v Value) Decimal() amount.Decimal {
	text := v.Text
	if text == "" {
		text = strconv.FormatFloat(v.Float, 'g', -1, 64)
	}
	d, _ := amount.ParseDecimal(text)
	return d
}

// IsFraction reports whether v is a number that is not an integer.
func (v Value) IsFraction() bool {
	return v.Kind == Number && (v.Float != math.Trunc(v.Float) || v.Text != "" && !v.Decimal().IsInteger())
}

// IsWrittenOut reports whether v is an integer that has more digits than a float64
// surely keeps, and no point or exponent. Only such a number is read exactly by handlers that can.
func (v Value) IsWrittenOut() bool {
	return v.Kind == Number && v.Text != "" && !strings.ContainsAny(v.Text, ".eE")
}

// OverflowsInt64 reports whether v is a number outside the range of an int64.
func (v Value) OverflowsInt64() bool {
	if v.Kind != Number || math.Abs(v.Float) < 1<<63 {
		return false
	}
	_, err := strconv.ParseInt(v.Text, 10, 64)
	return err != nil
}

// Cost returns a number as millionths, rounded up. It fails for anything else, and outside 0 to [amount.Max].
func (v Value) Cost() (int64, bool) {
	switch {
	case v.Kind != Number:
		return 0, false
	case v.Text != "":
		return amount.Cost(v.Text)
	}
	return amount.FloatCost(v.Float)
}

// Compare orders two numbers. Integers written out compare exactly. Other
// numbers that differ only beyond a float64 have no known order, since it would
// depend on how the handler reads them.
func Compare(a, b Value) (order int, known bool) {
	switch {
	case a.Float < b.Float:
		return -1, true
	case a.Float > b.Float:
		return 1, true
	case a.Text == b.Text:
		return 0, true
	}
	order = a.Decimal().Compare(b.Decimal())
	return order, order == 0 || a.IsWrittenOut() && b.IsWrittenOut()
}

// Roundable returns v with each long integer in it spelled as a float, so that
// [Compare] gives it no order against another that rounds to the same float64.
func Roundable(v Value) Value {
	if v.IsWrittenOut() {
		v.Text += ".0"
	} else if v.ref != nil {
		v.ref = transform(v.ref, func(leaf Value, original any) any {
			if leaf.IsWrittenOut() {
				return json.Number(leaf.Text + ".0")
			}
			return original
		})
	}
	return v
}

// Identity spells a string, a number or a boolean so that no other value has
// that spelling. All but strings start with one "#". Numbers that a handler
// reads as one, such as 10 and 1e1, are spelled alike.
func (v Value) Identity() (string, bool) {
	switch v.Kind {
	case Number:
		if !v.IsWrittenOut() {
			v.Text = ""
		}
		return "#" + v.Decimal().String(), true
	case Bool:
		return "#" + strconv.FormatBool(v.Float != 0), true
	case String:
		if strings.HasPrefix(v.Text, "#") {
			return "#" + v.Text, true
		}
		return v.Text, true
	}
	return "", false
}
