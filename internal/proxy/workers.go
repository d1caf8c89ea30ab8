package proxy

import (
	"context"
	"sync/atomic"
)

// workers run functions concurrently, and keep a few goroutines for the next ones.
// Growing a new goroutine's stack for each call takes about a tenth of the proxy's time.
type workers struct {
	work chan func()
	done <-chan struct{}
	idle atomic.Int32
}

const maxIdleWorkers = 8

// newWorkers returns workers whose idle goroutines end with ctx.
func newWorkers(ctx context.Context) *workers {
	return &workers{work: make(chan func()), done: ctx.Done()}
}

// spawn is like the go statement.
func (w *workers) spawn(f func()) {
	select {
	case w.work <- f:
	default:
		go w.serve(f)
	}
}

func (w *workers) serve(f func()) {
	for ; f != nil; f = w.next() {
		f()
	}
}

// next waits for work. It returns nil if the goroutine should end.
func (w *workers) next() (f func()) {
	defer w.idle.Add(-1)
	if w.idle.Add(1) <= maxIdleWorkers {
		select {
		case f = <-w.work:
		case <-w.done:
		}
	}
	return f
}
