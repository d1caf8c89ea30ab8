package policytest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
)

type object = map[string]any

// An exchange is what the handler and the client saw of one call.
type exchange struct {
	ran     bool
	args    json.RawMessage
	refusal *callgate.Refusal
	reply   string // as JSON
}

// exchange plays the adapter and the handler for one call.
func (p *player) exchange(step *Step, call callgate.Call) (x exchange) {
	p.event = callgate.Event{Outcome: callgate.Allowed} // a resource or a prompt that is not judged causes no event
	reply, refusal := p.guard.Serve(context.Background(), call, adapter.Request{}, func(_ context.Context, a adapter.Admission) adapter.Result {
		x.ran, x.args = true, call.RawArgs
		if a.RawArgs != nil {
			x.args = a.RawArgs
		}
		result := step.handlerResult()
		x.reply = result.Output
		return result
	})
	x.refusal = refusal
	if x.refusal != nil {
		x.reply = string(jsonval.Encode(object{"text": x.refusal.Error(), "_meta": x.refusal.Meta()}))
	} else if reply.Output != "" {
		x.reply = reply.Output
	}
	return x
}

// handlerResult returns the step's Result in the shape that MCP gives it.
func (s *Step) handlerResult() adapter.Result {
	text, isText := s.Result.(string)
	if !isText && s.Result != nil {
		text = string(jsonval.Encode(s.Result))
	}
	block := object{"type": "text", "text": text}
	var result object
	switch {
	case s.Tool == "" && s.Fail: // a resource or a prompt fails with a JSON-RPC error
		return adapter.Result{Err: errors.New(text), Output: string(jsonval.Encode(object{"code": -32603, "message": text}))}
	case s.Resource != "":
		result = object{"contents": []any{object{"uri": s.Resource, "text": text}}}
	case s.Prompt != "":
		result = object{"messages": []any{object{"role": "user", "content": block}}}
	case s.Result == nil:
		result = object{"content": []any{}, "isError": s.Fail}
	case jsonval.Of(s.Result).Kind == jsonval.Object:
		result = object{"content": []any{block}, "structuredContent": s.Result, "isError": s.Fail}
	default:
		result = object{"content": []any{block}, "isError": s.Fail}
	}
	return adapter.Result{IsError: s.Fail, Output: string(jsonval.Encode(result))}
}

// mismatchInData checks the handler's arguments and the reply. It describes the first difference, or returns two empty strings.
func (s *Step) mismatchInData(x exchange) (want, got string) {
	if s.WantArgs != nil {
		want = "the handler to get " + string(jsonval.Encode(s.WantArgs))
		args, _ := jsonval.Decode(x.args) // no arguments are the same as empty ones
		switch {
		case !x.ran:
			return want, "no call of the handler"
		case jsonval.Equal(jsonval.OfObject(s.WantArgs), jsonval.OfObject(jsonval.Of(args).Object())) != jsonval.True:
			return want, string(x.args)
		}
	}
	if len(s.Shows)+len(s.Hides) == 0 {
		return "", ""
	}
	reply, _ := jsonval.Decode([]byte(x.reply))
	texts := appendTexts(nil, reply, false)
	has := func(part string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, part) })
	}
	for _, text := range s.Shows {
		if !has(text) {
			return fmt.Sprintf("a reply that shows %q", text), x.reply
		}
	}
	for _, text := range s.Hides {
		if has(text) {
			return fmt.Sprintf("a reply that hides %q", text), x.reply
		}
	}
	return "", ""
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
