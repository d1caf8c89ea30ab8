package eval

import (
	"fmt"
	"slices"

	"github.com/callgate/callgate/internal/core/memory"
)

// About is what a guard must know of a JSON or Rego policy apart from any call.
// Policies embed it, which shows it to [AboutOf] without adding to their API.
type About struct{ info *Info }

// Info is the content of an [About].
type Info struct {
	Policy       any
	Name, Digest string
	Source       string // the name under which it was loaded
	Memory       []*memory.Declaration
}

// Describe returns the About for a policy to embed.
func Describe(info Info) About { return About{&info} }

func (a *About) about() *Info { return a.info }

// AboutOf describes a policy, or the policy that an evaluator embeds. For any other it returns nil.
func AboutOf(evaluator any) *Info {
	if e, ok := evaluator.(interface{ about() *Info }); ok {
		defer func() { _ = recover() }() // the embedded policy may be nil
		return e.about()
	}
	return nil
}

// CheckApart returns an error if two different policies would vouch for each
// other's values, although their authors did not give them one name to ask for that.
func CheckApart(a, b *Info) error {
	if a.Name != "" || b.Name != "" || a.Source != b.Source || a.Digest == b.Digest || !a.remembers() && !b.remembers() {
		return nil
	}
	shared := func(d *memory.Declaration) bool {
		return slices.ContainsFunc(b.Memory, func(other *memory.Declaration) bool {
			return other.Name == d.Name && (d.Remembered || other.Remembered)
		})
	}
	if a.remembers() && b.remembers() || slices.ContainsFunc(a.Memory, shared) {
		return fmt.Errorf(`two policies remember values under the name %q; give each a "name" of its own, or both the same to share the values`, a.Source)
	}
	return nil
}

func (i *Info) remembers() bool {
	return slices.ContainsFunc(i.Memory, func(d *memory.Declaration) bool { return d.Remembered })
}
