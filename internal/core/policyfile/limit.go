package policyfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/core/amount"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/syntax"
)

// Limit is a valid limit object, with its defaults filled in. Amounts are millionths.
type Limit struct {
	Rule, Reason         string
	Counter, Kind, Scope string
	Window               time.Duration
	Max, Burst, Cost     int64
	Per                  []*args.Path
	CostFrom             *args.Path
	Refund               bool // after a failure
	RefundOnSuccess      bool
	Zone                 string // for a fixed day, week or month that is not in UTC
	Conditions           []cond.Condition

	max syntax.Node // where to report a clash with another limit; absent if the limit is faulty
}

var (
	limitKeys = []string{
		"counter", "max", "window", "scope", "per", "increment", "increment_from",
		"kind", "burst", "refund", "conditions", "on_deny", "description",
	}
	rateLimitKeys = []string{"max", "window", "scope", "kind", "on_deny", "description"}
	kinds         = []string{counter.Fixed, counter.Sliding, counter.Bucket, counter.Concurrent, counter.Distinct}
	scopes        = []string{"grant", "session", "policy", "server", "global"}
	windowNames   = []string{"second", "minute", "hour", "day", "week", "month"}
	windowLengths = []time.Duration{time.Second, time.Minute, time.Hour, 24 * time.Hour, 7 * 24 * time.Hour, counter.Month}
)

// ParseLimit reads one limit object that stands alone.
func ParseLimit(rule string, src []byte) (Limit, error) {
	root, err := syntax.Parse(rule, src)
	if err != nil {
		return Limit{}, err
	}
	return new(Document).readLimit(root, rule), root.Err()
}

func (doc *Document) readLimit(n syntax.Node, rule string) Limit {
	o := described(n, limitKeys)
	l := readQuota(o, rule)
	name, burst, increment, refund := o.Need("counter"), o.Get("burst"), o.Get("increment"), o.Get("refund")
	l.Counter = name.Text()
	if name.Kind() == syntax.String && strings.TrimSpace(l.Counter) == "" {
		name.Errorf(`"counter" cannot be empty`)
	}
	l.Conditions = doc.readConditions(o.Get("conditions").Optional(), beforeCall)
	letExistsSeeDefaults(l.Conditions)
	l.Per = readPer(o.Get("per"))
	// A tenant's users have a grant each, and are meant to share the tenant's counter.
	if o.Get("scope").Absent() && l.Kind != counter.Distinct && slices.ContainsFunc(l.Per, func(p *args.Path) bool { return p.From(args.FromClaims) }) {
		l.Scope = "server"
	}
	l.CostFrom = readPath(o.Get("increment_from"), beforeCall)
	if l.CostFrom.From(args.FromGrant, args.FromToolName, args.FromWeekday, args.FromMemory) || l.CostFrom != nil && l.CostFrom.Text == "args" {
		o.Get("increment_from").Errorf(`"increment_from" needs a number, and %s is none`, l.CostFrom.Text)
	}
	if !increment.Absent() {
		o.Get("increment_from").Errorf(`give "increment" or "increment_from", not both`)
		l.Cost, _ = readAmount(increment, "increment", roundUp)
	}
	if refund.Kind() == syntax.String {
		l.RefundOnSuccess = strings.EqualFold(strings.TrimSpace(refund.Text()), "on_success")
		if !l.RefundOnSuccess {
			refund.Errorf(`"refund" must be true or false, or "on_success"`)
		}
	} else {
		l.Refund = refund.Bool()
	}
	if (l.Refund || l.RefundOnSuccess) && l.Kind != counter.Fixed && l.Kind != counter.Sliding {
		refund.Errorf(`"refund" is not for the kind %s`, l.Kind)
	}
	if l.Kind == counter.Distinct {
		checkDistinct(o, &l)
	}
	if !burst.Absent() {
		var ok bool
		switch l.Burst, ok = readAmount(burst, "burst", roundDown); {
		case l.Kind != counter.Bucket:
			burst.Errorf(`"burst" is only for "kind": "bucket"`)
		case ok && !l.max.Absent() && (l.Burst == 0) != (l.Max == 0):
			burst.Errorf(`a bucket's "burst" and "max" must both be more than 0`)
		}
	}
	return l
}

// readPer reads a path, or a list of them.
func readPer(n syntax.Node) (paths []*args.Path) {
	nodes := []syntax.Node{n}
	if n.Kind() == syntax.List {
		if nodes = n.Elements(); len(nodes) == 0 {
			n.Errorf(`"per" cannot be an empty list`)
		}
	}
	for _, node := range nodes {
		if path := readSinglePath(node, "per", beforeCall); path.From(args.FromMemory) {
			node.Errorf(misusedMemory)
		} else if path != nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// PerText returns the paths of "per" in one spelling.
func (l *Limit) PerText() string {
	var texts []string
	for _, path := range l.Per {
		texts = append(texts, path.Text)
	}
	return strings.Join(texts, ", ")
}

// NoteReads adds to r the arguments that the limit reads, and returns all of its paths.
func (l *Limit) NoteReads(r *args.Reads) []*args.Path {
	paths := append(slices.Clip(l.Per), l.CostFrom)
	for _, path := range paths {
		if path != nil && path.Steps == nil {
			r.AddPath(path, args.Presence) // "args" alone goes by what was sent
		} else {
			r.AddPath(path, args.Value)
		}
	}
	for c := range cond.Leaves(l.Conditions) {
		c.NoteReads(r)
		paths = append(append(paths, c.Places()...), c.From)
	}
	return paths
}

// Detach lets go of the file's text, which a limit would otherwise keep alive.
func (l *Limit) Detach() { l.max = syntax.Node{} }

const maxDistinct = 10_000

func checkDistinct(o syntax.Object, l *Limit) {
	if o.Get("per").Absent() {
		o.Get("kind").Errorf(`the kind distinct counts the different values of "per", which is missing`)
	}
	if l.Max > maxDistinct*amount.Unit || l.Max%amount.Unit != 0 {
		o.Get("max").Errorf(`the "max" of a distinct limit must be a whole number up to 10,000`)
	}
	for _, key := range []string{"increment", "increment_from"} {
		o.Get(key).Errorf(`%q is not for the kind distinct, where each value counts once`, key)
	}
}

func (l *Limit) setZone(zone *time.Location) {
	if zone != time.UTC && l.Kind == counter.Fixed && (l.Window == day || l.Window == 7*day || l.Window == counter.Month) {
		l.Zone = zone.String()
	}
}

// readQuota reads the keys that a limit and a rate_limit share.
func readQuota(o syntax.Object, rule string) Limit {
	l := newLimit(rule)
	l.Reason = o.Get("on_deny").Optional().Text()
	l.Scope = cmp.Or(o.Get("scope").Keyword("scope", scopes...), l.Scope)
	l.Window = readWindow(o.Need("window"))
	l.Kind = cmp.Or(o.Get("kind").Keyword("kind", kinds...), DefaultKind(l.Window))
	if l.Window == counter.Month && l.Kind != counter.Fixed {
		o.Get("window").Errorf(`the window "month" is only for the kind fixed; for %s give a length, such as "720h"`, l.Kind)
	}
	var ok bool
	l.Max, ok = readAmount(o.Need("max"), "max", roundDown)
	if ok && l.Window != 0 {
		l.max = o.Get("max")
	}
	l.Burst = l.Max
	return l
}

// DefaultKind returns the kind of a limit that names none. "10/minute" means in
// any minute, while "a day" is the calendar's.
func DefaultKind(window time.Duration) string {
	if window <= time.Hour {
		return counter.Sliding
	}
	return counter.Fixed
}

func newLimit(rule string) Limit {
	return Limit{Rule: rule, Kind: counter.Fixed, Scope: "grant", Cost: amount.Unit}
}

func readRateLimit(n syntax.Node, rule, name string) Limit {
	const forms = `"rate_limit" must look like "10/minute" or {"max": 10, "window": 60}`
	l := newLimit(rule)
	switch n.Kind() {
	case syntax.Map:
		l = readQuota(described(n, rateLimitKeys), rule)
		if l.Kind == counter.Distinct {
			n.Errorf(`the kind distinct needs "per", so write it under "limits"`)
		}
	case syntax.String:
		count, window, cut := strings.Cut(n.Text(), "/")
		d, isNumber := amount.ParseDecimal(strings.TrimSpace(count))
		if !cut || !isNumber {
			n.Errorf(forms)
			break
		}
		var inRange bool
		var err error
		if l.Max, _, inRange = d.Millionths(); !inRange {
			n.Errorf(outOfRange, "rate_limit")
		} else if l.Window, err = parseWindow(window); err != nil {
			n.Errorf("%v", err)
		} else {
			l.Kind, l.Burst, l.max = DefaultKind(l.Window), l.Max, n
		}
	default:
		n.Errorf(forms)
	}
	l.Counter = name
	return l
}

const outOfRange = "%q must be from 0 to 9,000,000,000"

// Beyond six decimals an amount is rounded the way that admits less.
const roundDown, roundUp = 0, 1

func readAmount(n syntax.Node, key string, rounding int64) (int64, bool) {
	if !n.Is(syntax.Number) {
		return 0, false
	}
	d, isNumber := amount.ParseDecimal(string(n.Number()))
	millionths, exact, inRange := d.Millionths()
	if !isNumber || !inRange {
		n.Errorf(outOfRange, key)
		return 0, false
	}
	if !exact {
		millionths += rounding
	}
	return millionths, true
}

func readWindow(n syntax.Node) (window time.Duration) {
	var err error
	switch n.Kind() {
	case syntax.String:
		window, err = parseWindow(n.Text())
	case syntax.Number:
		d, _ := amount.ParseDecimal(string(n.Number()))
		// Millionths of a second are microseconds. Out of range, they are 0 or too many.
		micros, _, _ := d.Millionths()
		window, err = checkWindow(time.Duration(micros)*time.Microsecond, string(n.Number()))
	default:
		n.Errorf(`"window" must be a name such as "minute", a number of seconds, or a duration such as "15m"`)
	}
	if err != nil {
		n.Errorf("%v", err)
	}
	return window
}

func parseWindow(text string) (time.Duration, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if i := slices.Index(windowNames, strings.TrimSuffix(word, "s")); i >= 0 {
		return windowLengths[i], nil
	}
	length, err := time.ParseDuration(word)
	if count, ok := strings.CutSuffix(strings.TrimSpace(text), "M"); ok && strings.Trim(count, "0123456789.") == "" {
		return 0, fmt.Errorf(`the window %s could be minutes or months; write "%sm" or "month"`, syntax.Quote(text), count[:min(len(count), 20)])
	}
	if err == nil {
		return checkWindow(length, word)
	}
	hint := syntax.Suggest(word, windowNames)
	if word != "" && word[0] >= '0' && word[0] <= '9' {
		hint = `want a name such as "day", a number of seconds without quotes, or a duration in h, m and s such as "48h"`
	}
	return 0, fmt.Errorf("unknown window %s; %s", syntax.Quote(text), hint)
}

func checkWindow(length time.Duration, text string) (time.Duration, error) {
	if length == counter.Month || !counter.ValidWindow(length) {
		return 0, fmt.Errorf("the window %s must be from 1 second to 366 days, in whole milliseconds", syntax.Quote(text))
	}
	return length, nil
}

// WindowName returns a window as a policy would write it.
func WindowName(window time.Duration) string {
	if i := slices.Index(windowLengths, window); i >= 0 {
		return windowNames[i]
	}
	return window.String()
}

// checkSharedCounters records a fault for each limit that gives a counter another max than it first had.
func checkSharedCounters(doc *Document) {
	type identity struct {
		counter, kind, scope, per string
		window                    time.Duration
	}
	first := map[identity]Limit{}
	for _, block := range doc.Blocks() {
		for _, l := range block.Limits {
			if l.max.Absent() || l.Counter == "" {
				continue
			}
			id := identity{counter: l.Counter, kind: l.Kind, scope: l.Scope, per: l.PerText(), window: l.Window}
			switch other, seen := first[id]; {
			case !seen:
				first[id] = l
			case other.Max != l.Max:
				l.max.Errorf(`the counter %s has "max" %s here but %s on line %d; limits that share a counter must agree`,
					syntax.Quote(l.Counter), amount.Format(l.Max), amount.Format(other.Max), other.max.Position().Line)
			}
		}
	}
}
