// Package adaptertest holds the one suite of tests that both SDK adapters must
// pass. Each test runs against mcp-go and the official go-sdk, with that SDK's
// own server and client, on every transport where it applies.
//
// harness_test.go has what the tests are written in. mcpgo_test.go and
// gosdk_test.go translate that to each SDK.
package adaptertest
