package sqlitestore_test

import (
	"syscall"
	"testing"
)

func init() {
	dropRoot = func(t *testing.T) {
		const nobody = 65534
		if err := syscall.Setresuid(nobody, nobody, 0); err == nil {
			t.Cleanup(func() { must(t, syscall.Setresuid(0, 0, 0)) })
		}
	}
}
