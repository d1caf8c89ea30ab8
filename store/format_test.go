package store_test

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/redistest"
	"github.com/callgate/callgate/store/redisstore"
)

// fixtureCharges were reserved once into each file in testdata, at start and
// with fixtureID. The files stand for users' data: never write them again.
func fixtureCharges() (charges []callgate.Charge) {
	keys := []callgate.Key{
		{Kind: callgate.Fixed, Window: callgate.Month, Counter: "spend", Scope: callgate.ScopeGlobal},
		{Kind: callgate.Fixed, Window: time.Hour, Counter: "calls", Scope: callgate.ScopeServer, Server: "shop", DryRun: true},
		{Kind: callgate.Fixed, Window: time.Hour, Counter: "calls", Scope: callgate.ScopePolicy, Server: "shop", Owner: "staff"},
		{Kind: callgate.Fixed, Window: time.Hour, Counter: "calls", Scope: callgate.ScopeSession, Server: "shop", Owner: "g", Session: "s", Per: "args.id", PerValue: "7"},
	}
	for _, kind := range kinds {
		keys = append(keys, callgate.Key{Kind: kind, Window: time.Hour, Counter: "calls", Scope: callgate.ScopeGrant, Server: "shop", Owner: "g"})
	}
	for _, key := range keys {
		charges = append(charges, callgate.Charge{Key: key, Cost: 3 * callgate.Unit, Max: 4 * callgate.Unit, Burst: 4 * callgate.Unit})
	}
	return charges
}

var fixtureID = [16]byte([]byte("0123456789abcdef"))

func wantFixtureSpent(t *testing.T, store callgate.Store) {
	waits := []time.Duration{24*24*time.Hour + 12*time.Hour, time.Hour, time.Hour, time.Hour, time.Hour, 63 * time.Minute, 30 * time.Minute, time.Hour}
	for i, c := range fixtureCharges() {
		probe := func(cost callgate.Amount) callgate.Receipt {
			c := c
			c.Cost = cost
			receipt, err := store.Reserve(t.Context(), callgate.Reservation{Time: start, Charges: []callgate.Charge{c}, Probe: true})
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
		if isBucket(c) {
			continue
		}
		if err := store.Release(t.Context(), callgate.Reservation{ID: fixtureID, Time: start, Charges: []callgate.Charge{c}}); err != nil {
			t.Fatal(err)
		}
		if !probe(c.Max).Admitted {
			t.Errorf("%+v was not given back", c.Key)
		}
	}
}

func TestSQLiteVersion1(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	wantFixtureSpent(t, openSQLite(t, filepath.Join(dir, "sqlite-v1.db")))
}

func TestRedisVersion1(t *testing.T) {
	client := redistest.Start(t).Client()
	text, err := os.ReadFile("testdata/redis-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		key, digits, _ := strings.Cut(strings.TrimSpace(line), " ")
		value, err := hex.DecodeString(digits)
		if err == nil {
			err = client.Set(t.Context(), key, value, time.Hour).Err()
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	wantFixtureSpent(t, redisstore.New(client, nil))
}
