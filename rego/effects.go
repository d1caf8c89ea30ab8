package rego

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/policyfile"
)

// The rules for memory and results. They have a prefix, since
// a module may well have helpers of its own that are called labels or result.
const (
	ruleMemory   = "callgate_memory"
	ruleLabels   = "callgate_labels"
	ruleRemember = "callgate_remember"
	ruleResult   = "callgate_result"
)

// describe works out what holds for every call.
func (p *Policy) describe(pkg ast.Ref, source string) error {
	text, err := p.constant(pkg, ruleMemory)
	if text != nil {
		p.memory, err = policyfile.ParseMemory(p.prefix+ruleMemory, text, p.name, source, func(name string) (labelled, remembered bool) {
			return p.mentions(pkg, ruleLabels, name), p.mentions(pkg, ruleRemember, name)
		})
	}
	p.redacts = p.reads.texts["redact"] && len(p.engine.rulesAt(pkg.Append(ast.StringTerm(ruleResult)))) > 0
	p.about = eval.Describe(eval.Info{Policy: p, Name: p.name, Digest: p.digest, Source: source, Memory: p.memory})
	return err
}

// constant returns as JSON the value of a rule that must not depend on the input, or nil.
func (p *Policy) constant(pkg ast.Ref, rule string) ([]byte, error) {
	q, err := p.engine.prepare(pkg, rule)
	if err != nil || len(q.body) == 0 {
		return nil, err
	}
	if slices.ContainsFunc(q.rules, readsInput) {
		return nil, fmt.Errorf("%s%s is evaluated once, at load, so it cannot depend on input", p.prefix, rule)
	}
	ctx, cancel := context.WithTimeout(context.Background(), max(p.timeout, loadTimeout))
	defer cancel()
	run, err := p.engine.evaluate(ctx, &q, &input{document: ast.NewObject()})
	if err != nil || run.value(rule) == nil {
		return nil, err
	}
	plain, _ := ast.JSON(run.value(rule)) // if this fails, the caller refuses the null
	return jsonval.Encode(plain), nil
}

// mentions reports whether a string stands in a rule, or in one that it uses.
func (p *Policy) mentions(pkg ast.Ref, name, text string) (found bool) {
	for _, rule := range p.engine.reachable(ast.NewBody(ast.NewExpr(ast.NewTerm(pkg.Append(ast.StringTerm(name)))))) {
		ast.WalkTerms(rule, func(term *ast.Term) bool {
			_, isRef := term.Value.(ast.Ref) // input.memory.name only reads it
			found = found || term.Value.Compare(ast.String(text)) == 0
			return found || isRef
		})
	}
	return found
}

func readsInput(rule *ast.Rule) (reads bool) {
	ast.WalkRefs(rule, func(ref ast.Ref) bool {
		reads = reads || ref.HasPrefix(ast.InputRootRef)
		return reads
	})
	return reads
}

// effectsOf returns the labels, remember and result of one evaluation as a block of policy.json has them, or nil.
func (p *Policy) effectsOf(run *evaluation) (block ast.Object, _ error) {
	for _, rule := range [...]string{ruleLabels, ruleRemember, ruleResult} {
		value := run.value(rule)
		if value == nil {
			continue
		}
		if rule != ruleResult {
			terms, err := p.elements(run, rule)
			if err != nil {
				return nil, err
			}
			if len(terms) == 0 {
				continue
			}
			value = ast.NewArray(terms...)
		}
		if block == nil {
			block = ast.NewObject()
		}
		block.Insert(ast.StringTerm(strings.TrimPrefix(rule, "callgate_")), ast.NewTerm(value))
	}
	return block, nil
}

// give compiles the effects of each version of a call.
func (p *Policy) give(call *eval.Call, blocks []ast.Object) (effects []callgate.Effect, _ error) {
	agree := !slices.ContainsFunc(blocks, func(b ast.Object) bool { return b == nil || blocks[0] == nil || b.Compare(blocks[0]) != 0 })
	if agree {
		blocks = blocks[:1]
	}
	for _, block := range blocks {
		if block == nil {
			continue
		}
		if !agree { // remembering permits, so it needs every version
			block = block.Diff(ast.NewObject(ast.Item(ast.StringTerm("remember"), ast.NullTerm())))
		}
		rules, err := p.effects.get(block, p.compileEffects)
		if err == nil {
			err = call.Give(rules)
		}
		if err != nil {
			return nil, err
		}
		effects = append(effects, rules.Effects()...)
	}
	return effects, nil
}

func (p *Policy) compileEffects(text []byte) (*eval.Rules, error) {
	block, err := policyfile.ParseEffects(strings.TrimSuffix(p.prefix, "."), text, p.memory)
	if err != nil {
		return nil, err
	}
	return eval.EffectsOnly(block), nil
}
