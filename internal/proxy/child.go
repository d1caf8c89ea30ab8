package proxy

import (
	"io"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/callgate/callgate/internal/process/proctree"
)

const (
	// exitGrace is how long a server has to exit once its input is closed.
	exitGrace = 5 * time.Second

	// sessionExitGrace is the same behind a gateway, where a revoked grant's work must stop soon.
	sessionExitGrace = time.Second

	// killGrace is how long it has after a signal to stop. Clients kill the proxy
	// two seconds after theirs, and only the proxy can end the server's children.
	killGrace = 1500 * time.Millisecond

	// outputGrace is how long a daemon that the server left may hold its output open.
	outputGrace = time.Second
)

// Command is a server that speaks on stdin and stdout. Each connection starts a process.
type Command []string

// A child is a connection to the server's process.
type child struct {
	*pipes
	output *childOutput
	cmd    *exec.Cmd
	tree   *proctree.Tree
}

// connect starts the process. It makes the pipes itself, because Wait would close
// those of os/exec before the last answers have been read.
func (command Command) connect(r *relay) (connection, error) {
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
	cmd.Env = r.Env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = itsStdin, itsStdout, os.Stderr
	tree, err := proctree.Start(cmd)
	if err != nil {
		stdin.Close()
		stdout.Close()
		return nil, err
	}
	output := &childOutput{ReadCloser: quickPipe(stdout), file: stdout}
	return &child{newPipes(r, output, quickPipe(stdin)), output, cmd, tree}, nil
}

// A childOutput reads the child's stdout.
type childOutput struct {
	io.ReadCloser
	file   *os.File
	exited atomic.Bool
}

func (o *childOutput) Read(p []byte) (int, error) {
	if o.exited.Load() {
		o.limit()
	}
	return o.ReadCloser.Read(p)
}

// limit stops waiting for output after outputGrace. Windows has no deadlines
// on these pipes, and needs none, because there no process outlives the tree.
func (o *childOutput) limit() { _ = o.file.SetReadDeadline(time.Now().Add(outputGrace)) }

// supervise passes on signals until the child has exited. It terminates and then
// kills a child that keeps running after its input was closed.
func (c *child) supervise(signals <-chan os.Signal) (status int, stopped bool) {
	grace := exitGrace
	if c.r.web != nil {
		grace = sessionExitGrace
	}
	exited := make(chan struct{})
	go func() {
		_ = c.tree.Wait() // the status is in cmd.ProcessState
		c.output.exited.Store(true)
		c.output.limit()
		close(exited)
	}()
	var overdue, kill <-chan time.Time
	inputClosed := c.inputClosed
	for {
		var sig os.Signal
		select {
		case <-exited:
			return exitStatus(c.cmd.ProcessState), kill != nil
		case <-inputClosed:
			inputClosed, overdue = nil, time.After(grace)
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
