// Python is an MCP server, on stdin and stdout, that runs Python code under a
// callgate policy. The code is not sandboxed: see README.md.
//
// Usage:
//
//	python --dir DIR [--python-path PYTHON] [--pass-env NAME]... [--policy FILE [--store FILE]]
//
// For its use of callgate, read guard.go and policy.json.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/mark3labs/mcp-go/server"
)

func main() {
	dir := flag.String("dir", "", "the `directory` that code runs in and that the file tools stay inside (required)")
	python := flag.String("python-path", "", "the `interpreter` of the \"default\" environment (default: the one on the PATH)")
	policy := flag.String("policy", "", "a policy `file` to use in place of the built-in one; reloaded when it changes")
	store := flag.String("store", "", "a SQLite `file` for counters and labels that must outlast the server")
	flag.Func("pass-env", "the `name` of an environment variable that the code may see; repeatable", func(name string) error {
		if value, ok := os.LookupEnv(name); ok {
			passed = append(passed, name+"="+value)
		}
		return nil
	})
	flag.Parse()
	if *dir == "" || flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "usage: %s --dir DIR [flags]\n", os.Args[0])
		flag.PrintDefaults()
		os.Exit(2)
	}
	if err := serve(*dir, *python, *policy, *store); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serve returns when the client hangs up or a signal arrives, with all of its
// Python processes ended.
func serve(dir, python, policy, store string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// By default, writing to a client that has gone kills this process before it can stop its children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	files, err := openWorkspace(dir)
	if err != nil {
		return fmt.Errorf("--dir: %w", err)
	}
	defer files.root.Close()
	for _, own := range []string{policy, store} {
		if own != "" && files.holds(own) {
			return fmt.Errorf("%s is inside --dir, where write_file could replace it", own)
		}
	}
	guard, err := newGuard(ctx, policy, store)
	if err != nil {
		return err
	}
	envs, err := newEnvironments(ctx, files.dir, python)
	if err != nil {
		return err
	}
	svc := &service{guard: guard, files: files, envs: envs, sessions: newSessions(files.dir)}
	defer svc.sessions.close()

	stdio := server.NewStdioServer(svc.mcpServer())
	// With the default of five workers, a few long runs would hold up clear_session.
	server.WithWorkerPoolSize(32)(stdio)
	if err := stdio.Listen(ctx, os.Stdin, os.Stdout); ctx.Err() == nil {
		return err
	}
	return nil
}
