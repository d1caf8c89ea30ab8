package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate/adapter"
)

// A server may answer a call with a task, and go on working. For the guard the
// call lasts until that task has ended, and its result is the task's.

const (
	minPoll = time.Second
	maxPoll = time.Minute

	// fetchTimeout is how long a server has to give the result of a task that has ended.
	fetchTimeout = 30 * time.Second
)

var errNoResult = errors.New("the task ended without a result that the policy could check")

// A task is a call that the server has answered with a task id.
type task struct {
	taskKey

	// redact applies the call's rules to a part of a status. It is set if the guard
	// reads the result, so that no part of that may reach the client first.
	redact func(value) (value, error)

	final   chan value    // a final status that was on its way to the client
	ended   chan *message // the task's result or error, or nil if there is none to be had
	settled latch         // opens once the guard has finished with the call

	// creation is the response that made the task, if it has to wait until the task is settled.
	creation value

	// judged, if not nil, is a response that holds all that the client may see of
	// the result. It is set before settled opens.
	judged value

	// ownStatus is set for a task that the proxy made up, to carry a refusal.
	ownStatus value
}

// taskIn returns the status of the task that a call's result creates, or nil.
func taskIn(result value) value {
	var created value
	for key, member := range result.Members() {
		if key.Is("task") {
			created = member
		} else if created == nil && key.Is("resultType") && member.Is("task") {
			created = result // from 2026-07-28 on
		}
	}
	if !created.Get("taskId").IsString() {
		return nil
	}
	return created
}

func isFinal(status value) bool {
	state := status.Get("status")
	return state.Is("completed") || state.Is("failed") || state.Is("cancelled")
}

// runAsTask sends the response that created a task, and waits for the task's end.
func (c *call) runAsTask(ctx context.Context, status, response value, wantsOutput bool) adapter.Result {
	r, id := c.r, status.Get("taskId")
	var redact func(value) (value, error)
	if c.guarded {
		redact = func(part value) (value, error) { return r.redact(part, []context.Context{ctx}) }
	}
	t := r.addTask(id.Unquote(), redact)
	c.created = t
	if isFinal(status) && response.Get("result", "task") == nil {
		t.creation = response // It holds the result, which the guard must see first.
	} else {
		c.reply(t.showCreation(response))
	}

	params := c.ownParams().With(id, "taskId")
	ask := func(ctx context.Context, method string) (value, error) {
		return r.server.ask(ctx, method, params, c.exchange)
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	go func() { t.end(t.watch(watching, status, ask, wantsOutput)) }()
	select {
	case m := <-t.ended:
		if m == nil {
			return c.interrupted(errNoResult)
		}
		c.answer = m
		return resultOf(m, wantsOutput)
	case <-ctx.Done():
		_, _ = r.server.post(nil, func(id value) value { return newRequest(id, methodTaskCancel, params) }, c.exchange, nil)
		return c.interrupted(context.Cause(ctx))
	}
}

// watch waits for a task's end and returns its outcome, or nil. It polls, since
// the server need not tell of the end, nor the client ask.
func (t *task) watch(ctx context.Context, status value, ask func(context.Context, string) (value, error), wantsOutput bool) *message {
	polled := make(chan value, 1)
	go func() { polled <- poll(ctx, status, ask) }()
	select {
	case status = <-polled:
	case status = <-t.final:
	}
	inline := &message{result: status.Get("result"), failure: status.Get("error")}
	failed := status.Get("status").Is("failed")
	switch {
	case !isFinal(status) || status.Get("status").Is("cancelled"):
		return nil
	case !inline.result.Missing() || !inline.failure.Missing():
		return inline
	case failed && !wantsOutput:
		return &message{result: value(`{"isError":true}`)}
	}

	// Only the result says whether a completed task succeeded.
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	result, err := ask(ctx, methodTaskResult)
	remote, refused := errors.AsType[remoteError](err)
	switch {
	case err == nil:
		return &message{result: result}
	case refused && failed:
		return &message{failure: remote.failure}
	}
	return nil
}

// poll returns the task's final status, or nil if the server has forgotten the task.
func poll(ctx context.Context, status value, ask func(context.Context, string) (value, error)) value {
	for !isFinal(status) {
		interval := max(milliseconds(status.Get("pollInterval"), minPoll, maxPoll), milliseconds(status.Get("pollIntervalMs"), minPoll, maxPoll))
		if sleep(ctx, interval) != nil {
			return nil
		}
		var err error
		status, err = ask(ctx, methodTaskGet)
		if remote, ok := errors.AsType[remoteError](err); ok && remote.JSONRPCCode() == mcp.INVALID_PARAMS {
			return nil
		}
	}
	return status
}

func (t *task) end(outcome *message) {
	if !t.isSettled() {
		offer(t.ended, outcome)
	}
}

// offer sends v unless the channel is full, so the first value counts.
func offer[T any](ch chan T, v T) {
	select {
	case ch <- v:
	default:
	}
}

func discard[T any](ch chan T) {
	select {
	case <-ch:
	default:
	}
}

// settleTask takes the response that the guard has let through, and returns
// the response that created the task if the client has yet to get it.
func (r *relay) settleTask(t *task, judged value, withheld bool) value {
	if t.redact != nil || withheld {
		t.judged = judged
	}
	creation := t.creation
	t.creation = nil
	t.settled.open()
	// The table keeps the task, so free any result that these still hold.
	discard(t.ended)
	discard(t.final)
	r.retireTask(t)
	if creation == nil {
		return nil
	}
	return t.showCreation(creation)
}
