package tooldiff

import (
	"fmt"
	"strings"

	"github.com/callgate/callgate/internal/termtext"
	"github.com/callgate/callgate/internal/toollist"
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
	tools, heading := map[Kind]int{}, ""
	for _, c := range changes {
		switch name := c.fullName(); {
		case c.wholeTool() && c.Kind == Added:
			line(termtext.Green, "+ %s: %s", name, c.describe())
			tools[Added]++
		case c.wholeTool():
			line(termtext.Red, "- %s: %s", name, c.describe())
			tools[Removed]++
		default:
			if name != heading {
				line(termtext.Yellow, "~ %s", name)
				tools[Changed]++
			}
			heading = name
			line("", "    %s", c.describe())
		}
	}
	line("", "%s added, %d removed, %d changed", termtext.Count(tools[Added], "tool"), tools[Removed], tools[Changed])
	return b.String()
}

// Markdown returns a changelog as a table.
func Markdown(changes []Change) string {
	if len(changes) == 0 {
		return "No changes.\n"
	}
	rows := [][]string{{"Tool", "Change"}}
	for _, c := range changes {
		rows = append(rows, []string{c.fullName(), c.describe()})
	}
	return termtext.MarkdownTable(rows)
}

func (c Change) fullName() string { return toollist.Tool{Name: c.Tool, Server: c.Server}.FullName() }

func (c Change) wholeTool() bool { return c.Parameter == "" && c.Field == "" }

// describe gives values in full: an instruction slipped into a description may be at its very end.
func (c Change) describe() string {
	was, is, subject := string(c.Old), string(c.New), c.Field
	if c.wholeTool() {
		return fmt.Sprintf("%s (%s)", c.Kind, strings.Trim(was+is, `"`))
	}
	if c.Parameter != "" {
		subject = strings.TrimSpace("parameter " + c.Parameter + " " + c.Field)
	}
	if c.Kind == Changed {
		return fmt.Sprintf("%s changed from %s to %s", subject, was, is)
	}
	return fmt.Sprintf("%s %s: %s", subject, c.Kind, was+is)
}
