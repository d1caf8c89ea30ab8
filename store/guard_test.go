package store_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/policytest"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/redisstore"
)

func TestLimitCases(t *testing.T) {
	eachStore(t, func(t *testing.T, newStore func(*testing.T) callgate.Store) {
		for _, name := range []string{"limits", "memory", "defaults"} {
			policytest.RunFile(t, "../testdata/cases/"+name+".json", &policytest.Options{NewStore: func() callgate.Store { return newStore(t) }})
		}
	})
}

func TestGuardWithoutRedis(t *testing.T) {
	t.Parallel()
	policy, err := callgate.Parse("policy.json", []byte(`{
		"version": "1", "default": "allow", "tools": {"limited": {"rate_limit": "1/hour"}}
	}`))
	if err != nil {
		t.Fatal(err)
	}
	for _, outage := range []string{"stopped", "hung", "hung, with a client that heeds deadlines"} {
		t.Run(outage, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			var (
				log   strings.Builder
				event callgate.Event
			)
			client := redis.NewClient(&redis.Options{Addr: server.Addr, ContextTimeoutEnabled: strings.HasSuffix(outage, "deadlines")})
			defer client.Close()
			opts := callgate.Options{
				Store:        redisstore.New(client, nil),
				StoreTimeout: time.Minute,
				Now:          func() time.Time { return start },
				Logger:       slog.New(slog.NewTextHandler(&log, nil)),
				Observe:      func(_ context.Context, e callgate.Event) { event = e },
			}
			expect := func(tool string, want callgate.Outcome, failedOpen bool) {
				t.Helper()
				log.Reset()
				ran, got := false, callgate.Allowed
				err := callgate.New(policy, &opts).Do(t.Context(), callgate.Call{Tool: tool}, func(context.Context) error {
					ran = true
					return nil
				})
				if refusal, ok := errors.AsType[*callgate.Refusal](err); ok {
					got = refusal.Outcome
				}
				if got != want || ran != (want == callgate.Allowed) || event.FailedOpen != failedOpen {
					t.Fatalf("%s: got %v and ran %t, want %s; the event is %+v", tool, err, ran, want, event)
				}
				if logged := strings.Contains(log.String(), "store"); logged != (failedOpen || want == callgate.Error) {
					t.Errorf("%s: the log has %q", tool, &log)
				}
			}

			expect("limited", callgate.Allowed, false)
			if outage != "stopped" {
				server.Hang(time.Minute)
			} else {
				server.Stop()
			}
			opts.StoreTimeout = 0
			expect("free", callgate.Allowed, false)
			expect("limited", callgate.Error, false) // by the default timeout
			opts.FailOpen, opts.StoreTimeout = true, 50*time.Millisecond
			expect("limited", callgate.Allowed, true)
			expect("limited", callgate.Allowed, true)
			if outage == "stopped" {
				server.Restart()
				// After many failed dials, go-redis tries only once a second.
				redistest.Await(t, "the client to connect", func() bool { return client.Ping(t.Context()).Err() == nil })
				opts.StoreTimeout = time.Minute
				expect("limited", callgate.Limited, false)
			}
		})
	}
}

// stuck wraps a store that would keep its deadlines, and ignores its own.
type stuck struct {
	*redisstore.Store
	until <-chan struct{}
}

func (s stuck) Reserve(context.Context, store.Reservation) (store.Receipt, error) {
	select {
	case <-s.until:
	case <-time.After(time.Minute):
	}
	return store.Receipt{Admitted: true}, nil
}

func TestWrapperOfARedisStoreStillTimesOut(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: redistest.Start(t).Addr, ContextTimeoutEnabled: true})
	defer client.Close()
	backend := stuck{redisstore.New(client, nil), t.Context().Done()}
	g := guardOf(t, `"t": {"rate_limit": "5/day"}`, callgate.Options{Store: backend, StoreTimeout: 10 * time.Millisecond})
	if got := try(g, "g", "t", nil); got.Outcome != callgate.Error {
		t.Errorf("got %+v", got)
	}
}
