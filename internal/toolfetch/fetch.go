// Package toolfetch asks MCP servers for their tools. It never calls one.
package toolfetch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate/internal/toollist"
)

// What one server may send, however fast it is.
const (
	maxPages = 10_000
	maxBytes = 64 << 20
)

// A Server is a command to start or a URL to connect to.
type Server struct {
	// Name is the server's key in a configuration file. Such a server's
	// arguments and environment count as secret.
	Name string

	Command []string
	Env     map[string]string // added to this process's
	Dir     string

	URL     string
	Headers map[string]string

	Disabled bool

	expanded []string // values that came from variables
	unusable error    // why a configured server cannot be reached at all
}

// Tools returns every page of the server's tools. When it returns, no process
// that it started is running. Its errors hold none of the server's secrets.
func (s Server) Tools(ctx context.Context, timeout time.Duration) ([]toollist.Tool, error) {
	if err := cmp.Or(s.unusable, context.Cause(ctx)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no complete answer within %v", timeout))
	defer cancel()

	fetch := s.fromCommand
	if s.URL != "" {
		fetch = s.fromURL
	}
	tools, err := fetch(ctx)
	if err != nil {
		return nil, errors.New(s.masker(minSecretInError).Replace(err.Error()))
	}
	masker := s.masker(minSecretInTool)
	for i := range tools {
		tools[i].Server = s.Name
		if s.Name != "" {
			maskValues(tools[i].Definition, masker)
		}
	}
	return tools, nil
}

// Plan says what is done about a configured server, without its secrets.
func (s Server) Plan() string {
	switch {
	case s.Disabled:
		return "disabled, so not scanned"
	case s.unusable != nil:
		return "cannot be scanned"
	case s.URL != "":
		return "connecting to " + s.String()
	}
	return "starting " + s.String()
}

// A Result is what one server's Tools returned.
type Result struct {
	Tools []toollist.Tool
	Err   error
}

// Each asks the servers a few at a time, and returns their results in the same order.
func Each(ctx context.Context, servers []Server, timeout time.Duration) []Result {
	results := make([]Result, len(servers))
	slots := make(chan struct{}, 8)
	var wg sync.WaitGroup
	for i, s := range servers {
		slots <- struct{}{}
		wg.Go(func() {
			results[i].Tools, results[i].Err = s.Tools(ctx, timeout)
			<-slots
		})
	}
	wg.Wait()
	return results
}

// list opens a session with the first of the protocol versions that the server
// accepts, and reads every page.
func list(ctx context.Context, t transport.Interface, versions ...string) ([]toollist.Tool, error) {
	pages := &pageKeeper{Interface: t}
	c := client.NewClient(pages)
	if err := c.Start(ctx); err != nil {
		return nil, err
	}
	defer c.Close()
	session, err := initialize(ctx, c, versions)
	if err != nil {
		return nil, err
	}

	var tools []toollist.Tool
	var request mcp.ListToolsRequest
	seen := map[string]bool{}
	for size := 0; size <= maxBytes && len(seen) < maxPages; size += len(pages.last) {
		_, err := c.ListToolsByPage(ctx, request)
		if errors.Is(err, mcp.ErrMethodNotFound) && session.Capabilities.Tools == nil && len(seen) == 0 {
			return nil, nil
		}
		if err != nil {
			return nil, fmt.Errorf("tools/list: %w", err)
		}
		page, err := toollist.Parse("tools/list", pages.last)
		if err != nil {
			return nil, err
		}
		tools = append(tools, page.Tools...)
		switch {
		case page.NextCursor == "":
			return tools, nil
		case seen[page.NextCursor]:
			return nil, errors.New("tools/list: the server repeats a page cursor")
		}
		seen[page.NextCursor] = true
		request.Params.Cursor = mcp.Cursor(page.NextCursor)
	}
	return nil, fmt.Errorf("tools/list: more than %d pages or %d MiB", maxPages, maxBytes>>20)
}

func initialize(ctx context.Context, c *client.Client, versions []string) (session *mcp.InitializeResult, err error) {
	var request mcp.InitializeRequest
	request.Params.ClientInfo = mcp.Implementation{Name: "callgate", Version: "1"}
	for _, request.Params.ProtocolVersion = range versions {
		if session, err = c.Initialize(ctx, request); err == nil {
			return session, nil
		}
	}
	return nil, err
}

// A pageKeeper takes each tools/list result before the client sees it. The
// client would drop keys that it does not know, and tools that it dislikes.
type pageKeeper struct {
	transport.Interface
	last json.RawMessage
}

func (k *pageKeeper) SendRequest(ctx context.Context, request transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
	response, err := k.Interface.SendRequest(ctx, request)
	if err == nil && response.Error == nil && request.Method == string(mcp.MethodToolsList) {
		k.last, response.Result = response.Result, json.RawMessage(`{"tools":[]}`)
	}
	return response, err
}

func (k *pageKeeper) SetProtocolVersion(version string) {
	if t, ok := k.Interface.(transport.HTTPConnection); ok {
		t.SetProtocolVersion(version)
	}
}

func (k *pageKeeper) SetRequestHandler(handler transport.RequestHandler) {
	if t, ok := k.Interface.(transport.BidirectionalInterface); ok {
		t.SetRequestHandler(handler)
	}
}

// The transports log URLs and the server's text as they are.
var silent = slog.New(slog.DiscardHandler)
