package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/vet/termtext"
)

// A usageReport is what usage found, or what reset cleared.
type usageReport struct {
	Counters   []counterReport `json:"counters"`
	Labels     []string        `json:"labels"`
	Remembered []string        `json:"remembered"`
	Omitted    []string        `json:"omitted"`

	LabelsEndAt map[string]time.Time `json:"labels_end_at"`
	Bound       boundReport          `json:"bound"`

	now time.Time
}

// A boundReport is a store.Bound.
type boundReport struct {
	Counters    int `json:"counters"`
	MaxCounters int `json:"max_counters"`
	Values      int `json:"values"`
	MaxValues   int `json:"max_values"`
}

func (b boundReport) isEmpty() bool { return b.Counters+b.Values == 0 }

func (b boundReport) String() string {
	of := func(n, most int) string {
		if most == 0 {
			return strconv.Itoa(n)
		}
		return fmt.Sprintf("%d of %d", n, most)
	}
	return of(b.Counters, b.MaxCounters) + ` counters for sessions and "per" values, and ` + of(b.Values, b.MaxValues) + " remembered values"
}

type counterReport struct {
	Counter  string         `json:"counter"`
	Spent    json.Number    `json:"spent"`
	Max      json.Number    `json:"max"`
	Left     json.Number    `json:"left"`
	Kind     callgate.Kind  `json:"kind"`
	Window   string         `json:"window"`
	Scope    callgate.Scope `json:"scope"`
	Per      string         `json:"per,omitempty"`
	Rule     string         `json:"rule"`
	ResetsAt time.Time      `json:"resets_at,omitzero"`

	share    float64 // of the maximum that is spent
	resetsIn time.Duration
}

func newUsageReport(usage callgate.Usage, now time.Time) usageReport {
	r := usageReport{Counters: []counterReport{}, Labels: []string{}, Remembered: []string{}, Omitted: append([]string{}, usage.Omitted...)}
	r.LabelsEndAt, r.Bound, r.now = map[string]time.Time{}, boundReport(usage.Bound), now
	number := func(a callgate.Amount) json.Number { return json.Number(a.String()) }
	for _, c := range usage.Counters {
		row := counterReport{
			Counter: c.Key.Counter, Spent: number(c.Spent), Max: number(c.Max), Left: number(max(0, c.Max-c.Spent)),
			Kind: c.Key.Kind, Window: policyfile.WindowName(c.Key.Window), Scope: c.Key.Scope, Per: c.Key.Per, Rule: c.Rule, share: 1,
		}
		if c.Spent < c.Max {
			row.share = float64(c.Spent) / float64(c.Max)
		}
		if c.Spent > 0 {
			row.ResetsAt, row.resetsIn = now.Add(c.ResetsIn).Round(time.Second).UTC(), max(time.Second, c.ResetsIn.Round(time.Second))
		}
		r.Counters = append(r.Counters, row)
	}
	for _, m := range usage.Memory {
		if m.Labelled {
			r.Labels, r.LabelsEndAt[m.Name] = append(r.Labels, m.Name), now.Add(m.EndsIn).Round(time.Second).UTC()
		}
		if m.Remembered {
			r.Remembered = append(r.Remembered, m.Name)
		}
	}
	return r
}

func (r usageReport) counterNames() []string {
	names := []string{}
	for _, c := range r.Counters {
		names = append(names, c.Counter)
	}
	return names
}

func (r usageReport) text(p termtext.Painter) string {
	text := "No counters.\n"
	if len(r.Counters) > 0 {
		rows := []termtext.Row{{Style: termtext.Bold, Cells: []string{"COUNTER", "USED", "SPENT", "LEFT", "RESETS IN", "LIMIT"}}}
		for _, c := range r.Counters {
			rows = append(rows, c.row())
		}
		text = p.Table(rows)
	}
	text += "\nLabels: " + termtext.Line(cmp.Or(strings.Join(r.Labels, ", "), "none")) + "\n"
	for _, name := range r.Labels {
		end := r.LabelsEndAt[name]
		text += fmt.Sprintf("  %s ends in %v, at %s\n", termtext.Line(name), max(time.Second, end.Sub(r.now).Round(time.Second)), end.Format(time.RFC3339))
	}
	if len(r.Remembered) > 0 {
		text += "Remembered: " + termtext.Line(strings.Join(r.Remembered, ", ")) + "\n"
	}
	if !r.Bound.isEmpty() {
		text += "Bound: " + r.Bound.String() + "\n"
	}
	if b := r.Bound; b.MaxCounters > 0 && b.Counters >= b.MaxCounters {
		text += p.Paint(termtext.Red, "The grant is at its bound, so a call that needs a new counter is refused. A reset frees it.") + "\n"
	}
	return text
}

func (c counterReport) row() termtext.Row {
	const width = 10
	filled, resets := int(c.share*width), "-"
	if c.resetsIn > 0 {
		filled, resets = max(1, filled), c.resetsIn.String()
	}
	bar := "[" + strings.Repeat("#", filled) + strings.Repeat(".", width-filled) + "]"
	row := termtext.Row{Cells: []string{c.Counter, bar, string(c.Spent), string(c.Left), resets, c.limit()}}
	switch {
	case c.share == 1:
		row.Style = termtext.Red
	case c.share >= 0.8:
		row.Style = termtext.Yellow
	}
	return row
}

func (c counterReport) limit() string {
	switch c.Kind {
	case callgate.Concurrent:
		return fmt.Sprintf("%s at a time (scope %s)", c.Max, c.Scope)
	case callgate.Bucket:
		return fmt.Sprintf("%s at once (bucket, scope %s)", c.Max, c.Scope)
	}
	return fmt.Sprintf("%s per %s (%s, scope %s)", c.Max, c.Window, c.Kind, c.Scope)
}

func (r usageReport) clearedText(preview bool) string {
	cleared, forgot, freed := "Cleared", "Forgot", "Freed"
	if preview {
		cleared, forgot, freed = "Would clear", "Would forget", "Would free"
	}
	var lines []string
	for _, c := range r.Counters {
		lines = append(lines, fmt.Sprintf("%s the counter %q, which had spent %s of %s.", cleared, c.Counter, c.Spent, c.limit()))
	}
	for _, name := range r.Labels {
		lines = append(lines, fmt.Sprintf("%s the label %q.", forgot, name))
	}
	for _, name := range r.Remembered {
		lines = append(lines, fmt.Sprintf("%s the values remembered as %q.", forgot, name))
	}
	if lines == nil && !r.Bound.isEmpty() {
		lines = append(lines, freed+" the grant's bound.")
	}
	return termtext.Lines(cmp.Or(strings.Join(lines, "\n"), "There was nothing to clear. If you expected something, check --server, --grant and --grants.")) + "\n"
}
