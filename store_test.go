package callgate_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store"
)

// A model is the plainest statement of what a kind promises. It remembers every admitted charge.
type model struct {
	kind       callgate.Kind
	window     time.Duration
	max, burst callgate.Amount
	admitted   []store.Reservation
}

// fits reports whether a cost fits at the time, if spent quota comes back this much late.
func (m *model) fits(now time.Time, cost callgate.Amount, late time.Duration) bool {
	if m.kind == callgate.Bucket {
		return m.tokens(now.Add(-late)).Cmp(big.NewRat(int64(cost), 1)) >= 0
	}
	for _, r := range m.admitted {
		sameWindow := r.Time.UnixMicro()/m.window.Microseconds() == now.UnixMicro()/m.window.Microseconds()
		if m.kind == callgate.Fixed && sameWindow || m.kind != callgate.Fixed && now.Sub(r.Time) < m.window+late {
			cost += r.Charges[0].Cost
		}
	}
	return cost <= m.max
}

func (m *model) tokens(now time.Time) *big.Rat {
	full := big.NewRat(int64(m.burst), 1)
	tokens, last := new(big.Rat).Set(full), epoch.Add(-time.Hour)
	refillUntil := func(t time.Time) {
		refill := big.NewRat(t.Sub(last).Microseconds()*int64(m.max), m.window.Microseconds())
		last = t
		if tokens.Add(tokens, refill).Cmp(full) > 0 {
			tokens.Set(full)
		}
	}
	for _, r := range m.admitted {
		refillUntil(r.Time)
		tokens.Sub(tokens, big.NewRat(int64(r.Charges[0].Cost), 1))
	}
	refillUntil(now)
	return tokens
}

func TestCountersAgainstAModel(t *testing.T) {
	for _, kind := range []callgate.Kind{callgate.Fixed, callgate.Sliding, callgate.Bucket, callgate.Concurrent} {
		for seed := range uint64(20) {
			t.Run(fmt.Sprint(kind, seed), func(t *testing.T) { playAgainstModel(t, kind, rand.New(rand.NewPCG(seed, 1))) })
		}
	}
}

func playAgainstModel(t *testing.T, kind callgate.Kind, random *rand.Rand) {
	const step = callgate.Unit / 4
	m := &model{kind: kind, window: time.Duration(1+random.IntN(90)) * time.Second, max: callgate.Amount(4+random.IntN(40)) * step}
	m.burst = m.max
	var late time.Duration
	switch kind {
	case callgate.Bucket:
		m.burst, late = callgate.Amount(4+random.IntN(40))*step, time.Microsecond
	case callgate.Sliding:
		late = m.window / 20
	}
	backend, now := callgate.NewMemoryStore(nil), epoch
	reserve := func(r store.Reservation) store.Receipt {
		receipt, err := backend.Reserve(t.Context(), r)
		if err != nil {
			t.Fatal(err)
		}
		return receipt
	}

	for i := range 200 {
		if random.IntN(3) == 0 {
			now = now.Add(time.Duration(random.Int64N(m.window.Milliseconds()/3)) * time.Millisecond)
		}
		cost := callgate.Amount(1+random.IntN(4)) * step
		r := store.Reservation{ID: [16]byte{byte(i)}, Time: now, Charges: []store.Charge{
			{Key: store.Key{Kind: kind, Window: m.window, Counter: "c"}, Cost: cost, Max: m.max, Burst: m.burst},
		}}
		switch receipt := reserve(r); {
		case receipt.Admitted && !m.fits(now, cost, 0):
			t.Fatalf("step %d: admitted too much", i)
		case receipt.Admitted:
			m.admitted = append(m.admitted, r)
		case m.fits(now, cost, late):
			t.Fatalf("step %d: refused a charge that fits", i)
		default:
			r.Probe, r.Time = true, now.Add(receipt.Wait)
			if !reserve(r).Admitted {
				t.Fatalf("step %d: waiting %v is not enough", i, receipt.Wait)
			}
			r.Time = r.Time.Add(-time.Millisecond)
			if receipt.Wait > time.Millisecond && reserve(r).Admitted {
				t.Fatalf("step %d: waiting %v is too long", i, receipt.Wait)
			}
		}
		if n := len(m.admitted); kind != callgate.Bucket && n > 0 && random.IntN(6) == 0 {
			back := n - 1 - random.IntN(min(n, 8))
			if err := backend.Release(t.Context(), m.admitted[back]); err != nil {
				t.Fatal(err)
			}
			m.admitted = append(m.admitted[:back], m.admitted[back+1:]...)
		}
	}
}

func TestAlternatingClockRestoresNothing(t *testing.T) {
	for _, kind := range []string{"fixed", "sliding", "bucket"} {
		f := newFixture(policyFor(t, `{"rate_limit": {"max": 10, "window": 1, "kind": "`+kind+`"}}`), callgate.Options{})
		admitted := 0
		for i := range 1000 {
			f.add(time.Duration(1-i%2*2) * 3 * time.Second)
			if f.Do(t.Context(), callT, succeed) == nil {
				admitted++
			}
		}
		if admitted != 10 {
			t.Errorf("%s admitted %d, want 10", kind, admitted)
		}
	}
}

func TestChangedMaxRestoresNothing(t *testing.T) {
	for _, kind := range []string{"fixed", "sliding", "bucket"} {
		limit := func(most string) *callgate.Policy {
			return policyFor(t, `{"rate_limit": {"max": `+most+`, "window": "day", "kind": "`+kind+`"}}`)
		}
		f := newFixture(limit("100"), callgate.Options{})
		for range 5 {
			wantDo(t, f, callT, callgate.Allowed)
		}
		f.SetEvaluator(limit("3"))
		wantDo(t, f, callT, callgate.Limited)
		f.SetEvaluator(limit("6"))
		wantDo(t, f, callT, callgate.Allowed)
		wantDo(t, f, callT, callgate.Limited)
	}
}

func by(grant string) callgate.Call {
	return callgate.Call{Tool: "t", Caller: callgate.Caller{Grant: grant}}
}

func TestFullStoreRefusesNewCountersOnly(t *testing.T) {
	backend := callgate.NewMemoryStore(&callgate.MemoryOptions{MaxCounters: 2})
	f := newFixture(policyFor(t, `{"rate_limit": "2/minute"}`), callgate.Options{Store: backend, FailOpen: true})
	wantDo(t, f, by("a"), callgate.Allowed)
	wantDo(t, f, by("b"), callgate.Allowed)
	wantDo(t, f, by("c"), callgate.Error)
	wantDo(t, f, by("a"), callgate.Allowed)
	wantDo(t, f, by("a"), callgate.Limited)
	if f.logged("MaxCounters") != 1 {
		t.Errorf("log: %s", f.log.String())
	}

	f.add(time.Minute)
	wantDo(t, f, by("c"), callgate.Allowed)

	// The clock goes back to before a's counter was reclaimed. Its calls must count in the later window.
	f.add(-time.Second)
	wantDo(t, f, by("a"), callgate.Allowed)
	wantDo(t, f, by("a"), callgate.Allowed)
	f.add(time.Second)
	wantDo(t, f, by("a"), callgate.Limited)
}

func TestOneGrantCannotFillTheStore(t *testing.T) {
	for name, c := range map[string]struct {
		limit string
		vary  func(*callgate.Call, string)
	}{
		"per":      {`"scope": "server", "per": "args.repo"`, func(c *callgate.Call, s string) { c.Args = map[string]any{"repo": s} }},
		"sessions": {`"scope": "session"`, func(c *callgate.Call, s string) { c.Caller.Session = s }},
	} {
		t.Run(name, func(t *testing.T) {
			backend := callgate.NewMemoryStore(&callgate.MemoryOptions{MaxCounters: 30})
			f := newFixture(policyFor(t, `{"limits": [{"counter": "c", "window": "minute", "max": 1, `+c.limit+`}]}`), callgate.Options{Store: backend})
			do := func(grant string, value int, want callgate.Outcome) {
				t.Helper()
				call := by(grant)
				c.vary(&call, strings.Repeat("long", 100)+fmt.Sprint(value))
				wantDo(t, f, call, want)
			}
			for i := range 3 {
				do("greedy", i, callgate.Allowed)
			}
			do("greedy", 3, callgate.Error)
			do("greedy", 0, callgate.Limited)
			do("other", 3, callgate.Allowed)
			f.add(time.Minute)
			do("greedy", 4, callgate.Allowed)
		})
	}
}

func TestKeyNames(t *testing.T) {
	keys := []store.Key{
		{}, {Kind: "a"}, {Counter: "a"}, {Scope: "a"}, {Server: "a"}, {Owner: "a"}, {Session: "a"}, {Per: "a"}, {PerValue: "a"},
		{Owner: "a:b", Counter: "c"}, {Owner: "a", Counter: "b:c"}, {Owner: "\x01a"}, {DryRun: true},
		{Window: callgate.Month}, {Window: 31 * 24 * time.Hour}, {PerValue: strings.Repeat("a", 1<<20)},
	}
	seen := map[string]bool{}
	for i, key := range keys {
		name := key.String()
		if seen[name] || len(name) != 43 {
			t.Errorf("key %d has the name %q", i, name)
		}
		seen[name] = true
	}
}
