package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
)

// A call is a tools/call on its way through the guard.
type call struct {
	*exchange
	p *proxy

	tool, args, state, answers, meta value

	// The points that other messages stay behind.
	passed  latch // the next call may take its turn
	judged  latch // it has been sent to the server, or never will be
	settled latch // the guard has freed its slots
	replied latch // the client has its response
}

// A cancellation is the client's notification, as the cause of a context's end.
type cancellation struct{ notice *message }

func (cancellation) Error() string { return "the client cancelled the call" }

func (p *proxy) startCall(x *exchange) {
	ctx, cancel := context.WithCancelCause(p.ctx)
	c, ahead := &call{exchange: x, p: p}, p.lastUp
	p.lastUp = &c.passed
	p.judging.Add(1)
	x.stop = func(notice *message) {
		cancel(cancellation{notice})
		c.settled.follow() // the next call may need this one's slot
	}
	p.spawn(func() {
		defer p.calls.Done()
		defer cancel(nil)
		response := c.serve(ctx, ahead)
		c.endJudging()
		c.settled.open()
		if _, cancelled := errors.AsType[cancellation](context.Cause(ctx)); cancelled {
			response = nil
		}
		c.reply(response)
	})
}

func (c *call) endJudging() {
	if c.passed.open(); c.judged.open() {
		c.p.judging.Done()
	}
}

func (c *call) reply(response value) {
	c.p.end(c.exchange, response)
	c.replied.open()
}

// spawn is a go statement that keeps one goroutine for the next call. Growing
// a new stack costs as much as judging the call.
func (p *proxy) spawn(job func()) {
	select {
	case p.spare <- job:
		return
	default:
	}
	go func() {
		for job(); p.hasSpare.CompareAndSwap(false, true); job() {
			select {
			case job = <-p.spare:
				p.hasSpare.Store(false)
			case <-p.ctx.Done():
				return
			}
		}
	}()
}

// serve returns the response to the call.
func (c *call) serve(ctx context.Context, ahead *latch) value {
	if err := c.read(); err != nil {
		ahead.follow()
		return newFault(c.id, mcp.INVALID_PARAMS, err)
	}
	p := c.p
	tool, listed, err := p.tools.find(ctx, c.tool.text(), c.meta)
	ahead.follow() // calls are charged, and reach the server, in the order in which they came
	req := c.request(tool)
	if !listed && !p.dryRun {
		p.guard.ReportNotFound(ctx, req)
		return c.notFound(err)
	}
	var response value
	reply := p.guard.Serve(ctx, req, func(ctx context.Context, a callgate.Admission) (result callgate.Result) {
		response, result = c.run(ctx, a)
		return result
	})
	switch r := reply.Refusal; {
	case r != nil && r.Outcome == callgate.Hidden:
		// A missing tool makes the proxy list again, and the two must not differ even in that.
		c.passed.open()
		_, err := p.tools.refresh(ctx, c.meta, func(*listing) bool { return false })
		return c.notFound(err)
	case r != nil && p.ctx.Err() != nil:
		return newFault(c.id, mcp.INTERNAL_ERROR, errServerGone)
	case r != nil:
		return c.failed(r.Error(), r.Meta())
	case reply.Question != nil:
		return newResult(c.id, encode(object{
			"resultType": mcp.ResultTypeInputRequired, "requestState": reply.State,
			"inputRequests": object{callgate.QuestionID: object{"method": methodElicit, "params": reply.Question}},
		}))
	case reply.State != "":
		return response.with(encode(reply.State), "result", "requestState")
	}
	return response
}

func (c *call) read() error {
	err := pick(c.params, []field{
		{"name", &c.tool}, {"arguments", &c.args}, {"requestState", &c.state}, {"inputResponses", &c.answers},
	})
	switch c.meta = c.params.get("_meta"); {
	case err != nil:
		return fmt.Errorf("in params, %w", err)
	case !c.tool.isString():
		return errors.New("params.name must be a string")
	case !c.state.missing() && !c.state.isString():
		return errors.New("params.requestState must be a string")
	}
	return nil
}

// request translates the call for the guard, which holds Args against RawArgs, or decodes those if Args is nil.
func (c *call) request(tool callgate.Call) callgate.Request {
	req := callgate.Request{Call: tool, Session: c.p.session, State: c.state.text()}
	req.Call.Tool, req.Call.Args, req.Call.RawArgs = c.tool.text(), c.args.flat(), json.RawMessage(c.args)
	if given := c.answers.get(callgate.QuestionID); given != nil {
		req.Answer = new(readAnswer(given))
	}
	if isModern(c.meta) {
		req.AskInReply = showsForms(c.meta.get(mcp.MetaKeyClientCapabilities))
		return req
	}
	c.p.mu.Lock()
	defer c.p.mu.Unlock()
	if c.p.canAsk {
		req.Ask = c.ask
	}
	return req
}

func showsForms(capabilities value) bool {
	elicitation := capabilities.get("elicitation")
	return elicitation.isObject() && (!elicitation.get("form").missing() || elicitation.get("url").missing())
}

func (c *call) ask(ctx context.Context, q callgate.Question) (callgate.Answer, error) {
	c.passed.open()
	result, err := c.p.client.ask(ctx, methodElicit, encode(q))
	return readAnswer(result), err
}

func readAnswer(v value) (a callgate.Answer) {
	if json.Unmarshal(v, &a) != nil {
		return callgate.Answer{} // which is a no
	}
	return a
}

// run sends an admitted call to the server, and lasts until the server has
// finished it or been told to stop. It returns the response for the client.
func (c *call) run(ctx context.Context, a callgate.Admission) (value, callgate.Result) {
	if ctx.Err() != nil {
		return c.interrupted(context.Cause(ctx))
	}
	compose := func(id value) value { return c.admitted(id, a) }
	sent, err := c.p.server.post(c.id, compose, func() { c.p.lastDown = &c.replied })
	c.endJudging()
	if err != nil {
		return c.interrupted(err)
	}
	m, err := sent.wait(ctx)
	if err != nil {
		if cause, ok := errors.AsType[cancellation](err); ok {
			_ = c.p.server.send(cause.notice.cancelling(sent.id))
		} else if errors.Is(err, context.DeadlineExceeded) {
			_ = c.p.server.send(newCancellation(sent.id, "The call ran longer than the policy allows."))
		}
		return c.interrupted(err)
	}
	if created := taskIn(m.result); created != nil {
		return nil, c.runAsTask(ctx, created, m.withID(c.id))
	}
	if !m.failure.missing() {
		return m.withID(c.id), callgate.Result{Err: remoteError{m.failure}}
	}
	return m.withID(c.id), resultOf(m.result)
}

// admitted returns the request as the server gets it.
func (c *call) admitted(id value, a callgate.Admission) value {
	request := c.withID(id)
	if a.RawArgs != nil {
		request = request.with(value(a.RawArgs), "params", "arguments")
	}
	if !c.state.is(a.State) {
		var state value
		if a.State != "" {
			state = encode(a.State)
		}
		request = request.with(state, "params", "requestState")
	}
	if a.DropAnswers {
		request = request.with(nil, "params", "inputResponses")
	}
	return request
}

func resultOf(toolResult value) (r callgate.Result) {
	for key, member := range toolResult.members() {
		switch string(key.unquoted()) {
		case "isError":
			r.IsError = member.isTrue()
		case "resultType":
			r.NeedsInput = member.is(string(mcp.ResultTypeInputRequired))
		case "requestState":
			r.State = member.text()
		}
	}
	return r
}

// unfinished is the end of a call whose work may have been done, so that nothing is refunded.
var unfinished = callgate.Result{Err: context.Canceled}

func (c *call) interrupted(cause error) (value, callgate.Result) {
	if errors.Is(cause, context.DeadlineExceeded) {
		text := fmt.Sprintf("The call to %s was cancelled: it ran longer than the policy allows. Some of its work may have been done.", c.tool)
		return c.failed(text, nil), unfinished
	}
	return newFault(c.id, mcp.INTERNAL_ERROR, cause), unfinished
}

// failed returns a tool result with isError.
func (c *call) failed(text string, meta object) value {
	result := object{"content": []object{{"type": "text", "text": text}}, "isError": true}
	if meta != nil {
		result["_meta"] = meta
	}
	if isModern(c.meta) {
		result["resultType"] = mcp.ResultTypeComplete
	}
	return newResult(c.id, encode(result))
}

// notFound answers for a tool that is hidden or missing. Servers word that in
// their own ways, so the proxy says it for both. An error is why the server's
// tools are not known.
func (c *call) notFound(err error) value {
	if remote, ok := errors.AsType[remoteError](err); ok {
		// Its code and data may tell the client what to do, such as which protocol to speak.
		text := "callgate: the server would not list its tools: " + remote.Error()
		return envelope.with(c.id, "id").with(remote.failure.with(encode(text), "message"), "error")
	}
	if err != nil {
		return newFault(c.id, mcp.INTERNAL_ERROR, err)
	}
	missing := callgate.Refusal{Tool: c.tool.text(), Outcome: callgate.Hidden}
	return newError(c.id, mcp.INVALID_PARAMS, missing.Error())
}
