package explain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/vet/stage"
	"github.com/callgate/callgate/store"
)

// A Scene is a call, and what is assumed around it.
type Scene struct {
	Call   stage.Call
	Time   time.Time
	Labels []string
	Values []Value
	Result any // what the handler returns, as for [stage.Result], or nil if that is not known
}

func (s Scene) assume(ctx context.Context, guard *callgate.Guard) (faults error) {
	add := func(flag string, err error) {
		if err != nil {
			faults = errors.Join(faults, fmt.Errorf("%s: %s", flag, strings.TrimPrefix(err.Error(), "callgate: ")))
		}
	}
	for _, label := range s.Labels {
		add("--label", guard.Label(ctx, label))
	}
	for _, v := range s.Values {
		add("--remember", guard.Remember(ctx, v.Memory, v.Value))
	}
	return faults
}

// A watchedStore notes the values that are remembered, which no event shows.
type watchedStore struct {
	callgate.Store
	remembered []Value
}

func (w *watchedStore) Remember(ctx context.Context, now time.Time, grant string, facts []store.Fact) error {
	for _, f := range facts {
		v := Value{f.Key.Counter, unspell(f.Value)}
		if isLabel := f.Key.Per == ""; !isLabel && !slices.Contains(w.remembered, v) {
			w.remembered = append(w.remembered, v)
		}
	}
	return w.Store.Remember(ctx, now, grant, facts)
}

// unspell reverses memory.Spell. It returns nil for memory.Mark.
func unspell(spelled string) any {
	rest, marked := strings.CutPrefix(spelled, "#")
	switch {
	case spelled == memory.Mark:
		return nil
	case !marked, strings.HasPrefix(rest, "#"):
		return rest
	case rest == "empty":
		return ""
	case rest == "true", rest == "false":
		return rest == "true"
	}
	number, ok := new(big.Rat).SetString(rest)
	if !ok {
		return rest
	}
	decimals, _ := number.FloatPrec()
	return json.Number(number.FloatString(decimals))
}
