package rego

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"

	"github.com/callgate/callgate/internal/core/syntax"
)

// loadTimeout is the least time that rules get at load, where no call is waiting.
const loadTimeout = 10 * time.Second

func compile(name string, files []file, options *Options) (*Policy, error) {
	opts := *cmp.Or(options, &Options{})
	opts.Package = cmp.Or(strings.TrimPrefix(opts.Package, "data."), "callgate")
	if opts.Timeout <= 0 {
		opts.Timeout = time.Second
	}
	pkg, err := ast.ParsePackage("package " + opts.Package)
	if err != nil {
		return nil, fmt.Errorf("rego.Options.Package: %s is not the name of a package", syntax.Quote(opts.Package))
	}
	src, err := parseFiles(files, opts.V0)
	if err != nil {
		return nil, err
	}
	p := &Policy{name: opts.Name, digest: src.digest(pkg.Path), prefix: pkg.Path.String() + ".", timeout: opts.Timeout}
	if p.engine, err = newEngine(name, src, &opts, p.coverOmitted); err != nil {
		// The fault may lie in a copy that coverOmitted made, and a sound policy must still load.
		p.needsCompared = true
		if p.engine, err = newEngine(name, src, &opts, func(*ast.Compiler) *ast.Error { return nil }); err != nil {
			return nil, err
		}
	}
	if err := checkEntry(name, p.engine.compiler, pkg); err != nil {
		return nil, err
	}
	if p.hide, err = p.engine.prepare(pkg.Path, ruleHide); err != nil {
		return nil, err
	}
	if p.decide, err = p.engine.prepare(pkg.Path, ruleAllow, ruleDeny, ruleAsk, ruleLimits, ruleLabels, ruleRemember, ruleResult); err != nil {
		return nil, err
	}
	p.reads = findReads(p.decide.rules, src.data)
	if err := p.describe(pkg.Path, name); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	p.lasting = p.memory == nil && !slices.ContainsFunc(p.decide.rules, callsChangingBuiltin)
	return p, nil
}

func newEngine(name string, src *source, opts *Options, coverOmitted ast.CompilerStage) (*engine, error) {
	capabilities, err := capabilitiesWith(opts.AllowBuiltins)
	if err != nil {
		return nil, err
	}
	ctx := context.Background()
	e := &engine{store: inmem.NewFromObjectWithOpts(src.data, inmem.OptReturnASTValuesOnRead(true))}
	// The data never changes, so one read transaction serves every call.
	if e.txn, err = e.store.NewTransaction(ctx); err != nil {
		return nil, err
	}
	if opts.Logger != nil {
		e.printer = printer{opts.Logger}
	}
	if slices.Contains(opts.AllowBuiltins, ast.OPARuntime.Name) {
		e.runtime = environment()
	}
	e.compiler = ast.NewCompiler().
		WithCapabilities(capabilities).
		WithEnablePrintStatements(opts.Logger != nil).
		WithPathConflictsCheck(storage.NonEmpty(ctx, e.store, e.txn)).
		WithStageAfterID(ast.StageResolveRefs, ast.CompilerStageDefinition{Name: "CoverOmitted", Stage: coverOmitted}).
		WithStageAfterID(ast.StageCheckDeprecatedBuiltins, ast.CompilerStageDefinition{Name: "StandIns", Stage: useStandIns}).
		SetErrorLimit(100)
	allowReplacedEmpties(e.compiler)
	e.compiler.Compile(src.modules)
	if e.compiler.Failed() {
		return nil, placed(name, e.compiler.Errors, compileHint)
	}
	return e, nil
}

func compileHint(e *ast.Error) string {
	for _, name := range outsideBuiltins {
		if e.Message == "undefined function "+name {
			return "it reaches outside the process, so it is off unless rego.Options.AllowBuiltins names it"
		}
	}
	if strings.Contains(e.Message, "deprecated built-in") {
		return "it is from Rego v0: replace it, or set rego.Options.V0"
	}
	return ""
}

// checkEntry returns an error unless the package exists and has an allow rule.
func checkEntry(name string, c *ast.Compiler, pkg *ast.Package) error {
	if len(c.GetRulesWithPrefix(pkg.Path.Append(ast.StringTerm(ruleAllow)))) > 0 {
		return nil
	}
	files := slices.Sorted(maps.Keys(c.Modules))
	if len(files) == 0 {
		return faultIn(name, "there is no .rego file")
	}
	meant := c.Modules[files[0]].Package
	for _, file := range files {
		module := c.Modules[file]
		if module.Package.Equal(pkg) {
			return faultAt(name, module.Package.Location, fmt.Sprintf(`%v has no rule "allow", so it would deny every call`, pkg))
		}
		if len(module.RuleSet(ruleAllow)) > 0 {
			meant = module.Package
		}
	}
	return faultAt(name, meant.Location, fmt.Sprintf("found %v, but the rules must be in %v; rename it, or set rego.Options.Package", meant, pkg))
}
