// Package counter is the arithmetic of the kinds of counter, shared by the
// stores that count in Go. Times are Unix microseconds, amounts are millionths.
//
// A counter never goes back in time: a charge that is earlier than the last one
// is counted as if it came with the last one.
package counter

import (
	"errors"
	"fmt"
	"time"
)

// The kinds of counter.
const (
	Fixed      = "fixed"
	Sliding    = "sliding"
	Bucket     = "bucket"
	Concurrent = "concurrent"
	Distinct   = "distinct"
)

// Month stands for the calendar month. Other windows are whole milliseconds, so none equals it.
const Month = 31*24*time.Hour + 1

// Bounds on a window.
const (
	MinWindow = time.Second
	MaxWindow = 366 * 24 * time.Hour
)

// Grace is how long a store keeps a counter after it expires, for clocks that lag.
const Grace = time.Minute

// Charge is one call's claim on a counter.
type Charge struct {
	ID               [16]byte // of the reservation
	Time             int64
	Window           time.Duration
	Cost, Max, Burst int64
	Zone             string // for a fixed counter, a name that [Zone] knows

	Value Digest // for a distinct counter
	Ahead int64  // how many new values the reservation's earlier charges bring to that counter
}

// Counter is the state of one counter. It is not safe for concurrent use.
type Counter interface {
	// Wait returns how long after c.Time the charge fits: 0 if it fits now.
	// It changes nothing.
	Wait(c *Charge) int64
	// Take records a charge that fits.
	Take(c *Charge)
	// Give takes back a charge, unless it has expired.
	Give(c *Charge)
	// Spent returns what counts at a time and, if anything does, when all of it is back.
	Spent(now int64) (spent, until int64)
	// Expiry returns the time from which the counter is as good as new.
	Expiry() int64
}

// New returns an empty counter that counts no charge as earlier than notBefore.
func New(kind string, notBefore int64) (Counter, error) {
	switch kind {
	case Fixed:
		return &fixed{end: notBefore + 1}, nil
	case Sliding:
		return &sliding{ledger{last: notBefore}}, nil
	case Bucket:
		return &bucket{last: notBefore}, nil
	case Concurrent:
		return &concurrent{ledger: ledger{last: notBefore}}, nil
	case Distinct:
		return NewSet(notBefore), nil
	}
	return nil, fmt.Errorf("counter kind %q: %w", kind, errors.ErrUnsupported)
}

// Read returns what a counter has spent at a time, and how long until all of it is back.
func Read(c Counter, now int64) (spent int64, resetsIn time.Duration) {
	spent, until := c.Spent(now)
	if spent <= 0 {
		return 0, 0
	}
	return spent, time.Duration(until-now) * time.Microsecond
}

// never returns the wait to report for a charge that would not fit even in an empty counter.
func never(c *Charge) int64 { return c.Window.Microseconds() }

// floorDiv divides toward minus infinity, so that times before 1970 need no special case.
func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

// ValidWindow reports whether a window is Month, or whole milliseconds within the bounds.
func ValidWindow(window time.Duration) bool {
	return window == Month || window >= MinWindow && window <= MaxWindow && window%time.Millisecond == 0
}
