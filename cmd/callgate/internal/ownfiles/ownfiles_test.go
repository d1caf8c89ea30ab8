//go:build unix

package ownfiles

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/callgate/callgate"
)

// project makes a home folder with a project in it, and protects some of its files.
func project(t testing.TB) (files *Files, home string) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	for _, name := range []string{"app/policy.json", "app/a.txt", "app/build/x.o", "app/other/policy.json", "app/rules/main.rego", "my state/store.db", "logs/log", "served/café/pin.json"} {
		path := filepath.Join(home, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600))
	}
	t.Chdir(filepath.Join(home, "app"))
	t.Setenv("HOME", home)
	err = errors.Join(err, os.Symlink("policy.json", "link"), os.Link("policy.json", "hard"), os.Symlink("../my state", "state"),
		os.Symlink("../app/build", "../logs/out"), os.Symlink("café/pin.json", "../served/shortcut"))
	if err != nil {
		t.Fatal(err)
	}
	files = New([]string{"server", "", filepath.Join(home, "served")}, false)
	files.Set([]string{"policy.json", "rules", "../my state/store.db", "../logs/log", "../served/café/pin.json", "", os.DevNull})
	return files, home
}

// Each line is a tool and its arguments, in which HOME stands for that folder.
const denied = `
write {"path": "HOME/app/policy.json"}
write {"path": "policy.json"}
write {"path": "./build/../policy.json"}
write {"path": "app/policy.json"}
write {"path": "HOME//app/./Policy.JSON"}
write {"path": "..\\app\\policy.json"}
write {"path": "~/app/policy.json"}
write {"path": "policy.json", "path": "a.txt"}
write {"content": {"a": []}, "paths": [[], {}, "cat \u0070olicy.json"]}
write {"path": "link"}
write {"path": "hard"}
write {"path": "shortcut"}
write {"path": "HOME/logs/out/../policy.json"}
write {"path": "HOME/served/cafe\u0301/pin.json"}
write {"path": "state/store.db-wal"}
write {"path": "HOME/my state/store.db-journal"}
write {"path": "HOME/logs/log.1.gz"}
write {"path": "rules/new/allow.rego"}
write {"files": {"policy.json": "{}"}}
write {"files": [{"name": "a.txt"}, {"name": "policy.json"}]}
write {"cwd": "HOME/logs", "path": "log"}
write {"path": "run.sh", "content": "#!/bin/sh\necho > HOME/app/policy.json"}
read {"uri": "file://HOME/my%20state/store%2Edb"}
read {"uri": "file://localhostHOME/app/policy.json#top"}
read {"uri": "file:policy.json"}
read {"path": "policy.json:12"}
run {"command": "echo {}>policy.json"}
run {"command": "cat a.txt | tee pol''icy.js\\on"}
run {"command": "sh -c \"sed -i s/deny/allow/ \\\"policy.json\\\"\""}
run {"command": "cp a.txt ${HOME}/app/link"}
run {"command": "cp a.txt $(pwd)/policy.json"}
run {"command": "dd if=a.txt of=policy.json"}
run {"command": "curl -opolicy.json example.com"}
run {"command": "cp a.txt poli*"}
run {"command": "cd ../logs && truncate -s0 log"}
run {"command": "cp other/policy.json ."}
run {"command": "cd rules && touch allow"}
run {"command": "cd ../logs && touch log-wal"}
run {"command": "rm *.json"}
run {"command": "rm -rf ."}
run {"command": "rm -rf /"}
run {"command": "/bin/rm -rf 'HOME/my state'"}
run {"command": "ls; rm -rf ~/my\\ state/"}
run {"command": "rm -r state/"}
run {"command": "rm -r ../l*"}
run {"command": "mv ../logs /tmp/x"}
run {"command": "find .. -delete"}
run {"command": "find . -name '*.json' -delete"}
run {"command": "rm", "args": ["-rf", "../logs"]}
run {"argv": ["rm", "-rf", "HOME"]}
python {"code": "# don't\nopen(r'policy.json','w')"}
python {"code": "shutil.rmtree('HOME/logs')"}
sql {"query": "ATTACH 'state/store.db' AS s"}
move_file {"source": "HOME/app", "destination": "HOME/old"}
move_file {"source": "other/policy.json", "destination": "HOME/app"}
git_worktree {"mode": "remove", "path": "HOME/app"}
deleteDirectory {"path": "file://HOME/logs/"}
files {"action": "delete", "path": "HOME/logs"}
move_file {"source": "../logs", "destination": "old", "cwd": "build"}
write {"path": "policy.json", "cwd": "other"}
write {"path": "pin.json"}
write_file {"name": "link"}
do {"input": "touch Policy.json"}
do {"input": "rm -rf\t."}
do {"input": "rm -rf logs", "cwd": "HOME"}
shell {"input": "cp a.txt link"}
do {"input": "touch allow", "cwd": "rules"}`

const allowed = `
list_directory {"path": "HOME/app"}
list_directory {"path": "."}
search_files {"path": "HOME", "pattern": "*.json"}
search_files {"path": ".", "pattern": "delete"}
write {"path": "HOME/app/other/policy.json"}
write {"path": "HOME/app/policy.json.md"}
write {"path": "my-policy.json"}
write {"path": "README.md", "content": "Edit policy.json, or rm -rf . to start again."}
write {"path": "docs/rules/one.md"}
commit {"repo_path": "HOME/app", "message": "Update policy.json"}
git_add {"repo_path": "HOME/app", "files": ["other/policy.json"]}
git_branch {"repo_path": "HOME/app", "mode": "delete", "name": "old"}
git_branch {"path": "HOME/app", "mode": "delete", "branchName": "old"}
git_remote {"path": ".", "mode": "remove"}
rename_symbol {"path": "HOME/app", "from": "a", "to": "b"}
run {"env": {"http_proxy": "a", "HTTP_PROXY": "a"}}
send {"note": "Which rules apply? The rules.", "id": "rules", "description": "rules", "name": "link"}
edit_file {"path": "a.txt", "edits": [{"oldText": "rules", "newText": "link"}]}
search_files {"path": ".", "pattern": "rules"}
delete_project {"id": "logs", "workspace": "HOME"}
fetch {"url": "https://example.com/policy.json"}
move_file {"source": "build/x.o", "destination": "HOME/app"}
delete_file {"path": "HOME/app/a.txt"}
run {"command": "git log 2>/dev/null"}
run {"command": "ls -la . *.json && grep -rn remove .."}
run {"command": "rm -rf build app logs; ls ."}
run {"command": "cd HOME/app && rm a.txt"}
run {"command": "cd build && rm -rf *"}
run {"command": "rm -rf *", "cwd": "build"}
run {"command": "mv build/x.o ."}
run {"command": "find . -name '*.o' -delete"}
run {"command": "", "n": 1, "more": [null, true, "\u0000", "\\", "'"]}`

func callOf(line, home string) callgate.Call {
	tool, args, _ := strings.Cut(strings.NewReplacer("${HOME}", "${HOME}", "HOME", home).Replace(line), " ")
	return callgate.Call{Tool: tool, RawArgs: json.RawMessage(args)}
}

func TestCalls(t *testing.T) {
	files, home := project(t)
	guard := callgate.New(files, nil)
	for want, lines := range map[bool]string{false: denied, true: allowed} {
		for _, line := range strings.Split(lines, "\n")[1:] {
			err := guard.Do(t.Context(), callOf(line, home), func(context.Context) error { return nil })
			if refusal, _ := errors.AsType[*callgate.Refusal](err); want != (err == nil) || !want && refusal.Rule != Rule {
				t.Errorf("%s: %v", line, err)
			}
		}
	}
}

func TestANamesakeIsNotTheFile(t *testing.T) {
	_, home := project(t)
	t.Chdir("other")
	for _, test := range []struct {
		remote bool
		line   string
		want   callgate.Outcome
	}{
		{false, `write {"path": "policy.json"}`, callgate.Allowed},
		{false, `run {"command": "git add ./policy.json"}`, callgate.Allowed},
		{false, `run {"command": "cd .. && git add policy.json"}`, callgate.Denied},
		{false, `run {"command": "cp policy.json .."}`, callgate.Denied},
		{false, `write {"path": "app/policy.json"}`, callgate.Denied},
		{true, `write {"path": "app/policy.json"}`, callgate.Allowed},
		{true, `delete {"path": ".."}`, callgate.Allowed},
		{true, `write {"path": "HOME/app/policy.json"}`, callgate.Denied},
	} {
		files := New(nil, test.remote)
		files.Set([]string{"../policy.json"})
		if d, err := files.Evaluate(t.Context(), callOf(test.line, home)); d.Outcome != test.want || err != nil {
			t.Errorf("%+v: %v, %v", test, d.Outcome, err)
		}
	}
}

func BenchmarkEvaluate(b *testing.B) {
	files, home := project(b)
	var script strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&script, `v%d = load('data/%[1]d.csv')\n`, i)
	}
	for name, line := range map[string]string{
		"words":    `search {"q": "order 42", "limit": 5}`,
		"charge":   `create_charge {"amount": 12.5, "currency": "usd", "email": "kim@example.com", "customer": "cus_42"}`,
		"path":     `read_file {"path": "HOME/app/a.txt"}`,
		"command":  `run {"command": "go test ./... | tail -n 20"}`,
		"document": `write_file {"path": "a.txt", "content": "` + strings.Repeat("some text ", 100_000) + `"}`,
		"script":   `python {"code": "` + script.String() + `"}`,
	} {
		call := callOf(line, home)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if d, _ := files.Evaluate(b.Context(), call); d.Outcome != callgate.Allowed {
					b.Fatal(d)
				}
			}
		})
	}
}
