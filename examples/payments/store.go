package main

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store/redisstore"
	"github.com/callgate/callgate/store/sqlitestore"
)

// openStore returns the store that the -store flag names, and a function that closes it.
func openStore(ctx context.Context, location string) (callgate.Store, func(), error) {
	if strings.Contains(location, "://") || strings.HasPrefix(location, "redis:") || strings.HasPrefix(location, "rediss:") {
		return openRedis(ctx, location)
	}
	store, err := sqlitestore.Open(location)
	if err != nil {
		return nil, nil, err
	}
	return store, func() { store.Close() }, nil
}

func openRedis(ctx context.Context, url string) (callgate.Store, func(), error) {
	opts, err := redis.ParseURL(url)
	// go-redis would read a URL without the slashes as localhost. Its error is left out, since it may quote the password.
	if err != nil || !strings.Contains(url, "://") {
		return nil, nil, errors.New("want redis://[USER:PASSWORD@]HOST[:PORT][/DB], or the same with rediss://")
	}
	opts.ContextTimeoutEnabled = true
	client := redis.NewClient(opts)
	store := redisstore.New(client, nil)
	if err := store.Check(ctx); err != nil {
		client.Close()
		return nil, nil, err
	}
	return store, func() { client.Close() }, nil
}
