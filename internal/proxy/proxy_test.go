package proxy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestEverythingElsePassesUnchanged(t *testing.T) {
	big := strings.Repeat(`é\"\\`, 1<<20)
	withRig(t, nil, func(r *rig) {
		for _, step := range []struct{ client, server string }{
			{client: `{ "id": "a", "method": "logging/setLevel", "jsonrpc": "2.0", "x": [1.0, 1e400, "<\u00e9>"] }`},
			{server: `{"result": {"n": 9007199254740993},  "jsonrpc": "2.0", "id": "a"}`},
			{client: request(1, "resources/unsubscribe", `{"a":1,"a":2}`)},
			{server: result(1, `{"tools":[{"name":"secret"}]}`)},
			{client: `{"jsonrpc":"2.0","id":2,"method":"tools/call", "params":{"arguments": {"n": 1.50, "big":"` + big + `"}, "name":"echo", "_meta":{"progressToken":1}}}`},
			{server: notice("notifications/progress", `{"progressToken":1,"progress":0.5}`)},
			{server: request(2, "sampling/createMessage", `{}`)}, // the server's ids are its own
			{client: result(2, `{"role":"assistant"}`)},
			{server: result(2, `{"big": "`+big+`"}`)},
			{client: request(3, "ping", `{}`)},
			{client: notice(methodCancelled, `{ "requestId": 3, "reason": "bored" }`)},
			{client: cancelled(99)},
			{server: cancelled(2)},
			{client: `{"jsonrpc":"2.0","method":"notifications/initialized"}`},
		} {
			if step.client != "" {
				r.client(step.client)
				r.serverGets(step.client)
			} else {
				r.server(step.server)
				r.clientGets(step.server)
			}
		}
		r.clientGets()
	})
}

// hostile are lines that must not reach the server, and what the client hears.
var hostile = []struct{ line, answer string }{
	{`nonsense`, `…"id":null…-32700…`},
	{toolCall(1, "echo") + toolCall(2, "drop"), `…-32700…`},
	{toolCall(1, "echo") + "\r" + toolCall(2, "drop"), `…-32700…`},
	{`{"id":1,"method":"ping",/**/"x":1}`, `…-32700…`},
	{"{\"id\":1,\"method\":\"tools/\xffcall\"}", `…-32700…`},
	{strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000), `…-32700…`},
	{`42`, `…-32600…must be an object…`},
	{`{}`, `…-32600…needs a method…`},
	{`[]`, `…-32600…empty…`},
	{`[[` + toolCall(1, "drop") + `]]`, `[…-32600…]`},
	{`{"method":"tools/call","params":{"name":"drop"}}`, `…"id":null…needs an id…`},
	{`{"method":"tools/list","id":null}`, `…needs an id…`},
	{toolCall(`{}`, "drop"), `…"id":null…string or a number…`},
	{`{"id":1,"method":"tools/call","method":"ping","params":{"name":"drop"}}`, `…"id":1…\"method\" stands twice…`},
	{`{"id":1,"method":"ping","m\u0065thod":"tools/call","params":{"name":"drop"}}`, `…stands twice…`},
	{`{"id":1,"method":"ping","METHOD":"tools/call","params":{"name":"drop"}}`, `…taken for \"method\"…`},
	{`{"id":1,"result":{},"Method":"tools/call","params":{"name":"drop"}}`, `…"id":null…taken for…`},
	{`{"id":1,"result":{},"method":"tools/call","params":{"name":"drop"}}`, refused(1, "denied")},
	{`{"id":1,"method\u0000x":"tools/call","method":"ping","params":{"name":"drop"}}`, `…taken for…`},
	{`{"id":1,"method":"tools/call","params":{"name":"echo"},"paramſ":{"name":"drop"}}`, `…taken for \"params\"…`},
	{`{"id":1,"ıd":2,"method":"tools/list"}`, `…taken for \"id\"…`},
	{`{"id":1,"method":["tools/call"],"result":1,"params":{"name":"drop"}}`, `…-32600…`},
	{request(1, "Tools/Call", `{"name":"drop"}`), `…taken for tools/call…`},
	{request(1, " tools/list", `{}`), `…taken for tools/list…`},
	{`{"id":1,"method":"tools/call\u0000x","params":{"name":"drop"}}`, `…taken for tools/call…`},
	{`{"id":1,"method":"tools\/c\u0061ll","params":{"name":"drop"}}`, refused(1, "denied")},
	{toolCall(1, "drop", `"name":"echo"`), `…-32602…stands twice…`},
	{toolCall(1, "echo", `"Name":"drop"`), `…-32602…taken for…`},
	{toolCall(1, "pay", `"arguments":{"amount":1}`, `"Arguments":{"amount":500}`), `…-32602…`},
	{toolCall(1, "pay", `"arguments":{"amount":500,"amount":1}`), refused(1, "denied")},
	{toolCall(1, "pay", `"arguments":{"Amount":500}`), refused(1, "denied")},
	{toolCall(1, "echo", `"arguments":"{}"`), refused(1, "denied")},
	{toolCall(1, "echo", `"requestState":7`), `…-32602…`},
	{toolCall(1, "ECHO"), `…-32602…not found…`},
	{request(1, methodCall, `["drop"]`), `…-32602…`},
	{request(1, methodCall, `{"name":["drop"]}`), `…-32602…`},
}

func TestHostileLinesAreAnsweredAndNeverForwarded(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		for _, c := range hostile {
			r.client(c.line)
			r.serverGets()
			r.clientGets(c.answer)
		}
	})
}

func TestOneMessageIsOneLineToEveryServer(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.client(`{"method":"ping","params":` + "\r" + toolCall(1, "drop") + "\r}")
		r.serverGets(`{"method":"ping","params": ` + toolCall(1, "drop") + " }")
		r.client(toolCall(2, "echo", "\"arguments\":{\"a\":\"\u0085\u2028\u2029\"}"))
		r.serverGets(toolCall(2, "echo", `"arguments":{"a":"\u0085\u2028\u2029"}`))
		r.client("\ufeff"+request(3, "ping", "{}")+"\r", "", " \r")
		r.serverGets(request(3, "ping", "{}"))
		r.clientGets()
	})
}

func TestBatch(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.client("[" + strings.Join([]string{notice("ping", "{}"), request(1, methodList, "{}"), request(4, "ping", "{}"), toolCall(2, "drop"), toolCall(3, "echo")}, " , ") + "]")
		r.serverGets(notice("ping", "{}"), request(1, methodList, "{}"), request(4, "ping", "{}"), toolCall(3, "echo"))
		r.server("[" + result(1, `{"tools":[{"name":"secret"}]}`) + "," + result(3, "{}") + "]")
		r.clientGets()
		r.client(cancelled(4))
		r.clientGets("[" + refused(2, "denied") + "," + result(1, `{"tools":[]}`) + "," + result(3, "{}") + "]")

		r.client("[" + notice("ping", "{}") + "]")
		r.clientGets()
		r.client("[" + strings.Repeat("1,", maxOpen) + "1]")
		r.clientGets(`{…at most 10000…}`)
	})
}

func TestAnIDInUseGetsAStandIn(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.client(request(1, "ping", "{}"), request(1, methodList, "{}"))
		r.client(toolCall(`"1"`, "once"))
		r.serverGets(request(1, "ping", "{}"), toolCall(`1000000…`, "once"))
		r.clientGets(`{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"echo"},{"name":"drop"}…`)

		// The ping's failure is not the call's, and earns no refund.
		r.server(failure(1, -1, "no"))
		r.clientGets(failure(1, -1, "no"))
		r.client(toolCall(2, "once"))
		r.clientGets(refused(2, "limited"))
	})
}

func TestALateAnswerIsNotTakenForTheNextRequests(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.client(request(1, methodList, "{}"), cancelled(1), request(1, "ping", "{}"))
		ping := r.serverGets(`…tools/list…`, cancelled(1), `…"id":1000000…ping…`)[2]
		r.server(result(1, `{"tools":[{"name":"secret"}]}`), result(member(ping, "id"), "{}"))
		r.clientGets(result(1, "{}"))
	})
}

func TestIDsComeBackAsTheyWereWritten(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		for _, id := range []string{"9007199254740993", "1.0", "-0", "1e400", `""`, `"\ud800"`, "1000000001"} {
			r.client(toolCall(id, "echo"))
			r.server(result(member(r.serverGets("…echo…")[0], "id"), "{}"))
			r.clientGets(result(id, "{}"))

			r.client(toolCall(id, "echo"))
			sent := member(r.serverGets("…echo…")[0], "id")
			r.client(cancelled(id))
			r.serverGets(cancelled(sent))
		}
	})
}

func TestOnlyProtocolReachesTheClient(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		noise := []string{"Listening...", `{"level":"info","method":"GET"}`, "42", "[INFO] a, b", `{'id': 1, 'result': 2}`, `{"id": 1} done`}
		r.server(noise...)
		r.clientGets()
		r.match("log", r.stray.take(), noise)
	})
}

func TestMessageSizeIsBounded(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		for _, size := range []int{maxMessage + 1, maxMessage + 3*bufferSize} {
			r.client(strings.Repeat(" ", size-2)+"{}", request(size, "ping", "{}"))
			r.clientGets(`…at most 64 MiB…`)
			r.serverGets(request(size, "ping", "{}"))
		}
		r.server(strings.Repeat("x", maxMessage+1))
		if err := <-r.relayed; !errors.Is(err, errTooLong) {
			r.Fatal(err)
		}
		r.clientGets(`…the server ended…`, `…the server ended…`)
	})
}

func TestOpenRequestsAreBounded(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		var lines []string
		for id := range maxOpen + 1 {
			lines = append(lines, request(id, "ping", "{}"))
		}
		r.client(lines...)
		r.serverGets(lines[:maxOpen]...)
		r.clientGets(fmt.Sprintf(`…"id":%d,…at most…`, maxOpen))
	})
}

func TestWhatIsOpenWhenTheServerEndsGetsAnError(t *testing.T) {
	for _, line := range []string{toolCall(1, "once"), toolCall(1, "ask"), request(1, "ping", "{}"), "[" + toolCall(1, "echo") + "]"} {
		withRig(t, nil, func(r *rig) {
			r.initialize()
			r.client(line)
			r.toClient.take()
			r.endServer()
			want := failure(1, -32603, "callgate: the server ended before it answered")
			if got := strings.Join(r.toClient.take(), "\n"); strings.Count(got, want) != 1 {
				r.Errorf("after %s the client got %s", line, got)
			}
			for _, e := range r.events {
				if len(e.Refunded) > 0 {
					r.Error("a call that may have run was refunded")
				}
			}
		})
	}
}

func TestAFailureJustBeforeTheServerEndsIsNoInterruption(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		const calls = 200
		var answers strings.Builder
		for id := range calls {
			r.client(toolCall(id, "echo"))
			fmt.Fprintln(&answers, failure(id, -32050, "busy"))
		}
		fmt.Fprint(r.fromServer, answers.String())
		r.endServer()
		r.wantEvents(slices.Repeat([]string{"echo allowed failed"}, calls)...)
	})
}

func TestCallsBeforeTheEndOfInputStillRun(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.initialize()
		fmt.Fprint(r.fromClient, toolCall(1, "echo"), "\n", toolCall(2, "ask")) // no last newline
		r.fromClient.Close()
		r.settle()
		r.serverGets(toolCall(1, "echo"))
		r.clientGets(refused(2, "unapproved"))
		if !r.toServer.isClosed() {
			r.Error("the server's input is still open")
		}
		r.server(result(1, "{}"))
		r.clientGets(result(1, "{}"))
	})
}

func TestASilentServerCannotHoldItsInputOpen(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.lists = func(value) string { return "" }
		r.client(toolCall(1, "echo"))
		r.fromClient.Close()
		r.elapse(drainTimeout)
		if !r.toServer.isClosed() {
			r.Error("the server's input is still open")
		}
	})
}
