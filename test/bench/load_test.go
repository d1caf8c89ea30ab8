package bench

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/redisstore"
)

// These benchmarks go through a guard. Each call meets two counters of its caller's own.

const loadCallers = 256

// loadCall returns a function that makes one call as the nth caller.
func loadCall(b *testing.B, backend callgate.Store) func(n int) error {
	guard := callgate.New(mustParse(b, workloadSource(50)), &callgate.Options{Store: backend})
	calls := make([]callgate.Call, loadCallers)
	for i := range calls {
		args := chargeArgs()
		args["amount"] = 1.0 // so that the daily cap never fills
		calls[i] = callgate.Call{Tool: "create_charge", Args: args, Caller: callgate.Caller{Grant: fmt.Sprint("caller ", i)}}
	}
	return func(n int) error { return guard.Do(context.Background(), calls[n], succeed) }
}

// atOnce returns a turn in which that many callers share the calls between them.
func atOnce(callers, calls int, call func(n int) error) func() error {
	return func() error {
		var wg sync.WaitGroup
		errs := make([]error, callers)
		for n := range callers {
			wg.Go(func() {
				for range calls / callers {
					if err := call(n); err != nil {
						errs[n] = err
						return
					}
				}
			})
		}
		wg.Wait()
		return errors.Join(errs...)
	}
}

// BenchmarkLoadRedis compares calls with PINGs, from one caller and from many.
// Each time is for a turn of calls, so the ratio of the rates is its inverse.
func BenchmarkLoadRedis(b *testing.B) {
	for callers, calls := range map[int]int{1: 100, loadCallers: 20 * loadCallers} {
		b.Run(fmt.Sprint(callers, " callers"), func(b *testing.B) {
			server := redistest.Start(b)
			client := redis.NewClient(&redis.Options{Addr: server.Addr, ContextTimeoutEnabled: true})
			defer client.Close()
			race(b, 1,
				contender{"ping", atOnce(callers, calls, func(int) error { return client.Ping(context.Background()).Err() })},
				contender{"callgate", atOnce(callers, calls, loadCall(b, redisstore.New(client, nil)))},
				contender{"default-client", atOnce(callers, calls, loadCall(b, redisstore.New(server.Client(), nil)))},
			)
		})
	}
}

func BenchmarkLoadSQLite(b *testing.B) {
	const calls = 10 * loadCallers
	call := loadCall(b, storeSQLite(b))
	race(b, 1, contender{"many", atOnce(loadCallers, calls, call)}, contender{"one", atOnce(1, calls, call)})
}

func BenchmarkLoadMemory(b *testing.B) {
	turn := atOnce(loadCallers, 500*loadCallers, loadCall(b, callgate.NewMemoryStore(nil)))
	on := func(cores int) func() error {
		return func() error {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
			return turn()
		}
	}
	race(b, 1, contender{"two-cores", on(2)}, contender{"one-core", on(1)})
}

// BenchmarkRecall shows that a lookup takes no longer in a larger memory.
func BenchmarkRecall(b *testing.B) {
	for name, newStore := range map[string]func(*testing.B) callgate.Store{
		"memory": func(*testing.B) callgate.Store { return callgate.NewMemoryStore(nil) },
		"sqlite": storeSQLite,
		"redis":  func(b *testing.B) callgate.Store { return redisstore.New(redistest.Start(b).Client(), nil) },
	} {
		b.Run(name, func(b *testing.B) {
			backend := newStore(b)
			race(b, 200, contender{"10", recallAmong(b, backend, 10)}, contender{"10000", recallAmong(b, backend, 10_000)})
		})
	}
}

// recallAmong returns a function that tests one label and looks up one of that many values.
func recallAmong(b *testing.B, backend callgate.Store, values int) func() error {
	label := store.Fact{Key: store.Key{Kind: "memory", Counter: "untrusted", Scope: callgate.ScopeGrant, Owner: fmt.Sprint(values)}, Value: "set", For: time.Hour}
	facts, now := []store.Fact{label}, time.Now()
	for i := range values {
		f := label
		f.Key.Counter, f.Value = "contacts", fmt.Sprintf("person%05d@example.com", i)
		facts = append(facts, f)
	}
	if err := backend.Remember(b.Context(), now, label.Key.Owner, facts); err != nil {
		b.Fatal(err)
	}
	facts[0].Value = ""
	return func() error {
		err := backend.Recall(context.Background(), now, facts[:2])
		return check(facts[0].Held && facts[1].Held, err)
	}
}
