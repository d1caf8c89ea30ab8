package store

import (
	"cmp"
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callgate/callgate/internal/core/counter"
)

// MemoryOptions bounds the memory of [NewMemory]. Each set of a policy's
// memory counts as a counter.
type MemoryOptions struct {
	// MaxCounters is the most counters that may be live. The default is 2,000,000.
	MaxCounters int

	// MaxPerGrant is the most live counters that one grant may create through
	// sessions and per values, which clients choose. The default is 10,000, or a
	// tenth of MaxCounters if that is less.
	MaxPerGrant int
}

// NewMemory returns the store that a guard has by default. What
// it holds lasts as long as the process. It runs no
// goroutine and needs no closing.
//
// At a bound it refuses calls that need a new counter. It never drops a live
// one, since that would reset a spending cap. The options may be nil.
func NewMemory(opts *MemoryOptions) *Memory {
	m := &Memory{
		seeds:   [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		created: map[string]*creator{}, floors: map[time.Duration]int64{}, lastPurge: counter.NoFloor,
	}
	if opts != nil {
		m.bounds = *opts
	}
	m.bounds.MaxCounters = cmp.Or(m.bounds.MaxCounters, 2_000_000)
	m.bounds.MaxPerGrant = cmp.Or(m.bounds.MaxPerGrant, min(10_000, max(1, m.bounds.MaxCounters/10)))
	m.lastRound.Store(counter.NoFloor)
	return m
}

// Memory is a [Store] in this process. Make one with [NewMemory].
//
// It makes an operation atomic by locking all the shards that it needs
// before it reads any. The order of the locks is sweeper, shards, ledger.
type Memory struct {
	bounds    MemoryOptions
	seeds     [2]maphash.Seed
	lastRound atomic.Int64 // when the last complete round of sweeps began
	_         [64]byte     // keeps the fields above, which every call reads, out of a shard's cache line

	shards [shardCount]shard

	sweeper    sync.Mutex
	nextSweep  int // the shard whose turn it is
	roundBegan int64
	lastPurge  int64

	// Only a call that creates a counter, and a sweep, need the ledger.
	ledger       sync.Mutex
	live         int
	created      map[string]*creator     // by grant
	mostCreators int                     // the most that created has held
	rules        map[ruleParts]*keyRule  // some that entries have, for new entries to share
	floors       map[time.Duration]int64 // by window, the latest expiry swept
}

// A target is the entry that one charge or fact is for.
type target struct {
	hash  uint64
	entry *entry
	isNew bool // the entry is not yet in the table
}

func (m *Memory) shardOf(t *target) *shard { return &m.shards[shardOf(t.hash)] }

func (m *Memory) Reserve(_ context.Context, r Reservation) (Receipt, error) {
	now := r.Time.UnixMicro()
	m.sweepIfDue(now)
	receipt, err := m.tryReserve(&r, now)
	if err != nil && m.purge(now) {
		return m.tryReserve(&r, now)
	}
	return receipt, err
}

func (m *Memory) tryReserve(r *Reservation, now int64) (receipt Receipt, err error) {
	targets, hasher := make([]target, 0, 4), keyHasher{seed: m.seeds[0]}
	for i := range r.Charges {
		targets = append(targets, target{hash: hasher.hash(&r.Charges[i].Key)})
	}
	m.lock(hasher.shards)
	defer m.unlock(hasher.shards)

	anyNew := false
	for i := range targets {
		t, c := &targets[i], &r.Charges[i]
		charge := m.describe(t, r, c, now)
		if c.Key.Kind == Distinct {
			t.entry, charge.Ahead = m.valuesAhead(r.Charges[:i], targets, &c.Key, now)
		}
		if t.entry == nil {
			t.entry = m.shardOf(t).find(&c.Key, t.hash)
		}
		if t.entry == nil {
			if t.entry, err = m.newCounter(&c.Key, t.hash, now); err != nil {
				return Receipt{}, err
			}
			t.isNew, anyNew = true, true
		}
		if wait := time.Duration(t.entry.Wait(charge)) * time.Microsecond; wait > receipt.Wait {
			receipt = Receipt{Index: i, Wait: wait}
		}
	}
	if receipt.Wait > 0 {
		return receipt, nil
	}
	if anyNew {
		if err := m.makeRoom(r.Grant, targets, r.Probe); err != nil {
			return Receipt{}, err
		}
	}
	for i := 0; i < len(targets) && !r.Probe; i++ {
		t := &targets[i]
		t.entry.Take(m.describe(t, r, &r.Charges[i], now))
		if t.isNew {
			m.shardOf(t).insert(t.entry)
		}
	}
	return Receipt{Admitted: true}, nil
}

// valuesAhead looks through a reservation's earlier charges for those to one
// distinct counter. It returns their entry, and how many new values they bring.
func (m *Memory) valuesAhead(earlier []Charge, targets []target, k *Key, now int64) (e *entry, ahead int64) {
	for i := range earlier {
		if earlier[i].Key == *k {
			e = targets[i].entry
			ahead += int64(bit(!e.Counter.(*counter.Set).Has(m.digest(earlier[i].Value), now)))
		}
	}
	return e, ahead
}

func (m *Memory) newCounter(k *Key, hash uint64, now int64) (*entry, error) {
	if _, err := counter.Zone(k.Zone); err != nil {
		return nil, err
	}
	c, err := counter.New(string(k.Kind), m.floor(k.Window, now))
	if err != nil {
		return nil, err
	}
	return m.newEntry(k, hash, c), nil
}

// describe returns a charge as counters take it. The result is valid until the next call.
func (m *Memory) describe(t *target, r *Reservation, c *Charge, now int64) *counter.Charge {
	s := &m.shardOf(t).charge
	s.ID, s.Time, s.Window, s.Zone = r.ID, now, c.Key.Window, nil
	s.Cost, s.Max, s.Burst = int64(c.Cost), int64(c.Max), int64(c.Burst)
	if c.Key.Zone != "" {
		s.Zone, _ = counter.Zone(c.Key.Zone) // newCounter reports the error
	}
	if c.Key.Kind == Distinct {
		s.Value = m.digest(c.Value)
	}
	return s
}

// digest hashes a value to 128 bits. The seeds are random and never leave the
// process, so a caller cannot look for two values with one digest.
func (m *Memory) digest(value string) counter.Digest {
	return counter.Digest{maphash.String(m.seeds[0], value), maphash.String(m.seeds[1], value)}
}

func (m *Memory) Release(_ context.Context, r Reservation) error {
	hasher := keyHasher{seed: m.seeds[0]}
	for i := range r.Charges {
		c := &r.Charges[i]
		t := target{hash: hasher.hash(&c.Key)}
		s := m.shardOf(&t)
		s.Lock()
		if e := s.find(&c.Key, t.hash); e != nil {
			e.Give(m.describe(&t, &r, c, r.Time.UnixMicro()))
			s.due = min(s.due, e.Expiry())
		}
		s.Unlock()
	}
	return nil
}
