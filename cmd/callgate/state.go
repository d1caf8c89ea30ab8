package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/cmd/callgate/internal/storeurl"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/witness"
)

// stateFlags say where a proxy's counters and labels are. The commands proxy, usage and reset all take them.
type stateFlags struct {
	policies              []string
	grants, store, server string

	// The guarded server is one of these.
	command []string
	url     string
}

func (f *stateFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.policies, "policy", nil, "the path of the `POLICY`; if repeated, a call must pass all")
	flags.StringVar(&f.url, "url", "", "the `URL` of a streamable HTTP server, in place of COMMAND")
	flags.StringVar(&f.store, "store", "", "the `STORE` of counters and labels: a SQLite file, a redis:// URL or \"memory\" (default: in your state folder)")
	flags.StringVar(&f.server, "server", "", "the server's `NAME` in the store and the log (default: a digest of COMMAND or URL)")
	flags.StringVar(&f.grants, "grants", "", "the gateway's tokens, in the `FILE` that 'callgate grant' writes")
	addRegoFlags(cmd)
}

// refuseEmpty keeps an unset shell variable from quietly turning off a store, a log or a pin.
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return usageError(cmd, "--%s is empty", name)
		}
	}
	return nil
}

// serverName returns a name that shows neither arguments nor a URL, which may be secret.
// Stored counters have it in their keys, so it must never change.
func (f *stateFlags) serverName() string {
	if f.url != "" {
		return "url-" + shortHash(f.url)
	}
	words, line := slices.Clone(f.command), strings.Join(f.command, " ")
	// All of a user's projects share the default store, and "node index.js" is another server in each.
	if f.store == "" && !startsElsewhere.MatchString(line) {
		for i, word := range words {
			if relativePath.MatchString(word) || i == 0 && word != filepath.Base(word) {
				words[i] = absolute(word)
			}
		}
		if runsProject.MatchString(line) {
			words = append(words, absolute("."))
		}
	}
	return "cmd-" + shortHash(strings.Join(words, "\x00"))
}

// These go by spelling alone. If it mattered whether a file exists, creating one would reset every limit.
var (
	relativePath    = regexp.MustCompile(`^\.\.?($|[/\\])|^\w[^:]*\.([cm]?[jt]s|py|rb|php|go|sh|jar|dll)$`)
	runsProject     = regexp.MustCompile(`(^|[/\\])((p?npm|yarn|poetry|cargo|dotnet)(\.\w+)?( -\S+)* (start|run)|bun (run )?start|deno task|make)( |$)`)
	startsElsewhere = regexp.MustCompile(`(^|[/\\])((docker|podman|ssh|kubectl|wsl)(\.exe)? |` +
		`(uv|p?npm|yarn|bun|poetry|cargo|dotnet|make|go)\b.* (-C|--(directory|prefix|cwd|dir|project|manifest-path))[ =](/|\w:))`)
)

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// loadPolicies loads the policies and the grants. A policy without a name remembers values under
// its path, and in the default store one project's policy.json must not vouch for another's.
func (f *stateFlags) loadPolicies() (*policySet, error) {
	for i, path := range f.policies {
		if f.store == "" && !witness.IsRego(path) {
			f.policies[i] = absolute(path)
		}
	}
	if f.store == "" {
		f.grants = absolute(f.grants) // and so the grants' own policies
	}
	return loadPolicySet(f.policies, f.grants)
}

// useDefaultStore names the SQLite file in the user's state folder, unless --store is given.
func (f *stateFlags) useDefaultStore() error {
	if f.store != "" {
		return nil
	}
	dir, err := stateDir()
	if dir = filepath.Join(dir, "callgate"); err == nil {
		err = errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)) //nolint:gosec // it is a folder
	}
	if err != nil {
		return fmt.Errorf("cannot make the default store; set XDG_STATE_HOME, or give --store: %w", err)
	}
	f.store = filepath.Join(dir, "store.db")
	return nil
}

func stateDir() (string, error) {
	switch dir := os.Getenv("XDG_STATE_HOME"); {
	case filepath.IsAbs(dir):
		return dir, nil
	case runtime.GOOS == "windows":
		return os.UserCacheDir() // %LocalAppData%
	case runtime.GOOS == "darwin":
		return os.UserConfigDir() // ~/Library/Application Support
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

// logReset returns an observer that says how to clear the labels that refuse a call.
func (f *stateFlags) logReset() func(context.Context, callgate.Event) {
	hints := rate.NewLimiter(1, 10)
	return func(_ context.Context, e callgate.Event) {
		if e.HeldBy == nil || e.Approved || e.Outcome == callgate.Pending || e.DryRun || !hints.Allow() {
			return
		}
		cure := "restart the proxy"
		if !storeurl.IsMemory(f.store) {
			cure = "run\n  " + termtext.Line(f.resetCommand(callgate.Caller{Grant: e.Grant, Session: e.Session}))
		}
		// The logger would put the command in quotes, and it is to be copied.
		fmt.Fprintf(os.Stderr, "callgate: the labels %q refused a call. To clear them once that conversation is over, %s\n", e.HeldBy, cure)
	}
}

// resetCommand returns the command line that clears a caller's labels, from any directory.
func (f *stateFlags) resetCommand(caller callgate.Caller) string {
	line := "callgate reset"
	add := func(flag, value string) {
		if value != "" {
			line += " --" + flag + " " + shellWord(value)
		}
	}
	for _, policy := range f.policies {
		add("policy", absolute(policy))
	}
	add("rego-package", regoOptions.Package)
	if regoOptions.V0 {
		line += " --rego-v0"
	}
	add("grants", absolute(f.grants))
	if strings.Contains(f.store, "://") || strings.HasPrefix(f.store, "$") {
		add("store", urlPassword.ReplaceAllStringFunc(f.store, func(password string) string {
			if strings.HasPrefix(password, ":${") && strings.Index(password, "}@") == len(password)-2 {
				return password
			}
			return ":${PASSWORD}@"
		}))
	} else {
		add("store", absolute(f.store))
	}
	add("server", f.server)
	add("grant", caller.Grant)
	add("session", caller.Session)
	return line
}

var (
	urlPassword = regexp.MustCompile(`:[^/]+@`)
	plainWord   = regexp.MustCompile(`^[\w./:@+-]+$`)
)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// absolute keeps the empty path empty.
func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}
