package proxy

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/proctree"
)

const (
	// exitGrace is how long a server has to leave once its input is closed.
	exitGrace = 5 * time.Second

	// killGrace is how long it has after a signal to stop. Clients kill the proxy
	// two seconds after theirs, and only the proxy can end the server's children.
	killGrace = 1500 * time.Millisecond

	// outputGrace is how long a daemon that the server left may hold its output open.
	outputGrace = time.Second
)

// Config says what to guard, and how.
type Config struct {
	Command []string // the server's
	Guard   *callgate.Guard

	// DryRun must be the guard's option. With it, a call to a tool that the server does not list goes through too.
	DryRun bool
}

// Run starts the server, and stands between it and this process's stdin and
// stdout until it has ended. It returns the server's exit status, which after
// a signal is 128 plus the signal's number. Calls come from the caller in ctx.
func Run(ctx context.Context, c Config) (status int, err error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, slices.Concat(stopSignals, otherSignals)...)
	defer signal.Stop(signals)
	// Otherwise a client that stops reading kills the proxy before it can end the server.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	server, err := startChild(c.Command)
	if err != nil {
		return 0, fmt.Errorf("cannot start the server: %w", err)
	}
	stdin, stdout, restore := stdio()
	defer restore()
	p := newProxy(ctx, c.Guard, stdout, server, os.Stderr)
	p.dryRun = c.DryRun
	relayed := make(chan error, 1)
	go func() {
		defer server.stdout.Close()
		relayed <- p.relay(stdin, server)
	}()

	var giveUp <-chan time.Time // on a client that does not read the last answers
	if stopped := server.supervise(signals); stopped {
		giveUp = time.After(outputGrace + killGrace)
	}
	select {
	case err = <-relayed:
	case <-giveUp:
	case <-signals:
	}
	return exitStatus(server.cmd.ProcessState), err
}

// A child is the server's process. Reading reads its stdout, and writing and closing act on its stdin.
type child struct {
	io.Writer
	output        io.Reader
	stdin, stdout *os.File
	cmd           *exec.Cmd
	tree          *proctree.Tree

	inputClosed chan struct{}
	exited      atomic.Bool
}

// startChild makes its own pipes: Wait would close those of os/exec with the last answers still in them.
func startChild(command []string) (*child, error) {
	itsStdin, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer itsStdin.Close()
	stdout, itsStdout, err := os.Pipe()
	if err != nil {
		stdin.Close()
		return nil, err
	}
	defer itsStdout.Close()

	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = itsStdin, itsStdout, os.Stderr
	tree, err := proctree.Start(cmd)
	if err != nil {
		stdin.Close()
		stdout.Close()
		return nil, err
	}
	return &child{
		Writer: quickPipe(stdin), output: quickPipe(stdout), stdin: stdin, stdout: stdout,
		cmd: cmd, tree: tree, inputClosed: make(chan struct{}),
	}, nil
}

func (c *child) Read(p []byte) (int, error) {
	if c.exited.Load() {
		c.limitOutput()
	}
	return c.output.Read(p)
}

// limitOutput fails on Windows, where no process outlives the tree.
func (c *child) limitOutput() { _ = c.stdout.SetReadDeadline(time.Now().Add(outputGrace)) }

// Close may be called once.
func (c *child) Close() error {
	close(c.inputClosed)
	return c.stdin.Close()
}

// supervise passes on signals until the child has exited, and ends one that
// will not leave. It reports whether the child was told to stop.
func (c *child) supervise(signals <-chan os.Signal) (stopped bool) {
	exited := make(chan struct{})
	go func() {
		_ = c.tree.Wait() // the status is in cmd.ProcessState
		c.exited.Store(true)
		c.limitOutput()
		close(exited)
	}()
	var overdue, kill <-chan time.Time
	for inputClosed := c.inputClosed; ; {
		var sig os.Signal
		select {
		case <-exited:
			return kill != nil
		case <-inputClosed:
			inputClosed, overdue = nil, time.After(exitGrace)
			continue
		case <-kill:
			c.tree.Kill()
			continue
		case <-overdue:
			sig = syscall.SIGTERM
		case sig = <-signals:
		}
		_ = c.tree.Signal(sig) // it may have just exited
		if kill == nil && slices.Contains(stopSignals, sig) {
			kill = time.After(killGrace)
		}
	}
}

var stopSignals = []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT}

func exitStatus(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
