package proxy

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// unclearReplies answer the request with the id 1.
var unclearReplies = []string{
	`{"jsonrpc":"2.0","id":1,"result":` + secretResult + `,"result":{}}`,
	`{"jsonrpc":"2.0","id":1,"result":{},"Result":` + secretResult + `}`,
	`{"jsonrpc":"2.0","id":1,"Result":` + secretResult + `}`,
	`{"jsonrpc":"2.0","id":1,"method":"ping","result":` + secretResult + `}`,
	`{"jsonrpc":"2.0","id":1,"method":"ping","ERROR":{"message":"EMP-1"}}`,
	`{"jsonrpc":"2.0","id":1,"id":7,"result":` + secretResult + `}`,
	`{"jsonrpc":"2.0","id":1}`,
	`{"jsonrpc": "2.0", "id": 1, "result": {"EMP-1": NaN, "id": 2}}`,
	`{"result":{"id":2,"EMP-1":-Infinity},"jsonrpc":"2.0","id":1}`,
	`{"error":{"message":"EMP-1` + "\t" + `"},"id":1,"jsonrpc":"2.0"}`,
	`{"id":1,"jsonrpc":"2.0","result":{"content":"EMP-1`,
	`{"error":null,"id":1,"result":{"EMP-1":[NaN, Infinity]},"jsonrpc":"2.0"}`,
	`[{"jsonrpc":"2.0","id":1,"result":{"EMP-1":NaN}}]`,
	`[{"jsonrpc":"2.0","id":1,"result":{"content":"EMP-1\`,
}

func TestAnUnclearReplyBecomesAnErrorAndEarnsNoRefund(t *testing.T) {
	dropped := failure(1, -32603, "callgate: the server's reply was dropped…")
	for _, line := range unclearReplies {
		withRig(t, nil, func(r *rig) {
			r.client(toolCall(1, "once"))
			r.server(line)
			got := r.clientGets(dropped)[0]
			r.wantEvents("once allowed interrupted")
			r.client(request(1, "ping", "{}"))
			r.server(line)
			r.clientGets(dropped)
			if logged := r.stray.take(); strings.Contains(got, "EMP") || logged != nil {
				r.Errorf("of %s the client got %s, and the log %q", line, got, logged)
			}
		})
		withWeb(t, true, func(w *web) {
			call := w.initialize("alice").post(toolCall(1, "once"))
			w.serverGets("…once…")[0].send(line)
			call.gets(dropped)
			w.wantEvents("once allowed interrupted")
		})
	}
}

func TestABrokenReplySparesTheRestOfItsBatch(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.client(request(1, "ping", "{}"), request(2, "ping", "{}"), request(3, "ping", "{}"))
		sound := result(2, `{"text":"\"}], NaN\\"}`)
		r.server("[ " + result(1, `{"mean":[NaN]}`) + ", " + sound + "," + result(3, `{"max":Infinity}`) + "]")
		r.clientGets(failure(1, -32603, "…not valid JSON…"), sound, failure(3, -32603, "…not valid JSON…"))
	})
}

func TestAnUnclearRequestOfTheServersFailsNoCall(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.client(toolCall(1, "echo"))
		r.serverGets("…echo…")
		r.server(`{"jsonrpc":"2.0","id":1,"method":"ping","params":{},"Params":{}}`, request(1, "ping", `{"n":NaN}`))
		r.serverGets(failure(1, -32600, "…"), failure(1, -32600, "…"))
		r.server(result(1, "{}"))
		r.clientGets(result(1, "{}"))
	})
}

func TestAnUnclearListIsAnError(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.client(request(1, methodList, "{}"))
		r.server(result(1, `{"tools":[],"Tools":[{"name":"secret"}]}`))
		r.clientGets(failure(1, -32603, "…taken for…"))
	})
}

func FuzzBrokenReplies(f *testing.F) {
	for _, line := range append(unclearReplies, `[ "\\", ["]"] ,{"a":"\","} ]`, `{"`, `{"\`, `[]`) {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		text := value(bytes.TrimSpace(line))
		if text.IsObject() && !jsonval.Valid(outline(text)) {
			t.Errorf("the outline is %s", outline(text))
		}
		if text.IsList() && jsonval.Valid(text) && !reflect.DeepEqual(slices.Collect(split(text)), slices.Collect(text.Elements())) {
			t.Errorf("the elements are %q", slices.Collect(split(text)))
		}
	})
}
