package callgate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/store"
)

// Usage is what the store has for one caller.
type Usage struct {
	Counters []CounterUsage
	Memory   []MemoryUsage

	// Bound is how much the caller's grant has in the store through sessions and per
	// values, on all servers. At its MaxCounters, calls that need a new one are refused.
	Bound store.Bound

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

	rounded bool // the key has a large integer rounded, as the proxy counts it
}

// MemoryUsage is the state of one name in a policy's memory.
type MemoryUsage struct {
	Name                 string
	Scope                Scope
	Labelled, Remembered bool // whether its label is set, and whether it holds values

	// EndsIn is how long until the label ends.
	EndsIn time.Duration

	keys []store.Key
}

// Usage reports what a caller has spent and which labels it holds, and changes
// nothing. The caller is call.Caller, or is found as for [Guard.Do].
//
// Without call.Tool it covers every limit of the caller's JSON policies. With
// it, it covers the counters that this call would meet. Other evaluators name
// their limits only for a call that they allow. It asks the store about each counter
// in turn, so keep it off a call's path.
func (g *Guard) Usage(ctx context.Context, call Call) (Usage, error) {
	r := g.newDirectRequest(ctx, &call)
	defer r.free()
	u, err := r.usage(ctx)
	if err != nil {
		return Usage{}, fmt.Errorf("callgate: reading usage: %w", err)
	}
	return u, nil
}

func (r *request) usage(ctx context.Context) (u Usage, err error) {
	if refusal := r.identify(ctx); refusal != nil {
		return u, refusal.err
	}
	if err := r.listCounters(ctx, &u); err != nil {
		return u, err
	}
	for i := range u.Counters {
		c := &u.Counters[i]
		if c.Spent, c.ResetsIn, err = r.guard.store.Read(ctx, r.call.Time, c.Key); err != nil {
			return u, err
		}
	}
	u.Counters = slices.DeleteFunc(u.Counters, func(c CounterUsage) bool { return c.rounded && c.Spent == 0 })
	if u.Memory, err = r.memoryUsage(ctx); err != nil {
		return u, err
	}
	u.Bound, err = r.guard.store.Bound(ctx, r.call.Time, r.call.Caller.Grant)
	return u, err
}

// ResetOptions configures [Guard.Reset].
type ResetOptions struct {
	// Shared also clears the counters and memory that other callers share: those
	// with the scope policy, server or global. By default they are kept.
	Shared bool

	// DryRun clears nothing, and returns what would be cleared.
	DryRun bool
}

// Reset clears the caller's own counters among those that [Guard.Usage] reports
// for the call. An approval that was used stays used.
//
// Without call.Tool it also forgets the caller's labels and remembered values, and
// all that its session has. If the caller has no session, that goes for every session
// of its grant on this server, also those that are open, and the grant's bound is freed.
//
// It returns what it cleared, as it was just before. The options may be nil.
func (g *Guard) Reset(ctx context.Context, call Call, opts *ResetOptions) (Usage, error) {
	if opts == nil {
		opts = &ResetOptions{}
	}
	r := g.newDirectRequest(ctx, &call)
	defer r.free()
	u, err := r.usage(ctx)
	mayClear := func(s Scope) bool { return s == ScopeGrant || s == ScopeSession || opts.Shared }
	cleared := Usage{Omitted: u.Omitted}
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
	switch session := g.sessionKey(&r.call.Caller); {
	case call.Tool != "":
	case session.Session != "":
		keys = append(keys, session)
	default:
		cleared.Bound, keys = u.Bound, append(keys, session.WholeBound())
	}
	if err == nil && !opts.DryRun {
		err = g.store.Forget(ctx, keys)
	}
	if err != nil {
		return Usage{}, fmt.Errorf("callgate: resetting: %w", err)
	}
	return cleared, nil
}

// EndSession frees what only one session of a caller could read: its counters, its
// labels and its remembered values. The adapters call it. Do so yourself if you name
// sessions in [Caller], but only once no further call can come with that name.
func (g *Guard) EndSession(ctx context.Context, caller Caller) error {
	if caller.Session == "" {
		return nil
	}
	if err := g.store.Forget(ctx, []store.Key{g.sessionKey(&caller)}); err != nil {
		return fmt.Errorf("callgate: ending a session: %w", err)
	}
	return nil
}

// sessionKey stands for all that the caller's session has in the store.
func (g *Guard) sessionKey(caller *Caller) store.Key {
	return store.Key{Kind: store.KindSession, Server: g.opts.Server, Owner: caller.Grant, Session: caller.Session, DryRun: g.opts.DryRun}
}

// knownLimits returns the limits of the call, or with no tool all that are known. Some may come twice.
func (r *request) knownLimits(ctx context.Context) (limits []Limit, _ error) {
	c := &r.call
	// A JSON policy's limits are known even for a call that it would refuse.
	for _, info := range appendPolicies(nil, r.guard.evaluator(), &c.Caller) {
		if p, ok := info.Policy.(*Policy); ok && c.Tool != "" {
			limits = append(limits, p.plan(c.Target, c.Tool, false).Limits...)
		} else if ok {
			limits = append(limits, p.rules.Limits()...)
		}
	}
	if c.Tool == "" {
		c.readInto(&r.reading)
		r.reading.Guard = &r.shared
		return limits, nil
	}
	r.read()
	err := r.evaluate(ctx)
	return append(limits, r.decision.Limits...), err
}

func (r *request) listCounters(ctx context.Context, u *Usage) error {
	limits, err := r.knownLimits(ctx)
	if err != nil {
		return err
	}
	positions := map[store.Key]int{}
	add := func(l *Limit, charge store.Charge, rounded bool) {
		found := CounterUsage{Key: charge.Key, Rule: l.Rule, Max: charge.Burst, rounded: rounded}
		if i, ok := positions[found.Key]; !ok {
			positions[found.Key], u.Counters = len(u.Counters), append(u.Counters, found)
		} else if found.Max < u.Counters[i].Max {
			u.Counters[i] = found
		}
	}
	for i := range limits {
		l := &limits[i]
		var charge store.Charge
		l.setCharge(&charge, &r.shared.Memory.Owner)
		charge.Value = ""
		if charge.Key.Kind == Distinct || charge.Key.Per == "" {
			add(l, charge, false)
			continue
		}
		values := r.perValues(l.terms)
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

// perValues returns the per value that the call has for a limit, if it has one.
// A second follows where the proxy would round a large integer in it.
func (r *request) perValues(t *eval.Terms) []string {
	read, err := r.reading.Read(t.Rules)
	if err != nil || r.call.Tool == "" && slices.ContainsFunc(t.Per, func(p *args.Path) bool { return p.From(args.FromArgs) }) {
		return nil
	}
	in := *read
	exact, faulty := t.Value(&in, &r.reading)
	if faulty != nil {
		return nil
	}
	in.RoundsIntegers = true
	rounded, _ := t.Value(&in, &r.reading)
	return slices.Compact([]string{exact, rounded})
}

// declared returns the memory that the caller's policies declare.
func (r *request) declared() (declared []*memory.Declaration) {
	for _, policy := range appendPolicies(nil, r.guard.evaluator(), &r.call.Caller) {
		declared = append(declared, policy.Memory...)
	}
	return declared
}

func (r *request) memoryUsage(ctx context.Context) (usage []MemoryUsage, _ error) {
	owner := &r.shared.Memory.Owner
	for _, d := range r.declared() {
		labels := owner.Facts(memory.Item{Of: d, Label: true})
		facts := slices.Concat(labels, owner.Facts(memory.Item{Of: d}))
		if err := r.guard.store.Recall(ctx, owner.Now, facts); err != nil {
			return nil, err
		}
		at := slices.IndexFunc(usage, func(m MemoryUsage) bool { return m.keys[0] == facts[0].Key })
		if at < 0 { // policies share a label, and each has its own values
			at, usage = len(usage), append(usage, MemoryUsage{Name: d.Name, Scope: Scope(d.Scope)})
		}
		m := &usage[at]
		for i, f := range facts {
			switch {
			case f.Held && i < len(labels):
				m.Labelled, m.EndsIn = true, max(m.EndsIn, f.Until.Sub(owner.Now))
			case f.Held:
				m.Remembered = true
			}
			m.keys = append(m.keys, f.Key)
		}
	}
	return usage, nil
}
