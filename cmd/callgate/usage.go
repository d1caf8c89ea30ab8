package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/cmd/callgate/internal/storeurl"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/auditlog"
	"github.com/callgate/callgate/internal/vet/witness"
)

const usageHelp = `Give the proxy's own --policy, --grants and --store, and its --server, --url or
-- COMMAND. The audit log has the server's name as "server", and a session's ID
as "session".

Without --grants, a grant's own policy is left out, and so are its limits. If the
proxy has --store, and reaches a policy that has no "name" through ".." or a link,
spell that path as it does: the remembered values are stored under its spelling.

A limit with "per" has a counter for each value, and a Rego policy names its
limits call by call. To reach those, give a TOOL and its ARGS_JSON, which is a
JSON object, @FILE, or - for stdin.
`

// usageFlags say whose counters usage and reset are about.
type usageFlags struct {
	stateFlags
	claims string
	opts   callgate.Options
	call   callgate.Call
	format *format
}

func newUsage() *cobra.Command {
	var f usageFlags
	cmd := f.newCommand("usage", func(cmd *cobra.Command, guard *callgate.Guard) error {
		usage, err := guard.Usage(cmd.Context(), f.call)
		if err != nil {
			return err
		}
		f.noteWhatIsOmitted(cmd, usage, "shown")
		hasSessions := slices.ContainsFunc(usage.Counters, func(c callgate.CounterUsage) bool { return c.Key.Scope == callgate.ScopeSession }) ||
			slices.ContainsFunc(usage.Memory, func(m callgate.MemoryUsage) bool { return m.Scope == callgate.ScopeSession })
		if hasSessions && f.call.Caller.Session == "" {
			notef(cmd, "A session's counters and labels are shown only with --session.")
		}
		report := newUsageReport(usage, f.opts.Now())
		if len(report.Labels) > 0 && f.call.Caller.Session == "" {
			notef(cmd, "A label may last longer in the session that set it; --session shows that.")
		}
		return f.format.print(cmd, report, report.text(painter(cmd)))
	})
	cmd.Flags().BoolVar(&f.opts.DryRun, "dry-run", false, "show the counters and labels of a dry run, which are kept apart")
	cmd.Short = "Show what a grant has spent, and its labels"
	cmd.Long = "Show a grant's counters, what is left of each and when it resets, its labels\nand when they end, and how much it holds of its bound in the store.\n\n" + usageHelp + policyHelp
	cmd.Example = `  callgate usage --policy policy.json -- ./my-server
  callgate usage --policy policy.json --grants grants.json --server shop --grant alice
  callgate usage --policy policy.json --store redis://cache:6379 --server shop --grant alice push '{"repo": "docs"}'`
	return cmd
}

func newReset() *cobra.Command {
	var (
		f    usageFlags
		opts callgate.ResetOptions
		logs oversight
	)
	cmd := f.newCommand("reset", func(cmd *cobra.Command, guard *callgate.Guard) error {
		defer logs.close()
		if err := logs.openAudit(append([]string{storeurl.Path(f.store), f.grants}, f.policies...)); err != nil {
			return err
		}
		cleared, err := guard.Reset(cmd.Context(), f.call, &opts)
		if err != nil {
			return err
		}
		report := newUsageReport(cleared, f.opts.Now())
		if !opts.DryRun {
			logs.logIncident(auditlog.Reset, "server", f.server, "grant", f.call.Caller.Grant, "session", f.call.Caller.Session,
				"counters", report.counterNames(), "labels", report.Labels, "remembered", report.Remembered)
		}
		if err := f.format.print(cmd, report, report.clearedText(opts.DryRun)); err != nil {
			return err
		}
		if !report.Bound.isEmpty() {
			notef(cmd, "This reset also covers all of the grant's sessions on this server, and its bound: %v.", report.Bound)
		}
		rest, err := guard.Usage(cmd.Context(), f.call)
		f.noteWhatIsKept(cmd, rest, opts.Shared)
		f.noteWhatIsOmitted(cmd, rest, "cleared")
		return err
	})
	cmd.Flags().BoolVar(&opts.Shared, "shared", false, "also clear the counters and labels that the grant shares with other callers")
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "clear nothing, and show what would be cleared")
	cmd.Flags().BoolVar(&f.opts.DryRun, "of-dry-run", false, "clear the counters and labels of a proxy's dry run, which are kept apart")
	cmd.Flags().StringVar(&logs.audit, "audit", "", "also log the reset in the audit log `FILE`")
	cmd.Short = "Clear a grant's counters and labels"
	cmd.Long = `Clear a grant's own counters, and forget its labels and remembered values, in
all of its sessions or the one of --session. With a TOOL, clear only the counters
of that call. A used approval stays used. What is cleared no longer counts
toward the grant's bound in the store.

` + usageHelp + policyHelp
	cmd.Example = `  callgate reset --policy policy.json --dry-run -- ./my-server
  callgate reset --policy policy.json --grants grants.json --server shop --grant alice
  callgate reset --policy policy.json --store counters.db --server shop --shared create_charge`
	return cmd
}

// newCommand returns a subcommand that has the flags, and runs with a guard on the store.
func (f *usageFlags) newCommand(name string, run func(*cobra.Command, *callgate.Guard) error) *cobra.Command {
	cmd := &cobra.Command{
		Use:                   name + " --policy POLICY [flags] [TOOL [ARGS_JSON]] (--server NAME | --url URL | -- COMMAND...)",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args, f.command = args[:dash], args[dash:]
			}
			if err := cmp.Or(refuseEmpty(cmd, "store", "grants", "url", "audit"), f.check(cmd, args)); err != nil {
				return err
			}
			if !cmd.Flag("server").Changed { // A guard in Go may have the empty name.
				f.server = f.serverName()
			}
			policy, err := f.readCaller(cmd)
			if err != nil {
				return err
			}
			if err := cmp.Or(f.readCall(cmd, args), f.useDefaultStore()); err != nil {
				return err
			}
			store, closeStore, err := storeurl.OpenExisting(cmd.Context(), f.store)
			if errors.Is(err, fs.ErrNotExist) && !cmd.Flag("store").Changed {
				return fmt.Errorf("no proxy has used the default store %s yet; if yours has a --store or another XDG_STATE_HOME, give the same", f.store)
			} else if err != nil {
				return fmt.Errorf("--store: %w", err)
			}
			defer closeStore() //nolint:errcheck // every change is committed already
			now := time.Now()
			f.opts.Server, f.opts.Store, f.opts.StoreTimeout, f.opts.Now = f.server, store, 15*time.Second, func() time.Time { return now }
			return run(cmd, callgate.New(policy, &f.opts))
		},
	}
	flags := cmd.Flags()
	f.addFlags(cmd)
	flags.StringVar(&f.call.Caller.Grant, "grant", "", "the grant's `NAME` (default: the anonymous caller)")
	flags.StringVar(&f.call.Caller.Session, "session", "", "include the counters and labels of the session `ID`")
	flags.StringVar(&f.claims, "claims", "", "the caller's claims as `JSON`, if limits depend on them (default: those in --grants)")
	f.format = addFormat(cmd, "text", "json")
	return cmd
}

func (f *usageFlags) check(cmd *cobra.Command, args []string) error {
	switch {
	case len(f.policies) == 0 || slices.Contains(f.policies, ""):
		return usageError(cmd, "missing --policy")
	case storeurl.IsMemory(f.store):
		return usageError(cmd, "counters in a proxy's own memory cannot be reached from outside; restart it to clear them")
	case !cmd.Flag("server").Changed && f.url == "" && len(f.command) == 0:
		return usageError(cmd, "missing --server, --url or -- COMMAND")
	case len(args) > 0 && args[0] == "":
		return usageError(cmd, "TOOL is empty")
	}
	return wantAtMost(cmd, args, 2)
}

// readCaller sets the caller's claims, and returns the policies that apply to it.
func (f *usageFlags) readCaller(cmd *cobra.Command) (callgate.Evaluator, error) {
	set, err := f.loadPolicies()
	if err != nil {
		return nil, err
	}
	caller := &f.call.Caller
	grant, listed := set.grants[caller.Grant]
	switch {
	case f.grants != "" && caller.Grant == "":
		notef(cmd, "Without --grant NAME this is about the anonymous caller, who is none of those in %s.", f.grants)
	case f.grants != "" && !listed:
		notef(cmd, "%s has no grant %q, so only --policy applies.", f.grants, caller.Grant)
	}
	if grant.Policy != "" {
		f.policies = append(f.policies, grant.PolicyPath(f.grants))
	}
	caller.Claims = grant.Claims
	if f.claims != "" {
		if caller.Claims, err = readClaims(cmd, f.claims); err != nil {
			return nil, err
		}
	}
	policies, err := set.of(caller.Grant)
	return callgate.All(append(policies, respelt(policies)...)...), err
}

// respelt returns the JSON policies that have no name again, under each other spelling
// of their paths that a proxy may have been given, and may have remembered values under.
func respelt(policies []callgate.Evaluator) (others []callgate.Evaluator) {
	for _, policy := range policies {
		about := eval.AboutOf(policy)
		if about.Name != "" || about.Memory == nil || witness.IsRego(about.Source) {
			continue
		}
		src, _ := syntax.Read(about.Source) // It has just been loaded.
		names := strings.Split(absolute(about.Source), string(filepath.Separator))
		for i := range names {
			tail := strings.Join(names[i:], string(filepath.Separator))
			for _, path := range []string{tail, "." + string(filepath.Separator) + tail} {
				isTaken := func(p callgate.Evaluator) bool { return eval.AboutOf(p).Source == path }
				if other, err := callgate.Parse(path, src); err == nil && !slices.ContainsFunc(slices.Concat(policies, others), isTaken) {
					others = append(others, other)
				}
			}
		}
	}
	return others
}

func (f *usageFlags) readCall(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	sent, err := readObject(cmd, "ARGS_JSON", append(args, "{}")[1])
	if err == nil {
		f.call.Tool, f.call.RawArgs = args[0], sent.JSON()
	}
	return err
}

// noteWhatIsOmitted says what the store may have beyond what the command could reach.
func (f *usageFlags) noteWhatIsOmitted(cmd *cobra.Command, usage callgate.Usage, verb string) {
	if f.grants == "" && f.call.Caller.Grant != "" {
		notef(cmd, "Not %s: the limits and labels of the grant's own policy, if it has one. For those, give the gateway's --grants too.", verb)
	}
	if len(usage.Omitted) > 0 {
		notef(cmd, "Not %s, since each value of \"per\" has its own counter: %s. Give a TOOL and its ARGS_JSON.", verb, strings.Join(usage.Omitted, ", "))
	}
	if slices.ContainsFunc(f.policies, witness.IsRego) && (f.call.Tool == "" || len(usage.Counters) == 0) {
		notef(cmd, "A Rego policy's counters are %s only for a TOOL and ARGS_JSON that it allows.", verb)
	}
}

// noteWhatIsKept says why a reset left something.
func (f *usageFlags) noteWhatIsKept(cmd *cobra.Command, rest callgate.Usage, shared bool) {
	isShared := func(scope callgate.Scope) bool { return scope != callgate.ScopeGrant && scope != callgate.ScopeSession }
	for _, c := range rest.Counters {
		if !shared && c.Spent > 0 && isShared(c.Key.Scope) {
			notef(cmd, "Kept the counter %q, which other callers share; --shared clears it.", c.Key.Counter)
		}
	}
	for _, m := range rest.Memory {
		switch {
		case !m.Labelled && !m.Remembered:
		case f.call.Tool != "":
			notef(cmd, "Kept the memory %q; a reset without a TOOL forgets it.", m.Name)
		case !shared && isShared(m.Scope):
			notef(cmd, "Kept the memory %q, which other callers share; --shared forgets it.", m.Name)
		}
	}
}
