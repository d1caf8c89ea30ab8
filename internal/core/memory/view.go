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

// An Entry is a question to the store, with its answer.
type Entry struct {
	Item
	Held, Full bool
	Until      time.Time
	doubtful   bool
	facts      int // how many of the store's facts it takes
}

// A View holds one call's questions and their answers. The zero View is empty.
type View struct {
	Owner

	// Own are the labels that earlier rounds of this very call have set. It is judged without them.
	Own []string

	facts    []store.Fact // room for the questions as a store takes them
	entries  []Entry
	answered int
	index    map[Item]int
}

// Reset empties the view, and keeps a little room for the next call.
func (v *View) Reset() {
	if len(v.entries) == 0 {
		return
	}
	clear(v.entries)
	if cap(v.entries) > 4*fewEntries {
		v.entries, v.facts = nil, nil
	}
	v.entries, v.answered, v.index = v.entries[:0], 0, nil
}

// Ask notes that a rule will ask whether a memory holds a value, or [Anything].
func (v *View) Ask(of *Declaration, value string) {
	if value == Anything {
		v.add(Item{of, true, Anything})
	}
	if value == Anything || len(v.entries) < maxEntries {
		v.add(Item{of, false, value})
	}
}

// AskNames notes that a rule will ask whether each of the memories holds anything.
func (v *View) AskNames(names []*Declaration) {
	for _, name := range names {
		v.Ask(name, Anything)
	}
}

func (v *View) add(item Item) {
	if v.find(item) >= 0 {
		return
	}
	if len(v.entries) >= fewEntries {
		if v.index == nil {
			v.index = map[Item]int{}
		}
		v.index[item] = len(v.entries)
	}
	n := len(v.entries)
	v.entries = slices.Grow(v.entries, 1)[:n+1] // Reset leaves the spare entries zero. This is faster than append, which copies.
	v.entries[n].Item = item
}

// find returns the item's position, or -1. A label has no value to compare.
func (v *View) find(item Item) int {
	for i := range min(len(v.entries), fewEntries) {
		if e := &v.entries[i]; e.Of == item.Of && e.Label == item.Label && (item.Label || e.Value == item.Value) {
			return i
		}
	}
	if len(v.entries) > fewEntries {
		if i, ok := v.index[item]; ok {
			return i
		}
	}
	return -1
}

// Unanswered returns the questions that were asked since the last answers.
func (v *View) Unanswered() []Entry { return v.entries[v.answered:] }

// WasRead reports whether any question has been answered.
func (v *View) WasRead() bool { return v.answered > 0 }

// Answered says that all entries have been filled in.
func (v *View) Answered() { v.answered = len(v.entries) }

// Recall answers the questions that were asked since the last time, in one round trip.
func (v *View) Recall(ctx context.Context) error {
	open := v.Unanswered()
	if len(open) == 0 {
		return nil
	}
	v.facts = v.facts[:0]
	for i := range open {
		e := &open[i]
		if e.Label && (e.Of.Labelled || !e.Of.Remembered) {
			if err := v.CanKeep(e.Of); err != nil {
				return err
			}
		}
		before := len(v.facts)
		v.facts = v.appendFacts(v.facts, &e.Item, true)
		e.facts = len(v.facts) - before
	}
	if err := v.Store.Recall(ctx, v.Now, v.facts); err != nil {
		return fmt.Errorf("reading memory: %w", err)
	}
	facts := v.facts
	for i := range open {
		e := &open[i]
		for j := range facts[:e.facts] {
			f := &facts[j]
			e.Held, e.Full = e.Held || f.Held, e.Full || f.Full
			if f.Held && f.Until.After(e.Until) {
				e.Until = f.Until
			}
		}
		switch {
		case !e.Label:
		case slices.Contains(v.Own, e.Of.Name):
			e.Held = false
		case e.Of.EitherWay && e.facts == 2: // the grant's, and the session's
			e.doubtful = facts[0].Held != facts[1].Held
		}
		facts = facts[e.facts:]
	}
	v.Answered()
	return nil
}

// SetLabels returns each label that a policy read and found set, with the time when it ends.
func (v *View) SetLabels() map[string]time.Time {
	var labels map[string]time.Time
	for _, e := range v.entries[:v.answered] {
		if e.Label && e.Held {
			if labels == nil {
				labels = map[string]time.Time{}
			}
			labels[e.Of.Name] = e.Until
		}
	}
	return labels
}

// Holds answers a question that was asked before. A nil View knows nothing.
func (v *View) Holds(of *Declaration, value string) jsonval.Truth {
	held := v.answer(Item{of, false, value})
	switch {
	case value != Anything:
		return held
	case of.Remembered && !of.Labelled:
		// The policy uses this name to permit, so another policy's label may restrict and no more.
		return max(held, min(v.label(of), jsonval.Maybe))
	}
	return max(held, v.label(of))
}

// SawUnset reports whether some policy asked for a label of this name, and none found it set.
func (v *View) SawUnset(name string) (unset bool) {
	for _, e := range v.entries[:v.answered] {
		if e.Label && e.Of.Name == name {
			if e.Held {
				return false
			}
			unset = true
		}
	}
	return unset
}

func (v *View) label(of *Declaration) jsonval.Truth { return v.answer(Item{of, true, Anything}) }

func (v *View) answer(item Item) jsonval.Truth {
	if v == nil {
		return jsonval.Maybe
	}
	i := v.find(item)
	if i < 0 || i >= v.answered || v.entries[i].doubtful || !v.entries[i].Held && v.entries[i].Full {
		return jsonval.Maybe
	}
	return jsonval.Is(v.entries[i].Held)
}
