package adaptertest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/test/redistest"
	"github.com/callgate/callgate/policytest"
	"github.com/callgate/callgate/rego"
	"github.com/callgate/callgate/store/redisstore"
	"github.com/callgate/callgate/store/sqlitestore"
)

// This file plays the project's case files through real clients and servers.

func withSessions(via transport) bool { return via.http && !via.stateless }

func onStdio(via transport) bool { return !via.http && !via.modern }

func TestCases(t *testing.T) {
	for _, file := range strings.Fields("approval arguments commands conditions defaults edges leaks libraries limits memory reading results results_edges rules rules_edges tools") {
		t.Run(file, func(t *testing.T) {
			playFile(t, file, anyTransport, func(_ *testing.T, test policytest.Test) (callgate.Evaluator, callgate.Options) {
				return test.Policy, callgate.Options{}
			})
		})
	}
}

func TestCasesOnEveryStore(t *testing.T) {
	playOn := func(t *testing.T, newStore func(*testing.T) callgate.Store) {
		for _, file := range []string{"memory", "defaults"} {
			playFile(t, file, withSessions, func(t *testing.T, test policytest.Test) (callgate.Evaluator, callgate.Options) {
				return test.Policy, callgate.Options{Store: newStore(t)}
			})
		}
	}
	var prefixes atomic.Int64
	unused := func() *redisstore.Options {
		return &redisstore.Options{Prefix: fmt.Sprint("case", prefixes.Add(1), ":")}
	}
	t.Run("sqlite", func(t *testing.T) {
		playOn(t, func(t *testing.T) callgate.Store {
			store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "counters.db"))
			must(t, err)
			t.Cleanup(func() { store.Close() })
			return store
		})
	})
	t.Run("redis", func(t *testing.T) {
		client := redistest.Start(t).Client()
		playOn(t, func(*testing.T) callgate.Store { return redisstore.New(client, unused()) })
	})
	t.Run("cluster", func(t *testing.T) {
		if !*everyWay {
			t.Skip("a cluster takes seconds to start; use -every-way")
		}
		client := redistest.StartCluster(t).Client()
		playOn(t, func(*testing.T) callgate.Store { return redisstore.New(client, unused()) })
	})
}

// rebuilding is a wrapper that makes decisions of its own.
type rebuilding struct{ callgate.Evaluator }

func (w rebuilding) Evaluate(ctx context.Context, call callgate.Call) (callgate.Decision, error) {
	d, err := w.Evaluator.Evaluate(ctx, call)
	return callgate.Decision{Outcome: d.Outcome, Rule: d.Rule, Reason: d.Reason, Limits: d.Limits, Defaults: d.Defaults, Effects: d.Effects}, err
}

func TestCasesUnderOtherEvaluators(t *testing.T) {
	lax, err := rego.Parse("lax.rego", []byte("package callgate\nallow := true"), &rego.Options{Timeout: patience})
	must(t, err)
	for name, arrange := range map[string]func(callgate.Evaluator) callgate.Evaluator{
		"All in Select": func(e callgate.Evaluator) callgate.Evaluator {
			return callgate.Select(func(callgate.Caller) callgate.Evaluator { return callgate.All(e, rebuilding{callgate.All(lax)}) })
		},
		"a wrapper": func(e callgate.Evaluator) callgate.Evaluator { return rebuilding{e} },
	} {
		for _, file := range []string{"memory", "results", "results_edges"} {
			t.Run(name+"/"+file, func(t *testing.T) {
				playFile(t, file, onStdio, func(_ *testing.T, test policytest.Test) (callgate.Evaluator, callgate.Options) {
					return arrange(test.Policy), callgate.Options{}
				})
			})
		}
	}
}

// needExactIntegers are the cases that tell 2^53 from the next integer in a deny_if.
var needExactIntegers = []string{"long lists", "a large integer written as a float may be read as its neighbour"}

func playFile(t *testing.T, file string, applies func(transport) bool, setUp func(*testing.T, policytest.Test) (callgate.Evaluator, callgate.Options)) {
	tests, err := policytest.ReadFile("../../../testdata/cases/"+file+".json", nil)
	must(t, err)
	for i, test := range tests {
		hasSessions := slices.ContainsFunc(test.Steps, func(s policytest.Step) bool { return s.Session != "" })
		// Without a session, nothing is remembered for a caller without a grant.
		needsSession := hasSessions || len(eval.AboutOf(test.Policy).Memory) > 0 && slices.ContainsFunc(test.Steps, func(s policytest.Step) bool { return s.Grant == "" })
		ways := map[string][]*rig{}
		for _, a := range adapters {
			for _, via := range transports {
				switch {
				case !applies(via), !a.serves(via), needsSession && via.stateless:
				case hasSessions && a.name == "mcp-go" && !via.http: // it has one session for each process
				case a.name != "mcp-go" && slices.Contains(needExactIntegers, test.Name): // there a handler may round
				default:
					kind, _, _ := strings.Cut(a.name, "-")
					ways[kind] = append(ways[kind], &rig{adapter: a, via: via})
				}
			}
		}
		// Each case meets each of the three adapters, and the transports take turns.
		for _, rigs := range ways {
			if !*everyWay {
				rigs = rigs[i%len(rigs):][:1]
			}
			for _, r := range rigs {
				t.Run(test.Name+"/"+r.adapter.name+"/"+r.via.name, func(t *testing.T) {
					r.t = t
					e, options := setUp(t, test)
					r.play(test, e, options)
				})
			}
		}
	}
}

func (r *rig) play(test policytest.Test, e callgate.Evaluator, options callgate.Options) {
	var playing atomic.Pointer[policytest.Step]
	options.StoreTimeout = patience
	options.Approve = func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
		return playing.Load().Approve, nil
	}
	r.guard(e, options)
	for _, t := range toolsOf(test) {
		t.handle = func(context.Context, handled) outcome { return outcomeOf(playing.Load()) }
		r.add(t)
	}

	clients := map[[2]string]*client{}
	for i, step := range test.Steps {
		playing.Store(&step)
		if !step.At.IsZero() {
			r.advance(step.At.Sub(r.now()))
		}
		r.advance(step.After)
		who := [2]string{tokenFor(callgate.Caller{Grant: step.Grant, Claims: step.Claims}), step.Session}
		if clients[who] == nil {
			clients[who] = r.connect(&user{grant: who[0]})
		}
		req := request{tool: cmp.Or(step.Tool, step.Resource, step.Prompt), target: targetOf(step), args: step.RawArgs}
		if step.Args != nil {
			req.args = string(jsonval.Encode(step.Args))
		}
		for range max(1, step.Times) {
			got := clients[who].send(req)
			if err := checkStep(step, got, r.events.take(), r.ran.take()); err != nil {
				r.t.Fatalf("step %d, %s %s: %v\nthe client got %s", i+1, req.tool, req.args, err, got.text)
			}
		}
	}
}

func targetOf(step policytest.Step) callgate.Target {
	switch {
	case step.Resource != "":
		return callgate.TargetResource
	case step.Prompt != "":
		return callgate.TargetPrompt
	}
	return ""
}

// toolsOf returns what a server must offer for a test's steps.
func toolsOf(test policytest.Test) (tools []tool) {
	for _, declared := range test.Tools {
		t := tool{name: declared.Name, schema: string(declared.RawInputSchema), outputSchema: string(declared.RawOutputSchema)}
		if t.schema != "" { // go-sdk insists on this
			t.schema = string(jsonval.Text(t.schema).With(jsonval.Text(`"object"`), "type"))
		}
		t.annotations = string(jsonval.Encode(declared.Annotations))
		tools = append(tools, t)
	}
	for _, step := range test.Steps {
		t := tool{name: cmp.Or(step.Tool, step.Resource, step.Prompt), target: targetOf(step)}
		if !slices.ContainsFunc(tools, func(other tool) bool { return other.name == t.name && other.target == t.target }) {
			tools = append(tools, t)
		}
	}
	return tools
}

func outcomeOf(step *policytest.Step) outcome {
	text, isText := step.Result.(string)
	if !isText && step.Result != nil {
		text = string(jsonval.Encode(step.Result))
	}
	o := outcome{isError: step.Fail, text: &text, empty: step.Result == nil}
	if _, isObject := step.Result.(map[string]any); isObject {
		o.structured = json.RawMessage(text)
	}
	if step.Fail && step.Tool == "" {
		o.err = errors.New(text)
	}
	return o
}

// checkStep compares a step with what the client, the observer and the handler saw.
func checkStep(step policytest.Step, got result, events []callgate.Event, ran []handled) error {
	if len(events) != 1 {
		return fmt.Errorf("the events are %+v, want one", events)
	}
	e := events[0]
	told := got.Meta.Refusal.Outcome
	runs := step.Want == callgate.Allowed || step.Want == callgate.Withheld
	switch {
	case e.Outcome != step.Want, step.Rule != "" && e.Rule != step.Rule, step.RetryAfter != 0 && e.RetryAfter != step.RetryAfter:
		return fmt.Errorf("got %s by %q with a wait of %v (%v), want %s by %q", e.Outcome, e.Rule, e.RetryAfter, fmt.Sprint(e.Err), step.Want, step.Rule)
	case runs != (len(ran) == 1):
		return fmt.Errorf("the handler ran %d times", len(ran))
	case step.Want == callgate.Allowed && (told != "" || step.Fail != (got.IsError || got.err != nil)):
		return errors.New("the client did not get the handler's result")
	case step.Want == callgate.Hidden || step.Want != callgate.Allowed && step.Tool == "":
		if got.err == nil {
			return errors.New("the client got no error")
		}
	case step.Want != callgate.Allowed && (told != step.Want || !got.IsError):
		return fmt.Errorf("the client was told %q", told)
	}
	if step.WantArgs != nil {
		args, _ := jsonval.Decode([]byte(ran[0].args))
		if jsonval.Equal(jsonval.OfObject(step.WantArgs), jsonval.OfObject(jsonval.Of(args).Object())) != jsonval.True {
			return fmt.Errorf("the handler got %s, want %v", ran[0].args, step.WantArgs)
		}
	}
	for _, text := range append([]string{step.Reason}, step.Shows...) {
		if !got.has(text) {
			return fmt.Errorf("the reply lacks %q", text)
		}
	}
	if i := slices.IndexFunc(step.Hides, got.has); i >= 0 {
		return fmt.Errorf("the reply has %q", step.Hides[i])
	}
	return nil
}

// has looks for a text in the reply, however often it is escaped.
func (r result) has(text string) bool {
	quoted := string(jsonval.Encode(text))
	return strings.Contains(strings.ReplaceAll(r.text, `\`, ""), strings.ReplaceAll(quoted[1:len(quoted)-1], `\`, ""))
}
