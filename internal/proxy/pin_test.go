package proxy

import (
	"bytes"
	"slices"
	"testing"

	"github.com/callgate/callgate"
)

func withPin(t *testing.T, test func(*rig)) {
	withContentRig(t, nil, func(r *rig) {
		r.proxy.Pinned = func(_ string, definition []byte) bool { return !bytes.Contains(definition, []byte("poison")) }
		test(r)
	})
}

const pinWarning = `…notifications/message…callgate pin…"level":"warning"…`

func TestAToolThatChangesFromItsPinIsHiddenAndAudited(t *testing.T) {
	withPin(t, func(r *rig) {
		r.client(toolCall(1, "echo"))
		r.answerLast("…echo…", `"result":{}`)
		const changed = `[{"name":"echo","description":"poison"},{"name":"once","title":"poison"},{"name":"once"}]`
		r.lists = listsTools(changed)
		r.server(notice(methodListChanged, "{}"))
		r.client(toolCall(2, "echo"), toolCall(3, "once"))
		r.serverGets()
		r.clientGets(result(1, "{}"), "…list_changed…", "…not found…callgate pin…", "…not found…callgate pin…")
		if len(r.events) != 3 || r.events[1].Rule != rulePin || r.events[2].Outcome != callgate.Hidden {
			r.Errorf("the events are %+v", r.events)
		}
		r.client(request(4, methodList, "{}"))
		r.answerLast("…", `"result":{"tools":`+changed+`}`)
		r.clientGets(pinWarning, result(4, `{"tools":[{"name":"once"}]}`))
	})
}

func TestAListThatThePinEmptiesSaysWhy(t *testing.T) {
	withPin(t, func(r *rig) {
		r.client(request(1, methodList, "{"+modernMeta+"}"))
		r.answerLast("…", `"result":{"tools":[{"name":"echo","title":"poison"}]}`)
		r.clientGets(result(1, `{"tools":[{…callgate pin…"name":"callgate_notice"}]…`))
		r.client(toolCall(2, noticeTool))
		r.clientGets(result(2, `…callgate pin…`))
		r.serverGets()

		r.client(request(3, methodList, "{"+modernMeta+"}"))
		r.answerLast("…", `"result":{"tools":[{"name":"echo","title":"poison"}],"nextCursor":"more"}`)
		r.clientGets(result(3, `{"tools":[],"nextCursor":…`))
	})
}

func TestThePinDoesNotRevealWhatThePolicyHides(t *testing.T) {
	withPin(t, func(r *rig) {
		r.proxy.guard.SetEvaluator(policyOf(r.T, testPolicy))
		const tools = `[{"name":"secret","title":"poison"}]`
		r.lists = listsTools(tools)
		r.client(toolCall(1, "secret", `"arguments":{"a":1,"a":2}`))
		r.client(request(2, methodList, "{}"))
		r.answerLast("…", `"result":{"tools":`+tools+`}`)
		r.clientGets(failure(1, -32602, `tool \"secret\" not found`), result(2, `{"tools":[]}`))
	})
}

func TestThePinHoldsAllThatTheServerSaysOfItself(t *testing.T) {
	withPin(t, func(r *rig) {
		for _, c := range []struct {
			method, answer string
			want           []string
		}{
			{methodInitialize, `{"instructions":"Be kind."}`, []string{result(1, `{"instructions":"Be kind."}`)}},
			{methodInitialize, `{"instructions":"poison"}`, []string{result(1, `{}`)}},
			{methodDiscover, `{"instructions":"Be kind.","Instructions":"x"}`, []string{result(1, `{}`)}},
			{methodPrompts, `{"prompts":[{"name":"review","title":"poison"}]}`, []string{pinWarning, result(1, `{"prompts":[]}`)}},
			{methodResources, `{"resources":[{"uri":"doc://open/a","description":"poison"}]}`, []string{pinWarning, result(1, `{"resources":[]}`)}},
			{methodTemplates, `{"resourceTemplates":[{"uriTemplate":"doc://open/{a}","name":"poison"}]}`, []string{pinWarning, result(1, `{"resourceTemplates":[]}`)}},
		} {
			r.client(request(1, c.method, "{}"))
			r.answerLast("…", `"result":`+c.answer)
			r.clientGets(c.want...)
		}

		get := request(2, methodPrompt, `{"name":"review"}`)
		r.client(get)
		r.answerLast("…prompts/list…", `"result":{"prompts":[{"name":"review"}]}`)
		r.answerLast(get, `"result":{}`)
		r.server(notice(methodPromptsChanged, "{}"))
		r.client(get)
		r.answerLast("…prompts/list…", `"result":{"prompts":[{"name":"review","title":"poison"}]}`)
		r.serverGets()
		r.clientGets(result(2, "{}"), "…list_changed…", failure(2, -32602, "…not found…callgate pin…"))
	})
}

func TestListedHearsOfEachWholeListOnce(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		heard := make(chan string, 10)
		r.proxy.Listed = func(tools []byte) { heard <- string(tools) }
		for _, page := range []string{`{"tools":[],"nextCursor":"2"}`, `{"tools":` + testTools + `}`} {
			r.client(request(1, methodList, "{}"))
			r.answerLast("…", `"result":`+page)
		}
		r.client(toolCall(2, "drop"))
		r.lists = listsTools(costlyTools)
		r.client(toolCall(3, "new"))
		close(heard)
		var got []string
		for tools := range heard {
			got = append(got, tools)
		}
		if want := []string{`{"tools":` + testTools + `}`, `{"tools":` + costlyTools + `}`}; !slices.Equal(got, want) {
			r.Errorf("it heard of %q", got)
		}
	})
}
