package rego

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	opaprint "github.com/open-policy-agent/opa/v1/topdown/print"

	"github.com/callgate/callgate/internal/jsonfile"
)

// outsideBuiltins reach the network or the environment.
var outsideBuiltins = []string{ast.HTTPSend.Name, ast.NetLookupIPAddr.Name, ast.OPARuntime.Name}

func capabilitiesWith(allowed []string) (*ast.Capabilities, error) {
	for _, name := range allowed {
		if !slices.Contains(outsideBuiltins, name) {
			return nil, fmt.Errorf("rego.Options.AllowBuiltins: unknown name %s; %s", jsonfile.Quote(name), jsonfile.Suggest(name, outsideBuiltins))
		}
	}
	c := ast.CapabilitiesForThisVersion()
	c.Features = append(c.Features, ast.FeatureRegoV1Import)
	c.Builtins = slices.DeleteFunc(c.Builtins, func(b *ast.Builtin) bool {
		return slices.Contains(outsideBuiltins, b.Name) && !slices.Contains(allowed, b.Name)
	})
	if !slices.Contains(allowed, ast.HTTPSend.Name) && !slices.Contains(allowed, ast.NetLookupIPAddr.Name) {
		c.AllowNet = []string{} // json.match_schema would fetch a $ref
	}
	return c, nil
}

// environment returns the value of opa.runtime().
func environment() *ast.Term {
	env := ast.NewObject()
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		env.Insert(ast.StringTerm(name), ast.StringTerm(value))
	}
	return ast.ObjectTerm(ast.Item(ast.StringTerm("env"), ast.NewTerm(env)))
}

type printer struct{ logger *slog.Logger }

func (p printer) Print(at opaprint.Context, text string) error {
	p.logger.InfoContext(at.Context, "callgate: print", "at", at.Location.String(), "text", text)
	return nil
}

// quickBuiltins take about as long as reading their operands. Any other may
// outlast the deadline, and OPA cannot interrupt most of them.
var quickBuiltins = strings.Fields(`
	eq equal neq lt lte gt gte plus minus mul div rem and or abs ceil floor round
	count sum min max internal.member_2 internal.member_3 object.get object.keys array.slice array.concat
	is_array is_boolean is_null is_number is_object is_set is_string type_name
	concat contains startswith endswith lower upper split sprintf substring trim_space trim_prefix trim_suffix
	internal.template_string time.now_ns time.clock time.date time.weekday`)

func callsSlowBuiltin(rule *ast.Rule) (slow bool) {
	ast.WalkRefs(rule, func(ref ast.Ref) bool {
		name := ref.String()
		slow = slow || ast.BuiltinMap[name] != nil && !slices.Contains(quickBuiltins, name)
		return slow
	})
	return slow
}

// Rego orders values of any two types: true < 1 < "0". So a bound on a number
// would pass a boolean or a string. These stand in for <, <=, > and >=: they give
// the same answers, and tell the evaluation when the types differ.
var orderings = map[string]*topdown.Builtin{
	watched + ast.LessThan.Name:      ordering(ast.LessThan),
	watched + ast.LessThanEq.Name:    ordering(ast.LessThanEq),
	watched + ast.GreaterThan.Name:   ordering(ast.GreaterThan),
	watched + ast.GreaterThanEq.Name: ordering(ast.GreaterThanEq),
}

const watched = "callgate_"

func ordering(original *ast.Builtin) *topdown.Builtin {
	compare := topdown.GetBuiltin(original.Name)
	return &topdown.Builtin{
		Decl: &ast.Builtin{Name: watched + original.Name, Decl: original.Decl},
		Func: func(b topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
			if x, y := typeOf(operands[0].Value), typeOf(operands[1].Value); x != y {
				run := b.Cancel.(*evaluation)
				run.doubt = cmp.Or(run.doubt, "the policy would have to compare "+x+" with "+y)
			}
			return compare(b, operands, yield)
		},
	}
}

// watchOrdering puts the orderings in place of the originals.
func watchOrdering(c *ast.Compiler) {
	for _, module := range c.Modules {
		ast.WalkExprs(module, func(expr *ast.Expr) bool {
			if !expr.IsCall() {
				return false
			}
			if name := watched + expr.Operator().String(); orderings[name] != nil {
				expr.SetOperator(ast.RefTerm(ast.VarTerm(name)))
			}
			return false
		})
	}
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
