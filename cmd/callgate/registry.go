package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/server"
	"github.com/spf13/cobra"

	"github.com/callgate/callgate/cmd/callgate/internal/grade"
	"github.com/callgate/callgate/cmd/callgate/internal/registry"
	"github.com/callgate/callgate/cmd/callgate/internal/tooldiff"
	"github.com/callgate/callgate/cmd/callgate/internal/toolfetch"
	"github.com/callgate/callgate/internal/vet/termtext"
)

func newRegistry() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "registry add|list|serve",
		Short: "Keep a record of the servers that you use",
		Long: `Keep a record of the servers that you use: each tool's risk, a grade, scores for
the descriptions, and a changelog. The record is a folder of JSON, fit to commit.

"add" takes a snapshot, such as callgate-registry/notes/0002.json, if anything
changed, and prints the changes. A snapshot is a saved scan with a "name", a "time"
and the "changes". It holds what the server listed, with secrets masked, and is
never rewritten. To forget a server, delete its folder.`,
		Example: `  callgate registry add notes -- ./my-server
  callgate registry add --config .vscode/mcp.json
  callgate registry list
  callgate registry serve --dir /home/me/project/callgate-registry`,
		Args: wantArgs("add, list or serve"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return usageError(cmd, "unknown command %q; want add, list or serve", args[0])
		},
	}
	dir := new(registry.Registry)
	cmd.PersistentFlags().StringVar((*string)(dir), "dir", "callgate-registry", "keep the record in `DIR`")
	cmd.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if *dir == "" {
			return usageError(cmd, "--dir is empty")
		}
		return nil
	}
	cmd.AddCommand(newRegistryAdd(dir), newRegistryList(dir), newRegistryServe(dir))
	return cmd
}

// A record is what add and list say of one server.
type record struct {
	grade.Grade
	Tools      int               `json:"tools"`
	Snapshot   string            `json:"snapshot"`
	LastChange time.Time         `json:"last_change"`
	Summary    string            `json:"summary"`
	Changes    []tooldiff.Change `json:"changes"`
	Added      *bool             `json:"added,omitempty"`
}

func recordOf(s registry.Snapshot) record {
	g := grade.Assess(s.Listing).Grades[0]
	g.Server = s.Name
	return record{g, len(s.Tools), s.Path, s.Time, s.Summary(), s.Changes, nil}
}

func newRegistryAdd(dir *registry.Registry) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add [flags] NAME SOURCE | add --config FILE",
		Short: "Take a snapshot of a server, if it has changed",
		Long:  "Take a snapshot of a server, if it has changed. No tool is called.\n\n" + sourceHelp + configHelp,
		Example: `  callgate registry add notes -- ./my-server
  callgate registry add --config .vscode/mcp.json`,
	}
	src := addSource(cmd, "NAME")
	src.addConfig(cmd)
	format := addFormat(cmd, "text", "json")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		scan, err := serversToAdd(cmd, src, args)
		if err != nil {
			return err
		}
		var text strings.Builder
		var errs []error
		records := []record{}
		for _, s := range scan.servers {
			snapshot, added, err := dir.Add(s.Name, s.Listing, time.Now())
			if err != nil {
				errs = append(errs, err)
				continue
			}
			r := recordOf(snapshot)
			r.Added = &added
			records = append(records, r)
			if !added {
				fmt.Fprintf(&text, "%s: grade %s, no changes\n", termtext.Line(s.Name), r.Letter)
				continue
			}
			fmt.Fprintf(&text, "%s: grade %s, wrote %s\n", termtext.Line(s.Name), r.Letter, termtext.Line(snapshot.Path))
			if len(r.Changes) > 0 {
				text.WriteString(tooldiff.Text(r.Changes, painter(cmd)))
			}
		}
		errs = append(errs, format.print(cmd, map[string]any{"servers": records}, text.String()))
		return cmp.Or(errors.Join(errs...), findingsIf(len(scan.failed) > 0))
	}
	return cmd
}

func serversToAdd(cmd *cobra.Command, src *source, args []string) (configScan, error) {
	if src.config != "" {
		return src.scanConfig(cmd)
	}
	src.name = args[0]
	if strings.TrimSpace(src.name) == "" {
		return configScan{}, usageError(cmd, "NAME is empty")
	}
	listing, err := src.list(cmd)
	if err != nil {
		return configScan{}, err
	}
	if listing, err = listing.Only(src.name); err != nil {
		return configScan{}, fmt.Errorf("%s: %w; NAME must be one of them", src.file, err)
	}
	return configScan{servers: []listedServer{{toolfetch.Server{Name: src.name}, toolfetch.Result{Listing: listing}}}}, nil
}

func newRegistryList(dir *registry.Registry) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Show each server's grade and its last change",
		Args:  wantArgs(),
	}
	format := addFormat(cmd, "table", "json")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		latest, unreadable := dir.Latest()
		records := []record{}
		rows := []termtext.Row{{Style: termtext.Bold, Cells: []string{"SERVER", "GRADE", "TOOLS", "DESCRIPTIONS", "LAST CHANGE", "MAIN REASON FOR THE GRADE"}}}
		for _, s := range latest {
			r := recordOf(s)
			records = append(records, r)
			rows = append(rows, termtext.Row{Cells: []string{
				r.Server, r.Letter, fmt.Sprint(r.Tools), fmt.Sprintf("%.1f", r.Score), r.LastChange.Format(time.DateOnly) + " " + r.Summary, r.Reasons[0].Rule,
			}})
		}
		text := painter(cmd).Table(rows)
		if len(latest) == 0 {
			text = termtext.Line(fmt.Sprintf("no servers in %s; record one with: callgate registry add NAME -- COMMAND", *dir)) + "\n"
		}
		return cmp.Or(format.print(cmd, map[string]any{"servers": records}, text), unreadable)
	}
	return cmd
}

func newRegistryServe(dir *registry.Registry) *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Answer an agent's questions from the record, as a read-only MCP server",
		Long: `Answer an agent's questions from the record, as a read-only MCP server on stdin
and stdout. It starts no command and connects to nothing. Its tools are
check_mcp_server, check_mcp_stack, check_tool, search_registry and
get_change_events.

A recorded description may itself be an attack, so the answers mark a server's
text as data. That lowers the risk, and does not remove it.`,
		Args: wantArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A client starts its servers in a directory of its own choice, so a relative path often leads nowhere.
			if _, err := os.Stat(string(*dir)); err != nil {
				notef(cmd, "warning: the registry is empty: %v", err)
			}
			s, err := dir.NewServer(version())
			if err != nil {
				return err
			}
			if err := server.ServeStdio(s); !errors.Is(err, context.Canceled) {
				return err
			}
			return nil
		},
	}
}
