//go:build unix

package proxy

import (
	"os"
	"syscall"
)

// otherSignals are passed on, and may mean anything to the server.
var otherSignals = []os.Signal{syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2}
