package storeurl

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/store"
)

// spend opens the store, and reports whether it admits a call that uses up two owners' limits.
func spend(t *testing.T, location string) bool {
	t.Helper()
	backend, closeStore, err := Open(t.Context(), location)
	if err != nil {
		t.Fatal(err)
	}
	r := store.Reservation{Time: time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)}
	for _, owner := range []string{"a", "b"} {
		key := store.Key{Kind: callgate.Fixed, Window: time.Hour, Counter: "c", Scope: callgate.ScopeGrant, Owner: owner}
		r.Charges = append(r.Charges, store.Charge{Key: key, Cost: 1, Max: 1, Burst: 1})
	}
	receipt, err := backend.Reserve(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	if err := closeStore(); err != nil {
		t.Fatal(err)
	}
	return receipt.Admitted
}

func wantKept(t *testing.T, locations ...string) {
	t.Helper()
	for _, location := range locations {
		if first, second := spend(t, location), spend(t, location); !first || second {
			t.Errorf("%s: admitted %t and then %t, want only the first", location, first, second)
		}
	}
}

func TestMemory(t *testing.T) {
	if first, second := spend(t, "memory"), spend(t, "memory"); !first || !second {
		t.Error("a memory store did not start empty")
	}
}

func TestSQLite(t *testing.T) {
	t.Chdir(t.TempDir())
	wantKept(t, "redis.db", "me@work.db", filepath.Join(t.TempDir(), "a b.db"))
}

func TestRedis(t *testing.T) {
	addr := redistest.Start(t, "--requirepass", "hunter/2").Addr
	url := "redis://:hunter%2F2@" + addr
	wantKept(t, url, url+"/1", url+"?prefix=other:&pool_size=2", " REDIS://:hunter%2F2@"+addr+"/2\n")

	for location, want := range map[string]string{
		"redis://:hunter3@" + addr: "WRONGPASS",
		"redis://" + addr:          "NOAUTH",
		url + "?password=hunter":   "unexpected option: password",
	} {
		_, _, err := Open(t.Context(), location)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), addr) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: got %v, want the address, %q and no password", location, err, want)
		}
	}
}

func TestCluster(t *testing.T) {
	nodes := redistest.StartCluster(t).Nodes
	wantKept(t, nodes[0].URL(), nodes[1].URL()+"?prefix=other:&addr="+nodes[2].Addr)
}

func TestMistypedURL(t *testing.T) {
	server := redistest.Start(t)
	t.Chdir(t.TempDir())
	for _, form := range []string{
		"redis://:hunter%@ADDR", "redis://:hunter/2@ADDR", "redis://ADDR/hunter@ADDR", "redis://ADDR?hunter@ADDR", "redis://ADDR#hunter@ADDR",
		"redis:/:hunter@ADDR", "redis:hunter@ADDR", "reds://:hunter@ADDR", `"redis://:hunter@ADDR"`, "user:hunter@ADDR", ":hunter@ADDR",
		"postgres://user:hunter@ADDR/db", "sqlite://hunter.db",
	} {
		if _, _, err := Open(t.Context(), strings.ReplaceAll(form, "ADDR", server.Addr)); err != errBadURL { //nolint:errorlint // a wrapper could add the password
			t.Errorf("%s: got %v", form, err)
		}
	}
	if files, _ := os.ReadDir("."); len(files) > 0 {
		t.Errorf("created %v", files)
	}
}

func TestBoundForEachGrant(t *testing.T) {
	for _, location := range []string{"memory", filepath.Join(t.TempDir(), "a.db"), redistest.Start(t).URL()} {
		for option, want := range map[string]int{"": 10_000, "?max_per_grant=2": 2, "?max_per_grant=0": 0} {
			backend, closeStore, err := Open(t.Context(), location+option)
			if err != nil {
				t.Fatal(err)
			}
			bound, err := backend.Bound(t.Context(), time.Now(), "g")
			if err = errors.Join(err, closeStore()); err != nil || bound != (store.Bound{MaxCounters: want, MaxValues: 10 * want}) {
				t.Errorf("%s: got %+v, %v", location+option, bound, err)
			}
		}
		if _, _, err := Open(t.Context(), location+"?max_per_grant=many"); err == nil || !strings.Contains(err.Error(), "max_per_grant") {
			t.Errorf("%s: got %v", location, err)
		}
	}
}

func TestRedisThatMayEvict(t *testing.T) {
	server := redistest.Start(t, "--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru")
	if _, _, err := Open(t.Context(), server.URL()); err == nil || !strings.Contains(err.Error(), "set maxmemory-policy to noeviction") {
		t.Errorf("got %v", err)
	}
	wantKept(t, redistest.Start(t, "--rename-command", "INFO", "").URL()+"?assume_no_eviction=true")
}

func TestVariables(t *testing.T) {
	const password = "hunter/2@:%41#? ${ADDR}+ü"
	addr, dir := redistest.Start(t, "--requirepass", password).Addr, t.TempDir()
	t.Setenv("PASSWORD", password)
	t.Setenv("ADDR", addr)
	t.Setenv("URL", "redis://:"+url.PathEscape(password)+"@"+addr+"/1")
	t.Setenv("DIR", dir)
	t.Setenv("EMPTY", "")
	wantKept(t, "redis://:${PASSWORD}@${ADDR}", "${URL}", "${DIR}/$DIR.db")

	if got := Variables("redis://$USER:${PASSWORD}@${ADDR}"); !slices.Equal(got, []string{"PASSWORD", "ADDR"}) {
		t.Errorf("got the variables %q", got)
	}
	for location, want := range map[string]string{"${DIR}/$DIR.db?max_per_grant=1": dir + "/$DIR.db", "${URL}": "", "memory": "", "./memory": "./memory"} {
		if got := Path(location); got != want {
			t.Errorf("%s has the path %q, want %q", location, got, want)
		}
	}
	for _, location := range []string{"${EMPTY}", "redis://:${EMPTY}@${ADDR}"} {
		if _, _, err := OpenExisting(t.Context(), location); err == nil || !strings.Contains(err.Error(), "EMPTY is empty or not set") {
			t.Errorf("%s: got %v", location, err)
		}
	}
}
