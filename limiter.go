package callgate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/amount"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/price"
	"github.com/callgate/callgate/store"
)

// A Limit bounds what calls may spend on a counter. Counter, Window and Max are
// required:
//
//	callgate.Limit{Counter: "calls", Window: time.Minute, Max: 10 * callgate.Unit}
//
// Limits that agree in Counter, Kind, Window, Scope and PerValue share a counter. A
// call that meets a counter twice is charged once, by the stricter of each term.
type Limit struct {
	Counter string
	Window  time.Duration // Month, or whole milliseconds from 1 second to 366 days
	Max     Amount        // write 10 as 10 * Unit

	Kind     Kind   // default: Fixed
	Scope    Scope  // default: ScopeGrant
	Policy   string // for ScopePolicy, the name of the policy
	PerValue string // each value, such as a repository's name, has a counter of its own; for Distinct, the value that counts
	Cost     Amount // default: Unit; a bare 5 is five millionths, so write 5 * Unit
	Burst    Amount // for a Bucket; default: Max
	Refund   bool   // give the cost back if the handler fails; only for Fixed and Sliding

	// Rule names the limit in refusals and events, and Reason is a refusal's text.
	Rule, Reason string

	terms *price.Terms // only a limit written in JSON has them
}

// ParseLimit compiles one limit object as policy.json has it. Such a limit can
// take its cost and its per value from the call's arguments.
func ParseLimit(rule string, src []byte) (Limit, error) {
	source, err := policyfile.ParseLimit(rule, src)
	if err != nil {
		return Limit{}, err
	}
	return compileLimit(&source, "", time.UTC), nil
}

func compileLimit(l *policyfile.Limit, policyName string, zone *time.Location) Limit {
	return Limit{
		Counter: l.Counter, Window: l.Window, Max: Amount(l.Max), Kind: Kind(l.Kind), Scope: Scope(l.Scope),
		Policy: policyName, Cost: Amount(l.Cost), Burst: Amount(l.Burst), Refund: l.Refund, Rule: l.Rule, Reason: l.Reason,
		terms: price.Of(l, zone),
	}
}

// validate catches the mistakes of an evaluator that builds its own limits.
func (l *Limit) validate() error {
	var fault string
	switch {
	case l.Counter == "":
		fault = "it has no Counter"
	case !counter.ValidWindow(l.Window), l.Window == Month && cmp.Or(l.Kind, Fixed) != Fixed:
		fault = fmt.Sprintf("its Window is %v; want whole milliseconds from 1 second to 366 days, or Month if it is Fixed", l.Window)
	case min(l.Max, l.Burst, l.Cost) < 0, max(l.Max, l.Burst, l.Cost) > amount.Max:
		fault = "its Max, Burst and Cost must be from 0 to 9,000,000,000 units"
	case !slices.Contains([]Scope{"", ScopeGrant, ScopeSession, ScopePolicy, ScopeServer, ScopeGlobal}, l.Scope):
		fault = fmt.Sprintf("unknown scope %q", l.Scope)
	default:
		return nil
	}
	return fmt.Errorf("limit %q: %s", cmp.Or(l.Rule, l.Counter), fault)
}

func (l *Limit) isRefundable() bool { return l.Kind == "" || l.Kind == Fixed || l.Kind == Sliding }

// The terms of a [Limit]. Package store says what each means.
type (
	// An Amount is a cost or a maximum, in millionths. Write 10 as 10 * Unit.
	Amount = store.Amount
	// A Kind is a way to count.
	Kind = store.Kind
	// A Scope says who shares a counter.
	Scope = store.Scope
)

// Unit is the amount 1, and Month is the window of a calendar month.
const (
	Unit  = store.Unit
	Month = store.Month
)

// The kinds of limit.
const (
	Fixed      = store.Fixed      // Max in each window of the calendar
	Sliding    = store.Sliding    // Max in any interval of the window's length
	Bucket     = store.Bucket     // starts with Burst, and refills Max a window
	Concurrent = store.Concurrent // Max at a time; the window is the longest that a call may run
	Distinct   = store.Distinct   // Max different values in a window
)

// The scopes. All but ScopeGlobal lie within [Options.Server].
const (
	ScopeGrant   = store.ScopeGrant   // one caller
	ScopeSession = store.ScopeSession // one connection of a caller
	ScopePolicy  = store.ScopePolicy  // all callers under policies of one name
	ScopeServer  = store.ScopeServer  // all callers
	ScopeGlobal  = store.ScopeGlobal  // all callers of every server on the store
)
