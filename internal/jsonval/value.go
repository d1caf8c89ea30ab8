// Package jsonval sees Go values as the JSON that they stand for, and compares
// them without coercing or rounding.
package jsonval

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/callgate/callgate/internal/amount"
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

func ofNumber(text string) Value {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return Value{}
	}
	if survivesFloat(text) {
		return Value{Kind: Number, Float: f}
	}
	if _, ok := amount.ParseDecimal(text); !ok {
		return Value{}
	}
	return Value{Kind: Number, Float: f, Text: text}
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
	spelledOut := a.Text != "" && b.Text != "" && !strings.ContainsAny(a.Text+b.Text, ".eE")
	return order, order == 0 || spelledOut
}
