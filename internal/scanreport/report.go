// Package scanreport presents rated tools as a table, as JSON or as Markdown.
package scanreport

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/risk"
	"github.com/callgate/callgate/internal/termtext"
	"github.com/callgate/callgate/internal/toollist"
)

// A Report is the result of a scan.
type Report struct {
	entries []entry
	failed  []Failure
}

// A Failure is a configured server whose tools are missing from a report.
type Failure struct {
	Server string `json:"server"`
	Error  string `json:"error"`
}

type entry struct {
	toollist.Tool
	risk.Rating
	notes []string
}

// New rates the tools.
func New(tools []toollist.Tool, failed []Failure) Report {
	listed := map[string]int{}
	for _, t := range tools {
		listed[t.FullName()]++
	}
	r := Report{failed: failed}
	for _, t := range tools {
		rating := risk.Rate(t)
		notes := risk.Notes(t, rating.Category)
		if n := listed[t.FullName()]; n > 1 {
			notes = append(notes, fmt.Sprintf("the name is listed %d times", n))
		}
		r.entries = append(r.entries, entry{t, rating, notes})
	}
	return r
}

// Data returns the report for encoding as JSON, in a form that [toollist.Parse] reads.
func (r Report) Data() any {
	type rating struct {
		Category    string   `json:"category"`
		Level       string   `json:"level"`
		Evidence    []string `json:"evidence"`
		Recommended string   `json:"recommended"`
		Notes       []string `json:"notes,omitempty"`
	}
	tools := []map[string]any{}
	for _, e := range r.entries {
		definition := maps.Clone(e.Definition)
		definition["risk"] = rating{e.Category.String(), e.Category.Level(), e.Evidence, e.Category.Advice().String(), e.notes}
		if e.Server != "" {
			definition["server"] = e.Server
		}
		tools = append(tools, definition)
	}
	return struct {
		Tools  []map[string]any `json:"tools"`
		Failed []Failure        `json:"failed,omitempty"`
	}{tools, r.failed}
}

var levelStyles = map[string]termtext.Style{"High": termtext.Yellow, "Critical": termtext.Red}

// Table returns the report for a terminal, the most dangerous tools first.
func (r Report) Table(p termtext.Painter) string {
	if len(r.entries) == 0 {
		return r.summary() + "\n"
	}
	rows := []termtext.Row{{Style: termtext.Bold, Cells: []string{"TOOL", "CATEGORY", "LEVEL", "RECOMMENDED", "EVIDENCE"}}}
	var weak []termtext.Row
	for _, e := range r.worstFirst() {
		rows = append(rows, termtext.Row{Style: levelStyles[e.Category.Level()], Cells: append(e.cells(), strings.Join(e.Evidence, "; "))})
		if len(e.notes) > 0 {
			weak = append(weak, termtext.Row{Cells: []string{e.FullName(), strings.Join(e.notes, "; ")}})
		}
	}
	text := p.Table(rows)
	if len(weak) > 0 {
		text += "\n" + p.Paint(termtext.Bold, "WEAK DEFINITIONS") + "\n" + p.Table(weak)
	}
	return text + "\n" + r.summary() + "\n"
}

func (e entry) cells() []string {
	return []string{e.FullName(), e.Category.String(), e.Category.Level(), e.Category.Advice().String()}
}

func (r Report) worstFirst() []entry {
	return slices.SortedStableFunc(slices.Values(r.entries), func(a, b entry) int { return int(b.Category - a.Category) })
}

func (r Report) summary() string {
	counts := map[risk.Category]int{}
	for _, e := range r.entries {
		counts[e.Category]++
	}
	text, separator := termtext.Count(len(r.entries), "tool"), ": "
	for c := risk.Destructive; c >= risk.Read; c-- {
		if counts[c] > 0 {
			text += fmt.Sprintf("%s%d %v", separator, counts[c], c)
			separator = ", "
		}
	}
	if len(r.failed) > 0 {
		text += "; " + termtext.Count(len(r.failed), "server") + " could not be scanned"
	}
	return text
}
