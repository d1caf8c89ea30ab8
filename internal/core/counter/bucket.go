package counter

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

// bucket is a token bucket whose tokens are millionths.
//
// It keeps the debt, which is the burst minus the tokens, so that changing the
// burst restores nothing. Two policies may give one counter different refill
// rates. The faster rate applies only after all charges made at the slower rate
// have been refilled, so that the looser policy cannot refill the stricter one's bucket.
type bucket struct {
	limiter   *rate.Limiter // nil until the first charge
	last      int64
	slowUntil int64      // when the charges made at the current rate have been refilled
	heldBack  rate.Limit // the slowest of the faster refills that wait for slowUntil, or 0
}

// slack absorbs the rounding of float tokens. It is less than the least cost.
const slack = 0.5

// horizon caps waits, in microseconds, well inside what a Duration holds.
const horizon = int64(100 * MaxWindow / time.Microsecond)

func refillOf(c *Charge) rate.Limit { return rate.Limit(float64(c.Max) / c.Window.Seconds()) }

// timeToRefill returns the microseconds that the tokens take to come back.
func timeToRefill(tokens float64, refill rate.Limit) int64 {
	return int64(min(math.Ceil(tokens/float64(refill)*1e6), float64(horizon)))
}

func (b *bucket) debt(now int64) float64 {
	if b.limiter == nil {
		return 0
	}
	return float64(b.limiter.Burst()) - b.limiter.TokensAt(time.UnixMicro(now))
}

func (b *bucket) Wait(c *Charge) int64 {
	// The limiter counts in int, which on a 32-bit system holds about 2,147 units.
	if c.Cost > c.Burst || c.Max == 0 || c.Burst > math.MaxInt {
		return never(c)
	}
	now := max(c.Time, b.last)
	short := b.debt(now) - float64(c.Burst-c.Cost)
	if short <= slack {
		return 0
	}
	return now - c.Time + timeToRefill(short-slack/2, b.limiter.Limit())
}

func (b *bucket) Take(c *Charge) {
	b.last = max(c.Time, b.last)
	debt, refill := b.debt(b.last), refillOf(c)
	slowed := debt > slack && refill > b.limiter.Limit() && b.last < b.slowUntil
	if b.heldBack > 0 && debt > slack {
		refill = min(refill, b.heldBack)
	}
	if slowed {
		b.heldBack, refill = refill, b.limiter.Limit()
	} else {
		b.heldBack, b.slowUntil = 0, b.last+timeToRefill(debt+float64(c.Cost), refill)
	}
	if b.limiter == nil || refill != b.limiter.Limit() || int(c.Burst) != b.limiter.Burst() {
		b.reset(refill, c.Burst, debt)
	}
	b.limiter.ReserveN(time.UnixMicro(b.last), int(c.Cost))
}

// reset replaces the limiter with one that has the debt at b.last.
func (b *bucket) reset(refill rate.Limit, burst int64, debt float64) {
	// A limiter takes only whole tokens. The fraction is made by taking them
	// that much earlier; rounding up instead would add up over many charges.
	whole := math.Ceil(debt)
	early := time.Duration(min((whole-debt)/float64(refill), MaxWindow.Seconds()) * float64(time.Second))
	b.limiter = rate.NewLimiter(refill, int(burst))
	at := time.UnixMicro(b.last).Add(-early)
	b.limiter.ReserveN(at, int(min(whole, float64(burst))))
	if whole > float64(burst) {
		b.limiter.ReserveN(at, 1) // rounding let the debt exceed the burst by less than one token
	}
}

// Give leaves out what has flowed in since the charge. That may have paid for it
// already, and must not come back twice.
func (b *bucket) Give(c *Charge) {
	if b.limiter == nil {
		return
	}
	refill := b.limiter.Limit()
	unpaid := max(0, float64(c.Cost)-float64(max(0, b.last-c.Time))/1e6*float64(refill))
	b.reset(refill, int64(b.limiter.Burst()), max(0, b.debt(b.last)-unpaid))
}

func (b *bucket) Spent(now int64) (spent, until int64) {
	return int64(math.Ceil(b.debt(max(now, b.last)) - slack)), b.Expiry()
}

func (b *bucket) Expiry() int64 {
	if b.limiter == nil {
		return b.last
	}
	return b.last + timeToRefill(b.debt(b.last), b.limiter.Limit())
}

// appendWords adds last, slowUntil and the burst; then, as the bits of doubles, the
// refill a second, the debt, and heldBack if there is one.
func (b *bucket) appendWords(w []int64) []int64 {
	if b.limiter == nil {
		return append(w, b.last)
	}
	bits := func(f float64) int64 { return int64(math.Float64bits(f)) }
	w = append(w, b.last, b.slowUntil, int64(b.limiter.Burst()), bits(float64(b.limiter.Limit())), bits(b.debt(b.last)))
	if b.heldBack > 0 {
		w = append(w, bits(float64(b.heldBack)))
	}
	return w
}

func (b *bucket) setWords(w []int64) bool {
	switch float := func(bits int64) float64 { return math.Float64frombits(uint64(bits)) }; {
	case len(w) == 1:
		b.last = w[0]
	case (len(w) == 5 || len(w) == 6) && w[2] > 0 && float(w[3]) > 0 && float(w[4]) >= 0:
		b.last, b.slowUntil = w[0], w[1]
		if len(w) == 6 {
			b.heldBack = rate.Limit(float(w[5]))
		}
		b.reset(rate.Limit(float(w[3])), w[2], float(w[4]))
	default:
		return false
	}
	return true
}
