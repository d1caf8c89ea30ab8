package rego_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/policytest"
	"github.com/callgate/callgate/rego"
)

// unstick ends one call of the built-in "stuck", which heeds no deadline.
var unstick = make(chan struct{}, 1)

func init() {
	register := func(name string, run func()) {
		ast.RegisterBuiltin(&ast.Builtin{Name: name, Decl: types.NewFunction(nil, types.B)})
		topdown.RegisterBuiltinFunc(name, func(_ topdown.BuiltinContext, _ []*ast.Term, yield func(*ast.Term) error) error {
			run()
			return yield(ast.BooleanTerm(true))
		})
	}
	register("stuck", func() { <-unstick })
	register("crash", func() { panic("boom") })
}

// endless is a condition that would take days, and calls only quick built-ins.
const endless = `{ l := [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]; l[_]+l[_]+l[_]+l[_]+l[_]+l[_]+l[_]+l[_]+l[_]+l[_]+l[_]+l[_] < 0 }`

func TestDeadline(t *testing.T) {
	for name, rules := range map[string]string{
		"loop":         "allow := true\ndeny contains \"no\" if " + endless,
		"loop in hide": "allow := true\nhide if " + endless,
		"built-in":     "allow if count(numbers.range(1, 1000000000000)) > 0",
	} {
		t.Run(name, func(t *testing.T) {
			d, err := parse(t, rules, &rego.Options{Timeout: 10 * time.Millisecond}).Evaluate(t.Context(), callgate.Call{Tool: "t"})
			if d.Outcome != "" || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %+v, %v", d, err)
			}
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(10*time.Millisecond, cancel)
			if _, err := parse(t, rules, &rego.Options{Timeout: time.Hour}).Evaluate(ctx, callgate.Call{Tool: "t"}); !errors.Is(err, context.Canceled) {
				t.Errorf("cancelled: got %v", err)
			}
		})
	}
	t.Run("built-in that cannot be interrupted", func(t *testing.T) {
		_, err := parse(t, "allow if stuck()", &rego.Options{Timeout: 10 * time.Millisecond}).Evaluate(t.Context(), callgate.Call{Tool: "t"})
		unstick <- struct{}{}
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("by default, and for Visible", func(t *testing.T) {
		policy, err := rego.Parse("p.rego", []byte("package callgate\nallow := true\nhide if "+endless), nil)
		must(t, err)
		visible, err := policy.Visible(t.Context(), callgate.Call{Tool: "t"})
		if visible || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, %v", visible, err)
		}
	})
}

func TestAPanicIsAnError(t *testing.T) {
	if _, err := parse(t, "allow if crash()", nil).Evaluate(t.Context(), callgate.Call{Tool: "t"}); !strings.Contains(fmt.Sprint(err), "boom") {
		t.Errorf("got %v", err)
	}
}

func TestOutsideBuiltinsAreOffUnlessAskedFor(t *testing.T) {
	var requests atomic.Int32
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, "{}")
	}))
	defer web.Close()
	t.Setenv("CALLGATE_TEST_STAGE", "prod")

	for name, condition := range map[string]string{
		"http.send":          fmt.Sprintf(`http.send({"method": "GET", "url": %q}).status_code == 200`, web.URL),
		"net.lookup_ip_addr": `"127.0.0.1" in net.lookup_ip_addr("127.0.0.1")`,
		"opa.runtime":        `opa.runtime().env.CALLGATE_TEST_STAGE == "prod"`,
		"json.match_schema":  `json.match_schema(input.args, {"type": "object"})[0]`,
		"json.verify_schema": fmt.Sprintf(`not json.verify_schema({"$ref": %q})[0]`, web.URL),
	} {
		_, err := rego.Parse("policy.rego", []byte("package callgate\nallow if "+condition), nil)
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "policy.rego:2:") || !strings.Contains(text, name) || !strings.Contains(text, "AllowBuiltins") {
			t.Errorf("%s: got %v", name, err)
		}
		opts := &rego.Options{AllowBuiltins: []string{name}, Timeout: time.Minute}
		policytest.Run(t, parse(t, "allow if "+condition, opts), nil, step{Tool: "t", Want: callgate.Allowed})
	}

	// Nor can one stand in for another function.
	mock := fmt.Sprintf("package callgate\nf(x) := x\nallow if f({\"method\": \"GET\", \"url\": %q}) with f as http.send", web.URL)
	if _, err := rego.Parse("policy.rego", []byte(mock), nil); err == nil {
		t.Error("http.send loaded as a mock")
	}
	if requests.Load() != 1 {
		t.Errorf("%d requests, want only that of http.send", requests.Load())
	}
}

func TestTimeIsTheGuards(t *testing.T) {
	policy := parse(t, `
		allow if time.clock(time.now_ns())[0] < 17
		hide if time.weekday(time.now_ns()) == "Tuesday"
	`, nil)
	policytest.Run(t, policy, nil,
		step{Tool: "t", Want: callgate.Allowed},
		step{Tool: "t", After: 5 * time.Hour, Want: callgate.Denied},
		step{Tool: "t", After: 7 * time.Hour, Want: callgate.Hidden},
	)
	for day, want := range map[int]bool{7: true, 8: false} {
		guard := quietGuard(policy, callgate.Options{Now: func() time.Time { return time.Date(2030, 1, day, 0, 0, 0, 0, time.UTC) }})
		if visible, err := guard.Visible(t.Context(), "", callgate.Call{Tool: "t"}); err != nil || visible[0] != want {
			t.Errorf("January %d: visible is %v, %v", day, visible, err)
		}
	}
}

func TestPrintNeverReachesStdout(t *testing.T) {
	stdout, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer stdout.Close()
	defer func(original *os.File) { os.Stdout = original }(os.Stdout)
	os.Stdout = stdout

	var log bytes.Buffer
	for _, opts := range []*rego.Options{nil, {Logger: slog.New(slog.NewTextHandler(&log, nil))}} {
		policytest.Run(t, parse(t, `allow if { print("saw", input.tool, input.nothing) }`, opts), nil, step{Tool: "t", Want: callgate.Allowed})
	}
	if written, err := os.ReadFile(stdout.Name()); err != nil || len(written) > 0 {
		t.Errorf("stdout has %q, %v", written, err)
	}
	if want := `at=policy.rego:2 text="saw t <undefined>"`; strings.Count(log.String(), want) != 1 {
		t.Errorf("the log has %q, want %q", &log, want)
	}
}
