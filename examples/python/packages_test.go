package main

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/test/testenv"
)

// makeVenv returns the interpreter of a new virtual environment.
func makeVenv(t *testing.T, prefix string, flags ...string) string {
	t.Helper()
	if out, err := exec.Command(python(t), slices.Concat([]string{"-m", "venv"}, flags, []string{prefix})...).CombinedOutput(); err != nil {
		testenv.Missing(t, fmt.Sprintf("Python cannot make a venv: %v: %s", err, out))
	}
	env, _ := environmentAt(prefix)
	return env.Python
}

// makeWheel builds a version of the package "greeting" in dir.
func makeWheel(t *testing.T, dir, version string) {
	t.Helper()
	info := "greeting-" + version + ".dist-info/"
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	for name, content := range map[string]string{
		"greeting.py":     "TEXT = 'hello from " + version + "'\n",
		"greeting.pth":    "import os; open('pth-ran', 'w').close()\n",
		info + "METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: " + version + "\n",
		info + "WHEEL":    "Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "RECORD":   "greeting.py,,\ngreeting.pth,,\n" + info + "METADATA,,\n" + info + "WHEEL,,\n" + info + "RECORD,,\n",
	} {
		f, err := archive.Create(name)
		must(t, err)
		_, err = f.Write([]byte(content))
		must(t, err)
	}
	must(t, archive.Close())
	put(t, filepath.Join(dir, "greeting-"+version+"-py3-none-any.whl"), wheel.String())
}

func TestInstallPackage(t *testing.T) {
	t.Parallel()
	dir, index := t.TempDir(), t.TempDir()
	venv := makeVenv(t, filepath.Join(dir, ".venv"))
	makeWheel(t, dir, "1.0")
	makeWheel(t, index, "2.0")
	u := connect(t, setup{dir: dir, flags: []string{"--python-path", venv}, env: []string{"PIP_FIND_LINKS=" + index}})
	u.put("pip.py", "raise SystemExit('not the real pip')")
	fromFile := args{"package_name": "greeting-1.0-py3-none-any.whl"}

	u.fails("install_package", fromFile)
	equal(t, u.asked.Load(), 1)
	u.fails("run_python_code", args{"code": "import greeting", "environment": ".venv"}, "ModuleNotFoundError")

	u.agrees.Store(true)
	u.ok("install_package", fromFile, "Successfully installed greeting-1.0", `environment "default"`)
	u.ok("list_installed_packages", nil, `{"name":"greeting","version":"1.0"}`)
	u.read("python://packages/.venv").check(t, false, `"greeting"`)
	u.wantNoFile("pth-ran")
	u.ok("run_python_code", args{"code": "import greeting; greeting.TEXT"}, "hello from 1.0")
	u.fails("run_python_code", args{"code": "1", "environment": "system"}, `runs in environment ".venv", not "system"`)
	u.fails("run_python_code", args{"code": "import greeting", "session_id": "other", "environment": "system"}, "ModuleNotFoundError")

	u.ok("install_package", args{"package_name": "greeting", "upgrade": true}, "Successfully installed greeting-2.0")
	u.fails("install_package", args{"package_name": "greeting>=3"}, "No matching distribution", "exit status 1")
	u.fails("install_package", args{"package_name": "--help"}, "not a package name")
}

func TestCodeRunsInTheDefaultEnvironment(t *testing.T) {
	t.Parallel()
	prefix := filepath.Join(t.TempDir(), "chosen")
	venv := makeVenv(t, prefix, "--without-pip")
	// The environment's programs are on the PATH already, but behind another Python's.
	path := strings.Join([]string{filepath.Dir(python(t)), filepath.Dir(venv)}, string(os.PathListSeparator))
	u := connect(t, setup{flags: []string{"--python-path", venv}, env: []string{"PATH=" + path}})
	const code = "import os, shutil, sys; print(os.path.basename(sys.prefix), shutil.which('python').startswith(sys.prefix))"
	u.put("a.py", code)
	u.ok("run_python_file", args{"file_path": "a.py"}, "chosen True")
	for _, mode := range modes {
		u.ok("run_python_code", args{"code": code, "execution_mode": mode}, "chosen True")
	}
}

func TestRequirement(t *testing.T) {
	files, err := openWorkspace(t.TempDir())
	must(t, err)
	defer files.root.Close()
	put(t, filepath.Join(files.dir, "-e.whl"), "")
	s := &service{files: files}

	for _, name := range []string{"a", "zope.interface", "typing_extensions", "httpx[http2, cli]>=0.27,<1", "numpy == 2.*", "torch==2.1+cpu", "a~=1.0"} {
		got, err := s.requirement(name)
		must(t, err)
		equal(t, got, name)
	}
	for _, name := range []string{
		"", "-e", " --pre", "-rrequirements.txt", "a --pre", "a\n--pre", "a==1 --pre", "a b", ".", "./a", "a/b", `a\b`,
		"file:///a", "a @ file:///a", "git+file:///a", "../a.whl", "--find-links=a.whl", "file:///a.whl",
	} {
		if got, err := s.requirement(name); err == nil {
			t.Errorf("requirement(%q) = %q, want an error", name, got)
		}
	}
	got, err := s.requirement("-e.whl")
	must(t, err)
	equal(t, got, filepath.Join(files.dir, "-e.whl"))
}

func TestEnvironments(t *testing.T) {
	t.Parallel()
	home, active := t.TempDir(), filepath.Join(t.TempDir(), "active")
	conda := filepath.Join(home, "miniforge", "envs", "science")
	u := connect(t, setup{env: []string{"HOME=" + home, "USERPROFILE=" + home, "VIRTUAL_ENV=" + active, "CONDA_PREFIX=" + conda}})

	// They appear after the server has started.
	clash := filepath.Join(u.dir, "system")
	registered := filepath.Join(home, "miniforge")
	for _, prefix := range []string{filepath.Join(u.dir, ".venv"), clash, active, filepath.Join(home, ".virtualenvs", "web"), conda, registered} {
		makeVenv(t, prefix, "--without-pip")
	}
	for _, prefix := range []string{conda, registered} {
		must(t, os.Remove(filepath.Join(prefix, "pyvenv.cfg")))
		put(t, filepath.Join(prefix, "conda-meta", "history"), "")
	}
	put(t, filepath.Join(home, ".conda", "environments.txt"), "\ufeff"+registered+"\r\n"+conda+"\r\n"+filepath.Join(home, "deleted")+"\r\n")
	u.put("broken/pyvenv.cfg", "")

	var got []string
	for _, env := range decode[environmentList](t, u.ok("list_python_environments", nil)).Environments {
		got = append(got, env.Kind+" "+env.Name)
		if !strings.HasPrefix(env.Version, "3.") {
			t.Errorf("%s has version %q", env.Name, env.Version)
		}
	}
	want := []string{"default default", "system system", "venv .venv", "venv " + clash, "venv active", "conda science", "venv web", "conda miniforge"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	u.ok("run_python_code", args{"code": "import os, sys; os.path.samefile(sys.prefix, " + strconv.Quote(active) + ")", "environment": "active"}, "True")
	equal(t, u.ok("list_installed_packages", args{"environment": "web"}), `{"packages":[]}`)
}
