package proxy

import (
	"bytes"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"weak"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// maxNoted bounds how many different lists [Config.Listed] hears of.
const maxNoted = 100

// A page is the entries in one response to a request for a list. It never
// changes, and all sessions to which the server gives the same text share it.
type page struct {
	digest  digest
	entries []*entry
	byName  map[string][]*entry // a server may list a name twice
}

type digest = [sha256.Size]byte

// An entry is a tool, a resource or a prompt, as the server lists it. Its functions do their work once.
type entry struct {
	definition value
	name       string
	tool       func() *adapter.Tool // returns nil for a resource or a prompt
	isPinned   func() bool          // true also if there is no pin

	// mirrored is set if a tool's schema asks for arguments to be repeated in HTTP headers.
	mirrored *mcp.Tool
}

// A pageCache finds the pages that some session still holds.
type pageCache struct {
	mu    sync.Mutex
	pages map[pageKey]weak.Pointer[page]
	noted []digest // the lists that Listed has heard of
}

type pageKey struct {
	list   *list
	digest digest
}

// pageOf returns the page with these entries.
func (c *Config) pageOf(l *list, entries value) *page {
	key := pageKey{l, sha256.Sum256(entries)}
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	if p := c.cache.pages[key].Value(); p != nil {
		return p
	}
	p := &page{digest: key.digest, byName: map[string][]*entry{}}
	for definition := range entries.Elements() {
		name := definition.Get(l.nameKey).Unquote()
		e := c.newEntry(l, name, definition)
		p.entries, p.byName[name] = append(p.entries, e), append(p.byName[name], e)
	}
	if c.cache.pages == nil {
		c.cache.pages = map[pageKey]weak.Pointer[page]{}
	}
	maps.DeleteFunc(c.cache.pages, func(_ pageKey, old weak.Pointer[page]) bool { return old.Value() == nil })
	c.cache.pages[key] = weak.Make(p)
	return p
}

func (c *Config) newEntry(l *list, name string, definition value) *entry {
	e := &entry{
		definition: definition,
		name:       name,
		tool:       func() *adapter.Tool { return nil },
		isPinned:   sync.OnceValue(func() bool { return c.Pinned == nil || !l.pinned || c.Pinned(l.key, definition) }),
	}
	if l.target == "" {
		e.tool = sync.OnceValue(func() *adapter.Tool { return adapter.NewTool(definition) })
	}
	if l.target == "" && bytes.Contains(definition, []byte(headerKeyword)) {
		e.mirrored = &mcp.Tool{RawInputSchema: []byte(headerSchema(definition.Get("inputSchema")))}
	}
	return e
}

// noteTools gives a whole list of tools to Listed, unless that has had it before.
func (c *Config) noteTools(pages []*page) {
	if c.Listed == nil {
		return
	}
	var whole digest
	for _, p := range pages {
		whole = sha256.Sum256(append(whole[:], p.digest[:]...))
	}
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	if len(c.cache.noted) >= maxNoted || slices.Contains(c.cache.noted, whole) {
		return
	}
	c.cache.noted = append(c.cache.noted, whole)
	var tools []value
	for _, p := range pages {
		for _, e := range p.entries {
			tools = append(tools, e.definition)
		}
	}
	go c.Listed(value("{}").With(jsonval.ListOf(tools), "tools"))
}

// describe returns a call without arguments, for asking whether its target is visible. The tool may be nil.
func describe(target callgate.Target, name string, tool *adapter.Tool) callgate.Call {
	call := callgate.Call{Target: target, Tool: name}
	if tool != nil {
		call.Schema, call.OutputSchema, call.Annotations = tool.Schema, tool.OutputSchema, tool.Annotations
	}
	return call
}
