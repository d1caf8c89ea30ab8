// Package proxy puts a guard between MCP clients and a server.
//
// A relay judges the messages of one connection, and transports only carry
// them. Clients come over stdio ([Run]) or HTTP ([Gateway]), and the server is
// a child process ([Command]) or an HTTP endpoint ([URL]).
//
// What a client sends is read strictly, because the server's decoder is not
// known: a message that two decoders could read differently is refused. So is
// one of the server's, in which the client might find more than the guard did.
//
// Start reading at relay.go, which takes a client's messages, and at call.go,
// which takes one call through the guard. reply.go and route.go take the
// server's messages, and notice.go redacts those that come beside a result.
// The transports are in stdio.go, child.go, gateway*.go and remote*.go.
package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/callgate/callgate"
)

// Config says which server to guard, and how.
type Config struct {
	Server Server

	// Options must be those that the guards were made with.
	Options callgate.Options

	// Env is the environment of a [Command]. If it is nil, that is the proxy's.
	Env []string

	// Pinned, if not nil, is asked about what the server says of itself. The kind is
	// "tools", "prompts", "resources" or "resourceTemplates" with one entry of that
	// list, or "instructions" with their JSON string. What it rejects is withheld
	// from the client, and a tool or a prompt is refused as well.
	Pinned func(kind string, definition []byte) bool

	// Listed, if not nil, gets the server's whole list as {"tools": [...]}, once
	// for each different list. It is called on a goroutine of its own.
	Listed func(tools []byte)

	// Unlisted names the tools that may be called although the server does not list them.
	Unlisted []string

	cache pageCache
}

// A Server is a way to reach the guarded server. Each relay connects anew.
type Server interface {
	connect(*relay) (connection, error)
}

// A connection carries a relay's messages to the server and back.
type connection interface {
	// send carries one message. The cause is the client's request that led to it, or nil.
	send(raw value, cause *exchange) error

	// receive gives the server's messages to the relay until there will be no more.
	receive() error

	// close says that nothing more will be sent. It may be called twice.
	close()

	// supervise handles signals until the connection has ended and no process of
	// it is left. It returns an exit status, and whether the server was told to stop.
	supervise(signals <-chan os.Signal) (status int, stopped bool)

	// listLife returns the shortest time for which a list of tools is cached, and
	// whether the server has a stream open on which to announce a change.
	listLife() (least time.Duration, canAnnounce bool)
}

// A stream carries messages to a client: it is stdout, or the body of one HTTP response.
type stream interface {
	// send carries a request or a notification.
	send(value) error

	// finish is called once for each line or POST of the client's, with the response or nil.
	finish(response value)
}

// A source is where a client's messages come from: stdin, or one POST.
type source struct {
	out    stream
	header http.Header // nil on stdio

	// Only the goroutine that gives the messages to the relay uses these.
	lastTurn latch       // what the next call waits for, to stay behind the latest one
	begun    []*exchange // the requests of a POST

	// streaming, if not nil, is called when the server answers with an event stream.
	streaming func()

	// rejected is set when an HTTP server turns a request away as one that it cannot read.
	rejected atomic.Bool
}

// Run stands between the server and this process's stdin and stdout until the
// server has ended. It returns the server's exit status, which after a signal
// is 128 plus the signal's number. Calls come from the caller in ctx.
func Run(ctx context.Context, guard *callgate.Guard, c *Config) (status int, err error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, slices.Concat(stopSignals, otherSignals)...)
	defer signal.Stop(signals)
	// Otherwise a client that stops reading kills the proxy before it can end the server.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	stdin, stdout, restore := stdio()
	defer restore()
	r, err := newStdioRelay(ctx, guard, c, stdout)
	if err != nil {
		return 0, fmt.Errorf("cannot start the server: %w", err)
	}
	relayed := make(chan error, 1)
	go func() { relayed <- r.serveLines(stdin) }()

	var giveUp <-chan time.Time // ends the wait for a client that does not read the last answers
	status, stopped := r.conn.supervise(signals)
	if stopped {
		giveUp = time.After(outputGrace + killGrace)
	}
	select {
	case err = <-relayed:
	case <-giveUp:
	case <-signals:
	}
	return status, err
}

// Serve is [Run] for a client on any pair of pipes, without signals.
func Serve(ctx context.Context, guard *callgate.Guard, c *Config, in io.Reader, out io.Writer) error {
	r, err := newStdioRelay(ctx, guard, c, out)
	if err != nil {
		return err
	}
	go r.conn.supervise(nil)
	return r.serveLines(in)
}
