package learn

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/vet/risk"
)

// A role is what an argument's name says that it holds.
type role int

const (
	anyRole role = iota

	// These steer what a call does, so they get a rule even if no value repeats.
	addressRole   // of mail or an invitation
	recipientRole // any other person, account or place that a call reaches
	hostRole
	urlRole
	pathRole
	endRole // a source or a destination, which may be a path
	commandRole
	setupRole // a command's environment or further arguments, which are learnt whole

	targetRole // picks the thing that a call acts on
	amountRole
	incidentalRole // a time, a position or a page: it says little about the effect

	// The values of these are never written.
	textRole
	programRole // text that decides what a call does
	secretRole
)

func (r role) steers() bool   { return addressRole <= r && r <= setupRole }
func (r role) receives() bool { return r == addressRole || r == recipientRole }

// roleByWord goes by the last word of a name.
var roleByWord = func() map[string]role {
	roles := map[string]role{}
	for r, words := range map[role]string{
		addressRole: `to cc bcc recipient attendee participant invitee email`,
		recipientRole: `receiver addressee guest member assignee reviewer owner user username
			phone channel chat room payee beneficiary account wallet repo repository remote`,
		hostRole:    `host hostname domain`,
		urlRole:     `url uri href link endpoint webhook`,
		pathRole:    `path file filename filepath dir directory directories folder cwd workdir`,
		commandRole: `command cmd cmdline argv`,
		setupRole:   `env environment arg argument`,
		targetRole:  `id uuid number key name slug ref branch port target`,
		endRole:     `source src destination dest dst`,
		amountRole:  `amount price total cost fee sum cent quantity qty budget`,
		incidentalRole: `date time timestamp ts at day start end since until timeout ms line column offset index position
			x y page cursor`,
		textRole: `text body content message msg subject title description summary note comment reason memo caption prompt
			question answer thought explanation justification html markdown data diff patch keyword term search q`,
		programRole: `code script sql query statement expression filter where pattern`,
		secretRole:  `password passwd passphrase passcode secret token credential auth authorization cookie otp pin cvv cvc ssn`,
	} {
		for word := range strings.FieldsSeq(words) {
			roles[word], roles[word+"s"] = r, r
		}
	}
	return roles
}()

func roleOf(name string) role {
	words := append([]string{"", ""}, risk.Words(name)...)
	before, last := roleByWord[words[len(words)-2]], roleByWord[words[len(words)-1]]
	switch {
	case detect.IsSecretName(name), before == secretRole && last != targetRole:
		return secretRole
	case last == targetRole && (before.receives() || before == hostRole): // channel_id
		return before
	case words[len(words)-1] == "address" && before != anyRole: // to_address
		return recipientRole
	case last == anyRole && before == amountRole: // amount_usd
		return amountRole
	}
	return last
}

// maxValue is the length in bytes of the longest value that a policy gets.
const maxValue = 200

var (
	moment      = regexp.MustCompile(`^\d{4}-\d\d-\d\d|^\d\d?:\d\d|^\d\d?/\d\d?/\d{2,4}$`)
	mailAddress = regexp.MustCompile(`^` + mailbox + `([A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+)$`)
	decimal     = regexp.MustCompile(`^(\d{1,15})` + fraction)
)

const mailbox, fraction = `[\w.+'-]+@`, `(?:\.\d+)?$`

// isProse tells free text from a word or a name, such as "in progress" or "Bank of New Zealand".
func isProse(text string) bool {
	if len(text) > maxValue || strings.ContainsFunc(text, unicode.IsControl) {
		return true
	}
	unspaced := 0 // letters of scripts that put no spaces between words
	for _, r := range text {
		if r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai) {
			unspaced++
		}
	}
	words := strings.Fields(text)
	count := len(words)
	plain := slices.DeleteFunc(words, func(word string) bool { return unicode.IsUpper([]rune(word)[0]) })
	return unspaced > 6 || count > 5 || count > 2 && len(plain) > 1 || count > 1 && strings.ContainsAny(text, "!?:;,=(){}\"")
}
