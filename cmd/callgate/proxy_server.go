package main

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/cmd/callgate/internal/storeurl"
	"github.com/callgate/callgate/cmd/callgate/internal/toolfetch"
	"github.com/callgate/callgate/internal/proxy"
)

// serverFlags say how the proxy reaches the server.
type serverFlags struct {
	headers, passEnv []string
	timeout          time.Duration
}

func (f *serverFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "with --url, send `'NAME: VALUE'`, where ${VAR} is from the environment; may be repeated")
	flags.StringArrayVar(&f.passEnv, "pass-env", nil, "give COMMAND the variable `NAME` although --store or --approve-with uses it; may be repeated")
	flags.DurationVar(&f.timeout, "timeout", 90*time.Second, "with --url, how long the server may send nothing for a call")
}

// checkServer takes the command from the arguments.
func (f *proxyFlags) checkServer(cmd *cobra.Command, args []string) error {
	f.command = args
	switch {
	case len(args) > 0 && cmd.ArgsLenAtDash() != 0:
		return usageError(cmd, "unexpected argument %q; the server's command goes after --", args[0])
	case len(args) == 0 && f.url == "":
		return usageError(cmd, "missing COMMAND or --url")
	case len(args) > 0 && f.url != "":
		return usageError(cmd, "give either COMMAND or --url")
	case f.url == "" && len(f.headers) > 0:
		return usageError(cmd, "--header needs --url")
	case f.url == "" && cmd.Flag("timeout").Changed:
		return usageError(cmd, "--timeout needs --url")
	case f.timeout <= 0:
		return usageError(cmd, "--timeout must be above zero")
	}
	return nil
}

func (f *proxyFlags) upstream() (proxy.Server, error) {
	if f.url == "" {
		// A gateway starts the command only when a client comes, which is late to find a typo.
		if _, err := exec.LookPath(f.command[0]); err != nil {
			return nil, fmt.Errorf("cannot start the server: %w", err)
		}
		return proxy.Command(f.command), nil
	}
	header, err := toolfetch.ParseHeaders(f.headers, os.Getenv)
	if err != nil {
		return nil, err
	}
	return proxy.URL(f.url, header, f.timeout)
}

// isRemote reports whether a server's URL names another machine than this one.
func isRemote(address string) bool {
	u, err := url.Parse(address)
	if err != nil || address == "" {
		return false
	}
	ip := net.ParseIP(u.Hostname())
	return !ip.IsLoopback() && !ip.IsUnspecified() && !strings.HasSuffix(strings.ToLower(u.Hostname()), "localhost")
}

// serverEnv returns the proxy's environment without the variables of the store and the approver,
// with which the server could erase its counters or answer its own questions.
func (f *proxyFlags) serverEnv() []string {
	program, _ := os.ReadFile(f.oversight.program) // there may be none
	var withheld []string
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		isOurs := slices.Contains(storeurl.Variables(f.store), name) ||
			f.oversight.program != "" && (strings.Contains(strings.ToUpper(name), "APPROV") || mentions(program, name))
		if !isOurs || commonVariable.MatchString(name) || slices.Contains(f.passEnv, name) {
			return false
		}
		withheld = append(withheld, name)
		return true
	})
	if withheld != nil && f.url == "" {
		slog.Info("callgate: the server does not get the variables of the store and the approver; --pass-env gives it one", "variables", withheld)
	}
	return env
}

// mentions reports whether a script or a compiled program has a variable's name in it.
func mentions(program []byte, name string) bool {
	if bytes.IndexByte(program, 0) >= 0 { // A compiler may run its strings together, and a short name occurs by chance.
		return len(name) > 4 && bytes.Contains(program, []byte(name))
	}
	found, _ := regexp.Match(`\b`+regexp.QuoteMeta(name)+`\b`, program)
	return found
}

// commonVariable matches the variables that any program may need, and that hold no secret of ours.
var commonVariable = regexp.MustCompile(`(?i)^(_|(\w+_LIBRARY_|NODE_|PYTHON)?PATH|PATHEXT|HOME|PWD|USER\w*|LOGNAME|SHELL|TERM|TZ|LANG|LC_\w+|TE?MP(DIR)?|XDG_\w+|` +
	`\w*DISPLAY|\w+_PROXY|SSL_CERT_\w+|GO(DEBUG|MAXPROCS|MEMLIMIT|ROOT)|\w*APPDATA|SYSTEM(ROOT|DRIVE))$`)
