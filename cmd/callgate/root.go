package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false // help lists them in the order of use
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	root := &cobra.Command{
		Use:   "callgate",
		Short: "Write, check and test policies for MCP tool calls",
		Long: `Write, check and test policies for MCP tool calls.

Exit status: 0 fine, 1 findings or a refusal, 2 wrong usage or unreadable input.`,
		Example: `  callgate scan -- ./my-server
  callgate init -- ./my-server
  callgate lint policy.json -- ./my-server
  callgate eval policy.json run_python
  callgate test policy_test.json`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if repeated, ok := errors.AsType[repeatedFlag](err); ok {
			err = repeated // without the value, which may hold a password
		}
		return usageError(cmd, "%v", err)
	})
	root.AddCommand(
		newScan(),
		newInit(),
		newPin(),
		newLint(),
		newValidate(),
		newEval(),
		newTest(),
		newDiff(),
		newRegistry(),
		newProxy(),
		newGrant(),
		newUsage(),
		newReset(),
		newReport(),
		newReplay(),
	)
	refuseRepeats(root)
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func usageError(cmd *cobra.Command, format string, args ...any) error {
	return fmt.Errorf("%s\nUsage: %s\nRun '%s --help' for examples", fmt.Sprintf(format, args...), cmd.UseLine(), cmd.CommandPath())
}

// wantArgs accepts one argument for each of the names, which are for the error.
func wantArgs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return usageError(cmd, "missing %s", names[len(args)])
		}
		return wantAtMost(cmd, args, len(names))
	}
}

func wantAtMost(cmd *cobra.Command, args []string, n int) error {
	if len(args) > n {
		return usageError(cmd, "unexpected argument %q", args[n])
	}
	return nil
}

// wantSome accepts one argument or more.
func wantSome(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		return wantArgs(name)(cmd, args[:min(len(args), 1)])
	}
}
