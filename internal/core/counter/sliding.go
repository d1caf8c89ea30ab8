package counter

import "slices"

const exactParts = 20

// sliding keeps what was spent at each instant in a part of its own, which comes
// back exactly one window later. Once it has exactParts of them, the charges in one
// twentieth of the window share a part, and come back with the last of them. That
// is at most 5% late and never early, and the size does not depend on the maximum.
type sliding struct{ ledger } // of about 2*exactParts parts at most

func (s *sliding) Take(c *Charge) {
	s.advance(c.Time)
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

// appendWords adds the time of the last charge, then each part's expiry and amount.
func (s *sliding) appendWords(w []int64) []int64 {
	w = append(w, s.last)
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
