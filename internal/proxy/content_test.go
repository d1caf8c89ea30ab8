package proxy

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store"
)

const (
	redacts       = `"result": {"redact": [{"regex": "EMP-[0-9]+"}]}`
	contentPolicy = `{"version": "1", "default": "deny", "memory": {"seen": {}},
  "tools": {
    "echo": {` + redacts + `},
    "slow": {"result": {"deny_if": [{"conditions": [{"path": "result", "op": "contains", "value": "EMP"}]}]}},
    "once": {"remember": [{"as": "seen"}]},
    "pay":  {"require": [{"after": ["seen"]}]},
    "drop": {"action": "deny", "reason": "Ask a DBA."}},
  "resources": {"doc://open/*": {` + redacts + `}, "doc://open/hr/*": {"action": "deny"}},
  "prompts": {"review": {` + redacts + `, "deny_if": [{"conditions": [{"path": "args.repo", "op": "eq", "value": "vault"}]}]}}}`

	secretResult   = `{"content":[{"type":"text","text":"EMP-1"}]}`
	redactedResult = `{"content":[{"type":"text","text":"[redacted]"}]…`
)

func withContentRig(t *testing.T, opts *callgate.Options, test func(*rig)) {
	t.Helper()
	withRig(t, opts, func(r *rig) {
		r.proxy.guard.SetEvaluator(policyOf(r.T, contentPolicy))
		test(r)
	})
}

// answerLast answers the one request that the server has got, which must fit the pattern.
func (r *rig) answerLast(pattern, response string) {
	r.Helper()
	r.server(`{"jsonrpc":"2.0","id":` + member(r.serverGets(pattern)[0], "id") + `,` + response + `}`)
}

func taskStatus(state string, more ...string) string {
	return "{" + strings.Join(append([]string{`"taskId":"t","status":"` + state + `"`}, more...), ",") + "}"
}

func TestNoFormOfAnswerEscapesTheRules(t *testing.T) {
	withContentRig(t, nil, func(r *rig) {
		for answer, want := range map[string]string{
			`"result":` + secretResult:                                   result(1, redactedResult),
			`"result": {"content": [ ]}, "x":"EMP-1"`:                    result(1, `{"content": [ ]}`),
			`"result": {"content": [ ]} `:                                `{"jsonrpc":"2.0","id":1,"result": {"content": [ ]} }`,
			`"error":{"code":1,"message":"EMP-1","data":["EMP-2"]}`:      `…"error":{"code":1,"message":"[redacted]","data":["[redacted]"]}}`,
			`"error":{"code":1,"message":"no"},"result":` + secretResult: failure(1, 1, "no"),
		} {
			r.client(toolCall(1, "echo"))
			r.answerLast("…echo…", answer)
			r.clientGets(want)
		}
		r.server(result(1, secretResult), result("null", secretResult)) // a second answer, and a garbled one
		r.clientGets()
	})
}

func TestNoNewsOfATaskEscapesTheRules(t *testing.T) {
	const said = `"statusMessage":"EMP-1"`
	withContentRig(t, nil, func(r *rig) {
		r.client(toolCall(1, "echo", `"task":{}`))
		r.server(notice(methodTaskStatus, taskStatus("working", said))) // ahead of the task itself
		r.answerLast("…echo…", `"result":{"_meta":{"x":"EMP-1"},"task":`+taskStatus("working", said)+`}`)
		r.server(notice(methodTaskStatus, taskStatus("working", said)))
		r.clientGets(result(1, `{"task":`+taskStatus("working")+`}`), notice(methodTaskStatus, taskStatus("working")))

		for _, c := range []struct{ method, answer, want string }{
			{methodTaskGet, `"result":` + taskStatus("working", said), result(2, taskStatus("working"))},
			{methodTaskList, `"result":{"tasks":[` + taskStatus("failed", said) + `,{"taskId":"u",` + said + `}]}`, result(2, `{"tasks":[`+taskStatus("failed")+`]}`)},
			{methodTaskCancel, `"error":{"code":-32602,"message":"EMP-1"}`, failure(2, -32602, "callgate: the server refused the request about this task")},
		} {
			r.client(request(2, c.method, `{"taskId":"t"}`))
			r.answerLast("…"+c.method+"…", c.answer)
			r.clientGets(c.want)
		}
		for _, line := range []string{
			request(3, "Tasks/Result", `{"taskId":"t"}`), request(3, methodTaskResult, `{"taskId":"u"}`), request(3, methodTaskResult, `{"taskId":"t","TaskId":"u"}`),
		} {
			r.client(line)
			r.serverGets()
			r.clientGets(`…"id":3,"error"…`)
		}

		r.client(request(4, methodTaskResult, `{"taskId":"t"}`))
		r.answerLast("…tasks/result…", `"result":`+secretResult)
		r.client(request(5, methodTaskResult, `{"taskId":"t"}`))
		r.clientGets(result(4, redactedResult+`related-task":{"taskId":"t"}…`), result(5, redactedResult))
		r.wantEvents("echo allowed ok")
	})
}

func TestAFailedTasksErrorIsJudged(t *testing.T) {
	withContentRig(t, nil, func(r *rig) {
		r.client(toolCall(1, "echo", `"task":{}`))
		r.answerLast("…echo…", `"result":{"task":`+taskStatus("failed", `"statusMessage":"EMP-1"`)+`}`)
		r.answerLast("…tasks/result…", `"error":{"code":1,"message":"no EMP-1"}`)
		r.client(request(2, methodTaskGet, `{"taskId":"t"}`))
		r.answerLast("…tasks/get…", `"result":`+taskStatus("failed", `"statusMessage":"EMP-1"`))
		r.client(request(3, methodTaskResult, `{"taskId":"t"}`))
		r.clientGets(result(1, `{"task":`+taskStatus("failed")+`}`), result(2, taskStatus("failed", `"statusMessage":"no [redacted]"`)), failure(3, 1, "no [redacted]"))
		r.wantEvents("echo allowed failed")
	})
}

func TestAResultInsideAStatusIsJudged(t *testing.T) {
	done := taskStatus("completed", `"resultType":"task"`, `"result":`+secretResult)
	for tool, want := range map[string]string{"echo": "…[redacted]…", "slow": `…"outcome":"withheld"…`} {
		for _, arrive := range []func(*rig){
			func(r *rig) { r.server(notice(methodTaskNews, done)) },
			func(r *rig) {
				r.client(request(2, methodTaskGet, `{"taskId":"t"}`))
				r.answerLast("…tasks/get…", `"result":`+done)
			},
			nil, // with the task itself
		} {
			withContentRig(t, nil, func(r *rig) {
				r.client(toolCall(1, tool, modernMeta))
				if arrive == nil {
					r.answerLast("…call…", `"result":`+done)
				} else {
					r.answerLast("…call…", `"result":`+taskStatus("working", `"resultType":"task"`))
					r.clientGets("…working…")
					arrive(r)
				}
				if got := r.clientGets(want)[0]; strings.Contains(got, "EMP-1") {
					r.Errorf("the client got %s", got)
				}
			})
		}
	}
}

// slowMemory takes a second to write.
type slowMemory struct{ callgate.Store }

func (s slowMemory) Remember(ctx context.Context, now time.Time, grant string, facts []store.Fact) error {
	time.Sleep(time.Second)
	return s.Store.Remember(ctx, now, grant, facts)
}

func TestMemoryIsWrittenBeforeTheClientSeesATasksResult(t *testing.T) {
	backend := callgate.NewMemoryStore(nil)
	withContentRig(t, &callgate.Options{Store: slowMemory{backend}}, func(r *rig) {
		r.client(toolCall(1, "once", `"task":{}`))
		r.answerLast("…once…", `"result":{"task":`+taskStatus("working", `"pollInterval":9000`)+`}`)
		r.client(toolCall(2, "pay"), request(3, methodTaskResult, `{"taskId":"t"}`))
		r.answerLast("…tasks/result…", `"result":{"content":[]}`)
		r.elapse(time.Second - time.Millisecond)
		r.clientGets("…working…", refused(2, "denied"))
		r.elapse(time.Millisecond)
		r.clientGets(result(3, `{"content":[]…`))
		r.client(toolCall(4, "pay"))
		r.serverGets("…pay…")
	})
}

// failingMemory cannot write.
type failingMemory struct{ callgate.Store }

func (failingMemory) Remember(context.Context, time.Time, string, []store.Fact) error {
	return context.DeadlineExceeded
}

func TestATasksResultIsWithheldIfMemoryCannotBeWritten(t *testing.T) {
	backend := callgate.NewMemoryStore(nil)
	withContentRig(t, &callgate.Options{Store: failingMemory{backend}}, func(r *rig) {
		r.client(toolCall(1, "once", `"task":{}`))
		r.answerLast("…once…", `"result":{"task":`+taskStatus("working")+`}`)
		r.client(request(2, methodTaskResult, `{"taskId":"t"}`))
		r.answerLast("…tasks/result…", `"result":`+secretResult)
		r.clientGets("…working…", `…"id":2,…"outcome":"withheld"…`)
	})
}

func TestARefusedTaskCallGetsATask(t *testing.T) {
	withContentRig(t, nil, func(r *rig) {
		r.client(toolCall(1, "drop", `"task":{}`))
		task := member(r.clientGets(refused(1, "denied"))[0], "result", "task")
		params := `{"taskId":` + member(task, "taskId") + `}`
		r.client(request(2, methodTaskGet, params), request(3, methodTaskResult, params), request(4, methodTaskCancel, params))
		r.clientGets(result(2, task), result(3, `…"outcome":"denied"…Ask a DBA…"isError":true}`), "…-32602…")
		r.serverGets()
	})
}

func TestADryRunLeavesATaskAlone(t *testing.T) {
	withContentRig(t, &callgate.Options{DryRun: true}, func(r *rig) {
		created := `{"task":` + taskStatus("working", `"statusMessage":"EMP-1"`) + `}`
		r.client(toolCall(1, "echo", `"task":{}`))
		r.answerLast("…echo…", `"result":`+created)
		r.client(request(2, methodTaskResult, `{"taskId":"t"}`))
		r.answerLast("…tasks/result…", `"result":`+secretResult)
		r.clientGets(result(1, created), result(2, secretResult))
		if len(r.events) != 1 || r.events[0].Redactions != 1 {
			r.Errorf("the events are %+v", r.events)
		}
	})
}

func completeName(args string) string {
	return request(1, methodComplete, `{"ref":{"type":"ref/resource","uri":"doc://open/{team}/{name}"},"argument":{"name":"name"},"context":{"arguments":`+args+`}}`)
}

// refusedContent are requests that contentPolicy stops, and what the client hears.
var refusedContent = []struct{ line, answer string }{
	{request(1, methodRead, `{"uri":"doc://shut"}`), `…"code":-31000,"data":{"callgate/refusal":{…"outcome":"denied"…`},
	{request(1, methodRead, `{"uri":"doc://shut","uri":"doc://open/a"}`), "…stands twice…"},
	{request(1, methodRead, `{"URI":"doc://shut","uri":"doc://open/a"}`), "…taken for…"},
	{request(1, "Resources/Read", `{"uri":"doc://shut"}`), "…taken for resources/read…"},
	{notice(methodRead, `{"uri":"doc://shut"}`), "…needs an id…"},
	{request(1, "resources/templates/LIST", `{}`), "…taken for…"},
	{request(1, methodSkill, `{"uri":"doc://shut"}`), "…-31000…"},
	{request(1, "vendor/run", `{}`), `…-31000…vendor/run…`},
	{request(1, "Skills/List", `{}`), "…taken for…"},
	{request(1, methodSubscribe, `{"uri":"doc://shut"}`), "…-31000…"},
	{request(1, methodListen, `{"notifications":{"resourceSubscriptions":["doc://open/a","doc://shut"]}}`), "…-31000…"},
	{request(1, methodListen, `{"notifications":{"ResourceSubscriptions":["doc://shut"]}}`), "…taken for…"},
	{request(1, methodPrompt, `{"name":"other"}`), "…-31000…"},
	{request(1, methodPrompt, `{"name":"review","arguments":{"repo":"vault"}}`), "…-31000…"},
	{request(1, methodComplete, `{"ref":{"type":"ref/resource","uri":"doc://shut/{name}"}}`), "…-31000…"},
	{request(1, methodComplete, `{"ref":{"type":"ref/prompt","name":"review"},"context":{"arguments":{"repo":"vault"}}}`), "…-31000…"},
	{completeName(`{"team":"hr"}`), "…-31000…"},
	{completeName(`{"team":"hr","team":"it"}`), "…-32602…"},
	{completeName(`{"team":["hr"]}`), "…-32602…"},
	{request(1, methodComplete, `{"ref":{"type":"REF/PROMPT","name":"other"}}`), "…-32602…"},
}

func TestResourcesAndPromptsAreJudged(t *testing.T) {
	withContentRig(t, nil, func(r *rig) {
		for _, c := range refusedContent {
			r.client(c.line)
			r.serverGets()
			r.clientGets(c.answer)
		}
		for _, c := range []struct{ method, params, answer, want string }{
			{methodRead, `{"uri":"doc://open/a"}`, `{"contents":[{"text":"EMP-1"}],"cacheScope":"public"}`, `{"contents":[{"text":"[redacted]"}],"cacheScope":"private","ttlMs":0}`},
			{methodRead, `{"uri":"doc://open/a"}`, `{"ttlMs":9000,"contents":[],"cacheScope":"private"}`, `{"contents":[],"cacheScope":"private","ttlMs":0}`},
			{methodSkill, `{"uri":"doc://open/a"}`, `{"skill":{"frontmatter":{"name":"EMP-1"}}}`, `{"skill":{"frontmatter":{"name":"[redacted]"}}}`},
			{methodSkill, `{"uri":"doc://open/a"}`, `{"skill":{"resources":[{"uri":"doc://open/hr/a"}]}}`, `{"skill":{"resources":[]}}`},
			{methodSkills, `{}`, `{"skills":[{"uri":"doc://shut"},{"uri":"doc://open/a","resources":[{"uri":"doc://open/hr/a"},{"uri":"doc://open/a"}]}]}`,
				`{"skills":[{"uri":"doc://open/a","resources":[{"uri":"doc://open/a"}]}]}`},
			{methodFolder, `{"uri":"doc://open"}`, `{"resources":[{"uri":"doc://open/hr/a"},{"uri":"doc://open/a"}]}`, `{"resources":[{"uri":"doc://open/a"}]}`},
			{methodSubscribe, `{"uri":"doc://open/a"}`, `{}`, `{}`},
			{methodComplete, `{"ref":{"type":"ref/prompt","name":"review"},"argument":{"name":"repo","value":"s"}}`, `{"completion":{"values":["EMP-1"]}}`, `{"completion":{"values":["[redacted]"]}}`},
			{methodComplete, member(completeName(`{"team":"it"}`), "params"), `{"completion":{"values":["a"]}}`, `{"completion":{"values":["a"]}}`},
			{methodComplete, `{"ref":{"type":"ref/resource","uri":"doc://open/{team}/{name}"},"argument":{"name":"team"}}`,
				`{"completion":{"values":["hr","it"],"total":2}}`, `{"completion":{"values":["it"]}}`},
			{methodComplete, `{"ref":{"type":"ref/resource","uri":"doc://open/{+path}"},"argument":{"name":"path"}}`,
				`{"completion":{"values":["hr/pay","EMP-1"],"hasMore":true}}`, `{"completion":{"values":["[redacted]"],"hasMore":true}}`},
			{methodResources, `{}`, `{"resources":[{"uri":"doc://shut"},{"uri":"doc://open/a"}]}`, `{"resources":[{"uri":"doc://open/a"}]}`},
			{methodTemplates, `{}`, `{"resourceTemplates":[{"uriTemplate":"doc://shut/{a}"},{"uriTemplate":"doc://open/{a}"}]}`, `{"resourceTemplates":[{"uriTemplate":"doc://open/{a}"}]}`},
			{methodPrompts, `{}`, `{"prompts":[{"name":"other"},{"name":"review"}]}`, `{"prompts":[{"name":"review"}]}`},
		} {
			r.client(request(1, c.method, c.params))
			r.answerLast(request(1, c.method, c.params), `"result":`+c.answer)
			r.clientGets(result(1, c.want))
		}
		r.server(notice(methodUpdated, `{"uri":"doc://shut"}`), notice(methodUpdated, `{"uri":"doc://open/a"}`))
		r.clientGets("…doc://open/a…")
	})
}

func TestAllThatTheServerOffersIsAnnounced(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.client(request(0, methodInitialize, "{}"))
		r.answerLast("…", `"result":{"capabilities":{"prompts":{}}}`)
		r.clientGets(result(0, `{"capabilities":{"prompts":{"listChanged":true}}}`))
		r.reload()
		r.clientGets("…tools/list_changed…", "…prompts/list_changed…")
	})
}

func TestAnUnlistedToolIsCalledOnlyIfItIsNamed(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.lists = listsTools("[]")
		r.proxy.Unlisted = []string{"echo", "drop"}
		r.client(toolCall(1, "once"))
		r.clientGets("…not found…")
		if len(r.events) != 1 || r.events[0].Rule != ruleUnlisted {
			r.Errorf("the events are %+v", r.events)
		}
		r.client(toolCall(2, "drop"), toolCall(3, "echo"))
		r.clientGets(refused(2, "denied"))
		r.serverGets(toolCall(3, "echo"))
	})
}

func TestAnEmptyCursorIsACursor(t *testing.T) {
	for _, last := range []string{`"result":{"tools":[{"name":"once"}],"nextCursor":""}`, `"result":{"tools":[{"name":"once"}]}`, `"error":{"code":-32602}`} {
		withRig(t, nil, func(r *rig) {
			r.lists = func(params value) string {
				if params.Get("cursor") == nil {
					return `"result":{"tools":[{"name":"echo"}],"nextCursor":""}`
				}
				return last
			}
			tool := "once"
			if strings.Contains(last, "error") {
				tool = "echo"
			}
			r.client(toolCall(1, tool))
			r.serverGets(toolCall(1, tool))
			if r.listings != 2 {
				r.Errorf("it read %d pages", r.listings)
			}
		})
	}
}

func TestIntegersThatAServerRoundsIntegersAlikeAreUnknown(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.proxy.guard.SetEvaluator(policyOf(r.T, `{"version": "1", "default": "allow",
			"all_tools": {"deny_if": [{"conditions": [{"path": "args.id", "op": "eq", "value": 9007199254740992}]}]}}`))
		r.client(toolCall(1, "echo", `"arguments":{"id":9007199254740993}`))
		r.clientGets(refused(1, "denied"))
	})
}
