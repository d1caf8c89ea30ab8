package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// A call is a request on its way through the guard, for a tool, a resource or a prompt.
type call struct {
	*exchange
	kind
	r *relay

	name, args, state, answers value
	completing                 string // the variable of a URI template that a completion is for

	// run sets these.
	answer   *message // the server's, before result rules
	response value    // the proxy's own, if the server gave no answer
	guarded  bool     // the client may see only what the guard has seen
	withheld bool     // the guard refused the call or withheld its result
	created  *task    // the task that the server answered with
	waited   int      // how often the client was told to wait for an approval
	held     int      // bytes counted in the relay's unread

	// Other messages wait for these, to keep their order.
	turnOver latch // the next call may go ahead
	replied  latch // the client has its response
}

// A cancellation is the client's notification, as the cause of a context's end.
type cancellation struct{ notice *message }

func (cancellation) Error() string { return "the client cancelled the call" }

func (r *relay) startCall(x *exchange) {
	ctx, cancel := context.WithCancelCause(r.ctx)
	x.judged, x.settled = make(latch), make(latch)
	c := &call{exchange: x, kind: kindOf(x.method), r: r, turnOver: make(latch), replied: make(latch)}
	ahead := x.from.lastTurn
	x.from.lastTurn = c.turnOver
	r.unsent.add(len(x.raw))
	x.stop = func(notice *message) {
		cancel(cancellation{notice})
		c.settled.waitAtMost(turnTimeout) // The next call may need this one's concurrency slot.
	}
	r.workers.spawn(func() {
		defer r.calls.Done()
		defer cancel(nil)
		response := c.serve(ctx, ahead)
		c.endJudging()
		if c.created != nil {
			response = r.settleTask(c.created, response, c.withheld)
		}
		c.endRules()
		c.settled.open()
		if _, cancelled := errors.AsType[cancellation](context.Cause(ctx)); cancelled {
			response = nil
		}
		c.reply(response)
	})
}

// endTurn lets the next call go ahead.
func (c *call) endTurn() {
	if !c.turnOver.isOpen() {
		c.turnOver.open()
		c.r.unsent.add(-len(c.raw))
	}
}

// endJudging records that the call has been sent to the server, or never will be.
func (c *call) endJudging() {
	c.endTurn()
	c.judged.open()
}

func (c *call) reply(response value) {
	c.r.end(c.exchange, response)
	c.r.unread.add(-c.held)
	c.held, c.answer = 0, nil // A slow client keeps the call in memory.
	c.replied.open()
}

// serve returns the response to the call. Calls are charged, and reach the
// server, in the order in which they came: each follows the one ahead.
func (c *call) serve(ctx context.Context, ahead latch) value {
	if err := c.read(); err != nil {
		ahead.waitAtMost(turnTimeout)
		return newFault(c.id, mcp.INVALID_PARAMS, err)
	}
	switch {
	case c.target == "":
		return c.serveListed(ctx, ahead, c.r.tools)
	case c.target == callgate.TargetPrompt && c.r.pins():
		return c.serveListed(ctx, ahead, c.r.prompts)
	}
	ahead.waitAtMost(turnTimeout)
	asked, req := c.request(nil)
	return c.respond(c.r.guard.Serve(ctx, asked, req, c.run))
}

// respond returns what the client gets after the guard's reply.
func (c *call) respond(reply adapter.Reply, refusal *callgate.Refusal) value {
	c.withheld = refusal != nil
	switch {
	case refusal != nil && c.r.ctx.Err() != nil:
		return newFault(c.id, mcp.INTERNAL_ERROR, c.ownCause(context.Cause(c.r.ctx)))
	case refusal != nil:
		return c.refused(refusal)
	case reply.Question != nil:
		return newResult(c.id, encode(object{
			"resultType": mcp.ResultTypeInputRequired, "requestState": reply.State,
			"inputRequests": object{adapter.QuestionID: object{"method": methodElicit, "params": reply.Question}},
		}))
	}
	if c.answer == nil {
		return c.response
	}
	return c.delivered(reply)
}

// delivered returns the server's answer with the guard's changes. If there are none, it is as the server wrote it.
func (c *call) delivered(reply adapter.Reply) value {
	m := c.answer
	key, body := m.body()
	if reply.Output != "" {
		body = jsonval.View(reply.Output)
	}
	var set [][2]value
	if c.method == methodSkill && body.Get("skill").IsObject() {
		set = append(set, [2]value{value(`"skill"`), c.r.withoutHiddenFiles(body.Get("skill"))})
	}
	if reply.State != "" {
		set = append(set, [2]value{value(`"requestState"`), encode(reply.State)})
	}
	if c.target != "" && key == "result" && isCacheable(body) {
		set = append(set, uncached...)
	}
	if m.raw != nil && reply.Output == "" && set == nil && (!c.guarded || m.bare && (m.result == nil) != (m.failure == nil)) {
		return m.withID(c.id)
	}
	return newResponse(c.id, key, body, set)
}

// request translates the call for the guard. The tool may be nil.
func (c *call) request(tool *adapter.Tool) (callgate.Call, adapter.Request) {
	asked := callgate.Call{Target: c.target, Tool: c.name.Unquote(), RawArgs: json.RawMessage(c.args)}
	req := adapter.Request{
		Tool: tool, Session: c.r.session, OverHTTP: c.r.web != nil, State: c.state.Unquote(),
		RoundsIntegers: true, Preview: c.preview, Asking: c.endTurn,
	}
	if c.token != nil {
		req.Waiting = c.keepWaiting
	}
	if given := c.answers.Get(adapter.QuestionID); given != nil {
		req.Answer = new(readAnswer(given))
	}
	if c.isModern() {
		req.AskInReply = showsForms(c.capabilities)
	} else if c.r.canAsk.Load() {
		req.Ask = c.ask
	}
	return asked, req
}

func showsForms(capabilities value) bool {
	elicitation := capabilities.Get("elicitation")
	return elicitation.IsObject() && (!elicitation.Get("form").Missing() || elicitation.Get("url").Missing())
}

func (c *call) ask(ctx context.Context, q adapter.Question) (adapter.Answer, error) {
	result, err := c.r.client.ask(ctx, methodElicit, encode(q), c.exchange)
	return readAnswer(result), err
}

func readAnswer(v value) (a adapter.Answer) {
	if json.Unmarshal(v, &a) != nil {
		return adapter.Answer{} // The zero answer is a no.
	}
	return a
}

// run sends an admitted call to the server, and lasts until the server has
// finished it or been told to stop.
func (c *call) run(ctx context.Context, a adapter.Admission) adapter.Result {
	r := c.r
	if ctx.Err() != nil {
		return c.interrupted(context.Cause(ctx))
	}
	c.guarded = a.WantsOutput && !r.Options.DryRun
	if c.guarded {
		c.beginRules(ctx)
	}
	compose := func(id value) value { return c.admitted(id, a) }
	c.mayHaveRun.Store(true)
	var status value // of the task, if the server answers with one
	sent, err := r.server.post(c.id, compose, c.exchange, func(m *message) {
		r.unread.add(len(m.raw))
		r.lastReply.Store(c.replied)
		if c.target == "" {
			status = taskIn(m.result)
		}
		c.answered.Store(status == nil)
	})
	c.endJudging()
	if err != nil {
		return c.interrupted(err)
	}
	r.runningCalls.Add(1)
	m, err := sent.wait(ctx)
	r.runningCalls.Add(-1)
	if err != nil {
		if cause, ok := errors.AsType[cancellation](err); ok {
			_ = r.server.send(cause.notice.cancelling(sent.id), c.exchange)
		} else if ctx.Err() != nil && r.ctx.Err() == nil {
			_ = r.server.send(newCancellation(sent.id, "The call ran longer than the policy allows."), c.exchange)
		}
		return c.interrupted(err)
	}
	c.held = len(m.raw)
	if status != nil {
		return c.runAsTask(ctx, status, m.withID(c.id), a.WantsOutput)
	}
	if c.completing != "" {
		m = c.withoutHiddenSuggestions(m)
	}
	c.answer = m
	return resultOf(m, a.WantsOutput)
}

// admitted returns the request as the server gets it.
func (c *call) admitted(id value, a adapter.Admission) value {
	request := c.r.forServer(c.exchange, id)
	if a.RawArgs != nil && c.takesArgs {
		request = request.With(value(a.RawArgs), "params", "arguments")
	}
	if !c.state.Is(a.State) {
		var state value
		if a.State != "" {
			state = encode(a.State)
		}
		request = request.With(state, "params", "requestState")
	}
	if a.DropAnswers {
		request = request.With(nil, "params", "inputResponses")
	}
	return request
}

// resultOf translates the server's response for the guard.
func resultOf(m *message, withOutput bool) (result adapter.Result) {
	output := m.result
	if !m.failure.Missing() {
		output, result.Err = m.failure, remoteError{m.failure}
	}
	if withOutput {
		result.Output = jsonval.Frozen(output) // A message is never written to.
	}
	if result.Err != nil {
		return result
	}
	for key, member := range output.Members() {
		switch string(key.UnquoteBytes()) {
		case "isError":
			result.IsError = member.IsTrue()
		case "resultType":
			result.NeedsInput = member.Is(string(mcp.ResultTypeInputRequired))
		case "requestState":
			result.State = member.Unquote()
		}
	}
	return result
}

// unfinished is the result of a call that may have run. The guard refunds nothing for it.
var unfinished = adapter.Result{Err: context.Canceled}

// ownCause adjusts the reason for which the relay stopped to this call. When the server
// rejects one request because the session has expired, others may already be running.
func (c *call) ownCause(cause error) error {
	if errors.Is(cause, errSessionExpired) && c.mayHaveRun.Load() {
		return errSessionLost
	}
	return cause
}

// interrupted ends a call that has no answer from the server.
func (c *call) interrupted(cause error) adapter.Result {
	cause = c.ownCause(cause)
	c.response = newFault(c.id, mcp.INTERNAL_ERROR, cause)
	if failure, ok := errors.AsType[*httpError](cause); ok && failure.notRun {
		return adapter.Result{Err: failure}
	}
	if errors.Is(cause, context.DeadlineExceeded) && c.target == "" {
		text := fmt.Sprintf("The call to %s was cancelled: it ran longer than the policy allows. Some of its work may have been done.", c.name)
		c.response = c.failed(text, nil)
	}
	return unfinished
}

func (c *call) refused(refusal *callgate.Refusal) value {
	if c.target == "" {
		return c.failed(refusal.Error(), refusal.Meta())
	}
	return refusalAsError(c.id, refusal)
}

// failed returns a tool result with isError.
func (c *call) failed(text string, meta object) value {
	result := object{"content": []object{{"type": "text", "text": text}}, "isError": true}
	if meta != nil {
		result["_meta"] = meta
	}
	switch {
	case c.isModern():
		result["resultType"] = mcp.ResultTypeComplete
	case c.created == nil && c.params.Get("task").IsObject():
		// Such a client accepts only a task, and reads the text when it fetches the task's result.
		result["task"] = c.r.addOwnTask(encode(result), text)
	}
	return newResult(c.id, encode(result))
}
