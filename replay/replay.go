package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/vet/recording"
)

// Run plays recordings against a policy, and reports the calls that change: those that
// get another outcome, are no longer asked about, or have their result redacted differently.
//
// The calls go through a real guard that starts with empty counters and memory, and has
// the recorded clock, callers, answers and results. No handler runs and nobody is asked:
// a call that needs a yes, and did not get one then, is unapproved.
//
// The recordings may be in any order, and gzipped. They are read twice and not held
// in memory, so one that is a pipe or is compressed is copied to a temporary file.
// The options may be nil, and so may the policy if each server has one in [Options.Servers].
func Run(ctx context.Context, policy callgate.Evaluator, opts *Options, recordings ...io.Reader) (Report, error) {
	records, err := recording.Open(ctx, recordings...)
	if err != nil {
		return Report{}, err
	}
	defer records.Close()
	opts = cmp.Or(opts, &Options{})
	p, servers := newPlayer(ctx, policy, opts, records.Definitions), map[string]bool{}
	defer p.simulator.close()
	for r, err := range records.All {
		if err = cmp.Or(err, p.err, ctx.Err()); err != nil {
			return Report{}, err
		}
		if servers[r.Server] = true; policy == nil && opts.Servers[r.Server] == nil {
			return Report{}, fmt.Errorf("there are calls to the server %q, and no policy for it", r.Server)
		}
		p.schedule(r)
	}
	p.drain()
	for _, name := range slices.Sorted(maps.Keys(opts.Servers)) {
		if !servers[name] && p.Calls > 0 { // A misspelt name must not pass for a policy that changes nothing.
			return Report{}, fmt.Errorf("there are no calls to the server %q, only to %q", name, slices.Sorted(maps.Keys(servers)))
		}
	}
	p.UnreadableLines = records.Unreadable
	return p.report(), p.err
}

// A player begins and ends the recorded requests in order, and compares their outcomes.
type player struct {
	tally
	simulator *simulator
	onChange  func(Change) error
	err       error // from onChange

	refusals recording.Queue[*recording.Record] // not begun yet, by when they were refused
	running  recording.Queue[*trial]            // by when they ended

	waiting   map[string]*trial // by ID, the last round of each call that is to go on
	nextSweep time.Time
}

func newPlayer(ctx context.Context, policy callgate.Evaluator, opts *Options, definitions map[string]*recording.Definition) *player {
	return &player{
		tally: tally{groups: map[groupKey]*Group{}}, simulator: newSimulator(ctx, policy, opts, definitions), onChange: opts.OnChange,
		refusals: recording.Queue[*recording.Record]{Before: func(a, b *recording.Record) bool { return a.Judged().Before(b.Judged()) }},
		running:  recording.Queue[*trial]{Before: func(a, b *trial) bool { return a.Ended().Before(b.Ended()) }},
		waiting:  map[string]*trial{},
	}
}

// schedule plays a record, or holds it back. Records must come in the order of their times.
//
// When the guard judged two requests at once, the recording does not say which reached
// the store first. The order is chosen to match their outcomes. A refused request is played
// after those that arrived while it was judged, which may have taken its room. An admitted
// one is played after those that ended while it was judged, which may have made room.
func (p *player) schedule(r *recording.Record) {
	for p.refusals.Len() > 0 && !p.refusals.First().Judged().After(r.Time) {
		p.begin(p.refusals.Take())
	}
	switch r.Outcome {
	case callgate.Denied, callgate.Limited:
		p.endUntil(r.Time)
		p.refusals.Add(r)
	case callgate.Unapproved: // Its time in the guard was mostly the wait for an answer.
		p.endUntil(r.Time)
		p.begin(r)
	default:
		p.endUntil(r.Judged())
		p.begin(r)
	}
	if r.Time.After(p.nextSweep) {
		p.nextSweep = r.Time.Add(patience)
		p.giveUp(func(t *trial) bool { return t.Ended().Add(patience).Before(r.Time) })
	}
}

// drain plays what is left after the last record.
func (p *player) drain() {
	for p.refusals.Len() > 0 {
		p.begin(p.refusals.Take())
	}
	for p.running.Len() > 0 {
		p.end(p.running.Take())
	}
	p.giveUp(func(*trial) bool { return true })
}

func (p *player) begin(r *recording.Record) {
	t := &trial{Record: r}
	if earlier := p.waiting[r.ID]; earlier != nil {
		delete(p.waiting, r.ID)
		t.progress = earlier.progress
	}
	if t.now == "" && p.simulator.begin(t) {
		p.running.Add(t)
	} else {
		p.conclude(t)
	}
}

func (p *player) endUntil(now time.Time) {
	for p.running.Len() > 0 && !p.running.First().Ended().After(now) {
		p.end(p.running.Take())
	}
}

func (p *player) end(t *trial) {
	p.simulator.end(t)
	p.conclude(t)
}

func (p *player) conclude(t *trial) {
	if t.Outcome == callgate.Pending {
		p.waiting[t.ID] = t
	} else {
		p.compare(t)
	}
}

// patience is how long a call waits for its next round trip, before it counts as abandoned.
const patience = time.Hour

func (p *player) giveUp(on func(*trial) bool) {
	abandoned := slices.DeleteFunc(slices.Collect(maps.Values(p.waiting)), func(t *trial) bool { return !on(t) })
	slices.SortFunc(abandoned, func(a, b *trial) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) })
	for _, t := range abandoned {
		delete(p.waiting, t.ID)
		if t.now == "" && t.Ending == "" && t.ran {
			t.now = callgate.Allowed // Nobody answered the question, and now there is none.
		}
		t.now = cmp.Or(t.now, callgate.Pending)
		p.compare(t)
	}
}

// isUnreproduced reports whether a different outcome must be due to something that
// the recording lacks, because the same policy decided the call then.
func (p *player) isUnreproduced(t *trial) bool {
	if t.now == callgate.Limited || t.Outcome == callgate.Limited {
		return t.samePolicy() && !p.simulator.diverged // otherwise earlier calls may have spent differently
	}
	return t.samePolicy() && t.inexact()
}

// otherChange says how a call changes whose outcome does not, and by which rule if that is known.
func (t *trial) otherChange() (_ How, rule string) {
	// An approval without a rule was no longer needed when it came, as after a label has ended.
	if t.Approved && t.Rule != "" && t.ran && !t.event.Approved {
		return NotAsked, t.Rule
	}
	if t.now != callgate.Allowed || !t.ran {
		return "", ""
	}
	// The recording has the result as the client got it. So a rule that changed it then is known only by what it does.
	rules, changedBy := resultRules(&t.event)
	isNew := func(does string) bool { return !slices.Contains(t.ResultRules, does) }
	isGone := func(does string) bool { return !slices.Contains(rules, does) }
	switch {
	case slices.ContainsFunc(changedBy, isNew) && (t.ResultRules != nil || !t.samePolicy()):
		return RedactedDifferently, t.event.ChangedBy[0]
	case slices.ContainsFunc(t.ChangedBy, isGone), t.Changed && rules == nil:
		return RedactedDifferently, ""
	case t.Changed && t.ChangedBy == nil && !t.samePolicy(): // An early recording does not say which rule it was.
		t.unchecked = true
	}
	return "", ""
}

// compare counts a call, given its last round.
func (p *player) compare(t *trial) {
	p.Calls++
	if t.skipped {
		p.Skipped++
		return
	}
	change := Change{
		Tool: t.Tool, Was: t.Outcome, Now: t.now, Rule: t.nowRule, ID: t.ID, Time: t.Time,
		Server: t.Server, Grant: t.Grant, Session: t.Session, Target: t.Target, Args: json.RawMessage(t.Args), Inexact: t.inexact(),
	}
	switch t.now {
	case t.Outcome:
		change.How, change.Rule = t.otherChange()
	case callgate.Allowed:
		change.Rule = t.Rule
	}
	if t.unchecked {
		p.Unchecked++
	}
	switch {
	case t.now == t.Outcome && change.How == "":
		return
	case p.isUnreproduced(t):
		p.Unreproduced++
		return
	}
	p.add(change)
	if p.onChange != nil && p.err == nil {
		p.err = p.onChange(change)
	}
}
