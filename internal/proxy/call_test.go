package proxy

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store"
)

const yes = `{"action":"accept","content":{"approve":true}}`

func TestDefaultsAreFilledInWithoutTheClientListing(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.client(toolCall(1, "pay"), toolCall(2, "pay", `"arguments":{"n": 9007199254740993}`, `"x":1.0`))
		r.serverGets(toolCall(1, "pay", `"arguments":{"amount":7}`), toolCall(2, "pay", `"arguments":{"n": 9007199254740993,"amount":7}`, `"x":1.0`))
		r.clientGets()
		if r.listings != 1 {
			r.Errorf("listed %d times", r.listings)
		}
	})
}

func TestCallsRunTogetherAndStartInOrder(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		var calls []string
		for id := range 200 {
			calls = append(calls, toolCall(id, "echo"))
		}
		r.client(calls...)
		r.serverGets(calls...)
		r.server(result(150, "{}"))
		r.clientGets(result(150, "{}"))
	})
}

func TestOnlyAFailureIsRefunded(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		for id, answer := range []string{failure(0, -1, "no"), result(1, `{"isError":true}`), result(2, `{"isError":false}`)} {
			r.client(toolCall(id, "once"))
			r.server(answer)
			r.clientGets(answer)
		}
		r.client(toolCall(3, "once"))
		r.clientGets(refused(3, "limited"))
		r.wantEvents("once allowed failed", "once allowed failed", "once allowed ok", "once limited")
	})
}

func TestASlotIsHeldUntilTheServerAnswersOrIsToldToStop(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.client(toolCall(1, "slow"), toolCall(2, "slow"))
		r.clientGets(refused(2, "limited"))
		r.server(result(1, "{}"))
		r.client(toolCall(3, "slow"))
		r.client(cancelled(3), toolCall(4, "slow"))
		r.serverGets(toolCall(1, "slow"), toolCall(3, "slow"), cancelled(3), toolCall(4, "slow"))
		r.clientGets(result(1, "{}"))

		r.elapse(time.Minute - time.Second)
		r.serverGets()
		r.elapse(time.Second)
		r.serverGets(notice(methodCancelled, `{…"requestId":4}`))
		r.clientGets(result(4, `…ran longer than the policy allows…"isError":true}`))
		r.server(result(3, "{}"), result(4, "{}"))
		r.clientGets()
		r.wantEvents("slow limited", "slow allowed ok", "slow allowed interrupted", "slow allowed interrupted")
	})
}

func TestApprovalByElicitation(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.client(toolCall(1, "ask"))
		r.clientGets(refused(1, "unapproved")) // it has not said that it can ask
		r.initialize()
		question := func(id int) string {
			r.client(toolCall(id, "ask"))
			return member(r.clientGets(`…"method":"elicitation/create"…requestedSchema…`)[0], "id")
		}
		for _, no := range []string{`"result":{"action":"decline"}`, `"result":null`, `"result":{"action":"accept"}`, `"error":{"code":1}`} {
			r.client(fmt.Sprintf(`{"id":%s,%s}`, question(2), no))
			r.clientGets(refused(2, "unapproved"))
		}

		id := question(3)
		r.client(cancelled(3))
		r.clientGets(notice(methodCancelled, `…"requestId":`+id+"}"))
		r.client(result(id, yes))
		r.serverGets()

		id = question(4)
		r.client(toolCall(5, "echo"))
		r.client(result(id, yes))
		r.serverGets(toolCall(5, "echo"), toolCall(4, "ask"))
		r.clientGets()
	})
}

func TestApprovalByRoundTrip(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		answered := `"inputResponses":{"callgate/approval":` + yes + `}`
		stateIn := func(line string) string { return `"requestState":` + member(line, "result", "requestState") }
		r.client(toolCall(1, "ask", modernMeta, answered)) // an answer to no question
		ticket := stateIn(r.clientGets(result(1, `{"inputRequests":{"callgate/approval":{"method":"elicitation/create"…"resultType":"input_required"}`))[0])
		r.client(toolCall(2, "ask", modernMeta, ticket, answered))
		r.serverGets(toolCall(2, "ask", modernMeta))

		// The server's own round trip is neither asked about nor charged again.
		r.server(result(2, `{"resultType":"input_required","requestState":"its own","inputRequests":{"q":{}}}`))
		next := stateIn(r.clientGets(result(2, `{"resultType":"input_required","inputRequests":{"q":{}},"requestState":"callgate1.…its own"}`))[0])
		r.client(toolCall(3, "ask", modernMeta, next, `"inputResponses":{"q":{}}`))
		r.serverGets(toolCall(3, "ask", modernMeta, `"requestState":"its own"`, `"inputResponses":{"q":{}}`))

		r.client(toolCall(4, "ask", modernMeta, ticket, answered))
		r.clientGets(refused(4, "unapproved"))
		r.client(toolCall(5, "drop", modernMeta))
		r.clientGets(`…"resultType":"complete"…`)
		r.serverGets()
	})
}

// slowStore takes a second, and ignores its context.
type slowStore struct{ callgate.Store }

func (s slowStore) Reserve(ctx context.Context, r store.Reservation) (store.Receipt, error) {
	time.Sleep(time.Second)
	return s.Store.Reserve(context.WithoutCancel(ctx), r)
}

func TestASlowStoreKeepsCallsInOrder(t *testing.T) {
	withRig(t, &callgate.Options{Store: slowStore{callgate.NewMemoryStore(nil)}}, func(r *rig) {
		r.client(toolCall(1, "slow"), toolCall(2, "echo"))
		r.elapse(time.Second / 2)
		r.serverGets()
		r.elapse(time.Second)
		r.serverGets(toolCall(1, "slow"), toolCall(2, "echo"))
	})
}

func TestACallThatIsCancelledWhileTheStoreWorksNeverRuns(t *testing.T) {
	withRig(t, &callgate.Options{Store: slowStore{callgate.NewMemoryStore(nil)}}, func(r *rig) {
		r.client(toolCall(1, "slow"), toolCall(2, "echo"))
		r.client(cancelled(1))
		r.elapse(3 * time.Second)
		r.serverGets(toolCall(2, "echo"))
		r.clientGets()
	})
}

func TestAnApproverHoldsUpNoOtherCall(t *testing.T) {
	answers := func(context.Context, callgate.Call, callgate.Decision) (bool, error) {
		time.Sleep(time.Minute)
		return true, nil
	}
	withRig(t, &callgate.Options{Approve: answers}, func(r *rig) {
		r.client(toolCall(1, "ask"), toolCall(2, "echo"))
		r.serverGets(toolCall(2, "echo"))
		r.elapse(time.Minute)
		r.serverGets(toolCall(1, "ask"))
	})
}

func TestDryRunRefusesAndHidesNothing(t *testing.T) {
	withRig(t, &callgate.Options{DryRun: true}, func(r *rig) {
		for id, tool := range []string{"drop", "secret", "ask", "unlisted", "pay"} {
			r.client(toolCall(id, tool))
			r.serverGets(toolCall(id, tool))
			r.server(result(id, "{}"))
			r.clientGets(result(id, "{}"))
		}
		r.wantEvents("drop denied ok", "secret hidden ok", "ask unapproved ok", "unlisted denied ok", "pay allowed ok")
		r.client(request(9, methodList, "{}"))
		r.server(result(9, `{"tools":`+testTools+`}`))
		r.clientGets(result(9, `{"tools":`+testTools+`}`))
	})
}

func TestATaskHoldsItsSlotUntilItEnds(t *testing.T) {
	status := func(s string) string { return `{"taskId":"t","status":"` + s + `"}` }
	fetch := func(r *rig, text string) {
		r.server(result(member(r.serverGets(`…"tasks/result","params":{"taskId":"t"}}`)[0], "id"), text))
	}
	for name, c := range map[string]struct {
		end    func(*rig)
		ending string
	}{
		"notification": {func(r *rig) {
			r.server(notice("notifications/tasks/status", status("completed")))
			fetch(r, `{}`)
		}, "ok"},
		"completed with isError": {func(r *rig) {
			r.server(notice(methodTaskStatus, status("completed")))
			r.clientGets() // not before the refund
			fetch(r, `{"isError":true}`)
			r.clientGets(notice(methodTaskStatus, status("completed")))
		}, "failed"},
		"tasks/get": {func(r *rig) {
			r.client(request(7, methodTaskGet, `{"taskId":"t"}`))
			r.server(result(7, status("failed")))
		}, "failed"},
		"tasks/cancel": {func(r *rig) {
			r.client(request(7, methodTaskCancel, `{"taskId":"t"}`))
			r.server(result(7, status("cancelled")))
		}, "interrupted"},
		"tasks/result": {func(r *rig) {
			r.client(request(7, methodTaskResult, `{"taskId":"t","taskId":"other"}`), request(8, methodTaskResult, `{"taskId":"other","taskId":"t"}`))
			r.server(result(7, `{}`), result(8, `{}`))
			r.wantEvents()
			r.client(request(9, methodTaskResult, `{"taskId":"t"}`))
			r.server(result(9, `{"isError":true}`))
		}, "failed"},
		"polling": {func(r *rig) {
			for _, s := range []string{"working", "completed"} {
				r.elapse(minPoll)
				r.server(result(member(r.serverGets(`…"tasks/get","params":{"taskId":"t"}}`)[0], "id"), status(s)))
			}
			fetch(r, `{}`)
			r.clientGets()
		}, "ok"},
		"forgotten": {func(r *rig) {
			r.elapse(minPoll)
			r.server(failure(member(r.serverGets(`…"tasks/get"…`)[0], "id"), -32602, "no such task"))
		}, "interrupted"},
		"deadline": {func(r *rig) {
			r.elapse(time.Minute)
			if !strings.Contains(strings.Join(r.received, ""), `"tasks/cancel","params":{"taskId":"t"}`) {
				r.Errorf("the server got %s", r.received)
			}
		}, "interrupted"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, created := range []string{`{"task":` + status("working") + `}`, `{"resultType":"task","taskId":"t","status":"working"}`} {
				withRig(t, nil, func(r *rig) {
					r.client(toolCall(1, "slow", `"task":{}`))
					r.serverGets(toolCall(1, "slow", `"task":{}`))
					r.server(result(1, created), notice("notifications/tasks/status", status("working")))
					r.client(toolCall(2, "slow", `"task":{}`))
					r.clientGets(result(1, created), `…tasks/status…`, refused(2, "limited"))
					r.wantEvents("slow limited")

					c.end(r)
					r.wantEvents("slow allowed " + c.ending)
					r.received = nil
					r.client(toolCall(3, "slow"))
					r.serverGets(toolCall(3, "slow"))
				})
			}
		})
	}
}
