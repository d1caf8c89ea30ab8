package redisstore_test

import (
	"context"
	"crypto/rand"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/redistest"
	"github.com/callgate/callgate/store/redisstore"
	"github.com/callgate/callgate/store/storetest"
)

var (
	start = time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)
	kinds = []callgate.Kind{callgate.Fixed, callgate.Sliding, callgate.Bucket, callgate.Concurrent}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// charge costs 1 on an hourly counter of a grant, or without one of the server.
func charge(kind callgate.Kind, grant string, maximum callgate.Amount) callgate.Charge {
	key := callgate.Key{Kind: kind, Window: time.Hour, Counter: "calls", Scope: callgate.ScopeGrant, Owner: grant}
	if grant == "" {
		key.Scope = callgate.ScopeServer
	}
	return callgate.Charge{Key: key, Cost: callgate.Unit, Max: maximum * callgate.Unit, Burst: maximum * callgate.Unit}
}

func call(now time.Time, charges ...callgate.Charge) callgate.Reservation {
	r := callgate.Reservation{Time: now, Charges: charges}
	rand.Read(r.ID[:])
	return r
}

func admits(t *testing.T, store callgate.Store, r callgate.Reservation) bool {
	t.Helper()
	receipt, err := store.Reserve(t.Context(), r)
	must(t, err)
	return receipt.Admitted
}

// wantRoom spends what is left of the counter.
func wantRoom(t *testing.T, store callgate.Store, now time.Time, c callgate.Charge, want int) {
	t.Helper()
	got := 0
	for got <= want && admits(t, store, call(now, c)) {
		got++
	}
	if got != want {
		t.Errorf("the %s counter of %q had room for %d, want %d", c.Key.Kind, c.Key.Owner, got, want)
	}
}

func emptyStore(client redis.UniversalClient) *redisstore.Store {
	return redisstore.New(client, &redisstore.Options{Prefix: rand.Text() + ":"})
}

// before is a go-redis hook that sees each command before it is sent.
type before func(redis.Cmder)

func (before) DialHook(next redis.DialHook) redis.DialHook { return next }

func (before) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (b before) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		b(cmd)
		return next(ctx, cmd)
	}
}

func TestConformance(t *testing.T) {
	client := redistest.Start(t).Client()
	storetest.Run(t, func(*testing.T) callgate.Store { return emptyStore(client) })
}

func TestOneRoundTrip(t *testing.T) {
	client := redistest.Start(t).Client()
	store := redisstore.New(client, nil)
	var charges []callgate.Charge
	for _, kind := range kinds {
		charges = append(charges, charge(kind, "a", 2), charge(kind, "b", 2), charge(kind, "", 2))
	}
	admits(t, store, call(start, charges...)) // connects, and loads the script
	commands := 0
	client.AddHook(before(func(redis.Cmder) { commands++ }))
	if !admits(t, store, call(start, charges...)) || admits(t, store, call(start, charges...)) || commands != 2 {
		t.Errorf("an admission and a refusal took %d commands", commands)
	}
}

func TestKeysHaveAPrefixAVersionAndAnExpiry(t *testing.T) {
	client := redistest.Start(t).Client()
	store := redisstore.New(client, &redisstore.Options{Prefix: "shop:"})
	lives := map[callgate.Kind]time.Duration{
		callgate.Fixed: 50 * time.Minute, callgate.Sliding: 62 * time.Minute, callgate.Bucket: 15 * time.Minute, callgate.Concurrent: time.Hour,
	}
	for kind, life := range lives {
		r := call(start.Add(10*time.Minute), charge(kind, "secret", 4))
		admits(t, store, r)
		must(t, store.Release(t.Context(), r))
		key := client.Keys(t.Context(), "*"+r.Charges[0].Key.String()).Val()[0]
		if ttl := client.PTTL(t.Context(), key).Val(); ttl <= life+30*time.Second || ttl > life+time.Minute {
			t.Errorf("a %s counter lives for %v, want a minute more than %v", kind, ttl, life)
		}
	}
	form := regexp.MustCompile(`^shop:v1:\{[\w-]{8}\}:[\w:-]+$`)
	for _, key := range client.Keys(t.Context(), "*").Val() {
		if ttl := client.PTTL(t.Context(), key).Val(); ttl <= 0 || !form.MatchString(key) || strings.Contains(key, "secret") {
			t.Errorf("the key %q has the lifetime %v", key, ttl)
		}
	}
}

func TestSkewedReplicasRestoreNothing(t *testing.T) {
	server := redistest.Start(t)
	ahead, behind := redisstore.New(server.Client(), nil), redisstore.New(server.Client(), nil)
	for _, kind := range kinds {
		c := charge(kind, "a", 2)
		wantRoom(t, ahead, start.Add(2*time.Second), c, 2)
		for range 3 {
			wantRoom(t, behind, start.Add(-3*time.Second), c, 0)
			wantRoom(t, ahead, start.Add(2*time.Second), c, 0)
		}
	}
}

func TestSizeDoesNotGrowWithMax(t *testing.T) {
	client := redistest.Start(t).Client()
	store, c := redisstore.New(client, nil), charge(callgate.Sliding, "a", 1e9)
	for i := range 1000 {
		admits(t, store, call(start.Add(time.Duration(i)*10*time.Second), c))
	}
	key := client.Keys(t.Context(), "*"+c.Key.String()).Val()[0]
	if size := client.StrLen(t.Context(), key).Val(); size != 16+21*16 {
		t.Errorf("a sliding counter takes %d bytes", size)
	}
}

func TestReusedIDIsCountedAgain(t *testing.T) {
	store := redisstore.New(redistest.Start(t).Client(), nil)
	for _, kind := range kinds {
		if r := call(start, charge(kind, "a", 1)); !admits(t, store, r) || admits(t, store, r) {
			t.Errorf("a %s counter of 1 did not admit exactly one call", kind)
		}
	}
}

func TestTimeOutOfRange(t *testing.T) {
	store := redisstore.New(redistest.Start(t).Client(), nil)
	if receipt, err := store.Reserve(t.Context(), call(time.Time{}, charge(callgate.Fixed, "a", 1))); err == nil || receipt.Admitted {
		t.Errorf("got %+v, %v", receipt, err)
	}
}

// restrict gives the default user only the rights that docs/stores.md lists.
func restrict(t *testing.T, server *redistest.Server, more ...string) {
	rules := strings.Fields("-@all resetkeys ~callgate:* +eval +evalsha +mget +get +set +psetex +ping")
	must(t, server.Client().ACLSetUser(t.Context(), "default", append(rules, more...)...).Err())
}

func wantEveryCommandToWork(t *testing.T, store callgate.Store) {
	own, shared := charge(callgate.Fixed, "a", 1), charge(callgate.Concurrent, "", 1)
	r := call(start, own, shared)
	admits(t, store, r)
	must(t, store.Release(t.Context(), r))
	wantRoom(t, store, start, own, 1)
	wantRoom(t, store, start, shared, 1)
}

func TestLeastRights(t *testing.T) {
	server := redistest.Start(t)
	restrict(t, server)
	wantEveryCommandToWork(t, redisstore.New(server.Client(), nil))
}

func TestIDThatLooksLikeOtherBytesFreesNoSlot(t *testing.T) {
	client := redistest.Start(t).Client()
	store, r := redisstore.New(client, nil), call(start, charge(callgate.Concurrent, "a", 1))
	admits(t, store, r)
	value := client.Get(t.Context(), client.Keys(t.Context(), "*"+r.Charges[0].Key.String()).Val()[0]).Val()
	for at := range 32 {
		copy(r.ID[:], value[at:])
		must(t, store.Release(t.Context(), r))
	}
	wantRoom(t, store, start, r.Charges[0], 0)
}
