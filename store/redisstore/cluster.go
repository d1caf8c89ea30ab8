package redisstore

import (
	"context"
	"errors"
	"slices"

	"github.com/callgate/callgate/store"
)

// reserveAll charges every part or none. It asks the others before it charges
// the first, so it has something to undo only when another call takes the room
// in between, or a node fails.
func (s *Store) reserveAll(ctx context.Context, parts []part, probe bool) (store.Receipt, error) {
	// The caller's own counters are charged first, because a charge there that must be undone delays no other caller.
	if own := slices.IndexFunc(parts, part.isCallers); own > 0 {
		parts[0], parts[own] = parts[own], parts[0]
	}
	var (
		verdict = store.Receipt{Admitted: true}
		failure error
	)
	for i := range slices.Backward(parts) {
		receipt, err := s.reserve(ctx, &parts[i], probe || i > 0 || !verdict.Admitted || failure != nil)
		if err != nil {
			failure = errors.Join(failure, err)
			continue
		}
		verdict = stricter(verdict, receipt)
	}
	switch {
	case !verdict.Admitted: // a refusal outranks an error, on which a guard may fail open
		return verdict, nil
	case failure != nil:
		return store.Receipt{}, failure
	}
	for i := 1; i < len(parts) && !probe; i++ {
		if receipt, err := s.reserve(ctx, &parts[i], false); !receipt.Admitted {
			// What this fails to give back stays spent, which is safe.
			_ = s.release(context.WithoutCancel(ctx), parts[:i], randomName())
			return receipt, err
		}
	}
	return verdict, nil
}

func (p part) isCallers() bool {
	scope := p.charges[0].Key.Scope
	return scope == store.ScopeGrant || scope == store.ScopeSession
}

// stricter returns the refusal with the longer wait, or the earlier charge in a tie.
func stricter(a, b store.Receipt) store.Receipt {
	if b.Wait > a.Wait || b.Wait == a.Wait && b.Index < a.Index {
		return b
	}
	return a
}
