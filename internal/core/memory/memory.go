// Package memory is a call's view of what earlier calls labelled and remembered.
// Policies first say what they will ask, so that the store is read only once.
package memory

import (
	"time"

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

	// EitherWay says that the rules may use the name to permit or to restrict. Its values
	// stay with the session, and a label that the session did not set is unknown.
	EitherWay bool

	Policy string // the name of the policy that declares it

	// Labelled and Remembered say how the policy itself writes it.
	Labelled, Remembered bool

	// ValuesPer sets the key of remembered values apart from that of the label, and
	// from other policies', which must not vouch for a value to this one.
	ValuesPer string
}

// Declare completes a declaration.
func Declare(d Declaration) *Declaration {
	d.ValuesPer = "remember:" + d.Policy
	return &d
}

// An Item names a label or a remembered value. They are kept apart because
// labels are shared among policies, and remembered values are not.
type Item struct {
	Of    *Declaration
	Label bool
	Value string // from [Spell], or Mark; when reading, Anything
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
