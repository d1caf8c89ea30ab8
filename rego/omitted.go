package rego

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/schema"
)

// To Rego, `ask ... if input.args.amount > 100` says nothing when the amount is
// omitted, although the handler may then pick any. So such a rule gets a copy
// without that comparison, which applies only when the argument is left to the handler.

// keyOmitted is where the input lists those arguments. OPA's index skips the copies for other calls.
var keyOmitted = ast.StringTerm("callgate_omitted")

// maxCompared bounds the arguments of one rule for which each combination gets a copy.
const maxCompared = 4

// coverOmitted adds the copies to a package's deny and ask rules, and returns the arguments that they compare.
func coverOmitted(modules map[string]*ast.Module, pkg *ast.Package) map[string]*args.Path {
	compared := map[string]*args.Path{}
	for _, module := range modules {
		for _, rule := range module.Rules {
			name := rule.Head.Ref().String()
			if !module.Package.Equal(pkg) || name != ruleDeny && name != ruleAsk || rule.Head.RuleKind() != ast.MultiValue {
				continue
			}
			var paths []string
			for _, path := range argumentsIn(rule.Body) {
				if !slices.Contains(paths, path.Text) && without(rule, []string{path.Text}) != nil {
					paths, compared[path.Text] = append(paths, path.Text), path
				}
			}
			for _, omitted := range combinations(paths) {
				if copied := without(rule, omitted); copied != nil {
					module.Rules = append(module.Rules, copied)
				}
			}
		}
	}
	return compared
}

// combinations returns each choice of some paths. Of many paths it returns only each one, and all.
func combinations(paths []string) (choices [][]string) {
	if len(paths) > maxCompared {
		return append(slices.Collect(slices.Chunk(paths, 1)), paths)
	}
	for _, path := range paths {
		for _, earlier := range choices {
			choices = append(choices, append(slices.Clip(earlier), path))
		}
		choices = append(choices, []string{path})
	}
	return choices
}

// argumentsIn returns the arguments that a part of a rule names by constant keys.
func argumentsIn(node any) (paths []*args.Path) {
	ast.WalkRefs(node, func(ref ast.Ref) bool {
		if len(ref) > 2 && ref.HasPrefix(ast.InputRootRef.Append(keyArgs)) && ref.IsGround() {
			text := "args"
			for _, step := range ref[2:] {
				text += "[" + step.String() + "]"
			}
			if path, err := args.ParsePath(text); err == nil {
				paths = append(paths, path)
			}
		}
		return false
	})
	return paths
}

// without returns a copy of a rule for calls that omit some arguments, or nil if the rule cannot fire for those.
func without(rule *ast.Rule, omitted []string) *ast.Rule {
	copied := rule.Copy()
	advice := "Send " + strings.Join(omitted, " and ") + " explicitly."
	if message, isWritten := rule.Head.Key.Value.(ast.String); isWritten {
		advice = eval.Sentence(string(message)) + advice
	}
	copied.Module, copied.Head.Key, copied.Body = rule.Module, ast.StringTerm(advice).SetLocation(rule.Location), nil
	for _, path := range omitted {
		isOmitted := ast.RefTerm(ast.NewTerm(ast.InputRootDocument.Value), keyOmitted, ast.StringTerm(path))
		copied.Body.Append(ast.Equality.Expr(isOmitted, ast.BooleanTerm(true)).SetLocation(rule.Location))
	}
	known, unknown := ast.NewVarSet(), ast.NewVarSet() // the variables that do not, and do, come from those arguments
	for _, expr := range rule.Body {
		vars := expr.Vars(ast.VarVisitorParams{SkipRefCallHead: true}).Diff(ast.ReservedVars)
		isOmitted := func(path *args.Path) bool { return slices.Contains(omitted, path.Text) }
		switch declared, _ := expr.Terms.(*ast.SomeDecl); {
		case declared != nil && isVar(declared.Symbols[0]):
			// A declaration is optional, and an error if its variable goes unused.
		case !slices.ContainsFunc(argumentsIn(expr), isOmitted) && len(vars.Intersect(unknown)) == 0:
			copied.Body.Append(expr.Copy())
			known.Update(vars)
		case !mayHold(expr):
			return nil
		default:
			unknown.Update(vars.Diff(known))
		}
	}
	return copied
}

func isVar(term *ast.Term) bool {
	_, is := term.Value.(ast.Var)
	return is
}

// mayHold reports whether an expression could be true for the value that a handler picks.
// As in policy.json, an omitted flag is off, and an omitted list or text is empty.
func mayHold(expr *ast.Expr) bool {
	if !expr.IsCall() || expr.With != nil {
		return false
	}
	operator, operands := expr.Operator().String(), expr.Operands()
	switch {
	case operator == "equal", operator == "eq":
		// Negated, it is true by itself, and so needs no copy.
		return !expr.Negated && !slices.ContainsFunc(operands, func(t *ast.Term) bool { return t.Value == ast.Boolean(true) })
	case expr.Negated: // `not startswith(input.args.path, "/srv")` is undefined without a path
		return true
	case operator == ast.Member.Name:
		return len(argumentsIn(operands[1])) == 0
	}
	return slices.Contains([]string{"lt", "lte", "gt", "gte", "neq", "assign"}, operator) && !strings.Contains(expr.String(), "count(")
}

// leftToHandler returns those of the compared arguments for which the handler picks a value, or nil.
func leftToHandler(compared map[string]*args.Path, sent map[string]any, s schema.Schema) (omitted map[string]any) {
	in := args.Input{Reading: args.Reading{Args: sent, Schema: s}}
	for text, path := range compared {
		if path.LeftToHandler(&in) {
			if omitted == nil {
				omitted = map[string]any{}
			}
			omitted[text] = true
		}
	}
	return omitted
}
