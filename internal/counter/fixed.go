package counter

import "time"

// WindowEnd returns the end of the fixed window that holds the time t.
func WindowEnd(window time.Duration, t int64) int64 {
	const (
		week        = 7 * 24 * time.Hour
		firstMonday = int64(4 * 24 * time.Hour / time.Microsecond)
	)
	var origin int64
	switch window {
	case Month:
		year, month, _ := time.UnixMicro(t).UTC().Date()
		return time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	case week:
		origin = firstMonday
	}
	length := window.Microseconds()
	return origin + (floorDiv(t-origin, length)+1)*length
}

// fixed counts what was spent in the window that ends at end.
type fixed struct{ end, spent int64 }

// at returns the state as the charge finds it.
func (f *fixed) at(c *Charge) fixed {
	if f.spent > 0 && c.Time < f.end {
		return *f
	}
	return fixed{end: WindowEnd(c.Window, max(c.Time, f.end-1))}
}

func (f *fixed) Wait(c *Charge) int64 {
	if now := f.at(c); c.Cost > c.Max-now.spent {
		return now.end - c.Time
	}
	return 0
}

func (f *fixed) Take(c *Charge) {
	*f = f.at(c)
	f.spent += c.Cost
}

func (f *fixed) Give(c *Charge) {
	if WindowEnd(c.Window, c.Time) == f.end {
		f.spent = max(0, f.spent-c.Cost)
	}
}

func (f *fixed) Expiry() int64 { return f.end }

func (f *fixed) words() []int64 { return []int64{f.end, f.spent} }

func (f *fixed) setWords(w []int64) bool {
	if len(w) != 2 {
		return false
	}
	*f = fixed{w[0], w[1]}
	return true
}
