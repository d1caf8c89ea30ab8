package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/internal/toolfetch"
	"github.com/callgate/callgate/internal/toollist"
)

const sourceHelp = `SOURCE is one of:
  -- COMMAND...   a server to start, which speaks on stdin and stdout
  --url URL       a running server
  --tools FILE    a saved tools/list result`

// A source is where a subcommand gets its tools.
type source struct {
	command []string
	url     string
	headers []string
	file    string
	config  string // set only by a subcommand that adds the flag
	timeout time.Duration
}

// addSource gives cmd the SOURCE flags, and the named arguments before "--".
// In RunE those are the first elements of args.
func addSource(cmd *cobra.Command, argNames ...string) *source {
	s := new(source)
	flags := cmd.Flags()
	flags.StringVar(&s.url, "url", "", "connect to the server at `URL`")
	flags.StringArrayVarP(&s.headers, "header", "H", nil, "with --url, send `'NAME: VALUE'`; may be repeated")
	flags.StringVar(&s.file, "tools", "", "read a saved tool list from `FILE`")
	flags.DurationVar(&s.timeout, "timeout", 30*time.Second, "how long a server has to list its tools")
	cmd.DisableFlagsInUseLine = true // they cannot follow a command
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, s.command = args[:dash], args[dash:]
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

func (s *source) check(cmd *cobra.Command) error {
	given := 0
	for _, set := range []bool{len(s.command) > 0, s.url != "", s.file != "", s.config != ""} {
		if set {
			given++
		}
	}
	switch {
	case given == 0:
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

func (s *source) tools(cmd *cobra.Command) ([]toollist.Tool, error) {
	if s.file != "" {
		return readTools(cmd, s.file)
	}
	server := toolfetch.Server{Command: s.command, URL: s.url, Headers: map[string]string{}}
	for _, header := range s.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, usageError(cmd, "--header must be 'NAME: VALUE'")
		}
		server.Headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	tools, err := server.Tools(ctx, s.timeout)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", server, err)
	}
	return tools, nil
}

func readTools(cmd *cobra.Command, path string) ([]toollist.Tool, error) {
	page, err := toollist.Read(path)
	if page.NextCursor != "" {
		notef(cmd, "warning: %s has a nextCursor, so it holds only some of the server's tools", path)
	}
	return page.Tools, err
}

// untilInterrupted turns a signal into the end of a context, which leaves time to stop a child.
func untilInterrupted(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}
