package eval

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/callgate/callgate/internal/core/amount"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/schema"
)

// Terms are the parts of a limit that only JSON can express: when it applies, what
// a call costs, and which of its counters the call meets.
type Terms struct {
	*policyfile.Limit
	PerText string
	Rules   *Rules // those that read the call for it; nil if it reads nothing
}

// TermsOf returns the terms of a limit that belongs to some rules.
func TermsOf(r *Rules, l *policyfile.Limit) *Terms {
	t := &Terms{Limit: l, PerText: l.PerText()}
	if l.CostFrom != nil || l.Per != nil || l.Conditions != nil {
		t.Rules = r
	}
	return t
}

// Applies reports whether a call is charged: unless the conditions are false.
func (t *Terms) Applies(in *args.Input) bool {
	return t.Conditions == nil || cond.All(t.Conditions, in, false) != jsonval.False
}

// CostOf returns the sum at CostFrom, in millionths. It fails unless that is the same valid amount in every version of the arguments.
func (t *Terms) CostOf(in *args.Input) (sum int64, valid bool) {
	if n, ok := t.CostFrom.Plain(in).(float64); ok {
		return int64(n) * amount.Unit, n >= 0
	}
	valid = true
	t.CostFrom.Visit(in, func(v jsonval.Value) {
		cost, ok := v.Cost()
		valid = valid && ok && sum+cost <= amount.Max
		if valid {
			sum += cost
		}
	})
	for _, other := range in.Others {
		cost, ok := t.CostOf(in.Version(other))
		valid = valid && ok && cost == sum
	}
	return sum, valid
}

// Value spells the values at Per as one text that no other values share. If one
// cannot choose a counter, or differs among the versions of the arguments, it returns its path.
func (t *Terms) Value(in *args.Input, c *Call) (text string, faulty *args.Path) {
	if c.Target == "resource" && in.Others != nil { // a client could get a fresh counter by a query or a fragment
		in = in.Version(map[string]any{"uri": BareURI(c.Name)})
		in.Sent = in.Args
	}
	for _, path := range t.Per {
		value, ok := spell(path, in, c)
		for _, other := range in.Others {
			again, valid := spell(path, in.Version(other), c)
			ok = ok && valid && again == value
		}
		switch {
		case !ok:
			return "", path
		case len(t.Per) == 1:
			return value, nil
		}
		text += fmt.Sprintf("%d:%s", len(value), value)
	}
	return text, nil
}

func spell(path *args.Path, in *args.Input, c *Call) (string, bool) {
	if path.Root != args.FromArgs || path.Steps != nil {
		return identity(path.Value(in), in.RoundsIntegers)
	}
	hash := sha256.New()
	ok := writeAll(hash, in.Sent, c.InputSchema(), in.RoundsIntegers, 0)
	return hex.EncodeToString(hash.Sum(nil)), ok
}

func identity(v jsonval.Value, roundsIntegers bool) (string, bool) {
	if roundsIntegers && v.Kind == jsonval.Number {
		v.Text = "" // integers that round to one float64 must not each get a counter
	}
	return v.Identity()
}

// writeAll writes a value in a form that does not depend on the order of keys,
// the spelling of numbers, or whether a default is written out.
func writeAll(w io.Writer, value any, s schema.Schema, roundsIntegers bool, depth int) (ok bool) {
	if doubted, is := value.(jsonval.Doubtful); is {
		value = doubted.Value
	}
	if object, is := value.(map[string]any); is && len(object) == 0 {
		value = map[string]any{} // no arguments are the same as empty ones
	}
	v := jsonval.Of(value)
	text, _ := identity(v, roundsIntegers)
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(v.Object())), func(key string) bool { return saysNothing(key, v.Object()[key], s) })
	fmt.Fprintf(w, "%d %d %q", v.Kind, len(v.List())+len(keys), text)
	ok = v.Kind != jsonval.Unknown && depth < args.MaxDepth
	for i, element := range v.List() {
		ok = ok && writeAll(w, element, s.Item(i), roundsIntegers, depth+1)
	}
	for _, key := range keys {
		fmt.Fprintf(w, "%q", key)
		ok = ok && writeAll(w, v.Object()[key], s.Property(key), roundsIntegers, depth+1)
	}
	return ok
}

// saysNothing reports whether an object with this member means the same as one without it.
func saysNothing(key string, member any, parent schema.Schema) bool {
	v, s := jsonval.Of(member), parent.Property(key)
	if v.Kind == jsonval.Null {
		return parent.Declares(key) && (s.Default() == nil || s.Excludes(jsonval.Null))
	}
	return parent.Declares(key) && jsonval.Equal(v, jsonval.Of(s.Default())) == jsonval.True
}

// BareURI returns a URI in one spelling, without its query and fragment.
func BareURI(text string) string {
	u, denial := ParseURI(text, false)
	if denial.Outcome != "" {
		return text // policies deny it
	}
	spellings := u.Spellings()
	return spellings[len(spellings)-1]
}
