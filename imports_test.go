package callgate_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/test/testenv"
)

const module = "github.com/callgate/callgate"

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), testenv.Program(t, "go"), append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatalf("go list %v: %v", args, err)
	}
	return strings.Fields(string(out))
}

// Whatever the library imports ends up in each of its users' binaries.
func TestImportsStayLean(t *testing.T) {
	const outside = `{{if not .Standard}}{{.ImportPath}}{{end}}`
	allowed := goList(t, "-deps", "-f", outside, "github.com/mark3labs/mcp-go/server", "golang.org/x/time/rate", "github.com/tailscale/hujson",
		"github.com/go-json-experiment/json/jsontext", "github.com/yuin/goldmark", "mvdan.cc/sh/v3/syntax", "golang.org/x/sync/semaphore",
		"golang.org/x/net/html", "golang.org/x/net/idna", "golang.org/x/net/publicsuffix", "golang.org/x/text/cases", "golang.org/x/text/encoding/unicode")
	for _, path := range goList(t, "-deps", "-f", outside, ".") {
		if !strings.HasPrefix(path, module) && !slices.Contains(allowed, path) {
			t.Errorf("the root package imports %s", path)
		}
	}
	for _, path := range goList(t, "-deps", "-test", "-f", outside, ".", "./policytest") {
		for _, heavy := range []string{"open-policy-agent", "opentelemetry", "sqlite", "redis", "cobra", "go-sdk"} {
			if strings.Contains(path, heavy) {
				t.Errorf("the root package, policytest or their tests import %s", path)
			}
		}
	}
}
