package adaptertest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	mcpclient "github.com/mark3labs/mcp-go/client"
	mcptransport "github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
)

type mcpGo struct{ *mcpserver.MCPServer }

func newMCPGo(pageSize int, guards ...*callgate.Guard) server {
	options := []mcpserver.ServerOption{mcpserver.WithToolCapabilities(true)}
	if pageSize > 0 {
		options = append(options, mcpserver.WithPaginationLimit(pageSize))
	}
	for _, g := range guards {
		options = append(options, g.Install)
	}
	return mcpGo{mcpserver.NewMCPServer("suite", "1", options...)}
}

func (s mcpGo) add(t tool) {
	switch t.target {
	case callgate.TargetResource:
		s.AddResource(mcp.NewResource(t.name, t.name), func(ctx context.Context, _ mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
			o := t.handle(ctx, handled{})
			return []mcp.ResourceContents{mcp.TextResourceContents{URI: t.name, Text: o.words()}}, o.err
		})
	case callgate.TargetPrompt:
		s.AddPrompt(mcp.NewPrompt(t.name), func(ctx context.Context, _ mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			o := t.handle(ctx, handled{})
			return mcp.NewGetPromptResult("", []mcp.PromptMessage{mcp.NewPromptMessage(mcp.RoleUser, mcp.NewTextContent(o.words()))}), o.err
		})
	default:
		s.addTool(t)
	}
}

func (s mcpGo) addTool(t tool) {
	definition := mcp.NewToolWithRawSchema(t.name, "", json.RawMessage(t.schema))
	definition.Annotations = recode[mcp.ToolAnnotation](json.RawMessage(t.annotations))
	if t.outputSchema != "" {
		definition.RawOutputSchema = json.RawMessage(t.outputSchema)
	}
	s.AddTool(definition, func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		p := &req.Params
		switch o := t.handle(ctx, handled{args: string(p.RawArguments), state: p.RequestState, answered: slices.Sorted(maps.Keys(p.InputResponses))}); {
		case o.err != nil:
			return nil, o.err
		case o.ask != "":
			return mcpserver.NewInputRequestBuilder(o.state).Elicit(o.ask, mcp.ElicitationParams{Message: handlerQuestion, RequestedSchema: emptyForm}).ToolResult(), nil
		case o.empty:
			return &mcp.CallToolResult{IsError: o.isError}, nil
		default:
			result := mcp.NewToolResultText(o.words())
			result.IsError, result.StructuredContent = o.isError, rawOr(o.structured)
			return result, nil
		}
	})
}

func (s mcpGo) remove(name string) { s.DeleteTools(name) }

func (s mcpGo) handler(via transport) http.Handler {
	h := mcpserver.NewStreamableHTTPServer(s.MCPServer, mcpserver.WithStateLess(via.stateless), mcpserver.WithStreamableHTTPLogger(slog.New(slog.DiscardHandler)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		grant := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		h.ServeHTTP(w, r.WithContext(callgate.WithCaller(r.Context(), callerNamed(grant))))
	})
}

func (s mcpGo) pipes(ctx context.Context) (io.ReadCloser, io.WriteCloser) {
	stdio := mcpserver.NewStdioServer(s.MCPServer)
	stdio.SetErrorLogger(log.New(io.Discard, "", 0))
	return servePipes(ctx, func(in io.Reader, out io.Writer) { _ = stdio.Listen(ctx, in, out) }) // it ends with the test
}

func connectMCPGo(t *testing.T, via transport, s server, url string, u *user) connection {
	options := []mcpclient.ClientOption{mcpclient.WithProtocolVersion(via.version())}
	if u.answer != nil {
		options = append(options, mcpclient.WithElicitationHandler(mcpGoUser{u}))
	}
	if u.manual {
		options = append(options, mcpclient.WithManualInputRoundTrips())
	}
	c := mcpclient.NewClient(dialMCPGo(t, via, s, url, u), options...)
	t.Cleanup(func() { c.Close() })
	c.OnNotification(func(n mcp.JSONRPCNotification) {
		if n.Method == mcp.MethodNotificationToolsListChanged {
			u.hearOfChange()
		}
	})
	must(t, c.Start(t.Context()))
	_, err := c.Initialize(t.Context(), mcp.InitializeRequest{Params: mcp.InitializeParams{
		ProtocolVersion: via.version(), ClientInfo: mcp.Implementation{Name: "suite", Version: "1"},
	}})
	must(t, err)
	if got := c.ProtocolVersion(); got != via.version() {
		t.Fatalf("the protocol is %s, want %s", got, via.version())
	}
	if via.modern && u.changes != nil {
		stop, err := c.ListenAsync(t.Context(), mcp.SubscriptionFilter{ToolsListChanged: true}, nil)
		must(t, err)
		t.Cleanup(stop)
	}
	return mcpGoConnection{c}
}

func dialMCPGo(t *testing.T, via transport, s server, url string, u *user) mcptransport.Interface {
	if via.http {
		options := []mcptransport.StreamableHTTPCOption{
			mcptransport.WithHTTPBasicClient(&http.Client{Transport: bearer(u.grant)}), mcptransport.WithHTTPLogger(slog.New(slog.DiscardHandler)),
		}
		if !via.stateless && !u.noGET {
			options = append(options, mcptransport.WithContinuousListening()) //nolint:staticcheck // the older protocol needs it
		}
		h, err := mcptransport.NewStreamableHTTP(url, options...)
		must(t, err)
		return h
	}
	fromServer, toServer := s.pipes(callgate.WithCaller(t.Context(), callerNamed(u.grant)))
	return mcptransport.NewIO(fromServer, toServer, io.NopCloser(strings.NewReader("")))
}

type mcpGoUser struct{ *user }

func (u mcpGoUser) Elicit(_ context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	a, err := u.ask(recode[question](req.Params))
	return new(mcpGoAnswer(a)), err
}

func mcpGoAnswer(a answer) (result mcp.ElicitationResult) {
	if result.Action = mcp.ElicitationResponseAction(a.action); a.content != nil {
		result.Content = a.content
	}
	return result
}

type mcpGoConnection struct{ *mcpclient.Client }

func (c mcpGoConnection) send(ctx context.Context, r request) (any, error) {
	switch r.target {
	case callgate.TargetResource:
		return mcpGoResult(c.ReadResource(ctx, mcp.ReadResourceRequest{Params: mcp.ReadResourceParams{URI: r.tool}}))
	case callgate.TargetPrompt:
		return mcpGoResult(c.GetPrompt(ctx, mcp.GetPromptRequest{Params: mcp.GetPromptParams{Name: r.tool, Arguments: recode[map[string]string](rawOr(r.args))}}))
	}
	var req mcp.CallToolRequest
	if req.Params.Name, req.Params.RequestState = r.tool, r.state; r.args != "" {
		req.Params.Arguments = json.RawMessage(r.args)
	}
	req.Params.InputResponses = mcp.InputResponses{}
	for id, a := range r.answers {
		req.Params.InputResponses[id] = mcp.NewElicitationInputResponse(mcpGoAnswer(a))
	}
	return mcpGoResult(c.CallTool(ctx, req))
}

func (c mcpGoConnection) listTools(ctx context.Context, cursor string) (any, error) {
	var req mcp.ListToolsRequest
	req.Params.Cursor = mcp.Cursor(cursor)
	return mcpGoResult(c.ListToolsByPage(ctx, req))
}

func (c mcpGoConnection) listOthers(ctx context.Context) (resources, prompts []string, _ error) {
	resourceList, err := c.ListResources(ctx, mcp.ListResourcesRequest{})
	if err != nil {
		return nil, nil, err
	}
	for _, resource := range resourceList.Resources {
		resources = append(resources, resource.URI)
	}
	promptList, err := c.ListPrompts(ctx, mcp.ListPromptsRequest{})
	if err != nil {
		return nil, nil, err
	}
	for _, prompt := range promptList.Prompts {
		prompts = append(prompts, prompt.Name)
	}
	return resources, prompts, nil
}

func mcpGoResult(result any, err error) (any, error) {
	if err != nil {
		return nil, &rpcError{errors.Is(err, mcp.ErrInvalidParams), err.Error()}
	}
	return result, nil
}
