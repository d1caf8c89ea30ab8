// Payments is an MCP server over streamable HTTP whose tools move money. Each
// bearer token has a grant and a role, each role has a policy, and the company's
// Rego stands over them all. See README.md.
//
// Usage:
//
//	payments [-tokens FILE] token GRANT ROLE
//	payments [-tokens FILE] [-addr HOST:PORT] [-policies DIR] [-store PATH_OR_URL]
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	cfg := config{
		log:   slog.New(slog.NewTextHandler(os.Stderr, nil)),
		audit: slog.New(slog.NewJSONHandler(os.Stdout, nil)),
	}
	addr := flag.String("addr", "127.0.0.1:8080", "the `address` to listen on")
	flag.StringVar(&cfg.tokens, "tokens", "tokens.txt", "the `file` of hashed tokens")
	flag.StringVar(&cfg.policies, "policies", "policies", "the `directory` of policies; reloaded when it changes")
	flag.StringVar(&cfg.store, "store", "", "where to count: a redis:// `URL`, or the path of a SQLite file (default $PAYMENTS_STORE, or else payments.db)")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: payments [flags]                   serve\n       payments [flags] token GRANT ROLE  print a new token")
		flag.PrintDefaults()
	}
	flag.Parse()
	cfg.store = cmp.Or(cfg.store, os.Getenv("PAYMENTS_STORE"), "payments.db") // A password in a flag would show in the list of processes.

	var err error
	switch {
	case flag.NArg() == 0:
		err = listenAndServe(*addr, cfg)
	case flag.NArg() == 3 && flag.Arg(0) == "token":
		var token string
		if token, err = issueToken(cfg.tokens, flag.Arg(1), flag.Arg(2)); err == nil {
			fmt.Println(token)
		}
	default:
		flag.Usage()
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func listenAndServe(addr string, cfg config) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	defer listener.Close()
	return serve(ctx, listener, cfg)
}
