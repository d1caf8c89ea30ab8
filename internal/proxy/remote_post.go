package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate/internal/core/jsonval"
)

const (
	// briefTimeout is how long the server may be silent after a request that runs no tool, resource or prompt.
	briefTimeout = 20 * time.Second

	// questionTimeout is how long a server's silence is excused while it waits for the client's answer.
	questionTimeout = 10 * time.Minute

	// lingerTimeout is how long a stream may stay open after its answer. If it ends in time, its connection can be reused.
	lingerTimeout = time.Second
)

// A post is one request to an HTTP server, and the reading of its response.
// If m is nil, it reads the GET stream instead.
type post struct {
	c      *remote
	m      *message
	cause  *exchange
	ctx    context.Context
	cancel context.CancelCauseFunc

	onAnswer func(*message) // if not nil, gets the answer in place of the relay
	answered bool

	limit    time.Duration // of the server's silence; zero for none
	watchdog *time.Timer
	excused  atomic.Bool // the server was waiting for the client when the watchdog last fired
	timedOut atomic.Bool
}

func (c *remote) newPost(ctx context.Context, m *message, cause *exchange) *post {
	p := &post{c: c, m: m, cause: cause}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	return p
}

// run sends the request, once, and returns why it has no answer if it has none.
func (p *post) run() error {
	p.limit = min(p.c.timeout, briefTimeout)
	if isJudged(p.m.method) {
		p.limit = p.c.timeout
	}
	if p.m.method != methodTaskResult { // That request waits for as long as the task runs.
		limit := p.limit
		p.watchdog = time.AfterFunc(time.Hour, func() { p.timeOut(limit) })
		p.pause(false) // The timer must not fire before the field is set.
		defer p.watchdog.Stop()
	}

	resp, err := p.c.do(p.ctx, http.MethodPost, p.m, p.cause, "")
	switch {
	case err != nil:
		return err
	case resp.StatusCode >= http.StatusMultipleChoices:
		return p.readRejection(resp)
	case mediaType(resp.Header) == typeJSON:
		return p.readJSON(resp)
	case mediaType(resp.Header) != typeEvents:
		resp.Body.Close()
		return &httpError{text: fmt.Sprintf("the server answered %d with neither JSON nor an event stream: --url may not be its streamable HTTP endpoint", resp.StatusCode)}
	}
	if p.cause != nil && p.cause.method == p.m.method && p.cause.from.streaming != nil {
		p.cause.from.streaming()
	}
	if p.m.method == methodListen {
		p.pause(true)
		p.limit = 0
	}
	return p.readResumably(resp)
}

// timeOut gives up on the server, unless that is itself waiting for the client, or owes a list and is busy with a call.
func (p *post) timeOut(limit time.Duration) {
	if p.c.awaitsClient() || p.m.method == methodList && p.c.r.isBusy() {
		p.excused.Store(true)
	} else if !p.excused.Swap(false) { // After the client's answer, the server gets one more full period.
		p.giveUp(limit)
		return
	}
	if p.ctx.Err() == nil {
		p.watchdog.Reset(limit)
	}
}

func (p *post) giveUp(limit time.Duration) {
	p.timedOut.Store(true)
	p.cancel(&httpError{text: fmt.Sprintf("the server sent nothing for %v (see --timeout); the request may have run, and was not sent again", limit)})
}

// pause stops the watchdog while the delay is not the server's, or starts it afresh.
func (p *post) pause(paused bool) {
	switch {
	case p.watchdog == nil:
	case paused:
		p.watchdog.Stop()
	case p.limit > 0:
		p.watchdog.Reset(p.limit)
	}
}

// eraStatuses are how servers from before 2026-07-28 turn away a later request.
var eraStatuses = []int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}

// readRejection passes on the server's JSON-RPC error where the protocol sends one with such a status.
func (p *post) readRejection(resp *http.Response) error {
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, smallMessage))
	text = trimMessage(text)
	if p.cause != nil && slices.Contains(eraStatuses, resp.StatusCode) {
		p.cause.from.rejected.Store(true)
	}
	if jsonval.Valid(text) {
		failure := value(text).Get("error")
		isProtocol := resp.StatusCode == http.StatusBadRequest ||
			resp.StatusCode == http.StatusNotFound && (remoteError{failure}).JSONRPCCode() == mcp.METHOD_NOT_FOUND
		if isProtocol && failure.Get("code").IsNumber() && failure.Get("message").IsString() {
			p.deliver(newFailure(p.m.id, failure))
			return nil
		}
	}
	return statusError(resp)
}

func (p *post) readJSON(resp *http.Response) error {
	defer resp.Body.Close()
	in := p.intake(resp)
	defer in.reset()
	text, err := readBody(in, resp.ContentLength)
	if err != nil {
		return transportError(p.ctx, err)
	}
	p.deliver(text)
	if !p.answered {
		return errCutShort
	}
	return nil
}

// readResumably reads events until the answer. A server may end the stream
// early and send the rest to a GET, which does not repeat the request.
func (p *post) readResumably(resp *http.Response) error {
	var events eventReader
	for {
		err := p.readEvents(resp, &events)
		switch {
		case p.answered:
			return nil
		case p.ctx.Err() != nil, errors.Is(err, errTooLong):
			return transportError(p.ctx, err)
		case events.lastID == "" || p.m.isModern():
			return errCutShort
		}
		if err := sleep(p.ctx, max(minReconnect, min(events.retry, maxReconnect))); err != nil {
			return err
		}
		if resp, err = p.c.do(p.ctx, http.MethodGet, nil, p.cause, events.lastID); err != nil {
			return errCutShort
		}
		if resp.StatusCode != http.StatusOK {
			resp.Body.Close()
			return errCutShort
		}
	}
}

func (p *post) readEvents(resp *http.Response, events *eventReader) error {
	defer resp.Body.Close()
	in := p.intake(resp)
	defer in.reset()
	events.reset(in)
	events.empty = in.reset // Keep-alive comments must not add up to a large message.
	for {
		data, err := events.next()
		if err != nil {
			return err
		}
		answered := p.answered
		p.deliver(data)
		if p.answered && !answered {
			defer time.AfterFunc(lingerTimeout, func() { p.cancel(nil) }).Stop()
		}
	}
}

func (p *post) intake(resp *http.Response) *intake {
	return &intake{ctx: p.ctx, from: resp.Body, backlog: p.c.r.unread, pause: p.pause}
}

// deliver gives the relay what the server sent: one message, or a batch.
func (p *post) deliver(text []byte) {
	p.pause(true)
	if text = trimMessage(text); len(text) > 0 {
		p.c.r.readMessages(oneLine(text), p.take)
	}
	if !p.answered {
		p.pause(false)
	}
}

func (p *post) take(m *message) {
	switch {
	case m.isRequest() && m.method != methodPing: // No call waits for the answer to a ping.
		p.c.openQuestion(m.id)
	case m.method == methodCancelled:
		id := m.params.Get("requestId")
		p.c.closeQuestion(id)
		if p.m != nil && p.m.method == methodListen && idKey(id) == idKey(p.m.id) {
			p.answered = true // That is how a server ends a subscription.
		}
	case !m.isResponse() || p.m == nil:
	case p.answered, isID(m.id) && idKey(m.id) != idKey(p.m.id):
		return // A second answer, or one with another id, could be taken for another request's.
	default:
		p.answered, m.raw, m.id = true, m.withID(p.m.id), p.m.id
		if p.onAnswer != nil {
			p.onAnswer(m)
			return
		}
	}
	p.c.r.fromServer(m, p.cause)
}

// readBody reads a message of a stated size, which is negative if it is unknown.
func readBody(body io.Reader, size int64) ([]byte, error) {
	if size > maxMessage {
		return nil, errTooLong
	}
	text, err := io.ReadAll(io.LimitReader(body, maxMessage+1))
	if len(text) > maxMessage {
		return nil, errTooLong
	}
	return text, err
}
