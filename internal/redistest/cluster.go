package redistest

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Cluster is a Redis Cluster of three masters.
type Cluster struct {
	Nodes []*Server
}

// StartCluster runs a cluster and waits until it serves every slot, which takes about two seconds.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	const nodes, slots = 3, 16384
	ctx := context.Background()
	c := &Cluster{}
	for i := range nodes {
		node := Start(t, "--cluster-enabled", "yes")
		client := node.Client()
		commands := [][]any{
			{"cluster", "set-config-epoch", i + 1},
			{"cluster", "addslotsrange", i * slots / nodes, (i+1)*slots/nodes - 1},
		}
		for _, other := range c.Nodes {
			commands = append(commands, []any{"cluster", "meet", host, other.port, other.busPort})
		}
		for _, command := range commands {
			if err := client.Do(ctx, command...).Err(); err != nil {
				t.Fatalf("%v: %v", command, err)
			}
		}
		c.Nodes = append(c.Nodes, node)
	}
	deadline := time.Now().Add(patience)
	for _, node := range c.Nodes {
		for client := node.Client(); !strings.Contains(client.ClusterInfo(ctx).Val(), "cluster_state:ok"); {
			if time.Now().After(deadline) {
				t.Fatalf("the cluster did not form: %v", client.ClusterInfo(ctx))
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	return c
}

// Client returns a new client with go-redis's defaults. It is closed with the test.
func (c *Cluster) Client() *redis.ClusterClient {
	var addrs []string
	for _, node := range c.Nodes {
		addrs = append(addrs, node.Addr)
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs})
	c.Nodes[0].t.Cleanup(func() { client.Close() })
	return client
}
