package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/internal/scanreport"
	"github.com/callgate/callgate/internal/termtext"
	"github.com/callgate/callgate/internal/toolfetch"
	"github.com/callgate/callgate/internal/toollist"
)

func newScan() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan [flags] SOURCE",
		Short: "List a server's tools and rate the risk of each",
		Long: `List a server's tools and rate the risk of each. No tool is called.

The rating is a heuristic over the name, description, parameters and annotations.

` + sourceHelp + `
  --config FILE   every server in a client's configuration; starts its commands`,
		Example: `  callgate scan -- ./my-server --stdio
  callgate scan --url https://example.com/mcp -H "Authorization: Bearer $TOKEN"
  callgate scan --config .vscode/mcp.json
  callgate scan --format json -- ./my-server > tools.json`,
	}
	src := addSource(cmd)
	cmd.Flags().StringVar(&src.config, "config", "", "scan each server in the client configuration `FILE`")
	format := addFormat(cmd, "table", "json", "markdown")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var tools []toollist.Tool
		var failed []scanreport.Failure
		if src.config != "" {
			tools, failed, err = scanConfig(cmd, src)
		} else {
			tools, err = src.tools(cmd)
		}
		if err != nil {
			return err
		}
		if err := printScan(cmd, format, scanreport.New(tools, failed)); err != nil || len(failed) == 0 {
			return err
		}
		return errFindings
	}
	return cmd
}

func scanConfig(cmd *cobra.Command, src *source) (tools []toollist.Tool, failed []scanreport.Failure, err error) {
	configured, err := toolfetch.ReadConfig(src.config)
	if err != nil {
		return nil, nil, err
	}
	var servers []toolfetch.Server
	for _, s := range configured {
		notef(cmd, "%s: %s", s.Name, s.Plan())
		if !s.Disabled {
			servers = append(servers, s)
		}
	}

	ctx, stop := untilInterrupted(cmd)
	defer stop()
	results := toolfetch.Each(ctx, servers, src.timeout)
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	for i, result := range results {
		tools = append(tools, result.Tools...)
		if result.Err != nil {
			failed = append(failed, scanreport.Failure{Server: servers[i].Name, Error: result.Err.Error()})
			cmd.PrintErrf("%s: %s\n", termtext.Line(servers[i].Name), termtext.Lines(result.Err.Error()))
		}
	}
	if len(failed) > 0 && len(failed) == len(servers) {
		return nil, nil, errors.New("no server could be scanned")
	}
	return tools, failed, nil
}

func printScan(cmd *cobra.Command, format *format, report scanreport.Report) error {
	switch format.name {
	case "json":
		return printJSON(cmd, report.Data())
	case "markdown":
		text, err := report.Markdown()
		if err != nil {
			return err
		}
		return printText(cmd, text)
	}
	return printText(cmd, report.Table(painter(cmd)))
}
