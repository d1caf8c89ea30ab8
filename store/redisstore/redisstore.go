// Package redisstore keeps a guard's counters in Redis, so that replicas share
// their limits. It works with a single server, Sentinel and Redis Cluster.
//
// Redis must not evict keys (maxmemory-policy noeviction), since a lost counter
// is restored quota. See docs/stores.md for the settings and the stored format.
package redisstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
)

// Options configures a [Store].
type Options struct {
	// Prefix starts every key. Stores share counters if they share a prefix.
	// The default is "callgate:".
	Prefix string
}

// A Store is a [callgate.Store] in Redis. It is safe for concurrent use.
//
// On a single server a call is one atomic script. On a cluster that holds for
// the counters of one owner: a grant, a policy, or the servers. A call that
// meets several owners' counters charges them in turn. It never admits too
// much, and gives back what it took if a later one refuses.
type Store struct {
	client    redis.UniversalClient
	prefix    string
	oneServer bool
}

// New returns a store that uses the client, which stays the caller's to close.
// The options may be nil.
//
// A guard stops waiting after its StoreTimeout with any client. Set the client's
// ContextTimeoutEnabled for the command to end then too.
func New(client redis.UniversalClient, opts *Options) *Store {
	if opts == nil {
		opts = &Options{}
	}
	_, oneServer := client.(interface{ Options() *redis.Options }) // a *redis.Client, perhaps embedded
	return &Store{client: client, prefix: cmp.Or(opts.Prefix, "callgate:") + "v1:", oneServer: oneServer}
}

// Reserve implements [callgate.Store]. After an error the charges may have been made.
func (s *Store) Reserve(ctx context.Context, r callgate.Reservation) (callgate.Receipt, error) {
	if err := check(r); err != nil {
		return callgate.Receipt{}, wrap(err)
	}
	receipt, err := s.reserveAll(ctx, s.split(r), r.ID, r.Probe)
	return receipt, wrap(err)
}

// Release implements [callgate.Store]. A repeat within 15 minutes gives nothing more back.
func (s *Store) Release(ctx context.Context, r callgate.Reservation) error {
	if err := check(r); err != nil {
		return wrap(err)
	}
	r.Charges = slices.DeleteFunc(slices.Clone(r.Charges), func(c callgate.Charge) bool { return c.Key.Kind == callgate.Bucket })
	return wrap(s.release(ctx, s.split(r), r.ID, nameOf(r.ID)))
}

func wrap(err error) error {
	if err != nil {
		return fmt.Errorf("redisstore: %w", err)
	}
	return nil
}

// split copies the charges into as few batches as Redis allows.
func (s *Store) split(r callgate.Reservation) []batch {
	var (
		batches []batch
		tag     string
	)
	for i, c := range r.Charges {
		if i == 0 || c.Key.Owner != r.Charges[i-1].Key.Owner {
			tag = hashTag(c.Key.Owner)
		}
		at := slices.IndexFunc(batches, func(b batch) bool { return s.oneServer || b.tag == tag })
		if at < 0 {
			at, batches = len(batches), append(batches, batch{tag, make([]charge, 0, len(r.Charges)-i)})
		}
		batches[at].charges = append(batches[at].charges, charge{c, i, s.prefix + tag + c.Key.String(), r.Time})
	}
	return batches
}

// hashTag puts one owner's counters in one slot of a cluster, and spreads the owners.
func hashTag(owner string) string {
	sum := sha256.Sum256([]byte(owner))
	return "{" + base64.RawURLEncoding.EncodeToString(sum[:6]) + "}:"
}
