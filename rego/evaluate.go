package rego

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/schema"
)

// A version is one way to read a call. The rules must pass each.
type version struct {
	name   string // of the tool or the prompt, or the resource's URI
	args   map[string]any
	schema schema.Schema
	memory map[string]any // nil if the policy declares none

	omitted, unknown map[string]any // see leftToHandler

	// loose marks a URI as some servers would read it. It can be refused, but need not be allowed.
	loose bool
}

// versions returns the ways to read a call, or a denial if it is too ambiguous to judge.
func (p *Policy) versions(call *eval.Call, c *args.Reading) (versions []version, denial eval.Verdict) {
	if callgate.Target(call.Target) == callgate.TargetResource {
		return p.uriVersions(call)
	}
	exact, err := call.Exact()
	if p.reads.Empty() {
		c.Args, err = exact, call.CheckShape()
	} else if err == nil {
		err = p.reads.Read(c, exact, call.InputSchema())
	}
	if err != nil {
		return nil, eval.Ambiguous(err.Error())
	}
	for _, sent := range append([]map[string]any{c.Args}, c.Others...) {
		omitted, unknown := leftToHandler(p.compared, sent, c.Schema)
		if p.needsCompared && omitted != nil {
			return nil, eval.Ambiguous(needsValue + strings.Join(slices.Sorted(maps.Keys(omitted)), " and "))
		}
		versions = append(versions, version{name: call.Name, args: sent, schema: c.Schema, omitted: omitted, unknown: unknown})
	}
	return versions, denial
}

func (p *Policy) uriVersions(call *eval.Call) (versions []version, _ eval.Verdict) {
	exact, denial := call.URIs()
	for i, uri := range append(exact, args.LooseURIs(exact)...) {
		versions = append(versions, version{name: uri, args: map[string]any{"uri": uri}, loose: i >= len(exact)})
	}
	return versions, denial
}

// recall adds to each version which memories hold anything. If that is in doubt for some, it adds both answers.
func (p *Policy) recall(ctx context.Context, call *eval.Call, versions []version) ([]version, error) {
	if call.Guard == nil {
		return nil, eval.ErrNoGuard
	}
	view := &call.Guard.Memory
	view.AskNames(p.memory)
	if err := view.Recall(ctx); err != nil {
		return nil, err
	}
	maybe, surely := map[string]any{}, map[string]any{}
	for _, d := range p.memory {
		held := view.Holds(d, memory.Anything)
		maybe[d.Name], surely[d.Name] = held != jsonval.False, held == jsonval.True
	}
	for i, v := range versions {
		versions[i].memory = maybe
		if v.memory = surely; !maps.Equal(maybe, surely) {
			versions = append(versions, v)
		}
	}
	return versions, nil
}

func (p *Policy) evaluate(ctx context.Context, call *callgate.Call, shared *eval.Call) (d callgate.Decision, _ error) {
	in, err := newInput(call)
	if err != nil {
		return d, err
	}
	if visible, err := p.visible(ctx, call, in); err != nil {
		return d, err
	} else if !visible {
		return callgate.Decision{Outcome: callgate.Hidden, Rule: p.prefix + ruleHide}, nil
	}
	var c args.Reading
	versions, denial := p.versions(shared, &c)
	if denial.Outcome != "" {
		return deny(denial), nil
	}
	if p.memory != nil {
		if versions, err = p.recall(ctx, shared, versions); err != nil {
			return d, err
		}
	}
	if shared.RoundsIntegers() {
		in.suspect = p.reads.roundsToConstant
	}

	d.Outcome = callgate.Allowed
	var effects []ast.Object
	var fault error
	for _, v := range versions {
		if err := in.setVersion(call.Target, v); err != nil {
			return deny(eval.Ambiguous(err.Error())), nil
		}
		one, block, err := p.judge(ctx, in, v.loose, &c.Doubt)
		if one.Outcome == callgate.Denied { // in the policy's own words, so it comes before any doubt
			if c.Doubt != "" {
				one.Reason = eval.Sentence(one.Reason) + "Also, " + c.Doubt + "."
			}
			one.Final = p.lasting
			one.Effects, _ = p.give(shared, []ast.Object{block}) // for an evaluator that overrules the denial
			return one, nil
		}
		if fault = err; fault != nil {
			break
		}
		if !joinVersion(&d, &one) {
			return deny(eval.Ambiguous("the call's cost depends on an omitted value that has more than one default; send that value")), nil
		}
		effects = append(effects, block)
	}
	switch {
	case c.Doubt != "": // also the likely cause of an error, and one that the client can mend
		return deny(eval.Ambiguous(c.Doubt)), nil
	case fault != nil:
		return callgate.Decision{}, fault
	case p.redacts && shared.WritesRedacted():
		return deny(eval.Redacted), nil
	}
	d.Defaults = c.Defaults
	if d.Effects, err = p.give(shared, effects); err != nil {
		return callgate.Decision{}, err
	}
	return d, nil
}

// judge evaluates one version. If the answer cannot be trusted, it says why in doubt.
func (p *Policy) judge(ctx context.Context, in *input, loose bool, doubt *string) (d callgate.Decision, effects ast.Object, _ error) {
	run, err := p.engine.evaluate(ctx, &p.decide, in)
	if err == nil {
		d, err = p.decision(run, loose)
	}
	if err != nil {
		return d, nil, err
	}
	*doubt = cmp.Or(*doubt, in.doubt, run.doubt)
	effects, err = p.effectsOf(run)
	return d, effects, err
}

// joinVersion adds one version's question and limits to a decision. It fails if the two disagree on a cost.
func joinVersion(d, one *callgate.Decision) bool {
	if d.Outcome == callgate.Allowed {
		d.Outcome, d.Rule, d.Reason, d.Cause = one.Outcome, one.Rule, one.Reason, one.Cause
	}
	earlier := d.Limits
	if earlier == nil {
		d.Limits = one.Limits
		return true
	}
	for _, l := range one.Limits {
		switch {
		case slices.Contains(earlier, l):
		case slices.ContainsFunc(earlier, func(e callgate.Limit) bool { return e.Counter == l.Counter && e.Window == l.Window && e.Cost != l.Cost }):
			return false
		default:
			d.Limits = append(d.Limits, l)
		}
	}
	return true
}

func deny(v eval.Verdict) callgate.Decision {
	return callgate.Decision{Outcome: callgate.Denied, Rule: v.Rule, Reason: v.Reason, Cause: v.Reason, Final: v.Lasting}
}
