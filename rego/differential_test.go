package rego_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
)

// A twin is one condition in both languages.
type twin struct{ json, rego string }

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomCondition(r *rand.Rand) twin {
	condition := func(path, op string, value any, rego string) twin {
		text, _ := json.Marshal(value)
		return twin{fmt.Sprintf(`{"path": %q, "op": %q, "value": %s}`, path, op, text), fmt.Sprintf(rego, "input."+path, text)}
	}
	order := pick(r, [2]string{"lt", "<"}, [2]string{"lte", "<="}, [2]string{"gt", ">"}, [2]string{"gte", ">="})
	return pick(r,
		condition("args.amount", order[0], pick(r, 0, 99.5, 100, 500), "%s "+order[1]+" %s"),
		condition("args.id", order[0], int64(9007199254740993), "%s "+order[1]+" %s"),
		condition("args.opts.retries", order[0], 3, "%s "+order[1]+" %s"),
		condition("args.opts.force", "eq", r.IntN(2) == 0, "%s == %s"),
		condition("args.currency", "in", []string{"usd", "eur"}, "%s in %s"),
		condition("args.currency", "regex", "^[a-s]", "regex.match(%[2]s, %[1]s)"),
		condition("args.tags", "contains", "vip", "%[2]s in %[1]s"),
		condition("args.tags", "max_size", 1, "count(%s) <= %s"),
		condition("caller.grant", "neq", "bob", "%s != %s"),
		condition("caller.claims.role", "eq", "admin", "%s == %s"),
	)
}

// randomPolicies returns the same rules for the tools a and b, as JSON and as Rego.
func randomPolicies(r *rand.Rand) (asJSON, asRego string) {
	asRego = "hide if startswith(input.tool, \"secret\")\n"
	var blocks []string
	for _, tool := range []string{"a", "b"} {
		entry := func(head string) string {
			x, y := randomCondition(r), randomCondition(r)
			if r.IntN(2) == 0 || head == "allow" {
				y = x
			}
			asRego += fmt.Sprintf("%s if { input.tool == %q; %s; %s }\n", head, tool, x.rego, y.rego)
			return fmt.Sprintf(`[{"conditions": [%s, %s]}]`, x.json, y.json)
		}
		limit := fmt.Sprintf(`{"counter": %q, "kind": %q, "scope": %q, "window": "minute", %s}`, tool,
			pick(r, "fixed", "sliding", "bucket"), pick(r, "grant", "server", "policy"),
			pick(r, `"max": 2`, `"max": 1, "per": "args.currency"`, `"max": 600, "increment_from": "args.amount"`))
		asRego += fmt.Sprintf("limits contains %s if input.tool == %q\n", limit, tool)
		blocks = append(blocks, fmt.Sprintf(`%q: {"require": %s, "deny_if": %s, "approve_if": %s, "limits": [%s]}`,
			tool, entry("allow"), entry(`deny contains "no"`), entry(`ask contains "sure?"`), limit))
	}
	return `{"version": "1", "default": "deny", "hide": ["secret*"], "tools": {` + strings.Join(blocks, ",") + `}}`, asRego
}

const differentialSchema = `{"type": "object", "properties": {
	"amount": {"type": "number"}, "id": {"type": "integer"}, "currency": {"type": "string", "default": "usd"},
	"tags": {"type": "array", "items": {"type": "string"}},
	"opts": {"type": "object", "properties": {"force": {"type": "boolean", "default": false}, "retries": {"type": "integer", "default": 3}}}}}`

// randomArguments returns arguments that fit the schema, or with tricks, some that may not.
func randomArguments(r *rand.Rand, tricks bool) string {
	var members []string
	for _, choices := range [][]string{
		{`"amount": 0`, `"amount": 99.5`, `"amount": 1e2`, `"amount": 100.0`, `"amount": 500`, `"amount": 501`, `"amount": -1`, `"amount": null`},
		{`"id": 9007199254740992`, `"id": 9007199254740993`, `"id": 9007199254740994`, `"id": 1`},
		{`"currency": "usd"`, `"currency": "\u0065ur"`, `"currency": "rub"`, `"currency": null`},
		{`"tags": []`, `"tags": ["vip"]`, `"tags": ["new", "vip"]`, `"tags": ["old", "new"]`},
		{`"opts": {}`, `"opts": null`, `"opts": {"force": true}`, `"opts": {"force": null, "retries": 4}`, `"opts": {"retries": 2.0}`},
	} {
		if r.IntN(6) > 0 {
			members = append(members, pick(r, choices...))
		}
	}
	if tricks {
		trick := pick(r, `"Amount": 900`, `"amount": "900"`, `"amount": true`, `"amount": 100.00000000000000001`, `"id": 1.5`,
			`"CURRENCY": "rub"`, `"currency": 1`, `"tags": [null, "x"]`, `"tags": "vip"`, `"opts": {"Force": true}`,
			`"opts": {"force": "true"}`, `"opts": {"retries": 3.5}`, `"opts": []`, `"opts": {"force": true, "force": false}`)
		if key, _, _ := strings.Cut(trick, ":"); r.IntN(4) > 0 { // or else the key may be repeated
			members = slices.DeleteFunc(members, func(m string) bool { return strings.HasPrefix(m, key) })
		}
		members = append(members, trick)
	}
	return "{" + strings.Join(members, ", ") + "}"
}

func randomCall(t *testing.T, r *rand.Rand, schema map[string]any, tricks bool) callgate.Call {
	raw := randomArguments(r, tricks)
	return callgate.Call{
		Tool: pick(r, "a", "a", "a", "a", "b", "b", "b", "b", "c", "secret_a"), RawArgs: []byte(raw), Args: decode(t, raw),
		Schema: schema,
		Caller: callgate.Caller{Grant: pick(r, "alice", "bob"), Claims: map[string]any{"role": pick[any](r, "admin", "clerk", nil)}},
	}
}

func parseJSON(t *testing.T, src string) *callgate.Policy {
	t.Helper()
	policy, err := callgate.Parse("policy.json", []byte(src))
	must(t, err)
	return policy
}

func TestJSONAndRegoAgree(t *testing.T) {
	t.Parallel()
	schema := decode(t, differentialSchema)
	outcomes := map[callgate.Outcome]int{}
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 1))
		asJSON, asRego := randomPolicies(r)
		now, approve := time.Unix(0, 0), false
		opts := callgate.Options{
			Now:     func() time.Time { return now },
			Approve: func(context.Context, callgate.Call, callgate.Decision) (bool, error) { return approve, nil },
		}
		fromJSON, fromRego := quietGuard(parseJSON(t, asJSON), opts), quietGuard(parse(t, asRego, nil), opts)
		for range 100 {
			now, approve = now.Add(time.Duration(r.IntN(2000))*time.Millisecond), r.IntN(2) == 0
			call := randomCall(t, r, schema, false)
			want := do(t.Context(), fromJSON, call)
			call.Args = decode(t, string(call.RawArgs))
			if got := do(t.Context(), fromRego, call); got.Outcome != want.Outcome || got.RetryAfter != want.RetryAfter {
				t.Fatalf("seed %d: %s %s by %v\nJSON: %v\nRego: %v (%v)\n%s", seed, call.Tool, call.RawArgs, call.Caller, want, got, got.Unwrap(), asRego)
			}
			outcomes[want.Outcome]++
		}
	}
	for _, outcome := range []callgate.Outcome{callgate.Allowed, callgate.Denied, callgate.Hidden, callgate.Limited, callgate.Unapproved} {
		if outcomes[outcome] < 100 {
			t.Errorf("too few calls were %s to compare: %v", outcome, outcomes)
		}
	}
}

// Rego is analysed for all tools at once, so it may refuse a trick that JSON need not.
func TestRegoAdmitsNoTrickThatJSONRefuses(t *testing.T) {
	t.Parallel()
	schema := decode(t, differentialSchema)
	rank := map[callgate.Outcome]int{callgate.Allowed: 2, callgate.Unapproved: 1}
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 2))
		asJSON, asRego := randomPolicies(r)
		fromJSON, fromRego := parseJSON(t, asJSON), parse(t, asRego, nil)
		for range 100 {
			call := randomCall(t, r, schema, true)
			want := do(t.Context(), quietGuard(fromJSON, callgate.Options{}), call)
			call.Args = decode(t, string(call.RawArgs))
			if got := do(t.Context(), quietGuard(fromRego, callgate.Options{}), call); rank[got.Outcome] > rank[want.Outcome] {
				t.Fatalf("seed %d: %s %s\nJSON: %v\nRego: %s\n%s", seed, call.Tool, call.RawArgs, want, got.Outcome, asRego)
			}
		}
	}
}

// Whether an omitted list refuses a call depends on the test for its elements, in both languages alike.
func TestJSONAndRegoAgreeOnAnOmittedList(t *testing.T) {
	schema := decode(t, `{"properties": {"to": {"type": "array", "items": {"type": "string"}}, "cc": {"type": "array", "default": []},
		"items": {"type": "array", "items": {"properties": {"price": {"type": "number"}, "gift": {"type": "boolean"}}}}}}`)
	const helpers = "\nis_root(name) if name == \"root\"\nhas_root(list) if { some x in list; x == \"root\" }\nto := input.args.to\n"
	for condition, twins := range map[string][]string{
		`"path": "args.to[*]", "op": "eq", "value": "root"`: {
			`some x in input.args.to; x == "root"`, `some x in input.args.to; is_root(x)`, `some _, x in input.args.to; lower(x) == "root"`,
			`input.args.to[_] == "root"`, `x := input.args.to[_]; x == "root"`, `some i; input.args.to[i] == "root"`,
			`list := input.args.to; some x in list; x == "root"`, `some x in to; x == "root"`, `has_root(input.args.to)`,
			`some x in array.concat(input.args.to, input.args.cc); x == "root"`, `some x in input.args.to; {"root"}[x]`,
		},
		`"path": "args.to[*]", "op": "neq", "value": "me"`:      {`some x in input.args.to; x != "me"`, `some x in input.args.to; not x == "me"`},
		`"path": "args.to[*]", "op": "not_in", "value": ["me"]`: {`some x in input.args.to; not x in {"me"}`},
		`"path": "args.items[*].price", "op": "gt", "value": 9`: {
			`some item in input.args.items; item.price > 9`, `input.args.items[_].price > 9`, `some item in input.args.items; p := item.price; p > 9`,
		},
		`"path": "args.items[*].gift", "op": "neq", "value": true`: {`some item in input.args.items; not item.gift`},
		`"path": "args.items[*].gift", "op": "eq", "value": true`:  {`some item in input.args.items; item.gift`, `input.args.items[_].gift == true`},
		`"path": "args.to[*]", "op": "regex", "value": "^r"`:       {`some x in input.args.to; startswith(x, "r")`, `startswith(input.args.to[_], "r")`},
		`"path": "args.to", "op": "contains", "value": "root"`:     {`"root" in input.args.to`},
		`"path": "args.to[*]", "op": "exists", "value": true`: {
			`some _ in input.args.to`, `x := input.args.to[_]`, `some x in input.args.to; m := sprintf("%v", [x])`, `count(input.args.to) > 0`,
		},
		`"path": "args.cc[*]", "op": "eq", "value": "root"`:       {`some x in input.args.cc; x == "root"`},
		`"path": "args.unlisted[*]", "op": "eq", "value": "root"`: {`some x in input.args.unlisted; x == "root"`},
		`"path": "args.to", "op": "exists", "value": true}, {"path": "args.to[*]", "op": "eq", "value": "root"`: {
			`input.args.to; some x in input.args.to; x == "root"`,
		},
	} {
		fromJSON := quietGuard(parseJSON(t, `{"version": "1", "default": "deny", "tools": {"t": {"deny_if": [{"conditions": [{`+condition+`}]}]}}}`), callgate.Options{})
		for _, body := range twins {
			for _, rules := range []string{
				`deny contains "no" if { ` + body + ` }`, `bad if { ` + body + " }\n" + `deny contains "no" if bad`,
				`deny contains "no" if count([1 | ` + body + `]) > 0`, `deny contains "no" if { found := {1 | ` + body + `}; count(found) > 0 }`,
				`deny contains "no" if 1 in [1 | ` + body + `]`, `deny contains "no" if every _ in [1] { ` + body + ` }`,
			} {
				fromRego := quietGuard(parse(t, "allow := true"+helpers+rules, nil), callgate.Options{})
				for _, raw := range []string{`{}`, `{"to": null, "items": null}`, `{"to": [], "items": []}`,
					`{"to": ["me"], "items": [{"price": 1, "gift": true}]}`, `{"to": ["root"], "items": [{"price": 10, "gift": false}]}`,
				} {
					call := callgate.Call{Tool: "t", Args: decode(t, raw), Schema: schema}
					want := do(t.Context(), fromJSON, call)
					call.Args = decode(t, raw)
					if got := do(t.Context(), fromRego, call); got.Outcome != want.Outcome {
						t.Errorf("%s for %s: JSON says %s, and Rego %s (%v)", rules, raw, want.Outcome, got.Outcome, got.Unwrap())
					}
				}
			}
		}
	}
}

// However a rule reaches a list's elements, a member that one of them omits is as unknown to it as to policy.json.
func TestJSONAndRegoAgreeOnAnOmittedMember(t *testing.T) {
	schema := decode(t, `{"properties": {"items": {"type": "array", "items": {"properties": {"price": {"type": "number"}, "gift": {"type": "boolean"},
		"note": {"type": "string"}, "count": {"default": 1}, "box": {"properties": {"size": {"type": "number"}}}, "tags": {"type": "array"}}}}}}`)
	const helpers = "\ndear(item) if item.price > 9\nprice_of(item) := item.price\nitems contains item if some item in input.args.items\n"
	for condition, twins := range map[string][]string{
		`"path": "args.items[*].price", "op": "gt", "value": 9`: {
			`some item in input.args.items; item.price > 9`, `input.args.items[_].price > 9`, `some i; input.args.items[i].price > 9`,
			`item := input.args.items[_]; p := item.price; p > 9`, `some item in input.args.items; dear(item)`,
			`some item in input.args.items; price_of(item) > 9`, `some item in items; item.price > 9`,
			`count([item | some item in input.args.items; item.price > 9]) > 0`, `max([item.price | some item in input.args.items]) > 9`,
			`some item in input.args.items; {10}[item.price]`,
		},
		`"path": "args.items[*].price", "op": "neq", "value": 1`: {
			`some item in input.args.items; item.price != 1`, `some item in input.args.items; not item.price in {1}`,
			`count(input.args.items) > 0; every item in input.args.items { item.price != 1 }`,
		},
		`"path": "args.items[*].box.size", "op": "gt", "value": 9`:   {`some item in input.args.items; item.box.size > 9`},
		`"path": "args.items[*].tags[*]", "op": "eq", "value": "x"`:  {`some item in input.args.items; some tag in item.tags; tag == "x"`, `input.args.items[_].tags[_] == "x"`},
		`"path": "args.items[*].gift", "op": "eq", "value": true`:    {`some item in input.args.items; item.gift`, `input.args.items[_].gift == true`},
		`"path": "args.items[*].note", "op": "regex", "value": "^x"`: {`some item in input.args.items; startswith(item.note, "x")`},
		`"path": "args.items[*].count", "op": "gt", "value": 9`:      {`some item in input.args.items; item.count > 9`},
		`"path": "args.items[*].unlisted", "op": "gt", "value": 9`:   {`some item in input.args.items; item.unlisted > 9`},
	} {
		fromJSON := quietGuard(parseJSON(t, `{"version": "1", "default": "deny", "tools": {"t": {"deny_if": [{"conditions": [{`+condition+`}]}]}}}`), callgate.Options{})
		for _, body := range twins {
			for _, rules := range []string{`deny contains "no" if { ` + body + ` }`, `bad if { ` + body + " }\n" + `deny contains "no" if bad`} {
				fromRego := quietGuard(parse(t, "allow := true"+helpers+rules, nil), callgate.Options{})
				for _, raw := range []string{`[]`, `[{}]`, `[{"price": null, "box": {}}]`, `[{"price": 1, "box": {"size": 1}, "tags": []}]`,
					`[{"price": 10, "box": {"size": 10}, "tags": ["x"], "gift": true, "note": "x", "count": 10}]`,
				} {
					raw = `{"items": ` + raw + `}`
					want := do(t.Context(), fromJSON, callgate.Call{Tool: "t", Args: decode(t, raw), Schema: schema})
					if got := do(t.Context(), fromRego, callgate.Call{Tool: "t", Args: decode(t, raw), Schema: schema}); got.Outcome != want.Outcome {
						t.Errorf("%s for %s: JSON says %s, and Rego %s (%v)", rules, raw, want.Outcome, got.Outcome, got.Unwrap())
					}
				}
			}
		}
	}
}
