package redisstore

import (
	"context"
	"errors"
	"slices"

	"github.com/callgate/callgate"
)

// reserveAcross reserves batches that no one script can reach. It asks the
// others before it charges the first, so it has something to undo only when
// another call takes the room in between, or a node fails.
func (s *Store) reserveAcross(ctx context.Context, batches []batch, id [16]byte, probe bool) (callgate.Receipt, error) {
	// The caller's own counters go first: a charge that is undone there was in nobody else's way.
	if own := slices.IndexFunc(batches, batch.isCallers); own > 0 {
		batches[0], batches[own] = batches[own], batches[0]
	}
	verdict := callgate.Receipt{Admitted: true}
	for i, b := range slices.Backward(batches) {
		receipt, err := s.reserve(ctx, b, id, probe || i > 0 || !verdict.Admitted)
		if err != nil {
			return callgate.Receipt{}, err
		}
		verdict = stricter(verdict, receipt)
	}
	if probe || !verdict.Admitted {
		return verdict, nil
	}
	for i := 1; i < len(batches); i++ {
		if receipt, err := s.reserve(ctx, batches[i], id, false); !receipt.Admitted {
			// The refusal stands even if the undoing fails: an error could fail open.
			if undoErr := s.undo(ctx, batches[:i], id); err != nil {
				err = errors.Join(err, undoErr)
				return callgate.Receipt{}, err
			}
			return receipt, nil
		}
	}
	return verdict, nil
}

// undo gives the batches back, also when the caller has stopped waiting.
func (s *Store) undo(ctx context.Context, batches []batch, id [16]byte) (err error) {
	for _, b := range batches {
		err = errors.Join(err, s.release(context.WithoutCancel(ctx), b, id, randomName()))
	}
	return err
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
