package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/store"
	"github.com/callgate/callgate/store/redisstore"
)

// lossyConn breaks after Redis has answered, when lose holds a function, and calls that.
type lossyConn struct {
	net.Conn
	lose   *atomic.Pointer[func()]
	broken bool
}

func (c *lossyConn) Read(p []byte) (int, error) {
	if c.broken {
		return 0, io.EOF
	}
	n, err := c.Conn.Read(p)
	if meanwhile := c.lose.Swap(nil); meanwhile != nil {
		(*meanwhile)()
		c.broken = true
		return 0, io.EOF
	}
	return n, err
}

func TestLostReply(t *testing.T) {
	server := redistest.Start(t)
	var lose atomic.Pointer[func()]
	client := redis.NewClient(&redis.Options{Addr: server.Addr, Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := net.Dial(network, addr)
		return &lossyConn{Conn: conn, lose: &lose}, err
	}})
	defer client.Close()
	backend, other := redisstore.New(client, nil), redisstore.New(server.Client(), nil)
	warm := call(start, charge(callgate.Fixed, "warm", 1)) // connects, and loads the scripts
	admits(t, backend, warm)
	must(t, backend.Release(t.Context(), warm))

	for _, kind := range kinds {
		c := charge(kind, "a", 4)
		anotherCall := func() { admits(t, other, call(start, c)) }
		lose.Store(&anotherCall)
		r := call(start, c)
		if !admits(t, backend, r) {
			t.Fatal("refused")
		}
		wantRoom(t, other, start, c, 2)

		lose.Store(new(func() {}))
		if !admits(t, backend, call(start, charge(kind, "ticket", 1))) {
			t.Errorf("the repeat of a %s charge was refused by the charge itself", kind)
		}

		if kind != callgate.Bucket {
			lose.Store(&anotherCall)
			must(t, backend.Release(t.Context(), r))
			must(t, backend.Release(t.Context(), r))
			wantRoom(t, other, start, c, 0)
			wantRoom(t, other, start, charge(kind, "a", 5), 1)
		}
	}
}

func TestSurvives(t *testing.T) {
	for name, mishap := range map[string]func(*testing.T, *redistest.Server){
		"SCRIPT FLUSH": func(t *testing.T, s *redistest.Server) { must(t, s.Client().ScriptFlush(t.Context()).Err()) },
		"a dropped connection": func(t *testing.T, s *redistest.Server) {
			must(t, s.Client().ClientKillByFilter(t.Context(), "TYPE", "normal").Err())
		},
		"a restart": func(_ *testing.T, s *redistest.Server) { s.Stop(); s.Restart() },
		"a crash":   func(_ *testing.T, s *redistest.Server) { s.Kill(); s.Restart() },
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
			backend := redisstore.New(server.Client(), nil)
			for _, kind := range kinds {
				admits(t, backend, call(start, charge(kind, "a", 3)))
			}
			r := call(start, charge(callgate.Fixed, "a", 3))
			admits(t, backend, r)
			mishap(t, server)
			must(t, backend.Release(t.Context(), r))
			for _, kind := range kinds {
				wantRoom(t, backend, start, charge(kind, "a", 3), 2)
			}
		})
	}
}

func TestHungServerFailsByTheDeadline(t *testing.T) {
	server := redistest.Start(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: -1, ContextTimeoutEnabled: true})
	defer client.Close()
	must(t, client.Ping(t.Context()).Err())
	server.Hang(20 * time.Second) // a store that waited for this would succeed
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if receipt, err := redisstore.New(client, nil).Reserve(ctx, call(start, charge(callgate.Fixed, "a", 9))); err == nil || receipt.Admitted {
		t.Errorf("got %+v, %v", receipt, err)
	}
}

func TestFullServerFails(t *testing.T) {
	client := redistest.Start(t, "--maxmemory", "1").Client()
	receipt, err := redisstore.New(client, nil).Reserve(t.Context(), call(start, charge(callgate.Fixed, "a", 9)))
	if receipt.Admitted || !errors.Is(err, store.ErrFull) || !strings.Contains(err.Error(), "OOM") {
		t.Errorf("got %+v, %v", receipt, err)
	}
}

func TestFullServerTakesNoValuesAndCanBeFreed(t *testing.T) {
	client := redistest.Start(t).Client()
	backend, facts := redisstore.New(client, nil), sessionFacts("a", "a")
	facts[0].Value = "another"
	must(t, backend.Remember(t.Context(), start, "a", facts))
	must(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	if err := backend.Remember(t.Context(), start, "a", facts); !errors.Is(err, store.ErrFull) {
		t.Errorf("got %v", err)
	}
	_, err := backend.Bound(t.Context(), start.Add(time.Hour), "a")
	must(t, errors.Join(err, backend.Forget(t.Context(), []store.Key{facts[0].Key.WholeSession(), {Kind: store.KindBound, Owner: "a"}})))
}

// A Rego policy can make a limit for each element of a list, so a caller chooses their number.
func TestVeryManyCountersAreNoOutage(t *testing.T) {
	backend := redisstore.New(redistest.Start(t).Client(), nil)
	for _, kind := range []callgate.Kind{callgate.Fixed, callgate.Sliding} {
		charges := make([]store.Charge, 9000)
		for i := range charges {
			charges[i] = charge(kind, fmt.Sprint(i), 1)
		}
		if _, err := backend.Reserve(t.Context(), call(start, charges...)); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%s: got %v, want an error on which no guard fails open", kind, err)
		}
		if !admits(t, backend, call(start, charges[:7990]...)) {
			t.Errorf("%s: the most that a call may have was refused", kind)
		}
	}
}

func TestDamagedValueFailsAndChargesNothing(t *testing.T) {
	client := redistest.Start(t).Client()
	backend := redisstore.New(client, nil)
	for _, kind := range kinds {
		damaged, sound := charge(kind, "a", 9), charge(kind, "b", 1)
		admits(t, backend, call(start, damaged))
		key := client.Keys(t.Context(), "*"+damaged.Key.String()).Val()[0]
		for _, value := range []string{"", "0", strings.Repeat("\x00", 35)} {
			must(t, client.Set(t.Context(), key, value, 0).Err())
			receipt, err := backend.Reserve(t.Context(), call(start, sound, damaged))
			if receipt.Admitted || err == nil || !strings.Contains(err.Error(), key) {
				t.Errorf("%s, %q: got %+v, %v", kind, value, receipt, err)
			}
		}
		wantRoom(t, backend, start, sound, 1)
	}
}
