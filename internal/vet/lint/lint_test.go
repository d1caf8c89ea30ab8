package lint_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/vet/lint"
	"github.com/callgate/callgate/internal/vet/toollist"
)

const toolList = `[
{"name": "get_a", "inputSchema": {"type": "object", "required": ["amount", "currency", "file_path", "port", "count", "tags", "items"], "properties": {
	"amount": {"type": "number"},
	"port": {"type": "number"},
	"count": {"type": "integer", "minimum": 1, "maximum": 50},
	"currency": {"type": "string", "enum": ["usd", "eur", "pounds"]},
	"file_path": {"type": "string"},
	"tags": {"type": "array", "items": {"type": "string"}},
	"items": {"type": "array", "items": {"$ref": "#/$defs/item"}},
	"size": {"type": "integer"},
	"timeout": {"type": "integer", "default": 30},
	"force": {"type": "boolean"},
	"dry_run": {"type": "boolean"},
	"branch": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": null},
	"either": {"anyOf": [{"enum": ["auto"]}, {"type": "number"}], "default": 1},
	"free": {"type": "object", "properties": {}},
	"labels": {"type": "object", "properties": {"team": {"type": "string"}}, "additionalProperties": true},
	"options": {"type": "object", "properties": {"depth": {"type": "integer"}}, "default": {"depth": 1}},
	"anything": {}
}, "$defs": {"item": {"type": "object", "properties": {"price": {"type": "integer"}}}}}},
{"name": "get_b", "inputSchema": {"type": "object", "properties": {}}},
{"name": "list_all"},
{"name": "delete_file", "inputSchema": {"type": "object", "required": ["path"], "properties": {"path": {"type": "string"}}}}
]`

var shorthand = regexp.MustCompile(`<([^<>]*)>`)

// expand writes out entries given as <path op value & path op value>. A value @path is a value_from, and !op adds "not".
// Commas join paths, and | in place of & makes an "any".
func expand(policy string) string {
	return shorthand.ReplaceAllStringFunc(policy, func(entry string) string {
		var conditions []string
		isAny := strings.Contains(entry, " | ")
		for c := range strings.SplitSeq(strings.ReplaceAll(strings.Trim(entry, "<>"), " | ", " & "), " & ") {
			if part := strings.SplitN(c, " ", 3); len(part) == 3 {
				value := `"value": ` + part[2]
				if from, ok := strings.CutPrefix(part[2], "@"); ok {
					value = fmt.Sprintf(`"value_from": %q`, from)
				}
				op, not := strings.CutPrefix(part[1], "!")
				path := fmt.Sprintf(`"path": %q`, part[0])
				if strings.Contains(part[0], ",") {
					path = `"paths": ["` + strings.ReplaceAll(part[0], ",", `", "`) + `"]`
				}
				conditions = append(conditions, fmt.Sprintf(`{%s, "op": %q, "not": %v, %s}`, path, op, not, value))
			}
		}
		if isAny {
			return `{"conditions": [{"any": [` + strings.Join(conditions, ", ") + `]}]}`
		}
		return `{"conditions": [` + strings.Join(conditions, ", ") + `]}`
	})
}

func check(t *testing.T, policy, tools string) []lint.Finding {
	t.Helper()
	page, err := toollist.Parse("tools.json", []byte(tools))
	if err != nil {
		t.Fatal(err)
	}
	p, err := lint.Parse("policy.json", []byte(policy))
	if err != nil {
		t.Fatalf("%v\n%s", err, policy)
	}
	return p.Check(page.Listing)
}

// policyOf takes a policy's keys, or if there is no "default" among them the rules of get_a.
func policyOf(keys string) string {
	if !strings.HasPrefix(keys, `"default"`) {
		keys = `"default": "deny", "tools": {"get_a": {` + keys + `}}`
	}
	return expand(`{"version": "1", ` + keys + `}`)
}

func TestEachFaultGivesOneFinding(t *testing.T) {
	const limit = `"limits": [{"counter": "c", "window": "day", "max": 5, `
	for want, cases := range map[lint.Check][][2]string{
		lint.UnknownTool: {
			{`"default": "deny", "tools": {"list_al": {}}`, `no tool "list_al"; did you mean "list_all"?`},
			{`"default": "deny", "tools": {"github_delete_file": {}}`, `did you mean "delete_file"?`},
			{`"default": "deny", "hide": ["Delete_File"]`, `did you mean "delete_file"?`},
			{`"default": "deny", "hide": ["drop_*"]`, `the pattern "drop_*" matches no tool`},
			{`"default": "deny", "tools": {"put_*": {"deny_if": [<args.x eq 1>]}}`, `matches no tool`},
		},
		lint.UnknownArgument: {
			{`"deny_if": [<args.amount gt 5 | args.cuont gt 5>]`, `did you mean "count"?`},
			{`"deny_if": [<args.amount,args.cuont gt 5>]`, `did you mean "count"?`},
			{limit + `"conditions": [{"path": "args.forse", "op": "eq", "value": true}]}]`, `did you mean "force"?`},
			{`"deny_if": [<args.amont gt 5>]`, `no args.amont; did you mean "amount"?`},
			{`"require": [<args.path under "/work">]`, `did you mean "file_path"?`},
			{`"deny_if": [<args.Amount gt 5>]`, `did you mean "amount"?`},
			{`"approve_if": [<args.items[*].prize gt 5>]`, `no args.items[*].prize; did you mean "price"?`},
			{`"deny_if": [<args.labels.teem eq "a">]`, `did you mean "team"?`},
			{`"deny_if": [<args.options.zzz eq "a">]`, `it has "depth"`},
			{`"deny_if": [<args.amount gt @args.cuont>]`, `did you mean "count"?`},
			{limit + `"increment_from": "args.amounts"}]`, `did you mean "amount"?`},
			{limit + `"per": "args.curency"}]`, `did you mean "currency"?`},
			{`"default": "deny", "tools": {"get_b": {"deny_if": [<args.x eq 1>]}}`, `no args.x`},
			{`"default": "deny", "tools": {"get_*": {"deny_if": [<args.forse eq true>]}}`, `"get_a" and 1 other tool: the schema has no args.forse; did you mean "force"?`},
		},
		lint.UnknownValue: {
			{`"deny_if": [<args.currency eq "USD">]`, `has no "USD"; did you mean "usd"?`},
			{`"require": [<args.currency neq "yen">]`, `it has "usd", "eur", "pounds"`},
			{`"deny_if": [<args.currency in ["usd", "ponds"]>]`, `did you mean "pounds"?`},
		},
		lint.WrongType: {
			{`"deny_if": [<args.amount,args.tags gt 5>]`, `args.tags[*] is a string`},
			{`"deny_if": [<args.amount glob "*.pem">]`, `glob needs a string`},
			{`"require": [<args.amount command_in ["ls"]>]`, `a string or a list`},
			{`"deny_if": [<args.file_path gt 5>]`, `gt needs a number, but args.file_path is a string`},
			{`"deny_if": [<args.branch lt 5>]`, `is a string`},
			{`"deny_if": [<args.amount regex "^9">]`, `regex needs a string`},
			{`"deny_if": [<args.tags regex "^x">]`, `did you mean args.tags[*]?`},
			{`"deny_if": [<args.force eq "true">]`, `needs a string, but args.force is a boolean`},
			{`"require": [<args.port in ["80", "443"]>]`, `is a number`},
			{`"require": [<args.amount max_size 5>]`, `a string or a list`},
			{`"deny_if": [<args.tags contains 5>]`, `each element of args.tags is a string`},
			{`"deny_if": [<args.amount contains "5">]`, `cannot contain`},
			{`"deny_if": [<args.items.price gt 5>]`, `did you mean args.items[*].price?`},
			{`"deny_if": [<args.amount[0] gt 5>]`, `so it has no [0]`},
			{`"deny_if": [<args.amount.value gt 5>]`, `so it has no .value`},
			{`"deny_if": [<caller.grant gt 5>]`, `caller.grant is a string`},
			{`"require": [<args.amount eq @caller.grant>]`, `args.amount is a number`},
			{`"require": [<args.amount lte @args.currency>]`, `args.currency is a string`},
			{`"require": [<args.file_path in @args.currency>]`, `needs a list`},
			{limit + `"increment_from": "args.currency"}]`, `increment_from needs a number`},
			{limit + `"per": "args.tags"}]`, `args.tags is a list`},
		},
		lint.NeverFires: {
			{`"deny_if": [<args.amount gt 100 & args.amount lt 0>]`, `no value of args.amount meets`},
			{`"deny_if": [<args.count gt 5 & args.count lt 6>]`, `no value of args.count`},
			{`"deny_if": [<args.file_path eq "a" & args.file_path eq "b">]`, `no value`},
			{`"deny_if": [<args.file_path in []>]`, `no value`},
			{`"deny_if": [<args.size exists false & args.size exists true>]`, `no value`},
			{`"deny_if": [<args.amount gt 100>], "approve_if": [<args.amount gt 500>]`, `caught first, as by /tools/get_a/deny_if/0`},
			{`"require": [<args.amount lte 100>], "approve_if": [<args.amount gt 100>]`, `/tools/get_a/require/0`},
			{`"action": "require_approval", "approve_if": [<args.amount gt 5>]`, `already asks`},
			{`"action": "deny", "rate_limit": "1/minute"`, `because /tools/get_a/action refuses`},
			{`"default": "deny", "hide": ["get_*"], "tools": {"get_a": {}}`, `because /hide/0 refuses`},
			{`"default": "deny", "tools": {"get_a": {}, "get_*": {"action": "deny"}}`, `because /tools/get_*/action refuses`},
			{limit + `"increment": 0}]`, `costs 0`},
			{limit + `"scope": "grant"}], "rate_limit": "10/minute"`, `/tools/get_a/limits/0 allows less`},
		},
		lint.NeverPasses: {
			{`"require": [<args.count gt 50 | args.count lt 1>]`, `that the schema allows`},
			{`"require": [<args.amount gt 100 & args.amount lt 0>]`, `that the schema allows`},
			{`"require": [<args.count gt 50>]`, `that the schema allows`},
			{`"require": [<args.amount exists false>]`, `that the schema allows`},
			{`"deny_if": [<args.amount exists true>]`, `that the schema allows`},
			{`"require": [<args.currency eq "usd">, <args.currency eq "eur">]`, `that the other rules allow`},
			{`"require": [<caller.claims.role eq "a" & caller.claims.role eq "b">]`, `caller.claims.role`},
			{`"require": [<args.amount gt 100>], "deny_if": [<args.amount gt 50>]`, `that the other rules allow`},
			{`"default": "deny", "tools": {"get_*": {"require": [<args.amount lt 5>]}}`, `"get_b": no call can pass: the schema has no args.amount`},
			{`"default": "deny", "tools": {"get_*": {"deny_if": [<args.currency neq "usd">]}}`, `"get_b": no call`},
			{`"default": "deny", "tools": {"get_*": {` + limit + `"per": "args.currency"}]}}`, `"get_b": no call`},
			{`"rate_limit": "0/minute"`, `the limit holds 0`},
			{limit + `"increment": 6}]`, `one costs 6`},
		},
		lint.Omitted: {
			{`"deny_if": [<args.branch regex "^$">]`, `omits args.branch`},
		},
		lint.Fraction: {
			{`"deny_if": [<args.port eq 22>]`, `22.5 slips past`},
			{`"deny_if": [<args.port in [22, 23]>]`, `22.5 slips past`},
			{`"deny_if": [<args.port eq -1>]`, `-1.5 slips past`},
			{`"deny_if": [<args.port lte 1023>]`, `1023.5 slips past`},
			{`"require": [<args.port not_in [22]>]`, `22.5 slips past`},
		},
		lint.Unguarded: {
			{`"default": "allow"`, `policy.json:1:29: "delete_file": the tool is rated Destructive`},
			{`"default": "deny", "tools": {"delete_*": {}}`, `recommended: hide`},
			{`"default": "allow", "all_tools": {"rate_limit": "100/minute", "deny_if": [<args.force eq true>]}`, `has no rule`},
		},
	} {
		for _, c := range cases {
			got := check(t, policyOf(c[0]), toolList)
			if len(got) != 1 || got[0].Check != want || !strings.Contains(got[0].String(), c[1]) || got[0].Line != 1 {
				t.Errorf("%s\n got %v\nwant one %s with %s", c[0], got, want, c[1])
			}
		}
	}
}

func TestSensiblePoliciesAreClean(t *testing.T) {
	for _, keys := range []string{
		`"default": "deny"`,
		`"default": "allow", "hide": ["delete_*"]`,
		`"default": "allow", "hide": ["delete_file"], "tools": {"delete_file": {"action": "deny"}}`,
		`"default": "allow", "hide_denied": true, "tools": {"delete_*": {"deny_if": [<>]}}`,
		`"default": "allow", "tools": {"delete_file": {"action": "allow"}}`,
		`"default": "allow", "all_tools": {"require": [<caller.claims.role eq "admin">]}`,
		`"default": "allow", "all_tools": {"deny_if": [<args.path under "/etc">, <args.file_path under "/etc">, <args.amount gt 5>]}`,
		`"default": "deny", "tools": {"get_*": {"deny_if": [<args.force eq true>]}}`,
		`"default": "deny", "hide": ["get_b"], "tools": {"get_*": {"require": [<args.amount lt 5>]}}`,
		`"default": "deny", "tools": {"get_*": {"rate_limit": "5/minute"}, "get_b": {"action": "deny"}}`,
		`"default": "deny", "tools": {"list_all": {"require": [<args.x eq 1>]}}`,
		`"require": [<args.currency in ["usd", "eur", "chf"]>], "deny_if": [<args.amount gt 500>, <args.amount lte 0>], "approve_if": [<args.amount gt 100>]`,
		`"deny_if": [<args.amount gt 500 & args.currency eq "usd">, <args.amount gt 900>]`,
		`"deny_if": [<args.amount gt 5 & args.amount lt 6>]`,
		`"deny_if": [<args.count gt 50>, <args.currency not_in ["usd", "eur", "pounds"]>, <args.amount exists false>]`,
		`"deny_if": [<args.timeout gt 60>, <args.options.depth gt 3>, <args.count eq 13>]`,
		`"deny_if": [<args.size exists true & args.size gt 100>]`,
		`"deny_if": [<args.size gt 100>, <args.size exists false>]`,
		`"require": [<args.size exists true>], "deny_if": [<args.size gt 100>]`,
		`"require": [<args.size lte @caller.claims.quota>], "deny_if": [<args.size gt 100>]`,
		`"deny_if": [<args.size gt 100>], "limits": [{"counter": "c", "window": "day", "max": 500, "increment_from": "args.size"}]`,
		`"deny_if": [<args.force eq true>, <args.branch regex "^release/">, <args.tags contains "x">, <args.tags[*] eq "y">]`,
		`"deny_if": [<args.tags[*] eq "a" & args.tags[*] eq "b">, <args.items[*].price gt 5>, <args.items[0].price eq 1>]`,
		`"deny_if": [<args.free.x regex "a">, <args.labels.owner regex "a">, <args.anything.deep[0] gt 1>]`,
		`"deny_if": [<args.either eq "auto">, <args.file_path in ["1", 1]>]`,
		`"require": [<args.file_path under "/work">], "deny_if": [<args.file_path under "/work/.git">, <args.file_path glob "*.env">]`,
		`"require": [<args.port in [22, 80, 443]>], "approve_if": [<args.port eq 22>]`,
		`"require": [<args.file_path eq @caller.grant>, <caller.grant exists true>], "approve_if": [<caller.grant neq "root">]`,
		`"require": [<args.amount gt 9007199254740992 & args.amount lt 9007199254740994>]`,
		`"approve_if": [<args.amount gt 5>, <>]`,
		`"deny_if": [<args.size gt 100>, <args.branch eq "main">, <args.dry_run eq false>]`,
		`"require": [<args.file_path,args.tags,args.destination,args.file_paths under "/w">]`,
		`"require": [<caller.claims.role eq "admin" | args.amount lt 5>, <args.amount gt 9>]`,
		`"limits": [{"counter": "c", "window": "day", "max": 0, "conditions": [{"path": "caller.claims.plan", "op": "eq", "value": "free"}]}], "rate_limit": "9/minute"`,
		`"limits": [{"counter": "c", "window": "day", "max": 6}], "rate_limit": "10/minute"`,
		`"rate_limit": "10/minute", "limits": [{"counter": "c", "window": "day", "max": 500, "per": "args.currency"}]`,
	} {
		if got := check(t, policyOf(keys), toolList); len(got) > 0 {
			t.Errorf("%s\n got %v", keys, got)
		}
	}
}

func TestSchemasThatReferToThemselves(t *testing.T) {
	const tools = `[{"name": "get_a", "inputSchema": {"properties": {"a": {"$ref": "#/properties/a"}, "next": {"$ref": "#"}}}}]`
	got := check(t, policyOf(`"require": [<args.a.b eq 1>, <args.next.next.nxet eq 1>]`), tools)
	if len(got) != 1 || !strings.Contains(got[0].Message, `did you mean "next"`) {
		t.Errorf("got %v", got)
	}
}
