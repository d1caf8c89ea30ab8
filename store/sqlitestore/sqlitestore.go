// Package sqlitestore keeps a guard's counters and memory in a SQLite file, so
// that they outlast the process and are shared by all processes on one machine.
// It needs no cgo.
//
// The file must be on a local disk, because WAL mode does not work over a network.
// Calls that arrive during a transaction share the next one, and grants take turns.
// Admitted calls delete expired rows. The space is used again, but the file never shrinks.
//
//   - If the process is killed, every admitted call is still counted.
//   - After a power cut the file is sound, and lacks what the system had not yet
//     written: at most what came since the last checkpoint, which is every 1,000 pages.
//   - While another process holds the lock, a call waits, for 10 seconds at most.
//   - If the file is deleted or moved while open, calls fail. Once a newly started
//     process has made it again, the others share that one.
//   - If another file is moved into its place, calls fail, because the old file's
//     log would damage the new one.
//
// The tables are described in schema.go.
package sqlitestore

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/callgate/callgate/internal/core/batch"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/punctual"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/internal/values"
)

// Options configures a [Store].
type Options struct {
	// MaxPerGrant is the most counters in each grant's [store.Bound], which has room
	// for ten times as many values. The default is 10,000. A negative number means no bound.
	MaxPerGrant int
}

// A Store is a [store.Store] in a SQLite file. It is safe for concurrent
// use, and any number of processes may have the same file open.
type Store struct {
	*promise
	path, absolute string
	quota          counter.Quota
	queue          *batch.Queue[*operation]

	mu     sync.Mutex
	db     *database // nil once closed, and after a failure to open the file again
	closed bool
}

type promise = punctual.Promise // unexported, so that embedding it adds nothing to the API

var _ store.Store = (*Store)(nil)

// An operation is one caller's part of a transaction. It may outlive the
// caller's wait, so work uses nothing that the caller owns.
type operation struct {
	ctx    context.Context
	writes bool
	work   func(*database) error
	err    error
}

// A transaction has the file to itself, so none may take long. Its work is counted in rows, roughly.
const (
	batchWork    = 512 // no further operation joins a transaction that has this much
	factsAtOnce  = 512 // more are split among several transactions
	forgetAtOnce = 128 // a key's work is not known beforehand, and may be a whole set
)

// Reserve implements [store.Store].
func (s *Store) Reserve(ctx context.Context, r store.Reservation) (store.Receipt, error) {
	claims, err := claimsOf(&r)
	if err != nil {
		return store.Receipt{}, s.explain(err)
	}
	var receipt store.Receipt
	err = s.do(ctx, r.Grant, len(claims), !r.Probe, func(db *database) (err error) {
		receipt, err = db.reserve(claims, s.account(r.Grant, r.Time), r.Probe)
		return err
	})
	if err != nil {
		return store.Receipt{}, err
	}
	return receipt, nil
}

// Release implements [store.Store].
func (s *Store) Release(ctx context.Context, r store.Reservation) error {
	claims, err := claimsOf(&r)
	if err != nil {
		return s.explain(err)
	}
	return s.do(ctx, r.Grant, len(claims), true, func(db *database) error { return db.release(claims) })
}

// Read implements [store.Store].
func (s *Store) Read(ctx context.Context, now time.Time, key store.Key) (store.Amount, time.Duration, error) {
	claims, err := claimsOf(&store.Reservation{Time: now, Charges: []store.Charge{{Key: key}}})
	if err != nil {
		return 0, 0, s.explain(err)
	}
	var (
		spent    int64
		resetsIn time.Duration
	)
	if err := s.do(ctx, key.Owner, 1, false, func(db *database) error {
		c := &claims[0]
		err := db.load(c, nil)
		if err == nil {
			spent, resetsIn = counter.Read(c.Counter, c.Time)
		}
		return err
	}); err != nil {
		return 0, 0, err
	}
	return store.Amount(spent), resetsIn, nil
}

// Recall implements [store.Store].
func (s *Store) Recall(ctx context.Context, now time.Time, facts []store.Fact) error {
	for part := range slices.Chunk(facts, factsAtOnce) {
		own := slices.Clone(part)
		if err := s.do(ctx, own[0].Key.Owner, len(own), false, func(db *database) error { return db.recall(now.UnixMicro(), own) }); err != nil {
			return err
		}
		copy(part, own)
	}
	return nil
}

// Remember implements [store.Store]. After an error some values may have been written.
func (s *Store) Remember(ctx context.Context, now time.Time, grant string, facts []store.Fact) (err error) {
	for part := range slices.Chunk(facts, factsAtOnce) {
		own := slices.Clone(part)
		err = cmp.Or(s.do(ctx, grant, len(own), true, func(db *database) error { return db.remember(s.account(grant, now), own) }), err)
		if err != nil && !errors.Is(err, store.ErrFull) {
			break
		}
	}
	return err
}

// Forget implements [store.Store]. After an error some keys may have been deleted.
func (s *Store) Forget(ctx context.Context, keys []store.Key) error {
	for _, key := range keys {
		for done := false; !done; {
			if err := s.do(ctx, key.Owner, forgetAtOnce, true, func(db *database) error {
				done = db.forget(&key)
				return nil
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Bound implements [store.Store].
func (s *Store) Bound(ctx context.Context, now time.Time, grant string) (store.Bound, error) {
	var bound store.Bound
	if err := s.do(ctx, grant, 1, false, func(db *database) error {
		a := s.account(grant, now)
		bound = values.BoundOf(s.quota, db.countersOf(a), db.valuesOf(a, ""))
		return nil
	}); err != nil {
		return store.Bound{}, err
	}
	return bound, nil
}

// Close waits for the transaction in progress and closes the file. Later
// operations fail with [fs.ErrClosed]; closing again does nothing.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	db := s.db
	s.db, s.closed = nil, true
	if db == nil {
		return nil
	}
	return s.explain(db.close())
}

// do runs a grant's work on that many rows in a transaction, which it may share with others.
func (s *Store) do(ctx context.Context, grant string, rows int, writes bool, work func(*database) error) error {
	op := &operation{ctx: ctx, writes: writes, work: work}
	if err := s.queue.Do(ctx, batch.Place{Caller: grant, Work: rows}, op); err != nil {
		return s.explain(err)
	}
	return s.explain(op.err)
}

// transact runs a batch of operations in one transaction.
func (s *Store) transact(ctx context.Context, ops []*operation) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return fs.ErrClosed
	}
	if err := s.followFile(ctx); err != nil {
		return err
	}
	return s.db.transact(ctx, ops)
}
