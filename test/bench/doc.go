// Package bench measures callgate beside its peers. It is a module of its own,
// so that they stay out of the library's go.mod. See docs/performance.md.
package bench
