package proxy

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
)

// maxOpen bounds the requests that wait for an answer, and the messages in a batch.
const maxOpen = 10_000

var errTooMany = fmt.Errorf("at most %d requests may be open, or stand in one batch", maxOpen)

// An exchange is a request of the client's that has not been answered.
type exchange struct {
	*message
	batch *batch

	// stop passes on a cancellation. It belongs to the goroutine that reads from the client.
	stop func(notice *message)
}

// begin opens an exchange, or else answers the request and returns nil.
func (p *proxy) begin(m *message, b *batch) *exchange {
	x := &exchange{message: m, batch: b}
	b.hold()
	var err error
	p.mu.Lock()
	switch {
	case p.closed:
		err = errServerGone
	case len(p.open) >= maxOpen:
		err = errTooMany
	default:
		p.open[x] = struct{}{}
		if m.method == methodCall {
			p.calls.Add(1)
		}
	}
	p.mu.Unlock()
	if err != nil {
		p.reply(b, newFault(m.id, mcp.INTERNAL_ERROR, err))
		return nil
	}
	return x
}

// end closes an exchange with a response, or with none. Only the first time counts.
func (p *proxy) end(x *exchange, response value) {
	p.mu.Lock()
	_, open := p.open[x]
	delete(p.open, x)
	delete(p.subscriptions, x)
	p.mu.Unlock()
	if open {
		p.reply(x.batch, response)
	}
}

// reply sends a response, or adds it to the batch that was held for it.
func (p *proxy) reply(b *batch, response value) {
	if b != nil {
		response = b.release(response)
	}
	if response != nil {
		p.toClient(response)
	}
}

// cancel stops the requests that a notification names, and reports whether there were any.
func (p *proxy) cancel(notice *message) bool {
	id := notice.params.get("requestId")
	text := id.text()
	var named []*exchange
	p.mu.Lock()
	for x := range p.open {
		if bytes.Equal(x.id, id) || x.id.isString() && id.isString() && x.id.is(text) {
			named = append(named, x)
		}
	}
	p.mu.Unlock()
	for _, x := range named {
		x.stop(notice)
	}
	return len(named) > 0
}

// withID returns a message's text under the id given, and so untouched if it has that id.
func (m *message) withID(id value) value {
	if bytes.Equal(m.id, id) {
		return m.raw
	}
	return m.raw.with(id, "id")
}

// cancelling is withID for the request that a cancellation names.
func (m *message) cancelling(id value) value {
	if bytes.Equal(m.params.get("requestId"), id) {
		return m.raw
	}
	return m.raw.with(id, "params", "requestId")
}

// A batch gathers the responses to a list of messages, which the server gets
// one by one. A nil batch stands for a message that came alone.
type batch struct {
	mu        sync.Mutex
	holds     int
	responses []value
}

func (b *batch) hold() {
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.holds++
	}
}

// release ends one hold. After the last it returns the responses, if there are any.
func (b *batch) release(response value) value {
	b.mu.Lock()
	defer b.mu.Unlock()
	if response != nil {
		b.responses = append(b.responses, response)
	}
	if b.holds--; b.holds > 0 || len(b.responses) == 0 {
		return nil
	}
	return listOf(b.responses)
}
