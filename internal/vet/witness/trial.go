package witness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/vet/stage"
	"github.com/callgate/callgate/internal/vet/termtext"
)

// A Test encodes as a test of a test file.
type Test struct {
	Name   string          `json:"name"`
	Policy json.RawMessage `json:"policy,omitempty"` // for a file that has several
	Tools  []object        `json:"tools,omitempty"`
	Steps  []Step          `json:"steps"`

	hasGivenTools bool // Tools are from [Options], and not made up
}

// A Step encodes as a step of a test file.
type Step struct {
	Tool     string `json:"tool,omitempty"`
	Resource string `json:"resource,omitempty"`
	Prompt   string `json:"prompt,omitempty"`
	Args     object `json:"args,omitempty"`
	Unlisted bool   `json:"unlisted,omitempty"`

	Grant   string    `json:"grant,omitempty"`
	Session string    `json:"session,omitempty"`
	Claims  object    `json:"claims,omitempty"`
	At      time.Time `json:"at,omitzero"`
	After   duration  `json:"after,omitempty"`
	Times   int       `json:"times,omitempty"`

	Approve bool `json:"approve,omitempty"`
	Fail    bool `json:"fail,omitempty"`
	Result  any  `json:"result,omitempty"`

	Want  callgate.Outcome `json:"want"`
	Asked *bool            `json:"asked,omitempty"`
	Shows []string         `json:"shows,omitempty"`
	Hides []string         `json:"hides,omitempty"`

	scope *scope
	draft draft
}

func (s *Step) name() string { return s.Tool + s.Resource + s.Prompt }

type duration time.Duration

func (d duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (s *scope) step(d draft) Step {
	step := Step{Result: d["result"], scope: s, draft: d}
	step.Grant, _ = d["grant"].(string)
	step.Claims, _ = d["claims"].(object)
	if step.At, _ = d["at"].(time.Time); step.At.Equal(stage.Start) {
		step.At = time.Time{}
	}
	switch s.target {
	case callgate.TargetResource:
		step.Resource = s.nameIn(d)
		return step
	case callgate.TargetPrompt:
		step.Prompt = s.nameIn(d)
	default:
		step.Tool = s.nameIn(d)
	}
	step.Args, _ = d["args"].(object)
	return step
}

// A pair is a guard for each policy.
type pair struct {
	base, next *stage.Stage
	tools      map[string]*stage.Tool
}

// newPair returns new guards, with the tools that some steps need.
func (c *comparison) newPair(steps []Step) *pair {
	p := &pair{stage.New(c.basePolicy.Policy, nil, nil), stage.New(c.nextPolicy.Policy, nil, nil), map[string]*stage.Tool{}}
	drafts := map[string]draft{}
	for _, step := range steps {
		drafts[step.Tool] = merge(step.draft, drafts[step.Tool])
		if tool := step.scope.toolIn(drafts[step.Tool]); tool != nil {
			p.tools[step.Tool] = tool
		}
	}
	return p
}

// move moves both clocks as a step says.
func (p *pair) move(step *Step) {
	p.next.Now = cmp.Or(step.At, p.next.Now).Add(time.Duration(step.After))
	p.base.Now = p.next.Now
}

func (p *pair) call(step *Step) *stage.Call {
	s := step.scope
	call := &stage.Call{Target: s.target, Name: step.name(), Tool: cmp.Or(s.tool, p.tools[step.Tool]), Approve: true}
	claims, _ := plain(step.Claims).(object)
	call.Caller = callgate.Caller{Grant: step.Grant, Session: step.Session, Claims: claims}
	if call.Result = stage.Result(s.target, call.Name, plain(step.Result), step.Fail); len(step.Args) > 0 {
		call.Args = json.RawMessage(jsonval.Encode(step.Args))
	}
	return call
}

// play makes a step's calls under both policies. It fails if one of them ends otherwise than the one before.
func (p *pair) play(step *Step) (base, next stage.Seen, ok bool) {
	p.move(step)
	call := p.call(step)
	for i := range max(1, step.Times) {
		lastBase, lastNext := base.Outcome, next.Outcome
		if base, next = p.base.Play(call), p.next.Play(call); i > 0 && (base.Outcome != lastBase || next.Outcome != lastNext) {
			return base, next, false
		}
	}
	return base, next, true
}

// A trial is steps that both guards have played, of which the next policy admitted more.
type trial struct {
	*comparison
	*pair
	steps      []Step
	difference difference
}

// A difference is how the last call went better under the next policy, worded for Looser and for Stricter.
type difference map[Direction]string

var (
	ran     = difference{Looser: "now runs", Stricter: "no longer runs"}
	agreed  = difference{Looser: "now runs if approved", Stricter: "can no longer be approved"}
	unasked = difference{Looser: "now runs without approval", Stricter: "now needs approval"}
	shown   = difference{Looser: "now shows more of its result", Stricter: "now shows less of its result"}
)

// try plays steps, and returns a trial if they are a witness, and else nil. The marker,
// unless it is empty, is a text that the base policy may take out of the last result.
func (c *comparison) try(steps []Step, marker string) *trial {
	t := &trial{comparison: c, pair: c.newPair(steps), steps: slices.Clone(steps)}
	for i := range t.steps {
		step := &t.steps[i]
		base, next, ok := t.play(step)
		isLast := i == len(steps)-1
		if !ok || !next.Ran || !base.Ran && !isLast || base.Err != nil || next.Err != nil || base.Rule == "(arguments)" {
			return nil
		}
		updated := next
		if c.direction == Stricter {
			updated = base
		}
		step.Want, step.Approve = updated.Outcome, base.Asked || next.Asked
		if step.Times == 1 {
			step.Times = 0
		}
		switch {
		case !isLast:
		case marker != "" && (!next.Shows(marker) || base.Shows(marker) || !base.Ran):
			return nil
		case marker != "" && c.direction == Looser:
			t.difference, step.Shows = shown, []string{marker}
		case marker != "":
			t.difference, step.Hides = shown, []string{marker}
		case !base.Ran && next.Asked:
			t.difference = agreed
		case !base.Ran:
			t.difference = ran
		case base.Asked && !next.Asked:
			t.difference, step.Asked = unasked, &updated.Asked
		case base.Outcome == callgate.Withheld && next.Outcome == callgate.Allowed:
			t.difference = shown
		default:
			return nil
		}
	}
	return t
}

func (t *trial) test(name string) *Test {
	test := &Test{Name: name, Steps: t.steps, hasGivenTools: len(t.Tools) > 0}
	for _, name := range slices.Sorted(maps.Keys(t.tools)) {
		test.Tools = append(test.Tools, t.tools[name].Definition)
	}
	for i := range t.steps {
		t.steps[i].Unlisted = stage.Unlisted(t.tools, t.call(&t.steps[i])) != ""
	}
	return test
}

// summary says in a line what the trial shows.
func (t *trial) summary(d doubt) string {
	last, before := t.steps[len(t.steps)-1], t.steps[:len(t.steps)-1]
	text := last.name() + " " + t.difference[t.direction]
	var values []string
	for _, path := range subjects(d.broken) {
		name, found := strings.TrimPrefix(path.Text, "args."), last.scope.valuesAt(last.draft, path)
		switch {
		case path.From(args.FromMemory, args.FromToolName), path.From(args.FromArgs) && last.Resource != "":
		case path.From(args.FromHour, args.FromWeekday):
			values = append(values, "the clock at "+cmp.Or(last.At, stage.Start).Format("Monday 15:04 MST"))
		case len(found) == 0 && len(subjects(d.broken)) <= 3:
			values = append(values, "no usable "+name)
		case len(found) > 0:
			values = append(values, name+" "+termtext.Shorten(string(jsonval.Encode(found[len(found)-1])), 60))
		}
	}
	if values = slices.Compact(values); len(values) > 0 {
		text += " with " + strings.Join(values, " and ")
	}
	calls, names := 0, []string{}
	for _, step := range before {
		if name := step.name(); !slices.Contains(names, name) {
			names = append(names, name)
		}
		calls += max(1, step.Times)
	}
	if calls > 0 {
		text += fmt.Sprintf(" after %s to %s", termtext.Count(calls, "call"), strings.Join(names, " and "))
	}
	return text
}
