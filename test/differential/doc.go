// Package differential tests that the guard judges a call as its handler will
// read it. It has only tests.
//
// Real servers offer tools with random schemas, and each handler answers with
// the arguments that it got. Random calls go to each server twice: directly,
// and through a guard with random rules. If the guard allows a call, then
//
//   - the handler got what it gets without the guard (see meaning_test.go), and
//   - what it got satisfies the rules, by an evaluator that shares no code with
//     the guard's (see rules_test.go).
//
// The servers that are not written in Go run behind "callgate proxy". They need
// "npm ci --prefix test/interop", and a Python with the package mcp: python3, or the
// one that the variable MCP_PYTHON names. A longer run, with other tools:
//
//	go test -C test ./differential -seed 2 -rounds 20
package differential
