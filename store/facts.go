package store

import (
	"context"
	"time"

	"github.com/callgate/callgate/internal/core/counter"
)

// Recall implements [Store].
func (m *Memory) Recall(_ context.Context, now time.Time, facts []Fact) error {
	var (
		at     = now.UnixMicro()
		locked *shard
		caller uint64
	)
	for i := range facts {
		f := &facts[i]
		if i%factsPerLock == 0 || !sameCaller(&f.Key, &facts[i-1].Key) {
			if locked != nil {
				locked.Unlock()
			}
			caller = m.callerHash(&f.Key)
			locked = &m.shards[shardOf(caller)]
			locked.Lock()
		}
		f.Held, f.Full, f.Until = false, false, time.Time{}
		if e := locked.find(&f.Key, m.keyHash(caller, &f.Key)); e != nil {
			m.answer(f, e, at)
		}
	}
	if locked != nil {
		locked.Unlock()
	}
	return nil
}

func (m *Memory) answer(f *Fact, e *entry, now int64) {
	set, ok := e.Counter.(*counter.Set)
	if !ok {
		return
	}
	until := set.Expiry()
	if f.Value != "" {
		until = set.Until(m.digest(f.Value))
	}
	if until > now {
		f.Held, f.Until = true, time.UnixMicro(until).UTC()
	}
	f.Full = set.Full(now)
}

// factsPerLock keeps a caller who sends many values from holding up the others.
const factsPerLock = 256

// Remember implements [Store].
func (m *Memory) Remember(_ context.Context, now time.Time, grant string, facts []Fact) (err error) {
	at := now.UnixMicro()
	m.sweepIfDue(at)
	if m.bound(grant).Values+len(facts) > m.perGrant.Values {
		m.purge(at) // so that values which have expired keep no new one out
	}
	for len(facts) > 0 {
		n := 1
		for n < min(len(facts), factsPerLock) && facts[n].Key == facts[0].Key {
			n++
		}
		failure := m.rememberInSet(at, grant, facts[:n])
		if failure != nil && m.purge(at) {
			continue
		}
		if facts = facts[n:]; failure != nil {
			err = failure
		}
	}
	return err
}

// rememberInSet writes facts that have one key.
func (m *Memory) rememberInSet(now int64, grant string, facts []Fact) error {
	k := &facts[0].Key
	s, hash := m.lockKey(k)
	defer s.Unlock()
	e := s.find(k, hash)
	if e == nil {
		e = m.newEntry(k, hash, counter.NewSet(counter.NoFloor))
		if err := m.makeRoom(grant, []target{{entry: e, isNew: true}}, false); err != nil {
			return err
		}
		defer s.insert(e) // once it has its expiry
	}
	set, ok := e.Counter.(*counter.Set)
	if !ok {
		return nil
	}
	most := counter.MaxValues
	if k.Session != "" {
		m.ledger.Lock()
		defer m.ledger.Unlock()
		m.disown(e.chosen) // and count it anew, with the values that it then has
		most = m.perGrant.MostValues(m.creatorOf(grant).values)
		defer func() { m.own(grant, e.chosen, max(0, set.Len(now)-1)) }()
	}
	for i := range facts {
		set.Remember(m.digest(facts[i].Value), now, now+facts[i].For.Microseconds(), most)
	}
	return nil
}

// Forget implements [Store].
func (m *Memory) Forget(_ context.Context, keys []Key) error {
	for i := range keys {
		switch k := &keys[i]; {
		case k.Kind == KindBound:
			for i := range m.shards {
				m.forgetSessions(&m.shards[i], k)
			}
			m.ledger.Lock()
			delete(m.created, k.Owner)
			m.ledger.Unlock()
		case k.Kind == KindSession && k.Session != "":
			m.forgetSessions(&m.shards[shardOf(m.callerHash(k))], k)
		default:
			s, hash := m.lockKey(k)
			if doomed := s.find(k, hash); doomed != nil {
				m.deleteFrom(s, s.bucket(hash), func(e *entry) bool { return e == doomed })
			}
			s.Unlock()
		}
	}
	return nil
}

// forgetSessions searches a shard for the entries of the key's session, or for KindBound
// of all its sessions. An index would save the search, and cost memory for each entry.
func (m *Memory) forgetSessions(s *shard, k *Key) {
	session := shorten(k.Session)
	covers := func(e *entry) bool {
		return e.chosen != nil && e.chosen.session != "" && (k.Kind == KindBound || e.chosen.session == session) &&
			e.owner == k.Owner && e.rule.server == k.Server && e.rule.dryRun == k.DryRun
	}
	s.Lock()
	defer s.Unlock()
	for i := range s.buckets {
		m.deleteFrom(s, &s.buckets[i], covers)
	}
}
