package store

import (
	"context"
	"time"

	"github.com/callgate/callgate/internal/core/counter"
)

func (m *Memory) Recall(_ context.Context, now time.Time, facts []Fact) error {
	at := now.UnixMicro()
	hashes, hasher := make([]uint64, 0, 8), keyHasher{seed: m.seeds[0]}
	for i := range facts {
		hashes = append(hashes, hasher.hash(&facts[i].Key))
	}
	m.lock(hasher.shards)
	for i, hash := range hashes {
		f := &facts[i]
		f.Held, f.Full = false, false
		if e := m.shards[shardOf(hash)].find(&f.Key, hash); e != nil {
			if set, ok := e.Counter.(*counter.Set); ok {
				f.Held, f.Full = m.holds(set, f.Value, at), set.Full(at)
			}
		}
	}
	m.unlock(hasher.shards)
	return nil
}

// holds reports whether a set holds a value, or for "" anything.
func (m *Memory) holds(set *counter.Set, value string, now int64) bool {
	if value == "" {
		return set.Expiry() > now
	}
	return set.Has(m.digest(value), now)
}

func (m *Memory) Remember(_ context.Context, now time.Time, grant string, facts []Fact) error {
	at := now.UnixMicro()
	m.sweepIfDue(at)
	err := m.tryRemember(at, grant, facts)
	if err != nil && m.purge(at) {
		return m.tryRemember(at, grant, facts)
	}
	return err
}

func (m *Memory) tryRemember(now int64, grant string, facts []Fact) error {
	targets, hasher := make([]target, 0, 4), keyHasher{seed: m.seeds[0]}
	for i := range facts {
		targets = append(targets, target{hash: hasher.hash(&facts[i].Key)})
	}
	m.lock(hasher.shards)
	defer m.unlock(hasher.shards)

	var added shard // the new sets, since many facts may be for the same one
	for i := range targets {
		t, k := &targets[i], &facts[i].Key
		t.entry = m.shardOf(t).find(k, t.hash)
		if t.entry == nil {
			t.entry = added.find(k, t.hash)
		}
		if t.entry == nil {
			t.entry, t.isNew = m.newEntry(k, t.hash, counter.NewSet(counter.NoFloor)), true
			added.insert(t.entry)
		}
	}
	if added.size > 0 {
		if err := m.makeRoom(grant, targets, false); err != nil {
			return err
		}
	}
	for i := range targets {
		t, f := &targets[i], &facts[i]
		if set, ok := t.entry.Counter.(*counter.Set); ok {
			set.Remember(m.digest(f.Value), now, now+f.For.Microseconds())
		}
		if t.isNew {
			m.shardOf(t).insert(t.entry)
		}
	}
	return nil
}

func (m *Memory) Forget(_ context.Context, keys []Key) error {
	hasher := keyHasher{seed: m.seeds[0]}
	for i := range keys {
		hash := hasher.hash(&keys[i])
		s := &m.shards[shardOf(hash)]
		s.Lock()
		if e := s.find(&keys[i], hash); e != nil {
			s.deleteFrom(s.bucket(hash), func(other *entry) bool { return other == e })
			m.ledger.Lock()
			m.uncount(e)
			m.ledger.Unlock()
		}
		s.Unlock()
	}
	return nil
}
