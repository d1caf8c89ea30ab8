package store

import (
	"context"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/core/counter"
)

// This file keeps the memory store within its bounds, and deletes what has expired.

// A creator counts what one grant has through sessions and per values.
type creator struct {
	grant            string
	counters, values int
}

// Bound implements [Store].
func (m *Memory) Bound(_ context.Context, now time.Time, grant string) (Bound, error) {
	m.purge(now.UnixMicro())
	return m.bound(grant), nil
}

func (m *Memory) bound(grant string) Bound {
	m.ledger.Lock()
	defer m.ledger.Unlock()
	c, most := m.creatorOf(grant), m.perGrant.Stated()
	return Bound{Counters: c.counters, MaxCounters: most.Counters, Values: c.values, MaxValues: most.Values}
}

// makeRoom counts the new entries among the targets, or fails if they would pass a bound.
func (m *Memory) makeRoom(grant string, targets []target, probe bool) error {
	var added, chosen int
	for _, t := range targets {
		added += int(bit(t.isNew))
		chosen += int(bit(t.isNew && t.entry.chosen != nil))
	}
	m.ledger.Lock()
	defer m.ledger.Unlock()
	switch {
	case m.live+added > m.maxCounters:
		return fmt.Errorf("%w: it has %d live counters (MemoryOptions.MaxCounters)", ErrFull, m.live)
	case chosen > 0 && m.creatorOf(grant).counters+chosen > m.perGrant.Counters:
		return m.perGrant.Exceeded(ErrFull)
	case probe:
		return nil
	}
	m.live += added
	for _, t := range targets {
		if t.isNew && t.entry.chosen != nil {
			m.own(grant, t.entry.chosen, 0)
		}
	}
	return nil
}

// creatorOf returns a copy of a grant's counts. The caller holds the ledger, as for own and disown.
func (m *Memory) creatorOf(grant string) creator {
	if c := m.created[grant]; c != nil {
		return *c
	}
	return creator{}
}

// own counts an entry and that many values towards a grant's bound.
func (m *Memory) own(grant string, k *chosenKey, values int) {
	c := m.created[grant]
	if c == nil {
		c = &creator{grant: strings.Clone(grant)}
		m.created[c.grant] = c
	}
	k.creator, k.values = c, values
	c.counters++
	c.values += values
}

// disown undoes own.
func (m *Memory) disown(k *chosenKey) {
	c := k.creator
	c.counters--
	c.values -= k.values
	if c.counters > 0 || m.created[c.grant] != c { // the bound may have been freed since
		return
	}
	m.mostCreators = max(m.mostCreators, len(m.created))
	delete(m.created, c.grant)
	if kept := m.created; len(kept) < m.mostCreators/4 { // a map never shrinks by itself
		m.created, m.mostCreators = make(map[string]*creator, len(kept)), 0
		maps.Copy(m.created, kept)
	}
}

// deleteFrom removes the entries of one bucket for which drop is true.
func (m *Memory) deleteFrom(s *shard, link **entry, drop func(*entry) bool) {
	for e := *link; e != nil; e = e.next {
		if !drop(e) {
			link = &e.next
			continue
		}
		*link = e.next
		s.size--
		m.ledger.Lock()
		m.live--
		if e.chosen != nil {
			m.disown(e.chosen)
		}
		m.ledger.Unlock()
	}
}

// floor returns the time before which a new counter must not start.
func (m *Memory) floor(window time.Duration, now int64) int64 {
	m.ledger.Lock()
	defer m.ledger.Unlock()
	return m.floorLocked(window, now)
}

func (m *Memory) floorLocked(window time.Duration, now int64) int64 {
	if swept, ok := m.floors[window]; ok {
		return counter.Floor(swept, now, window)
	}
	return counter.NoFloor
}

// sweepIfDue starts a round of sweeps once a minute. Each call in a round sweeps
// one shard, so that none is delayed for long.
func (m *Memory) sweepIfDue(now int64) {
	const minute = int64(time.Minute / time.Microsecond)
	if since := now - m.lastRound.Load(); since >= minute || since <= -minute {
		m.sweepNext(now)
	}
}

func (m *Memory) sweepNext(now int64) {
	if !m.sweeper.TryLock() {
		return
	}
	defer m.sweeper.Unlock()
	if m.nextSweep == 0 {
		m.roundBegan = now
	}
	m.sweep(&m.shards[m.nextSweep], now, now-counter.Grace.Microseconds())
	m.nextSweep = (m.nextSweep + 1) % shardCount
	if m.nextSweep == 0 {
		m.lastRound.Store(m.roundBegan) // If a long pause fell within this round, the next is due at once.
	}
}

// purge deletes all that has expired, and reports whether there was any. It
// works at most once a second, so that a full store refuses quickly.
func (m *Memory) purge(now int64) (freed bool) {
	m.sweeper.Lock()
	defer m.sweeper.Unlock()
	if since := now - m.lastPurge; since >= 0 && since < time.Second.Microseconds() {
		return false
	}
	for i := range m.shards {
		if m.sweep(&m.shards[i], now, now) {
			freed, m.lastPurge = true, now
		}
	}
	return freed
}

// sweep deletes a shard's entries that have expired by a time. It reports whether any was due.
func (m *Memory) sweep(s *shard, now, expiredBy int64) bool {
	s.Lock()
	defer s.Unlock()
	if s.size == 0 || s.due > expiredBy {
		return false
	}
	s.due = math.MaxInt64
	drop := func(e *entry) bool {
		expiry := e.Expiry()
		if expiry > expiredBy {
			s.due = min(s.due, expiry)
			return false
		}
		m.ledger.Lock()
		defer m.ledger.Unlock()
		if window := e.rule.window; window != 0 {
			m.floors[window] = max(m.floorLocked(window, now), expiry)
		}
		return true
	}
	for i := range s.buckets {
		m.deleteFrom(s, &s.buckets[i], drop)
	}
	if s.size < len(s.buckets)/4 {
		s.resize()
	}
	return true
}
