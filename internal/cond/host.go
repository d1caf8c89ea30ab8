package cond

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/callgate/callgate/internal/jsonfile"
	"github.com/callgate/callgate/internal/jsonval"
)

// hostIn tests that a URL's host is listed.
func hostIn(hosts []string) (test, error) {
	exact, parents := map[string]bool{}, map[string]bool{}
	for _, entry := range hosts {
		name, wild := strings.CutPrefix(entry, "*.")
		if _, err := netip.ParseAddr(name); err == nil && strings.Contains(name, ":") {
			name = "[" + name + "]"
		}
		host, ok := plainHost(name)
		switch {
		case !ok:
			return nil, fmt.Errorf(`host_in cannot use %s; want an ASCII host such as "example.com" or "*.example.com", with no scheme, port or path`, jsonfile.Quote(entry))
		case wild:
			parents[host] = true
		default:
			exact[host] = true
		}
	}
	return onText(func(url string) jsonval.Truth {
		host, ok := hostOf(url)
		if !ok {
			return jsonval.Maybe
		}
		listed := exact[host]
		for more := true; more && !listed; {
			_, host, more = strings.Cut(host, ".")
			listed = parents[host]
		}
		return jsonval.Is(listed)
	}), nil
}

// hostOf returns the host of a URL that every parser reads alike. That is a
// far smaller set than net/url accepts, and the handler may not be using net/url.
func hostOf(url string) (string, bool) {
	scheme, rest, _ := strings.Cut(url, "://")
	if len(scheme) > len("https") || !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https") ||
		strings.ContainsFunc(url, func(r rune) bool { return r < ' ' || r == 0x7f || r == '\\' }) {
		return "", false
	}
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		rest = rest[:end]
	}
	if host, ok := strings.CutSuffix(strings.TrimRight(rest, "0123456789"), ":"); ok {
		rest = host
	}
	return plainHost(rest)
}

// plainHost returns the one spelling of a host name or address.
func plainHost(host string) (string, bool) {
	if inner, ok := strings.CutPrefix(host, "["); ok {
		inner, ok = strings.CutSuffix(inner, "]")
		addr, err := netip.ParseAddr(inner)
		return addr.String(), ok && err == nil && addr.Is6() && addr.Zone() == ""
	}
	host = strings.TrimSuffix(host, ".")
	for label := range strings.SplitSeq(host, ".") {
		if label == "" || strings.ContainsFunc(label, notInHost) {
			return "", false
		}
	}
	return strings.ToLower(host), len(host) <= 253
}

func notInHost(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
}
