package witness

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// Another test holds the published schema to the loader. So this one fails when the format gains a key.
func TestEveryKeyIsUnderstood(t *testing.T) {
	text, err := os.ReadFile("../../../docs/policy.schema.json")
	var root object
	if err != nil || json.Unmarshal(text, &root) != nil {
		t.Fatal("cannot read the schema", err)
	}
	seen := map[[2]string]bool{}
	var visit func(under string, schema any)
	visit = func(under string, schema any) {
		for _, element := range jsonval.Of(schema).List() {
			visit(under, element)
		}
		for keyword, value := range jsonval.Of(schema).Object() {
			switch keyword {
			case "$ref":
				var target any = root
				for _, key := range strings.Split(value.(string), "/")[1:] {
					target = target.(object)[key]
				}
				visit(under, target)
			case "items", "additionalProperties", "anyOf", "oneOf", "allOf":
				visit(under, value)
			case "properties":
				for key, member := range value.(object) {
					if !seen[[2]string{under, key}] && key != "value" {
						seen[[2]string{under, key}] = true
						visit(key, member)
					}
					seen[[2]string{under, key}] = true
				}
			}
		}
	}
	visit("", root)
	for pair := range seen {
		if !slices.Contains(strings.Fields(understood[pair[0]]), pair[1]) {
			t.Errorf("the key %q under %q is always undecided: teach the search and its random policies, and list it", pair[1], pair[0])
		}
	}
	for _, under := range slices.Sorted(maps.Keys(understood)) {
		if !slices.ContainsFunc(strings.Fields(understood[under]), func(key string) bool { return seen[[2]string{under, key}] }) {
			t.Errorf("the schema has nothing under %q", under)
		}
	}
	generator, _ := os.ReadFile("random_test.go")
	for _, op := range cond.Operators {
		if !strings.Contains(string(generator), `"`+op+`"`) {
			t.Errorf("no random policy has the operator %s", op)
		}
	}
}

func TestAKeyThatIsNotUnderstoodIsUndecided(t *testing.T) {
	defer func(keys string) { understood["rate_limit"] = keys }(understood["rate_limit"])
	understood["rate_limit"] = "max window"
	parse := func(text string) *Policy {
		p, err := Parse("p", []byte(`{"version": "1", "default": "allow", "all_tools": {"rate_limit": {"max": 1, "window": 60, "on_deny": "`+text+`"}}}`))
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	if r := Compare(parse("No."), parse("Never."), Options{}); r.IsNoLooser() || r.Changes[0].Rule != "/all_tools/rate_limit/on_deny" {
		t.Errorf("got %+v", r)
	}
}
