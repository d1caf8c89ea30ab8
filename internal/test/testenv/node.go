package testenv

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// NPMFile returns the path of a file among the npm packages of the interop
// directory, whose path is given, or calls [Missing].
func NPMFile(t testing.TB, interop, file string) string {
	t.Helper()
	path := filepath.Join(interop, "node_modules", file)
	if _, err := os.Stat(path); err != nil {
		Missing(t, path+" is missing; run: npm ci --prefix test/interop")
	}
	return path
}

// Transpile returns a TypeScript file of the interop directory as JavaScript, which is all that Node 20 runs.
func Transpile(t testing.TB, interop, name string) string {
	t.Helper()
	const script = `require("typescript").transpile(fs.readFileSync(0, "utf8"), {module: "esnext", target: "es2023"})`
	NPMFile(t, interop, "typescript")
	source, err := os.ReadFile(filepath.Join(interop, name)) // read here, so that go test's cache sees a change
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), Program(t, "node"), "--input-type=commonjs", "--print", script)
	cmd.Dir, cmd.Stdin, cmd.Stderr = interop, bytes.NewReader(source), t.Output()
	transpiled, err := cmd.Output()
	if err != nil {
		t.Fatalf("transpiling %s: %v", name, err)
	}
	return string(transpiled)
}
