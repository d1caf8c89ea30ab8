package replay

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/vet/recording"
)

// A trial is one recorded request as it is played again.
type trial struct {
	*recording.Record
	progress

	coroutine *coroutine // while its handler runs
	ran       bool
	asked     bool
	event     callgate.Event // as it is judged now
}

// progress is what one round of a call hands on to the next.
type progress struct {
	ticket    string
	now       callgate.Outcome // empty while the call goes on
	nowRule   string
	skipped   bool
	unchecked bool // the policy wanted a result that the recording lacks
}

func (t *trial) inexact() bool {
	return t.unchecked || t.Changed || len(t.Redacted)+len(t.Cards)+len(t.Cut) > 0
}

func (t *trial) samePolicy() bool { return t.Digest != "" && t.event.Digest == t.Digest }

// A simulator has the guards, and stands in for their clock, their approver and the handlers.
type simulator struct {
	ctx     context.Context
	policy  callgate.Evaluator
	opts    callgate.Options
	servers map[string]callgate.Evaluator
	tools   map[string]*adapter.Tool // by the ID of their definition

	guards map[guardKey]*callgate.Guard
	stores map[bool]callgate.Store // a dry run counted apart from the guard that enforced

	clock    time.Time
	current  *trial
	diverged bool // some request was decided by another policy than the recorded one

	coroutines, idle []*coroutine
}

type guardKey struct {
	server string
	dryRun bool
}

func newSimulator(ctx context.Context, policy callgate.Evaluator, opts *Options, definitions map[string]*recording.Definition) *simulator {
	// The recording may come from a store that has no bounds.
	unbounded := &callgate.MemoryOptions{MaxCounters: math.MaxInt32, MaxPerGrant: math.MaxInt32}
	s := &simulator{
		ctx: ctx, policy: policy, servers: opts.Servers, tools: map[string]*adapter.Tool{}, guards: map[guardKey]*callgate.Guard{},
		stores: map[bool]callgate.Store{false: callgate.NewMemoryStore(unbounded), true: callgate.NewMemoryStore(unbounded)},
	}
	for id, d := range definitions {
		s.tools[id] = &adapter.Tool{Schema: d.Schema, OutputSchema: d.OutputSchema, Annotations: d.Annotations}
	}
	s.opts = callgate.Options{
		Now:      func() time.Time { return s.clock },
		Identify: func(context.Context) (callgate.Caller, error) { return callgate.Caller{}, nil }, // not the caller in ctx
		Approve: func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
			s.current.asked = true
			return s.current.Approved, nil
		},
		Observe:     func(_ context.Context, e callgate.Event) { s.current.event = e },
		FindSecrets: opts.FindSecrets,
		Logger:      slog.New(slog.DiscardHandler), // a fault is the outcome "error"
	}
	return s
}

// policyOf returns nil for a server that has no policy.
func (s *simulator) policyOf(server string) callgate.Evaluator {
	switch own := s.servers[server]; {
	case own == nil:
		return s.policy
	case s.policy == nil:
		return own
	default:
		return callgate.All(s.policy, own)
	}
}

func (s *simulator) guard(r *recording.Record) *callgate.Guard {
	key := guardKey{r.Server, r.DryRun}
	if s.guards[key] == nil {
		opts := s.opts
		opts.Server, opts.Store = r.Server, s.stores[r.DryRun]
		s.guards[key] = callgate.New(s.policyOf(r.Server), &opts)
	}
	return s.guards[key]
}

// A coroutine plays one trial after another. It pauses inside the handler,
// so that a call holds its slots while later calls begin.
type coroutine struct {
	resume func() (inHandler, alive bool)
	stop   func()
}

func (s *simulator) newCoroutine() *coroutine {
	co := new(coroutine)
	co.resume, co.stop = iter.Pull(func(pause func(inHandler bool) bool) {
		for alive := true; alive; alive = pause(false) {
			s.serve(s.current, func() { pause(true) })
		}
	})
	s.coroutines = append(s.coroutines, co)
	return co
}

func (s *simulator) close() {
	for _, co := range s.coroutines {
		co.stop()
	}
}

// begin has a request judged, and reports whether its handler is running now.
func (s *simulator) begin(t *trial) (running bool) {
	t.skipped = t.skipped || !s.canJudge(t.Record)
	if t.skipped {
		return false
	}
	if last := len(s.idle) - 1; last >= 0 {
		t.coroutine, s.idle = s.idle[last], s.idle[:last]
	} else {
		t.coroutine = s.newCoroutine()
	}
	return s.resume(t, t.Time)
}

// end lets a running handler return.
func (s *simulator) end(t *trial) { s.resume(t, t.Ended()) }

func (s *simulator) resume(t *trial, now time.Time) (inHandler bool) {
	s.current, s.clock = t, now
	inHandler, _ = t.coroutine.resume()
	if !inHandler {
		s.idle = append(s.idle, t.coroutine)
	}
	return inHandler
}

// The rules of the guard and of the proxy that are no part of a policy, and that a replay cannot apply.
const (
	rulePrompts  = "(prompts)"
	ruleTicket   = "(ticket)"
	rulePin      = "(pin)"
	ruleUnlisted = "(unlisted)"
	ruleFiles    = "(files)"
)

func (s *simulator) canJudge(r *recording.Record) bool {
	switch {
	case r.Outcome == callgate.Error, r.Outcome == callgate.Withheld && r.Rule == "": // The store or a scanner failed.
		return false
	case r.Rule == ruleTicket, r.Rule == rulePin, r.Rule == ruleUnlisted, r.Rule == ruleFiles:
		return false
	case r.Definition != "" && s.tools[r.Definition] == nil, slices.Contains(r.Cut, recording.PartDefinition):
		return false
	}
	return !r.Lost(recording.PartArgs, r.Args) && !r.Lost(recording.PartClaims, r.Claims) && !slices.Contains(r.Cut, recording.PartTool)
}

func (s *simulator) serve(t *trial, waitForEnd func()) {
	call, req := s.request(t)
	wantsOutput := false
	reply, refusal := s.guard(t.Record).Serve(s.ctx, call, req, func(_ context.Context, a adapter.Admission) adapter.Result {
		t.ran, wantsOutput = true, a.WantsOutput && t.Target != callgate.TargetResource
		waitForEnd()
		return t.result(a.WantsOutput)
	})
	t.ticket, s.diverged = reply.State, s.diverged || !t.samePolicy()
	switch {
	case wantsOutput && t.HidesOutput: // It came through Guard.Do, which refuses a call whose rules need its result.
		t.now = callgate.Error
	case refusal == nil && t.Outcome == callgate.Pending:
	case refusal == nil:
		t.now = callgate.Allowed
	case t.asked && t.Outcome == callgate.Pending && t.Ending == "": // The answer is in the next round.
	case t.asked && t.Rule == rulePrompts:
		t.now = t.Outcome
	case refusal.Outcome == callgate.Withheld && t.unchecked && t.Outcome != callgate.Withheld:
		// All that is known is that the call would run.
		if t.Outcome != callgate.Pending {
			t.now = callgate.Allowed
		}
	default:
		t.now, t.nowRule = refusal.Outcome, refusal.Rule
	}
}

func (s *simulator) request(t *trial) (callgate.Call, adapter.Request) {
	call := callgate.Call{
		Target: t.Target, Tool: string(restore(t.Record, recording.PartTool, []byte(t.Tool))), RawArgs: restore(t.Record, recording.PartArgs, t.Args),
		Caller: callgate.Caller{Grant: t.Grant, Session: t.Session},
	}
	if t.Claims != nil {
		claims, _ := jsonval.Decode(restore(t.Record, recording.PartClaims, t.Claims))
		call.Caller.Claims, _ = claims.(map[string]any)
	}
	return call, adapter.Request{Tool: s.tools[t.Definition], State: t.ticket, Preview: t.Preview, RoundsIntegers: t.RoundsIntegers, OverHTTP: t.OverHTTP}
}

var errRecorded = errors.New("the handler failed in the recording")

// result returns what the handler did. One that did not run is taken to succeed.
func (t *trial) result(wantsOutput bool) (result adapter.Result) {
	switch {
	case t.Outcome == callgate.Pending:
		result.NeedsInput = true
	case t.Ending == callgate.Interrupted, t.Ending == callgate.Panicked: // Neither is refunded.
		result.Err = context.Canceled
	case t.Ending == callgate.Failed && t.IsRPCError:
		result.Err = errRecorded
	case t.Ending == callgate.Failed:
		result.IsError = true
	}
	switch {
	case !wantsOutput, t.Preview && t.Result == nil && t.Outcome != callgate.Withheld: // A subscription has no result.
	case t.Result != nil:
		result.Output = string(restore(t.Record, recording.PartResult, t.Result))
	case t.Outcome == callgate.Withheld && !strings.Contains(t.Rule, "/deny_if/"):
		// It was too large, or could not be redacted. Text that is not JSON is withheld again by any rule on results.
		t.unchecked, result.Output = true, "withheld"
	case result.Err == nil:
		t.unchecked, result.Output = t.unchecked || !result.NeedsInput, "{}"
	}
	return result
}
