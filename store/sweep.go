package store

import (
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/core/counter"
)

// This file keeps the memory store within its bounds, and deletes what has expired.

// A creator counts the live counters whose keys one grant chose.
type creator struct {
	grant string
	live  int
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
	if m.live+added > m.bounds.MaxCounters {
		return fmt.Errorf("%w: it has %d live counters (MemoryOptions.MaxCounters)", ErrFull, m.live)
	}
	c := m.created[grant]
	if c == nil && chosen > 0 {
		c = &creator{grant: strings.Clone(grant)}
	}
	if chosen > 0 && c.live+chosen > m.bounds.MaxPerGrant {
		return fmt.Errorf("%w for this grant: it may have %d counters for sessions and per values (MemoryOptions.MaxPerGrant)", ErrFull, m.bounds.MaxPerGrant)
	}
	if probe {
		return nil
	}
	m.live += added
	for _, t := range targets {
		if t.isNew && t.entry.chosen != nil {
			t.entry.chosen.creator, m.created[c.grant] = c, c
			c.live++
		}
	}
	return nil
}

// uncount undoes makeRoom for a deleted entry. The caller holds the ledger.
func (m *Memory) uncount(e *entry) {
	m.live--
	if e.chosen == nil {
		return
	}
	c := e.chosen.creator
	c.live--
	if c.live > 0 {
		return
	}
	m.mostCreators = max(m.mostCreators, len(m.created))
	delete(m.created, c.grant)
	if kept := m.created; len(kept) < m.mostCreators/4 { // a map never shrinks by itself
		m.created, m.mostCreators = make(map[string]*creator, len(kept)), 0
		maps.Copy(m.created, kept)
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
		m.uncount(e)
		if window := e.rule.window; window != 0 {
			m.floors[window] = max(m.floorLocked(window, now), expiry)
		}
		return true
	}
	for i := range s.buckets {
		s.deleteFrom(&s.buckets[i], drop)
	}
	if s.size < len(s.buckets)/4 {
		s.resize()
	}
	return true
}
