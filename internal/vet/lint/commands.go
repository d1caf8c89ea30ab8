package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/match"
	"github.com/callgate/callgate/internal/core/shell"
	"github.com/callgate/callgate/internal/core/syntax"
)

var (
	// runners take a program, a script or a subcommand as their first operand.
	runners = strings.Fields(`sh bash dash zsh ksh fish busybox eval source . python node deno bun ruby perl php lua awk gawk sed
		git go npm npx pnpm yarn uv uvx pip cargo make docker kubectl`)
	// launchers are subcommands that take a program, a script or a setting in their turn.
	launchers = strings.Split("go run,uv run,npm run,npm exec,pnpm exec,pnpm dlx,docker run,docker exec,kubectl exec,git config", ",")
	// wrappers run or write their operands wherever those stand, so naming a first one settles nothing.
	wrappers = strings.Fields("env xargs sudo doas su nohup nice time timeout watch exec command ssh")
	// tricky programs are harmless with paths, but can be made to run or write by other words.
	tricky = strings.Fields("find printf test [ tee dd uniq")

	dangerousOptions = map[string][]string{
		"find":   strings.Fields("-exec -execdir -ok -okdir -delete -fprint -fprint0 -fprintf -fls"),
		"git":    strings.Fields("--output --upload-pack --receive-pack --exec --open-files-in-pager"),
		"go":     strings.Fields("-exec -toolexec"),
		"python": {"-c"},
		"rg":     strings.Fields("--pre --hostname-bin"),
		"sed":    strings.Fields("-i -e -f --in-place"),
		"sort":   strings.Fields("-o --output --compress-program"),
		"tar":    strings.Fields("-I --to-command --use-compress-program --checkpoint-action"),
		"printf": {"-v"},
		"test":   {"-v"},
	}
)

// checkCommands reports the entries of an allow-list that hand over more than they seem to.
func (l *linter) checkCommands(rule string, entries shell.Entries) {
	limitsPaths := slices.ContainsFunc(entries, func(e shell.Entry) bool { return e.Under != nil })
	for _, e := range entries {
		why := WhyBroad(e)
		if limitsPaths && (e.Run[0] == "cd" || e.Run[0] == "pushd") {
			why = `changes the directory, and "under" does not follow it there`
		}
		if why != "" {
			l.report(BroadCommand, rule, nil, "the entry %s %s", syntax.Quote(strings.Join(e.Run, " ")), why)
		}
	}
}

// WhyBroad says how an entry of an allow-list hands over more than it seems to, or returns "".
func WhyBroad(e shell.Entry) string {
	if e.Operands && e.Under != nil {
		return `admits every path by "operands", so its "under" limits nothing; keep one of them`
	}
	program := path.Base(e.Run[0])
	if unversioned := strings.TrimRight(program, "0123456789."); unversioned != "" {
		program = unversioned // python3.12
	}
	runs, wraps, tricks := slices.Contains(runners, program), slices.Contains(wrappers, program), slices.Contains(tricky, program)
	for _, option := range e.Options {
		name, _, _ := strings.Cut(option, "=")
		if strings.Trim(name, "-*") == "" && strings.Contains(name, "*") && (runs || wraps || tricks) ||
			slices.ContainsFunc(dangerousOptions[program], func(dangerous string) bool { return match.Glob(name, dangerous) }) {
			return "admits " + syntax.Quote(option) + ", with which " + program + " can run a program or write a file; list only harmless options"
		}
	}
	task := program // with the further words that are neither an option nor the value of one such as git's -C
	for i, word := range e.Run[1:] {
		if !strings.HasPrefix(word, "-") && e.Run[i] != "-C" && e.Run[i] != "-o" {
			task += " " + word
		}
	}
	namesTask := task != program && !slices.Contains(launchers, task)
	// Under ".", the name of any program is a path too.
	if tricks && e.Operands || (wraps || runs && !namesTask) && (e.Operands || e.Under != nil) {
		return "admits operands, and " + program + ` runs or writes what it is given; put the words that are meant into "run"`
	}
	return ""
}

// checkForbiddenCommands reports the tools for which a list of forbidden commands stands without one of allowed ones.
func (l *linter) checkForbiddenCommands(rule string, c cond.Condition, tools []*tool) {
	for _, t := range tools {
		if t.argument(c.Path).fault == nil && !t.listsWhatPasses(c, "command_in") {
			l.report(BroadCommand, rule, []*tool{t}, "a list of forbidden commands stops nothing by itself; also list the allowed ones for %s", c.Path.Text)
		}
	}
}
