package counter

import (
	"cmp"
	"fmt"
	"math"
)

const (
	// DefaultPerGrant is the default of every store's option MaxPerGrant.
	DefaultPerGrant = 10_000

	valuesPerCounter = 10
	noBound          = math.MaxInt32 / valuesPerCounter
)

// A Quota is the most counters and values that one grant may have through sessions and per values.
type Quota struct{ Counters, Values int }

// PerGrant returns the quota that a store's option MaxPerGrant sets.
func PerGrant(option int) Quota {
	if option < 0 || option > noBound {
		option = noBound
	}
	option = cmp.Or(option, DefaultPerGrant)
	return Quota{option, valuesPerCounter * option}
}

// Stated returns the quota as a store reports it, which is 0 for no bound.
func (q Quota) Stated() Quota {
	if q.Counters == noBound {
		return Quota{}
	}
	return q
}

// Exceeded returns the error for a grant that needs more counters. It wraps full.
func (q Quota) Exceeded(full error) error {
	return fmt.Errorf("%w for this grant: it may have %d counters for sessions and per values; reset the grant, or raise the store's MaxPerGrant", full, q.Counters)
}

// MostValues returns how many values a session's set may have, if the grant's
// other sets count for that many. Its first value always fits.
func (q Quota) MostValues(others int) int { return min(1+max(0, q.Values-others), MaxValues) }
