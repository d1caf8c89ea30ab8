// Package store is the contract between a guard and the place where it keeps
// counters and memory. It is for those who write a store, or read an event's charges.
//
// [Memory] is the store for one process. Packages sqlitestore and redisstore have
// the ones that last, and package storetest checks a store against the contract.
package store

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"time"

	"github.com/callgate/callgate/internal/core/counter"
)

// A Store keeps counters, and sets of values in which each value expires by
// itself. It never sees a policy. These rules hold for all of its methods:
//
//   - They are safe for concurrent use, and keep no reference to their arguments.
//   - They count by the time that they are given, never by a clock of their own. A
//     time earlier than a counter's last charge restores nothing, so keep an expired
//     counter a minute longer, for clocks that lag.
//   - Nothing is dropped before it expires, since that would restore quota or clear a label.
//   - Values are kept only as hashes.
//   - If a store retries an operation, it sees to it that the repeat has no effect.
//   - Each should take one round trip, however many charges or facts it gets.
//
// So a clock that jumps far ahead and comes back does some harm. What was charged
// meanwhile stays spent until that time really comes, and a store may have deleted
// the counters and labels that looked expired.
//
// An error counts as an outage, in which a guard may be set to fail open, unless
// it wraps [ErrFull] or [errors.ErrUnsupported].
type Store interface {
	// Reserve makes all of the charges or none. A charge without room is a
	// refusing Receipt, and no error. What a counter has spent survives a change
	// of Max or Burst. An unknown [Kind] is [errors.ErrUnsupported].
	Reserve(context.Context, Reservation) (Receipt, error)

	// Release gives back some of an admitted reservation's charges, and may get the
	// others later. It gets the original ID and Time, and must not credit a later
	// window than that Time's. A [Bucket] gets back what it has not yet refilled. A
	// [Distinct] value stays, since another call may have used it.
	//
	// The guard releases a charge at most once, unless it is [Concurrent]. Know
	// those by their ID: releasing one again, or one that was never made, must do
	// nothing. The guard does both after errors.
	Release(context.Context, Reservation) error

	// Read returns what a counter has spent at the time now, and how long until
	// all of that is back. Both are 0 for a counter that does not exist.
	Read(ctx context.Context, now time.Time, key Key) (spent Amount, resetsIn time.Duration, err error)

	// Recall sets Held, Until and Full in each fact, as they are at the time now.
	Recall(ctx context.Context, now time.Time, facts []Fact) error

	// Remember holds each fact's Value, which is not empty, until now plus For.
	// It never shortens the time for which a value is held. The grant is the
	// caller's, as in a [Reservation].
	//
	// A set that has 10,000 live values, or all that its grant's [Bound] has room for,
	// refreshes those and skips new ones, which is no error. If there is no room
	// for a new set, Remember still writes the others, and then returns [ErrFull].
	Remember(ctx context.Context, now time.Time, grant string, facts []Fact) error

	// Forget deletes the sets and the counters that the keys name, if they exist.
	// It also takes keys of [KindSession] and [KindBound].
	Forget(ctx context.Context, keys []Key) error

	// Bound returns how much of its bound a grant uses at the time now.
	Bound(ctx context.Context, now time.Time, grant string) (Bound, error)
}

// A Fact is one value in one set of a [Store].
type Fact struct {
	Key   Key           // of KindMemory; it has no Window, and Counter is the memory's name
	Value string        // in Recall, "" asks whether the set holds anything, or has skipped anything
	For   time.Duration // for Remember

	// Held is whether the set holds Value. Full is whether it may lack a value
	// that it was given: it has 10,000 live values, or it skipped a value whose
	// time has not yet run out.
	Held, Full bool

	// Until is when Held ends, in UTC. It is zero if Held is false.
	Until time.Time
}

// A Bound keeps one grant from filling a store that others need. Clients open
// sessions and choose per values, so one could ask for any number of counters.
//
// Values have a bound of their own, and a set's first value always fits. So no
// number of values keeps a label from being set, or a call from being charged.
// A maximum of 0 means that the store has no bound.
type Bound struct {
	// Counters is how many live counters and sets the grant has whose key has a
	// Session or a PerValue. A call that needs more than MaxCounters gets [ErrFull].
	Counters, MaxCounters int

	// Values is how many values its sessions' sets hold, apart from each set's
	// first. They are counted when a set is written, and until all of it has expired.
	Values, MaxValues int
}

// ErrFull is wrapped by the error of a [Store] that is up, but has no room
// for a call. The guard refuses such a call even if it is set to fail open, because
// otherwise a caller could lift every limit by filling the store.
var ErrFull = errors.New("the store is full")

// A Reservation is what one call asks of a [Store].
type Reservation struct {
	ID      [16]byte  // no other reservation has it
	Time    time.Time // the guard's time
	Grant   string    // who is calling; new counters count towards its Bound
	Charges []Charge  // each for a different Key, or for a different Value of a Distinct counter
	Probe   bool      // only ask whether the charges would fit; change nothing
}

// A Charge is a cost to one counter. From the guard, 0 < Cost <= Burst.
type Charge struct {
	Key   Key
	Cost  Amount
	Max   Amount
	Burst Amount // the most that the counter holds: Max, except for a Bucket
	Value string // for a Distinct counter, the value that counts as one Unit, whatever the Cost
}

// A Receipt is a store's answer. The zero Receipt refuses.
type Receipt struct {
	Admitted bool

	// For a refusal, Index is the charge that must wait longest (the first, in
	// a tie), and Wait is how long after the reservation's Time it would fit if
	// nobody else spent.
	Index int
	Wait  time.Duration
}

// A Key names one counter or set. Keys are comparable.
type Key struct {
	Kind    Kind
	Window  time.Duration
	Counter string

	Scope   Scope
	Server  string // empty for ScopeGlobal
	Owner   string // the grant, or for ScopePolicy the policy's name
	Session string // only for ScopeSession

	Per      string // the path that splits the counter, if any
	PerValue string // the value at that path; empty for a Distinct counter, whose Charge has it

	DryRun bool // a dry run counts apart, so that it spends no enforced quota

	Zone string // for a Fixed day, week or month, the IANA name of its time zone; "" is UTC
}

// String returns a name under which to store the counter. It is 43 bytes
// of letters, digits, "-" and "_", differs for different keys, shows none of
// the caller's text, and is the same in every release.
func (k Key) String() string {
	var buf [256]byte
	sum := sha256.Sum256(k.append(buf[:0]))
	return string(base64.RawURLEncoding.AppendEncode(buf[:0], sum[:]))
}

// append adds an encoding of k that no other key shares.
func (k *Key) append(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(k.Window.Milliseconds())<<2|bit(k.Window == Month)<<1|bit(k.DryRun))
	b = appendText(b, string(k.Kind))
	b = appendText(b, string(k.Scope))
	b = appendText(b, k.Counter)
	b = appendText(b, k.Server)
	b = appendText(b, k.Owner)
	if k.Session != "" || k.Per != "" || k.PerValue != "" || k.Zone != "" {
		b = appendText(b, k.Session)
		b = appendText(b, k.Per)
		b = appendText(b, k.PerValue)
	}
	if k.Zone != "" {
		b = appendText(b, k.Zone)
	}
	return b
}

// WholeSession returns the key of [KindSession] for the session that k belongs to.
func (k Key) WholeSession() Key {
	return Key{Kind: KindSession, Server: k.Server, Owner: k.Owner, Session: k.Session, DryRun: k.DryRun}
}

// WholeBound returns the key of [KindBound] that covers k's session.
func (k Key) WholeBound() Key {
	return Key{Kind: KindBound, Server: k.Server, Owner: k.Owner, DryRun: k.DryRun}
}

// WindowEnd returns when the [Fixed] window that holds t ends. A Zone that the
// system does not know counts as UTC.
func (k Key) WindowEnd(t time.Time) time.Time {
	zone, _ := counter.Zone(k.Zone)
	return time.UnixMicro(counter.WindowEnd(k.Window, zone, t.UnixMicro())).UTC()
}

func appendText(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
