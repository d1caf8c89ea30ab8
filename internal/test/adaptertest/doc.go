// Package adaptertest holds the one suite of tests that all three adapters must
// pass: mcp-go's, the official go-sdk's, and the proxy. Each test runs with an
// SDK's own server and client, on every transport where it applies. The proxy
// stands between those of each SDK, and reaches the server by pipes and by URL.
// To keep it quick, those ways take turns unless the flag -every-way is given.
//
// harness_test.go has what the tests are written in. mcpgo_test.go,
// gosdk_test.go and proxy_test.go translate that to each adapter.
package adaptertest
