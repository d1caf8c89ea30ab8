// Package command_test runs the scripts in testdata/script against the built command.
package command_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/callgate/callgate/internal/test/fakeserver"
	"github.com/callgate/callgate/test/internal/build"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"fake-server": fakeserver.Main})
}

func TestScripts(t *testing.T) {
	bin := filepath.Dir(build.Command(t))
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		UpdateScripts:       os.Getenv("UPDATE_SCRIPTS") != "",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(filepath.ListSeparator)+env.Getenv("PATH"))
			env.Setenv("GORACE", "atexit_sleep_ms=0") // or each process lingers for a second
			env.Setenv("XDG_STATE_HOME", filepath.Join(env.WorkDir, ".state"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":      cmdExits,
			"serve-http": cmdServeHTTP,
			"watch":      cmdWatch,
			"started":    cmdStarted,
			"all-gone":   cmdAllGone,
		},
	})
}

// "exits N COMMAND..." is exec, for a command that must end with that status.
func cmdExits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}
