package proxy

import "os"

var otherSignals []os.Signal
