package detect

import (
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/test/testenv"
)

var sources = flag.String("sources", "", "folders of Go, Python and JavaScript to search, separated as in PATH; by default Go's own source")

// Every file with a match counts, also one that holds a real test key. Use -v to see the matches.
func TestSourceIsRarelyChanged(t *testing.T) {
	roots, oneIn := filepath.SplitList(*sources), 200
	if len(roots) == 0 {
		goroot, err := exec.CommandContext(t.Context(), testenv.Program(t, "go"), "env", "GOROOT").Output()
		if err != nil {
			t.Fatal(err)
		}
		roots = []string{filepath.Join(strings.TrimSpace(string(goroot)), "src")}
	}
	languages := map[string]string{".go": "Go", ".py": "Python", ".js": "JavaScript", ".mjs": "JavaScript", ".cjs": "JavaScript", ".ts": "JavaScript"}
	files, changed := map[string]int{}, map[string]int{}
	for _, root := range roots {
		err := filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
			language := languages[filepath.Ext(path)]
			if err != nil || !entry.Type().IsRegular() || language == "" {
				return err
			}
			text, err := os.ReadFile(path)
			files[language]++
			if spans, _ := Secrets.Find(nil, string(text), nil); len(spans) > 0 {
				changed[language]++
				t.Logf("%s: %q«%.40q", path, text[max(0, spans[0].Start-30):spans[0].Start], text[spans[0].Start:spans[0].End])
			}
			return err
		})
		if err != nil || len(files) == 0 {
			t.Fatalf("no source in %s: %v", root, err)
		}
	}
	for language, total := range files {
		t.Logf("%s: %d of %d files have a match", language, changed[language], total)
		if changed[language]*oneIn > total {
			t.Errorf("%s: want at most 1 file in %d", language, oneIn)
		}
	}
}
