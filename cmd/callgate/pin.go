package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/cmd/callgate/internal/pin"
	"github.com/callgate/callgate/cmd/callgate/internal/scanreport"
	"github.com/callgate/callgate/cmd/callgate/internal/tooldiff"
	"github.com/callgate/callgate/cmd/callgate/internal/toolfetch"
	"github.com/callgate/callgate/internal/vet/termtext"
)

func newPin() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pin [flags] PIN SOURCE | pin --config FILE",
		Short: "Show how a server differs from its pin, and accept changes",
		Long: `Show how a server differs from PIN, the file that proxy --pin holds it to, and
accept some changes or all. If there is no such file, write it. A change that
is not accepted exits 1.

` + sourceHelp + `
  --config FILE   each server of a client's configuration that has a pin`,
		Example: `  callgate pin pin.json -- ./my-server
  callgate pin pin.json --accept read_file --accept instructions -- ./my-server
  callgate pin --config .vscode/mcp.json --accept-all`,
	}
	src := addSource(cmd, "PIN")
	src.addConfig(cmd)
	server := cmd.Flags().String("server", "", "take the server `NAME`, if the pin or the configuration has several")
	names := cmd.Flags().StringArray("accept", nil, "accept the changes to `NAME`: a tool, a prompt, a URI, or instructions; may be repeated")
	all := cmd.Flags().Bool("accept-all", false, "accept every change")
	format := addFormat(cmd, "text", "json")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		scan, err := pinnedServers(cmd, src, args, *server)
		if err != nil {
			return err
		}
		var text strings.Builder
		pins, unused, unsettled := []map[string]any{}, slices.Clone(*names), len(scan.failed) > 0
		chosen := func(c tooldiff.Change) bool {
			name := cmp.Or(c.Tool, c.Of)
			unused = slices.DeleteFunc(unused, func(given string) bool { return given == name })
			return *all || slices.Contains(*names, name)
		}
		for _, s := range scan.servers {
			if isMissing(s.Pin) {
				if err := writeScan(s.Pin, s.Listing); err != nil {
					return err
				}
				pins = append(pins, map[string]any{"path": s.Pin, "changes": []any{}, "written": true})
				fmt.Fprintf(&text, "wrote %s: %s\n", termtext.Line(s.Pin), termtext.Count(len(s.Tools), "tool"))
				continue
			}
			review, err := reviewPin(cmd, s)
			if err != nil {
				return err
			}
			file, left := review.Accept(chosen)
			accepted := len(review.Changes) - len(left)
			// Accepting all also makes a pin that holds only tools cover the rest.
			if accepted > 0 || *all {
				if err := writeScan(s.Pin, file); err != nil {
					return err
				}
			}
			unsettled = unsettled || len(left) > 0
			pins = append(pins, map[string]any{"path": s.Pin, "changes": review.Changes, "accepted": accepted, "written": accepted > 0 || *all})
			text.WriteString(painter(cmd).Paint(termtext.Bold, s.Pin) + "\n" + tooldiff.Text(review.Changes, painter(cmd)))
			if accepted > 0 {
				fmt.Fprintf(&text, "accepted %s; restart the proxy\n", termtext.Count(accepted, "change"))
			}
			if len(left) > 0 {
				fmt.Fprintf(&text, "%s not accepted; add --accept NAME or --accept-all\n", termtext.Count(len(left), "change"))
			}
		}
		switch err := format.print(cmd, map[string]any{"pins": pins}, text.String()); {
		case err != nil:
			return err
		case len(unused) > 0:
			return fmt.Errorf("--accept: nothing named %q has changed", unused[0])
		}
		return findingsIf(unsettled)
	}
	return cmd
}

// pinnedServers lists the server of the source, or those of a configuration that have a pin.
func pinnedServers(cmd *cobra.Command, src *source, args []string, name string) (configScan, error) {
	if src.config == "" {
		result, err := src.fetch(cmd)
		return configScan{servers: []listedServer{{toolfetch.Server{Pin: args[0], PinnedAs: name}, result}}}, err
	}
	servers, err := src.readConfig()
	if err != nil {
		return configScan{}, err
	}
	servers = slices.DeleteFunc(servers, func(s toolfetch.Server) bool { return s.Pin == "" || name != "" && s.Name != name })
	if len(servers) == 0 {
		return configScan{}, fmt.Errorf("%s has no such server behind callgate proxy --pin; init --config sets that up", src.config)
	}
	return src.listAll(cmd, servers)
}

func reviewPin(cmd *cobra.Command, s listedServer) (pin.Review, error) {
	pinned, err := pin.Read(s.Pin, s.PinnedAs, s.Secrets, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
	if err != nil {
		return pin.Review{}, err
	}
	return pinned.Review(s.Unmasked), nil
}

// driftOf says how each server that has a pin differs from it. A pin that cannot be read is a failure, as it stops the proxy.
func driftOf(cmd *cobra.Command, servers []listedServer) (drifted []scanreport.Drift, failed []scanreport.Failure) {
	for _, s := range servers {
		if s.Pin == "" {
			continue
		}
		if review, err := reviewPin(cmd, s); err != nil {
			failed = append(failed, failure(cmd, s.Name, fmt.Errorf("its pin cannot be read: %w", err)))
		} else if len(review.Changes) > 0 {
			drifted = append(drifted, scanreport.Drift{Server: s.Name, Pin: s.Pin, Changes: review.Changes})
		}
	}
	return drifted, failed
}
