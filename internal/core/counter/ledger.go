package counter

import "slices"

// A ledger holds amounts that each come back at a time of their own.
type ledger struct {
	last  int64  // the time of the last charge
	held  int64  // the sum over parts
	parts []part // oldest first
}

type part struct{ expiry, spent int64 }

// advance drops the parts that have come back by now, and returns how many they were.
func (l *ledger) advance(now int64) (dropped int) {
	l.last = max(now, l.last)
	for ; dropped < len(l.parts) && l.parts[dropped].expiry <= l.last; dropped++ {
		l.held -= l.parts[dropped].spent
	}
	l.parts = slices.Delete(l.parts, 0, dropped)
	return dropped
}

func (l *ledger) Wait(c *Charge) int64 {
	if c.Cost > c.Max {
		return never(c)
	}
	excess, until := l.held+c.Cost-c.Max, c.Time
	for i := 0; excess > 0; i++ {
		excess -= l.parts[i].spent
		until = l.parts[i].expiry
	}
	if until <= max(c.Time, l.last) {
		return 0
	}
	return until - c.Time
}

func (l *ledger) Spent(now int64) (spent, until int64) {
	for _, p := range l.parts {
		if p.expiry > now && p.spent > 0 {
			spent, until = spent+p.spent, p.expiry
		}
	}
	return spent, until
}

func (l *ledger) Expiry() int64 {
	if len(l.parts) == 0 {
		return l.last
	}
	return l.parts[len(l.parts)-1].expiry
}
