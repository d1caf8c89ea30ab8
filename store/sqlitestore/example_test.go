package sqlitestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store/sqlitestore"
)

func ExampleOpen() {
	policy, err := callgate.Parse("policy.json", []byte(`{
		"version": "1", "default": "deny", "tools": {"deploy": {"rate_limit": "1/day"}}
	}`))
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	noon := func() time.Time { return time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC) }

	// One run of a server, from its start to its end.
	serve := func() error {
		store, err := sqlitestore.Open(filepath.Join(dir, "counters.db"))
		if err != nil {
			return err
		}
		defer store.Close()
		guard := callgate.New(policy, &callgate.Options{Store: store, Now: noon})
		return guard.Do(context.Background(), callgate.Call{Tool: "deploy"}, func(context.Context) error { return nil })
	}
	fmt.Println(serve())
	fmt.Println(serve())
	// Output:
	// <nil>
	// The call to "deploy" was not run: it is over a limit. The limit "deploy" allows 1 per day. Retry in 43200 s.
}
