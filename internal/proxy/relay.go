package proxy

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/jsonval"
)

var (
	errServerGone = errors.New("the server ended before it answered")
	errClientGone = errors.New("the client has gone")
	errNotJSON    = errors.New("the message is not one JSON value in UTF-8")
)

// A relay judges what passes between one connection to the server and one
// client. Over HTTP, all of a grant's clients that have no session share one.
type relay struct {
	*Config
	ctx     context.Context // has the caller, and ends with the relay
	shut    context.CancelCauseFunc
	guard   *callgate.Guard
	session string // empty if the relay is shared

	conn           connection
	client, server *peer
	stdout         stream       // set if the client is on stdio
	web            *httpSession // set if it is on HTTP
	stray          io.Writer    // gets the server's output that is not JSON-RPC

	hidesRoots bool

	tools   *catalog
	prompts *catalog // used only with a pin
	tasks   *taskTable
	cursors cursorSeal
	canAsk  atomic.Bool // the client's initialize declared elicitation by form
	unread  *backlog    // what has come from the server and has yet to reach the client
	unsent  *backlog    // the calls that have yet to reach the server

	workers   *workers
	calls     sync.WaitGroup
	lastReply atomic.Value // a latch that opens when the server's latest answer to a call has reached the client

	mu            sync.Mutex
	open          map[*exchange]struct{}
	runningCalls  atomic.Int64 // those that the server has yet to answer
	runningTasks  atomic.Int64
	busy          int                  // exchanges that have begun and whose responses have not left
	progress      map[string]*exchange // by the progress token that the server knows
	lastToken     int64
	rules         callRules
	subscriptions []*subscription // oldest first

	announcer
}

// newRelay returns a relay. The caller must set its workers, and its stdout or its web, and then call connect.
func newRelay(ctx context.Context, guard *callgate.Guard, c *Config, session string) *relay {
	r := &relay{
		Config: c, guard: guard, session: session, stray: os.Stderr, cursors: newCursorSeal(c.Options.TicketKey),
		open: map[*exchange]struct{}{}, progress: map[string]*exchange{},
	}
	r.unread, r.unsent, r.tasks = newBacklog(nil, maxBacklog, writeTimeout), newBacklog(nil, maxBacklog, 0), new(taskTable)
	r.rules = callRules{running: map[*exchange]context.Context{}, ended: map[endedCall]endedRules{}}
	r.ctx, r.shut = context.WithCancelCause(ctx)
	r.client = newClientPeer(r.toClient)
	r.server = newServerPeer(func(raw value, cause *exchange) error { return r.conn.send(raw, cause) })
	r.tools, r.prompts = newCatalog(r, methodList), newCatalog(r, methodPrompts)
	return r
}

func (r *relay) connect() (err error) {
	if r.conn, err = r.Server.connect(r); err != nil {
		r.shut(err)
	}
	return err
}

func (r *relay) isShared() bool { return r.session == "" }

func (c *Config) isRemote() bool {
	_, isRemote := c.Server.(*endpoint)
	return isRemote
}

// run relays the server's messages until they end, and then fails the requests that are still open.
func (r *relay) run() error {
	defer r.guard.OnChange(r.policyChanged)()
	err := r.conn.receive()
	// If its context ended first, a call that has failed would count as interrupted, and get no refund.
	for _, x := range r.openExchanges() {
		if x.answered.Load() {
			<-x.settled
		}
	}
	r.stop(errServerGone)
	r.calls.Wait()
	if !r.isShared() {
		caller, _ := callgate.CallerFrom(r.ctx)
		caller.Session = r.session
		if err := r.guard.EndSession(context.WithoutCancel(r.ctx), caller); err != nil {
			slog.Warn("callgate: could not free what a session left in the store", "error", err)
		}
	}
	return err
}

// stop ends the relay. Open requests get the cause as an error.
func (r *relay) stop(cause error) {
	r.shut(cause)
	cause = context.Cause(r.ctx)
	left := r.openExchanges()
	r.conn.close()
	r.server.hangUp(cause)
	for _, x := range left {
		if !x.isCall { // A call sends its own error, after it has settled with the guard.
			r.end(x, newFault(x.id, mcp.INTERNAL_ERROR, cause))
		}
	}
}

// fromClient takes a line or the body of a POST: one message, or a batch.
func (r *relay) fromClient(text []byte, from *source) {
	if isBatch(text) {
		r.batchFromClient(text, from)
		return
	}
	m, err := parseStrictly(text)
	r.dispatch(m, err, from, from.out)
}

func isBatch(text value) bool { return text.IsList() && utf8.Valid(text) && jsonval.Valid(text) }

// parseStrictly is parse for a client's message. Decoders differ on bytes that are not UTF-8.
func parseStrictly(text value) (*message, error) {
	if !utf8.Valid(text) {
		return &message{raw: text}, errNotJSON
	}
	return parse(text)
}

// codeOf returns the JSON-RPC code for a message that cannot be taken.
func codeOf(err error) int {
	if errors.Is(err, errNotJSON) {
		return mcp.PARSE_ERROR
	}
	return mcp.INVALID_REQUEST
}

func (r *relay) batchFromClient(list value, from *source) {
	var messages []value
	for raw := range list.Elements() {
		messages = append(messages, raw)
		if len(messages) > maxOpen {
			from.out.finish(newFault(nil, mcp.INVALID_REQUEST, errTooMany))
			return
		}
	}
	if len(messages) == 0 {
		from.out.finish(newFault(nil, mcp.INVALID_REQUEST, errors.New("the batch is empty")))
	}
	b := &batch{stream: from.out, overHTTP: r.web != nil, waiting: len(messages)}
	for _, raw := range messages {
		m, err := parse(raw)
		r.dispatch(m, err, from, b)
	}
}

// dispatch acts on one message of the client's, as parse returned it.
func (r *relay) dispatch(m *message, err error, from *source, out stream) {
	if err == nil {
		err = checkMethod(m)
	}
	if err == nil && r.hidesRoots {
		m = withoutRoots(m)
	}
	switch {
	case err != nil && m.isResponse():
		// The id is the server's. An error with it could be taken for the answer to a request of the client's.
		out.finish(newFault(nil, mcp.INVALID_REQUEST, err))
	case err != nil:
		out.finish(newFault(m.id, codeOf(err), err))
	case m.isRequest():
		r.start(&exchange{message: m, from: from, out: out, isCall: isJudged(m.method)})
	case m.method == methodRootsChanged && r.hidesRoots, m.method != "" && isJudged(m.method) && !r.admitsNotification(m):
		out.finish(nil)
	default:
		taken := m.isResponse() && r.client.deliver(m) || m.method == methodCancelled && r.cancel(m)
		if !taken {
			_ = r.server.send(m.raw, &exchange{message: m, from: from}) // It has no response to carry an error.
		}
		out.finish(nil)
	}
}

// start opens an exchange, and sends its request to the guard or to the server.
func (r *relay) start(x *exchange) {
	x.starting.Lock()
	defer x.starting.Unlock()
	switch err := r.begin(x); {
	case err != nil:
		x.out.finish(newFault(x.id, mcp.INTERNAL_ERROR, err))
	case x.isCall:
		r.startCall(x)
	default:
		r.forward(x)
	}
}

// forward passes on a request that is not a call.
func (r *relay) forward(x *exchange) {
	x.stop = func(*message) {}
	if response := r.intercept(x); response != nil {
		r.end(x, response)
		return
	}
	id, err := r.server.expect(x.id, func(m *message, err error) {
		if err != nil {
			r.end(x, newFault(x.id, mcp.INTERNAL_ERROR, err))
		} else {
			r.answered(x, m)
		}
	})
	if err == nil {
		x.stop = func(notice *message) {
			r.server.abandon(id)
			cancellations := []value{notice.cancelling(id)}
			if x.method == methodListen && r.sharesProcess() {
				cancellations = r.depart(x, cancellations[0])
			}
			r.end(x, nil)
			for _, cancellation := range cancellations {
				_ = r.server.send(cancellation, x)
			}
		}
		err = r.server.send(r.outgoing(x, id), x)
	}
	if err != nil {
		r.end(x, newFault(x.id, mcp.INTERNAL_ERROR, err))
	}
}

// intercept returns the response to a request that the server must not get, or nil.
func (r *relay) intercept(x *exchange) value {
	switch x.method {
	case methodListen:
		return r.judgeSubscriptions(x)
	case methodTaskGet, methodTaskResult, methodTaskCancel, methodTaskUpdate:
		return r.interceptTask(x)
	}
	return nil
}

// outgoing records a request's capabilities or subscription, and returns the request as the server gets it.
func (r *relay) outgoing(x *exchange, id value) value {
	request := r.forServer(x, id)
	switch x.method {
	case methodInitialize:
		r.canAsk.Store(!r.isShared() && showsForms(x.params.Get("capabilities")))
	case methodListen:
		r.subscribe(x, id)
	}
	if lists[x.method] != nil {
		if cursor := r.cursors.open(x.params.Get("cursor")); cursor != nil {
			return request.With(cursor, "params", "cursor")
		}
	}
	return request
}

// answered ends an exchange with the server's response.
func (r *relay) answered(x *exchange, m *message) {
	response := m.withID(x.id)
	switch {
	case x.task != nil:
		r.answerForTask(x, response)
		return
	case !m.result.IsObject():
	case x.method == methodInitialize, x.method == methodDiscover:
		r.endHandshake(x, response)
		return
	case x.method == methodListen && r.keepsOpen(x):
		return
	case x.method == methodTaskList:
		response = r.filterTasks(response)
	case lists[x.method] != nil:
		response = r.filter(x, m.result)
	}
	r.end(x, response)
}
