package uri

import (
	"errors"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/callgate/callgate/internal/core/match"
)

var errControl = errors.New("has a control character")

// defaultPorts has the schemes whose URIs must name a host.
var defaultPorts = map[string]string{"http:": "80", "https:": "443", "ws:": "80", "wss:": "443", "ftp:": "21"}

var slashes = strings.NewReplacer("%2F", "/", "%2f", "/")

// parts is a normalised URI. Each part keeps its delimiter, so that they join to the whole.
type parts struct {
	scheme, slashes, user, host, path, query, fragment string // the host includes the port
}

func (p parts) base() string { return p.scheme + p.slashes + p.user + p.host + p.path }

// normalise splits a URI, or says why it is refused. It does not use net/url,
// which rejects patterns and some URIs that servers offer.
func normalise(text string) (p parts, err error) {
	if err := checkSafe(text); err != nil {
		return p, err
	}
	text = decodeUnreserved(text)
	text, p.fragment = cutBefore(text, "#")
	text, p.query = cutBefore(text, "?")
	if scheme, rest, ok := strings.Cut(text, ":"); ok && isScheme(scheme) && (!strings.Contains(scheme, hole) || strings.HasPrefix(rest, "//")) {
		p.scheme, text = strings.ToLower(scheme)+":", rest
	}
	p.path = text
	if strings.HasPrefix(text, "//") {
		p.host, p.path = cutBefore(text[2:], "/")
		at := strings.LastIndex(p.host, "@") + 1
		p.slashes, p.user, p.host = "//", p.host[:at], lowerHost(p.host[at:], p.path != "")
	}
	if p.scheme == "file:" && p.user == "" && (p.host == "localhost" || p.host == "" && strings.HasPrefix(p.path, "/")) {
		p.slashes, p.host = "//", ""
	}
	switch {
	case strings.Contains(p.path, "//"):
		return p, errors.New("has a doubled slash in its path")
	case defaultPorts[p.scheme] != "" && p.host == "" && !strings.Contains(p.path, hole):
		return p, errors.New("has no host") // A browser's parser would take one from the path.
	}
	return p, nil
}

// checkSafe refuses the forms with which a URI can lead elsewhere than it seems to.
func checkSafe(text string) error {
	decoded := Decode(text)
	switch {
	case text == "":
		return errors.New("is empty")
	case strings.Count(decoded, hole) > strings.Count(text, hole),
		strings.ContainsFunc(decoded, func(r rune) bool { return r != 0 && unicode.IsControl(r) }):
		return errControl
	case !utf8.ValidString(text):
		return errors.New("is not valid UTF-8")
	case strings.TrimSpace(text) != text:
		return errors.New("starts or ends with a space")
	case strings.Contains(decoded, `\`):
		return errors.New("has a backslash")
	case strings.Count(decoded, "/") > strings.Count(slashes.Replace(text), "/"):
		return errors.New("has a slash that is encoded twice")
	case hasSegment(decoded, ".", "/?#") || hasSegment(decoded, "..", "/?#:;=&"):
		return errors.New("has a dot segment")
	}
	return nil
}

// hasSegment looks through the whole URI, because a server that only strips the
// scheme takes the host and the query for parts of the path.
func hasSegment(text, segment, delimiters string) bool {
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(delimiters, r) }) {
		if strings.TrimRight(field, " ") == segment {
			return true
		}
	}
	return false
}

func cutBefore(text, delimiter string) (before, rest string) {
	before, _, _ = strings.Cut(text, delimiter)
	return before, text[len(before):]
}

func isScheme(text string) bool {
	return text != "" && strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789+-."+hole) == ""
}

// lowerHost puts a host's ASCII letters in lower case. If no path follows, a
// wildcard may reach into the path, so the text after it keeps its case.
func lowerHost(host string, pathFollows bool) string {
	lower := []byte(host)
	for i := 0; i < len(lower) && (pathFollows || lower[i] != hole[0]); i++ {
		if c := lower[i]; c == '%' {
			i += 2
		} else if 'A' <= c && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}

// unescape reads the percent-escape at the start of text.
func unescape[T string | []byte](text T) (c byte, ok bool) {
	if len(text) < 3 || text[0] != '%' {
		return 0, false
	}
	n, err := strconv.ParseUint(string(text[1:3]), 16, 8)
	return byte(n), err == nil
}

// decodeUnreserved decodes the escapes that RFC 3986 calls needless, and writes the others in upper case.
func decodeUnreserved(text string) string {
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		c, escaped := unescape(text[i:])
		switch {
		case escaped && ('a' <= c|0x20 && c|0x20 <= 'z' || strings.IndexByte("0123456789-._~", c) >= 0):
			out.WriteByte(c)
			i += 2
		case escaped:
			out.WriteString(strings.ToUpper(text[i : i+3]))
			i += 2
		case text[i] == '%':
			out.WriteString("%25") // Left bare, it could form a new escape with what is decoded after it.
		default:
			out.WriteByte(text[i])
		}
	}
	return out.String()
}

// key returns a normalised URI without the escapes that only some encoders write, for comparing.
// The escape of a character that may part a URI stays, since it can change how a server routes it.
func (p parts) key(tail string) string {
	delimiters := "%*/?#:@;&=+$"
	if p.scheme == "file:" {
		delimiters = "%*/?#"
	}
	text := p.base() + tail
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		if c, escaped := unescape(text[i:]); escaped && strings.IndexByte(delimiters, c) < 0 {
			out.WriteByte(c)
			i += 2
		} else {
			out.WriteByte(text[i])
		}
	}
	return out.String()
}

// Decode decodes percent-escapes until none is left, as a chain of servers might.
func Decode(text string) string {
	out := make([]byte, 0, len(text))
	for i := range len(text) {
		out = append(out, text[i])
		for len(out) >= 3 {
			c, ok := unescape(out[len(out)-3:])
			if !ok {
				break
			}
			out = append(out[:len(out)-3], c)
		}
	}
	return string(out)
}

func loosen(text string) string { return match.Fold(Decode(text)) }

// aliases returns loose spellings without the parts that servers often ignore:
// the user, a default port, a file's host, a final slash, and the dots and
// spaces that Windows drops from the end of a name.
func (p parts) aliases(tail string) []string {
	host := loosen(p.host)
	if colon := strings.LastIndex(host, ":"); colon >= 0 {
		port := strings.TrimLeft(host[colon+1:], "0")
		if port == "" || port == defaultPorts[p.scheme] {
			host = host[:colon]
		}
	}
	origin := p.scheme + p.slashes + strings.TrimSuffix(host, ".")
	names := strings.Split(loosen(p.path), "/")
	for i, name := range names {
		names[i] = strings.TrimRight(name, ". ")
	}
	path := strings.Join(names, "/")
	if p.scheme == "file:" {
		origin, path = "file://", "/"+strings.TrimPrefix(path, "/")
	}
	if path == "" && p.slashes != "" {
		path = "/"
	}
	tail = loosen(tail)
	return []string{origin + path + tail, origin + strings.TrimSuffix(path, "/") + tail}
}
