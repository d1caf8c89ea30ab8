package proxy

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"
)

// How many bytes may wait for slow readers before their writers must wait too.
const (
	maxBacklog        = 16 << 20 // for one relay, in each direction
	maxGrantBacklog   = 32 << 20
	maxGatewayBacklog = 256 << 20 // more than one grant can hold, even with a message of the largest size

	// smallMessage is the size up to which a response is read without waiting. The bound on open requests covers those.
	smallMessage = 16 << 10
)

// How long a client may leave a write blocked while others wait for the room that it takes.
const (
	stallTimeout      = 500 * time.Millisecond // among the clients that share a relay
	grantStallTimeout = 5 * time.Second        // among a grant's sessions, or among grants
)

// A backlog counts the bytes that the proxy holds for a peer, so that a peer which
// stops reading stops the flow instead of filling the memory. Behind a gateway a
// relay's backlog is part of its grant's, and that is part of the gateway's.
//
// It holds at most its limit in whole messages, as much in parts of messages, and one message more.
type backlog struct {
	parent   *backlog
	limit    int
	patience time.Duration // with a blocked write, while somebody waits for room

	mu             *sync.Mutex // shared with the parent
	whole, partial int
	intakes        []*intake // that hold the partial bytes, oldest first
	waiting        int
	lastWait       time.Time     // when it ended
	freed          chan struct{} // closed when bytes are next counted out
}

func newBacklog(parent *backlog, limit int, patience time.Duration) *backlog {
	b := &backlog{parent: parent, limit: limit, patience: patience, mu: new(sync.Mutex)}
	if parent != nil {
		b.mu = parent.mu
	}
	return b
}

// add counts whole messages in, or out if n is negative. It never waits.
func (b *backlog) add(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; b != nil; b = b.parent {
		b.whole += n
		if n < 0 {
			b.wake()
		}
	}
}

func (b *backlog) wake() {
	if b.freed != nil && b.whole < b.limit {
		close(b.freed)
		b.freed = nil
	}
}

// full returns the backlog, b or one that it is part of, that has no room for more of an
// intake's message, or for a whole one if in is nil. The oldest intake may go on
// past the limit, or parts of messages could fill it and none would ever be completed.
func (b *backlog) full(in *intake) *backlog {
	for ; b != nil; b = b.parent {
		if b.whole >= b.limit || in != nil && b.whole+b.partial >= b.limit && b.intakes[0] != in {
			break
		}
	}
	return b
}

// waitForRoom waits until there is room for more of an intake's message, or for a whole one if in is nil.
func (b *backlog) waitForRoom(ctx context.Context, in *intake) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for full := b.full(in); full != nil; full = b.full(in) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if full.freed == nil {
			full.freed = make(chan struct{})
		}
		freed := full.freed
		full.waiting++
		b.mu.Unlock()
		in.setPaused(true)
		select {
		case <-freed:
		case <-ctx.Done():
		}
		in.setPaused(false)
		b.mu.Lock()
		full.waiting--
		full.lastWait = time.Now()
	}
	return nil
}

// outOfPatience reports whether a response that has been blocked for this long takes room that others wait for, or just did.
func (b *backlog) outOfPatience(blocked time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; b != nil; b = b.parent {
		if (b.waiting > 0 || time.Since(b.lastWait) < stallTimeout) && blocked >= b.patience {
			return true
		}
	}
	return false
}

// An intake reads a server's messages. It counts a large one in a backlog as it comes, and waits while that is full.
type intake struct {
	ctx     context.Context
	from    io.Reader
	backlog *backlog

	// pause, if not nil, is told when the delay is not the server's, and when it is again.
	pause func(paused bool)

	size    int // read since the last message
	counted int
}

func (in *intake) Read(buffer []byte) (int, error) {
	n, err := in.from.Read(buffer[:min(len(buffer), bufferSize)])
	in.size += n
	if err != nil || in.size <= smallMessage {
		return n, err
	}
	in.count(in.size)
	return n, in.backlog.waitForRoom(in.ctx, in)
}

func (in *intake) setPaused(paused bool) {
	if in != nil && in.pause != nil {
		in.pause(paused)
	}
}

// reset is called after each message, once that has been counted as a whole or dropped.
func (in *intake) reset() {
	if in.counted > 0 {
		in.count(0)
	}
	in.size = 0
}

func (in *intake) count(bytes int) {
	in.backlog.mu.Lock()
	defer in.backlog.mu.Unlock()
	for b := in.backlog; b != nil; b = b.parent {
		b.partial += bytes - in.counted
		if in.counted == 0 {
			b.intakes = append(b.intakes, in)
		} else if bytes == 0 {
			b.intakes = slices.DeleteFunc(b.intakes, func(other *intake) bool { return other == in })
			b.wake()
		}
	}
	in.counted = bytes
}
