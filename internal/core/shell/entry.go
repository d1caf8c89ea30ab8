package shell

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/syntax"
)

// Entries is the value of a command_in condition. It is safe for concurrent use.
type Entries []Entry

// An Entry describes the commands that it matches.
type Entry struct {
	Run      []string // the first words; never empty
	Options  []string // the further words that may start with a dash
	Operands bool     // any other word may follow
	Under    []string // other words may follow if they are paths under these directories

	isUnder PathTest
}

// A PathTest judges whether a path lies under some directories.
type PathTest = func(path string) jsonval.Truth

// Compile reads the value of a command_in condition: an entry, or a list of them.
// It calls under for each entry that names directories.
func Compile(value any, under func(dirs []string) (PathTest, error)) (Entries, error) {
	list, ok := value.([]any)
	if !ok {
		list = []any{value}
	}
	if len(list) == 0 {
		return nil, errors.New("the value of command_in must list at least one command")
	}
	entries := make(Entries, len(list))
	for i, element := range list {
		e := &entries[i]
		err := e.read(element)
		if err == nil && e.Under != nil {
			e.isUnder, err = under(e.Under)
		}
		if err != nil {
			return nil, fmt.Errorf("entry %d of command_in: %w", i+1, err)
		}
	}
	return entries, nil
}

func (e *Entry) read(value any) error {
	members, ok := value.(map[string]any)
	if !ok {
		members = map[string]any{"run": value}
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		var want string
		switch value := members[key]; key {
		case "run":
			continue
		case "options":
			e.Options, ok = texts(value)
			ok = ok && !slices.ContainsFunc(e.Options, func(option string) bool { return !isOption(option) })
			want = `a list of strings that start with "-"`
		case "operands":
			e.Operands, ok = value.(bool)
			want = "true or false"
		case "under":
			e.Under, ok = texts(value)
			ok = ok && len(e.Under) > 0
			want = "a directory or a list of them"
		default:
			return fmt.Errorf("unknown key %s; %s", syntax.Quote(key), syntax.Suggest(key, []string{"run", "options", "operands", "under"}))
		}
		if !ok {
			return fmt.Errorf("%q must be %s", key, want)
		}
	}
	run, ok := members["run"].(string)
	if !ok {
		return errors.New(`want a string such as "git status", or an object with such a string as "run"`)
	}
	return e.readRun(run)
}

func (e *Entry) readRun(run string) error {
	r := newReader()
	defer r.release()
	p := r.read(jsonval.Of(run))
	switch {
	case p != "":
	case len(r.commands) > 1:
		p = "is several commands; give each its own entry"
	case slices.ContainsFunc(r.words, word.isGlob):
		p = `has a glob; admit further words with "options", "operands" or "under"`
	}
	if p != "" {
		return fmt.Errorf("%s %s", syntax.Quote(run), p)
	}
	for _, w := range r.words {
		e.Run = append(e.Run, w.text)
	}
	return nil
}

// texts reads a string or a list of strings.
func texts(value any) (list []string, ok bool) {
	if text, ok := value.(string); ok {
		return []string{text}, true
	}
	elements, ok := value.([]any)
	for _, element := range elements {
		text, ok := element.(string)
		if !ok {
			return nil, false
		}
		list = append(list, text)
	}
	return list, ok
}

// String gives the entry as a line of usage, such as "ls [-l -a] [paths under src]".
func (e Entry) String() string {
	usage := join(e.Run)
	if len(e.Options) > 0 {
		usage += " [" + join(e.Options) + "]"
	}
	if e.Operands {
		usage += " [operands]"
	}
	if e.Under != nil {
		usage += " [paths under " + join(e.Under) + "]"
	}
	return usage
}

// String lists the entries' first words, which stays short where their options would not.
func (entries Entries) String() string {
	const most = 40
	var names []string
	for _, e := range entries {
		if name := join(e.Run); !slices.Contains(names, name) {
			if len(names) == most {
				return strings.Join(names, ", ") + " and more"
			}
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// join puts spaces between words, and quotes those that would not read as one word.
func join(words []string) string {
	shown := slices.Clone(words)
	for i, w := range words {
		if quoted := strconv.Quote(w); w == "" || strings.Contains(w, " ") || len(quoted) > len(w)+2 {
			shown[i] = quoted
		}
	}
	return strings.Join(shown, " ")
}
