//go:build unix

package proxy

import (
	"os"
	"syscall"
)

// otherSignals are passed on, and may mean anything to the server. SIGHUP
// is not among them: it tells the command to reload, and would end most servers.
var otherSignals = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2}
