// Package soak runs a guard under load, through reloads and an outage of its
// store, and checks that it admitted no more than its limits and kept nothing.
// It has only tests. They make 25,000 calls, or with the -full flag a million.
package soak
