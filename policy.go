package callgate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/syntax"
)

// A Policy is a compiled policy.json. It is an [Evaluator], immutable, and safe
// for concurrent use. Make one with [Load], [Parse] or json.Unmarshal.
type Policy struct {
	about
	name, digest string
	redacts      bool
	rules        *eval.Policy[Limit]
	positions    map[string]syntax.Position
}

type about = eval.About // unexported, so that embedding it adds nothing to the API

var errEmptyPolicy = errors.New("the Policy is empty; make one with Load or Parse")

// Load reads and compiles a policy file.
func Load(path string) (*Policy, error) {
	src, err := syntax.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, src)
}

// Parse compiles a policy. Its error lists every fault, one a line, as
// name:line:column: what is wrong. If the policy has no "name" of its own, the
// values that it remembers belong to the name that is given here.
func Parse(name string, src []byte) (*Policy, error) {
	doc, err := policyfile.Parse(name, src)
	if err != nil {
		return nil, err
	}
	// Comments, layout and encoding do not change the digest.
	compiled := &Policy{name: doc.Name, digest: digestOf(doc.Compact), redacts: doc.Redacts, positions: doc.Rules}
	compiled.rules = eval.New(doc, func(r *eval.Rules, l *policyfile.Limit) Limit { return compileLimit(r, l, doc.Name) })
	compiled.about = eval.Describe(eval.Info{Policy: compiled, Name: doc.Name, Digest: compiled.digest, Source: name, Memory: doc.Memory})
	return compiled, nil
}

// UnmarshalJSON is [Parse] for a policy inside a larger file. Give such a policy a
// "name", or each edit of it forgets the values that it has remembered.
func (p *Policy) UnmarshalJSON(src []byte) error {
	parsed, err := Parse("policy-"+digestOf(src), src)
	if err == nil {
		*p = *parsed
	}
	return err
}

func digestOf(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// A Rule is a part of a [Policy] that can refuse a call or change its result, and where it stands.
type Rule struct {
	Name         string // its JSON Pointer, as decisions and refusals give it
	File         string
	Line, Column int
}

// Rules returns the policy's rules in file order.
func (p *Policy) Rules() []Rule {
	rules := make([]Rule, 0, len(p.positions))
	for name, at := range p.positions {
		rules = append(rules, Rule{name, at.File, at.Line, at.Column})
	}
	slices.SortFunc(rules, func(a, b Rule) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return rules
}

// Visible reports whether the policy lets a tool be listed, or could let a resource or a prompt pass.
func (p *Policy) Visible(_ context.Context, call Call) (bool, error) {
	return p.visible(&call, &call.Caller)
}

func (p *Policy) visible(call *Call, caller *Caller) (bool, error) {
	if p.rules == nil {
		return false, errEmptyPolicy
	}
	plan := p.plan(call.Target, call.Tool, true)
	switch {
	case call.Target == "":
		return plan.Hidden(call.Tool, caller.Grant, caller.Claims, call.Annotations) == nil, nil
	case plan.RefusesAll || call.Target != TargetResource || eval.IsTemplate(call.Tool):
		return !plan.RefusesAll, nil
	}
	// A resource has no other argument than its URI, so the rules can be tried now.
	r := eval.Call{Sent: eval.Sent{Target: string(call.Target), Name: call.Tool, Grant: caller.Grant, Claims: caller.Claims}}
	in, ambiguous := r.Read(&plan.Rules)
	if ambiguous != nil {
		return false, nil
	}
	verdict := plan.Judge(in)
	return verdict.Outcome != eval.Denied || !verdict.Lasting, nil
}

// Evaluate judges a call by the policy's rules. Whether its limits have room is
// for a [Guard] to find out. Rules that use memory or act on the result work only
// under a guard: elsewhere they give an error.
func (p *Policy) Evaluate(ctx context.Context, call Call) (d Decision, err error) {
	var own eval.Call
	call.readInto(&own)
	r, loan, err := eval.Borrow(ctx, &own)
	defer loan.Return()
	if err == nil {
		err = p.decide(ctx, r, &d)
	}
	d.Effects = loan.Stamp(r, d.Effects, d.Defaults)
	return d, err
}

func (p *Policy) decide(ctx context.Context, r *eval.Call, d *Decision) error {
	if p.rules == nil {
		return errEmptyPolicy
	}
	d.Policy, d.Digest = p.name, p.digest
	plan := p.plan(Target(r.Target), r.Name, r.Template)
	verdict, defaults, err := r.Judge(ctx, &plan.Rules)
	if err != nil {
		return err
	}
	if p.redacts && verdict.Admits() && r.WritesRedacted() {
		verdict = &eval.Redacted
	}
	if d.Effects = plan.Effects(); verdict.Admits() {
		d.Limits, d.Defaults = plan.Limits, defaults
	}
	d.set(verdict)
	return nil
}

// plan returns the rules for a name.
func (p *Policy) plan(target Target, name string, mayBeTemplate bool) *eval.Plan[Limit] {
	switch target {
	case "":
		return p.rules.Tool(name)
	case TargetResource:
		return p.rules.Resource(name, mayBeTemplate)
	case TargetPrompt:
		return p.rules.Prompt(name)
	}
	return p.rules.Method()
}
