package store

import (
	"strconv"
	"testing"
	"time"
)

func TestUsualCallAllocatesNothing(t *testing.T) {
	backend, now := NewMemory(nil), time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)
	label := Fact{Key: Key{Kind: KindMemory, Counter: "untrusted", Owner: "alice"}, Value: "set", For: time.Hour}
	if err := backend.Remember(t.Context(), now, "alice", []Fact{label}); err != nil {
		t.Fatal(err)
	}
	call := func() {
		now = now.Add(time.Second)
		facts := []Fact{label}
		err := backend.Recall(t.Context(), now, facts)
		receipt, _ := backend.Reserve(t.Context(), Reservation{Time: now, Grant: "alice", Charges: []Charge{
			{Key: Key{Kind: Sliding, Window: time.Minute, Counter: "calls", Owner: "alice"}, Cost: 1, Max: Unit, Burst: Unit},
			{Key: Key{Kind: Fixed, Window: 24 * time.Hour, Counter: "spend", Owner: "alice"}, Cost: 1, Max: Unit, Burst: Unit},
		}})
		if err != nil || !facts[0].Held || !receipt.Admitted {
			t.Fatal(err, facts[0].Held, receipt)
		}
	}
	for range 100 { // until the sliding counter has its full size
		call()
	}
	if allocs := testing.AllocsPerRun(200, call); allocs > 0 {
		t.Errorf("got %v allocations", allocs)
	}
}

func TestExpiredCountersAreReclaimedWithoutABound(t *testing.T) {
	store, now := NewMemory(nil), time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)
	charge := func(kind Kind, session string) {
		key := Key{Kind: kind, Window: time.Minute, Counter: "c", Session: session}
		if _, err := store.Reserve(t.Context(), Reservation{Time: now, Grant: session, Charges: []Charge{{Key: key, Cost: 1, Max: Unit, Burst: Unit}}}); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 5000 {
		charge([]Kind{Fixed, Sliding, Bucket, Concurrent}[i%4], strconv.Itoa(i))
	}
	now = now.Add(time.Minute)
	for range shardCount / 2 { // This leaves a round of sweeps half done, before anything is due.
		charge(Fixed, "")
	}
	now = now.Add(4 * time.Minute)
	for range 256 {
		charge(Fixed, "")
	}
	if store.live != 1 || len(store.created) != 0 {
		t.Errorf("%d counters and %d grants remain", store.live, len(store.created))
	}
}
