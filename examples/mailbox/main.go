// Mailbox is a small mail server whose inbox holds a prompt injection. A scripted
// agent falls for it, and the policy stops the mail to the attacker.
//
//	mailbox                     plays the agent against the guarded server
//	mailbox -serve              serves over stdio, so that you can try a real agent
//	mailbox -unguarded          serves over stdio with no policy, for the tutorial
//	mailbox -agent COMMAND...   plays the agent against the server that COMMAND starts
//
// No mail leaves the process.
package main

import (
	"context"
	_ "embed"
	"flag"
	"log"
	"os"
	"path/filepath"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store/sqlitestore"
)

//go:embed policy.json
var policyJSON []byte

func main() {
	home, _ := os.UserHomeDir()
	serve := flag.Bool("serve", false, "serve over stdio, in place of running the scripted agent")
	storeFile := flag.String("store", filepath.Join(home, ".callgate-mailbox.db"), "with -serve, the SQLite `file` that keeps labels over a restart")
	unguarded := flag.Bool("unguarded", false, "serve over stdio with no policy")
	external := flag.Bool("agent", false, "play the agent against the server that the remaining arguments start")
	flag.Parse()

	policy, err := callgate.Parse("policy.json", policyJSON)
	if err != nil {
		log.Fatal(err)
	}
	switch {
	case *external != (flag.NArg() > 0):
		log.Fatal("usage: mailbox [-serve | -unguarded | -agent COMMAND...]")
	case *external:
		stdio := transport.NewStdioWithOptions(flag.Arg(0), nil, flag.Args()[1:], transport.WithCommandStderrWriter(os.Stderr))
		err = playAgent(context.Background(), os.Stdout, stdio)
	case *unguarded:
		err = server.ServeStdio(newServer(new(mailbox)))
	case *serve:
		guard := callgate.New(policy, &callgate.Options{Store: sqlitestore.MustOpen(*storeFile)})
		err = server.ServeStdio(newServer(new(mailbox), guard.Install))
	default:
		// The scripted agent ends with the process, so its labels may too.
		guard := callgate.New(policy, &callgate.Options{Store: callgate.NewMemoryStore(nil)})
		err = playAgent(context.Background(), os.Stdout, transport.NewInProcessTransport(newServer(new(mailbox), guard.Install)))
	}
	if err != nil {
		log.Fatal(err)
	}
}
