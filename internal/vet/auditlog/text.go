package auditlog

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/vet/termtext"
)

const (
	minuteLayout = "2006-01-02 15:04"
	barWidth     = 50
)

// Text returns the report for a terminal, with at most top rows in a table.
func (r Report) Text(p termtext.Painter, top int) string {
	var parts []string
	if r.Enforced.Calls > 0 || r.DryRun.Calls == 0 {
		parts = r.Enforced.sections(p, top)
	}
	if r.DryRun.Calls > 0 {
		parts = append(parts, p.Paint(termtext.Yellow, "DRY RUN: what would have happened; these calls were not held to the policy")+"\n")
		parts = append(parts, r.DryRun.sections(p, top)...)
	}
	if r.BadTokens+r.Resets > 0 {
		parts = append(parts, termtext.Count(r.BadTokens, "request")+" with a bad token, "+termtext.Count(r.Resets, "reset")+"\n")
	}
	s := r.Skipped
	if total := s.Foreign + s.CutOff + s.TooLong + s.Newer; total > 0 {
		kinds := listCounts([]int{s.Foreign, s.CutOff, s.TooLong, s.Newer}, "foreign", "cut off", "above 1 MiB", "in a newer format")
		parts = append(parts, fmt.Sprintf("Skipped %s: %s\n", termtext.Count(total, "line"), kinds))
	}
	return strings.Join(parts, "\n")
}

// listCounts returns "3 a, 1 c", without the zeros.
func listCounts[S ~string](counts []int, labels ...S) string {
	var parts []string
	for i, n := range counts {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, labels[i]))
		}
	}
	return strings.Join(parts, ", ")
}

func (s *Summary) sections(p termtext.Painter, top int) []string {
	if s.Calls == 0 {
		return []string{"0 calls\n"}
	}
	head := termtext.Count(s.Calls, "call")
	if !s.First.IsZero() {
		head += fmt.Sprintf(" from %s to %s UTC", s.First.Format(time.DateTime), s.Last.Format(time.DateTime))
	}
	head += "\n" + listCounts(s.Outcomes[:], outcomes[:]...) + "\n"
	if more := listCounts([]int{s.Approved, s.FailedOpen, s.Untimed}, "approved on request", "uncounted while the store failed", "without a time"); more != "" {
		head += "Of all these, " + more + "\n"
	}
	if h := s.Handlers; h.failures() > 0 {
		head += "Of those that ran, " + listCounts([]int{h.Failed, h.Interrupted, h.Panicked}, "failed", "interrupted", "panicked") + "\n"
	}
	if s.Redactions > 0 {
		head += termtext.Count(int(s.Redactions), "redaction") + " in results\n"
	}
	for _, note := range s.Approximate {
		head += p.Paint(termtext.Yellow, "Approximate "+note) + "\n"
	}

	sections := []string{head}
	addTable := func(title string, rows []*Row) {
		if len(rows) > 0 {
			sections = append(sections, s.table(p, title, rows, top))
		}
	}
	if len(s.Servers) > 1 {
		addTable("SERVER", s.Servers)
	}
	addTable("TOOL", s.Tools)
	addTable("RESOURCE", s.Resources)
	addTable("PROMPT", s.Prompts)
	addTable("GRANT", s.Grants)
	addTable("RULE", s.Rules)
	addTable("CAUSE", s.Causes)
	addTable("LABEL SET", s.Labels)
	if len(s.Timeline.Periods) > 0 {
		sections = append(sections, s.Timeline.chart(p))
	}
	return sections
}

// table leaves out the columns that are zero in the whole summary.
func (s *Summary) table(p termtext.Painter, title string, rows []*Row, top int) string {
	header := []string{title, "CALLS"}
	for i, o := range outcomes {
		if s.Outcomes[i] > 0 {
			header = append(header, strings.ToUpper(string(o)))
		}
	}
	if s.Handlers.failures() > 0 {
		header = append(header, "FAILED")
	}
	if s.Redactions > 0 {
		header = append(header, "REDACTIONS")
	}
	if rows[0].Peak > 0 {
		header = append(header, "PEAK/MIN", "AT")
	}
	lines := []termtext.Row{{Style: termtext.Bold, Cells: header}}
	for _, row := range rows[:min(len(rows), top)] {
		cells := []string{displayName(row.Name, title), strconv.Itoa(row.Calls)}
		for i, n := range row.Outcomes {
			if s.Outcomes[i] > 0 {
				cells = append(cells, strconv.Itoa(n))
			}
		}
		if s.Handlers.failures() > 0 {
			cells = append(cells, strconv.Itoa(row.Failed))
		}
		if s.Redactions > 0 {
			cells = append(cells, strconv.FormatInt(row.Redactions, 10))
		}
		if row.Peak > 0 {
			cells = append(cells, strconv.Itoa(row.Peak), row.PeakAt.Format(minuteLayout))
		}
		lines = append(lines, termtext.Row{Cells: cells})
	}
	if len(rows) > top {
		return p.Table(lines) + fmt.Sprintf("and %d more\n", len(rows)-top)
	}
	return p.Table(lines)
}

// displayName quotes a name that could pass for another, or for several columns.
func displayName(name, title string) string {
	switch {
	case name == "" && title == "GRANT":
		return "(anonymous)"
	case name == "", name == "(anonymous)", name != strings.TrimSpace(name), strings.Contains(name, "  "), name[0] == '"':
		return strconv.Quote(name)
	}
	return name
}

func (t Timeline) chart(p termtext.Painter) string {
	most := 0
	for _, period := range t.Periods {
		most = max(most, period.Calls)
	}
	// Rounding up keeps a single call in sight.
	bar := func(mark string, calls int) string {
		return strings.Repeat(mark, (calls*min(most, barWidth)+most-1)/most)
	}
	layout := minuteLayout
	if t.Seconds >= day {
		layout = time.DateOnly
	}

	rows := []termtext.Row{{Style: termtext.Bold, Cells: []string{"EACH " + t.length(), "CALLS", "# allowed, x other"}}}
	for i, period := range t.Periods {
		if i > 0 && period.Start.Unix()-t.Periods[i-1].Start.Unix() > t.Seconds {
			rows = append(rows, termtext.Row{Cells: []string{"...", "0"}})
		}
		allowed := period.Outcomes.Of(callgate.Allowed)
		rows = append(rows, termtext.Row{Cells: []string{
			period.Start.Format(layout), strconv.Itoa(period.Calls), bar("#", allowed) + bar("x", period.Calls-allowed),
		}})
	}
	return p.Table(rows)
}

func (t Timeline) length() string {
	n, unit := t.Seconds/60, "minute"
	switch {
	case t.Seconds >= day:
		n, unit = t.Seconds/day, "day"
	case t.Seconds >= hour:
		n, unit = t.Seconds/hour, "hour"
	}
	return strings.ToUpper(strings.TrimPrefix(termtext.Count(int(n), unit), "1 "))
}
