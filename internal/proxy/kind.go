package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/uri"
)

// A kind says how the guard judges the requests of one method.
type kind struct {
	target    callgate.Target
	nameKey   string // the member of params that names the target
	takesArgs bool
	preview   bool // it is judged, but not charged
}

var kinds = map[string]kind{
	methodCall:      {nameKey: "name", takesArgs: true},
	methodPrompt:    {target: callgate.TargetPrompt, nameKey: "name", takesArgs: true},
	methodRead:      {target: callgate.TargetResource, nameKey: "uri"},
	methodSkill:     {target: callgate.TargetResource, nameKey: "uri"}, // Its result quotes the file.
	methodSubscribe: {target: callgate.TargetResource, nameKey: "uri", preview: true},
	methodComplete:  {preview: true}, // Its target is in params.ref.
}

// kindOf returns the kind of a judged method. One that the proxy does not know follows the policy's default.
func kindOf(method string) kind {
	if k, ok := kinds[method]; ok {
		return k
	}
	return kind{target: callgate.TargetMethod}
}

// isJudged reports whether messages of a method go through the guard.
func isJudged(method string) bool {
	_, ok := kinds[method]
	return ok || !slices.Contains(watched, method) && !slices.Contains(harmless, method)
}

// harmless are the methods that run and read nothing at the server.
var harmless = []string{
	methodPing, methodSetLevel, methodUnsubscribe,
	methodInitialized, methodCancelled, methodProgress, methodRootsChanged, methodTaskStatus, methodTaskNews,
}

// watched are the methods whose requests or responses the proxy judges or edits.
var watched = slices.Concat(slices.Collect(maps.Keys(kinds)), slices.Collect(maps.Keys(lists)), []string{
	methodInitialize, methodDiscover, methodListen, methodTaskGet, methodTaskResult, methodTaskCancel, methodTaskUpdate, methodTaskList,
})

// checkMethod refuses a message that a server might act on without the proxy having judged it.
func checkMethod(m *message) error {
	if slices.Contains(watched, m.method) {
		if !m.isRequest() {
			return fmt.Errorf("%s needs an id", m.method)
		}
		return nil
	}
	for _, method := range watched {
		if resembles([]byte(m.method), method) {
			return fmt.Errorf("the method could be taken for %s", method)
		}
	}
	return nil
}

// read finds the parts of the call's params that the guard needs.
func (c *call) read() error {
	fields := append(make([]field, 0, 4), field{"requestState", &c.state}, field{"inputResponses", &c.answers})
	if c.takesArgs {
		fields = append(fields, field{"arguments", &c.args})
	}
	var err error
	switch {
	case c.method == methodComplete:
		err = c.readCompletion()
	case c.target == callgate.TargetMethod:
		c.name, err = encode(c.method), pick(c.params, fields)
	default:
		err = pick(c.params, append(fields, field{c.nameKey, &c.name}))
	}
	switch {
	case err != nil:
		return fmt.Errorf("in params, %w", err)
	case !c.name.IsString():
		return fmt.Errorf("params.%s must be a string", c.nameKey)
	case !c.state.Missing() && !c.state.IsString():
		return errors.New("params.requestState must be a string")
	}
	return nil
}

// readCompletion finds the prompt or the resource that a completion is for, with the arguments given so far.
func (c *call) readCompletion() error {
	var ref, refType, prompt, template, given, args, argument, name, partial value
	err := errors.Join(
		pick(c.params, []field{{"ref", &ref}, {"context", &given}, {"argument", &argument}}),
		pick(ref, []field{{"type", &refType}, {"name", &prompt}, {"uri", &template}}),
		pick(given, []field{{"arguments", &args}}),
		pick(argument, []field{{"name", &name}, {"value", &partial}}),
	)
	switch {
	case err != nil:
	case refType.Is("ref/prompt"):
		c.target, c.nameKey, c.name, c.args = callgate.TargetPrompt, "ref.name", prompt, args
		if name.IsString() && args.Get(name.Unquote()) == nil {
			c.args = args.With(partial, name.Unquote())
		}
	case refType.Is("ref/resource"):
		c.target, c.nameKey = callgate.TargetResource, "ref.uri"
		c.completing = name.Unquote()
		c.name, err = fillTemplate(template, args, c.completing)
	default:
		err = errors.New(`ref.type must be "ref/prompt" or "ref/resource"`)
	}
	return err
}

// withoutHiddenSuggestions returns the answer to a template's completion without the resources that can never be read.
func (c *call) withoutHiddenSuggestions(m *message) *message {
	all := slices.Collect(m.result.Get("completion", "values").Elements())
	kept := slices.DeleteFunc(slices.Clone(all), func(suggestion value) bool {
		return !c.r.isReadable(uri.Suggested(c.name.Unquote(), c.completing, suggestion.Unquote()))
	})
	if len(kept) == len(all) {
		return m
	}
	// The total would count what was left out.
	return &message{result: m.result.With(jsonval.ListOf(kept), "completion", "values").With(nil, "completion", "total")}
}

// fillTemplate puts a completion's arguments into its URI template.
func fillTemplate(template, args value, completing string) (value, error) {
	if !template.IsString() || !args.Missing() && !args.IsObject() {
		return nil, errors.New("ref.uri must be a string, and context.arguments an object")
	}
	values := map[string]string{}
	for key, member := range args.Members() {
		_, repeated := values[key.Unquote()]
		if repeated || !member.IsString() {
			return nil, errors.New("each of context.arguments must be a string, and stand once")
		}
		values[key.Unquote()] = member.Unquote()
	}
	return encode(uri.Fill(template.Unquote(), values, completing)), nil
}

// judgeSubscriptions returns the refusal of a subscriptions/listen that names a resource which the caller may not read, or nil.
func (r *relay) judgeSubscriptions(x *exchange) value {
	var wanted, uris value
	err := errors.Join(pick(x.params, []field{{"notifications", &wanted}}), pick(wanted, []field{{"resourceSubscriptions", &uris}}))
	if err == nil && !uris.Missing() && !uris.IsList() {
		err = errors.New("resourceSubscriptions must be a list")
	}
	if err != nil {
		return newFault(x.id, mcp.INVALID_PARAMS, fmt.Errorf("in params, %w", err))
	}
	for address := range uris.Elements() {
		if !address.IsString() {
			return newFault(x.id, mcp.INVALID_PARAMS, errors.New("in params, resourceSubscriptions must hold strings"))
		}
		if refusal := r.preview(callgate.TargetResource, address.Unquote()); refusal != nil {
			return refusalAsError(x.id, refusal)
		}
	}
	return nil
}

// admitsNotification judges a notification whose method the proxy does not know. A server may act on one as on a request.
func (r *relay) admitsNotification(m *message) bool {
	return r.preview(callgate.TargetMethod, m.method) == nil
}

// preview judges something that has no result, and charges nothing for it.
func (r *relay) preview(target callgate.Target, name string) *callgate.Refusal {
	req := adapter.Request{Session: r.session, OverHTTP: r.web != nil, Preview: true}
	_, refusal := r.guard.Serve(r.ctx, callgate.Call{Target: target, Tool: name}, req, func(context.Context, adapter.Admission) adapter.Result {
		return adapter.Result{Output: "{}"}
	})
	return refusal
}

func refusalAsError(id value, refusal *callgate.Refusal) value {
	failure := object{"code": refusal.Code(), "message": refusal.Error()}
	if refusal.Outcome != callgate.Hidden {
		failure["data"] = refusal.Meta()
	}
	return newFailure(id, encode(failure))
}
