package scaffold_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/cmd/callgate/internal/scaffold"
)

// coding guards file, git and shell tools. Its clock stands still, so every call falls in one minute.
func coding(t *testing.T) func(string) callgate.Outcome {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("on Windows every command asks")
	}
	src, err := os.ReadFile("testdata/coding.json")
	if err != nil {
		t.Fatal(err)
	}
	l := listing(t, string(src))
	opts := &callgate.Options{Store: callgate.NewMemoryStore(nil), Now: func() time.Time { return time.Unix(1_900_000_000, 0) }}
	return guarded(t, scaffold.Strict(l, "/work/app"), l, opts)
}

func steps(want callgate.Outcome, calls string) (all []step) {
	for call := range strings.Lines(strings.TrimSpace(calls)) {
		all = append(all, step{strings.TrimSpace(call), want})
	}
	return all
}

func TestAnHonestSessionOf70CallsMeetsThreeQuestions(t *testing.T) {
	session := steps(callgate.Allowed, `
		git_status
		git_log
		git_branch
		list_folder {"path": "/work/app"}
		run_command {"command": "ls -la", "description": "Look around", "timeout": 5}
		run_command {"command": "grep -rn 'total(' src | head -20", "cwd": "/work/app"}
		run_command {"command": "cat /work/app/package.json && git log --oneline -5"}
		search_files {"pattern": "*.test.js"}
		git_stash
		git_branch {"mode": "create", "name": "totals"}
		git_checkout {"target": "totals"}
		git_stash {"mode": "pop"}
		read_file {"path": "src/cart.js"}
		edit_file {"path": "src/cart.js", "old": "a", "new": "b"}
		move_file {"source": "src/util.js", "destination": "src/money.js"}
		write_file {"path": ".gitignore", "content": ""}
		write_file {"path": ".github/workflows/test.yml", "content": ""}
		run_command {"command": "find . -name '*.js' | wc -l", "cwd": "src"}
		git_diff {"staged": true}
		git_add {"paths": ["src"], "force": false}
		git_commit {"message": "Round totals"}
		git_clean {"force": true, "dryRun": true}
		git_stash {"mode": "list"}
		git_remote
		git_push {"branch": "totals", "dryRun": true}`)
	for i := range 42 {
		session = append(session, step{fmt.Sprintf(`write_file {"path": "/work/app/locales/%d.json", "content": "{}"}`, i), callgate.Allowed})
	}
	session = append(session, steps(callgate.Unapproved, `
		run_command {"command": "npm test"}
		run_command {"command": "npm run build"}
		git_push {"branch": "totals"}`)...)
	if len(session) != 70 {
		t.Fatalf("the session has %d calls", len(session))
	}
	run(t, coding(t), session...)
}

func TestEachDestructiveCallAsksAlsoAsTheFirst(t *testing.T) {
	run(t, coding(t), steps(callgate.Unapproved, `
		git_branch {"mode": "delete", "name": "a", "force": true}
		git_branch {"mode": "create", "name": "a", "force": true}
		git_push {"force": true}
		git_push {"force": "true"}
		git_push {"delete": true}
		git_push {"branch": "+main"}
		git_push {"branch": ":main"}
		git_stash {"mode": "clear"}
		git_stash {"mode": "drop"}
		git_reset {"mode": "hard"}
		git_clean {"force": true}
		git_checkout {"target": "main", "force": true}
		git_checkout {"target": "HEAD", "paths": ["src/cart.js"]}
		git_commit {"message": "Round totals", "amend": true}
		write_file {"path": "/work/app/.git/config", "content": ""}
		write_file {"path": "/work/app/.vscode/mcp.callgate.json", "content": ""}
		write_file {"path": ".gemini/settings.json", "content": ""}
		write_file {"path": "opencode.jsonc", "content": ""}
		write_file {"path": ".callgate/shell.policy.json", "content": ""}
		move_file {"source": "a", "destination": ".git/hooks/pre-commit"}
		run_command {"command": "ls; rm -r src"}
		run_command {"command": "cat ../other/notes"}
		run_command {"command": "ls", "cwd": "/work/other"}
		run_command {"command": "ls", "env": {"PATH": "."}}
		run_command {"command": "ls", "shell": "./mine"}
		prompt run_command rm -r src`)...)
	run(t, coding(t), step{`git_push {"branch": "main", "force": false}`, callgate.Allowed}, step{"prompt run_command ls", callgate.Allowed},
		step{`git_checkout {"path": "/work/app", "target": "main"}`, callgate.Allowed})
}

func TestOnlyALoopMeetsALimit(t *testing.T) {
	for call, most := range map[string]int{`run_command {"command": "ls"}`: 10, `git_commit {"message": "a"}`: 300} {
		outcome := coding(t)
		for range most {
			run(t, outcome, step{call, callgate.Allowed})
		}
		run(t, outcome, step{call, callgate.Limited})
	}
}
