package amount

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
)

// Decimal is a JSON number held exactly: ±0.digits × 10^point. Equal numbers
// are equal structs. It never expands an exponent, so 1e999999999 is cheap.
type Decimal struct {
	negative bool
	digits   string // no leading or trailing zeros; empty for zero
	point    int
}

// ParseDecimal reads a number in JSON's syntax.
func ParseDecimal(text string) (d Decimal, ok bool) {
	text, d.negative = strings.CutPrefix(text, "-")
	if e := strings.IndexAny(text, "eE"); e >= 0 {
		exponent, err := strconv.ParseInt(text[e+1:], 10, 30)
		if err != nil && !errors.Is(err, strconv.ErrRange) { // one that far out is cut to the range
			return Decimal{}, false
		}
		text, d.point = text[:e], int(exponent)
	}
	whole, fraction, _ := strings.Cut(text, ".")
	digits := whole + fraction
	if whole == "" || strings.Trim(digits, "0123456789") != "" {
		return Decimal{}, false
	}
	significant := strings.TrimLeft(digits, "0")
	d.point += len(whole) - (len(digits) - len(significant))
	if d.digits = strings.TrimRight(significant, "0"); d.digits == "" {
		return Decimal{}, true
	}
	return d, true
}

// IsInteger reports whether d has no fraction.
func (d Decimal) IsInteger() bool { return len(d.digits) <= d.point }

// OverflowsFloat reports whether d is far beyond the range of a float64.
func (d Decimal) OverflowsFloat() bool { return d.point > 309 }

// Compare orders d and other as [cmp.Compare] does.
func (d Decimal) Compare(other Decimal) int {
	if order := cmp.Compare(d.sign(), other.sign()); order != 0 {
		return order
	}
	return d.sign() * cmp.Or(cmp.Compare(d.point, other.point), cmp.Compare(d.digits, other.digits))
}

func (d Decimal) sign() int {
	switch {
	case d.digits == "":
		return 0
	case d.negative:
		return -1
	}
	return 1
}

// String returns the one spelling that all equal numbers share.
func (d Decimal) String() string {
	return string("-0+"[d.sign()+1]) + "." + d.digits + "e" + strconv.Itoa(d.point)
}
