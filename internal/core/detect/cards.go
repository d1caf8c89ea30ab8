package detect

import "strings"

// issuers has the ranges of a card number's first four digits, and the lengths that are in use.
var issuers = []struct {
	from, to string
	lengths  uint32 // bit n stands for n digits
}{
	{"4000", "4999", 1<<13 | 1<<16 | 1<<19}, // Visa
	{"5100", "5599", 1 << 16},               // Mastercard
	{"2221", "2720", 1 << 16},               // Mastercard
	{"3400", "3499", 1 << 15},               // American Express
	{"3700", "3799", 1 << 15},               // American Express
	{"6011", "6011", 1<<16 | 1<<19},         // Discover
	{"6440", "6599", 1<<16 | 1<<19},         // Discover, RuPay
	{"3000", "3059", 1<<14 | 1<<16},         // Diners Club
	{"3600", "3699", 1<<14 | 1<<16},         // Diners Club
	{"3800", "3999", 1<<14 | 1<<16},         // Diners Club
	{"3528", "3589", 1<<16 | 1<<19},         // JCB
	{"6200", "6299", 0b1111 << 16},          // UnionPay
	{"2200", "2204", 1 << 16},               // Mir
	{"6759", "6763", 0b1111 << 16},          // Maestro
}

const shortestCard, longestCard = 13, 19

func findCards(spans []Span, text string) []Span {
	for i := 3; i < len(text); i += 4 { // A card starts with at least four digits.
		if !digit.at(text, i) {
			continue
		}
		i = digit.start(text, i)
		end := digit.end(text, i)
		isFraction := dot.at(text, i-1) && digit.at(text, i-2)
		isPhone := i > 0 && text[i-1] == '+' && end-i >= shortestCard && end-i < 15 // a longer one may be a card on a diff's added line
		if length := end - i; (length == 4 || length >= shortestCard) && !isFraction && !isPhone && startsWord(text, i) {
			if last := cardEnd(text, i); last > i {
				spans = append(spans, Span{i, last})
			}
		}
		i = end
	}
	return spans
}

// cardEnd returns the end of the longest card number at start, or start. The number
// is one run of digits, or groups of four to six of which the last may be shorter.
func cardEnd(text string, start int) int {
	var buffer [longestCard]byte
	number, found := buffer[:0], start
	for i := start; ; {
		end := digit.end(text, i)
		group := text[i:end]
		if group == "" || len(number)+len(group) > longestCard || i > start && len(group) > 6 {
			return found
		}
		number = append(number, group...)
		goesOn := alnum.at(text, end) || dot.at(text, end) && digit.at(text, end+1)
		if !goesOn && isCard(number) {
			found = end
		}
		i = end + separatorSize(text[end:])
		if i == end || len(group) < 4 || len(group) > 6 {
			return found
		}
	}
}

func separatorSize(text string) int {
	for _, separator := range []string{" ", "-", "\u00a0", "\u202f", "\u2013"} {
		if strings.HasPrefix(text, separator) {
			return len(separator)
		}
	}
	return 0
}

func isCard(number []byte) bool {
	if len(number) < shortestCard {
		return false
	}
	for _, issuer := range issuers {
		if issuer.lengths>>len(number)&1 != 0 && issuer.from <= string(number[:4]) && string(number[:4]) <= issuer.to {
			return passesLuhn(number)
		}
	}
	return false
}

func passesLuhn(number []byte) bool {
	sum := 0
	for i, c := range number {
		d := int(c - '0')
		if (len(number)-i)%2 == 0 {
			d = d*2%10 + d/5
		}
		sum += d
	}
	return sum%10 == 0
}
