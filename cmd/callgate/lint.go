package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/internal/vet/lint"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/witness"
)

func newLint() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lint [flags] POLICY SOURCE",
		Short: "Check a JSON policy against a server's tools",
		Long: `Check a JSON policy against a server's tools: names and arguments that do not
exist, operators that do not fit, rules that never fire or never pass or that a
call can slip past, commands that hand over more than they seem to, dangerous
tools with no rule, and memory that is misused. Any finding exits 1.
In JSON, each of the "findings" has its file, line, column, check, rule, tools
and message.

A guarded server does not list its hidden tools, so start it without its policy.

` + sourceHelp,
		Example: `  callgate lint policy.json -- ./my-server
  callgate lint policy.json --tools tools.json --format json`,
	}
	src := addSource(cmd, "POLICY")
	format := addFormat(cmd, "text", "json")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if witness.IsRego(args[0]) {
			return fmt.Errorf("%s: lint reads only JSON policies; check Rego with validate and test", args[0])
		}
		policy, err := lint.Read(args[0])
		if err != nil {
			return err
		}
		listing, err := src.list(cmd)
		if err != nil {
			return err
		}
		findings := policy.Check(listing)
		var text strings.Builder
		for _, f := range findings {
			fmt.Fprintln(&text, f)
		}
		fmt.Fprintf(&text, "%s checked: %s\n", termtext.Count(len(listing.Tools), "tool"), termtext.Count(len(findings), "finding"))
		return cmp.Or(format.print(cmd, map[string]any{"findings": findings}, text.String()), findingsIf(len(findings) > 0))
	}
	return cmd
}
