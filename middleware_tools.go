package callgate

import (
	"bytes"
	"context"
	"encoding/json"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/eval"
)

// NewCall returns a call to an mcp-go tool, with its schemas and annotations, for [Guard.Do].
func NewCall(tool mcp.Tool, args map[string]any) Call {
	call := newDefinition(&tool).call()
	call.Args = args
	if args == nil {
		call.Args = map[string]any{}
	}
	return call
}

// A definition is an mcp-go tool as clients see it.
type definition struct {
	source   mcp.Tool
	prepared *adapter.Tool
	onlyOne  bool // the cache has seen no other tool of this name
}

func newDefinition(tool *mcp.Tool) *definition {
	// A tool that cannot be encoded cannot be listed either, and is judged without a schema.
	encoded, _ := json.Marshal(tool)
	prepared := adapter.NewTool(encoded)
	prepared.Name = tool.Name
	return &definition{source: *tool, prepared: prepared}
}

// call returns a call to the tool, without arguments. A nil definition is a tool that is not known.
func (d *definition) call() Call {
	if d == nil {
		return Call{}
	}
	call := Call{Tool: d.prepared.Name}
	call.setTool(d.prepared)
	return call
}

// runsAsTask reports whether mcp-go honours a request to run the tool as a task.
func (d *definition) runsAsTask() bool {
	return d != nil && d.source.Execution != nil &&
		(d.source.Execution.TaskSupport == mcp.TaskSupportOptional || d.source.Execution.TaskSupport == mcp.TaskSupportRequired)
}

// isOf reports whether d was made from this tool, and not from another of its name.
func (d *definition) isOf(tool *mcp.Tool) bool {
	ours, theirs := &d.source.InputSchema, &tool.InputSchema
	return eval.SameMap(ours.Properties, theirs.Properties) && eval.SameMap(ours.Defs, theirs.Defs) &&
		eval.SameMap(ours.AdditionalFields, theirs.AdditionalFields) &&
		d.source.Annotations == tool.Annotations && bytes.Equal(d.source.RawInputSchema, tool.RawInputSchema) &&
		eval.SameMap(d.source.OutputSchema.Properties, tool.OutputSchema.Properties) && bytes.Equal(d.source.RawOutputSchema, tool.RawOutputSchema) &&
		d.source.Execution == tool.Execution
}

// toolCache spares each call the decoding of its tool's schema.
type toolCache struct {
	mu     sync.RWMutex
	byName map[string]*definition
	forgot bool
}

// maxCachedTools bounds the cache for a server that keeps making up tools.
const maxCachedTools = 1 << 16

func (c *toolCache) get(name string) *definition {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byName[name]
}

func (c *toolCache) describe(tool *mcp.Tool) *definition {
	if d := c.get(tool.Name); d != nil && d.isOf(tool) {
		return d
	}
	d := newDefinition(tool)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch earlier := c.byName[tool.Name]; {
	case earlier != nil && earlier.isOf(tool):
		return earlier
	case earlier == nil:
		if c.byName == nil || len(c.byName) == maxCachedTools {
			c.byName, c.forgot = map[string]*definition{}, c.byName != nil
		}
		d.onlyOne = !c.forgot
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

// recall is lookup for a call that has just passed the filter, which put its tool
// into the cache. It asks the server, which would copy the tool to the heap, only
// if the name has had several definitions.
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
