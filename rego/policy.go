package rego

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/memory"
)

// The rules that a policy may define.
const (
	ruleAllow  = "allow"
	ruleDeny   = "deny"
	ruleAsk    = "ask"
	ruleHide   = "hide"
	ruleLimits = "limits"
)

// A Policy is compiled Rego with its data. It is a [callgate.Evaluator],
// immutable, and safe for concurrent use.
type Policy struct {
	about
	name, digest string
	prefix       string // of its rules' full names
	timeout      time.Duration

	engine        *engine
	hide, decide  query
	reads         *reads
	compared      map[string]*args.Path // see coverOmitted
	needsCompared bool                  // there are no such copies, so a call that omits one of these is denied
	memory        []*memory.Declaration
	redacts       bool
	lasting       bool // the rules read neither memory, nor the time, nor anything outside

	limits  cache[callgate.Limit]
	effects cache[*eval.Rules]
}

type about = eval.About // unexported, so that embedding it adds nothing to the API

// Visible reports whether the rule hide lets the tool be listed. A resource or a
// prompt is also left out if the rules are sure to deny every request for it.
func (p *Policy) Visible(ctx context.Context, call callgate.Call) (bool, error) {
	if len(p.hide.body) == 0 && call.Target == "" {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	in, err := newInput(&call)
	if err != nil {
		return false, err
	}
	if p.decidesByName(&call) {
		// An error is no sure denial, since rules for results give one outside a guard's call.
		if d, err := p.Evaluate(ctx, call); err == nil && d.Outcome == callgate.Denied {
			return false, nil
		}
	}
	return p.visible(ctx, &call, in)
}

// decidesByName reports whether all of a caller's requests for a resource or a prompt get the same answer.
func (p *Policy) decidesByName(call *callgate.Call) bool {
	return p.lasting && (call.Target == callgate.TargetResource && !eval.IsTemplate(call.Tool) || call.Target == callgate.TargetPrompt && p.reads.Empty())
}

// visible evaluates hide, for a resource with each spelling of its URI.
func (p *Policy) visible(ctx context.Context, call *callgate.Call, in *input) (bool, error) {
	if len(p.hide.body) == 0 {
		return true, nil
	}
	var spellings []version
	if call.Target == callgate.TargetResource {
		spellings, _ = p.uriVersions(&eval.Call{Sent: eval.Sent{Name: call.Tool}, Template: true})
	}
	for _, v := range spellings {
		other := &input{document: in.document.Copy(), now: in.now, size: in.size}
		other.document.Insert(nameKeys[call.Target], ast.StringTerm(v.name))
		if shown, err := p.shows(ctx, other); !shown {
			return false, err
		}
	}
	return p.shows(ctx, in)
}

func (p *Policy) shows(ctx context.Context, in *input) (bool, error) {
	run, err := p.engine.evaluate(ctx, &p.hide, in)
	if err != nil {
		return false, err
	}
	value := cmp.Or[ast.Value](run.value(ruleHide), ast.Boolean(false))
	switch hide, ok := value.(ast.Boolean); {
	case !ok:
		return false, p.wrongType(ruleHide, "a boolean", value)
	case bool(!hide) && run.doubt != "":
		return false, fmt.Errorf("%s%s: %s", p.prefix, ruleHide, run.doubt)
	default:
		return bool(!hide), nil
	}
}

// Evaluate judges a call by the policy's rules. Whether its limits have room is
// for a [callgate.Guard] to find out. An error means that the rules failed, ran
// out of time or gave a value of the wrong type.
func (p *Policy) Evaluate(ctx context.Context, call callgate.Call) (callgate.Decision, error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	own := &eval.Call{Sent: eval.Sent{
		Target: string(call.Target), Name: call.Tool, Grant: call.Caller.Grant, Claims: call.Caller.Claims, Time: call.Time,
		Args: call.Args, RawArgs: call.RawArgs, Schema: call.Schema, Annotations: call.Annotations,
	}, Template: true}
	shared, loan, err := eval.Borrow(ctx, own)
	defer loan.Return()
	if err != nil {
		return callgate.Decision{}, err
	}
	d, err := p.evaluate(ctx, &call, shared)
	d.Policy, d.Digest, d.Effects = p.name, p.digest, loan.Stamp(shared, d.Effects, d.Defaults)
	return d, err
}

const notAllowed = "The policy does not allow this call."

// cause returns the messages that stand in the policy as they are. Any other may quote an argument.
func (p *Policy) cause(messages []string) string {
	written := slices.DeleteFunc(slices.Clone(messages), func(m string) bool { return !p.reads.texts[m] })
	if len(written) == 0 {
		return ""
	}
	return join(written)
}

// decision reads the rules' values. For a loose version of a URI it passes over allow.
func (p *Policy) decision(run *evaluation, loose bool) (d callgate.Decision, _ error) {
	denials, err := p.messages(run, ruleDeny)
	switch {
	case err != nil:
		return d, err
	case len(denials) > 0:
		return callgate.Decision{Outcome: callgate.Denied, Rule: p.prefix + ruleDeny, Cause: p.cause(denials), Reason: join(denials)}, nil
	case !loose && run.value(ruleAllow) != ast.Boolean(true):
		return callgate.Decision{Outcome: callgate.Denied, Rule: p.prefix + ruleAllow, Reason: notAllowed, Cause: notAllowed}, nil
	}
	questions, err := p.messages(run, ruleAsk)
	if err != nil {
		return d, err
	}
	if d.Limits, err = p.limitsOf(run); err != nil {
		return d, err
	}
	d.Outcome = callgate.Allowed
	if len(questions) > 0 {
		d.Outcome, d.Rule, d.Cause, d.Reason = callgate.Unapproved, p.prefix+ruleAsk, p.cause(questions), join(questions)
	}
	return d, nil
}

func (p *Policy) limitsOf(run *evaluation) ([]callgate.Limit, error) {
	terms, err := p.elements(run, ruleLimits)
	if len(terms) == 0 {
		return nil, err
	}
	limits := make([]callgate.Limit, len(terms))
	for i, term := range terms {
		if _, ok := term.Value.(ast.Object); !ok {
			return nil, p.wrongType(ruleLimits+"[_]", "an object", term.Value)
		}
		if limits[i], err = p.limits.get(term.Value, p.compileLimit); err != nil {
			return nil, err
		}
	}
	return limits, nil
}

func (p *Policy) compileLimit(text []byte) (callgate.Limit, error) {
	limit, err := callgate.ParseLimit(p.prefix+ruleLimits, text)
	limit.Rule, limit.Policy = p.prefix+ruleLimits+"/"+limit.Counter, p.name
	return limit, err
}

func (p *Policy) messages(run *evaluation, rule string) (messages []string, _ error) {
	terms, err := p.elements(run, rule)
	for _, term := range terms {
		message, ok := term.Value.(ast.String)
		if !ok {
			return nil, p.wrongType(rule+"[_]", "a string", term.Value)
		}
		messages = append(messages, string(message))
	}
	return messages, err
}

// elements returns what a set holds, sorted, or an array. A rule that is undefined holds nothing.
func (p *Policy) elements(run *evaluation, rule string) (terms []*ast.Term, _ error) {
	switch value := run.value(rule).(type) {
	case nil:
	case ast.Set:
		terms = value.Slice()
	case *ast.Array:
		for i := range value.Len() {
			terms = append(terms, value.Elem(i))
		}
	default:
		return nil, fmt.Errorf("%w; write `%s contains ... if ...`", p.wrongType(rule, "a set", value), rule)
	}
	return terms, nil
}

func (p *Policy) wrongType(rule, want string, got ast.Value) error {
	return fmt.Errorf("%s%s must be %s, not %s", p.prefix, rule, want, typeOf(got))
}

// join puts messages on one line, with a semicolon after each that is not a sentence.
func join(messages []string) string {
	for i, message := range messages[:len(messages)-1] {
		if strings.TrimRight(message, ".!?") == message {
			messages[i] += ";"
		}
	}
	return strings.Join(messages, " ")
}
