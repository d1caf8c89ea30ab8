package callgate_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/policytest"
)

// caseFiles returns the test files that say what a policy means.
func caseFiles(t *testing.T) []string {
	files, err := filepath.Glob("testdata/cases/*.json")
	if err != nil || len(files) < 6 {
		t.Fatalf("case files: %v, %v", files, err)
	}
	return slices.DeleteFunc(files, func(path string) bool { return filepath.Base(path) == "policy-files.json" })
}

func TestCases(t *testing.T) {
	for _, path := range caseFiles(t) {
		t.Run(filepath.Base(path), func(t *testing.T) { policytest.RunFile(t, path, nil) })
	}
}

func utf16File(text string, order binary.AppendByteOrder) (b []byte) {
	for _, unit := range utf16.Encode([]rune("\ufeff" + strings.TrimPrefix(text, "\ufeff"))) {
		b = order.AppendUint16(b, unit)
	}
	return b
}

func TestPolicyFiles(t *testing.T) {
	var cases struct {
		Accept, Reject []struct {
			Name, Source string
			Line         int
			Mentions     []string
		}
	}
	src, err := os.ReadFile("testdata/cases/policy-files.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(src, &cases); err != nil || len(cases.Accept) == 0 || len(cases.Reject) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	savings := map[string]func(string) []byte{
		"as is":      func(s string) []byte { return []byte(s) },
		"PowerShell": func(s string) []byte { return utf16File(s, binary.LittleEndian) },
		"UTF-16BE":   func(s string) []byte { return utf16File(s, binary.BigEndian) },
		"CR only":    func(s string) []byte { return []byte(strings.NewReplacer("\r\n", "\r", "\n", "\r").Replace(s)) },
	}
	for saved, save := range savings {
		for _, c := range cases.Accept {
			t.Run(saved+"/"+c.Name, func(t *testing.T) {
				policy, err := callgate.Parse("policy.json", save(c.Source))
				if err != nil {
					t.Fatal(err)
				}
				policytest.Run(t, policy, nil,
					policytest.Step{Tool: "t", Want: callgate.Allowed},
					policytest.Step{Tool: "t", Want: callgate.Limited, RetryAfter: time.Minute},
					policytest.Step{Tool: "other", Want: callgate.Denied},
				)
			})
		}
		for _, c := range cases.Reject {
			t.Run(saved+"/"+c.Name, func(t *testing.T) {
				_, err := callgate.Parse("policy.json", save(c.Source))
				wantFault(t, err, fmt.Sprintf("policy.json:%d:", c.Line), c.Mentions...)
			})
		}
	}
}

// wantFault fails unless one line of the error has the prefix and all of the words.
func wantFault(t *testing.T, err error, prefix string, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatal("no error")
	}
	for line := range strings.Lines(err.Error()) {
		if strings.HasPrefix(line, prefix) && !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(line, w) }) {
			return
		}
	}
	t.Errorf("no line starts with %q and mentions %q:\n%v", prefix, words, err)
}

func TestAllFaultsAtOnce(t *testing.T) {
	_, err := callgate.Parse("p.json", []byte(`{
  "version": "1", "default": "deny",
  "tools": {"é": {"limits": [{"counter": "c", "window": "minuet", "max": -1}]},
    "u": {"Action": "deny"}}
}`))
	want := `p.json:3:57: unknown window "minuet"; did you mean "minute"?
p.json:3:74: "max" must be from 0 to 9,000,000,000
p.json:4:11: unknown key "Action"; did you mean "action"?`
	if err == nil || err.Error() != want {
		t.Errorf("got\n%v\nwant\n%s", err, want)
	}
}

func TestFaultyRules(t *testing.T) {
	condition := func(c string) string { return `{"deny_if": [{"conditions": [` + c + `]}]}` }
	limit := func(extra string) string {
		return `{"limits": [{"counter": "c", "window": "day", "max": 5, ` + extra + `}]}`
	}
	for rules, mention := range map[string]string{
		`null`:                            "null",
		`[]`:                              "an object",
		`{"action": null}`:                "a string",
		`{"action": "dney"}`:              `"deny"`,
		`{"reason": "no"}`:                `needs an "action"`,
		`{"rate_limit": "ten/minute"}`:    "10/minute",
		`{"rate_limit": "1/minuet"}`:      `"minute"`,
		`{"rate_limit": 5}`:               "10/minute",
		`{"rate_limit": {"max": 1}}`:      `"window"`,
		`{"rate_limit": "1/999ms"}`:       "1 second",
		`{"rate_limit": "1/8785h"}`:       "366 days",
		`{"rate_limit": "100/1M"}`:        "minutes or months",
		`{"rate_limit": "1/7d"}`:          "48h",
		`{"rate_limit": "9000000001/1s"}`: "9,000,000,000",
		`{"deny_if": [{}]}`:               `"conditions"`,
		`{"deny_if": [null]}`:             "an object",

		`{"deny_if": [{"conditions": null}]}`:                              "a list",
		`{"rate_limit": {"max": 1, "window": 1e18}}`:                       "366 days",
		`{"rate_limit": {"max": 1, "window": "month", "kind": "sliding"}}`: "month",

		limit(`"burst": 2`):                                 "bucket",
		limit(`"kind": "bucket", "burst": 0`):               "more than 0",
		limit(`"kind": "bucket", "refund": true`):           "refund",
		limit(`"increment": 1, "increment_from": "args.n"`): "not both",
		limit(`"per": "args.a[*]"`):                         "[*]",
		limit(`"scope": "user"`):                            "scope",
		limit(`"increment": -1`):                            "increment",

		condition(`{"path": "args.a", "op": "eq", "value": null}`):                      "exists",
		condition(`{"path": "args.a", "op": "in", "value": [null]}`):                    "exists",
		condition(`{"any": []}`):                                                        "empty",
		condition(`{"paths": [], "op": "eq", "value": 1}`):                              "empty",
		condition(`{"paths": "args.a", "op": "eq", "value": 1}`):                        "a list",
		condition(`{"paths": ["args.a"], "path": "args.b", "op": "eq", "value": 1}`):    "not both",
		condition(`{"paths": ["memory.m"], "op": "exists", "value": true}`):             "a memory",
		condition(`{"any": [{"path": "args.a", "op": "eq", "value": 1}], "not": true}`): `beside "any"`,
		condition(`{"path": "args.a", "op": "glob", "value": "*.{pem,key}"}`):           "list each form",
		condition(`{"path": "args.a", "op": "glob", "value": "~/.ssh/*"}`):              "no ~",
		condition(`{"path": "args.a", "op": "command_in", "value": ["rm"]}`):            "stops nothing",
		condition(`{"path": "args.a", "op": "eq"}`):                                     `"value"`,
		condition(`{"path": "args.a", "op": "gt", "value": "5"}`):                       "a number",
		condition(`{"path": "args.a", "op": "gt", "value": 1e999}`):                     "range",
		condition(`{"path": "args.a", "op": "eq", "value": {"k": 1, "k": 2}}`):          "repeated",
		condition(`{"path": "args.a", "op": "regex", "value": "\brm\b"}`):               "backspace",
		condition(`{"path": "args.a", "op": "regex", "value_from": "args.b"}`):          "value_from",
		condition(`{"path": "args.a", "op": "eq", "value": 1, "value_from": "args.b"}`): "not both",
		condition(`{"path": "args.a", "op": "under", "value": "~/x"}`):                  "directory",
		condition(`{"path": "args.a", "op": "under", "value": []}`):                     "not empty",
		condition(`{"path": "args.a", "op": "host_in", "value": "https://a.com"}`):      "scheme",
		condition(`{"path": "args.a", "op": "max_size", "value": 1.5}`):                 "whole",
		condition(`{"path": "args.a ", "op": "exists", "value": true}`):                 "plain key",
		condition(`{"path": "args.a.*.b", "op": "exists", "value": true}`):              "[*]",
		condition(`{"path": "args.a[-1]", "op": "exists", "value": true}`):              "[0]",
		condition(`{"path": "args", "op": "exists", "value": true}`):                    "a key",
		condition(`{"path": "arg.a", "op": "exists", "value": true}`):                   `"args.a"`,
		condition(`{"path": "caller.claim.a", "op": "exists", "value": true}`):          `"caller.claims.a"`,
	} {
		t.Run(rules, func(t *testing.T) {
			_, err := callgate.Parse("p", []byte(`{"version": "1", "default": "deny", "tools": {"t": `+rules+`}}`))
			wantFault(t, err, "p:1:", mention)
		})
	}
}

func TestFaultyDocuments(t *testing.T) {
	const head = `{"version": "1", "default": "allow", `
	for name, c := range map[string]struct{ src, mention string }{
		"too large":           {head + `"description": "` + strings.Repeat("x", 8<<20) + `"}`, "8 MiB"},
		"too deep":            {strings.Repeat("[", 1<<20), "64"},
		"cut off":             {head + `"tools": {`, "ends too early"},
		"two documents":       {head + `"hide": []} {}`, "invalid JSON"},
		"a list":              {`[]`, "an object"},
		"ANSI":                {head + "\"name\": \"caf\xe9\"}", "UTF-8"},
		"single quotes":       {`{'version': '1'}`, "double quotes"},
		"padded name":         {head + `"hide": ["drop "]}`, `"drop"`},
		"invisible padding":   {head + `"tools": {"drop\u200b": {"action": "deny"}}}`, `"drop"`},
		"action on all_tools": {head + `"all_tools": {"action": "deny"}}`, `"action"`},
		"escapes stay text":   {head + `"\u001b[2J": 1}`, `\x1b[2J`},
		"null for a flag":     {head + `"hide_denied": null}`, "true or false"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := callgate.Parse("p", []byte(c.src))
			wantFault(t, err, "p:1:", c.mention)
		})
	}
}

func TestRules(t *testing.T) {
	policy := parse(t, `{"version": "1", "default": "deny",
"hide": ["x"],
"tools": {"a/b": {"rate_limit": "1/hour", "action": "require_approval"}, "c": {"action": "allow"}}}`)
	want := []callgate.Rule{
		{Name: "/default", File: "policy.json", Line: 1, Column: 29},
		{Name: "/hide/0", File: "policy.json", Line: 2, Column: 10},
		{Name: "/tools/a~1b/rate_limit", File: "policy.json", Line: 3, Column: 33},
		{Name: "/tools/a~1b/action", File: "policy.json", Line: 3, Column: 53},
	}
	if got := policy.Rules(); !slices.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func parse(t testing.TB, src string) *callgate.Policy {
	t.Helper()
	policy, err := callgate.Parse("policy.json", []byte(src))
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

// policyFor returns a default-deny policy that gives the tool t these rules.
func policyFor(t testing.TB, rules string) *callgate.Policy {
	t.Helper()
	return parse(t, `{"version": "1", "default": "deny", "hide": ["secret"], "tools": {"t": `+rules+`}}`)
}
