package callgate_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
)

const (
	allowing = `{"version": "1", "default": "allow"}`
	denying  = `{"version": "1", "default":  "deny"}` // of the same size
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

// pass lets time go by in a synctest bubble, where it is fake.
func pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

// watch starts a guard that allows everything, and watches the path until the test ends.
func watch(t *testing.T, path string, load func(string) (callgate.Evaluator, error)) *fixture {
	f := newFixture(parse(t, allowing), callgate.Options{})
	go func() {
		if err := f.Watch(t.Context(), path, load); !errors.Is(err, context.Canceled) {
			t.Errorf("Watch returned %v", err)
		}
	}()
	pass(2 * time.Second)
	return f
}

func TestWatchSeesEveryKindOfChange(t *testing.T) {
	// The layout of a Kubernetes ConfigMap.
	setUp := func(t *testing.T) string {
		dir := t.TempDir()
		write(t, filepath.Join(dir, "..v1", "policy.json"), allowing)
		if os.Symlink("..v1", filepath.Join(dir, "..data")) != nil {
			t.Skip("this system does not allow symbolic links")
		}
		must(t, os.Symlink(filepath.Join("..data", "policy.json"), filepath.Join(dir, "policy.json")))
		must(t, os.Symlink(".", filepath.Join(dir, "loop")))
		return dir
	}
	for name, change := range map[string]func(t *testing.T, dir string){
		"edit that keeps size and time": func(t *testing.T, dir string) {
			path := filepath.Join(dir, "policy.json")
			info, err := os.Stat(path)
			must(t, err)
			write(t, path, denying)
			must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
		},
		"rename over": func(t *testing.T, dir string) {
			write(t, filepath.Join(dir, ".new"), denying)
			must(t, os.Rename(filepath.Join(dir, ".new"), filepath.Join(dir, "policy.json")))
		},
		"link swap": func(t *testing.T, dir string) {
			write(t, filepath.Join(dir, "..v2", "policy.json"), denying)
			must(t, os.Symlink("..v2", filepath.Join(dir, "..tmp")))
			must(t, os.Rename(filepath.Join(dir, "..tmp"), filepath.Join(dir, "..data")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := setUp(t)
				file := watch(t, filepath.Join(dir, "policy.json"), nil)
				whole := watch(t, dir, func(dir string) (callgate.Evaluator, error) { return callgate.Load(filepath.Join(dir, "policy.json")) })
				wantDo(t, file, callT, callgate.Allowed)
				change(t, dir)
				pass(2 * time.Second)
				wantDo(t, file, callT, callgate.Denied)
				wantDo(t, whole, callT, callgate.Denied)
				if n := file.logged("loaded the policy"); n != 1 {
					t.Errorf("reloaded %d times", n)
				}
			})
		})
	}
}

func TestWatchKeepsTheLastGoodPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "policy.json")
		write(t, path, denying) // before Watch starts
		f := watch(t, path, nil)
		for i, spoil := range []func(){
			func() { write(t, path, allowing[:20]) },
			func() { write(t, path, "") },
			func() { must(t, os.Remove(path)) },
		} {
			spoil()
			pass(time.Minute)
			wantDo(t, f, callT, callgate.Denied)
			if n := f.logged("keeping the last good one"); n != i+1 {
				t.Errorf("%d faults were logged %d times", i+1, n)
			}
		}
		write(t, path, allowing)
		pass(2 * time.Second)
		wantDo(t, f, callT, callgate.Allowed)
	})
}

func TestWatchSeesAManifestAndNoOtherHiddenFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, loads := t.TempDir(), 0
		watch(t, dir, func(string) (callgate.Evaluator, error) { loads++; return parse(t, allowing), nil })
		for i, name := range []string{".policy.rego.swp", ".manifest"} {
			write(t, filepath.Join(dir, name), `{"rego_version": 0}`)
			if pass(2 * time.Second); loads != i+1 {
				t.Errorf("%d loads after writing %s, want %d", loads, name, i+1)
			}
		}
	})
}

func TestWatchKeepsTheRulesBesideThePolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "policy.json")
		write(t, path, allowing)
		policy, err := callgate.Load(path)
		must(t, err)
		joined := callgate.All(callgate.All(policy), forbids(func(struct{}) bool { return true }))
		inAll, wrapped := newFixture(joined, callgate.Options{}), newFixture(struct{ callgate.Evaluator }{joined}, callgate.Options{})
		for _, f := range []*fixture{inAll, wrapped} {
			go func() { _ = f.Watch(t.Context(), path, nil) }()
			pass(2 * time.Second)
			wantDo(t, f, callT, callgate.Denied)
			wantDo(t, f, callgate.Call{Tool: "other"}, callgate.Allowed)
		}
		if wrapped.logged("give Watch a function") != 1 {
			t.Errorf("log: %s", wrapped.log.String())
		}
		write(t, path, denying)
		pass(2 * time.Second)
		wantDo(t, inAll, callgate.Call{Tool: "other"}, callgate.Denied)
	})
}

func TestWatchDoesNotOpenAnAllThatLacksAPart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "policy.json")
		write(t, path, allowing)
		policy, err := callgate.Load(path)
		must(t, err)
		f := newFixture(callgate.All(policy, nil), callgate.Options{})
		go func() { _ = f.Watch(t.Context(), path, nil) }()
		pass(2 * time.Second)
		wantDo(t, f, callT, callgate.Hidden)
	})
}

func TestTwoWatchesOfOneAllKeepEachOthersChanges(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		names := []string{"a", "b"}
		var parts []callgate.Evaluator
		for _, name := range names {
			write(t, name, allowing)
			p, err := callgate.Load(name)
			must(t, err)
			parts = append(parts, p)
		}
		f := newFixture(callgate.All(parts...), callgate.Options{})
		for _, name := range names {
			path, err := filepath.Abs(name)
			must(t, err)
			go func() { _ = f.Watch(t.Context(), path, nil) }()
		}
		for round := range 20 {
			for _, name := range names {
				write(t, name, fmt.Sprintf(`{"version": "1", "default": "allow", "hide": ["%s%d"]}`, name, round))
			}
			pass(2 * time.Second)
			for _, name := range names {
				wantDo(t, f, callgate.Call{Tool: fmt.Sprint(name, round)}, callgate.Hidden)
			}
		}
	})
}

func TestWatchSurvivesItsLoader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, load := range []func(string) (callgate.Evaluator, error){
			func(string) (callgate.Evaluator, error) { panic("loader") },
			func(string) (callgate.Evaluator, error) { return nil, nil },
		} {
			f := watch(t, t.TempDir(), load)
			if wantDo(t, f, callT, callgate.Allowed); f.logged("keeping the last good one") != 1 {
				t.Errorf("log: %s", f.log.String())
			}
		}
	})
}

func TestWatchIsNotHeldUpByARestlessFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "policy.json")
		write(t, path, allowing)
		f := watch(t, dir, func(string) (callgate.Evaluator, error) { return callgate.Load(path) })
		write(t, path, denying)
		for i := range 20 {
			write(t, filepath.Join(dir, "log"), strings.Repeat("x", i))
			pass(100 * time.Millisecond)
		}
		wantDo(t, f, callT, callgate.Denied)
	})
}

func TestCallInFlightFinishesUnderItsPolicy(t *testing.T) {
	limit := func(refund string) *callgate.Policy {
		return policyFor(t, `{"limits": [{"counter": "c", "window": "day", "max": 1, "refund": `+refund+`}]}`)
	}
	f := newFixture(limit("false"), callgate.Options{})
	_ = f.Do(t.Context(), callT, func(context.Context) error {
		f.SetEvaluator(limit("true"))
		return errors.New("failed")
	})
	wantDo(t, f, callT, callgate.Limited)
	if f.events[0].Digest == f.events[1].Digest {
		t.Error("two policies have one digest")
	}
}

func TestClientsHearOfANewPolicy(t *testing.T) {
	guard := callgate.New(allowAll(t), nil)
	s := server.NewMCPServer("test", "1", guard.Install)
	s.AddTool(mcp.NewTool("secret"), new(runs).handle)
	c := transports["stdio"](t, s, nil)
	heard := make(chan string, 3)
	c.OnNotification(func(n mcp.JSONRPCNotification) { heard <- n.Method })
	if got := listed(t, c); got != "secret" {
		t.Errorf("listed %q", got)
	}
	guard.SetEvaluator(policyFor(t, `{}`))
	if method := <-heard; method != string(mcp.MethodNotificationToolsListChanged) || listed(t, c) != "" {
		t.Errorf("heard %s, and listed %q", method, listed(t, c))
	}
}
