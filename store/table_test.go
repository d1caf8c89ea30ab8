package store

import (
	"strconv"
	"testing"
	"time"
)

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
