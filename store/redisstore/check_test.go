package redisstore_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/store/redisstore"
)

// wantUnfit wants Check and every call to fail with the text, in a way on which no guard fails open.
func wantUnfit(t *testing.T, backend *redisstore.Store, text string) {
	t.Helper()
	_, err := backend.Reserve(t.Context(), call(start, charge(callgate.Fixed, "a", 1)))
	for _, err := range []error{
		err, backend.Check(t.Context()), backend.Recall(t.Context(), start, sessionFacts("a")), backend.Remember(t.Context(), start, "a", sessionFacts("a")),
	} {
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want ErrUnsupported and %q", err, text)
		}
	}
}

func TestRedisThatMayEvictIsRefused(t *testing.T) {
	// A hosted server often has no CONFIG.
	client := redistest.Start(t, "--rename-command", "CONFIG", "OWNERS-CONFIG").Client()
	set := func(memory, policy string) {
		must(t, client.Do(t.Context(), "OWNERS-CONFIG", "set", "maxmemory", memory, "maxmemory-policy", policy).Err())
	}
	backend := redisstore.New(client, &redisstore.Options{AssumeNoEviction: true})
	for _, policy := range []string{"allkeys-lru", "allkeys-random", "volatile-lfu", "volatile-ttl"} {
		set("1gb", policy)
		wantUnfit(t, backend, "set maxmemory-policy to noeviction")
		set("0", policy)
		must(t, redisstore.New(client, nil).Check(t.Context()))
	}
	set("1gb", "noeviction")
	wantRoom(t, backend, start, charge(callgate.Fixed, "a", 1), 1)
}

func TestRedisThatDoesNotSayIsRefused(t *testing.T) {
	withoutRight := redistest.Start(t).Client()
	must(t, withoutRight.ACLSetUser(t.Context(), "default", "-info").Err())
	for _, client := range []*redis.Client{withoutRight, redistest.Start(t, "--rename-command", "INFO", "").Client()} {
		wantUnfit(t, redisstore.New(client, nil), "+info")
		must(t, redisstore.New(client, &redisstore.Options{AssumeNoEviction: true}).Check(t.Context()))
	}
}

func TestRingIsRefused(t *testing.T) {
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": redistest.Start(t).Addr}})
	defer ring.Close()
	wantUnfit(t, redisstore.New(ring, nil), "use one server, Sentinel or a cluster")
	wantUnfit(t, redisstore.New(struct{ *redis.Ring }{ring}, nil), "Ring")
}
