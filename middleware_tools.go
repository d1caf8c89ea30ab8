package callgate

import (
	"bytes"
	"context"
	"encoding/json"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/internal/jsonval"
)

// NewCall returns a call to an mcp-go tool, with its schema and annotations. Use
// it with [Guard.Do] to judge a resource or a prompt as the tool that it mirrors.
func NewCall(tool mcp.Tool, args map[string]any) Call {
	call := newDefinition(&tool).call()
	if call.Args = args; args == nil {
		call.Args = map[string]any{}
	}
	return call
}

// A definition is an mcp-go tool as clients see it.
type definition struct {
	source              mcp.Tool
	schema, annotations map[string]any
	onlyOne             bool // the cache has seen no other tool of this name
}

func newDefinition(tool *mcp.Tool) *definition {
	d := &definition{source: *tool}
	// A tool that cannot be encoded cannot be listed either, and is judged without a schema.
	encoded, _ := json.Marshal(tool)
	decoded, _ := jsonval.Decode(encoded)
	fields := jsonval.Of(decoded).Object()
	d.schema, d.annotations = jsonval.Of(fields["inputSchema"]).Object(), jsonval.Of(fields["annotations"]).Object()
	return d
}

// call returns a call to the tool, without arguments. A nil definition is a tool that is not known.
func (d *definition) call() Call {
	if d == nil {
		return Call{}
	}
	return Call{Tool: d.source.Name, Schema: d.schema, Annotations: d.annotations}
}

// isOf reports whether d was made from this tool, and not from another of its name.
func (d *definition) isOf(tool *mcp.Tool) bool {
	ours, theirs := &d.source.InputSchema, &tool.InputSchema
	return sameMap(ours.Properties, theirs.Properties) && sameMap(ours.Defs, theirs.Defs) &&
		sameMap(ours.AdditionalFields, theirs.AdditionalFields) &&
		d.source.Annotations == tool.Annotations && bytes.Equal(d.source.RawInputSchema, tool.RawInputSchema)
}

// toolCache spares each call the decoding of its tool's schema.
type toolCache struct {
	byName sync.Map // of *definition
	mu     sync.Mutex
	size   int
	forgot bool
}

// maxCachedTools bounds the cache for a server that keeps making up tools.
const maxCachedTools = 1 << 16

func (c *toolCache) get(name string) *definition {
	cached, _ := c.byName.Load(name)
	d, _ := cached.(*definition)
	return d
}

func (c *toolCache) describe(tool *mcp.Tool) *definition {
	if d := c.get(tool.Name); d != nil && d.isOf(tool) {
		return d
	}
	d := newDefinition(tool)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch earlier := c.get(tool.Name); {
	case earlier != nil && earlier.isOf(tool):
		return earlier
	case earlier == nil:
		if c.size++; c.size > maxCachedTools {
			c.byName.Clear()
			c.size, c.forgot = 1, true
		}
		d.onlyOne = !c.forgot
	}
	c.byName.Store(tool.Name, d)
	return d
}

// lookup returns the definition of the tool that the server would call, or nil.
func (c *toolCache) lookup(ctx context.Context, s *server.MCPServer, name string) *definition {
	if tool := findTool(ctx, s, name); tool != nil {
		return c.describe(&tool.Tool)
	}
	return nil
}

// recall is lookup for a call that has just passed the filter, which described
// its tool. Unless the name has had several definitions, it need not ask the
// server, which would copy the tool to the heap.
func (c *toolCache) recall(ctx context.Context, s *server.MCPServer, name string) *definition {
	if d := c.get(name); d != nil && d.onlyOne {
		return d
	}
	return c.lookup(ctx, s, name)
}

// findTool finds a session's tool or a server's, but not one that is only a task.
func findTool(ctx context.Context, s *server.MCPServer, name string) *server.ServerTool {
	if session, ok := server.ClientSessionFromContext(ctx).(server.SessionWithTools); ok {
		if tool, ok := session.GetSessionTools()[name]; ok {
			found := tool
			return &found
		}
	}
	if s == nil {
		return nil
	}
	return s.GetTool(name)
}
