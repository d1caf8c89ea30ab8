package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// maxOpen bounds a relay's requests that wait for an answer, and the messages in a batch.
const maxOpen = 10_000

var errTooMany = fmt.Errorf("at most %d requests may be open, or stand in one batch", maxOpen)

// An exchange is a request of the client's that has not been answered.
type exchange struct {
	*message
	from   *source
	out    stream
	isCall bool // it goes through the guard

	mirrored *mcp.Tool // set if the tool of a tools/call wants arguments repeated in HTTP headers
	task     *task     // the task that the request asks about

	// mayHaveRun is set when a call is sent, and cleared if the server turns it away for an expired session.
	mayHaveRun atomic.Bool

	rules       context.Context // has the rules for a call's result, if the guard reads that
	serverToken value           // the progress token that the server gets

	// starting is held until stop is set.
	starting sync.Mutex
	stop     func(notice *message) // passes on a cancellation
	judged   latch                 // opens when a call has been sent to the server, or never will be

	answered atomic.Bool // the server has answered a call, with anything but a task
	settled  latch       // opens when the guard has finished with a call, and freed its slots
}

// begin opens an exchange.
func (r *relay) begin(x *exchange) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.ctx.Err() != nil:
		return context.Cause(r.ctx)
	case r.busy+int(r.runningTasks.Load()) >= maxOpen:
		return errTooMany
	}
	r.open[x] = struct{}{}
	r.busy++
	if x.isCall {
		r.calls.Add(1)
	}
	if r.web != nil {
		x.from.begun = append(x.from.begun, x)
	}
	return nil
}

// end closes an exchange with a response, or with none. Only the first time counts.
func (r *relay) end(x *exchange, response value) {
	r.mu.Lock()
	_, open := r.open[x]
	delete(r.open, x)
	if x.method == methodListen {
		r.subscriptions = slices.DeleteFunc(r.subscriptions, func(s *subscription) bool { return s.listen == x && !s.hasDeparted() })
	}
	if !x.isCall { // A call may go on as a task.
		r.forgetToken(x)
	}
	r.mu.Unlock()
	if !open {
		return
	}
	x.out.finish(response)
	r.mu.Lock()
	r.busy--
	r.mu.Unlock()
}

func (r *relay) openExchanges() []*exchange {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.open))
}

// cancel stops the requests that a notification names, and reports whether it has dealt with it.
func (r *relay) cancel(notice *message) bool {
	if r.isShared() {
		return true // the id may be another client's, so only closing the stream cancels
	}
	id := notice.params.Get("requestId")
	text := id.Unquote()
	var named []*exchange
	r.mu.Lock()
	for x := range r.open {
		if bytes.Equal(x.id, id) || x.id.IsString() && id.IsString() && x.id.Is(text) {
			named = append(named, x)
		}
	}
	r.mu.Unlock()
	for _, x := range named {
		x.cancel(notice)
	}
	return len(named) > 0
}

func (x *exchange) cancel(notice *message) {
	x.starting.Lock()
	stop := x.stop
	x.starting.Unlock()
	stop(notice)
}

// disconnected handles a POST whose client has left. Without a session, that cancels
// its requests. With one, it cancels only calls that have not reached the server.
func (r *relay) disconnected(from *source) {
	for _, x := range from.begun {
		r.mu.Lock()
		_, open := r.open[x]
		r.mu.Unlock()
		if open && (r.isShared() || !x.judged.isOpen()) {
			notice, _ := parse(newCancellation(x.id, "The client disconnected."))
			x.cancel(notice)
		}
	}
}

// withID returns the message's text with the given id. It is unchanged if it already has that id.
func (m *message) withID(id value) value {
	if bytes.Equal(m.id, id) {
		return m.raw
	}
	return m.raw.With(id, "id")
}

// cancelling returns a cancellation's text with the given requestId.
func (m *message) cancelling(id value) value {
	if bytes.Equal(m.params.Get("requestId"), id) {
		return m.raw
	}
	return m.raw.With(id, "params", "requestId")
}

var (
	errBatchTooLong     = errors.New("the response was dropped, as " + errTooLong.Error() + " and the others in the batch filled that")
	errBatchNeedsStream = errors.New("the response was dropped, as a large one in a batch needs a client that accepts " + typeEvents)
)

// A batch gathers the responses to a list of messages, which the server gets one by one.
type batch struct {
	stream
	overHTTP bool

	mu        sync.Mutex
	waiting   int
	size      int
	responses []value
}

func (b *batch) finish(response value) {
	// No backlog counts what waits here. Over HTTP, a response may also travel alone.
	if b.overHTTP && len(response) > smallMessage {
		if b.send(response) == nil {
			response = nil
		} else {
			response = newFault(response.Get("id"), mcp.INTERNAL_ERROR, errBatchNeedsStream)
		}
	}
	b.mu.Lock()
	if b.size > maxMessage && response != nil {
		response = newFault(response.Get("id"), mcp.INTERNAL_ERROR, errBatchTooLong)
	}
	if response != nil {
		b.responses, b.size = append(b.responses, response), b.size+len(response)
	}
	b.waiting--
	last := b.waiting == 0
	b.mu.Unlock()

	if last && len(b.responses) > 0 {
		b.stream.finish(jsonval.ListOf(b.responses))
	} else if last {
		b.stream.finish(nil)
	}
}
