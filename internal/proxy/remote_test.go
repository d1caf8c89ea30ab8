package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

func TestTheServerGetsOnlyTheProxysHeaders(t *testing.T) {
	withWeb(t, true, func(w *web) {
		alice := w.initialize("alice")
		alice.post(toolCall(1, "echo"), "Cookie", "a=b", "X-Forwarded-For", "10.0.0.1", "Mcp-Param-Other", "x")
		alice.post(toolCall(1, "pay", modernMeta), "Mcp-Param-Other", "x")
		for i, a := range w.serverGets("…echo…", `…"amount":7…`) {
			a.header.Del("Content-Length")
			a.header.Del("User-Agent")
			want := "map[Accept:[application/json, text/event-stream] Authorization:[Bearer hunter2] Content-Type:[application/json] " + []string{
				"Mcp-Protocol-Version:[2025-11-25] Mcp-Session-Id:[upstream-1]]",
				"Mcp-Method:[tools/call] Mcp-Name:[pay] Mcp-Param-Amount:[7] Mcp-Protocol-Version:[2026-07-28]]",
			}[i]
			if got := fmt.Sprint(a.header); got != want {
				w.Errorf("the server got\n%s, want\n%s", got, want)
			}
		}
	})
}

func TestOnlyARequestLeavesItsConnectionToOthers(t *testing.T) {
	withWeb(t, true, func(w *web) {
		var kinds sync.Map
		w.intercept = func(_ http.ResponseWriter, req *http.Request, m value) bool {
			kind := cmp.Or(m.Get("method").Unquote(), req.Method)
			kinds.Store(kind, true)
			if isRequest := !m.Get("id").Missing(); req.Close == isRequest {
				w.Errorf("%s: closes its connection: %v", kind, req.Close)
			}
			return false
		}
		w.initialize("alice").post(toolCall(1, "echo"))
		w.serverGets("…echo…")
		for _, kind := range []string{methodInitialized, http.MethodGet, methodCall} {
			if _, ok := kinds.Load(kind); !ok {
				w.Errorf("the server got no %s", kind)
			}
		}
	})
}

func TestAFailingServerGivesAClearErrorAndGetsTheCallOnce(t *testing.T) {
	answers := func(status int, headers ...string) http.HandlerFunc {
		return func(out http.ResponseWriter, _ *http.Request) {
			for ; len(headers) > 0; headers = headers[2:] {
				out.Header().Set(headers[0], headers[1])
			}
			out.WriteHeader(status)
			fmt.Fprint(out, "hunter2 is no good")
		}
	}
	const refunded, charged = "once allowed failed", "once allowed interrupted"
	for name, c := range map[string]struct {
		server       http.HandlerFunc
		words, event string
	}{
		"401":            {answers(401), "401 Unauthorized…credentials", refunded},
		"404":            {answers(404), "404 Not Found", refunded},
		"429":            {answers(429, "Retry-After", "7"), "429…retry in 7 s", refunded},
		"500":            {answers(500), "500…may have run", charged},
		"503":            {answers(503), "503", charged},
		"202":            {answers(202), "neither JSON", charged},
		"a web page":     {answers(200, "Content-Type", "text/html"), "neither JSON", charged},
		"no answer":      {answers(200, "Content-Type", typeEvents), "without an answer", charged},
		"another origin": {answers(307, "Location", "http://server:81/mcp"), "another origin", charged},
		"to a GET":       {answers(302, "Location", "/login"), "302", charged},
		"hangs up":       {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "may have run", charged},
		"silent":         {func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }, "nothing for 1m30s", charged},
		"only comments": {func(out http.ResponseWriter, req *http.Request) {
			out.Header().Set("Content-Type", typeEvents)
			for sleep(req.Context(), time.Second) == nil {
				fmt.Fprint(out, ":\n\n")
				out.(http.Flusher).Flush()
			}
		}, "nothing for 1m30s", charged},
		"too long": {func(out http.ResponseWriter, _ *http.Request) {
			out.Header().Set("Content-Type", typeJSON)
			out.Header().Set("Content-Length", fmt.Sprint(maxMessage+1))
		}, "64 MiB", charged},
	} {
		t.Run(name, func(t *testing.T) {
			withWeb(t, true, func(w *web) {
				var calls atomic.Int32
				w.intercept = func(out http.ResponseWriter, req *http.Request, m value) bool {
					isCall := m.Get("method").Is(methodCall)
					if isCall {
						calls.Add(1)
						c.server(out, req)
					}
					return isCall
				}
				call := (&agent{web: w, token: "alice"}).post(toolCall(1, "once", modernMeta))
				w.elapse(webTimeout + time.Second)
				got := call.hasStatus(cmp.Or(map[string]int{"404": 400}[name], 200)).gets(failure(1, -32603, "callgate: …"+c.words+"…"))[0]
				if calls.Load() != 1 || strings.Contains(got, "hunter2") {
					w.Errorf("the server got %d calls, and the client %s", calls.Load(), got)
				}
				w.wantEvents(c.event)
			})
		})
	}
}

func TestAServerThatIsDownOrSilentFailsEveryRequestInTime(t *testing.T) {
	for words, dial := range map[string]func(context.Context, string, string) (net.Conn, error){
		"cannot be reached": func(context.Context, string, string) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
		},
		"nothing for 20s": func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go io.Copy(io.Discard, far) //nolint:errcheck // it ends with the connection
			return near, nil
		},
	} {
		withWeb(t, true, func(w *web) {
			w.config.Server.(*endpoint).client.Transport.(*http.Transport).DialContext = dial
			alice := &agent{web: w, token: "alice"}
			replies := []*reply{alice.post(request(1, methodInitialize, "{}"))}
			for range 5 {
				replies = append(replies, alice.post(toolCall(1, "echo", modernMeta)))
			}
			w.elapse(briefTimeout + time.Second)
			for _, r := range replies {
				if got := r.gets(failure(1, -32603, "…"+words+"…"))[0]; strings.Contains(got, "hunter2") {
					w.Errorf("the client got %s", got)
				}
			}
			if id := replies[0].header.Get(mcp.HeaderSessionID); id != "" && w.gateway.Authenticate("alice").find(id) != nil {
				w.Error("a failed initialize left a session")
			}
		})
	}
}

func TestProgressKeepsACallAlive(t *testing.T) {
	withWeb(t, true, func(w *web) {
		call := w.initialize("alice").post(toolCall(1, "echo", withToken))
		a := w.serverGets("…echo…")[0]
		for n := range 3 {
			w.elapse(webTimeout - time.Second)
			a.send(progress(`"p"`, n))
			call.gets(progress(`"p"`, n))
		}
		w.elapse(webTimeout)
		call.gets("…--timeout…")
		w.serverGets(`…cancelled…"requestId":1…`)
	})
}

func TestOnlyAnOpenQuestionSuspendsTheTimeout(t *testing.T) {
	for _, lines := range [][]string{{request(5, "ping", "{}")}, {request(5, methodElicit, "{}"), cancelled(5)}} {
		withWeb(t, true, func(w *web) {
			call := w.initialize("alice").post(toolCall(1, "echo"))
			a := w.serverGets("…echo…")[0]
			for _, line := range lines {
				a.send(line)
				call.gets(line)
			}
			w.elapse(webTimeout)
			call.gets("…--timeout…")
		})
	}
}

func TestOtherWaysThatAServerMayAnswer(t *testing.T) {
	withWeb(t, true, func(w *web) {
		alice := w.initialize("alice")
		w.intercept = func(out http.ResponseWriter, req *http.Request, m value) bool {
			out.Header().Set("Content-Type", typeEvents)
			switch id := string(m.Get("id")); {
			case id == "1" && req.URL.Path == "/mcp":
				http.Redirect(out, req, "/mcp/", http.StatusTemporaryRedirect)
			case id == "1":
				out.Header().Set("Content-Type", "Application/JSON; charset=utf-8")
				fmt.Fprint(out, "\ufeff{\r\n\"jsonrpc\":\"2.0\",\n\"id\":1,\"result\":{}}\n")
			case id == "2":
				fmt.Fprint(out, "id: e1\nretry: 10\ndata:\n\n")
			case req.Header.Get(mcp.HeaderLastEventID) == "e1":
				fmt.Fprintf(out, "data: %s\n\ndata: %s\n\n", result(9, "{}"), result(2, "{}"))
			case id == "3":
				out.WriteHeader(http.StatusBadRequest)
				fmt.Fprint(out, failure("null", -32022, "too new"))
			default:
				return false
			}
			return true
		}
		other := alice.post(request(9, "ping", "{}"))
		alice.post(toolCall(1, "echo")).gets(`{  "jsonrpc":"2.0", "id":1,"result":{}}`)
		resumed := alice.post(toolCall(2, "echo"))
		w.elapse(minReconnect)
		resumed.gets(result(2, "{}"))
		other.gets()
		alice.post(request(3, "ping", "{"+modernMeta+"}")).hasStatus(400).gets(failure(3, -32022, "too new"))
	})
}

func endsFirstSession(out http.ResponseWriter, req *http.Request, m value) bool {
	ended := req.Header.Get(mcp.HeaderSessionID) == "upstream-1" && m.Get("method").Is(methodCall)
	if ended {
		out.WriteHeader(http.StatusNotFound)
	}
	return ended
}

func TestASessionThatTheServerEndsIsEndedForTheClient(t *testing.T) {
	withWeb(t, true, func(w *web) {
		w.intercept = endsFirstSession
		alice := w.initialize("alice")
		stream := alice.do(http.MethodGet, "")
		alice.post(toolCall(1, "echo")).hasStatus(404).gets("…ended the session…")
		stream.hasEnded(true)
		alice.post(toolCall(2, "echo")).hasStatus(404)
	})
}

func TestACallThatIsRunningWhenItsSessionEndsStaysCharged(t *testing.T) {
	withWeb(t, true, func(w *web) {
		w.intercept = func(out http.ResponseWriter, req *http.Request, m value) bool {
			return m.Get("params", "name").Is("echo") && endsFirstSession(out, req, m)
		}
		alice := w.initialize("alice")
		running := alice.post(toolCall(1, "once"))
		w.serverGets("…once…")
		alice.post(toolCall(2, "echo")).hasStatus(404).gets("…was not run…")
		running.hasStatus(200).gets("…may have run…") // After a 404, a client may send it again.
		w.initialize("alice").post(toolCall(3, "once")).gets(refused(3, "limited"))
	})
}

func TestStreamsOfCommentsDoNotHoldUpLargeResponses(t *testing.T) {
	withWeb(t, true, func(w *web) {
		w.intercept = func(out http.ResponseWriter, req *http.Request, m value) bool {
			if !m.Get("method").Is(methodListen) {
				return false
			}
			out.Header().Set("Content-Type", typeEvents)
			fmt.Fprint(out, strings.Repeat(": keep-alive\n", smallMessage))
			out.(http.Flusher).Flush()
			<-req.Context().Done()
			return true
		}
		bob := &agent{web: w, token: "bob"}
		bob.post(request(1, methodListen, "{"+modernMeta+"}"))
		if held := w.gateway.unread.held(); held != 0 {
			w.Errorf("the comments count as %d bytes", held)
		}
		call := bob.post(toolCall(99, "echo", modernMeta))
		w.serverGets("…echo…")[0].answer(`{"text":"` + strings.Repeat("x", 4*smallMessage) + `"}`)
		call.gets(result(99, `{"text":"xxx…"}`))
	})
}

// Go's HTTP/2 client repeats any request whose stream the server resets with PROTOCOL_ERROR.
func TestACallIsNotSentAgainAfterAnHTTP2Reset(t *testing.T) {
	const data, reset, settings = 0, 3, 4 // the types of frames
	var calls atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		calls.Add(1)
		panic(http.ErrAbortHandler)
	}))
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
		_, _ = io.CopyN(io.Discard, conn, 24) // the client's preface
		_, err := conn.Write([]byte{0, 0, 0, settings, 0, 0, 0, 0, 0})
		for header := make([]byte, 9); err == nil && calls.Load() < 2; {
			if _, err := io.ReadFull(conn, header); err != nil {
				return
			}
			_, err = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(header)>>8))
			if err == nil && header[3] == data {
				calls.Add(1)
				_, err = conn.Write(slices.Concat([]byte{0, 0, 4, reset, 0}, header[5:], []byte{0, 0, 0, 1}))
			}
		}
	}}
	server.StartTLS()
	defer server.Close()

	upstream, _ := URL(server.URL, nil, time.Minute)
	client := upstream.(*endpoint).client
	defer client.CloseIdleConnections()
	client.Transport.(*http.Transport).TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	if resp, err := client.Post(server.URL, typeJSON, strings.NewReader(toolCall(1, "once"))); err == nil {
		resp.Body.Close()
	}
	if calls.Load() != 1 {
		t.Errorf("the server got the call %d times", calls.Load())
	}
}

func TestAClientOnStdioBeforeAURL(t *testing.T) {
	withWeb(t, true, func(w *web) {
		w.intercept = endsFirstSession
		in, client := io.Pipe()
		r, served := &rig{T: w.T}, make(chan error)
		go func() { served <- Serve(w.Context(), w.guard, w.config, in, &r.toClient) }()

		// All of this is written before the server has given a session.
		fmt.Fprintf(client, "%s\n%s\n%s\n", request(0, methodInitialize, "{}"), notice(methodInitialized, "{}"), toolCall(1, "once"))
		w.serverGets()
		r.clientGets(result(0, "…"), "…ended the session…")

		// The proxy starts another session, and the call that did not run has cost nothing.
		fmt.Fprintf(client, "%s\n%s\n", cancelled(77), toolCall(2, "once"))
		client.Close()
		a := w.serverGets(toolCall(2, "once"))[0]
		if got := a.header.Get(mcp.HeaderSessionID); got != "upstream-2" {
			w.Errorf("the session is %q", got)
		}
		a.answer("{}")
		if err := <-served; err != nil {
			w.Error(err)
		}
		r.clientGets(result(2, "{}"))
		w.wantSessions(2, 1)
	})
}

func TestANewSessionGetsTheClientsSubscriptions(t *testing.T) {
	withWeb(t, true, func(w *web) {
		w.guard.SetEvaluator(policyOf(w.T, `{"version": "1", "default": "allow"}`))
		w.intercept = endsFirstSession
		in, client := io.Pipe()
		defer client.Close()
		r := &rig{T: w.T}
		go func() { _ = Serve(w.Context(), w.guard, w.config, in, &r.toClient) }()

		fmt.Fprintf(client, "%s\n%s\n", request(0, methodInitialize, "{}"), notice(methodInitialized, "{}"))
		kept := request(1, methodSubscribe, `{"uri":"note://kept"}`)
		for _, line := range []string{kept, request(2, methodSubscribe, `{"uri":"note://left"}`), request(3, methodUnsubscribe, `{"uri":"note://left"}`)} {
			fmt.Fprintln(client, line)
			w.serverGets(line)[0].answer("{}")
		}
		fmt.Fprintln(client, toolCall(4, "echo"))
		w.serverGets()
		r.clientGets(result(0, "…"), result(1, "{}"), result(2, "{}"), result(3, "{}"), "…ended the session…")

		fmt.Fprintln(client, toolCall(5, "echo"))
		w.serverGets(kept)[0].answer("{}")
		w.serverGets(toolCall(5, "echo"))[0].answer("{}")
		w.serverGets()
		r.clientGets(result(5, "{}"))
	})
}

func TestAStatelessServerCannotAnnounceAChange(t *testing.T) {
	withWeb(t, true, func(w *web) {
		var lists atomic.Int32
		w.intercept = func(out http.ResponseWriter, req *http.Request, m value) bool {
			switch {
			case m.Get("method").Is(methodInitialize):
				out.Header().Set("Content-Type", typeJSON)
				fmt.Fprint(out, result(string(m.Get("id")), `{"protocolVersion":"2025-11-25","capabilities":{"tools":{"listChanged":true}}}`))
				return true
			case req.Method == http.MethodGet:
				out.Header().Set("Content-Type", typeEvents)
				out.(http.Flusher).Flush()
				<-req.Context().Done()
				return true
			case m.Get("method").Is(methodList):
				lists.Add(1)
			}
			return false
		}
		alice := w.initialize("alice")
		for range 2 {
			w.elapse(remoteListLife)
			alice.post(toolCall(1, "drop"))
		}
		if lists.Load() != 2 {
			w.Errorf("listed %d times, want 2", lists.Load())
		}
	})
}

func TestTheServersOwnStream(t *testing.T) {
	withWeb(t, true, func(w *web) {
		var lists, streams atomic.Int32
		lines := make(chan string)
		w.intercept = func(out http.ResponseWriter, req *http.Request, m value) bool {
			if m.Get("method").Is(methodList) {
				lists.Add(1)
			}
			if req.Method != http.MethodGet || streams.Add(1) > 2 {
				return false
			}
			out.Header().Set("Content-Type", typeEvents)
			out.(http.Flusher).Flush()
			fmt.Fprintf(out, "data: %s\n\n", <-lines)
			return true
		}
		alice := w.initialize("alice")
		stream := alice.do(http.MethodGet, "")
		wantLists := func(want int32) {
			w.Helper()
			w.elapse(time.Minute)
			alice.post(toolCall(1, "drop"))
			if lists.Load() != want {
				w.Fatalf("listed %d times, want %d", lists.Load(), want)
			}
		}
		wantLists(1)
		wantLists(1)
		for n := range int32(2) { // it is opened again
			lines <- notice(methodListChanged, "{}")
			stream.gets(notice(methodListChanged, "{}"))
			wantLists(2 + n)
		}
		wantLists(4) // the server has no stream any more, so the list is not trusted for long
	})
}
