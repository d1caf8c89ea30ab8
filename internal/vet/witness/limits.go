package witness

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/counter"
)

// owners has for each scope what two calls must have in common to meet one counter or memory.
var owners = map[string][]string{
	"global":  {},
	"server":  {"server"},
	"policy":  {"server", "policy"},
	"grant":   {"server", "policy", "caller.grant"},
	"session": {"server", "policy", "caller.grant", "session"},
}

// isSubset reports whether b has all of a. Of two lists of owners, a then shares at least as widely.
func isSubset(a, b []string) bool {
	return !slices.ContainsFunc(a, func(part string) bool { return !slices.Contains(b, part) })
}

// A charge is a limit of one side in one scope.
type charge struct {
	limit
	*side
}

// counter identifies the counter within its policy.
func (l limit) counter() string {
	return fmt.Sprintf("%q %s %s %q %d", l.Counter, l.Kind, l.Scope, l.PerText(), l.Window)
}

// parts returns what two calls must have in common to meet the counter, and what it counts the values of.
func (c charge) parts() (shared, counted []string) {
	for _, path := range c.Per {
		counted = append(counted, c.textOf(path))
	}
	if c.Kind == counter.Distinct {
		return owners[c.Scope], counted
	}
	return slices.Concat(owners[c.Scope], counted), nil
}

// topicOf makes one change of a counter that many tools share, unless a tool has stopped using it.
func (s *scope) topicOf(l limit) string {
	if slices.ContainsFunc(s.next.limits, func(other limit) bool { return other.Counter == l.Counter }) {
		return "counter " + l.counter()
	}
	return l.Rule
}

// compareLimits looks for calls that the next policy runs, and that overfill a counter of the base policy.
func (c *comparison) compareLimits() {
	var order []string
	charges, bursts := map[string][]charge{}, map[string]int64{}
	for _, s := range c.scopes {
		for _, l := range s.next.limits {
			bursts[l.counter()] = max(bursts[l.counter()], l.Burst)
		}
		for _, l := range s.base.limits {
			id := l.counter()
			if charges[id] = append(charges[id], charge{l, s.base}); len(charges[id]) == 1 {
				order = append(order, id)
			}
		}
	}
	for _, id := range order {
		c.compareCounter(charges[id], bursts)
	}
}

// compareCounter proves that a counter of the base policy always has room, or else doubts it.
// Each charge to it needs a counter of the next policy that is charged too. Each of those lets through
// some share of what the base counter allows, and their shares together must be at most the whole.
func (c *comparison) compareCounter(charges []charge, bursts map[string]int64) {
	// Limits that share a bucket may give it different bursts.
	leastBurst := slices.MinFunc(charges, func(a, b charge) int { return cmp.Compare(a.Burst, b.Burst) }).Burst
	var doubts, all []doubt
	common, least := map[string][]*big.Rat{}, map[string]*big.Rat{} // by the next policy's counter
	for _, base := range charges {
		s := base.scope
		// applies reports whether the base limit may apply to a call for which some clauses hold, and asks for that call.
		applies := func(unless []clause) (q question, may bool) {
			for _, broken := range base.spared {
				if q = (question{s, append(s.bothRun(), unless...), broken}); !q.isImpossible() {
					return q, true
				}
			}
			return q, false
		}
		if base.CostFrom == nil && base.Cost == 0 {
			continue
		}
		shares, best := map[string]*big.Rat{}, ""
		var spared []clause // by all of the next limits that would do
		for _, l := range s.next.limits {
			share := shareOf(base, charge{l, s.next}, leastBurst, bursts[l.counter()])
			if share == nil || share.Cmp(whole) > 0 {
				continue
			}
			spared = append(spared, l.spared...)
			if _, isMissed := applies(l.spared); !isMissed {
				if shares[l.counter()] = share; best == "" || share.Cmp(shares[best]) < 0 {
					best = l.counter()
				}
			}
		}
		d := doubt{question: question{s, s.bothRun(), base.spared[0]}, rule: base.Rule, topic: s.topicOf(base.limit)}
		if best == "" {
			for _, unless := range [][]clause{spared, nil} {
				if q, may := applies(unless); may {
					all, d.question = append(all, d), q
					doubts = append(doubts, d)
					break
				}
			}
			continue
		}
		all = append(all, d)
		for id, share := range shares {
			common[id] = append(common[id], share)
		}
		if least[best] == nil || least[best].Cmp(shares[best]) < 0 {
			least[best] = shares[best]
		}
	}
	if doubts == nil {
		sum := new(big.Rat)
		for _, share := range least {
			sum.Add(sum, share)
		}
		for _, shares := range common {
			if len(shares) == len(all) {
				return
			}
		}
		if sum.Cmp(whole) <= 0 {
			return
		}
		doubts = all[:1]
	}
	for _, d := range doubts {
		if !c.isSettled(d) {
			c.report(d, overfill(d, all))
		}
	}
}

var whole = big.NewRat(1, 1)

// shareOf returns the most that calls under the next limit can take of what the base limit
// allows, or nil if that is not known.
func shareOf(base, next charge, baseBurst, burst int64) *big.Rat {
	baseShared, baseCounted := base.parts()
	nextShared, nextCounted := next.parts()
	switch {
	case !isSubset(nextShared, baseShared), !isSubset(nextCounted, baseCounted), !isSubset(baseCounted, nextCounted),
		next.Refund && !base.Refund, next.RefundOnSuccess && !base.RefundOnSuccess,
		base.textOf(base.CostFrom) != next.textOf(next.CostFrom), next.CostFrom == nil && next.Cost == 0:
		return nil
	case base.Max == 0: // Only calls that cost nothing pass its other clauses.
		return new(big.Rat)
	}
	var share *big.Rat
	switch most := big.NewRat(next.Max, base.Max); {
	case base.Kind == counter.Concurrent || next.Kind == counter.Concurrent:
		if base.Kind != next.Kind || base.Window != next.Window {
			return nil
		}
		share = most
	case base.Kind == counter.Distinct || next.Kind == counter.Distinct:
		if base.Kind != next.Kind || next.Window < base.Window {
			return nil
		}
		share = most
	case base.Kind == counter.Bucket:
		// It has room if neither the bursts nor the lasting rate exceed its own.
		if next.Kind != counter.Bucket {
			burst = next.Max * map[string]int64{counter.Sliding: 1, counter.Fixed: 2}[next.Kind]
		}
		shortest, _ := lengthOf(next.limit)
		share = most.Mul(most, big.NewRat(int64(base.Window), int64(shortest)))
		if bursts := big.NewRat(burst, baseBurst); bursts.Cmp(share) > 0 {
			share = bursts
		}
	case next.Kind == counter.Bucket:
		_, longest := lengthOf(base.limit)
		share = most.Mul(most, big.NewRat(int64(longest), int64(next.Window)))
		share.Add(share, big.NewRat(burst, base.Max))
	default:
		share = most.Mul(most, big.NewRat(windowsIn(base.limit, next.limit), 1))
	}
	if base.CostFrom == nil {
		share.Mul(share, big.NewRat(base.Cost, next.Cost))
	}
	return share
}

const day = 24 * time.Hour

// lengthOf returns how short and how long a window can be, given the calendar and the changes of clocks.
func lengthOf(l limit) (shortest, longest time.Duration) {
	shortest, longest = l.Window, l.Window
	if l.Window == counter.Month {
		shortest, longest = 28*day, 31*day
	}
	if l.Zone != "" {
		return shortest - 2*time.Hour, longest + 2*time.Hour
	}
	return shortest, longest
}

// windowsIn returns how many windows of the next limit one of the base limit can touch.
func windowsIn(base, next limit) int64 {
	_, length := lengthOf(base)
	step, _ := lengthOf(next)
	count := int64((length + step - 1) / step)
	// Weeks and months start with a day, and other fixed windows at a multiple of their length.
	grid := func(l limit) time.Duration {
		if l.Window == 7*day || l.Window == counter.Month {
			return day
		}
		return l.Window
	}
	switch {
	case next.Kind == counter.Sliding:
		return count
	case base.Kind != counter.Fixed || base.Zone != next.Zone:
		return count + 1
	case base.Window == next.Window, grid(base) == base.Window && grid(next)%base.Window == 0:
		return 1
	case grid(next) == next.Window && grid(base)%next.Window == 0:
		return int64((min(base.Window, length) + next.Window/2) / next.Window)
	}
	return count + 1
}
