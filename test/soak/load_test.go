package soak

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callgate/callgate"
)

// The clock stands still during a round of concurrent calls, so each call's time is known exactly.
const (
	roundCalls  = 1000
	roundLength = 7 * time.Second
	workers     = 32
	busyGrants  = 20 // which make half of the calls
)

var epoch = time.Date(2030, 1, 7, 23, 58, 0, 0, time.UTC) // the day ends during the run

// The limits, at their highest.
const (
	maxSpend    = 100 // a day
	maxSearches = 5   // in any minute
	pollBurst   = 3
	pollGap     = 10 * time.Second
	maxExports  = 2    // at a time, for all grants
	maxCalls    = 3500 // a minute, for all grants
)

// newPolicy returns a policy that is new for each reload. Every other one is stricter.
func newPolicy(t *testing.T, version int) *callgate.Policy {
	less := version % 2
	policy, err := callgate.Parse("policy.json", fmt.Appendf(nil, `{
	  "version": "1", "description": "version %d", "default": "deny",
	  "all_tools": {"limits": [{"counter": "calls", "window": "minute", "max": %d, "scope": "server"}]},
	  "tools": {
	    "charge": {"limits": [{"counter": "spend", "window": "day", "max": %d, "increment_from": "args.amount", "refund": true}]},
	    "search": {"limits": [{"counter": "searches", "kind": "sliding", "window": "minute", "max": %d, "scope": "session"}]},
	    "poll":   {"limits": [{"counter": "polls", "kind": "bucket", "window": %q, "max": 1, "burst": %d}]},
	    "export": {"limits": [{"counter": "exports", "kind": "concurrent", "window": "minute", "max": %d, "scope": "server"}]}
	  }}`, version, maxCalls-less, maxSpend-less, maxSearches-less, pollGap, pollBurst-less, maxExports-less))
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

var tools = []string{"charge", "search", "poll", "export"}

// A call is planned before the run, and the run notes what became of it.
type call struct {
	at     time.Time
	tool   string
	grant  int
	amount int
	fails  bool

	ran     bool
	outcome callgate.Outcome
	rule    string
}

func plan(calls, grants int) []call {
	random, planned := rand.New(rand.NewPCG(1, 2)), make([]call, calls)
	for i := range planned {
		c := &planned[i]
		c.at, c.tool = epoch.Add(time.Duration(i/roundCalls)*roundLength), tools[random.IntN(len(tools))]
		c.grant, c.amount, c.fails = i/2%grants, 1+random.IntN(80), random.IntN(10) == 0
		if i%2 == 1 {
			c.grant = random.IntN(busyGrants)
		}
	}
	return planned
}

// A rig is a guard with a clock, and handlers that keep their own count.
type rig struct {
	guard *callgate.Guard
	now   time.Time

	events, exporting, overlaps atomic.Int64
}

func newRig(t *testing.T, store callgate.Store) *rig {
	r := &rig{}
	r.guard = callgate.New(newPolicy(t, 0), &callgate.Options{
		Store:        store,
		StoreTimeout: time.Minute, // a busy machine is no outage
		Now:          func() time.Time { return r.now },
		Observe:      func(context.Context, callgate.Event) { r.events.Add(1) },
		Logger:       slog.New(slog.DiscardHandler),
	})
	return r
}

// round makes the calls from many goroutines, and runs midway while they are at it.
func (r *rig) round(calls []call, midway func()) {
	r.now = calls[0].at
	queue := make(chan *call)
	var running sync.WaitGroup
	defer running.Wait()
	defer close(queue)
	for range workers {
		running.Go(func() {
			for c := range queue {
				r.do(c)
			}
		})
	}
	for i := range calls {
		queue <- &calls[i]
		if i == len(calls)/2 {
			midway()
		}
	}
}

var errDeclined = errors.New("the card was declined")

func (r *rig) do(c *call) {
	caller := callgate.Caller{Grant: "grant-" + strconv.Itoa(c.grant), Session: "only"}
	args := map[string]any{"amount": c.amount}
	err := r.guard.Do(context.Background(), callgate.Call{Tool: c.tool, Args: args, Caller: caller}, func(context.Context) error {
		c.ran = true
		if c.tool == "export" {
			if r.exporting.Add(1) > maxExports {
				r.overlaps.Add(1)
			}
			for range workers {
				runtime.Gosched() // so that others come while the slot is held
			}
			r.exporting.Add(-1)
		}
		if c.fails {
			return errDeclined
		}
		return nil
	})
	c.outcome = callgate.Allowed
	if refusal, ok := errors.AsType[*callgate.Refusal](err); ok {
		c.outcome, c.rule = refusal.Outcome, ruleNames[refusal.Rule]
	}
}

// ruleNames has each limit's rule. Its strings stand in for the policies' own, which would keep those alive.
var ruleNames = map[string]string{
	"/all_tools/limits/0":    "calls",
	"/tools/charge/limits/0": "spend",
	"/tools/search/limits/0": "searches",
	"/tools/poll/limits/0":   "polls",
	"/tools/export/limits/0": "exports",
}
