package proxy

import (
	"slices"
	"strings"
	"testing"
	"time"
)

const costlyTools = `[{"name":"pay","inputSchema":{"properties":{"amount":{"default":500}}}}]`

func TestAHiddenToolAnswersLikeAMissingOne(t *testing.T) {
	for _, fallback := range []string{"allow", "deny"} {
		withRig(t, nil, func(r *rig) {
			r.proxy.guard.SetEvaluator(policyOf(r.T, `{"version": "1", "hide": ["secret"], "default": "`+fallback+`"}`))
			r.client(toolCall(0, "missing"))
			r.clientGets(failure(0, -32602, `tool \"missing\" not found`))
			for _, more := range []string{`"arguments":{}`, `"arguments":[]`, `"task":{}`, `"requestState":"callgate1.x."`, `"Name":1`} {
				var answers [2]string
				var listings [2]int
				for i, tool := range []string{"secret", "missing"} {
					r.listings = 0
					r.client(toolCall(1, tool, more))
					answers[i], listings[i] = strings.ReplaceAll(r.clientGets("…-32602…")[0], tool, "X"), r.listings
				}
				if answers[0] != answers[1] || listings[0] != listings[1] {
					r.Errorf("with %s: %q after %d listings", more, answers, listings)
				}
			}
			r.serverGets()
			r.wantEvents(append([]string{"missing hidden"}, slices.Repeat([]string{"secret hidden", "missing hidden"}, 4)...)...)
		})
	}
}

func TestEveryPageIsFiltered(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.client(request(1, methodList, "{}"))
		r.server(result(1, `{"tools":[{"name":"echo", "x":1.0},{"name":"secret"}],"nextCursor":"after secret"}`))
		cursor := member(r.clientGets(result(1, `{"tools":[{"name":"echo", "x":1.0}],"nextCursor":"…"}`))[0], "result", "nextCursor")
		if strings.Contains(cursor, "secret") {
			r.Errorf("the cursor is %s", cursor)
		}
		r.client(request(2, methodList, `{"cursor":`+cursor+`}`))
		r.serverGets("…", request(2, methodList, `{"cursor":"after secret"}`))
		r.server(result(`"2"`, `{"tools":[{"name":"s\u0065cret2"}],"cacheScope":"public","ttlMs":9000}`))
		r.clientGets(result(2, `{"tools":[],"cacheScope":"private","ttlMs":0}`))

		r.client(request(3, methodList, "{"+modernMeta+"}"))
		r.server(result(3, `{"tools":[],"nextCursor":"x"}`))
		r.clientGets(result(3, `{"tools":[],"nextCursor":"x","cacheScope":"private","ttlMs":0}`))

		r.server(result(3, `{"tools":[{"name":"secret"}]}`)) // answered twice
		r.clientGets()
	})
}

func TestSchemasAreRefreshed(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"list_changed": func(r *rig) {
			r.server(notice(methodListChanged, "{}"))
			r.clientGets(notice(methodListChanged, "{}"))
		},
		"the client lists": func(r *rig) {
			r.client(request(9, methodList, "{}"))
			r.server(result(9, `{"tools":[]}`))
			r.clientGets("…")
		},
		"an unknown name": func(r *rig) {
			r.client(toolCall(9, "new"))
			r.clientGets("…not found…")
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, nil, func(r *rig) {
				r.client(toolCall(1, "pay"))
				r.lists = listsTools(costlyTools)
				change(r)
				r.client(toolCall(2, "pay"))
				r.clientGets(refused(2, "denied"))
			})
		})
	}
}

func TestAChangeDuringAListingIsNotLost(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.lists = func(value) string { return "" }
		r.client(toolCall(1, "echo"))
		id := member(r.serverGets("…tools/list…")[0], "id")
		r.lists = listsTools(costlyTools)
		r.server(notice(methodListChanged, "{}"), result(id, `{"tools":`+testTools+`}`))
		r.client(toolCall(2, "pay"))
		r.clientGets("…list_changed…", refused(2, "denied"))
	})
}

func TestAListIsKeptOnlyIfTheServerWillAnnounceAChange(t *testing.T) {
	for declared, listings := range map[string]int{`{}`: 2, `{"listChanged":false}`: 2, `{"listChanged":true}`: 1} {
		withRig(t, nil, func(r *rig) {
			r.client(request(0, methodInitialize, "{}"))
			r.server(result(0, `{"capabilities":{"tools":`+declared+`}}`))
			r.client(toolCall(1, "pay"))
			r.lists = listsTools(costlyTools)
			r.elapse(stdioListLife)
			if r.client(toolCall(2, "pay")); r.listings != listings {
				r.Errorf("with %s the proxy listed %d times, want %d", declared, r.listings, listings)
			}
			if listings == 2 {
				r.clientGets("…listChanged…", refused(2, "denied"))
			}
		})
	}
}

func TestACallWaitsForTheListOfABusyServer(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.client(toolCall(1, "echo"))
		r.lists = func(value) string { return "" }
		r.elapse(time.Second)
		r.client(toolCall(2, "echo"))
		id := member(r.serverGets(toolCall(1, "echo"), "…tools/list…")[1], "id")
		r.elapse(5 * listTimeout)
		r.server(result(1, "{}"), result(id, `{"tools":`+testTools+`}`))
		r.serverGets(toolCall(2, "echo"))
		r.server(result(2, "{}"))
		r.clientGets(result(1, "{}"), result(2, "{}"))

		r.elapse(time.Second)
		r.client(toolCall(3, "echo"))
		r.elapse(listTimeout)
		r.clientGets("…did not list…")
	})
}

func TestAModernListLivesAsLongAsTheServerSays(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.lists = func(params value) string {
			if string(params) != "{"+modernMeta+"}" {
				r.Errorf("listed with %s", params)
			}
			return `"result":{"ttlMs":5000,"tools":` + testTools + `}`
		}
		meta := strings.Replace(modernMeta, "{", `{"progressToken":1,`, 1)
		r.client(toolCall(1, "pay", meta))
		r.lists = listsTools(costlyTools)
		r.elapse(4 * time.Second)
		r.client(toolCall(2, "pay", meta))
		r.elapse(time.Second)
		r.client(toolCall(3, "pay", meta))
		r.clientGets(refused(3, "denied"))
	})
}

func TestTheProxysOwnListing(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.lists = func(value) string { return `"error":{"code":-32022,"message":"old","data":[1]}` }
		r.client(toolCall(1, "echo"))
		r.clientGets(`{"jsonrpc":"2.0","id":1,"error":{"code":-32022,"message":"callgate: the server would not list its tools: old","data":[1]}}`)

		r.lists = func(value) string { return `"result":{"tools":[],"nextCursor":"again"}` }
		r.client(toolCall(2, "echo"))
		r.clientGets("…not found…")

		r.lists = func(value) string { return "" }
		r.client(toolCall(3, "echo"))
		id := member(r.serverGets("…tools/list…")[0], "id")
		r.client(toolCall(4, "pay"))
		r.lists = func(params value) string {
			if params.Get("cursor").Is("2") {
				return listsTools(costlyTools)(nil)
			}
			return `"result":{"tools":[{"name":"echo"}],"nextCursor":"2"}`
		}
		r.client(cancelled(3))
		r.serverGets(notice(methodCancelled, `…"requestId":`+id+"}"))
		r.server(result(id, `{"tools":[]}`))
		r.clientGets(refused(4, "denied"))
	})
}

func (r *rig) reload() {
	r.proxy.guard.SetEvaluator(policyOf(r.T, testPolicy))
	r.settle()
}

func TestAReloadIsAnnouncedAfterInitialize(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.reload()
		r.initialize()
		r.reload()
		r.clientGets(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
	})
}

func TestAReloadIsAnnouncedToSubscribers(t *testing.T) {
	on := func(id string) string { return `"_meta":{"io.modelcontextprotocol/subscriptionId":` + id + `}` }
	withRig(t, nil, func(r *rig) {
		listen := func(id, wanted, agreed, told string) (serverID string) {
			r.client(request(id, methodListen, `{"notifications":`+wanted+`}`))
			serverID = member(r.serverGets("…listen…")[0], "id")
			r.reload()
			r.server(notice(methodAcknowledged, `{`+on(serverID)+`,"notifications":`+agreed+`}`))
			r.clientGets(notice(methodAcknowledged, `{`+on(id)+`,"notifications":`+told+`}`))
			return serverID
		}
		const tools, prompts = `{"toolsListChanged":true}`, `{"promptsListChanged":true}`
		r.client(request(0, methodDiscover, "{}"))
		r.server(result(0, `{"capabilities":{"tools":{"listChanged":false}}}`))
		r.serverGets("…")
		r.clientGets(result(0, `{"capabilities":{"tools":{"listChanged":true}}}`))
		listen("1", prompts, prompts, prompts)
		r.client(cancelled(1))
		r.serverGets(cancelled(1))

		// A server whose list never changes ends the subscription at once.
		r.server(result(listen("2.5", tools, "{}", tools), "{}"))
		r.reload()
		r.clientGets(notice(methodListChanged, "{"+on("2.5")+"}"))
		r.client(cancelled("2.5"))
		r.serverGets("…cancelled…")

		// And its acknowledgement may come second.
		r.client(request(4, methodListen, `{"notifications":`+tools+`}`))
		r.server(result(4, "{}"), notice(methodAcknowledged, `{`+on("4")+`,"notifications":{}}`))
		r.reload()
		r.clientGets(notice(methodAcknowledged, `{`+on("4")+`,"notifications":`+tools+`}`), notice(methodListChanged, "{"+on("4")+"}"))
		r.client(cancelled(4))
		r.serverGets("…listen…", cancelled(4))

		listen("3", tools, tools, tools)
		r.reload()
		r.server(result(3, "{}"))
		r.reload()
		r.clientGets(notice(methodListChanged, "{"+on("3")+"}"), result(3, "{}"))
	})
}
