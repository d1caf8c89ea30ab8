package callgate

import (
	"github.com/callgate/callgate/store"
)

// A Store keeps counters and memory. Packages store/sqlitestore and store/redisstore
// have stores that outlast the process, and package store says how to write another.
type Store = store.Store

// MemoryOptions bounds the memory of [NewMemoryStore].
type MemoryOptions = store.MemoryOptions

// NewMemoryStore returns a store whose counters and memory last as long as the
// process. It runs no goroutine and needs no closing. The options may be nil.
func NewMemoryStore(opts *MemoryOptions) Store { return store.NewMemory(opts) }
