package storetest

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callgate/callgate/store"
)

// commonRules hold for every kind.
var commonRules = []rule{
	{"max", "a counter admits exactly its Max, in exact millionths", allKinds, func(t *trial) {
		t.fill(3, t.charge("calls", unit, 3*unit))
		t.fill(10, t.charge("cents", 70_000, 700_000))
		t.refuse(t.charge("cents", 1, 700_000))
	}},

	{"wait", "a charge fits after the receipt's Wait, by the reservation's Time, and no sooner", allKinds, func(t *trial) {
		c := t.charge("c", unit, 2*unit)
		t.at(7*time.Minute + 123*time.Millisecond)
		receipt := t.fill(2, c)
		t.wantWait(receipt, 0, longestWait)
		t.now = t.now.Add(receipt.Wait - 2*margin)
		t.refuse(c)
		t.now = t.now.Add(2 * margin)
		t.admit(c)
	}},

	{"idle", "an idle counter is as good as new, and no better", allKinds, func(t *trial) {
		c := t.charge("c", unit, 2*unit)
		t.fill(2, c)
		t.at(5 * window)
		t.fill(2, c)
	}},

	{"refusal", "a refusal costs nothing", allKinds, func(t *trial) {
		t.fill(1, t.charge("c", 3*unit, 5*unit))
		t.fill(2, t.charge("c", unit, 5*unit))
	}},

	{"all_or_none", "Reserve makes all of the charges or none", allKinds, func(t *trial) {
		own, other := t.charge("own", unit, 3*unit), shared(t.charge("other", unit, 3*unit))
		full, sharedFull := t.charge("full", unit, unit), shared(t.charge("full", unit, unit))
		t.admit(own, full, other, sharedFull)
		for _, full := range []store.Charge{full, sharedFull} {
			t.refuse(full, own, other)
			t.refuse(own, full, other)
			t.refuse(other, own, full)
		}
		t.fill(2, own)
		t.fill(2, other)
	}},

	{"index", "a refusal names the charge that must wait longest, and the first in a tie", allKinds, func(t *trial) {
		free, short := t.charge("free", unit, 9*unit), t.charge("short", unit, unit)
		long := t.charge("long", unit, unit)
		long.Key.Window = 24 * window
		t.admit(short, long, shared(long))
		for _, charges := range [][]store.Charge{
			{short, long, free}, {free, long, short}, {short, shared(long), long}, {short, long, shared(long)},
		} {
			receipt := t.refuse(charges...)
			if receipt.Index != 1 {
				t.failf("got Index %d, want 1, for %s", receipt.Index, describe(t.reservation(charges...)))
			}
			t.wantWait(receipt, 12*window, 24*longestWait)
		}
	}},

	{"probe", "a probe gets the answer that a reservation would, and changes nothing", allKinds, func(t *trial) {
		c := t.charge("c", unit, 2*unit)
		for range 3 {
			t.probe(true, c, shared(c))
		}
		t.fill(2, shared(c))
		receipt := t.fill(2, c)
		t.wantWait(t.probe(false, c), receipt.Wait, receipt.Wait)
		t.at(receipt.Wait + margin) // no later, since any call may reclaim what has long expired
		t.probe(true, c)
		t.at(0)
		t.refuse(c)
	}},

	{"clock_back", "a time earlier than a counter's last charge restores nothing", allKinds, func(t *trial) {
		c := t.charge("c", unit, 2*unit)
		t.admit(c)
		t.at(-3 * time.Second)
		receipt := t.fill(1, c)
		t.at(-2 * window)
		later := receipt.Wait + 2*window - 3*time.Second
		t.wantWait(t.refuse(c), later, later)
		t.at(time.Second)
		t.refuse(c)
	}},

	{"changed_max", "what a counter has spent survives a change of Max", allKinds, func(t *trial) {
		t.fill(3, t.charge("c", unit, 3*unit))
		t.fill(2, t.charge("c", unit, 5*unit))
		t.refuse(t.charge("c", unit, 2*unit))
		t.fill(1, t.charge("c", unit, 6*unit))
	}},

	{"read", "Read returns what is spent, to a millionth, and how long until all of it is back", allKinds, func(t *trial) {
		c := t.charge("c", unit+1, 2*unit+2)
		t.read(c, 0, 0)
		t.fill(2, c)
		t.read(c, 2*unit+2, window)
		t.read(shared(c), 0, 0)
		t.at(window / 2)
		if t.kind == store.Bucket {
			t.read(c, unit+1, window/2)
		} else {
			t.read(c, 2*unit+2, window/2)
		}
		t.at(window)
		t.read(c, 0, 0)
		t.release(t.admit(c))
		t.read(c, 0, 0)
	}},

	{"unknown_kind", "an unknown Kind is answered with errors.ErrUnsupported, and nothing is charged", allKinds, func(t *trial) {
		known, unknown := t.charge("c", unit, unit), shared(t.charge("c", unit, unit))
		unknown.Key.Kind = "from-a-later-release"
		receipt, err := t.backend.Reserve(t.ctx, t.reservation(known, unknown))
		if receipt.Admitted || !errors.Is(err, errors.ErrUnsupported) {
			t.failf("got %+v and the error %v", receipt, err)
		}
		t.fill(1, known)
	}},

	{"keys", "different keys are different counters, whatever text they hold", allKinds, func(t *trial) {
		c := t.charge("c", unit, unit)
		keys := awkwardKeys(c.Key)
		for _, c.Key = range keys {
			t.admit(c)
		}
		for _, c.Key = range keys {
			t.refuse(c)
		}
	}},

	{"concurrency", "callers at the same moment are admitted exactly up to Max, all or none", allKinds, checkConcurrency},
}

// awkwardTexts returns texts that a careless encoding would confuse or choke on.
func awkwardTexts() []string {
	long := strings.Repeat("x", 1<<16)
	return []string{"k", "K", "k ", "k\x00", "\u00e9", "e\u0301", "\xfe", "\xff", "{}", "{k}", "*", "%", "'; --", "\r\n", long + "1", long + "2"}
}

// awkwardKeys returns keys that a careless encoding would confuse or choke on.
func awkwardKeys(base store.Key) []store.Key {
	keys := []store.Key{base}
	add := func(change func(*store.Key)) {
		key := base
		change(&key)
		keys = append(keys, key)
	}
	add(func(k *store.Key) { k.DryRun = true })
	add(func(k *store.Key) { k.Window += time.Millisecond })
	add(func(k *store.Key) { k.Scope = store.ScopePolicy })
	add(func(k *store.Key) { k.Per = "args.id" })
	if base.Kind != store.Fixed {
		add(func(k *store.Key) { k.Kind = store.Fixed })
	}
	for _, separator := range []string{"", ":", "/", "|", " ", "\x00"} {
		add(func(k *store.Key) { k.Owner, k.Counter = "a"+separator+"b", "c" })
		add(func(k *store.Key) { k.Owner, k.Counter = "a", "b"+separator+"c" })
		add(func(k *store.Key) { k.Counter, k.Owner = "x"+separator+"y", "z" })
		add(func(k *store.Key) { k.Counter, k.Owner = "x", "y"+separator+"z" })
	}
	for _, text := range awkwardTexts() {
		add(func(k *store.Key) { k.Counter = text })
		add(func(k *store.Key) { k.Server = text })
		add(func(k *store.Key) { k.Owner = text })
		add(func(k *store.Key) { k.Scope, k.Session = store.ScopeSession, text })
		add(func(k *store.Key) { k.Per, k.PerValue = "args.id", text })
	}
	return keys
}

// checkConcurrency has callers race for a shared counter, each with a counter of its own too.
func checkConcurrency(t *trial) {
	const callers, tries, room = 8, 20, 75
	own := func(caller int) store.Charge {
		c := t.charge("own", unit, tries*unit)
		c.Key.Owner = fmt.Sprint("caller ", caller)
		return c
	}
	var (
		wg       sync.WaitGroup
		total    atomic.Int64
		admitted [callers]int
		errs     [callers]error
	)
	for i := range callers {
		wg.Go(func() {
			for try := 0; try < tries && errs[i] == nil; try++ {
				r := t.reservation(own(i), shared(t.charge("shared", unit, room*unit)))
				r.Grant = own(i).Key.Owner
				var receipt store.Receipt
				receipt, errs[i] = t.backend.Reserve(t.ctx, r)
				if receipt.Admitted {
					admitted[i]++
					total.Add(1)
				}
			}
		})
	}
	wg.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		t.failf("unexpected error: %w", err)
	}
	if total.Load() != room {
		t.failf("%d of %d calls were admitted, want %d", total.Load(), callers*tries, room)
	}
	for i := range callers {
		t.fill(tries-admitted[i], own(i))
	}
}
