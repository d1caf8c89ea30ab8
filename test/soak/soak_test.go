package soak

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/store/redisstore"
)

var full = flag.Bool("full", false, "make a million calls from 100,000 grants")

func TestMemoryStore(t *testing.T) { soak(t, callgate.NewMemoryStore(nil), nil) }

func TestRedisStore(t *testing.T) {
	logging.Disable() // or each failed dial is a line
	server := redistest.Start(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 4, ReadTimeout: time.Minute})
	defer client.Close()
	soak(t, redisstore.New(client, nil), &outage{
		stop: server.Stop, start: server.Restart,
		over: func() bool { return client.Ping(t.Context()).Err() == nil },
	})

	// Redis frees its memory by its own clock, provided that every key expires.
	var keys, expiring int
	_, stats, _ := strings.Cut(client.Info(t.Context(), "keyspace").Val(), "db0:")
	if _, err := fmt.Sscanf(stats, "keys=%d,expires=%d", &keys, &expiring); err != nil || keys != expiring {
		t.Errorf("%d of %d keys expire (%v)", expiring, keys, err)
	}
}

// An outage takes the store away and brings it back.
type outage struct {
	stop, start func()
	over        func() bool
}

func soak(t *testing.T, store callgate.Store, o *outage) {
	// The runtime keeps threads and caches for each core that it uses, which on many cores would look like a leak.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(min(4, runtime.GOMAXPROCS(0))))
	calls := plan(25_000, 2_500)
	if *full {
		calls = plan(1_000_000, 100_000)
	}
	rounds := slices.Collect(slices.Chunk(calls, roundCalls))
	r, middle := newRig(t, store), len(rounds)/2
	idleRound := func(at time.Time) { r.round(slices.Repeat([]call{{at: at, tool: "poll"}}, roundCalls), func() {}) }
	idleRound(epoch.Add(-48 * time.Hour)) // so that connections and caches are part of the level
	r.events.Store(0)
	before := measure()

	for i, round := range rounds {
		reload := func() { r.guard.SetEvaluator(newPolicy(t, i)) }
		switch {
		case o != nil && i == middle-1:
			r.round(round, o.stop)
		case o != nil && i == middle:
			r.round(round, reload)
			if count(round, callgate.Error) != len(round) {
				t.Fatalf("with the store down, only %d of %d calls ended in an error", count(round, callgate.Error), len(round))
			}
		case o != nil && i == middle+1:
			r.round(round, o.start)
			if !eventually(o.over) {
				t.Fatal("the store did not come back")
			}
		default:
			r.round(round, reload)
			if count(round, callgate.Error) > 0 {
				t.Fatalf("round %d: %d errors with the store up", i, count(round, callgate.Error))
			}
		}
	}
	loaded := measure()

	checkLimits(t, calls)
	checkPressure(t, calls)
	if n := r.overlaps.Load(); n > 0 {
		t.Errorf("%d exports started while %d were running", n, maxExports)
	}
	if n := r.events.Load(); n != int64(len(calls)) {
		t.Errorf("%d events for %d calls", n, len(calls))
	}

	// The memory store has no goroutine: later calls reclaim what has expired.
	late := r.now.Add(48 * time.Hour)
	var after usage
	reclaimed := eventually(func() bool {
		// One round may not do: calls skip their share of the work while another is at it.
		idleRound(late)
		after = measure()
		return after.near(before)
	})
	if !reclaimed {
		t.Error("memory or goroutines did not return to their level")
	}
	t.Logf("before: %v; after the load: %v; two days later: %v", before, loaded, after)
	runtime.KeepAlive(r)
	runtime.KeepAlive(rounds)
}

type usage struct{ heapKiB, goroutines int }

func measure() usage {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools last for two collections
	runtime.ReadMemStats(&stats)
	return usage{int(stats.HeapAlloc >> 10), runtime.NumGoroutine()}
}

// near leaves room for a client's connections, which is less than a byte for each call of a full run.
func (u usage) near(level usage) bool {
	return u.goroutines <= level.goroutines && u.heapKiB <= level.heapKiB+512
}

func (u usage) String() string {
	return fmt.Sprintf("%d KiB and %d goroutines", u.heapKiB, u.goroutines)
}

// eventually waits for what happens in other goroutines and processes.
func eventually(done func() bool) bool {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if done() {
			return true
		}
	}
	return false
}
