package counter

import (
	"cmp"
	"time"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// WindowEnd returns the end of the fixed window that holds the time t. A day,
// a week and a month follow the zone's calendar. A nil zone is UTC.
func WindowEnd(window time.Duration, zone *time.Location, t int64) int64 {
	const firstMonday = int64(4 * day / time.Microsecond)
	var origin int64
	switch {
	case window == Month, zone != nil && (window == day || window == week):
		return calendarEnd(window, cmp.Or(zone, time.UTC), t)
	case window == week:
		origin = firstMonday
	}
	length := window.Microseconds()
	return origin + (floorDiv(t-origin, length)+1)*length
}

func (c *Charge) windowEnd(t int64) int64 {
	zone, _ := Zone(c.Zone)
	return WindowEnd(c.Window, zone, t)
}

// fixed counts what was spent in the window that ends at end.
type fixed struct{ end, spent int64 }

// isCurrent reports whether a charge falls into the window that has been spent in.
func (f *fixed) isCurrent(c *Charge) bool { return f.spent > 0 && c.Time < f.end }

// next returns the state for a charge that is the first in its window.
func (f *fixed) next(c *Charge) fixed {
	return fixed{end: c.windowEnd(max(c.Time, f.end-1))}
}

func (f *fixed) Wait(c *Charge) int64 {
	now := *f
	if !f.isCurrent(c) {
		now = f.next(c)
	}
	if c.Cost > c.Max-now.spent {
		return now.end - c.Time
	}
	return 0
}

func (f *fixed) Take(c *Charge) {
	if !f.isCurrent(c) {
		*f = f.next(c)
	}
	f.spent += c.Cost
}

func (f *fixed) Give(c *Charge) {
	if c.windowEnd(c.Time) == f.end {
		f.spent = max(0, f.spent-c.Cost)
	}
}

func (f *fixed) Spent(now int64) (spent, until int64) {
	if now >= f.end {
		return 0, 0
	}
	return f.spent, f.end
}

func (f *fixed) Expiry() int64 { return f.end }

// appendWords adds the window's end and the amount spent.
func (f *fixed) appendWords(w []int64) []int64 { return append(w, f.end, f.spent) }

func (f *fixed) setWords(w []int64) bool {
	if len(w) != 2 {
		return false
	}
	*f = fixed{w[0], w[1]}
	return true
}
