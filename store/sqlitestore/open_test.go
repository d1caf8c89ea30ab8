package sqlitestore_test

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/callgate/callgate/store/sqlitestore"
)

func TestAnyPath(t *testing.T) {
	t.Chdir(t.TempDir())
	names := []string{"a b.db", "a#b", "100%", "%41", "o'clock", "zähler.db", "-x"}
	if runtime.GOOS != "windows" {
		names = append(names, "a?mode=memory", "file:a?mode=ro", ":memory:", "a\nb")
	}
	for _, name := range names {
		for _, want := range []bool{true, false} {
			store := open(t, name)
			if got := admits(t, store, call(start, 1, "c")); got != want {
				t.Errorf("%q: admitted %t, want %t", name, got, want)
			}
			must(t, store.Close())
		}
		_, err := os.Stat(name)
		must(t, err)
	}
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a file has its folder's access list")
	}
	path, link := newPath(t), newPath(t)
	must(t, os.Symlink(path, link))
	for _, name := range []string{path, link} {
		store := open(t, name)
		admits(t, store, call(start, 9, "c"))
		for _, suffix := range []string{"", "-wal", "-shm"} {
			info, err := os.Stat(path + suffix)
			must(t, err)
			if info.Mode().Perm() != 0o600 {
				t.Errorf("%s has the mode %v", info.Name(), info.Mode())
			}
		}
		must(t, store.Close())
	}
}

func snapshot(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		data, _ := os.ReadFile(filepath.Join(dir, entry.Name())) // a folder has none
		files[entry.Name()] = string(data)
	}
	return files
}

// dropRoot makes permissions bind a test that runs as root, where the system has a way.
var dropRoot = func(*testing.T) {}

func TestUnusableFileIsLeftUntouched(t *testing.T) {
	if os.Geteuid() == 0 {
		dropRoot(t)
	}
	ours := func(t *testing.T, path string) []byte {
		store := open(t, path)
		admits(t, store, call(start, 1, "c"))
		must(t, store.Close())
		data, err := os.ReadFile(path)
		must(t, err)
		return data
	}
	execute := func(t *testing.T, path, sql string) {
		conn := connect(t, path)
		must(t, conn.Exec(sql))
		must(t, conn.Close())
	}
	readOnly := func(t *testing.T, path string) {
		if runtime.GOOS == "windows" || os.Geteuid() == 0 {
			t.Skip("permissions do not bind this user")
		}
		must(t, os.Chmod(path, 0o500))
		t.Cleanup(func() { must(t, os.Chmod(path, 0o700)) })
	}
	for _, test := range []struct {
		name, want string
		prepare    func(t *testing.T, path string)
	}{
		{"newer version", "schema version 3", func(t *testing.T, path string) {
			ours(t, path)
			execute(t, path, "PRAGMA user_version = 3")
		}},
		{"an older file with a table dropped", "no such table", func(t *testing.T, path string) {
			copyFixture(t, "sqlite-v1-sets.db", path)
			execute(t, path, "DROP TABLE counters")
		}},
		{"zeros", "not a callgate database", func(t *testing.T, path string) { must(t, os.WriteFile(path, make([]byte, 8192), 0o600)) }},
		{"another program's", "not a callgate database", func(t *testing.T, path string) {
			execute(t, path, "CREATE TABLE counters (n); PRAGMA user_version = 1")
		}},
		{"another program's, after its crash", "not a callgate database", func(t *testing.T, path string) {
			live := newPath(t)
			must(t, connect(t, live).Exec("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)"))
			files := snapshot(t, filepath.Dir(live))
			for _, suffix := range []string{"", "-wal"} {
				must(t, os.WriteFile(path+suffix, []byte(files[filepath.Base(live)+suffix]), 0o600))
			}
		}},
		{"text", "not a callgate database", func(t *testing.T, path string) { must(t, os.WriteFile(path, []byte("{"), 0o600)) }},
		{"cut in the header", "damaged", func(t *testing.T, path string) { must(t, os.WriteFile(path, ours(t, path)[:50], 0o600)) }},
		{"cut short", "damaged", func(t *testing.T, path string) { must(t, os.WriteFile(path, ours(t, path)[:6000], 0o600)) }},
		{"a page overwritten", "damaged", func(t *testing.T, path string) {
			data := ours(t, path)
			copy(data[4096:], bytes.Repeat([]byte{0xAA}, 4096))
			must(t, os.WriteFile(path, data, 0o600))
		}},
		{"a table dropped", "no such table", func(t *testing.T, path string) {
			ours(t, path)
			execute(t, path, "DROP TABLE counters")
		}},
		{"a folder", "is a directory", func(t *testing.T, path string) { must(t, os.Mkdir(path, 0o700)) }},
		{"read-only folder, no file", "must be writable", func(t *testing.T, path string) { readOnly(t, filepath.Dir(path)) }},
		{"read-only folder", "must be writable", func(t *testing.T, path string) {
			ours(t, path)
			readOnly(t, filepath.Dir(path))
		}},
		{"read-only file", "must be writable", func(t *testing.T, path string) {
			ours(t, path)
			readOnly(t, path)
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			path := newPath(t)
			test.prepare(t, path)
			before := snapshot(t, filepath.Dir(path))
			_, err := sqlitestore.Open(path)
			if err == nil || !strings.Contains(err.Error(), test.want) || !strings.Contains(err.Error(), filepath.Base(path)) {
				t.Errorf("got %v, want the file's name and %q", err, test.want)
			}
			if !maps.Equal(before, snapshot(t, filepath.Dir(path))) {
				t.Error("the folder's files have changed")
			}
		})
	}
}

func TestPathThatCannotBeCreated(t *testing.T) {
	for _, path := range []string{"", filepath.Join(t.TempDir(), "missing", "counters.db")} {
		if _, err := sqlitestore.Open(path); err == nil {
			t.Errorf("%q was opened", path)
		}
	}
}

func TestMustOpen(t *testing.T) {
	must(t, sqlitestore.MustOpen(newPath(t)).Close())
	defer func() {
		if err, _ := recover().(error); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("panicked with %v", err)
		}
	}()
	sqlitestore.MustOpen(filepath.Join(t.TempDir(), "missing", "counters.db"))
}

// A process that creates the database has a journal, and a file of zeros, just before it writes the header.
func TestFileThatIsHalfCreated(t *testing.T) {
	live, path := newPath(t), newPath(t)
	must(t, connect(t, live).Exec(`PRAGMA cache_size = 1; PRAGMA cache_spill = 1;
		BEGIN; CREATE TABLE filler (x); INSERT INTO filler VALUES (randomblob(100000))`))
	journal, err := os.ReadFile(live + "-journal")
	must(t, err)
	must(t, os.WriteFile(path+"-journal", journal, 0o600))
	must(t, os.WriteFile(path, make([]byte, 16384), 0o600))
	if !admits(t, open(t, path), call(start, 1, "c")) {
		t.Error("refused")
	}
}

func TestFileDeletedWhileOpen(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be deleted")
	}
	for _, suffixes := range [][]string{{""}, {"", "-wal", "-shm"}, {"", "-wal"}} {
		path := newPath(t)
		first, idle := open(t, path), open(t, path)
		admits(t, first, call(start, 2, "c"))
		for _, suffix := range suffixes {
			must(t, os.Remove(path+suffix))
		}
		if receipt, err := first.Reserve(t.Context(), call(start, 2, "c")); receipt.Admitted || err == nil || !strings.Contains(err.Error(), "deleted") {
			t.Errorf("%q: got %+v, %v", suffixes, receipt, err)
		}

		second := open(t, path)
		must(t, idle.Close()) // it must not take the new file's log with it
		if !admits(t, second, call(start, 2, "c")) || !admits(t, first, call(start, 2, "c")) ||
			admits(t, second, call(start, 2, "c")) || admits(t, open(t, path), call(start, 2, "c")) {
			t.Errorf("%q: the stores do not share the new file", suffixes)
		}
	}
}

func TestLogDeletedWhileOpen(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be deleted")
	}
	path := newPath(t)
	store := open(t, path)
	admits(t, store, call(start, 2, "c"))
	must(t, os.Remove(path+"-wal"))
	must(t, os.Remove(path+"-shm"))
	if !admits(t, store, call(start, 2, "c")) || admits(t, open(t, path), call(start, 2, "c")) {
		t.Error("a charge was lost")
	}
}

func TestFileReplacedWhileOpen(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be replaced")
	}
	path, backup := newPath(t), newPath(t)
	must(t, open(t, backup).Close())
	store := open(t, path)
	must(t, os.Rename(backup, path))
	if receipt, err := store.Reserve(t.Context(), call(start, 2, "c")); receipt.Admitted || err == nil || !strings.Contains(err.Error(), "replaced") {
		t.Errorf("got %+v, %v", receipt, err)
	}
}
