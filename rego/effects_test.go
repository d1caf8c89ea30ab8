package rego_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/policytest"
	"github.com/callgate/callgate/rego"
)

func TestMemory(t *testing.T) {
	policy := parse(t, `allow := true
		callgate_memory := {"untrusted": {}, "tested": {"for": "10m"}}
		callgate_labels contains "untrusted" if input.tool == "read"
		callgate_labels contains {"as": "untrusted", "conditions": [{"path": "result.author", "op": "neq", "value": "member"}]} if input.tool == "issue"
		callgate_remember contains {"as": "tested"} if input.tool == "test"
		ask contains "Untrusted text was read." if { input.tool == "send"; input.memory.untrusted }
		deny contains "Test first." if { input.tool == "deploy"; not input.memory.tested }`, nil)
	policytest.Run(t, policy, nil,
		step{Tool: "issue", Result: map[string]any{"author": "member"}, Want: callgate.Allowed},
		step{Tool: "send", Want: callgate.Allowed},
		step{Tool: "issue", Result: map[string]any{"author": "none"}, Want: callgate.Allowed},
		step{Tool: "send", Want: callgate.Unapproved},
		step{Tool: "send", Session: "other", Want: callgate.Unapproved},
		step{Tool: "send", Grant: "other", Want: callgate.Allowed},
		step{Tool: "test", Fail: true, Want: callgate.Allowed},
		step{Tool: "deploy", Want: callgate.Denied},
		step{Tool: "test", Want: callgate.Allowed},
		step{Tool: "deploy", Want: callgate.Allowed},
	)
	// A label that Rego sets is one that JSON sees.
	team := parseJSON(t, `{"version": "1", "default": "allow", "memory": {"untrusted": {}}, "tools": {"post": {"deny_if": [{"after": ["untrusted"]}]}}}`)
	bothOrders(t, policy, team, step{Tool: "post", Want: callgate.Allowed}, step{Tool: "read", Want: callgate.Allowed}, step{Tool: "post", Want: callgate.Denied})
}

func TestAnotherPolicysLabelPermitsNothing(t *testing.T) {
	org := parse(t, `allow := true
		callgate_memory := {"checked": {}}
		callgate_remember contains {"as": "checked"} if input.tool == "check"
		deny contains "Check first." if { input.tool == "pay"; not input.memory.checked }`, &rego.Options{Name: "org"})
	team := parseJSON(t, `{"version": "1", "default": "allow", "memory": {"checked": {}}, "tools": {"ping": {"labels": ["checked"]}}}`)
	bothOrders(t, org, team, step{Tool: "ping", Want: callgate.Allowed}, step{Tool: "pay", Want: callgate.Denied},
		step{Tool: "check", Want: callgate.Allowed}, step{Tool: "pay", Want: callgate.Allowed})
}

func TestResults(t *testing.T) {
	policytest.Run(t, parse(t, `allow := true
		callgate_result := {"redact": [{"regex": "EMP-[0-9]+"}], "deny_if": [{"conditions": [{"path": "result.owner", "op": "neq", "value_from": "args.owner"}]}]} if input.tool == "t"`, nil), nil,
		step{Tool: "t", RawArgs: `{"owner": "a"}`, Result: map[string]any{"owner": "a", "id": "EMP-1"}, Shows: []string{"[redacted]"}, Hides: []string{"EMP-1"}, Want: callgate.Allowed},
		step{Tool: "t", RawArgs: `{"owner": "a"}`, Result: map[string]any{"owner": "b"}, Rule: "data.callgate/result/deny_if/0", Want: callgate.Withheld},
		step{Tool: "t", RawArgs: `{"owner": "a", "Owner": "b"}`, Rule: ambiguous, Want: callgate.Denied},
		step{Tool: "u", Result: "EMP-1", Shows: []string{"EMP-1"}, Want: callgate.Allowed},
	)
}

func TestResourcesAndPrompts(t *testing.T) {
	const rules = `allow if startswith(input.resource, "doc://open/")
		hide if startswith(input.resource, "doc://open/secret")
		allow if input.prompt == "review"
		deny contains "no" if startswith(input.resource, "doc://open/hr/")
		deny contains "no" if endswith(input.resource, ".env")
		deny contains "no" if input.args.repo == "vault"
		`
	policytest.Run(t, parse(t, rules, nil), nil,
		step{Resource: "doc://open/a", Want: callgate.Allowed},
		step{Resource: "DOC://open/%68r/a", Want: callgate.Denied},
		step{Resource: "doc://open/HR/a", Want: callgate.Denied},
		step{Resource: "doc://open/.env?x", Want: callgate.Denied},
		step{Resource: "doc://open/%73ecret", Want: callgate.Hidden},
		step{Resource: "doc://open/../a", Want: callgate.Denied},
		step{Prompt: "review", Want: callgate.Allowed},
		step{Prompt: "review", Args: map[string]any{"repo": "vault"}, Want: callgate.Denied},
		step{Prompt: "other", Want: callgate.Denied},
	)
	// Stored policies may have this rule, which says nothing now.
	policytest.Run(t, parse(t, rules+`callgate_judges := {"prompts"}`, nil), nil, step{Resource: "doc://open/hr/a", Want: callgate.Denied})
}

func TestListsLeaveOutWhatCanNeverPass(t *testing.T) {
	const rules = `allow if input.resource == "doc://open"
		allow if input.prompt == "open"
		callgate_result := {"max_size": 100}
		`
	calls := []callgate.Call{
		{Target: callgate.TargetResource, Tool: "doc://open"}, {Target: callgate.TargetResource, Tool: "doc://shut"}, {Target: callgate.TargetResource, Tool: "doc://{name}"},
		{Target: callgate.TargetPrompt, Tool: "open"}, {Target: callgate.TargetPrompt, Tool: "shut"},
	}
	for more, want := range map[string]string{
		``:                              "[true false true true false]",
		`allow if input.args.key == 1`:  "[true false true true true]",
		`allow if time.now_ns() < 1000`: "[true true true true true]",
	} {
		if visible, err := quietGuard(parse(t, rules+more, nil), callgate.Options{}).Visible(t.Context(), "", calls...); fmt.Sprint(visible) != want || err != nil {
			t.Errorf("with %q: got %v, %v, want %s", more, visible, err, want)
		}
	}
}

func TestALabelsConditionsSeeEachSpellingOfAURI(t *testing.T) {
	policy := parse(t, `allow := true
		callgate_judges := {"resources"}
		callgate_memory := {"private": {}}
		callgate_labels contains {"as": "private", "conditions": [{"path": "args.uri", "op": "regex", "value": "/pay$"}]} if input.resource
		deny contains "No." if { input.tool == "send"; input.memory.private }`, nil)
	for uri, want := range map[string]callgate.Outcome{"doc://a/menu": callgate.Allowed, "doc://a/pay?x": callgate.Denied, "doc://a/PAY": callgate.Denied} {
		policytest.Run(t, policy, nil, step{Resource: uri, Want: callgate.Allowed}, step{Tool: "send", Want: want})
	}
}

func TestHelpersAreNotCaptured(t *testing.T) {
	policytest.Run(t, parse(t, "allow if count(input) == 4\nlabels := 1\nmemory := 2\nremember := 3\nresult := 4\nresources := 5", nil), nil,
		step{Tool: "t", Want: callgate.Allowed})
}

func TestFaultyDeclarations(t *testing.T) {
	for rules, want := range map[string]string{
		`callgate_memory := {"a": {"scope": "sesion"}}`: `"session"`,
		`callgate_memory := {input.tool: {}}`:           "cannot depend on input",
	} {
		if _, err := rego.Parse("p.rego", []byte("package callgate\nallow := true\n"+rules), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", rules, err)
		}
	}
	policytest.Run(t, parse(t, "allow := true\ncallgate_labels contains \"typo\"", nil), nil, step{Tool: "t", Want: callgate.Error})
}

func TestEachVersionOfACallIsJudged(t *testing.T) {
	const schema = `{"properties": {"o": {"anyOf": [{"properties": {"n": {"default": 1}}}, {"properties": {"n": {"default": 20}}}]}}}`
	judge(t, denying(t, `input.args.o.n > 10`), schema, map[string]string{`{"o": {}}`: denied, `{"o": {"n": 2}}`: allowed})
	judge(t, denying(t, `input.args.o.n > 50`), schema, map[string]string{`{"o": {}}`: allowed})
	costing := parse(t, "allow := true\n"+`limits contains {"counter": "c", "window": "day", "max": 99, "increment": input.args.o.n}`, nil)
	judge(t, costing, schema, map[string]string{`{"o": {}}`: ambiguous, `{"o": {"n": 2}}`: allowed})
}

func TestAHandlerThatRounds(t *testing.T) {
	guard := quietGuard(denying(t, `input.args.id == 9007199254740992`), callgate.Options{})
	for _, rounds := range []bool{false, true} {
		call := callgate.Call{Tool: "t", RawArgs: []byte(`{"id": 9007199254740993}`)}
		_, refusal := guard.Serve(t.Context(), call, adapter.Request{RoundsIntegers: rounds}, func(context.Context, adapter.Admission) adapter.Result { return adapter.Result{} })
		if (refusal != nil) != rounds {
			t.Errorf("rounding %v: %v", rounds, refusal)
		}
	}
}

func TestAdviceAgainstRetryingIsTrue(t *testing.T) {
	for condition, advises := range map[string]bool{`input.tool == "t"`: true, `time.now_ns() > 0`: false} {
		refusal := do(t.Context(), quietGuard(denying(t, condition), callgate.Options{}), callgate.Call{Tool: "t"})
		if strings.Contains(refusal.Error(), "Do not retry") != advises {
			t.Errorf("%s: %v", condition, refusal)
		}
	}
}

// remembering is an evaluator that asks a policy once.
type remembering struct {
	*rego.Policy
	kept *callgate.Decision
}

func (r *remembering) Evaluate(ctx context.Context, call callgate.Call) (callgate.Decision, error) {
	if r.kept != nil {
		return *r.kept, nil
	}
	d, err := r.Policy.Evaluate(ctx, call)
	r.kept = &d
	return d, err
}

func TestADecisionThatIsReusedStillRedacts(t *testing.T) {
	policy := parse(t, `allow := true
		callgate_result := {"redact": [{"regex": "EMP-[0-9]+"}]}`, nil)
	policytest.Run(t, &remembering{Policy: policy}, nil, step{Tool: "t", Times: 2, Result: "EMP-1", Hides: []string{"EMP-1"}, Want: callgate.Allowed})
	policytest.Run(t, policy, nil, step{Tool: "t", RawArgs: `{"text": "a [redacted]"}`, Rule: "(redacted)", Want: callgate.Denied})
	if line, err := callgate.New(policy, nil).Redact(t.Context(), "", `{"data":"EMP-1"}`); line != `{"data":"[redacted]"}` {
		t.Errorf("a log line came out as %s, %v", line, err)
	}

	reading := parse(t, `callgate_memory := {"read": {}}
		allow if not input.memory.read`, nil)
	policytest.Run(t, &remembering{Policy: reading}, nil, step{Tool: "t", Want: callgate.Allowed}, step{Tool: "t", Want: callgate.Error})
}

func TestTheAuditLogGetsOnlyMessagesThatThePolicyHas(t *testing.T) {
	policy := parse(t, `allow := true
		deny contains "Too much." if input.args.n > 1
		deny contains sprintf("%d is too much.", [input.args.n]) if input.args.n > 1`, nil)
	if d, err := policy.Evaluate(t.Context(), callgate.Call{Tool: "t", RawArgs: []byte(`{"n": 77}`)}); d.Cause != "Too much." || !strings.Contains(d.Reason, "77") {
		t.Errorf("got %+v, %v", d, err)
	}
}

func TestALabelWithoutAScopeNeitherPermitsNorIsLostInAnotherSession(t *testing.T) {
	policytest.Run(t, parse(t, `callgate_memory := {"verified": {}, "untrusted": {}, "known": {}}
		callgate_labels contains "verified" if input.tool == "verify"
		callgate_labels contains "untrusted" if input.tool == "read"
		tainted if object.get(input.memory, "untrusted", false)
		callgate_remember contains {"as": "known"} if not tainted
		allow if input.tool != "transfer"
		allow if input.memory.verified
		deny contains "Tainted." if { input.tool == "send"; tainted }`, nil), nil,
		step{Tool: "verify", Session: "1", Want: callgate.Allowed},
		step{Tool: "transfer", Session: "1", Want: callgate.Allowed},
		step{Tool: "transfer", Session: "2", Want: callgate.Denied},
		step{Tool: "read", Session: "1", Want: callgate.Allowed},
		step{Tool: "send", Session: "2", Want: callgate.Denied},
		step{Tool: "transfer", Session: "1", After: 25 * time.Hour, Want: callgate.Denied},
	)
}

// overruling allows what its policy denies.
type overruling struct{ callgate.Evaluator }

func (o overruling) Evaluate(ctx context.Context, call callgate.Call) (callgate.Decision, error) {
	d, err := o.Evaluator.Evaluate(ctx, call)
	d.Outcome = callgate.Allowed
	return d, err
}

func TestADenialThatIsOverruledStillRedacts(t *testing.T) {
	const result = `{"redact": [{"regex": "EMP-[0-9]+"}]}`
	for _, policy := range []callgate.Evaluator{
		parse(t, "allow := false\ncallgate_result := "+result, nil),
		parseJSON(t, `{"version": "1", "default": "deny", "all_tools": {"result": `+result+`}}`),
		parseJSON(t, `{"version": "1", "default": "allow", "tools": {"t": {"action": "deny"}}, "all_tools": {"result": `+result+`}}`),
	} {
		policytest.Run(t, overruling{policy}, nil, step{Tool: "t", Result: "EMP-1", Hides: []string{"EMP-1"}, Want: callgate.Allowed})
		for _, e := range []callgate.Evaluator{policy, struct{ callgate.Evaluator }{policy}} {
			if line, err := callgate.New(e, nil).Redact(t.Context(), "", `{"data":"EMP-1"}`); line != `{"data":"[redacted]"}` {
				t.Errorf("a log line came out as %s, %v", line, err)
			}
		}
	}
}
