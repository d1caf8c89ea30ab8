package store_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/redisstore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// guardOf returns a quiet guard for the tools, whose clock stands at the start unless the options have one.
func guardOf(t *testing.T, tools string, opts callgate.Options) *callgate.Guard {
	t.Helper()
	policy, err := callgate.Parse("policy.json", []byte(`{"version": "1", "default": "deny", "tools": {`+tools+`}}`))
	must(t, err)
	opts.Logger = slog.New(slog.DiscardHandler)
	if opts.Now == nil {
		opts.Now = func() time.Time { return start }
	}
	return callgate.New(policy, &opts)
}

// try makes a call, and returns its refusal or one whose outcome is Allowed.
func try(g *callgate.Guard, grant, tool string, args map[string]any) callgate.Refusal {
	return tryAs(g, callgate.Caller{Grant: grant}, tool, args)
}

func tryAs(g *callgate.Guard, caller callgate.Caller, tool string, args map[string]any) callgate.Refusal {
	call := callgate.Call{Tool: tool, Args: args, Caller: caller}
	if refusal, ok := errors.AsType[*callgate.Refusal](g.Do(context.Background(), call, func(context.Context) error { return nil })); ok {
		return *refusal
	}
	return callgate.Refusal{Outcome: callgate.Allowed}
}

// burst makes that many calls of the tool "t" at once, and returns how many ran.
func burst(g *callgate.Guard, calls int) int {
	var (
		wg  sync.WaitGroup
		ran atomic.Int64
	)
	gate := make(chan struct{})
	for range calls {
		wg.Go(func() {
			<-gate
			if try(g, "g", "t", nil).Outcome == callgate.Allowed {
				ran.Add(1)
			}
		})
	}
	close(gate)
	wg.Wait()
	return int(ran.Load())
}

func TestFullRedisDoesNotFailOpen(t *testing.T) {
	client := redistest.Start(t).Client()
	g := guardOf(t, `
		"fill": {"limits": [{"counter": "c", "window": "day", "max": 1, "per": "args.id"}]},
		"t": {"rate_limit": "5/day"}`, callgate.Options{Store: redisstore.New(client, nil), FailOpen: true, StoreTimeout: time.Minute})
	must(t, client.ConfigSet(t.Context(), "maxmemory", "2mb").Err())
	for i := 0; try(g, "greedy", "fill", map[string]any{"id": fmt.Sprint(i)}).Outcome == callgate.Allowed; i++ {
		if i > 100_000 {
			t.Fatal("calls go on running although Redis is full")
		}
	}
	must(t, client.ConfigSet(t.Context(), "maxmemory", "1mb").Err()) // its use wavers around the bound
	if ran := burst(g, 100); ran != 0 {
		t.Errorf("%d calls ran uncounted", ran)
	}
}

func TestCallsThatShareABatchAreCountedExactly(t *testing.T) {
	const tool = `"t": {"limits": [
		{"counter": "own", "window": "day", "max": 301}, {"counter": "shared", "window": "day", "max": 300, "scope": "server"}]},
		"own": {"limits": [{"counter": "own", "window": "day", "max": 301}]}`
	eachStore(t, func(t *testing.T, newStore func(*testing.T) callgate.Store) {
		g := guardOf(t, tool, callgate.Options{Store: newStore(t), StoreTimeout: time.Minute})
		if ran := burst(g, 450); ran != 300 {
			t.Errorf("%d calls ran, want 300", ran)
		}
		if try(g, "g", "own", nil).Outcome != callgate.Allowed || try(g, "g", "own", nil).Outcome != callgate.Limited {
			t.Error("the caller's own counter does not have exactly the calls that ran")
		}
	})
}

var withBurst = flag.Bool("burst", false, "run the test that makes 100,000 calls at once")

func TestBurstDoesNotFailOpen(t *testing.T) {
	if !*withBurst {
		t.Skip("it takes a while; run .ci/slow soak")
	}
	eachStore(t, func(t *testing.T, newStore func(*testing.T) callgate.Store) {
		for _, timeout := range []time.Duration{2 * time.Second, 100 * time.Millisecond} {
			g := guardOf(t, `"t": {"rate_limit": "5/day"}`, callgate.Options{Store: newStore(t), FailOpen: true, StoreTimeout: timeout})
			if ran := burst(g, 100_000); ran > 5 {
				t.Errorf("with a timeout of %v, %d calls ran", timeout, ran)
			}
		}
	})
}

// slowStore answers one call at a time, each after a delay, unless it is down.
type slowStore struct {
	callgate.Store
	turn chan struct{}
	down atomic.Bool
}

func (s *slowStore) Reserve(ctx context.Context, r store.Reservation) (store.Receipt, error) {
	if s.down.Load() {
		<-ctx.Done()
		return store.Receipt{}, ctx.Err()
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return store.Receipt{}, ctx.Err()
	}
	time.Sleep(10 * time.Millisecond)
	return s.Store.Reserve(ctx, r)
}

func TestQueueIsToldFromAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := &slowStore{Store: callgate.NewMemoryStore(nil), turn: make(chan struct{}, 1)}
		g := guardOf(t, `"t": {"rate_limit": "5/day"}`, callgate.Options{Store: backend, FailOpen: true})
		if ran := burst(g, 1000); ran != 5 {
			t.Errorf("in a queue %d calls ran, want 5", ran)
		}
		backend.down.Store(true)
		burst(g, 1000)
		began := time.Now()
		if ran := burst(g, 1000); ran != 1000 || time.Since(began) != 2*time.Second {
			t.Errorf("in an outage %d calls ran after %v, want all after the timeout", ran, time.Since(began))
		}
		backend.down.Store(false)
		if ran := burst(g, 1000); ran != 0 {
			t.Errorf("in a queue after the outage %d calls ran", ran)
		}
	})
}

// slowMemory takes a tenth of a millisecond to remember each value, and serves nobody else meanwhile.
type slowMemory struct {
	callgate.Store
	turn chan struct{}
}

func (s slowMemory) Remember(ctx context.Context, _ time.Time, _ string, facts []store.Fact) error {
	s.turn <- struct{}{}
	time.Sleep(time.Duration(len(facts)) * 100 * time.Microsecond)
	<-s.turn
	return ctx.Err()
}

func (s slowMemory) Reserve(ctx context.Context, r store.Reservation) (store.Receipt, error) {
	s.turn <- struct{}{}
	<-s.turn
	return s.Store.Reserve(ctx, r)
}

func TestManyValuesAreNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy, err := callgate.Parse("policy.json", []byte(`{"version": "1", "default": "deny", "memory": {"m": {}},
			"tools": {"t": {"rate_limit": "1/day"}, "flood": {"remember": [{"as": "m", "from": "args.list[*]"}]}}}`))
		must(t, err)
		backend := slowMemory{callgate.NewMemoryStore(nil), make(chan struct{}, 1)}
		g := callgate.New(policy, &callgate.Options{Store: backend, FailOpen: true, Logger: slog.New(slog.DiscardHandler)})
		burst(g, 1)
		list := make([]any, 100_000)
		for i := range list {
			list[i] = i
		}
		go try(g, "greedy", "flood", map[string]any{"list": list})
		synctest.Wait()
		if burst(g, 1) != 0 {
			t.Error("a call ran uncounted")
		}
		time.Sleep(time.Minute) // for the store to finish
	})
}

func TestLockedFileIsAnOutage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "counters.db")
	g := guardOf(t, `"t": {"rate_limit": "5/day"}`, callgate.Options{Store: openSQLite(t, path), FailOpen: true, StoreTimeout: 50 * time.Millisecond})
	other, err := sqlite3.Open(path)
	must(t, err)
	defer other.Close()
	must(t, other.Exec("BEGIN IMMEDIATE"))
	if ran := burst(g, 200); ran != 200 {
		t.Errorf("%d calls ran, want all", ran)
	}
}

// flakyRelease fails to release while it is down.
type flakyRelease struct {
	callgate.Store
	down     atomic.Bool
	releases atomic.Int64
}

func (s *flakyRelease) Release(ctx context.Context, r store.Reservation) error {
	s.releases.Add(1)
	if s.down.Load() {
		return errors.New("down")
	}
	return s.Store.Release(ctx, r)
}

func TestFailedReleaseIsTriedAgain(t *testing.T) {
	const tool = `"t": {"limits": [{"counter": "c", "kind": "concurrent", "window": "hour", "max": 1}]}`
	synctest.Test(t, func(t *testing.T) {
		backend := &flakyRelease{Store: callgate.NewMemoryStore(nil)}
		g, replica := guardOf(t, tool, callgate.Options{Store: backend}), guardOf(t, tool, callgate.Options{Store: backend})
		leakASlot := func() {
			backend.down.Store(true)
			if ran := burst(g, 1) + burst(g, 1); ran != 1 {
				t.Fatalf("%d calls ran, want one, whose slot then stays taken", ran)
			}
		}

		leakASlot()
		backend.down.Store(false)
		if burst(g, 1) != 1 {
			t.Error("the next call after the outage was refused")
		}

		leakASlot()
		time.Sleep(time.Minute)
		backend.down.Store(false)
		time.Sleep(time.Second)
		if burst(replica, 1) != 1 {
			t.Error("the slot was not freed for a replica")
		}

		leakASlot()
		time.Sleep(time.Hour + time.Second)
		before := backend.releases.Load()
		time.Sleep(time.Hour)
		if backend.releases.Load() != before {
			t.Error("the guard tries on after the slot has expired")
		}
	})
}

// lostAdmission makes a reservation, and then fails.
type lostAdmission struct {
	callgate.Store
	lose atomic.Bool
}

func (s *lostAdmission) Reserve(ctx context.Context, r store.Reservation) (store.Receipt, error) {
	receipt, err := s.Store.Reserve(ctx, r)
	if s.lose.Swap(false) {
		return store.Receipt{}, errors.New("the reply was lost")
	}
	return receipt, err
}

func TestSlotBehindAnErrorIsFreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := &lostAdmission{Store: callgate.NewMemoryStore(nil)}
		g := guardOf(t, `"t": {"limits": [{"counter": "c", "kind": "concurrent", "window": "hour", "max": 1}]}`, callgate.Options{Store: backend})
		backend.lose.Store(true)
		if first, second := burst(g, 1), burst(g, 1); first != 0 || second != 1 {
			t.Errorf("%d and then %d calls ran, want 0 and 1", first, second)
		}
	})
}

func TestClockThatWasAheadFreezesNoNewcomer(t *testing.T) {
	const tools = `"monthly": {"rate_limit": "10/month"}, "hourly": {"rate_limit": "10/hour"}, "t": {"rate_limit": "10/minute"}`
	for name, backend := range map[string]callgate.Store{
		"memory": callgate.NewMemoryStore(nil), "sqlite": openSQLite(t, filepath.Join(t.TempDir(), "counters.db")),
	} {
		now := start
		g := guardOf(t, tools, callgate.Options{Store: backend, StoreTimeout: time.Minute, Now: func() time.Time { return now }})
		try(g, "early", "monthly", nil)
		try(g, "early", "hourly", nil)
		// The second stay ahead is long enough for its own counters to be swept.
		for _, minutes := range []int{1, 5} {
			for minute := range minutes {
				now = start.AddDate(1, 0, 0).Add(time.Duration(minute) * time.Minute)
				for range 70 {
					try(g, fmt.Sprint("ahead ", minute), "t", nil)
				}
			}
			now = start.Add(time.Duration(minutes) * time.Minute)
			newcomer := fmt.Sprint("newcomer ", minutes)
			for range 10 {
				try(g, newcomer, "t", nil)
			}
			if got := try(g, newcomer, "t", nil); got.Outcome != callgate.Limited || got.RetryAfter != time.Minute {
				t.Errorf("%s, after %d minutes ahead: got %+v, want a wait of a minute", name, minutes, got)
			}
		}
	}
}
