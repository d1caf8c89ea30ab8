//go:build unix

package proxy

import (
	"os"
	"syscall"
)

// otherSignals are passed on, and may mean anything to the server.
var otherSignals = []os.Signal{syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2}

// pollableStdin returns stdin in a form that Go's poller waits on, so that one
// thread can serve both directions and no message has to wake a second one.
// That changes a mode which other users of the file share, so it leaves alone
// a terminal, and a socket that is also an output.
func pollableStdin() (stdin *os.File, restore func()) {
	info, err := os.Stdin.Stat()
	if err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return os.Stdin, func() {}
	}
	for _, output := range []*os.File{os.Stdout, os.Stderr} {
		if other, err := output.Stat(); err != nil || os.SameFile(info, other) {
			return os.Stdin, func() {}
		}
	}
	if syscall.SetNonblock(syscall.Stdin, true) != nil {
		return os.Stdin, func() {}
	}
	return os.NewFile(uintptr(syscall.Stdin), "stdin"), func() { _ = syscall.SetNonblock(syscall.Stdin, false) }
}
