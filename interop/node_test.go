package interop

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/callgate/callgate/internal/testenv"
)

// installed returns the path of a file in an npm package.
func installed(t *testing.T, file string) string {
	t.Helper()
	path := filepath.Join("node_modules", file)
	if _, err := os.Stat(path); err != nil {
		testenv.Missing(t, path+" is missing; run: npm ci --prefix interop")
	}
	return path
}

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

// transpile returns a TypeScript file as JavaScript, which is all that Node 20 runs.
func transpile(t *testing.T, name string) string {
	t.Helper()
	const script = `require("typescript").transpile(fs.readFileSync(0, "utf8"), {module: "esnext", target: "es2023"})`
	installed(t, "typescript")
	src, err := os.ReadFile(name) // here, so that go test's cache sees a change
	if err != nil {
		t.Fatal(err)
	}
	cmd := node(t, "--input-type=commonjs", "--print", script)
	cmd.Stdin = bytes.NewReader(src)
	return string(output(t, cmd))
}
