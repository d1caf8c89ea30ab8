package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate/policytest"
)

func TestPolicy(t *testing.T) {
	policytest.RunFile(t, "policy_test.json", &policytest.Options{
		Tools: []mcp.Tool{
			listEnvironmentsTool, listPackagesTool, installPackageTool, runCodeTool, runFileTool,
			readFileTool, writeFileTool, listDirectoryTool, listSessionsTool, clearSessionTool,
		},
	})
}

func TestRunToolsShareTheirLimit(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{})
	u.put("a.py", "")
	for range 5 {
		u.ok("run_python_code", args{"code": "1"})
		u.ok("run_python_file", args{"file_path": "a.py"})
	}
	u.fails("run_python_code", args{"code": "open('ran', 'w')", "save_as": "saved.py"}, "ten runs a minute")
	u.fails("run_python_file", args{"file_path": "a.py"}, "ten runs a minute")
	u.wantNoFile("ran")
	u.wantNoFile("saved.py")
}

func TestOverwriteAsks(t *testing.T) {
	for _, protocol := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			u := connect(t, setup{protocol: protocol})
			u.ok("write_file", args{"file_path": "f", "content": "old"})
			for _, disguise := range []args{{}, {"overwrite": nil}, {"overwrite": "true"}, {"overwrite": 1}, {"Overwrite": true}} {
				disguise["file_path"], disguise["content"] = "f", "new"
				u.fails("write_file", disguise)
			}
			equal(t, u.asked.Load(), 0)

			replace := args{"file_path": "f", "content": "new", "overwrite": true}
			u.fails("write_file", replace, "declined")
			u.wantFile("f", "old")
			u.agrees.Store(true)
			u.ok("write_file", replace)
			u.wantFile("f", "new")
			equal(t, u.asked.Load(), 2)
		})
	}
}

func TestResourcesFollowThePolicy(t *testing.T) {
	t.Parallel()
	const twoADay = `{"limits": [{"counter": "reads", "max": 2, "window": "day", "kind": "sliding", "on_deny": "Two a day."}]}`
	u := connect(t, setup{flags: []string{"--store", filepath.Join(t.TempDir(), "store.db")}, policy: `{"version": "1", "default": "deny", "tools": {"read_file": ` + twoADay + `}, "resources": {
		"python://packages/*": {},
		"python://packages/system": {"action": "deny", "reason": "Not system."},
		"python://file/public/*": ` + twoADay + `
	}}`})
	u.put("public/a", "open")
	u.put("private", "closed")

	u.read("python://environments").check(t, true)
	u.read("python://packages/system").check(t, true, "Not system.")
	u.read("python://packages/default").check(t, false, "packages")
	u.read("python://file/private").check(t, true)
	for _, path := range []string{"public/../private", "public%2F%2E%2E%2Fprivate"} {
		u.read(fileURI+path).check(t, true, "dot segment")
	}
	u.read("python://file/public%2Fa").check(t, false, "open")
	u.ok("read_file", args{"file_path": "public/a"}, "open")
	u.read("python://file/public/a").check(t, true, "Two a day.")
}

func TestSecretsAreRedacted(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{})
	u.put(".env", "PORT=80\nDB_PASSWORD=plum-41\n")
	const want = "PORT=80\nDB_PASSWORD=[redacted]\n"
	u.ok("run_python_code", args{"code": "print(open('.env').read())"}, want)
	u.ok("run_python_code", args{"code": "{'API_TOKEN': 'plum-41'}"}, "{'API_TOKEN': '[redacted]'}")
	u.fails("run_python_code", args{"code": "raise ValueError(open('.env').read())"}, want)
	u.ok("read_file", args{"file_path": ".env"}, want)
	equal(t, u.read("python://file/.env"), answer{text: want})
}

func TestNoEncodingCarriesASecretOut(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{})
	const line = "DB_PASSWORD=plum-41\n"
	wide := strings.Join(strings.Split(line, ""), "\x00") + "\x00"
	for name, text := range map[string]string{
		"latin-1":               "# caf\xe9\n" + line,
		"latin-1-in-the-secret": "DB_PASSWORD=pl\xfcm-41\n",
		"utf-16":                "\xff\xfe" + wide,
		"utf-16-cut-short":      "\xff\xfe" + wide + "x",
	} {
		u.put(name, text)
		u.ok("read_file", args{"file_path": name}, "DB_PASSWORD=[redacted]\n")
		u.read(fileURI+name).check(t, false, "DB_PASSWORD=[redacted]\n")
	}
	for name, binary := range map[string]string{"utf-16-unmarked": wide, "environ": "PORT=80\x00" + line} {
		u.put(name, binary)
		u.fails("read_file", args{"file_path": name}, "the policy hides a part")
		u.read(fileURI+name).check(t, true, "the policy hides a part")
	}
}

func TestCodeDoesNotGetTheServersVariables(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{
		policy: allowAll,
		flags:  []string{"--pass-env", "CHOSEN"},
		env:    []string{"OPENAI_API_KEY=plum", "PIP_INDEX_URL=plum", "HTTPS_PROXY=plum", "HOME_TOKEN=plum", "CHOSEN=plum"},
	})
	const code = "import os; print([name for name, value in os.environ.items() if value == 'plum'], 'HOME' in os.environ)"
	u.put("a.py", code)
	u.ok("run_python_file", args{"file_path": "a.py"}, "['CHOSEN'] True")
	for _, mode := range modes {
		u.ok("run_python_code", args{"code": code, "execution_mode": mode}, "['CHOSEN'] True")
	}
}

func TestSaveAsFollowsTheRulesOfWriteFile(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{policy: `{"version": "1", "default": "deny", "tools": {"run_python_code": {}}}`})
	u.fails("run_python_code", args{"code": "1", "save_as": "a.py"}, "did not run", "write_file")
	u.wantNoFile("a.py")
}

func TestPolicyFileIsReloaded(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{policy: allowAll})
	u.ok("list_sessions", nil)
	put(t, u.policyFile, `{"version": "1", "default": "deny"}`)
	eventually(t, "the new policy applies", func() bool { return u.call(t.Context(), "list_sessions", nil).failed })
}
