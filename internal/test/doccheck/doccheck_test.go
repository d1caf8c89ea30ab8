// Package doccheck_test keeps the manual true: its Go compiles, its policies load,
// its links lead somewhere, and the tutorial's commands print what it shows.
package doccheck_test

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/testenv"
)

const (
	root   = "../../.."
	module = "github.com/callgate/callgate"
)

// pages returns the text of each Markdown file, by its path from the root.
func pages(t *testing.T) map[string]string { return files(t, ".md") }

func files(t *testing.T, extension string) map[string]string {
	found := map[string]string{}
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".tools", "node_modules", "testdata"}, entry.Name()):
			return fs.SkipDir
		case path.Ext(name) == extension:
			text, err := os.ReadFile(filepath.Join(root, name))
			found[name] = strings.ReplaceAll(string(text), "\r\n", "\n")
			return err
		}
		return nil
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("reading the %s files: %v", extension, err)
	}
	return found
}

type snippet struct {
	page, code string
	line       int
}

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func snippets(t *testing.T, languages ...string) (found []snippet) {
	for page, text := range pages(t) {
		for _, m := range fenced.FindAllStringSubmatchIndex(text, -1) {
			if slices.Contains(languages, text[m[2]:m[3]]) {
				found = append(found, snippet{page, text[m[4]:m[5]], strings.Count(text[:m[4]], "\n") + 1})
			}
		}
	}
	if len(found) < 10 {
		t.Fatalf("only %d snippets in %v", len(found), languages)
	}
	return found
}

func isPolicy(code string) bool {
	return strings.Contains(code, `"default"`) && strings.Contains(code, `"version"`) && !strings.Contains(code, `"tests"`)
}

var toolRules = regexp.MustCompile(`^\{\s*"(require|deny_if|approve_if|limits)"`)

// TestPoliciesLoad loads each policy, and each part of one inside a policy made for it.
func TestPoliciesLoad(t *testing.T) {
	const frame = `{"version": "1", "default": "deny", "tools": {"a": %s}}`
	for _, s := range snippets(t, "json", "jsonc") {
		policy := s.code
		switch {
		case isPolicy(s.code):
		case toolRules.MatchString(s.code):
			policy = fmt.Sprintf(frame, s.code)
		case strings.Contains(s.code, `"op"`):
			policy = fmt.Sprintf(frame, `{"require": [{"conditions": [`+s.code+`]}]}`)
		default:
			if !json.Valid([]byte(s.code)) {
				t.Errorf("%s:%d: not JSON", s.page, s.line)
			}
			continue
		}
		if _, err := callgate.Parse(s.page, []byte(strings.Repeat("\n", s.line-1)+policy)); err != nil {
			t.Error(err)
		}
	}
}

// importable lists the packages that a snippet may name.
var importable = []string{
	"bytes", "context", "embed", "encoding/json", "errors", "fmt", "io", "io/fs", "log", "log/slog", "net/http", "os", "path/filepath", "strings", "sync", "testing", "time",
	module, module + "/gosdk", module + "/otelgate", module + "/policytest", module + "/rego", module + "/replay", module + "/approver", module + "/adapter",
	module + "/store/redisstore", module + "/store/sqlitestore", module + "/store/storetest",
	"github.com/mark3labs/mcp-go/mcp", "github.com/mark3labs/mcp-go/server", "github.com/modelcontextprotocol/go-sdk/auth",
	"github.com/redis/go-redis/v9", "go.opentelemetry.io/otel", "go.opentelemetry.io/otel/metric", "go.opentelemetry.io/otel/trace",
}

// source makes a Go file of a snippet, which holds either declarations or statements.
func (s snippet) source() (string, error) {
	code := fmt.Sprintf("\n//line %s:%d\n%s", s.page, s.line, s.code)
	if !strings.HasPrefix(s.code, "func ") && !strings.Contains(s.code, "\nfunc ") {
		// Statements may use a policy, and end with a server.
		code = "func _(policy *callgate.Policy) {{" + code + "_ = s\n}}"
	}
	file, err := parser.ParseFile(token.NewFileSet(), s.page, "package p\n"+code, 0)
	if err != nil {
		return "", err
	}
	header := "package p\n"
	for _, pkg := range importable {
		name := path.Base(strings.Replace(pkg, "go-redis/v9", "redis", 1))
		if name == "mcp" && strings.Contains(s.code, "gosdk.") {
			pkg = "github.com/modelcontextprotocol/go-sdk/mcp"
		}
		if slices.ContainsFunc(file.Unresolved, func(id *ast.Ident) bool { return id.Name == name }) {
			header += fmt.Sprintf("import %q\n", pkg)
		}
	}
	return header + code, nil
}

func TestGoCompiles(t *testing.T) {
	here, err := filepath.Abs(".")
	if err != nil {
		t.Fatal(err)
	}
	// An overlay puts each snippet into a package of this module without writing there.
	dir, overlay := t.TempDir(), map[string]string{}
	write := func(name string, content []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	var packages []string
	for i, s := range snippets(t, "go") {
		source, err := s.source()
		if err != nil {
			t.Error(err)
			continue
		}
		name := fmt.Sprint("snippet", i)
		overlay[filepath.Join(here, name, "p.go")] = write(name+".go", []byte(source))
		packages = append(packages, "./"+name)
	}
	config, _ := json.Marshal(map[string]any{"Replace": overlay})
	build := append([]string{"build", "-overlay", write("overlay.json", config)}, packages...)
	if out, err := exec.CommandContext(t.Context(), testenv.Program(t, "go"), build...).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

var (
	link        = regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\w\- ]`)
)

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	for page, text := range all {
		for _, m := range link.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1) {
			target := page
			if m[1] != "" {
				target = path.Join(path.Dir(page), m[1])
			}
			isAnchor := func(h []string) bool {
				return "#"+strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			}
			_, err := os.Stat(filepath.Join(root, target))
			if err != nil || m[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(all[target], -1), isAnchor) {
				t.Errorf("%s links to %s%s", page, m[1], m[2])
			}
		}
	}
}

var pageInCode = regexp.MustCompile(`\s(docs/[\w-]+\.md)\b`)

// Comments and help texts name pages too.
func TestCodeNamesOnlyPagesThatExist(t *testing.T) {
	all := pages(t)
	for name, text := range files(t, ".go") {
		for _, m := range pageInCode.FindAllStringSubmatch(text, -1) {
			if page := m[1]; all[page] == "" && !strings.HasSuffix(name, "_test.go") {
				t.Errorf("%s names %s", name, page)
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	all := pages(t)
	for page := range all {
		if path.Dir(page) == "docs" && !strings.Contains(all["README.md"], "("+page+")") {
			t.Errorf("README.md has no link to %s", page)
		}
	}
}
