package sqlitestore

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/callgate/callgate/internal/core/batch"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/punctual"
	"github.com/callgate/callgate/store"
)

// lockTimeout is the longest wait for another process, where no context ends it sooner.
const lockTimeout = 10 * time.Second

var errForeign = errors.New("the file is not a callgate database")

// Open opens the store in the file at path. If there is none it creates one that
// only its owner may read; the folder must exist. The path is never read as a URI.
// It reads the whole file once, to check it.
//
// Open leaves a file as it is, and fails, if the file is damaged, is another
// program's, or comes from a newer release. It upgrades the file of an older
// release, which that release can then no longer open.
func Open(path string) (*Store, error) { return OpenWith(path, nil) }

// MustOpen is like [Open], but panics on an error. It is for a program's start.
// The file need not be closed before the program ends.
func MustOpen(path string) *Store {
	s, err := Open(path)
	if err != nil {
		panic(err)
	}
	return s
}

// OpenWith is like [Open], with options, which may be nil.
func OpenWith(path string, opts *Options) (*Store, error) {
	if opts == nil {
		opts = &Options{}
	}
	s := &Store{path: path, quota: counter.PerGrant(opts.MaxPerGrant)}
	s.queue = &batch.Queue[*operation]{Workers: 1, Size: batchWork, MayHang: true, Run: s.transact}
	s.promise = punctual.Make(s, func() bool { return true })
	if path == "" {
		return nil, s.explain(errors.New("the path is empty"))
	}
	var err error
	if s.absolute, err = filepath.Abs(path); err == nil { // so that ":memory:" is a file like any other
		err = s.open(context.Background())
	}
	if err != nil {
		return nil, s.explain(err)
	}
	return s, nil
}

func (s *Store) open(ctx context.Context) error {
	blank, err := createOrRecognize(s.absolute)
	if err != nil {
		return err
	}
	// SQLite does not wait for every lock that it needs to set up a file.
	for deadline := time.Now().Add(lockTimeout); ; time.Sleep(rand.N(10 * time.Millisecond)) {
		s.db, err = connect(s.absolute)
		if blank && errors.Is(err, sqlite3.NOTADB) {
			return errForeign
		}
		if !errors.Is(err, sqlite3.BUSY) && !errors.Is(err, sqlite3.PROTOCOL) || time.Now().After(deadline) || ctx.Err() != nil {
			return err
		}
	}
}

// createOrRecognize reads the header itself, because SQLite writes to a file
// that it opens if the file's own program has left a journal.
//
// This read holds no lock. A process that creates the database first grows the
// file with zeros, and then writes the header. So a blank header proves nothing,
// and is left for SQLite to judge under its lock.
func createOrRecognize(path string) (blank bool, err error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return false, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return false, errors.Join(err, errForeign)
	}
	if blank, err := recognize(f); err == nil {
		return blank, nil
	}
	return recognize(f) // the first read may have met a header that was half written
}

func recognize(f *os.File) (blank bool, err error) {
	var header, zeros [100]byte
	switch n, err := f.ReadAt(header[:], 0); {
	case err != nil && !errors.Is(err, io.EOF):
		return false, err
	case n == 0, n == len(header) && header == zeros:
		return true, nil
	case !bytes.HasPrefix(header[:], []byte("SQLite format 3\x00")):
		return false, errForeign
	case n < len(header):
		return false, sqlite3.CORRUPT
	}
	return false, checkIdentity(int64(binary.BigEndian.Uint32(header[68:])), int64(binary.BigEndian.Uint32(header[60:])))
}

func checkIdentity(application, version int64) error {
	switch {
	case application != applicationID:
		return errForeign
	case version < 1 || version > schemaVersion:
		return fmt.Errorf("the file has schema version %d and this release reads version %d; upgrade callgate", version, schemaVersion)
	}
	return nil
}

func connect(path string) (_ *database, err error) {
	conn, err := sqlite3.OpenFlags(path, sqlite3.OPEN_READWRITE)
	if err != nil {
		return nil, err
	}
	db := &database{conn: conn}
	defer func() {
		if err != nil {
			db.close()
		}
	}()
	if err := conn.BusyTimeout(lockTimeout); err != nil {
		return nil, err
	}
	// The schema comes before WAL, so that the file's header names it from the start.
	// A file is upgraded only once it has proved sound.
	for _, step := range []func() error{
		db.verify, db.migrate, db.useWAL, db.prepareTransactions, db.prepareCounters, db.prepareSets, db.prepareBound,
		func() error { return db.noteFiles(path) }, db.protectJournal,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return db, nil
}

func (db *database) verify() error {
	var verdict string
	err := db.queryRow("PRAGMA quick_check(1)", func(row *sqlite3.Stmt) { verdict = row.ColumnText(0) })
	if err == nil && verdict != "ok" {
		return sqlite3.CORRUPT
	}
	return err
}

func (db *database) useWAL() error {
	var mode string
	if err := db.queryRow("PRAGMA journal_mode = WAL", func(row *sqlite3.Stmt) { mode = row.ColumnText(0) }); err != nil {
		return err
	}
	if mode != "wal" {
		return fmt.Errorf("SQLite has no WAL mode on this system: %w", errors.ErrUnsupported)
	}
	// The first read creates the journal's files.
	return db.conn.Exec("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8388608; SELECT * FROM swept")
}

// protectJournal gives the journal's files the database's permissions. The
// driver creates them readable by all.
func (db *database) protectJournal() error {
	for _, f := range db.files[1:] {
		// In a database that users share, they may be another user's.
		if err := os.Chmod(f.path, db.files[0].info.Mode().Perm()); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

func (db *database) queryRow(query string, read func(*sqlite3.Stmt)) error {
	stmt, _, err := db.conn.Prepare(query)
	if err != nil {
		return err
	}
	if stmt.Step() {
		read(stmt)
	}
	return errors.Join(stmt.Err(), stmt.Close())
}

// explain names the file, and the cause where SQLite's words do not.
func (s *Store) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, sqlite3.CORRUPT), errors.Is(err, sqlite3.NOTADB):
		err = fmt.Errorf("the file is damaged; restore it, or delete it to start with empty counters: %w", err)
	case errors.Is(err, sqlite3.FULL), errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		err = fmt.Errorf("%w: %w", store.ErrFull, err)
	case errors.Is(err, sqlite3.READONLY), errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("the file and its folder must be writable: %w", err)
	}
	return fmt.Errorf("sqlitestore: %q: %w", s.path, err)
}
