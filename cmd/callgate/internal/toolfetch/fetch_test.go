package toolfetch

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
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
	mcpGo := server.NewMCPServer("a", "1", server.WithPaginationLimit(2), server.WithInstructions("Be brief."))
	official := sdk.NewServer(&sdk.Implementation{Name: "b", Version: "1"}, &sdk.ServerOptions{PageSize: 2, Instructions: "Be brief."})
	for i := range 5 {
		name := fmt.Sprint("tool", i)
		mcpGo.AddTool(mcp.NewTool(name), nil)
		official.AddTool(&sdk.Tool{Name: name, InputSchema: map[string]any{"type": "object"}}, nil)
		mcpGo.AddResource(mcp.NewResource("note://"+name, name), nil)
		official.AddResource(&sdk.Resource{URI: "note://" + name, Name: name}, nil)
		mcpGo.AddResourceTemplate(mcp.NewResourceTemplate("note://"+name+"/{id}", name), nil)
		official.AddResourceTemplate(&sdk.ResourceTemplate{URITemplate: "note://" + name + "/{id}", Name: name}, nil)
		mcpGo.AddPrompt(mcp.NewPrompt(name), nil)
		official.AddPrompt(&sdk.Prompt{Name: name}, nil)
	}
	pick := func(*http.Request) *sdk.Server { return official }
	for name, url := range map[string]string{
		"mcp-go":           serve(t, server.NewStreamableHTTPServer(mcpGo)),
		"mcp-go SSE":       serve(t, server.NewSSEServer(mcpGo)) + "/sse",
		"go-sdk":           serve(t, sdk.NewStreamableHTTPHandler(pick, nil)),
		"go-sdk stateless": serve(t, sdk.NewStreamableHTTPHandler(pick, &sdk.StreamableHTTPOptions{Stateless: true})),
		"go-sdk SSE":       serve(t, sdk.NewSSEHandler(pick, nil)),
	} {
		got := Server{URL: url}.List(t.Context(), 20*time.Second)
		if got.Err != nil || len(got.Tools) != 5 || got.Tools[4].Name != "tool4" || len(got.Items) != 16 || got.Warnings != nil {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAnHTTPServerNeedNotHaveTools(t *testing.T) {
	s := server.NewMCPServer("a", "1")
	s.AddPrompt(mcp.NewPrompt("greet"), nil)
	got := Server{URL: serve(t, server.NewStreamableHTTPServer(s))}.List(t.Context(), 20*time.Second)
	if got.Err != nil || len(got.Tools) != 0 || len(got.Items) != 1 || got.Warnings != nil {
		t.Errorf("got %v", got)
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
		s := Server{URL: serve(t, handler) + "/SECRET1?key=SECRET2", Headers: http.Header{"X-Key": {"SECRET3"}}}
		if err := s.List(t.Context(), 20*time.Second).Err; err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
	}
	if reached.Load() {
		t.Error("the headers went to another origin")
	}
}

func TestARepeatedHeaderIsSentWithEachValue(t *testing.T) {
	headers, err := ParseHeaders([]string{"X-Toolsets: issues", "x-toolsets: repos"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	s := server.NewMCPServer("a", "1")
	for _, handler := range []http.Handler{server.NewStreamableHTTPServer(s), server.NewSSEServer(s)} {
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if got := r.Header.Values("X-Toolsets"); !slices.Equal(got, []string{"issues", "repos"}) {
				t.Errorf("%s %s has %q", r.Method, r.URL.Path, got)
			}
			handler.ServeHTTP(w, r)
		}))
		if err := (Server{URL: url + "/sse", Headers: headers}).List(t.Context(), 20*time.Second).Err; err != nil {
			t.Error(err)
		}
	}
}

func TestAnAnswerOverTheLimitSaysSo(t *testing.T) {
	for contentType, opening := range map[string]string{"application/json": `{"result": "`, "text/event-stream": "data: "} {
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			fmt.Fprint(w, opening, strings.Repeat("x", maxBytes+100))
		}))
		if err := (Server{URL: url}).List(t.Context(), time.Minute).Err; err == nil || err.Error() != "the server wrote more than 64 MiB" {
			t.Errorf("%s: got %v", contentType, err)
		}
	}
}

func TestSilentHTTPServer(t *testing.T) {
	url := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	if err := (Server{URL: url}).List(context.Background(), 50*time.Millisecond).Err; err == nil || err.Error() != "no complete answer within 50ms" {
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

// servePages answers each request with what stands under its method and cursor, such as `tools/list "a"`.
func servePages(t *testing.T, replies map[string]string) string {
	replies["initialize"] = `"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}, "resources": {}}, "serverInfo": {"name": "a", "version": "1"}}`
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct{ Cursor json.RawMessage }
		}
		if json.NewDecoder(r.Body).Decode(&request) != nil || request.ID == nil {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		reply := replies[strings.TrimSpace(request.Method+" "+string(request.Params.Cursor))]
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc": "2.0", "id": %s, %s}`, request.ID, cmp.Or(reply, `"error": {"code": -32601, "message": "no such method"}`))
	}))
}

func TestAnEmptyCursorIsFollowed(t *testing.T) {
	page := func(tool, cursor string) string {
		return fmt.Sprintf(`"result": {"tools": [{"name": %q}], "nextCursor": %s}`, tool, cursor)
	}
	const first, empty, second = "tools/list", `tools/list ""`, `tools/list "2"`
	for name, c := range map[string]struct {
		replies map[string]string
		want    string
	}{
		"it leads on":          {map[string]string{first: page("a", `""`), empty: page("b", `"2"`), second: page("c", "null")}, "abc"},
		"it ends every page":   {map[string]string{first: page("a", `""`), empty: page("b", `""`)}, "ab"},
		"it means the start":   {map[string]string{first: page("a", `""`), empty: page("a", `""`)}, "a"},
		"it starts over later": {map[string]string{first: page("a", `"2"`), second: page("b", `""`), empty: page("a", `"2"`)}, "ab"},
		"it is refused":        {map[string]string{first: page("a", `""`), empty: `"error": {"code": -32602, "message": "bad cursor"}`}, "a"},
		"its page fails":       {map[string]string{first: page("a", `""`), empty: `"error": {"code": -32603, "message": "down"}`}, "tools/list: internal error: down"},
		"another one repeats":  {map[string]string{first: page("a", `"2"`), second: page("b", `"2"`)}, "tools/list: the server repeats a page cursor"},
	} {
		result := Server{URL: servePages(t, c.replies)}.List(t.Context(), time.Minute)
		got := ""
		for _, tool := range result.Tools {
			got += tool.Name
		}
		if result.Err != nil {
			got = result.Err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTroubleWithResourcesOnlyWarns(t *testing.T) {
	tooMany := `"result": {"resources": [` + strings.Repeat(`{"uri": "a://b"},`, maxItems) + `{"uri": "a://c"}]}`
	for reply, kept := range map[string]int{`"error": {"code": -32603, "message": "down"}`: 0, tooMany: maxItems} {
		url := servePages(t, map[string]string{"tools/list": `"result": {"tools": [{"name": "a"}]}`, "resources/list": reply})
		got := Server{URL: url}.List(t.Context(), time.Minute)
		if got.Err != nil || len(got.Tools) != 1 || len(got.Items) != kept || len(got.Warnings) != 1 || strings.Join(got.Offers, " ") != "resources" {
			t.Errorf("got %v, %d items, warnings %q, offers %q", got.Err, len(got.Items), got.Warnings, got.Offers)
		}
	}
}
