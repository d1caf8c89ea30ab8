package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/jsonfile"
	"github.com/callgate/callgate/rego"
)

const policyHelp = `POLICY is a JSON file, or Rego: a .rego file, a directory or a .tar.gz bundle.`

var regoOptions rego.Options

// addRegoFlags gives cmd the flags that loadPolicy heeds.
func addRegoFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&regoOptions.Package, "rego-package", "", "take the rules from the Rego package `NAME` (default callgate)")
	cmd.Flags().BoolVar(&regoOptions.V0, "rego-v0", false, "read Rego's syntax from before OPA 1.0")
}

var optionsAsFlags = strings.NewReplacer("rego.Options.V0", "--rego-v0", "rego.Options.Package", "--rego-package")

// loadPolicy loads the policy at a path, JSON or Rego.
func loadPolicy(path string) (callgate.Evaluator, error) {
	if !isRego(path) {
		return evaluator(callgate.Load(path))
	}
	policy, err := rego.Load(path, &regoOptions)
	for _, fault := range faultsOf(err) {
		fault.Message = optionsAsFlags.Replace(fault.Message)
	}
	return evaluator(policy, err)
}

// faultsOf returns those of a loader's errors that have a place in a file.
func faultsOf(err error) (faults []*jsonfile.Error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			faults = append(faults, faultsOf(err)...)
		}
	} else if fault, ok := errors.AsType[*jsonfile.Error](err); ok {
		faults = append(faults, fault)
	}
	return faults
}

func isRego(path string) bool {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".rego", ".gz", ".tgz":
		return true
	}
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// evaluator keeps a nil policy from becoming an Evaluator that is not nil.
func evaluator[P callgate.Evaluator](policy P, err error) (callgate.Evaluator, error) {
	if err != nil {
		return nil, err
	}
	return policy, nil
}
