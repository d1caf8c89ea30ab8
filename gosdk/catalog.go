package gosdk

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate/internal/core/toolcache"
)

// lookup returns the definition of the tool that a call names, or nil.
//
// The SDK gives no timely sign that a tool was replaced, so every call asks the
// server. It asks only for the page on which the tool was last seen, if it is still there.
func (in *installation) lookup(ctx context.Context, req *mcp.CallToolRequest) (*definition, error) {
	name := req.Params.Name
	list := &mcp.ListToolsRequest{Session: req.Session, Extra: req.Extra, Params: &mcp.ListToolsParams{Meta: req.Params.Meta}}
	if cursor := in.pageOf(name); cursor != "" {
		if tool, err := in.search(ctx, list, name, cursor); tool != nil && err == nil {
			return tool, nil
		}
	}
	return in.search(ctx, list, name, "")
}

func (in *installation) search(ctx context.Context, list *mcp.ListToolsRequest, name, from string) (*definition, error) {
	if name == decoy {
		return nil, nil
	}
	for page, err := range tools.pages(ctx, in, list, &walk{}, from) {
		if err != nil {
			return nil, err
		}
		for _, tool := range *page.items {
			if tool.Name == name {
				return in.describe(tool, page.cursor), nil
			}
		}
	}
	return nil, nil
}

// A definition is a tool as clients see it.
type definition = toolcache.Entry[source]

type source struct {
	tool   *mcp.Tool // the SDK forbids changing a tool, so a new one has a new address
	cursor string    // the server's cursor for the page that had the tool
}

// pageOf returns a cursor of the server's that lies before the named tool.
func (in *installation) pageOf(name string) string {
	if known := in.tools.Get(name); known != nil {
		return known.Source.cursor
	}
	return ""
}

func (in *installation) describe(tool *mcp.Tool, cursor string) *definition {
	switch known := in.tools.Get(tool.Name); {
	case known == nil || known.Source.tool != tool:
		return in.tools.Put(toolcache.Prepare(tool.Name, tool), source{tool, cursor})
	case known.Source.cursor != cursor:
		return in.tools.Put(known.Tool, source{tool, cursor})
	default:
		return known
	}
}
