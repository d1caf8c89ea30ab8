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
			for _, expr := range rule.Body {
				if path := comparedBy(expr); path != nil && !slices.Contains(paths, path.Text) {
					paths, compared[path.Text] = append(paths, path.Text), path
				}
			}
			for _, omitted := range combinations(paths) {
				module.Rules = append(module.Rules, without(rule, omitted))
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

// comparedBy returns the argument that an expression compares with a value, or nil. Any negated
// test counts, since `not startswith(input.args.path, "/srv")` is undefined without a path too.
func comparedBy(expr *ast.Expr) *args.Path {
	if expr.With != nil || !expr.IsCall() || len(expr.Operands()) != 2 {
		return nil
	}
	operator := expr.Operator().String()
	if !expr.Negated && !slices.Contains([]string{"lt", "lte", "gt", "gte", "equal", "eq", "neq", ast.Member.Name}, operator) {
		return nil
	}
	for i, operand := range expr.Operands() {
		ref, _ := operand.Value.(ast.Ref)
		other := expr.Operand(1 - i)
		_, isName := other.Value.(ast.Var)
		switch {
		case len(ref) < 3 || !ref.HasPrefix(ast.InputRootRef.Append(keyArgs)) || !ref.IsGround():
		case !other.IsGround() && (!isName || operator == "eq"): // it may bind a variable
		case expr.Negated && (operator == "equal" || operator == "eq"): // this one is true by itself
		case operator == ast.Member.Name && i == 1 && !expr.Negated: // an omitted list is empty
		case operator != "neq" && other.Value == ast.Boolean(true): // an omitted flag is off
		default:
			text := "args"
			for _, step := range ref[2:] {
				text += "[" + step.String() + "]"
			}
			path, _ := args.ParsePath(text)
			return path
		}
	}
	return nil
}

// without returns a copy of a rule for calls that omit some arguments.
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
	for _, expr := range rule.Body {
		wordsMessage := expr.IsAssignment() && expr.Operand(0).Equal(rule.Head.Key) // it would be undefined
		if path := comparedBy(expr); !wordsMessage && (path == nil || !slices.Contains(omitted, path.Text)) {
			copied.Body.Append(expr.Copy())
		}
	}
	return copied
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
