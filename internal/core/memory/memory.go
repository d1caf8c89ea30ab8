// Package memory is a call's view of what earlier calls labelled and remembered.
// Policies first say what they will ask, so that the store is read only once.
package memory

import (
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// A Declaration is one name under a policy's "memory".
type Declaration struct {
	Name       string
	Scope      string
	AllServers bool
	For        time.Duration

	// SessionFor, if set, is how long a label also holds in the session that set it.
	SessionFor time.Duration

	Policy string // the name of the policy that declares it

	// Labelled and Remembered say how the policy itself writes it.
	Labelled, Remembered bool

	// ValuesPer sets the key of remembered values apart from that of the label, and
	// from other policies', which must not vouch for a value to this one.
	ValuesPer string

	label, values counter.Name
}

// Kind is the kind of counter that holds a memory.
const Kind = "memory"

// Declare completes a declaration.
func Declare(d Declaration) *Declaration {
	d.ValuesPer = "remember:" + d.Policy
	d.label = counter.NameOf(Kind, 0, d.Scope, d.Name, "", "")
	d.values = counter.NameOf(Kind, 0, d.Scope, d.Name, d.ValuesPer, "")
	return &d
}

// An Entry is a label or a remembered value, to be read or written.
type Entry struct {
	Item
	Held, Full bool // the store's answer
}

// An Item names a label or a remembered value. They are kept apart because
// labels are shared among policies, and remembered values are not.
type Item struct {
	Of    *Declaration
	Label bool
	Value string // from [Spell], or Mark; when reading, Anything
}

// Name returns the name of the counter that holds the item, unless all servers share that.
func (i *Item) Name() counter.Name {
	if i.Label {
		return i.Of.label
	}
	return i.Of.values
}

// Values that [Spell] never returns.
const (
	Anything = ""     // asks whether anything is held
	Mark     = "#set" // is written for a label, and for "remember" without "from"
)

// Spell returns a string, a number or a boolean as memory holds it.
func Spell(v jsonval.Value) (string, bool) {
	if v.Kind == jsonval.String {
		return SpellText(v.Text), true
	}
	return v.Identity()
}

// SpellText is [Spell] for a string.
func SpellText(text string) string {
	switch {
	case text == "":
		return "#empty"
	case text[0] == '#':
		return "#" + text // as in Identity
	}
	return text
}

const (
	// maxEntries bounds what one call may ask. Any further value is unknown.
	maxEntries = 20_000
	// fewEntries are searched in turn, and the rest through an index.
	fewEntries = 16
)

// A View holds one call's questions and their answers. The zero View is empty.
type View struct {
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
		v.entries = nil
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

// Unanswered returns the entries that the store must fill in.
func (v *View) Unanswered() []Entry { return v.entries[v.answered:] }

// Answered says that the store has filled in all entries.
func (v *View) Answered() { v.answered = len(v.entries) }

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
	if i < 0 || i >= v.answered || !v.entries[i].Held && v.entries[i].Full {
		return jsonval.Maybe
	}
	return jsonval.Is(v.entries[i].Held)
}
