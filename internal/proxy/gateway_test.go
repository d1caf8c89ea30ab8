package proxy

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

const withToken = `"_meta":{"progressToken":"p"}`

func modernWith(member string) string { return strings.Replace(modernMeta, "{", "{"+member+",", 1) }

func progress(token, n any) string {
	return notice(methodProgress, fmt.Sprintf(`{"progressToken":%s,"progress":%v}`, token, n))
}

func TestWhatTheGatewayRefusesNeverReachesTheServer(t *testing.T) {
	onBoth(t, func(w *web) {
		alice, call, modern := w.initialize("alice"), toolCall(1, "echo"), toolCall(1, "echo", modernMeta)
		for _, c := range []struct {
			status  int
			body    string
			headers []string
		}{
			{401, call, []string{"Authorization", ""}},
			{401, call, []string{"Authorization", "Bearer mallory"}},
			{401, call, []string{"Authorization", "Basic alice"}},
			{404, call, []string{"Authorization", "Bearer bob"}}, // the session is alice's
			{404, call, []string{mcp.HeaderSessionID, "invented"}},
			{403, call, []string{"Host", "evil.example"}},
			{403, call, []string{"Host", "localhost.evil.example:8080"}},
			{403, call, []string{"Origin", "https://evil.example"}},
			{403, call, []string{"Origin", "null"}},
			{415, call, []string{"Content-Type", "text/plain"}},
			{400, call + call, nil},
			{400, "", nil},
			{400, request(1, "Tools/Call", `{"name":"drop"}`)[1:], nil},
			{400, notice(methodCall, `{"name":"drop"}`), nil},
			{400, "[" + request(1, methodInitialize, "{}") + "]", nil},
			{400, call, []string{mcp.HeaderName, "drop"}},
			{400, "[" + call + "]", []string{mcp.HeaderMethod, "ping"}},
			{400, call, []string{mcp.HeaderProtocolVersion, "2026-07-28"}},
			{400, call, []string{mcp.HeaderProtocolVersion, "1999-01-01"}},
			{400, strings.Replace(modern, "clientCapabilities", "x", 1), nil},
			{400, request(1, "Tools/Call", "{"+modernMeta+"}"), nil},
			{400, modern, []string{mcp.HeaderName, "drop"}},
			{400, modern, []string{mcp.HeaderName, ""}},
			{400, modern, []string{mcp.HeaderMethod, "ping"}},
			{400, modern, []string{mcp.HeaderProtocolVersion, "2025-11-25"}},
			{400, toolCall(1, "pay", modernMeta, `"arguments":{"amount":1}`), []string{"Mcp-Param-Amount", "500"}},
			{400, toolCall(1, "pay", modernMeta), []string{"Mcp-Param-Amount", "500"}},
			{413, call + strings.Repeat(" ", maxMessage), nil},
		} {
			reply := alice.post(c.body, c.headers...)
			w.elapse(time.Second)
			reply.hasStatus(c.status).gets(`…"error":…callgate: …`)
			w.serverGets()
		}
		alice.post(toolCall(1, "secret", modernMeta), "Mcp-Param-Amount", "500").gets(`…-32602…not found…`)
		for _, method := range []string{http.MethodGet, http.MethodDelete} {
			alice.do(method, "", "Authorization", "Bearer bob").hasStatus(404)
			alice.do(method, "", mcp.HeaderSessionID, "").hasStatus(405)
		}
		for _, headers := range [][]string{{"Host", "gate.example", "Origin", "https://GATE.example"}, {"Host", "[::1]:1"}, {"Origin", "http://127.0.0.1:3000"}} {
			alice.post(toolCall(1, "drop"), headers...).gets(refused(1, "denied"))
		}
	})
}

func TestHostileBodiesNeverReachTheServer(t *testing.T) {
	onBoth(t, func(w *web) {
		alice := w.initialize("alice")
		for _, c := range hostile {
			alice.post(c.line).gets(c.answer)
		}
		alice.post(`{"method":"ping","params":` + "\n" + toolCall(1, "drop") + "\n}").hasStatus(202)
		if got := w.serverGets(`{"method":"ping"…`)[0]; got.header == nil && strings.Contains(string(got.value), "\n") {
			w.Errorf("the server got more than a line: %s", got.value)
		}
	})
}

func TestMessagesGoToTheClientThatTheyBelongTo(t *testing.T) {
	onBoth(t, func(w *web) {
		for _, c := range []struct {
			one, other *agent
			meta       string
		}{
			{w.initialize("alice"), w.initialize("alice"), withToken},
			{&agent{web: w, token: "bob"}, &agent{web: w, token: "bob"}, modernWith(`"progressToken":"p"`)},
		} {
			// Both use the same id and the same token.
			first := c.one.post(toolCall(1, "echo", c.meta))
			a := w.serverGets("…echo…")[0]
			second := c.other.post(toolCall(1, "echo", c.meta))
			b := w.serverGets("…echo…")[0]

			b.send(progress(b.Get("params", "_meta", "progressToken"), 2))
			second.gets(progress(`"p"`, 2))
			first.gets()
			a.send(progress(a.Get("params", "_meta", "progressToken"), 1))
			b.answer(`{"n":2}`)
			second.gets(result(1, `{"n":2}`))
			first.gets(progress(`"p"`, 1))
			a.answer(`{"n":1}`)
			first.gets(result(1, `{"n":1}`))
			first.hasEnded(true)
		}
	})
}

func TestAServersQuestionIsAnsweredInItsSession(t *testing.T) {
	onBoth(t, func(w *web) {
		alice, bob := w.initialize("alice"), w.initialize("bob")
		listening := bob.do(http.MethodGet, "")
		call := alice.post(toolCall(1, "echo"))
		a := w.serverGets("…echo…")[0]
		a.send(request(5, "sampling/createMessage", "{}"))
		call.gets(request(5, "sampling/createMessage", "{}"))
		listening.gets()

		a.send(request(6, "ping", "{}"))
		call.gets(request(6, "ping", "{}"))
		alice.post(result(6, "{}"))
		w.elapse(3*webTimeout - time.Second) // a person takes time
		alice.post(result(5, "{}")).hasStatus(202)
		w.serverGets(result(6, "{}"), result(5, "{}"))
		w.elapse(webTimeout / 2)
		a.answer("{}")
		call.gets(result(1, "{}"))
	})
}

func TestAQuestionIsAnsweredOnlyInItsSession(t *testing.T) {
	onBoth(t, func(w *web) {
		alice, other := w.initialize("alice"), w.initialize("alice")
		call := alice.post(toolCall(1, "ask"))
		answer := result(member(call.gets("…elicitation/create…")[0], "id"), yes)
		other.post(answer)
		w.serverGets(answer) // which is the other session's, and takes it for noise
		alice.post(answer)
		w.serverGets(toolCall(1, "ask"))
	})
}

func TestAReloadReachesAStreamThatOpensLater(t *testing.T) {
	onBoth(t, func(w *web) {
		alice := w.initialize("alice")
		w.guard.SetEvaluator(policyOf(w.T, testPolicy))
		first := alice.do(http.MethodGet, "")
		first.gets("…tools/list_changed…")
		second := alice.do(http.MethodGet, "")
		first.hasEnded(true)
		w.guard.SetEvaluator(policyOf(w.T, testPolicy))
		second.gets("…tools/list_changed…")
	})
}

func TestCancellingOverHTTP(t *testing.T) {
	onBoth(t, func(w *web) {
		alice := w.initialize("alice")
		call := alice.post(toolCall(1, "slow"))
		w.serverGets("…slow…")
		alice.post(cancelled(1))
		w.elapse(orderTimeout)
		call.gets()
		call.hasEnded(true)
		w.serverGets(cancelled(1))
		w.wantEvents("slow allowed interrupted")

		// In a session a disconnection is no cancellation.
		call = alice.post(toolCall(2, "slow"))
		a := w.serverGets("…slow…")[0]
		call.hangUp()
		w.serverGets()
		a.answer("{}")
		w.wantEvents("slow allowed ok")

		// Without one nothing else is, since the id may be another client's.
		modern := &agent{web: w, token: "alice"}
		call = modern.post(toolCall(3, "slow", modernMeta))
		a = w.serverGets("…slow…")[0]
		modern.post(cancelled(3), mcp.HeaderProtocolVersion, "2026-07-28").hasStatus(202)
		w.serverGets()
		call.hangUp()
		if a.header == nil {
			w.serverGets(`…cancelled…"requestId":3…`)
		} else {
			w.serverGets()
			<-a.ctx.Done()
		}
		w.wantEvents("slow allowed interrupted")
	})
}

func TestSessionsEndAndAreBounded(t *testing.T) {
	onBoth(t, func(w *web) {
		deleted, idle, listening := w.initialize("alice"), w.initialize("alice"), w.initialize("alice")
		stream := listening.do(http.MethodGet, "")
		idle.post(request(0, methodInitialize, "{}")).hasStatus(429).gets("…at most 3 sessions…")
		w.initialize("bob").do(http.MethodDelete, "").hasStatus(204)
		w.wantSessions(4, 1)

		call := deleted.post(toolCall(1, "echo"))
		w.serverGets("…echo…")
		deleted.do(http.MethodDelete, "").hasStatus(204)
		call.gets("…the session has ended…")
		deleted.post(toolCall(1, "echo")).hasStatus(404)
		w.wantSessions(4, 2)

		w.elapse(evictableAfter)
		newer, _ := w.initialize("alice"), w.initialize("alice")
		idle.post(toolCall(1, "echo")).hasStatus(404)
		w.wantSessions(6, 3)

		w.elapse(webIdle)
		newer.post(toolCall(1, "echo")).hasStatus(404)
		w.wantSessions(6, 5)
		stream.hasEnded(false)
		stream.hangUp()
		w.elapse(webIdle + time.Second)
		w.wantSessions(6, 6)
	})
}

func TestRevokingEndsStreamsAndCalls(t *testing.T) {
	onBoth(t, func(w *web) {
		alice, bob := w.initialize("alice"), w.initialize("bob")
		others := bob.do(http.MethodGet, "")
		open := []*reply{
			alice.do(http.MethodGet, ""), alice.post(toolCall(1, "ask")), alice.post(toolCall(2, "echo")), alice.post(request(3, "ping", "{}")),
			alice.post(request(4, methodListen, "{"+modernMeta+"}")),
		}
		w.serverGets("…echo…", "…ping…", "…listen…")
		unread := sendUnread(alice, 1, withToken)[0]
		w.revoke["alice"]()
		for _, r := range open {
			r.hasEnded(true)
		}
		w.elapse(time.Second)
		unread.read()
		unread.hasEnded(true)
		if len(unread.messages) > 0 && strings.HasSuffix(unread.messages[0], "}") {
			w.Error("a response was finished after the revocation")
		}
		alice.post(toolCall(1, "echo")).hasStatus(401)
		others.hasEnded(false)
	})
}

func TestDraining(t *testing.T) {
	onBoth(t, func(w *web) {
		alice := w.initialize("alice")
		stream, listen, call := alice.do(http.MethodGet, ""), alice.post(request(4, methodListen, "{"+modernMeta+"}")), alice.post(toolCall(1, "ask"))
		question := member(call.gets("…elicitation…")[0], "id")
		w.serverGets("…listen…")
		drained, done := context.WithCancel(w.Context())
		go func() {
			w.gateway.Drain(w.Context())
			done()
		}()
		stream.hasEnded(true)
		listen.gets(result(4, "…"))
		alice.post(toolCall(2, "echo")).hasStatus(503)
		alice.post(result(question, yes)).hasStatus(202)
		a := w.serverGets(toolCall(1, "ask"))[0]
		if drained.Err() != nil {
			w.Fatal("it did not wait for the call")
		}
		a.answer("{}")
		call.gets(result(1, "{}"))
		<-drained.Done()
	})
}

func TestAGrantsOpenRequestsAreBounded(t *testing.T) {
	withWeb(t, false, func(w *web) {
		alice, other := w.initialize("alice"), w.initialize("alice")
		var pings []string
		for id := range maxGrantRequests {
			pings = append(pings, request(id, "ping", "{}"))
		}
		alice.post("[" + strings.Join(pings, ",") + "]")
		w.serverGets(pings...)
		other.post(toolCall(1, "drop")).hasStatus(429).gets("…at most 2000 requests…")
		w.initialize("bob").post(toolCall(1, "drop")).gets(refused(1, "denied"))
		alice.post(cancelled(1)).hasStatus(202)

		alice.do(http.MethodDelete, "")
		other.post(toolCall(1, "drop")).gets(refused(1, "denied"))
		grant := w.gateway.Authenticate("alice")
		hog := &usage{grant: grant}
		defer hog.release()
		_ = hog.addBytes(maxGrantBytes - 1<<20)
		large := other.post(toolCall(1, "drop") + strings.Repeat(" ", 2<<20))
		w.elapse(time.Second)
		large.hasStatus(429).gets("…256 MiB…")
	})
}

// sendUnread makes calls whose large answers the agent does not read.
func sendUnread(a *agent, n int, meta string) (replies []*reply) {
	a.deaf = true
	defer func() { a.deaf = false }()
	for id := range n {
		replies = append(replies, a.post(toolCall(100+id, "echo", meta)))
	}
	text := `{"text":"` + strings.Repeat("x", 1<<20) + `"}`
	for _, arrival := range a.serverGets(slices.Repeat([]string{"…echo…"}, n)...) {
		arrival.answer(text)
	}
	a.elapse(orderTimeout)
	return replies
}

func TestAClientThatStopsReadingSlowsOnlyItself(t *testing.T) {
	onBoth(t, func(w *web) {
		alice, other := w.initialize("alice"), w.initialize("alice")
		replies := sendUnread(alice, 40, withToken)
		unread := w.gateway.Authenticate("alice").find(alice.session).r.unread
		unread.mu.Lock()
		if held := unread.whole + unread.partial; held < maxBacklog || held > 2*maxBacklog+2<<20 {
			w.Errorf("the proxy holds %d MiB", held>>20)
		}
		unread.mu.Unlock()

		call := other.post(toolCall(1, "echo"))
		w.serverGets("…echo…")[0].answer("{}")
		call.gets(result(1, "{}"))

		w.elapse(writeTimeout / 2)
		for _, r := range replies {
			r.read()
		}
		for id, r := range replies {
			r.gets(result(100+id, `{"text":"xxx…"}`))
		}
	})
}

func TestWithoutSessionsAClientThatStopsReadingIsDropped(t *testing.T) {
	onBoth(t, func(w *web) {
		bob := &agent{web: w, token: "bob"}
		sendUnread(bob, 40, modernMeta)
		call := bob.post(toolCall(1, "echo", modernMeta))
		w.elapse(2 * stallTimeout)
		w.serverGets("…echo…")[0].answer(`{"text":"` + strings.Repeat("y", 1<<20) + `"}`)
		w.elapse(2 * stallTimeout)
		call.gets(result(1, `{"text":"yyy…"}`))
	})
}

func TestATaskIsKnownOnlyWhereItWasMade(t *testing.T) {
	onBoth(t, func(w *web) {
		alice, bob := w.initialize("alice"), w.initialize("bob")
		const status = `{"taskId":"t","status":"working","pollInterval":60000}`
		alice.post(toolCall(1, "echo", `"task":{}`))
		w.serverGets("…echo…")[0].answer(`{"task":` + status + `}`)
		for _, method := range []string{methodTaskGet, methodTaskResult, methodTaskCancel} {
			bob.post(request(2, method, `{"taskId":"t"}`)).gets("…-32602…not known…")
		}
		w.serverGets()
		for agent, want := range map[*agent]string{alice: status, bob: ""} {
			list := agent.post(request(3, methodTaskList, "{}"))
			w.serverGets("…tasks/list…")[0].answer(`{"tasks":[` + status + `]}`)
			list.gets(result(3, `{"tasks":[`+want+`]}`))
		}
	})
}

func TestSubscribersWhoShareAProcessEachHearOnce(t *testing.T) {
	withWeb(t, false, func(w *web) {
		w.guard.SetEvaluator(policyOf(w.T, `{"version": "1", "default": "allow"}`))
		on := func(id value) string { return `"_meta":{"io.modelcontextprotocol/subscriptionId":` + string(id) + `}` }
		listen := func(filter string) (*reply, *arrival) {
			stream := (&agent{web: w, token: "bob"}).post(request(1, methodListen, `{"notifications":`+filter+","+modernMeta+"}"))
			a := w.serverGets("…listen…")[0]
			a.send(notice(methodAcknowledged, "{"+on(a.Get("id"))+`,"notifications":`+filter+"}"))
			stream.gets("…acknowledged…")
			return stream, a
		}
		first, a := listen(`{"toolsListChanged":true,"resourceSubscriptions":["doc://a"]}`)
		second, b := listen(`{"toolsListChanged":true}`)
		changed := notice(methodListChanged, "{"+on(value("1"))+"}")

		a.send(notice(methodListChanged, "{"+on(a.Get("id"))+"}"))
		a.send(notice(methodListChanged, "{"+on(b.Get("id"))+"}"))
		a.send(notice(methodUpdated, `{"uri":"doc://a"}`))
		first.gets(changed, "…doc://a…")
		second.gets(changed)

		second.hangUp()
		w.serverGets()
		a.send(notice(methodListChanged, "{"+on(b.Get("id"))+"}"))
		first.gets(changed)
		first.hangUp()
		w.serverGets("…cancelled…", "…cancelled…")
	})
}
