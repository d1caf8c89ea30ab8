package sqlitestore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ncruces/go-sqlite3"

	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/store/internal/values"
)

// A database is one connection and its statements. It is not safe for concurrent use.
type database struct {
	conn  *sqlite3.Conn
	files []openFile

	beginRead, beginWrite, commit, rollback, dataVersion *sqlite3.Stmt
	counterStatements
	setStatements
	boundStatements

	// err is the first error of a statement in this transaction. After it no
	// statement runs, and the transaction is rolled back.
	err error

	// saved has counters as this connection last wrote them, which spares reading
	// them back. They hold while the file has that data_version, and nothing was rolled back.
	saved     map[string]row
	version   int64
	committed bool

	lastSweep int64 // when a sweep last left nothing behind
	codec     counter.Codec
}

// prepare compiles each text into the statement that its key points to.
func (db *database) prepare(texts map[**sqlite3.Stmt]string) (err error) {
	for stmt, text := range texts {
		if *stmt, _, err = db.conn.PrepareFlags(text, sqlite3.PREPARE_PERSISTENT); err != nil {
			return err
		}
	}
	return nil
}

func (db *database) prepareTransactions() error {
	return db.prepare(map[**sqlite3.Stmt]string{
		&db.beginRead: "BEGIN", &db.beginWrite: "BEGIN IMMEDIATE", &db.commit: "COMMIT", &db.rollback: "ROLLBACK",
		&db.dataVersion: "PRAGMA data_version", // it changes when another connection commits
	})
}

func (db *database) close() error {
	for _, stmt := range slices.Collect(db.conn.Stmts()) {
		stmt.Close() // its error is that of its last use
	}
	return db.conn.Close()
}

// transact commits the work of all the operations, or of none. An operation
// that returns an error of its own has left the file sound, so the others go on.
//
// Only the wait for the lock heeds ctx: the rest is brief, and a rollback must
// not be interrupted.
func (db *database) transact(ctx context.Context, ops []*operation) error {
	defer func() {
		if !db.conn.GetAutocommit() {
			_ = db.rollback.Exec() // if it fails, so does the next BEGIN
		}
	}()
	begin := db.beginRead
	if slices.ContainsFunc(ops, func(op *operation) bool { return op.writes }) {
		begin = db.beginWrite
	}
	db.conn.SetInterrupt(ctx)
	db.err = begin.Exec()
	db.conn.SetInterrupt(context.Background())
	if db.err != nil && ctx.Err() != nil {
		return fmt.Errorf("waiting for the file's lock: %w", ctx.Err())
	}
	version := db.number(db.dataVersion, 0)
	if version != db.version || !db.committed || len(db.saved) > maxSaved {
		db.saved = map[string]row{}
	}
	db.version, db.committed = version, false
	for _, op := range ops {
		op.err = op.ctx.Err() // a caller who has given up is not charged
		if op.err == nil && db.err == nil {
			op.err = op.work(db)
		}
	}
	db.exec(db.commit)
	db.committed = db.err == nil
	return db.err
}

// exec runs a statement that returns no rows.
func (db *database) exec(stmt *sqlite3.Stmt, args ...any) { db.query(stmt, nil, args...) }

// query runs a statement, and calls read for each row. An error is left in db.err.
func (db *database) query(stmt *sqlite3.Stmt, read func(), args ...any) {
	for i := 0; i < len(args) && db.err == nil; i++ {
		switch arg := args[i].(type) {
		case int64:
			db.err = stmt.BindInt64(i+1, arg)
		case string:
			db.err = stmt.BindText(i+1, arg)
		case []byte:
			db.err = stmt.BindBlob(i+1, arg)
		case values.Digest:
			db.err = stmt.BindBlob(i+1, arg[:])
		default:
			db.err = errors.New("a statement's argument has an unknown type")
		}
	}
	if db.err != nil {
		return
	}
	if read == nil {
		db.err = stmt.Exec()
		return
	}
	for stmt.Step() {
		read()
	}
	db.err = stmt.Err()
	if err := stmt.Reset(); db.err == nil {
		db.err = err
	}
}

// number returns the first column of a query's only row, or the fallback if there is no row.
func (db *database) number(stmt *sqlite3.Stmt, fallback int64, args ...any) int64 {
	db.query(stmt, func() { fallback = stmt.ColumnInt64(0) }, args...)
	return fallback
}
