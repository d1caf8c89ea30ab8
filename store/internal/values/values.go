// Package values names what the SQLite and Redis stores keep in sets: the values
// of a policy's memory, those of a distinct counter, and the counters that a
// grant has chosen. The names are stored, so they must not change.
package values

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"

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
func Groups(facts []store.Fact) []Group {
	var groups []Group
	positions := map[store.Key]int{}
	for i := range facts {
		key := facts[i].Key
		at, ok := positions[key]
		if !ok {
			at, groups = len(groups), append(groups, Group{Key: key, Name: key.String()})
			positions[key] = at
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

// GrantFull is the error for a grant that has chosen as many counters as it may.
func GrantFull(bound int) error {
	return fmt.Errorf("%w for this grant: it may have %d counters for sessions and per values (Options.MaxPerGrant)", store.ErrFull, bound)
}
