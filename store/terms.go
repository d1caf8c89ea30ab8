package store

import (
	"time"

	"github.com/callgate/callgate/internal/core/amount"
)

// An Amount is a cost or a maximum, in millionths. Write 10 as 10 * Unit.
type Amount int64

// Unit is the amount 1, which is what a call costs unless its limit says otherwise.
const Unit Amount = 1_000_000

// String returns the amount in units, as a decimal number.
func (a Amount) String() string { return amount.Format(int64(a)) }

// Month is the window of a calendar month. No other window has this length.
const Month time.Duration = 31*24*time.Hour + 1

// A Kind is a way to count.
type Kind string

// The kinds of counter.
const (
	// Fixed admits Max in each window of the UTC calendar. Weeks start on Monday;
	// other lengths count from the Unix epoch.
	Fixed Kind = "fixed"
	// Sliding admits Max in any interval of the window's length. Spent quota is
	// back exactly one window later. If a window has calls at more than 20 instants,
	// it may be up to 5% late.
	Sliding Kind = "sliding"
	// Bucket starts with Burst, and refills Max a window.
	Bucket Kind = "bucket"
	// Concurrent admits Max at a time. The window is the longest that a call may
	// run: its context ends then, and its slot is free again.
	Concurrent Kind = "concurrent"
	// Distinct admits Max different values. Each counts until one window after
	// its last use, and a value that counts already always passes.
	Distinct Kind = "distinct"
)

// The kinds of key that name no counter.
const (
	// KindMemory names a set of labels or remembered values.
	KindMemory Kind = "memory"
	// KindSession stands, in [Store.Forget], for every counter and set whose key has
	// this Server, Owner, Session and DryRun. Without a Session it stands for nothing.
	KindSession Kind = "session"
	// KindBound stands, in [Store.Forget], for all that any session of this Server,
	// Owner and DryRun has. It also frees the rest of the Owner's [Bound]: those
	// counters and sets stay, but do not count until they are written again.
	KindBound Kind = "bound"
)

// A Scope says who shares a counter. All but ScopeGlobal lie within a guard's server.
type Scope string

// The scopes.
const (
	ScopeGrant   Scope = "grant"   // one caller
	ScopeSession Scope = "session" // one connection of a caller
	ScopePolicy  Scope = "policy"  // all callers under policies of one name
	ScopeServer  Scope = "server"  // all callers
	ScopeGlobal  Scope = "global"  // all callers of every server on the store
)
