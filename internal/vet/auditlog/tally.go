package auditlog

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/callgate/callgate"
)

// A Summary counts calls. A call of several rounds counts once, as its last round
// ended, and is pending if the logs do not hold its end.
type Summary struct {
	Calls      int    `json:"calls"`
	Outcomes   Counts `json:"outcomes"`
	Approved   int    `json:"approved"`
	FailedOpen int    `json:"failed_open"`
	Redactions int64  `json:"redactions"`

	// Handlers counts the calls that ran, by how they ended.
	Handlers Endings `json:"handlers"`

	// Previews are the subscriptions and completions that were allowed. They are in no other figure.
	Previews int `json:"previews"`

	// PendingRounds are the rounds that ended by asking the client for input.
	PendingRounds int `json:"pending_rounds"`

	First   time.Time `json:"first,omitzero"`
	Last    time.Time `json:"last,omitzero"`
	Untimed int       `json:"untimed"` // calls that are in no peak and not in the timeline

	// The busiest come first.
	Servers   []*Row `json:"servers"`
	Tools     []*Row `json:"tools"`
	Resources []*Row `json:"resources"`
	Prompts   []*Row `json:"prompts"`
	Grants    []*Row `json:"grants"`
	Rules     []*Row `json:"rules"`
	Causes    []*Row `json:"causes"`
	Labels    []*Row `json:"labels"`

	Timeline Timeline `json:"timeline"`

	// Approximate says which figures suffered from the bounds on memory.
	Approximate []string `json:"approximate,omitempty"`
}

// Endings has a number of calls for each way in which a handler can end a call.
type Endings struct {
	OK          int `json:"ok"`
	Failed      int `json:"failed"`
	Interrupted int `json:"interrupted"`
	Panicked    int `json:"panic"`
}

func (e *Endings) count(ending callgate.Ending) {
	switch ending {
	case callgate.Succeeded:
		e.OK++
	case callgate.Failed:
		e.Failed++
	case callgate.Interrupted:
		e.Interrupted++
	case callgate.Panicked:
		e.Panicked++
	}
}

func (e Endings) failures() int { return e.Failed + e.Interrupted + e.Panicked }

var outcomes = [...]callgate.Outcome{
	callgate.Allowed, callgate.Denied, callgate.Hidden, callgate.Limited, callgate.Unapproved,
	callgate.Withheld, callgate.Error, callgate.Pending,
}

func known(o callgate.Outcome) bool { return slices.Contains(outcomes[:], o) }

// Counts has a number of calls for each outcome.
type Counts [len(outcomes)]int

// Of returns the number for one outcome.
func (c Counts) Of(o callgate.Outcome) int { return c[slices.Index(outcomes[:], o)] }

func (c *Counts) count(o callgate.Outcome) { c[slices.Index(outcomes[:], o)]++ }

func (c Counts) total() (sum int) {
	for _, n := range c {
		sum += n
	}
	return sum
}

// MarshalJSON writes an object with every outcome as a key.
func (c Counts) MarshalJSON() ([]byte, error) {
	byName := map[callgate.Outcome]int{}
	for i, o := range outcomes {
		byName[o] = c[i]
	}
	return json.Marshal(byName)
}

// A Row counts the calls of one server, tool, resource, prompt, grant, rule or cause, or those that set one label.
type Row struct {
	Name     string `json:"name"`
	Calls    int    `json:"calls"`
	Outcomes Counts `json:"outcomes"`

	Failed     int   `json:"failed"` // the handler failed, was interrupted or panicked
	Redactions int64 `json:"redactions"`

	// Peak is a tool's most calls in one minute of the clock, and PeakAt is the first such minute.
	Peak   int       `json:"peak_per_minute,omitempty"`
	PeakAt time.Time `json:"peak_at,omitzero"`

	// The first and last of the tool's minutes whose counts were forgotten.
	forgotFrom, forgotTo int64
}

// A table has a row for each name, or for the busiest once there are too many.
type table struct {
	rows    map[string]*Row
	dropped bool
}

func (t *table) count(name string, r *record) *Row {
	if t.rows == nil {
		t.rows = map[string]*Row{}
	}
	row := t.rows[name]
	if row == nil {
		if len(t.rows) == 2*maxNames {
			for _, idle := range t.sorted()[maxNames:] {
				delete(t.rows, idle.Name)
				idle.Name = "" // Free the name, since tally.minutes may point to the row for a while.
			}
			t.dropped = true
		}
		row = &Row{Name: name, forgotTo: -1}
		t.rows[name] = row
	}
	row.Calls++
	row.Outcomes.count(r.Outcome)
	row.Redactions += int64(r.Redactions)
	if r.failed() {
		row.Failed++
	}
	return row
}

func (t *table) sorted() []*Row {
	rows := slices.AppendSeq([]*Row{}, maps.Values(t.rows))
	slices.SortFunc(rows, func(a, b *Row) int {
		if a.Calls != b.Calls {
			return b.Calls - a.Calls
		}
		return cmp.Compare(a.Name, b.Name)
	})
	return rows
}

// A tally is a Summary in the making.
type tally struct {
	Summary
	servers, tools, resources, prompts, grants, rules, causes, labels table

	periods periods

	minutes  recent[toolMinute, int]
	peaksLow bool

	waiting recent[string, record]   // by id, the last round of each call that has not ended
	ended   recent[string, struct{}] // in case a call's rounds come in the wrong order
	gaveUp  bool                     // a waiting call was counted as pending before the logs ended
}

type toolMinute struct {
	tool   *Row
	minute int64 // since 1970
}

func newTally() *tally {
	t := &tally{}
	t.ended.size = maxRounds
	t.waiting = recent[string, record]{size: maxRounds, forget: func(_ string, r record) {
		t.gaveUp = true
		t.addCall(r)
	}}
	t.minutes = recent[toolMinute, int]{size: maxMinutes, forget: func(k toolMinute, _ int) {
		if k.tool.forgotTo < 0 {
			k.tool.forgotFrom = k.minute
		}
		k.tool.forgotFrom, k.tool.forgotTo = min(k.tool.forgotFrom, k.minute), max(k.tool.forgotTo, k.minute)
	}}
	return t
}

func (t *tally) addRound(r record) {
	if r.Preview && r.Outcome == callgate.Allowed {
		t.Previews++
		return
	}
	if earlier, ok := t.waiting.get(r.ID); ok {
		r.Redactions += earlier.Redactions
	}
	if r.Outcome != callgate.Pending {
		t.waiting.delete(r.ID)
		t.ended.put(r.ID, struct{}{})
		t.addCall(r)
		return
	}
	t.PendingRounds++
	_, over := t.ended.get(r.ID)
	switch {
	case r.ID == "":
		t.addCall(r)
	case !over:
		t.waiting.put(r.ID, r)
	}
}

func (t *tally) addCall(r record) {
	t.Calls++
	t.Outcomes.count(r.Outcome)
	if r.Approved {
		t.Approved++
	}
	if r.FailedOpen {
		t.FailedOpen++
	}
	t.Redactions += int64(r.Redactions)
	t.Handlers.count(r.Handler)
	t.servers.count(r.Server, &r)
	t.grants.count(r.Grant, &r)
	if r.Rule != "" {
		t.rules.count(r.Rule, &r)
	}
	if r.Cause != "" {
		t.causes.count(r.Cause, &r)
	}
	for _, label := range r.Labels {
		t.labels.count(label, &r)
	}
	var called *Row
	switch {
	case r.Resource != "":
		called = t.resources.count(r.Resource, &r)
	case r.Prompt != "":
		called = t.prompts.count(r.Prompt, &r)
	default:
		called = t.tools.count(r.Tool, &r)
	}
	if r.Time.IsZero() {
		t.Untimed++
		return
	}

	at := r.Time.UTC()
	if t.First.IsZero() || at.Before(t.First) {
		t.First = at
	}
	if at.After(t.Last) {
		t.Last = at
	}
	t.periods.count(at, r.Outcome)
	t.countMinute(called, at.Truncate(time.Minute))
}

func (t *tally) countMinute(tool *Row, start time.Time) {
	key := toolMinute{tool, start.Unix() / 60}
	n, held := t.minutes.get(key)
	if !held && tool.forgotFrom <= key.minute && key.minute <= tool.forgotTo {
		t.peaksLow = true
	}
	n++
	t.minutes.put(key, n)
	if n > tool.Peak || n == tool.Peak && start.Before(tool.PeakAt) {
		tool.Peak, tool.PeakAt = n, start
	}
}

func (t *tally) summary() *Summary {
	gaveUp := t.gaveUp
	t.waiting.forgetAll()

	s := t.Summary
	s.Timeline = t.periods.timeline()
	noteIf := func(so bool, note string) {
		if so {
			s.Approximate = append(s.Approximate, note)
		}
	}
	rows := func(name string, from table) []*Row {
		noteIf(from.dropped, name+": there were too many to keep, so the least busy are missing and the others' counts may be low")
		return from.sorted()
	}
	s.Servers, s.Tools = rows("servers", t.servers), rows("tools", t.tools)
	s.Resources, s.Prompts = rows("resources", t.resources), rows("prompts", t.prompts)
	s.Grants, s.Rules = rows("grants", t.grants), rows("rules", t.rules)
	s.Causes, s.Labels = rows("causes", t.causes), rows("labels", t.labels)
	noteIf(t.peaksLow, "peaks: times are far out of order, so they may be low")
	noteIf(gaveUp, "pending: too many calls waited at once, so one that ended later may count twice")
	return &s
}
