package counter

import (
	"encoding/binary"
	"slices"
)

// concurrent counts the calls that are running. Each holds its cost until it
// gives it back or one window has passed.
type concurrent struct {
	last  int64
	held  int64  // the sum over holds
	holds []hold // oldest first
}

type hold struct {
	id           [16]byte
	expiry, cost int64
}

func (r *concurrent) Wait(c *Charge) int64 {
	if c.Cost > c.Max {
		return never(c)
	}
	excess, until := r.held+c.Cost-c.Max, c.Time
	for i := 0; excess > 0; i++ {
		excess -= r.holds[i].cost
		until = r.holds[i].expiry
	}
	if until <= max(c.Time, r.last) {
		return 0
	}
	return until - c.Time
}

func (r *concurrent) Take(c *Charge) {
	r.last = max(c.Time, r.last)
	for len(r.holds) > 0 && r.holds[0].expiry <= r.last {
		r.held -= r.holds[0].cost
		r.holds = r.holds[1:]
	}
	r.held += c.Cost
	r.holds = append(r.holds, hold{c.ID, r.last + c.Window.Microseconds(), c.Cost})
}

func (r *concurrent) Give(c *Charge) {
	if i := slices.IndexFunc(r.holds, func(h hold) bool { return h.id == c.ID }); i >= 0 {
		r.held -= r.holds[i].cost
		r.holds = slices.Delete(r.holds, i, i+1)
	}
}

func (r *concurrent) Spent(now int64) (spent, until int64) {
	for _, h := range r.holds {
		if h.expiry > now {
			spent, until = spent+h.cost, h.expiry
		}
	}
	return spent, until
}

func (r *concurrent) Expiry() int64 {
	if len(r.holds) == 0 {
		return r.last
	}
	return r.holds[len(r.holds)-1].expiry
}

// words returns the time of the last charge, then each call's ID in two halves, its expiry and its cost.
func (r *concurrent) words() []int64 {
	w := []int64{r.last}
	for _, h := range r.holds {
		w = append(w, int64(binary.BigEndian.Uint64(h.id[:8])), int64(binary.BigEndian.Uint64(h.id[8:])), h.expiry, h.cost)
	}
	return w
}

func (r *concurrent) setWords(w []int64) bool {
	if len(w)%4 != 1 {
		return false
	}
	r.last = w[0]
	for p := range slices.Chunk(w[1:], 4) {
		h := hold{expiry: p[2], cost: p[3]}
		binary.BigEndian.PutUint64(h.id[:8], uint64(p[0]))
		binary.BigEndian.PutUint64(h.id[8:], uint64(p[1]))
		r.held += h.cost
		r.holds = append(r.holds, h)
	}
	return true
}
