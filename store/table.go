package store

import (
	"crypto/sha256"
	"encoding/hex"
	"hash/maphash"
	"math"
	"math/bits"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/callgate/callgate/internal/core/counter"
)

// This file is the memory store's hash table. A Go map would need each Key
// encoded or hashed whole, and would keep a copy of it for every counter. Here a
// caller is hashed once for all of its counters, and the part of a key that
// comes from the policy is stored once for all callers.

// A shard is a part of the table with a lock of its own. The caller's hash
// chooses the shard, so a call usually takes one lock.
type shard struct {
	sync.Mutex
	buckets []*entry // the length is 0 or a power of two
	size    int
	due     int64     // no entry expires before it
	targets [4]target // scratch space, because an argument to an interface's method would be allocated
	_       [64]byte  // keeps two shards out of one cache line
}

// shardCount is the number of bits in a shardSet.
const shardCount = 64

// A shardSet has a bit for each shard that an operation needs.
type shardSet uint64

func shardOf(hash uint64) uint64 { return hash >> 58 }

// An entry is one counter, or one set of a policy's memory.
type entry struct {
	next   *entry
	hash   uint64
	rule   *keyRule
	owner  string
	chosen *chosenKey // nil unless the key has a session or a per value
	counter.Counter
}

// keyRule is the part of a Key that is the same for all callers.
type keyRule struct {
	window                     time.Duration
	kind                       Kind
	scope                      Scope
	counter, server, per, zone string
	dryRun                     bool
}

// chosenKey is the part of a Key that a client can vary without end.
type chosenKey struct {
	session, perValue string // see shorten
	creator           *creator
	values            int // as many as count towards the creator's bound
}

// shorten replaces a long text with its digest, so that a client cannot make an
// entry large. No text that is kept as it is has the length of a result.
func shorten(text string) string {
	if len(text) < 2*sha256.Size {
		return text
	}
	return hexDigest(text)
}

func hexDigest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// newEntry returns an entry, but does not insert it.
func (m *Memory) newEntry(k *Key, hash uint64, c counter.Counter) *entry {
	e := &entry{hash: hash, rule: m.ruleOf(k), owner: strings.Clone(k.Owner), Counter: c}
	if k.Session != "" || k.PerValue != "" {
		e.chosen = &chosenKey{session: strings.Clone(shorten(k.Session)), perValue: strings.Clone(shorten(k.PerValue))}
	}
	return e
}

// maxSharedRules bounds the store's rules, since an evaluator may make up counters without end.
const maxSharedRules = 1 << 14

// ruleOf returns a key's rule, and shares it with earlier entries if it can.
func (m *Memory) ruleOf(k *Key) *keyRule {
	parts := ruleIn(k)
	m.ledger.Lock()
	defer m.ledger.Unlock()
	rule := m.rules[parts]
	if rule == nil {
		if m.rules == nil || len(m.rules) == maxSharedRules {
			m.rules = map[keyRule]*keyRule{}
		}
		rule = new(parts)
		m.rules[parts] = rule
	}
	return rule
}

func ruleIn(k *Key) keyRule {
	return keyRule{k.Window, k.Kind, k.Scope, k.Counter, k.Server, k.Per, k.Zone, k.DryRun}
}

// isFrom is a quick test for the usual key, which has the very strings that its
// policy gave before. The rule may be the key's although it returns false.
func (r *keyRule) isFrom(k *Key) bool {
	return r.window == k.Window && r.dryRun == k.DryRun && identical(r.counter, k.Counter) && identical(r.server, k.Server) &&
		identical(string(r.kind), string(k.Kind)) && identical(string(r.scope), string(k.Scope)) && identical(r.per, k.Per) && identical(r.zone, k.Zone)
}

// identical reports whether two strings are the same bytes in memory. Unlike ==, it makes no call to the runtime.
func identical(a, b string) bool {
	return len(a) == len(b) && unsafe.StringData(a) == unsafe.StringData(b)
}

// sameCaller is a quick test that two keys have one callerHash. They may although it returns false.
func sameCaller(a, b *Key) bool {
	return identical(a.Owner, b.Owner) && identical(a.Server, b.Server) && identical(a.Session, b.Session) && identical(a.PerValue, b.PerValue)
}

// callerHash hashes the parts of a key that say whose it is. Its top bits choose the shard.
func (m *Memory) callerHash(k *Key) uint64 {
	sum := maphash.String(m.seeds[0], k.Owner)
	if k.Server != "" {
		sum = 3*sum + maphash.String(m.seeds[0], k.Server)
	}
	if k.Session != "" {
		sum = 5*sum + maphash.String(m.seeds[0], k.Session)
	}
	switch {
	case k.PerValue == "":
		return sum
	case k.Session != "":
		return sum ^ maphash.String(m.seeds[1], k.PerValue)>>32 // all that a session has stays in one shard
	}
	return 7*sum + maphash.String(m.seeds[0], k.PerValue)
}

// keyHash completes a callerHash, and leaves the bits that choose a shard alone.
func (m *Memory) keyHash(caller uint64, k *Key) uint64 {
	return caller ^ maphash.String(m.seeds[0], k.Counter)>>32
}

// lockKey locks the shard of a key, and returns it with the key's hash.
func (m *Memory) lockKey(k *Key) (*shard, uint64) {
	hash := m.keyHash(m.callerHash(k), k)
	s := &m.shards[shardOf(hash)]
	s.Lock()
	return s, hash
}

// lock locks shards in a fixed order, so that two calls cannot deadlock.
func (m *Memory) lock(set shardSet) {
	for ; set != 0; set &= set - 1 {
		m.shards[bits.TrailingZeros64(uint64(set))%shardCount].Lock()
	}
}

func (m *Memory) unlock(set shardSet) {
	for ; set != 0; set &= set - 1 {
		m.shards[bits.TrailingZeros64(uint64(set))%shardCount].Unlock()
	}
}

// scratch returns room for that many targets, which is the caller's while it holds the lock.
func (s *shard) scratch(n int) []target {
	if n > len(s.targets) {
		return make([]target, n)
	}
	return s.targets[:n]
}

func (s *shard) bucket(hash uint64) **entry { return &s.buckets[hash&uint64(len(s.buckets)-1)] }

// find returns the key's entry, or nil.
func (s *shard) find(k *Key, hash uint64) *entry {
	if s.size == 0 {
		return nil
	}
	for e := *s.bucket(hash); e != nil; e = e.next {
		switch {
		case e.hash != hash, !e.rule.isFrom(k) && *e.rule != ruleIn(k), e.owner != k.Owner:
		case e.chosen == nil && k.Session == "" && k.PerValue == "":
			return e
		case e.chosen != nil && e.chosen.session == shorten(k.Session) && e.chosen.perValue == shorten(k.PerValue):
			return e
		}
	}
	return nil
}

func (s *shard) insert(e *entry) {
	if s.size == 0 {
		s.due = math.MaxInt64
	}
	s.size++
	if s.size > len(s.buckets) {
		s.resize()
	}
	s.link(e)
	s.due = min(s.due, e.Expiry())
}

func (s *shard) link(e *entry) {
	head := s.bucket(e.hash)
	e.next, *head = *head, e
}

// resize makes room for up to twice the entries that there are.
func (s *shard) resize() {
	old := s.buckets
	s.buckets = make([]*entry, 1<<bits.Len(uint(s.size)))
	for _, e := range old {
		for e != nil {
			next := e.next
			s.link(e)
			e = next
		}
	}
}
