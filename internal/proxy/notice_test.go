package proxy

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
)

const noticePolicy = `{"version": "1", "default": "allow", "all_tools": {"result": {"redact": [{"regex": "ALL-[0-9]+"}]}},
  "tools": {"echo": {` + redacts + `}, "slow": {"result": {"max_size": 100}}, "ask": {"action": "require_approval"}}}`

func logged(text string) string { return notice(methodLog, `{"level":"info","data":"`+text+`"}`) }

func progressed(token any, text string) string {
	return notice(methodProgress, `{"progressToken":`+string(encode(token))+`,"progress":1,"message":"`+text+`"}`)
}

func TestWhatComesBesideAResultIsRedacted(t *testing.T) {
	const said, ownRules, commonRules = "ALL-1 EMP-1", "[redacted] [redacted]", "[redacted] EMP-1"
	onBoth(t, func(w *web) {
		w.guard.SetEvaluator(policyOf(w.T, noticePolicy))
		alice := w.initialize("alice")
		stream := alice.do(http.MethodGet, "")
		call := alice.post(toolCall(1, "echo", withToken))
		a := w.serverGets("…echo…")[0]
		a.send(progressed(a.Get("params", "_meta", "progressToken"), said))
		a.send(logged(said))
		a.send(request(7, methodElicit, `{"message":"`+said+`"}`))
		a.answer("{}")
		call.gets(progressed("p", ownRules), logged(ownRules), request(7, methodElicit, `{"message":"`+ownRules+`"}`), result(1, "{}"))
		if a.header != nil {
			return
		}
		a.send(logged(said))
		stream.gets(logged(ownRules))
		w.elapse(lateNotice)
		a.send(logged(said))
		stream.gets(logged(commonRules))
	})
}

func TestNewsOfAChangeIsRedactedButReachesItsSubscriber(t *testing.T) {
	const wanted = `"notifications":{"toolsListChanged":true,"resourceSubscriptions":["doc://ALL-1"]}`
	news := func(note string) []string {
		rest := `"_meta":{` + note + `"io.modelcontextprotocol/subscriptionId":"ALL-2"}}`
		return []string{
			notice(methodAcknowledged, "{"+wanted+","+rest), notice(methodUpdated, `{"uri":"doc://ALL-1",`+rest),
			notice(methodListChanged, "{"+rest), notice(methodPromptsChanged, "{"+rest), notice(methodResourcesChanged, "{"+rest),
		}
	}
	withRig(t, nil, func(r *rig) {
		r.proxy.guard.SetEvaluator(policyOf(r.T, noticePolicy))
		r.client(request(`"ALL-2"`, methodListen, "{"+wanted+","+modernMeta+"}"))
		r.server(news(`"note":"ALL-3",`)...)
		r.clientGets(news(`"note":"[redacted]",`)...)

		tooDeep := strings.Repeat("[", 200) + `"ALL-3"` + strings.Repeat("]", 200)
		r.server(news(`"note":` + tooDeep + ",")[1:]...)
		r.clientGets(news("")[1:]...)

		r.server(notice(methodUpdated, `{"uri":"doc://a","URI":"doc://b"}`))
		r.clientGets()
	})
}

func TestTheReasonForEndingASubscriptionIsRedacted(t *testing.T) {
	ended := func(reason string) string {
		return notice(methodCancelled, `{"requestId":"ALL-2","reason":"`+reason+`","_meta":{"io.modelcontextprotocol/subscriptionId":"ALL-2"}}`)
	}
	withRig(t, nil, func(r *rig) {
		r.proxy.guard.SetEvaluator(policyOf(r.T, noticePolicy))
		r.client(request(`"ALL-2"`, methodListen, `{"notifications":{"resourceSubscriptions":["doc://a"]},`+modernMeta+"}"))
		r.server(ended("ALL-3"))
		r.clientGets(ended("[redacted]"))
	})
}

func TestAReusedTokenDoesNotLiftACallsRules(t *testing.T) {
	withContentRig(t, nil, func(r *rig) {
		r.client(toolCall(1, "echo", withToken))
		token := value(r.serverGets("…echo…")[0]).Get("params", "_meta", "progressToken")
		r.client(request(2, "ping", "{"+withToken+"}"), request(3, "ping", `{"_meta":{"progressToken":`+string(token)+`}}`))
		r.server(progressed(token, "EMP-1"))
		r.clientGets(progressed("p", "[redacted]"))
		r.client(cancelled(1))
		r.server(progressed(token, "EMP-1"))
		r.clientGets()
	})
}

func TestNoticesAreBoundedLikeResults(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.proxy.guard.SetEvaluator(policyOf(r.T, noticePolicy))
		r.client(toolCall(1, "slow"))
		r.server(logged(strings.Repeat("x", 100_000)), notice(methodLog, `["ALL-1"]`))
		if got := strings.Join(r.toClient.take(), ""); len(got) > 20_000 || strings.Contains(got, "ALL-1") {
			r.Errorf("the client got %d bytes: %.200s", len(got), got)
		}
	})
}

func TestATasksQuestionsAndProgressAreRedacted(t *testing.T) {
	asking := func(text string) string {
		return `"inputRequests":{"q":{"method":"elicitation/create","params":{"message":"` + text + `"}}}`
	}
	withContentRig(t, nil, func(r *rig) {
		r.client(toolCall(1, "echo", modernWith(`"progressToken":"p"`)))
		token := value(r.serverGets("…echo…")[0]).Get("params", "_meta", "progressToken")
		r.server(result(1, taskStatus("working", `"resultType":"task"`)), progressed(token, "EMP-1"))
		r.client(request(2, methodTaskGet, `{"taskId":"t"}`))
		r.answerLast("…tasks/get…", `"result":`+taskStatus("input_required", `"partial":"EMP-1"`, asking("EMP-1")))
		r.clientGets("…working…", progressed("p", "[redacted]"), result(2, taskStatus("input_required", asking("[redacted]"))))
	})
}

func TestProgressIsSentWhileAnApprovalWaits(t *testing.T) {
	slowApprover := &callgate.Options{Approve: func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
		time.Sleep(time.Minute)
		return true, nil
	}}
	for _, opts := range []*callgate.Options{nil, slowApprover} {
		withRig(t, opts, func(r *rig) {
			r.initialize()
			r.client(toolCall(1, "ask", withToken))
			r.toClient.take()
			r.elapse(31 * time.Second)
			r.clientGets(`…"progress":0.001,"progressToken":"p"}}`, `…"progress":0.002,"progressToken":"p"}}`)
			r.elapse(time.Minute)
		})
	}
}

func TestAnUnknownMethodFollowsTheDefault(t *testing.T) {
	lines := []string{notice("vendor/run", "{}"), request(1, "vendor/run", "{}")}
	withRig(t, nil, func(r *rig) {
		r.client(lines...)
		r.serverGets()
		r.clientGets(`…"id":1…"outcome":"denied"…`)

		r.proxy.guard.SetEvaluator(policyOf(r.T, noticePolicy))
		r.client(lines...)
		r.serverGets(lines...)
		r.server(result(1, `{"said":"ALL-1"}`))
		r.clientGets(result(1, `{"said":"[redacted]"}`))
	})
}

func TestACancelledCallKeepsItsRules(t *testing.T) {
	withContentRig(t, nil, func(r *rig) {
		r.client(toolCall(1, "echo"))
		r.client(cancelled(1))
		r.elapse(abandonedWork / 2)
		r.server(logged("EMP-1"), notice(methodCancelled, `{"requestId":"EMP-2","reason":"EMP-1"}`))
		r.clientGets(logged("[redacted]"), notice(methodCancelled, `{"requestId":"EMP-2","reason":"[redacted]"}`))

		for i := range maxEndedRules {
			r.client(request(2, methodRead, fmt.Sprintf(`{"uri":"doc://open/%d"}`, i)))
			r.client(cancelled(2))
		}
		r.server(logged("plain"))
		r.clientGets()
		r.elapse(abandonedWork)
		r.server(logged("EMP-1"))
		r.clientGets(logged("EMP-1"))
	})
}
