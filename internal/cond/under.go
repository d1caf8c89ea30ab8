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
	cleaned := make([]string, len(dirs))
	for i, dir := range dirs {
		var ok bool
		if cleaned[i], ok = clean(dir, hasDrive(dir)); !ok {
			return nil, fmt.Errorf(`under cannot use the directory %s; want an absolute path or one inside ".", with no ~, and a backslash only after a drive letter`, jsonfile.Quote(dir))
		}
	}
	return onText(func(text string) jsonval.Truth {
		answer := jsonval.False
		for _, dir := range cleaned {
			answer = max(answer, inside(text, dir))
		}
		return answer
	}), nil
}

func inside(text, dir string) jsonval.Truth {
	p, ok := clean(text, hasDrive(dir))
	if !ok || path.IsAbs(p) != path.IsAbs(dir) {
		return jsonval.Maybe
	}
	rest, ok := strings.CutPrefix(p, dir)
	return jsonval.Is(dir == "." || ok && (rest == "" || rest[0] == '/' || dir[len(dir)-1] == '/'))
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
