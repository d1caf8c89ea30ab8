package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/cmd/callgate/internal/scanreport"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/toollist"
)

func newScan() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan [flags] SOURCE",
		Short: "List a server's tools, rate the risk of each, and grade the server",
		Long: `List a server's tools, resources and prompts. Flag hidden instructions, rate
each tool's risk, name the ways by which data could leave, and grade the server
from A to F. No tool is called.

A server's grade is the worst that applies:
  F   has flagged text
  D   runs arbitrary code, has all three steps of a leak, or marks a tool that
      destroys or pays as read-only
  C   destroys, pays, installs, merges, deploys or reads credentials, or its
      descriptions score below 2 of 5 on average
  B   changes things, sends data out or has unclear tools, or its descriptions
      score below 3
  A   none of these

All of it is a heuristic over names, descriptions, parameters and annotations.

` + sourceHelp + configHelp,
		Example: `  callgate scan -- ./my-server --stdio
  callgate scan --url https://example.com/mcp -H 'Authorization: Bearer ${TOKEN}'
  callgate scan --config .vscode/mcp.json
  callgate scan --format json -- ./my-server > tools.json`,
	}
	src := addSource(cmd)
	src.addConfig(cmd)
	format := addFormat(cmd, "table", "json", "markdown")
	scores := cmd.Flags().Bool("scores", false, "also print weak definitions and the descriptions' scores")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := scanSource(cmd, src)
		if err != nil {
			return err
		}
		return cmp.Or(printScan(cmd, format, report, *scores), findingsIf(len(report.Failed)+len(report.Drifted) > 0))
	}
	return cmd
}

func scanSource(cmd *cobra.Command, src *source) (scanreport.Report, error) {
	if src.config == "" {
		listing, err := src.list(cmd)
		return scanreport.New(listing), err
	}
	scan, err := src.scanConfig(cmd)
	var all toollist.Listing
	for _, server := range scan.servers {
		all.Add(server.Listing)
	}
	report := scanreport.New(all)
	drifted, failed := driftOf(cmd, scan.servers)
	report.Drifted, report.Failed, report.Disabled = drifted, slices.Concat(scan.failed, failed), scan.disabled
	return report, err
}

func printScan(cmd *cobra.Command, format *format, report scanreport.Report, scores bool) error {
	switch format.name {
	case "json":
		return printJSON(cmd, report.Data())
	case "markdown":
		return printText(cmd, report.Markdown())
	}
	return printText(cmd, report.Table(painter(cmd), scores))
}

// writeScan saves a listing as scan --format json does.
func writeScan(path string, l toollist.Listing) error {
	text, err := termtext.JSON(scanreport.New(l).Data())
	if err != nil {
		return err
	}
	if _, err := toollist.Parse(path, text); err != nil {
		return fmt.Errorf("the scan could not be read back, so it was not written: %w", err)
	}
	return replaceFile(path, text, 0o644)
}

// replaceFile writes a file whole or not at all. One that exists keeps its mode, and a link to it stays a link.
func replaceFile(path string, text []byte, mode os.FileMode) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode()
	}
	if !mode.IsRegular() {
		return fmt.Errorf("%s is not a plain file", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(text)
	if err := errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
