// Package policytest unit-tests a policy, from Go or from a test file. Steps go
// through a real guard, with empty counters and memory, and a clock that only they move.
//
//	policytest.Run(t, policy, nil,
//		policytest.Step{Tool: "run_python", Times: 10, Want: callgate.Allowed},
//		policytest.Step{Tool: "run_python", After: 23 * time.Second, Want: callgate.Limited, RetryAfter: 37 * time.Second},
//	)
package policytest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
)

// A Step is a call and its expected outcome. It needs Want, and exactly one of Tool, Resource and Prompt.
type Step struct {
	// At sets the clock, and After moves it, once, before the first of Times.
	// Each test starts at 2030-01-07T12:00:00Z, a Monday.
	At    time.Time
	After time.Duration

	// What is called: a tool by its name, a resource by its URI, or a prompt by its name.
	Tool, Resource, Prompt string

	Args    map[string]any
	RawArgs string // the arguments as JSON text, instead of Args

	Grant, Session string
	Claims         map[string]any

	Times   int  // how often to make the call; default 1
	Approve bool // the answer, if the call needs approval
	Fail    bool // the handler fails

	// Unlisted says that the tool, or an argument, is missing from the test's tools on purpose.
	// Otherwise that fails the step, since a misspelt call would be refused for the wrong reason.
	Unlisted bool

	// Result is what the handler returns. A string becomes one text block, and any other value
	// one text block of JSON. For a tool, an object is also the structured content.
	Result any

	// Want is the outcome of each call. Each field below it is checked only if it is set.
	Want         callgate.Outcome
	Asked        *bool // whether a person was asked: new(true) or new(false)
	Rule         string
	Reason       string // the refusal's text contains it
	RetryAfter   time.Duration
	WantArgs     map[string]any // the arguments that the handler gets
	Shows, Hides []string       // texts that the client's reply must contain, and must not contain

	place string // where the step stands in a test file
}

// Options configures a test. Every field is optional.
type Options struct {
	// Tools give the policy their schemas and annotations, as a server would.
	// If there are any, a step on another tool must be [Step.Unlisted].
	Tools []mcp.Tool

	// Load loads a policy that a test file names, other than a .json file.
	// For Rego, call rego.Load in it.
	Load func(path string) (callgate.Evaluator, error)

	// NewStore returns an empty store for each test. The default is in memory.
	NewStore func() callgate.Store

	// Observe gets the event of each call.
	Observe func(context.Context, callgate.Event)

	// Progress is told how far a comparison or a mutation has come.
	Progress func(done, total int)
}

// Run plays the steps in order, and fails t at the first whose expectations
// are not met. The options may be nil.
func Run(t testing.TB, policy callgate.Evaluator, opts *Options, steps ...Step) {
	t.Helper()
	if err := (Test{Policy: policy, Steps: steps}).Play(opts); err != nil {
		t.Error(err)
	}
}

// RunFile runs each test of a test file as a subtest. The options may be nil.
func RunFile(t *testing.T, path string, opts *Options) {
	t.Helper()
	tests, err := ReadFile(path, opts)
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range tests {
		t.Run(test.Name, func(t *testing.T) {
			if err := test.Play(opts); err != nil {
				t.Error(err)
			}
		})
	}
}

// A Test is a series of steps that share counters and a clock.
type Test struct {
	Name   string
	Policy callgate.Evaluator
	Tools  []mcp.Tool // added to Options.Tools, and preferred where a name is in both
	Steps  []Step

	source source
}

// Play runs the test without package testing. Its error describes the first
// step whose expectations were not met. The options may be nil.
func (test Test) Play(opts *Options) error {
	if len(test.Steps) == 0 {
		return errors.New("the test has no steps")
	}
	opts = cmp.Or(opts, &Options{})
	return newPlayer(test.Policy, byName(slices.Concat(opts.Tools, test.Tools)), opts).playAll(test.Steps)
}
