package rego

import (
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

const standInPrefix = "callgate_"

// standIns take the place of built-ins that would let a value of the wrong type
// pass unnoticed. They give the same answers. The built-ins of our own stand among them.
var standIns = func() map[string]*topdown.Builtin {
	all := map[string]*topdown.Builtin{}
	add := func(original *ast.Builtin, f topdown.BuiltinFunc) {
		name := standInPrefix + original.Name
		all[name] = &topdown.Builtin{Decl: &ast.Builtin{Name: name, Decl: original.Decl}, Func: f}
	}
	// Rego orders values of any two types: true < 1 < "0". So a bound on a number
	// would pass a boolean or a string.
	for _, b := range []*ast.Builtin{ast.LessThan, ast.LessThanEq, ast.GreaterThan, ast.GreaterThanEq} {
		add(b, doubtingMixedTypes(topdown.GetBuiltin(b.Name)))
	}
	// OPA's rule index answers for these, and skips a rule in which they would
	// have failed. Under another name they are called.
	for _, b := range []*ast.Builtin{ast.StartsWith, ast.EndsWith, ast.AnyPrefixMatch, ast.AnySuffixMatch, ast.GlobMatch} {
		add(b, topdown.GetBuiltin(b.Name))
	}
	for _, b := range ownBuiltins {
		all[b.Decl.Name] = b
	}
	return all
}()

func doubtingMixedTypes(compare topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(b topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
		if x, y := typeOf(operands[0].Value), typeOf(operands[1].Value); x != y {
			runOf(b).distrust("the policy would have to compare " + x + " with " + y)
		}
		return compare(b, operands, yield)
	}
}

// useStandIns is a stage of the compiler, after its checks and before it builds the index.
func useStandIns(c *ast.Compiler) *ast.Error {
	for _, module := range c.Modules {
		ast.WalkExprs(module, func(expr *ast.Expr) bool {
			if !expr.IsCall() {
				return false
			}
			if name := standInPrefix + expr.Operator().String(); standIns[name] != nil {
				expr.SetOperator(ast.NewTerm(standIns[name].Decl.Ref()))
			}
			return false
		})
	}
	return nil
}

// typeOf words a value's type for a message.
func typeOf(v ast.Value) string {
	switch v.(type) {
	case ast.Null:
		return "null"
	case ast.Boolean:
		return "a boolean"
	case ast.Number:
		return "a number"
	case ast.String:
		return "a string"
	case *ast.Array:
		return "an array"
	case ast.Set:
		return "a set"
	}
	return "an object"
}
