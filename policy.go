package callgate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/args"
	"github.com/callgate/callgate/internal/jsonfile"
	"github.com/callgate/callgate/internal/jsonval"
	"github.com/callgate/callgate/internal/policyfile"
)

// A Policy is a compiled policy.json. It is an [Evaluator], immutable, and safe
// for concurrent use.
type Policy struct {
	name, digest string
	tools        *toolIndex
	rules        map[string]jsonfile.Position
}

// Load reads and compiles a policy file.
func Load(path string) (*Policy, error) {
	src, err := jsonfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, src)
}

// Parse compiles a policy. Its error lists every fault, one a line, as
// name:line:column: what is wrong.
func Parse(name string, src []byte) (*Policy, error) {
	doc, err := policyfile.Parse(name, src)
	if err != nil {
		return nil, err
	}
	// Comments, layout and encoding do not change the digest.
	sum := sha256.Sum256(doc.Compact)
	return &Policy{name: doc.Name, digest: hex.EncodeToString(sum[:8]), tools: newToolIndex(doc), rules: doc.Rules}, nil
}

// A Rule is a part of a [Policy] that can refuse a call, and where it stands.
type Rule struct {
	Name         string // its JSON Pointer, as decisions and refusals give it
	File         string
	Line, Column int
}

// Rules returns the policy's rules in file order.
func (p *Policy) Rules() []Rule {
	rules := make([]Rule, 0, len(p.rules))
	for name, at := range p.rules {
		rules = append(rules, Rule{name, at.File, at.Line, at.Column})
	}
	slices.SortFunc(rules, func(a, b Rule) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return rules
}

// Visible reports whether the policy lets the tool be listed.
func (p *Policy) Visible(_ context.Context, call Call) (bool, error) {
	return p.tools.plan(call.Tool).outcome != Hidden, nil
}

// Evaluate judges a call by the policy's rules. Whether its limits have room is
// for a [Guard] to find out. The error is always nil.
func (p *Policy) Evaluate(_ context.Context, call Call) (d Decision, _ error) {
	p.decide(&call, &d)
	return d, nil
}

// decide fills in a zero Decision.
func (p *Policy) decide(call *Call, d *Decision) {
	d.Policy, d.Digest = p.name, p.digest
	plan := p.tools.plan(call.Tool)
	if plan.outcome != Allowed {
		d.Outcome, d.Rule, d.Reason = plan.outcome, plan.rule, plan.reason
		return
	}

	if call.check(); call.isNotObject() {
		d.Outcome, d.Rule, d.Reason = Denied, ruleArguments, ambiguous(call.flaw)
		return
	}
	var defaults map[string]any
	for _, b := range plan.blocks {
		if flaw := call.ambiguity(&b.reads); flaw != nil {
			d.Outcome, d.Rule, d.Reason = Denied, ruleArguments, ambiguous(flaw)
			return
		}
		if call.Schema != nil {
			defaults = union(defaults, b.reads.Defaults(call.Args, call.Schema))
		}
	}

	var in args.Input
	call.readInto(&in, defaults)
	if d.Outcome, d.Rule, d.Reason = judge(plan.blocks, &in); d.Outcome != Denied {
		d.Limits, d.Defaults = plan.limits, defaults
	}
}

// judge runs each step over all blocks before the next step. The first refusal wins.
func judge(blocks []*block, in *args.Input) (_ Outcome, rule, reason string) {
	for _, b := range blocks {
		for i := range b.Require {
			if e := &b.Require[i]; holds(e, in, true) != jsonval.True {
				return Denied, e.Rule, explain(e, in, true, "A call is allowed only if ")
			}
		}
	}
	for _, b := range blocks {
		for i := range b.DenyIf {
			if e := &b.DenyIf[i]; holds(e, in, false) != jsonval.False {
				return Denied, e.Rule, explain(e, in, false, "A call is not allowed if ")
			}
		}
	}
	for _, b := range blocks {
		if b.Action == "require_approval" {
			return Unapproved, b.Rule + "/action", cmp.Or(b.Reason, "Every call to this tool needs approval.")
		}
		for i := range b.ApproveIf {
			if e := &b.ApproveIf[i]; holds(e, in, false) != jsonval.False {
				return Unapproved, e.Rule, explain(e, in, false, "A call needs approval if ")
			}
		}
	}
	return Allowed, "", ""
}

// holds reports whether all of an entry's conditions hold.
func holds(e *policyfile.Entry, in *args.Input, every bool) jsonval.Truth {
	all := jsonval.True
	for i := 0; i < len(e.Conditions) && all != jsonval.False; i++ {
		all = min(all, e.Conditions[i].Eval(in, every))
	}
	return all
}

// explain returns an entry's own text, or else says what it expected.
func explain(e *policyfile.Entry, in *args.Input, every bool, opening string) string {
	if e.Reason != "" {
		return e.Reason
	}
	if len(e.Conditions) == 0 {
		return "The rule applies to every call to this tool."
	}
	var tests []string
	var doubt string
	for i := range e.Conditions {
		c := &e.Conditions[i]
		tests = append(tests, c.String())
		if doubt == "" && c.Eval(in, every) == jsonval.Maybe {
			doubt = " " + c.Path.Text + " could not be judged: it is missing or not of the expected type or form."
		}
	}
	return opening + strings.Join(tests, " and ") + "." + doubt
}

// union returns the entries of a and b, changing neither.
func union(a, b map[string]any) map[string]any {
	switch {
	case len(b) == 0:
		return a
	case len(a) == 0:
		return b
	}
	both := maps.Clone(b)
	maps.Copy(both, a)
	return both
}
