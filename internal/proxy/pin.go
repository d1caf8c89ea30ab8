package proxy

import (
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"
)

// This file withholds what a pin rejects, and tells the client's user why. It
// never quotes the server, whose words are what the pin keeps from the model.

const (
	// noticeTool stands in a list of tools that the pin would leave empty.
	noticeTool = "callgate_notice"

	pinAdvice = "The server has changed since it was pinned, so callgate hides what differs. " +
		"The user can review and accept the changes with the command 'callgate pin'."
)

// pins reports whether a pin is enforced.
func (c *Config) pins() bool { return c.Pinned != nil && !c.Options.DryRun }

// tellOfPin logs to the client that the pin hides entries of a list, and returns the entries to show.
// Few clients show a log, but all show their tools, so one of the proxy's own explains an empty list.
func tellOfPin(x *exchange, kept []value, hidden int, isLast bool) []value {
	// From 2026-07-28 on, only a request that names a level may get log messages.
	if !x.isModern() || !x.meta.Get(mcp.MetaKeyLogLevel).Missing() {
		text := fmt.Sprintf("%s Hidden %s: %d.", pinAdvice, lists[x.method].key, hidden)
		_ = x.out.send(newRequest(nil, methodLog, encode(object{"level": "warning", "logger": "callgate", "data": text})))
	}
	if len(kept) > 0 || x.method != methodList || !x.params.Get("cursor").Missing() || !isLast {
		return kept
	}
	return []value{encode(object{
		"name": noticeTool, "description": pinAdvice, "inputSchema": object{"type": "object"}, "annotations": object{"readOnlyHint": true},
	})}
}

// withPinnedInstructions removes the instructions from the response to a handshake, unless they are as pinned.
func (r *relay) withPinnedInstructions(response value) value {
	var instructions value
	ambiguous := pick(response.Get("result"), []field{{"instructions", &instructions}}) != nil
	if r.pins() && (ambiguous || !instructions.Missing() && !r.Pinned("instructions", instructions)) {
		return replaced(response, nil, "result", "instructions")
	}
	return response
}
