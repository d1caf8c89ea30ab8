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
	mu     sync.RWMutex
	byName map[string]*definition
}

// maxCachedTools bounds the cache for a server that keeps making up tools.
const maxCachedTools = 1 << 16

func (c *toolCache) describe(tool *mcp.Tool) *definition {
	c.mu.RLock()
	d := c.byName[tool.Name]
	c.mu.RUnlock()
	if d != nil && d.isOf(tool) {
		return d
	}
	d = newDefinition(tool)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byName == nil || len(c.byName) == maxCachedTools {
		c.byName = map[string]*definition{}
	}
	c.byName[tool.Name] = d
	return d
}

// lookup returns the definition of the tool that the server would call, or nil.
func (c *toolCache) lookup(ctx context.Context, s *server.MCPServer, name string) *definition {
	if tool := findTool(ctx, s, name); tool != nil {
		return c.describe(&tool.Tool)
	}
	return nil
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
