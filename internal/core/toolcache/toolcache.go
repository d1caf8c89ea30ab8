// Package toolcache spares each call the reading of its tool's definition.
package toolcache

import (
	"sync"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// An Entry is a tool as clients see it. It does not change.
type Entry[S any] struct {
	*adapter.Tool

	// Source is what the adapter needs to recognise the tool, since a server may replace it under the same name.
	Source S

	// OnlyOne says that the cache has seen no other tool of this name.
	OnlyOne bool
}

// Prepare reads an SDK's tool through its JSON. One that cannot be encoded cannot be listed either, and is judged without a schema.
func Prepare(name string, definition any) *adapter.Tool {
	tool := adapter.NewTool(jsonval.Encode(definition))
	tool.Name = name
	return tool
}

// A Cache holds the latest tool of each name. The zero Cache is empty, and it is safe for concurrent use.
type Cache[S any] struct {
	mu     sync.RWMutex
	byName map[string]*Entry[S]
	forgot bool
}

// maxTools bounds the cache of a server that keeps making up tools.
const maxTools = 1 << 16

// Get returns the entry for a name, or nil.
func (c *Cache[S]) Get(name string) *Entry[S] {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byName[name]
}

// Put adds a tool, or replaces the one of its name.
func (c *Cache[S]) Put(tool *adapter.Tool, source S) *Entry[S] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byName == nil || len(c.byName) == maxTools {
		c.byName, c.forgot = map[string]*Entry[S]{}, c.byName != nil
	}
	entry := &Entry[S]{Tool: tool, Source: source, OnlyOne: !c.forgot && c.byName[tool.Name] == nil}
	c.byName[tool.Name] = entry
	return entry
}
