package lint

import (
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/schema"
	"github.com/callgate/callgate/internal/vet/risk"
)

// A family is a kind of argument of which a tool may have several, so that a rule on one leaves a way round.
type family uint8

const (
	noFamily family = iota
	files
	addresses
	urls
	commands
)

var (
	// familyByWord goes by the last word of an argument's name.
	familyByWord = map[family][]string{
		files:     strings.Fields("path paths filepath filename file files dir directory"),
		addresses: strings.Fields("cc bcc recipient recipients attendees participants invitees email emails"),
		urls:      strings.Fields("url urls uri uris webhook"),
		commands:  strings.Fields("command commands cmd cmdline"),
	}
	familyByOperator = map[string]family{"under": files, "glob": files, "host_in": urls, "command_in": commands}

	// besidePath are other names that servers commonly give to paths. They may be anything else too.
	besidePath = strings.Fields("paths source destination sources src dst dest")
	// besideCommand are the last words of arguments that change what a command does.
	besideCommand = strings.Fields("cwd workdir dir directory env environment shell args argv arguments")
)

// familyOf tells an argument's family from its name and its schema.
func familyOf(name string, s schema.Schema) family {
	words := wordsOf(name)
	switch format := keyword(s, "format").Text + keyword(s.Items(), "format").Text; {
	case len(words) == 0, slices.Contains(words, "json"), words[0] == "x", words[0] == "from", words[0] == "sender":
		return noFamily
	case format == "uri", format == "url":
		return urls
	case format == "email", words[0] == "to" && len(words) == 1, words[0] == "cc", words[0] == "bcc":
		return addresses
	}
	for f, last := range familyByWord {
		if slices.Contains(last, words[len(words)-1]) {
			return f
		}
	}
	return noFamily
}

// A guard is a condition that restricts one argument of a family.
type guard struct {
	rule, key string
	family    family
	block     *policyfile.Block
	ofReading bool // it applies to a tool that reads
}

func (l *linter) guards(tools []*tool) (guards []guard) {
	for _, b := range append(slices.Clip(l.Tools), l.AllTools) {
		for _, e := range entriesOf(b) {
			for _, c := range single(e.Conditions) {
				users := slices.DeleteFunc(slices.Clone(tools), func(t *tool) bool {
					return !slices.Contains(t.blocks, b) || t.argument(c.Path).fault != nil
				})
				if len(users) == 0 || keyOf(c.Path) == "" || l.faulty[e.Rule] || slices.Contains([]string{"exists", "max_size", "detect"}, c.Op) {
					continue
				}
				f, known := familyByOperator[c.Op]
				if !known {
					f = familyOf(keyOf(c.Path), users[0].argument(c.Path).schema)
				}
				if f != noFamily {
					guards = append(guards, guard{e.Rule, keyOf(c.Path), f, b, slices.ContainsFunc(users, onlyReads)})
				}
			}
		}
	}
	return guards
}

// checkSiblings reports a rule on one argument where another, which no rule reads, does the same.
func (l *linter) checkSiblings(tools []*tool) {
	tools = slices.DeleteFunc(slices.Clone(tools), func(t *tool) bool { return t.refusedBy != "" })
	guards := l.guards(tools)
	for _, t := range tools {
		if len(guards) == 0 || l.asksByDefault(t) {
			continue
		}
		unread := t.unreadArguments()
		for f := files; f <= commands; f++ {
			// The tool's own rules are the likeliest to be incomplete.
			i := slices.IndexFunc(guards, func(g guard) bool { return g.family == f && slices.Contains(t.blocks, g.block) })
			isOpen := func(name string) bool { return t.isSibling(name, guards[i]) }
			if i < 0 && f == files {
				// A rule on another tool counts too, unless it limits only writing and this tool only reads.
				i = slices.IndexFunc(guards, func(g guard) bool { return g.key == "path" && (g.ofReading || !onlyReads(t)) })
				isOpen = func(name string) bool { return slices.Contains(besidePath, name) && t.isSibling(name, guards[i]) }
			}
			if i < 0 {
				continue
			}
			if open := slices.DeleteFunc(slices.Clone(unread), func(name string) bool { return !isOpen(name) }); len(open) > 0 {
				l.report(OpenSibling, guards[i].rule, []*tool{t}, "the rule on args.%s leaves args.%s open; give each a rule too, or deny the tool",
					guards[i].key, strings.Join(open, " and args."))
			}
		}
	}
}

// isSibling reports whether one of the tool's arguments can do what a guard is meant to stop.
func (t *tool) isSibling(name string, g guard) bool {
	input := schema.Of(t.Input())
	s, words := input.Property(name), wordsOf(name)
	holdsText := kindsOf(s).allow(jsonval.String) || kindsOf(s).allow(jsonval.List) && kindsOf(s.Items()).allow(jsonval.String)
	switch {
	case choices(s) != nil, len(words) == 0:
		return false
	case g.family == commands && input.Declares(g.key) && slices.Contains(besideCommand, words[len(words)-1]):
		return true
	}
	return holdsText && (familyOf(name, s) == g.family || g.family == files && slices.Contains(besidePath, name))
}

// coversEveryValue reports whether a condition from [single] has a say about each value of its argument.
// One on a size or on a single element of a list does not.
func (t *tool) coversEveryValue(c cond.Condition) bool {
	if c.Op == "exists" {
		return c.Paths != nil || t.stops(t.argument(c.Path), unnamed{})
	}
	return c.Op != "max_size" && c.Op != "detect" && !slices.ContainsFunc(c.Path.Steps, func(s args.Step) bool { return s.Index >= 0 })
}

// keyOf returns the argument that a path leads into, or "".
func keyOf(path *args.Path) string {
	if !path.From(args.FromArgs) || len(path.Steps) == 0 {
		return ""
	}
	return path.Steps[0].Key
}

// nameOf returns the last key of a path into the arguments, or "".
func nameOf(path *args.Path) (name string) {
	for _, step := range path.Steps {
		if step.Index == args.ByKey && path.From(args.FromArgs) {
			name = step.Key
		}
	}
	return name
}

func onlyReads(t *tool) bool { return risk.Rate(t.Tool).Category == risk.Read }

// unreadArguments returns those that no rule restricts. There are none if a person sees every call, or no call can pass.
func (t *tool) unreadArguments() []string {
	for _, e := range t.require {
		if slices.ContainsFunc(e.Conditions, func(c cond.Condition) bool {
			return c.Path != nil && c.Op != "exists" && t.argument(c.Path).fault != nil
		}) {
			return nil
		}
	}
	if t.asksBefore(nil) != "" {
		return nil
	}
	unread := slices.Clone(schema.Of(t.Input()).Names())
	for _, c := range t.conditions() {
		unread = slices.DeleteFunc(unread, func(name string) bool { return name == keyOf(c.Path) && t.coversEveryValue(c) })
	}
	return unread
}
