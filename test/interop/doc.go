// Package interop tests callgate against programs that others wrote: the
// TypeScript SDK's client and the MCP conformance suite. It has only tests, and
// the TypeScript server of the differential test in test/differential.
//
// Install those programs with "npm ci --prefix test/interop". The conformance suite
// needs Node 22, and runs only with the -conformance flag.
package interop
