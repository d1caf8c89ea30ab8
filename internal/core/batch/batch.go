// Package batch lets concurrent calls share one transaction or one round trip.
// It has no timer: a call that finds a worker free runs at once, and a batch is
// taken from whatever arrived while the workers were busy. Callers take turns, so
// one who sends much work delays the others by about one batch.
package batch

import (
	"context"
	"sync"
	"time"
)

// leastTime is the shortest deadline that a batch gets. Under overload the oldest
// calls have almost no time left, and batches cut that short would never finish.
const leastTime = time.Second

// A Queue gathers items into batches. Set its exported fields before its first use.
type Queue[T any] struct {
	Workers int // the most batches that run at once in one lane
	Size    int // the work at which a batch is full

	// MayHang says that Run may outlast its context. A caller who has a deadline then leaves it to another goroutine.
	MayHang bool

	// Run handles a batch. Its error goes to every item's caller, and so does a panic.
	Run func(ctx context.Context, items []T) error

	mu    sync.Mutex
	lanes map[string]*lane[T] // only those in use
}

// A Place says where an item waits.
type Place struct {
	Lane   string // only the items of one lane share a batch
	Caller string // within a lane, callers take turns
	Work   int    // how much of a batch the item fills; at least 1
}

type lane[T any] struct {
	running int
	waiting map[string][]*waiter[T] // by caller, oldest first
	turns   []string                // the callers who wait, the next one first
}

type waiter[T any] struct {
	ctx      context.Context
	item     T
	work     int
	done     chan struct{}
	err      error
	panicked any
}

// Do runs the item, perhaps together with others of the same lane. If ctx ends
// first, Do returns its error while Run may still be using the item.
func (q *Queue[T]) Do(ctx context.Context, place Place, item T) error {
	name := place.Lane
	_, hasDeadline := ctx.Deadline()
	q.mu.Lock()
	l := q.lanes[name]
	if l == nil {
		if q.lanes == nil {
			q.lanes = map[string]*lane[T]{}
		}
		l = &lane[T]{}
		q.lanes[name] = l
	}
	isWorker := l.running < q.Workers
	if isWorker {
		l.running++
	}
	if isWorker && (!q.MayHang || !hasDeadline) {
		q.mu.Unlock()
		defer q.handOver(name, l)
		return q.Run(ctx, []T{item})
	}
	w := &waiter[T]{ctx: ctx, item: item, work: max(1, place.Work), done: make(chan struct{})}
	if l.waiting == nil {
		l.waiting = map[string][]*waiter[T]{}
	}
	ahead := l.waiting[place.Caller]
	if len(ahead) == 0 {
		l.turns = append(l.turns, place.Caller)
	}
	l.waiting[place.Caller] = append(ahead, w)
	q.mu.Unlock()
	if isWorker {
		q.handOver(name, l)
	}

	select {
	case <-w.done:
		if w.panicked != nil {
			panic(w.panicked)
		}
		return w.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// handOver leaves the waiting items to a new goroutine, so that the caller who
// was the worker gets its own answer without delay.
func (q *Queue[T]) handOver(name string, l *lane[T]) {
	if first := q.take(name, l); first != nil {
		go func() {
			for next := first; next != nil; next = q.take(name, l) {
				q.run(next)
			}
		}()
	}
}

// take returns the next batch. If there is none, it frees the worker.
func (q *Queue[T]) take(name string, l *lane[T]) (next []*waiter[T]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for work := 0; len(l.turns) > 0 && work < q.Size; {
		if w := l.next(); w.ctx.Err() == nil {
			next, work = append(next, w), work+w.work
		}
	}
	if next == nil {
		l.running--
	}
	if l.running == 0 {
		delete(q.lanes, name)
	}
	return next
}

// next removes the oldest item of the caller whose turn it is.
func (l *lane[T]) next() *waiter[T] {
	caller := l.turns[0]
	queue := l.waiting[caller]
	w := queue[0]
	queue[0], l.turns = nil, l.turns[1:]
	if len(queue) == 1 {
		delete(l.waiting, caller)
	} else {
		l.waiting[caller], l.turns = queue[1:], append(l.turns, caller)
	}
	return w
}

func (q *Queue[T]) run(waiters []*waiter[T]) {
	var err error
	defer func() {
		panicked := recover()
		for _, w := range waiters {
			w.err, w.panicked = err, panicked
			close(w.done)
		}
	}()
	items := make([]T, len(waiters))
	for i, w := range waiters {
		items[i] = w.item
	}
	ctx, cancel := sharedContext(waiters)
	defer cancel()
	err = q.Run(ctx, items)
}

// sharedContext has the first waiter's values, and ends no sooner than any waiter's deadline.
func sharedContext[T any](waiters []*waiter[T]) (context.Context, context.CancelFunc) {
	ctx, latest := context.WithoutCancel(waiters[0].ctx), time.Now().Add(leastTime)
	for _, w := range waiters {
		deadline, ok := w.ctx.Deadline()
		if !ok {
			return ctx, func() {}
		}
		if deadline.After(latest) {
			latest = deadline
		}
	}
	return context.WithDeadline(ctx, latest)
}
