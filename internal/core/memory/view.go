package memory

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/store"
)

const (
	// maxEntries bounds what one call may ask. Any further value is unknown.
	maxEntries = 20_000
	// fewEntries are searched in turn, and the rest through an index.
	fewEntries = 16
)

// A question asks whether a memory holds a value, or [Anything].
type question struct {
	of    *Declaration
	value string
}

// An entry is a question, and where its facts lie: first those of the label, if it asks for Anything, and then those of the values.
type entry struct {
	question
	labels, values, end int
}

// A View holds one call's questions and their answers. The zero View is empty.
type View struct {
	Owner

	// Own are the labels that earlier rounds of this very call have set. It is judged without them.
	Own []string

	entries  []entry
	answered int          // how many of the entries
	facts    []store.Fact // the questions as a store takes them
	index    map[question]int
}

// Reset empties the view, and keeps a little room for the next call.
func (v *View) Reset() {
	if len(v.entries) == 0 {
		return
	}
	if cap(v.entries) > 4*fewEntries {
		v.entries, v.facts, v.index = nil, nil, nil
	}
	clear(v.index)
	v.entries, v.facts, v.answered = v.entries[:0], v.facts[:0], 0
}

// Ask notes that a rule will ask whether a memory holds a value, or [Anything].
func (v *View) Ask(of *Declaration, value string) {
	n := len(v.entries)
	if value != Anything && n >= maxEntries || v.find(of, value) >= 0 {
		return
	}
	if n >= fewEntries {
		if v.index == nil {
			v.index = map[question]int{}
		}
		v.index[question{of, value}] = n
	}
	labels := len(v.facts)
	if value == Anything {
		v.facts = v.appendLabel(v.facts, of, Anything)
	}
	values := len(v.facts)
	v.facts = v.appendValue(v.facts, of, value, true)
	v.entries = append(v.entries, entry{question{of, value}, labels, values, len(v.facts)})
}

// AskNames notes that a rule will ask whether each of the memories holds anything.
func (v *View) AskNames(names []*Declaration) {
	for _, name := range names {
		v.Ask(name, Anything)
	}
}

// find returns the question's position, or -1.
func (v *View) find(of *Declaration, value string) int {
	for i := range min(len(v.entries), fewEntries) {
		if e := &v.entries[i]; e.of == of && e.value == value {
			return i
		}
	}
	if len(v.entries) > fewEntries {
		if i, ok := v.index[question{of, value}]; ok {
			return i
		}
	}
	return -1
}

// WasRead reports whether any question has been answered.
func (v *View) WasRead() bool { return v.answered > 0 }

// Assume gives one answer to all questions, without a store.
func (v *View) Assume(held bool) {
	for i := range v.facts {
		v.facts[i].Held = held
	}
	v.answered = len(v.entries)
}

// Recall answers the questions that were asked since the last time, in one round trip.
func (v *View) Recall(ctx context.Context) error {
	open := v.entries[v.answered:]
	if len(open) == 0 {
		return nil
	}
	for i := 0; v.Volatile && i < len(open); i++ {
		if e := &open[i]; e.value == Anything && (e.of.Labelled || !e.of.Remembered) && v.CanKeep(e.of) != nil {
			return ErrNoStore
		}
	}
	if err := v.Store.Recall(ctx, v.Now, v.facts[open[0].labels:]); err != nil {
		return fmt.Errorf("reading memory: %w", err)
	}
	v.answered = len(v.entries)
	return nil
}

// Holds answers a question that was asked before. A nil View knows nothing.
func (v *View) Holds(of *Declaration, value string) jsonval.Truth {
	if v == nil {
		return jsonval.Maybe
	}
	i := v.find(of, value)
	if i < 0 || i >= v.answered {
		return jsonval.Maybe
	}
	e := &v.entries[i]
	held := anyHeld(v.facts[e.values:e.end])
	if value != Anything {
		return held
	}
	facts := v.labelFacts(e)
	label := anyHeld(facts)
	switch {
	case of.EitherWay && len(facts) == 2 && facts[0].Held != facts[1].Held: // the grant's, and the session's
		label = jsonval.Maybe
	case of.Remembered && !of.Labelled:
		// The policy uses this name to permit, so another policy's label may restrict and no more.
		label = min(label, jsonval.Maybe)
	}
	return max(held, label)
}

// labelFacts returns what the store said of an entry's label, unless that is the call's own.
func (v *View) labelFacts(e *entry) []store.Fact {
	if slices.Contains(v.Own, e.of.Name) {
		return nil
	}
	return v.facts[e.labels:e.values]
}

// anyHeld is Maybe if no set holds its fact's value, but one may have skipped it.
func anyHeld(facts []store.Fact) (held jsonval.Truth) {
	for i := range facts {
		if facts[i].Held {
			return jsonval.True
		} else if facts[i].Full {
			held = jsonval.Maybe
		}
	}
	return held
}

// SetLabels returns each label that a policy read and found set, with the time when it ends.
func (v *View) SetLabels() map[string]time.Time {
	labels := map[string]time.Time{}
	for _, e := range v.entries[:v.answered] {
		for _, f := range v.labelFacts(&e) {
			if f.Held && !f.Until.Before(labels[e.of.Name]) {
				labels[e.of.Name] = f.Until
			}
		}
	}
	return labels
}

// SawUnset reports whether some policy asked for a label of this name, and none found it set.
func (v *View) SawUnset(name string) bool {
	_, isSet := v.SetLabels()[name]
	return !isSet && slices.ContainsFunc(v.entries[:v.answered], func(e entry) bool { return e.value == Anything && e.of.Name == name })
}
