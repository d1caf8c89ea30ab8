package storetest_test

import (
	"testing"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store/storetest"
)

func ExampleRun() {
	// In your package this is func TestStore(t *testing.T).
	_ = func(t *testing.T) {
		storetest.Run(t, func(*testing.T) callgate.Store {
			return callgate.NewMemoryStore(nil) // an empty store of yours
		})
	}
}
