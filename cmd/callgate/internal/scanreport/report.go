// Package scanreport presents an assessment as a table, as JSON or as Markdown.
package scanreport

import (
	"fmt"
	"slices"
	"strings"

	"github.com/callgate/callgate/cmd/callgate/internal/grade"
	"github.com/callgate/callgate/cmd/callgate/internal/tooldiff"
	"github.com/callgate/callgate/internal/vet/risk"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// A Report is the result of a scan.
type Report struct {
	grade.Assessment
	offers []string

	Drifted  []Drift
	Failed   []Failure
	Disabled []string // configured servers that were not started
}

// A Failure is a configured server whose tools are missing from a report.
type Failure struct {
	Server string `json:"server"`
	Error  string `json:"error"`
}

// A Drift says how a configured server differs from its pin.
type Drift struct {
	Server  string            `json:"server"`
	Pin     string            `json:"pin"`
	Changes []tooldiff.Change `json:"changes"`
}

// New assesses a listing.
func New(l toollist.Listing) Report { return Report{Assessment: grade.Assess(l), offers: l.Offers} }

var levelStyles = map[string]termtext.Style{"High": termtext.Yellow, "Critical": termtext.Red}

// Table returns the report for a terminal, the risks first. With scores it ends on the quality of the definitions.
func (r Report) Table(p termtext.Painter, scores bool) string {
	var b strings.Builder
	section := func(heading string, rows []termtext.Row) {
		if len(rows) > 0 {
			b.WriteString(p.Paint(termtext.Bold, heading) + "\n" + p.Table(rows) + "\n")
		}
	}
	table := func(rows []termtext.Row, headings ...string) {
		if len(rows) > 0 {
			b.WriteString(p.Table(append([]termtext.Row{{Style: termtext.Bold, Cells: headings}}, rows...)) + "\n")
		}
	}
	var ratings, weak, scored []termtext.Row
	for _, t := range r.worstFirst() {
		ratings = append(ratings, termtext.Row{Style: levelStyles[t.Category.Level()], Cells: append(cells(t), strings.Join(t.Evidence, "; "))})
		row := []string{t.FullName()}
		for _, s := range t.Scores {
			row = append(row, fmt.Sprint(s.Score))
		}
		scored = append(scored, termtext.Row{Cells: append(row, t.Scores.Lowest().Edit)})
		if len(t.Notes) > 0 {
			weak = append(weak, termtext.Row{Cells: []string{t.FullName(), strings.Join(t.Notes, "; ")}})
		}
	}

	section("FLAGGED", styled(termtext.Red, r.flagRows()))
	section("DRIFTED FROM ITS PIN (review with callgate pin --config)", styled(termtext.Yellow, r.driftRows()))
	table(ratings, "TOOL", "CATEGORY", "LEVEL", "RECOMMENDED", "EVIDENCE")
	section("WAYS FOR DATA TO LEAVE", styled("", r.leakRows()))
	for _, g := range r.Grades {
		section(gradeHeading(g), styled("", reasonRows(g)))
	}
	section("RESOURCES AND PROMPTS", styled("", r.itemRows()))
	if scores {
		section("WEAK DEFINITIONS", weak)
		table(scored, slices.Concat([]string{"DESCRIPTION OF"}, aspectHeadings(), []string{"TO RAISE THE LOWEST"})...)
	}
	return b.String() + r.summary() + "\n"
}

func (r Report) driftRows() (rows [][]string) {
	for _, d := range r.Drifted {
		for _, c := range d.Changes {
			rows = append(rows, []string{d.Server, strings.TrimSpace(c.Of + " " + c.Tool), c.Brief()})
		}
	}
	return rows
}

func aspectHeadings() (headings []string) {
	for _, aspect := range grade.Aspects {
		headings = append(headings, strings.ToUpper(aspect))
	}
	return headings
}

func styled(style termtext.Style, rows [][]string) (styled []termtext.Row) {
	for _, row := range rows {
		styled = append(styled, termtext.Row{Style: style, Cells: row})
	}
	return styled
}

func cells(t grade.Tool) []string {
	return []string{t.FullName(), t.Category.String(), t.Category.Level(), t.Category.Advice().String()}
}

func (r Report) itemRows() (rows [][]string) {
	for _, i := range r.Items {
		if i.Kind != toollist.Instructions {
			about := termtext.Shorten(risk.FirstSentence(i.Description()), 80)
			if i.Kind == toollist.Prompt {
				about = strings.TrimSpace(fmt.Sprintf("(%v) %s", risk.Rate(i.AsTool()).Category, about))
			}
			rows = append(rows, []string{i.Kind.Noun, i.FullName(), about})
		}
	}
	return rows
}

func (r Report) flagRows() (rows [][]string) {
	add := func(name string, flags []grade.Flag) {
		for _, f := range flags {
			rows = append(rows, []string{name, f.String()})
		}
	}
	for _, t := range r.Tools {
		add(t.FullName(), t.Flags)
	}
	for _, i := range r.Items {
		add(i.Label(), i.Flags)
	}
	return rows
}

func (r Report) leakRows() (rows [][]string) {
	leaks := r.Leaks()
	if len(leaks.Untrusted)+len(leaks.Private)+len(leaks.Sends) == 0 {
		return nil
	}
	add := func(step string, names []string) {
		if len(names) == 0 {
			names = []string{"none found"}
		}
		for _, line := range wrap(names) {
			rows, step = append(rows, []string{step, line}), ""
		}
	}
	add(risk.ReadsUntrusted.String(), leaks.Untrusted)
	add(risk.ReadsPrivate.String(), leaks.Private)
	add(risk.Sends.String(), leaks.Sends)
	if leaks.Possible {
		return append(rows, []string{"so", "text from outside could make an agent send private data away; the policy from init asks first"})
	}
	return append(rows, []string{"so", "no leak was found here, but another server of the same agent may supply the missing step"})
}

// wrap joins names into lines that fit a terminal.
func wrap(names []string) (lines []string) {
	const width = 96
	for _, name := range names {
		switch last := len(lines) - 1; {
		case last < 0:
			lines = []string{name}
		case len(lines[last])+len(name) > width:
			lines[last] += ","
			lines = append(lines, name)
		default:
			lines[last] += ", " + name
		}
	}
	return lines
}

func gradeHeading(g grade.Grade) string {
	heading := "GRADE " + g.Letter
	if g.Server != "" {
		heading += " for " + g.Server
	}
	if g.Score > 0 {
		heading += fmt.Sprintf(" (descriptions %.1f of 5)", g.Score)
	}
	return heading
}

func reasonRows(g grade.Grade) (rows [][]string) {
	const most = 4
	for _, reason := range g.Reasons {
		text := reason.Rule
		if n := len(reason.Names); n > 0 {
			text += ": " + strings.Join(reason.Names[:min(n, most)], ", ")
			if n > most {
				text += fmt.Sprintf(" and %d more", n-most)
			}
		}
		rows = append(rows, []string{reason.Letter, text})
	}
	return rows
}

func (r Report) worstFirst() []grade.Tool {
	return slices.SortedStableFunc(slices.Values(r.Tools), func(a, b grade.Tool) int { return int(b.Category - a.Category) })
}

func (r Report) summary() string {
	counts := map[risk.Category]int{}
	for _, t := range r.Tools {
		counts[t.Category]++
	}
	text, separator := termtext.Count(len(r.Tools), "tool"), ": "
	for c := risk.Destructive; c >= risk.Read; c-- {
		if counts[c] > 0 {
			text += fmt.Sprintf("%s%d %v", separator, counts[c], c)
			separator = ", "
		}
	}
	items := map[toollist.Kind]int{}
	for _, i := range r.Items {
		items[i.Kind]++
	}
	for _, kind := range []toollist.Kind{toollist.Resource, toollist.Template, toollist.Prompt} {
		if items[kind] > 0 {
			text += "; " + termtext.Count(items[kind], kind.Noun)
		}
	}
	if len(r.Failed) > 0 {
		text += "; " + termtext.Count(len(r.Failed), "server") + " could not be scanned"
	}
	return text
}
