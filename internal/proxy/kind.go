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

// isJudged reports whether requests of a method go through the guard.
func isJudged(method string) bool {
	_, ok := kinds[method]
	return ok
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
	if c.method == methodComplete {
		err = c.readCompletion()
	} else {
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
		c.name, err = fillTemplate(template, args, name.Unquote())
	default:
		err = errors.New(`ref.type must be "ref/prompt" or "ref/resource"`)
	}
	return err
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
		read := callgate.Call{Target: callgate.TargetResource, Tool: address.Unquote()}
		req := adapter.Request{Session: r.session, Preview: true}
		_, refusal := r.guard.Serve(r.ctx, read, req, func(context.Context, adapter.Admission) adapter.Result { return adapter.Result{} })
		if refusal != nil {
			return refusalAsError(x.id, refusal)
		}
	}
	return nil
}

// codeRefused is the error code of a refused resource or prompt, from the range that JSON-RPC leaves to servers.
const codeRefused = -32000

func refusalAsError(id value, refusal *callgate.Refusal) value {
	code := codeRefused
	switch refusal.Outcome {
	case callgate.Hidden:
		return newError(id, mcp.INVALID_PARAMS, refusal.Error())
	case callgate.Error:
		code = mcp.INTERNAL_ERROR
	}
	return newFailure(id, encode(object{"code": code, "message": refusal.Error(), "data": refusal.Meta()}))
}
