package storetest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/store"
)

var (
	session = []store.Kind{store.KindSession}
	bound   = []store.Kind{store.KindBound}

	errNoBound = errors.New("the store has no bound for each grant")
)

// valuesIn returns that many values for a set of a session.
func valuesIn(session, name string, count int) []store.Fact {
	facts := make([]store.Fact, count)
	for i := range facts {
		facts[i] = fact(name, fmt.Sprint(i))
		facts[i].Key.Scope, facts[i].Key.Session = store.ScopeSession, session
	}
	return facts
}

func labelIn(session string) store.Fact { return valuesIn(session, "label", 1)[0] }

// chargeIn returns a charge that fills a counter of a session.
func (t *trial) chargeIn(session string, kind store.Kind) store.Charge {
	c := t.charge("c", unit, unit)
	c.Key.Kind, c.Key.Scope, c.Key.Session = kind, store.ScopeSession, session
	return c
}

// wantUsed fails unless the grant uses that much of its bound, which it returns.
func (t *trial) wantUsed(counters, values int) store.Bound {
	t.steps++
	b, err := t.backend.Bound(t.ctx, t.now, "grant")
	switch {
	case err == nil && b.MaxCounters == 0:
		t.failf("%w", errNoBound)
	case err != nil || b.Counters != counters || b.Values != values:
		t.failf("Bound gave %+v and the error %v; want %d Counters and %d Values", b, err, counters, values)
	}
	return b
}

func (t *trial) wantFull(err error) {
	t.steps++
	if !errors.Is(err, store.ErrFull) {
		t.failf("got the error %v, want ErrFull", err)
	}
}

// fillCounters uses up the grant's counters with a label in each of many sessions.
func (t *trial) fillCounters(room int) {
	labels := make([]store.Fact, room)
	for i := range labels {
		labels[i] = labelIn(fmt.Sprint(i))
	}
	t.remember(labels...)
}

// fillValues uses up the grant's values, and returns how many sessions that took.
func (t *trial) fillValues(room int) (sessions int) {
	for ; room > 0; sessions++ {
		count := min(room, counter.MaxValues-1)
		t.remember(valuesIn(fmt.Sprint(sessions), "m", 1+count)...)
		room -= count
	}
	return sessions
}

var boundRules = []rule{
	{"forget", "a key of KindSession deletes all that its session has, and nothing else", session, func(t *trial) {
		var charges []store.Charge
		for _, kind := range slices.Concat(allKinds, distinct) {
			charges = append(charges, t.chargeIn("ends", kind))
		}
		for i := range 150 {
			c := t.chargeIn("ends", store.Fixed)
			c.Key.Per, c.Key.PerValue = "args.id", fmt.Sprint(i)
			charges = append(charges, c)
		}
		label := labelIn("ends")
		kept := []store.Fact{held(labelIn("other")), held(fact("label", "0")), held(label), held(label), held(label)}
		kept[2].Key.Server, kept[3].Key.Owner, kept[4].Key.DryRun = "other", "other", true
		t.admit(append(charges, t.chargeIn("other", store.Fixed))...)
		t.remember(append(valuesIn("ends", "m", 3), label)...)
		t.remember(kept...)

		t.forget(label.Key.WholeSession(), labelIn("never used").Key.WholeSession(), fact("label", "").Key.WholeSession())
		t.recall(slices.Concat(valuesIn("ends", "m", 3), []store.Fact{label}, kept)...)
		t.refuse(t.chargeIn("other", store.Fixed))
		for i := range charges {
			charges[i].Value = "another"
		}
		t.admit(charges...)
	}},

	{"used", "the bound counts what has a session or a per value, until that expires or is forgotten", bound, func(t *trial) {
		own, per := t.chargeIn("", store.Fixed), t.chargeIn("", store.Fixed)
		per.Key.Per, per.Key.PerValue = "args.id", "7"
		t.admit(own)
		t.remember(fact("m", "a"), fact("m", "b"))
		t.probe(true, per)
		t.wantUsed(0, 0)
		t.admit(per, t.chargeIn("a", store.Sliding))
		t.remember(slices.Concat(valuesIn("a", "m", 3), valuesIn("b", "m", 4), valuesIn("c", "m", 5), valuesIn("a", "m", 2))...)
		t.wantUsed(5, 2+3+4)
		t.forget(labelIn("a").Key.WholeSession())
		t.wantUsed(3, 3+4)
		t.forget(per.Key, valuesIn("b", "m", 1)[0].Key)
		t.wantUsed(1, 4)
		t.at(time.Minute)
		t.remember(valuesIn("d", "m", 2)...)
		t.at(window)
		t.wantUsed(1, 1)
		t.at(window + time.Minute)
		t.wantUsed(0, 0)
	}},

	{"counters", "a grant with MaxCounters gets ErrFull for a new one, and keeps the use of all else", bound, func(t *trial) {
		most := t.wantUsed(0, 0).MaxCounters
		old, fresh := t.chargeIn("old", store.Fixed), t.chargeIn("new", store.Fixed)
		old.Max, old.Burst = 9*unit, 9*unit
		t.admit(old)
		t.fillCounters(most - 1)
		_, err := t.backend.Reserve(t.ctx, t.reservation(old, fresh))
		t.wantFull(err)
		t.read(old, unit, window)
		t.admit(old, t.chargeIn("", store.Fixed))

		ofGrant, ofOldSession := fact("label", "0"), valuesIn("0", "label", 2)[1]
		t.wantFull(t.backend.Remember(t.ctx, t.now, "grant", []store.Fact{labelIn("new"), ofGrant, ofOldSession}))
		t.recall(labelIn("new"), held(ofGrant), held(ofOldSession))

		other := t.reservation(fresh)
		other.Grant, other.Charges[0].Key.Owner = "other", "other"
		t.expect(true, other)
		t.at(window)
		t.admit(fresh)
	}},

	{"values", "a grant with MaxValues skips new ones as a full set does, and can still set labels and be charged", bound, func(t *trial) {
		most := t.wantUsed(0, 0).MaxValues
		sessions := t.fillValues(most)
		t.wantUsed(sessions, most)
		more := valuesIn("more", "m", 2)
		t.remember(more...)
		t.recall(full(held(more[0])), full(more[1]))
		t.remember(labelIn("more"))
		t.recall(held(labelIn("more")))
		t.admit(t.chargeIn("more", store.Fixed))
		t.wantUsed(sessions+3, most)

		more[0].Key.Owner, more[1].Key.Owner = "other", "other"
		t.rememberAs("other", more...)
		t.recall(held(more[0]), held(more[1]))

		t.forget(labelIn("0").Key.WholeSession())
		next := valuesIn("next", "m", 2)
		t.remember(next...)
		t.recall(held(next[0]), held(next[1]))
	}},

	{"free", "a key of KindBound deletes what the grant's sessions have on one server, and frees the rest of its bound", bound, func(t *trial) {
		b, inSession, per := t.wantUsed(0, 0), t.chargeIn("0", store.Fixed), t.chargeIn("", store.Fixed)
		per.Key.Per, per.Key.PerValue = "args.id", "7"
		kept := []store.Fact{held(fact("label", "0")), held(labelIn("0")), held(labelIn("0")), held(labelIn("0"))}
		kept[1].Key.Server, kept[2].Key.DryRun, kept[3].Key.Owner = "other", true, "other"
		t.admit(inSession, per)
		t.remember(kept[:3]...)
		t.rememberAs("other", kept[3])
		t.fillCounters(b.MaxCounters - 4 - t.fillValues(b.MaxValues))
		t.wantUsed(b.MaxCounters, b.MaxValues)

		t.forget(inSession.Key.WholeBound())
		t.wantUsed(0, 0)
		t.recall(slices.Concat(kept, valuesIn("0", "m", 2), []store.Fact{labelIn("0"), labelIn("150")})...)
		t.refuse(per)
		t.admit(inSession)
		t.remember(valuesIn("new", "m", 3)...)
		t.forget(kept[1].Key.WholeSession(), kept[2].Key.WholeSession())
		t.wantUsed(2, 2)
	}},
}
