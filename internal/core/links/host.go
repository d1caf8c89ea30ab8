// Package links finds the hosts that a URL or a text leads to, for the operators
// host_in and links_in.
//
// A policy cannot know what will consume a text, so the text is read in each usual
// way: as one URL, as a chat client links it, as HTML and as Markdown. Where
// consumers could disagree on a host, the answer is unknown.
package links

import (
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/syntax"
)

const maxHost = 253

// Hosts is a list of hosts, and of domains whose subdomains are listed. It is safe for concurrent use.
type Hosts struct{ exact, parents map[string]bool }

// NewHosts reads entries such as "example.com" and "*.example.com". Its error names the operator op.
func NewHosts(op string, entries []string) (Hosts, error) {
	h := Hosts{map[string]bool{}, map[string]bool{}}
	for _, entry := range entries {
		name, wild := strings.CutPrefix(entry, "*.")
		if _, err := netip.ParseAddr(name); err == nil && strings.Contains(name, ":") {
			name = "[" + name + "]"
		}
		host, ok := canonical(name)
		switch {
		case !ok:
			return Hosts{}, fmt.Errorf(`%s cannot use %s; want a host such as "example.com" or "*.example.com", with no scheme, port or path`, op, syntax.Quote(entry))
		case wild:
			h.parents[host] = true
		default:
			h.exact[host] = true
		}
	}
	return h, nil
}

// JudgeURL reports whether a URL's host is listed. It is unknown where [HostOf] fails.
func (h Hosts) JudgeURL(url string) jsonval.Truth {
	host, ok := HostOf(url)
	if !ok {
		return jsonval.Maybe
	}
	return jsonval.Is(h.has(host))
}

// JudgeText reports whether every link in a text has a listed host. The first link
// that is unlisted or doubtful decides.
func (h Hosts) JudgeText(text string) jsonval.Truth {
	r := reader{accept: h.has, answer: jsonval.True}
	r.text(text)
	return r.answer
}

func (h Hosts) has(host string) bool {
	listed := h.exact[host]
	for more := true; more && !listed; {
		_, host, more = strings.Cut(host, ".")
		listed = h.parents[host]
	}
	return listed
}

// HostOf returns the host of an http or https URL that every parser reads alike, in
// the form that [NewHosts] takes. It accepts far less than net/url, which a handler may not use.
func HostOf(url string) (host string, ok bool) {
	scheme, rest, _ := strings.Cut(url, "://")
	if !isOneOf(scheme, "http", "https") || strings.ContainsFunc(url, func(c rune) bool { return c < ' ' || c == 0x7f || c == '\\' }) {
		return "", false
	}
	return canonical(withoutPort(before(rest, "/?#")))
}

func withoutPort(authority string) string {
	if host, ok := strings.CutSuffix(strings.TrimRight(authority, digits), ":"); ok {
		return host
	}
	return authority
}

// canonical returns a host name in lower-case ASCII, or an IPv6 address in its shortest form.
func canonical(host string) (string, bool) {
	if inner, ok := strings.CutPrefix(host, "["); ok {
		inner, ok = strings.CutSuffix(inner, "]")
		addr, err := netip.ParseAddr(inner)
		return addr.String(), ok && err == nil && addr.Is6() && addr.Zone() == ""
	}
	host = strings.TrimSuffix(host, ".")
	if len(host) > maxHost {
		return "", false
	}
	lower := strings.ToLower(host)
	if strings.ContainsFunc(host, isWide) {
		// Clients follow different editions of IDNA. Those agree on a name that needs
		// no mapping but to lower case, unless it has ß, ς or a joiner.
		ascii, err := idna.Lookup.ToASCII(host)
		back, _ := idna.Lookup.ToUnicode(ascii)
		if err != nil || back != lower || strings.ContainsAny(lower, "ßς\u200c\u200d\ufffd") {
			return "", false
		}
		lower = ascii
	}
	for label := range strings.SplitSeq(lower, ".") {
		if label == "" || strings.ContainsFunc(label, func(c rune) bool { return !isAlphanumeric(c) && c != '-' && c != '_' }) {
			return "", false
		}
	}
	return lower, true
}

const digits = "0123456789"

func isWide(c rune) bool { return c >= utf8.RuneSelf }

func isAlphanumeric(c rune) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' }

// isOneOf compares with lower-case ASCII names, in any letter case.
func isOneOf(s string, names ...string) bool {
	for _, name := range names {
		if len(s) == len(name) && strings.EqualFold(s, name) {
			return true
		}
	}
	return false
}

// before returns s up to the first of some characters.
func before(s, stops string) string {
	if i := strings.IndexAny(s, stops); i >= 0 {
		return s[:i]
	}
	return s
}

// beforeFunc returns s up to the first character that stops it.
func beforeFunc(s string, stops func(rune) bool) string {
	if i := strings.IndexFunc(s, stops); i >= 0 {
		return s[:i]
	}
	return s
}
