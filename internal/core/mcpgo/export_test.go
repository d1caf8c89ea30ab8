package mcpgo

import "testing"

// LookForSessionsIn makes the guard look in another field of the server, as if mcp-go had moved its sessions.
func LookForSessionsIn(t *testing.T, field string) {
	usual := registryField
	registryField = field
	t.Cleanup(func() { registryField = usual })
}
