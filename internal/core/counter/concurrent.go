package counter

import (
	"encoding/binary"
	"slices"
)

// concurrent counts the calls that are running. Each holds its cost until it
// gives it back or one window has passed.
type concurrent struct {
	ledger
	ids [][16]byte // of the call that holds each part
}

func (r *concurrent) Take(c *Charge) {
	r.ids = append(slices.Delete(r.ids, 0, r.advance(c.Time)), c.ID)
	r.parts = append(r.parts, part{r.last + c.Window.Microseconds(), c.Cost})
	r.held += c.Cost
}

func (r *concurrent) Give(c *Charge) {
	if i := slices.Index(r.ids, c.ID); i >= 0 {
		r.held -= r.parts[i].spent
		r.ids, r.parts = slices.Delete(r.ids, i, i+1), slices.Delete(r.parts, i, i+1)
	}
}

// appendWords adds the time of the last charge, then each call's ID in two halves, its expiry and its cost.
func (r *concurrent) appendWords(w []int64) []int64 {
	w = append(w, r.last)
	for i, id := range r.ids {
		w = append(w, int64(binary.BigEndian.Uint64(id[:8])), int64(binary.BigEndian.Uint64(id[8:])), r.parts[i].expiry, r.parts[i].spent)
	}
	return w
}

func (r *concurrent) setWords(w []int64) bool {
	if len(w)%4 != 1 {
		return false
	}
	r.last = w[0]
	for p := range slices.Chunk(w[1:], 4) {
		var id [16]byte
		binary.BigEndian.PutUint64(id[:8], uint64(p[0]))
		binary.BigEndian.PutUint64(id[8:], uint64(p[1]))
		r.held += p[3]
		r.ids, r.parts = append(r.ids, id), append(r.parts, part{p[2], p[3]})
	}
	return true
}
