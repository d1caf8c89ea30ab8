package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/cmd/callgate/internal/mask"
	"github.com/callgate/callgate/cmd/callgate/internal/toolfetch"
	"github.com/callgate/callgate/internal/vet/toollist"
)

const sourceHelp = `SOURCE is one of:
  -- COMMAND...   a server to start, which speaks on stdin and stdout
  --url URL       a running server
  --tools FILE    a saved scan, or a tools/list result`

// A source is where a subcommand gets its tools.
type source struct {
	command []string
	url     string
	headers []string
	file    string
	config  string // set only after addConfig
	yes     bool
	name    string // if set, the server's arguments are masked as a configured server's are
	capable bool
	timeout time.Duration

	optional bool // the subcommand can do without one
}

// addSource gives cmd the SOURCE flags, and the named arguments before "--".
// In RunE those are the first elements of args.
func addSource(cmd *cobra.Command, argNames ...string) *source {
	s := new(source)
	flags := cmd.Flags()
	flags.StringVar(&s.url, "url", "", "connect to the server at `URL`")
	flags.StringArrayVarP(&s.headers, "header", "H", nil, "with --url, send `'NAME: VALUE'`, where ${VAR} is from the environment; may be repeated")
	flags.StringVar(&s.file, "tools", "", "read a saved tool list from `FILE`")
	flags.DurationVar(&s.timeout, "timeout", 30*time.Second, "how long a server has to list its tools")
	flags.BoolVar(&s.capable, "client-features", false, "declare sampling, elicitation and roots; some servers then list more tools")
	cmd.DisableFlagsInUseLine = true // they cannot follow a command
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, s.command = args[:dash], args[dash:]
		}
		if s.config != "" {
			argNames = nil // the file names its servers
		}
		if len(args) > len(argNames) {
			return usageError(cmd, "unexpected argument %q; a command goes after --, a file after --tools, a URL after --url", args[len(argNames)])
		}
		if err := wantArgs(argNames...)(cmd, args); err != nil {
			return err
		}
		return s.check(cmd)
	}
	return s
}

// given returns how many sources the flags name.
func (s *source) given() (given int) {
	for _, set := range []bool{len(s.command) > 0, s.url != "", s.file != "", s.config != ""} {
		if set {
			given++
		}
	}
	return given
}

func (s *source) check(cmd *cobra.Command) error {
	switch given := s.given(); {
	case given == 0 && !s.optional:
		return usageError(cmd, "missing SOURCE: give -- COMMAND, --url URL or --tools FILE")
	case given > 1:
		return usageError(cmd, "give only one SOURCE")
	case len(s.headers) > 0 && s.url == "":
		return usageError(cmd, "--header needs --url")
	case s.timeout <= 0:
		return usageError(cmd, "--timeout must be above zero")
	}
	return nil
}

// list returns what the one server of the source lists, without secrets.
func (s *source) list(cmd *cobra.Command) (toollist.Listing, error) {
	result, err := s.fetch(cmd)
	return result.Listing, err
}

func (s *source) fetch(cmd *cobra.Command) (result toolfetch.Result, _ error) {
	if s.file != "" {
		listing, err := readListing(cmd, s.file)
		return toolfetch.Result{Listing: listing, Unmasked: listing}, err
	}
	headers, err := toolfetch.ParseHeaders(s.headers, os.Getenv)
	if err != nil {
		return result, err
	}
	server := toolfetch.Server{Name: s.name, Command: s.command, URL: s.url, Headers: headers, Capable: s.capable}
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	if result = server.List(ctx, s.timeout); result.Err != nil {
		return result, fmt.Errorf("%v: %w", server, result.Err)
	}
	for _, warning := range result.Warnings {
		notef(cmd, "warning: %s", warning)
	}
	return result, nil
}

// readListing reads a saved list, and masks any secret that it still holds.
func readListing(cmd *cobra.Command, path string) (toollist.Listing, error) {
	page, err := toollist.Read(path)
	if page.NextCursor != nil {
		notef(cmd, "warning: %s has a nextCursor, so it holds only some of the server's tools", path)
	}
	return mask.Masker{}.Listing(page.Listing), err
}

// untilInterrupted turns a signal into the end of a context, which leaves time to stop a child.
func untilInterrupted(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}
