package witness

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/shell"
)

// An atom says that a condition is surely true, if it permits, or else surely false.
// Either way a call passes more easily if the atom holds, and under [*] it must hold for each element.
type atom struct {
	*cond.Condition
	permits bool
	policy  *Policy
	key     string // atoms with one key give one answer, given the same memory
	grasp   grasp

	variable *variable
	index    int // among its variable's atoms
}

// These stand in place of an operator, for what a limit needs of a call.
const (
	opPer  = "(per)"  // the value can choose a counter
	opCost = "(cost)" // the value is a cost of at most Value millionths
)

// A grasp says what a sample tells of the other values in its region.
type grasp int

const (
	exact  grasp = iota // they all get its answer
	opaque              // nothing, unless the region has no other
	remote              // nothing, since the answer depends on more than the value
)

var comparisons = []string{"eq", "neq", "lt", "lte", "gt", "gte", "in", "not_in", "exists"}

// atoms returns the atoms of one of an entry's conditions, which are several if it has "any".
func (d *side) atoms(entry []cond.Condition, i int, permits bool) (atoms []*atom) {
	for c := range cond.Leaves(entry[i : i+1]) {
		atoms = append(atoms, d.newAtom(c, permits, entry))
	}
	return atoms
}

func (d *side) newAtom(c *cond.Condition, permits bool, entry []cond.Condition) *atom {
	s := d.scope
	a := &atom{Condition: c, permits: permits, policy: d.Policy}
	subject := d.textOf(c.Places()...)
	if c.Paths != nil { // which reads even one path otherwise
		subject = "each of " + subject
	}
	a.key = fmt.Sprintf("%s %s %s %t %t %t", subject, c.Op, jsonval.Encode(c.Value), c.Not, permits, c.AllTools && c.Paths != nil)
	if c.Memory == nil {
		a.key += d.textOf(c.From)
	}
	if c.Op == "exists" && !permits { // whether it sees a default depends on what the entry tests
		for other := range cond.Leaves(entry) {
			a.key += fmt.Sprint(" ", other.Op == "exists", d.textOf(other.Places()...), d.textOf(other.From))
		}
	}
	isResource := s.target == callgate.TargetResource
	isURI := isResource && slices.ContainsFunc(subjects(clause{a}), func(p *args.Path) bool {
		return p.Root == args.FromToolName || p.Root == args.FromArgs && (p.Steps == nil || p.Steps[0].Key == "uri")
	})
	constants := elements(c.Value)
	isList := jsonval.Of(c.Value).Kind == jsonval.List
	switch {
	case isResource && !isURI && c.Path.From(args.FromArgs) && (c.From == nil || c.Memory != nil): // It has no such argument.
	case isURI, c.Op == opPer, c.Op == opCost, c.From != nil && c.Memory == nil, c.Op == "exists" && c.Paths != nil,
		c.Reads(args.FromHour, args.FromWeekday) && s.basePolicy.doc.Zone.String() != s.nextPolicy.doc.Zone.String(),
		slices.ContainsFunc(c.Places(), hasLargeIndex):
		a.grasp = remote
	case c.Memory != nil:
	case !slices.Contains(comparisons, c.Op) && c.Op != "contains":
		a.grasp = opaque
	case isList && c.Op != "in" && c.Op != "not_in", slices.ContainsFunc(constants, isAwkward):
		a.grasp = remote
	case c.Op == "contains":
		a.grasp = opaque
	case hidesSamples(c):
		a.grasp = remote
	}
	switch {
	case isURI:
		subject = "tool.name"
	case c.Path.From(args.FromHour, args.FromWeekday):
		subject = "time"
	case c.Path.From(args.FromMemory): // whose names may differ between the policies
		subject = "memory"
	}
	s.variableFor(subject).add(a)
	return a
}

// textOf returns some paths as one text. Two policies give the same text only if they read the same values.
func (p *Policy) textOf(paths ...*args.Path) string {
	var texts []string
	for _, path := range paths {
		switch {
		case path.From(args.FromHour, args.FromWeekday):
			texts = append(texts, path.Text+" in "+p.doc.Zone.String())
		case path != nil:
			texts = append(texts, path.Text)
		}
	}
	slices.Sort(texts)
	return strings.Join(texts, ", ")
}

// hidesSamples reports whether a condition with "paths" may fail for a sample only because of the grant
// or the name, which every call has. A string can be sampled in place of one of those, and nothing else can.
func hidesSamples(c *cond.Condition) bool {
	always := slices.DeleteFunc(slices.Clone(c.Paths), func(p *args.Path) bool { return !p.From(args.FromGrant, args.FromToolName) })
	isNoString := func(constant any) bool { return jsonval.Of(constant).Kind != jsonval.String }
	return len(always) > 1 || len(always) == 1 && len(c.Paths) > 1 && slices.ContainsFunc(elements(c.Value), isNoString)
}

// elements returns the elements of a list, or any other value alone.
func elements(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}

// isAwkward reports whether a constant is a list, an object, or a number that not every handler reads alike.
func isAwkward(constant any) bool {
	v := jsonval.Of(constant)
	if v.Kind != jsonval.Number {
		return v.Kind >= jsonval.List
	}
	order, known := jsonval.Compare(v, jsonval.Value{Kind: jsonval.Number, Float: v.Float})
	return order != 0 || !known || math.Abs(v.Float) >= 1e15
}

// holds judges one version of a call. Held is the answer to whatever it asks of memory.
func (a *atom) holds(in args.Input, held bool) bool {
	in.Time = in.Time.In(a.policy.doc.Zone)
	switch {
	case a.Op == opPer:
		_, ok := a.Path.Value(&in).Identity()
		return ok || a.Path.Steps == nil
	case a.Op == opCost:
		room := a.Value.(int64)
		a.Path.Visit(&in, func(v jsonval.Value) {
			cost, ok := v.Cost()
			if room -= cost; !ok {
				room = -1
			}
		})
		return room >= 0
	case a.Memory != nil:
		in.Memory = new(memory.View)
		a.AskMemory(&in)
		in.Memory.Assume(held)
	}
	return a.Eval(&in, a.permits) == jsonval.Is(a.permits)
}

// wantsMatch reports whether the atom holds for the values that its constants describe, or for the others.
func (a *atom) wantsMatch() bool {
	return a.permits != a.Not != (a.Op == "neq" || a.Op == "not_in" || a.Op == "exists" && a.Value == false)
}

// implies reports whether b holds wherever a does, for a value whose region settles neither.
// It may say no when it is unsure.
func (c *comparison) implies(a, b *atom) bool {
	inner, outer := a, b
	if !a.wantsMatch() {
		inner, outer = b, a
	}
	switch {
	case a.Op == opCost && b.Op == opCost:
		return a.Value.(int64) <= b.Value.(int64) && a.policy.textOf(a.Path) == b.policy.textOf(b.Path)
	case a.wantsMatch() != b.wantsMatch(), (a.Memory == nil) != (b.Memory == nil):
		return false
	case a.Memory != nil && (a.From == nil) != (b.From == nil), a.Memory != nil && !c.holdsAllOf(outer.Memory, inner.Memory):
		return false
	case a.grasp == remote || b.grasp == remote:
		return a.key == b.key
	case a.Memory != nil:
		return true
	case a.Commands != nil && b.Commands != nil:
		return !slices.ContainsFunc(inner.Commands, func(e shell.Entry) bool {
			return !slices.ContainsFunc(outer.Commands, func(wider shell.Entry) bool { return c.admitsAllOf(wider, e) })
		})
	}
	return a.Op == b.Op && c.describesMore(a.Op, outer.Value, inner.Value)
}

// describesMore reports whether an operator matches with the outer value all that it matches with the inner one.
func (c *comparison) describesMore(op string, outer, inner any) bool {
	switch op {
	case "max_size":
		return jsonval.Of(outer).Float >= jsonval.Of(inner).Float
	case "glob", "detect":
		return len(without(elements(inner), elements(outer))) == 0
	case "under", "host_in", "links_in":
		// What matches a directory matches all below it, and what matches a new subdomain matches all.
		path, _ := args.ParsePath("args.value")
		test := cond.Condition{Path: path, Op: op, Value: outer}
		return test.Compile() == nil && !slices.ContainsFunc(elements(inner), func(e any) bool {
			sent := object{"value": c.matching(op, e)[0]}
			return test.Eval(&args.Input{Reading: args.Reading{Sent: sent, Args: sent}}, true) != jsonval.True
		})
	}
	return sameAs(outer)(inner)
}

// admitsAllOf reports whether the outer entry of command_in matches every command that the inner one does.
func (c *comparison) admitsAllOf(outer, inner shell.Entry) bool {
	switch {
	case !slices.Equal(outer.Run, inner.Run), !isSubset(inner.Options, outer.Options):
		return false
	case outer.Operands || inner.Operands:
		return outer.Operands
	}
	return isSubset(inner.Under, outer.Under) || outer.Under != nil && c.describesMore("under", plain(outer.Under), plain(inner.Under))
}

// without returns the values that are not among some others.
func without(values, others []any) []any {
	known := map[string]bool{}
	for _, other := range others {
		known[string(jsonval.Encode(other))] = true
	}
	return slices.DeleteFunc(slices.Clone(values), func(value any) bool { return known[string(jsonval.Encode(value))] })
}

func sameAs(value any) func(any) bool {
	text := string(jsonval.Encode(value))
	return func(other any) bool { return string(jsonval.Encode(other)) == text }
}
