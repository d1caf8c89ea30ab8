package proxy

import "os"

var otherSignals []os.Signal

func pollableStdin() (stdin *os.File, restore func()) { return os.Stdin, func() {} }
