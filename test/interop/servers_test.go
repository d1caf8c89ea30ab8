package interop

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/gosdk"
	"github.com/callgate/callgate/store"
)

var serve = flag.String("serve", "", "run no tests, and be the guarded stdio server of this SDK: mcp-go or go-sdk")

func TestMain(m *testing.M) {
	flag.Parse()
	var err error
	switch *serve {
	case "":
		m.Run()
	case "mcp-go":
		err = server.ServeStdio(newMCPGoServer())
	case "go-sdk":
		err = newSDKServer().Run(context.Background(), &sdk.StdioTransport{})
	default:
		err = errors.New("unknown SDK " + *serve)
	}
	if err != nil {
		log.Fatal(err)
	}
}

const policyText = `{
  "version": "1",
  "default": "allow",
  "hide": ["hidden*"],
  "tools": {
    "denied*":   {"action": "deny", "reason": "Ask a DBA."},
    "approval*": {"action": "require_approval", "reason": "It moves money."},
    "limited*":  {"rate_limit": "1/minute"},
    "broken*":   {"limits": [{"counter": "broken", "window": "day", "max": 100}]}
  }
}`

// Each tool exists twice: as it is named here, and with this suffix and an output schema.
const typed = "_typed"

var toolNames = []string{"allowed", "denied", "hidden", "limited", "approval", "broken"}

// runs is what every tool returns: how many handlers have run, itself included.
type runs struct {
	Runs int64 `json:"runs"`
}

// brokenStore fails for one counter.
type brokenStore struct{ callgate.Store }

func (s brokenStore) Reserve(ctx context.Context, r store.Reservation) (store.Receipt, error) {
	if r.Charges[0].Key.Counter == "broken" {
		return store.Receipt{}, errors.New("the disk is on fire")
	}
	return s.Store.Reserve(ctx, r)
}

func newGuard() *callgate.Guard {
	policy, err := callgate.Parse("policy.json", []byte(policyText))
	if err != nil {
		panic(err)
	}
	return callgate.New(policy, &callgate.Options{
		Store:  brokenStore{callgate.NewMemoryStore(nil)},
		Now:    func() time.Time { return time.Date(2030, 1, 7, 12, 0, 23, 0, time.UTC) },
		Logger: slog.New(slog.DiscardHandler),
	})
}

func newMCPGoServer() *server.MCPServer {
	s := server.NewMCPServer("interop", "1", newGuard().Install)
	var count atomic.Int64
	handler := func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultStructuredOnly(runs{count.Add(1)}), nil
	}
	for _, name := range toolNames {
		s.AddTool(mcp.NewTool(name), handler)
		s.AddTool(mcp.NewTool(name+typed, mcp.WithOutputSchema[runs]()), handler)
	}
	return s
}

func newSDKServer() *sdk.Server {
	s := sdk.NewServer(&sdk.Implementation{Name: "interop", Version: "1"}, nil)
	gosdk.Install(newGuard(), s)
	var count atomic.Int64
	for _, name := range toolNames {
		sdk.AddTool(s, &sdk.Tool{Name: name}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
			return nil, runs{count.Add(1)}, nil
		})
		sdk.AddTool(s, &sdk.Tool{Name: name + typed}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, runs, error) {
			return nil, runs{count.Add(1)}, nil
		})
	}
	return s
}

// An endpoint tells client.ts how to reach a server.
type endpoint struct {
	Transport string   `json:"transport"`
	URL       string   `json:"url,omitempty"`
	Command   string   `json:"command,omitempty"`
	Args      []string `json:"args,omitempty"`
}

// servers are the ways to reach a new guarded server, and whether it can put a
// question to a client whose protocol is older than 2026-07-28, as this one's is.
var servers = []struct {
	name   string
	canAsk bool
	start  func(*testing.T) endpoint
}{
	{"mcp-go/stdio", true, func(t *testing.T) endpoint { return overStdio(t, "mcp-go") }},
	{"mcp-go/http", true, func(t *testing.T) endpoint {
		return overHTTP(t, "http", server.NewStreamableHTTPServer(newMCPGoServer()))
	}},
	{"mcp-go/stateless", false, func(t *testing.T) endpoint {
		return overHTTP(t, "http", server.NewStreamableHTTPServer(newMCPGoServer(), server.WithStateLess(true)))
	}},
	{"mcp-go/sse", false, func(t *testing.T) endpoint { return overHTTP(t, "sse", server.NewSSEServer(newMCPGoServer())) }},
	{"go-sdk/stdio", true, func(t *testing.T) endpoint { return overStdio(t, "go-sdk") }},
	{"go-sdk/http", true, func(t *testing.T) endpoint { return overHTTP(t, "http", sdkHandler(false)) }},
	{"go-sdk/stateless", false, func(t *testing.T) endpoint { return overHTTP(t, "http", sdkHandler(true)) }},
}

func sdkHandler(stateless bool) http.Handler {
	s := newSDKServer()
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s }, &sdk.StreamableHTTPOptions{Stateless: stateless})
}

func overStdio(t *testing.T, name string) endpoint {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return endpoint{Transport: "stdio", Command: self, Args: []string{"-serve", name}}
}

func overHTTP(t *testing.T, transport string, handler http.Handler) endpoint {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return endpoint{Transport: transport, URL: s.URL + "/" + transport}
}
