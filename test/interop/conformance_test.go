package interop

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate/internal/test/testenv"
)

var conformance = flag.Bool("conformance", false, "run the MCP conformance suite, which needs Node 22")

// A specimen is the server that an SDK's authors wrote for the conformance suite.
type specimen struct {
	name, module, file string
	before, install    string   // the line that installs the guard, and the text that it goes before
	args               []string // ADDR stands for the address
}

var specimens = []specimen{
	{
		"mcp-go", "github.com/mark3labs/mcp-go", "examples/conformance/main.go",
		"registerTools(mcpServer)", "allowAll().Install(mcpServer)", nil,
	},
	{
		"go-sdk", "github.com/modelcontextprotocol/go-sdk", "conformance/everything-server/main.go",
		"registerTools(server)", "installOnSDK(allowAll(), server)", []string{"-http", "ADDR", "-stateless=false"},
	},
}

func TestConformance(t *testing.T) {
	if !*conformance {
		t.Skip("it is slow; run: .ci/slow conformance")
	}
	for _, s := range specimens {
		t.Run(s.name, func(t *testing.T) {
			bare, _ := s.examine(t, false, nil)
			t.Run("guard", func(t *testing.T) {
				guarded, audit := s.examine(t, true, nil)
				compareChecks(t, bare, guarded, audit)
			})
			t.Run("gateway", func(t *testing.T) {
				log := filepath.Join(t.TempDir(), "audit.jsonl")
				policy := savePolicy(t, `{"version": "1", "default": "allow"}`)
				guarded, _ := s.examine(t, false, func(url string) string {
					return startGateway(t, buildCommand(t), policy, "--audit", log, "--url", url)
				})
				audit, _ := os.ReadFile(log)
				compareChecks(t, bare, guarded, string(audit))
			})
		})
	}
}

func compareChecks(t *testing.T, bare, guarded []string, audit string) {
	if !slices.Equal(bare, guarded) {
		t.Errorf("without the guard:\n%s\nwith it:\n%s", strings.Join(bare, "\n"), strings.Join(guarded, "\n"))
	}
	// Two runs that broke alike, or a guard that saw no call, would prove nothing.
	if !slices.Contains(guarded, "tools-call-simple-text tools-call-simple-text SUCCESS") {
		t.Errorf("not even a simple call passed:\n%s", strings.Join(guarded, "\n"))
	}
	judged := strings.Count(audit, `"outcome":"allowed"`)
	if judged == 0 {
		t.Errorf("the guard allowed no call:\n%s", audit)
	}
	others := slices.DeleteFunc(slices.Clone(guarded), func(check string) bool { return strings.HasSuffix(check, " SUCCESS") })
	t.Logf("%d of %d checks pass, and the guard allowed %d calls; the others: %q", len(guarded)-len(others), len(guarded), judged, others)
}

// examine runs the suite on the server, and returns its checks and the server's
// audit log. If through is not nil, it gives the URL to use in place of the server's.
func (s specimen) examine(t *testing.T, guarded bool, through func(url string) string) (checks []string, audit string) {
	suite := testenv.NPMFile(t, ".", "@modelcontextprotocol/conformance/dist/index.js")
	server, addr := exec.Command(s.build(t, guarded)), freeAddr(t)
	for _, arg := range s.args {
		server.Args = append(server.Args, strings.ReplaceAll(arg, "ADDR", addr))
	}
	var stdout bytes.Buffer
	server.Env, server.Stdout = append(os.Environ(), "CONFORMANCE_ADDR="+addr), &stdout
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = server.Process.Kill()
		_ = server.Wait() // it was killed
		audit = stdout.String()
	}()
	awaitListener(t, addr)
	url := "http://" + addr + "/mcp"
	if through != nil {
		url = through(url)
	}

	// The suite fails if a check does, which may be the SDK's doing.
	results := t.TempDir()
	text, err := node(t, suite, "server", "--url", url, "--suite", "all", "--output-dir", results).CombinedOutput()
	if checks = readChecks(t, results); len(checks) == 0 {
		t.Fatalf("the suite gave no results (it needs Node 22): %v\n%s", err, text)
	}
	return checks, ""
}

// build compiles a temporary copy of the server, with this module's versions.
func (s specimen) build(t *testing.T, guarded bool) string {
	moduleDir := strings.TrimSpace(string(output(t, exec.Command("go", "list", "-m", "-f", "{{.Dir}}", s.module))))
	sources := []string{filepath.Join(moduleDir, s.file)}
	if guarded {
		sources = append(sources, filepath.Join("testdata", "guard.go"))
	}
	dir := t.TempDir()
	program := filepath.Join(dir, "server.exe")
	build := exec.Command("go", "build", "-o", program)
	for i, source := range sources {
		src, err := os.ReadFile(source)
		if err != nil {
			t.Fatal(err)
		}
		if guarded && i == 0 {
			if bytes.Count(src, []byte(s.before)) != 1 {
				t.Fatalf("%s no longer has %q once", source, s.before)
			}
			src = bytes.Replace(src, []byte(s.before), []byte(s.install+"\n"+s.before), 1)
		}
		path := filepath.Join(dir, filepath.Base(source))
		if err := os.WriteFile(path, src, 0o600); err != nil {
			t.Fatal(err)
		}
		build.Args = append(build.Args, path)
	}
	output(t, build)
	return program
}

// The suite names a result's directory after the scenario and the time.
var resultName = regexp.MustCompile(`^server-|-\d{4}-\d\d-\d\dT.*$`)

// readChecks returns a sorted line for each verdict: scenario, check and status.
func readChecks(t *testing.T, results string) (lines []string) {
	files, _ := filepath.Glob(filepath.Join(results, "*", "checks.json"))
	for _, file := range files {
		var checks []struct{ ID, Status string }
		text, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(text, &checks)
		}
		if err != nil {
			t.Fatal(err)
		}
		scenario := resultName.ReplaceAllString(filepath.Base(filepath.Dir(file)), "")
		for _, check := range checks {
			if check.Status != "INFO" { // a trace of the traffic
				lines = append(lines, fmt.Sprint(scenario, " ", check.ID, " ", check.Status))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func freeAddr(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

func awaitListener(t *testing.T, addr string) {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the server did not start: %v", err)
		}
	}
}
