package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	maxPages    = 10_000
	maxListLife = time.Hour
	listTimeout = time.Minute // for each page
)

var errListTooSlow = errors.New("the server did not list its tools or prompts within a minute")

// A catalog knows the server's tools or its prompts, whether or not the client has listed them.
type catalog struct {
	r        *relay
	method   string        // that lists them
	fetching chan struct{} // a lock that a cancelled call can stop waiting for
	latest   atomic.Pointer[listing]
	promised atomic.Bool // the server has declared listChanged

	// clock is a counter that orders fetches and changes. changed is its value at the last change.
	clock, changed atomic.Int64
}

// A listing is all pages of one list.
type listing struct {
	pages   []*page
	begun   int64     // on the catalog's clock
	expires time.Time // zero if the server will announce a change
	err     error     // why there are no pages
}

// find returns the last entry with a name, or nil, and whether all with that name are as pinned.
func (l *listing) find(name string) (last *entry, pinned bool) {
	pinned = true
	for _, p := range l.pages {
		for _, e := range p.byName[name] {
			last, pinned = e, pinned && e.isPinned()
		}
	}
	return last, pinned
}

func newCatalog(r *relay, method string) *catalog {
	return &catalog{r: r, method: method, fetching: make(chan struct{}, 1)}
}

// expire makes the next call list the tools again.
func (c *catalog) expire() { c.changed.Store(c.clock.Add(1)) }

// find is [listing.find] for a request. It finds nothing only if even a fresh listing lacks the name.
func (c *catalog) find(ctx context.Context, name string, x *exchange) (e *entry, pinned bool, err error) {
	knows := func(l *listing) bool {
		if l == nil || l.begun <= c.changed.Load() || !l.expires.IsZero() && !time.Now().Before(l.expires) {
			return false
		}
		return slices.ContainsFunc(l.pages, func(p *page) bool { return p.byName[name] != nil })
	}
	l := c.latest.Load()
	if !knows(l) {
		if l, err = c.refresh(ctx, x, knows); err != nil {
			return nil, true, err
		}
	}
	e, pinned = l.find(name)
	return e, pinned, nil
}

// refresh returns a listing that began after this call, or an older one that willDo
// accepts. Concurrent callers share one fetch. They also share a failure to
// reach the server, so that their timeouts do not add up.
func (c *catalog) refresh(ctx context.Context, x *exchange, willDo func(*listing) bool) (*listing, error) {
	now, before := c.clock.Load(), c.latest.Load()
	select {
	case c.fetching <- struct{}{}:
		defer func() { <-c.fetching }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if l := c.latest.Load(); l != nil && (l.begun > now || l != before && l.err != nil || willDo(l)) {
		return l, l.err
	}
	l, err := c.fetch(ctx, x)
	if _, unreachable := errors.AsType[*httpError](err); unreachable || errors.Is(err, errListTooSlow) {
		c.latest.Store(&listing{err: err})
	} else if err == nil {
		c.latest.Store(l)
	}
	return l, err
}

func (c *catalog) fetch(ctx context.Context, x *exchange) (*listing, error) {
	l := &listing{begun: c.clock.Add(1)}
	least, canAnnounce := c.r.conn.listLife()
	params, life, seen := x.ownParams(), maxListLife, map[string]bool{}
	for range maxPages {
		result, err := c.fetchPage(ctx, params, x)
		// Some servers end with an empty cursor, which they then reject.
		_, rejected := errors.AsType[remoteError](err)
		if err != nil && (!rejected || string(params.Get("cursor")) != `""`) {
			return nil, err
		}
		kind := lists[c.method]
		l.pages = append(l.pages, c.r.pageOf(kind, result.Get(kind.key)))
		life = min(life, milliseconds(result.Get("ttlMs"), least, maxListLife))

		cursor := result.Get("nextCursor")
		if cursor.Missing() || seen[string(cursor)] {
			// From 2026-07-28 on only a subscriber hears of changes. The proxy does not
			// subscribe, as some servers would drop the client's subscription for it.
			if x.isModern() || !canAnnounce || !c.promised.Load() {
				l.expires = time.Now().Add(life)
			}
			if c.method == methodList {
				c.r.noteTools(l.pages)
			}
			return l, nil
		}
		seen[string(cursor)], params = true, params.With(cursor, "cursor")
	}
	return nil, fmt.Errorf("the server's list has more than %d pages", maxPages)
}

func (c *catalog) fetchPage(ctx context.Context, params value, x *exchange) (value, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		// A server that does one thing at a time lists only after its calls, however long they take.
		for wasBusy := c.r.isBusy(); sleep(ctx, listTimeout) == nil; wasBusy = c.r.isBusy() {
			if !wasBusy && !c.r.isBusy() {
				cancel(errListTooSlow)
			}
		}
	}()
	page, err := c.r.server.ask(ctx, c.method, params, x)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return page, err
}

func (r *relay) isBusy() bool { return r.runningCalls.Load() > 0 }

// milliseconds reads a duration, and keeps it within bounds.
func milliseconds(v value, least, most time.Duration) time.Duration {
	ms, _ := strconv.ParseFloat(string(v), 64)
	return max(least, time.Duration(min(max(ms, 0)*float64(time.Millisecond), float64(most))))
}
