package redisstore

import (
	"context"
	"errors"
	"slices"

	"github.com/callgate/callgate"
)

// reserveAll charges every batch or none. It asks the others before it charges
// the first, so it has something to undo only when another call takes the room
// in between, or a node fails.
func (s *Store) reserveAll(ctx context.Context, batches []batch, id [16]byte, probe bool) (callgate.Receipt, error) {
	// The caller's own counters go first: a charge that is undone there was in nobody else's way.
	if own := slices.IndexFunc(batches, batch.isCallers); own > 0 {
		batches[0], batches[own] = batches[own], batches[0]
	}
	var (
		verdict = callgate.Receipt{Admitted: true}
		failure error
	)
	for i, b := range slices.Backward(batches) {
		receipt, err := s.reserve(ctx, b, id, probe || i > 0 || !verdict.Admitted || failure != nil)
		if failure = errors.Join(failure, err); err == nil {
			verdict = stricter(verdict, receipt)
		}
	}
	switch {
	case !verdict.Admitted: // a refusal outranks an error, on which a guard may fail open
		return verdict, nil
	case failure != nil:
		return callgate.Receipt{}, failure
	}
	for i := 1; i < len(batches) && !probe; i++ {
		if receipt, err := s.reserve(ctx, batches[i], id, false); !receipt.Admitted {
			// What this fails to give back stays spent, which is safe.
			_ = s.release(context.WithoutCancel(ctx), batches[:i], id, randomName())
			return receipt, err
		}
	}
	return verdict, nil
}

func (b batch) isCallers() bool {
	scope := b.charges[0].Key.Scope
	return scope == callgate.ScopeGrant || scope == callgate.ScopeSession
}

// stricter returns the refusal with the longer wait, or the earlier charge in a tie.
func stricter(a, b callgate.Receipt) callgate.Receipt {
	if b.Wait > a.Wait || b.Wait == a.Wait && b.Index < a.Index {
		return b
	}
	return a
}
