// Package store is the contract between a guard and the place where it keeps
// counters and memory. It is for those who write a store, or read an event's charges.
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

// A Store keeps counters. It never sees a policy. Package storetest checks an
// implementation against these rules:
//
//   - It is safe for concurrent use, and keeps no reference to a reservation's Charges.
//   - It counts by the reservation's Time, never by a clock of its own. A time
//     earlier than a counter's last charge restores nothing.
//   - What a counter has spent survives a change of Max or Burst.
//   - If it retries an operation, it sees to it that the repeat has no effect.
//   - It answers a [Kind] that it does not know with [errors.ErrUnsupported].
type Store interface {
	// Reserve makes all of the charges or none. A charge without room is a
	// refusing Receipt; an error means that the store is broken.
	Reserve(context.Context, Reservation) (Receipt, error)

	// Release gives back some of an admitted reservation's charges. It gets the
	// original ID and Time, and must not credit a later window than that Time's.
	// The guard releases a call's charge at most once, and never that of a [Bucket]
	// or a [Distinct] counter.
	//
	// There is one exception, for a store that knows each [Concurrent] charge by its
	// ID, so that a repeat frees nothing more: after an error the guard releases such
	// charges again. It first tests the store for that, on a counter of its own.
	Release(context.Context, Reservation) error

	// Recall sets Held, Until and Full in each fact, as they are at the time now.
	Recall(ctx context.Context, now time.Time, facts []Fact) error

	// Remember holds each fact's Value, which is not empty, until now plus For.
	// It never shortens the time for which a value is held. A set that has 10,000
	// live values refreshes those and skips new ones, which is no error. The
	// grant is the caller's, as in a [Reservation].
	Remember(ctx context.Context, now time.Time, grant string, facts []Fact) error

	// Forget deletes the sets and the counters that the keys name, if they exist.
	Forget(ctx context.Context, keys []Key) error
}

// A Fact is one value in one set of a [Store].
type Fact struct {
	Key   Key           // its Kind is "memory", it has no Window, and Counter is the memory's name
	Value string        // in Recall, "" asks whether the set holds anything
	For   time.Duration // for Remember

	// Held is whether the set holds Value. Full is whether it may lack a value
	// that it was given: it has 10,000 live values, or it skipped a value whose
	// time has not yet run out.
	Held, Full bool

	// Until is when a value that is held expires, or for "" the last of them.
	Until time.Time
}

// ErrFull is wrapped by the error of a [Store] that is up, but has no room
// for a call. The guard refuses such a call even with [Options.FailOpen], because
// otherwise a caller could lift every limit by filling the store.
var ErrFull = errors.New("the store is full")

// A Reservation is what one call asks of a [Store].
type Reservation struct {
	ID      [16]byte  // no other reservation has it
	Time    time.Time // the guard's time
	Grant   string    // who is calling, for a store that bounds the counters one caller may create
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

// A Key names one counter. Keys are comparable.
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
	return base64.RawURLEncoding.EncodeToString(sum[:])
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
