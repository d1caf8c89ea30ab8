package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestSessionsKeepTheirOwnVariables(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{policy: allowAll})
	equal(t, u.ok("list_sessions", nil), `{"sessions":[]}`)
	u.ok("run_python_code", args{"code": "x = 20"})
	u.ok("run_python_code", args{"code": "x = 'other'", "session_id": "b"})
	u.fails("run_python_code", args{"code": "x", "execution_mode": "subprocess"}, "NameError")
	failure := u.fails("run_python_code", args{"code": "x += 1\nnope"}, `"<run 2>", line 2`, "keeps its variables")
	equal(t, strings.Count(failure, "File "), 1) // none of session.py's frames
	u.fails("run_python_code", args{"code": "exit(2)"}, "SystemExit: 2")
	u.ok("run_python_code", args{"code": "x * 2"}, "42")
	u.ok("run_python_code", args{"code": "x", "session_id": "b"}, "'other'")

	got := decode[sessionList](t, u.ok("list_sessions", nil)).Sessions
	if want := []sessionInfo{{"b", "default", 2, false}, {"default", "default", 4, false}}; !slices.Equal(got, want) {
		t.Errorf("sessions = %v, want %v", got, want)
	}

	u.ok("clear_session", nil, `Cleared session "default"`)
	u.ok("clear_session", nil, "no session")
	u.fails("run_python_code", args{"code": "x"}, "NameError")
	u.ok("run_python_code", args{"code": "x", "session_id": "b"}, "'other'")
}

func TestSessionsAreBounded(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{policy: allowAll})
	for i := range maxSessions {
		u.ok("run_python_code", args{"code": "x = 'kept'", "session_id": fmt.Sprint(i)})
	}
	oneMore := args{"code": "1", "session_id": "one more"}
	u.fails("run_python_code", oneMore, "already 8 sessions", "clear_session")
	u.ok("run_python_code", args{"code": "x", "session_id": "0"}, "kept")
	u.ok("clear_session", args{"session_id": "3"})
	u.ok("run_python_code", oneMore)
}

func TestRunsInOneSessionTakeTurns(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{policy: allowAll})
	var calls []<-chan answer
	for i := range 20 {
		calls = append(calls, u.begin(t.Context(), "run_python_code", args{"code": fmt.Sprintf("n = globals().get('n', 0) + 1; print(%d, end='')", i)}))
	}
	for i, call := range calls {
		equal(t, <-call, answer{text: fmt.Sprint(i)})
	}
	u.ok("run_python_code", args{"code": "n"}, "20")
}

func TestFilesDoNotReplaceTheSessionsModules(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{})
	for _, name := range []string{"json", "ast", "traceback", "token"} {
		u.put(name+".py", "raise SystemExit('imported')")
	}
	u.ok("run_python_code", args{"code": "6 * 7"}, "42")
	u.put("later.py", "x = 'new'")
	u.ok("run_python_code", args{"code": "import later; later.x"}, "new")
}
