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
	"errors"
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
	client        redis.UniversalClient
	prefix        string
	oneServer     bool
	heedsDeadline bool
}

// New returns a store that uses the client, which stays the caller's to close.
// The options may be nil.
//
// The store returns by its context's deadline with any client. That costs a
// goroutine for each call, unless the client has ContextTimeoutEnabled.
func New(client redis.UniversalClient, opts *Options) *Store {
	if opts == nil {
		opts = &Options{}
	}
	s := &Store{client: client, prefix: cmp.Or(opts.Prefix, "callgate:") + "v1:"}
	switch client := client.(type) {
	case interface{ Options() *redis.Options }:
		s.oneServer, s.heedsDeadline = true, client.Options().ContextTimeoutEnabled
	case interface{ Options() *redis.ClusterOptions }:
		s.heedsDeadline = client.Options().ContextTimeoutEnabled
	}
	return s
}

// Reserve implements [callgate.Store]. After an error the charges may have been made.
func (s *Store) Reserve(ctx context.Context, r callgate.Reservation) (callgate.Receipt, error) {
	return s.run(ctx, r, func(batches []batch) (callgate.Receipt, error) {
		if len(batches) == 1 {
			return s.reserve(ctx, batches[0], r.ID, r.Probe)
		}
		return s.reserveAcross(ctx, batches, r.ID, r.Probe)
	})
}

// Release implements [callgate.Store].
func (s *Store) Release(ctx context.Context, r callgate.Reservation) error {
	r.Charges = slices.DeleteFunc(slices.Clone(r.Charges), func(c callgate.Charge) bool { return c.Key.Kind == callgate.Bucket })
	_, err := s.run(ctx, r, func(batches []batch) (_ callgate.Receipt, err error) {
		for _, b := range batches {
			err = errors.Join(err, s.release(ctx, b, r.ID, nameOf(r.ID)))
		}
		return callgate.Receipt{}, err
	})
	return err
}

// run gives the reservation's batches to the operation, and waits no longer than ctx allows.
func (s *Store) run(ctx context.Context, r callgate.Reservation, operation func([]batch) (callgate.Receipt, error)) (_ callgate.Receipt, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("redisstore: %w", err)
		}
	}()
	if err := check(r); err != nil {
		return callgate.Receipt{}, err
	}
	batches := s.split(r)
	switch {
	case len(batches) == 0:
		return callgate.Receipt{Admitted: true}, nil
	case len(batches) == 1 && (s.heedsDeadline || ctx.Done() == nil):
		return operation(batches)
	}
	type result struct {
		receipt callgate.Receipt
		err     error
	}
	done := make(chan result, 1)
	go func() {
		receipt, err := operation(batches)
		done <- result{receipt, err}
	}()
	select {
	case r := <-done:
		return r.receipt, r.err
	case <-ctx.Done():
		return callgate.Receipt{}, ctx.Err()
	}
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
