package main

import (
	"cmp"
	"encoding/json"
	"fmt"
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
			r.Labels = append(r.Labels, m.Name)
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
	if len(r.Remembered) > 0 {
		text += "Remembered: " + termtext.Line(strings.Join(r.Remembered, ", ")) + "\n"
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

func (r usageReport) clearedText() string {
	var lines []string
	for _, c := range r.Counters {
		lines = append(lines, fmt.Sprintf("Cleared the counter %q, which had spent %s of %s.", c.Counter, c.Spent, c.limit()))
	}
	for _, name := range r.Labels {
		lines = append(lines, fmt.Sprintf("Forgot the label %q.", name))
	}
	for _, name := range r.Remembered {
		lines = append(lines, fmt.Sprintf("Forgot the values remembered as %q.", name))
	}
	return termtext.Lines(cmp.Or(strings.Join(lines, "\n"), "There was nothing to clear. If you expected something, check --server and --grant.")) + "\n"
}
