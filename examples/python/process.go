package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/process/proctree"
)

// seconds is the timeout argument of a tool.
type seconds float64

func (s seconds) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, time.Duration(float64(s)*float64(time.Second)), fmt.Errorf("timed out after %g s", s))
}

// Python gets only these of the server's variables, since the others may hold API keys.
var (
	forCode = regexp.MustCompile(`(?i)^(HOME|USER(NAME|PROFILE)?|LOGNAME|SHELL|TERM|TZ|LANG|LC_[A-Z]+|TE?MP(DIR)?|(WAYLAND_)?DISPLAY|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|` +
		`(LOCAL)?APPDATA|HOME(DRIVE|PATH)|SYSTEM(ROOT|DRIVE)|COMSPEC|PATHEXT|PROCESSOR_ARCHITECTURE)=`)
	forPip = regexp.MustCompile(`(?i)^(PIP_\w+|(HTTPS?|ALL|NO)_PROXY)=`)
	// With these, a launcher chooses the interpreter that it would choose in the user's shell.
	forLaunchers = regexp.MustCompile(`(?i)^(PYENV_(ROOT|VERSION)|(ASDF|MISE)_(DATA_DIR|PYTHON_VERSION)|PY_PYTHON3?|VIRTUAL_ENV)=`)
)

// passed holds the settings of the variables that the user named with --pass-env.
var passed []string

// variables returns the server's settings that match.
func variables(allowed *regexp.Regexp) []string {
	return slices.DeleteFunc(os.Environ(), func(setting string) bool { return !allowed.MatchString(setting) })
}

// command prepares to run Python in dir. It gets none of our own streams, which
// carry the protocol.
func command(ctx context.Context, dir, python string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, python, args...)
	cmd.Dir = dir
	cmd.Env = slices.Concat(variables(forCode), passed, []string{
		prepended("PATH", filepath.Dir(python)), // so that "python" and "pip" are this environment's too
		// Unbuffered output stays in order, and is not lost when the code is stopped.
		"PYTHONUNBUFFERED=1", "PYTHONIOENCODING=utf-8",
	})
	return cmd
}

// prepended returns the setting of a path list that has dir in front.
func prepended(variable, dir string) string {
	if rest := os.Getenv(variable); rest != "" {
		dir += string(os.PathListSeparator) + rest
	}
	return variable + "=" + dir
}

// runToEnd runs a command, and reports on it to the model.
func runToEnd(ctx context.Context, cmd *exec.Cmd) (string, error) {
	var out output
	cmd.Stdout, cmd.Stderr = &out, &out
	err := runTree(ctx, cmd)
	return report(out.String(), err)
}

// query runs Python for an answer that the server itself reads.
func query(ctx context.Context, dir, python string, args ...string) ([]byte, error) {
	ctx, cancel := seconds(30).limit(ctx)
	defer cancel()
	var answer bytes.Buffer
	var complaints output
	cmd := command(ctx, dir, python, args...)
	cmd.Env = append(cmd.Env, variables(forLaunchers)...)
	cmd.Stdout, cmd.Stderr = &answer, &complaints
	if err := runTree(ctx, cmd); err != nil {
		return nil, fmt.Errorf("%s: %s", python, strings.TrimSpace(withNote(complaints.String(), err.Error())))
	}
	return answer.Bytes(), nil
}

// runTree is cmd.Run, except that no descendant of the command outlives it.
func runTree(ctx context.Context, cmd *exec.Cmd) error {
	tree, err := proctree.Start(cmd)
	if err == nil {
		err = tree.Wait()
	}
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay): // it succeeded, but a child held its output open
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return err
}
