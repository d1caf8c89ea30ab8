package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/internal/vet/auditlog"
)

func newReport() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report AUDIT.jsonl...",
		Short: "Sum up an audit log",
		Long: `Sum up audit logs: calls by outcome, server, tool, grant, rule and cause, the
handlers that failed, the peak rate of each tool, and a chart over time. A log may
be gzipped, or - for stdin. Lines that are not audit records are counted and skipped.

The logs may come in any order. A call of several round trips counts once, and
dry runs get a section of their own. Totals are exact. A table of over 10,000 rows
loses the least busy ones, and the report says so.`,
		Example: `  callgate report audit.jsonl
  callgate report --format json audit.jsonl.1.gz audit.jsonl
  grep '"grant":"alice"' audit.jsonl | callgate report -`,
		Args: wantSome("AUDIT.jsonl"),
	}
	top := cmd.Flags().Int("top", 20, "show the `N` busiest rows of each table; JSON has them all")
	server := cmd.Flags().String("server", "", "count only the calls to the server `NAME`")
	format := addFormat(cmd, "text", "json")

	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if *top < 1 {
			return usageError(cmd, "--top must be at least 1")
		}
		reader := auditlog.NewReader()
		if cmd.Flags().Changed("server") {
			reader.Server = server
		}
		logs, closeLogs, err := openInputs(cmd, paths)
		if err != nil {
			return err
		}
		defer closeLogs()
		for i, log := range logs {
			if err := reader.Add(log); err != nil {
				return fmt.Errorf("%s: %w", paths[i], err)
			}
		}
		result := reader.Report()
		if result.Enforced.Calls+result.DryRun.Calls == 0 && reader.Server == nil && result.Skipped != (auditlog.Skipped{}) {
			notef(cmd, "warning: no line is an audit record; report reads what callgate.LogTo writes through a slog.JSONHandler, one record a line")
		}
		return format.print(cmd, result, result.Text(painter(cmd), *top))
	}
	return cmd
}
