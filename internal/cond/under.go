package cond

import (
	"fmt"
	"path"
	"strings"
	"unicode"

	"github.com/callgate/callgate/internal/jsonfile"
	"github.com/callgate/callgate/internal/jsonval"
)

// under tests that a path lies in one of the directories. It reads text only,
// so it gives the same answer on every system.
func under(dirs []string) (test, error) {
	var posix, windows dirSet
	for _, dir := range dirs {
		set := &posix
		if hasDrive(dir) {
			set = &windows
		}
		cleaned, ok := clean(dir, hasDrive(dir))
		if !ok {
			return nil, fmt.Errorf(`under cannot use the directory %s; want an absolute path or one inside ".", with no ~, and a backslash only after a drive letter`, jsonfile.Quote(dir))
		}
		set.add(cleaned)
	}
	return onText(func(text string) jsonval.Truth { return max(posix.holds(text, false), windows.holds(text, true)) }), nil
}

// dirSet is some clean directories of one system.
type dirSet struct {
	dirs               map[string]bool // without a final slash
	longest            int
	absolute, relative bool
}

func (s *dirSet) add(dir string) {
	if s.dirs == nil {
		s.dirs = map[string]bool{}
	}
	s.dirs[strings.TrimSuffix(dir, "/")], s.longest = true, max(s.longest, len(dir))
	s.absolute, s.relative = s.absolute || path.IsAbs(dir), s.relative || !path.IsAbs(dir)
}

func (s *dirSet) holds(text string, windows bool) jsonval.Truth {
	if s.dirs == nil {
		return jsonval.False
	}
	p, ok := clean(text, windows)
	if !ok {
		return jsonval.Maybe
	}
	for end := range min(len(p), s.longest) + 1 {
		if (end == len(p) || p[end] == '/') && s.dirs[p[:end]] {
			return jsonval.True
		}
	}
	switch absolute := path.IsAbs(p); {
	case !absolute && s.dirs["."]:
		return jsonval.True
	case absolute && s.relative, !absolute && s.absolute:
		return jsonval.Maybe
	}
	return jsonval.False
}

// clean returns a path's shortest form, and fails if its meaning depends on more than its text.
func clean(p string, windows bool) (string, bool) {
	if strings.HasPrefix(p, "~") || strings.Contains(p, "\x00") || strings.Contains(p, "://") {
		return "", false
	}
	if windows {
		return cleanWindows(p)
	}
	if hasDrive(p) || strings.Contains(p, `\`) {
		return "", false
	}
	p = path.Clean(p)
	return p, p != ".." && !strings.HasPrefix(p, "../")
}

func cleanWindows(p string) (string, bool) {
	p = strings.ReplaceAll(p, `\`, "/")
	if !hasDrive(p) || !strings.HasPrefix(p[2:], "/") {
		return "", false
	}
	for name := range strings.SplitSeq(p[3:], "/") {
		// Windows drops final dots and spaces, and reads a colon as a stream.
		if name != "." && name != ".." && (strings.TrimRight(name, ". ") != name || strings.Contains(name, ":")) {
			return "", false
		}
	}
	return strings.Map(upperAsWindows, p[:2]+path.Clean(p[2:])), true
}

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
