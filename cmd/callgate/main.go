// Callgate writes, checks and tests policies for MCP tool calls.
//
// Run "callgate help" for its subcommands.
package main

import (
	"errors"
	"fmt"
	"os"
	_ "time/tzdata" // A policy's timezone must load also where the system has no zone files.

	"github.com/callgate/callgate/internal/vet/termtext"
)

const (
	exitFindings = 1 // findings, changes or a refusal
	exitTrouble  = 2 // wrong usage or unreadable input
)

// An exitStatus is returned by a subcommand that has already said what it found.
// Any other error is printed, and exits with exitTrouble.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// findingsIf returns the error that exits with exitFindings, or nil if nothing was found.
func findingsIf(found bool) error {
	if found {
		return exitStatus(exitFindings)
	}
	return nil
}

func main() {
	err := newRoot().Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "callgate:", termtext.Lines(err.Error()))
		os.Exit(exitTrouble)
	}
}
