package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/callgate/callgate/policytest"
)

func writeFile(b *testing.B, path string, text []byte) string {
	if err := os.WriteFile(path, text, 0o600); err != nil {
		b.Fatal(err)
	}
	return path
}

// A tally counts the failures that it is told of.
type tally struct {
	testing.TB
	failures int
}

func (t *tally) Error(...any) { t.failures++ }

// Every tool's cap goes up by one, so each needs a witness.
func BenchmarkDiff(b *testing.B) {
	for _, tools := range []int{200, 2000} {
		b.Run(fmt.Sprint(tools, "_tools"), func(b *testing.B) {
			dir, source := b.TempDir(), workloadSource(tools)
			old := writeFile(b, filepath.Join(dir, "old.json"), source)
			updated := writeFile(b, filepath.Join(dir, "new.json"), bytes.ReplaceAll(source, []byte("50000"), []byte("50001")))
			for b.Loop() {
				t := &tally{TB: b}
				if policytest.Diff(t, old, updated, nil); t.failures != tools {
					b.Fatalf("%d changes", t.failures)
				}
			}
		})
	}
}

// There are no tests, so each mutant needs a witness. The workload's limits are lowered to what a test can fill.
func BenchmarkMutate(b *testing.B) {
	for _, tools := range []int{50, 200} {
		b.Run(fmt.Sprint(tools, "_tools"), func(b *testing.B) {
			source := bytes.ReplaceAll(workloadSource(tools), []byte(`"minute", "max": 9000000000`), []byte(`"minute", "max": 600`))
			source = bytes.ReplaceAll(source, []byte("9000000000"), []byte("2000000"))
			path := writeFile(b, filepath.Join(b.TempDir(), "test.json"), fmt.Appendf(nil, `{"policy": %s}`, source))
			for b.Loop() {
				m, err := policytest.MutateFiles(nil, path)
				if err != nil || len(m.Survivors) < 10*tools {
					b.Fatal(len(m.Survivors), err)
				}
				b.ReportMetric(float64(m.Mutants), "mutants")
				b.ReportMetric(float64(len(m.Undecided)), "undecided")
			}
		})
	}
}
