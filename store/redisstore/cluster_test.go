package redisstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/store"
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
		backend := emptyStore(client)
		for i := range callers {
			admits(t, backend, call(start, charge(callgate.Fixed, fmt.Sprint(i), 1), charge(callgate.Bucket, fmt.Sprint(i), 1)))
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

	t.Run("one master that may evict", func(t *testing.T) {
		for _, node := range cluster.Nodes {
			must(t, node.Client().Do(t.Context(), "config", "set", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru").Err())
			wantUnfit(t, emptyStore(client), node.Addr)
			must(t, node.Client().ConfigSet(t.Context(), "maxmemory-policy", "noeviction").Err())
		}
	})

	t.Run("conformance", func(t *testing.T) {
		storetest.Run(t, func(*testing.T) callgate.Store { return emptyStore(client) })
	})

	// interrupted returns a store that calls interrupt between asking about the counter and charging it.
	interrupted := func(prefix string, c store.Charge, interrupt func(key string)) callgate.Store {
		client, seen := cluster.Client(), 0
		client.AddHook(before(func(cmd redis.Cmder) {
			if cmd.Name() == "evalsha" && strings.Contains(fmt.Sprint(cmd.Args()), c.Key.String()) {
				seen++
				if seen == 2 {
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
			backend := interrupted(t.Name(), shared, func(string) { admits(t, rival, call(start, shared)) })
			admits(t, rival, call(start, own))
			// This replica's clock is behind, so its charge lands in a later window than its time's.
			receipt, err := backend.Reserve(t.Context(), call(start.Add(-time.Second), shared, own))
			if want := (store.Receipt{Wait: time.Hour + time.Second}); receipt != want || err != nil {
				t.Errorf("got %+v, %v; want %+v", receipt, err, want)
			}
			wantRoom(t, rival, start, own, 2)
		})

		t.Run("an error gives back a "+string(kind)+" charge", func(t *testing.T) {
			rival := redisstore.New(client, &redisstore.Options{Prefix: t.Name()})
			backend := interrupted(t.Name(), shared, func(key string) { client.Set(t.Context(), key, "damaged", time.Minute) })
			if receipt, err := backend.Reserve(t.Context(), call(start, shared, own)); receipt.Admitted || err == nil {
				t.Errorf("got %+v, %v", receipt, err)
			}
			wantRoom(t, rival, start, own, 3)
		})
	}

	t.Run("undoing gives a bucket nothing that it has refilled", func(t *testing.T) {
		own, shared, later := charge(callgate.Bucket, "a", 3), charge(callgate.Fixed, "", 1), start.Add(30*time.Minute)
		rival := redisstore.New(client, &redisstore.Options{Prefix: t.Name()})
		backend := interrupted(t.Name(), shared, func(string) { admits(t, rival, call(later, shared, own)) })
		if admits(t, backend, call(start, shared, own)) {
			t.Error("admitted")
		}
		wantRoom(t, rival, later, own, 2)
	})

	t.Run("a refusal outranks another slot's error", func(t *testing.T) {
		own, shared := charge(callgate.Fixed, "a", 1), charge(callgate.Fixed, "", 9)
		backend := interrupted(t.Name(), shared, func(key string) { client.Set(t.Context(), key, "damaged", time.Minute) })
		wantRoom(t, backend, start, own, 1)
		for range 2 { // the second meets the damage
			if admits(t, backend, call(start, shared, own)) {
				t.Error("admitted")
			}
		}
	})

	t.Run("a lost race gives back a distinct value, unless another call has used it", func(t *testing.T) {
		for _, used := range []bool{false, true} {
			prefix := fmt.Sprint(t.Name(), used)
			value, other, shared := charge(callgate.Distinct, "a", 1), charge(callgate.Distinct, "a", 1), charge(callgate.Fixed, "", 1)
			other.Value = "other"
			rival := redisstore.New(client, &redisstore.Options{Prefix: prefix})
			backend := interrupted(prefix, shared, func(string) {
				admits(t, rival, call(start, shared))
				if used {
					admits(t, rival, call(start, value))
				}
			})
			if admits(t, backend, call(start, shared, value)) || admits(t, rival, call(start, other)) == used {
				t.Errorf("used: %t; the value counts only if it was", used)
			}
		}
	})

	t.Run("the documented ACL, while a slot moves", func(t *testing.T) {
		for _, node := range cluster.Nodes {
			restrict(t, node, "Any Redis", "A cluster")
		}
		restricted := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{cluster.Nodes[0].Addr}, Username: "guard", Password: "secret"})
		defer restricted.Close()
		wantEverythingToWork(t, restricted)

		// The slot's node sends the client on with ASK, since it has none of these keys.
		const prefix = "callgate:{moving}"
		slot := client.ClusterKeySlot(t.Context(), prefix).Val()
		at := int(slot * 3 / 16384)
		from, to := cluster.Nodes[at].Client(), cluster.Nodes[(at+1)%3].Client()
		must(t, to.Do(t.Context(), "cluster", "setslot", slot, "importing", from.ClusterMyID(t.Context()).Val()).Err())
		must(t, from.Do(t.Context(), "cluster", "setslot", slot, "migrating", to.ClusterMyID(t.Context()).Val()).Err())
		must(t, redisstore.New(restricted, &redisstore.Options{Prefix: prefix}).Recall(t.Context(), start, sessionFacts("a")[:1]))
	})
}

func TestClusterBehindOneEndpoint(t *testing.T) {
	client := redistest.Start(t, "--cluster-enabled", "yes").Client()
	must(t, client.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	redistest.Await(t, "the cluster", func() bool { return strings.Contains(client.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
	storetest.Run(t, func(*testing.T) callgate.Store { return emptyStore(client) })
}
