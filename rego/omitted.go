package rego

import (
	"cmp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// To Rego, `ask ... if input.args.amount > 100` says nothing when the amount is
// omitted, although the handler may then pick any. So such a rule gets a copy
// without that comparison, which applies only when the argument is left to the handler.
// A copy of deny or ask fires. Any other rule might count for the call or against it,
// so its copy has no value, and puts the whole evaluation in doubt.

// The input lists those arguments under these keys, so that OPA's index skips the copies for other calls.
// The second leaves out flags, which are only off.
var keyOmitted, keyUnknown = ast.StringTerm("callgate_omitted"), ast.StringTerm("callgate_unknown")

const needsValue = "the policy needs a value for "

// undecided is the built-in that ends the copy of a helper. It is always undefined.
var undecided = &topdown.Builtin{
	Decl: &ast.Builtin{Name: "callgate.undecided", Decl: types.NewFunction(types.Args(types.S), types.A)},
	Func: func(b topdown.BuiltinContext, operands []*ast.Term, _ func(*ast.Term) error) error {
		runOf(b).distrust(needsValue + strings.Trim(operands[0].String(), `"`))
		return nil
	},
}

// maxCompared bounds the arguments of one rule for which each combination gets a copy.
const maxCompared = 4

var argsRef = ast.InputRootRef.Append(keyArgs)

// coverOmitted is a stage of the compiler, once imports are resolved. It adds the copies
// and the checks of members, and notes the arguments that the copies compare.
func (p *Policy) coverOmitted(c *ast.Compiler) *ast.Error {
	p.compared = map[string]*args.Path{}
	var aliases []alias
	for _, module := range c.Modules {
		for _, rule := range module.Rules {
			if part := partOfInput(rule.Head.Value); part != nil && len(rule.Head.Args) == 0 && !givesDefault(rule) {
				aliases = append(aliases, alias{module.Package.Path.Extend(rule.Head.Ref()), part})
			}
		}
	}
	for _, module := range c.Modules {
		var allows []*ast.Rule
		for _, first := range module.Rules {
			name := strings.TrimPrefix(module.Package.Path.Extend(first.Head.Ref()).String(), p.prefix)
			fires := (name == ruleDeny || name == ruleAsk) && first.Head.RuleKind() == ast.MultiValue
			for rule := first; rule != nil && !givesDefault(first); rule = rule.Else {
				plain := spelledOut(rule, aliases...)
				if !fires {
					p.demandCompared(rule, plain.Body)
				}
				if name == ruleAllow && first.Else == nil && rule.Head.Value.Equal(ast.BooleanTerm(true)) {
					allows = append(allows, rule)
					continue // undefined, it already refuses
				}
				module.Rules = append(module.Rules, p.copiesOf(plain, fires)...)
			}
		}
		checkMembers(module, aliases, allows)
	}
	return nil
}

// demandCompared makes a rule with `not input.args.env == "live"` undefined if env is unknown, as it would be with "!=".
func (p *Policy) demandCompared(rule *ast.Rule, body ast.Body) {
	for _, expr := range body {
		if !expr.Negated || !comparesEqual(expr) {
			continue
		}
		for _, path := range argumentsIn(expr) {
			p.compared[path.Text] = path
			rule.Body.Append(isListed(keyUnknown, path.Text).Complement().SetLocation(expr.Location))
		}
	}
}

func isListed(key *ast.Term, path string) *ast.Expr {
	listed := ast.RefTerm(ast.NewTerm(ast.InputRootDocument.Value), key.Copy(), ast.StringTerm(path)) // the compiler writes to terms
	return ast.Equality.Expr(listed, ast.BooleanTerm(true))
}

// givesDefault reports whether a rule is like `amount := input.args.amount`, beside `default amount := 0`.
func givesDefault(rule *ast.Rule) bool {
	return partOfInput(rule.Head.Value) != nil && hasDefault(rule)
}

// givesMemberDefault reports whether a function is like `price(item) := item.price`, beside `default price(_) := 0`.
func givesMemberDefault(rule *ast.Rule) bool {
	if len(rule.Head.Args) == 0 || !hasDefault(rule) {
		return false
	}
	ref, _ := rule.Head.Value.Value.(ast.Ref)
	return len(ref) > 1 && isVar(ref[0]) && len(ref.StringPrefix()) == len(ref)
}

// hasDefault reports whether a rule has no condition, and a default for when its value is undefined.
func hasDefault(rule *ast.Rule) bool {
	return rule.Else == nil && rule.Body.Equal(ast.NewBody(ast.NewExpr(ast.BooleanTerm(true)))) &&
		slices.ContainsFunc(rule.Module.Rules, func(r *ast.Rule) bool { return r.Default && r.Head.Ref().Equal(rule.Head.Ref()) })
}

// An alias is a rule or a variable that stands for a part of the input.
type alias struct{ name, part ast.Ref }

// partOfInput returns a term's value if it is the input, or a part of it by constant keys.
func partOfInput(term *ast.Term) ast.Ref {
	if term != nil {
		if ref, _ := term.Value.(ast.Ref); ref.HasPrefix(ast.InputRootRef) && ref.IsGround() {
			return ref
		}
	}
	return nil
}

// spelledOut returns a rule by itself, with `input.args.order.total` for `order.total` if order is one of the aliases or its own.
func spelledOut(rule *ast.Rule, aliases ...alias) *ast.Rule {
	rule = rule.Copy()
	rule.Else = nil
	for _, expr := range rule.Body {
		if part := partOfInput(expr.Operand(1)); part != nil && (expr.IsAssignment() || expr.IsEquality()) && isVar(expr.Operand(0)) {
			aliases = append(slices.Clip(aliases), alias{ast.Ref{expr.Operand(0)}, part})
		}
	}
	ast.WalkTerms(rule, func(term *ast.Term) bool {
		for _, a := range aliases {
			if ref, _ := term.Value.(ast.Ref); len(ref) > len(a.name) && ref.HasPrefix(a.name) {
				term.Value = a.part.Copy().Concat(ref[len(a.name):])
			}
		}
		return false
	})
	return rule
}

func (p *Policy) copiesOf(rule *ast.Rule, fires bool) (copies []*ast.Rule) {
	var paths []string
	for _, path := range argumentsIn(rule) {
		if !slices.Contains(paths, path.Text) && dependsOn(rule, path, fires) {
			paths, p.compared[path.Text] = append(paths, path.Text), path
		}
	}
	for _, omitted := range combinations(paths) {
		dropped := omitted
		if len(paths) > maxCompared && len(omitted) > 1 {
			dropped = paths // this copy stands for all choices that have the pair
		}
		if copied := without(rule, dropped, omitted, fires); copied != nil {
			copies = append(copies, copied)
		}
	}
	return copies
}

// combinations returns each choice of some paths. Of many paths it returns only each one, and each pair.
func combinations(paths []string) (choices [][]string) {
	for _, path := range paths {
		for _, earlier := range choices {
			if len(paths) <= maxCompared || len(earlier) == 1 {
				choices = append(choices, append(slices.Clip(earlier), path))
			}
		}
		choices = append(choices, []string{path})
	}
	return choices
}

// argumentsIn returns the arguments that a part of a rule names by constant keys. For input.args.to[_] that is the list.
func argumentsIn(node any) (paths []*args.Path) {
	ast.WalkRefs(node, func(ref ast.Ref) bool {
		if ref = ref.GroundPrefix(); len(ref) > 2 && ref.HasPrefix(argsRef) {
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

// dependsOn reports whether a rule could hold for the value that a handler picks for an argument.
func dependsOn(rule *ast.Rule, path *args.Path, fires bool) bool {
	return without(rule, []string{path.Text}, nil, fires) != nil
}

// without returns a copy of a rule that does without some arguments, or nil if the rule cannot hold for those.
// The copy applies to calls that omit the ones in omitted.
func without(rule *ast.Rule, dropped, omitted []string, fires bool) *ast.Rule {
	unknown := ast.NewVarSet() // the variables that come from those arguments
	varsIn := func(node any) ast.VarSet {
		visitor := ast.NewVarVisitor().WithParams(ast.VarVisitorParams{SkipRefCallHead: true})
		visitor.Walk(node)
		return visitor.Vars().Diff(ast.ReservedVars)
	}
	usesUnknown := func(node any) bool { return len(varsIn(node).Intersect(unknown)) > 0 }
	depends := func(node any) bool {
		return usesUnknown(node) || slices.ContainsFunc(argumentsIn(node), func(path *args.Path) bool { return slices.Contains(dropped, path.Text) })
	}
	for _, expr := range rule.Body { // "=" may bind a variable after its use
		if expr.IsEquality() && depends(expr) && isVar(expr.Operand(0)) {
			unknown.Update(varsIn(expr.Operand(0)))
		}
	}
	var kept []*ast.Expr
	key, known := keyOmitted, varsIn(rule.Head.Args)
	unknown = unknown.Diff(known)
	loops, tests := false, false // whether the rule loops over those arguments, and whether it tests a value from them
	filters := false             // whether the body of a comprehension or of "every" could hold for them
	isEmpty := func(node any) bool { return depends(node) && !filters }
	for _, expr := range rule.Body {
		ast.WalkBodies(expr, func(inner ast.Body) bool {
			filters = filters || usesUnknown(inner) || depends(inner) && without(&ast.Rule{Head: rule.Head, Body: inner}, dropped, nil, fires) != nil
			return true
		})
		tests = tests || depends(expr) && !expr.IsAssignment() && !isLoop(expr, depends)
		switch declared, _ := expr.Terms.(*ast.SomeDecl); {
		case declared != nil && isVar(declared.Symbols[0]):
			// A declaration is optional, and an error if its variable goes unused.
		case strings.Contains(expr.String(), "rego.metadata."): // a copy has none
			unknown.Update(varsIn(expr).Diff(known))
		case !depends(expr):
			kept = append(kept, expr.Copy())
			known.Update(varsIn(expr))
		case isLoop(expr, depends):
			loops = true
			unknown.Update(varsIn(expr).Diff(known))
		case expr.Negated && usesUnknown(expr): // as in `some x in input.args.to; not x == "me"`, which needs a value to be true
		case expr.Negated && comparesEqual(expr):
			if fires {
				return nil // it is true by itself, and so needs no copy
			}
			key = keyUnknown
		case isLookup(expr, depends):
			key = keyUnknown
			unknown.Update(varsIn(expr).Diff(known))
		case !mayHold(expr, isEmpty):
			return nil
		default:
			unknown.Update(varsIn(expr).Diff(known))
			if !expr.Negated && expr.Operator().HasPrefix(ast.DefaultRootRef) {
				key = keyUnknown
			}
		}
	}
	// A bare loop only asks whether the list has elements. But a helper that collects them leaves their test to another rule.
	collects := !fires && slices.ContainsFunc(termsOf(rule.Head), func(term *ast.Term) bool { return depends(term) })
	if loops && !tests && !collects {
		return nil
	}

	copied, names := rule.Copy(), strings.Join(omitted, " and ")
	if fires {
		if !depends(rule.Body) {
			key = keyUnknown // only its message needs the argument
		}
		advice := "Send " + names + " explicitly."
		if message, isWritten := rule.Head.Key.Value.(ast.String); isWritten {
			advice = eval.Sentence(string(message)) + advice
		}
		copied.Head.Key = ast.StringTerm(advice).SetLocation(rule.Location)
	} else {
		none := ast.Var("callgate_none") // takes the place of what the head would have got from those arguments
		kept = append(kept, undecided.Decl.Expr(ast.StringTerm(names), ast.NewTerm(none)))
		for _, term := range termsOf(copied.Head) {
			if depends(term) {
				term.Value, key = none, keyUnknown
			}
		}
	}
	copied.Body = nil
	for _, path := range omitted {
		kept = slices.Insert(kept, 0, isListed(key, path))
	}
	for _, expr := range kept {
		copied.Body.Append(expr.SetLocation(cmp.Or(expr.Location, rule.Location)))
	}
	return copied
}

// termsOf returns the keys and the value that a rule gives.
func termsOf(head *ast.Head) []*ast.Term {
	return slices.DeleteFunc(append([]*ast.Term{head.Key, head.Value}, head.Reference[1:]...), func(term *ast.Term) bool { return term == nil })
}

func isVar(term *ast.Term) bool {
	_, is := term.Value.(ast.Var)
	return is
}

// isLoop reports whether an expression is like `some x in list` or `x := list[_]`, for some lists.
func isLoop(expr *ast.Expr, isList func(any) bool) bool {
	if declared, ok := expr.Terms.(*ast.SomeDecl); ok {
		call, _ := declared.Symbols[0].Value.(ast.Call)
		return call != nil && isList(call[len(call)-1])
	}
	if !expr.IsAssignment() {
		return false
	}
	ref, _ := expr.Operand(1).Value.(ast.Ref)
	return !ref.IsGround() && isList(ref.GroundPrefix())
}

// isLookup reports whether an expression is like blocked[input.args.env], for some keys.
func isLookup(expr *ast.Expr, isKey func(any) bool) bool {
	term, _ := expr.Terms.(*ast.Term)
	if term == nil {
		return false
	}
	ref, _ := term.Value.(ast.Ref)
	return slices.ContainsFunc(ref, func(step *ast.Term) bool { return step != ref[0] && isKey(step) })
}

// comparesEqual reports whether an expression tests for a value, other than a flag that is on.
func comparesEqual(expr *ast.Expr) bool {
	return expr.IsCall() && expr.With == nil && (expr.IsEquality() || expr.Operator().Equal(ast.Equal.Ref())) &&
		!slices.ContainsFunc(expr.Operands(), func(t *ast.Term) bool { return t.Value == ast.Boolean(true) })
}

// mayHold reports whether an expression could be true for the value that a handler picks.
// As in policy.json, an omitted flag is off, and an omitted list or text contains nothing and has no size.
func mayHold(expr *ast.Expr, isEmpty func(any) bool) bool {
	if every, ok := expr.Terms.(*ast.Every); ok {
		return isEmpty(every.Domain) || !isEmpty(every.Body) // it holds for an empty list
	}
	if !expr.IsCall() || expr.With != nil {
		return false
	}
	operator, operands := expr.Operator().String(), expr.Operands()
	switch {
	case operator == "equal", operator == "eq":
		return comparesEqual(expr)
	case expr.Negated: // `not startswith(input.args.path, "/srv")` is undefined without a path
		return true
	case operator == "neq" && operands[1].Equal(ast.NullTerm()): // it asks whether the argument was sent
		return false
	case strings.HasPrefix(operator, "data."): // a function of the policy's own
		return true
	case operator == ast.Member.Name:
		return len(argumentsIn(operands[1])) == 0 || !isEmpty(operands[1])
	}
	holds := slices.Contains([]string{"lt", "lte", "gt", "gte", "neq", "assign"}, operator)
	if builtin := ast.BuiltinMap[operator]; builtin != nil && builtin != ast.Count && len(operands) > builtin.Decl.Arity() {
		holds = true // `plus(x, 1, y)` is `y := x + 1`
	}
	ast.WalkTerms(expr, func(term *ast.Term) bool {
		call, _ := term.Value.(ast.Call)
		holds = holds && (call == nil || !call[0].Equal(ast.NewTerm(ast.Count.Ref())) || !isEmpty(term))
		return false
	})
	return holds
}

// leftToHandler returns the values for keyOmitted and keyUnknown, or nil if the handler picks none of the compared arguments.
func leftToHandler(compared map[string]*args.Path, sent map[string]any, s schema.Schema) (omitted, unknown map[string]any) {
	in := args.Input{Reading: args.Reading{Args: sent, Schema: s}}
	for text, path := range compared {
		if !path.LeftToHandler(&in) {
			continue
		}
		if omitted == nil {
			omitted, unknown = map[string]any{}, map[string]any{}
		}
		own := s
		for _, step := range path.Steps {
			own = own.Property(step.Key)
		}
		omitted[text], unknown[text] = true, !own.NamesKind(jsonval.Bool)
	}
	return omitted, unknown
}
