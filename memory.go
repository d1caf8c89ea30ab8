package callgate

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/store"
)

// Label sets a label for the caller, as a policy's "labels" would. Use it for
// what only a handler can know, such as that an issue's author is an outsider.
// If it fails, do not return what the label was meant to mark.
//
// The caller is that of the guarded handler whose context this is, or the one
// that [WithCaller] stored. The caller's policy must declare the name.
func (g *Guard) Label(ctx context.Context, name string) error {
	caller, declared, err := g.declarations(ctx, name)
	var labels []memory.Item
	for _, d := range declared {
		labels = append(labels, memory.Item{Of: d, Label: true, Value: memory.Mark})
	}
	if err == nil {
		err = g.write(ctx, &caller, g.opts.Now(), labels)
	}
	if log, ok := ctx.Value(labelLogKey{g}).(*labelLog); ok && err == nil {
		log.add(labels)
	}
	return err
}

// Remember is [Guard.Label] for a policy's "remember": it vouches for values,
// such as an address that the user typed. They must be strings, numbers or
// booleans. With no values it notes only that the name holds something.
func (g *Guard) Remember(ctx context.Context, name string, values ...any) error {
	caller, declared, err := g.declarations(ctx, name)
	if err != nil {
		return err
	}
	var items []memory.Item
	for _, d := range declared {
		if len(values) == 0 {
			items = append(items, memory.Item{Of: d, Value: memory.Mark})
		}
		for _, value := range values {
			spelled, ok := memory.Spell(jsonval.Of(value))
			if !ok {
				return fmt.Errorf("callgate: cannot remember a %T; want a string, a number or a boolean", value)
			}
			items = append(items, memory.Item{Of: d, Value: spelled})
		}
	}
	return g.write(ctx, &caller, g.opts.Now(), items)
}

// Forget undoes [Guard.Label] and [Guard.Remember] for one name, as when a host
// has cleared the conversation. Unlike [Guard.Reset], it restores no quota.
func (g *Guard) Forget(ctx context.Context, name string) error {
	caller, declared, err := g.declarations(ctx, name)
	if err != nil {
		return err
	}
	var keys []store.Key
	for _, d := range declared {
		keys = append(keys, g.memoryKey(&caller, d, true), g.memoryKey(&caller, d, false))
	}
	return g.store.Forget(ctx, keys)
}

// declarations returns the context's caller, and how its policies declare a name.
func (g *Guard) declarations(ctx context.Context, name string) (caller Caller, found []*memory.Declaration, _ error) {
	if !inUnjudgedHandler(ctx) {
		caller, _ = CallerFrom(ctx)
	}
	if err := g.findCaller(ctx, &caller, sessionID(ctx)); err != nil {
		return caller, nil, fmt.Errorf("callgate: %w", err)
	}
	found = slices.DeleteFunc(declaredFor(ctx, g.evaluator(), &caller), func(d *memory.Declaration) bool { return d.Name != name })
	if len(found) == 0 {
		return caller, nil, fmt.Errorf("callgate: the caller's policy declares no memory %q", name)
	}
	return caller, found, nil
}

// declaredFor returns the memory that a caller's policies declare.
func declaredFor(ctx context.Context, e Evaluator, caller *Caller) (declared []*memory.Declaration) {
	for _, policy := range policiesOf(ctx, e, caller) {
		if about := eval.AboutOf(policy); about != nil {
			declared = append(declared, eval.Declared(about)...)
		}
	}
	return declared
}

// memoryKey returns the key of a memory's label, or else of its remembered values.
func (g *Guard) memoryKey(caller *Caller, d *memory.Declaration, label bool) store.Key {
	k := store.Key{Kind: memory.Kind, Counter: d.Name, Scope: Scope(d.Scope)}
	g.locate(&k, caller, d.Policy)
	if d.AllServers {
		k.Scope, k.Server = scopeAllServers, ""
	}
	if !label {
		k.Per = d.ValuesPer
	}
	return k
}

// scopeAllServers is one grant on every server of the store.
const scopeAllServers Scope = "grant on all servers"

// write stores labels and values, in one round trip.
func (g *Guard) write(ctx context.Context, caller *Caller, now time.Time, items []memory.Item) error {
	if len(items) == 0 {
		return nil
	}
	facts := make([]store.Fact, len(items))
	for i, item := range items {
		facts[i] = store.Fact{Key: g.memoryKey(caller, item.Of, item.Label), Value: item.Value, For: item.Of.For}
	}
	if err := g.store.Remember(ctx, now, caller.Grant, facts); err != nil {
		return fmt.Errorf("writing memory: %w", err)
	}
	return nil
}

// A recaller reads the memory of a call's caller, for its policies.
type recaller struct {
	guard  *Guard
	call   *Call
	ignore []string // the labels that earlier rounds of this very call have set
}

func (r *recaller) Recall(ctx context.Context, entries []memory.Entry) error {
	if err := r.guard.recall(ctx, r.call, entries); err != nil {
		return err
	}
	for i := 0; r.ignore != nil && i < len(entries); i++ {
		if e := &entries[i]; e.Label && slices.Contains(r.ignore, e.Of.Name) {
			e.Held = false
		}
	}
	return nil
}

// recall fills in the store's answers, in one round trip.
func (g *Guard) recall(ctx context.Context, c *Call, entries []memory.Entry) error {
	facts := make([]store.Fact, 0, 8)
	for _, e := range entries {
		facts = append(facts, store.Fact{Key: g.memoryKey(&c.Caller, e.Of, e.Label), Value: e.Value})
	}
	err := g.store.Recall(ctx, c.Time, facts)
	for i := range entries {
		entries[i].Held, entries[i].Full = facts[i].Held, facts[i].Full
	}
	return err
}

// A labelLog gathers the labels that a handler sets, for its call's event.
type labelLog struct {
	mu     sync.Mutex
	labels []memory.Item
}

type labelLogKey struct{ guard *Guard }

func (l *labelLog) add(labels []memory.Item) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.labels = append(l.labels, labels...)
}

func (l *labelLog) items() []memory.Item {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.labels
}

// labelNames returns the names of the labels among some items, sorted.
func labelNames(items []memory.Item) (names []string) {
	for _, item := range items {
		if item.Label {
			names = append(names, item.Of.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
