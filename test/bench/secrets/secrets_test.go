package secrets

import (
	"flag"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gitleaks "github.com/zricethezav/gitleaks/v8/detect"

	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/output"
	"github.com/callgate/callgate/internal/test/tokens"
)

var allSource = flag.Bool("source", false, "scan all of Go's source, which takes gitleaks a minute or more")

// A scanner returns the matches in a text.
type scanner struct {
	name string
	find func(text string) []string
}

func scanners(t testing.TB) []scanner {
	t.Helper()
	peer, err := gitleaks.NewDetectorDefaultConfig()
	if err != nil {
		t.Fatal(err)
	}
	return []scanner{
		{"callgate", func(text string) (matches []string) {
			spans, _ := detect.Secrets.Find(nil, text, nil)
			for _, span := range spans {
				matches = append(matches, text[span.Start:span.End])
			}
			return matches
		}},
		{"gitleaks", func(text string) (matches []string) {
			for _, finding := range peer.DetectString(text) {
				matches = append(matches, finding.Secret)
			}
			return matches
		}},
	}
}

// goSource returns the Go files under a directory of Go's own source.
func goSource(t testing.TB, dir string) (files []string) {
	t.Helper()
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	source := os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src"))
	err = fs.WalkDir(source, dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Ext(path) != ".go" {
			return err
		}
		text, err := fs.ReadFile(source, path)
		files = append(files, string(text))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// BenchmarkClean scans the files of net/http in which neither scanner finds anything.
func BenchmarkClean(b *testing.B) {
	all := scanners(b)
	files := slices.DeleteFunc(goSource(b, "net/http"), func(text string) bool {
		return all[0].find(text) != nil || all[1].find(text) != nil
	})
	run := func(name string, scan func(file int)) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(strings.Join(files, ""))))
			for b.Loop() {
				for i := range files {
					scan(i)
				}
			}
		})
	}
	for _, s := range all {
		run(s.name, func(i int) { s.find(files[i]) })
	}
	run("with_cards", func(i int) { _, _ = (detect.Secrets | detect.Cards).Find(nil, files[i], nil) })

	var results []string
	for _, text := range files {
		results = append(results, `{"content":[{"type":"text","text":`+string(jsonval.Encode(text))+`}]}`)
	}
	rules := output.Rules{{Detect: detect.Secrets}}
	run("whole_result", func(i int) { output.Parse(output.Tool, results[i], false).Apply(rules, nil, nil) })
}

// BenchmarkAwkward scans texts that keep looking like the start of a secret.
func BenchmarkAwkward(b *testing.B) {
	for _, unit := range tokens.Awkward {
		text := strings.Repeat(unit, 1<<20/len(unit))
		b.Run(unit, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			var spans []detect.Span
			for b.Loop() {
				spans, _ = (detect.Secrets | detect.Cards).Find(spans[:0], text, nil)
			}
		})
	}
}

// TestFound puts 20 random tokens of each format into a sentence that gives no other hint.
func TestFound(t *testing.T) {
	const rounds = 20
	for _, s := range scanners(t) {
		random := rand.New(rand.NewPCG(1, 2))
		total, missed, misses := 0, 0, map[string]int{}
		for range rounds {
			for _, token := range tokens.Generate(random) {
				total++
				if !slices.ContainsFunc(s.find("It printed "+token.Text+" and stopped.\n"), func(m string) bool { return strings.Contains(m, token.Secret) }) {
					missed++
					misses[token.Name]++
				}
			}
		}
		t.Logf("%s finds %d of %d tokens in %d formats; misses: %v", s.name, total-missed, total, total/rounds, misses)
		if s.name == "callgate" && missed > 0 {
			t.Fail()
		}
	}
}

func TestGoSource(t *testing.T) {
	if !*allSource {
		t.Skip("it needs -source")
	}
	files := goSource(t, ".")
	for _, s := range scanners(t) {
		changed := 0
		for _, text := range files {
			if s.find(text) != nil {
				changed++
			}
		}
		t.Logf("%s has a match in %d of %d files", s.name, changed, len(files))
		if s.name == "callgate" && changed*100 > len(files) {
			t.Fail()
		}
	}
}
