package main

import (
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/test/fakeserver"
)

// programs are what the test binary runs when it is started under these names.
// The scripts that test each subcommand are in the test module, under test/command.
var programs = map[string]func(){"callgate": main, "fake-server": fakeserver.Main}

func TestMain(m *testing.M) {
	if program := programs[strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")]; program != nil {
		program()
		return
	}
	dir, err := os.MkdirTemp("", "callgate-test")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if err := installPrograms(dir); err != nil {
		log.Panic(err)
	}
	// No test may touch the user's real store.
	if err := os.Setenv("XDG_STATE_HOME", dir); err != nil {
		log.Panic(err)
	}
	m.Run()
}

// installPrograms puts the test binary into dir under each program's name, and dir on the PATH.
func installPrograms(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for name := range programs {
		if filepath.Ext(self) == ".exe" {
			name += ".exe"
		}
		if err := linkOrCopy(self, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return os.Setenv("PATH", dir+string(filepath.ListSeparator)+os.Getenv("PATH"))
}

func linkOrCopy(from, to string) error {
	if os.Symlink(from, to) == nil {
		return nil
	}
	binary, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, binary, 0o700)
}
