package policytest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/witness"
)

// Diff compares two JSON policies as "callgate diff" does. It fails t for each way in which
// the new one admits more than the old one, or may. So it also holds a policy under a ceiling:
//
//	policytest.Diff(t, "ceiling.json", "policy.json", nil)
//
// The verdict is for [Options.Tools] or, without any, for every tool. The options may be nil.
func Diff(t testing.TB, oldPath, newPath string, opts *Options) {
	t.Helper()
	old, oldErr := witness.Load(oldPath)
	updated, newErr := witness.Load(newPath)
	if err := errors.Join(oldErr, newErr); err != nil {
		t.Error(err)
		return
	}
	opts = cmp.Or(opts, &Options{})
	for _, change := range witness.Compare(old, updated, witness.Options{Tools: byName(opts.Tools), Progress: opts.Progress}).Changes {
		if change.Direction != witness.Stricter {
			t.Error(string(change.Direction) + ": " + change.Text())
		}
	}
}

// Mutate makes small changes to the JSON policies of some test files, as "callgate test --mutate"
// does. It fails t for each that no test notices, and prints a test that would. The options may be nil.
//
//	policytest.Mutate(t, nil, "policy_test.json")
func Mutate(t testing.TB, opts *Options, paths ...string) {
	t.Helper()
	m, err := MutateFiles(opts, paths...)
	if err != nil {
		t.Error(err)
	}
	for _, survivor := range m.Survivors {
		t.Error(survivor.String())
	}
	for _, undecided := range m.Undecided {
		t.Log(undecided.String())
	}
}

// A Mutation says which small changes to a policy its tests notice.
type Mutation struct {
	// Mutants counts the changes that make the policy admit other calls.
	Mutants int `json:"mutants"`

	// Survivors are those that no test notices.
	Survivors []Mutant `json:"survivors"`

	// Undecided are further changes that no test notices, and for which none was found. They may change nothing.
	Undecided []Mutant `json:"undecided"`
}

// A Mutant is a small change to a policy.
type Mutant struct {
	Rule   string `json:"rule"`
	File   string `json:"file"`
	Line   int    `json:"line"`
	Change string `json:"change"`

	// Test passes under the policy and fails under the mutant. It is an element for the "tests" of a test file.
	Test json.RawMessage `json:"test,omitempty"`
}

// String describes the mutant, and gives its test in a form that can be pasted into a test file.
func (m Mutant) String() string {
	text := fmt.Sprintf("%s: %s", witness.Place{Rule: m.Rule, File: m.File, Line: m.Line}, termtext.Line(m.Change))
	if m.Test == nil {
		return text + " (undecided)"
	}
	test, _ := termtext.JSONLine(m.Test) // it is valid
	return fmt.Sprintf("%s\n    %s,", text, bytes.TrimSpace(test))
}

// MutateFiles is [Mutate] without package testing. A file need not have any tests yet.
// Tests that fail under the policy itself notice nothing.
func MutateFiles(opts *Options, paths ...string) (Mutation, error) {
	opts = cmp.Or(opts, &Options{})
	result := Mutation{Survivors: []Mutant{}, Undecided: []Mutant{}}
	suites, err := readSuites(paths, opts)
	if err != nil {
		return result, err
	}
	for _, s := range suites {
		policy, err := witness.Parse(s.name, s.text)
		if err != nil {
			return result, err
		}
		search := witness.Options{Tools: byName(slices.Concat(opts.Tools, s.tools)), Progress: opts.Progress}
		for _, found := range witness.Mutate(policy, s.checks, search) {
			m := Mutant{Rule: found.Rule, File: found.File, Line: found.Line, Change: found.Change}
			switch {
			case found.Test != nil:
				found.Test.Policy = s.spelling
				m.Test = jsonval.Encode(found.Test)
				result.Mutants, result.Survivors = result.Mutants+1, append(result.Survivors, m)
			case found.Noticed:
				result.Mutants++
			default:
				result.Undecided = append(result.Undecided, m)
			}
		}
	}
	return result, nil
}

// A suite is a policy and its tests, from all of the files.
type suite struct {
	source
	tools  []mcp.Tool // of the first file
	checks []witness.Check
}

func readSuites(paths []string, opts *Options) (suites []*suite, _ error) {
	byID := map[string]*suite{}
	for _, path := range paths {
		f, err := (&reader{path: path, needsJSON: true}).read()
		if err != nil {
			return nil, err
		}
		for _, test := range slices.Concat([]Test{f.shared}, f.tests) {
			if test.Policy == nil {
				continue
			}
			s := byID[test.source.id]
			if s == nil {
				s = &suite{source: test.source, tools: f.shared.Tools}
				byID[s.id], suites = s, append(suites, s)
			}
			if play := (&Options{Tools: opts.Tools}); test.Play(play) == nil {
				s.checks = append(s.checks, test.check(play))
			}
		}
	}
	if len(suites) == 0 {
		return nil, errors.New(`there is no policy to mutate; name it under "policy" in a test file`)
	}
	return suites, nil
}

func (test Test) check(opts *Options) (c witness.Check) {
	for _, step := range test.Steps {
		c.Tools = append(c.Tools, step.Tool)
	}
	tools := byName(slices.Concat(opts.Tools, test.Tools))
	c.Fails = func(policy *callgate.Policy, rename func(string) string) bool {
		steps := slices.Clone(test.Steps)
		for i := range steps {
			steps[i].Rule = rename(steps[i].Rule)
		}
		return newPlayer(policy, tools, opts).playAll(steps) != nil
	}
	return c
}
