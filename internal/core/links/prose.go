package links

import (
	"net/netip"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"
)

// maxAuthority bounds the search for the end of a host, which keeps the scan linear.
const maxAuthority = 2048

// symbols are no part of a host, but some clients take them for letters.
const symbols = "$+=^`|~"

// prose finds what a chat or mail client would make a link of. There is no standard
// for that, so it takes all that the usual clients take.
func (r *reader) prose(text string) {
	linkEnd := 0 // Before this offset, a name after a slash is part of a link's path.
	for i := 0; i < len(text) && !r.done(); {
		left, name := text[:i], nameAt(text[i:])
		right := text[i+len(name):]
		host := -1
		switch {
		case name == "":
			if startsAuthority(left, right) {
				host = i + len("//")
			}
			_, size := utf8.DecodeRuneInString(right)
			right = right[size:]
		case lacksSlashes(name, right):
			r.doubt()
		case i < linkEnd && strings.HasSuffix(left, "/"):
		case isBareLink(left, name, right):
			host = i
		}
		if host >= 0 {
			r.proseHost(text[host:])
			if host >= linkEnd {
				linkEnd = host + len(beforeFunc(text[host:], endsLink))
			}
		}
		i = len(text) - len(right)
	}
}

// inName is true for all that a browser may map into a host name, which is most of Unicode.
func inName(c rune) bool {
	return isAlphanumeric(c) || isWide(c) && !unicode.IsSpace(c) && !unicode.IsPunct(c) && !unicode.IsControl(c) && c != '｜'
}

func endsName(c rune) bool { return !inName(c) }

func endsLink(c rune) bool {
	return c <= ' ' || strings.ContainsRune("<>\"'`()[]{}|*\\", c) || isWide(c) && !unicode.IsLetter(c)
}

func startsName(text string) bool {
	c, size := utf8.DecodeRuneInString(text)
	return size > 0 && inName(c)
}

func endsInAlphanumeric(text string) bool {
	return text != "" && isAlphanumeric(rune(text[len(text)-1]))
}

// nameAt returns the words at the start of a text that are joined by a dot, an underscore or hyphens.
func nameAt(text string) string {
	end := len(beforeFunc(text, endsName))
	for end > 0 && end < len(text) {
		rest := strings.TrimLeft(text[end:], "-")
		if text[end] == '.' || text[end] == '_' {
			rest = text[end+1:]
		}
		if !startsName(rest) {
			break
		}
		end = len(text) - len(rest) + len(beforeFunc(rest, endsName))
	}
	return text[:end]
}

// startsAuthority reports whether right starts with the two slashes before a host:
// after a scheme, or before what is more than a comment in code.
func startsAuthority(left, right string) bool {
	rest, ok := strings.CutPrefix(right, "//")
	if !ok || rest == "" || rest[0] <= ' ' || endsInAlphanumeric(left) {
		return false
	}
	if strings.HasSuffix(left, ":") {
		return hasWord(rest) || rest[0] == '['
	}
	word := beforeFunc(rest[:min(len(rest), maxAuthority)], func(c rune) bool { return endsName(c) && !strings.ContainsRune(".-"+symbols, c) })
	return strings.Contains(strings.Trim(word, "."), ".") || isOneOf(strings.TrimRight(word, "."), "localhost") || strings.HasPrefix(rest, "[")
}

// lacksSlashes reports whether a name goes on as in http:host or http:/host, which browsers accept.
func lacksSlashes(name, right string) bool {
	rest, ok := strings.CutPrefix(right, ":")
	return ok && isOneOf(name, "http", "https", "ftp") && !strings.HasPrefix(rest, "//") && hasWord(rest)
}

// hasWord reports whether more than punctuation stands before the next space.
// It takes a long run of punctuation for a word, so as not to search far.
func hasWord(text string) bool {
	const far = 32
	for i, c := range text {
		if c == ' ' || c == '\n' {
			break
		}
		if inName(c) || i > far {
			return true
		}
	}
	return false
}

// mailDomain matches the rest of a mail address that no client takes for anything else.
var mailDomain = regexp.MustCompile(`^(\+[[:alnum:]]{1,20})?@([[:alnum:]]([[:alnum:]-]{0,40}[[:alnum:]])?\.){1,4}[[:alpha:]]{2,24}\.?($|[ \n,;)>"])`)

// isBareLink reports whether a name without a scheme is a link, given the text on its two sides.
func isBareLink(left, name, right string) bool {
	if !strings.Contains(name, ".") && !isOneOf(name, "www") {
		return false
	}
	afterPort := right
	if port, ok := strings.CutPrefix(right, ":"); ok && strings.IndexAny(port[:min(len(port), 1)], digits) == 0 {
		afterPort = strings.TrimLeft(port, digits)
	}
	hasPath := startsPath(strings.TrimPrefix(afterPort, "."))
	if user, ok := strings.CutSuffix(left, "@"); ok && endsInAlphanumeric(user) && !hasPath {
		return false // the domain of a mail address
	}
	lower := strings.ToLower(name)
	if strings.HasPrefix(lower, "www.") || strings.Contains(lower, "_www.") {
		return true
	}
	if lower == "www" {
		return strings.HasPrefix(right, ".") && hasWord(right)
	}
	ending := lower[strings.LastIndex(lower, ".")+1:]
	if _, err := netip.ParseAddr(name); err == nil || isOneOf(ending, "test", "example", "localhost", "local", "internal") {
		return hasPath || afterPort != right
	}
	if fileExtensions[ending] && (!hasPath && strings.Count(name, ".") == 1 && !endsInLabel(left) || endsInFolder(left) && (!hasPath || right[0] == '#')) {
		// As in README.md and help/guide.md#setup. But no file's name is invisible up to its dot.
		visible, _ := idna.Lookup.ToUnicode(name)
		return strings.HasPrefix(visible, ".")
	}
	return hasTopLevelDomain(lower) && !startsMailAddress(left, name, right)
}

// startsPath reports whether a text starts with a path, a query or a fragment.
func startsPath(text string) bool {
	return text != "" && (text[0] == '/' || (text[0] == '?' || text[0] == '#') && hasWord(text))
}

// endsInLabel reports whether a text ends like "key+.", which some clients take into the name that follows.
func endsInLabel(text string) bool {
	if !strings.HasSuffix(text, ".") || strings.HasSuffix(text, "..") {
		return false
	}
	last, size := utf8.DecodeLastRuneInString(strings.TrimRight(text, ".-_"+symbols))
	return size > 0 && inName(last)
}

func endsInFolder(text string) bool {
	return strings.HasSuffix(text, "/") && !strings.HasSuffix(text, "//")
}

// startsMailAddress reports whether a name is the first.name of first.name@example.com.
func startsMailAddress(left, name, right string) bool {
	return (left == "" || strings.ContainsAny(left[len(left)-1:], " \n(<\"")) &&
		len(name) <= 40 && !strings.ContainsFunc(name, isWide) && mailDomain.MatchString(right)
}

// hasTopLevelDomain reports whether a name in lower case ends in a real top-level domain.
// Text may follow without a space, as it does in Japanese, or after "--".
func hasTopLevelDomain(name string) bool {
	dot := strings.LastIndex(name, ".") + 1
	domain, ending := name[strings.LastIndex(name[:dot-1], ".")+1:dot], name[dot:]
	isReal := func(ending string) bool {
		// Some countries are listed only with a second label, as co.za is.
		suffix, icann := publicsuffix.PublicSuffix(domain + ending)
		return icann || strings.Contains(suffix, ".") || strings.HasPrefix(ending, "xn--")
	}
	plain, _, _ := strings.Cut(beforeFunc(ending, isWide), "--")
	if plain == ending || len(ending) > maxHost {
		return isReal(plain)
	}
	ascii, _ := idna.Lookup.ToASCII(ending)
	_, icann := publicsuffix.PublicSuffix(ascii)
	return icann || isReal(plain)
}

// fileExtensions are the top-level domains that are common file extensions too.
var fileExtensions = map[string]bool{
	"ac": true, "am": true, "cc": true, "in": true, "java": true, "md": true, "mk": true, "ml": true, "mm": true, "mov": true,
	"pl": true, "pm": true, "properties": true, "pub": true, "py": true, "rs": true, "sh": true, "so": true, "tf": true, "zip": true,
}

// proseHost reads the host at the start of a text. Some clients end it at the first
// punctuation and others at the next space, so nothing between the two may lead elsewhere.
func (r *reader) proseHost(text string) {
	authority := before(text[:min(len(text), maxAuthority)], "/?# \t\n\r")
	if len(authority) == maxAuthority || strings.Contains(authority, "@") {
		r.doubt()
		return
	}
	host := beforeFunc(authority, func(c rune) bool { return endsName(c) && !strings.ContainsRune(".-_", c) })
	if strings.HasPrefix(authority, "[") {
		host = authority[:strings.Index(authority, "]")+1]
	}
	// No client takes these characters into a host.
	tail := strings.TrimRightFunc(before(authority[len(host):], "<>[]|"), endsName)
	// Browsers read other full stops as dots, but 。 also ends a sentence.
	if strings.ContainsAny(tail, ".%．｡․﹒") || strings.Contains(tail, "。") && hasTopLevelDomain(strings.ReplaceAll(strings.ToLower(tail), "。", ".")) {
		r.doubt()
		return
	}
	if host = strings.TrimRight(host, ".-_"); mayEndEarly(host) {
		r.doubt()
		return
	}
	r.host(host)
}

// mayEndEarly reports whether a client could link only the start of a host, as in
// outsider.com._a.example.com.
func mayEndEarly(host string) bool {
	if nameAt(host) != host && !strings.HasPrefix(host, "[") {
		return true
	}
	for _, label := range strings.Split(host, ".")[1:] {
		start, _, _ := strings.Cut(beforeFunc(label, func(c rune) bool { return c == '_' || isWide(c) && !unicode.Is(unicode.Latin, c) }), "--")
		if start != label {
			if _, icann := publicsuffix.PublicSuffix(strings.ToLower(start)); icann {
				return true
			}
		}
	}
	return false
}
