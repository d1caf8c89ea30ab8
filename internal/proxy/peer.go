package proxy

import (
	"bytes"
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
)

// firstOwnID starts the ids that the proxy makes up for a server. Some servers
// take only integers, and these fit in 32 bits and are far from those of clients.
const firstOwnID = 1_000_000_001

// A peer tracks the requests that the client, or the server, has yet to answer.
type peer struct {
	send   func(raw value, cause *exchange) error
	prefix string // of the ids that the proxy makes up; without one they are integers

	mu     sync.Mutex
	due    map[string]receiver // by idKey; nil if the answer is no longer wanted
	nextID int64
	gone   error // why the peer can no longer answer
}

// A receiver gets an answer, or why there will be none.
type receiver func(*message, error)

func newServerPeer(send func(value, *exchange) error) *peer {
	return &peer{send: send, due: map[string]receiver{}, nextID: firstOwnID}
}

// newClientPeer uses a random prefix, so that its ids differ from those of the server's requests, which it does not track.
func newClientPeer(send func(value, *exchange) error) *peer {
	return &peer{send: send, due: map[string]receiver{}, nextID: 1, prefix: "callgate-" + rand.Text() + "-"}
}

// expect reserves an id for a request, and returns it. It keeps the given id unless
// the answer could be confused with another request's. Then it makes one up.
func (p *peer) expect(id value, receive receiver) (value, error) {
	key := idKey(id)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.gone != nil {
		return nil, p.gone
	}
	_, taken := p.due[key]
	// A client's id stays reserved after a cancellation, and the proxy's own does not. So using our own bounds the table.
	crowded := len(p.due) >= 2*maxOpen
	for unfit := taken || crowded || p.owns(key) || !survivesEcho(id); unfit; _, unfit = p.due[key] {
		key = p.prefix + strconv.FormatInt(p.nextID, 10)
		p.nextID++
		id = value(key)
		if p.prefix != "" {
			id = encode(key)
		}
	}
	p.due[key] = receive
	return id, nil
}

// owns reports whether the proxy has made up this id. The caller holds mu.
func (p *peer) owns(key string) bool {
	if p.prefix != "" {
		return strings.HasPrefix(key, p.prefix)
	}
	if len(key) < len("1000000001") {
		return false
	}
	n, _ := strconv.ParseInt(key, 10, 64)
	return firstOwnID <= n && n < p.nextID
}

// abandon drops the answer to a request. A client's id stays reserved, as the answer may still come.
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

// deliver hands on a response, and reports whether its id was reserved.
func (p *peer) deliver(m *message) bool {
	if m.fault != nil {
		return p.resolve(m.id, nil, m.fault)
	}
	return isID(m.id) && p.resolve(m.id, m, nil)
}

// resolve gives a request its answer or an error, and frees its id.
func (p *peer) resolve(id value, m *message, err error) (reserved bool) {
	key := idKey(id)
	p.mu.Lock()
	receive, reserved := p.due[key]
	reserved = reserved || p.owns(key)
	delete(p.due, key)
	p.mu.Unlock()
	if receive != nil {
		receive(m, err)
	}
	return reserved
}

// hangUp tells every receiver that no answer will come. Only the first time counts.
func (p *peer) hangUp(cause error) {
	p.mu.Lock()
	var waiting []receiver
	for key, receive := range p.due {
		if receive != nil {
			waiting, p.due[key] = append(waiting, receive), nil
		}
	}
	if p.gone == nil {
		p.gone = cause
	}
	p.mu.Unlock()
	for _, receive := range waiting {
		receive(nil, cause)
	}
}

// An answer is a response that a goroutine waits for.
type answer struct {
	from *peer
	id   value

	mu      sync.Mutex
	late    bool // nobody waits any more
	arrival chan struct{}
	m       *message
	err     error
}

// post sends the request that compose makes for the reserved id. If arrived is not
// nil, it is called with the response before wait returns it, on the goroutine that
// read the response. It is not called if wait has already given up.
func (p *peer) post(id value, compose func(id value) value, cause *exchange, arrived func(*message)) (_ *answer, err error) {
	a := &answer{from: p, arrival: make(chan struct{})}
	a.id, err = p.expect(id, func(m *message, err error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if !a.late && m != nil && arrived != nil {
			arrived(m)
		}
		a.m, a.err = m, err
		close(a.arrival)
	})
	if err != nil {
		return nil, err
	}
	if err := p.send(compose(a.id), cause); err != nil {
		p.resolve(a.id, nil, err)
	}
	return a, nil
}

// wait returns the response, or why there is none. If ctx ends, the caller must send the cancellation.
func (a *answer) wait(ctx context.Context) (*message, error) {
	select {
	case <-a.arrival:
		return a.m, a.err
	case <-ctx.Done():
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.m != nil {
		return a.m, nil
	}
	a.late = true
	if a.err == nil {
		a.from.abandon(a.id)
	}
	return nil, context.Cause(ctx)
}

// A remoteError is the error member of a response.
type remoteError struct{ failure value }

func (e remoteError) Error() string { return e.failure.Get("message").Unquote() }

// JSONRPCCode lets an observer report the server's error code.
func (e remoteError) JSONRPCCode() int {
	code, _ := strconv.Atoi(string(e.failure.Get("code")))
	return code
}

// ask makes a request of the proxy's own, and returns its result.
func (p *peer) ask(ctx context.Context, method string, params value, cause *exchange) (value, error) {
	a, err := p.post(nil, func(id value) value { return newRequest(id, method, params) }, cause, nil)
	if err != nil {
		return nil, err
	}
	m, err := a.wait(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		_ = p.send(newCancellation(a.id, "The answer is no longer needed."), cause)
		return nil, ctx.Err()
	case err != nil:
		return nil, err
	case !m.failure.Missing():
		return nil, remoteError{m.failure}
	}
	return m.result, nil
}

// idKey is the same for ids that a peer might echo alike, such as 1, 1.0 and "1".
func idKey(id value) string {
	if id.IsNumber() && !survivesEcho(id) {
		number, _ := strconv.ParseFloat(string(id), 64)
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	if id.IsString() {
		return id.Unquote()
	}
	return string(id)
}

// survivesEcho reports whether every decoder gives an id back as it was: a
// whole number that a float64 holds, or a short string with no escape.
func survivesEcho(id value) bool {
	if id.IsString() {
		return len(id) > len(`""`) && len(id) <= 128 && bytes.IndexByte(id, '\\') < 0
	}
	return id.IsNumber() && len(id) <= 15 && !bytes.ContainsAny(id, "-.eE")
}
