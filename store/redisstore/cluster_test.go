package redisstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/redistest"
	"github.com/callgate/callgate/store/redisstore"
	"github.com/callgate/callgate/store/storetest"
)

func TestCluster(t *testing.T) {
	cluster := redistest.StartCluster(t)
	client := cluster.Client()

	t.Run("callers spread over the nodes, each in one round trip", func(t *testing.T) {
		const callers = 90
		client, scripts := cluster.Client(), 0
		client.AddHook(before(func(cmd redis.Cmder) {
			if cmd.Name() == "evalsha" {
				scripts++
			}
		}))
		store := emptyStore(client)
		for i := range callers {
			admits(t, store, call(start, charge(callgate.Fixed, fmt.Sprint(i), 1), charge(callgate.Bucket, fmt.Sprint(i), 1)))
		}
		if scripts != callers {
			t.Errorf("%d calls ran %d scripts", callers, scripts)
		}
		for _, node := range cluster.Nodes {
			if keys := node.Client().DBSize(t.Context()).Val(); keys < callers/2 {
				t.Errorf("a node has only %d keys", keys)
			}
		}
	})

	t.Run("conformance", func(t *testing.T) {
		storetest.Run(t, func(*testing.T) callgate.Store { return emptyStore(client) })
	})

	// interrupted returns a store that calls interrupt between asking about the counter and charging it.
	interrupted := func(prefix string, c callgate.Charge, interrupt func(key string)) callgate.Store {
		client, seen := cluster.Client(), 0
		client.AddHook(before(func(cmd redis.Cmder) {
			if cmd.Name() == "evalsha" && strings.Contains(fmt.Sprint(cmd.Args()), c.Key.String()) {
				if seen++; seen == 2 {
					interrupt(cmd.Args()[3].(string))
				}
			}
		}))
		return redisstore.New(client, &redisstore.Options{Prefix: prefix})
	}

	for _, kind := range kinds {
		own, shared := charge(kind, "a", 3), charge(callgate.Fixed, "", 1)

		t.Run("a lost race gives back a "+string(kind)+" charge", func(t *testing.T) {
			rival := redisstore.New(client, &redisstore.Options{Prefix: t.Name()})
			store := interrupted(t.Name(), shared, func(string) { admits(t, rival, call(start, shared)) })
			admits(t, rival, call(start, own))
			// This replica's clock is behind, so its charge lands in a later window than its time's.
			receipt, err := store.Reserve(t.Context(), call(start.Add(-time.Second), shared, own))
			if want := (callgate.Receipt{Wait: time.Hour + time.Second}); receipt != want || err != nil {
				t.Errorf("got %+v, %v; want %+v", receipt, err, want)
			}
			wantRoom(t, rival, start, own, 2)
		})

		t.Run("an error gives back a "+string(kind)+" charge", func(t *testing.T) {
			rival := redisstore.New(client, &redisstore.Options{Prefix: t.Name()})
			store := interrupted(t.Name(), shared, func(key string) { client.Set(t.Context(), key, "damaged", time.Minute) })
			if receipt, err := store.Reserve(t.Context(), call(start, shared, own)); receipt.Admitted || err == nil {
				t.Errorf("got %+v, %v", receipt, err)
			}
			wantRoom(t, rival, start, own, 3)
		})
	}

	t.Run("undoing gives a bucket nothing that it has refilled", func(t *testing.T) {
		own, shared, later := charge(callgate.Bucket, "a", 3), charge(callgate.Fixed, "", 1), start.Add(30*time.Minute)
		rival := redisstore.New(client, &redisstore.Options{Prefix: t.Name()})
		store := interrupted(t.Name(), shared, func(string) { admits(t, rival, call(later, shared, own)) })
		if admits(t, store, call(start, shared, own)) {
			t.Error("admitted")
		}
		wantRoom(t, rival, later, own, 2)
	})

	t.Run("a refusal outranks another slot's error", func(t *testing.T) {
		own, shared := charge(callgate.Fixed, "a", 1), charge(callgate.Fixed, "", 9)
		store := interrupted(t.Name(), shared, func(key string) { client.Set(t.Context(), key, "damaged", time.Minute) })
		wantRoom(t, store, start, own, 1)
		for range 2 { // the second meets the damage
			if admits(t, store, call(start, shared, own)) {
				t.Error("admitted")
			}
		}
	})

	t.Run("least rights", func(t *testing.T) { // last, since it cannot be undone
		for _, node := range cluster.Nodes {
			restrict(t, node, "+cluster", "+command")
		}
		wantEveryCommandToWork(t, redisstore.New(cluster.Client(), nil))
	})
}
