package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadFile(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{})
	for content, want := range map[string]string{
		"":                   "",
		"héllo\r\n":          "héllo\r\n",
		"\ufeffhi":           "hi",
		"\xff\xfeh\x00i\x00": "hi",
		"\xfe\xff\x00h\x00i": "hi",
		"a\x00":              "6100\n[a binary file of 2 bytes, shown as hex]",
		"\x89PNG\x00":        "89504e4700\n[a binary file of 5 bytes, shown as hex]",
		"caf\xe9":            "caf\ufffd\n[\ufffd stands for bytes that are not UTF-8; to keep them, edit the file with code]",
	} {
		u.put("f", content)
		equal(t, u.ok("read_file", args{"file_path": "f"}), want)
	}

	u.put("f", strings.Repeat("x", 1<<20))
	equal(t, len(u.ok("read_file", args{"file_path": "f"})), 1<<20)
	u.put("f", strings.Repeat("x", 1<<20+1))
	u.fails("read_file", args{"file_path": "f"}, "max_size_kb, 1024")
	u.ok("read_file", args{"file_path": "f", "max_size_kb": 1025})
	u.fails("read_file", args{"file_path": "missing"}, `cannot read "missing"`)
	u.fails("read_file", args{"file_path": "."}, "it is a directory")
}

func TestWriteFile(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{policy: allowAll})
	u.ok("write_file", args{"file_path": "a/b/c.txt", "content": "long é\r\n"}, "9 bytes")
	u.fails("write_file", args{"file_path": "a/b/c.txt", "content": "x"}, "overwrite")
	u.fails("write_file", args{"file_path": "a/b/c.txt", "content": "zz", "encoding": "hex", "overwrite": true}, "not hex")
	u.wantFile("a/b/c.txt", "long é\r\n")

	for _, c := range []struct{ encoding, content, want string }{
		{"utf-8", "x", "x"},
		{"hex", "00 FF\n7f", "\x00\xff\x7f"},
		{"base64", "AP\r\n8=", "\x00\xff"},
		{"base64", "AP8", "\x00\xff"},
	} {
		u.ok("write_file", args{"file_path": "a/b/c.txt", "content": c.content, "encoding": c.encoding, "overwrite": true})
		u.wantFile("a/b/c.txt", c.want)
	}
	u.fails("write_file", args{"file_path": "a", "content": "x", "overwrite": true}, "it is a directory")
}

func TestListDirectory(t *testing.T) {
	t.Parallel()
	u := connect(t, setup{})
	equal(t, u.ok("list_directory", nil), `{"entries":[]}`)
	u.put("empty.txt", "")
	for i := range maxEntries + 2 {
		u.put(fmt.Sprint("many/", i), "x")
	}
	equal(t, u.ok("list_directory", args{"directory_path": ""}), `{"entries":[{"name":"empty.txt","type":"file","size":0},{"name":"many","type":"directory"}]}`)
	many := decode[directoryList](t, u.ok("list_directory", args{"directory_path": "many/"}))
	equal(t, len(many.Entries), maxEntries)
	equal(t, many.Omitted, 2)
	u.fails("list_directory", args{"directory_path": "missing"}, `cannot list "missing"`)
}

func TestFileToolsStayInside(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	outside := filepath.Join(parent, "work-other")
	const private = "print('private')"
	put(t, filepath.Join(outside, "f.py"), private)
	put(t, filepath.Join(parent, "work", "sub", "in.txt"), "inside")
	for link, target := range map[string]string{
		"alias":         "work",
		"work/dir":      "../work-other",
		"work/absolute": outside,
		"work/file":     "../work-other/f.py",
		"work/dangling": "../work-other/new.py",
		"work/near":     "sub/in.txt",
	} {
		if err := os.Symlink(target, filepath.Join(parent, link)); err != nil {
			t.Skip(err)
		}
	}
	u := connect(t, setup{policy: allowAll, dir: filepath.Join(parent, "alias")})

	for _, path := range []string{"near", "sub/../sub/in.txt", filepath.Join(u.dir, "near"), filepath.Join(parent, "work", "near")} {
		u.ok("read_file", args{"file_path": path}, "inside")
	}
	for _, path := range []string{
		"../work-other/f.py", "sub/../../work-other/f.py", filepath.Join(outside, "f.py"),
		"dir/f.py", "absolute/f.py", "file", "dangling", "dir/new/new.py",
	} {
		u.fails("read_file", args{"file_path": path}, "cannot read")
		u.fails("write_file", args{"file_path": path, "content": "x", "overwrite": true}, "cannot write")
		u.fails("run_python_file", args{"file_path": path}, "cannot use")
		u.fails("run_python_code", args{"code": "1", "save_as": path}, "cannot write")
		u.read(fileURI+path).check(t, true, "cannot read")
	}
	for _, path := range []string{"..", "dir", "absolute", outside} {
		u.fails("list_directory", args{"directory_path": path}, "cannot list")
	}
	u.wantFile("dir/f.py", private)
	equal(t, len(children(outside)), 1)
}
