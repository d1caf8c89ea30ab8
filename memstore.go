package callgate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/callgate/callgate/internal/counter"
)

// MemoryOptions bounds the memory of [NewMemoryStore].
type MemoryOptions struct {
	// MaxCounters is the most counters that may be live. The default is 2,000,000.
	MaxCounters int

	// MaxPerGrant is the most live counters that one grant may create through
	// sessions and per values, which clients choose. The default is 10,000, or a
	// tenth of MaxCounters if that is less.
	MaxPerGrant int
}

// NewMemoryStore returns the store that a guard has by default. Its counters
// last as long as the process. It runs no goroutine and needs no closing.
//
// At a bound it refuses calls that need a new counter. It never drops a live
// one, since that would reset a spending cap. The options may be nil.
func NewMemoryStore(opts *MemoryOptions) Store {
	m := &memoryStore{seed: maphash.MakeSeed(), created: map[string]*creator{}}
	if opts != nil {
		m.bounds = *opts
	}
	m.bounds.MaxCounters = cmp.Or(m.bounds.MaxCounters, 2_000_000)
	m.bounds.MaxPerGrant = cmp.Or(m.bounds.MaxPerGrant, min(10_000, max(1, m.bounds.MaxCounters/10)))
	m.floor, m.lastPurge = math.MinInt64/2, math.MinInt64/2
	return m
}

// errStoreFull never fails open, or filling the store would lift every limit.
var errStoreFull = errors.New("the memory store is full")

// memoryStore has one lock, which makes all-or-none plain. The counters lie in
// many small maps only so that reclaiming one map holds that lock briefly.
type memoryStore struct {
	bounds MemoryOptions
	seed   maphash.Seed

	mu        sync.Mutex
	segments  [256]segment
	next      uint8 // the segment to consider for reclaiming
	live      int
	created   map[string]*creator // by grant
	floor     int64               // the latest expiry reclaimed: no new counter starts before it
	lastPurge int64
	name      keyBuffer // scratch, like charge
	charge    counter.Charge
}

type segment struct {
	entries map[string]counter.Counter
	due     int64 // no entry expires before it
}

// chosenCounter is a counter whose key a client chose.
type chosenCounter struct {
	counter.Counter
	creator *creator
}

// creator counts the live counters that one grant chose.
type creator struct {
	grant string
	live  int
}

// An encoded key that does not fit is hashed.
type keyBuffer [192]byte

func (m *memoryStore) locate(k *Key) (*segment, []byte) {
	buf := &m.name
	var name []byte
	usual := k.Kind == Fixed && k.Scope == ScopeGrant && !k.DryRun && !k.chosenByClient()
	if usual {
		// The usual key gets a short name. Its first byte starts no other, since windows are longer.
		name = binary.LittleEndian.AppendUint64(append(buf[:0], 1), uint64(k.Window))
		name = append(appendText(appendText(name, k.Counter), k.Server), k.Owner...)
	} else {
		name = k.append(buf[:0])
	}
	if len(name) > len(buf) {
		sum := sha256.Sum256(name)
		name = append(append(buf[:0], 0), sum[:]...) // no window is 0, so no other name starts so
	}
	if usual {
		return &m.segments[uint8(maphash.String(m.seed, k.Owner))], name
	}
	return &m.segments[uint8(maphash.Bytes(m.seed, name))], name
}

func (m *memoryStore) Reserve(_ context.Context, r Reservation) (Receipt, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := r.Time.UnixMicro()
	m.reclaimSome(now)
	receipt, err := m.reserve(&r, now)
	if err != nil && errors.Is(err, errStoreFull) && m.purge(now) {
		return m.reserve(&r, now)
	}
	return receipt, err
}

func (m *memoryStore) reserve(r *Reservation, now int64) (Receipt, error) {
	type found struct {
		counter.Counter
		isNew bool
	}
	var (
		counters      = make([]found, 0, 8)
		receipt       Receipt
		added, chosen int
	)
	for i := range r.Charges {
		c := &r.Charges[i]
		segment, name := m.locate(&c.Key)
		e, ok := segment.entries[string(name)]
		if !ok {
			var err error
			if e, err = counter.New(string(c.Key.Kind), m.floor); err != nil {
				return Receipt{}, err
			}
			added++
			chosen += int(bit(c.Key.chosenByClient()))
		}
		counters = append(counters, found{e, !ok})
		if wait := time.Duration(e.Wait(m.describe(r, c, now))) * time.Microsecond; wait > receipt.Wait {
			receipt = Receipt{Index: i, Wait: wait}
		}
	}
	if receipt.Wait > 0 {
		return receipt, nil
	}
	if err := m.checkRoom(r.Grant, added, chosen); err != nil {
		return Receipt{}, err
	}
	for i := 0; i < len(counters) && !r.Probe; i++ {
		counters[i].Take(m.describe(r, &r.Charges[i], now))
		if counters[i].isNew {
			m.insert(&r.Charges[i].Key, r.Grant, counters[i].Counter)
		}
	}
	return Receipt{Admitted: true}, nil
}

func (m *memoryStore) Release(_ context.Context, r Reservation) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range r.Charges {
		c := &r.Charges[i]
		segment, name := m.locate(&c.Key)
		if e, ok := segment.entries[string(name)]; ok {
			e.Give(m.describe(&r, c, r.Time.UnixMicro()))
			segment.due = min(segment.due, e.Expiry())
		}
	}
	return nil
}

// describe returns a charge as counters take it. It holds until the next call.
func (m *memoryStore) describe(r *Reservation, c *Charge, now int64) *counter.Charge {
	s := &m.charge
	s.ID, s.Time, s.Window = r.ID, now, c.Key.Window
	s.Cost, s.Max, s.Burst = int64(c.Cost), int64(c.Max), int64(c.Burst)
	return s
}

func (m *memoryStore) checkRoom(grant string, added, chosen int) error {
	if added > 0 && m.live+added > m.bounds.MaxCounters {
		return fmt.Errorf("%w: it has %d live counters (MemoryOptions.MaxCounters)", errStoreFull, m.live)
	}
	if chosen == 0 {
		return nil
	}
	if c := m.created[grant]; c != nil {
		chosen += c.live
	}
	if chosen > m.bounds.MaxPerGrant {
		return fmt.Errorf("%w for this grant: it may have %d counters for sessions and per values (MemoryOptions.MaxPerGrant)", errStoreFull, m.bounds.MaxPerGrant)
	}
	return nil
}

func (m *memoryStore) insert(k *Key, grant string, c counter.Counter) {
	if k.chosenByClient() {
		if m.created[grant] == nil {
			m.created[grant] = &creator{grant: grant}
		}
		m.created[grant].live++
		c = &chosenCounter{c, m.created[grant]}
	}
	segment, name := m.locate(k)
	if segment.entries == nil {
		segment.entries, segment.due = map[string]counter.Counter{}, math.MaxInt64
	}
	segment.entries[string(name)] = c
	segment.due = min(segment.due, c.Expiry())
	m.live++
}

// reclaimSome gives one segment its turn. The gap between the two times lets
// expired counters gather, so that no segment is swept more than once a minute.
func (m *memoryStore) reclaimSome(now int64) {
	grace := counter.Grace.Microseconds()
	m.next++
	if s := &m.segments[m.next]; s.entries != nil && s.due <= now-2*grace {
		m.sweep(s, now-grace)
	}
}

// purge reclaims all that has expired, and reports whether there was any. It
// works at most once a second, so that a full store refuses quickly.
func (m *memoryStore) purge(now int64) bool {
	if since := now - m.lastPurge; since >= 0 && since < time.Second.Microseconds() {
		return false
	}
	before := m.live
	for i := range m.segments {
		if s := &m.segments[i]; s.entries != nil && s.due <= now {
			m.sweep(s, now)
			m.lastPurge = now
		}
	}
	return m.live < before
}

func (m *memoryStore) sweep(s *segment, expiredBy int64) {
	before := len(s.entries)
	s.due = math.MaxInt64
	for name, e := range s.entries {
		expiry := e.Expiry()
		if expiry > expiredBy {
			s.due = min(s.due, expiry)
			continue
		}
		delete(s.entries, name)
		m.floor = max(m.floor, expiry)
		m.live--
		if c, ok := e.(*chosenCounter); ok {
			if c.creator.live--; c.creator.live == 0 {
				delete(m.created, c.creator.grant)
			}
		}
	}
	// A map never shrinks by itself.
	if kept := s.entries; len(kept) <= before/2 {
		s.entries = make(map[string]counter.Counter, len(kept))
		maps.Copy(s.entries, kept)
	}
}
