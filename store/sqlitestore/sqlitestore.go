// Package sqlitestore keeps a guard's counters and memory in a SQLite file, so
// that they outlast the process and are shared by all processes on one machine.
// It needs no cgo.
//
// The file must be on a local disk. See docs/stores.md for what a power cut can lose.
package sqlitestore

import (
	"context"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/internal/batch"
)

// Options configures a [Store].
type Options struct {
	// MaxPerGrant is the most live counters that one grant may have through
	// sessions and per values, which clients choose. Past it, a call that needs a
	// new one fails with [store.ErrFull]. The default is no bound.
	MaxPerGrant int
}

// A Store is a [store.Store] in a SQLite file. It is safe for concurrent
// use, and any number of processes may have the same file open.
type Store struct {
	path, absolute string
	opts           Options
	queue          *batch.Queue[*operation]

	mu     sync.Mutex
	db     *database // nil once closed, and after a failure to open the file again
	closed bool
}

var _ store.Store = (*Store)(nil)

// An operation is one caller's part of a transaction. It may outlive the
// caller's wait, so work uses nothing that the caller owns.
type operation struct {
	ctx    context.Context
	writes bool
	work   func(*database) error
	err    error
}

// Reserve implements [store.Store].
func (s *Store) Reserve(ctx context.Context, r store.Reservation) (store.Receipt, error) {
	claims, err := claimsOf(&r)
	if err != nil {
		return store.Receipt{}, s.explain(err)
	}
	var receipt store.Receipt
	err = s.do(ctx, !r.Probe, func(db *database) (err error) {
		receipt, err = db.reserve(claims, s.quotaOf(r.Grant, r.Time), r.Probe)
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
	return s.do(ctx, true, func(db *database) error { return db.release(claims) })
}

// Recall implements [store.Store].
func (s *Store) Recall(ctx context.Context, now time.Time, facts []store.Fact) error {
	own := slices.Clone(facts)
	err := s.do(ctx, false, func(db *database) error { return db.recall(now.UnixMicro(), own) })
	if err == nil {
		copy(facts, own)
	}
	return err
}

// Remember implements [store.Store].
func (s *Store) Remember(ctx context.Context, now time.Time, grant string, facts []store.Fact) error {
	own := slices.Clone(facts)
	return s.do(ctx, true, func(db *database) error { return db.remember(now.UnixMicro(), s.quotaOf(grant, now), own) })
}

// Forget implements [store.Store].
func (s *Store) Forget(ctx context.Context, keys []store.Key) error {
	own := slices.Clone(keys)
	return s.do(ctx, true, func(db *database) error { return db.forget(own) })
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

func (s *Store) do(ctx context.Context, writes bool, work func(*database) error) error {
	op := &operation{ctx: ctx, writes: writes, work: work}
	if err := s.queue.Do(ctx, "", op); err != nil {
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
