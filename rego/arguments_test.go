package rego_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/policytest"
	"github.com/callgate/callgate/rego"
)

// The verdicts of judge.
const (
	allowed   = ""
	denied    = "data.callgate.deny"
	ambiguous = "(arguments)"
)

// judge checks which rule refuses each of the arguments, given raw and also decoded as an SDK does.
func judge(t *testing.T, policy *rego.Policy, schema string, want map[string]string) {
	t.Helper()
	for raw, rule := range want {
		call := callgate.Call{Tool: "t", RawArgs: json.RawMessage(raw), Schema: decode(t, schema)}
		for range 2 {
			var e callgate.Event
			guard := quietGuard(policy, callgate.Options{Observe: func(_ context.Context, event callgate.Event) { e = event }})
			_, refusal := guard.Serve(t.Context(), call, adapter.Request{}, func(context.Context, adapter.Admission) adapter.Result { return adapter.Result{} })
			if e.Err != nil || e.Rule != rule || (e.Outcome == callgate.Allowed) != (rule == allowed) {
				t.Errorf("%s: got %s by %q (%v, %v), want %q", raw, e.Outcome, e.Rule, refusal, e.Err, rule)
			}
			_ = json.Unmarshal(call.RawArgs, &call.Args) // what is no object leaves them nil
		}
	}
}

func denying(t *testing.T, condition string) *rego.Policy {
	t.Helper()
	return parse(t, "allow := true\ndeny contains \"no\" if {\n"+condition+"\n}", nil)
}

func TestEveryWayToReadAKeyIsGuarded(t *testing.T) {
	for name, rules := range map[string]string{
		"reference":     `deny contains "no" if input.args.risk > 5`,
		"import":        "import input.args as a\n" + `deny contains "no" if a.risk > 5`,
		"variable":      `deny contains "no" if { a := input.args; a.risk > 5 }`,
		"whole input":   `deny contains "no" if { i := input; i.args.risk > 5 }`,
		"any member":    `deny contains "no" if input[_].risk > 5`,
		"rule":          "a := input.args\n" + `deny contains "no" if a.risk > 5`,
		"function":      "risky(a) if a.risk > 5\n" + `deny contains "no" if risky(input.args)`,
		"object.get":    `deny contains "no" if object.get(input, ["args", "risk"], 0) > 5`,
		"list of keys":  `deny contains "no" if { some k in {"risk"}; input.args[k] > 5 }`,
		"key in data":   `deny contains "no" if input.args[data.key] > 5`,
		"else":          "risky := false if input.nothing\nelse := input.args.risk > 5\n" + `deny contains "no" if risky`,
		"comprehension": `deny contains "no" if count([1 | input.args.risk > 5]) > 0`,
		"every":         `deny contains "no" if every bound in [5] { input.args.risk > bound }`,
		"rule's head":   "risks[input.args.risk].seen := true\n" + `deny contains "no" if risks[9]`,
		"template":      `deny contains "no" if $"{input.args.risk}" == "9"`,
		"with":          "risky if input.n > 5\n" + `deny contains "no" if risky with input.n as input.args.risk`,
		"mock":          "f(_) := 0\ng(_) := input.args.risk\n" + `deny contains "no" if f(1) > 5 with f as g`,
		"other package": `deny contains "no" if data.lib[_].risky`,
	} {
		t.Run(name, func(t *testing.T) {
			policy, err := rego.LoadFS(files{
				"main.rego": "package callgate\n" + rules + "\nallow := true",
				"lib.rego":  "package lib.risks\nrisky if input.args.risk > 5",
				"data.json": `{"key": "risk"}`,
			}.fs(), ".", nil)
			if err != nil {
				t.Fatal(err)
			}
			judge(t, policy, "", map[string]string{
				`{"risk": 1, "Other": 1}`:     allowed,
				`{"risk": 9}`:                 denied,
				`{"Risk": 9}`:                 ambiguous,
				`{"risk": 1, "RISK": 9}`:      ambiguous,
				`{"ris\u212a": 9}`:            ambiguous,
				`{"ri\u017fk": 9}`:            ambiguous,
				`{"risk": 9, "risk": null}`:   ambiguous,
				`{"risk": 9, "\u0072isk": 1}`: ambiguous,
				`{"x": [{"y": 1, "y": 2}]}`:   ambiguous,
				`[9]`:                         ambiguous,
			})
			judge(t, policy, `{"properties": {"risk": {"default": 9}, "Risk": {}}}`, map[string]string{
				`{}`: denied, `{"risk": null}`: denied, `{"risk": 1, "Risk": 9}`: allowed,
			})
		})
	}
}

func TestWhatNoRuleReadsIsLeftAlone(t *testing.T) {
	judge(t, parse(t, "allow if input.tool\nunused if input.args.risk", nil), "", map[string]string{
		`{"Risk": 1, "a": 1, "a": 2}`: allowed, `null`: allowed, `"text"`: ambiguous,
	})
	judge(t, denying(t, `input.args.card.risk > 5; input.tool != "note"`), `{"properties": {"n": {"type": "integer"}}}`, map[string]string{
		`{"Risk": 9, "Note": 1, "Tool": 1, "N": 1, "n": "x", "meta": {"Card": 1}, "list": [null]}`: allowed,
		`{"card": {"Risk": 9}}`: ambiguous,
		`{"CARD": {"risk": 9}}`: ambiguous,
	})
}

func TestAComputedKeyIsGuardedByTheSchema(t *testing.T) {
	judge(t, denying(t, `input.args[concat("", ["ri", "sk"])] > 5`), `{"properties": {"risk": {}}}`, map[string]string{
		`{"risk": 1}`: allowed, `{"risk": 9}`: denied, `{"Risk": 9}`: ambiguous,
	})
}

func TestTypes(t *testing.T) {
	t.Run("ordering", func(t *testing.T) {
		judge(t, denying(t, `input.args.n > 100`), "", map[string]string{
			`{"n": 100}`: allowed, `{"n": null}`: allowed, `{"n": "500"}`: denied, `{"n": true}`: ambiguous,
		})
		for _, condition := range []string{`input.args.n < 1`, `not input.args.n >= 1`, `n := input.args.n; low := n <= 0; low`} {
			judge(t, denying(t, condition), "", map[string]string{
				`{"n": 1}`: allowed, `{"n": 0}`: denied, `{"n": "0"}`: ambiguous, `{"n": [0]}`: ambiguous, `{"n": {}}`: ambiguous,
			})
		}
		judge(t, denying(t, `every n in [input.args.n] { n < 1 }`), "", map[string]string{`{"n": "0"}`: ambiguous})
		judge(t, denying(t, `object.get(input.args, "n", null) > 1`), "", map[string]string{`{}`: ambiguous})
		judge(t, denying(t, `is_number(input.args.n); input.args.n < 1`), "", map[string]string{`{"n": "all"}`: allowed})
		policytest.Run(t, parse(t, `allow if input.caller.claims.level >= 5`, nil), nil,
			step{Tool: "t", Claims: map[string]any{"level": "1"}, Want: callgate.Denied, Reason: "compare a string with a number"})
	})
	t.Run("equality", func(t *testing.T) {
		force := denying(t, `input.args.force == true`)
		judge(t, force, "", map[string]string{
			`{"force": false}`: allowed, `{"force": "never"}`: allowed, `{"force": true}`: denied,
			`{"force": "true"}`: ambiguous, `{"force": "T"}`: ambiguous, `{"force": 1}`: ambiguous,
		})
		judge(t, force, `{"properties": {"force": {"type": "string"}}}`, map[string]string{`{"force": "true"}`: allowed})
		judge(t, denying(t, `22 == input.args.port`), "", map[string]string{`{"port": "22"}`: ambiguous, `{"port": "0x1.6p4"}`: ambiguous})
	})
	t.Run("schema", func(t *testing.T) {
		ports := denying(t, `some host in input.args.hosts; host.port in {22, 23}`)
		const schema = `{"properties": {"hosts": {"type": "array", "items": {"$ref": "#/$defs/host"}}},
			"$defs": {"host": {"type": "object", "properties": {"port": {"type": "integer"}, "any": {"anyOf": [{}, {"type": "null"}]}}}}}`
		judge(t, ports, schema, map[string]string{
			`{"hosts": [{"port": 80.0, "any": 1}]}`: allowed,
			`{"hosts": [{"port": 2.2e1}]}`:          denied,
			`{"hosts": [{"port": 22.5}]}`:           ambiguous,
			`{"hosts": [{"port": "22"}]}`:           ambiguous,
			`{"hosts": [{"Port": 22}]}`:             ambiguous,
			`{"hosts": [null]}`:                     ambiguous,
			`{"hosts": "22"}`:                       ambiguous,
		})
	})
	t.Run("null in a list", func(t *testing.T) {
		for _, condition := range []string{`input.args.argv[0] == "rm"`, `argv := input.args.argv; argv[0] == "rm"`} {
			policy := denying(t, condition)
			judge(t, policy, "", map[string]string{`{"argv": ["ls", "rm"]}`: allowed, `{"argv": [null, "rm"]}`: ambiguous})
			judge(t, policy, `{"properties": {"argv": {"items": {"type": ["string", "null"]}}}}`, map[string]string{`{"argv": [null, "rm"]}`: ambiguous}) // getters drop it all the same
		}
		judge(t, denying(t, `count(input.args.row) > 2`), "", map[string]string{`{"row": [null, 1]}`: allowed})
	})
}

func TestNumbers(t *testing.T) {
	judge(t, denying(t, `input.args.id == 9007199254740993`), "", map[string]string{
		`{"id": 9007199254740993}`: denied, `{"id": 9007199254740992}`: allowed, `{"id": 9007199254740993.0}`: ambiguous,
	})
	judge(t, denying(t, `input.args.n >= 100`), "", map[string]string{
		`{"n": 99.99999999999999}`: allowed, `{"n": 1e2}`: denied, `{"n": 1e21}`: denied, `{"n": 99.999999999999999999}`: denied,
		`{"n": 1e999999999}`: ambiguous, `{"n": 1e-999999999}`: ambiguous, `{"n": 0.30000000000000004}`: allowed, `{"n": 1e-300}`: allowed,
	})
	judge(t, denying(t, `input.args.n > 100`), "", map[string]string{`{"n": 100.000000000000000001}`: ambiguous})
	judge(t, denying(t, `sprintf("%v", [input.args.n]) in {"0", "1000000"}`), "", map[string]string{
		`{"n": -0.0}`: denied, `{"n": 1e6}`: denied, `{"n": 1000000.0}`: denied,
	})
}

func TestGoValuesThatAreNotJSON(t *testing.T) {
	cycle := map[string]any{}
	cycle["n"] = cycle
	for _, value := range []any{math.NaN(), make(chan int), cycle, json.RawMessage(`{"a": 1, "a": 2}`)} {
		policy, holder := denying(t, `input.args.n == 1`), map[string]any{"n": value}
		if d, err := policy.Evaluate(t.Context(), callgate.Call{Tool: "t", Args: holder}); d.Rule != ambiguous {
			t.Errorf("%T as an argument: %+v, %v", value, d, err)
		}
		if d, err := policy.Evaluate(t.Context(), callgate.Call{Tool: "t", Caller: callgate.Caller{Claims: holder}}); err == nil {
			t.Errorf("%T as a claim: %+v", value, d)
		}
	}
}

func TestDefaults(t *testing.T) {
	const schema = `{"$defs": {"node": {"properties": {"size": {"default": 1}, "next": {"$ref": "#/$defs/node"}}}},
		"properties": {
		"a/b": {"default": 1},
		"note": {"default": "none"},
		"opts": {"properties": {"force": {"default": true}, "quiet": {"default": false}}},
		"page": {"default": {}, "properties": {"limit": {"default": 10}}},
		"items": {"items": {"properties": {"count": {"default": 2}}}},
		"list": {"$ref": "#/$defs/node"}}}`
	for _, c := range []struct{ condition, args, want string }{
		{`input.tool`, `{}`, `{}`},
		{`input.args["a/b"] == 1`, `{}`, `{"a/b": 1}`},
		{`input.args.note == "sent"`, `{"note": "sent"}`, `{"note": "sent"}`},
		{`input.args.opts.force`, `{"opts": {}}`, `{"opts": {"force": true}}`},
		{`o := input.args.opts; o.force`, `{"opts": {}}`, `{"opts": {"force": true, "quiet": false}}`},
		{`count(input.args.opts) == 2`, `{"opts": {}}`, `{"opts": {"force": true, "quiet": false}}`},
		{`not input.args.opts`, `{}`, `{}`},
		{`input.args.page.limit == 10`, `{"page": {}}`, `{"page": {"limit": 10}}`},
		{`every i in input.args.items { i.count > 1 }`, `{"items": [{"count": 5}, {}]}`, `{"items": [{"count": 5}, {"count": 2}]}`},
		{`a := input.args; a.note`, `{}`, `{"a/b": 1, "note": "none"}`},
		{`l := input.args.list; l.next.size == 1`, `{"list": {"next": {}}}`, `{"list": {"size": 1, "next": {"size": 1}}}`},
	} {
		call := callgate.Call{Tool: "t", Args: decode(t, c.args), Schema: decode(t, schema)}
		got := do(t.Context(), quietGuard(parse(t, "allow if { "+c.condition+" }", nil), callgate.Options{}), call)
		if got.Outcome != callgate.Allowed || !reflect.DeepEqual(call.Args, decode(t, c.want)) {
			t.Errorf("%s: %s, and the handler got %v; want %s", c.condition, got.Outcome, call.Args, c.want)
		}
	}
	// An omitted object is not made up, and yet some servers take its members' defaults.
	for _, condition := range []string{
		`input.args.opts.force`, `o := input.args.opts; o.force`, `a := input.args; a.opts.force`,
		`input.args.page.limit == 10`, `l := input.args.list; l.next.size == 1`,
	} {
		judge(t, denying(t, condition), schema, map[string]string{`{}`: denied})
		judge(t, parse(t, "allow if { "+condition+" }", nil), schema, map[string]string{`{}`: "data.callgate.allow"})
	}
	judge(t, denying(t, `input.args["a/b"] == 2`), schema, map[string]string{`{"a/b": null}`: ambiguous})
	judge(t, denying(t, `input.args.force`), `{"properties": {"Force": {}}}`, map[string]string{`{"Force": true}`: ambiguous})
	endless := `{"properties": {"a": {"$ref": "#"}, "b": {"$ref": "#"}}, "default": {}}`
	judge(t, denying(t, `count(input.args) > 9`), endless, map[string]string{`{}`: ambiguous})
}

func TestAMemberOfWhatCannotBeFollowedIsUnknown(t *testing.T) {
	const schema = `{"properties": {"l": {"type": "array", "items": {"$ref": "other.json"}}}}`
	for _, condition := range []string{
		`input.args.l[_].force`, `some e in input.args.l; e.force; regex.match("^t", input.tool)`, `object.get(input.args.l[0], ["force"], false)`,
	} {
		judge(t, denying(t, condition), schema, map[string]string{
			`{"l": [{}]}`: ambiguous, `{"l": [{"force": false}]}`: allowed, `{"l": [{"force": true}]}`: denied,
		})
	}
}

func TestAMemberOfAnotherBranch(t *testing.T) {
	const schema = `{"properties": {"jobs": {"items": {"oneOf": [
		{"properties": {"kind": {"const": "sync"}, "dry_run": {}}}, {"properties": {"kind": {"const": "purge"}}}]}}}}`
	judge(t, denying(t, `some job in input.args.jobs; not job.dry_run`), schema, map[string]string{
		`{"jobs": [{"kind": "sync", "dry_run": true}]}`: allowed, `{"jobs": [{"kind": "purge", "dry_run": true}]}`: denied,
	})
}

func TestADenialNamesWhatCouldNotBeJudged(t *testing.T) {
	call := callgate.Call{Tool: "t", RawArgs: []byte(`{"limit": "10"}`), Schema: decode(t, `{"properties": {"limit": {"type": "integer"}}}`)}
	d, err := denying(t, `input.args.limit > 100`).Evaluate(t.Context(), call)
	if err != nil || d.Rule != denied || d.Reason != "no. Also, args.limit is not of the type that the tool's schema gives." {
		t.Errorf("got %+v, %v", d, err)
	}
}

func TestARefusalRepeatsNothingThatWasSent(t *testing.T) {
	policy := denying(t, `some a in input.args; a.risk == 9`)
	schema := decode(t, `{"additionalProperties": {"properties": {"risk": {"type": "integer"}}}}`)
	for _, raw := range []string{`{"SECRET": {"Risk": 1}}`, `{"SECRET": {"risk": "SECRET"}}`} {
		d, err := policy.Evaluate(t.Context(), callgate.Call{Tool: "t", RawArgs: []byte(raw), Schema: schema})
		if err != nil || d.Rule != ambiguous || strings.Contains(d.Reason, "SECRET") {
			t.Errorf("%s: got %+v, %v", raw, d, err)
		}
	}
}

// OPA's index may skip a rule without calling the built-in that would have failed.
func TestTheIndexHidesNoError(t *testing.T) {
	for _, condition := range []string{
		`startswith(input.args.path, "/etc")`, `endswith(input.args.path, ".pem")`, `contains(input.args.path, "..")`,
		`glob.match("/etc/*", ["/"], input.args.path)`, `regex.match("^/etc", input.args.path)`,
		`strings.any_prefix_match(input.args.path, ["/etc"])`, `strings.any_suffix_match(input.args.path, [".pem"])`,
		`p := input.args.path; startswith(p, "/etc")`,
	} {
		policy := denying(t, condition)
		for _, raw := range []string{`{"path": 5}`, `{"path": {"a": "/etc"}}`, `{"path": [5]}`} {
			d, err := policy.Evaluate(t.Context(), callgate.Call{Tool: "t", RawArgs: []byte(raw)})
			if !strings.Contains(fmt.Sprint(err), "eval_type_error") {
				t.Errorf("%s with %s: %s, %v", condition, raw, d.Outcome, err)
			}
		}
		judge(t, policy, "", map[string]string{`{"path": "/etc/a..pem"}`: denied, `{"path": "/tmp/a"}`: allowed})
	}
}

func TestAnOmittedArgumentMayBeAnything(t *testing.T) {
	const schema = `{"properties": {"amount": {"type": "number"}, "env": {"type": "string"}, "force": {"type": "boolean"}}}`
	const denied = "data.callgate.deny"
	for condition, want := range map[string]map[string]string{
		`input.args.amount > 100`:                                                        {`{}`: denied, `{"amount": null}`: denied, `{"amount": 5}`: allowed},
		`"test" != input.args.env`:                                                       {`{}`: denied, `{"env": "test"}`: allowed},
		`input.args.env in {"live"}; input.args.amount >= 1`:                             {`{}`: denied, `{"amount": 0}`: allowed, `{"env": "live"}`: denied},
		`input.args.env; input.args.env == "live"`:                                       {`{}`: allowed},
		`not startswith(input.args.env, "test")`:                                         {`{}`: denied, `{"env": "test1"}`: allowed},
		`n := input.args.amount; n / 100 > 1`:                                            {`{}`: denied, `{"amount": 5}`: allowed},
		`env := input.args.env; not env == "test"`:                                       {`{}`: denied, `{"env": "test"}`: allowed},
		`lower(input.args.env) == "live"`:                                                {`{}`: denied, `{"env": "test"}`: allowed},
		`input.args.amount > 1; m := "x"; m != ""`:                                       {`{}`: denied},
		`some m; input.args.amount > 1; m = sprintf("%d", [input.args.amount]); m != ""`: {`{}`: denied},
		`startswith(input.args.env, "live")`:                                             {`{}`: allowed},
		`input.args.force == true`:                                                       {`{}`: allowed},
		`input.args.unlisted == 1`:                                                       {`{}`: allowed},
		`some bound in [9]; input.args.amount > bound`:                                   {`{}`: denied},
		`input.tool == "another"; input.args.amount > 100`:                               {`{}`: allowed},
	} {
		t.Run(condition, func(t *testing.T) { judge(t, denying(t, condition), schema, want) })
	}
	worded := parse(t, `allow := true
		ask contains message if { input.args.amount > 100; message := sprintf("Pay %d?", [input.args.amount]) }`, nil)
	d, err := worded.Evaluate(t.Context(), callgate.Call{Tool: "t", Schema: decode(t, schema)})
	if d.Outcome != callgate.Unapproved || d.Reason != "Send args.amount explicitly." {
		t.Errorf("got %+v, %v", d, err)
	}
}

func TestAnOmittedArgumentIsUnknownToHelpersToo(t *testing.T) {
	const schema = `{"properties": {"amount": {"type": "number"}, "bcc": {"type": "array"}, "force": {"type": "boolean"}}}`
	const no = "\nallow := true\ndeny contains \"no\" if "
	for rules, want := range map[string]string{
		`big if input.args.amount > 100` + no + `big`:                                                                     ambiguous,
		`big if input.args.amount > 100` + "\nallow if not big":                                                           ambiguous,
		"default allow := true\n" + `allow := false if input.args.amount > 100`:                                           ambiguous,
		`big(limit) if input.args.amount > limit` + no + `big(100)`:                                                       ambiguous,
		`big(a) if a.amount > 100` + no + `big(input.args)`:                                                               ambiguous,
		`big(n) if n > 100` + no + `big(input.args.amount)`:                                                               denied,
		`amount := input.args.amount` + no + `amount > 100`:                                                               ambiguous,
		`cents := c if { n := input.args.amount; c := n * 100 }` + no + `cents > 10000`:                                   ambiguous,
		`found contains m if { m > 100; m = input.args.amount }` + no + `count(found) > 0`:                                ambiguous,
		`tier := 0 if input.x else := 2 if input.args.amount > 100` + no + `tier == 2`:                                    ambiguous,
		`size["big"] := true if input.args.amount > 100` + no + `size.big`:                                                ambiguous,
		`by[k] := 1 if { k := input.args.amount }` + no + `by[500]`:                                                       ambiguous,
		`big := [n | n := input.args.amount; n > 100]` + no + `big != []`:                                                 ambiguous,
		`usual if not input.args.amount == 500` + no + `not usual`:                                                        denied,
		`allow if not input.args.amount == 500`:                                                                           "data.callgate.allow",
		`allow if not input.args.amount > 100`:                                                                            "data.callgate.allow",
		`allow if not input.args.amount in {500}`:                                                                         "data.callgate.allow",
		`blocked := {500}` + no + `blocked[input.args.amount]`:                                                            denied,
		"# METADATA\n# title: t\n" + `big if { input.args.amount > 100; rego.metadata.rule().title == "t" }` + no + `big`: ambiguous,
		`usual := {5}` + no + `not usual[input.args.amount]`:                                                              denied,
		`import input.args` + no + `args.amount > 100`:                                                                    denied,
		`sent := input.args` + no + `sent.amount > 100`:                                                                   denied,
		no + `{ a := input.args; a.amount > 100 }`:                                                                        denied,
		`big if { input.args.amount; input.args.amount > 100 }` + no + `big`:                                              allowed,
		`big if object.get(input.args, "amount", 0) > 100` + no + `big`:                                                   allowed,
		`big if { input.tool == "another"; input.args.amount > 100 }` + no + `big`:                                        allowed,
		`unused if input.args.amount < 1` + no + `{ input.args.amount; input.args.amount > 100 }`:                         allowed,
	} {
		t.Run(rules, func(t *testing.T) {
			policy := parse(t, rules, nil)
			judge(t, policy, schema, map[string]string{`{}`: want, `{"amount": 5}`: allowed})
			if d, _ := policy.Evaluate(t.Context(), callgate.Call{Tool: "t", Args: decode(t, `{"amount": 500}`)}); d.Outcome != callgate.Denied && !strings.Contains(rules, "another") {
				t.Errorf("500 is %s", d.Outcome)
			}
		})
	}
	collected := parse(t, `copied contains a if some a in input.args.bcc`+no+`{ some a in copied; a != "me" }`, nil)
	judge(t, collected, schema, map[string]string{`{}`: ambiguous, `{"bcc": []}`: allowed, `{"bcc": ["you"]}`: denied})
	// An omitted flag is off, a rule can say that a list may be omitted, and allow need not know more than it asks.
	for _, rules := range []string{
		`copied contains a if { input.args.bcc; some a in input.args.bcc }` + no + `{ some a in copied; a != "me" }`,
		no + `{ some a in object.get(input.args, "bcc", []); a != "me" }`,
		`allow if not input.args.force == true`,
		`forced if input.args.force == true` + no + `forced`,
		"allow if input.args.amount < 100\n" + `allow if input.tool == "t"`,
	} {
		judge(t, parse(t, rules, nil), schema, map[string]string{`{}`: allowed})
	}
	limited := parse(t, `allow := true
		limits contains {"counter": "c", "window": "hour", "max": 9, "increment": input.args.amount}`, nil)
	judge(t, limited, schema, map[string]string{`{}`: ambiguous, `{"amount": 5}`: allowed})
}

func TestOtherWaysToWriteAboutAnOmittedArgument(t *testing.T) {
	const schema = `{"properties": {"order": {"properties": {"total": {"type": "number"}}}}}`
	const no = "\nallow := true\ndeny contains \"no\" if "
	for rules, want := range map[string]string{
		no + `{ order := input.args.order; order.total > 100 }`:                         denied,
		no + `{ request := input; request.args.order.total > 100 }`:                     denied,
		`order := input.args.order` + no + `order.total > 100`:                          denied,
		`discount(n) := n` + no + `input.args.order.total > discount(100)`:              denied,
		no + `input.args.order.total > 100 * count(input.tool)`:                         denied,
		"default big := false\n" + `big := input.args.order.total > 100` + no + `big`:   ambiguous,
		"default total := 0\n" + `total := input.args.order.total` + no + `total > 100`: allowed,
		no + `{ 100 < y; input.args.order.total = y }`:                                  ambiguous,
		no + `{ 100 < z; z = y; y = input.args.order.total }`:                           ambiguous,
		no + `{ plus(input.args.order.total, 1, y); y > 100 }`:                          denied,
		no + `{ input.args.order.total != null; input.args.order.total > 100 }`:         allowed,
		no + `{ order := input.args.order; order.total; order.total > 100 }`:            allowed,
	} {
		t.Run(rules, func(t *testing.T) {
			judge(t, parse(t, rules, nil), schema, map[string]string{
				`{}`: want, `{"order": {}}`: want, `{"order": {"total": 5}}`: allowed, `{"order": {"total": 500}}`: denied,
			})
		})
	}
}

func TestAnOmittedListOrOneOfManyArguments(t *testing.T) {
	const schema = `{"properties": {"a": {}, "b": {}, "c": {}, "d": {}, "e": {}, "list": {"type": "array"}}}`
	for condition, want := range map[string]map[string]string{
		`every x in input.args.list { x != "me" }`: {`{}`: denied, `{"list": ["me"]}`: allowed, `{"list": ["you"]}`: denied},
		`input.args.a in input.args.list`:          {`{"list": [1]}`: denied, `{"a": 1}`: allowed, `{"a": 2, "list": [1]}`: allowed},
		`input.args.a > 1; input.args.b > 1; input.args.c > 1; input.args.d > 1; input.args.e > 1`: {
			`{}`: denied, `{"e": 2}`: denied, `{"c": 2, "d": 2, "e": 2}`: denied, `{"b": 2, "c": 2, "d": 2, "e": 2}`: denied,
			`{"b": 0, "c": 2, "d": 2, "e": 2}`: allowed,
		},
	} {
		t.Run(condition, func(t *testing.T) { judge(t, denying(t, condition), schema, want) })
	}
}

func TestAnOmittedMember(t *testing.T) {
	const schema = `{"properties": {"order": {"properties": {"price": {}}}, "items": {"items": {"properties": {"kind": {}, "price": {}}}}}}`
	const no, lacking = "\nallow := true\ndeny contains \"no\" if ", `{"order": {}, "items": [{"kind": "sale", "price": 1}, {"kind": "gift"}]}`
	for rules, want := range map[string]string{
		`dear(order) if order.price > 9` + no + `dear(input.args.order)`:                                                                             ambiguous,
		`allow if every item in input.args.items { not item.price == 10 }`:                                                                           ambiguous,
		`allow if every i, _ in input.args.items { not input.args.items[i].price == 10 }`:                                                            ambiguous,
		`allow if count({item.kind: item.price | some item in input.args.items}) < 2`:                                                                ambiguous,
		"allow := true\n" + `ask contains item.price if { some item in input.args.items; item.kind == "gift" }`:                                      ambiguous,
		"allow := true\n" + `limits contains {"counter": "c", "window": "hour", "max": 9, "increment": item.price} if some item in input.args.items`: ambiguous,
		`allow if { items := input.args.items; not items[count(items) - 1].price == 10 }`:                                                            ambiguous,
		`allow if { rows := [x | some x in input.args.items]; not rows[1].price == 10 }`:                                                             ambiguous,
		no + `{ some row in [input.args.items]; row[5] != 1 }`:                                                                                       allowed,
		// A rule needs no member of an element that it has passed over, or of what is no argument.
		no + `{ some item in input.args.items; item.kind == "sale"; item.price > 9 }`: allowed,
		no + `{ some item in input.args.items; item.price; item.price > 9 }`:          allowed,
		no + `{ some item in input.args.items; object.get(item, "price", 0) > 9 }`:    allowed,
		no + `{ some item in json.unmarshal("[{}]"); item.price > 9 }`:                allowed,
		`allow if { some i in [7]; not input.args.items[i].price == 10 }`:             allowed,
		no + `{ some item in input.args.items; print(item.price); item.kind == "x" }`: allowed,
		// A default gives the member a value, and allow need not know more than it asks.
		"default price(_) := 0\nprice(item) := item.price" + no + `{ some item in input.args.items; price(item) > 9 }`:    allowed,
		"default dear(_) := false\ndear(item) if item.price > 9" + no + `{ some item in input.args.items; dear(item) }`:   ambiguous,
		"default dear(_) := false\ndear(item) := item.price > 9" + no + `{ some item in input.args.items; dear(item) }`:   ambiguous,
		`allow if { some item in input.args.items; item.price == 10 }` + "\n" + `allow if count(input.args.items) < 5`:    allowed,
		"default cap(_) := 0\ncap(item) := {10: 1}[item.price]" + no + `{ some item in input.args.items; cap(item) > 0 }`: ambiguous,
		`allow if { some item in array.reverse(input.args.items); item.price == 1 }`:                                      allowed,
		`allow if { some item in input.args.items; not item.price == 1 }`:                                                 ambiguous,
	} {
		t.Run(rules, func(t *testing.T) { judge(t, parse(t, rules, nil), schema, map[string]string{lacking: want}) })
	}
	call := callgate.Call{Tool: "t", Args: decode(t, lacking), Schema: decode(t, schema)}
	d, err := denying(t, `some item in input.args.items; item.price > 9`).Evaluate(t.Context(), call)
	if err != nil || !strings.Contains(d.Reason, "needs a value for item.price") {
		t.Errorf("got %+v, %v", d, err)
	}
	// A variable that stands for one argument is judged as that argument is.
	d, err = parse(t, `allow := true
		ask contains "sure?" if { order := input.args.order; order.price > 9 }`, nil).Evaluate(t.Context(), call)
	if err != nil || d.Outcome != callgate.Unapproved {
		t.Errorf("got %+v, %v", d, err)
	}
}

func TestCommands(t *testing.T) {
	const denied = "data.callgate.deny"
	judge(t, denying(t, `not callgate.command_in(input.args.command, ["git status", {"run": "cat", "under": ["src"]}])`), `{"properties": {"command": {}}}`, map[string]string{
		`{"command": "git status && cat 'src/a b'"}`: allowed, `{"command": ["git", "status"]}`: allowed,
		`{"command": "git status; rm x"}`: denied, `{"command": "cat src/../x"}`: denied, `{"command": "cat $(ls)"}`: denied, `{}`: denied,
	})
	judge(t, denying(t, `some words in callgate.commands(input.args.command); words[0] == "rm"`), `{}`, map[string]string{
		`{"command": "ls | wc"}`: allowed, `{"command": "ls; r''m x"}`: denied, `{"command": "$X"}`: ambiguous,
	})
}
