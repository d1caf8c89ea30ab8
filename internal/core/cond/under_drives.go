package cond

import (
	"path"
	"strings"
	"unicode"
)

// cleanWindows cleans a path that starts with a drive or with \\server\share.
func cleanWindows(p string) (string, bool) {
	root, rest, ok := cutWindowsRoot(strings.ReplaceAll(p, `\`, "/"))
	if !ok {
		return "", false
	}
	for name := range strings.SplitSeq(rest, "/") {
		if name != "." && name != ".." && !isPlainWindowsName(name) {
			return "", false
		}
	}
	return strings.Map(upperAsWindows, root+path.Clean("/"+rest)), true
}

// cutWindowsRoot cuts off the drive or the share, which ".." cannot leave.
// It fails for the device paths \\?\ and \\.\, which follow other rules.
func cutWindowsRoot(p string) (root, rest string, ok bool) {
	if hasDrive(p) {
		return p[:2], p[2:], strings.HasPrefix(p[2:], "/")
	}
	p, ok = strings.CutPrefix(p, "//")
	server, p, _ := strings.Cut(p, "/")
	share, rest, _ := strings.Cut(p, "/")
	ok = ok && server != "" && server != "?" && share != "" && isPlainWindowsName(server) && isPlainWindowsName(share)
	return "//" + server + "/" + share, rest, ok
}

// isPlainWindowsName reports whether Windows takes a name as it is written.
// It drops final dots and spaces, and reads a colon as the start of a stream.
func isPlainWindowsName(name string) bool {
	return strings.TrimRight(name, ". ") == name && !strings.Contains(name, ":")
}

func isWindowsPath(p string) bool { return hasDrive(p) || strings.HasPrefix(p, `\\`) }

func hasDrive(p string) bool {
	return len(p) >= 2 && p[1] == ':' && 'a' <= p[0]|0x20 && p[0]|0x20 <= 'z'
}

// upperAsWindows folds case, but like Windows never folds another letter into ASCII.
func upperAsWindows(r rune) rune {
	if upper := unicode.ToUpper(r); r <= unicode.MaxASCII || upper > unicode.MaxASCII {
		return upper
	}
	return r
}

// underByShortNames reports whether p lies in dir if a short name on either side
// may stand for the name on the other. Both are folded.
func underByShortNames(p, dir string) bool {
	for want := range strings.SplitSeq(dir, "/") {
		var got string
		got, p, _ = strings.Cut(p, "/")
		if got != want && !mayAbbreviate(got, want) && !mayAbbreviate(want, got) {
			return false
		}
	}
	return true
}

// mayAbbreviate reports whether Windows could have made the 8.3 name short, such
// as progra~1, for long. Such a name starts with up to six characters of the long
// one or, when many names collide, with up to two and four hexadecimal digits.
func mayAbbreviate(short, long string) bool {
	base, _, _ := strings.Cut(short, ".")
	stem, numbered := strings.CutSuffix(strings.TrimRight(base, "0123456789"), "~")
	if !numbered || strings.HasSuffix(base, "~") || long == "" {
		return false
	}
	if strings.ContainsFunc(long, func(r rune) bool { return r > unicode.MaxASCII }) {
		return true // What becomes of these characters depends on the code page.
	}
	long = strings.Map(func(r rune) rune {
		switch {
		case r == '.' || r == ' ':
			return -1
		case strings.ContainsRune("+,;=[]", r):
			return '_'
		}
		return r
	}, long)
	if kept := len(stem) - 4; 0 <= kept && kept <= 2 && strings.Trim(stem[kept:], "0123456789abcdef") == "" {
		stem = stem[:kept]
	}
	return strings.HasPrefix(long, stem)
}
