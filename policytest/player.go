package policytest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/vet/stage"
	"github.com/callgate/callgate/internal/vet/termtext"
)

// A player plays the steps of one test.
type player struct {
	policy callgate.Evaluator
	stage  *stage.Stage
	tools  map[string]*stage.Tool
}

func newPlayer(policy callgate.Evaluator, tools map[string]*stage.Tool, opts *Options) *player {
	var store callgate.Store
	if opts.NewStore != nil {
		store = opts.NewStore()
	}
	return &player{policy, stage.New(policy, store, opts.Observe), tools}
}

// byName prepares tools. Of two with one name, the later counts.
func byName(tools []mcp.Tool) map[string]*stage.Tool {
	prepared := map[string]*stage.Tool{}
	for _, tool := range tools {
		call := callgate.NewCall(tool, nil)
		if tool.Meta != nil && tool.Meta.AdditionalFields[metaAnnotations] != nil {
			call.Annotations, _ = tool.Meta.AdditionalFields[metaAnnotations].(map[string]any)
		}
		definition := map[string]any{"name": tool.Name}
		for key, part := range map[string]map[string]any{"inputSchema": call.Schema, "outputSchema": call.OutputSchema, "annotations": call.Annotations} {
			if part != nil {
				definition[key] = part
			}
		}
		prepared[tool.Name] = stage.NewTool(definition)
	}
	return prepared
}

func (p *player) playAll(steps []Step) error {
	for i, step := range steps {
		if err := p.play(step); err != nil {
			return fmt.Errorf("%sstep %d: %w", step.place, i+1, err)
		}
	}
	return nil
}

func (p *player) play(step Step) error {
	call, err := p.call(step)
	if err != nil {
		return err
	}
	title := strings.TrimSpace(fmt.Sprintf("%q %s", call.Name, termtext.Shorten(string(call.Args), 500)))
	if fault := stage.Unlisted(p.tools, call); fault != "" && !step.Unlisted {
		return fmt.Errorf(`%s: %s; if that is meant, mark the step as "unlisted"`, title, fault)
	}
	if !step.At.IsZero() {
		p.stage.Now = step.At
	}
	p.stage.Now = p.stage.Now.Add(step.After)

	times := max(1, step.Times)
	for n := 1; n <= times; n++ {
		seen := p.stage.Play(call)
		want, got := step.mismatchInData(call, &seen)
		if outcome := step.mismatch(&seen); outcome != "" {
			want, got = outcome, p.describe(&seen)
		}
		switch {
		case want == "":
		case times == 1:
			return fmt.Errorf("%s: want %s, got %s", title, want, got)
		default:
			return fmt.Errorf("%s, call %d of %d: want %s, got %s", title, n, times, want, got)
		}
	}
	return nil
}

// call returns the step's call as it would arrive from a client.
func (p *player) call(step Step) (call *stage.Call, err error) {
	call = &stage.Call{
		Name: cmp.Or(step.Tool, step.Resource, step.Prompt), Tool: p.tools[step.Tool], Args: json.RawMessage(step.RawArgs),
		Caller: callgate.Caller{Grant: step.Grant, Session: step.Session, Claims: step.Claims}, Approve: step.Approve,
	}
	switch {
	case call.Name == "" || step.Want == "":
		return nil, errors.New("a step needs a Tool and a Want")
	case call.Name != step.Tool+step.Resource+step.Prompt:
		return nil, errors.New("a step takes only one of Tool, Resource and Prompt")
	case step.Resource != "" && (step.Args != nil || step.RawArgs != ""):
		return nil, errors.New("a Resource takes no arguments")
	case step.Args != nil && step.RawArgs != "":
		return nil, errors.New("a step takes Args or RawArgs, not both")
	case step.Resource != "":
		call.Target = callgate.TargetResource
	case step.Prompt != "":
		call.Target = callgate.TargetPrompt
	}
	call.Result = stage.Result(call.Target, call.Name, step.Result, step.Fail)
	if step.Args != nil {
		call.Args, err = json.Marshal(step.Args)
	}
	return call, err
}

// mismatch returns what the step wants of the decision and did not get, or "".
func (s *Step) mismatch(seen *stage.Seen) string {
	switch {
	case seen.Outcome != s.Want:
		return string(s.Want)
	case s.Asked != nil && *s.Asked && !seen.Asked:
		return "a person to be asked"
	case s.Asked != nil && !*s.Asked && seen.Asked:
		return "nobody to be asked"
	case s.Rule != "" && seen.Rule != s.Rule:
		return "the rule " + s.Rule
	case s.RetryAfter != 0 && seen.RetryAfter != s.RetryAfter:
		return "a wait of " + s.RetryAfter.String()
	case s.Reason != "" && (seen.Refusal == nil || !strings.Contains(seen.Refusal.Error(), s.Reason)):
		return fmt.Sprintf("a reason with %q", s.Reason)
	}
	return ""
}

// mismatchInData checks the handler's arguments and the reply. It describes the first difference, or returns two empty strings.
func (s *Step) mismatchInData(call *stage.Call, seen *stage.Seen) (want, got string) {
	if s.WantArgs != nil {
		want = "the handler to get " + string(jsonval.Encode(s.WantArgs))
		text := call.Args
		if seen.Admission.RawArgs != nil {
			text = seen.Admission.RawArgs
		}
		args, _ := jsonval.Decode(text) // no arguments are the same as empty ones
		switch {
		case !seen.Ran:
			return want, "no call of the handler"
		case jsonval.Equal(jsonval.OfObject(s.WantArgs), jsonval.OfObject(jsonval.Of(args).Object())) != jsonval.True:
			return want, string(text)
		}
	}
	for _, text := range s.Shows {
		if !seen.Shows(text) {
			return fmt.Sprintf("a reply that shows %q", text), seen.Reply()
		}
	}
	for _, text := range s.Hides {
		if seen.Shows(text) {
			return fmt.Sprintf("a reply that hides %q", text), seen.Reply()
		}
	}
	return "", ""
}

// describe says which rule decided a call, and why.
func (p *player) describe(seen *stage.Seen) string {
	text := string(seen.Outcome)
	switch {
	case seen.Err != nil:
		return text + ": " + seen.Err.Error()
	case seen.Approved:
		return text + " after approval for " + seen.Rule + p.place(seen.Rule)
	case seen.Refusal == nil:
		return text + ": no rule refused it"
	case seen.Rule != "":
		text += " by " + seen.Rule + p.place(seen.Rule)
	}
	return text + ": " + seen.Refusal.Error()
}

func (p *player) place(rule string) string {
	if policy, ok := p.policy.(*callgate.Policy); ok {
		for _, r := range policy.Rules() {
			if r.Name == rule {
				return fmt.Sprintf(" (%s:%d:%d)", r.File, r.Line, r.Column)
			}
		}
	}
	return ""
}
