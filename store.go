package callgate

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"time"

	"github.com/callgate/callgate/internal/counter"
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
	// The guard releases a charge at most once, and never that of a [Bucket].
	Release(context.Context, Reservation) error
}

// A Reservation is what one call asks of a [Store].
type Reservation struct {
	ID      [16]byte  // no other reservation has it
	Time    time.Time // the guard's time
	Grant   string    // who is calling, for a store that bounds the counters one caller may create
	Charges []Charge  // each for a different Key
	Probe   bool      // only ask whether the charges would fit; change nothing
}

// A Charge is a cost to one counter. From the guard, 0 < Cost <= Burst.
type Charge struct {
	Key   Key
	Cost  Amount
	Max   Amount
	Burst Amount // the most that the counter holds: Max, except for a Bucket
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
	PerValue string // the value at that path

	DryRun bool // a dry run counts apart, so that it spends no enforced quota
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
	if k.chosenByClient() {
		b = appendText(b, k.Session)
		b = appendText(b, k.Per)
		b = appendText(b, k.PerValue)
	}
	return b
}

// chosenByClient reports whether a client can make any number of such counters.
func (k *Key) chosenByClient() bool { return k.Session != "" || k.Per != "" || k.PerValue != "" }

// WindowEnd returns when the [Fixed] window that holds t ends.
func (k Key) WindowEnd(t time.Time) time.Time {
	return time.UnixMicro(counter.WindowEnd(k.Window, t.UnixMicro())).UTC()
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
