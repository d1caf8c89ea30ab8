package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
)

const oldestVersion = "2024-10-07"

// A posted is the body of a client's POST, read as far as the gateway needs to choose a relay.
type posted struct {
	single   *message
	batch    value
	requests int
	modern   bool
	fault    value // the response, if the body or its headers are not acceptable
}

// readPost reads a body.
func readPost(body value, h http.Header) *posted {
	in := &posted{modern: mcp.IsModernProtocol(h.Get(mcp.HeaderProtocolVersion))}
	if !isBatch(body) {
		m, err := parseStrictly(body)
		in.single = m
		if err != nil {
			in.fault = newFault(in.id(), codeOf(err), err)
		} else {
			in.check(m, h)
		}
		return in
	}
	in.batch = body
	if in.modern {
		in.fault = newFault(nil, mcp.INVALID_REQUEST, errors.New("this version of the protocol has no batches"))
	}
	checked := 0
	for raw := range body.Elements() {
		checked++
		m, _ := parse(raw) // The relay answers a malformed message.
		in.check(m, h)
		if m.method == methodInitialize {
			in.fault = newFault(nil, mcp.INVALID_REQUEST, errors.New("initialize may not stand in a batch"))
		}
		if in.fault != nil || checked > maxOpen { // The relay refuses a longer batch whole.
			break
		}
	}
	return in
}

func (in *posted) check(m *message, h http.Header) {
	if m.isRequest() {
		in.requests++
	}
	described := m.protocol != "" && m.capabilities.IsObject()
	switch version := h.Get(mcp.HeaderProtocolVersion); {
	case m.method == methodInitialize:
		in.modern = false // some clients still send the version that they tried first
	case version != "" && version < oldestVersion:
		in.fault = newFault(in.id(), mcp.INVALID_REQUEST, errors.New("the Mcp-Protocol-Version header names no version of the protocol"))
	case in.modern && in.single != nil && m.isRequest() && !described:
		in.fault = newFault(in.id(), mcp.INVALID_PARAMS, fmt.Errorf("params._meta needs %s and %s", mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientCapabilities))
	default:
		if err := checkHeaders(h, m); err != nil {
			in.fault = newFault(in.id(), mcp.HEADER_MISMATCH, err)
		}
	}
}

// id returns the id of a body that is one request.
func (in *posted) id() value {
	if in.single == nil || in.single.isResponse() {
		return nil
	}
	return in.single.id
}

func (in *posted) initializes() bool {
	return in.single != nil && in.single.method == methodInitialize && in.single.isRequest()
}

// statusFor returns the HTTP status that the protocol gives a response. A client of 2026-07-28
// needs a 400 to learn that the server is older, and then falls back on initialize.
func (in *posted) statusFor(response value, rejected bool) int {
	if in.requests == 0 {
		return http.StatusBadRequest // The only response to a notification is an error.
	}
	if !in.modern || len(response) > smallMessage { // An error of the protocol is never so long.
		return http.StatusOK
	}
	failure := response.Get("error")
	if failure.Missing() {
		return http.StatusOK
	}
	discovers := in.single.method == methodDiscover // Every server of that version has this method.
	switch code := (remoteError{failure}).JSONRPCCode(); {
	case code == mcp.METHOD_NOT_FOUND && !discovers:
		return http.StatusNotFound
	case rejected, slices.Contains(badRequestCodes, code), discovers && code != mcp.INTERNAL_ERROR:
		return http.StatusBadRequest
	}
	return http.StatusOK
}

var badRequestCodes = []int{
	mcp.PARSE_ERROR, mcp.INVALID_REQUEST, mcp.HEADER_MISMATCH, mcp.MISSING_REQUIRED_CLIENT_CAPABILITY, mcp.UNSUPPORTED_PROTOCOL_VERSION,
}

// A usage is one POST's share of its grant's limits. It is given back when the last holder releases it.
type usage struct {
	grant           *Grant
	body            io.Reader
	requests, bytes int
	holders         atomic.Int32
}

// Read reads the POST's body, and counts it.
func (u *usage) Read(buffer []byte) (int, error) {
	n, err := u.body.Read(buffer)
	return n, cmp.Or(u.addBytes(n), err)
}

// addBytes always admits a small message, since it may be the answer that the open requests wait for.
func (u *usage) addBytes(n int) error {
	u.grant.mu.Lock()
	defer u.grant.mu.Unlock()
	if u.grant.bytes+n > maxGrantBytes && u.bytes+n > smallMessage {
		return errGrantBytes
	}
	u.grant.bytes += n
	u.bytes += n
	return nil
}

func (u *usage) addRequests(n int) bool {
	u.grant.mu.Lock()
	defer u.grant.mu.Unlock()
	if u.grant.requests+n > maxGrantRequests {
		return false
	}
	u.grant.requests += n
	u.requests += n
	return true
}

func (u *usage) release() {
	if u.holders.Add(-1) > 0 {
		return
	}
	u.grant.mu.Lock()
	defer u.grant.mu.Unlock()
	u.grant.requests -= u.requests
	u.grant.bytes -= u.bytes
}
