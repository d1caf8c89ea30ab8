package sqlitestore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/counter"
)

const (
	minute = int64(time.Minute / time.Microsecond)

	// sweepBatch is the most rows that one call deletes, so that none holds the lock for long.
	sweepBatch = 256
)

// A database is one connection and its statements. It is not safe for concurrent use.
type database struct {
	conn *sqlite3.Conn

	beginRead, beginWrite, commit, rollback *sqlite3.Stmt
	selectRow, updateState, replaceRow      *sqlite3.Stmt
	selectSwept, raiseSwept, deleteExpired  *sqlite3.Stmt

	lastSweep int64 // when a sweep last left nothing behind
	state     []byte
}

// A row is a counter, and what the table has of it.
type row struct {
	counter.Counter
	key    string
	stored bool
	expiry int64
}

func (db *database) prepare() (err error) {
	for stmt, text := range map[**sqlite3.Stmt]string{
		&db.beginRead:   "BEGIN",
		&db.beginWrite:  "BEGIN IMMEDIATE",
		&db.commit:      "COMMIT",
		&db.rollback:    "ROLLBACK",
		&db.selectRow:   "SELECT state, expiry FROM counters WHERE key = ?1",
		&db.updateState: "UPDATE counters SET state = ?2 WHERE key = ?1",
		&db.replaceRow:  "REPLACE INTO counters VALUES (?1, ?2, ?3)",
		&db.selectSwept: "SELECT expiry FROM swept",
		&db.raiseSwept:  "UPDATE swept SET expiry = max(expiry, ?1)",
		&db.deleteExpired: `DELETE FROM counters
			WHERE key IN (SELECT key FROM counters WHERE expiry <= ?1 LIMIT ?2) RETURNING expiry`,
	} {
		if *stmt, _, err = db.conn.PrepareFlags(text, sqlite3.PREPARE_PERSISTENT); err != nil {
			return err
		}
	}
	return nil
}

func (db *database) close() error {
	for _, stmt := range slices.Collect(db.conn.Stmts()) {
		stmt.Close() // its error is that of its last use
	}
	return db.conn.Close()
}

// transact commits what work does, or nothing. Only the wait for the lock heeds
// ctx: the rest is brief, and a rollback must not be interrupted.
func (db *database) transact(ctx context.Context, writes bool, work func(*database) error) error {
	defer func() {
		if !db.conn.GetAutocommit() {
			_ = db.rollback.Exec() // if it fails, so does the next BEGIN
		}
	}()
	begin := db.beginRead
	if writes {
		begin = db.beginWrite
	}
	db.conn.SetInterrupt(ctx)
	err := begin.Exec()
	db.conn.SetInterrupt(context.Background())
	if err != nil {
		if ctx.Err() != nil {
			return fmt.Errorf("waiting for the file's lock: %w", ctx.Err())
		}
		return err
	}
	if err := work(db); err != nil {
		return err
	}
	return db.commit.Exec()
}

// load returns the key's counter, which is new if the table has none.
func (db *database) load(key *callgate.Key) (row, error) {
	r := row{key: key.String()}
	err := db.selectRow.BindText(1, r.key)
	if err == nil && db.selectRow.Step() {
		r.stored, r.expiry = true, db.selectRow.ColumnInt64(1)
		if r.Counter, err = counter.Decode(string(key.Kind), db.selectRow.ColumnRawBlob(0)); err != nil {
			err = fmt.Errorf("row %s: %w", r.key, err)
		}
	}
	if err := errors.Join(err, db.selectRow.Err(), db.selectRow.Reset()); err != nil || r.stored {
		return r, err
	}

	// A clock that steps back must not reach a time whose rows are gone.
	found, swept := db.selectSwept.Step(), int64(0)
	if found {
		swept = db.selectSwept.ColumnInt64(0)
	}
	if err := errors.Join(db.selectSwept.Err(), db.selectSwept.Reset()); err != nil {
		return r, err
	}
	if !found {
		return r, sqlite3.CORRUPT
	}
	r.Counter, err = counter.New(string(key.Kind), swept)
	return r, err
}

func (db *database) save(r row) error {
	db.state = counter.Append(db.state[:0], r.Counter)
	stmt := db.updateState
	// The column is rounded up to a minute, so that most calls leave the index alone.
	if expiry := r.Expiry(); !r.stored || expiry > r.expiry {
		stmt = db.replaceRow
		if err := stmt.BindInt64(3, (expiry+minute-1)/minute*minute); err != nil {
			return err
		}
	}
	if err := errors.Join(stmt.BindText(1, r.key), stmt.BindBlob(2, db.state)); err != nil {
		return err
	}
	return stmt.Exec()
}

// sweep deletes some expired rows: once a minute, and at every call while there are more.
func (db *database) sweep(now int64) error {
	if since := now - db.lastSweep; since >= 0 && since < minute {
		return nil
	}
	stmt := db.deleteExpired
	if err := errors.Join(stmt.BindInt64(1, now-counter.Grace.Microseconds()), stmt.BindInt(2, sweepBatch)); err != nil {
		return err
	}
	deleted, latest := 0, int64(math.MinInt64)
	for ; stmt.Step(); deleted++ {
		latest = max(latest, stmt.ColumnInt64(0))
	}
	if err := errors.Join(stmt.Err(), stmt.Reset()); err != nil {
		return err
	}
	if deleted < sweepBatch {
		db.lastSweep = now
	}
	if deleted == 0 {
		return nil
	}
	if err := db.raiseSwept.BindInt64(1, latest); err != nil {
		return err
	}
	return db.raiseSwept.Exec()
}
