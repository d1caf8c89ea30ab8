package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/witness"
	"github.com/callgate/callgate/rego"
)

const policyHelp = `POLICY is a JSON file, or Rego: a .rego file, a directory or a .tar.gz bundle.`

var regoOptions rego.Options

// addRegoFlags gives cmd the flags that loadPolicy heeds.
func addRegoFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&regoOptions.Package, "rego-package", "", "take the rules from the Rego package `NAME` (default callgate)")
	cmd.Flags().BoolVar(&regoOptions.V0, "rego-v0", false, "read Rego's syntax from before OPA 1.0")
}

// addPolicyFlag lets any number of --policy stand in place of a subcommand's first argument POLICY.
func addPolicyFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("policy", nil, "in place of the first argument, apply `POLICY`; may be repeated, and the strictest wins")
}

// cutPolicy takes POLICY from the arguments, unless flags stand in its place.
func cutPolicy(cmd *cobra.Command, flagged, args []string) (paths, rest []string, _ error) {
	switch {
	case len(flagged) > 0:
		return flagged, args, nil
	case len(args) == 0:
		return nil, nil, usageError(cmd, "missing POLICY")
	}
	return args[:1], args[1:], nil
}

var optionsAsFlags = strings.NewReplacer("rego.Options.V0", "--rego-v0", "rego.Options.Package", "--rego-package")

// loadPolicy loads the policy at a path, JSON or Rego.
func loadPolicy(path string) (callgate.Evaluator, error) {
	if !witness.IsRego(path) {
		return evaluator(callgate.Load(path))
	}
	warnOfPolicyAsData(path)
	policy, err := rego.Load(path, &regoOptions)
	for _, fault := range faultsOf(err) {
		fault.Message = optionsAsFlags.Replace(fault.Message)
	}
	return evaluator(policy, err)
}

// noDataWarning is the set of files, by absolute path, that have had the warning or are in force as policies.
var noDataWarning sync.Map

// excuseFromDataWarning adds a file to noDataWarning, and reports whether it was there already.
func excuseFromDataWarning(path string) (already bool) {
	_, already = noDataWarning.LoadOrStore(absolute(path), nil)
	return already
}

// warnOfPolicyAsData says once that a policy.json in a Rego directory is not enforced.
func warnOfPolicyAsData(dir string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error { // loading reports any error
		switch path := filepath.Join(dir, name); {
		case err != nil:
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case strings.EqualFold(entry.Name(), "policy.json") && !excuseFromDataWarning(path):
			fmt.Fprintf(os.Stderr, "warning: %s is in a Rego directory, so it is only read as data and its rules are not enforced; "+
				"to enforce it, give it as a policy of its own\n", termtext.Line(path))
		}
		return nil
	})
}

// faultsOf returns those of a loader's errors that have a place in a file.
func faultsOf(err error) (faults []*syntax.Error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			faults = append(faults, faultsOf(err)...)
		}
	} else if fault, ok := errors.AsType[*syntax.Error](err); ok {
		faults = append(faults, fault)
	}
	return faults
}

// evaluator keeps a nil policy from becoming an Evaluator that is not nil.
func evaluator[P callgate.Evaluator](policy P, err error) (callgate.Evaluator, error) {
	if err != nil {
		return nil, err
	}
	return policy, nil
}
