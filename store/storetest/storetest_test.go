package storetest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store"
)

func TestMemoryStore(t *testing.T) {
	Run(t, func(*testing.T) callgate.Store { return callgate.NewMemoryStore(nil) })
}

type (
	reservation = store.Reservation
	receipt     = store.Receipt
)

// broken is a memory store with a fault.
type broken struct {
	callgate.Store
	charge  func(*store.Charge, time.Time)
	reserve func(*broken, reservation) (receipt, error)
	release func(*broken, reservation) error

	calls  atomic.Int32
	latest reservation
}

func (b *broken) distort(r reservation) reservation {
	r.Charges = slices.Clone(r.Charges)
	for i := 0; i < len(r.Charges) && b.charge != nil; i++ {
		b.charge(&r.Charges[i], r.Time)
	}
	return r
}

func (b *broken) sound(r reservation) (receipt, error) {
	return b.Store.Reserve(context.Background(), r)
}

func (b *broken) Reserve(_ context.Context, r reservation) (receipt, error) {
	if b.reserve != nil {
		return b.reserve(b, r)
	}
	return b.sound(b.distort(r))
}

func (b *broken) Release(ctx context.Context, r reservation) error {
	if b.release != nil {
		return b.release(b, r)
	}
	return b.Store.Release(ctx, b.distort(r))
}

// brokenFacts is a memory store that distorts what it is given.
type brokenFacts struct {
	callgate.Store
	fact   func(*store.Fact)
	charge func(*store.Charge)
}

func (b brokenFacts) Remember(ctx context.Context, now time.Time, grant string, facts []store.Fact) error {
	facts = slices.Clone(facts)
	for i := 0; i < len(facts) && b.fact != nil; i++ {
		b.fact(&facts[i])
	}
	return b.Store.Remember(ctx, now, grant, facts)
}

func (b brokenFacts) Reserve(ctx context.Context, r reservation) (receipt, error) {
	r.Charges = slices.Clone(r.Charges)
	for i := 0; i < len(r.Charges) && b.charge != nil; i++ {
		b.charge(&r.Charges[i])
	}
	return b.Store.Reserve(ctx, r)
}

func TestStoresWithBrokenFactsFail(t *testing.T) {
	for name, backend := range map[string]brokenFacts{
		"memory/values":   {fact: func(f *store.Fact) { f.Value = strings.ToLower(f.Value) }},
		"memory/expiry":   {fact: func(f *store.Fact) { f.For *= 2 }},
		"memory/keys":     {fact: func(f *store.Fact) { f.Key.DryRun = false }},
		"distinct/max":    {charge: func(c *store.Charge) { c.Max += unit }},
		"distinct/values": {charge: func(c *store.Charge) { c.Value = strings.TrimSpace(c.Value) }},
		"memory/until":    {fact: func(f *store.Fact) { f.For += time.Second }},
		"session/forget":  {charge: func(c *store.Charge) { c.Key.Server += c.Key.PerValue }},
		"bound/used":      {fact: func(f *store.Fact) { f.Value = "same" }},
		"fixed/zone":      {charge: func(c *store.Charge) { c.Key.Zone = "" }},
	} {
		backend.Store = callgate.NewMemoryStore(nil)
		wantBroken(t, name, backend)
	}
}

func wantBroken(t *testing.T, kindAndRule string, backend callgate.Store) {
	t.Helper()
	kind, name, _ := strings.Cut(kindAndRule, "/")
	rules := rulesFor(callgate.Kind(kind))
	r := rules[slices.IndexFunc(rules, func(r rule) bool { return r.name == name })]
	err := r.try(t.Context(), backend, callgate.Kind(kind))
	if err == nil || errors.Is(err, errNoBound) || !strings.Contains(err.Error(), r.text) {
		t.Errorf("got %v, want a failure that states %q", err, r.text)
	}
}

func TestBrokenStoresFail(t *testing.T) {
	swapKind := func(from, to callgate.Kind) *broken {
		return &broken{charge: func(c *store.Charge, _ time.Time) {
			if c.Key.Kind == from {
				c.Key.Kind = to
			}
		}}
	}
	for _, test := range []struct {
		fault, rule string
		backend     *broken
	}{
		{"one too many", "fixed/max", &broken{charge: func(c *store.Charge, _ time.Time) { c.Max += c.Cost }}},
		{"14 digits", "sliding/largest_max", &broken{charge: func(c *store.Charge, _ time.Time) { c.Cost = (c.Cost + 50) / 100 * 100 }}},
		{"joined keys", "fixed/keys", &broken{charge: func(c *store.Charge, _ time.Time) {
			c.Key.Counter, c.Key.Owner = c.Key.Owner+":"+c.Key.Counter, ""
		}}},
		{"max in the key", "bucket/changed_max", &broken{charge: func(c *store.Charge, _ time.Time) { c.Key.PerValue = string(rune(c.Max / unit)) }}},
		{"window in the key", "fixed/clock_back", &broken{charge: func(c *store.Charge, now time.Time) { c.Key.PerValue = c.Key.WindowEnd(now).String() }}},
		{"30-day months", "fixed/calendar", &broken{charge: func(c *store.Charge, _ time.Time) { c.Key.Window = min(c.Key.Window, 720*time.Hour) }}},
		{"no burst", "bucket/refill", &broken{charge: func(c *store.Charge, _ time.Time) { c.Burst = c.Max }}},
		{"sliding as fixed", "sliding/any_interval", swapKind(callgate.Sliding, callgate.Fixed)},
		{"concurrent as sliding", "concurrent/release_by_id", swapKind(callgate.Concurrent, callgate.Sliding)},
		{"unknown as fixed", "fixed/unknown_kind", swapKind("from-a-later-release", callgate.Fixed)},
		{"key by key", "fixed/all_or_none", &broken{reserve: func(b *broken, r reservation) (got receipt, err error) {
			for c := range slices.Chunk(r.Charges, 1) {
				r.Charges = c
				if err == nil {
					got, err = b.sound(r)
					if !got.Admitted {
						break
					}
				}
			}
			return got, err
		}}},
		{"probes charge", "bucket/probe", &broken{reserve: func(b *broken, r reservation) (receipt, error) {
			r.Probe = false
			return b.sound(r)
		}}},
		{"own clock", "fixed/wait", &broken{reserve: func(b *broken, r reservation) (receipt, error) {
			r.Time = start
			return b.sound(r)
		}}},
		{"no index", "fixed/index", &broken{reserve: func(b *broken, r reservation) (receipt, error) {
			got, err := b.sound(r)
			got.Index = 0
			return got, err
		}}},
		{"refusals as errors", "fixed/refusal", &broken{reserve: func(b *broken, r reservation) (receipt, error) {
			if got, err := b.sound(r); got.Admitted {
				return got, err
			}
			return receipt{}, errors.New("full")
		}}},
		{"lost updates", "fixed/concurrency", &broken{reserve: func(b *broken, r reservation) (receipt, error) {
			r.Probe = b.calls.Add(1) <= 10
			return b.sound(r)
		}}},
		{"no release", "concurrent/release", &broken{release: func(*broken, reservation) error { return nil }}},
		{"one release an ID", "fixed/release_in_parts", &broken{release: func(b *broken, r reservation) error {
			if b.latest.ID == r.ID {
				return nil
			}
			b.latest = r
			return b.Store.Release(context.Background(), r)
		}}},
		{"release to the present", "fixed/late_release", &broken{
			reserve: func(b *broken, r reservation) (receipt, error) {
				b.latest = r
				return b.sound(r)
			},
			release: func(b *broken, r reservation) error {
				r.Time = b.latest.Time
				return b.Store.Release(context.Background(), r)
			},
		}},
	} {
		t.Run(test.fault, func(t *testing.T) {
			test.backend.Store = callgate.NewMemoryStore(nil)
			wantBroken(t, test.rule, test.backend)
		})
	}
}
