package storetest

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/callgate/callgate/store"
)

var distinct = []store.Kind{store.Distinct}

// value returns a charge of a value to a distinct counter that admits that many.
func (t *trial) value(value string, most store.Amount) store.Charge {
	c := t.charge("c", unit, most*unit)
	c.Key.Per, c.Value = "args.repo", value
	return c
}

var distinctRules = []rule{
	{"max", "a distinct counter admits Max values, and a value that counts already always passes", distinct, func(t *trial) {
		for _, v := range []string{"a", "a", "b", "a", "b"} {
			t.admit(t.value(v, 2))
		}
		t.refuse(t.value("c", 2))
		t.admit(t.value("b", 1))
		t.admit(t.value("c", 3))
		t.refuse(t.value("d", 3))
	}},

	{"values", "different values count apart, whatever text they hold", distinct, func(t *trial) {
		texts := append(awkwardTexts(), "")
		for i, text := range texts {
			if i > 0 {
				t.refuse(t.value(text, store.Amount(i)))
			}
			t.admit(t.value(text, store.Amount(i+1)))
		}
	}},

	{"expiry", "a value counts until one window after its last use, and the wait is until enough have expired", distinct, func(t *trial) {
		t.admit(t.value("a", 2))
		t.at(10 * time.Minute)
		t.admit(t.value("b", 2))
		t.at(20 * time.Minute)
		t.admit(t.value("a", 2))
		t.wantWait(t.refuse(t.value("c", 2)), 50*time.Minute, 50*time.Minute)
		t.wantWait(t.refuse(t.value("c", 1)), window, window)
		t.at(70*time.Minute - time.Microsecond)
		t.refuse(t.value("c", 2))
		t.at(70 * time.Minute)
		t.admit(t.value("c", 2))
		t.refuse(t.value("b", 2))
	}},

	{"read", "Read returns how many values count, and how long the last of them does", distinct, func(t *trial) {
		t.read(t.value("a", 2), 0, 0)
		t.admit(t.value("a", 2))
		t.at(10 * time.Minute)
		t.admit(t.value("b", 2))
		t.read(t.value("a", 2), 2*unit, window)
		t.at(window)
		t.read(t.value("a", 2), unit, 10*time.Minute)
		t.at(window + 10*time.Minute)
		t.read(t.value("a", 2), 0, 0)
	}},

	{"release", "Release leaves a value that another call has used", distinct, func(t *trial) {
		r := t.admit(t.value("a", 1))
		t.admit(t.value("a", 1))
		t.release(r)
		t.refuse(t.value("b", 1))
	}},

	{"clock_back", "a value from a time before the last charge counts from that charge", distinct, func(t *trial) {
		t.admit(t.value("a", 2))
		t.at(-30 * time.Minute)
		t.admit(t.value("b", 2))
		t.at(window - time.Second)
		t.refuse(t.value("c", 2))
	}},

	{"all_or_none", "a value counts only if its whole reservation is admitted and is no probe", distinct, func(t *trial) {
		calls := t.charge("calls", unit, unit)
		calls.Key.Kind = store.Fixed
		t.admit(calls, shared(calls))
		t.refuse(t.value("a", 1), calls)
		t.refuse(t.value("a", 1), shared(calls))
		t.probe(true, t.value("a", 1))
		t.admit(t.value("b", 1))
		calls.Max, calls.Burst = 2*unit, 2*unit
		t.refuse(calls, shared(calls), t.value("a", 1))
		t.admit(calls, shared(calls))
	}},

	{"several_values", "the values that one reservation brings to a counter count together", distinct, func(t *trial) {
		t.refuse(t.value("a", 1), t.value("b", 1))
		t.admit(t.value("a", 3), t.value("b", 3))
		t.refuse(t.value("c", 3), t.value("a", 3), t.value("d", 3))
		t.admit(t.value("a", 3), t.value("e", 3), t.value("b", 3))
		t.refuse(t.value("c", 3))
	}},

	{"concurrency", "callers at the same moment get exactly Max values between them", distinct, func(t *trial) {
		const callers, values, room = 8, 30, 12
		var (
			wg       sync.WaitGroup
			admitted sync.Map
			errs     [callers]error
		)
		for i := range callers {
			wg.Go(func() {
				for try := 0; try < values && errs[i] == nil; try++ {
					value := fmt.Sprint((try + 4*i) % values)
					var receipt store.Receipt
					receipt, errs[i] = t.backend.Reserve(t.ctx, t.reservation(t.value(value, room), shared(t.value(value, values))))
					if receipt.Admitted {
						admitted.Store(value, true)
					}
				}
			})
		}
		wg.Wait()
		if err := errors.Join(errs[:]...); err != nil {
			t.failf("unexpected error: %w", err)
		}
		count := 0
		for value := range admitted.Range {
			t.admit(t.value(value.(string), 1), shared(t.value(value.(string), 1)))
			count++
		}
		if count != room {
			t.failf("%d values were admitted, want %d", count, room)
		}
		t.admit(shared(t.value("one more", room+1)))
	}},
}
