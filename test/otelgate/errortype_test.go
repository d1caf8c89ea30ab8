package otelgate_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/gosdk"
	"github.com/callgate/callgate/internal/proxy"
)

var payArgs = json.RawMessage(`{"amount":1,"to":"a"}`)

// wantErrorType checks that one call to the tool "pay" was counted, with this error.type.
func (f *fixture) wantErrorType(errorType any) {
	f.t.Helper()
	f.want("callgate.requests", map[string]float64{fmt.Sprintf("callgate.outcome=allowed,error.type=%v,gen_ai.tool.name=pay", errorType): 1})
}

type busy struct{}

func (busy) Error() string { return "busy" }
func (busy) JSONRPCError() mcp.JSONRPCError {
	return mcp.NewJSONRPCError(mcp.RequestId{}, -32050, "busy", nil)
}

func TestAHandlersErrorHasItsCodeOnMCPGo(t *testing.T) {
	for _, failure := range []error{
		errors.New("plain"), busy{}, server.NewHandlerError(busy{}), fmt.Errorf("wrapped: %w", server.NewHandlerError(busy{})),
		mcp.URLElicitationRequiredError{}, &mcp.URLElicitationRequiredError{},
	} {
		f := newFixture(t)
		s := server.NewMCPServer("shop", "1", f.guard(callgate.Options{}).Install)
		s.AddTool(mcp.NewTool("pay"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) { return nil, failure })
		reply := s.HandleMessage(t.Context(), fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pay","arguments":%s}}`, payArgs))
		f.wantErrorType(reply.(mcp.JSONRPCError).Error.Code)
	}
}

func TestAHandlersErrorHasItsCodeOnTheOfficialSDK(t *testing.T) {
	coded := &jsonrpc.Error{Code: -32050, Message: "busy"}
	for _, failure := range []error{errors.New("plain"), coded, fmt.Errorf("wrapped: %w", coded)} {
		f := newFixture(t)
		s := sdk.NewServer(&sdk.Implementation{Name: "shop"}, nil)
		s.AddTool(&sdk.Tool{Name: "pay", InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) { return nil, failure })
		gosdk.Install(f.guard(callgate.Options{}), s)
		near, far := sdk.NewInMemoryTransports()
		if _, err := s.Connect(t.Context(), far, nil); err != nil {
			t.Fatal(err)
		}
		client, err := sdk.NewClient(&sdk.Implementation{Name: "client"}, nil).Connect(t.Context(), near, nil)
		if err != nil {
			t.Fatal(err)
		}
		_, err = client.CallTool(t.Context(), &sdk.CallToolParams{Name: "pay", Arguments: payArgs})
		client.Close()
		got, ok := errors.AsType[*jsonrpc.Error](err)
		if !ok {
			t.Fatalf("the client got %v", err)
		}
		f.wantErrorType(cmp.Or(got.Code, jsonrpc.CodeInternalError)) // v1.8 of the SDK gives a plain error no code
	}
}

func TestAServersErrorHasItsCodeThroughTheProxy(t *testing.T) {
	s := server.NewMCPServer("shop", "1")
	s.AddTool(mcp.NewTool("pay"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, server.NewHandlerError(busy{})
	})
	behind := proxy.Pipes(func() (io.ReadCloser, io.WriteCloser) {
		in, toServer := io.Pipe()
		fromServer, out := io.Pipe()
		go func() { out.CloseWithError(server.NewStdioServer(s).Listen(t.Context(), in, out)) }()
		return fromServer, toServer
	})
	f := newFixture(t)
	call := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pay","arguments":%s}}`+"\n", payArgs)
	var reply strings.Builder
	err := proxy.Serve(t.Context(), f.guard(callgate.Options{}), &proxy.Config{Server: behind}, strings.NewReader(call), &reply)
	if err != nil || !strings.Contains(reply.String(), `"code":-32050`) {
		t.Fatal(err, reply.String())
	}
	f.wantErrorType(-32050)
}

func TestAnErrorInDoHasNoCode(t *testing.T) {
	f := newFixture(t, "pay")
	_ = f.guard(callgate.Options{}).Do(t.Context(), callgate.Call{Tool: "pay", RawArgs: payArgs}, func(context.Context) error { return busy{} })
	f.wantErrorType("tool_error")
}
