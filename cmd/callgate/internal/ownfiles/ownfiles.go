// Package ownfiles denies the calls that name the proxy's own files, so that an
// agent cannot use the guarded server to rewrite its policy or erase its counters.
//
// It reads names, and is no sandbox: a program that computes a path gets past it.
package ownfiles

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/text/unicode/norm"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/eval"
)

// Rule is the rule of the denials.
const Rule = "(files)"

// Files is an evaluator that allows every call but those that name one of the
// files, or that would move or delete a folder which holds one. It is safe for concurrent use.
type Files struct {
	// With this the guard takes it for a policy that reads arguments itself, and
	// does not refuse those that are ambiguous to another evaluator.
	eval.About

	starts []string // where the server may look for a relative path; none if it is on another machine
	files  atomic.Pointer[[]file]
}

// A file is one absolute path of a protected file, or of a directory with all that it holds.
type file struct {
	path, folded, folder, name string // all but the path are folded
}

// New returns an evaluator that protects nothing yet. It reads a relative path from the current
// directory, and from each directory in the server's command. For a remote server it heeds only full paths.
func New(command []string, remote bool) *Files {
	f := &Files{}
	if !remote {
		f.starts = directories([]string{"."}, append([]string{"."}, command...))
	}
	f.About = eval.Describe(eval.Info{Policy: f})
	f.Set(nil)
	return f
}

// Set replaces the protected files, which need not exist. It skips empty paths, and devices such as /dev/null.
func (f *Files) Set(paths []string) {
	var files []file
	for _, p := range paths {
		if info, err := os.Stat(p); p == "" || err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			continue
		}
		p, _ = filepath.Abs(p)
		for _, p := range slices.Compact([]string{p, inRealFolder(p), resolve(p)}) {
			files = append(files, file{p, fold(p), path.Dir(fold(p)), path.Base(fold(p))})
		}
	}
	f.files.Store(&files)
}

// Visible hides nothing.
func (f *Files) Visible(context.Context, callgate.Call) (bool, error) { return true, nil }

// Evaluate judges a call to a tool, a resource or a prompt by its arguments.
func (f *Files) Evaluate(ctx context.Context, call callgate.Call) (callgate.Decision, error) {
	args, err := argumentsOf(call, make([]argument, 0, 8))
	if s := (search{files: *f.files.Load(), starts: f.starts, dirs: f.starts}); err == nil && s.inCall(ctx, call, args) {
		const cause = "An argument names a file that the guard itself uses, or would move or delete its folder."
		return callgate.Decision{
			Outcome: callgate.Denied, Rule: Rule, Cause: cause, Final: true,
			Reason: cause + " Only the user may do that. If you mean another file, give its full path.",
		}, nil
	}
	return callgate.Decision{Outcome: callgate.Allowed}, cmp.Or(err, ctx.Err())
}

// A search looks for the files in one call.
type search struct {
	files        []file
	starts, dirs []string // where relative paths start: at first, and after a change of directory

	// Elsewhere a plain word is only a word, or an approver called "ask" would forbid saying so.
	wordsArePaths bool

	// A call that names a file's folder, and a namesake elsewhere, may copy that over the file.
	folders, namesakes []file
}

// maxPath is longer than any path that a system opens.
const maxPath = 32 << 10

// companion matches what may follow a protected path: something inside it,
// SQLite's other files, the lock of a grants file, or the mark of a rotated log.
var companion = regexp.MustCompile(`^($|/|-(wal|shm|journal)$|\.lock$|[.-]\d[\d.-]*(gz)?$)`)

// inPath reports whether a path names a file. If it is to be removed, the file's folders count too.
func (s *search) inPath(p string, removed bool) bool {
	isPlain := !strings.ContainsAny(p, `./\`)
	if p == "" || len(p) > maxPath || !removed && !s.wordsArePaths && isPlain {
		return false
	}
	// The server may start from a folder that is not known here, so the end of a file's path is enough.
	// A plain word is not, or a log called "log" would forbid "git log".
	folded := fold(p)
	if !isPlain && s.starts != nil {
		end := path.Clean("/" + folded)
		for _, f := range s.files {
			if f.endsWith(end) && !s.isAnother(p) {
				return true
			}
			if path.Base(end) == f.name && !slices.Contains(s.namesakes, f) {
				s.namesakes = append(s.namesakes, f)
			}
		}
	}
	// A plain word that starts with no file's name, outside a protected directory, matters only if something of that name exists.
	mustExist := isPlain && !removed && !strings.ContainsAny(p, "*?~") &&
		!slices.ContainsFunc(s.files, func(f file) bool { return strings.HasPrefix(folded, f.name) || slices.ContainsFunc(s.dirs, f.contains) })
	for _, full := range fullPaths(s.dirs, p) {
		if !mustExist && s.holds(filepath.Clean(full), removed) {
			return true
		}
		// Most words are no path at all, and one look at their first name shows that.
		first, _, _ := strings.Cut(filepath.ToSlash(p), "/")
		if _, err := stat(strings.TrimSuffix(full, p[len(first):])); err != nil && first != "" {
			continue
		}
		if target := resolve(full); s.holds(target, removed) || s.hasLink(target) {
			return true
		}
	}
	return false
}

// endsWith reports whether the end of the file's path is the start of a folded path that names it.
func (f file) endsWith(p string) bool {
	for i := range len(f.folded) {
		if f.folded[i] == '/' && isOrBelongsTo(p, f.folded[i:]) && (i == 0 || !strings.Contains(p[len(f.folded)-i:], "/")) {
			return true
		}
	}
	return false
}

// isAnother reports whether a path leads to something from where the server starts, and never to a protected file.
func (s *search) isAnother(p string) (exists bool) {
	for _, full := range fullPaths(s.starts, p) {
		if s.holds(resolve(full), false) {
			return false
		}
		_, err := stat(full)
		exists = exists || err == nil
	}
	return exists
}

// contains reports whether a real directory is this one, or lies in it.
func (f file) contains(dir string) bool { return strings.HasPrefix(dir, f.path) }

func isOrBelongsTo(p, file string) bool {
	rest, ok := strings.CutPrefix(p, file)
	return ok && companion.MatchString(rest)
}

// holds is inPath for a clean, absolute path or pattern.
func (s *search) holds(p string, removed bool) bool {
	p = fold(p)
	// A pattern such as *.json is more likely to search than to mean one file.
	isPattern := strings.ContainsAny(p, "*?") && (removed || path.Base(p)[0] != '*')
	for _, f := range s.files {
		if isOrBelongsTo(p, f.folded) {
			return true
		}
		if p == f.folder && !slices.Contains(s.folders, f) {
			s.folders = append(s.folders, f)
		}
		for at := f.folded; isPattern || removed; at = path.Dir(at) {
			if matches, _ := path.Match(p, at); matches || p == at {
				return true
			}
			if !removed || at == path.Dir(at) {
				break
			}
		}
	}
	return false
}

// hasLink reports whether a path is a hard link to one of the files.
func (s *search) hasLink(p string) bool {
	info, err := stat(p)
	return err == nil && !info.IsDir() && slices.ContainsFunc(s.files, func(f file) bool {
		own, err := os.Stat(f.path)
		return err == nil && os.SameFile(info, own)
	})
}

// fullPaths returns what a path may mean. It does not clean them, since ".." after a symbolic link leads elsewhere.
func fullPaths(dirs []string, p string) (full []string) {
	if rest, ok := strings.CutPrefix(p, "~"); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
		home, _ := os.UserHomeDir()
		p = home + rest
	}
	if filepath.IsAbs(p) {
		return []string{p}
	}
	for _, dir := range dirs {
		full = append(full, dir+string(filepath.Separator)+p)
	}
	return full
}

// directories returns the real paths of those among some words that are directories.
func directories(from, words []string) (dirs []string) {
	for _, word := range words {
		for _, full := range fullPaths(from, word) {
			if info, err := stat(full); word != "" && err == nil && info.IsDir() {
				full, _ = filepath.Abs(resolve(full))
				dirs = append(dirs, resolve(full))
			}
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// resolve follows the symbolic links in a path, whose last name need not exist.
func resolve(p string) string {
	if _, err := stat(p); err == nil {
		if target, err := filepath.EvalSymlinks(p); err == nil {
			return target
		}
	}
	return inRealFolder(p)
}

func inRealFolder(p string) string {
	dir, name := filepath.Split(p)
	if _, err := stat(dir); err == nil {
		if target, err := filepath.EvalSymlinks(dir); err == nil {
			return filepath.Join(target, name)
		}
	}
	return filepath.Clean(p)
}

// stat is os.Stat, but not for a Windows network path: looking at one sends the user's credentials to its host.
func stat(p string) (os.FileInfo, error) {
	if len(filepath.VolumeName(p)) > len("C:") {
		return nil, os.ErrNotExist
	}
	return os.Stat(p)
}

// fold gives one spelling to the paths that some system takes for the same.
func fold(p string) string { return strings.ReplaceAll(strings.ToLower(norm.NFC.String(p)), `\`, "/") }
