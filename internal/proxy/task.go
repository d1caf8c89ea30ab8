package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/callgate/callgate"
)

// A server may answer a call with a task, and go on working. For the guard the
// call lasts until that task has ended.

const (
	minPoll = time.Second
	maxPoll = time.Minute
)

// A task is a call that the client has had a task's id for.
type task struct {
	ended   chan callgate.Result
	settled *latch
}

// taskIn returns the task that a call's result creates, or nil.
func taskIn(result value) value {
	created := result.get("task")
	if created == nil && result.get("resultType").is("task") {
		created = result // from 2026-07-28 on
	}
	if !created.get("taskId").isString() {
		return nil
	}
	return created
}

// ending reads a task's status, and reports whether it is final.
func ending(status value) (_ callgate.Result, ended bool) {
	switch status.get("status").text() {
	case "completed":
		return callgate.Result{IsError: status.get("result", "isError").isTrue()}, true
	case "failed":
		return callgate.Result{IsError: true}, true
	case "cancelled":
		return unfinished, true
	}
	return callgate.Result{}, false
}

// runAsTask sends the response that created a task, and waits for the task's end.
func (c *call) runAsTask(ctx context.Context, created, response value) callgate.Result {
	p, id := c.p, created.get("taskId")
	t := &task{make(chan callgate.Result, 1), &c.settled}
	p.mu.Lock()
	p.tasks[id.text()] = t
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.tasks, id.text())
	}()
	c.reply(response)

	params := ownParams(c.meta).with(id, "taskId")
	polling, stop := context.WithCancel(ctx)
	defer stop()
	go t.poll(polling, p.server, params, created)
	select {
	case result := <-t.ended:
		return result
	case <-ctx.Done():
		_, _ = p.server.post(nil, func(id value) value { return newRequest(id, methodTaskCancel, params) }, nil)
		return unfinished
	}
}

// poll asks after a task, since the server need not tell of its end, nor the client ask.
func (t *task) poll(ctx context.Context, server *peer, params, status value) {
	for {
		if result, ended := ending(status); ended {
			t.end(result)
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(milliseconds(status.get("pollInterval"), minPoll, maxPoll), milliseconds(status.get("pollIntervalMs"), minPoll, maxPoll))):
		}
		var err error
		status, err = server.ask(ctx, methodTaskGet, params)
		if remote, ok := errors.AsType[remoteError](err); ok && remote.isInvalidParams() {
			t.end(unfinished) // the server has forgotten it
			return
		}
	}
}

func (t *task) end(result callgate.Result) {
	select {
	case t.ended <- result:
	default:
	}
}

// noteTaskStatus reads a status that is on its way to the client.
func (p *proxy) noteTaskStatus(status value) {
	if result, ended := ending(status); ended {
		p.endTask(status.get("taskId"), result)
	}
}

// noteTaskResult reads the result of a tasks/result, which only a task that has ended gives.
func (p *proxy) noteTaskResult(params, toolResult value) {
	var id value
	if pick(params, []field{{"taskId", &id}}) == nil {
		p.endTask(id, callgate.Result{IsError: toolResult.get("isError").isTrue()})
	}
}

// endTask frees a task's slot before the client hears that it has ended.
func (p *proxy) endTask(id value, result callgate.Result) {
	p.mu.Lock()
	t := p.tasks[id.text()]
	p.mu.Unlock()
	if t != nil {
		t.end(result)
		t.settled.follow()
	}
}
