// These tests hold the stores to one another and to their stored formats.
package store_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/redisstore"
	"github.com/callgate/callgate/store/sqlitestore"
)

var (
	start = time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)
	kinds = []callgate.Kind{callgate.Fixed, callgate.Sliding, callgate.Bucket, callgate.Concurrent}
)

func openSQLite(t *testing.T, path string) callgate.Store {
	t.Helper()
	backend, err := sqlitestore.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { backend.Close() })
	return backend
}

// eachStore runs the test for each kind of store, with a way to make empty ones.
func eachStore(t *testing.T, test func(t *testing.T, newStore func(*testing.T) callgate.Store)) {
	t.Parallel() // a cluster takes two seconds to form
	prefix := func() *redisstore.Options { return &redisstore.Options{Prefix: fmt.Sprint(rand.Uint64(), ":")} }
	t.Run("sqlite", func(t *testing.T) {
		test(t, func(t *testing.T) callgate.Store { return openSQLite(t, filepath.Join(t.TempDir(), "counters.db")) })
	})
	t.Run("redis", func(t *testing.T) {
		client := redistest.Start(t).Client()
		test(t, func(*testing.T) callgate.Store { return redisstore.New(client, prefix()) })
	})
	t.Run("cluster", func(t *testing.T) {
		client := redistest.StartCluster(t).Client()
		test(t, func(*testing.T) callgate.Store { return redisstore.New(client, prefix()) })
	})
}

func TestStoresAgreeWithMemory(t *testing.T) {
	eachStore(t, func(t *testing.T, newStore func(*testing.T) callgate.Store) {
		for seed := range uint64(12) {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { play(t, seed, newStore(t)) })
		}
	})
}

// play takes the same random steps on the store and on a memory store.
func play(t *testing.T, seed uint64, backend callgate.Store) {
	var (
		g        = newGenerator(seed)
		memory   = callgate.NewMemoryStore(nil)
		open     []store.Reservation // admitted, with the charges not yet released
		verdicts = map[bool]int{}
	)
	const steps = 400
	for step := range steps {
		if len(open) > 0 && g.IntN(4) == 0 {
			i := len(open) - 1 - g.IntN(min(len(open), 5))
			r, cut := open[i], 1+g.IntN(len(open[i].Charges))
			r.Charges, open[i].Charges = r.Charges[:cut], r.Charges[cut:]
			if len(open[i].Charges) == 0 {
				open = slices.Delete(open, i, i+1)
			}
			for _, s := range []callgate.Store{memory, backend} {
				if err := s.Release(t.Context(), r); err != nil {
					t.Fatal(err)
				}
			}
			continue
		}
		r := g.reservation()
		want, wantErr := memory.Reserve(t.Context(), r)
		got, err := backend.Reserve(t.Context(), r)
		if err != nil || wantErr != nil || !sameReceipt(r, got, want) {
			t.Fatalf("step %d: got %+v, %v; memory has %+v, %v\n%+v", step, got, err, want, wantErr, r)
		}
		verdicts[got.Admitted]++
		wantSameReading(t, backend, memory, r.Time, r.Charges[0].Key)
		r.Charges = slices.DeleteFunc(r.Charges, func(c store.Charge) bool { return c.Key.Kind == callgate.Distinct })
		if got.Admitted && !r.Probe && len(r.Charges) > 0 {
			open = append(open, r)
		}
	}
	if min(verdicts[true], verdicts[false]) < steps/20 {
		t.Errorf("the steps are one-sided: %v", verdicts)
	}
}

func wantSameReading(t *testing.T, backend, memory callgate.Store, now time.Time, key store.Key) {
	t.Helper()
	want, wantIn, _ := memory.Read(t.Context(), now, key)
	got, gotIn, err := backend.Read(t.Context(), now, key)
	if key.Kind == callgate.Bucket && max(got-want, want-got) <= 1+want/1e9 && (gotIn-wantIn).Abs() <= 2*time.Microsecond+wantIn/1e9 {
		got, gotIn = want, wantIn // a bucket counts in floats
	}
	if err != nil || got != want || gotIn != wantIn {
		t.Fatalf("%+v: read %v, %v, %v; memory has %v, %v", key, got, gotIn, err, want, wantIn)
	}
}

func TestFactsAgreeWithAModel(t *testing.T) {
	test := func(t *testing.T, newStore func(*testing.T) callgate.Store) {
		backend, random, now := newStore(t), rand.New(rand.NewPCG(1, 0)), start
		expiries := map[store.Fact]time.Time{} // by Key and Value; the empty Value has the set's latest
		for step := range 600 {
			now = now.Add(time.Duration(random.IntN(20)) * time.Second)
			facts := make([]store.Fact, 1+random.IntN(4))
			for i := range facts {
				facts[i].Key = store.Key{Kind: "memory", Counter: fmt.Sprint(random.IntN(2)), Owner: fmt.Sprint(random.IntN(3))}
				facts[i].Value = fmt.Sprint(random.IntN(4))
			}
			switch action := random.IntN(20); {
			case action == 0:
				must(t, backend.Forget(t.Context(), []store.Key{facts[0].Key}))
				maps.DeleteFunc(expiries, func(f store.Fact, _ time.Time) bool { return f.Key == facts[0].Key })
			case action < 8:
				for i, f := range facts {
					facts[i].For = time.Duration(1+random.IntN(8)) * time.Minute
					for _, f := range []store.Fact{f, {Key: f.Key}} {
						if expiry := now.Add(facts[i].For); expiry.After(expiries[f]) {
							expiries[f] = expiry
						}
					}
				}
				must(t, backend.Remember(t.Context(), now, "g", facts))
			default:
				facts[0].Value = ""
				must(t, backend.Recall(t.Context(), now, facts))
				for _, f := range facts {
					if f.Full || f.Held != expiries[store.Fact{Key: f.Key, Value: f.Value}].After(now) || f.Held && !f.Until.Equal(expiries[store.Fact{Key: f.Key, Value: f.Value}]) {
						t.Fatalf("step %d: got %+v", step, f)
					}
				}
			}
		}
	}
	t.Run("memory", func(t *testing.T) { test(t, func(*testing.T) callgate.Store { return callgate.NewMemoryStore(nil) }) })
	eachStore(t, test)
}

func isBucket(c store.Charge) bool { return c.Key.Kind == callgate.Bucket }

func sameReceipt(r store.Reservation, got, want store.Receipt) bool {
	if got.Admitted || want.Admitted || !isBucket(r.Charges[got.Index]) && !isBucket(r.Charges[want.Index]) {
		return got == want
	}
	return (got.Wait - want.Wait).Abs() <= 2*time.Microsecond+want.Wait/1e9 // a bucket counts in floats
}

type generator struct {
	*rand.Rand
	keys   []store.Key
	scale  callgate.Amount
	pace   time.Duration
	latest time.Time
}

func newGenerator(seed uint64) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), latest: start}
	g.scale = []callgate.Amount{callgate.Unit, 70_001, 900_000_000*callgate.Unit - 1}[seed%3]
	g.pace = []time.Duration{1001 * time.Millisecond, time.Minute, 7 * 24 * time.Hour, callgate.Month}[seed%4]
	for i := range 8 {
		key := store.Key{Kind: kinds[i%4], Window: g.pace, Counter: fmt.Sprint(i), Scope: callgate.ScopeGrant, Owner: fmt.Sprint(i % 3)}
		if key.Kind != callgate.Fixed {
			key.Window = key.Window.Truncate(time.Millisecond)
		}
		g.keys = append(g.keys, key)
	}
	return g
}

func (g *generator) reservation() store.Reservation {
	switch g.IntN(40) {
	case 0:
		g.latest = g.keys[0].WindowEnd(g.latest)
	case 1:
		g.latest = g.latest.Add(g.pace.Truncate(time.Millisecond))
	default:
		g.latest = g.latest.Add(time.Duration(g.Int64N(int64(g.pace / 15))))
	}
	r := store.Reservation{Time: g.latest, Probe: g.IntN(8) == 0}
	if g.IntN(5) == 0 { // no further than the stores keep expired counters, which they drop at different times
		r.Time = r.Time.Add(-time.Duration(g.Int64N(int64(min(2*g.pace, counter.Grace)))))
	}
	binary.LittleEndian.PutUint64(r.ID[g.IntN(9):], g.Uint64())
	for _, i := range g.Perm(len(g.keys))[:1+g.IntN(3)] {
		c := store.Charge{Key: g.keys[i], Cost: g.amount(1, 4), Max: g.amount(4, 10)}
		c.Burst = c.Max
		if isBucket(c) {
			c.Burst = g.amount(4, 6)
		}
		if g.IntN(50) == 0 {
			c.Cost = c.Burst + g.scale/2
		}
		r.Charges = append(r.Charges, c)
	}
	key := store.Key{Kind: callgate.Distinct, Window: g.pace.Truncate(time.Millisecond), Scope: callgate.ScopeGrant, Owner: fmt.Sprint(g.IntN(2))}
	most := callgate.Amount(3+g.IntN(3)) * callgate.Unit
	for _, value := range g.Perm(8)[:max(0, g.IntN(6)-3)] {
		r.Charges = append(r.Charges, store.Charge{Key: key, Cost: callgate.Unit, Max: most, Burst: most, Value: fmt.Sprint(value)})
	}
	return r
}

func (g *generator) amount(least, most int) callgate.Amount {
	return callgate.Amount(least+g.IntN(most-least+1)) * g.scale
}
