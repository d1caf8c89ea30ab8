// Package stage plays calls through a real guard that has empty counters and memory.
// It stands in for the clock, the person who is asked, and the handler.
package stage

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
)

type object = map[string]any

// Start is the time at which every stage starts, a Monday.
var Start = time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)

// ParseTime reads a time in RFC 3339, also as logs and databases write it:
// with a space for the T, and without the colon in its offset.
func ParseTime(text string) (_ time.Time, ok bool) {
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, offset := range []string{"Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse("2006-01-02T15:04:05"+offset, strings.Replace(text, " ", "", 1)); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// A Stage is one guard. It plays one call at a time.
type Stage struct {
	Guard *callgate.Guard
	Now   time.Time

	approve bool
	seen    Seen // of the call in hand
}

// New returns a stage for a policy. The store and the observer may be nil.
func New(policy callgate.Evaluator, store callgate.Store, observe func(context.Context, callgate.Event)) *Stage {
	if store == nil {
		store = callgate.NewMemoryStore(nil)
	}
	s := &Stage{Now: Start}
	s.Guard = callgate.New(policy, &callgate.Options{
		Store: store,
		Now:   func() time.Time { return s.Now },
		Approve: func(_ context.Context, _ callgate.Call, d callgate.Decision) (bool, error) {
			s.seen.Asked, s.seen.Question = true, d
			return s.approve, nil
		},
		Observe: callgate.Observers(func(_ context.Context, e callgate.Event) { s.seen.Event = e }, observe),
		Logger:  slog.New(slog.DiscardHandler), // the event has any error

		StoreTimeout: time.Minute, // a busy machine must not change an outcome
	})
	return s
}

// A Call is a request, and how the person and the handler respond to it.
type Call struct {
	Target callgate.Target
	Name   string
	Tool   *Tool // nil if its definition is not known
	Args   json.RawMessage
	Caller callgate.Caller

	Approve bool
	Result  adapter.Result // see [Result]
}

// Seen is what came of a call.
type Seen struct {
	callgate.Event
	Refusal *callgate.Refusal

	Asked    bool
	Question callgate.Decision // that the person was asked about

	Ran       bool
	Admission adapter.Admission
	Changed   string // the result that the client gets in place of the handler's

	output string // the handler's
}

// Play makes a call.
func (s *Stage) Play(c *Call) Seen {
	s.approve, s.seen = c.Approve, Seen{Event: callgate.Event{Outcome: callgate.Allowed}}
	call, req := callgate.Call{Target: c.Target, Tool: c.Name, RawArgs: c.Args, Caller: c.Caller}, adapter.Request{}
	if c.Tool != nil {
		req.Tool = c.Tool.Tool
	}
	reply, refusal := s.Guard.Serve(context.Background(), call, req, func(_ context.Context, a adapter.Admission) adapter.Result {
		s.seen.Ran, s.seen.Admission, s.seen.output = true, a, c.Result.Output
		return c.Result
	})
	s.seen.Refusal, s.seen.Changed = refusal, reply.Output
	return s.seen
}

// Result returns a handler's value in the shape that MCP gives it. A string becomes one text block,
// and any other value one text block of JSON. For a tool, an object is also the structured content.
func Result(target callgate.Target, name string, value any, fail bool) adapter.Result {
	text, isText := value.(string)
	if written, isJSON := value.(jsonval.Text); isJSON {
		text = string(written)
	} else if !isText && value != nil {
		text = string(jsonval.Encode(value))
	}
	block := object{"type": "text", "text": text}
	var result object
	switch {
	case target != "" && fail: // a resource or a prompt fails with a JSON-RPC error
		return adapter.Result{Err: errors.New(text), Output: string(jsonval.Encode(object{"code": -32603, "message": text}))}
	case target == callgate.TargetResource:
		result = object{"contents": []any{object{"uri": name, "text": text}}}
	case target == callgate.TargetPrompt:
		result = object{"messages": []any{object{"role": "user", "content": block}}}
	case value == nil:
		result = object{"content": []any{}}
	case jsonval.Of(value).Kind == jsonval.Object:
		result = object{"content": []any{block}, "structuredContent": value}
	default:
		result = object{"content": []any{block}}
	}
	if fail {
		result["isError"] = true
	}
	return adapter.Result{IsError: fail, Output: string(jsonval.Encode(result))}
}

// Reply returns what the client got, as JSON.
func (s *Seen) Reply() string {
	switch {
	case s.Refusal != nil:
		return string(jsonval.Encode(object{"text": s.Refusal.Error(), "_meta": s.Refusal.Meta()}))
	case s.Changed != "":
		return s.Changed
	}
	return s.output
}

// Shows reports whether a client can read a text in the reply.
func (s *Seen) Shows(part string) bool {
	reply, _ := jsonval.Decode([]byte(s.Reply()))
	return slices.ContainsFunc(appendTexts(nil, reply, false), func(text string) bool { return strings.Contains(text, part) })
}

// appendTexts appends each text that a client can read in a decoded reply. JSON within a string counts
// both as written and decoded. The protocol's own keys and words do not count, but those of data do.
func appendTexts(texts []string, value any, isData bool) []string {
	switch value := value.(type) {
	case string:
		texts = append(texts, value)
		if inner, err := jsonval.Decode([]byte(value)); err == nil {
			texts = appendTexts(texts, inner, true)
		}
	case []any:
		for _, element := range value {
			texts = appendTexts(texts, element, isData)
		}
	case object:
		for key, member := range value {
			switch {
			case isData:
				texts = appendTexts(append(texts, key), member, true)
			case key == "structuredContent", key == "_meta":
				texts = appendTexts(texts, string(jsonval.Encode(member)), true)
			case key != "type" && key != "role":
				texts = appendTexts(texts, member, false)
			}
		}
	}
	return texts
}
