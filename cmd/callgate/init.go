package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/cmd/callgate/internal/grade"
	"github.com/callgate/callgate/cmd/callgate/internal/scaffold"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/toollist"
)

type initFlags struct {
	source        *source
	from          []string
	output        string
	force, strict bool
	format        *format
}

func newInit() *cobra.Command {
	var f initFlags
	cmd := &cobra.Command{
		Use:   "init [flags] [SOURCE] [--from RECORDING...]",
		Short: "Write a starting policy for a server, or for a whole client",
		Long: `Write a default-deny policy for what a server lists. It hides what scan flags and
redacts secrets. It asks before a call that destroys, pays, runs code, installs,
merges, deploys or reads the environment, and before data is sent out once
untrusted text and private data were read.

With --from, learn from calls that proxy --record wrote: the tools, recipients,
hosts, directories, commands, amounts and rates of those that succeeded. Anything
else asks. SOURCE is then optional; with it the protections above stay, but for
what the recording shows. A recording of a misled agent teaches the wrong thing.

With --config, write a policy and a pin for each server, and a copy of the
configuration that starts each behind the proxy.

The ratings are a heuristic, so read the result before you rely on it.

` + sourceHelp + configHelp,
		Example: `  callgate init -- ./my-server
  callgate init --from calls.jsonl -- ./my-server
  callgate init --config .vscode/mcp.json
  callgate init --tools tools.json -o policies/github.json
  callgate init --url http://localhost:8080/mcp -o -`,
	}
	f.source = addSource(cmd)
	f.source.addConfig(cmd)
	flags := cmd.Flags()
	f.addFrom(cmd)
	flags.StringVarP(&f.output, "output", "o", "policy.json", "write to `FILE`, or to stdout for -; with --config a folder, by default .callgate beside it")
	flags.BoolVar(&f.force, "force", false, "overwrite the file if it exists; with --config, only the configuration's copy")
	flags.BoolVar(&f.strict, "strict", true, "if false, only follow what scan recommends for each tool's category")
	f.format = addFormat(cmd, "text", "json")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if f.source.config != "" {
			return f.initClient(cmd)
		}
		return f.initServer(cmd)
	}
	return cmd
}

func (f *initFlags) initServer(cmd *cobra.Command) error {
	if _, err := os.Lstat(f.output); err == nil && !f.force && f.output != "-" {
		return fmt.Errorf("%s exists; use --force to overwrite it", f.output)
	}
	if f.from != nil {
		return f.initFromRecordings(cmd)
	}
	listing, err := f.source.list(cmd)
	if err != nil {
		return err
	}
	policy, text, err := f.policyFor(cmd, listing, ".", f.output)
	if err != nil {
		return err
	}
	rest := "any other tool or prompt is denied"
	if len(policy.Resources) > 0 {
		rest += ", and so is a resource that fits none of its patterns"
	}
	return f.write(cmd, text, map[string]any{"listed": len(policy.Tools), "hidden": len(policy.Hide)},
		fmt.Sprintf("%s listed, %d hidden; %s", termtext.Count(len(policy.Tools), "tool"), len(policy.Hide), rest))
}

// write saves a policy's text, and sums it up in the format that was asked for.
func (f *initFlags) write(cmd *cobra.Command, text []byte, data map[string]any, summary string) error {
	if f.output == "-" {
		return printText(cmd, string(text))
	}
	if err := writeFile(f.output, text, f.force); err != nil {
		return err
	}
	data["path"] = f.output
	return f.format.print(cmd, data, fmt.Sprintf("wrote %s: %s\n", termtext.Line(f.output), summary))
}

// policyFor makes the policy for a server that works in dir.
func (f *initFlags) policyFor(cmd *cobra.Command, listing toollist.Listing, dir, path string) (scaffold.Policy, []byte, error) {
	policy := f.startingPolicy(cmd, listing, dir)
	text, err := policyText(cmd, policy, path)
	return policy, text, err
}

// startingPolicy also tells its reader what is flagged.
func (f *initFlags) startingPolicy(cmd *cobra.Command, listing toollist.Listing, dir string) scaffold.Policy {
	policy, remedy := scaffold.New(listing), "see callgate scan"
	if f.strict {
		policy, remedy = scaffold.Strict(listing, projectAt(dir)), "it is hidden and denied"
	}
	if len(listing.Tools) == 0 {
		notef(cmd, "warning: there are no tools, so the policy admits no tool call")
	}
	assessment := grade.Assess(listing)
	for _, t := range assessment.Tools {
		if len(t.Flags) > 0 {
			notef(cmd, "warning: %q is flagged (%s); %s", t.FullName(), t.Flags[0].Problem, remedy)
		}
	}
	for _, i := range assessment.Items {
		if len(i.Flags) > 0 {
			notef(cmd, "warning: there is flagged text in the %s (%s); see callgate scan", i.Label(), i.Flags[0].Problem)
		}
	}
	return policy
}

// policyText prints a policy's warnings, and returns its text if that loads.
func policyText(cmd *cobra.Command, policy scaffold.Policy, path string) ([]byte, error) {
	for _, warning := range policy.Warnings {
		notef(cmd, "warning: %s", warning)
	}
	text, err := policy.Text()
	if err != nil {
		return nil, err
	}
	if _, err := callgate.Parse(path, text); err != nil {
		return nil, fmt.Errorf("the policy for these tools would not load, so it was not written:\n%w", err)
	}
	return text, nil
}

// projectAt returns the absolute path of dir, or "" if it is unknown or too wide for a project: a root, the home folder, or one above that.
func projectAt(dir string) string {
	full, err := filepath.Abs(dir)
	home, _ := os.UserHomeDir()
	toHome, _ := filepath.Rel(full, home)
	if dir == "" || err != nil || full == filepath.Dir(full) || filepath.IsLocal(toHome) {
		return ""
	}
	return full
}

func writeFile(path string, text []byte, overwrite bool) error {
	ifExists := os.O_EXCL // it may have appeared while the server started
	if overwrite {
		ifExists = os.O_TRUNC
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|ifExists, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	return errors.Join(err, f.Close())
}
