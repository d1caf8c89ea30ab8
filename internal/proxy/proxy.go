// Package proxy puts a guard between an MCP client and a server that speaks on
// stdin and stdout.
//
// One goroutine reads from each side, and each tools/call gets one of its own.
// What the client sends is read strictly, because the server's decoder is not
// known: a message that two decoders could read differently is refused. The
// server is trusted to mean what it says.
package proxy

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
)

var (
	errServerGone = errors.New("the server ended before it answered")
	errClientGone = errors.New("the client has gone")
)

// drainTimeout is how long the calls that came before the end of the client's input have to be judged.
const drainTimeout = 10 * time.Second

// A proxy serves one client and one server.
type proxy struct {
	ctx            context.Context // has the caller, and ends with the server's output
	shut           context.CancelCauseFunc
	guard          *callgate.Guard
	dryRun         bool
	session        string
	client, server *peer
	stray          io.Writer // gets what the server prints that is not protocol
	closeServer    func()    // closes the server's input
	tools          *catalog
	cursors        cursorSeal

	spare    chan func() // work for the goroutine that spawn keeps
	hasSpare atomic.Bool
	calls    sync.WaitGroup
	judging  sync.WaitGroup // the calls that may yet be sent to the server
	lastUp   *latch         // the turn of the latest call; only the client's reader uses it
	lastDown *latch         // the reply to the call answered last; only the server's reader uses it

	mu            sync.Mutex
	open          map[*exchange]struct{}
	subscriptions map[*exchange]*subscription
	tasks         map[string]*task
	canAsk        bool // the client's initialize declared elicitation by form
	closed        bool

	// announcing keeps a list_changed behind the message that promises it. Take it before mu.
	announcing  sync.Mutex
	initialized bool
}

func newProxy(ctx context.Context, guard *callgate.Guard, client io.Writer, server io.WriteCloser, stray io.Writer) *proxy {
	p := &proxy{
		guard: guard, session: "proxy-" + rand.Text(), stray: stray, cursors: newCursorSeal(), spare: make(chan func()),
		client: newPeer(client, errClientGone), server: newPeer(server, errServerGone),
		closeServer: sync.OnceFunc(func() { server.Close() }),
		open:        map[*exchange]struct{}{}, subscriptions: map[*exchange]*subscription{}, tasks: map[string]*task{},
	}
	p.ctx, p.shut = context.WithCancelCause(ctx)
	p.server.respell = unbreakable
	p.tools = newCatalog(p.server)
	return p
}

// relay passes messages both ways until the server's output ends, and then
// answers what is still open. It does not wait for the client's input to end.
func (p *proxy) relay(client, server io.Reader) error {
	defer p.guard.OnChange(p.announceChange)()
	go p.readClient(bufio.NewReaderSize(client, bufferSize))
	err := p.readServer(bufio.NewReaderSize(server, bufferSize))

	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeServer()
	p.shut(errServerGone)
	p.server.hangUp()
	p.calls.Wait()

	p.mu.Lock()
	left := slices.Collect(maps.Keys(p.open))
	p.mu.Unlock()
	for _, x := range left {
		p.end(x, newFault(x.id, mcp.INTERNAL_ERROR, errServerGone))
	}
	return err
}

func (p *proxy) readClient(r *bufio.Reader) {
	for {
		switch line, err := readLine(r); {
		case errors.Is(err, errTooLong):
			p.toClient(newFault(nil, mcp.INVALID_REQUEST, err))
			skipLine(r)
		case err != nil:
			p.client.hangUp()
			defer time.AfterFunc(drainTimeout, p.closeServer).Stop()
			p.judging.Wait()
			p.closeServer()
			return
		case !utf8.Valid(line) || !json.Valid(line):
			p.toClient(newFault(nil, mcp.PARSE_ERROR, errors.New("the line is not one JSON value in UTF-8")))
		case value(line).isList():
			p.fromClientBatch(line)
		default:
			p.fromClient(line, nil)
		}
	}
}

func (p *proxy) fromClientBatch(list value) {
	var messages []value
	for raw := range list.elements() {
		if messages = append(messages, raw); len(messages) > maxOpen {
			p.toClient(newFault(nil, mcp.INVALID_REQUEST, errTooMany))
			return
		}
	}
	if len(messages) == 0 {
		p.toClient(newFault(nil, mcp.INVALID_REQUEST, errors.New("the batch is empty")))
	}
	b := &batch{holds: 1}
	for _, raw := range messages {
		p.fromClient(raw, b)
	}
	p.reply(b, nil)
}

func (p *proxy) fromClient(raw value, b *batch) {
	m, err := parse(raw)
	switch {
	case err != nil:
		id := m.id
		if m.isResponse() {
			id = nil // it is one of the server's, and the client may have its like open
		}
		b.hold()
		p.reply(b, newFault(id, mcp.INVALID_REQUEST, err))
	case m.isResponse() && p.client.deliver(m):
	case m.method == methodCancelled && m.id.missing() && p.cancel(m):
	case m.isResponse() || m.id.missing():
		_ = p.server.send(raw) // nobody waits to hear that it failed
	default:
		if x := p.begin(m, b); x != nil && m.method == methodCall {
			p.startCall(x)
		} else if x != nil {
			p.forward(x)
		}
	}
}

// forward passes on any request but a tools/call.
func (p *proxy) forward(x *exchange) {
	x.stop = func(*message) {}
	id, err := p.server.expect(x.id, func(m *message) {
		if m != nil {
			p.answered(x, m)
		}
	})
	if err == nil {
		x.stop = func(notice *message) {
			p.server.abandon(id)
			p.end(x, nil)
			_ = p.server.send(notice.cancelling(id))
		}
		err = p.server.send(p.outgoing(x, id))
	}
	if err != nil {
		p.end(x, newFault(x.id, mcp.INTERNAL_ERROR, err))
	}
}

// outgoing notes what the proxy must know of a request, and returns it for the server.
func (p *proxy) outgoing(x *exchange, id value) value {
	request := x.withID(id)
	switch x.method {
	case methodInitialize:
		p.mu.Lock()
		p.canAsk = showsForms(x.params.get("capabilities"))
		p.mu.Unlock()
	case methodListen:
		p.subscribe(x, id)
	case methodList:
		if cursor := p.cursors.open(x.params.get("cursor")); cursor != nil {
			return request.with(cursor, "params", "cursor")
		}
	}
	return request
}

// answered ends an exchange with the server's response.
func (p *proxy) answered(x *exchange, m *message) {
	response := m.withID(x.id)
	if m.result.isObject() {
		switch x.method {
		case methodInitialize, methodDiscover:
			p.endHandshake(x, response)
			return
		case methodList:
			p.tools.expire() // the client may now know more than the proxy does
			response = p.filter(response, isModern(x.params.get("_meta")))
		case methodListen:
			if p.keepsOpen(x) {
				return
			}
		case methodTaskGet, methodTaskCancel:
			p.noteTaskStatus(m.result)
		case methodTaskResult:
			p.noteTaskResult(x.params, m.result)
		}
	}
	p.end(x, response)
}

func (p *proxy) readServer(r *bufio.Reader) error {
	for {
		switch line, err := readLine(r); {
		case errors.Is(err, errTooLong):
			// There is no telling which request it answers, and that one would wait for ever.
			return fmt.Errorf("reading from the server: %w", err)
		case err != nil:
			return nil
		case !json.Valid(line):
			p.divert(line)
		case value(line).isList():
			for raw := range value(line).elements() {
				p.fromServer(raw)
			}
		default:
			p.fromServer(line)
		}
	}
}

// fromServer never writes to the server, which may not read until its own write is done.
func (p *proxy) fromServer(raw value) {
	m, _ := parse(raw)
	switch {
	case m.isResponse() && p.server.deliver(m):
	case m.version == nil:
		p.divert(raw)
	case m.isResponse():
		p.toClient(p.filter(raw, false)) // it may be a list under an id that the server garbled
	default:
		p.lastDown.follow() // news of a task must not overtake the task
		switch m.method {
		case methodListChanged:
			p.tools.expire()
		case "notifications/tasks/status", "notifications/tasks":
			p.noteTaskStatus(m.params)
		}
		p.notify(m)
	}
}

func (p *proxy) divert(line []byte) { fmt.Fprintf(p.stray, "%s\n", line) }

func (p *proxy) toClient(v value) {
	if p.client.send(v) != nil {
		p.closeServer() // nobody is listening
	}
}
