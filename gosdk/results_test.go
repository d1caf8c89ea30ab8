package gosdk_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
)

const (
	redactIDs  = `"result": {"redact": [{"regex": "EMP-[0-9]{6}"}]}`
	redactAll  = `"default": "allow", "all_tools": {` + redactIDs + `}`
	employeeID = "EMP-123456"
	large      = 9007199254740993 // a float64 would round it
)

// after adds middleware that shows f each result of this method, as the guard returns it.
func after(s *mcp.Server, method string, f func(mcp.Result)) {
	s.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, m string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, m, req)
			if m == method {
				f(result)
			}
			return result, err
		}
	})
}

// fullResult has text in each place that can hold some, beside a large integer.
func fullResult(text string) *mcp.CallToolResult {
	meta := func() mcp.Meta { return mcp.Meta{"id": large, "note": text} }
	return &mcp.CallToolResult{
		Meta:              meta(),
		StructuredContent: map[string]any{"id": large, "who": []any{text}},
		Content: []mcp.Content{
			&mcp.TextContent{Text: fmt.Sprintf(`{"id":%d,"who":%q}`, large, text), Meta: meta()},
			&mcp.ImageContent{MIMEType: "image/png", Data: []byte{1, 2, 3}, Meta: meta()},
			&mcp.AudioContent{MIMEType: "audio/wav", Data: []byte{4}, Meta: meta()},
			&mcp.ResourceLink{URI: "note://1", Name: text, Size: new(int64(large)), Meta: meta()},
			&mcp.EmbeddedResource{Meta: meta(), Resource: &mcp.ResourceContents{URI: "note://2", Text: text, Meta: meta()}},
		},
	}
}

func TestARedactedResultDiffersInNothingElse(t *testing.T) {
	eachProtocol(t, func(t *testing.T, version string) {
		sent := func(s *mcp.Server, text string) string {
			result := fullResult(text)
			addTool(s, "find", func(*mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) { return result, nil })
			u := newUser(t, s, version, mcp.ClientOptions{})
			u.received()
			call(t, u.ClientSession, "find", `{}`, callgate.Allowed)
			if got := result.Content[3].(*mcp.ResourceLink).Name; got != text {
				t.Errorf("the handler's own result was changed to %q", got)
			}
			return u.received()
		}
		g, events := observed(t, redactAll)
		if got, want := sent(guarded(g), employeeID), sent(mcp.NewServer(implementation, nil), "[redacted]"); got != want {
			t.Errorf("got  %swant %s", got, want)
		}
		if e := <-events; e.Redactions != 11 {
			t.Errorf("%d redactions", e.Redactions)
		}
	})
}

func TestLaterMiddlewareGetsTheHandlersResultOrOneOfItsType(t *testing.T) {
	s := guarded(callgate.New(parse(t, redactAll), nil))
	clean, seen := fullResult("nobody"), make(chan mcp.Result, 1)
	addTool(s, "clean", func(*mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) { return clean, nil })
	addTool(s, "find", func(*mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) { return textResult(employeeID), nil })
	after(s, "tools/call", func(result mcp.Result) { seen <- result })
	c := pipeTo(t, s)
	call(t, c, "clean", `{}`, callgate.Allowed)
	if got := <-seen; got != mcp.Result(clean) {
		t.Errorf("an unchanged result became %+v", got)
	}
	call(t, c, "find", `{}`, callgate.Allowed)
	if got := (<-seen).(*mcp.CallToolResult).Content[0].(*mcp.TextContent).Text; got != "[redacted]" {
		t.Errorf("the text is %q", got)
	}
}

func TestAHandlersErrorKeepsItsCodeAndData(t *testing.T) {
	coded := func(text string) error {
		return &jsonrpc.Error{Code: -31000, Message: "no " + text, Data: fmt.Appendf(nil, `{"id":%d,"who":%q}`, large, text)}
	}
	for name, c := range map[string]struct {
		make func(string) error
		code int
	}{
		"plain":   {errors.New, -32603},
		"coded":   {coded, -31000},
		"wrapped": {func(text string) error { return fmt.Errorf("finding %s: %w", text, coded(text)) }, -31000},
	} {
		t.Run(name, func(t *testing.T) {
			sent := func(s *mcp.Server, failure error) string {
				addTool(s, "fail", func(*mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) { return nil, failure })
				u := newUser(t, s, modern, mcp.ClientOptions{})
				u.received()
				_, _ = u.CallTool(t.Context(), &mcp.CallToolParams{Name: "fail"})
				return u.received()
			}
			for text, redacted := range map[string]string{employeeID: "[redacted]", "nobody": "nobody"} {
				g, events := observed(t, redactAll)
				failure := c.make(text)
				if got, want := sent(guarded(g), failure), sent(mcp.NewServer(implementation, nil), c.make(redacted)); got != want {
					t.Errorf("got  %swant %s", got, want)
				}
				reported := (<-events).HandlerErr
				if !errors.Is(reported, failure) || reported.(interface{ JSONRPCCode() int }).JSONRPCCode() != c.code {
					t.Errorf("the event has %#v", reported)
				}
			}
		})
	}
}

func TestAResultMustStillFitItsOutputSchema(t *testing.T) {
	type person struct {
		Name string `json:"name"`
		Age  int    `json:"age"`
	}
	s := guarded(callgate.New(parse(t, `"default": "deny", "tools": {
		"name": {"result": {"redact": [{"path": "result.name"}]}},
		"age": {"result": {"redact": [{"path": "result.age"}]}}}`), &callgate.Options{Logger: quiet}))
	for _, name := range []string{"name", "age"} {
		mcp.AddTool(s, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, person, error) {
			return nil, person{"Nobody Known", 4242}, nil
		})
	}
	u := newUser(t, s, modern, mcp.ClientOptions{})
	call(t, u.ClientSession, "name", `{}`, callgate.Allowed)
	wantText(t, u.received(), `"name":"[redacted]"`, "4242", "!Nobody")
	call(t, u.ClientSession, "age", `{}`, callgate.Withheld) // the schema requires the age
	wantText(t, u.received(), `"resultType":"complete"`, "!4242", "!Nobody", "!structuredContent")
}

func TestTheLastOfSeveralRoundsIsInspected(t *testing.T) {
	eachProtocol(t, func(t *testing.T, version string) {
		s := guarded(callgate.New(parse(t, `"default": "deny", "tools": {"find": {"action": "require_approval", "rate_limit": "1/hour", `+redactIDs+`}}`), nil))
		addTool(s, "find", func(p *mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) {
			if p.RequestState != "asked" {
				return &mcp.CallToolResult{RequestState: "asked", InputRequests: areYouSure}, nil
			}
			return textResult("found " + employeeID), nil
		})
		u := newUser(t, s, version, mcp.ClientOptions{})
		if got := call(t, u.ClientSession, "find", `{}`, callgate.Allowed); got != "found [redacted]" || u.asked.Load() != 2 {
			t.Errorf("got %q after %d questions", got, u.asked.Load())
		}
	})
}

var areYouSure = mcp.InputRequestMap{"sure": &mcp.ElicitParams{
	Message:         "Are you sure?",
	RequestedSchema: json.RawMessage(`{"type": "object", "properties": {"approve": {"type": "boolean"}}}`),
}}

func TestAResultThatCannotBeEncodedIsAnError(t *testing.T) {
	s := guarded(callgate.New(parse(t, redactAll), nil))
	addTool(s, "nan", func(*mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{StructuredContent: map[string]any{employeeID: math.NaN()}}, nil
	})
	u := newUser(t, s, modern, mcp.ClientOptions{})
	_, _ = u.CallTool(t.Context(), &mcp.CallToolParams{Name: "nan"})
	wantText(t, u.received(), "cannot be encoded", "!"+employeeID)
}
