package links

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/html"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// maxText is the length past which a text is unknown.
const maxText = 256 << 10

// HostsIn returns the hosts that a text leads to, sorted, in the form that [NewHosts]
// takes. It fails if no list of hosts would admit the text.
func HostsIn(text string) (hosts []string, ok bool) {
	seen := map[string]bool{}
	r := reader{answer: jsonval.True, accept: func(host string) bool {
		seen[host] = true
		return true
	}}
	if r.text(text); r.done() {
		return nil, false
	}
	return slices.Sorted(maps.Keys(seen)), true
}

// A reader offers each host in a text to accept, until one is refused or doubtful.
type reader struct {
	accept func(host string) bool
	answer jsonval.Truth
}

func (r *reader) done() bool { return r.answer != jsonval.True }

func (r *reader) doubt() { r.answer = min(r.answer, jsonval.Maybe) }

func (r *reader) host(name string) {
	if host, ok := canonical(name); !ok {
		r.doubt()
	} else if !r.accept(host) {
		r.answer = jsonval.False
	}
}

func (r *reader) text(text string) {
	if len(text) > maxText {
		r.doubt()
		return
	}
	// "https://example.com is ours" is no URL, as no host has a space. But user info may have one.
	if authority, ok := authorityOf(text); ok && (strings.Contains(authority, "@") || !strings.ContainsAny(before(authority, `\`), " <")) {
		r.url(text)
	}
	r.prose(text)
	if plain := unescape(text); plain != text {
		r.prose(plain)
	}
	r.html(text, false)
	r.markdown(text)
}

// url reads the target of a link, which may be relative.
func (r *reader) url(url string) {
	if authority, ok := authorityOf(url); ok {
		if !strings.Contains(authority, "@") && isOneOf(before(asBrowsersRead(url), ":/"), "", "http", "https") {
			// No host on the web has a bar. In Slack's <url|label> it ends the URL, and Markdown encodes it.
			authority, _, _ = strings.Cut(before(authority, "|"), "%7C")
		}
		r.host(withoutPort(authority))
	}
}

// authorityOf returns what a browser would take for a URL's user info, host and port,
// if it has them. Unless exactly two slashes lead up to them, it leaves those in, so that
// they make no valid host.
func authorityOf(url string) (authority string, ok bool) {
	url = asBrowsersRead(url)
	scheme := beforeFunc(url, func(c rune) bool { return !isAlphanumeric(c) && c != '+' && c != '-' && c != '.' })
	rest, hasScheme := strings.CutPrefix(url[len(scheme):], ":")
	if !hasScheme {
		rest = url
	}
	slashes := rest[:len(rest)-len(strings.TrimLeft(rest, `/\`))]
	authority = before(rest[len(slashes):], "/?#")
	if slashes == "//" {
		return authority, true
	}
	// markdown-it drops the @ of "app:@//host".
	return "/" + authority, len(slashes) >= 2 || hasScheme && (strings.HasPrefix(rest, "@//") || isOneOf(scheme, "http", "https", "ftp", "ws", "wss", "file"))
}

var lineBreaks = strings.NewReplacer("\t", "", "\n", "", "\r", "")

// asBrowsersRead drops what browsers ignore in a URL, and what renderers trim from it.
func asBrowsersRead(url string) string {
	url = strings.TrimFunc(url, func(c rune) bool { return c <= ' ' || c == '\ufeff' || unicode.IsSpace(c) })
	if strings.ContainsAny(url, "\t\n\r") {
		return lineBreaks.Replace(url)
	}
	return url
}

var escapes = regexp.MustCompile(`\\[[:punct:]]|&#?[[:alnum:]]+;?`)

// unescape undoes Markdown's backslash escapes and HTML's character references.
func unescape(text string) string {
	if !strings.ContainsAny(text, `&\`) {
		return text
	}
	return escapes.ReplaceAllStringFunc(text, func(escape string) string {
		if escape[0] == '\\' {
			return escape[1:]
		}
		return html.UnescapeString(escape)
	})
}
