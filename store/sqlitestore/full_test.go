package sqlitestore

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store"
)

func TestFullDiskIsNoOutage(t *testing.T) {
	backend, err := Open(filepath.Join(t.TempDir(), "counters.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer backend.Close()
	err = backend.db.conn.Exec("PRAGMA max_page_count = 1") // the file may not grow
	now, total, calls := time.Now(), store.Key{Kind: callgate.Fixed, Window: time.Hour}, store.Amount(0)
	for ; err == nil && calls < 10_000; calls++ {
		key := store.Key{Kind: callgate.Fixed, Window: time.Hour, PerValue: fmt.Sprint(calls)}
		charges := []store.Charge{{Key: total, Cost: 1, Max: 10_000, Burst: 10_000}, {Key: key, Cost: 1, Max: 1, Burst: 1}}
		_, err = backend.Reserve(t.Context(), store.Reservation{Time: now, Charges: charges})
	}
	if spent, _, err := backend.Read(t.Context(), now, total); spent != calls-1 || err != nil {
		t.Errorf("spent %v, %v; want %v, without the call that was rolled back", spent, err, calls-1)
	}
	if !errors.Is(err, store.ErrFull) {
		t.Errorf("got %v, want ErrFull", err)
	}
}
