package adaptertest

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/callgate/callgate"
)

// An sdk makes servers. On each, a request meets the guards in the order given.
type sdk func(pageSize int, guards ...*callgate.Guard) server

var sdks = map[string]sdk{"mcp-go": newMCPGo, "go-sdk": newGoSDK}

type server interface {
	add(tool)
	remove(name string)

	// handler serves HTTP, and takes the bearer token for the grant.
	handler(transport) http.Handler

	// connect connects the SDK's own client: to the URL, or if that is empty over pipes.
	connect(t *testing.T, via transport, url string, u *user) connection
}

// A connection gives results as its client understood them, and protocol errors as *rpcError.
type connection interface {
	callTool(context.Context, request) (any, error)
	listTools(ctx context.Context, cursor string) (any, error)
}

type transport struct {
	name                    string
	http, stateless, modern bool
}

var transports = []transport{
	{name: "stdio"},
	{name: "stdio-2026", modern: true},
	{name: "http-sessions", http: true},
	{name: "http-stateless", http: true, stateless: true},
	{name: "http-2026", http: true, stateless: true, modern: true},
}

func (via transport) version() string {
	if via.modern {
		return "2026-07-28"
	}
	return "2025-11-25"
}

// Which transports a test applies to.
func anyTransport(transport) bool    { return true }
func twoWay(via transport) bool      { return via.modern || !via.stateless }
func modern(via transport) bool      { return via.modern }
func overHTTP(via transport) bool    { return via.http }
func sessionless(via transport) bool { return via.modern && via.http }
func asksMidCall(via transport) bool { return !via.modern && !via.stateless }

// A tool is one of the server's, in no SDK's terms.
type tool struct {
	name, schema string
	readOnly     bool
	handle       func(context.Context, handled) outcome
}

// handled is what a handler was given.
type handled struct {
	tool, args, state string
	answered          []string // the keys of inputResponses
	caller            callgate.Caller
}

// An outcome is what a handler returns.
type outcome struct {
	isError    bool
	err        error
	ask, state string // to elicit under the key ask, with this requestState
}

const (
	handlerText     = "done"
	handlerQuestion = "The handler asks."
)

var emptyForm = map[string]any{"type": "object", "properties": map[string]any{}}

type request struct {
	tool, args string // args is JSON text, or empty for none
	state      string
	answers    map[string]answer
}

type answer struct {
	action  string
	content map[string]any
}

var (
	yes = answer{"accept", map[string]any{"approve": true}}
	no  = answer{"accept", map[string]any{"approve": false}}
)

type question struct {
	Message         string
	RequestedSchema struct {
		Properties map[string]struct {
			Type    string
			Default any
		}
	}
}

type rpcError struct {
	invalidParams bool
	message       string
}

func (e *rpcError) Error() string { return e.message }

// recode converts between types that share a form on the wire.
func recode[T any](from any) (to T) {
	encoded, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(encoded, &to)
	}
	if err != nil {
		panic(err)
	}
	return to
}

// bearer is an HTTP transport that sends a token.
type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

func listen(t *testing.T, h http.Handler) (url string) {
	s := httptest.NewServer(h)
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s.URL
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
