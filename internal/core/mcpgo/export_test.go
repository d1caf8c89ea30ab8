package mcpgo

import (
	"testing"

	"github.com/mark3labs/mcp-go/server"
)

// LookForSessionsIn makes the guard look in another field of the server, as if mcp-go had moved its sessions.
func LookForSessionsIn(t *testing.T, field string) {
	usual := registryField
	registryField = field
	t.Cleanup(func() { registryField = usual })
}

// LookForListenersIn is LookForSessionsIn for the subscriptions/listen streams.
func LookForListenersIn(t *testing.T, field string) {
	usual := listenersField
	listenersField = field
	t.Cleanup(func() { listenersField = usual })
}

// Listeners counts the server's subscriptions/listen streams.
func Listeners(s *server.MCPServer) (n int) {
	for range privateMap(s, "listenSessions").Range {
		n++
	}
	return n
}
