package proxy

import (
	"sync"
	"time"
)

// The longest that a message waits in order to stay behind an earlier one.
const (
	orderTimeout = 100 * time.Millisecond // for a peer, which may never get to it
	turnTimeout  = 5 * time.Second        // for the guard, whose store may take two seconds for each step
)

// A latch is a one-time signal, like a channel that is closed. It allocates
// nothing unless it is waited for, and it may be opened twice.
type latch struct {
	mu     sync.Mutex
	opened bool
	waiter chan struct{}
}

// open opens the latch, and reports whether it was closed before.
func (l *latch) open() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := !l.opened
	l.opened = true
	if first && l.waiter != nil {
		close(l.waiter)
	}
	return first
}

func (l *latch) isOpen() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.opened
}

// wait waits until the latch is open.
func (l *latch) wait() {
	if opening := l.opening(); opening != nil {
		<-opening
	}
}

func (l *latch) waitAtMost(limit time.Duration) {
	if opening := l.opening(); opening != nil {
		select {
		case <-opening:
		case <-time.After(limit):
		}
	}
}

// opening returns a channel that is closed when the latch opens, or nil if it is open. A nil latch is open.
func (l *latch) opening() <-chan struct{} {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.opened {
		return nil
	}
	if l.waiter == nil {
		l.waiter = make(chan struct{})
	}
	return l.waiter
}
