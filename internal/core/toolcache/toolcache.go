// Package toolcache spares each call the reading of its tool's definition.
package toolcache

import (
	"sync"
	"sync/atomic"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// An Entry is a tool as clients see it. It does not change.
type Entry[S any] struct {
	*adapter.Tool

	// Source is what the adapter needs to recognise the tool, since a server may replace it under the same name.
	Source S

	// First is the earliest tool of this name that the cache holds on to, which may be this one.
	First *Entry[S]
}

// Prepare reads an SDK's tool through its JSON. One that cannot be encoded cannot be listed either, and is judged without a schema.
func Prepare(name string, definition any) *adapter.Tool {
	tool := adapter.NewTool(jsonval.Encode(definition))
	tool.Name = name
	return tool
}

// A Cache holds the latest tool of each name. The zero Cache is empty, and it is safe for concurrent use.
type Cache[S any] struct {
	mu      sync.RWMutex
	byName  map[string]*Entry[S]
	changed atomic.Bool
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
	entry := &Entry[S]{Tool: tool, Source: source}
	entry.First = entry
	switch earlier := c.byName[tool.Name]; {
	case earlier != nil:
		entry.First = earlier.First
		c.changed.Store(true)
	case c.byName == nil:
		c.byName = map[string]*Entry[S]{}
	case len(c.byName) == maxTools:
		clear(c.byName)
		c.changed.Store(true)
	}
	c.byName[tool.Name] = entry
	return entry
}

// Changed reports whether any tool has ever been replaced or dropped.
func (c *Cache[S]) Changed() bool { return c.changed.Load() }
