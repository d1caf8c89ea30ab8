package redisstore_test

import (
	"context"
	"log"

	"github.com/mark3labs/mcp-go/server"
	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store/redisstore"
)

func ExampleNew() {
	policy, err := callgate.Load("policy.json")
	if err != nil {
		log.Fatal(err)
	}
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379", ContextTimeoutEnabled: true})
	defer client.Close()

	store := redisstore.New(client, nil)
	if err := store.Check(context.Background()); err != nil {
		log.Print(err) // it is down, or may evict keys
		return
	}

	// Every replica with this Redis and this name shares the limits.
	guard := callgate.New(policy, &callgate.Options{Server: "shop", Store: store})
	s := server.NewMCPServer("shop", "1.0.0", guard.Install)
	if err := server.NewStreamableHTTPServer(s).Start("localhost:8080"); err != nil {
		log.Print(err)
	}
}
