package rego_test

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"

	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/open-policy-agent/opa/v1/loader"
	"github.com/open-policy-agent/opa/v1/tester"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/policytest"
	"github.com/callgate/callgate/rego"
)

// files are texts by path.
type files map[string]string

func (f files) fs() fs.FS {
	fsys := fstest.MapFS{}
	for path, text := range f {
		fsys[path] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

func (f files) dir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, f.fs()))
	return dir
}

func (f files) packed(t *testing.T) string {
	t.Helper()
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zip)
	must(t, errors.Join(archive.AddFS(f.fs()), archive.Close(), zip.Close()))
	return packed.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func digest(t *testing.T, policy *rego.Policy, err error) string {
	t.Helper()
	must(t, err)
	d, err := policy.Evaluate(t.Context(), callgate.Call{Tool: "t"})
	must(t, err)
	return d.Digest
}

const shop = "testdata/shop"

func TestTheSameModulesPassOPATest(t *testing.T) {
	results, err := tester.Run(t.Context(), shop)
	must(t, err)
	for _, result := range results {
		if !result.Pass() {
			t.Error(result, result.Error)
		}
	}
	if len(results) != 5 {
		t.Errorf("%d tests ran, want 5", len(results))
	}
}

func TestEverySource(t *testing.T) {
	built, err := loader.NewFileLoader().AsBundle(shop)
	must(t, err)
	var packed bytes.Buffer
	must(t, bundle.NewWriter(&packed).Write(*built))
	archive := files{"bundle.tar.gz": packed.String()}

	for name, load := range map[string]func() (*rego.Policy, error){
		"directory":    func() (*rego.Policy, error) { return rego.Load(shop, nil) },
		"fs.FS":        func() (*rego.Policy, error) { return rego.LoadFS(os.DirFS("testdata"), "shop", nil) },
		"bundle":       func() (*rego.Policy, error) { return rego.Load(filepath.Join(archive.dir(t), "bundle.tar.gz"), nil) },
		"bundle in FS": func() (*rego.Policy, error) { return rego.LoadFS(archive.fs(), "bundle.tar.gz", nil) },
	} {
		t.Run(name, func(t *testing.T) {
			policytest.RunFile(t, shop+"/shop_test.json", &policytest.Options{Load: func(string) (callgate.Evaluator, error) { return load() }})
		})
	}
}

func TestOneFileLoadsAlone(t *testing.T) {
	dir := files{"a.rego": "package callgate\nallow := true", "b.rego": "broken"}.dir(t)
	policy, err := rego.Load(filepath.Join(dir, "a.rego"), nil)
	must(t, err)
	policytest.Run(t, policy, nil, step{Tool: "t", Want: callgate.Allowed})
	if _, err := rego.Load(filepath.Join(dir, "c.rego"), nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}

func TestWhichFilesHoldData(t *testing.T) {
	const module = "package callgate\nallow := true\ndeny contains \"no\" if input.tool in data.lists.banned"
	for name, c := range map[string]struct {
		files files
		want  callgate.Outcome
	}{
		"any name in a directory": {files{"lists/bans.json": `{"banned": ["t"]}`, "lists/more.yml": "other: 1"}, callgate.Denied},
		"a list":                  {files{"lists/banned/data.yaml": "- t"}, callgate.Denied},
		"only data in a bundle":   {files{".manifest": "{}", "lists/bans.json": `{"banned": ["t"]}`}, callgate.Allowed},
		"not hidden ones":         {files{"lists/.bans.json": `{"banned": ["t"]}`, ".git/x.rego": "broken"}, callgate.Allowed},
		"data as a rule":          {files{"callgate/data.json": `{"hide": true}`}, callgate.Hidden},
		"a module named test":     {files{"ab_test.rego": "package callgate\nask contains \"sure?\""}, callgate.Unapproved},
	} {
		t.Run(name, func(t *testing.T) {
			c.files["main.rego"] = module
			policy, err := rego.LoadFS(c.files.fs(), ".", nil)
			must(t, err)
			policytest.Run(t, policy, nil, step{Tool: "t", Want: c.want})
		})
	}
}

func TestLinksAreFollowed(t *testing.T) {
	dir := files{"..v1/main.rego": "package callgate\ndefault allow := false\nallow if data.lib.open", "..v1/lib/data.json": `{"open": true}`}.dir(t)
	for link, target := range map[string]string{"..data": "..v1", "main.rego": "..data/main.rego", "lib": "..data/lib", "loop": "."} {
		if err := os.Symlink(filepath.FromSlash(target), filepath.Join(dir, link)); err != nil {
			t.Skip("cannot make links:", err)
		}
	}
	policy, err := rego.Load(dir, nil)
	must(t, err)
	policytest.Run(t, policy, nil, step{Tool: "t", Want: callgate.Allowed})

	must(t, os.Symlink("gone", filepath.Join(dir, "bans.rego")))
	if _, err := rego.Load(dir, nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a broken link: %v", err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := files{"main.rego": "package callgate\n\nallow if data.a.x == data.b.x\n", "a/data.json": "{\"x\": \"é\"}\n", "b/data.yaml": "x: é\n"}
	policy, err := rego.LoadFS(clean.fs(), ".", nil)
	want := digest(t, policy, err)

	for name, save := range map[string]func(string) string{
		"BOM and CRLF": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		"UTF-16": func(s string) string {
			text, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+s)))
			return string(text)
		},
		"comments": strings.NewReplacer("\n\n", "\n# why\n\n\n", "}", ",} // why").Replace,
	} {
		saved := files{}
		for path, text := range clean {
			saved[path] = save(text)
		}
		for _, root := range []string{saved.dir(t), filepath.Join(files{"b.tgz": saved.packed(t)}.dir(t), "b.tgz")} {
			if policy, err := rego.Load(root, nil); digest(t, policy, err) != want {
				t.Errorf("%s: %s has another digest", name, root)
			}
		}
	}
	clean["b/data.yaml"] = "x: e"
	if policy, err := rego.LoadFS(clean.fs(), ".", nil); digest(t, policy, err) == want {
		t.Error("other data has the same digest")
	}
}

const v0Module = "package callgate\nallow { true }\ndeny[\"no\"] { re_match(\"^x\", input.tool) }"

func TestOldSyntax(t *testing.T) {
	const v1Module = "package callgate\nimport rego.v1\nask contains \"sure?\" if input.tool == \"q\""
	for name, c := range map[string]struct {
		manifest string
		opts     *rego.Options
	}{
		"option":   {`{}`, &rego.Options{V0: true}},
		"manifest": {`{"rego_version": 0}`, nil},
		"per file": {`{"rego_version": 1, "file_rego_versions": {"/old.rego": 0}}`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			packed := files{"old.rego": v0Module, "new.rego": v1Module, ".manifest": c.manifest}.packed(t)
			policy, err := rego.LoadFS(files{"b": packed}.fs(), "b", c.opts)
			must(t, err)
			policytest.Run(t, policy, nil,
				step{Tool: "t", Want: callgate.Allowed}, step{Tool: "x", Want: callgate.Denied}, step{Tool: "q", Want: callgate.Unapproved})
		})
	}
}

func TestLoadErrors(t *testing.T) {
	const good = "package callgate\nallow := true\n"
	whole := files{"p.rego": good}.packed(t)
	for name, c := range map[string]struct {
		files files
		root  string
		opts  *rego.Options
		want  []string // the start of the first line, then parts of the whole
	}{
		"syntax":         {files: files{"p.rego": good + "x := [1,,]"}, want: []string{"p.rego:3:9: unexpected"}},
		"every file":     {files: files{"a.rego": "package", "b.rego": "package"}, want: []string{"a.rego:1:", "\nb.rego:1:"}},
		"unsafe":         {files: files{"p.rego": good + "deny contains m if x"}, want: []string{"p.rego:3:15: var m is unsafe"}},
		"types":          {files: files{"p.rego": good + "hide if upper(1)"}, want: []string{"p.rego:3:9: upper: invalid argument", "want: "}},
		"stand-in":       {files: files{"p.rego": good + "hide if callgate_lt(1, 2)"}, want: []string{"p.rego:3:9: undefined function"}},
		"allow(x)":       {files: files{"p.rego": "package callgate\nallow(_) := true"}, want: []string{"p.rego:2:1: ", "function"}},
		"wrong package":  {files: files{"a.rego": "package lib", "p.rego": "\npackage calgate\nallow := true"}, want: []string{"p.rego:2:1: found package calgate", "package callgate"}},
		"no allow":       {files: files{"p.rego": "package callgate\nalow := true"}, want: []string{`p.rego:1:1: package callgate has no rule "allow"`}},
		"no module":      {files: files{"README.md": ""}, want: []string{".:1:1: there is no .rego file"}},
		"empty":          {files: files{"p.rego": ""}, want: []string{"p.rego:1:1: empty module"}},
		"Latin-1":        {files: files{"p.rego": good + "x := \"\xe9\""}, want: []string{"p.rego:3:", "utf-8"}},
		"policy.json":    {files: files{"p.json": `{"version": "1"}`}, root: "p.json", want: []string{"p.json:1:1: this looks like JSON"}},
		"v0":             {files: files{"p.rego": v0Module}, want: []string{"p.rego:2:1: ", "v0 syntax", "Options.V0"}},
		"v0 built-in":    {files: files{"p.rego": good + `hide if re_match("a", "b")`}, want: []string{"p.rego:3:", "Options.V0"}},
		"v1 as v0":       {files: files{"p.rego": good + "deny contains 1 if { true }"}, opts: &rego.Options{V0: true}, want: []string{"p.rego:3:", "import rego.v1"}},
		"too large":      {files: files{"p.rego": good + strings.Repeat(" ", 8<<20)}, want: []string{"p.rego:1:1: the file is larger than 8 MiB"}},
		"bad JSON":       {files: files{"p.rego": good, "data.json": "{\n  \"a\": }"}, want: []string{"data.json:2:8: "}},
		"repeated key":   {files: files{"p.rego": good, "data.json": `{"a": 1, "a": 2}`}, want: []string{"data.json:1:10: "}},
		"bad YAML":       {files: files{"p.rego": good, "data.yaml": "a: 1\nb: c: d"}, want: []string{"data.yaml:2:1: "}},
		"empty YAML":     {files: files{"p.rego": good, "data.yaml": ""}, want: []string{"data.yaml:1:1: the file is empty"}},
		"list at top":    {files: files{"p.rego": good, "data.json": `[]`}, want: []string{"data.json:1:1: ", "object"}},
		"data clash":     {files: files{"p.rego": good, "a/data.json": `{"b": 1}`, "data.json": `{"a": {"b": 2}}`}, want: []string{"data.json:1:1: ", "data.a.b"}},
		"data over rule": {files: files{"p.rego": good, "callgate/data.json": `{"allow": true}`}, want: []string{"p.rego:2:1: conflicting rule"}},
		"in a bundle":    {files: files{"b": files{"x/p.rego": "package"}.packed(t)}, root: "b", want: []string{"b/x/p.rego:1:"}},
		"half a bundle":  {files: files{"b": whole[:len(whole)-4]}, root: "b", want: []string{"b: cannot read the bundle"}},
		"bad manifest":   {files: files{"p.rego": good, ".manifest": `{"rego_version": "0"}`}, want: []string{".manifest:1:1: ", "rego_version"}},
		"bad package":    {files: files{"p.rego": good}, opts: &rego.Options{Package: "a b"}, want: []string{"rego.Options.Package"}},
		"bad built-in":   {files: files{"p.rego": good}, opts: &rego.Options{AllowBuiltins: []string{"http.sent"}}, want: []string{"rego.Options.AllowBuiltins", `did you mean "http.send"?`}},
	} {
		t.Run(name, func(t *testing.T) {
			policy, err := rego.LoadFS(c.files.fs(), cmp.Or(c.root, "."), c.opts)
			text := fmt.Sprint(err)
			lacks := func(part string) bool { return !strings.Contains(text, part) }
			if policy != nil || !strings.HasPrefix(text, c.want[0]) || slices.ContainsFunc(c.want, lacks) {
				t.Errorf("got %s\nwant %q", text, c.want)
			}
		})
	}
}

func TestAHugeFileIsRefusedUnread(t *testing.T) {
	path := filepath.Join(files{"p.rego": "package callgate"}.dir(t), "p.rego")
	must(t, os.Truncate(path, 100<<20))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := rego.Load(path, nil)
	runtime.ReadMemStats(&after)
	if spent := after.TotalAlloc - before.TotalAlloc; !strings.Contains(fmt.Sprint(err), "8 MiB") || spent > 48<<20 {
		t.Errorf("got %v, after allocating %d MiB", err, spent>>20)
	}
}
