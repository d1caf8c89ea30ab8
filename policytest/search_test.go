package policytest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/callgate/callgate/policytest"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestDiffHoldsAPolicyUnderACeiling(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "ceiling.json", `{"version": "1", "default": "allow", "all_tools": {"rate_limit": "100/day"}}`)
	for limit, want := range map[string]string{"40/day": "", "70/day": "looser: b now runs after 100 calls to a and b"} {
		write(t, "team.json", fmt.Sprintf(`{"version": "1", "default": "deny", "tools": {"a": {"rate_limit": %q}, "b": {"rate_limit": %[1]q}}}`, limit))
		r := &recorder{TB: t}
		if policytest.Diff(r, "ceiling.json", "team.json", nil); !strings.HasPrefix(r.failure, want) || want == "" && r.failure != "" {
			t.Errorf("with %s: got %q, want %q", limit, r.failure, want)
		}
	}
	r := &recorder{TB: t}
	if policytest.Diff(r, "ceiling.json", "team.rego", nil); !strings.Contains(r.failure, "team.rego: only JSON policies") {
		t.Errorf("got %q", r.failure)
	}
}

func TestPastingTheSurvivorsLeavesNone(t *testing.T) {
	const tools = `"tools": [{"name": "charge", "inputSchema": {"type": "object", "properties": {"amount": {"type": "integer"}, "currency": {"type": "string", "default": "usd"}}}},
		{"name": "read_inbox"}, {"name": "send"}, {"name": "delete_all"}],`
	policies, _ := filepath.Glob("../testdata/policies/*.json")
	for _, policy := range append(policies, "testdata/every-key.json", "../examples/mailbox/policy.json") {
		for _, tools := range []string{"", tools} {
			policy, _ := filepath.Abs(policy)
			path := filepath.Join(t.TempDir(), "test.json")
			mutate := func(tests string) policytest.Mutation {
				write(t, path, fmt.Sprintf(`{"policy": %q, %s "tests": [%s]}`, policy, tools, tests))
				m, err := policytest.MutateFiles(nil, path)
				if err != nil {
					t.Fatal(err)
				}
				return m
			}
			first, pasted := mutate(""), ""
			for _, survivor := range first.Survivors {
				pasted += "// " + survivor.String() + "\n"
			}
			t.Logf("%s: %d mutants, and undecided: %v", filepath.Base(policy), first.Mutants, first.Undecided)
			if len(first.Survivors) != first.Mutants || tools == "" && first.Mutants <= 3*len(first.Undecided) {
				t.Errorf("%s: %d of %d mutants survive no tests, and %d are undecided", policy, len(first.Survivors), first.Mutants, len(first.Undecided))
			}
			if second := mutate(pasted); len(second.Survivors) > 0 || second.Mutants < first.Mutants {
				t.Errorf("%s: of %d mutants, then %d, these survive: %v", policy, first.Mutants, second.Mutants, second.Survivors)
			}
			tests, _ := policytest.ReadFile(path, nil)
			for _, test := range tests {
				if err := test.Play(nil); err != nil {
					t.Errorf("%s: %v", test.Name, err)
				}
			}
		}
	}
}

// Dropping the first rule renames the second, which must not count as a test noticing.
func TestARuleThatMovesUpIsNotNoticed(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "t.json", `{"policy": {"version": "1", "default": "allow", "tools": {"t": {"deny_if": [
		{"conditions": [{"path": "args.a", "op": "eq", "value": true}]}, {"conditions": [{"path": "args.b", "op": "eq", "value": true}]}]}}},
		"tests": [{"steps": [{"tool": "t", "args": {"b": true}, "want": "denied", "rule": "/tools/t/deny_if/1"}]}]}`)
	r := &recorder{TB: t}
	if policytest.Mutate(r, nil, "t.json"); !strings.HasPrefix(r.failure, "t.json:2: /tools/t/deny_if/0: drop the rule\n") {
		t.Errorf("got %q", r.failure)
	}
}
