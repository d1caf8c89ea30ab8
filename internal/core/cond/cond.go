// Package cond compiles and evaluates the conditions of a policy.
package cond

import (
	"iter"
	"slices"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/shell"
)

// Operators lists the operators' names.
var Operators = []string{
	"eq", "neq", "lt", "lte", "gt", "gte", "in", "not_in",
	"regex", "contains", "exists", "under", "host_in", "max_size", "links_in", "detect", "glob", "command_in",
}

// TakesValueFrom reports whether an operator can compare with another value of the call.
func TakesValueFrom(op string) bool {
	return slices.Index(Operators, op) <= slices.Index(Operators, "not_in")
}

// A Condition compares the value at Path, or each of those at Paths, with Value
// or with the value at From. Or it has nothing but Any, and holds if one of those does.
// Once compiled it never changes, so rules and goroutines can share it.
type Condition struct {
	Path  *args.Path
	Paths []*args.Path
	Op    string
	Value any
	From  *args.Path
	Not   bool

	Any []Condition // none of them has Any itself

	// Memory is the declaration of the memory that Path or From names.
	Memory *memory.Declaration

	// Commands is the Value of command_in, once compiled.
	Commands shell.Entries

	// AllTools says that the condition stands in all_tools, and so meets tools that have none of its Paths.
	AllTools bool

	compiled
}

// Leaves yields the conditions in order, with each one that has Any replaced by those.
func Leaves(conditions []Condition) iter.Seq[*Condition] {
	return func(yield func(*Condition) bool) {
		for i := range conditions {
			leaves := conditions[i].Any
			if leaves == nil {
				leaves = conditions[i : i+1]
			}
			for j := range leaves {
				if !yield(&leaves[j]) {
					return
				}
			}
		}
	}
}

// Places returns Paths, or else Path alone. A condition with Any has none.
func (c *Condition) Places() []*args.Path {
	if c.Path != nil {
		return []*args.Path{c.Path}
	}
	return c.Paths
}

// Reads reports whether one of the condition's paths starts at one of the roots.
func (c *Condition) Reads(roots ...args.Root) bool {
	for i := range c.Any {
		if c.Any[i].Reads(roots...) {
			return true
		}
	}
	return c.Path.From(roots...) || c.From.From(roots...) ||
		slices.ContainsFunc(c.Paths, func(p *args.Path) bool { return p.From(roots...) })
}

// WantsHeld reports whether a condition on a memory comes true by what the memory holds, and not by what it lacks.
func (c *Condition) WantsHeld() bool { return (c.Op == "in" || c.Value == true) != c.Not }

// SeeDefaults makes "exists" true for a default too. It is for the loader.
func (c *Condition) SeeDefaults() { c.ignoresDefaults = false }

// NoteReads adds to r the arguments that the condition reads. It may judge only inputs that such an r has read.
func (c *Condition) NoteReads(r *args.Reads) {
	for i := range c.Any {
		c.Any[i].NoteReads(r)
	}
	use := args.Value
	switch {
	case c.ignoresDefaults:
		use = args.Presence
	case c.Memory == nil && slices.Contains([]string{"eq", "neq", "in", "not_in", "contains"}, c.Op):
		use = args.Whole
		r.AddKeys(c.Value)
	}
	r.AddPath(c.From, use)
	for _, p := range c.Places() {
		if c.Op == "detect" && p.Steps == nil {
			r.AddPath(p, args.Presence)
			continue
		}
		r.AddPath(p, use)
		if c.Paths != nil && c.Op != "exists" || c.Commands != nil {
			r.AddPath(p.Each(), use)
		}
	}
}
