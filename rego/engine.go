package rego

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/topdown"
	opaprint "github.com/open-policy-agent/opa/v1/topdown/print"
)

// maxQuickInput is the size up to which a quick built-in takes no time worth interrupting.
const maxQuickInput = 16 << 10

// An engine runs queries on compiled modules and their data.
type engine struct {
	compiler *ast.Compiler
	store    storage.Store
	txn      storage.Transaction
	printer  opaprint.Hook
	runtime  *ast.Term
}

// A query asks for the values of some of a package's rules.
type query struct {
	body     ast.Body // empty if the package has none of them
	compiler ast.QueryCompiler
	rules    []*ast.Rule // all that it may evaluate
	slow     bool        // one of them calls a built-in that may outlast the deadline
}

func (e *engine) prepare(pkg ast.Ref, names ...string) (q query, err error) {
	for _, name := range names {
		ref := pkg.Append(ast.StringTerm(name))
		path, _ := storage.NewPathForRef(ref)
		if _, err := e.store.Read(context.Background(), e.txn, path); err != nil && len(e.rulesAt(ref)) == 0 {
			continue
		}
		for _, rule := range e.compiler.GetRulesExact(ref) {
			if len(rule.Head.Args) > 0 {
				return q, faultAt("", rule.Location, name+" must be a rule, not a function")
			}
		}
		// The comprehension keeps a rule that is undefined from failing the whole query.
		value := ast.VarTerm("value")
		values := ast.ArrayComprehensionTerm(value, ast.NewBody(ast.Equality.Expr(value, ast.NewTerm(ref))))
		q.body.Append(ast.Equality.Expr(ast.VarTerm(name), values))
	}
	if len(q.body) == 0 {
		return q, nil
	}
	q.rules = e.reachable(q.body)
	q.slow = slices.ContainsFunc(q.rules, callsSlowBuiltin)
	q.compiler = e.compiler.QueryCompiler()
	q.body, err = q.compiler.Compile(q.body)
	return q, err
}

func (e *engine) rulesAt(ref ast.Ref) []*ast.Rule {
	return e.compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{IncludeHiddenModules: true})
}

// reachable returns the rules that evaluating body may lead to.
func (e *engine) reachable(body ast.Body) (rules []*ast.Rule) {
	seen := map[*ast.Rule]bool{}
	follow := func(ref ast.Ref) bool {
		if ref.HasPrefix(ast.DefaultRootRef) {
			for _, rule := range e.rulesAt(ref) {
				if !seen[rule] {
					seen[rule], rules = true, append(rules, rule)
				}
			}
		}
		return false
	}
	ast.WalkRefs(body, follow)
	for i := 0; i < len(rules); i++ {
		ast.WalkRefs(rules[i], follow)
	}
	return rules
}

// An evaluation is one run of a query. It is the query's [topdown.Cancel], which
// saves a goroutine to watch the context.
type evaluation struct {
	ctx    context.Context
	result topdown.QueryResult
	doubt  string // why the result cannot be trusted to admit a call
	err    error

	version  version            // of the call
	omitting map[string]ast.Set // what objectsThatOmit has found
}

// runOf returns the evaluation in which a built-in is called.
func runOf(b topdown.BuiltinContext) *evaluation { return b.Cancel.(*evaluation) }

// distrust notes a doubt, unless there is one already.
func (run *evaluation) distrust(why string) { run.doubt = cmp.Or(run.doubt, why) }

func (*evaluation) Cancel()             {}
func (run *evaluation) Cancelled() bool { return run.ctx.Err() != nil }

// value returns a rule's value, or nil if it is undefined.
func (run *evaluation) value(rule string) ast.Value {
	if term := run.result[ast.Var(rule)]; term != nil {
		if values := term.Value.(*ast.Array); values.Len() > 0 {
			return values.Elem(0).Value
		}
	}
	return nil
}

// evaluate runs a query, and returns when ctx ends at the latest.
func (e *engine) evaluate(ctx context.Context, q *query, in *input) (*evaluation, error) {
	run := &evaluation{ctx: ctx, version: in.version}
	if q.slow || in.size > maxQuickInput {
		// A goroutine adds about a third to a small evaluation, but can be left behind
		// in a built-in. It ends when that returns.
		done := make(chan struct{})
		go func() {
			defer close(done)
			growStack()
			e.run(run, q, in)
		}()
		select {
		case <-done:
		case <-ctx.Done():
		}
	} else {
		e.run(run, q, in)
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("the evaluation was stopped: %w", ctx.Err())
	}
	return run, run.err
}

func (e *engine) run(run *evaluation, q *query, in *input) {
	defer func() {
		if value := recover(); value != nil {
			run.err = fmt.Errorf("panic in OPA: %v", value)
		}
	}()
	run.err = topdown.NewQuery(q.body).
		WithQueryCompiler(q.compiler).
		WithCompiler(e.compiler).
		WithStore(e.store).
		WithTransaction(e.txn).
		WithBuiltins(standIns).
		WithStrictBuiltinErrors(true). // or else an error would switch a deny rule off
		WithMetrics(metrics.NoOp()).
		WithPrintHook(e.printer).
		WithRuntime(e.runtime).
		WithCancel(run).
		WithTime(in.now).
		WithInput(ast.NewTerm(in.document)).
		Iter(run.ctx, func(result topdown.QueryResult) error {
			run.result = result
			return nil
		})
}

// growStack makes room for OPA's deep recursion in one step, while there is nothing to copy.
//
//go:noinline
func growStack() {
	var frame [48 << 10]byte
	runtime.KeepAlive(&frame)
}
