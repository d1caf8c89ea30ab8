package interop

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/callgate/callgate/internal/test/testenv"
)

func node(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	return exec.CommandContext(t.Context(), testenv.Program(t, "node"), args...)
}

// output runs a command that must succeed.
func output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", filepath.Base(cmd.Path), err, stdout, &stderr)
	}
	return stdout
}
