// Package punctual lets one of this module's stores tell the guard that its
// methods return by the context's deadline. The guard then calls them directly,
// and saves the goroutine that would otherwise enforce the timeout.
package punctual

// A Promise is embedded in a store. It has no exported method, so it adds nothing to the store's API.
type Promise struct {
	store any
	holds func() bool
}

// Make returns a store's promise, which counts while holds reports true.
func Make(store any, holds func() bool) *Promise { return &Promise{store, holds} }

func (p *Promise) promise() *Promise { return p }

// Is reports whether a store is punctual now. A wrapper that embeds such a store
// is not, since its own methods may do anything.
func Is(store any) bool {
	maker, ok := store.(interface{ promise() *Promise })
	if !ok {
		return false
	}
	p := maker.promise()
	return p != nil && p.store == store && p.holds()
}
