//go:build !linux

package proxy

import (
	"io"
	"os"
)

func stdio() (in io.Reader, out io.Writer, restore func()) { return os.Stdin, os.Stdout, func() {} }

func quickPipe(f *os.File) io.ReadWriteCloser { return f }
