package doccheck_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/test/testenv"
)

// A JSON block is a file if the line before it ends with its name, as in "Save it as `a.json`:".
var savedAs = regexp.MustCompile("`([\\w.]+)`:\n\n$")

// TestTutorial does what a reader does: it saves each file, types each command
// into a shell that starts in the clone, and compares the output with the page.
func TestTutorial(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the tutorial is written for a Unix shell")
	}
	sh, home := testenv.Program(t, "sh"), t.TempDir()
	testenv.Program(t, "go")
	dir, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	status, path := "0", os.Getenv("PATH")
	run := func(command string) string {
		// Each command has a new shell, which takes over the folder and the PATH of the last.
		cmd := exec.CommandContext(t.Context(), sh, "-c", command+`; printf '\0%s\0%s\0%s' "$?" "$PWD" "$PATH"`)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "XDG_STATE_HOME="+home, "TMPDIR="+home, "NO_COLOR=1", "PATH="+path)
		out, err := cmd.CombinedOutput()
		parts := strings.Split(string(out), "\x00")
		if err != nil || len(parts) != 4 || parts[1] != "0" && parts[1] != "1" {
			t.Fatalf("$ %s\n%s\n%v", command, out, err)
		}
		status, dir, path = parts[1], parts[2], parts[3]
		return parts[0]
	}

	page, commands := pages(t)["docs/tutorial.md"], 0
	for _, m := range fenced.FindAllStringSubmatchIndex(page, -1) {
		language, code := page[m[2]:m[3]], page[m[4]:m[5]]
		if name := savedAs.FindStringSubmatch(page[:m[0]]); name != nil && language == "json" {
			if err := os.WriteFile(filepath.Join(dir, name[1]), []byte(code), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if language == "sh" {
			t.Errorf("write this as a console block, so that it is run:\n%s", code)
		}
		if language != "console" {
			continue
		}
		for _, step := range strings.Split("\n"+code, "\n$ ")[1:] {
			command, want, _ := strings.Cut(step, "\n")
			if got := run(command); !shows(got, want) || want == "" && status != "0" {
				t.Fatalf("$ %s\n%s\nbut the page shows:\n%s", command, got, want)
			}
			commands++
		}
	}
	if commands < 10 {
		t.Errorf("only %d commands ran", commands)
	}
}

// shows reports whether output is what the page has, where "…" stands for any text.
// A page that has nothing does not say what the command prints.
func shows(output, page string) bool {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	pattern := regexp.MustCompile(` ?… ?`).ReplaceAllString(regexp.QuoteMeta(words(page)), ".*")
	return pattern == "" || regexp.MustCompile("^"+pattern+"$").MatchString(words(output))
}
