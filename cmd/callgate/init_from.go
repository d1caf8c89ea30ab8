package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/cmd/callgate/internal/learn"
	"github.com/callgate/callgate/cmd/callgate/internal/scaffold"
	"github.com/callgate/callgate/internal/vet/recording"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// addFrom adds --from. With it, the arguments before "--" are recordings too, as a shell's pattern gives them.
func (f *initFlags) addFrom(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.from, "from", nil, "learn from the calls in `RECORDING`, which may be gzipped, or - for stdin; may be repeated")
	checkSource := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if f.from == nil {
			return checkSource(cmd, args)
		}
		if f.source.config != "" {
			return usageError(cmd, "--from learns one policy, so it cannot go with --config")
		}
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, f.source.command = args[:dash], args[dash:]
		}
		f.from, f.source.optional = slices.Concat(f.from, args), true
		return f.source.check(cmd)
	}
}

func (f *initFlags) initFromRecordings(cmd *cobra.Command) error {
	if slices.ContainsFunc(f.from, func(path string) bool { return isSameFile(path, f.output) }) {
		return fmt.Errorf("%s is a recording; write the policy to another file", f.output)
	}
	files, closeFiles, err := openInputs(cmd, f.from)
	if err != nil {
		return err
	}
	defer closeFiles()
	records, err := recording.Open(cmd.Context(), files...)
	if err != nil {
		return err
	}
	defer records.Close()

	var base *scaffold.Policy
	var listing toollist.Listing
	if f.source.given() > 0 {
		if listing, err = f.source.list(cmd); err != nil {
			return err
		}
		base = new(f.startingPolicy(cmd, listing, "."))
	}
	learner := learn.New(base, listing)
	for r, err := range records.All {
		if err != nil {
			return err
		}
		learner.Add(r, records.Definitions[r.Definition])
	}
	if learner.Learnt == 0 {
		return errors.New("there is nothing to learn: no recorded call was allowed and succeeded")
	}
	if records.Unreadable > 0 {
		notef(cmd, "warning: %s could not be read", termtext.Count(records.Unreadable, "line"))
	}
	policy := learner.Policy()
	text, err := policyText(cmd, policy, f.output)
	if err != nil {
		return err
	}
	notef(cmd, "A recording of a misled agent teaches the wrong thing. Read the policy before you enforce it.")
	return f.write(cmd, text, map[string]any{"listed": len(policy.Tools), "hidden": len(policy.Hide), "calls": learner.Calls, "learnt": learner.Learnt},
		fmt.Sprintf("%s listed, from %d of %s; a call unlike those asks", termtext.Count(len(policy.Tools), "tool"), learner.Learnt, termtext.Count(learner.Calls, "call")))
}
