package store_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/redisstore"
	"github.com/callgate/callgate/store/sqlitestore"
)

// In these tests one grant is greedy, and an ordinary one must be served all the
// while. With -full the stores have their default bounds and the guards their default
// timeout. Without it the loads and the bounds are much smaller, and no time counts.

const neighbourPolicy = `{
  "version": "1", "default": "deny",
  "memory": {"read": {"scope": "session"}, "seen": {"scope": "session"}},
  "tools": {
    "list": {"labels": ["read"], "remember": [{"as": "seen", "from": "args.items[*]"}], "rate_limit": "1000000/minute"},
    "open": {"require": [{"conditions": [{"path": "args.item", "op": "in", "value_from": "memory.seen"}]}]},
    "send": {"deny_if": [{"after": ["read"]}]}}}`

var full = flag.Bool("full", false, "run the tests of a greedy grant at their full size")

func heapSize() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func scaled(n int) int {
	if *full {
		return n
	}
	return n / 100
}

// A site is a store, as the greedy grant and the ordinary one reach it.
type site struct {
	greedy, ordinary callgate.Store
	size             func() int64 // in bytes
}

func eachSite(t *testing.T, test func(*testing.T, site)) {
	bound := scaled(10_000)
	t.Run("memory", func(t *testing.T) {
		backend := callgate.NewMemoryStore(&callgate.MemoryOptions{MaxPerGrant: bound})
		test(t, site{backend, backend, heapSize})
	})
	t.Run("redis", func(t *testing.T) {
		client := redistest.Start(t, "--maxmemory", "200mb").Client()
		backend := redisstore.New(client, &redisstore.Options{MaxPerGrant: bound})
		test(t, site{backend, backend, func() int64 {
			used, _ := strconv.ParseInt(client.InfoMap(t.Context(), "memory").Item("Memory", "used_memory"), 10, 64)
			return used
		}})
	})
	for name, connections := range map[string]int{"sqlite": 1, "sqlite shared by two proxies": 2} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "counters.db")
			var stores []callgate.Store
			for range connections {
				backend, err := sqlitestore.OpenWith(path, &sqlitestore.Options{MaxPerGrant: bound})
				if err != nil {
					t.Fatal(err)
				}
				defer backend.Close()
				stores = append(stores, backend)
			}
			test(t, site{stores[0], stores[connections-1], func() int64 {
				info, _ := os.Stat(path)
				return info.Size()
			}})
		})
	}
}

// A tenant makes one grant's calls.
type tenant struct {
	*callgate.Guard
	grant string
}

func newTenant(t *testing.T, backend callgate.Store, grant string) tenant {
	policy, err := callgate.Parse("policy.json", []byte(neighbourPolicy))
	if err != nil {
		t.Fatal(err)
	}
	opts := &callgate.Options{Store: backend, Logger: slog.New(slog.DiscardHandler)}
	if !*full {
		opts.StoreTimeout = time.Minute
	}
	return tenant{callgate.New(policy, opts), grant}
}

func (g tenant) caller(session int) callgate.Caller {
	return callgate.Caller{Grant: g.grant, Session: strconv.Itoa(session)}
}

func (g tenant) call(session int, tool string, args map[string]any) error {
	return g.Do(context.Background(), callgate.Call{Tool: tool, Args: args, Caller: g.caller(session)}, func(context.Context) error { return nil })
}

func (g tenant) list(session int, items []any) error {
	return g.call(session, "list", map[string]any{"items": items})
}

func (g tenant) end(session int) error { return g.EndSession(context.Background(), g.caller(session)) }

func (g tenant) bound(t *testing.T) store.Bound {
	u, err := g.Usage(t.Context(), callgate.Call{Caller: callgate.Caller{Grant: g.grant}})
	must(t, err)
	return u.Bound
}

func items(n int) []any {
	list := make([]any, n)
	for i := range list {
		list[i] = fmt.Sprintf("item-%d@example.com", i)
	}
	return list
}

// besideAnOrdinaryGrant runs the load while another grant opens sessions, and
// remembers, uses and frees a value in each. All of its calls must run.
func besideAnOrdinaryGrant(t *testing.T, s site, load func(greedy tenant)) {
	var (
		ordinary, greedy = newTenant(t, s.ordinary, "ordinary"), newTenant(t, s.greedy, "greedy")
		before           = s.size()
		took             []time.Duration
		over             atomic.Bool
		running          sync.WaitGroup
	)
	running.Go(func() {
		for session, last := 0, false; !last; session++ {
			last = over.Load()
			began := time.Now()
			listed := ordinary.list(session, items(2))
			took = append(took, time.Since(began))
			opened := ordinary.call(session, "open", map[string]any{"item": items(2)[1]})
			if ended := ordinary.end(session); listed != nil || opened != nil || ended != nil {
				t.Errorf("the ordinary grant got %v, %v and %v", listed, opened, ended)
			}
			time.Sleep(time.Millisecond) // so that it leaves the greedy grant a core
		}
	})
	began := time.Now()
	defer func() {
		over.Store(true)
		running.Wait()
		slices.Sort(took)
		t.Logf("in %v the ordinary grant had %d sessions, whose first call took %v (median) and %v (longest); the store grew by %.1f MiB; the greedy grant has %+v",
			time.Since(began), len(took), took[len(took)/2], took[len(took)-1], float64(s.size()-before)/(1<<20), greedy.bound(t))
	}()
	load(greedy)
}

func TestManyValuesInManySessions(t *testing.T) {
	sessions := 20 // twice as many as fill the bound
	if *full {
		sessions = 160
	}
	for name, ends := range map[string]bool{"ended": true, "left open": false} {
		t.Run(name, func(t *testing.T) {
			eachSite(t, func(t *testing.T, s site) {
				besideAnOrdinaryGrant(t, s, func(greedy tenant) {
					list := items(scaled(10_000))
					for session := range sessions {
						err := greedy.list(session, list)
						if greedy.call(session, "send", nil) == nil {
							t.Fatalf("session %d lost its label", session)
						}
						if ends && err == nil {
							err = greedy.end(session)
						}
						if err != nil {
							t.Fatalf("session %d: %v", session, err)
						}
					}
					if b := greedy.bound(t); ends && b.Counters+b.Values != 0 || !ends && b.Values != b.MaxValues {
						t.Errorf("the bound is %+v", b)
					}
				})
			})
		})
	}
}

func TestManyOrdinarySessions(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		besideAnOrdinaryGrant(t, s, func(greedy tenant) {
			room := scaled(5000) // each session has a label and a set of values
			for session := range room + 10 {
				if err := cmp.Or(greedy.list(session, items(1)), greedy.end(session)); err != nil {
					t.Fatalf("session %d: %v", session, err)
				}
			}

			// Sessions that are never ended fill the bound, until a reset.
			for session := range room {
				if err := greedy.list(session, items(1)); err != nil {
					t.Fatalf("session %d: %v", session, err)
				}
			}
			if b := greedy.bound(t); b.Counters != b.MaxCounters || greedy.list(room, items(1)) == nil {
				t.Fatalf("the bound is %+v, and does not hold", b)
			}
			_, err := greedy.Reset(t.Context(), callgate.Call{Caller: callgate.Caller{Grant: greedy.grant}}, nil)
			must(t, cmp.Or(err, greedy.list(room, items(1))))
		})
	})
}

func TestManyLargeCallsAtOnce(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		besideAnOrdinaryGrant(t, s, func(greedy tenant) {
			const atOnce = 40
			list, rounds := items(max(scaled(10_000), 1001)), max(1, scaled(5)) // more than 1,000 values take turns
			var succeeded atomic.Int64
			for round := range rounds {
				var calls sync.WaitGroup
				for i := range atOnce {
					calls.Go(func() {
						if greedy.list(round*atOnce+i, list) == nil {
							succeeded.Add(1)
						}
					})
				}
				calls.Wait()
			}
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			t.Logf("%d of %d large calls succeeded; the process has taken %d MiB for its heap", succeeded.Load(), rounds*atOnce, stats.HeapSys>>20)
			if succeeded.Load() < int64(rounds) {
				t.Error("the greedy grant's calls keep one another from finishing")
			}
		})
	})
}
