package shell

import (
	"os"
	"regexp"
	"testing"

	"github.com/callgate/callgate/internal/core/jsonval"
)

func TestCodingAgentRecipe(t *testing.T) {
	page, err := os.ReadFile("../../../docs/shell.md")
	if err != nil {
		t.Fatal(err)
	}
	value := regexp.MustCompile(`(?s)## A coding agent.*?"value": (\[.*?\n {8}\])`).FindSubmatch(page)
	if value == nil {
		t.Fatal("the page has no recipe")
	}
	entries, err := compile(t, string(value[1]))
	if err != nil {
		t.Fatal(err)
	}
	for runs, texts := range map[bool][]string{
		true: {
			"pwd && ls -la", "ls -1 src/*.go", "cat -n go.mod", "head -20 README.md", "tail -n 50 logs/app.log", "wc -l ./*.go",
			"find . -type f -name '*.go' -not -path './vendor/*'", `grep -rn -A3 --include='*.go' "func New" . | head -n 40`, "rg -n -t go 'TODO|FIXME' src",
			"git status --short", "git log --oneline -10 -- docs", "git log --since='2 days ago' main..HEAD", "git diff --stat HEAD~1", "git show HEAD:go.mod",
			"git blame -L 10,20 main.go", "git branch -vv", "git ls-files | wc -l", "go test -v -run 'TestA$' -count=1 ./... 2>&1 | tail -30", "npm test",
		},
		false: {
			"cat /etc/passwd", "cat ../x", "cat ~/x", "ls; touch x", "ls > x", "cat $(pwd)", "tail -f log", "wc --files0-from=x", "cd .. && ls",
			"find . -delete", `find . -exec touch x \;`, "find . -fprint x", "find -L .", "find / -name x", "grep -R x .", "grep -f/etc/passwd x", "grep -r x /", "grep x *",
			"rg --pre=sh x", "rg -nz x", "git diff --out''put=x", "git log --output x", "git diff --ext-diff", "git diff /etc/passwd go.mod", "git -c core.pager=sh log",
			"git blame --contents=/etc/passwd x", "git branch new", "git branch -D main", "git push", "GIT_PAGER=sh git log",
			"go test -exec=sh ./...", "go test -o x .", "go test ../x", "npm test -- --watch", "npm install",
		},
	} {
		for _, text := range texts {
			if each, _ := entries.Judge(jsonval.Of(text)); (each == jsonval.True) != runs {
				t.Errorf("%q: runs without a question is %v. %s", text, !runs, entries.Explain(jsonval.Of(text)))
			}
		}
	}
}
