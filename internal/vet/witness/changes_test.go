package witness_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/callgate/callgate/internal/vet/stage"
	"github.com/callgate/callgate/internal/vet/witness"
	"github.com/callgate/callgate/policytest"
)

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// verdict sums up a report as looser, undecided, stricter, "may be stricter" or same.
func verdict(r *witness.Report) string {
	switch {
	case len(r.Changes) > 0:
		return string(r.Changes[0].Direction)
	case len(r.MayBeStricter) > 0:
		return "may be stricter"
	}
	return "same"
}

// compare also checks each witness as a user would: in a test file, it must pass under the new policy alone.
func compare(t *testing.T, old, updated []byte, tools []object) *witness.Report {
	t.Helper()
	opts := witness.Options{Tools: map[string]*stage.Tool{}}
	for _, definition := range tools {
		opts.Tools[definition["name"].(string)] = stage.NewTool(definition)
	}
	r := witness.Compare(must(witness.Parse("old.json", old)), must(witness.Parse("new.json", updated)), opts)
	for _, c := range r.Changes {
		if (c.Test == nil) != (c.Direction == witness.Undecided) {
			t.Errorf("%s change with the test %v", c.Direction, c.Test)
		} else if c.Test != nil {
			if underNew, underOld := play(t, updated, c.Test), play(t, old, c.Test); underNew != nil || underOld == nil {
				t.Errorf("%s\nunder the new policy: %v\nunder the old: %v\nold: %s\nnew: %s", c.Text(), underNew, underOld, old, updated)
			}
		}
	}
	return r
}

func play(t *testing.T, policy []byte, test *witness.Test) error {
	path := filepath.Join(t.TempDir(), "test.json")
	if err := os.WriteFile(path, fmt.Appendf(nil, `{"policy": %s, "tests": [%s]}`, policy, must(json.Marshal(test))), 0o600); err != nil {
		t.Fatal(err)
	}
	return must(policytest.ReadFile(path, nil))[0].Play(nil)
}

func TestPairs(t *testing.T) {
	for _, path := range []string{"../../../testdata/changes.json", "testdata/pairs.json"} {
		var file struct {
			Pairs []struct {
				Name, Want, Rule string
				Old, New         json.RawMessage
				Tools            []object
			}
		}
		if err := json.Unmarshal(must(os.ReadFile(path)), &file); err != nil {
			t.Fatal(err)
		}
		for _, pair := range file.Pairs {
			t.Run(pair.Name, func(t *testing.T) {
				r := compare(t, pair.Old, pair.New, pair.Tools)
				t.Log(r.Text(false))
				if got := verdict(r); got != pair.Want {
					t.Fatalf("got %s, want %s", got, pair.Want)
				}
				for _, c := range r.Changes {
					if c.Direction == witness.Undecided && pair.Want != "undecided" {
						t.Errorf("%s is undecided", c.Rule)
					}
				}
				if pair.Rule != "" && r.Changes[0].Rule != pair.Rule {
					t.Errorf("got the rule %s, want %s", r.Changes[0].Rule, pair.Rule)
				}
			})
		}
	}
}

func TestOneOfManyPatternsIsDropped(t *testing.T) {
	var patterns []string
	for i := range 100 {
		patterns = append(patterns, fmt.Sprint("*.e", i))
	}
	denying := func(patterns []string) []byte {
		return fmt.Appendf(nil, `{"version": "1", "default": "allow", "all_tools": {"deny_if": [{"conditions": [{"path": "args.p", "op": "glob", "value": %s}]}]}}`, must(json.Marshal(patterns)))
	}
	if r := compare(t, denying(patterns), denying(patterns[:99]), nil); len(r.Changes) != 1 || r.Changes[0].Summary != `xyz now runs with p "xyz.e99"` {
		t.Errorf("got %s", r.Text(false))
	}
}
