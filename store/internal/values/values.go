// Package values names what the SQLite and Redis stores keep in sets: the values
// of a policy's memory, those of a distinct counter, and the counters that a
// grant has chosen. The names are stored, so they must not change.
package values

import (
	"crypto/sha256"
	"encoding/base64"
	"time"

	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/store"
)

// A Digest stands for a value in a set.
type Digest [16]byte

// Hash returns the digest of a value. The name of the set is hashed with it, so
// that two sets do not show that they hold the same value.
func Hash(set, value string) Digest {
	sum := sha256.Sum256([]byte(set + value))
	return Digest(sum[:16])
}

// A Group is the facts of one set.
type Group struct {
	Key     store.Key
	Name    string // Key.String()
	Indexes []int  // of the facts
}

// Groups sorts facts by their set.
func Groups(facts []store.Fact) (groups []Group) {
	positions, at := map[store.Key]int{}, 0
	for i := range facts {
		if key := &facts[i].Key; i == 0 || *key != facts[i-1].Key {
			var known bool
			if at, known = positions[*key]; !known {
				at, groups = len(groups), append(groups, Group{Key: *key, Name: key.String()})
				positions[*key] = at
			}
		}
		groups[at].Indexes = append(groups[at].Indexes, i)
	}
	return groups
}

// IsChosen reports whether a client can make any number of such counters.
func IsChosen(k *store.Key) bool { return k.Session != "" || k.PerValue != "" }

// ChosenBy returns the name of the set of counters that a grant has chosen.
func ChosenBy(grant string) string {
	sum := sha256.Sum256([]byte(grant))
	return "chosen:" + base64.RawURLEncoding.EncodeToString(sum[:])
}

// BoundOf returns a grant's bound, as a store reports it.
func BoundOf(quota counter.Quota, counters, values int64) store.Bound {
	most := quota.Stated()
	return store.Bound{Counters: int(counters), MaxCounters: most.Counters, Values: int(values), MaxValues: most.Values}
}

// Answer fills in a fact that is held until a time, which may have passed.
func Answer(f *store.Fact, now, until int64, full bool) {
	f.Held, f.Full, f.Until = until > now, full, time.Time{}
	if f.Held {
		f.Until = time.UnixMicro(until).UTC()
	}
}
