package sqlitestore_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/sqlitestore"
	"github.com/callgate/callgate/store/storetest"
)

var start = time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "counters.db") }

func open(t *testing.T, path string) *sqlitestore.Store {
	t.Helper()
	backend, err := sqlitestore.Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, backend.Close()) })
	return backend
}

// connect opens the file as another program would.
func connect(t *testing.T, path string) *sqlite3.Conn {
	t.Helper()
	conn, err := sqlite3.OpenFlags(path, sqlite3.OPEN_READWRITE|sqlite3.OPEN_CREATE)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func queryInt(t *testing.T, conn *sqlite3.Conn, query string) int {
	t.Helper()
	stmt, _, err := conn.Prepare(query)
	must(t, err)
	defer stmt.Close()
	if !stmt.Step() {
		t.Fatal(stmt.Err())
	}
	return stmt.ColumnInt(0)
}

// call costs 1 on each of the hourly counters.
func call(now time.Time, maximum callgate.Amount, counters ...string) store.Reservation {
	r := store.Reservation{Time: now}
	for _, name := range counters {
		key := store.Key{Kind: callgate.Fixed, Window: time.Hour, Counter: name, Scope: callgate.ScopeGlobal}
		r.Charges = append(r.Charges, store.Charge{Key: key, Cost: 1, Max: maximum, Burst: maximum})
	}
	return r
}

func admits(t *testing.T, backend callgate.Store, r store.Reservation) bool {
	t.Helper()
	receipt, err := backend.Reserve(t.Context(), r)
	must(t, err)
	return receipt.Admitted
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) callgate.Store {
		backend, err := sqlitestore.OpenWith(newPath(t), &sqlitestore.Options{MaxPerGrant: 200})
		must(t, err)
		t.Cleanup(func() { must(t, backend.Close()) })
		return backend
	})
}

func TestFileStaysBounded(t *testing.T) {
	const perHour = 300 // more than one sweep deletes
	path := newPath(t)
	backend, conn := open(t, path), connect(t, path)
	var early int
	for hour := range 12 {
		for i := range perHour {
			admits(t, backend, call(start.Add(time.Duration(hour)*time.Hour+30*time.Minute), 1, fmt.Sprint(hour, " ", i)))
		}
		if rows := queryInt(t, conn, "SELECT count(*) FROM counters"); rows != perHour {
			t.Fatalf("hour %d: %d rows, want %d", hour, rows, perHour)
		}
		pages := queryInt(t, conn, "PRAGMA page_count")
		if hour == 1 {
			early = pages
		}
		if hour > 1 && pages > early*3/2 {
			t.Fatalf("hour %d: the file has grown from %d pages to %d", hour, early, pages)
		}
	}
}

func TestSweptCounterIsNotRestoredByAnEarlierClock(t *testing.T) {
	path := newPath(t)
	backend := open(t, path)
	admits(t, backend, call(start, 1, "c"))
	admits(t, backend, call(start.Add(90*time.Minute), 1, "another"))
	must(t, backend.Close())

	backend = open(t, path)
	if !admits(t, backend, call(start, 1, "c")) || admits(t, backend, call(start.Add(90*time.Minute), 1, "c")) {
		t.Error("a call from a swept window was not counted in the next one")
	}
}

func TestSizeDoesNotGrowWithMax(t *testing.T) {
	path := newPath(t)
	backend := open(t, path)
	for i := range 1000 {
		r := call(start.Add(time.Duration(i)*10*time.Second), 1e15, "c")
		r.Charges[0].Key.Kind = callgate.Sliding
		admits(t, backend, r)
	}
	if size := queryInt(t, connect(t, path), "SELECT length(state) FROM counters"); size > 256 {
		t.Errorf("a sliding counter takes %d bytes", size)
	}
}

func TestLockedFileFailsByTheDeadline(t *testing.T) {
	path := newPath(t)
	backend, conn := open(t, path), connect(t, path)
	must(t, conn.Exec("BEGIN IMMEDIATE"))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	errs := make(chan error)
	for range 2 { // one waits for the file, the other for the first
		go func() {
			_, err := backend.Reserve(ctx, call(start, 1, "c"))
			errs <- err
		}()
	}
	for range 2 {
		if err := <-errs; !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the deadline", err)
		}
	}
	must(t, conn.Exec("ROLLBACK"))
	if !admits(t, backend, call(start, 1, "c")) {
		t.Error("a call that failed was counted")
	}
}

func TestDamagedRowRefusesAndChargesNothing(t *testing.T) {
	path := newPath(t)
	backend := open(t, path)
	admits(t, backend, call(start, 9, "damaged"))
	must(t, connect(t, path).Exec("UPDATE counters SET state = x'ff'"))
	if receipt, err := backend.Reserve(t.Context(), call(start, 9, "sound", "damaged")); err == nil || receipt.Admitted {
		t.Errorf("got %+v, %v", receipt, err)
	}
	if !admits(t, backend, call(start, 1, "sound")) {
		t.Error("the sound counter was charged")
	}
}

// Each store keeps the counters that it wrote last, which must never stand in for newer ones.
func TestStoresOnOneFileSeeEachOthersChanges(t *testing.T) {
	path, random := newPath(t), rand.New(rand.NewPCG(1, 2))
	stores, model := []callgate.Store{open(t, path), open(t, path)}, callgate.NewMemoryStore(nil)
	for step := range 2000 {
		backend, r := stores[step/(1+step%7)%2], call(start.Add(time.Duration(step)*10*time.Second), 5, fmt.Sprint(random.IntN(8)))
		got, want := admits(t, backend, r), admits(t, model, r)
		if got != want {
			t.Fatalf("step %d: admitted %v, want %v", step, got, want)
		}
		for _, s := range []callgate.Store{stores[random.IntN(2)], model} {
			if step%3 == 0 && got {
				must(t, s.Release(t.Context(), r))
			} else if step%11 == 0 {
				must(t, s.Forget(t.Context(), []store.Key{r.Charges[0].Key}))
			}
		}
	}
}

func TestClose(t *testing.T) {
	path := newPath(t)
	backend := open(t, path)
	admits(t, backend, call(start, 1, "c"))
	must(t, backend.Close())
	if _, err := backend.Reserve(t.Context(), call(start, 1, "c")); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("got %v, want fs.ErrClosed", err)
	}
	if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 1 {
		t.Errorf("left %v", files)
	}
}

func TestExpiredSetsAreDeleted(t *testing.T) {
	path := newPath(t)
	backend, conn := open(t, path), connect(t, path)
	for hour := range 3 {
		for session := range 5 {
			facts := make([]store.Fact, 100)
			for i := range facts {
				facts[i] = store.Fact{Key: store.Key{Kind: "memory", Session: fmt.Sprint(hour, session)}, Value: fmt.Sprint(i), For: time.Minute}
			}
			must(t, backend.Remember(t.Context(), start.Add(time.Duration(hour)*time.Hour), "g", facts))
		}
		if sets, members := queryInt(t, conn, "SELECT count(*) FROM sets"), queryInt(t, conn, "SELECT count(*) FROM members"); sets != 5+1 || members != 500+5 {
			t.Fatalf("hour %d: %d sets with %d members, want 5 with 500 and the grant's list of them", hour, sets, members)
		}
		if keys := queryInt(t, conn, "SELECT count(*) FROM session_keys"); keys != 5 {
			t.Fatalf("hour %d: sessions have %d keys, want 5", hour, keys)
		}
	}
}

func TestFloorOfAnEarlierReleaseFreezesNobody(t *testing.T) {
	path := newPath(t)
	backend := open(t, path)
	must(t, connect(t, path).Exec(fmt.Sprint("UPDATE swept SET expiry = ", start.AddDate(0, 0, 25).UnixMicro())))
	if !admits(t, backend, call(start, 1, "c")) || !admits(t, backend, call(start.Add(time.Hour), 1, "c")) {
		t.Error("the counter did not start anew in its second hour")
	}
}
