package adaptertest

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/gosdk"
)

type goSDK struct{ *mcp.Server }

var goSDKName = &mcp.Implementation{Name: "suite", Version: "1"}

func newGoSDK(pageSize int, guards ...*callgate.Guard) server {
	s := mcp.NewServer(goSDKName, &mcp.ServerOptions{PageSize: pageSize})
	for _, g := range slices.Backward(guards) {
		gosdk.Install(g, s)
	}
	return goSDK{s}
}

func (s goSDK) add(t tool) {
	definition := &mcp.Tool{Name: t.name, InputSchema: json.RawMessage(t.schema), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: t.readOnly}}
	s.AddTool(definition, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		p := req.Params
		switch o := t.handle(ctx, handled{args: string(p.Arguments), state: p.RequestState, answered: slices.Sorted(maps.Keys(p.InputResponses))}); {
		case o.err != nil:
			return nil, o.err
		case o.ask != "":
			asked := mcp.InputRequestMap{o.ask: &mcp.ElicitParams{Message: handlerQuestion, RequestedSchema: emptyForm}}
			return &mcp.CallToolResult{InputRequests: asked, RequestState: o.state}, nil
		default:
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: handlerText}}, IsError: o.isError}, nil
		}
	})
}

func (s goSDK) remove(name string) { s.RemoveTools(name) }

func (s goSDK) handler(via transport) http.Handler {
	verify := func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		return &auth.TokenInfo{UserID: token, Extra: callerNamed(token).Claims}, nil
	}
	h := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.Server }, &mcp.StreamableHTTPOptions{Stateless: via.stateless})
	return auth.RequireBearerToken(verify, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(h)
}

func (s goSDK) connect(t *testing.T, via transport, url string, u *user) connection {
	options := &mcp.ClientOptions{MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: u.manual}}
	if u.answer != nil {
		options.ElicitationHandler = func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			a, err := u.ask(recode[question](req.Params))
			return &mcp.ElicitResult{Action: a.action, Content: maps.Clone(a.content)}, err
		}
	}
	if u.changes != nil {
		options.ToolListChangedHandler = func(context.Context, *mcp.ToolListChangedRequest) { u.hearOfChange() }
	}
	session, err := mcp.NewClient(goSDKName, options).Connect(t.Context(), s.dial(t, via, url, u), &mcp.ClientSessionOptions{ProtocolVersion: via.version()})
	must(t, err)
	t.Cleanup(func() { session.Close() })
	if got := session.InitializeResult().ProtocolVersion; got != via.version() {
		t.Fatalf("the protocol is %s, want %s", got, via.version())
	}
	return goSDKConnection{session}
}

func (s goSDK) dial(t *testing.T, via transport, url string, u *user) mcp.Transport {
	if via.http {
		return &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer(u.grant)}, DisableStandaloneSSE: u.noGET}
	}
	// These speak JSON lines over a pipe, as stdio does.
	near, far := mcp.NewInMemoryTransports()
	_, err := s.Connect(callgate.WithCaller(t.Context(), callerNamed(u.grant)), far, nil)
	must(t, err)
	return near
}

type goSDKConnection struct{ *mcp.ClientSession }

func (c goSDKConnection) callTool(ctx context.Context, r request) (any, error) {
	params := &mcp.CallToolParams{Name: r.tool, RequestState: r.state, InputResponses: mcp.InputResponseMap{}}
	if r.args != "" {
		params.Arguments = json.RawMessage(r.args)
	}
	for id, a := range r.answers {
		params.InputResponses[id] = &mcp.ElicitResult{Action: a.action, Content: a.content}
	}
	return goSDKResult(c.CallTool(ctx, params))
}

func (c goSDKConnection) listTools(ctx context.Context, cursor string) (any, error) {
	return goSDKResult(c.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor}))
}

func goSDKResult(result any, err error) (any, error) {
	if err != nil {
		wire, _ := errors.AsType[*jsonrpc.Error](err)
		return nil, &rpcError{wire != nil && wire.Code == jsonrpc.CodeInvalidParams, err.Error()}
	}
	return result, nil
}
