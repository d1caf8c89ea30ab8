package learn

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/cmd/callgate/internal/scaffold"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/shell"
	"github.com/callgate/callgate/internal/vet/lint"
)

// commands gathers the entries of a command_in condition, by their first words.
type commands map[string]*usage

// A usage is what followed the first words of a command.
type usage struct {
	options  set
	paths    folders
	operands bool // any word may follow
}

var (
	// These programs have no subcommands.
	readers  = strings.Fields("ls cat head tail wc stat file du tree diff sort cut")
	changers = strings.Fields("rm rmdir mv cp ln mkdir touch chmod chown tee")
	talkers  = strings.Fields("echo printf grep egrep rg ag find") // their operands are mostly free text

	// passwordOption has the programs that take a password after another letter than p.
	passwordOption = map[string]string{
		"redis-cli": "-a", "valkey-cli": "-a", "sqlcmd": "-P", "bcp": "-P", "zip": "-P", "unzip": "-P",
		"ldapsearch": "-w", "ldapadd": "-w", "ldapmodify": "-w", "ldapdelete": "-w", "smbclient": "-U",
	}

	subcommand   = regexp.MustCompile(`^[a-z][a-z0-9:_-]{0,30}$`)
	plainOption  = regexp.MustCompile(`^(?:--[\w-]{0,40}|-[A-Za-z]{0,12}|-\d+|-[A-Za-z]\d{1,3})$`)
	needsNoQuote = regexp.MustCompile(`^[\w./:@%+,-][\w./:@%+,=-]*$`)
)

// addCommands learns shell text or a list of words, and reports whether the lists now admit it.
// A line that changes its directory goes to the second list, since "under" could not follow it there.
func addCommands(lists *[2]commands, v jsonval.Value) bool {
	if v.Kind == jsonval.String {
		v.Text = hideSecrets(v.Text)
	}
	line, ok := shell.Read(v)
	moves := slices.ContainsFunc(line, func(words []string) bool { return words[0] == "cd" || words[0] == "pushd" })
	list := &lists[0]
	if moves {
		list = &lists[1]
	}
	if *list == nil {
		*list = commands{}
	}
	for _, words := range line {
		ok = ok && (list.addUsage(words, moves) || list.addExactly(words))
	}
	return ok
}

// addUsage learns a command as its first words, its options and the folders of its operands.
// It declines where such an entry would admit much more than the command, as for "python x.py".
func (c commands) addUsage(words []string, withoutPaths bool) bool {
	program, run := path.Base(words[0]), 1
	if !slices.Contains(slices.Concat(readers, changers, talkers), program) {
		for run < min(3, len(words)) && subcommand.MatchString(words[run]) {
			run++
		}
	}
	e := shell.Entry{Run: words[:run]}
	for i := run; i < len(words); i++ {
		word := words[i]
		switch {
		case strings.HasPrefix(word, "-") && slices.Contains(words[:i], "--"):
			return false
		case strings.HasPrefix(word, "-"):
			e.Options = append(e.Options, optionPattern(words, i))
		case !isPrivate(words, i):
			if glob := strings.IndexAny(word, "*?["); glob >= 0 && isUnder(word, path.Dir(word[:glob]+"x")) {
				word = path.Dir(word[:glob] + "x")
			}
			e.Under = append(e.Under, word)
		case !withoutPaths && isUnder(word, ".") && !slices.Contains(changers, program): // any relative word passes, so the text need not be written
			e.Under = append(e.Under, ".")
		case run > 1 || program == "echo":
			e.Operands = true
		default:
			return false
		}
	}
	if withoutPaths && e.Under != nil && !e.Operands || lint.WhyBroad(e) != "" || slices.Contains(e.Options, "") {
		return false
	}
	// The paths are tried on a copy, so that a command which is declined teaches nothing.
	tried := folders{}
	if !e.Operands && slices.ContainsFunc(e.Under, func(p string) bool { return !tried.add(p) }) {
		return false
	}
	u := c.usageOf(e.Run)
	if u == nil {
		return false
	}
	u.operands = u.operands || e.Operands
	return !slices.ContainsFunc(e.Options, func(option string) bool { return !u.options.add(option) }) &&
		(u.operands || !slices.ContainsFunc(e.Under, func(p string) bool { return !u.paths.add(p) }))
}

func (c commands) addExactly(words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return strings.ContainsAny(word, "*?[") }) && c.usageOf(words) != nil
}

// usageOf returns nil if the words may not be written, or there is no room for them.
func (c commands) usageOf(words []string) *usage {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !needsNoQuote.MatchString(word) || i == 0 && strings.Contains(word, "=") {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	run := strings.Join(quoted, " ")
	if c[run] == nil && len(c) < maxValues && canWrite(words) && !holdsToken(run) {
		if _, ok := shell.Read(jsonval.Of(run)); ok {
			c[run] = &usage{options: set{}, paths: folders{}}
		}
	}
	return c[run]
}

// canWrite reports whether a command's words are few, and hold neither a secret nor free text.
func canWrite(words []string) bool {
	for i := range words {
		if isPrivate(words, i) {
			return false
		}
	}
	text := strings.Join(words, " ")
	return len(text) <= maxValue && !holdsSecret(text)
}

// isPrivate reports whether a word of a command may be a secret or free text.
func isPrivate(words []string, i int) bool {
	word, program := words[i], path.Base(words[0])
	name, value, assigns := strings.Cut(word, "=")
	switch {
	case strings.Contains(word, hidden), strings.ContainsAny(word, " \t\n"), isProse(word), assigns && roleOf(name) >= textRole:
		return true
	case i == 0:
		return false
	case words[i-1] == passwordOption[program] && words[i-1] != "", len(word) > 2 && word[:2] == passwordOption[program]:
		return true
	case strings.HasPrefix(word, "-"): // a value may be joined to its option, as in mysql -pPASSWORD
		return !plainOption.MatchString(name) || holdsToken(name) || len(word) > 2 && word[1] == 'p' && strings.HasPrefix(program, "m") && value == ""
	case strings.HasPrefix(word, "/"):
		return false
	case slices.Contains(talkers, program):
		return program == "echo" || program == "printf" || !strings.Contains(word, "/")
	}
	option := words[i-1]
	return strings.HasPrefix(option, "--") && roleOf(option) >= textRole || strings.Contains(word, ":") && option == "-u" ||
		slices.Contains([]string{"-m", "-am", "-p"}, option) && !slices.Contains(changers, program) && !strings.HasPrefix(program, "python")
}

// optionPattern returns an option as an entry lists it, without its value, or "" if it has no such form.
func optionPattern(words []string, i int) string {
	word := words[i]
	name, _, assigns := strings.Cut(word, "=")
	switch stem := strings.TrimRight(word, "0123456789"); {
	case assigns && plainOption.MatchString(name) && !strings.Contains(name, hidden):
		return name + "=*"
	case stem == "-" && word != "-":
		return "-#"
	case len(stem) == 2 && plainOption.MatchString(stem) && stem != "--":
		return stem
	case !isPrivate(words, i):
		return word
	case plainOption.MatchString(word[:2]) && word[1] != '-':
		return word[:2] + "*"
	}
	return ""
}

// list returns the value for command_in.
func (c commands) list() (entries []any) {
	for _, run := range slices.Sorted(maps.Keys(c)) {
		u, entry := c[run], scaffold.Command{Run: run}
		entry.Options, entry.Operands = u.options.sorted(), u.operands
		if program, _, _ := strings.Cut(run, " "); len(u.paths) > 0 && !u.operands {
			entry.Under = u.paths.list(!slices.Contains(readers, program) && !slices.Contains(talkers, program))
		}
		if entry.Options == nil && entry.Under == nil && !entry.Operands {
			entries = append(entries, run)
		} else {
			entries = append(entries, entry)
		}
	}
	return entries
}
