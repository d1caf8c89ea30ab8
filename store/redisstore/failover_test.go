package redisstore_test

import (
	"flag"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/store/redisstore"
)

var failover = flag.Bool("failover", false, "run the tests that wait for a failover")

func TestFailoverWithSentinel(t *testing.T) {
	if !*failover {
		t.Skip("it takes a while; run .ci/slow redis")
	}
	primary := redistest.Start(t, "--repl-diskless-sync-delay", "0")
	host, port, _ := net.SplitHostPort(primary.Addr)
	replica := redistest.Start(t, "--replicaof", host, port)
	replica.AwaitPrimary()
	sentinel := redistest.StartSentinel(t, "main", primary)
	watcher := redis.NewSentinelClient(&redis.Options{Addr: sentinel.Addr})
	defer watcher.Close()
	redistest.Await(t, "Sentinel to know the replica", func() bool {
		replicas := watcher.Replicas(t.Context(), "main").Val()
		return len(replicas) == 1 && replicas[0]["master-link-status"] == "ok"
	})
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.Addr}})
	defer client.Close()
	wantNothingLost(t, redisstore.New(client, nil), primary, replica)
}

func TestFailoverInACluster(t *testing.T) {
	if !*failover {
		t.Skip("it takes a while; run .ci/slow redis")
	}
	cluster := redistest.StartCluster(t)
	replica := cluster.AddReplica(cluster.Nodes[0])
	for _, node := range append(cluster.Nodes, replica) {
		must(t, node.Client().ConfigSet(t.Context(), "cluster-node-timeout", "2000").Err())
	}
	wantNothingLost(t, redisstore.New(cluster.Client(), nil), cluster.Nodes[0], replica)
}

// wantNothingLost spends quota and writes memory for many owners, kills the primary, and looks for both.
func wantNothingLost(t *testing.T, store callgate.Store, primary, replica *redistest.Server) {
	owners := []string{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"}
	facts := sessionFacts(owners...)
	must(t, store.Remember(t.Context(), start, "a", facts))
	for _, owner := range owners {
		for _, kind := range kinds {
			admits(t, store, call(start, charge(kind, owner, 3)))
		}
	}
	from, to := primary.Client(), replica.Client()
	redistest.Await(t, "the replica to catch up", func() bool {
		keys := from.DBSize(t.Context()).Val()
		return keys > 0 && to.DBSize(t.Context()).Val() == keys
	})

	primary.Kill()
	began := time.Now()
	redistest.Await(t, "the failover", func() bool { return store.Recall(t.Context(), start, facts) == nil })
	t.Log("the store answered again after", time.Since(began))
	for _, f := range facts {
		if !f.Held {
			t.Errorf("lost %+v", f)
		}
	}
	for _, owner := range owners {
		for _, kind := range kinds {
			wantRoom(t, store, start, charge(kind, owner, 3), 2)
		}
	}
}
