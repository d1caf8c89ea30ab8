package adaptertest

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/proxy"
)

// proxied is the proxy in front of an SDK's server that has no guard.
type proxied struct {
	r      *rig
	config proxy.Config

	mu      sync.Mutex
	changes []func(server) // all that was done to it, for a server that starts later
	servers []server
	grants  map[string]*proxy.Grant
}

func newProxied(r *rig) server {
	if len(r.guards) > 1 {
		r.t.Skip("a proxy has one guard")
	}
	p := &proxied{r: r, config: proxy.Config{Options: r.options}, grants: map[string]*proxy.Grant{}}
	if r.adapter.upstream == overPipes {
		// As with a command, each connection has a server of its own.
		p.config.Server = proxy.Pipes(func() (io.ReadCloser, io.WriteCloser) { return p.start().pipes(r.t.Context()) })
		return p
	}
	behind := transport{stateless: r.via.stateless || r.via.modern}
	var err error
	p.config.Server, err = proxy.URL(listen(r.t, p.start().handler(behind)), http.Header{"Authorization": {"Bearer proxy"}}, patience)
	must(r.t, err)
	return p
}

func (p *proxied) start() server {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.r.adapter.newServer(p.r.pageSize)
	for _, change := range p.changes {
		change(s)
	}
	p.servers = append(p.servers, s)
	return s
}

func (p *proxied) change(change func(server)) {
	p.mu.Lock()
	p.changes = append(p.changes, change)
	servers := slices.Clone(p.servers)
	p.mu.Unlock()
	for _, s := range servers {
		change(s)
	}
}

func (p *proxied) add(t tool)         { p.change(func(s server) { s.add(t) }) }
func (p *proxied) remove(name string) { p.change(func(s server) { s.remove(name) }) }

func (p *proxied) grant(token string) *proxy.Grant {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.grants[token] == nil {
		p.grants[token] = proxy.NewGrant(callgate.WithCaller(p.r.t.Context(), callerNamed(token)), p.r.guards[0])
	}
	return p.grants[token]
}

func (p *proxied) handler(via transport) http.Handler {
	gateway := proxy.NewGateway(&p.config, proxy.GatewayOptions{Authenticate: p.grant, MaxSessions: 100, IdleTimeout: time.Hour})
	p.r.t.Cleanup(func() { gateway.Drain(p.r.t.Context()) })
	if !via.stateless {
		return gateway
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { gateway.ServeHTTP(withoutSession{w}, r) })
}

// withoutSession makes a client into one that never sends a session's id.
type withoutSession struct{ http.ResponseWriter }

func (w withoutSession) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w withoutSession) WriteHeader(status int) {
	w.Header().Del("Mcp-Session-Id")
	w.ResponseWriter.WriteHeader(status)
}

func (p *proxied) pipes(ctx context.Context) (io.ReadCloser, io.WriteCloser) {
	return servePipes(ctx, func(in io.Reader, out io.Writer) {
		_ = proxy.Serve(ctx, p.r.guards[0], &p.config, in, out) // it ends with the test
	})
}
