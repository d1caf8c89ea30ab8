package callgate_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
)

const (
	staffID   = "EMP-123456"
	redactIDs = `{"result": {"redact": [{"regex": "EMP-[0-9]{6}"}]}}`
)

// send makes any request, and returns the result or the error as the client gets it.
func send(t *testing.T, c *client.Client, method, params string) string {
	t.Helper()
	response, err := c.GetTransport().SendRequest(t.Context(), transport.JSONRPCRequest{JSONRPC: "2.0", ID: newRequestID(), Method: method, Params: json.RawMessage(params)})
	if err != nil {
		t.Fatal(err)
	}
	if response.Error != nil {
		text, _ := json.Marshal(response.Error)
		return "error " + string(text)
	}
	return string(response.Result)
}

func wantRedacted(t *testing.T, reply string, shows ...string) {
	t.Helper()
	for _, text := range append(shows, "[redacted]") {
		if !strings.Contains(reply, text) || strings.Contains(reply, staffID) {
			t.Errorf("want a redacted reply with %s, got %s", text, reply)
		}
	}
}

type codedError struct{}

func (codedError) Error() string { return "inner " + staffID }

func (codedError) JSONRPCError() mcp.JSONRPCError {
	return mcp.NewJSONRPCError(mcp.RequestId{}, 4711, "no "+staffID, map[string]any{"who": staffID})
}

func TestNoPartOfAResultEscapes(t *testing.T) {
	type outcome = func() (*mcp.CallToolResult, error)
	for name, c := range map[string]struct {
		handle outcome
		shows  string
	}{
		"structured": {func() (*mcp.CallToolResult, error) {
			return mcp.NewToolResultStructuredOnly(map[string]any{"id": staffID, "n": int64(9007199254740993)}), nil
		}, "9007199254740993"},
		"embedded": {func() (*mcp.CallToolResult, error) {
			return mcp.NewToolResultResource("see", mcp.TextResourceContents{URI: "db://x", Text: staffID}), nil
		}, "db://x"},
		"error":       {func() (*mcp.CallToolResult, error) { return nil, errors.New("no " + staffID) }, "no "},
		"coded error": {func() (*mcp.CallToolResult, error) { return nil, server.NewHandlerError(codedError{}) }, ""},
		"panic":       {func() (*mcp.CallToolResult, error) { panic(staffID) }, "panic"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(parse(t, `{"version": "1", "default": "allow", "all_tools": `+redactIDs+`}`), callgate.Options{})
			s := server.NewMCPServer("test", "1", server.WithTaskCapabilities(true, true, true), server.WithRecovery(), f.Install)
			s.AddTool(mcp.NewTool("t", mcp.WithTaskSupport(mcp.TaskSupportOptional)), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) { return c.handle() })
			s.AddTaskTools(f.TaskTool(mcp.NewTool("task", mcp.WithTaskSupport(mcp.TaskSupportRequired)), func(context.Context, mcp.CallToolRequest) (*mcp.CreateTaskResult, error) {
				result, err := c.handle()
				if err != nil {
					return nil, err
				}
				return &mcp.CreateTaskResult{Content: result.Content, StructuredContent: result.StructuredContent}, nil
			}))
			conn := transports["stdio"](t, s, nil)
			reply := send(t, conn, "tools/call", `{"name": "t"}`)
			wantRedacted(t, reply, c.shows)
			if name == "coded error" && !strings.Contains(reply, `4711`) {
				t.Errorf("the error lost its code: %s", reply)
			}
			for _, tool := range []string{"t", "task"} {
				var created struct{ Task mcp.Task }
				if err := json.Unmarshal([]byte(send(t, conn, "tools/call", `{"name": "`+tool+`", "task": {}}`)), &created); err != nil {
					t.Fatal(err)
				}
				id := fmt.Sprintf(`{"taskId": %q}`, created.Task.TaskId)
				wantRedacted(t, send(t, conn, "tasks/result", id)+send(t, conn, "tasks/get", id), c.shows)
			}
		})
	}
}

func TestContentBesideARequestForInputDoesNotEscape(t *testing.T) {
	for _, rules := range []string{`"deny_if": [{"conditions": [{"path": "result.id", "op": "exists", "value": true}]}]`, `"redact": [{"path": "result.id"}]`} {
		g := callgate.New(policyFor(t, `{"result": {`+rules+`}}`), nil)
		for content, withheld := range map[string]bool{`[]`: false, `[{"type": "text", "text": "` + staffID + `"}]`: true} {
			_, refusal := g.Serve(t.Context(), callT, adapter.Request{}, func(context.Context, adapter.Admission) adapter.Result {
				return adapter.Result{NeedsInput: true, Output: `{"resultType": "input_required", "requestState": "1", "content": ` + content + `}`}
			})
			if (refusal != nil) != withheld {
				t.Errorf("%s with the content %s: %+v", rules, content, refusal)
			}
		}
	}
}

func TestResultRulesInEveryArrangement(t *testing.T) {
	for name, e := range arrangements(t, policyFor(t, redactIDs)) {
		t.Run(name, func(t *testing.T) {
			f := newFixture(e, callgate.Options{})
			got, err := callgate.DoValue(t.Context(), f.Guard, callT, func(context.Context) (string, error) { return "a " + staffID, nil })
			if e := f.events[0]; got != "a [redacted]" || err != nil || e.Redactions != 1 || fmt.Sprint(e.ChangedBy) != "[/tools/t/result/redact/0]" {
				t.Errorf("got %q, %v, and the event %+v", got, err, e)
			}
			wantDo(t, f, callT, callgate.Error) // it has no result to show
		})
	}
}

func doValue[T any](t *testing.T, g *callgate.Guard, value T, err error) string {
	got, err := callgate.DoValue(t.Context(), g, callT, func(context.Context) (T, error) { return value, err })
	return fmt.Sprintf("%s %v", any(got), err)
}

func TestDoValue(t *testing.T) {
	type person struct{ ID string }
	g := callgate.New(policyFor(t, redactIDs), nil)
	for _, c := range [][2]string{
		{doValue(t, g, []byte(staffID), nil), "[redacted] <nil>"},
		{doValue(t, g, person{staffID}, nil), "{[redacted]} <nil>"},
		{doValue(t, g, []string{"a", staffID}, nil), "[a [redacted]] <nil>"},
		{doValue[any](t, g, `{"id": "`+staffID+`"}`, nil), `{"id": "[redacted]"} <nil>`},
		{doValue(t, g, callgate.Kind(staffID), nil), "[redacted] <nil>"},
		{doValue(t, g, staffID, errors.New("no "+staffID)), " no [redacted]"},
		{doValue(t, g, staffID, errors.New("no")), " no"},
		{doValue(t, callgate.New(allowAll(t), nil), staffID, errors.New("no")), staffID + " no"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
	if got := doValue(t, g, make(chan int), nil); !strings.Contains(got, "withheld") {
		t.Errorf("a value without JSON gave %s", got)
	}
}

func TestAScannerOfOnesOwn(t *testing.T) {
	policy := policyFor(t, `{"deny_if": [{"conditions": [{"path": "args", "op": "detect", "value": "secrets"}]}], "result": {"redact": [{"detect": "secrets"}]}}`)
	f := newFixture(policy, callgate.Options{FindSecrets: func(_ context.Context, text string) ([][]int, error) {
		switch text {
		case "fail":
			return nil, errors.New("hunter2")
		case "panic":
			panic("hunter2")
		}
		return regexp.MustCompile(staffID).FindAllStringIndex(text, -1), nil
	}})
	if got := doValue(t, f.Guard, "a "+staffID, nil); got != "a [redacted] <nil>" {
		t.Errorf("got %s", got)
	}
	for _, text := range []string{"fail", "panic"} {
		if got := doValue(t, f.Guard, text, nil); !strings.Contains(got, "did run") || strings.Contains(got, "hunter2") {
			t.Errorf("got %s", got)
		}
	}
	for _, text := range []string{staffID, "fail", "panic"} {
		serve(t, f.Guard, mail("t", text), adapter.Request{}, "")
	}
	f.wantOutcomes(t, "allowed withheld withheld denied denied error")
}

func TestADryRunChangesNoResult(t *testing.T) {
	f := newFixture(policyFor(t, `{"result": {"redact": [{"regex": "EMP-[0-9]{6}"}], "deny_if": [{"conditions": [{"path": "result", "op": "eq", "value": "x"}]}]}}`), callgate.Options{DryRun: true})
	for _, text := range []string{staffID, "x"} {
		if got := doValue(t, f.Guard, text, nil); got != text+" <nil>" {
			t.Errorf("got %s", got)
		}
	}
	wantDo(t, f, callT, callgate.Allowed)
	f.wantOutcomes(t, "allowed withheld error")
	if f.events[0].Redactions != 1 {
		t.Errorf("the event is %+v", f.events[0])
	}
}

// agreeing answers yes, and keeps the _meta of the last question.
type agreeing struct{ meta chan *mcp.Meta }

func (a agreeing) Elicit(_ context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	a.meta <- req.Params.Meta
	return &mcp.ElicitationResult{ElicitationResponse: mcp.ElicitationResponse{Action: "accept", Content: map[string]any{"approve": true}}}, nil
}

func TestAQuestionInATaskNamesIt(t *testing.T) {
	var ran runs
	s := server.NewMCPServer("test", "1", server.WithTaskCapabilities(true, true, true), callgate.New(policyFor(t, `{"action": "require_approval"}`), nil).Install)
	s.AddTool(mcp.NewTool("t", mcp.WithTaskSupport(mcp.TaskSupportOptional)), ran.handle)
	user := agreeing{make(chan *mcp.Meta, 1)}
	c := overStdio(legacy, client.WithElicitationHandler(user))(t, s, nil)
	created := send(t, c, "tools/call", `{"name": "t", "task": {}}`)
	related, _ := (<-user.meta).AdditionalFields[mcp.RelatedTaskMetaKey].(map[string]any)
	if id, _ := related["taskId"].(string); id == "" || !strings.Contains(created, id) {
		t.Fatalf("the question names %v, and the task is %s", related, created)
	}
	send(t, c, "tasks/result", fmt.Sprintf(`{"taskId": %q}`, related["taskId"]))
	ran.want(t, 1)
}
