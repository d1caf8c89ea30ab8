package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/internal/proxy"
)

const (
	// drainTimeout leaves time to end the servers within the 30 s that Kubernetes gives.
	drainTimeout = 25 * time.Second

	// The default bounds on a grant's sessions. Each session with a command is a process.
	defaultCommandSessions = 64
	defaultURLSessions     = 2_000
)

// listenFlags make the proxy a gateway.
type listenFlags struct {
	addr, cert, key               string
	noAuth, plainHTTP, allowRoots bool
	hosts                         []string
	maxSessions                   int
	idleTimeout                   time.Duration
}

func (f *listenFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.addr, "listen", "", "serve streamable HTTP at `ADDR`/mcp, such as 127.0.0.1:8080, instead of stdio")
	flags.BoolVar(&f.noAuth, "no-auth", false, "with --listen on loopback, serve every program on this machine, in place of --grants")
	flags.BoolVar(&f.plainHTTP, "plain-http", false, "with --listen, do without TLS off loopback, as behind a proxy that has it")
	flags.BoolVar(&f.allowRoots, "allow-roots", false, "with --listen, let a client's roots tell the server which directories to serve")
	flags.StringVar(&f.cert, "tls-cert", "", "with --listen, serve HTTPS with the certificate in the PEM `FILE`")
	flags.StringVar(&f.key, "tls-key", "", "the certificate's private key, in the PEM `FILE`")
	flags.StringArrayVar(&f.hosts, "allow-host", nil, "with --listen, accept `NAME` in the Host and Origin headers; may be repeated")
	flags.IntVar(&f.maxSessions, "max-sessions", 0,
		fmt.Sprintf("with --listen, let each grant have `N` sessions (default %d with a command, %d with --url)", defaultCommandSessions, defaultURLSessions))
	flags.DurationVar(&f.idleTimeout, "idle-timeout", 30*time.Minute, "with --listen, end a session that has had no request or stream open for this long")
}

func (f *listenFlags) check(cmd *cobra.Command) error {
	for _, name := range []string{"grants", "no-auth", "plain-http", "allow-roots", "tls-cert", "tls-key", "allow-host", "max-sessions", "idle-timeout"} {
		if cmd.Flag(name).Changed && f.addr == "" {
			return usageError(cmd, "--%s needs --listen", name)
		}
	}
	for _, host := range f.hosts {
		if host == "" || strings.ContainsAny(host, "/*") || strings.Count(host, ":") == 1 {
			return usageError(cmd, "--allow-host %q must be one host's name, without a scheme or a port", host)
		}
	}
	switch hasGrants := cmd.Flag("grants").Changed; {
	case f.addr != "" && hasGrants == f.noAuth:
		return usageError(cmd, "--listen needs either --grants, or --no-auth to let every program on this machine call")
	case (f.cert == "") != (f.key == ""):
		return usageError(cmd, "--tls-cert and --tls-key go together")
	case hasGrants && cmd.Flag("grant").Changed:
		return usageError(cmd, "--grant cannot go with --grants, where each token says who is calling")
	case f.maxSessions <= 0 && cmd.Flag("max-sessions").Changed:
		return usageError(cmd, "--max-sessions must be above zero")
	case f.idleTimeout <= 0:
		return usageError(cmd, "--idle-timeout must be above zero")
	}
	return nil
}

// checkAddress refuses an address that others can reach, unless they need a token and it is encrypted.
func (f *listenFlags) checkAddress(ip net.IP) error {
	switch {
	case ip.IsLoopback():
	case f.noAuth:
		return fmt.Errorf("--listen %s is not on loopback, so anybody could call; give --grants, or listen on 127.0.0.1", f.addr)
	case f.cert == "" && !f.plainHTTP:
		return fmt.Errorf("--listen %s is not on loopback, so tokens would cross the network in the clear; "+
			"give --tls-cert and --tls-key, or --plain-http if a proxy in front has TLS", f.addr)
	}
	return nil
}

// listen opens the address, and returns the URL of the MCP endpoint there.
func (f *listenFlags) listen() (_ net.Listener, url string, err error) {
	addr, err := net.ResolveTCPAddr("tcp", f.addr)
	if err != nil {
		return nil, "", fmt.Errorf("--listen wants HOST:PORT, such as 127.0.0.1:8080: %w", err)
	}
	if err := f.checkAddress(addr.IP); err != nil {
		return nil, "", err
	}
	var secure *tls.Config
	if f.cert != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, f.key)
		if err != nil {
			return nil, "", fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}}
	}
	listener, err := net.ListenTCP("tcp", addr)
	if err != nil {
		return nil, "", fmt.Errorf("--listen: %w", err)
	}
	if secure != nil {
		return tls.NewListener(listener, secure), "https://" + listener.Addr().String() + "/mcp", nil
	}
	return listener, "http://" + listener.Addr().String() + "/mcp", nil
}

// serve runs the gateway until a signal, and then drains it. A second signal cuts that short.
func (f *listenFlags) serve(config *proxy.Config, authenticate func(string) *proxy.Grant, rejected func(from string)) error {
	sessions := defaultURLSessions
	if _, isCommand := config.Server.(proxy.Command); isCommand {
		sessions = defaultCommandSessions
	}
	gateway := proxy.NewGateway(config, proxy.GatewayOptions{
		Authenticate: authenticate, Rejected: rejected, AllowRoots: f.allowRoots, Hosts: f.hosts,
		MaxSessions: cmp.Or(f.maxSessions, sessions), IdleTimeout: f.idleTimeout,
	})
	server := &http.Server{
		Handler: gateway, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A closed log pipe must not kill the gateway.

	listener, url, err := f.listen()
	if err != nil {
		return err
	}
	slog.Info("callgate: listening on " + url)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-signals:
	}

	slog.Info("callgate: draining")
	draining, stop := context.WithTimeout(context.Background(), drainTimeout)
	defer stop()
	go func() {
		<-signals
		stop()
	}()
	gateway.Drain(draining)
	flushing, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if server.Shutdown(flushing) != nil {
		err = errors.Join(err, server.Close())
	}
	return err
}
