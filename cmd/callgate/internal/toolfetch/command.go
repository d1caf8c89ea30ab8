package toolfetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unicode"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate/internal/process/proctree"
)

// grace is how long a server has to exit after its input is closed, and again after SIGTERM.
const grace = time.Second

func (s Server) fromCommand(ctx context.Context) (Result, error) {
	cmd := exec.Command(s.program(), s.Command[1:]...)
	cmd.Dir, cmd.Env = s.Dir, s.environment()
	var stderr tail
	stdout, stdoutWriter := io.Pipe()
	cmd.Stdout, cmd.Stderr = stdoutWriter, &stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return Result{}, err
	}
	tree, err := proctree.Start(cmd)
	if err != nil {
		return Result{}, fmt.Errorf("cannot start the server: %w", err)
	}
	exited := make(chan struct{})
	go func() {
		_ = tree.Wait() // the status is in cmd.ProcessState
		stdoutWriter.Close()
		close(exited)
	}()
	// A write to a server that has stopped reading does not watch the context.
	defer context.AfterFunc(ctx, func() { stdin.Close() })()

	output := &boundedReader{Reader: stdout}
	t := transport.NewIO(output, stdin, nil)
	transport.WithCommandLogger(silent)(t)
	// The older handshake goes first: some servers die of any other first
	// message, while one that speaks only the newer protocol just says no.
	result, err := s.list(ctx, t, mcp.LATEST_LEGACY_PROTOCOL_VERSION, mcp.LATEST_PROTOCOL_VERSION)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}

	stdin.Close()
	go func() { _, _ = io.Copy(io.Discard, stdout) }()
	stop(tree, exited)
	if err == nil {
		return result, nil
	}
	if _, broken := errors.AsType[*transport.Error](err); broken {
		err = fmt.Errorf("the server ended before it answered (%v)", cmd.ProcessState)
	}
	if output.overran.Load() {
		err = errTooMuch
	}
	if text := stderr.lines(); text != "" {
		err = fmt.Errorf("%w; its stderr:\n%s", err, text)
	}
	return Result{}, err
}

// passedOn are the variables that MCP clients give to a server: those for Unix, and then those for Windows.
var passedOn = strings.Fields(`HOME LOGNAME PATH SHELL TERM USER
	APPDATA HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP USERNAME USERPROFILE`)

// environment returns the server's variables. Only a command that the user typed inherits them all.
func (s Server) environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(s.Unset, name) || s.written != nil && !slices.Contains(passedOn, strings.ToUpper(name))
	})
	for name, value := range s.Env {
		env = append(env, name+"="+value)
	}
	return env
}

// program returns the program to start. Clients look for it on the PATH that the entry gives the server.
func (s Server) program() string {
	name := s.Command[0]
	if filepath.Base(name) != name {
		return name
	}
	for _, dir := range filepath.SplitList(s.Env["PATH"]) {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return found
		}
	}
	return name
}

// stop ends a server whose input is closed. It asks before it kills, so that a
// launcher such as "docker run" can pass the request on.
func stop(tree *proctree.Tree, exited <-chan struct{}) {
	for _, insist := range []func(){func() { _ = tree.Signal(syscall.SIGTERM) }, tree.Kill} {
		select {
		case <-exited:
			return
		case <-time.After(grace):
			insist()
		}
	}
	<-exited
}

// A boundedReader fails after maxBytes. The transport would keep an endless line in memory.
type boundedReader struct {
	io.Reader
	read    int
	overran atomic.Bool
}

func (r *boundedReader) Read(p []byte) (int, error) {
	if r.read > maxBytes {
		r.overran.Store(true)
		return 0, io.ErrUnexpectedEOF
	}
	n, err := r.Reader.Read(p)
	r.read += n
	return n, err
}

// A tail keeps the end of a stream.
type tail struct {
	kept []byte
	cut  bool
}

const tailSize = 4096

func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p...)
	if extra := len(t.kept) - tailSize; extra > 0 {
		t.kept, t.cut = t.kept[extra:], true
	}
	return len(p), nil
}

// lines returns the text indented, so that it cannot pass for our own.
func (t *tail) lines() string {
	text := string(t.kept)
	if t.cut {
		// Half of a secret would not be recognised, so the cut word goes too.
		text = "..." + strings.TrimLeftFunc(text, func(r rune) bool { return !unicode.IsSpace(r) })
	}
	text = strings.TrimSpace(text)
	if text == "" {
		return ""
	}
	return "  " + strings.ReplaceAll(text, "\n", "\n  ")
}
