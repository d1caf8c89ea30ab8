// Package redisstore keeps a guard's counters and memory in Redis, so that
// replicas share them. It works with a single server, Sentinel and Redis Cluster.
//
// The store refuses a Redis that may evict keys; see [Store.Check]. It needs no
// attention after SCRIPT FLUSH, a restart or a dropped connection. A key lives one
// minute longer than its counter, so keep the guards' clocks that close, and do not
// step Redis's own clock forward. A call may meet up to 7,990 counters.
//
// See docs/stores.md for the settings, and keyOf in the source for the stored format.
package redisstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate/internal/core/batch"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/punctual"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/internal/values"
)

// Options configures a [Store].
type Options struct {
	// Prefix starts every key. Stores share counters if they share a prefix.
	// The default is "callgate:".
	Prefix string

	// MaxPerGrant is the most counters in each grant's [store.Bound], which has room
	// for ten times as many values. The default is 10,000. A negative number means no
	// bound. On a cluster it applies to the counters of each owner separately.
	MaxPerGrant int

	// AssumeNoEviction lets the store use a Redis that does not say whether it
	// evicts keys, because it has no INFO command. One that says it does is still refused.
	AssumeNoEviction bool
}

// A Store is a [store.Store] in Redis. It is safe for concurrent use.
//
// On a single server a call is atomic. On a cluster that holds for the counters
// of one owner: a grant, a policy, or the servers. A call that meets several
// owners' counters charges them in turn. It never admits too much, and gives
// back what it took if a later one refuses. That takes three round trips for two
// owners, and two more for each further one. If the process dies meanwhile, the
// charges stay until they expire.
//
// An endpoint that looks like one server may have a cluster behind it. The store
// finds that out by itself. To keep all keys in one slot instead, use a prefix
// with a hash tag, such as "{callgate}:".
type Store struct {
	*promise
	client    redis.UniversalClient
	prefix    string
	quota     counter.Quota
	oneServer atomic.Bool // a script may have the keys of several owners
	queue     *batch.Queue[*request]
	notes     *notePool

	assumeNoEviction bool
	checked          atomic.Bool            // Check has passed
	checks           *batch.Queue[struct{}] // the calls that wait for it share one
}

type promise = punctual.Promise // unexported, so that embedding it adds nothing to the API

var _ store.Store = (*Store)(nil)

// New returns a store that uses the client, which stays the caller's to close.
// The options may be nil.
//
// New sends nothing. Call [Store.Check] to learn at the start whether the Redis is
// fit. Otherwise the first call checks, and every call is refused until it is fit.
//
// A guard stops waiting after its StoreTimeout with any client. Set the client's
// ContextTimeoutEnabled for the command to end then too, which also makes calls
// faster. The client's hooks must then heed their context.
func New(client redis.UniversalClient, opts *Options) *Store {
	if opts == nil {
		opts = &Options{}
	}
	s := &Store{client: client, prefix: cmp.Or(opts.Prefix, "callgate:") + "v1:", quota: counter.PerGrant(opts.MaxPerGrant), assumeNoEviction: opts.AssumeNoEviction}
	s.queue, s.notes = &batch.Queue[*request]{Workers: scriptsInFlight, Size: chargesPerScript, Run: s.runReserve}, &notePool{}
	s.checks = &batch.Queue[struct{}]{Workers: 1, Size: math.MaxInt, Run: s.checkServers}
	if client, ok := client.(interface{ Options() *redis.Options }); ok { // by method, since the client may be embedded
		s.oneServer.Store(true)
		// With a negative timeout go-redis sets no deadline. The promise ends if the server turns
		// out to be a cluster, where undoing a charge may outlast the deadline.
		if o := client.Options(); o.ContextTimeoutEnabled && o.ReadTimeout >= 0 && o.WriteTimeout >= 0 {
			s.promise = punctual.Make(s, s.oneServer.Load)
		}
	}
	return s
}

// Reserve implements [store.Store]. After an error the charges may have been made.
func (s *Store) Reserve(ctx context.Context, r store.Reservation) (receipt store.Receipt, err error) {
	if err := check(&r); err != nil {
		return store.Receipt{}, wrap(err)
	}
	err = s.attempt(ctx, func(together bool) (err error) {
		receipt, err = s.reserveAll(ctx, s.split(&r, together), r.Probe)
		return err
	})
	return receipt, err
}

// Release implements [store.Store]. A repeat within 15 minutes gives nothing more back.
func (s *Store) Release(ctx context.Context, r store.Reservation) error {
	if err := check(&r); err != nil {
		return wrap(err)
	}
	r.Charges = slices.DeleteFunc(slices.Clone(r.Charges), func(c store.Charge) bool { return c.Key.Kind == store.Distinct })
	return s.attempt(ctx, func(together bool) error { return s.release(ctx, s.split(&r, together), nameOf(r.ID)) })
}

// attempt runs an operation, and tells it whether a script may have several
// owners' keys. An endpoint that looks like one server may have a cluster behind
// it. It then refuses such a script without running it, and gets none again.
func (s *Store) attempt(ctx context.Context, operation func(together bool) error) error {
	if !s.checked.Load() {
		if err := s.Check(ctx); err != nil {
			return err
		}
	}
	together := s.oneServer.Load()
	err := operation(together)
	if together && err != nil && redis.HasErrorPrefix(err, "CROSSSLOT") {
		s.oneServer.Store(false)
		err = operation(false)
	}
	return wrap(err)
}

// deniedInScript matches the words of Redis 7.0, and those of later versions.
var deniedInScript = regexp.MustCompile(`user executing the script can't run|ACL failure in script`)

func wrap(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, redis.ErrPoolTimeout): // as a timeout, so that the guard checks for overload
		return fmt.Errorf("redisstore: %w: %w", err, context.DeadlineExceeded)
	case errors.Is(err, redis.ErrClosed):
		return fmt.Errorf("redisstore: %w: %w", err, fs.ErrClosed)
	case strings.Contains(err.Error(), "OOM command not allowed"): // Redis 6 puts other words before it
		return fmt.Errorf("redisstore: %w: %w", store.ErrFull, err)
	case deniedInScript.MatchString(err.Error()), redis.HasErrorPrefix(err, "NOPERM"): // the guard must not fail open on it, since it would never end
		return fmt.Errorf("redisstore: the user's ACL lacks a command that docs/stores.md lists: %w: %w", err, errors.ErrUnsupported)
	}
	return fmt.Errorf("redisstore: %w", err)
}

// split copies the charges into as few parts as Redis allows.
func (s *Store) split(r *store.Reservation, together bool) []part {
	var (
		parts     []part
		tag, slot string
	)
	for i := range r.Charges {
		c := &r.Charges[i]
		if i == 0 || c.Key.Owner != r.Charges[i-1].Key.Owner {
			tag = hashTag(c.Key.Owner)
		}
		if !together {
			slot = tag
		}
		at := slices.IndexFunc(parts, func(p part) bool { return p.slot == slot })
		if at < 0 {
			at, parts = len(parts), append(parts, part{id: r.ID, grant: r.Grant, slot: slot, charges: make([]charge, 0, len(r.Charges)-i)})
		}
		p, name := &parts[at], c.Key.String()
		p.charges = append(p.charges, charge{Charge: *c, index: i, key: s.prefix + tag + name, time: r.Time})
		if c.Key.Kind == store.Distinct {
			p.charges[len(p.charges)-1].value = values.Hash(name, c.Value)
		}
		if p.chosenKey == "" && values.IsChosen(&c.Key) {
			p.chosenKey = s.grantKeys(slot, r.Grant)[0]
		}
	}
	return parts
}

// keyOf returns the Redis key of a counter or a set that has this name.
//
// Every key is PREFIX "v1:" "{" OWNER "}:" NAME, where v1 is the format's version and
// OWNER is a digest of the key's Owner. NAME is [store.Key.String]. The scripts say
// what the keys hold. Only grantKeys and the notes have NAMEs of another form.
func (s *Store) keyOf(k *store.Key, name string) string { return s.prefix + hashTag(k.Owner) + name }

// grantKeys returns the three keys that hold a grant's bound; see bound.lua. On a
// cluster each slot has its own, since a script can reach no other.
func (s *Store) grantKeys(slot, grant string) []string {
	key := s.prefix + cmp.Or(slot, hashTag(grant)) + values.ChosenBy(grant)
	return []string{key, key + ":expiries", key + ":values"}
}

// sessionKeys returns the keys of two sorted sets, of names with their expiries. One
// lists the counters and sets of k's session, and the other lists such lists.
func (s *Store) sessionKeys(k *store.Key) []string {
	return []string{s.keyOf(k, k.WholeSession().String()), s.keyOf(k, k.WholeBound().String())}
}

// hashTag puts one owner's counters in one slot of a cluster, and spreads the owners.
func hashTag(owner string) string {
	sum := sha256.Sum256([]byte(owner))
	return "{" + base64.RawURLEncoding.EncodeToString(sum[:6]) + "}:"
}
