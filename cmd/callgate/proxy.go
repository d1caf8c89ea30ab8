package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/cmd/callgate/internal/grantfile"
	"github.com/callgate/callgate/cmd/callgate/internal/ownfiles"
	"github.com/callgate/callgate/cmd/callgate/internal/pin"
	"github.com/callgate/callgate/cmd/callgate/internal/storeurl"
	"github.com/callgate/callgate/internal/proxy"
)

// ticketKeyVariable names the secret that replicas share, so that an approval may be answered on any of them.
const ticketKeyVariable = "CALLGATE_TICKET_KEY"

type proxyFlags struct {
	stateFlags
	serverFlags
	grant, pin    string
	dryRun, watch bool
	unlisted      []string
	oversight     oversight
	listen        listenFlags
}

func newProxy() *cobra.Command {
	var f proxyFlags
	cmd := &cobra.Command{
		Use:   "proxy --policy POLICY [flags] (-- COMMAND... | --url URL)",
		Short: "Enforce a policy in front of a server",
		Long: `Stand between a client and a server. The server is a command that speaks on
stdin and stdout, or a URL. The client is on stdin and stdout, or with --listen
any number of them come over HTTP. Calls are judged, what is hidden is left out
of the lists, and all else passes through.

Counters and labels are kept in your state folder, so they outlive the proxy.
SIGHUP reloads the policies. A call that names one of the proxy's own files is
denied. With --record and --dry-run no policy is needed.

` + policyHelp + `

The exit status is that of a server on stdio, or 2 if the proxy itself fails.`,
		Example: `  callgate proxy --policy policy.json -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  callgate proxy --policy policy.json --server shop --audit audit.jsonl -- ./my-server
  callgate proxy --record calls.jsonl --dry-run -- ./my-server
  callgate proxy --policy policy.json --url https://mcp.example.com/mcp -H 'Authorization: Bearer ${API_TOKEN}'
  callgate proxy --policy policy.json --listen 127.0.0.1:8080 --grants grants.json -- ./my-server`,
		DisableFlagsInUseLine: true,
		Args: func(cmd *cobra.Command, args []string) error {
			if onlyRecords := f.dryRun && f.oversight.record != ""; f.policies == nil && !onlyRecords || slices.Contains(f.policies, "") {
				return usageError(cmd, "missing --policy")
			}
			return cmp.Or(
				refuseEmpty(cmd, "store", "audit", "record", "approve-with", "grant", "server", "pin", "url", "listen", "grants", "tls-cert", "tls-key"),
				f.checkServer(cmd, args), f.listen.check(cmd))
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // so that a forgotten -- is reported, and not the server's flags
	f.stateFlags.addFlags(cmd)
	f.serverFlags.addFlags(cmd)
	f.oversight.addFlags(cmd)
	flags.StringVar(&f.grant, "grant", "", "judge and count the calls as those of `NAME`")
	flags.BoolVar(&f.watch, "watch", false, "reload a policy whenever its file changes")
	flags.BoolVar(&f.dryRun, "dry-run", false, "decide, count and log, but refuse and hide nothing")
	flags.StringArrayVar(&f.unlisted, "allow-unlisted", nil, "judge calls to the tool `NAME` although the server does not list it; may be repeated")
	flags.StringVar(&f.pin, "pin", "", "hide and refuse each tool, prompt, resource or instruction that is not as 'callgate pin' saved it in `FILE`")
	f.listen.addFlags(cmd)
	return cmd
}

func (f *proxyFlags) run(ctx context.Context) error {
	policies, err := f.loadPolicies()
	if err != nil {
		return err
	}
	config := &proxy.Config{Unlisted: f.unlisted}
	if config.Server, err = f.upstream(); err != nil {
		return err
	}
	if f.pin != "" {
		pinned, err := pin.Read(f.pin, f.server, ownSecrets(), slog.Default())
		if err != nil {
			return fmt.Errorf("--pin: %w", err)
		}
		config.Pinned = pinned.Holds
	}
	f.server = cmp.Or(f.server, f.serverName())
	opts := &config.Options
	opts.Server, opts.DryRun = f.server, f.dryRun
	if opts.TicketKey, err = takeTicketKey(); err != nil {
		return err
	}
	if f.policies == nil {
		f.store = cmp.Or(f.store, "memory") // there is nothing to keep
	}
	if err := f.useDefaultStore(); err != nil {
		return err
	}
	store, closeStore, err := storeurl.Open(ctx, f.store)
	if err != nil {
		return fmt.Errorf("--store: %w", err)
	}
	defer closeStore() //nolint:errcheck // every charge is committed already
	opts.Store = store

	files := append([]string{storeurl.Path(f.store), f.pin, f.grants, f.listen.cert, f.listen.key}, slices.Collect(maps.Keys(policies.loaded))...)
	defer f.oversight.close()
	if err := f.oversight.apply(opts, files...); err != nil {
		return err
	}
	opts.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})) // logReset replaces the guard's general hint
	opts.Observe = callgate.Observers(opts.Observe, f.logReset())
	config.Env = f.serverEnv()
	linter := &liveLinter{paths: slices.Sorted(maps.Keys(policies.loaded)), unlisted: f.unlisted}
	config.Listed = linter.check
	defer linter.wait()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if f.grants == "" {
		policies.grants = map[string]grantfile.Grant{f.grant: {}}
	}
	grants := &grantTable{
		ctx: ctx, opts: opts, watch: f.watch, policySet: policies,
		own: ownfiles.New(f.command, isRemote(f.url)), files: append(files, f.oversight.audit, f.oversight.record, f.oversight.program),
	}
	grants.start()
	return f.serve(config, grants)
}

// serve serves the clients until the proxy is to end.
func (f *proxyFlags) serve(config *proxy.Config, grants *grantTable) error {
	if f.grants != "" {
		return f.listen.serve(config, grants.authenticate, f.oversight.logBadTokens(f.server))
	}
	only := grants.find("") // it has no token
	if f.listen.addr != "" {
		return f.listen.serve(config, func(string) *proxy.Grant { return only.served }, nil)
	}
	status, err := proxy.Run(only.ctx, only.guard, config)
	if err != nil || status == 0 {
		return err
	}
	return exitStatus(status)
}

// ownSecrets returns the proxy's arguments and the values of its environment. A scan
// masks those of the server, and a client's configuration now gives them to the proxy.
func ownSecrets() []string {
	secrets := slices.Clone(os.Args[1:])
	for _, entry := range os.Environ() {
		_, value, _ := strings.Cut(entry, "=")
		secrets = append(secrets, value)
	}
	return secrets
}

// takeTicketKey returns the key in the environment, or else a random one for all the guards to share.
// It removes the variable, so that the server does not inherit it.
func takeTicketKey() ([]byte, error) {
	key, given := os.LookupEnv(ticketKeyVariable)
	switch {
	case !given:
		return []byte(rand.Text()), nil
	case len(key) < 16:
		return nil, errors.New(ticketKeyVariable + " must have at least 16 bytes")
	}
	return []byte(key), os.Unsetenv(ticketKeyVariable)
}
