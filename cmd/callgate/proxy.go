package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/proxy"
	"github.com/callgate/callgate/internal/storeurl"
)

type proxyFlags struct {
	policy, store, audit, grant, server string
	dryRun                              bool
}

func newProxy() *cobra.Command {
	var f proxyFlags
	cmd := &cobra.Command{
		Use:   "proxy --policy POLICY [flags] -- COMMAND...",
		Short: "Enforce a policy in front of a stdio server",
		Long: `Start a server that speaks on stdin and stdout, and stand between it and the
client. Each tool call is judged, hidden tools are left out of the list, and
all else passes through. The policy is reloaded when its file changes.

` + policyHelp + `

The exit status is the server's, or 2 if the proxy itself fails.`,
		Example: `  callgate proxy --policy policy.json -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  callgate proxy --policy policy.json --store counters.db --audit audit.jsonl -- ./my-server`,
		DisableFlagsInUseLine: true,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0:
				return usageError(cmd, "missing COMMAND")
			case cmd.ArgsLenAtDash() != 0:
				return usageError(cmd, "unexpected argument %q; the server's command goes after --", args[0])
			case f.policy == "":
				return usageError(cmd, "missing --policy")
			}
			// An unset shell variable must not quietly turn off the store or the log.
			for _, name := range []string{"store", "audit", "grant", "server"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
					return usageError(cmd, "--%s is empty", name)
				}
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, command []string) error { return f.run(cmd.Context(), command) },
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // so that a forgotten -- is reported, and not the server's flags
	flags.StringVar(&f.policy, "policy", "", "enforce the `POLICY` at this path")
	flags.StringVar(&f.store, "store", "", "keep the counters at `PATH_OR_URL`, a SQLite file or redis:// (default: in memory)")
	flags.StringVar(&f.audit, "audit", "", "append a line of JSON to `FILE` for each call")
	flags.StringVar(&f.grant, "grant", "", "judge and count the calls as those of `NAME`")
	flags.StringVar(&f.server, "server", "", "the server's `NAME` in counters and the log (default: a digest of COMMAND)")
	flags.BoolVar(&f.dryRun, "dry-run", false, "decide, count and log, but refuse and hide nothing")
	addRegoFlags(cmd)
	return cmd
}

func (f *proxyFlags) run(ctx context.Context, command []string) error {
	policy, err := loadPolicy(f.policy)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	slog.SetDefault(log)
	opts := &callgate.Options{Server: cmp.Or(f.server, commandDigest(command)), DryRun: f.dryRun}
	switch {
	case f.audit != "":
		file, err := openAudit(f.audit, f.policy, f.store)
		if err != nil {
			return fmt.Errorf("--audit: %w", err)
		}
		defer file.Close()
		opts.Observe = callgate.LogTo(slog.New(slog.NewJSONHandler(file, nil)))
	case f.dryRun: // which is of no use unless it is seen
		opts.Observe = callgate.LogTo(log)
	}
	store, closeStore, err := storeurl.Open(ctx, f.store)
	if err != nil {
		return fmt.Errorf("--store: %w", err)
	}
	defer closeStore() //nolint:errcheck // every charge is committed already
	opts.Store = store
	guard := callgate.New(policy, opts)

	ctx, stop := context.WithCancel(callgate.WithCaller(ctx, callgate.Caller{Grant: f.grant}))
	defer stop()
	go guard.Watch(ctx, f.policy, loadPolicy) //nolint:errcheck // it ends only with ctx

	status, err := proxy.Run(ctx, proxy.Config{Command: command, Guard: guard, DryRun: f.dryRun})
	if err != nil || status == exitOK {
		return err
	}
	return exitStatus(status)
}

// commandDigest names a server without showing its arguments, which may be secret.
// Stored counters have it in their keys, so it must never change.
func commandDigest(command []string) string {
	sum := sha256.Sum256([]byte(strings.Join(command, "\x00")))
	return "cmd-" + hex.EncodeToString(sum[:8])
}

// openAudit opens a log to append to, which must be none of the other files.
func openAudit(path string, others ...string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := prepareAudit(file, others); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

func prepareAudit(file *os.File, others []string) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	isIt := func(other os.FileInfo, err error) bool { return err == nil && os.SameFile(info, other) }
	for _, other := range others {
		if isIt(os.Stat(other)) {
			return errors.New("that is the policy or the store")
		}
	}
	switch {
	case info.Mode()&os.ModeCharDevice == 0 && isIt(os.Stdout.Stat()):
		return errors.New("that is stdout, which carries the protocol")
	case !info.Mode().IsRegular() || isIt(os.Stderr.Stat()):
		return nil
	case info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows":
		if err := file.Chmod(0o600); err != nil {
			return err
		}
	}
	if endsMidLine(file.Name(), info.Size()) {
		_, err = file.WriteString("\n")
	}
	return err
}

// endsMidLine finds a record that was cut short, which would spoil the next one too.
func endsMidLine(path string, size int64) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var last [1]byte
	_, err = file.ReadAt(last[:], size-1)
	return err == nil && last[0] != '\n'
}
