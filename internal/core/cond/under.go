package cond

import (
	"fmt"
	"path"
	"strings"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/match"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/core/uri"
)

const usablePath = `an absolute path or one inside ".", with no ~ at its start, and a backslash only after a drive letter or in \\server\share`

// under tests that a path lies in one of the directories. It reads text only,
// so it gives the same answer on every system.
func under(dirs []string) (textTest, error) {
	var posix, windows dirSet
	for _, dir := range dirs {
		set := &posix
		if isWindowsPath(dir) {
			set = &windows
		}
		cleaned, ok := clean(dir, set == &windows)
		if !ok {
			return nil, fmt.Errorf("under cannot use the directory %s; want %s", syntax.Quote(dir), usablePath)
		}
		set.add(cleaned)
	}
	return onPath(func(text string) jsonval.Truth { return max(posix.holds(text, false), windows.holds(text, true)) }), nil
}

// onPath adds to a test of a file's path the doubts that arise if the handler puts it into a URL instead.
func onPath(judge textTest) textTest {
	return func(text string) jsonval.Truth {
		answer := judge(text)
		if !strings.ContainsAny(text, "%?#;\t\r\n") && !strings.Contains(text, "..") {
			return answer
		}
		inURL := text
		if end := strings.IndexAny(text, "?#"); end >= 0 {
			inURL = text[:end]
		}
		if climbsOtherwise(text, inURL) || answer == jsonval.False && judge(decodeURL(inURL)) != jsonval.False {
			return jsonval.Maybe
		}
		return answer
	}
}

// climbsOtherwise reports whether a path's dot segments may lead elsewhere in a URL than among files.
// inURL is the part before a query or a fragment.
func climbsOtherwise(text, inURL string) bool {
	if inURL != text {
		inURL += "?" // so that "..?" is a name, as it is for a file
	}
	decoded := decodeURL(text)
	plain, all := 0, 0
	for name := range strings.FieldsFuncSeq(inURL, func(r rune) bool { return r == '/' || r == '\\' }) {
		if name == "." || name == ".." {
			plain++
		}
	}
	for name := range strings.FieldsFuncSeq(decoded, func(r rune) bool { return strings.ContainsRune(`/\?#;`, r) }) {
		if name = strings.TrimRight(name, " "); name == "." || name == ".." {
			all++
		}
	}
	// In a URL, ".." also takes back an empty name, and perhaps only a part of one with an encoded slash.
	last := strings.LastIndex(decoded+"/", "/../")
	slashes := strings.Count(decoded, "/") + strings.Count(decoded, `\`) - strings.Count(text, "/") - strings.Count(text, `\`)
	return all > plain || last >= 0 && (slashes > 0 || strings.Contains(strings.TrimLeft(decoded[:last+1], "/"), "//"))
}

// urlNoise is what a browser's parser drops from a URL.
var urlNoise = strings.NewReplacer("\t", "", "\r", "", "\n", "")

func decodeURL(text string) string { return uri.Decode(urlNoise.Replace(text)) }

// dirSet holds the cleaned directories of one kind of system.
type dirSet struct {
	exact, folded      prefixSet
	hasShortName       bool // some directory may be spelled with a Windows short name
	absolute, relative bool // among Windows paths, these mean a share and a drive
}

func (s *dirSet) add(dir string) {
	s.exact.add(dir)
	s.folded.add(match.Fold(dir))
	s.hasShortName = s.hasShortName || strings.Contains(dir, "~")
	s.absolute, s.relative = s.absolute || path.IsAbs(dir), s.relative || !path.IsAbs(dir)
}

func (s *dirSet) holds(text string, windows bool) jsonval.Truth {
	if s.exact.dirs == nil {
		return jsonval.False
	}
	p, ok := clean(text, windows)
	if !ok {
		return jsonval.Maybe
	}
	switch absolute := path.IsAbs(p); {
	case s.exact.holds(p), !absolute && s.exact.dirs["."]:
		return jsonval.True
	case absolute && s.relative, !absolute && s.absolute, s.mayHold(match.Fold(p)):
		return jsonval.Maybe
	}
	return jsonval.False
}

// mayHold reports whether a folded path lies in a directory on some file system.
func (s *dirSet) mayHold(p string) bool {
	if s.folded.holds(p) {
		return true
	}
	if s.hasShortName || strings.Contains(p, "~") {
		for dir := range s.folded.dirs {
			if underByShortNames(p, dir) {
				return true
			}
		}
	}
	return false
}

// prefixSet finds a path's directory without trying each one.
type prefixSet struct {
	dirs    map[string]bool // without a final slash
	longest int
}

func (s *prefixSet) add(dir string) {
	if s.dirs == nil {
		s.dirs = map[string]bool{}
	}
	s.dirs[strings.TrimSuffix(dir, "/")], s.longest = true, max(s.longest, len(dir))
}

func (s *prefixSet) holds(p string) bool {
	for end := range min(len(p), s.longest) + 1 {
		if (end == len(p) || p[end] == '/') && s.dirs[p[:end]] {
			return true
		}
	}
	return false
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
