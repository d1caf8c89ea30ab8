// Package replay records calls, and plays them against another policy to show
// what that policy would have done.
//
//	recorder, err := replay.Open("calls.jsonl", nil)
//	...
//	guard := callgate.New(policy, &callgate.Options{Record: recorder.Record})
//
// Later, with the file opened for reading:
//
//	report, err := replay.Run(ctx, candidate, nil, file)
//
// A recording holds users' data: arguments, claims and results. Only what the detectors
// "secrets" and "cards" find, and what the policy itself redacts, is taken out.
//
// # How a replay can differ from real life
//
//   - Counters and memory start empty, and lack the labels that Go code set.
//   - The agent makes the recorded calls, even after a new refusal.
//   - A call that needs a yes now, and got none then, is unapproved.
//   - A call that was refused then has no result, so nothing is remembered from it.
//   - One made-up value stands for all secrets. A change in a call that was redacted
//     or cut is marked [Change.Inexact].
//   - A result is recorded as the client got it. So dropping a redaction shows which
//     calls change, but not what they would have shown.
//   - Calls overlap as they did, but those that raced for a limit may swap outcomes.
//   - Calls that the policy did not decide, such as errors, are skipped.
package replay

import (
	"context"

	"github.com/callgate/callgate"
)

// Options configures [Open] and [Run]. Every field is optional.
type Options struct {
	// FindSecrets is the guard's own scanner, if it has one. A [Recorder] redacts
	// its matches too, and [Run] gives it to the policy.
	FindSecrets func(ctx context.Context, text string) ([][]int, error)

	// Servers has a policy for each server, by its name in the recording. In [Run] it applies beside the
	// policy for all. The servers share one store, so a label that is set on one can count on another.
	Servers map[string]callgate.Evaluator

	// OnChange gets each call that changes, in [Run]. An error ends the run.
	OnChange func(Change) error
}
