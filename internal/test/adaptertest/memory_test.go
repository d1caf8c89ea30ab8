package adaptertest

import (
	"context"
	"testing"
	"time"

	"github.com/callgate/callgate"
)

// "read" labels before it runs, and "fetch" unless its result is "trusted". "find" remembers its result.
const memoryPolicy = `"default": "allow", "memory": {"untrusted": {}, "found": {}}, "tools": {
	"read": {"labels": ["untrusted"]},
	"fetch": {"labels": [{"as": "untrusted", "conditions": [{"path": "result", "op": "neq", "value": "trusted"}]}]},
	"find": {"remember": [{"as": "found", "from": "result"}]},
	"send": {"deny_if": [{"after": ["untrusted"]}]},
	"use": {"require": [{"conditions": [{"path": "args.id", "op": "in", "value_from": "memory.found"}]}]}}`

func TestALabelIsSetWhileItsHandlerRuns(t *testing.T) {
	each(t, anyTransport, func(t *testing.T, r *rig) {
		r.enforce(memoryPolicy, "send")
		running, started := context.WithCancel(t.Context())
		released, release := context.WithCancel(t.Context())
		r.add(tool{name: "read", handle: func(context.Context, handled) outcome {
			started()
			<-released.Done()
			return outcome{}
		}})
		c, done := r.connect(&user{}), make(chan result, 1)
		go func() { done <- c.call("read", "") }()
		<-running.Done()
		sent := c.call("send", "")
		release()
		(<-done).wantDone()
		sent.wantRefusal(callgate.Denied, "untrusted")
	})
}

func TestACallThatTheClientGivesUpStillLabels(t *testing.T) {
	// Over HTTP, mcp-go's client only drops the connection, which in a session does not cancel a call.
	each(t, onStdio, func(t *testing.T, r *rig) {
		ended, end := context.WithCancel(t.Context())
		r.guard(r.policy(memoryPolicy), callgate.Options{Observe: func(context.Context, callgate.Event) { end() }})
		r.addPlain("send")
		calling, giveUp := context.WithCancel(t.Context())
		r.add(tool{name: "fetch", handle: func(ctx context.Context, _ handled) outcome {
			giveUp()
			select {
			case <-ctx.Done():
			case <-t.Context().Done():
			}
			return outcome{err: ctx.Err()}
		}})
		c := r.connect(&user{})
		_, _ = c.conn.send(calling, request{tool: "fetch"})
		select {
		case <-ended.Done():
		case <-time.After(patience):
			t.Fatal("the call has not ended")
		}
		c.call("send", "").wantRefusal(callgate.Denied, "untrusted")
	})
}

func TestMemoryReadsTheLastOfSeveralRounds(t *testing.T) {
	each(t, twoWay, func(_ *testing.T, r *rig) {
		r.enforce(memoryPolicy, "send", "use")
		r.add(wizard("find", outcome{text: new("k7")}))
		r.add(wizard("fetch", outcome{text: new("trusted")}))
		c := r.connect(&user{answer: agreeable})
		c.call("use", `{"id":"k7"}`).wantRefusal(callgate.Denied, "")
		c.call("find", "")
		c.call("use", `{"id":"k7"}`).wantDone()
		c.call("fetch", "")
		c.call("send", "").wantDone()
	})
}

func TestNothingIsRememberedForAnyoneAtAll(t *testing.T) {
	each(t, anyTransport, func(_ *testing.T, r *rig) {
		r.enforce(memoryPolicy, "use")
		r.add(tool{name: "find", handle: func(context.Context, handled) outcome { return outcome{text: new("k7")} }})
		c := r.connect(&user{grant: tokenFor(callgate.Caller{})})
		c.call("find", "")
		if used := c.call("use", `{"id":"k7"}`); r.via.stateless {
			used.wantRefusal(callgate.Denied, "")
		} else {
			used.wantDone()
		}
	})
}
