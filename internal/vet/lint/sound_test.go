package lint_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/vet/lint"
)

// What lint says can never happen must not happen under the real evaluator, for any call that fits the schema.
func TestNeverMeansNever(t *testing.T) {
	const input = `{"required": ["n"], "properties": {"n": {"type": "number"}, "i": {"type": "integer", "default": 2}, "s": {"type": "string"}}}`
	var schema map[string]any
	if err := json.Unmarshal([]byte(input), &schema); err != nil {
		t.Fatal(err)
	}
	var calls []map[string]any
	for n := -1.0; n <= 4; n += 0.5 {
		for _, i := range []any{nil, -1, 0, 1, 2, 3, 4} {
			for _, s := range []any{nil, "", "a", "b", "ab", "c"} {
				calls = append(calls, map[string]any{"n": n, "i": i, "s": s})
			}
		}
	}

	rng := rand.New(rand.NewPCG(1, 2))
	claims := map[lint.Check]int{}
	for range 200 {
		src := policyOf(fmt.Sprintf(`"require": [%s], "deny_if": [%s], "approve_if": [%s]`, randomEntries(rng, 2), randomEntries(rng, 3), randomEntries(rng, 3)))
		policy, err := callgate.Parse("policy.json", []byte(src))
		if err != nil {
			t.Fatal(err)
		}
		fired, firedWithAll, passed := map[string]bool{}, map[string]bool{}, false
		for _, args := range calls {
			d, _ := policy.Evaluate(t.Context(), callgate.Call{Tool: "get_a", Args: args, Schema: schema})
			fired[d.Rule], passed = true, passed || d.Outcome != callgate.Denied
			firedWithAll[d.Rule] = firedWithAll[d.Rule] || args["s"] != nil
		}
		for _, f := range check(t, src, `[{"name": "get_a", "inputSchema": `+input+`}]`) {
			if strings.HasSuffix(f.Message, "omits it") {
				fired[f.Rule] = firedWithAll[f.Rule]
			}
			if claims[f.Check]++; f.Check == lint.NeverFires && fired[f.Rule] || f.Check == lint.NeverPasses && passed {
				t.Errorf("%s: %v\nis not true of %s", f.Rule, f, src)
			}
		}
	}
	if claims[lint.NeverFires] < 20 || claims[lint.NeverPasses] < 20 {
		t.Errorf("too few claims to prove much: %v", claims)
	}
}

func randomEntries(rng *rand.Rand, below int) string {
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	var entries []string
	for range rng.IntN(below) {
		var conditions []string
		for range 1 + rng.IntN(2) {
			number, text := pick("0", "1", "2", "3"), pick(`"a"`, `"b"`, `""`)
			condition := pick(
				pick("args.n ", "args.i ")+pick("eq ", "neq ", "lt ", "lte ", "gt ", "gte ")+number,
				pick("args.n ", "args.i ")+pick("in [1, ", "not_in [1, ")+number+"]",
				"args.n "+pick("eq", "gt")+" @args.i",
				"args.n,args.i "+pick("eq ", "gt ")+number,
				"args.s "+pick("eq ", "neq ", "regex ", "contains ")+text,
				pick("args.n", "args.i", "args.s")+" exists "+pick("true", "false"),
			)
			conditions = append(conditions, strings.Replace(condition, " ", pick(" ", " ", " ", " !"), 1))
		}
		entries = append(entries, "<"+strings.Join(conditions, pick(" & ", " & ", " | "))+">")
	}
	return strings.Join(entries, ", ")
}
