package toolfetch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

func (s Server) fromURL(ctx context.Context) (Result, error) {
	if u, err := url.Parse(s.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return Result{}, errors.New("the URL is not valid; want http://HOST/PATH or https://HOST/PATH")
	}
	sender := &sender{header: s.Headers}
	web := &http.Client{Transport: sender, CheckRedirect: sameOrigin}

	streamable, err := transport.NewStreamableHTTP(s.URL,
		transport.WithHTTPBasicClient(web), transport.WithHTTPMaxMessageBytes(maxBytes), transport.WithHTTPLogger(silent))
	if err != nil {
		return Result{}, err
	}
	// The client falls back to the older handshake by itself, except when a server
	// knows of discovery and yet offers only older versions, as go-sdk's does with sessions.
	result, err := s.list(ctx, streamable, mcp.LATEST_PROTOCOL_VERSION, mcp.LATEST_LEGACY_PROTOCOL_VERSION)
	status := int(sender.status.Load())
	if errors.Is(err, transport.ErrLegacySSEServer) {
		result, err = s.fromSSE(ctx, web)
		result.OnlySSE = true
		if err != nil && sender.status.Load() >= http.StatusBadRequest {
			err = fmt.Errorf("the server answered %d %s", status, http.StatusText(status))
		}
	}

	switch failed, ok := errors.AsType[*url.Error](err); {
	case err == nil:
		return result, nil
	case ctx.Err() != nil:
		return Result{}, context.Cause(ctx)
	case errors.Is(err, transport.ErrMessageTooLarge):
		return Result{}, errTooMuch
	case ok:
		return Result{}, failed.Err // without the URL, which may hold a key
	case errors.Is(err, transport.ErrAuthorizationRequired):
		return Result{}, errors.New("the server answered 401 Unauthorized; it needs a valid Authorization header")
	}
	return Result{}, err
}

func (s Server) fromSSE(ctx context.Context, web *http.Client) (Result, error) {
	sse, err := transport.NewSSE(s.URL,
		transport.WithHTTPClient(web), transport.WithMaxMessageBytes(maxBytes), transport.WithSSELogger(silent))
	if err != nil {
		return Result{}, err
	}
	return s.list(ctx, sse, mcp.LATEST_LEGACY_PROTOCOL_VERSION)
}

// sameOrigin keeps the headers from being sent to anyone else.
func sameOrigin(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		return fmt.Errorf("the server redirects to another origin, %s://%s", next.URL.Scheme, next.URL.Host)
	}
	if len(via) >= 10 {
		return errors.New("the server redirects in a loop")
	}
	return nil
}

// unpooled reuses no connection. The client may cancel its answer to a server's ping just as the
// empty 202 arrives, and net/http would then close a connection that the next request already has.
var unpooled = &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableKeepAlives: true}

// A sender adds the user's headers, of which mcp-go would send only one value each.
// It also notes the latest status, which mcp-go leaves out of its error for a refused handshake.
type sender struct {
	header http.Header
	status atomic.Int32
}

func (s *sender) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	maps.Copy(request.Header, s.header)
	response, err := unpooled.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	s.status.Store(int32(response.StatusCode))
	// From protocol 2026-07-28 on, "method not found" comes with a 404. mcp-go would take that for an ended session, and not read it.
	if response.StatusCode == http.StatusNotFound && strings.HasSuffix(request.Header.Get(mcp.HeaderMethod), "/list") {
		response.StatusCode = http.StatusBadRequest
	}
	return response, nil
}
