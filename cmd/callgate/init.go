package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/scaffold"
	"github.com/callgate/callgate/internal/termtext"
)

func newInit() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [flags] SOURCE",
		Short: "Write a starting policy for a server's tools",
		Long: `Write a default-deny policy that follows what scan recommends for each tool.
The ratings are a heuristic, so read the result before you rely on it.

` + sourceHelp,
		Example: `  callgate init -- ./my-server
  callgate init --tools tools.json -o policies/github.json
  callgate init --url http://localhost:8080/mcp -o -`,
	}
	src := addSource(cmd)
	path := cmd.Flags().StringP("output", "o", "policy.json", "write to `FILE`, or to stdout for -")
	force := cmd.Flags().Bool("force", false, "overwrite the file if it exists")
	format := addFormat(cmd, "text", "json")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, err := os.Lstat(*path); err == nil && !*force && *path != "-" {
			return fmt.Errorf("%s exists; use --force to overwrite it", *path)
		}
		tools, err := src.tools(cmd)
		if err != nil {
			return err
		}
		policy := scaffold.New(tools)
		if len(tools) == 0 {
			notef(cmd, "warning: there are no tools, so the policy refuses every call")
		}
		for _, name := range policy.Unlisted {
			notef(cmd, "warning: %q stays refused: a policy cannot name a tool that has a *, or blanks around it", name)
		}
		text, err := termtext.JSON(policy)
		if err != nil {
			return err
		}
		if _, err := callgate.Parse(*path, text); err != nil {
			return fmt.Errorf("the policy for these tools would not load, so it was not written:\n%w", err)
		}
		if *path == "-" {
			return printText(cmd, string(text))
		}
		if err := writeFile(*path, text, *force); err != nil {
			return err
		}
		if format.name == "json" {
			return printJSON(cmd, map[string]any{"path": *path, "listed": len(policy.Tools), "hidden": len(policy.Hide)})
		}
		return printText(cmd, fmt.Sprintf("wrote %s: %s listed, %d hidden, anything else denied\n",
			termtext.Line(*path), termtext.Count(len(policy.Tools), "tool"), len(policy.Hide)))
	}
	return cmd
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
