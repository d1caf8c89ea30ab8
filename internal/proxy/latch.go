package proxy

import "time"

// The longest that a message waits in order to stay behind an earlier one.
const (
	orderTimeout = 100 * time.Millisecond // for a peer, which may never get to it
	turnTimeout  = 5 * time.Second        // for the guard, whose store may take two seconds for each step
)

// A latch is a one-time signal: a channel that one goroutine closes, and any may wait for. A nil latch is open.
type latch chan struct{}

// open opens the latch, unless it is open already.
func (l latch) open() {
	if !l.isOpen() {
		close(l)
	}
}

func (l latch) isOpen() bool {
	select {
	case <-l:
		return true
	default:
		return l == nil
	}
}

func (l latch) waitAtMost(limit time.Duration) {
	if l.isOpen() {
		return
	}
	select {
	case <-l:
	case <-time.After(limit):
	}
}
