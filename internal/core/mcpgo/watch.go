package mcpgo

import (
	"context"
	"net/http"
	"reflect"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/mark3labs/mcp-go/tracing"
)

// A watcher adds the guards' hooks again after server.WithHooks has replaced them, of
// which mcp-go gives no sign. It is a trace propagator that propagates nothing, because
// that is the only other thing which sees each request before the hooks do.
type watcher struct {
	tracing.Propagator
	tracing.MetaPropagator
	guards []*Hooks
	first  sync.Once
}

// watch makes a watcher each of the server's two propagators, unless the server has one of its own there.
func watch(h *Hooks) {
	w := &watcher{Propagator: tracing.NoopPropagator(), MetaPropagator: tracing.NoopMetaPropagator()}
	for name, set := range map[string]server.ServerOption{"propagator": server.WithPropagator(w), "metaPropagator": server.WithMetaPropagator(w)} {
		field := privateField(h.Server, name)
		switch {
		case field.Kind() != reflect.Interface:
		case field.IsNil(), field.Elem().Type() == reflect.TypeOf(w.Propagator), field.Elem().Type() == reflect.TypeOf(w.MetaPropagator):
			set(h.Server)
		case field.Elem().Type() == reflect.TypeOf(w): // of an earlier guard
			w.guards = (*watcher)(field.Elem().UnsafePointer()).guards
			set(h.Server)
		}
	}
	w.guards = append(w.guards, h)
}

// look needs to run only once, since a server's options are settled before its first request.
func (w *watcher) look() {
	w.first.Do(func() {
		for _, h := range w.guards {
			if !h.InPlace() {
				h.addToServer()
			}
		}
	})
}

func (w *watcher) Extract(ctx context.Context, _ http.Header) context.Context {
	w.look()
	return ctx
}

func (w *watcher) ExtractMeta(ctx context.Context, _ *mcp.Meta) context.Context {
	w.look()
	return ctx
}
