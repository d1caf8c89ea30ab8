package lint

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/vet/termtext"
)

var scalars = kinds{jsonval.String, jsonval.Number, jsonval.Bool}

// checkArguments reports the rules of a block that do not fit the values they read.
func (l *linter) checkArguments(b *policyfile.Block, tools []*tool) {
	needs := func(what string, anyOf ...jsonval.Kind) func(*tool, *argument) string {
		return func(_ *tool, a *argument) string { return a.need(what, anyOf...) }
	}
	for use, conditions := range b.Conditions() {
		l.checkConditions(use.Rule, conditions, tools)
	}
	for _, w := range b.Remember {
		l.checkPath(w.Rule, w.From, tools, needs("from", scalars...))
	}
	for _, limit := range b.Limits {
		l.checkPath(limit.Rule, limit.CostFrom, tools, needs("increment_from", jsonval.Number))
		for _, per := range limit.Per {
			if per.Text != "args" {
				l.checkPath(limit.Rule, per, tools, needs("per", scalars...))
			}
		}
	}
	for _, r := range b.Output {
		// A redaction also applies to JSON in text blocks, which no schema describes. So only a likely slip counts.
		if r.Path != nil && slices.ContainsFunc(tools, func(t *tool) bool { f := t.argument(r.Path).fault; return f != nil && f.meant != "" }) {
			l.checkPath(r.Name, r.Path, tools, nil)
		}
	}
}

func (l *linter) checkConditions(rule string, conditions []cond.Condition, tools []*tool) {
	for _, c := range single(conditions) {
		if isSpare(c, tools) {
			continue
		}
		l.checkPath(rule, c.From, tools, nil)
		l.checkPath(rule, c.Path, tools, func(t *tool, _ *argument) string {
			a := t.judgedBy(c)
			switch {
			case c.From.From(args.FromMemory):
				return a.need(c.Op+" with "+c.From.Text, scalars...)
			case c.From != nil:
				return misfitOfPair(c, a, t.argument(c.From))
			}
			return misfit(c, a)
		})
		if !l.faulty[rule] {
			l.checkValues(rule, c, tools)
		}
	}
}

// isSpare reports whether a condition from [single] has one of several "paths" that no tool has, and that does no harm.
// It does if it looks like a slip for an argument that the others leave out.
func isSpare(c cond.Condition, tools []*tool) bool {
	exists := func(p *args.Path) bool {
		return slices.ContainsFunc(tools, func(t *tool) bool {
			f := t.argument(p).fault
			return f == nil || f.check != UnknownArgument
		})
	}
	if exists(c.Path) || !slices.ContainsFunc(c.Paths, exists) {
		return false
	}
	return !slices.ContainsFunc(tools, func(t *tool) bool {
		meant := t.argument(c.Path).fault.meant
		return meant != "" && !slices.ContainsFunc(c.Paths, func(p *args.Path) bool { return nameOf(p) == meant })
	})
}

// checkPath reports a path that names nothing, or a value of a type that misfit objects to.
// A rule for many tools may well read an argument that only some of them have.
func (l *linter) checkPath(rule string, path *args.Path, tools []*tool, misfit func(*tool, *argument) string) {
	if path == nil {
		return
	}
	lacking := 0
	for _, t := range tools {
		a, problem := t.argument(path), ""
		switch {
		case a.fault != nil && a.fault.check == UnknownArgument:
			lacking++
		case a.fault != nil:
			problem = a.fault.message
		case misfit != nil:
			problem = misfit(t, a)
		}
		if problem != "" {
			l.faulty[rule] = true
			l.report(WrongType, rule, []*tool{t}, "%s", problem)
		}
	}
	if lacking < len(tools) {
		return
	}
	best := tools[max(slices.IndexFunc(tools, func(t *tool) bool { return t.argument(path).fault.meant != "" }), 0)]
	l.faulty[rule] = true
	l.report(UnknownArgument, rule, tools, "%s", best.argument(path).fault.message)
}

// need says that the argument has none of the kinds that something wants, or returns "".
func (a *argument) need(what string, anyOf ...jsonval.Kind) string {
	if a.kinds.allow(anyOf...) {
		return ""
	}
	problem := fmt.Sprintf("%s needs %v, but %s is %v", what, kinds(anyOf), a.path.Text, a.kinds)
	if a.kinds.allow(jsonval.List) && kindsOf(a.schema.Items()).allow(anyOf...) && what != "per" {
		problem += "; did you mean " + a.path.Text + "[*]?"
	}
	return problem
}

func misfit(c cond.Condition, a *argument) string {
	switch value := jsonval.Of(c.Value); c.Op {
	case "lt", "lte", "gt", "gte":
		return a.need(c.Op, jsonval.Number)
	case "regex", "under", "glob", "host_in", "links_in":
		return a.need(c.Op, jsonval.String)
	case "detect":
		return a.need(c.Op, jsonval.String, jsonval.Number, jsonval.List, jsonval.Object)
	case "max_size", "command_in":
		return a.need(c.Op, jsonval.String, jsonval.List)
	case "contains":
		items := kindsOf(a.schema.Items())
		switch {
		case value.Kind == jsonval.String && a.kinds.allow(jsonval.String):
		case !a.kinds.allow(jsonval.List):
			return fmt.Sprintf("%s is %v, which cannot contain %s", a.path.Text, a.kinds, kindNames[value.Kind])
		case !items.allow(value.Kind):
			return fmt.Sprintf("each element of %s is %v, never %s", a.path.Text, items, kindNames[value.Kind])
		}
		return ""
	}
	// A list may spell a value in several ways, so one of the right type is enough.
	var given []jsonval.Kind
	for _, value := range named(c) {
		given = append(given, jsonval.Of(value).Kind)
	}
	slices.Sort(given)
	if len(given) == 0 {
		return ""
	}
	return a.need(c.Op+" with "+brief(c.Value), slices.Compact(given)...)
}

func misfitOfPair(c cond.Condition, a, other *argument) string {
	switch c.Op {
	case "eq", "neq":
		if len(other.kinds) == 0 {
			return ""
		}
		return a.need(c.Op+" with "+other.path.Text, other.kinds...)
	case "in", "not_in":
		return other.need("the value_from of "+c.Op, jsonval.List)
	}
	return cmp.Or(a.need(c.Op, jsonval.Number), other.need(c.Op, jsonval.Number))
}

// named returns the values that a condition compares for equality.
func named(c cond.Condition) []any {
	switch {
	case c.From != nil:
	case c.Op == "eq", c.Op == "neq":
		return []any{c.Value}
	case c.Op == "in", c.Op == "not_in":
		return jsonval.Of(c.Value).List()
	}
	return nil
}

// checkValues reports a value that is in no tool's enum. A list may hold more
// than the enum does, unless it has nothing else or the extra looks like a slip.
func (l *linter) checkValues(rule string, c cond.Condition, tools []*tool) {
	values := named(c)
	var allowed []any
	for _, t := range tools {
		a := t.judgedBy(c)
		own := choices(a.schema)
		if a.fault == nil && own == nil {
			return
		}
		allowed = append(allowed, own...)
	}
	var unused []string
	for _, choice := range allowed {
		if text, ok := choice.(string); ok && !holdsValue(values, choice) && !slices.Contains(unused, text) {
			unused = append(unused, text)
		}
	}
	someKnown := slices.ContainsFunc(values, func(v any) bool { return holdsValue(allowed, v) })
	for _, value := range values {
		text := jsonval.Of(value).Text
		if holdsValue(allowed, value) || someKnown && (len(text) < 4 || nearest(text, unused) == "") {
			continue
		}
		l.faulty[rule] = true
		if c.Path.From(args.FromToolName) {
			l.report(UnknownTool, rule, nil, "the rule applies to no tool %s%s", brief(value), hint(text, unused))
		} else {
			l.report(UnknownValue, rule, tools, "the schema's enum for %s has no %s%s", c.Path.Text, brief(value), cmp.Or(hint(text, unused), offer(unused)))
		}
		return
	}
}

// brief returns a value of the policy as JSON, cut short for a message.
func brief(v any) string { return termtext.Shorten(string(jsonval.Encode(v)), 60) }
