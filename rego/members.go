package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// In `some item in input.args.items; item.price > 9`, an element that omits its price would
// switch the rule off. Which object a variable holds is known only as the rule runs, so no
// copy of the rule can cover that. Instead a check is put before the member is read.

// needs is that check: callgate.needs(item, ["price"], "item.price"). It is always true, but
// raises a doubt if the object is among the arguments and leaves that member to the handler.
var needs = &topdown.Builtin{
	Decl: &ast.Builtin{Name: "callgate.needs", Decl: types.NewFunction(types.Args(types.A, types.NewArray(nil, types.A), types.S), types.B)},
	Func: func(b topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
		var keys ast.Ref
		operands[1].Value.(*ast.Array).Foreach(func(key *ast.Term) { keys = append(keys, key) })
		if _, missing := operands[0].Value.Find(keys); missing != nil && runOf(b).objectsThatOmit(keys).Contains(operands[0]) {
			runOf(b).distrust(needsValue + string(operands[2].Value.(ast.String)))
		}
		return yield(ast.InternedTerm(true))
	},
}

// objectsThatOmit returns the objects in the arguments that leave a member to the handler.
func (run *evaluation) objectsThatOmit(keys ast.Ref) ast.Set {
	path := argumentsIn(argsRef.Concat(keys))[0]
	if objects := run.omitting[path.Text]; objects != nil {
		return objects
	}
	objects := ast.NewSet()
	var search func(v jsonval.Value, s schema.Schema)
	search = func(v jsonval.Value, s schema.Schema) {
		for i, element := range v.List() {
			search(sentValue(element), s.Item(i))
		}
		if v.Kind != jsonval.Object || !s.Known() {
			return
		}
		if path.LeftToHandler(&args.Input{Reading: args.Reading{Args: v.Object(), Schema: s}}) {
			term, _ := new(input).object(v.Object(), 0) // it is in the input, so it is valid
			objects.Add(term)
		}
		s = s.Narrow(v.Object())
		for key, member := range v.Object() {
			search(sentValue(member), s.Property(key))
		}
	}
	search(jsonval.OfObject(run.version.args), run.version.schema)
	if run.omitting == nil {
		run.omitting = map[string]ast.Set{}
	}
	run.omitting[path.Text] = objects
	return objects
}

// checkMembers adds the checks to each body in a module. The allows are the rules that can only admit a call.
func checkMembers(module *ast.Module, aliases []alias, allows []*ast.Rule) {
	ast.NewGenericVisitor(func(node any) bool {
		switch n := node.(type) {
		case *ast.Rule:
			if !givesMemberDefault(n) {
				n.Body = withChecks(n.Body, aliases, slices.Contains(allows, n), termsOf(n.Head)...)
			}
		case *ast.ArrayComprehension:
			n.Body = withChecks(n.Body, aliases, false, n.Term)
		case *ast.SetComprehension:
			n.Body = withChecks(n.Body, aliases, false, n.Term)
		case *ast.ObjectComprehension:
			n.Body = withChecks(n.Body, aliases, false, n.Key, n.Value)
		case *ast.Every:
			n.Body = withChecks(n.Body, aliases, false)
		}
		return false
	}).Walk(module)
}

// withChecks returns a body, which gives some results, with a check for each member that it cannot do without.
// One that only admits needs that just for a negation, since any other line refuses when it is undefined.
func withChecks(body ast.Body, aliases []alias, admits bool, results ...*ast.Term) (checked ast.Body) {
	plain := spelledOut(&ast.Rule{Head: ast.RefHead(ast.DefaultRootRef, ast.ArrayTerm(results...)), Body: body}, aliases...)
	check := func(node any, negated bool) {
		eachMember(node, func(object, keys ast.Ref) {
			// A member is needed where an argument in its place would be.
			argument := argsRef.Append(ast.StringTerm("callgate_object"))
			paths := argumentsIn(argument.Concat(keys))
			if paths == nil || !dependsOn(spelledOut(plain, alias{object, argument}), paths[0], false) {
				return
			}
			operand := object[0].Copy()
			if len(object) > 1 {
				operand.Value = object.Copy()
			}
			expr := needs.Decl.Expr(operand, ast.ArrayTerm(keys.Copy()...), ast.StringTerm(object.Concat(keys).String()))
			if negated { // `not list[i].key` holds if there is no such element, so the check must hold then too
				expr = ast.NewExpr(ast.ArrayComprehensionTerm(ast.NullTerm(), ast.NewBody(expr)))
			}
			checked.Append(expr.SetLocation(body[0].Location))
		})
	}
	for i, expr := range body {
		if (expr.Negated || !admits) && !expr.Operator().Equal(ast.Print.Ref()) {
			check(plain.Body[i], expr.Negated)
		}
		checked.Append(expr)
	}
	check(plain.Head.Value, false)
	return checked
}

// eachMember calls f wherever constant keys follow a variable, as in item.price and
// input.args.items[_].price. It leaves out inner bodies, whose variables are their own.
func eachMember(node any, f func(object, keys ast.Ref)) {
	ast.NewGenericVisitor(func(node any) bool {
		switch ref := node.(type) {
		case ast.Body, *ast.ArrayComprehension, *ast.SetComprehension, *ast.ObjectComprehension, *ast.TemplateString:
			return true
		case ast.Ref:
			// In data.lib[_].deny, a check of data.lib[_] would evaluate whole packages.
			if !isVar(ref[0]) || ref.HasPrefix(ast.DefaultRootRef) || ast.BuiltinMap[ref.String()] != nil || standIns[ref.String()] != nil {
				break
			}
			varies := false
			for i, step := range ref {
				_, isKey := step.Value.(ast.String)
				varies = varies || !ast.IsScalar(step.Value) && !step.Equal(ast.InputRootDocument)
				if keys := ref[i:].StringPrefix()[1:]; varies && !isKey && len(keys) > 0 {
					f(ref[:i+1], keys)
				}
			}
		}
		return false
	}).Walk(node)
}
