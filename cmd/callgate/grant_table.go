package main

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/cmd/callgate/internal/grantfile"
	"github.com/callgate/callgate/cmd/callgate/internal/ownfiles"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/proxy"
)

const grantsInterval = 250 * time.Millisecond

var errRevoked = errors.New("the token was revoked or has expired, or its grant was changed")

// A grantTable gives each grant a guard, and keeps those in step with the grants file and
// the policies. All share one store. Without a grants file there is one grant, which has no token.
type grantTable struct {
	ctx   context.Context
	opts  *callgate.Options
	watch bool            // reload a policy when it changes, and not only on SIGHUP
	own   *ownfiles.Files // protects the policies and these other files:
	files []string

	byHash atomic.Pointer[map[string]*liveGrant]
	seen   atomic.Value // the os.FileInfo of the grants file when it was last read

	mu sync.Mutex
	*policySet
	src     []byte                // of the grants file, as it was last put in force
	live    map[string]*liveGrant // by name
	watched map[string]context.CancelFunc
}

// A liveGrant is a grant in force.
type liveGrant struct {
	grantfile.Grant
	policies []callgate.Evaluator
	guard    *callgate.Guard
	served   *proxy.Grant
	ctx      context.Context
	revoke   context.CancelCauseFunc
}

// start puts the grants in force, and follows changes until the table's context ends.
func (t *grantTable) start() {
	t.live, t.watched = map[string]*liveGrant{}, map[string]context.CancelFunc{}
	t.locked(t.apply)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	var ticks <-chan time.Time
	if t.grantsFile != "" {
		ticks = time.Tick(grantsInterval)
	}
	go func() {
		for faults := 0; ; {
			select {
			case <-t.ctx.Done():
				return
			case <-hangups:
				t.locked(t.reloadPolicies)
			case <-ticks:
				t.locked(func() { faults = t.checkGrants(faults) })
			}
		}
	}()
}

func (t *grantTable) locked(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
}

func (t *grantTable) find(hash string) *liveGrant { return (*t.byHash.Load())[hash] }

// authenticate returns a token's grant, or nil. One that was made a moment ago works at once.
func (t *grantTable) authenticate(token string) *proxy.Grant {
	hash := grantfile.Hash(token)
	if t.find(hash) == nil && t.fileChanged() {
		t.locked(func() { _ = t.readGrants() }) // checkGrants deals with a fault
	}
	if live := t.find(hash); live != nil && token != "" {
		return live.served
	}
	return nil
}

func (t *grantTable) fileChanged() bool {
	seen, _ := t.seen.Load().(os.FileInfo)
	info, err := os.Stat(t.grantsFile)
	return err == nil && (!os.SameFile(info, seen) || !info.ModTime().Equal(seen.ModTime()) || info.Size() != seen.Size())
}

// readGrants puts the file in force if its text has changed.
func (t *grantTable) readGrants() error {
	if info, err := os.Stat(t.grantsFile); err == nil {
		defer t.seen.Store(info)
	}
	src, err := syntax.Read(t.grantsFile)
	if err != nil || t.src != nil && bytes.Equal(src, t.src) {
		return err
	}
	grants, err := grantfile.Parse(t.grantsFile, src)
	if err == nil {
		t.src, t.grants = src, grants
		t.apply()
	}
	return err
}

// checkGrants follows the file and the clock. It counts how many times in a row the file has been at fault.
func (t *grantTable) checkGrants(faults int) int {
	err := t.readGrants()
	if err == nil {
		now := time.Now()
		if slices.ContainsFunc(slices.Collect(maps.Values(t.live)), func(g *liveGrant) bool { return g.Expired(now) }) {
			t.apply()
		}
		return 0
	}
	// An editor may leave the file missing or half written for a moment. After that, the
	// edit may have been meant to remove a token, and there is no telling which.
	if faults > 0 && t.grants != nil {
		slog.Error("callgate: every token is refused until the grants file is mended", "error", err)
		t.src, t.grants = nil, nil
		t.apply()
	}
	return faults + 1
}

func (t *grantTable) reloadPolicies() {
	for path := range t.loaded {
		if policy, err := loadPolicy(path); err != nil {
			slog.Error("callgate: could not reload the policy; keeping the last good one", "path", path, "error", err)
		} else {
			t.loaded[path] = policy
		}
	}
	t.apply()
	slog.Info("callgate: reloaded the policies")
}

// apply puts the grants in force with the loaded policies. A grant whose token or claims
// have changed loses its sessions. One that has expired, or whose policy is at fault, is left out.
func (t *grantTable) apply() {
	byHash, live, used := map[string]*liveGrant{}, map[string]*liveGrant{}, map[string]bool{}
	for name, g := range t.grants {
		used[g.PolicyPath(t.grantsFile)] = true
		policies, err := t.of(name)
		switch {
		case err != nil:
			slog.Error("callgate: a grant's token is refused until its policy is mended and reloaded", "error", err)
		case !g.Expired(time.Now()):
			live[name] = t.enliven(name, g, append(policies, t.own))
			byHash[g.Hash] = live[name]
		}
	}
	maps.DeleteFunc(t.loaded, func(path string, _ callgate.Evaluator) bool { return !used[path] && !slices.Contains(t.paths, path) })
	t.own.Set(slices.AppendSeq(slices.Clone(t.files), maps.Keys(t.loaded)))
	t.byHash.Store(&byHash)
	for name, old := range t.live {
		if live[name] != old {
			old.revoke(errRevoked)
			slog.Info("callgate: a token was revoked, changed or has expired", "grant", name)
		}
	}
	t.live = live
	if t.watch {
		t.watchPolicies()
	}
}

// enliven returns the grant in force if it can carry on, and otherwise a new one.
func (t *grantTable) enliven(name string, g grantfile.Grant, policies []callgate.Evaluator) *liveGrant {
	live := t.live[name]
	switch {
	case live == nil || live.Hash != g.Hash || !reflect.DeepEqual(live.Claims, g.Claims):
		live = &liveGrant{guard: callgate.New(callgate.All(policies...), t.opts)}
		live.ctx, live.revoke = context.WithCancelCause(callgate.WithCaller(t.ctx, callgate.Caller{Grant: name, Claims: g.Claims}))
		live.served = proxy.NewGrant(live.ctx, live.guard)
	case !slices.Equal(live.policies, policies):
		live.guard.SetEvaluator(callgate.All(policies...))
	}
	live.Grant, live.policies = g, policies
	return live
}

// watchPolicies makes sure that each loaded policy is watched, and no other.
func (t *grantTable) watchPolicies() {
	for path, stop := range t.watched {
		if _, used := t.loaded[path]; !used {
			stop()
			delete(t.watched, path)
		}
	}
	for path, policy := range t.loaded {
		if t.watched[path] != nil {
			continue
		}
		// Watch replaces a guard's whole policy, so each file gets a guard that is used only for watching.
		watcher := callgate.New(policy, &callgate.Options{Store: t.opts.Store})
		watcher.OnChange(func() {
			t.locked(func() {
				t.loaded[path] = policy
				t.apply()
			})
		})
		ctx, stop := context.WithCancel(t.ctx)
		t.watched[path] = stop
		go watcher.Watch(ctx, path, func(path string) (_ callgate.Evaluator, err error) { //nolint:errcheck // it ends only with ctx
			policy, err = loadPolicy(path)
			return policy, err
		})
	}
}
