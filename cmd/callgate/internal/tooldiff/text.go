package tooldiff

import (
	"fmt"
	"strings"

	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// Text returns a changelog for a terminal.
func Text(changes []Change, p termtext.Painter) string {
	if len(changes) == 0 {
		return "no changes\n"
	}
	var b strings.Builder
	line := func(style termtext.Style, format string, args ...any) {
		b.WriteString(p.Paint(style, fmt.Sprintf(format, args...)) + "\n")
	}
	heading := ""
	for _, c := range changes {
		switch name := c.fullName(); {
		case c.whole() && c.Kind == Added:
			line(termtext.Green, "+ %s: %s", name, c.Describe())
		case c.whole():
			line(termtext.Red, "- %s: %s", name, c.Describe())
		default:
			if name != heading {
				line(termtext.Yellow, "~ %s", name)
			}
			heading = name
			line("", "    %s", c.Describe())
		}
	}
	line("", "%s", Summary(changes))
	return b.String()
}

// Summary counts the changes in one line.
func Summary(changes []Change) string {
	tools, others := map[Kind]int{}, 0
	for i, c := range changes {
		switch {
		case c.Of != "":
			others++
		case c.whole():
			tools[c.Kind]++
		case i == 0 || changes[i-1].fullName() != c.fullName():
			tools[Changed]++
		}
	}
	text := fmt.Sprintf("%s added, %d removed, %d changed", termtext.Count(tools[Added], "tool"), tools[Removed], tools[Changed])
	if others > 0 {
		text += "; " + termtext.Count(others, "change") + " to resources, prompts or instructions"
	}
	return text
}

// Markdown returns a changelog as a table.
func Markdown(changes []Change) string {
	if len(changes) == 0 {
		return "No changes.\n"
	}
	rows := [][]string{{"Tool", "Change"}}
	for _, c := range changes {
		rows = append(rows, []string{c.fullName(), c.Describe()})
	}
	return termtext.MarkdownTable(rows)
}

func (c Change) fullName() string {
	name := toollist.Tool{Name: c.Tool, Server: c.Server}.FullName()
	if c.Of == "" {
		return name
	}
	return strings.TrimSpace(c.Of + " " + name)
}

func (c Change) whole() bool { return c.Parameter == "" && c.Field == "" }

// Describe says what changed, with values in full: an instruction slipped into a description may be at its very end.
func (c Change) Describe() string {
	was, is, subject := string(c.Old), string(c.New), c.Field
	if c.whole() && c.Of != "" {
		return string(c.Kind)
	}
	if c.whole() {
		return fmt.Sprintf("%s (%s)", c.Kind, strings.Trim(was+is, `"`))
	}
	if c.Parameter == "" && c.Field == toollist.DigestKey {
		return "text that is masked as *** changed"
	}
	if c.Parameter != "" {
		subject = strings.TrimSpace("parameter " + c.Parameter + " " + c.Field)
	}
	if c.Kind == Changed {
		return fmt.Sprintf("%s changed from %s to %s", subject, was, is)
	}
	return fmt.Sprintf("%s %s: %s", subject, c.Kind, was+is)
}

// Brief is [Change.Describe] for where room is short. It leaves out the start and the end that a long old and new value share.
func (c Change) Brief() string {
	const long, context = 300, 60
	was, is := []rune(string(c.Old)), []rune(string(c.New))
	if len(was)+len(is) <= long {
		return c.Describe()
	}
	shorter, start, end := min(len(was), len(is)), 0, 0
	for start < shorter && was[start] == is[start] {
		start++
	}
	for start+end < shorter && was[len(was)-1-end] == is[len(is)-1-end] {
		end++
	}
	excerpt := func(value []rune) []byte {
		if end > context {
			value = append(value[:len(value)-end+context], []rune("...")...)
		}
		if start > context {
			value = append([]rune("..."), value[start-context:]...)
		}
		return []byte(termtext.Shorten(string(value), 800))
	}
	c.Old, c.New = excerpt(was), excerpt(is)
	return c.Describe()
}
