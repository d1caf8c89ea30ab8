package counter

import "slices"

const exactParts = 20

// sliding keeps what was spent at each instant in a part of its own, which comes
// back exactly one window later. Once it has exactParts of them, the charges in one
// twentieth of the window share a part, and come back with the last of them. That
// is at most 5% late and never early, and the size does not depend on the maximum.
type sliding struct {
	last  int64
	held  int64  // the sum over parts
	parts []part // oldest first; about 2*exactParts at most
}

type part struct{ expiry, spent int64 }

func (s *sliding) Wait(c *Charge) int64 {
	if c.Cost > c.Max {
		return never(c)
	}
	excess, until := s.held+c.Cost-c.Max, c.Time
	for i := 0; excess > 0; i++ {
		excess -= s.parts[i].spent
		until = s.parts[i].expiry
	}
	if until <= max(c.Time, s.last) {
		return 0
	}
	return until - c.Time
}

func (s *sliding) Take(c *Charge) {
	s.last = max(c.Time, s.last)
	for len(s.parts) > 0 && s.parts[0].expiry <= s.last {
		s.held -= s.parts[0].spent
		s.parts = slices.Delete(s.parts, 0, 1)
	}
	s.held += c.Cost
	window := c.Window.Microseconds()
	expiry := s.last + window
	if n := len(s.parts); n > 0 {
		newest, length := &s.parts[n-1], window/exactParts
		if newest.expiry >= expiry || n >= exactParts && newest.expiry > floorDiv(expiry-1, length)*length {
			*newest = part{max(expiry, newest.expiry), newest.spent + c.Cost}
			return
		}
	}
	s.parts = append(s.parts, part{expiry, c.Cost})
}

// Give takes the cost from the earliest parts that the charge could have gone
// into. If that is another call's, this one's stays in its place, and for longer.
func (s *sliding) Give(c *Charge) {
	window := c.Window.Microseconds()
	expiry, owed := c.Time+window, c.Cost
	if expiry <= s.last {
		return // its part may be gone
	}
	for i := range s.parts {
		if p := &s.parts[i]; p.expiry >= expiry && p.expiry <= expiry+window/exactParts {
			back := min(owed, p.spent)
			p.spent, s.held, owed = p.spent-back, s.held-back, owed-back
		}
	}
}

func (s *sliding) Spent(now int64) (spent, until int64) {
	for _, p := range s.parts {
		if p.expiry > now && p.spent > 0 {
			spent, until = spent+p.spent, p.expiry
		}
	}
	return spent, until
}

func (s *sliding) Expiry() int64 {
	if len(s.parts) == 0 {
		return s.last
	}
	return s.parts[len(s.parts)-1].expiry
}

// words returns the time of the last charge, then each part's expiry and amount.
func (s *sliding) words() []int64 {
	w := append(make([]int64, 0, 1+2*len(s.parts)), s.last)
	for _, p := range s.parts {
		w = append(w, p.expiry, p.spent)
	}
	return w
}

func (s *sliding) setWords(w []int64) bool {
	if len(w)%2 != 1 {
		return false
	}
	s.last, s.parts = w[0], make([]part, 0, len(w)/2+1)
	for p := range slices.Chunk(w[1:], 2) {
		s.held += p[1]
		s.parts = append(s.parts, part{p[0], p[1]})
	}
	return true
}
