package callgate

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/callgate/callgate/internal/core/eval"
)

// Only a JSON or Rego policy with rules for resources or prompts judges those. This file
// finds such policies. A custom evaluator knows only tools, but it may wrap one of them.

// Judges reports whether a policy that is loaded may judge a target. If not, an adapter
// can leave its lists, subscriptions and completions alone. It should still pass each read
// and get to [Guard.Serve], since the function of a [Select] may load a policy only then.
func (g *Guard) Judges(target Target) bool {
	return !target.isOptional() || eval.AnyJudges(string(target)) && mayJudge(g.evaluator(), target)
}

// isOptional reports whether a policy may leave the target unjudged. An unknown target is refused.
func (t Target) isOptional() bool { return t == TargetResource || t == TargetPrompt }

// mayJudge reports whether an evaluator could lead to a policy that judges the target, for any caller.
func mayJudge(e Evaluator, target Target) bool {
	switch e := e.(type) {
	case all:
		return slices.ContainsFunc(e, func(part Evaluator) bool { return mayJudge(part, target) })
	case byGrant:
		for _, policy := range e {
			if !isNil(policy) && mayJudge(policy, target) {
				return true
			}
		}
		return false
	case selector:
		return true
	}
	if isPolicy(e) {
		return eval.Judges(eval.AboutOf(e), string(target))
	}
	return eval.AnyJudges(string(target))
}

func isPolicy(e Evaluator) bool { return !isNil(e) && eval.AboutOf(e) != nil }

// isCustom reports whether a part of a flattened evaluator comes from outside this module.
func isCustom(part Evaluator) bool {
	_, isNobody := part.(nobody)
	return !isNobody && !isPolicy(part)
}

// isJudge reports whether a policy has rules for resources or prompts.
func isJudge(e Evaluator) bool {
	return isPolicy(e) && (mayJudge(e, TargetResource) || mayJudge(e, TargetPrompt))
}

// leavesAlone reports whether none of the caller's policies judges the request's resource or prompt.
func (g *Guard) leavesAlone(ctx context.Context, req *request) bool {
	c, current := &req.Call, g.current.Load()
	switch {
	case c.Target.isOptional() && !mayJudge(current.evaluator, c.Target):
		return true
	case g.findCaller(ctx, &c.Caller, req.Session) != nil:
		return !g.Judges(c.Target)
	}
	return len(current.judgesOf(ctx, &c.Caller, c.Target)) == 0
}

// unjudged is what the guard leaves in the context of a request that no policy judges,
// so that Label and Do in its handler find the same caller and session as a tool call would.
type unjudged struct {
	session string
	stored  *callerContext // what the server had stored, which Identify has yet to see
}

type unjudgedKey struct{}

func withUnjudged(ctx context.Context, session string) context.Context {
	return context.WithValue(ctx, unjudgedKey{}, unjudged{session, storedCaller(ctx)})
}

func unjudgedIn(ctx context.Context) unjudged {
	u, _ := ctx.Value(unjudgedKey{}).(unjudged)
	return u
}

// inUnjudgedHandler reports whether the context is such a request's, and no caller was stored in it since.
func inUnjudgedHandler(ctx context.Context) bool {
	u := unjudgedIn(ctx)
	return u.stored != nil && u.stored == storedCaller(ctx)
}

// installed is a guard's evaluator, and what requests have shown of the custom evaluators in it.
type installed struct {
	evaluator  Evaluator
	wrappers   sync.Map    // set of the reflect.Types of those that have led to a judge
	unfindable atomic.Bool // one of them leads tool calls to a judge that policiesOf misses
}

var errUnfindable = errors.New("an evaluator hides a policy that has rules for resources or prompts; its Visible must pass the context and a tool without a name on to that policy")

// judgesOf returns those of a caller's policies that judge a target, or a nobody that refuses it.
func (in *installed) judgesOf(ctx context.Context, caller *Caller, target Target) all {
	switch {
	case !target.isOptional():
		return all{nobody{fmt.Errorf("unknown Call.Target %q; that of a tool is empty", target)}}
	case in.unfindable.Load():
		return all{nobody{errUnfindable}}
	}
	parts := all{in.evaluator}.flatten(caller, nil)
	if eval.AnyJudges(string(target)) { // until then, a custom evaluator has nothing to wrap and is not asked
		parts = in.unwrap(ctx, caller, parts)
	}
	return slices.DeleteFunc(parts, func(part Evaluator) bool { return isCustom(part) || !mayJudge(part, target) })
}

// unwrap replaces the custom evaluators among some parts by the policies that they wrap.
func (in *installed) unwrap(ctx context.Context, caller *Caller, parts all) all {
	var own, wrapped all
	hasWrapper := false
	for _, part := range parts {
		if !isCustom(part) {
			own = append(own, part)
			continue
		}
		found := policiesOf(ctx, part, caller)
		_, isWrapper := in.wrappers.Load(reflect.TypeOf(part))
		if !isWrapper && slices.ContainsFunc(found, isJudge) {
			in.wrappers.Store(reflect.TypeOf(part), nil)
		}
		wrapped, hasWrapper = append(wrapped, found...), hasWrapper || isWrapper
	}
	if hasWrapper && len(wrapped) == 0 {
		// The wrapper has failed, or has no policy for this caller, who must not get more than one who has.
		return append(own, nobody{})
	}
	return append(own, wrapped...)
}

// checkFindable is for a tool call that reached a number of policies with rules for
// resources or prompts. It fails if those requests would miss one of them, so that
// the author learns of it at once. From then on they are refused too.
func (in *installed) checkFindable(ctx context.Context, caller *Caller, reached int) error {
	parts := all{in.evaluator}.flatten(caller, make(all, 0, 8))
	if !slices.ContainsFunc(parts, isCustom) {
		return nil
	}
	// Counting tolerates a wrapper that has just replaced its policy. A nobody refuses those requests anyway.
	found := slices.DeleteFunc(in.unwrap(ctx, caller, parts), func(e Evaluator) bool { return isPolicy(e) && !isJudge(e) })
	if len(found) < reached {
		in.unfindable.Store(true)
	}
	if in.unfindable.Load() {
		return errUnfindable
	}
	return nil
}

// policiesOf returns the JSON and Rego policies that an evaluator uses for a
// caller, with a nobody wherever the caller has none.
//
// It asks whether a tool without a name is visible. Each policy that the question
// reaches adds itself to a survey in the context, also behind a custom evaluator.
func policiesOf(ctx context.Context, e Evaluator, caller *Caller) (policies all) {
	if isNil(e) {
		return all{nobody{}}
	}
	var survey eval.Survey
	ctx = survey.With(ctx)
	_, _ = isVisible(ctx, e, Call{Caller: *caller, link: ctx}) // an evaluator may well object to that tool
	for _, policy := range survey.Found() {
		policies = append(policies, policy.(Evaluator))
	}
	return policies
}
