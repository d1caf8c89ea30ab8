package callgate

import (
	"cmp"
	"context"
	"fmt"
	"time"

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
	owner, declared, err := g.declarations(ctx, name)
	var labels []memory.Item
	for _, d := range declared {
		labels, err = append(labels, memory.Item{Of: d, Label: true, Value: memory.Mark}), cmp.Or(err, owner.CanKeep(d))
	}
	if err == nil {
		err = owner.Write(ctx, labels)
	}
	if h := g.handlerOf(ctx); h != nil && err == nil {
		h.noteLabel(name)
	}
	return err
}

// Remember is [Guard.Label] for a policy's "remember": it vouches for values,
// such as an address that the user typed. They must be strings, numbers or
// booleans. With no values it notes only that the name holds something.
func (g *Guard) Remember(ctx context.Context, name string, values ...any) error {
	owner, declared, err := g.declarations(ctx, name)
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
	return owner.Write(ctx, items)
}

// Forget undoes [Guard.Label] and [Guard.Remember] for one name, as when a host
// has cleared the conversation. Unlike [Guard.Reset], it restores no quota.
func (g *Guard) Forget(ctx context.Context, name string) error {
	owner, declared, err := g.declarations(ctx, name)
	if err != nil {
		return err
	}
	var keys []store.Key
	for _, d := range declared {
		for _, fact := range append(owner.Facts(memory.Item{Of: d, Label: true}), owner.Facts(memory.Item{Of: d})...) {
			keys = append(keys, fact.Key)
		}
	}
	return g.store.Forget(ctx, keys)
}

// declarations returns the context's caller, and how its policies declare a name.
func (g *Guard) declarations(ctx context.Context, name string) (owner memory.Owner, found []*memory.Declaration, _ error) {
	caller, _ := CallerFrom(ctx)
	session, overHTTP := connectionOf(ctx)
	if err := g.findCaller(ctx, &caller, session); err != nil {
		return owner, nil, fmt.Errorf("callgate: %w", err)
	}
	for _, policy := range appendPolicies(nil, g.evaluator(), &caller) {
		for _, d := range policy.Memory {
			if d.Name == name {
				found = append(found, d)
			}
		}
	}
	if len(found) == 0 {
		return owner, nil, fmt.Errorf("callgate: the caller's policy declares no memory %q, or it is behind an evaluator that has no method Unwrap", name)
	}
	g.setOwner(&owner, &caller, g.opts.Now(), overHTTP)
	return owner, found, nil
}

// setOwner fills in how the store knows a caller.
func (g *Guard) setOwner(o *memory.Owner, caller *Caller, now time.Time, overHTTP bool) {
	o.Store, o.Server, o.DryRun, o.Volatile = g.store, g.opts.Server, g.opts.DryRun, g.opts.Store == nil
	o.Grant, o.Session, o.Now = caller.Grant, caller.Session, now
	o.Anyone = overHTTP && caller.Grant == "" && caller.Session == ""
}
