package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate/internal/core/batch"
)

// Check returns an error, which says what to set, unless Redis answers and will
// keep its keys. A lost counter would be restored quota, and a lost label would
// let a forbidden call run. So it refuses:
//
//   - A server, or any master of a cluster, that has maxmemory and any policy but
//     noeviction. The volatile policies evict too, since every key has an expiry.
//   - A [redis.Ring]. While a shard is down, that sends its keys to another shard.
//
// A guard does not fail open on such a refusal.
func (s *Store) Check(ctx context.Context) error {
	err := s.checks.Do(ctx, batch.Place{}, struct{}{})
	if err == nil {
		s.checked.Store(true)
	}
	return wrap(err)
}

func (s *Store) checkServers(ctx context.Context, _ []struct{}) error {
	switch client := s.client.(type) { // by method, since the client may be embedded
	case interface{ Options() *redis.RingOptions }:
		return fmt.Errorf("a redis.Ring restores quota and drops labels while a shard is down; use one server, Sentinel or a cluster: %w", errors.ErrUnsupported)
	case cluster:
		return client.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
			if err := s.checkEviction(ctx, master); err != nil {
				return fmt.Errorf("the node %s: %w", master.Options().Addr, err)
			}
			return nil
		})
	}
	return s.checkEviction(ctx, s.client)
}

type cluster interface {
	ForEachMaster(context.Context, func(context.Context, *redis.Client) error) error
}

// checkEviction asks with INFO, because hosted servers often have no CONFIG.
func (s *Store) checkEviction(ctx context.Context, server redis.Cmdable) error {
	info, err := server.Info(ctx, "memory").Result()
	if err != nil && !redis.HasErrorPrefix(err, "NOPERM") && !redis.HasErrorPrefix(err, "unknown command") && !redis.HasErrorPrefix(err, "unsupported command") {
		return err
	}
	settings := map[string]string{}
	for line := range strings.Lines(info) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		settings[name] = value
	}
	switch policy := settings["maxmemory_policy"]; {
	case policy == "noeviction", settings["maxmemory"] == "0", policy == "" && s.assumeNoEviction:
		return nil
	case policy == "":
		return fmt.Errorf("INFO does not say whether Redis evicts keys; give the user +info, or make sure that maxmemory-policy is noeviction "+
			"and set Options.AssumeNoEviction (in a URL, assume_no_eviction=true): %w", errors.ErrUnsupported)
	default:
		return fmt.Errorf("with maxmemory-policy %s, Redis may evict a counter and so restore its quota; set maxmemory-policy to noeviction: %w", policy, errors.ErrUnsupported)
	}
}
