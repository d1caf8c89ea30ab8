package command_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/server"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/callgate/callgate/internal/test/fakeserver"
)

// "serve-http" sets $URL to the fake server, which wants the bearer token "letmein",
// and $SSE_URL to one that speaks only the older transport.
func cmdServeHTTP(ts *testscript.TestScript, _ bool, _ []string) {
	handler := server.NewStreamableHTTPServer(fakeserver.New())
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer letmein" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	ts.Defer(web.Close)
	ts.Setenv("URL", web.URL+"/mcp")
	old := httptest.NewServer(server.NewSSEServer(fakeserver.New(), server.WithUseFullURLForMessageEndpoint(false)))
	ts.Defer(old.Close)
	ts.Setenv("SSE_URL", old.URL+"/sse")
}

// A watcher holds a connection from each fake server, which ends when its process does.
type watcher struct {
	listener *net.TCPListener
	conns    []net.Conn
}

var watchers sync.Map // by script

// "watch" has the fake servers that start from now on report to a watcher.
func cmdWatch(ts *testscript.TestScript, _ bool, _ []string) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	ts.Check(err)
	ts.Defer(func() { listener.Close() })
	ts.Setenv("WATCHER", listener.Addr().String())
	watchers.Store(ts, &watcher{listener: listener})
}

func watcherOf(ts *testscript.TestScript) *watcher {
	w, _ := watchers.Load(ts)
	return w.(*watcher)
}

// "started" waits until one more fake server has reported.
func cmdStarted(ts *testscript.TestScript, _ bool, _ []string) {
	w := watcherOf(ts)
	ts.Check(w.listener.SetDeadline(time.Now().Add(20 * time.Second)))
	conn, err := w.listener.Accept()
	ts.Check(err)
	w.conns = append(w.conns, conn)
}

// "all-gone" fails if a fake server that started is still running.
func cmdAllGone(ts *testscript.TestScript, _ bool, _ []string) {
	for _, conn := range watcherOf(ts).conns {
		ts.Check(conn.SetDeadline(time.Now().Add(10 * time.Second)))
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			ts.Fatalf("a fake server is still running")
		}
		conn.Close()
	}
}
