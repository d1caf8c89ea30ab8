package gosdk

import (
	"context"
	"encoding/base64"
	"fmt"
	"iter"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
)

// serve answers as if the server had only the visible items. The SDK's
// own pages will not do: a cursor encodes the last name on its page, hidden or
// not, and a short page tells how many items are missing.
func (l *list[T]) serve(ctx context.Context, in *installation, req mcp.Request, cursor string) (mcp.Result, error) {
	if w, ok := ctx.Value(walkKey{}).(*walk); ok {
		return l.serveGuard(ctx, in, req, w, cursor)
	}
	after, ok := decodeCursor(cursor)
	if !ok {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "invalid cursor"}
	}
	var from string
	if l.target == targetTool {
		from = in.pageOf(after)
	}

	var last page[T]
	items, next, w := []*T{}, "", &walk{forClient: true}
	for page, err := range l.pages(ctx, in, req, w, from) {
		if err != nil {
			return nil, err
		}
		last, items = page, append(items, l.visible(ctx, in, req, page, after)...)
		if w.pageSize > 0 && len(items) > w.pageSize {
			items = items[:w.pageSize]
			next = encodeCursor(l.name(items[len(items)-1]))
			break
		}
	}
	*last.items, *last.next, *last.cache = items, next, private
	return last.result, nil
}

// serveGuard answers another guard on the same server, which will do the paging.
func (l *list[T]) serveGuard(ctx context.Context, in *installation, req mcp.Request, w *walk, cursor string) (mcp.Result, error) {
	page, err := l.fetch(ctx, in, req, w, cursor)
	if err != nil {
		return nil, err
	}
	// To judge a call, the other guard must also find the tools that this one hides, or they would give no event.
	if w.forClient {
		*page.items = l.visible(ctx, in, req, page, "")
	}
	return page.result, nil
}

// visible returns the page's items that sort after the given name, and that the caller may see.
func (l *list[T]) visible(ctx context.Context, in *installation, req mcp.Request, page page[T], after string) []*T {
	items := []*T{}
	var calls []callgate.Call
	for _, item := range *page.items {
		name := l.name(item)
		if name == decoy || after != "" && name <= after {
			continue
		}
		call := callgate.Call{Target: l.target, Tool: name}
		if tool, ok := any(item).(*mcp.Tool); ok {
			d := in.describe(tool, page.cursor)
			call.Schema, call.OutputSchema, call.Annotations = d.Schema, d.OutputSchema, d.Annotations
		}
		items, calls = append(items, item), append(calls, call)
	}
	visible, _ := in.guard.Visible(ctx, sessionID(req), calls...) // the guard logs the error
	kept := items[:0]
	for i, item := range items {
		if visible[i] {
			kept = append(kept, item)
		}
	}
	return kept
}

// A walk is one guard's reading of the server's own pages. It travels in the
// context, for any other guard that stands between that guard and the server.
type walk struct {
	forClient bool // the pages are for a client's list, not for looking up a tool
	pageSize  int  // the server's page size, known once a page was full
}

type walkKey struct{}

// pages yields the server's pages from a cursor on.
func (l *list[T]) pages(ctx context.Context, in *installation, req mcp.Request, w *walk, cursor string) iter.Seq2[page[T], error] {
	return func(yield func(page[T], error) bool) {
		ctx := context.WithValue(ctx, walkKey{}, w)
		for {
			page, err := l.fetch(ctx, in, req, w, cursor)
			if !yield(page, err) || err != nil || *page.next == "" {
				return
			}
			cursor = *page.next
		}
	}
}

func (l *list[T]) fetch(ctx context.Context, in *installation, req mcp.Request, w *walk, cursor string) (page[T], error) {
	result, err := in.next(ctx, l.method, l.request(req, cursor))
	page := l.open(result)
	page.cursor = cursor
	switch {
	case err != nil:
	case page.result == nil:
		err = fmt.Errorf("callgate: the server's %s gave no list", l.method)
	case *page.next == "":
	case *page.next == cursor:
		err = fmt.Errorf("callgate: the server's %s gives the same page again and again", l.method)
	default:
		w.pageSize, err = max(w.pageSize, len(*page.items)), ctx.Err()
	}
	return page, err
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
