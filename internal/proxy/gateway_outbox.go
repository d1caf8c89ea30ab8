package proxy

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// writeTimeout is how long a client has to take each writeChunk of a response.
	writeTimeout = time.Minute
	writeChunk   = 256 << 10

	// keepAliveInterval is how often a silent stream gets a comment, so that no intermediary closes it.
	keepAliveInterval = 15 * time.Second
)

// An outbox is the body of one HTTP response. The relay adds to its queue and
// never waits; the request's own goroutine writes. The body is JSON if all that
// it gets is a response, and otherwise an event stream.
type outbox struct {
	w       http.ResponseWriter
	control *http.ResponseController
	unread  *backlog
	wake    chan struct{}

	jsonOnly bool // the client accepts no event stream

	// status, if not nil, gives the HTTP status for a response that is the whole body.
	status func(response value) int

	// finished, if not nil, is called when the relay has done with the request.
	finished func(response value)

	mu           sync.Mutex
	queue        []value
	response     value
	complete     bool // the relay has finished the request
	streams      bool // the body is to be an event stream
	gone         bool // nothing more can be written
	blockedSince time.Time
	watchdog     *time.Timer // runs during a write
}

func newOutbox(w http.ResponseWriter, unread *backlog) *outbox {
	return &outbox{w: w, control: http.NewResponseController(w), unread: unread, wake: make(chan struct{}, 1)}
}

func (o *outbox) send(v value) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.gone || o.complete || o.jsonOnly {
		return errClientGone
	}
	o.unread.add(len(v))
	o.queue = append(o.queue, v)
	offer(o.wake, struct{}{})
	return nil
}

func (o *outbox) finish(response value) {
	if o.finished != nil {
		o.finished(response)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.gone && !o.complete {
		o.unread.add(len(response))
		o.response, o.complete = response, true
		offer(o.wake, struct{}{})
	}
}

// preferEvents makes the body an event stream, as the server's is.
func (o *outbox) preferEvents() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.streams = !o.jsonOnly
}

// serve writes the body until it is complete, the client has left, or ctx has
// ended, and reports whether it was complete. If started is set, the caller has
// already begun an event stream. If wantsAnswer is false, an empty body is a 202.
func (o *outbox) serve(ctx context.Context, started, wantsAnswer bool) (complete bool) {
	defer o.close()
	keepAlive := time.NewTicker(keepAliveInterval)
	defer keepAlive.Stop()
	for {
		silent := false
		select {
		case <-o.wake:
		case <-keepAlive.C:
			silent = !o.jsonOnly
		case <-ctx.Done():
			return false
		}
		o.mu.Lock()
		queue, response, complete, streams := o.queue, o.response, o.complete, o.streams
		o.queue, o.response = nil, nil
		o.mu.Unlock()

		if complete && !started && len(queue) == 0 && o.writeWhole(response, streams, wantsAnswer) {
			o.unread.add(-len(response))
			return true
		}
		if response != nil {
			queue = append(queue, response)
		}
		if len(queue) == 0 && !complete && !silent {
			continue
		}
		if !started {
			o.startEvents()
			started = true
		}
		if err := o.writeEvents(queue, complete); err != nil || complete {
			return complete
		}
	}
}

// writeWhole writes a body that is only a response, and reports false if it should be an event stream instead.
func (o *outbox) writeWhole(response value, streams, wantsAnswer bool) bool {
	if response == nil {
		// A cancelled request has no answer. Clients cope with an empty event stream better than with a 202.
		if wantsAnswer && !o.jsonOnly {
			return false
		}
		o.w.WriteHeader(http.StatusAccepted)
		return true
	}
	status := o.status(response)
	if streams && status == http.StatusOK {
		return false
	}
	o.w.Header().Set("Content-Type", typeJSON)
	o.w.WriteHeader(status)
	_ = o.write(response) // the client has left
	return true
}

func (o *outbox) startEvents() {
	h := o.w.Header()
	h.Set("Content-Type", typeEvents)
	h.Set("Cache-Control", "no-cache, no-transform")
	h.Set("X-Accel-Buffering", "no") // for nginx
	o.w.WriteHeader(http.StatusOK)
}

// writeEvents writes messages, or a comment if there are none, and takes them off the backlog.
func (o *outbox) writeEvents(messages []value, last bool) (err error) {
	if len(messages) == 0 && !last {
		err = o.write([]byte(":\n\n"))
	}
	for i, v := range messages {
		if err == nil {
			err = o.write([]byte("event: message\ndata: "), oneLine(v), []byte("\n\n"))
		}
		o.unread.add(-len(v))
		messages[i] = nil
	}
	if err != nil || last {
		return err
	}
	return o.timed(o.control.Flush)
}

func (o *outbox) write(parts ...[]byte) error {
	for _, part := range parts {
		for chunk := range slices.Chunk(part, writeChunk) {
			err := o.timed(func() error {
				_, err := o.w.Write(chunk)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// timed runs a write that may block, under the watchdog.
func (o *outbox) timed(write func() error) error {
	o.mu.Lock()
	o.blockedSince = time.Now()
	if o.watchdog == nil {
		o.watchdog = time.AfterFunc(stallTimeout, o.checkBlocked)
	} else {
		o.watchdog.Reset(stallTimeout)
	}
	o.mu.Unlock()

	err := write()

	o.mu.Lock()
	defer o.mu.Unlock()
	o.blockedSince = time.Time{}
	o.watchdog.Stop()
	return err
}

// checkBlocked drops a response whose client has left a write waiting for too long.
func (o *outbox) checkBlocked() {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch blocked := time.Since(o.blockedSince); {
	case o.blockedSince.IsZero():
	case blocked >= writeTimeout || o.unread.outOfPatience(blocked):
		o.gone = true
		_ = o.control.SetWriteDeadline(time.Unix(1, 0))
	default:
		o.watchdog.Reset(stallTimeout)
	}
}

// endWithin makes writes fail after a time.
func (o *outbox) endWithin(d time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.gone {
		_ = o.control.SetWriteDeadline(time.Now().Add(d))
	}
}

func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, v := range append(o.queue, o.response) {
		o.unread.add(-len(v))
	}
	if !o.gone {
		_ = o.control.SetWriteDeadline(time.Now().Add(writeTimeout)) // net/http flushes after the handler returns.
	}
	o.queue, o.response, o.gone = nil, nil, true
}
