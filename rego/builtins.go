package rego

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	opaprint "github.com/open-policy-agent/opa/v1/topdown/print"

	"github.com/callgate/callgate/internal/core/syntax"
)

// outsideBuiltins reach the network, the environment or the file system.
var outsideBuiltins = []string{
	ast.HTTPSend.Name, ast.NetLookupIPAddr.Name, ast.OPARuntime.Name,
	ast.JSONMatchSchema.Name, ast.JSONSchemaVerify.Name,
}

func capabilitiesWith(allowed []string) (*ast.Capabilities, error) {
	for _, name := range allowed {
		if !slices.Contains(outsideBuiltins, name) {
			return nil, fmt.Errorf("rego.Options.AllowBuiltins: unknown name %s; %s", syntax.Quote(name), syntax.Suggest(name, outsideBuiltins))
		}
	}
	c := ast.CapabilitiesForThisVersion()
	c.Builtins = slices.DeleteFunc(c.Builtins, func(b *ast.Builtin) bool {
		return slices.Contains(outsideBuiltins, b.Name) && !slices.Contains(allowed, b.Name)
	})
	for _, b := range ownBuiltins {
		c.Builtins = append(c.Builtins, b.Decl)
	}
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
	eq equal neq lt lte gt gte plus minus mul div rem and or abs ceil floor round to_number
	count sum min max sort internal.member_2 internal.member_3 object.get object.keys array.slice array.concat
	is_array is_boolean is_null is_number is_object is_set is_string type_name
	concat contains startswith endswith indexof lower upper replace split sprintf substring
	trim trim_space trim_prefix trim_suffix strings.any_prefix_match strings.any_suffix_match
	internal.template_string net.cidr_contains time.now_ns time.clock time.date time.weekday`)

func callsSlowBuiltin(rule *ast.Rule) (slow bool) {
	ast.WalkExprs(rule, func(expr *ast.Expr) bool {
		if !expr.IsCall() {
			return false
		}
		switch name := strings.TrimPrefix(expr.Operator().String(), standInPrefix); {
		case name == ast.RegexMatch.Name: // linear, unless a client supplies the pattern
			slow = slow || !ast.IsScalar(expr.Operand(0).Value)
		case ast.BuiltinMap[name] != nil:
			slow = slow || !slices.Contains(quickBuiltins, name)
		}
		return slow
	})
	return slow
}

// callsChangingBuiltin reports whether a rule may answer the same call otherwise next time, as by reading the clock.
func callsChangingBuiltin(rule *ast.Rule) (changes bool) {
	ast.WalkRefs(rule, func(ref ast.Ref) bool {
		builtin := ast.BuiltinMap[ref.String()]
		changes = changes || builtin != nil && builtin.Nondeterministic
		return changes
	})
	return changes
}
