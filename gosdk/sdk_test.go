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
	"github.com/callgate/callgate/internal/test/testenv"
)

// These pin what the package's comment says that the SDK does out of the guard's reach.

// The SDK's v1.8 rounds such an integer for a typed handler, and v1.9 does not.
func TestATypedHandlerGetsALargeIntegerAsTheSDKGivesIt(t *testing.T) {
	type input struct {
		ID int64 `json:"id"`
	}
	idOn := func(s *mcp.Server) int64 {
		got := make(chan int64, 1)
		mcp.AddTool(s, &mcp.Tool{Name: "get"}, func(_ context.Context, _ *mcp.CallToolRequest, in input) (*mcp.CallToolResult, input, error) {
			got <- in.ID
			return nil, in, nil
		})
		call(t, pipeTo(t, s), "get", `{"id":9007199254740993}`, callgate.Allowed)
		return <-got
	}
	policy := parse(t, `"default": "allow", "all_tools": {"require": [{"conditions": [{"path": "args.id", "op": "eq", "value": 9007199254740993}]}]}`)
	if got, want := idOn(guarded(callgate.New(policy, nil))), idOn(mcp.NewServer(implementation, nil)); got != want {
		t.Errorf("the handler got %d, and without the guard %d", got, want)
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
	c, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: web.URL, HTTPClient: testenv.HTTP, DisableStandaloneSSE: true}, nil)
	must(t, err)
	defer c.Close()
	call(t, c, "pay", `{}`, callgate.Unapproved)
}
