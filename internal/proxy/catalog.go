package proxy

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/jsonval"
)

const (
	maxPages = 10_000

	// minFreshness is how long a list is kept that the server gave no time to live.
	minFreshness = 100 * time.Millisecond
	maxFreshness = time.Hour
)

// A catalog knows the server's tools, whether or not the client has listed them.
type catalog struct {
	server   *peer
	fetching chan struct{} // a lock that a cancelled call can stop waiting for
	latest   atomic.Pointer[listing]

	// clock ticks for each fetch and each change, and so says which came first.
	clock, changed atomic.Int64
}

// A listing is all pages of one tools/list.
type listing struct {
	tools   map[string]func() callgate.Call
	begun   int64     // on the catalog's clock
	expires time.Time // zero if the server tells of changes unasked
}

func newCatalog(server *peer) *catalog {
	return &catalog{server: server, fetching: make(chan struct{}, 1)}
}

// expire makes the next call list the tools again.
func (c *catalog) expire() { c.changed.Store(c.clock.Add(1)) }

// find returns a call to a tool, without arguments, for a request with this _meta.
// Before it says that a tool is not listed, it lists again.
func (c *catalog) find(ctx context.Context, name string, meta value) (_ callgate.Call, listed bool, err error) {
	knows := func(l *listing) bool {
		return l != nil && l.tools[name] != nil && l.begun > c.changed.Load() && (l.expires.IsZero() || time.Now().Before(l.expires))
	}
	l := c.latest.Load()
	if !knows(l) {
		if l, err = c.refresh(ctx, meta, knows); err != nil || l.tools[name] == nil {
			return callgate.Call{}, false, err
		}
	}
	return l.tools[name](), true, nil
}

// refresh returns a listing that was begun from now on, or an older one that
// will do. Calls that wait together share one.
func (c *catalog) refresh(ctx context.Context, meta value, willDo func(*listing) bool) (*listing, error) {
	now := c.clock.Load()
	select {
	case c.fetching <- struct{}{}:
		defer func() { <-c.fetching }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if l := c.latest.Load(); l != nil && (l.begun > now || willDo(l)) {
		return l, nil
	}
	l, err := c.fetch(ctx, meta)
	if err == nil {
		c.latest.Store(l)
	}
	return l, err
}

func (c *catalog) fetch(ctx context.Context, meta value) (*listing, error) {
	l := &listing{tools: map[string]func() callgate.Call{}, begun: c.clock.Add(1)}
	params, freshness, cursors := ownParams(meta), maxFreshness, map[string]bool{}
	for range maxPages {
		page, err := c.server.ask(ctx, methodList, params)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			return nil, err
		}
		for tool := range page.get("tools").elements() {
			l.tools[tool.get("name").text()] = sync.OnceValue(func() callgate.Call { return describe(tool) })
		}
		freshness = min(freshness, milliseconds(page.get("ttlMs"), minFreshness, maxFreshness))

		cursor := page.get("nextCursor")
		if cursor.missing() || string(cursor) == `""` {
			// From 2026-07-28 on only a subscriber hears of changes. The proxy does not
			// subscribe, as some servers would drop the client's subscription for it.
			if isModern(meta) {
				l.expires = time.Now().Add(freshness)
			}
			return l, nil
		}
		if cursors[string(cursor)] {
			return nil, errors.New("the server's list of tools goes round in a circle")
		}
		cursors[string(cursor)], params = true, params.with(cursor, "cursor")
	}
	return nil, fmt.Errorf("the server's list of tools has more than %d pages", maxPages)
}

// describe returns a call, without arguments, to the tool that a definition is of.
func describe(tool value) callgate.Call {
	decoded := func(key string) map[string]any {
		v, _ := jsonval.Decode(tool.get(key))
		return jsonval.Of(v).Object()
	}
	return callgate.Call{Tool: tool.get("name").text(), Schema: decoded("inputSchema"), Annotations: decoded("annotations")}
}

// milliseconds reads a duration, and keeps it within bounds.
func milliseconds(v value, least, most time.Duration) time.Duration {
	ms, _ := strconv.ParseFloat(string(v), 64)
	return max(least, time.Duration(min(max(ms, 0)*float64(time.Millisecond), float64(most))))
}
