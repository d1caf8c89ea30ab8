// Package sqlitestore keeps a guard's counters in a SQLite file, so that they
// outlast the process and are shared by all processes on one machine. It needs
// no cgo.
//
// The file must be on a local disk. See docs/stores.md for what a power cut can
// lose and for the stored format.
package sqlitestore

import (
	"context"
	"io/fs"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/counter"
)

// A Store is a [callgate.Store] in a SQLite file. It is safe for concurrent
// use, and any number of processes may have the same file open.
type Store struct {
	path string
	turn chan struct{} // a lock on db that a caller can stop waiting for
	db   *database     // nil once closed
}

// Reserve implements [callgate.Store].
func (s *Store) Reserve(ctx context.Context, r callgate.Reservation) (callgate.Receipt, error) {
	var receipt callgate.Receipt
	now := r.Time.UnixMicro()
	err := s.transact(ctx, !r.Probe, func(db *database) error {
		rows := make([]row, 0, 8)
		for i := range r.Charges {
			row, err := db.load(&r.Charges[i].Key)
			if err != nil {
				return err
			}
			rows = append(rows, row)
			if wait := time.Duration(row.Wait(chargeOf(&r, i))) * time.Microsecond; wait > receipt.Wait {
				receipt = callgate.Receipt{Index: i, Wait: wait}
			}
		}
		if receipt.Admitted = receipt.Wait == 0; !receipt.Admitted || r.Probe {
			return nil
		}
		for i, row := range rows {
			row.Take(chargeOf(&r, i))
			if err := db.save(row); err != nil {
				return err
			}
		}
		return db.sweep(now)
	})
	if err != nil {
		return callgate.Receipt{}, err
	}
	return receipt, nil
}

// Release implements [callgate.Store].
func (s *Store) Release(ctx context.Context, r callgate.Reservation) error {
	return s.transact(ctx, true, func(db *database) error {
		for i := range r.Charges {
			row, err := db.load(&r.Charges[i].Key)
			if err == nil && row.stored {
				row.Give(chargeOf(&r, i))
				err = db.save(row)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Close waits for the operation in progress and closes the file. Later
// operations fail with [fs.ErrClosed]; closing again does nothing.
func (s *Store) Close() error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	db := s.db
	if db == nil {
		return nil
	}
	s.db = nil
	return s.explain(db.close())
}

func (s *Store) transact(ctx context.Context, writes bool, work func(*database) error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return s.explain(ctx.Err())
	}
	if s.db == nil {
		return s.explain(fs.ErrClosed)
	}
	return s.explain(s.db.transact(ctx, writes, work))
}

func chargeOf(r *callgate.Reservation, i int) *counter.Charge {
	c := &r.Charges[i]
	return &counter.Charge{
		ID: r.ID, Time: r.Time.UnixMicro(), Window: c.Key.Window,
		Cost: int64(c.Cost), Max: int64(c.Max), Burst: int64(c.Burst),
	}
}
