package counter

import (
	"maps"
	"math"
	"slices"
)

// MaxValues is the most live values that one memory holds.
const MaxValues = 10_000

// unit is the amount 1.
const unit = 1_000_000

// A Digest stands for a value in a [Set].
type Digest [2]uint64

// A Set holds values, each until its own expiry. It serves as a policy's memory
// and as a distinct counter. It is not safe for concurrent use.
type Set struct {
	values   map[Digest]int64 // expiries by value; some may have passed
	expiries []int64          // the same expiries, sorted, so that counting is a binary search
	last     int64            // the time of a distinct counter's last charge
	skipped  int64            // the latest expiry of a value for which a memory had no room
}

// NewSet returns an empty set that counts no charge as earlier than notBefore.
func NewSet(notBefore int64) *Set {
	return &Set{values: map[Digest]int64{}, last: notBefore, skipped: math.MinInt64}
}

// Until returns when a value expires, or NoFloor if the set does not have it.
func (s *Set) Until(value Digest) int64 {
	if expiry, ok := s.values[value]; ok {
		return expiry
	}
	return NoFloor
}

// Has reports whether the value is held at the time.
func (s *Set) Has(value Digest, now int64) bool { return s.Until(value) > max(now, s.last) }

// Len returns how many values are held at the time.
func (s *Set) Len(now int64) int { return len(s.live(now)) }

// Full reports whether a memory may lack a value that it was given: it has no
// room now, or it had none for a value that would still be held.
func (s *Set) Full(now int64) bool {
	n := len(s.expiries)
	return s.skipped > now || n >= MaxValues && s.expiries[n-MaxValues] > now
}

// Remember holds a value in a memory until the expiry, unless it is new and the set has the most that it may.
func (s *Set) Remember(value Digest, now, expiry int64, most int) {
	if !s.Has(value, now) && s.Len(now) >= most {
		s.skipped = max(s.skipped, expiry)
		return
	}
	s.hold(value, now, expiry)
}

// live returns the expiries that lie after now, in order.
func (s *Set) live(now int64) []int64 {
	first, _ := slices.BinarySearch(s.expiries, now+1)
	return s.expiries[first:]
}

func (s *Set) hold(value Digest, now, expiry int64) {
	// Expired values are dropped once they are half of all, so that each call pays a constant share.
	if live := s.live(now - Grace.Microseconds()); len(live) <= len(s.expiries)/2 && len(live) < len(s.expiries) {
		maps.DeleteFunc(s.values, func(_ Digest, e int64) bool { return e <= now-Grace.Microseconds() })
		s.expiries = slices.Clone(live)
	}
	if old, ok := s.values[value]; ok {
		if old >= expiry {
			return
		}
		after, _ := slices.BinarySearch(s.expiries, old+1)
		s.expiries = slices.Delete(s.expiries, after-1, after)
	}
	at, _ := slices.BinarySearch(s.expiries, expiry+1)
	s.values[value], s.expiries = expiry, slices.Insert(s.expiries, at, expiry)
}

// WaitForValue returns the wait of a charge whose value is new to a distinct
// counter with that many live values. The function gives their expiries in
// order, counting from 0.
func (c *Charge) WaitForValue(live int64, nthExpiry func(n int64) int64) int64 {
	switch excess := live + c.Ahead + 1 - c.Max/unit; {
	case excess <= 0:
		return 0
	case excess > live:
		return never(c)
	default:
		return nthExpiry(excess-1) - c.Time
	}
}

// Wait implements [Counter] for a distinct counter.
func (s *Set) Wait(c *Charge) int64 {
	if s.Has(c.Value, c.Time) {
		return 0
	}
	live := s.live(max(c.Time, s.last))
	return c.WaitForValue(int64(len(live)), func(n int64) int64 { return live[n] })
}

// Take implements [Counter] for a distinct counter.
func (s *Set) Take(c *Charge) {
	s.last = max(c.Time, s.last)
	s.hold(c.Value, s.last, s.last+c.Window.Microseconds())
}

// Give does nothing, because another call may have used the value since.
func (*Set) Give(*Charge) {}

// Spent implements [Counter] for a distinct counter.
func (s *Set) Spent(now int64) (spent, until int64) {
	return int64(s.Len(max(now, s.last))) * unit, s.Expiry()
}

// Expiry returns the time from which the set holds nothing.
func (s *Set) Expiry() int64 {
	if len(s.expiries) == 0 {
		return s.last
	}
	return max(s.expiries[len(s.expiries)-1], s.skipped)
}
