package auditlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/vet/loglines"
	"github.com/callgate/callgate/internal/vet/stage"
)

// Version is the format of callgate.LogTo that this package reads.
const Version = 1

// The "msg" of the records that the command adds to a log. They are about no call, and have no outcome.
const (
	BadToken = "bad token" // with "server", "from", and how many "requests" the line stands for
	Reset    = "reset"     // with "server", "grant", "session", and the "counters", "labels" and "remembered" that it cleared
)

// Bounds on what is remembered. Up to twice as many may be held.
const (
	maxNames   = 5_000  // rows of one table
	maxMinutes = 50_000 // pairs of a tool and a minute
	maxRounds  = 10_000 // calls that wait for another round, and calls that have ended
	maxText    = 256    // bytes of a name; the library logs fewer
	maxLabels  = 32     // of one call; the library logs no more
)

// A Report is what some logs hold.
type Report struct {
	Enforced *Summary `json:"enforced"`
	DryRun   *Summary `json:"dry_run"` // what would have happened
	Skipped  Skipped  `json:"skipped"`

	BadTokens int `json:"bad_tokens"` // requests that the gateway turned away
	Resets    int `json:"resets"`
}

// Skipped counts the lines that were not used. Blank lines are not counted.
type Skipped struct {
	Foreign int `json:"foreign"`  // not an audit record
	CutOff  int `json:"cut_off"`  // opens as a JSON object, and is not one
	TooLong int `json:"too_long"` // above 1 MiB
	Newer   int `json:"newer"`    // in a later version of the format
}

// A record is the part of an audit record that a report uses.
type record struct {
	Version  float64 `json:"callgate"`
	Time     stamp
	Msg      string
	Requests uint32

	ID, Server, Grant, Rule, Cause string
	Tool, Resource, Prompt         string

	Outcome    callgate.Outcome
	Handler    callgate.Ending
	Labels     []string
	Redactions uint32
	Approved   bool
	Preview    bool
	DryRun     bool `json:"dry_run"`
	FailedOpen bool `json:"failed_open"`
}

// failed reports whether the handler ran and ended badly.
func (r *record) failed() bool {
	return r.Handler == callgate.Failed || r.Handler == callgate.Interrupted || r.Handler == callgate.Panicked
}

// A stamp is a record's time. It is zero if the logger left the time out, or wrote
// it in a layout that is not known here. Such a record is still counted.
type stamp struct{ time.Time }

func (s *stamp) UnmarshalJSON(value []byte) error {
	if t, ok := stage.ParseTime(strings.Trim(string(value), `"`)); ok && t.Unix() >= 0 && t.Year() < 9999 {
		s.Time = t
	}
	return nil
}

// A Reader builds a [Report] from any number of logs, in any order.
type Reader struct {
	// Server, unless it is nil, leaves out the records of all other servers.
	Server *string

	enforced, dryRun *tally
	report           Report
}

// NewReader returns a Reader that has read nothing.
func NewReader() *Reader { return &Reader{enforced: newTally(), dryRun: newTally()} }

// Add reads a log to its end.
func (r *Reader) Add(log io.Reader) error {
	text, _, err := loglines.Decode(log)
	if err != nil {
		return err
	}
	lines := loglines.NewScanner(text)
	for lines.Scan() {
		if lines.Line[0] == '{' {
			r.addObject(lines.Line)
		} else {
			r.report.Skipped.Foreign++
		}
	}
	r.report.Skipped.TooLong += lines.TooLong
	return lines.Err()
}

// Report returns the result. The Reader must not be used afterwards.
func (r *Reader) Report() Report {
	r.report.Enforced, r.report.DryRun = r.enforced.summary(), r.dryRun.summary()
	return r.report
}

var recordStart = []byte(`{"time":`)

func (r *Reader) addObject(line []byte) {
	var rec record
	err := json.Unmarshal(line, &rec)
	_, broken := errors.AsType[*json.SyntaxError](err)
	switch {
	case broken:
		// After a crash in mid-line the next record lands on the same line. A client's
		// text cannot pose as its start, since JSON escapes the quotes in a string.
		if next := bytes.LastIndex(line, recordStart); next > 0 && json.Valid(line[next:]) {
			r.addObject(line[next:])
		}
		r.report.Skipped.CutOff++
	case rec.Version > Version:
		r.report.Skipped.Newer++
	case err != nil, rec.Version != Version, !known(rec.Outcome) && rec.Msg != BadToken && rec.Msg != Reset:
		r.report.Skipped.Foreign++
	case r.Server != nil && rec.Server != *r.Server:
	case rec.Msg == BadToken:
		r.report.BadTokens += int(rec.Requests)
	case rec.Msg == Reset:
		r.report.Resets++
	case rec.DryRun:
		r.dryRun.addRound(rec.clipped())
	default:
		r.enforced.addRound(rec.clipped())
	}
}

func (r record) clipped() record {
	for _, text := range []*string{&r.ID, &r.Server, &r.Grant, &r.Rule, &r.Cause, &r.Msg, &r.Tool, &r.Resource, &r.Prompt} {
		*text = clip(*text)
	}
	r.Labels = slices.Clone(r.Labels[:min(len(r.Labels), maxLabels)])
	for i, label := range r.Labels {
		r.Labels[i] = clip(label)
	}
	return r
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}
