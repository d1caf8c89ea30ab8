package proxy

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/callgate/callgate"
)

// withRoots are a client's messages that speak of its roots, and what is left of them.
var withRoots = []struct{ sent, left string }{
	{request(1, methodDiscover, `{"capabilities":{"roots":{},"sampling":{}},"Capabilities":{"ROOTS":{}}}`), `…{"capabilities":{"sampling":{}},"Capabilities":{}}}`},
	{strings.Replace(toolCall(2, "echo", modernMeta), `{"elicitation"`, `{"roots":{},"elicitation"`, 1), toolCall(2, "echo", modernMeta)},
	{toolCall(3, "echo", `"inputResponses":{"a":{"roots":[{"uri":"file:///"}]},"b":{"content":{"roots":1}}}`), `…{"a":{"roots":[]},"b":{"content":{"roots":1}}}}}`},
	{result(4, `{"roots":[{"uri":"file:///"}]}`), result(4, `{"roots":[]}`)},
}

func TestTheGatewayWithholdsRoots(t *testing.T) {
	onBoth(t, func(w *web) {
		alice := w.initialize("alice")
		for _, c := range withRoots {
			alice.post(c.sent)
			w.serverGets(c.left)
		}
		alice.post(notice(methodRootsChanged, "{}")).hasStatus(http.StatusAccepted)
		call := alice.post(toolCall(5, "echo", `"arguments":{"roots":[1]}`))
		w.serverGets(`…"roots":[1]…`)[0].send(request(9, methodRoots, "{}"))
		w.serverGets(failure(9, -32601, "…--allow-roots"))
		call.gets()
	})
}

func TestRootsPassIfTheyAreAllowed(t *testing.T) {
	onBoth(t, func(w *web) {
		w.gateway.AllowRoots = true
		alice := w.initialize("alice")
		call := alice.post(toolCall(5, "echo"))
		w.serverGets("…echo…")[0].send(request(9, methodRoots, "{}"))
		call.gets(request(9, methodRoots, "{}"))
		for _, c := range withRoots {
			alice.post(c.sent)
			w.serverGets(c.sent)
		}
	})
}

func TestAServersCancellationEndsASubscription(t *testing.T) {
	const filter = `"notifications":{"toolsListChanged":true}`
	onBoth(t, func(w *web) {
		stream := (&agent{web: w, token: "bob", slash: "/"}).post(request("1.5", methodListen, "{"+filter+","+modernMeta+"}"))
		a := w.serverGets("…listen…")[0]
		a.send(notice(methodAcknowledged, fmt.Sprintf(`{"_meta":{"io.modelcontextprotocol/subscriptionId":%s},%s}`, a.Get("id"), filter)))
		a.send(cancelled(string(a.Get("id"))))
		stream.gets("…acknowledged…", cancelled("1.5"))
		stream.hasEnded(true)
		if a.ctx != nil {
			<-a.ctx.Done()
		}
	})
}

func TestAnOlderServerShowsAsABadRequest(t *testing.T) {
	for status, body := range map[int]string{
		http.StatusBadRequest: failure("null", -32000, "Bad Request: Server not initialized"),
		http.StatusNotFound:   "Invalid session ID",
	} {
		withWeb(t, true, func(w *web) {
			w.intercept = func(out http.ResponseWriter, _ *http.Request, _ value) bool {
				http.Error(out, body, status)
				return true
			}
			bob := &agent{web: w, token: "bob"}
			bob.post(request(1, methodDiscover, "{"+modernMeta+"}")).hasStatus(http.StatusBadRequest)
			bob.post(toolCall(1, "echo", modernMeta)).hasStatus(http.StatusBadRequest)
		})
	}
	withWeb(t, false, func(w *web) {
		discovery := (&agent{web: w, token: "bob"}).post(request(1, methodDiscover, "{"+modernMeta+"}"))
		w.serverGets("…discover…")[0].send(failure(1, -32601, "Method not found"))
		discovery.hasStatus(http.StatusBadRequest)
	})
}

const labelPolicy = `{"version": "1", "default": "allow", "memory": {"seen": {"scope": "session"}},
  "tools": {"echo": {"remember": [{"as": "seen"}]}, "pay": {"require": [{"after": ["seen"]}]}}}`

// hasLabel reports whether the store still holds a session's label.
func hasLabel(t *testing.T, guard *callgate.Guard, caller callgate.Caller) bool {
	return guard.Do(t.Context(), callgate.Call{Tool: "pay", Caller: caller}, func(context.Context) error { return nil }) == nil
}

func TestWhatOnlyASessionCouldReadEndsWithIt(t *testing.T) {
	for _, end := range []func(*agent){
		func(a *agent) { a.do(http.MethodDelete, "") },
		func(a *agent) { a.elapse(webIdle) },
	} {
		withWeb(t, false, func(w *web) {
			w.guard.SetEvaluator(policyOf(w.T, labelPolicy))
			alice := w.initialize("alice")
			alice.post(toolCall(1, "echo"))
			w.serverGets("…echo…")[0].answer("{}")
			w.elapse(orderTimeout)
			caller := callgate.Caller{Grant: "alice", Session: alice.session}
			before := hasLabel(w.T, w.guard, caller)
			end(alice)
			if after := hasLabel(w.T, w.guard, caller); !before || after {
				w.Errorf("the label is set before the end: %v, and after it: %v", before, after)
			}
		})
	}
	withRig(t, nil, func(r *rig) {
		r.proxy.guard.SetEvaluator(policyOf(r.T, labelPolicy))
		r.client(toolCall(1, "echo"))
		r.answerLast("…echo…", `"result":{}`)
		caller := callgate.Caller{Session: r.proxy.session}
		before := hasLabel(r.T, r.proxy.guard, caller)
		r.endServer()
		if after := hasLabel(r.T, r.proxy.guard, caller); !before || after {
			r.Errorf("on stdio the label is set before the end: %v, and after it: %v", before, after)
		}
	})
}
