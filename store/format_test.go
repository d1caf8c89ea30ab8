package store_test

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/redisstore"
	"github.com/callgate/callgate/store/sqlitestore"
)

// fixtureCharges were reserved once into each file in testdata, at start and
// with fixtureID. The files stand for users' data: never write them again.
func fixtureCharges() (charges []store.Charge) {
	keys := []store.Key{
		{Kind: callgate.Fixed, Window: callgate.Month, Counter: "spend", Scope: callgate.ScopeGlobal},
		{Kind: callgate.Fixed, Window: time.Hour, Counter: "calls", Scope: callgate.ScopeServer, Server: "shop", DryRun: true},
		{Kind: callgate.Fixed, Window: time.Hour, Counter: "calls", Scope: callgate.ScopePolicy, Server: "shop", Owner: "staff"},
		{Kind: callgate.Fixed, Window: time.Hour, Counter: "calls", Scope: callgate.ScopeSession, Server: "shop", Owner: "g", Session: "s", Per: "args.id", PerValue: "7"},
	}
	for _, kind := range kinds {
		keys = append(keys, store.Key{Kind: kind, Window: time.Hour, Counter: "calls", Scope: callgate.ScopeGrant, Server: "shop", Owner: "g"})
	}
	for _, key := range keys {
		charges = append(charges, store.Charge{Key: key, Cost: 3 * callgate.Unit, Max: 4 * callgate.Unit, Burst: 4 * callgate.Unit})
	}
	return charges
}

var fixtureID = [16]byte([]byte("0123456789abcdef"))

func wantFixtureSpent(t *testing.T, backend callgate.Store) {
	waits := []time.Duration{24*24*time.Hour + 12*time.Hour, time.Hour, time.Hour, time.Hour, time.Hour, 63 * time.Minute, 30 * time.Minute, time.Hour}
	for i, c := range fixtureCharges() {
		probe := func(cost callgate.Amount) store.Receipt {
			c := c
			c.Cost = cost
			receipt, err := backend.Reserve(t.Context(), store.Reservation{Time: start, Charges: []store.Charge{c}, Probe: true})
			if err != nil {
				t.Fatal(err)
			}
			return receipt
		}
		if !probe(callgate.Unit).Admitted || probe(callgate.Unit+1).Admitted {
			t.Errorf("%+v does not have exactly 1 left", c.Key)
		}
		if got := probe(c.Cost).Wait.Round(time.Second); got != waits[i] {
			t.Errorf("%+v: got a wait of %v, want %v", c.Key, got, waits[i])
		}
		if err := backend.Release(t.Context(), store.Reservation{ID: fixtureID, Time: start, Charges: []store.Charge{c}}); err != nil {
			t.Fatal(err)
		}
		if !probe(c.Max).Admitted {
			t.Errorf("%+v was not given back", c.Key)
		}
	}
}

// The fixtures of sets were written at start, by writeSetFixture with a MaxPerGrant of 2.
var (
	fixtureFact = store.Fact{
		Key:   store.Key{Kind: "memory", Counter: "contacts", Scope: callgate.ScopeSession, Server: "shop", Owner: "g", Session: "s"},
		Value: "bob@example.com", For: time.Hour,
	}
	fixtureDistinct = store.Charge{
		Key:  store.Key{Kind: callgate.Distinct, Window: time.Hour, Counter: "repos", Scope: callgate.ScopeSession, Server: "shop", Owner: "g", Session: "s", Per: "args.repo"},
		Cost: callgate.Unit, Max: callgate.Unit, Burst: callgate.Unit, Value: "example/one",
	}
	fixtureZoned = store.Charge{
		Key:  store.Key{Kind: callgate.Fixed, Window: 24 * time.Hour, Counter: "calls", Scope: callgate.ScopeGrant, Server: "shop", Owner: "g", Zone: "Asia/Tokyo"},
		Cost: callgate.Unit, Max: callgate.Unit, Burst: callgate.Unit,
	}
)

func writeSetFixture(t *testing.T, backend callgate.Store) {
	must(t, backend.Remember(t.Context(), start, "g", []store.Fact{fixtureFact}))
	_, err := backend.Reserve(t.Context(), store.Reservation{Time: start, Grant: "g", Charges: []store.Charge{fixtureDistinct, fixtureZoned}})
	must(t, err)
}

func wantSetFixture(t *testing.T, backend callgate.Store) {
	for after, want := range map[time.Duration]bool{time.Hour - time.Microsecond: true, time.Hour: false} {
		facts := []store.Fact{fixtureFact}
		if err := backend.Recall(t.Context(), start.Add(after), facts); err != nil || facts[0].Held != want {
			t.Errorf("after %v: got %+v, %v", after, facts[0], err)
		}
	}
	otherValue, otherSession := fixtureDistinct, fixtureDistinct
	otherValue.Value, otherSession.Key.Session = "example/two", "another"
	probe := func(c store.Charge) (store.Receipt, error) {
		return backend.Reserve(t.Context(), store.Reservation{Time: start, Grant: "g", Charges: []store.Charge{c}, Probe: true})
	}
	for c, want := range map[store.Charge]store.Receipt{
		fixtureDistinct: {Admitted: true}, otherValue: {Wait: time.Hour}, fixtureZoned: {Wait: 3 * time.Hour},
	} {
		if got, err := probe(c); got != want || err != nil {
			t.Errorf("%+v: got %+v, %v; want %+v", c, got, err, want)
		}
	}
	if _, err := probe(otherSession); !errors.Is(err, store.ErrFull) {
		t.Errorf("a third counter of the grant got %v", err)
	}
}

func openSQLiteFixture(t *testing.T, name string, bound int) callgate.Store {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata")))
	backend, err := sqlitestore.OpenWith(filepath.Join(dir, name), &sqlitestore.Options{MaxPerGrant: bound})
	must(t, err)
	t.Cleanup(func() { backend.Close() })
	return backend
}

// openRedisFixture loads lines that have a key and its value, or a key, a member and its score.
func openRedisFixture(t *testing.T, name string, bound int) callgate.Store {
	client := redistest.Start(t).Client()
	text, err := os.ReadFile("testdata/" + name)
	must(t, err)
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		value, err := hex.DecodeString(fields[1])
		must(t, err)
		if len(fields) == 3 {
			must(t, client.Do(t.Context(), "zadd", fields[0], fields[2], value).Err())
		} else {
			must(t, client.Set(t.Context(), fields[0], value, time.Hour).Err())
		}
	}
	return redisstore.New(client, &redisstore.Options{MaxPerGrant: bound})
}

func TestVersion1(t *testing.T) {
	for name, open := range map[string]func(*testing.T, string, int) callgate.Store{"sqlite-v1%s.db": openSQLiteFixture, "redis-v1%s.txt": openRedisFixture} {
		t.Run(fmt.Sprintf(name, ""), func(t *testing.T) {
			backend := open(t, fmt.Sprintf(name, ""), 2)
			writeSetFixture(t, backend)
			wantSetFixture(t, backend)
			wantFixtureSpent(t, backend)
		})
		t.Run(fmt.Sprintf(name, "-sets"), func(t *testing.T) { wantSetFixture(t, open(t, fmt.Sprintf(name, "-sets"), 2)) })
	}
}

// The files were written by a guard with v1-guard-policy.json. In the session "s",
// the grant "g" read mail from bob@example.com 1, 2 and 10 minutes after the start.
func TestVersion1ThroughAGuard(t *testing.T) {
	policy, err := callgate.Load("testdata/v1-guard-policy.json")
	must(t, err)
	for name, open := range map[string]func(*testing.T, string, int) callgate.Store{"sqlite-v1-guard.db": openSQLiteFixture, "redis-v1-guard.txt": openRedisFixture} {
		var now time.Time
		g := callgate.New(policy, &callgate.Options{Server: "shop", Store: open(t, name, 0), StoreTimeout: time.Minute, Now: func() time.Time { return now }})
		for i, step := range []struct {
			minute        time.Duration
			tool, address string
			want          callgate.Outcome
			wait          time.Duration
		}{
			{11, "delete", "", callgate.Denied, 0},
			{11, "post", "", callgate.Denied, 0},
			{11, "send", "bob@example.com", callgate.Allowed, 0},
			{11, "send", "eve@example.com", callgate.Denied, 0},
			{11, "read", "bob@example.com", callgate.Limited, 12*time.Hour - 11*time.Minute},
			{11, "read", "amy@example.com", callgate.Allowed, 0},
			{11, "read", "amy@example.com", callgate.Limited, 52 * time.Minute},
			{63, "read", "amy@example.com", callgate.Allowed, 0},
			{63, "read", "amy@example.com", callgate.Allowed, 0},
			{63, "read", "joe@example.com", callgate.Limited, 9 * time.Minute},
		} {
			now = start.Add(step.minute * time.Minute)
			got := tryAs(g, callgate.Caller{Grant: "g", Session: "s"}, step.tool, map[string]any{"from": step.address, "to": step.address})
			if got.Outcome != step.want || got.RetryAfter != step.wait {
				t.Errorf("%s, step %d: got %+v", name, i, got)
			}
		}
	}
}

func TestFixturesShowNoValue(t *testing.T) {
	for _, name := range []string{"sqlite-v1-sets.db", "redis-v1-sets.txt"} {
		data, err := os.ReadFile("testdata/" + name)
		must(t, err)
		for _, value := range []string{fixtureFact.Value, fixtureDistinct.Value, fixtureFact.Key.Counter} {
			if strings.Contains(string(data), value) || strings.Contains(string(data), hex.EncodeToString([]byte(value))) {
				t.Errorf("%s shows %q", name, value)
			}
		}
	}
}
