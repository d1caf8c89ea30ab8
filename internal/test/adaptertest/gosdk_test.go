package adaptertest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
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
	switch t.target {
	case callgate.TargetResource:
		s.AddResource(&mcp.Resource{Name: t.name, URI: t.name}, func(ctx context.Context, _ *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			o := t.handle(ctx, handled{})
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: t.name, Text: o.words()}}}, o.err
		})
	case callgate.TargetPrompt:
		s.AddPrompt(&mcp.Prompt{Name: t.name}, func(ctx context.Context, _ *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			o := t.handle(ctx, handled{})
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: o.words()}}}}, o.err
		})
	default:
		s.addTool(t)
	}
}

func (s goSDK) addTool(t tool) {
	definition := &mcp.Tool{
		Name: t.name, InputSchema: json.RawMessage(t.schema), OutputSchema: rawOr(t.outputSchema),
		Annotations: recode[*mcp.ToolAnnotations](json.RawMessage(t.annotations)),
	}
	s.AddTool(definition, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		p := req.Params
		switch o := t.handle(ctx, handled{args: string(p.Arguments), state: p.RequestState, answered: slices.Sorted(maps.Keys(p.InputResponses))}); {
		case o.err != nil:
			return nil, o.err
		case o.ask != "":
			asked := mcp.InputRequestMap{o.ask: &mcp.ElicitParams{Message: handlerQuestion, RequestedSchema: emptyForm}}
			return &mcp.CallToolResult{InputRequests: asked, RequestState: o.state}, nil
		case o.empty:
			return &mcp.CallToolResult{IsError: o.isError}, nil
		default:
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: o.words()}}, StructuredContent: rawOr(o.structured), IsError: o.isError}, nil
		}
	})
}

func (s goSDK) remove(name string) { s.RemoveTools(name) }

func (s goSDK) handler(via transport) http.Handler {
	verify := func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		return &auth.TokenInfo{UserID: callerNamed(token).Grant, Extra: callerNamed(token).Claims}, nil
	}
	h := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.Server }, &mcp.StreamableHTTPOptions{Stateless: via.stateless})
	verified := auth.RequireBearerToken(verify, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(h)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A verified token must name a user.
		if caller := callerNamed(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")); caller.Grant == "" {
			h.ServeHTTP(w, r.WithContext(callgate.WithCaller(r.Context(), caller)))
		} else {
			verified.ServeHTTP(w, r)
		}
	})
}

func (s goSDK) pipes(ctx context.Context) (io.ReadCloser, io.WriteCloser) {
	return servePipes(ctx, func(in io.Reader, out io.Writer) {
		_ = s.Run(ctx, &mcp.IOTransport{Reader: in.(io.ReadCloser), Writer: out.(io.WriteCloser)}) // it ends with the test
	})
}

func connectGoSDK(t *testing.T, via transport, s server, url string, u *user) connection {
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
	session, err := mcp.NewClient(goSDKName, options).Connect(t.Context(), dialGoSDK(t, via, s, url, u), &mcp.ClientSessionOptions{ProtocolVersion: via.version()})
	must(t, err)
	t.Cleanup(func() { session.Close() })
	if got := session.InitializeResult().ProtocolVersion; got != via.version() {
		t.Fatalf("the protocol is %s, want %s", got, via.version())
	}
	return goSDKConnection{session}
}

func dialGoSDK(t *testing.T, via transport, s server, url string, u *user) mcp.Transport {
	if via.http {
		return &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer(u.grant)}, DisableStandaloneSSE: u.noGET}
	}
	fromServer, toServer := s.pipes(callgate.WithCaller(t.Context(), callerNamed(u.grant)))
	return &mcp.IOTransport{Reader: io.NopCloser(fromServer), Writer: toServer}
}

type goSDKConnection struct{ *mcp.ClientSession }

func (c goSDKConnection) send(ctx context.Context, r request) (any, error) {
	switch r.target {
	case callgate.TargetResource:
		return goSDKResult(c.ReadResource(ctx, &mcp.ReadResourceParams{URI: r.tool}))
	case callgate.TargetPrompt:
		return goSDKResult(c.GetPrompt(ctx, &mcp.GetPromptParams{Name: r.tool, Arguments: recode[map[string]string](rawOr(r.args))}))
	}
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

func (c goSDKConnection) listOthers(ctx context.Context) (resources, prompts []string, _ error) {
	for resource, err := range c.Resources(ctx, nil) {
		if err != nil {
			return nil, nil, err
		}
		resources = append(resources, resource.URI)
	}
	for prompt, err := range c.Prompts(ctx, nil) {
		if err != nil {
			return nil, nil, err
		}
		prompts = append(prompts, prompt.Name)
	}
	return resources, prompts, nil
}

func goSDKResult(result any, err error) (any, error) {
	if err != nil {
		wire, _ := errors.AsType[*jsonrpc.Error](err)
		return nil, &rpcError{wire != nil && wire.Code == jsonrpc.CodeInvalidParams, err.Error()}
	}
	return result, nil
}
