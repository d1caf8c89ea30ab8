package rego

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/args"
)

// The rules that a policy may define, and the guard's name for a fault of the arguments.
const (
	ruleAllow     = "allow"
	ruleDeny      = "deny"
	ruleAsk       = "ask"
	ruleHide      = "hide"
	ruleLimits    = "limits"
	ruleArguments = "(arguments)"
)

// A Policy is compiled Rego with its data. It is a [callgate.Evaluator],
// immutable, and safe for concurrent use.
type Policy struct {
	name, digest string
	prefix       string // of its rules' full names
	timeout      time.Duration

	engine       *engine
	hide, decide query
	reads        *reads
	limits       limitCache
}

// Visible reports whether the rule hide lets the tool be listed.
func (p *Policy) Visible(ctx context.Context, call callgate.Call) (bool, error) {
	if len(p.hide.body) == 0 {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	in, err := newInput(&call)
	if err != nil {
		return false, err
	}
	return p.visible(ctx, in)
}

func (p *Policy) visible(ctx context.Context, in *input) (bool, error) {
	if len(p.hide.body) == 0 {
		return true, nil
	}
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
	d, err := p.evaluate(ctx, &call)
	d.Policy, d.Digest = p.name, p.digest
	return d, err
}

func (p *Policy) evaluate(ctx context.Context, call *callgate.Call) (d callgate.Decision, _ error) {
	in, err := newInput(call)
	if err != nil {
		return d, err
	}
	if visible, err := p.visible(ctx, in); err != nil {
		return d, err
	} else if !visible {
		return callgate.Decision{Outcome: callgate.Hidden, Rule: p.prefix + ruleHide}, nil
	}

	sent, flaw := args.Exact(call.Args, call.RawArgs)
	if flaw != nil && (p.reads.any() || errors.Is(flaw, args.ErrNotObject)) {
		return ambiguous(flaw.Error()), nil
	}
	seen, flaw := p.reads.inspect(sent, call.Schema)
	if flaw == nil {
		flaw = in.addArgs(args.Fill(sent, seen.defaults))
	}
	if flaw != nil {
		return ambiguous(flaw.Error()), nil
	}

	run, err := p.engine.evaluate(ctx, &p.decide, in)
	if err == nil {
		d, err = p.decision(run)
	}
	switch {
	case d.Outcome == callgate.Denied: // in the policy's own words
	case seen.doubt != "": // also the likely cause of an error, and one that the client can mend
		return ambiguous(seen.doubt), nil
	case err != nil:
		return callgate.Decision{}, err
	case run.doubt != "":
		return ambiguous(run.doubt), nil
	default:
		d.Defaults = seen.defaults
	}
	return d, nil
}

// decision reads the rules' values.
func (p *Policy) decision(run *evaluation) (d callgate.Decision, _ error) {
	denials, err := p.messages(run, ruleDeny)
	switch {
	case err != nil:
		return d, err
	case len(denials) > 0:
		return callgate.Decision{Outcome: callgate.Denied, Rule: p.prefix + ruleDeny, Reason: join(denials)}, nil
	case run.value(ruleAllow) != ast.Boolean(true):
		return callgate.Decision{Outcome: callgate.Denied, Rule: p.prefix + ruleAllow, Reason: "The policy does not allow this call."}, nil
	}
	questions, err := p.messages(run, ruleAsk)
	if err != nil {
		return d, err
	}
	if d.Limits, err = p.limitsOf(run); err != nil {
		return d, err
	}
	if d.Outcome = callgate.Allowed; len(questions) > 0 {
		d.Outcome, d.Rule, d.Reason = callgate.Unapproved, p.prefix+ruleAsk, join(questions)
	}
	return d, nil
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

func ambiguous(why string) callgate.Decision {
	return callgate.Decision{Outcome: callgate.Denied, Rule: ruleArguments, Reason: "The arguments are ambiguous: " + why + "."}
}
