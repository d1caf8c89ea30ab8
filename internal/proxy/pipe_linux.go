package proxy

import (
	"io"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Judging a call takes less time than waking a thread does. So on Linux one
// thread waits in Go's poller for all four pipes, and does all of the work.

// stdio returns stdin and stdout, made ready for the poller where that is safe.
func stdio() (in io.Reader, out io.Writer, restore func()) {
	// Non-blocking mode affects every process that shares the file, and the server shares our stderr.
	if !isOwnPipe(os.Stdin, os.Stdout, os.Stderr) || !isOwnPipe(os.Stdout, os.Stderr) {
		return os.Stdin, os.Stdout, func() {}
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	stdin, restoreIn := unblock(os.Stdin, syscall.Stdin)
	stdout, restoreOut := unblock(os.Stdout, syscall.Stdout)
	return quickPipe(stdin), quickPipe(stdout), func() { restoreIn(); restoreOut() }
}

// isOwnPipe reports whether f is a pipe or a socket, and none of the others.
func isOwnPipe(f *os.File, others ...*os.File) bool {
	info, err := f.Stat()
	if err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return false
	}
	for _, other := range others {
		if otherInfo, err := other.Stat(); err != nil || os.SameFile(info, otherInfo) {
			return false
		}
	}
	return true
}

func unblock(f *os.File, fd int) (_ *os.File, restore func()) {
	if !blocks(uintptr(fd)) {
		return f, func() {}
	}
	dup, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return f, func() {}
	}
	_ = unix.SetNonblock(fd, true) // if it fails, the file is only slower
	polled := os.NewFile(uintptr(dup), f.Name())
	return polled, func() {
		polled.Close() // Close first: a raw read that blocked would stall the only thread.
		_ = unix.SetNonblock(fd, false)
	}
}

func blocks(fd uintptr) bool {
	flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
	return err != nil || flags&unix.O_NONBLOCK == 0
}

// quickPipe makes a non-blocking file use raw system calls. An ordinary
// system call wakes the runtime's monitor thread, which is slow.
func quickPipe(f *os.File) io.ReadWriteCloser {
	blocking := true
	conn, err := f.SyscallConn()
	if err != nil || conn.Control(func(fd uintptr) { blocking = blocks(fd) }) != nil || blocking {
		return f
	}
	return rawPipe{f, conn}
}

type rawPipe struct {
	io.Closer
	conn syscall.RawConn
}

func (r rawPipe) Read(p []byte) (int, error) {
	n, err := transfer(r.conn.Read, unix.SYS_READ, p)
	if n == 0 && err == nil && len(p) > 0 {
		err = io.EOF
	}
	return n, err
}

func (r rawPipe) Write(p []byte) (written int, err error) {
	for n := 0; written < len(p) && err == nil; written += n {
		n, err = transfer(r.conn.Write, unix.SYS_WRITE, p[written:])
	}
	return written, err
}

// transfer makes one read or write, when the pipe is ready for it.
func transfer(whenReady func(func(fd uintptr) bool) error, trap uintptr, p []byte) (int, error) {
	var n uintptr
	var errno syscall.Errno
	err := whenReady(func(fd uintptr) bool {
		for errno = unix.EINTR; errno == unix.EINTR; {
			n, _, errno = unix.RawSyscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		}
		return errno != unix.EAGAIN
	})
	switch {
	case err != nil:
		return 0, err
	case errno != 0:
		return 0, errno
	}
	return int(n), nil
}
