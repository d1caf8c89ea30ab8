package storetest

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/store"
)

var memory = []store.Kind{store.KindMemory}

// fact returns a value in a set of one grant, to be held for a window.
func fact(name, value string) store.Fact {
	key := store.Key{Kind: store.KindMemory, Counter: name, Scope: store.ScopeGrant, Server: "server", Owner: "grant"}
	return store.Fact{Key: key, Value: value, For: window}
}

func (t *trial) remember(facts ...store.Fact) { t.rememberAs("grant", facts...) }

func (t *trial) rememberAs(grant string, facts ...store.Fact) {
	t.steps++
	lent := slices.Clone(facts)
	if err := t.backend.Remember(t.ctx, t.now, grant, lent); err != nil {
		t.failf("unexpected error: %w", err)
	}
	clear(lent)
}

// recall fails unless Held and Full come back as the facts have them, and Until too if they have one.
func (t *trial) recall(want ...store.Fact) {
	t.steps++
	got := slices.Clone(want)
	for i := range got {
		got[i].Held, got[i].Full, got[i].Until = !want[i].Held, !want[i].Full, start
	}
	if err := t.backend.Recall(t.ctx, t.now, got); err != nil {
		t.failf("unexpected error: %w", err)
	}
	for i, f := range want {
		if f.Held && f.Until.IsZero() && got[i].Until.After(t.now) {
			f.Until = got[i].Until
		}
		if g := got[i]; g != f {
			t.failf("got Held:%t Full:%t Until:%v, want Held:%t Full:%t Until:%v, for Value:%.40q Key:%.400s",
				g.Held, g.Full, g.Until, f.Held, f.Full, f.Until, f.Value, fmt.Sprintf("%#v", f.Key))
		}
	}
}

func (t *trial) forget(keys ...store.Key) {
	t.steps++
	if err := t.backend.Forget(t.ctx, keys); err != nil {
		t.failf("unexpected error: %w", err)
	}
}

func held(f store.Fact) store.Fact {
	f.Held = true
	return f
}

func full(f store.Fact) store.Fact {
	f.Full = true
	return f
}

var factRules = []rule{
	{"values", "a set holds exactly the values that it was given, and the empty value asks for any", memory, func(t *trial) {
		t.recall(fact("m", ""), fact("m", "k"))
		for _, text := range awkwardTexts() {
			t.recall(fact("m", text))
			t.remember(fact("m", text))
			t.recall(held(fact("m", text)), fact("other", text), held(fact("m", "")), fact("other", ""))
		}
	}},

	{"keys", "different keys are different sets, and one operation may have the sets of many owners", memory, func(t *trial) {
		var facts, want []store.Fact
		for i, key := range awkwardKeys(fact("m", "").Key) {
			if key.Kind == store.KindMemory && key.Window == 0 {
				f := store.Fact{Key: key, Value: fmt.Sprint("value ", i), For: window}
				facts, want = append(facts, f), append(want, held(f), store.Fact{Key: key, Value: "value 0", Held: i == 0})
			}
		}
		t.remember(facts...)
		t.recall(want...)
	}},

	{"expiry", "each value is held until For after it was last written, and no write shortens that", memory, func(t *trial) {
		a, b, brief := fact("m", "a"), fact("m", "b"), fact("m", "a")
		brief.For = time.Minute
		t.remember(a, b, brief)
		t.at(20 * time.Minute)
		t.remember(b, brief)
		t.at(window - time.Microsecond)
		t.recall(held(a), held(b))
		t.at(window)
		t.recall(a, held(b), held(fact("m", "")))
		t.at(window + 20*time.Minute)
		t.recall(a, b, fact("m", ""))
		t.remember(a)
		t.recall(held(a), b)
	}},

	{"until", "a fact that is held says until when, and the empty value until when anything is", memory, func(t *trial) {
		a, b, anything := held(fact("m", "a")), held(fact("m", "b")), held(fact("m", ""))
		t.remember(a)
		t.at(time.Minute + time.Microsecond)
		t.remember(b)
		a.Until, b.Until, anything.Until = start.Add(window), t.now.Add(window), t.now.Add(window)
		t.recall(a, b, anything, fact("m", "c"))
	}},

	{"full", "a set with 10,000 live values keeps and refreshes them, skips new ones, and is Full while it lacks one", memory, func(t *trial) {
		facts := make([]store.Fact, counter.MaxValues)
		for i := range facts {
			facts[i] = fact("m", fmt.Sprint(i))
		}
		first, last, extra := facts[0], facts[len(facts)-1], fact("m", "extra")
		t.remember(facts[:len(facts)-1]...)
		t.recall(held(first), last)
		t.remember(first, last, last)
		t.recall(full(held(last)), full(extra), fact("other", ""))
		t.at(10 * time.Minute)
		t.remember(extra)
		t.at(20 * time.Minute)
		t.remember(first)
		t.recall(full(held(last)), full(extra))
		t.at(window)
		t.recall(full(held(first)), full(last), full(extra))
		t.at(window + 10*time.Minute)
		t.recall(held(first), extra)
		t.remember(extra)
		t.recall(held(extra))
	}},

	{"forget", "Forget deletes the sets and counters that it is given, and no others", memory, func(t *trial) {
		var charges []store.Charge
		keys := []store.Key{fact("m", "").Key, fact("never written", "").Key}
		for _, t.kind = range slices.Concat(allKinds, distinct) {
			c := t.charge("c", unit, unit)
			charges, keys = append(charges, c), append(keys, c.Key)
			t.admit(c, shared(c))
		}
		t.remember(fact("m", "a"), fact("kept", "a"))
		t.forget(keys...)
		t.recall(fact("m", ""), fact("m", "a"), held(fact("kept", "a")))
		for _, c := range charges {
			c.Value = "another"
			t.admit(c)
			t.refuse(shared(c))
		}
	}},

	{"concurrency", "writers at the same moment lose none of one another's values", memory, func(t *trial) {
		const writers, each = 8, 10
		var (
			wg   sync.WaitGroup
			errs [writers]error
			want []store.Fact
		)
		for i := range writers * each {
			want = append(want, held(fact("m", fmt.Sprint(i))))
		}
		for i := range writers {
			wg.Go(func() {
				for f := range slices.Chunk(want[i*each:][:each], 1) {
					errs[i] = errors.Join(errs[i], t.backend.Remember(t.ctx, t.now, "grant", slices.Clone(f)))
				}
			})
		}
		wg.Wait()
		if err := errors.Join(errs[:]...); err != nil {
			t.failf("unexpected error: %w", err)
		}
		t.recall(want...)
	}},

	{"release_by_id", "releasing a concurrent charge that was released already, or was never made, does nothing", concurrent, func(t *trial) {
		c := t.charge("c", unit, 2*unit)
		r := t.admit(c)
		t.admit(c)
		t.release(r)
		t.release(r)
		t.release(t.reservation(c))
		t.fill(1, c)
	}},

	{"zone", "a fixed window with a Zone ends at Key.WindowEnd, also on a day of 23 hours", fixed, func(t *trial) {
		c := t.charge("c", unit, unit)
		c.Key.Window, c.Key.Zone = 24*time.Hour, "America/New_York"
		if _, err := time.LoadLocation(c.Key.Zone); err != nil {
			t.failf("the test needs time zones; import time/tzdata: %w", err)
		}
		t.now = time.Date(2030, time.March, 10, 5, 0, 0, 0, time.UTC) // midnight there
		t.wantWait(t.fill(1, c), 23*time.Hour, 23*time.Hour)
		t.now = t.now.Add(23*time.Hour - time.Microsecond)
		t.refuse(c)
		t.now = t.now.Add(time.Microsecond)
		t.release(t.admit(c))
		t.wantWait(t.fill(1, c), 24*time.Hour, 24*time.Hour)
	}},
}
