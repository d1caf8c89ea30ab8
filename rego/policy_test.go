package rego_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/policytest"
	"github.com/callgate/callgate/rego"
)

type step = policytest.Step

// parse compiles rules in package callgate. Their first line is line 2.
func parse(t testing.TB, rules string, opts *rego.Options) *rego.Policy {
	t.Helper()
	patient := *cmp.Or(opts, &rego.Options{})
	patient.Timeout = cmp.Or(patient.Timeout, time.Minute) // a busy machine can stall a test for a second
	policy, err := rego.Parse("policy.rego", []byte("package callgate\n"+rules), &patient)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func decode(t testing.TB, text string) (object map[string]any) {
	t.Helper()
	if text != "" {
		if err := json.Unmarshal([]byte(text), &object); err != nil {
			t.Fatal(err)
		}
	}
	return object
}

func quietGuard(e callgate.Evaluator, opts callgate.Options) *callgate.Guard {
	opts.Logger, opts.Store = slog.New(slog.DiscardHandler), callgate.NewMemoryStore(nil)
	return callgate.New(e, &opts)
}

// do sends a call through a guard, and returns its refusal or one that says Allowed.
func do(ctx context.Context, guard *callgate.Guard, call callgate.Call) *callgate.Refusal {
	err := guard.Do(ctx, call, func(context.Context) error { return nil })
	if refusal, ok := errors.AsType[*callgate.Refusal](err); ok {
		return refusal
	}
	return &callgate.Refusal{Outcome: callgate.Allowed}
}

func TestRules(t *testing.T) {
	policy := parse(t, `
		allow if input.tool in {"charge", "secret"}
		hide if { input.tool == "secret"; not input.caller.claims.admin }
		deny contains "Too much." if input.args.amount > 500
		deny contains "no rubles" if input.args.currency == "rub"
		deny contains "not for bob" if input.caller.grant == "bob"
		ask contains "Over 100." if input.args.amount > 100
		limits contains {"counter": "spend", "window": "day", "max": 300, "increment_from": "args.amount", "refund": true} if input.tool == "charge"
	`, nil)
	policytest.Run(t, policy, nil,
		step{Tool: "other", Want: callgate.Denied, Rule: "data.callgate.allow"},
		step{Tool: "secret", Want: callgate.Hidden, Rule: "data.callgate.hide"},
		step{Tool: "secret", Claims: map[string]any{"admin": nil}, Want: callgate.Hidden},
		step{Tool: "secret", Claims: map[string]any{"admin": true}, Want: callgate.Allowed},
		step{Tool: "charge", RawArgs: `{"amount": 501}`, Approve: true, Want: callgate.Denied, Rule: "data.callgate.deny", Reason: "Too much."},
		step{Tool: "charge", RawArgs: `{"amount": 501, "currency": "rub"}`, Grant: "bob", Want: callgate.Denied, Reason: "Too much. no rubles; not for bob"},
		step{Tool: "charge", RawArgs: `{"amount": 200}`, Want: callgate.Unapproved, Rule: "data.callgate.ask", Reason: "Over 100."},
		step{Tool: "charge", RawArgs: `{"amount": 200}`, Approve: true, Want: callgate.Allowed},
		step{Tool: "charge", RawArgs: `{"amount": 100}`, Fail: true, Times: 3, Want: callgate.Allowed},
		step{Tool: "charge", RawArgs: `{"amount": 100}`, Want: callgate.Allowed},
		step{Tool: "charge", RawArgs: `{"amount": 1}`, Want: callgate.Limited, Rule: "data.callgate.limits/spend", RetryAfter: 12 * time.Hour},
		step{Tool: "charge", Want: callgate.Denied, Rule: "data.callgate.limits/spend"},
		step{Tool: "charge", RawArgs: `{"amount": 1}`, Grant: "carol", Want: callgate.Allowed},
	)
}

func TestFailsClosed(t *testing.T) {
	const allow = "allow := true\n"
	for name, c := range map[string]struct {
		rules string
		want  callgate.Outcome
		cause string
	}{
		"undefined allow":        {`allow if input.nothing`, callgate.Denied, ""},
		"allow is a string":      {`allow := "true"`, callgate.Denied, ""},
		"allow is a number":      {`allow := 1`, callgate.Denied, ""},
		"allow is a set":         {`allow contains true`, callgate.Denied, ""},
		"allow is an object":     {`allow.now := true`, callgate.Denied, ""},
		"empty message":          {allow + `deny contains ""`, callgate.Denied, ""},
		"deny as an array":       {allow + `deny := ["no"]`, callgate.Denied, ""},
		"deny is a boolean":      {allow + `deny if input.tool`, callgate.Error, "data.callgate.deny must be a set, not a boolean"},
		"deny is false":          {allow + `default deny := false`, callgate.Error, "write `deny contains"},
		"deny is an object":      {allow + `deny[m] if { m := "no"; input.nothing }`, callgate.Error, "must be a set, not an object"},
		"deny holds a number":    {allow + `deny contains 1`, callgate.Error, "deny[_] must be a string"},
		"ask is a string":        {allow + `ask := "sure?"`, callgate.Error, "ask must be a set"},
		"hide is a string":       {allow + `hide := "yes"`, callgate.Error, "hide must be a boolean"},
		"hide orders two types":  {allow + `hide if input.tool < 3`, callgate.Error, "compare a string with a number"},
		"hide fails":             {allow + `hide if to_number(input.tool) == 1`, callgate.Error, "to_number"},
		"conflict":               {allow + `allow := false if input.tool`, callgate.Error, "eval_conflict_error"},
		"error in deny":          {allow + `deny contains "no" if to_number(input.tool) > 1`, callgate.Error, "policy.rego:3: eval_builtin_error"},
		"error under not":        {`allow if not regex.match("(", input.tool)`, callgate.Error, "regex.match"},
		"error beside a success": {`allow if { some x in ["x", "1"]; to_number(x) == 1 }`, callgate.Error, "to_number"},
		"error in limits":        {allow + `limits contains {"counter": "c", "window": 60, "max": 1 / count(input.args)}`, callgate.Error, "divide by zero"},
		"limits is one object":   {allow + `limits := {"counter": "c", "window": 60, "max": 1}`, callgate.Error, "limits must be a set"},
		"limit is a string":      {allow + `limits := ["10/minute"]`, callgate.Error, "limits[_] must be an object"},
		"misspelt window":        {allow + `limits := [{"counter": "c", "window": "minuet", "max": 1}]`, callgate.Error, `did you mean "minute"?`},
		"misspelt key":           {allow + `limits := [{"counter": "c", "window": 60, "max": 1, "incremnt": 5}]`, callgate.Error, `did you mean "increment"?`},
		"negative cost":          {allow + `limits := [{"counter": "c", "window": 60, "max": 1, "increment": -1}]`, callgate.Error, "must be from 0"},
	} {
		t.Run(name, func(t *testing.T) {
			got := do(t.Context(), quietGuard(parse(t, c.rules, nil), callgate.Options{}), callgate.Call{Tool: "t"})
			if got.Outcome != c.want || !strings.Contains(fmt.Sprint(got.Unwrap()), c.cause) {
				t.Errorf("got %s (%v), want %s (%s)", got.Outcome, got.Unwrap(), c.want, c.cause)
			}
			if c.cause != "" && strings.Contains(got.Error(), c.cause) {
				t.Errorf("the client is told the cause: %v", got)
			}
		})
	}
}

func TestInput(t *testing.T) {
	policy := parse(t, `allow if input == {
		"tool": "t",
		"args": {"n": 1, "list": ["a", null], "object": {}},
		"caller": {"grant": "alice", "session": "s1", "claims": {"groups": ["ops"], "level": 3}},
		"annotations": {"readOnlyHint": true},
	}`, nil)
	d, err := policy.Evaluate(t.Context(), callgate.Call{
		Tool:        "t",
		RawArgs:     json.RawMessage(`{"n": 1.0, "gone": null, "list": ["a", null], "object": {"gone": null}}`),
		Caller:      callgate.Caller{Grant: "alice", Session: "s1", Claims: map[string]any{"groups": []string{"ops"}, "level": uint8(3)}},
		Annotations: map[string]any{"readOnlyHint": new(true), "title": nil},
	})
	if d.Outcome != callgate.Allowed {
		t.Errorf("got %+v, %v", d, err)
	}
}

func TestHideHasNoArgumentsAndAgreesWithVisible(t *testing.T) {
	policy := parse(t, `
		allow := true
		has_args if input.args
		hide if input.args.x
		hide if { input.tool == "secret"; not has_args }
		hide if input.annotations.destructiveHint
		deny contains "unreachable" if not has_args
		deny contains "broken" if { input.tool == "secret"; to_number(input.tool) }
	`, nil)
	for _, c := range []struct {
		call callgate.Call
		want callgate.Outcome
	}{
		{callgate.Call{Tool: "open", RawArgs: []byte(`{"x": true}`)}, callgate.Allowed},
		{callgate.Call{Tool: "open", Annotations: map[string]any{"destructiveHint": true}}, callgate.Hidden},
		{callgate.Call{Tool: "secret", RawArgs: []byte(`{"x": false}`)}, callgate.Hidden},
		{callgate.Call{Tool: "secret", RawArgs: []byte(`{"x": 1, "x": 2}`)}, callgate.Hidden},
		{callgate.Call{Tool: "secret", RawArgs: []byte(`[]`)}, callgate.Hidden},
	} {
		d, err := policy.Evaluate(t.Context(), c.call)
		visible, visibleErr := policy.Visible(t.Context(), c.call)
		if d.Outcome != c.want || visible != (c.want != callgate.Hidden) || errors.Join(err, visibleErr) != nil {
			t.Errorf("%s %s: got %s (%v) and visible %v (%v), want %s", c.call.Tool, c.call.RawArgs, d.Outcome, err, visible, visibleErr, c.want)
		}
	}
}

func TestNameAndPackage(t *testing.T) {
	load := func(name string) callgate.Evaluator {
		src := `package acme.tools
			allow := true
			limits := [{"counter": "c", "window": "day", "max": 1, "scope": "policy"}]`
		policy, err := rego.Parse("policy.rego", []byte(src), &rego.Options{Package: "acme.tools", Name: name})
		if err != nil {
			t.Fatal(err)
		}
		return policy
	}
	var names []string
	opts := &policytest.Options{Observe: func(_ context.Context, e callgate.Event) { names = append(names, e.Policy) }}
	policytest.Run(t, callgate.ByGrant(map[string]callgate.Evaluator{"a": load("red"), "b": load("red"), "c": load("blue")}), opts,
		step{Tool: "t", Grant: "a", Want: callgate.Allowed},
		step{Tool: "t", Grant: "b", Want: callgate.Limited, Rule: "data.acme.tools.limits/c"},
		step{Tool: "t", Grant: "c", Want: callgate.Allowed},
	)
	if got := strings.Join(names, " "); got != "red red blue" {
		t.Errorf("events name the policies %q", got)
	}
}

func TestThroughAClient(t *testing.T) {
	policy := parse(t, `
		allow if input.args.timeout <= 60
		hide if not input.annotations.readOnlyHint
	`, nil)
	s := server.NewMCPServer("test", "1", callgate.New(policy, nil).Install)
	echo := func(_ context.Context, r mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var bound struct{ Timeout int }
		err := r.BindArguments(&bound)
		return mcp.NewToolResultText(fmt.Sprint(r.GetInt("timeout", -1), bound.Timeout)), err
	}
	s.AddTool(mcp.NewTool("search", mcp.WithReadOnlyHintAnnotation(true), mcp.WithNumber("timeout", mcp.DefaultNumber(30))), echo)
	s.AddTool(mcp.NewTool("erase"), echo)

	c, err := client.NewInProcessClient(s)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if _, err := c.Initialize(t.Context(), mcp.InitializeRequest{}); err != nil {
		t.Fatal(err)
	}
	list, err := c.ListTools(t.Context(), mcp.ListToolsRequest{})
	if err != nil || len(list.Tools) != 1 || list.Tools[0].Name != "search" {
		t.Errorf("tools/list: %+v, %v", list, err)
	}
	call := func(tool, args string) (*mcp.CallToolResult, error) {
		return c.CallTool(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)}})
	}
	if _, err := call("erase", `{"timeout": 1}`); err == nil {
		t.Error("a hidden tool answered")
	}
	for args, want := range map[string]string{
		`{}`: "30 30", `{"timeout": null}`: "30 30", `{"timeout": 5}`: "5 5",
		`{"timeout": 61}`: "does not allow", `{"Timeout": 99}`: "letter case", `{"timeout": true}`: "type",
	} {
		if result, err := call("search", args); err != nil || !strings.Contains(mcp.GetTextFromContent(result.Content[0]), want) {
			t.Errorf("%s: got %+v, %v; want %q", args, result, err, want)
		}
	}
}

func TestParallelCallsKeepOneLimit(t *testing.T) {
	policy, err := rego.LoadFS(files{
		"main.rego": `package callgate
			allow if { some user, _ in data.users; user == input.caller.grant; json.marshal(data.users) != "" }
			deny contains "odd" if input.args.n % 2 == 1
			limits contains {"counter": "calls", "window": "day", "max": data.users[input.caller.grant].max}
			limits contains {"counter": sprintf("n%d", [input.args.n]), "window": "day", "max": 100}`,
		"data.json": `{"users": {"bob": {"max": 1}, "alice": {"max": 150}}}`,
	}.fs(), ".", &rego.Options{Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	guard := quietGuard(policy, callgate.Options{Now: func() time.Time { return time.Unix(0, 0) }})
	var allowed atomic.Int32
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for n := range 100 {
				got := do(t.Context(), guard, callgate.Call{Tool: "t", Args: map[string]any{"n": n}, Caller: callgate.Caller{Grant: "alice"}})
				if got.Outcome == callgate.Allowed {
					allowed.Add(1)
				}
				if (got.Outcome == callgate.Denied) != (n%2 == 1) || got.Outcome == callgate.Error {
					t.Errorf("n = %d: %v (%v)", n, got, got.Unwrap())
				}
			}
		})
	}
	wg.Wait()
	if allowed.Load() != 150 {
		t.Errorf("%d calls were allowed, want 150", allowed.Load())
	}
}

// BenchmarkRegoMemory in bench/ does the same over a million calls.
func TestMemoryStaysFlat(t *testing.T) {
	policy := parse(t, `
		allow if regex.match(substring(input.args.id, 0, 6), input.args.id)
		limits := [{"counter": substring(input.args.id, 0, 6), "window": "day", "max": 1}]
	`, &rego.Options{Timeout: time.Minute})
	before := liveHeap()
	for n := range 8000 {
		id := strconv.Itoa(100_000+n) + strings.Repeat("x", 8<<10)
		d, err := policy.Evaluate(t.Context(), callgate.Call{Tool: id[:8], Args: map[string]any{"id": id}})
		if err != nil || d.Outcome != callgate.Allowed || d.Limits[0].Counter != id[:6] {
			t.Fatal(d, err)
		}
	}
	if grown := liveHeap() - before; grown > 4<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	runtime.KeepAlive(policy)
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
