package gosdk

import (
	"context"
	"encoding/base64"
	"errors"
	"iter"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
)

// listTools answers as a server would that had only the visible tools. The
// SDK's pages will not do: a cursor spells the last name on its page, hidden
// or not, and a short page tells how many are missing.
func (in *installation) listTools(ctx context.Context, req *mcp.ListToolsRequest) (mcp.Result, error) {
	if req.Params == nil {
		req = &mcp.ListToolsRequest{Session: req.Session, Extra: req.Extra, Params: &mcp.ListToolsParams{}}
	}
	if w, ok := ctx.Value(walkKey{}).(*walk); ok {
		return in.listForGuard(ctx, req, w)
	}
	after, ok := decodeCursor(req.Params.Cursor)
	if !ok {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "invalid cursor"}
	}

	var result mcp.ListToolsResult
	tools, w := []*mcp.Tool{}, &walk{forClient: true}
	for page, err := range in.pages(ctx, req, w, in.catalog.pageOf(after)) {
		if err != nil {
			return nil, err
		}
		result, tools = *page.ListToolsResult, append(tools, in.visible(ctx, req, page, after)...)
		if result.NextCursor = ""; w.pageSize > 0 && len(tools) > w.pageSize {
			tools = tools[:w.pageSize]
			result.NextCursor = encodeCursor(tools[len(tools)-1].Name)
			break
		}
	}
	// The list depends on the caller and on the policy of the moment.
	result.Tools, result.Cacheable = tools, mcp.Cacheable{CacheScope: "private"}
	return &result, nil
}

// listForGuard answers another guard on the same server, which will do the paging.
func (in *installation) listForGuard(ctx context.Context, req *mcp.ListToolsRequest, w *walk) (mcp.Result, error) {
	page, err := in.fetch(ctx, req, w, req.Params.Cursor)
	if err != nil {
		return nil, err
	}
	result := *page.ListToolsResult
	// For a call, it must find the tools that this guard hides, or they would give no event.
	if w.forClient {
		result.Tools = in.visible(ctx, req, page, "")
	}
	return &result, nil
}

// visible returns the page's tools that sort after the given name, and that the caller may see.
func (in *installation) visible(ctx context.Context, req *mcp.ListToolsRequest, page page, after string) []*mcp.Tool {
	var tools []*mcp.Tool
	var calls []callgate.Call
	for _, tool := range page.Tools {
		if tool.Name != decoy && (after == "" || tool.Name > after) {
			tools, calls = append(tools, tool), append(calls, in.catalog.describe(tool, page.cursor).call())
		}
	}
	visible, _ := in.guard.Visible(ctx, sessionID(req), calls...) // the guard logs the error
	kept := tools[:0]
	for i, tool := range tools {
		if visible[i] {
			kept = append(kept, tool)
		}
	}
	return kept
}

// A walk is one guard's reading of the server's own pages. It travels in the
// context, for any guard that stands between the two.
type walk struct {
	forClient bool // and not to look up a tool
	pageSize  int  // the server's, once a page was full
}

type walkKey struct{}

// A page is one of the server's, with the cursor that asked for it.
type page struct {
	*mcp.ListToolsResult
	cursor string
}

// pages yields the server's pages from a cursor on. The SDK sorts tools by name.
func (in *installation) pages(ctx context.Context, req *mcp.ListToolsRequest, w *walk, cursor string) iter.Seq2[page, error] {
	return func(yield func(page, error) bool) {
		ctx := context.WithValue(ctx, walkKey{}, w)
		for {
			page, err := in.fetch(ctx, req, w, cursor)
			if !yield(page, err) || err != nil || page.NextCursor == "" {
				return
			}
			cursor = page.NextCursor
		}
	}
}

func (in *installation) fetch(ctx context.Context, req *mcp.ListToolsRequest, w *walk, cursor string) (page, error) {
	params := *req.Params
	params.Cursor = cursor
	result, err := in.next(ctx, "tools/list", &mcp.ListToolsRequest{Session: req.Session, Extra: req.Extra, Params: &params})
	list, _ := result.(*mcp.ListToolsResult)
	switch {
	case err != nil:
		return page{}, err
	case list == nil:
		return page{}, errors.New("callgate: the server's tools/list gave no list")
	case list.NextCursor == "":
	case list.NextCursor == cursor:
		return page{}, errors.New("callgate: the server's tools/list gives the same page again and again")
	case ctx.Err() != nil:
		return page{}, ctx.Err()
	default:
		w.pageSize = max(w.pageSize, len(list.Tools))
	}
	return page{list, cursor}, nil
}

// A cursor holds the last name that the client was shown, so any replica can go on from it.
const cursorPrefix = "callgate1."

func encodeCursor(name string) string {
	return cursorPrefix + base64.RawURLEncoding.EncodeToString([]byte(name))
}

func decodeCursor(cursor string) (name string, ok bool) {
	encoded, ours := strings.CutPrefix(cursor, cursorPrefix)
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	return string(decoded), cursor == "" || ours && err == nil
}
