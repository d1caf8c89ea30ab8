package shell

import (
	"encoding/json"
	"errors"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// under stands in for the operator of that name, whose package imports this one.
func under(dirs []string) (PathTest, error) {
	if slices.Contains(dirs, "~") {
		return nil, errors.New("bad directory")
	}
	return func(p string) jsonval.Truth {
		p = path.Clean(p) + "/"
		return jsonval.Is(slices.ContainsFunc(dirs, func(dir string) bool {
			return strings.HasPrefix(p, dir+"/") || dir == "." && !path.IsAbs(p) && !strings.HasPrefix(p, "../")
		}))
	}, nil
}

func compile(t testing.TB, text string) (Entries, error) {
	t.Helper()
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return Compile(value, under)
}

func sample(t testing.TB) Entries {
	t.Helper()
	entries, err := compile(t, `["git status", "git push -f",
		{"run": "git log", "options": ["--oneline", "-n", "-#", "--since=*", "--a*b*c"], "operands": true},
		{"run": "ls", "options": ["-l", "-a"], "under": "."},
		{"run": "cat", "options": ["-n", "--"], "under": ["src", "app/[id]"]},
		{"run": "echo", "operands": true}]`)
	if err != nil {
		t.Fatal(err)
	}
	return entries
}

func TestJudgeOneCommand(t *testing.T) {
	entries := sample(t)
	for want, values := range map[jsonval.Truth][]any{
		jsonval.True: {
			"git status", "  git\tstatus \n", `'git' "sta"tus # more`, "git \\\n status", "git log -n5 -20 --since='2 days' HEAD~3 --aXbYc",
			"git log HEAD@{1}..HEAD@{0}", "ls -la src ./*.go a*", "cat src/*.go src/*/.keep", "cat 'app/[id]/a'", "cat -n -- src/a", `echo "\$5" "a$" {} [`,
			"git status 2>&1 >/dev/null", "2>/dev/null git status >&2", []any{"echo", "$HOME; *"}, []string{"git", "status"},
		},
		jsonval.False: {"git", "git statusx", "GIT status", "/usr/bin/git status", "env git status", "git fetch -f", []any{"git status"}},
		jsonval.Maybe: {
			"git status -s", "git status src", "git -C x push -fu", "git pus?", "gi? x", `git log \--output=x`, "git log --onelin", "git log -", "git log -#",
			"git log --acb", "git log --since=x*", "ls -lR", "ls -5", "ls -- a", "ls *", `ls ""*`, "ls [-]l", "ls ..", "cat src/.*/x", `cat src/"."?/x`,
			"cat src/**/../x", "cat app/[id]/a", "cat -- -n",
			"", "# nothing", "a $X", `a "$(b)"`, "a `b`", "a $((1))", "a $[1]", "a <(b)", "a $'b'", `a $"b"`, "a @(b)", "a {b,c}", "a {1..3}", "a {b},c}",
			"a ~", "a b=~", "a b:~", "A=1 a", "A=1", "(a)", "{ a; }", "a() { b; }", "time a", "export a", "! a", "a &", "a |& b", "a 'b", "a\r", "a\u0085", "a\xff", `a \`,
			"a \"$\\\n(b)\"", "a # \\\nb", "a &>/dev/null b", "a {b}>/dev/null", "a >b", "a 3>/dev/null", "a >&b", "a <<E\nE", ">/dev/null",
			7, nil, []any{}, []any{"a", 1}, []any{"a", "\x00"},
		},
	} {
		for _, value := range values {
			each, some := entries.Judge(jsonval.Of(value))
			if each != want || some != want {
				t.Errorf("%q: got %v and %v, want %v", value, each, some, want)
			}
			if why := entries.Explain(jsonval.Of(value)); (why == "") != (want == jsonval.True) {
				t.Errorf("%q is explained as %q", value, why)
			}
		}
	}
}

func TestJudgeSeveralCommands(t *testing.T) {
	for text, want := range map[string][2]jsonval.Truth{
		"ls; ls && ls || ls | ls\nls": {jsonval.True, jsonval.True},
		"ls | sh":                     {jsonval.False, jsonval.True},
		"make && ls -R":               {jsonval.False, jsonval.Maybe},
		"make; ls; ls $X":             {jsonval.Maybe, jsonval.Maybe},
	} {
		if each, some := sample(t).Judge(jsonval.Of(text)); [2]jsonval.Truth{each, some} != want {
			t.Errorf("%q: got %v and %v, want %v", text, each, some, want)
		}
	}
}

func TestExplain(t *testing.T) {
	const all = "git status, git push -f, git log, ls, cat, echo"
	for text, want := range map[string]string{
		"ls | private":       "command 2 is not listed; allowed: " + all,
		"ls -l --private":    "word 3 of command 1 is an option that is not listed; allowed: ls [-l -a] [paths under .]",
		"ls; ls /private":    "word 2 of command 2 is not surely a path under the listed directories; allowed: ls [-l -a] [paths under .]",
		"git status private": "word 3 of command 1 is an operand, and none is allowed; allowed: git status",
		"ls && ls $private":  "command 2 has an expansion or a substitution; allowed, in plain words: " + all,
		"ls 'private":        "the command is not valid shell syntax; allowed, in plain words: " + all,
	} {
		if got := sample(t).Explain(jsonval.Of(text)); got != want {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestCompileErrors(t *testing.T) {
	for value, want := range map[string]string{
		`[]`:                             "at least one",
		`["ls", 1]`:                      "entry 2 of command_in: want a string",
		`[{"operands": true}]`:           "want a string",
		`""`:                             "is empty",
		`"ls; pwd"`:                      "several commands",
		`"git *"`:                        "has a glob",
		`"ls $HOME"`:                     "expansion",
		`{"run": "ls", "option": []}`:    `did you mean "options"`,
		`{"run": "ls", "options":["l"]}`: `start with "-"`,
		`{"run": "ls", "operands": 1}`:   "true or false",
		`{"run": "ls", "under": []}`:     "a directory",
		`{"run": "ls", "under": "~"}`:    "bad directory",
	} {
		if _, err := compile(t, value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", value, err, want)
		}
	}
}

func TestRead(t *testing.T) {
	for text, want := range map[string][][]string{
		`a 'b c' 2>&1 | d\ e src/*.go`: {{"a", "b c"}, {"d e", "src/*.go"}},
		`a "b"2>/dev/null`:             {{"a", "b2"}},
		"a $B":                         nil,
		"a *":                          nil,
		"a? b":                         nil,
		"a b/.*":                       nil,
	} {
		if got, ok := Read(jsonval.Of(text)); !reflect.DeepEqual(got, want) || ok != (want != nil) {
			t.Errorf("%q: got %q, %v", text, got, ok)
		}
	}
}

func TestLimits(t *testing.T) {
	for text, want := range map[string]string{
		strings.Repeat("a", maxLength+1):    "longer than",
		strings.Repeat("$(", maxBrackets+1): "brackets",
		strings.Repeat("if ", maxLength/3):  "not valid",
		strings.Repeat("ls;", 10000) + "sh": "command 10001 is not listed",
		strings.Repeat("ls|", 200) + "sh":   "command 201 is not listed",
		// From v3.15 on, the parser itself refuses a pipeline this long.
		strings.Repeat("ls|", 10000) + "sh": "is not ",
	} {
		if got := sample(t).Explain(jsonval.Of(text)); !strings.Contains(got, want) {
			t.Errorf("%.20q: got %s, want %q", text, got, want)
		}
	}
}

// FuzzRead checks that whatever is read parses as POSIX too, into the same words.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{`git log -n5 'a b' "c\$" d\ e | cat src/*.go 2>&1`, "a \\\n b && c[1] {d} >/dev/null # e"} {
		f.Add(seed)
	}
	entries := sample(f)
	f.Fuzz(func(t *testing.T, text string) {
		v := jsonval.Of(text)
		if each, some := entries.Judge(v); each > some || (each == jsonval.True) != (entries.Explain(v) == "") {
			t.Fatalf("judged %v and %v, explained as %q", each, some, entries.Explain(v))
		}
		bash, posix := newReader(), &reader{parser: syntax.NewParser(syntax.Variant(syntax.LangPOSIX))}
		defer bash.release()
		if bash.read(v) != "" {
			return
		}
		if p := posix.read(v); p != "" || !reflect.DeepEqual(bash.commands, posix.commands) {
			t.Fatalf("bash has %q, and POSIX %q %s", bash.commands, posix.commands, p)
		}
	})
}

// BenchmarkJudge compares judging a command with parsing it alone, by a parser that is reused.
func BenchmarkJudge(b *testing.B) {
	const text = `git log --oneline -n 5 --since='2 days ago' main && ls -la src 2>/dev/null | echo "all done"`
	b.Run("parse", func(b *testing.B) {
		parser := syntax.NewParser()
		for b.Loop() {
			if _, err := parser.Parse(strings.NewReader(text), ""); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("judge", func(b *testing.B) {
		entries, v := sample(b), jsonval.Of(text)
		for b.Loop() {
			if each, _ := entries.Judge(v); each != jsonval.True {
				b.Fatal(entries.Explain(v))
			}
		}
	})
}
