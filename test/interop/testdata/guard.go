// This file joins a copy of an SDK's conformance server, whose main gets one line more.

package main

import (
	"log"
	"log/slog"
	"os"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/gosdk"
)

var installOnSDK = gosdk.Install

// allowAll returns a guard that counts every call, refuses none, and logs each on stdout.
func allowAll() *callgate.Guard {
	policy, err := callgate.Parse("policy.json", []byte(`{"version": "1", "default": "allow", "all_tools": {"rate_limit": "1000000/day"}}`))
	if err != nil {
		log.Fatal(err)
	}
	return callgate.New(policy, &callgate.Options{
		Store:   callgate.NewMemoryStore(nil),
		Observe: callgate.LogTo(slog.New(slog.NewJSONHandler(os.Stdout, nil))),
	})
}
