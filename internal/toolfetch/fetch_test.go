package toolfetch

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// Servers that are commands are tested through the callgate command's scripts.

func serve(t *testing.T, handler http.Handler) string {
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	return web.URL
}

func TestEveryKindOfHTTPServer(t *testing.T) {
	mcpGo := server.NewMCPServer("a", "1", server.WithPaginationLimit(2))
	official := sdk.NewServer(&sdk.Implementation{Name: "b", Version: "1"}, &sdk.ServerOptions{PageSize: 2})
	for i := range 5 {
		name := fmt.Sprint("tool", i)
		mcpGo.AddTool(mcp.NewTool(name), nil)
		official.AddTool(&sdk.Tool{Name: name, InputSchema: map[string]any{"type": "object"}}, nil)
	}
	pick := func(*http.Request) *sdk.Server { return official }
	for name, url := range map[string]string{
		"mcp-go":           serve(t, server.NewStreamableHTTPServer(mcpGo)),
		"mcp-go SSE":       serve(t, server.NewSSEServer(mcpGo)) + "/sse",
		"go-sdk":           serve(t, sdk.NewStreamableHTTPHandler(pick, nil)),
		"go-sdk stateless": serve(t, sdk.NewStreamableHTTPHandler(pick, &sdk.StreamableHTTPOptions{Stateless: true})),
		"go-sdk SSE":       serve(t, sdk.NewSSEHandler(pick, nil)),
	} {
		tools, err := Server{URL: url}.Tools(t.Context(), 20*time.Second)
		if err != nil || len(tools) != 5 || tools[4].Name != "tool4" {
			t.Errorf("%s: got %v, %v", name, tools, err)
		}
	}
}

func TestHTTPFailures(t *testing.T) {
	var reached atomic.Bool
	elsewhere := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	for want, handler := range map[string]http.HandlerFunc{
		"404 Not Found": http.NotFound,
		"403 Forbidden": func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(map[string]int{"POST": 403, "GET": 405}[r.Method])
		},
		"500: *** is no good": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.Header.Get("X-Key")+" is no good for "+r.URL.String(), http.StatusInternalServerError)
		},
		"another origin": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
		},
		"text/html": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
	} {
		s := Server{URL: serve(t, handler) + "/SECRET1?key=SECRET2", Headers: map[string]string{"X-Key": "SECRET3"}}
		if _, err := s.Tools(t.Context(), 20*time.Second); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
	}
	if reached.Load() {
		t.Error("the headers went to another origin")
	}
}

func TestSilentHTTPServer(t *testing.T) {
	url := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	if _, err := (Server{URL: url}).Tools(context.Background(), 50*time.Millisecond); err == nil || err.Error() != "no complete answer within 50ms" {
		t.Errorf("got %v", err)
	}
}

func TestStringHidesWhatMayBeSecret(t *testing.T) {
	for command, want := range map[string]string{
		"npx -y @acme/db@1.2 postgres://u:pw@h/db": "npx -y @acme/db@1.2 ***",
		"uvx acme hunter2":                         "uvx acme ***",
		"uv run --token hunter2 server.py":         "uv run --token *** server.py",
		"docker run -i --rm -e K=pw ghcr.io/a/b:1": "docker run -i --rm -e *** ghcr.io/a/b:1",
		"cmd /c npx -y acme --key=pw":              "cmd /c npx -y acme --key=***",
		"./server hunter2 -phunter2 fetch.go":      "./server *** *** fetch.go",
		"KEY=pw server":                            "KEY=*** ***",
	} {
		if got := (Server{Command: strings.Fields(command)}).String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := (Server{URL: "https://u:pw@example.com/key?k=v"}).String(); got != "https://example.com" {
		t.Errorf("got %q", got)
	}
}

func TestConfigVariables(t *testing.T) {
	project := t.TempDir()
	path := filepath.Join(project, ".vscode", "settings.json")
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	config := `{"mcp": {"servers": {"a": {"command": "x", "cwd": "${workspaceFolder}",
		"args": ["${SET}", "${env:SET}", "${UNSET_1:-else}", "${env:UNSET_1}", "${UNSET_1}", 80]}}}}`
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SET", "v")
	servers, err := ReadConfig(path)
	if err != nil {
		t.Fatal(err)
	}
	if s, want := servers[0], []string{"x", "v", "v", "else", "", "${UNSET_1}", "80"}; !slices.Equal(s.Command, want) || s.Dir != project {
		t.Errorf("got %q in %s, want %q in %s", s.Command, s.Dir, want, project)
	}
}
