package proxy

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// This file decides what a client may learn about tasks. It knows only of those
// that it made through this relay: any other may be another grant's, or have a
// result that was never judged.

// Bounds on the tasks that a table remembers after their end. The oldest is forgotten first.
const (
	maxEndedTasks = 10_000
	maxEndedBytes = maxMessage
)

// A taskTable holds the tasks that calls have made. A grant's sessions share one, and so its bounds.
type taskTable struct {
	mu    sync.Mutex
	byKey map[taskKey]*task
	ended []*task // oldest first
	bytes int
}

type taskKey struct{ session, id string }

func (r *relay) addTask(id string, redact func(value) (value, error)) *task {
	t := &task{taskKey: taskKey{r.session, id}, redact: redact, final: make(chan value, 1), ended: make(chan *message, 1), settled: make(latch)}
	r.runningTasks.Add(1)
	tt := r.tasks
	tt.mu.Lock()
	defer tt.mu.Unlock()
	if tt.byKey == nil {
		tt.byKey = map[taskKey]*task{}
	}
	tt.byKey[t.taskKey] = t
	return t
}

// addOwnTask makes up a task that has ended with a result, and returns its status.
// It is "completed" because the TypeScript client does not fetch the result of one that "failed".
func (r *relay) addOwnTask(result value, text string) value {
	id, now := "callgate-"+rand.Text(), time.Now().UTC().Format(time.RFC3339)
	t := r.addTask(id, nil)
	t.judged = newResult(null, result)
	t.ownStatus = encode(object{"taskId": id, "status": "completed", "statusMessage": text, "createdAt": now, "lastUpdatedAt": now, "ttl": nil})
	t.settled.open()
	r.retireTask(t)
	return t.ownStatus
}

func (r *relay) retireTask(t *task) {
	r.runningTasks.Add(-1)
	tt := r.tasks
	tt.mu.Lock()
	defer tt.mu.Unlock()
	tt.ended, tt.bytes = append(tt.ended, t), tt.bytes+len(t.judged)
	for len(tt.ended) > maxEndedTasks || len(tt.ended) > 1 && tt.bytes > maxEndedBytes {
		oldest := tt.ended[0]
		tt.ended[0], tt.ended, tt.bytes = nil, tt.ended[1:], tt.bytes-len(oldest.judged)
		if tt.byKey[oldest.taskKey] == oldest {
			delete(tt.byKey, oldest.taskKey)
		}
	}
}

func (r *relay) findTask(id value) *task {
	r.tasks.mu.Lock()
	defer r.tasks.mu.Unlock()
	return r.tasks.byKey[taskKey{r.session, id.Unquote()}]
}

// interceptTask finds the task that a request is about. It returns a response if the server is not to be asked.
func (r *relay) interceptTask(x *exchange) value {
	var id value
	err := pick(x.params, []field{{"taskId", &id}})
	if err == nil {
		x.task = r.findTask(id)
	}
	switch t := x.task; {
	case err != nil:
		return newFault(x.id, mcp.INVALID_PARAMS, fmt.Errorf("in params, %w", err))
	case t == nil:
		return newFault(x.id, mcp.INVALID_PARAMS, errors.New("the task is not known; it has expired, or was made on another connection"))
	case x.method == methodTaskResult && t.isSettled() && t.judged != nil:
		return t.showResult(x.id)
	case !t.isSettled() || t.ownStatus == nil:
		return nil
	case x.method == methodTaskGet:
		return newResult(x.id, t.ownStatus)
	}
	return newFault(x.id, mcp.INVALID_PARAMS, errors.New("the task has ended"))
}

// answerForTask ends a request about a task with the server's response.
func (r *relay) answerForTask(x *exchange, response value) {
	t, result := x.task, response.Get("result")
	switch {
	case x.method == methodTaskResult && t.isGuarded():
		if !result.Missing() {
			t.end(&message{result: result})
		}
		r.afterSettling(t, 0, func() { r.end(x, t.showResult(x.id)) })
	case result.Missing() && t.isGuarded():
		// The server's words may quote the task's error.
		failure := response.Get("error")
		r.end(x, newError(x.id, remoteError{failure}.JSONRPCCode(), "callgate: the server refused the request about this task"))
	case result.Missing():
		r.end(x, response)
	case x.method == methodTaskResult:
		t.end(&message{result: result})
		r.afterSettling(t, len(response), func() {
			if t.judged != nil {
				response = t.showResult(x.id)
			}
			r.end(x, response)
		})
	default:
		r.passStatus(t, response, "result", func(response value) { r.end(x, response) })
	}
}

func (r *relay) notifyOfTask(m *message, cause *exchange) {
	if t := r.findTask(m.params.Get("taskId")); t != nil {
		r.passStatus(t, m.raw, "params", func(notice value) {
			shown, _ := parse(notice)
			r.route(shown, cause)
		})
	}
}

// passStatus sends on a message that has a task's status under a key. A final status waits until the task is settled.
func (r *relay) passStatus(t *task, raw value, key string, send func(value)) {
	status := raw.Get(key)
	show := func() {
		if t.isGuarded() {
			raw = raw.With(t.showStatus(status), key)
		}
		send(raw)
	}
	if !isFinal(status) || t.isSettled() {
		show()
		return
	}
	offer(t.final, status)
	r.afterSettling(t, len(raw), show)
}

// afterSettling calls send once the guard has freed the task's slot and written
// its memory. It does not block, as the result may still have to be read from the server.
func (r *relay) afterSettling(t *task, size int, send func()) {
	if t.isSettled() {
		send()
		return
	}
	r.unread.add(size)
	go func() {
		defer r.unread.add(-size)
		<-t.settled
		send()
	}()
}

// isGuarded reports whether the client may see only the judged result. The guard can also
// withhold a result without having asked for it, as when memory could not be written.
func (t *task) isGuarded() bool { return t.redact != nil || t.isSettled() && t.judged != nil }

func (t *task) isSettled() bool { return t.settled.isOpen() }

// showResult returns the response to a tasks/result for a guarded task that is settled.
func (t *task) showResult(id value) value {
	response := t.judged.With(id, "id")
	if response.Get("result").IsObject() {
		response = response.With(encode(object{"taskId": t.id}), "result", "_meta", mcp.RelatedTaskMetaKey)
	}
	return response
}

// statusKeys are the members of a task's status that say nothing of its work.
var statusKeys = []string{"resultType", "taskId", "status", "createdAt", "lastUpdatedAt", "ttl", "ttlMs", "pollInterval", "pollIntervalMs"}

// showStatus returns a guarded task's status without what the guard has not
// seen. If it held a result or an error, the judged one takes its place.
func (t *task) showStatus(status value) value {
	inline := !status.Get("result").Missing() || !status.Get("error").Missing()
	var members [][2]value
	for key, member := range status.Members() {
		if slices.Contains(statusKeys, key.Unquote()) {
			members = append(members, [2]value{key, member})
		}
	}
	shown := appendObject(nil, members)
	if requests := status.Get("inputRequests"); requests != nil && t.redact != nil {
		if part, err := t.redact(value("{}").With(requests, "inputRequests")); err == nil {
			shown = shown.With(part.Get("inputRequests"), "inputRequests")
		}
	}
	for _, key := range []string{mcp.MetaKeySubscriptionID, mcp.RelatedTaskMetaKey} {
		if kept := status.Get("_meta", key); kept != nil {
			shown = shown.With(kept, "_meta", key)
		}
	}
	if !isFinal(status) || !t.isSettled() {
		return shown
	}
	switch failure := t.judged.Get("error"); {
	case failure != nil && inline:
		return shown.With(encode("failed"), "status").With(failure, "error")
	case failure != nil && status.Get("status").Is("failed"):
		return shown.With(failure.Get("message"), "statusMessage")
	case inline:
		return shown.With(encode("completed"), "status").With(t.judged.Get("result"), "result")
	}
	return shown
}

// showCreation returns the response that created the task, as the client may see it.
func (t *task) showCreation(response value) value {
	switch result := response.Get("result"); {
	case !t.isGuarded():
		return response
	case result.Get("task") != nil:
		return response.With(encode(object{"task": t.showStatus(result.Get("task"))}), "result")
	default:
		return response.With(t.showStatus(result), "result")
	}
}

// filterTasks leaves in a response to tasks/list what the client may see.
func (r *relay) filterTasks(response value) value {
	var kept []value
	for status := range response.Get("result", "tasks").Elements() {
		switch t := r.findTask(status.Get("taskId")); {
		case t != nil && t.isGuarded():
			kept = append(kept, t.showStatus(status))
		case t != nil:
			kept = append(kept, status)
		}
	}
	return response.With(jsonval.ListOf(kept), "result", "tasks")
}
