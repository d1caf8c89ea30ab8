package detect

import (
	"strings"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// A Name says how likely a variable, a header or a member is to hold a secret. The zero Name holds none.
type Name struct {
	text     string
	hint     hint
	password bool // people choose it, so it may be a word or a number
	upper    bool // it is in upper case, like an environment variable
}

type hint uint8

const (
	none   hint = iota
	weak        // as in "token" and "STORAGE_KEY": only a value that looks generated is a secret
	strong      // as in "password" and "apiKey": any literal is
)

func set(words string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		members[word] = true
	}
	return members
}

var (
	// secretWords are what a secret's name ends in, also without a separator, as in PGPASSWORD.
	secretWords = strings.Fields("password passwordhash passwd passphrase pass pwd secret token key authorization auth credential cookie")
	// Before "key", "token" or "pass", these words say that it is a credential.
	granting = set("api app access account admin auth bearer bot client db decryption deploy encryption ftp hmac jwt license mail master mysql " +
		"oauth private redis refresh root secret security service session signing smtp subscription user webhook")
	// Before "key" or "token", these say that it is none.
	harmless = set("cache cancel cancellation change continuation cursor dedup foreign host idempotency lock marker next object page pagination paging " +
		"partition prev previous primary progress pub public publishable range request resume row site sort start starting sync socket")
	// After a secret word, these say which one it is.
	variants = set("b base dev development hash hex live local new old prod production ro rw staging test v value")
	// After a secret word, these say that the value only describes the secret.
	describing = set("algorithm arn at count dir endpoint env expiry field file fingerprint format header id ids label length name names path " +
		"pattern prefix ref regex size sock thumbprint ttl type uri url var version")
)

// nameOf judges a name in any case and style, such as DB_PASSWORD, clientSecret or x-api-key.
func nameOf(name string) Name {
	if len(name) > longestName || !mentionsSecret(name) {
		return Name{}
	}
	n := Name{text: name, upper: !lower.within(name[strings.LastIndexByte(name, '.')+1:])}
	var buffer [longestName]byte
	for i := range len(name) {
		buffer[i] = name[i] | 0x20 // lower case, for a letter
	}
	wordAt := func(s Span) []byte { return buffer[s.Start:s.End] }
	for at, most := lastWord(name, len(name)), strong; at.End > 0; at = lastWord(name, at.Start) {
		word := string(wordAt(at))
		for _, ending := range secretWords {
			if before, ok := strings.CutSuffix(strings.TrimSuffix(word, "s"), strings.TrimSuffix(ending, "s")); ok {
				if before == "" {
					before = string(wordAt(lastWord(name, at.Start)))
				}
				n.hint, n.password = n.judge(before, ending, word)
				n.hint = min(n.hint, most)
				return n
			}
		}
		if describing[word] {
			break
		}
		if !variants[word] {
			most = weak
		}
	}
	return Name{}
}

// judge returns what a word with one of secretWords for its ending says, given what stands before that.
func (n Name) judge(before, ending, word string) (_ hint, password bool) {
	switch ending {
	case "key", "token":
		if harmless[before] || before == "" && ending == "key" && !n.upper {
			return none, false
		}
		if granting[before] || n.upper && strings.HasSuffix(word, "token") { // TOKENS is mostly a count
			return strong, false
		}
	case "pass", "pwd":
		if granting[before] || word == ending && (n.upper && before != "" || !n.upper && ending == "pwd") { // PWD alone is a folder
			return strong, true
		}
	case "auth", "credential", "cookie":
	case "secret", "authorization":
		if before != "existing" && before != "pull" { // In Kubernetes, these only name a secret.
			return strong, false
		}
	default:
		return strong, true
	}
	return weak, false
}

// mentionsSecret reports whether text has the start of one of secretWords. It quickly rules out most names.
func mentionsSecret(text string) bool {
	var last uint32
	for i := range len(text) {
		switch last = last<<8 | uint32(text[i]|0x20); last & 0xffffff {
		case 'p'<<16 | 'a'<<8 | 's', 'p'<<16 | 'w'<<8 | 'd', 's'<<16 | 'e'<<8 | 'c', 't'<<16 | 'o'<<8 | 'k',
			'k'<<16 | 'e'<<8 | 'y', 'a'<<16 | 'u'<<8 | 't', 'c'<<16 | 'r'<<8 | 'e', 'c'<<16 | 'o'<<8 | 'o':
			return true
		}
	}
	return false
}

// lastWord returns the last word of name[:end]. A word ends at anything but a letter, and before a capital that starts another.
func lastWord(name string, end int) Span {
	for end > 0 && !letter.at(name, end-1) {
		end--
	}
	start := lower.start(name, end)
	switch {
	case start == end:
		start = upper.start(name, end)
	case upper.at(name, start-1):
		start--
	}
	return Span{start, end}
}

// IsSecretName reports whether a name by itself speaks of a secret, as DB_PASSWORD and STRIPE_KEY do.
func IsSecretName(name string) bool {
	n, last := nameOf(name), strings.TrimSuffix(onlyLetters(name), "s")
	return n.hint == strong || n.hint == weak && (strings.HasSuffix(last, "key") || strings.HasSuffix(last, "token"))
}

// IsSecret reports whether the value of an argument, a member or a variable of that name is a secret.
// It goes by the name and the look of the value. [Set.Find] finds what is a secret under any name.
func IsSecret(name, value string) bool { return nameOf(name).hides(value) }

// Hides reports whether a JSON value of this name is a string or a number that is to be hidden whole.
func (n Name) Hides(v jsonval.Text) bool {
	if n.hint == none {
		return false
	}
	return v.IsString() && n.hides(jsonval.Frozen(v.UnquoteBytes())) || v.IsNumber() && n.hint == strong && n.password && len(v) >= 4
}

// Members names the members of one object, in their order.
type Members struct{ value Name }

// Members starts to name the members of an object that has this name.
func (n Name) Members() Members { return Members{n} }

func isValueKey(key string) bool { return key == "value" || key == "Value" || key == "default" }

// Borrows reports whether the member with this key would take a name that speaks of a secret.
func (m *Members) Borrows(key jsonval.Text) bool {
	return m.value.hint != none && isValueKey(key.Unquote())
}

// Next returns the name of the next member. One called "value" or "default" takes that of its
// object, or the one that an earlier member gave, as in {"name": "DB_PASSWORD", "value": "…"}.
func (m *Members) Next(key string, member jsonval.Text) Name {
	switch {
	case isValueKey(key):
		return m.value
	case key == "name", key == "Name", key == "key", key == "Key":
		if n := nameOf(jsonval.Frozen(member.UnquoteBytes())); n.hint != none {
			m.value = n
		}
	}
	return nameOf(key)
}
