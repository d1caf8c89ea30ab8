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

	// MaxPerGrant is the most counters in each grant's [Bound], which has room for
	// ten times as many values. The default is 10,000, or a tenth of MaxCounters if
	// that is less. A negative number means no bound.
	MaxPerGrant int
}

// NewMemory returns a store that lasts as long as the process. It runs no
// goroutine and needs no closing.
//
// At a bound it refuses calls that need a new counter. It never drops a live
// one, since that would reset a spending cap. The options may be nil.
func NewMemory(opts *MemoryOptions) *Memory {
	m := &Memory{
		seeds:   [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		created: map[string]*creator{}, floors: map[time.Duration]int64{}, lastPurge: counter.NoFloor,
	}
	if opts == nil {
		opts = &MemoryOptions{}
	}
	m.maxCounters = cmp.Or(opts.MaxCounters, 2_000_000)
	m.perGrant = counter.PerGrant(cmp.Or(opts.MaxPerGrant, min(counter.DefaultPerGrant, max(1, m.maxCounters/10))))
	m.lastRound.Store(counter.NoFloor)
	return m
}

// Memory is a [Store] in this process. Make one with [NewMemory].
type Memory struct {
	// A reservation is atomic because it locks all the shards that it needs before
	// it reads any. The order of the locks is sweeper, shards, ledger.

	maxCounters int
	perGrant    counter.Quota
	seeds       [2]maphash.Seed
	lastRound   atomic.Int64 // when the last complete round of sweeps began
	_           [64]byte     // keeps the fields above, which every call reads, out of a shard's cache line

	shards [shardCount]shard

	sweeper    sync.Mutex
	nextSweep  int // the shard whose turn it is
	roundBegan int64
	lastPurge  int64

	// Only a sweep, and a call that creates a counter or writes a set, need the ledger.
	ledger       sync.Mutex
	live         int
	created      map[string]*creator     // by grant
	mostCreators int                     // the most that created has held
	rules        map[keyRule]*keyRule    // some that entries have, for new entries to share
	floors       map[time.Duration]int64 // by window, the latest expiry swept
}

// A target is one charge as counters take it, and the entry that it is for.
type target struct {
	counter.Charge
	entry *entry
	isNew bool // the entry is not yet in the table
}

// Reserve implements [Store].
func (m *Memory) Reserve(_ context.Context, r Reservation) (Receipt, error) {
	if len(r.Charges) == 0 {
		return Receipt{Admitted: true}, nil
	}
	now := r.Time.UnixMicro()
	m.sweepIfDue(now)
	var (
		hashes = make([]uint64, 0, 8)
		shards shardSet
		caller uint64
	)
	for i := range r.Charges {
		k := &r.Charges[i].Key
		if i == 0 || !sameCaller(k, &r.Charges[i-1].Key) {
			caller = m.callerHash(k)
			shards |= 1 << shardOf(caller)
		}
		hashes = append(hashes, m.keyHash(caller, k))
	}
	for {
		m.lock(shards)
		receipt, err := m.reserveLocked(&r, hashes, now)
		m.unlock(shards)
		if err == nil || !m.purge(now) {
			return receipt, err
		}
	}
}

func (m *Memory) reserveLocked(r *Reservation, hashes []uint64, now int64) (receipt Receipt, err error) {
	targets, anyNew := m.shards[shardOf(hashes[0])].scratch(len(hashes)), false
	for i := range targets {
		t, c := &targets[i], &r.Charges[i]
		t.set(r, c, now)
		t.entry, t.isNew = m.shards[shardOf(hashes[i])].find(&c.Key, hashes[i]), false
		if c.Key.Kind == Distinct {
			m.addValue(r.Charges[:i+1], targets)
		}
		if t.entry == nil {
			if t.entry, err = m.newCounter(&c.Key, hashes[i], now); err != nil {
				return Receipt{}, err
			}
			t.isNew, anyNew = true, true
		}
		if wait := time.Duration(t.entry.Wait(&t.Charge)) * time.Microsecond; wait > receipt.Wait {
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
		t.entry.Take(&t.Charge)
		if t.isNew {
			m.shards[shardOf(t.entry.hash)].insert(t.entry)
		}
	}
	return Receipt{Admitted: true}, nil
}

func (t *target) set(r *Reservation, c *Charge, now int64) {
	t.ID, t.Time, t.Window = r.ID, now, c.Key.Window
	t.Cost, t.Max, t.Burst = int64(c.Cost), int64(c.Max), int64(c.Burst)
	t.Zone = c.Key.Zone
}

// addValue completes the target of the last charge, which is to a distinct counter.
// Earlier charges may have made that counter's entry, and bring new values to it.
func (m *Memory) addValue(charges []Charge, targets []target) {
	last := len(charges) - 1
	t := &targets[last]
	t.Value, t.Ahead = m.digest(charges[last].Value), 0
	for i := range last {
		if charges[i].Key == charges[last].Key {
			t.entry = targets[i].entry
			t.Ahead += int64(bit(!t.entry.Counter.(*counter.Set).Has(targets[i].Value, t.Time)))
		}
	}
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

// digest hashes a value to 128 bits. The seeds are random and never leave the
// process, so a caller cannot look for two values with one digest.
func (m *Memory) digest(value string) counter.Digest {
	return counter.Digest{maphash.String(m.seeds[0], value), maphash.String(m.seeds[1], value)}
}

// Release implements [Store].
func (m *Memory) Release(_ context.Context, r Reservation) error {
	for i := range r.Charges {
		c := &r.Charges[i]
		s, hash := m.lockKey(&c.Key)
		if e := s.find(&c.Key, hash); e != nil {
			t := &s.scratch(1)[0]
			t.set(&r, c, r.Time.UnixMicro())
			e.Give(&t.Charge)
			s.due = min(s.due, e.Expiry())
		}
		s.Unlock()
	}
	return nil
}

// Read implements [Store].
func (m *Memory) Read(_ context.Context, now time.Time, key Key) (spent Amount, resetsIn time.Duration, err error) {
	s, hash := m.lockKey(&key)
	defer s.Unlock()
	if e := s.find(&key, hash); e != nil {
		amount, wait := counter.Read(e.Counter, now.UnixMicro())
		return Amount(amount), wait, nil
	}
	return 0, 0, nil
}
