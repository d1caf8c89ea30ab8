package otelgate

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/mcpgo"
)

// clientFaults are the JSON-RPC codes that the conventions do not count as a server's errors.
var clientFaults = []int{mcp.PARSE_ERROR, mcp.INVALID_REQUEST, mcp.METHOD_NOT_FOUND, mcp.INVALID_PARAMS, mcp.RESOURCE_NOT_FOUND}

// errorType says how the request failed for its client, or "" if it did not.
// The conventions want a JSON-RPC error's code, and "tool_error" for a result with isError.
func errorType(ctx context.Context, e *callgate.Event) string {
	switch code := statusCode(ctx, e); {
	case e.Ending == callgate.Interrupted, e.Ending == callgate.Panicked:
		return string(e.Ending)
	case slices.Contains(clientFaults, code):
		return ""
	case code != 0:
		return strconv.Itoa(code)
	case wasRefused(e), e.Ending == callgate.Failed:
		return "tool_error"
	}
	return ""
}

// wasRefused reports whether the client got a refusal. In a dry run it got the handler's answer.
func wasRefused(e *callgate.Event) bool {
	if e.Ending != "" {
		return e.Outcome == callgate.Withheld && !e.DryRun
	}
	return e.Outcome != callgate.Pending
}

// A codedError is how the proxy and the go-sdk adapter give a handler's error to the guard.
type codedError interface {
	error
	JSONRPCCode() int
}

// statusCode returns the code of the JSON-RPC error that the client got, or 0 if it got a result.
func statusCode(ctx context.Context, e *callgate.Event) int {
	switch refused := wasRefused(e); {
	case refused && (e.Target != "" || e.Outcome == callgate.Hidden):
		return (&callgate.Refusal{Outcome: e.Outcome}).Code()
	case refused, e.HandlerErr == nil: // A tool's result can carry a refusal.
		return 0
	}
	if coded, ok := errors.AsType[codedError](e.HandlerErr); ok {
		return coded.JSONRPCCode()
	}
	code := mcpgo.Details(e.HandlerErr).Code
	if code == mcp.URL_ELICITATION_REQUIRED && mcp.IsModernProtocol(server.RequestProtocolVersion(ctx)) {
		return mcp.INTERNAL_ERROR
	}
	return code
}
