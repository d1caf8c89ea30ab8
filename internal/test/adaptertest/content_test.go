package adaptertest

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/callgate/callgate"
)

const (
	staffID     = "EMP-123456"
	redactStaff = `"result": {"redact": [{"regex": "EMP-[0-9]{6}"}]}`
	redactAll   = `"default": "allow", "all_tools": {` + redactStaff + `}, "resources": {"*": {` + redactStaff + `}}, "prompts": {"*": {` + redactStaff + `}}`
)

func (r result) wantRedacted() {
	r.t.Helper()
	if r.has(staffID) || !r.has("[redacted]") {
		r.t.Errorf("got %s, want it redacted", r.text)
	}
}

func TestAHandlersErrorIsRedacted(t *testing.T) {
	each(t, anyTransport, func(_ *testing.T, r *rig) {
		r.enforce(redactAll)
		requests := []request{{tool: "find"}, {tool: "db://staff", target: callgate.TargetResource}, {tool: "find", target: callgate.TargetPrompt}}
		for _, req := range requests {
			r.add(tool{name: req.tool, target: req.target, handle: func(context.Context, handled) outcome {
				return outcome{err: errors.New("no access to " + staffID)}
			}})
		}
		c := r.connect(&user{})
		for _, req := range requests {
			c.send(req).wantRedacted()
		}
	})
}

func TestTheLastOfSeveralRoundsIsRedacted(t *testing.T) {
	each(t, twoWay, func(_ *testing.T, r *rig) {
		r.enforce(redactAll)
		r.add(wizard("run", outcome{text: new(staffID)}))
		r.connect(&user{answer: agreeable}).call("run", "").wantRedacted()
	})
}

func TestListsLeaveOutResourcesAndPromptsThatCanNeverPass(t *testing.T) {
	each(t, anyTransport, func(t *testing.T, r *rig) {
		g := r.enforce(`"default": "deny"`)
		for _, name := range []string{"doc://open", "doc://shut"} {
			r.add(tool{name: name, target: callgate.TargetResource})
			r.add(tool{name: name, target: callgate.TargetPrompt})
		}
		c := r.connect(&user{})
		wantLists := func(want ...string) {
			t.Helper()
			resources, prompts, err := c.conn.listOthers(t.Context())
			if err != nil || !slices.Equal(resources, want) || !slices.Equal(prompts, want) {
				t.Errorf("the resources are %q and the prompts %q (%v), want %q", resources, prompts, err, want)
			}
		}
		wantLists()
		g.SetEvaluator(r.policy(`"default": "allow"`))
		wantLists("doc://open", "doc://shut")
		g.SetEvaluator(r.policy(`"default": "deny", "resources": {"doc://open": {}}, "prompts": {"doc://open": {}}`))
		wantLists("doc://open")
	})
}

func TestAResourcesHandlerLabelsTheSameCallerAndSession(t *testing.T) {
	tenant := func(ctx context.Context) (callgate.Caller, error) {
		caller, _ := callgate.CallerFrom(ctx)
		return callgate.Caller{Grant: "tenant of " + caller.Grant}, nil
	}
	for name, options := range map[string]callgate.Options{"stored": {}, "Identify": {Identify: tenant}} {
		t.Run(name, func(t *testing.T) {
			each(t, anyTransport, func(t *testing.T, r *rig) {
				if r.isProxy() {
					t.Skip("behind the proxy a handler has no guard")
				}
				g := r.guard(r.policy(`"default": "allow", "memory": {"untrusted": {}}, "tools": {"send": {"deny_if": [{"after": ["untrusted"]}]}}`), options)
				r.addPlain("send")
				r.add(tool{name: "mail://1", target: callgate.TargetResource, handle: func(ctx context.Context, _ handled) outcome {
					return outcome{err: g.Label(ctx, "untrusted")}
				}})
				c := r.connect(&user{})
				c.call("send", "").wantDone()
				if got := c.send(request{tool: "mail://1", target: callgate.TargetResource}); got.err != nil {
					t.Fatal(got.err)
				}
				c.call("send", "").wantRefusal(callgate.Denied, "untrusted")
			})
		})
	}
}
