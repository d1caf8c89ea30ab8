package proxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
)

// A peer is the client or the server: where to write, and which answers are due.
type peer struct {
	gone    error             // says that this peer can no longer answer
	prefix  string            // of the ids that the proxy makes up
	respell func(value) value // if not nil, applied to all that is sent

	writing sync.Mutex
	out     *bufio.Writer

	mu     sync.Mutex
	due    map[string]receiver // by idKey; nil if the answer is no longer wanted
	lastID int
	hungUp bool
}

// A receiver gets an answer, or nil if there will be none.
type receiver func(*message)

func newPeer(out io.Writer, gone error) *peer {
	return &peer{
		gone: gone, prefix: "callgate-" + rand.Text() + "-",
		out: bufio.NewWriterSize(out, bufferSize), due: map[string]receiver{},
	}
}

// send writes one line.
func (p *peer) send(v value) error {
	if p.respell != nil {
		v = p.respell(v)
	}
	p.writing.Lock()
	defer p.writing.Unlock()
	_, _ = p.out.Write(v) // Flush reports the first error
	_ = p.out.WriteByte('\n')
	if p.out.Flush() != nil {
		return p.gone
	}
	return nil
}

// expect books an id for a request. That is the one given, unless its answer
// could be taken for another's: then it is one of the proxy's own.
func (p *peer) expect(id value, receive receiver) (value, error) {
	key := idKey(id)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hungUp {
		return nil, p.gone
	}
	if _, taken := p.due[key]; taken || p.owns(key) || !survivesEcho(id) {
		p.lastID++
		key = p.prefix + strconv.Itoa(p.lastID)
		id = encode(key)
	}
	p.due[key] = receive
	return id, nil
}

func (p *peer) owns(key string) bool { return strings.HasPrefix(key, p.prefix) }

// abandon drops the answer to a request. The id stays booked, as the answer may still come.
func (p *peer) abandon(id value) {
	key := idKey(id)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.owns(key) {
		delete(p.due, key)
	} else if _, ok := p.due[key]; ok {
		p.due[key] = nil
	}
}

// deliver hands on a response, and reports whether it was to a booked id.
func (p *peer) deliver(m *message) bool {
	if !isID(m.id) {
		return false
	}
	key := idKey(m.id)
	p.mu.Lock()
	receive, ok := p.due[key]
	delete(p.due, key)
	p.mu.Unlock()
	if receive != nil {
		receive(m)
	}
	return ok || p.owns(key)
}

// hangUp tells every receiver that no answer will come.
func (p *peer) hangUp() {
	p.mu.Lock()
	due := p.due
	p.due, p.hungUp = nil, true
	p.mu.Unlock()
	for _, receive := range due {
		if receive != nil {
			receive(nil)
		}
	}
}

// An answer is a response that a goroutine waits for.
type answer struct {
	from    *peer
	id      value
	arrival chan *message
}

// post sends the request that compose makes for the id that it is booked under.
// When the answer comes, the goroutine that read it first calls arrived, if that is not nil.
func (p *peer) post(id value, compose func(id value) value, arrived func()) (a answer, err error) {
	arrival := make(chan *message, 1)
	id, err = p.expect(id, func(m *message) {
		if arrived != nil {
			arrived()
		}
		arrival <- m
	})
	if err != nil {
		return answer{}, err
	}
	if err = p.send(compose(id)); err != nil {
		p.abandon(id)
	}
	return answer{p, id, arrival}, err
}

// wait returns the response, or why there is none. If ctx ended, the peer has yet to be told.
func (a answer) wait(ctx context.Context) (m *message, err error) {
	select {
	case m = <-a.arrival:
	case <-ctx.Done():
		a.from.abandon(a.id)
		if len(a.arrival) == 0 {
			return nil, context.Cause(ctx)
		}
		m = <-a.arrival
	}
	if m == nil {
		return nil, a.from.gone
	}
	return m, nil
}

// A remoteError is the error member of a response.
type remoteError struct{ failure value }

func (e remoteError) Error() string { return e.failure.get("message").text() }

func (e remoteError) isInvalidParams() bool {
	return string(e.failure.get("code")) == strconv.Itoa(mcp.INVALID_PARAMS)
}

// ask makes a request of the proxy's own, and returns its result.
func (p *peer) ask(ctx context.Context, method string, params value) (value, error) {
	a, err := p.post(nil, func(id value) value { return newRequest(id, method, params) }, nil)
	if err != nil {
		return nil, err
	}
	m, err := a.wait(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		_ = p.send(newCancellation(a.id, "The answer is no longer needed."))
		return nil, ctx.Err()
	case err != nil:
		return nil, err
	case !m.failure.missing():
		return nil, remoteError{m.failure}
	}
	return m.result, nil
}

// idKey is the same for ids that a peer might echo alike, such as 1, 1.0 and "1".
func idKey(id value) string {
	if id.isNumber() && !survivesEcho(id) {
		number, _ := strconv.ParseFloat(string(id), 64)
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	if id.isString() {
		return id.text()
	}
	return string(id)
}

// survivesEcho reports whether every decoder gives an id back as it was: a
// whole number that a float64 holds, or a short string with no escape.
func survivesEcho(id value) bool {
	if id.isString() {
		return len(id) > len(`""`) && len(id) <= 128 && bytes.IndexByte(id, '\\') < 0
	}
	return id.isNumber() && len(id) <= 15 && !bytes.ContainsAny(id, "-.eE")
}
