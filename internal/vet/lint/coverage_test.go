package lint_test

import (
	"fmt"
	"strings"
	"testing"
)

// A lintCase is a policy's keys, and a part of its one finding, or "" if it has none.
type lintCase struct{ keys, want string }

func wantFindings(t *testing.T, listing string, cases []lintCase) {
	t.Helper()
	for _, c := range cases {
		got := check(t, policyOf(c.keys), listing)
		if len(got) != min(len(c.want), 1) || !strings.Contains(fmt.Sprint(got), c.want) || len(got) == 1 && got[0].Line != 1 {
			t.Errorf("%s\n got %v\nwant %q", c.keys, got, c.want)
		}
	}
}

func TestSiblingArguments(t *testing.T) {
	const files = `[
		{"name": "read_file", "inputSchema": {"required": ["path"], "properties": {"path": {"type": "string"}}}},
		{"name": "write_file", "inputSchema": {"required": ["path"], "properties": {"path": {"type": "string"}}}},
		{"name": "read_files", "inputSchema": {"properties": {"paths": {"type": "array", "items": {"type": "string"}}}}},
		{"name": "move_file", "inputSchema": {"required": ["source", "destination"], "properties": {"source": {"type": "string"}, "destination": {"type": "string"}}}},
		{"name": "get_news", "inputSchema": {"properties": {"source": {"enum": ["a", "b"]}, "xpath": {}, "jsonPath": {}}}}]`
	const (
		deny   = `"default": "deny", `
		onPath = `{"deny_if": [<args.path glob "*.env">]}`
	)
	wantFindings(t, files, []lintCase{
		{deny + `"all_tools": ` + onPath + `, "tools": {"read_*": {}}`, `"read_files": the rule on args.path leaves args.paths open`},
		{deny + `"tools": {"*_file": ` + onPath + `}`, `"move_file": the rule on args.path leaves args.destination and args.source open`},
		{deny + `"tools": {"move_file": {"require": [<args.source under "/w">]}}`, `the rule on args.source leaves args.destination open; give each a rule too, or deny the tool (open-sibling)`},
		{deny + `"tools": {"read_file": ` + onPath + `, "read_files": {}}`, `leaves args.paths open`},
		{deny + `"tools": {"write_file": ` + onPath + `, "move_file": {}}`, `args.source open`},
		{deny + `"tools": {"read_file": ` + onPath + `, "read_files": {"deny_if": [<args.paths[0] glob "*.env">]}}`, `leaves args.paths open`},
		{deny + `"tools": {"read_file": ` + onPath + `, "read_files": {"require": [<args.paths max_size 9>]}}`, `leaves args.paths open`},
		{deny + `"tools": {"read_file": ` + onPath + `, "read_files": {"require": [<args.paths exists true>]}}`, `leaves args.paths open`},

		{deny + `"tools": {"read_file": ` + onPath + `, "read_files": {"deny_if": [<args.paths exists true>]}}`, ""},
		{deny + `"tools": {"write_file": ` + onPath + `, "read_file": {}, "read_files": {}}`, ""},
		{deny + `"all_tools": ` + onPath + `, "tools": {"read_file": {}, "get_news": {}, "move_file": {"action": "require_approval"}}`, ""},
		{deny + `"tools": {"read_file": {"require": [<args.path max_size 99>]}, "read_files": {}}`, ""},
		{`"default": "require_approval", "tools": {"read_file": ` + onPath + `}`, ""},
		{`"default": "allow", "hide": ["get_news"], "all_tools": {"deny_if": [<args.path under "/e">, <args.paths[*] under "/e">, <args.source under "/e">, <args.destination under "/e">]}`, ""},
	})
}

const agentTools = `[
	{"name": "get_a", "inputSchema": {"properties": {"command": {"type": "string"}, "name": {"type": "string"}, "path": {"type": "string"}, "url": {"type": "string"}}}},
	{"name": "get_shell", "inputSchema": {"properties": {"command": {"type": "string"}, "cwd": {"type": "string"}, "env": {"type": "object"}, "timeout": {"type": "number"}}}},
	{"name": "get_mail", "inputSchema": {"properties": {"to": {"type": "string"}, "cc": {"type": "array"}, "bcc": {"type": "array"}, "from_email": {"type": "string"}}}},
	{"name": "get_page", "inputSchema": {"properties": {"url": {"type": "string"}, "callback": {"type": "string", "format": "uri"}}}},
	{"name": "get_text", "inputSchema": {"properties": {"filename": {"type": "string"}}}}]`

func TestSiblingsOfOtherKinds(t *testing.T) {
	tool := func(name, rules string) string {
		return `"default": "deny", "tools": {"` + name + `": {` + rules + `}}`
	}
	const ours = ` regex "^[a-z]+@example[.]com$">]`
	wantFindings(t, agentTools, []lintCase{
		{tool("get_mail", `"require": [<args.to`+ours), `leaves args.bcc and args.cc open`},
		{tool("get_mail", `"require": [<args.to,args.cc`+ours), `leaves args.bcc open`},
		{tool("get_mail", `"require": [<args.to,args.cc,args.bcc`+ours), ""},
		{tool("get_page", `"require": [<args.url host_in "a.com">]`), `leaves args.callback open`},
		{tool("get_shell", `"require": [<args.command command_in ["ls"]>]`), `leaves args.cwd and args.env open`},
		{tool("get_shell", `"require": [<args.command command_in ["ls"]>, <args.cwd,args.env exists false>]`), ""},
		{`"default": "deny", "tools": {"get_a": {}, "get_text": {}, "get_mail": {}}, "all_tools": {"require": [<args.path,args.paths under "/w">]}`, `"get_text": the rule on args.path leaves args.filename open`},
	})
}

func TestOperatorsThatAdmitMoreThanTheySeem(t *testing.T) {
	allow := func(entries string) string { return `"require": [<args.command command_in [` + entries + `]>]` }
	wantFindings(t, agentTools, []lintCase{
		{`"require": [<args.command regex "^git status$">]`, `use command_in (wrong-operator)`},
		{`"deny_if": [<args.path regex "config[.]yml$">]`, `use under or glob`},
		{`"require": [<args.url links_in "a.com">]`, `use host_in`},
		{`"require": [<args.url regex "^https://a[.]com/.*$">]`, `use host_in`},
		{`"require": [<args.url host_in "a.com">], "deny_if": [<args.url contains "admin">]`, ""},

		{`"require": [<args.name regex "ab">]`, `(unanchored-regex)`},
		{`"require": [<args.name regex "^a|b$">]`, `(unanchored-regex)`},
		{`"require": [<args.name regex "(?m)^a$">]`, `(unanchored-regex)`},
		{`"require": [<args.name regex "example[.]com$">]`, `(unanchored-regex)`},
		{`"require": [<args.name regex "@example[.]com">]`, `(unanchored-regex)`},
		{`"require": [<args.name regex "^(fix/|feature)">]`, `(unanchored-regex)`},
		{`"require": [<args.name regex "@example[.]com$">], "approve_if": [<args.name !regex "^(fix/|feature/)">]`, ""},
		{`"approve_if": [<args.name !regex "^a">]`, `(unanchored-regex)`},
		{`"require": [<args.name regex "(?i)^(a|bc)$">, <args.name regex "^a$|^bc$">], "deny_if": [<args.name regex "b">]`, ""},

		{allow(`{"run": "sh -c", "operands": true}`), `the entry "sh -c" admits operands`},
		{allow(`{"run": "/usr/bin/python3.12", "under": "."}`), `python runs or writes`},
		{allow(`{"run": "cat", "operands": true, "under": "src"}`), `its "under" limits nothing`},
		{allow(`{"run": "git -C src", "operands": true}`), `git runs or writes`},
		{allow(`{"run": "uv run", "operands": true}`), `uv runs or writes`},
		{allow(`{"run": "python", "options": ["-c*"]}`), `admits "-c*"`},
		{allow(`{"run": "uv run pytest", "under": "."}, {"run": "git -C src log", "operands": true}`), ""},
		{allow(`{"run": "timeout 5", "operands": true}`), `(broad-command)`},
		{allow(`{"run": "git", "operands": true}`), `(broad-command)`},
		{allow(`{"run": "printf", "operands": true}`), `(broad-command)`},
		{allow(`{"run": "find", "options": ["-*"], "under": "."}`), `admits "-*"`},
		{allow(`{"run": "git diff", "options": ["--out*"]}`), `admits "--out*"`},
		{allow(`{"run": "cd", "operands": true}, {"run": "cat", "under": "src"}`), `changes the directory`},
		{allow(`"make", {"run": "git log", "options": ["--since=*"], "operands": true}, {"run": "python -m pytest", "under": "."}, {"run": "find", "options": ["-name"], "under": "."}, {"run": "ls", "options": ["-*"]}`), ""},
		{`"default": "deny", "tools": {"get_a": {` + allow(`"ls"`) + `}, "get_shell": {"deny_if": [<args.cwd,args.env exists true>]}}, "all_tools": {"deny_if": [<args.command command_in ["rm"]>]}`, `"get_shell": a list of forbidden commands`},
	})
}

func TestResourcesAndPrompts(t *testing.T) {
	const listing = `{"offers": ["prompts", "resources"], "tools": [], "resources": [{"uri": "file:///docs/a"}], "prompts": [{"name": "review", "arguments": [{"name": "code"}]}]}`
	const deny = `"default": "deny", `
	wantFindings(t, listing, []lintCase{
		{`"default": "deny"`, ""},
		{deny + `"resources": {"file:///*": {"deny_if": [<args.uri regex "secret">]}}`, ""},
		{deny + `"resources": {"fiel:///docs/*": {}}`, `no resource with the scheme "fiel"; it has "file" (unknown-item)`},
		{deny + `"resources": {"file:///*": {"deny_if": [<args.url regex "a">]}}`, `no args.url; did you mean "uri"?`},
		{deny + `"resources": {"file:///*": {"action": "deny"}, "file:///docs/*": {}}`, `(never-fires)`},
		{`"default": "deny", "resources": {}, "prompts": {"reviews": {}}`, `"reviews" matches no prompt; did you mean "review"?`},
		{`"default": "deny", "resources": {}, "prompts": {"rev*": {"deny_if": [<args.code gt 1>]}}`, `args.code is a string`},
	})
	// A bare list of tools does not say what else the server has.
	wantFindings(t, `[]`, []lintCase{{`"default": "deny"`, ""}, {`"default": "deny", "prompts": {"a": {}}, "resources": {"a://b": {}}`, ""}})
}

func TestMemory(t *testing.T) {
	with := func(declaration, rules string) string {
		return `"default": "deny", "memory": {"m": {` + declaration + `}}, "tools": {"get_a": {` + rules + `}}`
	}
	const (
		label    = `"labels": ["m"], `
		mark     = `"remember": [{"as": "m"}], `
		remember = `"remember": [{"as": "m", "from": "args.file_path"}], `
		asks     = `"approve_if": [{"after": ["m"]}]`
	)
	wantFindings(t, toolList, []lintCase{
		{with("", asks), `nothing writes the memory "m"`},
		{with("", `"labels": ["m"]`), `nothing reads the memory "m"`},
		{with("", ""), `(unused-memory)`},
		{with("", mark+`"require": [<args.file_path in @memory.m>]`), `no value is ever in the memory "m"`},
		{with("", label+`"require": [{"after": ["m"]}]`), `the label "m" is used to permit`},
		{with("", label+`"deny_if": [<memory.m exists false>]`), `(label-permits)`},
		{with("", label+`"approve_if": [<memory.m !exists true>]`), `(label-permits)`},
		{with("", label+`"deny_if": [{"after": ["m"]}], `+asks), `caught first, as by /tools/get_a/deny_if/0`},
		{with(`"scope": "grant"`, `"remember": [{"as": "m", "from": "args.tags"}], `+asks), `did you mean args.tags[*]?`},
		{with("", remember+`"require": [<args.tags in @memory.m>]`), `did you mean args.tags[*]?`},
		{with("", `"labels": [{"as": "m", "conditions": [{"path": "args.forse", "op": "eq", "value": true}]}], `+asks), `did you mean "force"?`},
		{with("", mark+asks), `both permits and restricts`},

		{with(`"scope": "grant"`, mark+asks), ""},
		{with("", label+asks), ""},
		{with("", label+`"require": [<memory.m exists false>]`), ""},
		{with("", mark+`"require": [{"after": ["m"]}]`), ""},
		{with("", mark+`"approve_if": [<memory.m exists false>]`), ""},
		{with("", remember+`"approve_if": [<args.tags[*] not_in @memory.m>]`), ""},
		{with("", label+`"result": {"deny_if": [{"after": ["m"]}]}`), ""},
		{with(`"scope": "grant", "servers": "all"`, asks), ""},
		{with(`"description": "Set elsewhere, by the host."`, asks), ""},
	})
}

func TestPathsAndOperatorsBeyondArguments(t *testing.T) {
	const limit = `"limits": [{"counter": "c", "window": "day", "max": 5, `
	wantFindings(t, toolList, []lintCase{
		{`"require": [<time.hour gte 9 & time.hour lt 17 & time.weekday not_in ["saturday", "sunday"]>]`, ""},
		{`"deny_if": [<time.hour eq 3>, <time.weekday eq "sunday">]`, ""},
		{`"require": [<time.hour gte 17 & time.hour lt 9>]`, `(never-passes)`},
		{`"deny_if": [<time.hour gte 17 & time.hour lt 9>]`, `(never-fires)`},
		{`"deny_if": [<time.hour eq "9">]`, `time.hour is a number`},
		{`"default": "allow", "all_tools": {"approve_if": [<tool.annotations.readOnlyHint !eq true>]}`, ""},
		{`"default": "allow", "all_tools": {"deny_if": [<tool.name eq "delete_file">]}`, ""},
		{`"default": "allow", "all_tools": {"deny_if": [<tool.name eq "delete_fiel">]}`, `no tool "delete_fiel"; did you mean "delete_file"?`},
		{`"approve_if": [<tool.annotations.readonlyHint neq true>]`, `did you mean "readOnlyHint"?`},
		{`"approve_if": [<tool.annotations.readOnlyHint neq "true">]`, `is a boolean`},
		{`"default": "require_approval"`, ""},
		{`"default": "require_approval", "tools": {"delete_file": {}}`, `(unguarded-tool)`},
		{`"deny_if": [<args detect "secrets">, <args.amount detect "cards">], "require": [<args.file_path links_in ["a.com"]>]`, ""},
		{`"deny_if": [<args.force detect "secrets">]`, `detect needs`},
		{`"require": [<args.tags links_in ["a.com"]>]`, `did you mean args.tags[*]?`},
		{`"deny_if": [<args.file_path !under "/w">, <args.size !lte 5>, <args.currency !eq "usd" & args.currency !eq "eur">]`, ""},
		{`"deny_if": [<args.amount gt 5 & args.amount !gt 1>]`, `(never-fires)`},
		{`"require": [<args.port !eq 22>]`, `22.5 slips past`},
		{limit + `"per": "args", "refund": "on_success"}]`, ""},
		{limit + `"per": ["tool.name", "args.currency", "time.weekday"], "kind": "distinct"}]`, ""},
		{limit + `"per": ["args.currency", "args.cuont"]}]`, `did you mean "count"?`},
		{limit + `"refund": "on_success"}], "rate_limit": "10/minute"`, ""},
		{`"result": {"deny_if": [<result.a[0].b neq 1>], "redact": [{"path": "result.c"}], "max_size": 9}`, ""},
	})
	wantFindings(t, `[{"name": "get_a", "outputSchema": {"properties": {"visibility": {"enum": ["public", "private"]}, "people": {"items": {"properties": {"phone": {}}}}}}}]`, []lintCase{
		{`"result": {"deny_if": [<result.visibility eq "private">], "redact": [{"path": "result.people[*].phone"}, {"path": "result.in_a_text_block"}]}`, ""},
		{`"result": {"deny_if": [<result.visibilty eq "private">]}`, `no result.visibilty; did you mean "visibility"?`},
		{`"result": {"deny_if": [<result.visibility eq "Private">]}`, `did you mean "private"?`},
		{`"result": {"redact": [{"path": "result.people[*].phones"}]}`, `did you mean "phone"?`},
	})
}

func TestNoSuggestionTurnsARuleAround(t *testing.T) {
	for _, pair := range [][2]string{
		{"verify", "no_verify"}, {"skipChecks", "checks"}, {"secure", "insecure"}, {"archive_item", "unarchive_item"}, {"active", "inactive"},
		{"amount_min", "amount_max"}, {"user_enable", "user_disable"}, {"include_hidden", "exclude_hidden"}, {"get_user", "set_user"}, {"prod", "non-prod"},
		{"dry_run_mode", "run_mode"},
	} {
		for _, names := range [][2]string{pair, {pair[1], pair[0]}} {
			listing := fmt.Sprintf(`[{"name": %[1]q}, {"name": "get_a", "inputSchema": {"required": ["v"], "properties": {%[1]q: {}, "v": {"enum": [%[1]q]}}}}]`, names[1])
			policy := fmt.Sprintf(`"default": "deny", "hide": [%[1]q], "tools": {"get_a": {"deny_if": [<args.%[1]s eq true>, <args.v eq %[1]q>]}}`, names[0])
			if got := check(t, policyOf(policy), listing); len(got) != 3 || strings.Contains(fmt.Sprint(got), "did you mean") {
				t.Errorf("%s where there is only %s: got %v", names[0], names[1], got)
			}
		}
	}
	wantFindings(t, `[{"name": "get_a", "inputSchema": {"properties": {"source_path": {}, "target_path": {}, "dry_run": {}}}}]`, []lintCase{
		{`"deny_if": [<args.path glob "a">]`, `no args.path; it has`},
		{`"deny_if": [<args.dryrun eq true>]`, `did you mean "dry_run"?`},
	})
}
