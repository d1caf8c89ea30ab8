package proxy

import (
	"sync"
	"time"
)

// patience is how long one message waits so as to stay behind another.
const patience = 100 * time.Millisecond

// A latch says that a call has got to some point. Unlike a channel it costs
// nothing unless it is waited for, and it may be opened twice.
type latch struct {
	mu     sync.Mutex
	opened bool
	waiter chan struct{}
}

// open reports whether this was the first time.
func (l *latch) open() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := !l.opened
	if l.opened = true; first && l.waiter != nil {
		close(l.waiter)
	}
	return first
}

// follow waits until the latch is open, but not for long. A nil latch is open.
func (l *latch) follow() {
	if l == nil {
		return
	}
	l.mu.Lock()
	if l.opened {
		l.mu.Unlock()
		return
	}
	if l.waiter == nil {
		l.waiter = make(chan struct{})
	}
	l.mu.Unlock()
	select {
	case <-l.waiter:
	case <-time.After(patience):
	}
}
