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
	for i := 0; err == nil && i < 10_000; i++ {
		key := store.Key{Kind: callgate.Fixed, Window: time.Hour, PerValue: fmt.Sprint(i)}
		_, err = backend.Reserve(t.Context(), store.Reservation{Time: time.Now(), Charges: []store.Charge{{Key: key, Cost: 1, Max: 1, Burst: 1}}})
	}
	if !errors.Is(err, store.ErrFull) {
		t.Errorf("got %v, want ErrFull", err)
	}
}
