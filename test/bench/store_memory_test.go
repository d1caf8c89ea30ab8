package bench

import (
	"testing"
	"time"

	"github.com/callgate/callgate/store"
)

// BenchmarkStoreMemory is the memory store's share of the usual call.
func BenchmarkStoreMemory(b *testing.B) {
	ctx := b.Context()
	b.Run("reserve", func(b *testing.B) {
		backend, r := store.NewMemory(nil), storeWorkload()
		b.ReportAllocs()
		for b.Loop() {
			r.Time = r.Time.Add(time.Microsecond)
			if receipt, err := backend.Reserve(ctx, r); !receipt.Admitted {
				b.Fatal(receipt, err)
			}
		}
	})
	b.Run("recall", func(b *testing.B) {
		recall := recallAmong(b, store.NewMemory(nil), 10)
		b.ReportAllocs()
		for b.Loop() {
			if err := recall(); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// storeWorkload returns the workload's charges: a sliding minute and a fixed day of one grant.
func storeWorkload() store.Reservation {
	r := store.Reservation{Time: time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC), Grant: "alice"}
	for _, key := range []store.Key{{Kind: store.Sliding, Window: time.Minute, Counter: "calls"}, {Kind: store.Fixed, Window: 24 * time.Hour, Counter: "spend"}} {
		key.Scope, key.Owner = store.ScopeGrant, r.Grant
		r.Charges = append(r.Charges, store.Charge{Key: key, Cost: store.Unit, Max: storeLargestMax, Burst: storeLargestMax})
	}
	return r
}
