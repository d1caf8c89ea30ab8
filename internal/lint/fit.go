package lint

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/callgate/callgate/internal/args"
	"github.com/callgate/callgate/internal/cond"
	"github.com/callgate/callgate/internal/jsonfile"
	"github.com/callgate/callgate/internal/jsonval"
	"github.com/callgate/callgate/internal/policyfile"
	"github.com/callgate/callgate/internal/schema"
)

// checkArguments reports the rules of a block that do not fit the arguments they read.
func (l *linter) checkArguments(b *policyfile.Block, tools []*tool) {
	for _, e := range entriesOf(b) {
		for _, c := range e.Conditions {
			l.checkPath(e.Rule, c.From, tools, nil)
			l.checkPath(e.Rule, c.Path, tools, func(t *tool, a *argument) string {
				if c.From != nil {
					return misfitOfPair(c, a, t.argument(c.From))
				}
				return misfit(c, a)
			})
			if !l.faulty[e.Rule] {
				l.checkValues(e.Rule, c, tools)
			}
		}
	}
	for _, limit := range b.Limits {
		l.checkPath(limit.Rule, limit.CostFrom, tools, func(_ *tool, a *argument) string {
			return a.need("increment_from", jsonval.Number)
		})
		l.checkPath(limit.Rule, limit.Per, tools, func(_ *tool, a *argument) string {
			return a.need("per", jsonval.String, jsonval.Number, jsonval.Bool)
		})
	}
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
	best := tools[0]
	if key := path.Steps[0].Key; len(tools) > 1 {
		i := slices.IndexFunc(tools, func(t *tool) bool { return hint(key, schema.Of(t.Input()).Names()) != "" })
		best = tools[max(i, 0)]
	}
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
	case "regex", "under", "host_in":
		return a.need(c.Op, jsonval.String)
	case "max_size":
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
	if slices.Sort(given); len(given) == 0 {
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
		a := t.argument(c.Path)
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
		if holdsValue(allowed, value) || someKnown && (len(text) < 4 || jsonfile.Nearest(text, unused) == "") {
			continue
		}
		l.faulty[rule] = true
		l.report(UnknownValue, rule, tools, "the schema's enum for %s has no %s%s", c.Path.Text, brief(value), cmp.Or(hint(text, unused), offer(unused)))
		return
	}
}

// brief returns a value of the policy as JSON, cut short for a message.
func brief(v any) string {
	const most = 60
	text := []rune(string(jsonval.Encode(v)))
	if len(text) > most {
		return string(text[:most]) + "..."
	}
	return string(text)
}
