package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/cmd/callgate/internal/testrun"
	"github.com/callgate/callgate/policytest"
)

func newTest() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test FILE...",
		Short: "Run a policy's test files",
		Long: `Run test files. Each test has a real guard, empty counters and a clock of its own.
A test file names its policy, JSON or Rego, by a path from itself:

  {"policy": "policy.json", "tests": [{"name": "eleventh call waits", "steps": [
    {"tool": "run_python", "times": 10, "want": "allowed"},
    {"tool": "run_python", "want": "limited"}
  ]}]}

--mutate makes small changes to a JSON policy, such as dropping a rule or moving
a bound. For each that no test notices it prints a test that would, and exits 1.
In JSON, "mutants" counts the changes, and each of the "survivors" has its rule,
change and test.`,
		Example: `  callgate test policy_test.json
  callgate test --cover tests/*.json
  callgate test --mutate policy_test.json`,
		Args: wantSome("FILE"),
	}
	cover := cmd.Flags().Bool("cover", false, "list the rules of a JSON policy that no test made fire")
	mutate := cmd.Flags().Bool("mutate", false, "list the changes to a JSON policy that no test notices")
	verbose := cmd.Flags().BoolP("verbose", "v", false, "also list the tests that pass")
	addRegoFlags(cmd)
	format := addFormat(cmd, "text", "json")

	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		result := struct {
			*testrun.Run
			Coverage *testrun.Coverage `json:"coverage,omitempty"`
			*policytest.Mutation
		}{Run: testrun.New()}
		var unreadable error
		for _, path := range paths {
			if err := result.File(path, loadPolicy); !*mutate || !errors.Is(err, policytest.ErrNoTests) {
				unreadable = errors.Join(unreadable, err)
			}
		}
		if len(result.Tests) == 0 && unreadable != nil {
			return unreadable
		}
		text := result.Text(painter(cmd), *verbose)
		if *cover {
			result.Coverage = result.Run.Coverage()
			text += result.Coverage.Text()
		}
		found := result.Failed
		if *mutate && unreadable == nil && result.Failed == 0 { // A test that fails anyway could notice nothing.
			progress, clearProgress := progressLine(cmd, "mutant")
			mutation, err := policytest.MutateFiles(&policytest.Options{Progress: progress}, paths...)
			if clearProgress(); err != nil {
				return err
			}
			result.Mutation, found = &mutation, len(mutation.Survivors)
			text += testrun.MutationText(&mutation)
		}
		return cmp.Or(errors.Join(unreadable, format.print(cmd, result, text)), findingsIf(found > 0))
	}
	return cmd
}
