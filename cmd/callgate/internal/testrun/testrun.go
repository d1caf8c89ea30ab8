// Package testrun runs test files outside of go test, and notes which rules they make fire.
package testrun

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/policytest"
)

// A Run is the results of some test files.
type Run struct {
	Tests  []Result `json:"tests"`
	Passed int      `json:"passed"`
	Failed int      `json:"failed"`

	rules []Rule // of all the JSON policies, in the order met
	fired map[Rule]bool
}

// A Result is how one test went.
type Result struct {
	File   string `json:"file"`
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	Error  string `json:"error,omitempty"`
}

// A Rule is a [callgate.Rule] with the keys of the JSON output.
type Rule struct {
	Name   string `json:"rule"`
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
}

// identity returns a key that is the same however a test file spells the policy's path.
func (r Rule) identity() Rule {
	if abs, err := filepath.Abs(r.File); err == nil {
		r.File = abs
	}
	return r
}

// New returns a Run without tests.
func New() *Run { return &Run{Tests: []Result{}, fired: map[Rule]bool{}} }

// File runs the tests of a file. The error is for a file, or a policy, that cannot be read.
func (r *Run) File(path string, load func(string) (callgate.Evaluator, error)) error {
	tests, err := policytest.ReadFile(path, &policytest.Options{Load: load})
	if err != nil {
		return err
	}
	fired := map[callgate.Evaluator]map[string]bool{}
	var policies []callgate.Evaluator
	for _, test := range tests {
		if fired[test.Policy] == nil {
			fired[test.Policy], policies = map[string]bool{}, append(policies, test.Policy)
		}
		result := Result{File: path, Name: test.Name}
		if err := test.Play(&policytest.Options{Observe: noteIn(fired[test.Policy])}); err != nil {
			result.Error = err.Error()
			r.Failed++
		} else {
			result.Passed = true
			r.Passed++
		}
		r.Tests = append(r.Tests, result)
	}
	for _, policy := range policies {
		if p, ok := policy.(*callgate.Policy); ok {
			r.addRules(p, fired[policy])
		}
	}
	return nil
}

func noteIn(fired map[string]bool) func(context.Context, callgate.Event) {
	return func(_ context.Context, e callgate.Event) {
		fired[e.Rule] = true
		for _, rule := range e.ChangedBy {
			fired[rule] = true
		}
		if e.Outcome == callgate.Hidden { // Hiding comes before a tool's own action, so no test could make that fire.
			fired[jsonval.Pointer("/tools", e.Tool)+"/action"] = true
		}
	}
}

func (r *Run) addRules(policy *callgate.Policy, fired map[string]bool) {
	for _, rule := range policy.Rules() {
		id := Rule(rule).identity()
		before, met := r.fired[id]
		if !met {
			r.rules = append(r.rules, Rule(rule))
		}
		r.fired[id] = before || fired[rule.Name]
	}
}

// MutationText returns the survivors, each with its test, and the totals.
func MutationText(m *policytest.Mutation) string {
	var b strings.Builder
	if len(m.Survivors) > 0 {
		b.WriteString("\nNo test notices these changes. Below each is a test that would, to paste into \"tests\".\n\n")
	}
	for _, mutant := range slices.Concat(m.Survivors, m.Undecided) {
		// As a comment, so that all of it can be pasted at once.
		b.WriteString("// " + mutant.String() + "\n")
	}
	fmt.Fprintf(&b, "\n%s, %d survived", termtext.Count(m.Mutants, "mutant"), len(m.Survivors))
	if len(m.Undecided) > 0 {
		fmt.Fprintf(&b, "; %d more undecided", len(m.Undecided))
	}
	return b.String() + "\n"
}

// Coverage says how many rules of the JSON policies refused a call, asked about one, or acted on a result.
type Coverage struct {
	Rules   int    `json:"rules"`
	Fired   int    `json:"fired"`
	Unfired []Rule `json:"unfired"`
}

// Coverage returns the coverage of all the files so far.
func (r *Run) Coverage() *Coverage {
	unfired := slices.DeleteFunc(append([]Rule{}, r.rules...), func(rule Rule) bool { return r.fired[rule.identity()] })
	return &Coverage{len(r.rules), len(r.rules) - len(unfired), unfired}
}

// Text returns the failures and the totals, and if verbose also each test that passed.
func (r *Run) Text(p termtext.Painter, verbose bool) string {
	var b strings.Builder
	for _, test := range r.Tests {
		name := termtext.Line(test.File + ": " + test.Name)
		if !test.Passed {
			fmt.Fprintf(&b, "%s %s\n     %s\n", p.Paint(termtext.Red, "FAIL"), name, termtext.Line(test.Error))
		} else if verbose {
			fmt.Fprintf(&b, "%s   %s\n", p.Paint(termtext.Green, "ok"), name)
		}
	}
	fmt.Fprintf(&b, "%s passed", termtext.Count(r.Passed, "test"))
	if r.Failed > 0 {
		fmt.Fprintf(&b, ", %d failed", r.Failed)
	}
	return b.String() + "\n"
}

// Text lists the rules that did not fire.
func (c *Coverage) Text() string {
	if c.Rules == 0 {
		return "no rules to cover: only JSON policies are measured\n"
	}
	var b strings.Builder
	for _, rule := range c.Unfired {
		b.WriteString(termtext.Line(fmt.Sprintf("%s:%d:%d: no test made %s fire", rule.File, rule.Line, rule.Column, rule.Name)) + "\n")
	}
	return fmt.Sprintf("%s%d of %s fired\n", &b, c.Fired, termtext.Count(c.Rules, "rule"))
}
