package learn

import (
	"regexp"
	"strings"

	"github.com/callgate/callgate/cmd/callgate/internal/mask"
	"github.com/callgate/callgate/internal/core/detect"
)

// holdsSecret reports whether a value has a secret or a card's number in it, or had one before it was recorded.
func holdsSecret(v any) bool {
	found, err := (detect.Secrets | detect.Cards).Within(v, nil)
	return found || err != nil || detect.HoldsMask(v)
}

// hidden stands for a secret, in a form that the shell reads as a plain word.
const hidden = "xHIDDENx"

func hideSecrets(text string) string {
	return strings.ReplaceAll(mask.Replace(text, hidden), detect.Mask, hidden)
}

var (
	uuid = regexp.MustCompile(`[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`)

	// publicID has the forms in which services name things and accounts: a UUID, an IBAN, a wallet, or a short code.
	publicID = regexp.MustCompile(`^(?:` + uuid.String() + `|[A-Z]{2}\d\d[A-Z\d]{11,30}|0x[[:xdigit:]]{40}|(?:[a-z]+_)?[[:alnum:]]{1,18})$`)
	idName   = regexp.MustCompile(`(?:^|[_.-])(?i:(?:uu|gu)?ids?)$|[a-z](?:Id|ID)s?$`)
)

// isToken reports whether a value looks random, and is not an ID under the name of one or of a recipient.
func (a *argument) isToken(text string) bool {
	if a.isChoice || !holdsToken(text) {
		return false
	}
	return !publicID.MatchString(text) || !a.role.receives() && !idName.MatchString(a.name)
}

// holdsToken reports whether a text has a UUID, one long random run of letters and digits, or several short ones.
// A run looks random if it often changes between digits, capitals and small letters, or piles up consonants.
func holdsToken(text string) bool {
	random, longest := 0, 0
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isDigit(r) && !isUpper(r) && !isLower(r) }) {
		odd, consonants := 0, 0
		for i, r := range run {
			if consonants++; isDigit(r) || strings.ContainsRune("aeiouyAEIOUY", r) {
				consonants = 0
			}
			before := rune(run[max(i-1, 0)])
			startsWord := len(run) > i+2 && isLower(rune(run[i+1])) && isLower(rune(run[i+2]))
			if isDigit(before) != isDigit(r) || isLower(before) && isUpper(r) && !startsWord || consonants > 3 {
				odd++
			}
		}
		if odd >= 2 && 5*odd >= len(run) || odd >= 3 && len(run) >= 20 {
			random, longest = random+len(run), max(longest, len(run))
		}
	}
	return longest >= 12 || random >= 20 || uuid.MatchString(text)
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }
func isUpper(r rune) bool { return 'A' <= r && r <= 'Z' }
func isLower(r rune) bool { return 'a' <= r && r <= 'z' }
