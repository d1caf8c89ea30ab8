package callgate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
)

func schemaOf(t *testing.T, properties string) (schema map[string]any) {
	t.Helper()
	if err := json.Unmarshal([]byte(`{"type": "object", "properties": `+properties+`}`), &schema); err != nil {
		t.Fatal(err)
	}
	return schema
}

func denyIf(conditions string) string { return `{"deny_if": [{"conditions": [` + conditions + `]}]}` }

// serve makes a request whose handler succeeds with a text, and returns the reply and what the handler was told.
func serve(t *testing.T, g *callgate.Guard, call callgate.Call, req adapter.Request, text string) (reply served, admitted *adapter.Admission) {
	reply.Reply, reply.Refusal = g.Serve(t.Context(), call, req, func(_ context.Context, a adapter.Admission) adapter.Result {
		admitted = &a
		return adapter.Result{Output: fmt.Sprintf(`{"content": [{"type": "text", "text": %q}]}`, text)}
	})
	return reply, admitted
}

func TestNoPartOfAllMissesAnothersDefault(t *testing.T) {
	schema := schemaOf(t, `{"opts": {"type": "object", "properties": {"force": {"default": true}}}}`)
	relies := policyFor(t, `{"require": [{"conditions": [{"path": "args.opts.force", "op": "eq", "value": true}]}]}`)
	forbidding := map[string]callgate.Evaluator{
		"a policy": policyFor(t, denyIf(`{"path": "args.opts", "op": "eq", "value": {"force": true}}`)),
		"an evaluator": decide(func(c callgate.Call) (callgate.Decision, error) {
			if c.Args["opts"].(map[string]any)["force"] == true {
				return callgate.Decision{}, nil
			}
			return callgate.Decision{Outcome: callgate.Allowed}, nil
		}),
	}
	call := func() callgate.Call {
		return callgate.Call{Tool: "t", Args: map[string]any{"opts": map[string]any{}}, Schema: schema}
	}
	for name, forbids := range forbidding {
		t.Run(name, func(t *testing.T) {
			wantDo(t, callgate.New(callgate.All(relies, forbids), nil), call(), callgate.Denied)
			wantDo(t, callgate.New(callgate.All(forbids, callgate.All(relies)), nil), call(), callgate.Denied)
		})
	}
	adds := always(callgate.Decision{Outcome: callgate.Allowed, Defaults: map[string]any{"/env": "production"}})
	staging := policyFor(t, denyIf(`{"path": "args.env", "op": "eq", "value": "production"}`))
	wantDo(t, callgate.New(callgate.All(staging, adds), nil), call(), callgate.Denied)

	// What was sent is the same for all parts.
	unsent := policyFor(t, denyIf(`{"path": "args.opts.force", "op": "exists", "value": true}`))
	wantDo(t, callgate.New(callgate.All(relies, unsent), nil), call(), callgate.Allowed)
}

func TestAHandlerThatRounds(t *testing.T) {
	const limit = `{"limits": [{"counter": "c", "window": "day", "max": 1, "per": "args.id"}]}`
	for _, c := range []struct {
		rules         string
		exact, rounds callgate.Outcome
	}{
		{denyIf(`{"path": "args.id", "op": "eq", "value": 9007199254740992}`), callgate.Allowed, callgate.Denied},
		{denyIf(`{"path": "args.ids", "op": "contains", "value": 9007199254740992}`), callgate.Allowed, callgate.Denied},
		{denyIf(`{"path": "args.id", "op": "neq", "value": 9007199254740993}`), callgate.Allowed, callgate.Allowed},
		{`{"require": [{"conditions": [{"path": "args.id", "op": "gt", "value": 9007199254740992}]}]}`, callgate.Allowed, callgate.Allowed},
		{limit, callgate.Allowed, callgate.Limited},
	} {
		for rounds, want := range map[bool]callgate.Outcome{false: c.exact, true: c.rounds} {
			f := newFixture(policyFor(t, c.rules), callgate.Options{})
			for _, raw := range []string{`{"id": 9007199254740992}`, `{"id": 9007199254740993, "ids": [9007199254740993]}`} {
				serve(t, f.Guard, callgate.Call{Tool: "t", RawArgs: []byte(raw)}, adapter.Request{RoundsIntegers: rounds}, "")
			}
			if got := f.events[1].Outcome; got != want {
				t.Errorf("%s, rounding %v: got %s, want %s", c.rules, rounds, got, want)
			}
		}
	}
}

func TestDefaultsAreBounded(t *testing.T) {
	guard := callgate.New(policyFor(t, denyIf(`{"path": "args.items[*].qty", "op": "gt", "value": 5}`)), nil)
	schema := schemaOf(t, `{"items": {"type": "array", "items": {"properties": {"qty": {"default": 1}}}}}`)
	send := func(n int) (served, *adapter.Admission) {
		raw := `{"items": [{}` + strings.Repeat(",{}", n-1) + `]}`
		return serve(t, guard, callgate.Call{Tool: "t", RawArgs: []byte(raw), Schema: schema}, adapter.Request{}, "")
	}
	if reply, a := send(20_000); reply.Refusal != nil || strings.Count(string(a.RawArgs), `{"qty":1}`) != 20_000 {
		t.Errorf("at the bound: %v", reply.Refusal)
	}
	if reply, a := send(20_001); a != nil || !strings.Contains(reply.Refusal.Error(), "more than 20000 values") {
		t.Errorf("past the bound: %v", reply.Refusal)
	}
}

func TestAQuestionTellsDefaultsApart(t *testing.T) {
	guard := callgate.New(policyFor(t, `{"approve_if": [{"conditions": [{"path": "args.days", "op": "lt", "value": 90}]}]}`), nil)
	call := callgate.Call{Tool: "t", RawArgs: []byte(`{"db": "main"}`), Schema: schemaOf(t, `{"days": {"default": 30}}`)}
	reply, _ := serve(t, guard, call, adapter.Request{AskInReply: true}, "")
	const want = "Arguments, as the agent wrote them:\n  \"db\": \"main\"\nDefaults from the tool's schema, which the agent did not write:\n  \"days\": 30"
	if !strings.HasSuffix(reply.Question.Message, want) {
		t.Errorf("the question is:\n%s", reply.Question.Message)
	}
}

func TestAdviceAgainstRetryingIsTrue(t *testing.T) {
	withRules := func(rules string) *callgate.Policy {
		return parse(t, `{"version": "1", "default": "deny", "memory": {"read": {}}, "tools": {"t": `+rules+`}}`)
	}
	lasting := withRules(`{"require": [{"conditions": [{"path": "args.n", "op": "exists", "value": true}]}]}`)
	hours := withRules(denyIf(`{"path": "time.hour", "op": "gte", "value": 0}`))
	for name, c := range map[string]struct {
		e       callgate.Evaluator
		advises bool
	}{
		"arguments":            {lasting, true},
		"an action":            {withRules(`{"action": "deny"}`), true},
		"memory":               {withRules(`{"require": [{"after": ["read"], "on_deny": "Read the file first."}]}`), false},
		"the time":             {hours, false},
		"another's evaluator":  {always(callgate.Decision{}), false},
		"the time, and others": {callgate.All(hours, lasting), true},
	} {
		if v := wantDo(t, callgate.New(c.e, nil), callT, callgate.Denied); strings.Contains(v.text, "Do not retry") != c.advises {
			t.Errorf("%s: %s", name, v.text)
		}
	}
}

func TestSuggestionsKeepARulesMeaning(t *testing.T) {
	op := func(name string) string { return denyIf(`{"path": "args.a", "op": "` + name + `", "value": "x"}`) }
	path := func(text string) string { return denyIf(`{"path": "` + text + `", "op": "eq", "value": "x"}`) }
	for rules, want := range map[string]string{
		op("not_regex"): `"op": "regex", "not": true`, op("not_under"): `"op": "under", "not": true`, op("host_not_in"): `"op": "host_in", "not": true`,
		op("not_eq"): `"op": "eq", "not": true`, op("notin"): `"not_in"`, op("regexp"): `mean "regex"`,
		op("nin"): "one of", op("one_in"): "one of", op("min_size"): "one of", op("ge"): "one of", op("no_contains"): `"not": true`, op("doesnt_contain"): "one of",
		`{"action": "disallow"}`: "one of", `{"action": "no_approval"}`: "one of", `{"allow_if": []}`: "one of",
		path("annotations.x"): `"tool.annotations.x"`, path("claims.role"): `"caller.claims.role"`, path("grant"): `"caller.grant"`,
		path("arguments.a"): `"args.a"`, path("input.args.a"): `"args.a"`, path("amount"): `"args.amount"`, path("caler.grant"): `"caller.grant"`,
		path("caller.session"): "", path("tool.title"): "", path("input.tool"): "", path("headers.x"): "", path("time.minute"): "",
	} {
		_, err := callgate.Parse("p", []byte(`{"version": "1", "default": "deny", "tools": {"t": `+rules+`}}`))
		if text := fmt.Sprint(err); err == nil || !strings.Contains(text, want) || want == "" && strings.Contains(text, "did you mean") {
			t.Errorf("%s: want %q, got %v", rules, want, err)
		}
	}
}

func TestFaultyMemoryAndResultRules(t *testing.T) {
	limit := func(keys string) string { return `{"limits": [{"counter": "c", "window": "day", ` + keys + `}]}` }
	for rules, want := range map[string]string{
		`{"labels": ["sen"]}`:                                                 `did you mean "seen"`,
		`{"deny_if": [{"after": ["x"]}]}`:                                     "not declared",
		`{"deny_if": [{"after": []}]}`:                                        "cannot be empty",
		`{"remember": ["seen"]}`:                                              "must be an object",
		`{"remember": [{"as": "seen", "from": "caller.grant"}]}`:              "into args or result",
		`{"labels": [{"as": "seen", "from": "args.a"}]}`:                      `unknown key "from"`,
		denyIf(`{"path": "memory.seen", "op": "eq", "value": 1}`):             "nothing else",
		denyIf(`{"path": "args.a", "op": "eq", "value_from": "memory.seen"}`): "nothing else",
		denyIf(`{"path": "result.a", "op": "eq", "value": 1}`):                "no result yet",
		denyIf(`{"path": "time.weekday", "op": "in", "value": ["Monday"]}`):   `"monday"`,
		denyIf(`{"path": "args", "op": "detect", "value": "secret"}`):         `"secrets"`,
		limit(`"max": 1, "per": "memory.seen"`):                               "nothing else",
		limit(`"max": 1, "kind": "distinct"`):                                 `"per"`,
		limit(`"max": 10001, "kind": "distinct", "per": "args.a"`):            "10,000",
		limit(`"max": 1, "refund": "always"`):                                 "on_success",
		`{"result": {"redact": [{}]}}`:                                        "exactly one",
		`{"result": {"redact": [{"path": "args.a"}]}}`:                        "into the result",
		`{"result": {"max_size": 0}}`:                                         "whole number",
	} {
		_, err := callgate.Parse("p", []byte(`{"version": "1", "default": "deny", "memory": {"seen": {}}, "tools": {"t": `+rules+`}}`))
		wantFault(t, err, "p:1:", want)
	}
	for keys, want := range map[string]string{
		`"timezone": "Mars/Olympus"`: "time zone", `"timezone": "Local"`: "time zone",
		`"memory": {"m": {"for": "month"}}`: "720h", `"memory": {"m": {"servers": "all"}}`: `"scope": "grant"`,
		`"resources": {"file:///a/../*": {}}`: "bad pattern",
	} {
		_, err := callgate.Parse("p", []byte(`{"version": "1", "default": "deny", `+keys+`}`))
		wantFault(t, err, "p:1:", want)
	}
}
