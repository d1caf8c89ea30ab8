package callgate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/callgate/callgate/store"
)

// Usage is what the store has for one caller.
type Usage struct {
	Counters []CounterUsage
	Memory   []MemoryUsage

	// Omitted has the rules of the limits that are not in Counters because they
	// count each per value apart. A store cannot list those values, so ask about a
	// call that has one.
	Omitted []string
}

// CounterUsage is the state of one counter.
type CounterUsage struct {
	Key        store.Key
	Rule       string // the limit, or the strictest of those that share the counter
	Spent, Max Amount // for a Bucket, Max is its Burst

	// ResetsIn is how long until all that was spent is back.
	ResetsIn time.Duration

	charge  store.Charge
	rounded bool // the key has a large integer rounded, as the proxy counts it
}

// MemoryUsage is the state of one name in a policy's memory.
type MemoryUsage struct {
	Name                 string
	Scope                Scope
	Labelled, Remembered bool // whether its label is set, and whether it holds values

	keys []store.Key
}

// Usage reports what a caller has spent and which labels it holds, and changes
// nothing. The caller is call.Caller, or is found as for [Guard.Do].
//
// Without call.Tool it covers every limit of the caller's JSON policies. With
// it, it covers the counters that this call would meet. Other evaluators name
// their limits only for a call that they allow. It works with any [Store], and
// takes up to about sixty probes for each counter, so keep it off a call's path.
func (g *Guard) Usage(ctx context.Context, call Call) (Usage, error) {
	j := g.newJournal()
	defer g.recycle(j)
	j.req = request{Call: call, ShowsOutput: true}
	g.begin(j)
	var u Usage
	c := &j.req.Call
	err := g.findCaller(ctx, &c.Caller, sessionID(ctx))
	if err == nil {
		err = g.listCounters(ctx, j, &u)
	}
	for i := 0; i < len(u.Counters) && err == nil; i++ {
		u.Counters[i].Spent, u.Counters[i].ResetsIn, err = g.store.Read(ctx, c.Time, u.Counters[i].charge)
	}
	if err == nil {
		u.Memory, err = g.memoryUsage(ctx, c)
	}
	if err != nil {
		return Usage{}, fmt.Errorf("callgate: reading usage: %w", err)
	}
	u.Counters = slices.DeleteFunc(u.Counters, func(c CounterUsage) bool { return c.rounded && c.Spent == 0 })
	return u, nil
}

// ResetOptions configures [Guard.Reset].
type ResetOptions struct {
	// Shared also clears the counters and memory that other callers share: those
	// with the scope policy, server or global. By default they are kept.
	Shared bool
}

// Reset clears the caller's own counters among those that [Guard.Usage] reports
// for the call. Without call.Tool it also forgets the caller's labels and
// remembered values. An approval that was used stays used.
//
// It returns what it cleared, as it was just before. It needs a [FactStore].
// The options may be nil.
func (g *Guard) Reset(ctx context.Context, call Call, opts *ResetOptions) (cleared Usage, _ error) {
	u, err := g.Usage(ctx, call)
	if err != nil {
		return Usage{}, err
	}
	mayClear := func(s Scope) bool { return s == ScopeGrant || s == ScopeSession || opts != nil && opts.Shared }
	var keys []store.Key
	for _, c := range u.Counters {
		if c.Spent > 0 && mayClear(c.Key.Scope) {
			cleared.Counters, keys = append(cleared.Counters, c), append(keys, c.Key)
		}
	}
	for _, m := range u.Memory {
		if call.Tool == "" && (m.Labelled || m.Remembered) && mayClear(m.Scope) {
			cleared.Memory, keys = append(cleared.Memory, m), append(keys, m.keys...)
		}
	}
	if err := g.store.Forget(ctx, keys); err != nil {
		return Usage{}, fmt.Errorf("callgate: resetting: %w", err)
	}
	cleared.Omitted = u.Omitted
	return cleared, nil
}

// limitsOf returns the limits of a journal's call, or with no tool all that are known. Some may come twice.
func (g *Guard) limitsOf(ctx context.Context, j *journal) (limits []Limit, _ error) {
	c, named := &j.req.Call, j.req.Call.Tool != ""
	// A JSON policy's limits are known even for a call that it would refuse.
	for _, e := range policiesOf(ctx, g.evaluator(), &c.Caller) {
		if p, ok := e.(*Policy); ok && named {
			plan, _ := p.plan(c)
			limits = append(limits, plan.Limits...)
		} else if ok {
			limits = append(limits, p.rules.Limits()...)
		}
	}
	if !named {
		return limits, nil
	}
	g.read(&j.req, &j.sent)
	err := g.evaluate(ctx, &j.req, &j.verdict)
	return append(limits, j.verdict.Limits...), err
}

func (g *Guard) listCounters(ctx context.Context, j *journal, u *Usage) error {
	limits, err := g.limitsOf(ctx, j)
	if err != nil {
		return err
	}
	positions := map[store.Key]int{}
	add := func(l *Limit, charge store.Charge, rounded bool) {
		found := CounterUsage{Key: charge.Key, Rule: l.Rule, Max: charge.Burst, charge: charge, rounded: rounded}
		if i, ok := positions[found.Key]; !ok {
			positions[found.Key], u.Counters = len(u.Counters), append(u.Counters, found)
		} else if found.Max < u.Counters[i].Max {
			u.Counters[i] = found
		}
	}
	for i := range limits {
		l := &limits[i]
		if err := l.validate(); err != nil {
			return err
		}
		var n line
		n.set(l)
		charge := g.appendCharges(nil, &j.req.Call.Caller, []line{n})[0]
		charge.Value = ""
		if charge.Key.Kind == Distinct || charge.Key.Per == "" {
			add(l, charge, false)
			continue
		}
		values := perValues(j, l)
		for i, value := range values {
			charge.Key.PerValue = value
			add(l, charge, i > 0)
		}
		if values == nil && !slices.Contains(u.Omitted, l.Rule) {
			u.Omitted = append(u.Omitted, l.Rule)
		}
	}
	return nil
}

// perValues returns the per value that a journal's call has for a limit, if it
// has one. A second follows where the proxy would round a large integer in it.
func perValues(j *journal, l *Limit) []string {
	c, v := &j.req.Call, &j.verdict
	if c.Tool == "" && !l.terms.Reads.Empty() || v.readFor(c, l) != nil {
		return nil
	}
	v.input.RoundsIntegers = false
	exact, faulty := l.terms.Value(&v.input, c.inputSchema)
	if faulty != nil {
		return nil
	}
	v.input.RoundsIntegers = true
	rounded, _ := l.terms.Value(&v.input, c.inputSchema)
	return slices.Compact([]string{exact, rounded})
}

func (g *Guard) memoryUsage(ctx context.Context, c *Call) (usage []MemoryUsage, _ error) {
	var facts []store.Fact
	declared := declaredFor(ctx, g.evaluator(), &c.Caller)
	for _, d := range declared {
		facts = append(facts, store.Fact{Key: g.memoryKey(&c.Caller, d, true)}, store.Fact{Key: g.memoryKey(&c.Caller, d, false)})
	}
	if len(facts) == 0 {
		return nil, nil
	}
	if err := g.store.Recall(ctx, c.Time, facts); err != nil {
		return nil, err
	}
	for i, d := range declared {
		label, values := facts[2*i], facts[2*i+1]
		at := slices.IndexFunc(usage, func(m MemoryUsage) bool { return m.keys[0] == label.Key })
		if at < 0 { // policies share a label, and each has its own values
			at, usage = len(usage), append(usage, MemoryUsage{Name: d.Name, Scope: Scope(d.Scope), Labelled: label.Held, keys: []store.Key{label.Key}})
		}
		m := &usage[at]
		m.Remembered, m.keys = m.Remembered || values.Held, append(m.keys, values.Key)
	}
	return usage, nil
}
