package redisstore_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/store"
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
func charge(kind callgate.Kind, grant string, maximum callgate.Amount) store.Charge {
	key := store.Key{Kind: kind, Window: time.Hour, Counter: "calls", Scope: callgate.ScopeGrant, Owner: grant}
	if grant == "" {
		key.Scope = callgate.ScopeServer
	}
	return store.Charge{Key: key, Cost: callgate.Unit, Max: maximum * callgate.Unit, Burst: maximum * callgate.Unit}
}

func call(now time.Time, charges ...store.Charge) store.Reservation {
	r := store.Reservation{Time: now, Charges: charges}
	rand.Read(r.ID[:])
	return r
}

func admits(t *testing.T, backend callgate.Store, r store.Reservation) bool {
	t.Helper()
	receipt, err := backend.Reserve(t.Context(), r)
	must(t, err)
	return receipt.Admitted
}

// wantRoom spends what is left of the counter.
func wantRoom(t *testing.T, backend callgate.Store, now time.Time, c store.Charge, want int) {
	t.Helper()
	got := 0
	for got <= want && admits(t, backend, call(now, c)) {
		got++
	}
	if got != want {
		t.Errorf("the %s counter of %q had room for %d, want %d", c.Key.Kind, c.Key.Owner, got, want)
	}
}

func emptyStore(client redis.UniversalClient) *redisstore.Store {
	return redisstore.New(client, &redisstore.Options{Prefix: rand.Text() + ":", MaxPerGrant: 200})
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
	backend := redisstore.New(client, nil)
	var charges []store.Charge
	for _, kind := range kinds {
		charges = append(charges, charge(kind, "a", 2), charge(kind, "b", 2), charge(kind, "", 2))
	}
	admits(t, backend, call(start, charges...)) // connects, and loads the script
	commands := 0
	client.AddHook(before(func(redis.Cmder) { commands++ }))
	if !admits(t, backend, call(start, charges...)) || admits(t, backend, call(start, charges...)) || commands != 2 {
		t.Errorf("an admission and a refusal took %d commands", commands)
	}
}

func TestKeysHaveAPrefixAVersionAndAnExpiry(t *testing.T) {
	client := redistest.Start(t).Client()
	backend := redisstore.New(client, &redisstore.Options{Prefix: "shop:"})
	lives := map[callgate.Kind]time.Duration{
		callgate.Fixed: 50 * time.Minute, callgate.Sliding: 63 * time.Minute, callgate.Bucket: 15 * time.Minute, callgate.Concurrent: time.Hour,
	}
	for kind, life := range lives {
		r := call(start.Add(10*time.Minute), charge(kind, "secret", 4))
		admits(t, backend, r)
		must(t, backend.Release(t.Context(), r))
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
	backend, c := redisstore.New(client, nil), charge(callgate.Sliding, "a", 1e9)
	for i := range 1000 {
		admits(t, backend, call(start.Add(time.Duration(i)*10*time.Second), c))
	}
	key := client.Keys(t.Context(), "*"+c.Key.String()).Val()[0]
	if size := client.StrLen(t.Context(), key).Val(); size != 16+21*16 {
		t.Errorf("a sliding counter takes %d bytes", size)
	}
}

func TestReusedIDIsCountedAgain(t *testing.T) {
	backend := redisstore.New(redistest.Start(t).Client(), nil)
	for _, kind := range kinds {
		if r := call(start, charge(kind, "a", 1)); !admits(t, backend, r) || admits(t, backend, r) {
			t.Errorf("a %s counter of 1 did not admit exactly one call", kind)
		}
	}
}

func TestTimeOutOfRange(t *testing.T) {
	backend := redisstore.New(redistest.Start(t).Client(), nil)
	if receipt, err := backend.Reserve(t.Context(), call(time.Time{}, charge(callgate.Fixed, "a", 1))); err == nil || receipt.Admitted {
		t.Errorf("got %+v, %v", receipt, err)
	}
}

// documentedACL returns the rules in the row of docs/stores.md that has the label.
func documentedACL(t *testing.T, label string) []string {
	page, err := os.ReadFile("../../docs/stores.md")
	must(t, err)
	row := regexp.MustCompile(`(?m)^\| ` + label + "[^|]*\\| `([~+][^`]+)`").FindSubmatch(page)
	if row == nil {
		t.Fatalf("docs/stores.md has no ACL for %q", label)
	}
	return strings.Fields(string(row[1]))
}

// restrict adds a user who has only the rights in those rows.
func restrict(t *testing.T, server *redistest.Server, labels ...string) {
	rules := []string{"on", ">secret"}
	for _, label := range labels {
		rules = append(rules, documentedACL(t, label)...)
	}
	must(t, server.Client().ACLSetUser(t.Context(), "guard", rules...).Err())
}

func wantEverythingToWork(t *testing.T, client redis.UniversalClient) {
	storetest.Run(t, func(*testing.T) callgate.Store {
		return redisstore.New(client, &redisstore.Options{Prefix: "callgate:" + rand.Text(), MaxPerGrant: 200})
	})
}

func TestDocumentedACL(t *testing.T) {
	server := redistest.Start(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "guard", Password: "secret", DB: 3})
	defer client.Close()
	restrict(t, server, "Any Redis")
	wantEverythingToWork(t, client)
	must(t, server.Client().ACLSetUser(t.Context(), "guard", "-zscore").Err())
	if _, err := redisstore.New(client, nil).Reserve(t.Context(), call(start, charge(callgate.Distinct, "a", 1))); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("without the rights for sets: got %v, want an error on which no guard fails open", err)
	}
}

func TestCallsLeaveNoKeysOfTheirOwn(t *testing.T) {
	client := redistest.Start(t).Client()
	backend := redisstore.New(client, nil)
	var wg sync.WaitGroup
	for range 50 {
		wg.Go(func() {
			for range 20 {
				if _, err := backend.Reserve(t.Context(), call(start, charge(callgate.Fixed, "a", 1e6))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	if keys := client.DBSize(t.Context()).Val(); keys > 1+4 {
		t.Errorf("1,000 calls left %d keys, want the counter and at most four notes", keys)
	}
}

// sessionFacts returns a value for two sets of each owner.
func sessionFacts(owners ...string) (facts []store.Fact) {
	for _, owner := range owners {
		for _, name := range []string{"untrusted", "contacts"} {
			facts = append(facts, store.Fact{Key: store.Key{Kind: "memory", Counter: name, Owner: owner, Session: "s"}, Value: "v", For: time.Hour})
		}
	}
	return facts
}

func TestMemoryTakesOneRoundTripAndExpires(t *testing.T) {
	client := redistest.Start(t).Client()
	backend, facts, commands := redisstore.New(client, &redisstore.Options{MaxPerGrant: 9}), sessionFacts("a", "b", ""), 0
	facts = append(facts, facts[0])
	facts[0].Value = "a second value, which counts towards the bound"
	client.AddHook(before(func(redis.Cmder) { commands++ }))
	for range 2 { // the first round connects, and loads the scripts
		commands = 0
		must(t, backend.Remember(t.Context(), start, "a", facts))
		must(t, backend.Recall(t.Context(), start, facts))
	}
	if commands != 2 {
		t.Errorf("a write and a read took %d commands", commands)
	}
	for _, key := range client.Keys(t.Context(), "*").Val() {
		if ttl := client.PTTL(t.Context(), key).Val(); ttl <= time.Hour-time.Minute || ttl > time.Hour+time.Minute {
			t.Errorf("%s lives for %v, want a minute more than an hour", key, ttl)
		}
	}
}

func TestEndedSessionLeavesNoKey(t *testing.T) {
	client := redistest.Start(t).Client()
	backend, facts := redisstore.New(client, nil), sessionFacts("a", "a")
	facts[0].Value = "another"
	must(t, backend.Remember(t.Context(), start, "a", facts))
	must(t, backend.Forget(t.Context(), []store.Key{facts[0].Key.WholeSession()}))
	if keys := client.Keys(t.Context(), "*").Val(); len(keys) > 0 {
		t.Errorf("left %q", keys)
	}
}

func TestIDThatLooksLikeOtherBytesFreesNoSlot(t *testing.T) {
	client := redistest.Start(t).Client()
	backend, r := redisstore.New(client, nil), call(start, charge(callgate.Concurrent, "a", 1))
	admits(t, backend, r)
	value := client.Get(t.Context(), client.Keys(t.Context(), "*"+r.Charges[0].Key.String()).Val()[0]).Val()
	for at := range 32 {
		copy(r.ID[:], value[at:])
		must(t, backend.Release(t.Context(), r))
	}
	wantRoom(t, backend, start, r.Charges[0], 0)
}
