package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	connectTimeout = 10 * time.Second

	// idleConnTimeout is below the 5 s at which Node and uvicorn close an idle
	// connection. A call sent just as the server closes would fail, and cannot be retried.
	idleConnTimeout = 4 * time.Second

	maxRedirects = 5
)

// An endpoint is a server that speaks streamable HTTP.
type endpoint struct {
	url     *url.URL
	header  http.Header
	timeout time.Duration
	client  *http.Client
}

// URL returns the server at an address. Each request has the header, and a call
// fails once the server has sent nothing for it for the length of the timeout.
// No error holds the address or a header's value, since either may be a secret.
func URL(address string, header http.Header, timeout time.Duration) (Server, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the URL is not valid; want http://HOST/PATH or https://HOST/PATH")
	}
	for name, values := range header {
		if err := checkOwnHeader(name, strings.Join(values, "")); err != nil {
			return nil, err
		}
	}
	// Go's HTTP/2 client sends a request again if the server resets its stream
	// with PROTOCOL_ERROR, even though the server may have run it.
	var onlyHTTP1 http.Protocols
	onlyHTTP1.SetHTTP1(true)
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, Protocols: &onlyHTTP1,
		DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: 256, IdleConnTimeout: idleConnTimeout, MaxResponseHeaderBytes: 64 << 10,
		DisableCompression: true, // Compression would delay events.
	}
	return &endpoint{u, header, timeout, &http.Client{Transport: transport, CheckRedirect: checkRedirect}}, nil
}

var ownHeaders = []string{"mcp-method", "mcp-name", "mcp-session-id", "mcp-protocol-version", "last-event-id", "content-length"}

func checkOwnHeader(name, content string) error {
	switch lower := strings.ToLower(name); {
	case !httpguts.ValidHeaderFieldName(name):
		return errors.New("a header's name may have only letters, digits and hyphens")
	case !httpguts.ValidHeaderFieldValue(content):
		return fmt.Errorf("the value of the header %s has a line break or another control character", name)
	case strings.HasSuffix(lower, "idempotency-key"):
		return fmt.Errorf("the header %s would let a call be sent twice", name)
	case strings.HasPrefix(lower, "mcp-param-"), slices.Contains(ownHeaders, lower):
		return fmt.Errorf("the header %s is set by the proxy", name)
	}
	return nil
}

// checkRedirect keeps the headers from being sent to anyone else, and a POST from becoming a GET.
func checkRedirect(next *http.Request, via []*http.Request) error {
	switch first := via[0]; {
	case next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host:
		return &httpError{text: fmt.Sprintf("the server redirects to another origin, %s://%s, which is not followed", next.URL.Scheme, next.URL.Host)}
	case next.Method != first.Method:
		return http.ErrUseLastResponse
	case len(via) > maxRedirects:
		return &httpError{text: "the server redirects in a loop"}
	}
	next.Header.Del("Referer") // the first URL may hold a key
	return nil
}

// An httpError says why an HTTP server gave no answer, in words that a client may see.
type httpError struct {
	text   string
	notRun bool // the server cannot have acted on the request
}

func (e *httpError) Error() string { return e.text }

var (
	errSessionExpired = &httpError{"the server answered 404 Not Found: it has ended the session, and the request was not run", true}
	errSessionLost    = &httpError{text: "the server ended the session before it answered; the request may have run, and was not sent again"}
	errCutShort       = &httpError{text: "the server's response ended without an answer; the request may have run, and was not sent again"}
)

// statusError describes a response that is no success. It leaves out the body, which may quote a credential.
func statusError(resp *http.Response) error {
	code := resp.StatusCode
	text := strings.TrimSpace(fmt.Sprintf("the server answered %d %s", code, http.StatusText(code)))
	switch {
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		text += ": it does not accept the proxy's credentials (see --header)"
	case code == http.StatusNotFound, code == http.StatusMethodNotAllowed:
		text += ": --url may not be its streamable HTTP endpoint"
	case code >= http.StatusInternalServerError:
		text += "; the request may have run, and was not sent again"
	}
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 31); err == nil {
		text += fmt.Sprintf("; retry in %d s", seconds)
	}
	return &httpError{text, code >= http.StatusBadRequest && code < http.StatusInternalServerError}
}

// transportError describes a failure to send a request or to read its response.
func transportError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if known, ok := errors.AsType[*httpError](err); ok {
		return known
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" || badCertificate {
		return &httpError{"the server cannot be reached: " + err.Error(), true}
	}
	return &httpError{text: "the connection to the server failed (" + err.Error() + "); the request may have run, and was not sent again"}
}
