package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/callgate/callgate/cmd/callgate/internal/scanreport"
	"github.com/callgate/callgate/cmd/callgate/internal/toolfetch"
	"github.com/callgate/callgate/internal/vet/termtext"
)

const configHelp = `
  --config FILE   every server in a client's configuration; asks before it starts them`

// addConfig gives cmd one more kind of SOURCE, which scanConfig reads.
func (s *source) addConfig(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.config, "config", "", "take each server in the client configuration `FILE`")
	cmd.Flags().BoolVar(&s.yes, "yes", false, "with --config, start its commands and connect to its URLs without asking")
}

// A configScan is what became of each server of a configuration.
type configScan struct {
	servers  []listedServer
	failed   []scanreport.Failure
	disabled []string
}

type listedServer struct {
	toolfetch.Server
	toolfetch.Result
}

// scanConfig lists the servers of --config.
func (s *source) scanConfig(cmd *cobra.Command) (configScan, error) {
	servers, err := s.readConfig()
	if err != nil {
		return configScan{}, err
	}
	return s.listAll(cmd, servers)
}

// readConfig returns the servers of --config. For an entry that starts the proxy, it is the server behind that.
func (s *source) readConfig() ([]toolfetch.Server, error) {
	servers, err := toolfetch.ReadConfig(s.config)
	for i, server := range servers {
		if len(server.Command) > 1 && isCallgate(server.Command[0]) && server.Command[1] == "proxy" {
			servers[i] = server.Behind(parseProxy)
		}
		servers[i].Capable = s.capable
	}
	return servers, err
}

func isCallgate(program string) bool {
	self, _ := os.Executable()
	return program == self || strings.TrimSuffix(filepath.Base(program), ".exe") == "callgate"
}

func parseProxy(args []string) (p toolfetch.Proxy, _ error) {
	flags := newProxy().Flags()
	if err := flags.Parse(args); err != nil {
		return p, errors.New("callgate proxy does not take the arguments that the entry gives it")
	}
	text := func(name string) string { return flags.Lookup(name).Value.String() }
	headers := flags.Lookup("header").Value.(pflag.SliceValue).GetSlice()
	return toolfetch.Proxy{Command: flags.Args(), URL: text("url"), Headers: headers, Pin: text("pin"), Server: text("server"), DryRun: text("dry-run") == "true"}, nil
}

// listAll lists the servers once the user has agreed, and names each on stderr.
func (s *source) listAll(cmd *cobra.Command, servers []toolfetch.Server) (scan configScan, _ error) {
	if !s.yes && slices.ContainsFunc(servers, toolfetch.Server.Reachable) {
		if err := askToStart(cmd, s.config, servers); err != nil {
			return scan, err
		}
	}
	var enabled []toolfetch.Server
	for _, server := range servers {
		notef(cmd, "%s: %s", server.Name, server.Plan())
		if server.Disabled {
			scan.disabled = append(scan.disabled, server.Name)
		} else {
			enabled = append(enabled, server)
		}
	}

	ctx, stop := untilInterrupted(cmd)
	defer stop()
	results := toolfetch.Each(ctx, enabled, s.timeout)
	if ctx.Err() != nil {
		return scan, context.Cause(ctx)
	}
	for i, result := range results {
		for _, warning := range result.Warnings {
			notef(cmd, "%s: warning: %s", enabled[i].Name, warning)
		}
		if result.Err != nil {
			scan.failed = append(scan.failed, failure(cmd, enabled[i].Name, result.Err))
		} else {
			scan.servers = append(scan.servers, listedServer{enabled[i], result})
		}
	}
	if len(scan.failed) > 0 && len(scan.servers) == 0 {
		return scan, errors.New("no server could be scanned")
	}
	return scan, nil
}

// askToStart shows what a configuration would have callgate do. The file may come from a stranger's repository.
func askToStart(cmd *cobra.Command, path string, servers []toolfetch.Server) error {
	atTerminal := term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
	notef(cmd, "To list its servers, %s would have callgate do this:", path)
	for _, server := range servers {
		for _, line := range server.Effects(atTerminal) {
			notef(cmd, "  %s: %s", server.Name, line)
		}
	}
	if !atTerminal {
		return errors.New("nothing was started, since there is no terminal to ask on; if you trust the file, add --yes")
	}
	cmd.PrintErr("Go ahead? [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was started")
	}
	return nil
}

// failure tells the user that a server failed, and returns the same for the report.
func failure(cmd *cobra.Command, server string, err error) scanreport.Failure {
	fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", termtext.Line(server), termtext.Lines(err.Error()))
	return scanreport.Failure{Server: server, Error: err.Error()}
}
