package main

import (
	"context"
	_ "embed"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store/sqlitestore"
)

//go:embed policy.json
var builtinPolicy []byte

// newGuard enforces the policy file at path, and follows changes to it until
// ctx ends. Without a path it enforces the built-in policy.
func newGuard(ctx context.Context, path, store string) (*callgate.Guard, error) {
	policy, err := loadPolicy(path)
	if err != nil {
		return nil, err
	}
	opts := &callgate.Options{
		Server:  "python",
		Observe: callgate.LogTo(nil), // to stderr, which clients keep as the server's log
	}
	if store != "" {
		if opts.Store, err = sqlitestore.Open(store); err != nil {
			return nil, err
		}
	}
	guard := callgate.New(policy, opts)
	if path != "" {
		go guard.Watch(ctx, path, nil) //nolint:errcheck // it fails only when ctx ends
	}
	return guard, nil
}

func loadPolicy(path string) (*callgate.Policy, error) {
	if path == "" {
		return callgate.Parse("policy.json", builtinPolicy)
	}
	return callgate.Load(path)
}
