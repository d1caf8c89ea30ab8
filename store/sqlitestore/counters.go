package sqlitestore

import (
	"fmt"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/internal/values"
)

const (
	minute = int64(time.Minute / time.Microsecond)

	// sweepBatch is about the most rows that one call deletes, so that none holds the lock for long.
	sweepBatch = 256

	// These bound database.saved, in counters and in the bytes of each.
	maxSaved, maxSavedState = 4096, 1024
)

type counterStatements struct {
	selectRow, updateState, replaceRow, deleteRow, deleteExpired *sqlite3.Stmt
	selectSwept, raiseSwept, selectFloor, replaceFloor           *sqlite3.Stmt
}

func (db *database) prepareCounters() error {
	return db.prepare(map[**sqlite3.Stmt]string{
		&db.selectRow:    "SELECT state, expiry FROM counters WHERE key = ?1",
		&db.updateState:  "UPDATE counters SET state = ?2 WHERE key = ?1",
		&db.replaceRow:   "REPLACE INTO counters VALUES (?1, ?2, ?3)",
		&db.deleteRow:    "DELETE FROM counters WHERE key = ?1",
		&db.selectSwept:  "SELECT expiry FROM swept",
		&db.raiseSwept:   "UPDATE swept SET expiry = max(expiry, ?1)",
		&db.selectFloor:  "SELECT expiry FROM floors WHERE seconds = ?1",
		&db.replaceFloor: "REPLACE INTO floors VALUES (?1, ?2)",
		&db.deleteExpired: `DELETE FROM counters
			WHERE key IN (SELECT key FROM counters WHERE expiry <= ?1 LIMIT ?2) RETURNING expiry`,
	})
}

// A claim is a charge, and the counter that it is for once that is loaded.
type claim struct {
	counter.Charge
	name    string
	kind    store.Kind
	chosen  bool
	session string        // see sessionOf
	value   values.Digest // for a distinct counter

	row
}

// A row is a counter, and what the file has of it.
type row struct {
	counter.Counter
	stored bool
	expiry int64 // as the table has it, which is rounded up
}

// claimsOf does the work that needs no transaction, on the caller's goroutine.
func claimsOf(r *store.Reservation) ([]claim, error) {
	claims := make([]claim, len(r.Charges))
	for i := range r.Charges {
		c := &r.Charges[i]
		if _, err := counter.Zone(c.Key.Zone); err != nil {
			return nil, err
		}
		claims[i] = claim{name: c.Key.String(), kind: c.Key.Kind, chosen: values.IsChosen(&c.Key), session: sessionOf(&c.Key), Charge: counter.Charge{
			ID: r.ID, Time: r.Time.UnixMicro(), Window: c.Key.Window, Zone: c.Key.Zone,
			Cost: int64(c.Cost), Max: int64(c.Max), Burst: int64(c.Burst),
		}}
		if c.Key.Kind == store.Distinct {
			claims[i].value = values.Hash(claims[i].name, c.Value)
		}
	}
	return claims, nil
}

func (db *database) reserve(claims []claim, a account, probe bool) (store.Receipt, error) {
	var (
		receipt store.Receipt
		chosen  int64 // new counters
	)
	for i := range claims {
		c := &claims[i]
		if err := db.load(c, claims[:i]); err != nil {
			return store.Receipt{}, err
		}
		if c.chosen && !c.stored {
			chosen++
		}
		if wait := time.Duration(c.Wait(&c.Charge)) * time.Microsecond; wait > receipt.Wait {
			receipt = store.Receipt{Index: i, Wait: wait}
		}
	}
	if receipt.Wait > 0 {
		return receipt, nil
	}
	if err := db.checkBound(a, chosen); err != nil || probe {
		return store.Receipt{Admitted: err == nil}, err
	}
	for i := range claims {
		c := &claims[i]
		c.Take(&c.Charge)
		db.save(c)
		if c.chosen {
			db.count(a, c.name, c.session, c.Expiry())
		}
	}
	db.sweep(a.now)
	return store.Receipt{Admitted: true}, nil
}

func (db *database) release(claims []claim) error {
	for i := range claims {
		if err := db.load(&claims[i], nil); err != nil {
			return err
		}
	}
	for i := range claims {
		if c := &claims[i]; c.stored {
			c.Give(&c.Charge)
			db.save(c)
		}
	}
	return nil
}

// load gives a claim its counter, which is new if the file has none.
func (db *database) load(c *claim, earlier []claim) (err error) {
	if c.kind == store.Distinct {
		db.loadDistinct(c, earlier)
		return nil
	}
	if c.row = db.saved[c.name]; c.stored {
		return nil
	}
	db.query(db.selectRow, func() {
		c.stored, c.expiry = true, db.selectRow.ColumnInt64(1)
		if c.Counter, err = db.codec.Decode(string(c.kind), db.selectRow.ColumnRawBlob(0)); err != nil {
			err = fmt.Errorf("row %s: %w", c.name, err)
		}
	}, c.name)
	if !c.stored {
		c.Counter, err = counter.New(string(c.kind), db.floor(c.Window, c.Time))
	}
	return err
}

func (db *database) save(c *claim) {
	if c.kind == store.Distinct {
		return // it has saved itself
	}
	state, expiry := db.codec.Encode(c.Counter), c.Expiry()
	if c.stored && expiry <= c.expiry {
		db.exec(db.updateState, c.name, state)
	} else {
		// Rounding the expiry up lets most calls leave the index alone. A sweep needs the window.
		c.stored, c.expiry = true, (expiry+minute-1)/minute*minute+seconds(c.Window)
		db.exec(db.replaceRow, c.name, state, c.expiry)
	}
	if db.saved[c.name] = c.row; len(state) > maxSavedState {
		delete(db.saved, c.name)
	}
}

func seconds(window time.Duration) int64 { return int64(window / time.Second) }

// floor returns the time before which a new counter must not start.
func (db *database) floor(window time.Duration, now int64) int64 {
	floor := counter.Floor(db.number(db.selectFloor, counter.NoFloor, seconds(window)), now, window)
	// Rows that did not give their window share one floor. It counts only where
	// it could be this window's, and so delays a new counter by one window at most.
	if shared := db.number(db.selectSwept, counter.NoFloor); shared-now <= window.Microseconds() {
		return max(floor, shared)
	}
	return floor
}

// sweep deletes some expired rows: once a minute, and at every call while there are more.
func (db *database) sweep(now int64) {
	if since := now - db.lastSweep; since >= 0 && since < minute {
		return
	}
	expiredBy := now - counter.Grace.Microseconds()
	deleted, latest := 0, map[int64]int64{} // by window, in seconds
	db.query(db.deleteExpired, func() {
		column := db.deleteExpired.ColumnInt64(0)
		window := max(0, column%minute)
		latest[window] = max(latest[window], column-window)
		deleted++
	}, expiredBy, int64(sweepBatch))
	if deleted > 0 {
		clear(db.saved)
	}
	for window, expiry := range latest {
		if window == 0 {
			db.exec(db.raiseSwept, expiry)
			continue
		}
		old := counter.Floor(db.number(db.selectFloor, counter.NoFloor, window), now, time.Duration(window)*time.Second)
		db.exec(db.replaceFloor, window, max(old, expiry))
	}
	if deleted < sweepBatch && db.sweepSets(expiredBy) {
		db.lastSweep = now
	}
}
