package adaptertest

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/testenv"
)

// An sdk makes servers and clients.
type sdk struct {
	// newServer makes a server on which a request meets the guards in the order given.
	newServer func(pageSize int, guards ...*callgate.Guard) server

	// connect connects a client: to the URL, or if that is empty to the server's pipes.
	connect func(t *testing.T, via transport, s server, url string, u *user) connection
}

var (
	mcpGoSDK    = sdk{newMCPGo, connectMCPGo}
	officialSDK = sdk{newGoSDK, connectGoSDK}
)

// An integration is a way to put a guard before an SDK's server.
type integration struct {
	name string
	sdk
	upstream upstream
}

// An upstream is how the proxy reaches its server.
type upstream int

const (
	noProxy upstream = iota
	overPipes
	overURL
)

var adapters = []integration{
	{"mcp-go", mcpGoSDK, noProxy},
	{"go-sdk", officialSDK, noProxy},
	{"proxy-command-mcp-go", mcpGoSDK, overPipes},
	{"proxy-command-go-sdk", officialSDK, overPipes},
	{"proxy-url-mcp-go", mcpGoSDK, overURL},
	{"proxy-url-go-sdk", officialSDK, overURL},
}

// serves is false only for a server on stdio, which before 2026-07-28 cannot do without a session.
func (a integration) serves(via transport) bool { return a.upstream != overPipes || twoWay(via) }

type server interface {
	add(tool)
	remove(name string)

	// handler serves HTTP, and takes the bearer token for the grant.
	handler(transport) http.Handler

	// pipes serves one connection as on stdio, for the caller in ctx and until ctx ends.
	pipes(ctx context.Context) (fromServer io.ReadCloser, toServer io.WriteCloser)
}

// servePipes runs a server between two pipes.
func servePipes(ctx context.Context, serve func(in io.Reader, out io.Writer)) (io.ReadCloser, io.WriteCloser) {
	stdin, toServer := io.Pipe()
	fromServer, stdout := io.Pipe()
	hangUp := func() {
		stdin.Close()
		stdout.Close()
	}
	context.AfterFunc(ctx, hangUp)
	go func() {
		defer hangUp()
		serve(stdin, stdout)
	}()
	return fromServer, toServer
}

// A connection gives results as its client understood them, and protocol errors as *rpcError.
type connection interface {
	send(context.Context, request) (any, error)
	listTools(ctx context.Context, cursor string) (any, error)
	listOthers(context.Context) (resources, prompts []string, err error)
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

// A tool is one of the server's, in no SDK's terms. With a target it is a resource or a prompt.
type tool struct {
	name                              string
	target                            callgate.Target
	schema, outputSchema, annotations string // as JSON
	handle                            func(context.Context, handled) outcome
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

	text       *string // default: handlerText
	structured json.RawMessage
	empty      bool // a tool's result has no content
}

func (o outcome) words() string {
	if o.text == nil {
		return handlerText
	}
	return *o.text
}

// rawOr returns JSON text as a value for a field of an SDK's, or nil for none.
func rawOr[T ~string | ~[]byte](text T) any {
	if len(text) == 0 {
		return nil
	}
	return json.RawMessage(text)
}

const (
	handlerText     = "done"
	handlerQuestion = "The handler asks."
)

var emptyForm = map[string]any{"type": "object", "properties": map[string]any{}}

type request struct {
	tool, args string // args is JSON text, or empty for none
	target     callgate.Target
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
	return testenv.HTTP.Transport.RoundTrip(r)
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
