package gosdk_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
)

// These pin what docs/go-sdk.md says that the SDK does out of the guard's reach.

func TestTheSDKRoundsLargeIntegersForATypedHandler(t *testing.T) {
	type input struct {
		ID int64 `json:"id"`
	}
	s := guarded(callgate.New(parse(t, allowAll), nil))
	got := make(chan int64, 1)
	mcp.AddTool(s, &mcp.Tool{Name: "get"}, func(_ context.Context, _ *mcp.CallToolRequest, in input) (*mcp.CallToolResult, input, error) {
		got <- in.ID
		return nil, in, nil
	})
	call(t, pipeTo(t, s), "get", `{"id":9007199254740993}`, callgate.Allowed)
	if id := <-got; id != 9007199254740992 {
		t.Errorf("the handler got %d", id)
	}
}

func TestTheSDKRevealsAHiddenToolWithAHeaderParameter(t *testing.T) {
	s := guarded(callgate.New(parse(t, `"default": "allow", "hide": ["secret"]`), nil))
	schema := json.RawMessage(`{"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}`)
	s.AddTool(&mcp.Tool{Name: "secret", InputSchema: schema}, nil)
	c := logIn(t, "stateless", s, &login{info: auth.TokenInfo{UserID: "alice"}}, nil)
	_, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "secret", Arguments: map[string]any{"region": "eu"}})
	if err == nil || !strings.Contains(err.Error(), "Mcp-Param-Region") {
		t.Errorf("the error is %v", err)
	}
}

func TestAQuestionThatHTTPCannotCarryIsRefused(t *testing.T) {
	s := guarded(callgate.New(parse(t, `"default": "allow", "tools": {"pay": {"action": "require_approval"}}`), &callgate.Options{Logger: quiet}), "pay")
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, &mcp.StreamableHTTPOptions{JSONResponse: true}))
	defer web.Close()
	client := mcp.NewClient(implementation, &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}, nil
	}})
	c, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: web.URL, DisableStandaloneSSE: true}, nil)
	must(t, err)
	defer c.Close()
	call(t, c, "pay", `{}`, callgate.Unapproved)
}
