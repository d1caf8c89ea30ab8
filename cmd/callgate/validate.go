package main

import (
	"cmp"
	"errors"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/internal/vet/termtext"
)

// A verdict is what validate says of one policy.
type verdict struct {
	Path   string  `json:"path"`
	Valid  bool    `json:"valid"`
	Errors []fault `json:"errors"`
}

type fault struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Message string `json:"message"`
}

func newValidate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate POLICY...",
		Short: "Check that policies load",
		Long: `Check that policies load, and print every error as file:line:column.

` + policyHelp,
		Example: `  callgate validate policy.json
  callgate validate --format json policies/*.json policy.rego`,
		Args: wantSome("POLICY"),
	}
	addRegoFlags(cmd)
	format := addFormat(cmd, "text", "json")

	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		var verdicts []verdict
		var text strings.Builder
		invalid := false
		var unreadable []error
		for _, path := range paths {
			_, err := loadPolicy(path)
			verdicts = append(verdicts, verdictOn(path, err))
			switch _, cannotRead := errors.AsType[*fs.PathError](err); {
			case cannotRead:
				unreadable = append(unreadable, err)
			case err != nil:
				text.WriteString(termtext.Lines(err.Error()) + "\n")
				invalid = true
			default:
				text.WriteString(termtext.Line(path) + ": " + painter(cmd).Paint(termtext.Green, "ok") + "\n")
			}
		}
		printErr := format.print(cmd, map[string]any{"policies": verdicts}, text.String())
		return cmp.Or(errors.Join(append(unreadable, printErr)...), findingsIf(invalid))
	}
	return cmd
}

func verdictOn(path string, err error) verdict {
	v := verdict{path, err == nil, []fault{}}
	for _, f := range faultsOf(err) {
		v.Errors = append(v.Errors, fault{f.File, f.Line, f.Column, f.Message})
	}
	if err != nil && len(v.Errors) == 0 {
		v.Errors = append(v.Errors, fault{File: path, Message: err.Error()})
	}
	return v
}
