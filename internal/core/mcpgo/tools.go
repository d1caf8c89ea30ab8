package mcpgo

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/toolcache"
)

// A Tool is an mcp-go tool, prepared for the guard.
type Tool = toolcache.Entry[source]

// A source shares its maps with the server's tool. The rest says what those held when it was prepared.
type source struct {
	mcp.Tool
	properties int
	digest     [sha256.Size]byte
}

func digestOf(tool *mcp.Tool) [sha256.Size]byte { return sha256.Sum256(jsonval.Encode(tool)) }

// NewTool prepares a tool without a cache.
func NewTool(tool *mcp.Tool) *Tool {
	return &Tool{Tool: toolcache.Prepare(tool.Name, tool), Source: source{Tool: *tool}}
}

// Tools are the tools that one guard has met.
type Tools struct {
	cache  toolcache.Cache[source]
	chosen sync.Map // weak.Pointer[server.RequestProtocolInfo] → *Tool; see Choose
}

// Prepare is [NewTool] through the cache. A server may change a schema's maps in place and add the
// tool again. Comparing them whole is slow, so that is done only when listing. Otherwise their size is compared.
func (t *Tools) Prepare(tool *mcp.Tool, listing bool) *Tool {
	known, properties := t.cache.Get(tool.Name), len(tool.InputSchema.Properties)
	if known != nil && same(&known.Source.Tool, tool) && known.Source.properties == properties && (!listing || known.Source.digest == digestOf(tool)) {
		return known
	}
	return t.cache.Put(toolcache.Prepare(tool.Name, tool), source{*tool, properties, digestOf(tool)})
}

// Lookup returns the tool that the server would call, or nil.
func (t *Tools) Lookup(ctx context.Context, s *server.MCPServer, name string) *Tool {
	if found := findTool(ctx, s, name); found != nil {
		return t.Prepare(&found.Tool, false)
	}
	return nil
}

// Choose notes the tool that the filter has passed for a call. mcp-go has picked that tool's
// handler by then, and runs it even if the tool is replaced before the middleware sees the call.
// The filter cannot add to the context, so the note is kept by a pointer that each request has.
// That is slow, and not needed until some name has had two definitions.
func (t *Tools) Choose(ctx context.Context, tool *Tool) {
	if !t.cache.Changed() {
		return
	}
	if request := server.RequestProtocolInfoFromContext(ctx); request != nil {
		key := weak.Make(request)
		t.chosen.Store(key, tool)
		runtime.AddCleanup(request, t.chosen.Delete, any(key))
	}
}

// Recall returns the tool that was chosen for a call.
func (t *Tools) Recall(ctx context.Context, s *server.MCPServer, params *mcp.CallToolParams) *Tool {
	tool := t.recall(ctx, s, params.Name)
	if RunsAsTask(tool, params) { // For a task, mcp-go picks the handler anew after the filter.
		return cmp.Or(t.Lookup(ctx, s, params.Name), tool)
	}
	return tool
}

func (t *Tools) recall(ctx context.Context, s *server.MCPServer, name string) *Tool {
	known := t.cache.Get(name)
	if known != nil && !t.cache.Changed() {
		return known
	}
	request := server.RequestProtocolInfoFromContext(ctx)
	switch chosen, noted := t.chosen.Load(weak.Make(request)); {
	case noted && chosen.(*Tool).Name == name:
		return chosen.(*Tool)
	case !noted && request != nil && known != nil: // it passed the filter before the first change
		return known.First
	}
	return t.Lookup(ctx, s, name) // other middleware has changed the name or the context
}

// same reports whether two tools of one name are copies of one definition.
func same(a, b *mcp.Tool) bool {
	return sameSchema((*schema)(&a.InputSchema), (*schema)(&b.InputSchema)) && bytes.Equal(a.RawInputSchema, b.RawInputSchema) &&
		sameSchema((*schema)(&a.OutputSchema), (*schema)(&b.OutputSchema)) && bytes.Equal(a.RawOutputSchema, b.RawOutputSchema) &&
		a.Annotations == b.Annotations && a.Execution == b.Execution
}

type schema = mcp.ToolArgumentsSchema

func sameSchema(a, b *schema) bool {
	return eval.SameMap(a.Properties, b.Properties) && eval.SameMap(a.Defs, b.Defs) && eval.SameMap(a.AdditionalFields, b.AdditionalFields) &&
		a.Type == b.Type && slices.Equal(a.Types, b.Types) && slices.Equal(a.Required, b.Required) &&
		reflect.DeepEqual(a.AdditionalProperties, b.AdditionalProperties)
}

// findTool finds a session's tool or a server's, but not one that is only a task.
func findTool(ctx context.Context, s *server.MCPServer, name string) *server.ServerTool {
	if session, ok := server.ClientSessionFromContext(ctx).(server.SessionWithTools); ok {
		if tool, ok := session.GetSessionTools()[name]; ok {
			return new(tool)
		}
	}
	if s == nil {
		return nil
	}
	return s.GetTool(name)
}
