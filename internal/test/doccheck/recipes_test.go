package doccheck_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/callgate/callgate/policytest"
)

// TestRecipes plays the steps of testdata/recipes.json against the policy under the
// recipe's heading of the same name, or against the first policy on the page of that name.
func TestRecipes(t *testing.T) {
	text, err := os.ReadFile("testdata/recipes.json")
	if err != nil {
		t.Fatal(err)
	}
	var recipes map[string]map[string]any
	if err := json.Unmarshal(text, &recipes); err != nil {
		t.Fatal(err)
	}
	all := pages(t)
	for _, section := range strings.Split(all["docs/recipes.md"], "\n## ")[1:] {
		name, _, _ := strings.Cut(section, "\n")
		if all[name] = section; recipes[name] == nil && policyIn(section) != "" {
			t.Errorf("the recipe %q has no steps", name)
		}
	}
	var tests []any
	for name, test := range recipes {
		policy := policyIn(all[name])
		if policy == "" {
			t.Fatalf("%q has no policy", name)
		}
		test["name"], test["policy"] = name, json.RawMessage(policy)
		tests = append(tests, test)
	}
	file := filepath.Join(t.TempDir(), "recipes_test.json")
	if text, err = json.MarshalIndent(map[string]any{"version": "1", "tests": tests}, "", " "); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	policytest.RunFile(t, file, nil)
}

// policyIn returns the first whole policy in a text, or "".
func policyIn(text string) string {
	for _, m := range fenced.FindAllStringSubmatch(text, -1) {
		if m[1] == "json" && isPolicy(m[2]) {
			return m[2]
		}
	}
	return ""
}

// The example's tests show that this policy holds across a reconnect and a restart.
func TestTheReadmeShowsTheMailboxPolicy(t *testing.T) {
	policy, err := os.ReadFile(root + "/examples/mailbox/policy.json")
	if err != nil || !strings.Contains(pages(t)["README.md"], strings.ReplaceAll(string(policy), "\r\n", "\n")) {
		t.Errorf("README.md lacks the policy of examples/mailbox: %v", err)
	}
}
