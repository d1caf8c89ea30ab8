package replay_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
)

// richPolicy has every kind of rule whose outcome depends on earlier calls, on the clock or on a result.
const richPolicy = `{"version": "1", "default": "deny", "hide": ["secret"], "timezone": "Asia/Tokyo",
	"memory": {"untrusted": {"for": "30s"}, "shared": {"scope": "grant", "servers": "all", "for": "10s"}, "contacts": {"scope": "grant", "for": "minute"}},
	"all_tools": {"limits": [{"counter": "all", "kind": "sliding", "window": "minute", "max": 40}]},
	"tools": {
		"pay": {
			"deny_if": [{"conditions": [{"path": "caller.claims.role", "op": "eq", "value": "guest"}]}],
			"limits": [{"counter": "spend", "window": "minute", "max": 12, "increment_from": "args.n", "refund": true}]},
		"build": {"limits": [{"counter": "slots", "kind": "concurrent", "window": "hour", "max": 2, "scope": "server"}]},
		"form": {"limits": [{"counter": "forms", "kind": "bucket", "window": "minute", "max": 4}]},
		"fetch": {"labels": ["untrusted", {"as": "shared", "conditions": [{"path": "result.n", "op": "gt", "value": 3}]}]},
		"find": {"remember": [{"as": "contacts", "from": "result.to"}], "result": {"deny_if": [{"conditions": [{"path": "result.n", "op": "eq", "value": 1}]}]}},
		"send": {
			"deny_if": [{"after": ["shared"]}],
			"approve_if": [{"after": ["untrusted"], "conditions": [{"path": "args.to", "op": "not_in", "value_from": "memory.contacts"}]}],
			"limits": [{"counter": "people", "kind": "distinct", "window": "minute", "max": 2, "per": "args.to"}]}},
	"resources": {"file:///*": {"labels": ["untrusted"], "rate_limit": "3/minute"}, "file:///a": {"action": "deny"}},
	"prompts": {"review": {"approve_if": [{"conditions": [{"path": "args.to", "op": "eq", "value": "b"}]}]}}}`

const openPolicy = `{"version": "1", "default": "allow", "resources": {}, "prompts": {}}`

var amountSchema = map[string]any{"properties": map[string]any{"n": map[string]any{"type": "integer", "default": 3}}}

// A visit is one call by a client, with all that its handler and its user will do.
type visit struct {
	server   string
	call     callgate.Call
	start    time.Duration
	duration time.Duration
	rounds   int // that the handler asks for before it ends
	result   adapter.Result
	inReply  bool // the client takes questions in a reply
	yes      bool
}

func randomVisits(rng *rand.Rand, count int) (visits []visit) {
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	var start time.Duration
	for range count {
		start += time.Duration(rng.Int64N(int64(time.Second)))
		v := visit{server: pick("east", "west"), start: start, inReply: rng.IntN(2) == 0, yes: rng.IntN(3) > 0}
		v.duration = time.Duration(rng.Int64N(int64(time.Second)<<rng.IntN(6))) + 1
		v.call = callgate.Call{
			Tool: pick("pay", "pay", "build", "build", "form", "fetch", "find", "send", "send", "send", "secret", "other", "file:///", "review"), Schema: amountSchema,
			RawArgs: fmt.Appendf(nil, `{%s"to": %q}`, pick("", `"n": 1, `, `"n": 5, `, `"n": 2, `, `"n": 2, "n": 9, `), pick("a", "b", "c")),
			Caller:  callgate.Caller{Grant: pick("alice", "bob"), Session: pick("1", "2"), Claims: map[string]any{"role": pick("staff", "staff", "guest")}},
		}
		v.result.Output = fmt.Sprintf(`{"content": [], "structuredContent": {"n": %d, "to": %q}}`, rng.IntN(5), pick("a", "b", "c"))
		switch v.call.Tool {
		case "file:///":
			v.call = callgate.Call{Target: callgate.TargetResource, Tool: "file:///" + pick("a", "b", "c"), Caller: v.call.Caller}
		case "review":
			v.call.Target, v.call.Schema = callgate.TargetPrompt, nil
		case "form":
			v.rounds = rng.IntN(3)
		}
		switch rng.IntN(10) {
		case 0:
			v.result = adapter.Result{IsError: true, Output: `{"content": [], "isError": true}`}
		case 1:
			v.result = adapter.Result{Err: errors.New("broken")}
		case 2:
			v.result = adapter.Result{Err: context.Canceled}
		}
		visits = append(visits, v)
	}
	return visits
}

// A simulation runs visits at once, on a clock of its own. Only one of them is awake at a time.
type simulation struct {
	now    time.Time
	alarms []alarm
	asleep chan struct{}
}

type alarm struct {
	at   time.Time
	wake chan struct{}
}

func (s *simulation) sleep(d time.Duration) {
	a := alarm{s.now.Add(d), make(chan struct{})}
	s.alarms = append(s.alarms, a)
	s.asleep <- struct{}{}
	<-a.wake
}

// live makes the visits to two servers on one store, which record in a file each.
// It returns the files and, by the ID of each call, its outcome and its start.
func live(t *testing.T, policy string, visits []visit) (files []string, outcomes map[string]callgate.Outcome, startOf map[string]time.Duration) {
	s := &simulation{now: noon, asleep: make(chan struct{})}
	outcomes, startOf = map[string]callgate.Outcome{}, map[string]time.Duration{}
	guards, store := map[string]*callgate.Guard{}, callgate.NewMemoryStore(nil)
	for _, server := range []string{"east", "west"} {
		files = append(files, filepath.Join(t.TempDir(), server))
		guards[server] = callgate.New(parse(t, policy), &callgate.Options{
			Logger: slog.New(slog.DiscardHandler), Server: server, Store: store, PromptsPerMinute: 2, Now: func() time.Time { return s.now },
			Record: open(t, files[len(files)-1], nil).Record,
			Observe: func(_ context.Context, e callgate.Event) {
				outcomes[e.ID], startOf[e.ID] = e.Outcome, cmp.Or(startOf[e.ID], e.Time.Sub(noon))
			},
		})
	}
	for _, v := range visits {
		go func() {
			s.sleep(v.start)
			v.make(t.Context(), guards[v.server], s)
			s.asleep <- struct{}{}
		}()
		<-s.asleep
	}
	for len(s.alarms) > 0 {
		next := slices.MinFunc(s.alarms, func(a, b alarm) int { return a.at.Compare(b.at) })
		s.now, s.alarms = next.at, slices.DeleteFunc(s.alarms, func(a alarm) bool { return a.wake == next.wake })
		close(next.wake)
		<-s.asleep
	}
	return files, outcomes, startOf
}

func (v visit) make(ctx context.Context, g *callgate.Guard, s *simulation) {
	answer := adapter.Answer{Action: "accept", Content: map[string]any{"approve": v.yes}}
	req := adapter.Request{AskInReply: v.inReply}
	if !v.inReply {
		req.Ask = func(context.Context, adapter.Question) (adapter.Answer, error) {
			s.sleep(v.duration)
			return answer, nil
		}
	}
	for {
		reply, _ := g.Serve(ctx, v.call, req, func(context.Context, adapter.Admission) adapter.Result {
			s.sleep(v.duration)
			if v.rounds == 0 {
				return v.result
			}
			v.rounds--
			return adapter.Result{NeedsInput: true, Output: `{"resultType": "input_required"}`}
		})
		if reply.State == "" {
			return
		}
		s.sleep(time.Second)
		req.State, req.Answer = reply.State, &answer
	}
}

func TestTheSamePolicyChangesNothing(t *testing.T) {
	// The same rules under another digest, so that nothing is excused for being the very same policy.
	same := strings.Replace(richPolicy, `"tools": {`, `"tools": {"unused": {}, `, 1)
	seen := map[callgate.Outcome]bool{}
	for seed := range uint64(6) {
		visits := randomVisits(rand.New(rand.NewPCG(seed, 15)), 400)
		files, outcomes, _ := live(t, richPolicy, visits)
		for outcome := range maps.Values(outcomes) {
			seen[outcome] = true
		}
		report, changes := run(t, same, files...)
		// A no that comes after the label has ended is refused by no rule of the policy.
		lateAnswers := strings.Count(string(must(os.ReadFile(files[0])))+string(must(os.ReadFile(files[1]))), `"(ticket)"`)
		if report.Calls != len(visits) || report.Skipped != lateAnswers || report.UnreadableLines > 0 || len(changes) > 0 {
			first, _ := json.Marshal(changes[:min(len(changes), 1)])
			t.Errorf("seed %d: %d calls, %d skipped, %d changes: %s", seed, report.Calls, report.Skipped, len(changes), first)
		}
	}
	if len(seen) != 6 {
		t.Errorf("the traffic had only these outcomes: %v", seen)
	}
}

func TestAnotherPolicyDoesWhatItWouldHaveDoneLive(t *testing.T) {
	// The open policy asked nothing, so a replay has no answers. Rules that ask are made to deny.
	strict := strings.NewReplacer(`"deny_if": [{"after": ["shared"]}],
			"approve_if": [`, `"deny_if": [{"after": ["shared"]}, `, `"approve_if"`, `"deny_if"`).Replace(richPolicy)
	for seed := range uint64(6) {
		visits := randomVisits(rand.New(rand.NewPCG(seed, 16)), 400)
		want := map[time.Duration]callgate.Outcome{}
		_, outcomes, startOf := live(t, strict, visits)
		for id, outcome := range outcomes {
			if outcome != callgate.Allowed {
				want[startOf[id]] = outcome
			}
		}
		got := map[time.Duration]callgate.Outcome{}
		files, _, startOf := live(t, openPolicy, visits)
		_, changes := run(t, strict, files...)
		for _, c := range changes {
			got[startOf[c.ID]] = c.Now
		}
		if len(want) < 100 || !maps.Equal(got, want) {
			t.Errorf("seed %d: live, %d calls were refused, and in the replay %d or other ones", seed, len(want), len(got))
		}
	}
}
