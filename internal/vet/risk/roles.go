package risk

import (
	"slices"

	"github.com/callgate/callgate/internal/vet/toollist"
)

// Roles sorts a tool's arguments by what they let a call do. A string is a path as a policy writes it.
type Roles struct {
	Forces   []toollist.Argument // flags such as force, amend and delete, and the files that a checkout overwrites
	Refspecs []string            // of a push, where a leading + forces and a leading : deletes
	Options  []string            // command-line options, among which --force may stand
	DryRun   string              // the flag with which the call changes nothing
	URLs     []string            // each carries data to its host, whatever else the call does

	Files       []toollist.Argument // the paths that a tool which changes something is given
	WritesFiles bool                // its name says that it writes or moves them

	// Command holds a command for a POSIX shell. The rest are set only with it.
	Command     string
	Directories []string            // where the command runs
	Steering    []toollist.Argument // whatever else could change what it does, such as env, shell or stdin
}

var (
	forcing     = set(`force forced hard amend`)
	deleting    = set(`delete remove purge destroy`)
	notAnOrder  = set(`include exclude show list skip no without ignore keep is has can only prevent`) // include_delete_markers
	harmless    = set(`refresh reload cache output new line lines`)                                    // force_refresh
	refNames    = set(`branch ref refs refspec refspecs`)
	optionLists = set(`flags options opts args arguments`)
	otherPaths  = set(`dir directory source sources destination src dest dst`)
	pathspecs   = set(`paths file files pathspec pathspecs`) // not path, which is often the repository
	onDisk      = set(`file files directory folder`)

	shellCommands = set(`command cmd argv`)
	otherShells   = set(`powershell pwsh windows win fish nushell redis sql`)
	directories   = set(`cwd dir directory workdir folder path root`)
	remarks       = set(`description explanation reason justification`)
	waiting       = set(`timeout background async wait max limit`)
)

// RolesOf guesses the roles of a tool's arguments.
func RolesOf(t toollist.Tool) (r Roles) {
	s := subjectOf(t)
	changes, pushes := s.category != Read && !claimsReadOnly(t), slices.Contains(s.name, "push")
	arguments := t.Arguments()
	for _, a := range arguments {
		words, last := Words(a.Name), lastWord(a.Name)
		switch {
		case IsFlag(a) && a.Depth == 0 && (slices.Equal(words, []string{"dry", "run"}) || last == "dryrun"):
			r.DryRun = a.Path
		case IsFlag(a) && !claimsReadOnly(t) && (forces(words, changes) || pushes && last == "mirror"):
			r.Forces = append(r.Forces, a)
		case a.Depth > 0 && !isURL(a), !holdsText(a.Schema), len(a.Enum()) > 0:
		case isURL(a):
			r.URLs = append(r.URLs, a.Path)
		case changes && optionLists[last]:
			r.Options = append(r.Options, a.Path)
		case pushes && refNames[last]:
			r.Refspecs = append(r.Refspecs, a.Path)
		case changes && pathspecs[last] && slices.Contains(s.name, "checkout"):
			r.Forces = append(r.Forces, a)
		case s.category != Read && (pathNames[last] || otherPaths[last]):
			r.Files, r.WritesFiles = append(r.Files, a), changes && s.named(onDisk)
		case a.Required && shellCommands[last] && r.Command == "" && s.powers().Has(RunsCode) && !s.says(otherShells):
			r.Command = a.Path
		}
	}
	for _, a := range arguments {
		words, last := Words(a.Name), lastWord(a.Name)
		switch {
		case r.Command == "" || a.Depth > 0 || a.Path == r.Command || a.Path == r.DryRun, remarks[last]:
		case waiting.first(words) != "" && !holdsText(a.Schema):
		case directories[last] && holdsText(a.Schema) && !slices.Contains(words, "shell"):
			r.Directories = append(r.Directories, a.Path)
		default:
			r.Steering = append(r.Steering, a)
		}
	}
	if r.Command != "" {
		r.Options = nil // they are among Steering
	}
	return r
}

// IsFlag reports whether the argument is true or false.
func IsFlag(a toollist.Argument) bool {
	return slices.Contains(a.Types(), "boolean") && !holdsText(a.Schema)
}

// forces reports whether a flag with these words turns a call into one that destroys something.
func forces(words []string, changes bool) bool {
	if notAnOrder.first(words) != "" {
		return false
	}
	if !changes { // a tool that reads may still delete_after_reading
		return deleting.first(words) != ""
	}
	return harmless.first(words) == "" && slices.ContainsFunc(words, func(word string) bool {
		return forcing[word] || vocabulary[word] == meaning{Destructive, verb}
	})
}
