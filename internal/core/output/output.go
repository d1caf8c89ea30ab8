// Package output applies a policy's result rules to what an MCP server returns.
//
// It edits the JSON text instead of decoding it. So numbers keep their spelling,
// unknown members survive, and both values of a repeated key are searched.
// Beside the result it holds at most one decoded string and the new text.
package output

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// Shape says which message of the protocol an Output is.
type Shape uint8

// The shapes. Any but Error and Notice may also be a request for input.
const (
	Tool       Shape = iota // the result of tools/call
	Resource                // the result of resources/read
	Prompt                  // the result of prompts/get
	Completion              // the result of completion/complete
	Error                   // a JSON-RPC error object
	Notice                  // the params of a progress or log notification, or a task's status
)

// Rule is one entry of redact or, with none of Detect, Regex and Path set, a max_size.
type Rule struct {
	Name    string // the JSON Pointer to the rule in its policy
	Detect  detect.Set
	Regex   *regexp.Regexp
	Path    *args.Path
	MaxSize int
}

// Rules are all the rules for one result, from any number of blocks.
type Rules []Rule

// Withheld says why a result must not reach the client.
type Withheld struct {
	Rule  string
	Why   string // a sentence for the client, which never quotes the result
	Cause error  // the fault behind it, if any; it may quote the result
}

// Output is one result. It is not safe for concurrent use.
type Output struct {
	shape  Shape
	text   jsonval.Text // nil unless it is a JSON object
	texts  []string     // see Beside
	failed bool
	memo   *memo // nil for a small result
	asks   bool  // it is a request for input
	edited bool  // text is no longer what the server sent
}

// Parse reads a result, without copying it. One that is not a JSON object has no value, and any rule withholds it.
func Parse(shape Shape, text string, failed bool) Output {
	o := Output{shape: shape, failed: failed || shape == Error}
	v := jsonval.View(strings.Trim(text, " \t\r\n"))
	if len(v) > small {
		o.memo = new(memo)
	}
	r := jsonval.NewReader(v)
	defer r.Close()
	isError := false
	for key := range r.Items {
		switch contents(key) {
		case "isError":
			isError = r.Next().IsTrue()
		case "resultType":
			o.asks = r.Next().Is("input_required")
		}
	}
	if v.IsObject() && r.Finished() {
		o.text, o.failed = v, o.failed || isError
	}
	return o
}

// succeeded reports whether o is the final answer to a call that worked.
func (o Output) succeeded() bool { return o.text != nil && !o.failed && !o.asks && o.shape.isResult() }

// isResult reports whether rules that name a path expect to find it in this shape.
func (s Shape) isResult() bool { return s == Tool || s == Resource || s == Prompt }

// containerIn returns the JSON object or list that text consists of, or nil.
func containerIn(text string) jsonval.Text {
	if v := detect.JSONIn(text); !v.IsString() {
		return v
	}
	return nil
}

// Apply redacts the result and then bounds its size. It returns the new JSON text,
// or "" if nothing changed, and how many places it redacted. The scanner and the
// tool's output schema may be nil.
func (o Output) Apply(rules Rules, extra detect.Scanner, outputSchema map[string]any) (text string, changes Changes, w *Withheld) {
	if len(rules) == 0 && !o.edited {
		return "", Changes{}, nil
	}
	if len(rules) == 0 {
		return jsonval.Frozen(o.text), Changes{}, nil
	}
	defer func() {
		if p := recover(); p != nil {
			text, changes, w = "", Changes{}, uninspectable(rules[0].Name, fmt.Errorf("panic: %v", p))
		}
	}()
	if o.text == nil {
		return "", Changes{}, &Withheld{Rule: rules[0].Name, Why: "The result is not a JSON object."}
	}
	r, limit := redactor{extra: extra, shape: o.shape}, (*Rule)(nil)
	for i, rule := range rules {
		switch {
		case rule.Path != nil:
			r.paths = append(r.paths, pathRule{rule.Name, rule.Path.Steps})
		case rule.Detect != 0 || rule.Regex != nil:
			r.searches = append(r.searches, rule)
		case limit == nil || rule.MaxSize < limit.MaxSize:
			limit = &rules[i]
		}
	}
	after := r.redact(o)
	if r.withheld != nil {
		return "", Changes{}, r.withheld
	}
	if limit != nil {
		cut, w := after.cut(limit)
		if w != nil {
			return "", Changes{}, w
		}
		if cut != nil {
			after.text, after.texts, r.rules = cut, nil, append(r.rules, limit.Name)
		}
	}
	if len(r.rules) == 0 && !o.edited {
		return "", Changes{}, nil
	}
	if o.shape == Tool && outputSchema != nil {
		if err := checkSchema(o, after, outputSchema); err != nil {
			return "", Changes{}, &Withheld{r.rules[0], "Once redacted, the result would not fit the tool's output schema.", err}
		}
	}
	if o.texts != nil && after.texts == nil {
		after.text, after.texts = cutTexts(jsonval.Frozen(after.text))
	}
	return jsonval.Frozen(after.text), Changes{r.count, r.rules, after.texts}, nil
}

// HasContent reports whether a result has a text, a blob or structured content.
func (o Output) HasContent() (has bool) {
	o.eachPart(func(kind, jsonval.Text) { has = true })
	return has
}

// OnlyElicits reports whether a result has no content, and asks for nothing but the user's input.
func (o Output) OnlyElicits() bool {
	for key, member := range o.text.Members() {
		switch key.Unquote() {
		case "resultType", "requestState", "_meta":
		case "inputRequests":
			for _, request := range member.Members() {
				if !request.Get("method").Is("elicitation/create") {
					return false
				}
			}
		default:
			if !member.Missing() && string(member) != "[]" {
				return false
			}
		}
	}
	return o.text != nil
}

// Changes says what rules did to a result.
type Changes struct {
	Redactions int
	Rules      []string // those that redacted or cut something
	Texts      []string // the new texts of a result that had them beside it; later blocks have none
}

func uninspectable(rule string, cause error) *Withheld {
	return &Withheld{rule, "The result could not be inspected.", cause}
}
