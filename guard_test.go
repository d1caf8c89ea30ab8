package callgate_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store"
)

func outcomeOf(err error) callgate.Outcome {
	if refusal, ok := errors.AsType[*callgate.Refusal](err); ok {
		return refusal.Outcome
	}
	return callgate.Allowed
}

type doer interface {
	Do(context.Context, callgate.Call, func(context.Context) error) error
}

// wantDo makes a call, and checks that it ran only if it is allowed.
func wantDo(t *testing.T, g doer, call callgate.Call, want callgate.Outcome) verdict {
	t.Helper()
	ran := false
	err := g.Do(t.Context(), call, func(context.Context) error { ran = true; return nil })
	if outcomeOf(err) != want || ran != (want == callgate.Allowed) {
		t.Errorf("%+v: want %s, got ran=%v, %v", call, want, ran, err)
	}
	return verdict{outcome: outcomeOf(err), text: fmt.Sprint(err)}
}

var callT = callgate.Call{Tool: "t"}

// decide is an Evaluator made of one function.
type decide func(callgate.Call) (callgate.Decision, error)

func (d decide) Visible(_ context.Context, c callgate.Call) (bool, error) {
	decision, err := d(c)
	return decision.Outcome != callgate.Hidden, err
}

func (d decide) Evaluate(_ context.Context, c callgate.Call) (callgate.Decision, error) { return d(c) }

func always(d callgate.Decision) decide {
	return func(callgate.Call) (callgate.Decision, error) { return d, nil }
}

func limitedBy(limits ...callgate.Limit) decide {
	return always(callgate.Decision{Outcome: callgate.Allowed, Limits: limits})
}

// reserving is a Store that can only reserve. Its other methods panic.
type reserving struct {
	callgate.Store
	reserve func(context.Context, store.Reservation) (store.Receipt, error)
}

func reserveFunc(f func(context.Context, store.Reservation) (store.Receipt, error)) callgate.Store {
	return &reserving{reserve: f}
}

func (s *reserving) Reserve(ctx context.Context, r store.Reservation) (store.Receipt, error) {
	return s.reserve(ctx, r)
}

func TestFaultsRefuse(t *testing.T) {
	faults := map[string]func() error{
		"error": func() error { return errors.New("hunter2") },
		"panic": func() error { panic("hunter2") },
	}
	for kind, fault := range faults {
		policy := policyFor(t, `{"action": "require_approval", "rate_limit": "5/day"}`)
		for part, f := range map[string]*fixture{
			"evaluator": newFixture(decide(func(callgate.Call) (callgate.Decision, error) {
				return callgate.Decision{Outcome: callgate.Allowed}, fault()
			}), callgate.Options{FailOpen: true}),
			"store": newFixture(policy, callgate.Options{Store: reserveFunc(func(context.Context, store.Reservation) (store.Receipt, error) {
				return store.Receipt{Admitted: true}, fault()
			})}),
			"Identify": newFixture(policy, callgate.Options{DryRun: true, Identify: func(context.Context) (callgate.Caller, error) {
				return callgate.Caller{Grant: "admin"}, fault()
			}}),
			"Approve": newFixture(policy, callgate.Options{Approve: func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
				return true, fault()
			}}),
		} {
			t.Run(kind+" in "+part, func(t *testing.T) {
				err := f.Do(t.Context(), callT, func(context.Context) error { panic("ran") })
				if outcomeOf(err) != callgate.Error || strings.Contains(err.Error(), "hunter2") || f.logged("hunter2") != 1 || !strings.Contains(errors.Unwrap(err).Error(), "hunter2") {
					t.Errorf("the client reads %q; the log has %q", err, f.log.String())
				}
				f.wantOutcomes(t, "error")
			})
		}
	}
}

func TestDoubtRefuses(t *testing.T) {
	day := callgate.Limit{Counter: "c", Window: 24 * time.Hour, Max: callgate.Unit}
	change := func(edit func(*callgate.Limit)) decide {
		l := day
		edit(&l)
		return limitedBy(l)
	}
	for name, c := range map[string]struct {
		e    callgate.Evaluator
		want callgate.Outcome
	}{
		"nil evaluator":   {nil, callgate.Error},
		"nil policy":      {(*callgate.Policy)(nil), callgate.Error},
		"zero policy":     {&callgate.Policy{}, callgate.Error},
		"zero decision":   {always(callgate.Decision{}), callgate.Denied},
		"unknown outcome": {always(callgate.Decision{Outcome: "allow"}), callgate.Error},
		"no approver":     {always(callgate.Decision{Outcome: callgate.Unapproved}), callgate.Unapproved},
		"zero limit":      {limitedBy(callgate.Limit{}), callgate.Error},
		"no window":       {change(func(l *callgate.Limit) { l.Window = 0 }), callgate.Error},
		"negative cost":   {change(func(l *callgate.Limit) { l.Cost = -1 }), callgate.Error},
		"unknown scope":   {change(func(l *callgate.Limit) { l.Scope = "team" }), callgate.Error},
		"unknown kind":    {change(func(l *callgate.Limit) { l.Kind = "leaky" }), callgate.Error},
		"forgotten Unit":  {change(func(l *callgate.Limit) { l.Max = 10 }), callgate.Denied},
		"a good limit":    {limitedBy(day), callgate.Allowed},
	} {
		t.Run(name, func(t *testing.T) { wantDo(t, newFixture(c.e, callgate.Options{FailOpen: true}), callT, c.want) })
	}
	zeroReceipt := reserveFunc(func(context.Context, store.Reservation) (store.Receipt, error) { return store.Receipt{}, nil })
	wantDo(t, newFixture(limitedBy(day), callgate.Options{Store: zeroReceipt}), callT, callgate.Limited)
	wantDo(t, newFixture(limitedBy(), callgate.Options{}), callgate.Call{Tool: "t", RawArgs: []byte(`[1]`)}, callgate.Denied)
}

// As without a guard, a cancelled call reaches its handler. So it must be counted.
func TestCancellingGetsNoFreeCall(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	memory := callgate.NewMemoryStore(nil)
	f := newFixture(policyFor(t, `{"rate_limit": "1/day"}`), callgate.Options{
		FailOpen: true,
		Store: reserveFunc(func(ctx context.Context, r store.Reservation) (store.Receipt, error) {
			if ctx.Err() != nil {
				return store.Receipt{}, ctx.Err()
			}
			return memory.Reserve(ctx, r)
		}),
	})
	_ = f.Do(ctx, callT, succeed)
	_ = f.Do(ctx, callT, succeed)
	f.wantOutcomes(t, "allowed limited")
}

func TestOnlyTheCancellationItselfGoesUnlogged(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for fault, want := range map[error]int{errors.New("broken"): 1, ctx.Err(): 0} {
		f := newFixture(decide(func(callgate.Call) (callgate.Decision, error) { return callgate.Decision{}, fault }), callgate.Options{})
		_ = f.Do(ctx, callT, succeed)
		if f.wantOutcomes(t, "error"); f.logged("could not judge") != want {
			t.Errorf("after %v the log has %q", fault, f.log.String())
		}
	}
}

func TestHungStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := reserveFunc(func(context.Context, store.Reservation) (store.Receipt, error) {
			<-t.Context().Done() // not the context that it was given
			return store.Receipt{Admitted: true}, nil
		})
		policy := parse(t, `{"version": "1", "default": "allow", "tools": {"t": {"rate_limit": "1/day"}}}`)
		closed, start := newFixture(policy, callgate.Options{Store: hung}), time.Now()
		wantDo(t, closed, callgate.Call{Tool: "unlimited"}, callgate.Allowed)
		wantDo(t, closed, callT, callgate.Error)
		if waited := time.Since(start); waited != 2*time.Second {
			t.Errorf("waited %v", waited)
		}

		open := newFixture(policy, callgate.Options{Store: hung, FailOpen: true, StoreTimeout: time.Millisecond})
		wantDo(t, open, callT, callgate.Allowed)
		wantDo(t, open, callT, callgate.Allowed)
		if e := open.events[1]; open.logged("failing open") != 2 || !e.FailedOpen || e.Err == nil || e.Charged != nil {
			t.Errorf("event %+v, log %s", e, open.log.String())
		}
	})
}

// slowStore answers when it is told to.
type slowStore struct {
	callgate.Store
	gate chan struct{}
}

func (s slowStore) Reserve(ctx context.Context, r store.Reservation) (store.Receipt, error) {
	<-s.gate
	return s.Store.Reserve(ctx, r)
}

const oneAtATime = `{"limits": [{"counter": "c", "kind": "concurrent", "window": "minute", "max": 1}]}`

func TestLateAdmissionFreesItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := slowStore{callgate.NewMemoryStore(nil), make(chan struct{})}
		f := newFixture(policyFor(t, oneAtATime), callgate.Options{Store: backend})
		wantDo(t, f, callT, callgate.Error)
		close(backend.gate)
		synctest.Wait()
		wantDo(t, f, callT, callgate.Allowed)
	})
}

func TestConcurrentLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := newFixture(policyFor(t, oneAtATime), callgate.Options{}), time.Now()
		err := f.Do(t.Context(), callT, func(ctx context.Context) error {
			wantDo(t, f, callT, callgate.Limited)
			<-ctx.Done()
			return ctx.Err()
		})
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Minute {
			t.Errorf("ended after %v with %v", time.Since(start), err)
		}
		wantPanic(t, func() { _ = f.Do(t.Context(), callT, func(context.Context) error { panic("handler") }) })
		wantDo(t, f, callT, callgate.Allowed)
	})
}

func wantPanic(t *testing.T, f func()) {
	t.Helper()
	defer func() {
		if recover() == nil {
			t.Error("the handler's panic was swallowed")
		}
	}()
	f()
}

func TestRefunds(t *testing.T) {
	failure := errors.New("declined")
	for name, c := range map[string]struct {
		handler func(f *fixture, cancel func()) error
		ending  callgate.Ending
		next    callgate.Outcome
	}{
		"success":      {func(*fixture, func()) error { return nil }, callgate.Succeeded, callgate.Limited},
		"failure":      {func(*fixture, func()) error { return failure }, callgate.Failed, callgate.Allowed},
		"cancellation": {func(_ *fixture, cancel func()) error { cancel(); return failure }, callgate.Interrupted, callgate.Limited},
		"own deadline": {func(*fixture, func()) error { return fmt.Errorf("bank: %w", context.DeadlineExceeded) }, callgate.Interrupted, callgate.Limited},
		"panic":        {func(*fixture, func()) error { panic("handler") }, callgate.Panicked, callgate.Limited},
		"in a later window": {func(f *fixture, _ func()) error {
			f.add(time.Minute)
			wantDo(t, f, callT, callgate.Allowed)
			return failure
		}, callgate.Failed, callgate.Limited},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(policyFor(t, `{"limits": [{"counter": "c", "window": "minute", "max": 1, "refund": true}]}`), callgate.Options{})
			func() {
				defer func() { _ = recover() }()
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				_ = f.Do(ctx, callT, func(context.Context) error { return c.handler(f, cancel) })
			}()
			if e := f.events[len(f.events)-1]; e.Ending != c.ending || (len(e.Refunded) == 1) != (c.ending == callgate.Failed) {
				t.Errorf("event %+v", e)
			}
			wantDo(t, f, callT, c.next)
		})
	}
}

func TestExactUnderContention(t *testing.T) {
	for _, kind := range []string{"fixed", "sliding", "bucket"} {
		f := newFixture(policyFor(t, `{"limits": [
			{"counter": "shared", "window": "day", "max": 70, "increment": 0.07, "scope": "server", "kind": "`+kind+`"},
			{"counter": "own", "window": "day", "max": 20}]}`), callgate.Options{})
		var admitted atomic.Int64
		var callers sync.WaitGroup
		for i := range 64 {
			callers.Go(func() {
				for range 30 {
					_ = f.Do(t.Context(), callgate.Call{Tool: "t", Caller: callgate.Caller{Grant: fmt.Sprint(i)}}, func(context.Context) error {
						admitted.Add(1)
						return nil
					})
				}
			})
		}
		callers.Wait()
		if admitted.Load() != 1000 {
			t.Errorf("%s admitted %d, want 1000", kind, admitted.Load())
		}
	}
}

func TestWhoIsCalling(t *testing.T) {
	judged := func(ctx context.Context, g *callgate.Guard, caller callgate.Caller) (grant string) {
		_ = g.Do(ctx, callgate.Call{Tool: "t", Caller: caller}, func(ctx context.Context) error {
			c, _ := callgate.CallerFrom(ctx)
			grant = c.Grant
			return nil
		})
		return grant
	}
	plain := callgate.New(allowAll(t), nil)
	identifying := callgate.New(allowAll(t), &callgate.Options{
		Identify: func(context.Context) (callgate.Caller, error) { return callgate.Caller{Grant: "identified"}, nil },
	})
	stored := callgate.WithCaller(t.Context(), callgate.Caller{Grant: "stored"})
	got := []string{
		judged(t.Context(), plain, callgate.Caller{}),
		judged(stored, plain, callgate.Caller{}),
		judged(stored, identifying, callgate.Caller{}),
		judged(stored, identifying, callgate.Caller{Grant: "given"}),
		judged(stored, identifying, callgate.Caller{Grant: "another"}),
	}
	if want := ",stored,identified,given,another"; strings.Join(got, ",") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestCallerErrorIsNotAnonymous(t *testing.T) {
	f := newFixture(allowAll(t), callgate.Options{})
	unknown := callgate.WithCallerError(callgate.WithCaller(t.Context(), callgate.Caller{Grant: "earlier"}), errors.New("no subject"))
	if _, ok := callgate.CallerFrom(unknown); ok || callgate.CallerError(unknown) == nil {
		t.Error("CallerFrom found a caller")
	}
	_ = f.Do(unknown, callT, succeed)
	_ = f.Do(callgate.WithCaller(unknown, callgate.Caller{Grant: "later"}), callT, succeed)
	f.wantOutcomes(t, "error allowed")
}

func TestScopesAcrossServers(t *testing.T) {
	for scope, want := range map[string][3]callgate.Outcome{ // on: a replica, another policy, another server
		"grant":  {callgate.Limited, callgate.Limited, callgate.Allowed},
		"policy": {callgate.Limited, callgate.Allowed, callgate.Allowed},
		"server": {callgate.Limited, callgate.Limited, callgate.Allowed},
		"global": {callgate.Limited, callgate.Limited, callgate.Limited},
	} {
		backend := callgate.NewMemoryStore(nil)
		guard := func(server, name string) *fixture {
			policy := parse(t, `{"version": "1", "default": "allow", "name": "`+name+`", "all_tools": {"rate_limit": {"max": 1, "window": "day", "scope": "`+scope+`"}}}`)
			return newFixture(policy, callgate.Options{Server: server, Store: backend})
		}
		wantDo(t, guard("a", "p"), callT, callgate.Allowed)
		for i, g := range []*fixture{guard("a", "p"), guard("a", "q"), guard("b", "p")} {
			wantDo(t, g, callT, want[i])
		}
	}
}

func TestDoWritesDefaults(t *testing.T) {
	schema := map[string]any{"properties": map[string]any{
		"n":    map[string]any{"default": 3},
		"opts": map[string]any{"properties": map[string]any{"tags": map[string]any{"default": []string{"a"}}}},
	}}
	cost, err := callgate.ParseLimit("cost", []byte(`{"counter": "c", "window": "day", "max": 6, "increment_from": "args.n"}`))
	if err != nil {
		t.Fatal(err)
	}
	policy := policyFor(t, `{"require": [{"conditions": [{"path": "args.opts.tags[*]", "op": "eq", "value": "a"}]}]}`)
	f := newFixture(callgate.All(policy, limitedBy(cost)), callgate.Options{})

	// An object that was not sent is not made up, so its member's default cannot satisfy require.
	if v := wantDo(t, f, callgate.Call{Tool: "t", Args: map[string]any{}, Schema: schema}, callgate.Denied); !strings.Contains(v.text, "Send args.opts.tags[*]") {
		t.Errorf("the refusal does not say what to send: %s", v.text)
	}
	call := callgate.Call{Tool: "t", Args: map[string]any{"x": 1, "opts": map[string]any{}}, Schema: schema}
	wantDo(t, f, call, callgate.Allowed)
	if got := fmt.Sprint(call.Args); got != "map[n:3 opts:map[tags:[a]] x:1]" {
		t.Errorf("the arguments are %s", got)
	}
	wantDo(t, f, callgate.Call{Tool: "t", Args: map[string]any{"N": 9, "opts": map[string]any{}}, Schema: schema}, callgate.Denied)
	wantDo(t, f, callgate.Call{Tool: "t", RawArgs: []byte(`{"opts": {}}`), Schema: schema}, callgate.Error)
	wantDo(t, f, call, callgate.Allowed) // the refused calls cost nothing
	wantDo(t, f, call, callgate.Limited)
}

func TestDryRun(t *testing.T) {
	backend := callgate.NewMemoryStore(nil)
	policy := parse(t, `{"version": "1", "default": "deny", "hide": ["secret"], "tools": {
		"ask": {"action": "require_approval"},
		"t": {"limits": [
			{"counter": "c", "window": "day", "max": 1, "scope": "global"},
			{"counter": "running", "window": "minute", "max": 1, "kind": "concurrent"}]}}}`)
	dry := newFixture(policy, callgate.Options{DryRun: true, Store: backend, Approve: func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
		t.Error("a dry run asked")
		return false, nil
	}})
	for _, tool := range []string{"t", "t", "other", "secret", "ask"} {
		err := dry.Do(t.Context(), callgate.Call{Tool: tool}, func(ctx context.Context) error {
			if _, ok := ctx.Deadline(); ok {
				t.Error("a dry run set a deadline")
			}
			return nil
		})
		if e := dry.events[len(dry.events)-1]; err != nil || !e.DryRun || e.Ending != callgate.Succeeded {
			t.Errorf("%s: %v, %+v", tool, err, e)
		}
	}
	dry.wantOutcomes(t, "allowed limited denied hidden unapproved")
	if visible, err := dry.Visible(t.Context(), "", callgate.Call{Tool: "secret"}); err != nil || !visible[0] {
		t.Errorf("a dry run hid a tool: %v", err)
	}
	wantDo(t, newFixture(policy, callgate.Options{Store: backend}), callT, callgate.Allowed) // its quota is untouched
}
