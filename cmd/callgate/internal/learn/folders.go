package learn

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// folders gathers paths, and names the few folders that hold them. The key
// is a path with forward slashes, and the value says that it names a file.
type folders map[string]bool

// maxFolders is how many folders a rule lists before they give way to their parents.
const maxFolders = 12

var (
	// wide folders hold too much to be learnt from one path in them: a root, a home, the system's settings.
	wide     = regexp.MustCompile(`^(?:[A-Za-z]:)?(?:/|/etc|/root|/var|/usr|(?:/home|/Users)(?:/[^/]+)?)?$`)
	drive    = regexp.MustCompile(`^[A-Za-z]:[\\/]`)
	filename = regexp.MustCompile(`[^/]\.[A-Za-z]\w{0,7}$`)
)

// add reports false for a path that "under" cannot admit, or that there is no room for.
func (f folders) add(text string) bool {
	p := text
	if drive.MatchString(p) {
		p = strings.ReplaceAll(p, `\`, "/")
	}
	if p = path.Clean(p); len(p) == 2 && drive.MatchString(text) {
		p += "/"
	}
	if len(p) > 2*maxValue || !isUnder(text, p) {
		return false
	}
	if f.holds(p) {
		return true
	}
	if holdsSecret(p) || holdsToken(p) || len(f) >= maxValues && !f.shrink(maxValues/2) && len(f) >= maxValues {
		return false
	}
	f[p] = filename.MatchString(p)
	return true
}

// holds reports whether p, or a folder above it, is there.
func (f folders) holds(p string) bool {
	for {
		if _, ok := f[p]; ok {
			return true
		}
		parent := path.Dir(p)
		if parent == p || strings.HasSuffix(parent, ":") {
			return false
		}
		p = parent
	}
}

// shrink replaces the deepest paths by their parents until there are few enough, and reports whether that was possible.
func (f folders) shrink(most int) bool {
	for f.prune(); len(f) > most; f.prune() {
		byDepth := map[int][]string{}
		for p := range f {
			if parent := path.Dir(p); parent != p && !wide.MatchString(parent) {
				depth := strings.Count(p, "/")
				byDepth[depth] = append(byDepth[depth], p)
			}
		}
		if len(byDepth) == 0 {
			return false
		}
		for _, p := range byDepth[slices.Max(slices.Collect(maps.Keys(byDepth)))] {
			delete(f, p)
			f[path.Dir(p)] = false
		}
	}
	return true
}

// prune drops the paths that lie within others.
func (f folders) prune() {
	for p := range f {
		if parent := path.Dir(p); parent != p && !strings.HasSuffix(parent, ":") && f.holds(parent) {
			delete(f, p)
		}
	}
}

// list returns the value for "under". A file stands for its folder. With
// care it stands only for itself, until three paths were seen in that folder.
func (f folders) list(withCare bool) []string {
	within, result := map[string]int{}, maps.Clone(f)
	for p, isFile := range f {
		if isFile || strings.Contains(p, "/") { // a bare word may be an ID and no path
			within[path.Dir(p)]++
		}
	}
	for p, isFile := range f {
		if parent := path.Dir(p); !wide.MatchString(parent) && (within[parent] >= 3 || isFile && !withCare) {
			result[parent] = false
		}
	}
	result.shrink(maxFolders)
	return slices.Sorted(maps.Keys(result))
}

var somePath, _ = args.ParsePath("args.path")

// isUnder asks the operator itself, which doubts many spellings of a path.
func isUnder(p, dir string) bool {
	c := cond.Condition{Path: somePath, Op: "under", Value: dir}
	in := args.Input{Reading: args.Reading{Args: map[string]any{"path": p}}}
	return c.Compile() == nil && c.Eval(&in, true) == jsonval.True
}
