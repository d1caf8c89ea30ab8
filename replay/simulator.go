package replay

import (
	"bytes"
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
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// A trial is one recorded request as it is played again.
type trial struct {
	*record
	progress

	coroutine *coroutine // while its handler runs
	ran       bool
	asked     bool
	digest    string // of the policy that judges it now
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
	return t.unchecked || t.Changed || len(t.Redacted) > 0 || len(t.Cut) > 0
}

func (t *trial) samePolicy() bool { return t.digest != "" && t.digest == t.Digest }

// A simulator has the guards, and stands in for their clock, their approver and the handlers.
type simulator struct {
	ctx         context.Context
	policy      callgate.Evaluator
	opts        callgate.Options
	definitions map[string]*callgate.Call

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

func newSimulator(ctx context.Context, policy callgate.Evaluator, opts *Options, definitions map[string]*callgate.Call) *simulator {
	// The recording may come from a store that has no bounds.
	unbounded := &callgate.MemoryOptions{MaxCounters: math.MaxInt32, MaxPerGrant: math.MaxInt32}
	s := &simulator{
		ctx: ctx, policy: policy, definitions: definitions, guards: map[guardKey]*callgate.Guard{},
		stores: map[bool]callgate.Store{false: callgate.NewMemoryStore(unbounded), true: callgate.NewMemoryStore(unbounded)},
	}
	s.opts = callgate.Options{
		Now:      func() time.Time { return s.clock },
		Identify: func(context.Context) (callgate.Caller, error) { return callgate.Caller{}, nil }, // not the caller in ctx
		Approve: func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
			s.current.asked = true
			return s.current.Approved, nil
		},
		Observe:     func(_ context.Context, e callgate.Event) { s.current.digest = e.Digest },
		FindSecrets: opts.FindSecrets,
		Logger:      slog.New(slog.DiscardHandler), // a fault is the outcome "error"
	}
	return s
}

func (s *simulator) guard(r *record) *callgate.Guard {
	key := guardKey{r.Server, r.DryRun}
	if s.guards[key] == nil {
		opts := s.opts
		opts.Server, opts.Store = r.Server, s.stores[r.DryRun]
		s.guards[key] = callgate.New(s.policy, &opts)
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
	t.skipped = t.skipped || !s.canJudge(t.record)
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
func (s *simulator) end(t *trial) { s.resume(t, t.ended()) }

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
)

func (s *simulator) canJudge(r *record) bool {
	switch {
	case r.Outcome == callgate.Error, r.Outcome == callgate.Withheld && r.Rule == "": // The store or a scanner failed.
		return false
	case r.Rule == ruleTicket, r.Rule == rulePin, r.Rule == ruleUnlisted:
		return false
	case r.Definition != "" && s.definitions[r.Definition] == nil, slices.Contains(r.Cut, partDefinition):
		return false
	}
	return !r.lost(partArgs, r.Args) && !r.lost(partClaims, r.Claims) && !slices.Contains(r.Cut, partTool)
}

func (s *simulator) serve(t *trial, waitForEnd func()) {
	call, req := s.request(t)
	reply, refusal := s.guard(t.record).Serve(s.ctx, call, req, func(_ context.Context, a adapter.Admission) adapter.Result {
		t.ran = true
		waitForEnd()
		return t.result(a.WantsOutput)
	})
	t.ticket, s.diverged = reply.State, s.diverged || !t.samePolicy()
	switch {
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
	var call callgate.Call
	if defined := s.definitions[t.Definition]; defined != nil {
		call = *defined
	}
	call.Target, call.Tool, call.RawArgs = t.Target, t.Tool, t.restore(partArgs, t.Args)
	call.Caller = callgate.Caller{Grant: t.Grant, Session: t.Session}
	if slices.Contains(t.Redacted, partTool) {
		call.Tool = string(t.restore(partTool, []byte(t.Tool)))
	}
	call.Args = jsonval.Text(call.RawArgs).Flat() // if it is nil, the guard decodes RawArgs
	if t.Claims != nil {
		claims, _ := jsonval.Decode(t.restore(partClaims, t.Claims))
		call.Caller.Claims, _ = claims.(map[string]any)
	}
	return call, adapter.Request{State: t.ticket, Preview: t.Preview, RoundsIntegers: t.RoundsIntegers}
}

// standIn has the form of a secret, so that a rule which looks for one finds one where one was.
var standIn = []byte("ghp_" + strings.Repeat("aB3dE6gH9", 4))

func (r *record) restore(part string, text []byte) []byte {
	if !slices.Contains(r.Redacted, part) {
		return text
	}
	return bytes.ReplaceAll(text, []byte(detect.Mask), standIn)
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
		result.Output = string(t.restore(partResult, t.Result))
	case t.Outcome == callgate.Withheld && !strings.Contains(t.Rule, "/deny_if/"):
		// It was too large, or could not be redacted. Text that is not JSON is withheld again by any rule on results.
		t.unchecked, result.Output = true, "withheld"
	case result.Err == nil:
		t.unchecked, result.Output = t.unchecked || !result.NeedsInput, "{}"
	}
	return result
}
