package policyfile

import (
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/syntax"
)

// Entry is an element of require, deny_if or approve_if.
type Entry struct {
	Rule       string
	Conditions []cond.Condition // those that "after" stands for come first
	Reason     string
}

// A moment says when a rule is judged, and so whether it can read the result.
type moment bool

const beforeCall, afterCall moment = false, true

const misusedMemory = `a memory can be the "path" of exists, or the "value_from" of in and not_in, and nothing else`

func (doc *Document) readEntries(block syntax.Object, rule, key string, when moment) (entries []Entry) {
	for i, n := range block.Get(key).Optional().Elements() {
		o := described(n, entryKeys)
		onDeny, reason := o.Get("on_deny").Optional(), o.Get("reason").Optional()
		if !onDeny.Absent() {
			reason.Errorf(`"reason" is another name for "on_deny"; give only one`)
		}
		entry := Entry{Rule: element(rule+"/"+key, i), Reason: onDeny.Text() + reason.Text(), Conditions: doc.readAfter(o.Get("after").Optional())}
		conditions := o.Get("conditions").Optional()
		if o.Get("after").Optional().Absent() {
			conditions = o.Need("conditions")
		}
		entry.Conditions = append(entry.Conditions, doc.readConditions(conditions, when)...)
		if key != "require" {
			letExistsSeeDefaults(entry.Conditions)
		} else if conditions.Kind() == syntax.List && len(entry.Conditions) == 0 {
			conditions.Errorf(`"conditions" cannot be empty in require, where it would pass every call`)
		}
		entries, doc.Rules[entry.Rule] = append(entries, entry), n.Position()
	}
	return entries
}

func (doc *Document) readAfter(list syntax.Node) (conditions []cond.Condition) {
	for _, name := range nonEmpty(list, "after").Elements() {
		if declared := doc.declared(name, name.Text()); declared != nil {
			step := args.Step{Key: declared.Name, Index: args.ByKey}
			path := &args.Path{Text: "memory" + step.String(), Root: args.FromMemory, Steps: []args.Step{step}}
			c := cond.Condition{Path: path, Op: "exists", Value: true, Memory: declared}
			_ = c.Compile() // the value is valid
			conditions = append(conditions, c)
		}
	}
	return conditions
}

// nonEmpty returns the value of a key, and records a fault if it is an empty list.
func nonEmpty(list syntax.Node, key string) syntax.Node {
	if list.Kind() == syntax.List && len(list.Elements()) == 0 {
		list.Errorf("%q cannot be empty", key)
	}
	return list
}

// letExistsSeeDefaults is for rules that restrict. There, "exists" beside a test
// of the value is meant to spare calls that have no value, and a default is one.
func letExistsSeeDefaults(conditions []cond.Condition) {
	var tested []*args.Path
	for c := range cond.Leaves(conditions) {
		if c.Op != "exists" {
			tested = append(append(tested, c.Places()...), c.From)
		}
	}
	isTested := func(prefix *args.Path) bool {
		return slices.ContainsFunc(tested, func(p *args.Path) bool { return leadsThrough(p, prefix) })
	}
	for c := range cond.Leaves(conditions) {
		if c.Op == "exists" && c.Value == !c.Not && slices.ContainsFunc(c.Places(), isTested) {
			c.SeeDefaults()
		}
	}
}

// leadsThrough reports whether an argument is another, or lies inside it.
func leadsThrough(p, prefix *args.Path) bool {
	return p.From(args.FromArgs) && prefix.From(args.FromArgs) && len(p.Steps) >= len(prefix.Steps) && slices.Equal(p.Steps[:len(prefix.Steps)], prefix.Steps)
}

func (doc *Document) readConditions(list syntax.Node, when moment) (conditions []cond.Condition) {
	for _, n := range list.Elements() {
		conditions = append(conditions, doc.readCondition(n, when))
	}
	return conditions
}

func (doc *Document) readCondition(n syntax.Node, when moment) cond.Condition {
	o := n.Object(conditionKeys...)
	if !o.Get("any").Absent() {
		return doc.readAny(o, when)
	}
	path, value, from := o.Get("path"), o.Get("value"), o.Get("value_from")
	if o.Get("paths").Absent() {
		o.Need("path")
	} else {
		path.Errorf(`give "path" or "paths", not both`)
	}
	c := cond.Condition{
		Path:  readPath(path, when),
		Paths: readPaths(o.Get("paths"), when),
		Op:    readOperator(o.Need("op")),
		Value: value.Any(),
		From:  readSinglePath(from, "value_from", when),
		Not:   o.Get("not").Optional().Bool(),
	}
	switch {
	case c.Path.From(args.FromMemory) && c.Op != "exists":
		path.Errorf(misusedMemory)
	case c.From.From(args.FromMemory) && c.Op != "in" && c.Op != "not_in":
		from.Errorf(misusedMemory)
	case c.Path.From(args.FromArgs) && c.Path.Steps == nil && c.Op == "exists":
		path.Errorf("the arguments as a whole always exist, so it must name a key, as in args.name")
	case c.Path.From(args.FromMemory):
		c.Memory = doc.declared(path, c.Path.Steps[0].Key)
	case c.From.From(args.FromMemory):
		c.Memory = doc.declared(from, c.From.Steps[0].Key)
	case c.Path.From(args.FromWeekday) && cond.TakesValueFrom(c.Op):
		checkWeekdays(value)
	}
	switch {
	case from.Absent() && value.Absent():
		o.Need("value")
	case !from.Absent() && !value.Absent():
		from.Errorf(`give "value" or "value_from", not both`)
	case !from.Absent() && !cond.TakesValueFrom(c.Op):
		from.Errorf(`%s takes a "value", not "value_from"`, c.Op)
	case c.Op != "":
		if err := c.Compile(); err != nil {
			value.Errorf("%v", err)
		}
	}
	return c
}

func (doc *Document) readAny(o syntax.Object, when moment) (c cond.Condition) {
	for _, key := range conditionKeys {
		if key != "any" {
			o.Get(key).Errorf(`%q cannot stand beside "any"; put it in the conditions inside`, key)
		}
	}
	for leaf := range cond.Leaves(doc.readConditions(nonEmpty(o.Get("any"), "any"), when)) {
		c.Any = append(c.Any, *leaf)
	}
	return c
}

func readPaths(list syntax.Node, when moment) (paths []*args.Path) {
	for _, n := range nonEmpty(list, "paths").Elements() {
		switch path := readPath(n, when); {
		case path == nil:
		case path.From(args.FromMemory):
			n.Errorf(misusedMemory)
		case path.Text == "args", path.From(args.FromHour, args.FromWeekday):
			n.Errorf(`%s needs a condition of its own, with "path"`, path.Text)
		default:
			paths = append(paths, path)
		}
	}
	return paths
}

func readOperator(n syntax.Node) string {
	if n.Kind() == syntax.String {
		for _, op := range cond.Operators {
			if op != "in" && syntax.Negates(n.Text(), op) && !strings.EqualFold(n.Text(), "neq") {
				n.Errorf(`unknown operator %s; write "op": %q, "not": true`, syntax.Quote(n.Text()), op)
				return ""
			}
		}
	}
	return n.Keyword("operator", cond.Operators...)
}

// checkWeekdays records a fault for a day that time.weekday could never equal.
func checkWeekdays(value syntax.Node) {
	days := []syntax.Node{value}
	if value.Kind() == syntax.List {
		days = value.Elements()
	}
	for _, day := range days {
		if name := jsonval.Of(day.Any()).Text; !slices.Contains(args.Weekdays, name) {
			day.Errorf("unknown weekday %s; %s", syntax.Quote(name), syntax.Suggest(name, args.Weekdays))
		}
	}
}

func readPath(n syntax.Node, when moment) *args.Path {
	if !n.Is(syntax.String) {
		return nil
	}
	path, err := args.ParsePath(n.Text())
	if err != nil {
		n.Errorf("bad path %s: %v", syntax.Quote(n.Text()), err)
	}
	if path.From(args.FromResult) && when == beforeCall {
		n.Errorf(`there is no result yet when this rule is judged; rules on it stand under "result", "labels" or "remember"`)
	}
	return path
}

func readSinglePath(n syntax.Node, key string, when moment) *args.Path {
	path := readPath(n, when)
	if path != nil && path.HasStar() {
		n.Errorf("%q must name one value, so its path cannot have [*]", key)
	}
	return path
}
